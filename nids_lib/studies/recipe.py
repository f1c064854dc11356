"""The three parts of a variant: a learner, a view of the features, and adaptation steps."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from nids_lib.settings.models import Adaptation, Training
from nids_lib.studies.protocol import Split


class Model(Protocol):
    def predict_proba(self, x: np.ndarray) -> np.ndarray: ...


# Called with the training rows, their class codes, the number of classes and the seed.
Learner = Callable[[np.ndarray, np.ndarray, int, int, Training], Model]
# Called with some rows, and the source's training rows to measure them against.
Transform = Callable[[np.ndarray, np.ndarray], np.ndarray]


def unchanged(x: np.ndarray, train_x: np.ndarray) -> np.ndarray:
    return x


@dataclass(frozen=True)
class View:
    """How source rows and target rows are shown to a learner. Equal `source`s share a fit."""

    source: Transform = unchanged
    target: Transform = unchanged


@dataclass(frozen=True)
class State:
    """What a step receives and returns. The rows are already in the variant's view.

    `calibration_proba` stays the source model's: thresholds are set before deployment.
    """

    split: Split
    model: Any
    calibration_x: np.ndarray
    target_x: np.ndarray
    calibration_proba: np.ndarray
    target_proba: np.ndarray
    partner_proba: Callable[[], np.ndarray]
    adaptation: Adaptation
    alpha: float
    notes: Mapping[str, float] = field(default_factory=dict)

    def copy(self) -> "State":
        """With its own model and outputs. The rows, which are large, stay shared."""
        own = "model", "calibration_proba", "target_proba", "notes"
        return replace(self, **{name: deepcopy(getattr(self, name)) for name in own})

    def with_model(self, model: Model, **notes: float) -> "State":
        """The state after a step that made a new model. Notes become columns of the results."""
        return replace(self.with_proba(model.predict_proba(self.target_x), **notes), model=model)

    def with_proba(self, target_proba: np.ndarray, **notes: float) -> "State":
        """The state after a step that changed the outputs alone."""
        return replace(self, target_proba=target_proba, notes={**self.notes, **notes})


Step = Callable[[State], State]


@dataclass(frozen=True)
class Variant:
    name: str
    learner: Learner
    view: View = View()
    steps: tuple[Step, ...] = ()
    iteration: int | None = None  # Set for the paper's sixteen only.
