"""The paper's two filters. Each gives a label per row, or -1 for a row that it turns away."""

import numpy as np


def singleton_labels(sets: np.ndarray) -> np.ndarray:
    """Iteration 1: admit a flow whose conformal set holds exactly one class."""
    return np.where(sets.sum(axis=1) == 1, sets.argmax(axis=1), -1)


def agreed_labels(
    sets: np.ndarray, proba: np.ndarray, partner_proba: np.ndarray, top_share: float
) -> np.ndarray:
    """Iteration 2: a singleton that both learners predict, among its class's most confident.

    Flows tied with the cut-off all pass, so a network that is always certain is hardly filtered.
    """
    predicted, confidence = proba.argmax(axis=1), proba.max(axis=1)
    admitted = (singleton_labels(sets) == predicted) & (partner_proba.argmax(axis=1) == predicted)
    for label in np.unique(predicted):
        own = predicted == label
        admitted[own] &= confidence[own] >= np.quantile(confidence[own], 1 - top_share)
    return np.where(admitted, predicted, -1)
