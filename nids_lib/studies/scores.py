"""Where trials meet the target's labels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nids_lib.cache import cached
from nids_lib.errors import InputError
from nids_lib.methods import conformal, metrics, monitors
from nids_lib.parallel import run_all
from nids_lib.studies.protocol import Pair, Split, Year
from nids_lib.studies.recipe import Variant
from nids_lib.studies.trials import Options, Trial, compute_trial, partner, sharing_a_view

if TYPE_CHECKING:
    from nids_lib.settings import Settings

ACCEPTED_SHARES = np.arange(1, 21) / 20

# Label-free estimates of accuracy. Add one, and it gets a column and enters the selection audit.
MONITORS = {
    "confidence": lambda source, y, target: monitors.average_confidence(target),
    "doc": monitors.doc,
    "atc": monitors.atc,
}


def _per_family(prefix: str, split: Split, values: np.ndarray) -> dict[str, float]:
    return {f"{prefix}_{name}": value for name, value in zip(split.families, values, strict=True)}


def _classification(split: Split, trial: Trial, y: np.ndarray) -> dict[str, Any]:
    proba, classes = trial.target_proba, len(split.families)
    predicted = proba.argmax(axis=1)
    recall, mistaken = metrics.recalls(y, predicted, classes), predicted[predicted != y]
    in_domain = split.calibration_y, trial.calibration_proba.argmax(axis=1)
    return {
        "in_domain_macro_f1": metrics.macro_f1(*in_domain, classes),
        "macro_f1": metrics.macro_f1(y, predicted, classes),
        "accuracy": np.mean(predicted == y),
        "errors_called_benign": np.mean(mistaken == 0) if len(mistaken) else np.nan,
        "blind": metrics.is_blind(recall),
        "ece": metrics.ece(proba, y),
        "brier": metrics.brier(proba, y),
        "nll": metrics.nll(proba, y),
        **_per_family("recall", split, recall),
    }


def _conformal(split: Split, trial: Trial, y: np.ndarray, alpha: float) -> dict[str, Any]:
    thresholds = conformal.mondrian_thresholds(trial.calibration_proba, split.calibration_y, alpha)
    sets = conformal.prediction_sets(trial.target_proba, thresholds)
    source_sets = conformal.prediction_sets(trial.calibration_proba, thresholds)
    covered, size = sets[np.arange(len(y)), y], sets.sum(axis=1)
    return {
        "coverage": covered.mean(),
        "abstention": conformal.abstains(sets).mean(),
        "source_abstention": conformal.abstains(source_sets).mean(),
        "empty_sets": np.mean(size == 0),
        "ambiguous_sets": np.mean(size > 1),
        "accepted_accuracy": covered[size == 1].mean() if np.any(size == 1) else np.nan,
        "infinite_thresholds": int(np.isinf(thresholds).sum()),
        **_per_family("coverage", split, metrics.mean_by_group(covered, y, len(thresholds))),
    }


@cached
def _score(
    split: Split, variant: Variant, options: Options, target: Year, agreement: bool
) -> dict[str, Any]:
    trial, y = compute_trial(split, variant, options), target.y
    proba = trial.target_proba
    label_free = {
        name: monitor(trial.calibration_proba, split.calibration_y, proba)
        for name, monitor in MONITORS.items()
    }
    if agreement:
        second_opinion = compute_trial(split, partner(variant), options).target_proba
        label_free["agreement"] = monitors.agreement(proba, second_opinion)
    risk = conformal.risk_coverage(proba.max(axis=1), proba.argmax(axis=1) != y, ACCEPTED_SHARES)
    return {
        "row": {
            "iteration": variant.iteration,
            **_classification(split, trial, y),
            **label_free,
            **_conformal(split, trial, y, options.alpha),
            **trial.notes,
        },
        "risk": {"accepted": ACCEPTED_SHARES, "risk": risk},
    }


def _unlisted_partners(variants: Sequence[Variant]) -> list[Variant]:
    listed = [Variant("", v.learner, v.view, v.steps) for v in variants]
    return [each for each in map(partner, reversed(variants)) if each not in listed]


def _score_all(
    pair: Pair, variants: Sequence[Variant], settings: "Settings", agreement: bool
) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    names = [variant.name for variant in variants]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"Two variants are named {', '.join(sorted(repeated))}.")
    splits, options = pair.splits(settings.seeds), Options.of(settings)
    rows = [(split, variant) for split in splits for variant in variants]
    # Partners queue last, in groups of their own: a core that runs out of work takes one over.
    spare = [(s, p) for s in splits for p in _unlisted_partners(variants) if agreement]
    scored = run_all(
        _score,
        [(s, v, options, pair.ordered(s.direction)[1], agreement) for s, v in rows]
        + [(s, p, options, pair.ordered(s.direction)[1], False) for s, p in spare],
        group=lambda split, variant, *_: (sharing_a_view(split, variant), bool(variant.name)),
        scheduler=settings.scheduler,
    )
    keys = [{"direction": s.direction, "seed": s.seed, "variant": v.name} for s, v in rows]
    return list(zip(keys, scored, strict=False))


def score_variants(
    pair: Pair, variants: Sequence[Variant], settings: "Settings", agreement: bool = True
) -> pd.DataFrame:
    """A row per direction, seed and variant. Without `agreement`, no partner is fitted."""
    scored = _score_all(pair, variants, settings, agreement)
    return pd.DataFrame([key | score["row"] for key, score in scored]).astype(
        {"iteration": "Int64"}
    )


def risk_curves(pair: Pair, variants: Sequence[Variant], settings: "Settings") -> pd.DataFrame:
    """The error rate among the most confident 5%, 10%, ... of the target, for every trial."""
    scored = _score_all(pair, variants, settings, agreement=True)
    return pd.concat(
        [pd.DataFrame(key | score["risk"]) for key, score in scored], ignore_index=True
    )


def paired_differences(
    scores: pd.DataFrame, baseline: str, metric: str = "macro_f1"
) -> pd.DataFrame:
    """Each variant minus the baseline, seed by seed, with a 95% interval over the seeds."""
    wide = scores.pivot(index=["direction", "seed"], columns="variant", values=metric)
    rows = []
    for direction, seeds in wide.groupby("direction"):
        for name in scores["variant"].unique():
            gains = (seeds[name] - seeds[baseline]).to_numpy()
            rows.append((direction, name, gains.mean(), *metrics.mean_interval(gains)))
    return pd.DataFrame(rows, columns=["direction", "variant", "difference", "low", "high"])
