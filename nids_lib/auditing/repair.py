"""The repair: the original detector, overruled where the labels show it to be wrong."""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier

from nids_lib.auditing.detector import Detector, columns_of
from nids_lib.auditing.geometry import logs, port_column, some_of_each
from nids_lib.auditing.pool import Pool
from nids_lib.auditing.survey import UNLABELLED, Survey
from nids_lib.data.flows import Flows
from nids_lib.data.schema import listed
from nids_lib.errors import InputError

SOURCE_BENIGN, SOURCE_ATTACKS = 1_000, 30  # Rows, the latter per family.
SOURCE_WEIGHT = 0.05  # Of all source rows together, against all labelled rows together.
PORT_COPIES = 8  # So that most splits may choose the port.
PORT_VOTE = 0.3  # Enough to settle identical attacks that were given different names.
FOLDS = 5
# After so many labels, it takes so many confirmed errors of a kind to overrule any more of them,
# and this share of the votes to flag a flow, or to clear one.
LABELS = (25, 50, 100)
CONFIRMED = (10, 2, 1)
TO_FLAG = (0.99, 0.6, 0.45)
TO_CLEAR = (0.99, 0.7, 0.55)


class Correction:
    """Extra trees on the labels and some of the source, and the changes that the labels allow."""

    def __init__(self, pool: Pool, truth: np.ndarray, codes: int) -> None:
        """`truth` has a code for each labelled row of the `pool`, out of so many `codes`."""
        rows = np.flatnonzero(truth != UNLABELLED)
        most = np.where(pool.source_y == 0, SOURCE_BENIGN, SOURCE_ATTACKS)
        kept = some_of_each(pool.source_y, most)
        x = np.vstack([pool.source_x[kept], pool.x[rows]])
        y = np.append(pool.source_y[kept], truth[rows])
        weights = np.full(len(y), 1 / len(rows))
        weights[: len(kept)] = SOURCE_WEIGHT / len(kept)
        self._port, self.codes = port_column(pool.features), codes
        self._forest = ExtraTreesClassifier(
            50, criterion="entropy", max_features=0.6, random_state=0
        )
        self._forest.fit(self._inputs(x), y, weights)
        if self._port is not None:
            named = pd.DataFrame(y[:, None] == np.arange(codes))
            self._by_port = named.groupby(x[:, self._port]).mean()
        self._labels = len(rows)
        # For each answer, the labels that show it to hide a benign flow, and an attack.
        self._errors = np.zeros((codes + 1, 2))  # The last row is for answers that are new.
        wrong = rows[truth[rows] != pool.called[rows]]
        np.add.at(self._errors, (pool.called[wrong], np.minimum(truth[wrong], 1)), 1)

    def _inputs(self, x: np.ndarray) -> np.ndarray:
        copies = [] if self._port is None else [self._port] * PORT_COPIES
        return logs(x)[:, [*range(x.shape[1]), *copies]]

    def votes(self, x: np.ndarray) -> np.ndarray:
        """The trees' own probabilities for the flows `x` (flows, codes)."""
        blocks = np.array_split(x, len(x) // 50_000 + 1)
        shares = [self._forest.predict_proba(self._inputs(block)) for block in blocks]
        votes = np.zeros((len(x), self.codes))
        votes[:, self._forest.classes_] = np.vstack(shares)
        if self._port is not None:  # It only moves votes from one attack to another.
            usual = self._by_port.reindex(x[:, self._port], fill_value=0).to_numpy()
            attacks = votes[:, 1:] + PORT_VOTE * usual[:, 1:] + 1e-9
            votes[:, 1:] = attacks / attacks.sum(axis=1, keepdims=True) * (1 - votes[:, :1])
        return votes

    def answers(self, votes: np.ndarray, called: np.ndarray, wary: bool = True) -> np.ndarray:
        """What the original `called` each flow, unless the labels and a clear vote overrule it.

        Unless it is `wary`, a few labels are trusted as many would be.
        """
        if self.codes == 1:  # Neither the source nor the labels hold an attack.
            return called.copy()
        labels = self._labels if wary else LABELS[-1]
        flags = 1 - votes[:, 0] > np.interp(labels, LABELS, TO_FLAG)
        clears = votes[:, 0] > np.interp(labels, LABELS, TO_CLEAR)
        is_attack = np.where(called == 0, flags, ~clears)
        proposed = np.where(is_attack, 1 + votes[:, 1:].argmax(axis=1), 0)
        confirmed = self._errors[np.minimum(called, self.codes), is_attack.astype(int)]
        return np.where(confirmed >= np.interp(labels, LABELS, CONFIRMED), proposed, called)


def quality(pool: Pool, truth: np.ndarray, answers: np.ndarray, codes: int) -> dict[str, Any]:
    """The scores of a repair with these `answers`. Each label tests one trained without it."""
    rows, answers = np.flatnonzero(truth != UNLABELLED), answers.copy()
    for fold in range(min(FOLDS, len(rows))):
        held_out, fewer = rows[fold::FOLDS], truth.copy()
        fewer[held_out] = UNLABELLED
        other = Correction(pool, fewer, codes)
        answers[held_out] = other.answers(other.votes(pool.x[held_out]), pool.called[held_out])
    was_right, is_right = pool.called[rows] == truth[rows], answers[rows] == truth[rows]
    survey = Survey(pool, answers, truth)
    changes = {"fixed": np.sum(is_right & ~was_right), "broken": np.sum(was_right & ~is_right)}
    estimates = survey.estimates(truth, survey.sample_weights())
    return {**estimates, **{name: int(number) for name, number in changes.items()}}


class Repaired:
    """A detector for the target. It takes a table of features, or an array of its `features`.

    Where it cannot get the original's answers, from a model or from their column, it imitates them.
    """

    def __init__(
        self, detector: Detector, pool: Pool, correction: Correction, names: list[str]
    ) -> None:
        self.features, self.classes_ = pool.features, np.array(names, dtype=object)
        self._correction = correction
        self._original = copy(detector)
        self._original.stored, self._original.names = {}, list(names)
        self._original.filled_rows = {"target": 0}
        self._imitation = None
        if not detector.runs_on(pool.features):
            trees = ExtraTreesClassifier(20, max_features=0.5, random_state=0)
            self._imitation = trees.fit(logs(pool.x), pool.called)

    def predict_proba(self, features: pd.DataFrame | np.ndarray) -> np.ndarray:
        """A probability for each of `classes_` (flows, classes)."""
        if not isinstance(features, pd.DataFrame):
            features = pd.DataFrame(features, columns=self.features)
        if not len(features):  # A quiet minute has no flows.
            return np.zeros((0, len(self.classes_)))
        flows = Flows(features)
        if absent := [name for name in self.features if name not in flows.features]:
            raise InputError(f"The table lacks features that the repair uses: {listed(absent)}.")
        x = columns_of(flows, self.features)
        if self._imitation is None or self._original.finds_column_in(flows):
            called = self._original.codes(flows, "target")
        else:
            called = self._imitation.predict(logs(x))
        # The original may give an answer that it never gave in the audit. That adds a class.
        self.classes_ = np.array(self._original.names, dtype=object)
        votes = np.zeros((len(x), len(self.classes_)))
        votes[:, : self._correction.codes] = self._correction.votes(x)
        # The answer itself gets half of the probability, so that it is always the likeliest.
        votes[np.arange(len(x)), self._correction.answers(votes, called)] += 1.001
        return votes / votes.sum(axis=1, keepdims=True)

    def predict(self, features: pd.DataFrame | np.ndarray) -> np.ndarray:
        """The likeliest of `classes_` (flows,)."""
        likeliest = self.predict_proba(features).argmax(axis=1)
        return self.classes_[likeliest]
