"""`audit`, and the result that it returns."""

import html
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from nids_lib.auditing import alarm, inputs
from nids_lib.auditing.choice import Pool, next_rows
from nids_lib.auditing.geometry import some_of_each
from nids_lib.auditing.repair import Repaired, repair
from nids_lib.auditing.survey import Accuracy, estimate_accuracy
from nids_lib.data.flows import Flows
from nids_lib.errors import InputError

TOLERANCE = 0.05
FEWEST_FLOWS = 50
POOL_FLOWS = 20_000
SOURCE_FLOWS = 10_000  # Per family.
LONGEST_QUEUE = 2_000


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the alarm found. It is computed when first asked for, and labels never change it."""

    pool: Pool
    source_predicted: np.ndarray

    @cached_property
    def outcome(self) -> tuple[alarm.Bets, pd.DataFrame]:
        x = np.vstack([self.pool.source_x, self.pool.x])
        predicted = np.append(self.source_predicted, self.pool.predicted)
        cells = alarm.make_cells(x, predicted)
        reference, window = np.split(np.arange(len(x)), [len(self.pool.source_x)])
        bets = alarm.bet(cells, reference, self.pool.source_y, window)
        return bets, alarm.describe(cells, bets, x, predicted)


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """A detector's state on a target, given the labels so far. `with_labels` returns a new one."""

    target: Flows
    predicted: np.ndarray  # The original model's answer for every target flow.
    source_accuracy: float
    level: float
    seed: int
    pool: Pool
    pool_rows: np.ndarray
    _evidence: Evidence
    labels: pd.Series = field(default_factory=lambda: pd.Series([], index=[], dtype=object))

    @property
    def changed(self) -> bool:
        """Whether the alarm fires."""
        return self._evidence.outcome[0].fires(self.level)

    @property
    def p_value(self) -> float:
        return float(np.exp(-max(self._evidence.outcome[0].log_e_value, 0)))

    @property
    def evidence(self) -> pd.DataFrame:
        """The cells that the source explains least."""
        return self._evidence.outcome[1].copy()

    @property
    def verdict(self) -> str:
        if self.accuracy and self.accuracy.high < self.source_accuracy - TOLERANCE:
            return "degraded"
        return "changed" if self.changed else "consistent"

    @cached_property
    def accuracy(self) -> Accuracy | None:
        """The original model's, over the whole target, with a 90% interval. None without labels."""
        if self.labels.empty:
            return None
        said = self.labels.reindex(self.pool_rows)
        correct = np.where(said.isna(), np.nan, said.to_numpy() == self.pool.predicted)
        return estimate_accuracy(self.pool.strata, correct, self.seed, len(self.target))

    @cached_property
    def repaired(self) -> Repaired | None:
        """A detector trained on the labels. None without labels."""
        if self.labels.empty:
            return None
        x = self.target.features.loc[self.labels.index].to_numpy()
        return repair(self.pool.source_x, self.pool.source_y, x, self.labels.to_numpy())

    def queue(self, n: int = 25) -> pd.Index:
        """Index values of `target.features` to label next, in order; fewer if few are left."""
        if not isinstance(n, Integral) or not 1 <= n <= LONGEST_QUEUE:
            raise InputError(f"A queue has 1 to {LONGEST_QUEUE:,} rows, not {n!r}.")
        labelled = np.flatnonzero(np.isin(self.pool_rows, self.labels.index))
        proba = self.repaired and self.repaired.predict_proba(self.pool.x)
        return pd.Index(self.pool_rows[next_rows(self.pool, labelled, proba, int(n), self.seed)])

    def with_labels(self, labels: pd.Series) -> "Audit":
        """Add families by row. A blank is no label, and a later label replaces an earlier one."""
        known = pd.unique(np.concatenate([self.pool.source_y, self.pool.predicted, self.labels]))
        new = inputs.checked_labels(labels, self.target.features.index, known)
        merged = self.labels.to_dict() | new.to_dict()
        return replace(self, labels=pd.Series(merged, dtype=object).sort_index())

    def explanation(self) -> list[str]:
        """The verdict's grounds, in sentences."""
        p = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        alarm_says = "fires: it finds" if self.changed else "is quiet: it finds no"
        lines = [f"The alarm {alarm_says} flows beyond a mixture of the source's families ({p})."]
        if not (known := self.accuracy) or not known.labels:
            advice = "Only labels can show whether the detector works: label the queue's rows."
            return [*lines, f"Accuracy on the source is {self.source_accuracy:.3f}.", advice]
        floor = self.source_accuracy - TOLERANCE
        loss = (
            "shown" if known.high < floor else "ruled out" if known.low >= floor else "still open"
        )
        gaps = (
            f"Skipped survey rows stand for {known.skipped:.1%} of the flows: the interval allows "
            "for any answer there, and the estimate leaves them out."
        )
        return [
            *lines,
            f"Accuracy is {self.source_accuracy:.3f} on the source and about {known.estimate:.3f} "
            f"on the target (90% interval {known.low:.3f} to {known.high:.3f}, from {known.labels} "
            f"survey rows among {len(self.labels)} labels).",
            *[gaps] * (known.skipped > 0),
            f"A loss of more than {TOLERANCE} is {loss}.",
            f"The model is wrong on {self._errors().sum()} of the labelled rows, "
            "which are chosen in part for being hard. Accuracy can hide a rare family.",
        ]

    def _errors(self) -> np.ndarray:
        return self.labels.to_numpy() != self.predicted[self.labels.index.to_numpy(int)]

    def summary(self) -> dict[str, Any]:
        """The verdict and its grounds, ready for JSON."""
        measured = self.accuracy and self.accuracy.labels
        return {
            "verdict": self.verdict,
            "explanation": self.explanation(),
            "alarm": {"fires": self.changed, "p_value": self.p_value, "level": self.level},
            "evidence": self.evidence.astype(object).replace({np.nan: None}).to_dict("records"),
            "target_flows": len(self.target),
            "labels": len(self.labels),
            "source_accuracy": self.source_accuracy,
            "accuracy": asdict(self.accuracy) if self.accuracy and measured else None,
        }

    def __repr__(self) -> str:
        return "\n".join([f"Verdict: {self.verdict}", *self.explanation()])

    def _repr_html_(self) -> str:
        body = f"<p><b>Verdict: {self.verdict}.</b> {html.escape(' '.join(self.explanation()))}</p>"
        if self.changed:
            body += f"<p>Least explained, among {len(self.pool.x):,} target flows:</p>"
            counts = {"found": "{:,}".format}
            body += self.evidence.to_html(
                index=False, border=0, float_format="{:,.1f}".format, formatters=counts
            )
        return body


def audit(model: Any, source: Flows, target: Flows, *, level: float = 0.05, seed: int = 0) -> Audit:
    """Audit a detector on `target`, whose labels, if it has any, are never read.

    model   anything with `predict_proba` and `classes_`; or its stored probabilities, as a pair
            of DataFrames (source, target) with a column per family
    source  labelled flows on which the model works and was not trained
    level   the most that the alarm's false-alarm rate may be
    """
    for name, flows in {"source": source, "target": target}.items():
        if not isinstance(flows, Flows):
            raise InputError(f"The {name} must come from read_flows() or Flows(features, family).")
        if len(flows) < FEWEST_FLOWS:
            raise InputError(f"The {name} has {len(flows)} flows; it needs {FEWEST_FLOWS}.")
    if source.family is None:
        raise InputError("The source has no labels.")
    if not 0 < level < 1:
        raise InputError(f"The level must be between 0 and 1, not {level}.")
    codes, known = pd.factorize(source.family)
    y = source.family.to_numpy(dtype=object)
    on_source, on_target = inputs.predictions(model, source, target, known.to_numpy(dtype=object))
    kept = some_of_each(codes, SOURCE_FLOWS)
    rows = np.random.default_rng(seed).permutation(len(target))[:POOL_FLOWS]
    source_x, x = source.features.iloc[kept].to_numpy(), target.features.iloc[rows].to_numpy()
    pool = Pool(source_x, y[kept], x, on_target[rows])
    accuracy = float(np.mean(on_source == y))
    return Audit(
        target, on_target, accuracy, level, seed, pool, rows, Evidence(pool, on_source[kept])
    )
