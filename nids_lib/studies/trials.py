"""A trial: one variant on one split, as calibration and target probabilities. No target labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from nids_lib.cache import cached, shared
from nids_lib.fingerprint import fingerprint
from nids_lib.parallel import run_all
from nids_lib.settings.models import Adaptation, Training
from nids_lib.studies.parts import hgb, mlp
from nids_lib.studies.protocol import Pair, Split
from nids_lib.studies.recipe import Learner, Model, State, Transform, Variant, View

if TYPE_CHECKING:
    from nids_lib.settings import Settings


@dataclass(frozen=True)
class Trial:
    calibration_proba: np.ndarray  # Of the source model, before any step.
    target_proba: np.ndarray
    notes: Mapping[str, float]


@dataclass(frozen=True)
class Options:
    """The settings on which a trial depends, and no others, so that its cache key is narrow."""

    training: Training
    adaptation: Adaptation
    alpha: float

    @classmethod
    def of(cls, settings: "Settings") -> "Options":
        return cls(settings.training, settings.adaptation, settings.alpha)


@shared(keep=1)
def _source_view(split: Split, transform: Transform) -> tuple[np.ndarray, np.ndarray]:
    train_x = split.train_x
    return transform(train_x, train_x), transform(split.calibration_x, train_x)


@shared(keep=2)  # The raw and the aligned variants take turns.
def _target_view(split: Split, transform: Transform) -> np.ndarray:
    return transform(split.target_x, split.train_x)


def _source_only(split: Split) -> Split:
    return split.with_target(np.empty((0, 0)))


@cached
def _fit(split: Split, learner: Learner, transform: Transform, training: Training) -> Model:
    train_x, _ = _source_view(split, transform)
    return learner(train_x, split.train_y, len(split.families), split.seed, training)


def fitted_model(split: Split, variant: Variant, training: Training) -> Model:
    """The variant's source model, before any step. It is fitted once, whatever the target."""
    call = _source_only(split), variant.learner, variant.view.source, training
    return run_all(_fit, [call])[0]


def _viewed(split: Split, view: View) -> tuple[np.ndarray, np.ndarray]:
    return _source_view(_source_only(split), view.source)[1], _target_view(split, view.target)


@shared(keep=2)
def _after_steps(split: Split, variant: Variant, options: Options) -> State:
    """Variants that begin with the same steps take them once."""
    if variant.steps:
        before = _after_steps(split, replace(variant, steps=variant.steps[:-1]), options)
        after = variant.steps[-1](before.copy())  # A reader's own step may work in place.
        return replace(after, calibration_proba=before.calibration_proba)
    start = compute_trial(split, variant, options)
    return State(
        split,
        _fit(_source_only(split), variant.learner, variant.view.source, options.training),
        *_viewed(split, variant.view),
        start.calibration_proba,
        start.target_proba,
        lambda: compute_trial(split, partner(variant), options).target_proba,
        options.adaptation,
        options.alpha,
    )


@cached
def _trial(split: Split, variant: Variant, options: Options) -> Trial:
    if variant.steps:
        state = _after_steps(split, variant, options)
        return Trial(state.calibration_proba, state.target_proba, state.notes)
    model = _fit(_source_only(split), variant.learner, variant.view.source, options.training)
    calibration, target = (model.predict_proba(x) for x in _viewed(split, variant.view))
    return Trial(calibration, target, {})


def _key(split: Split, variant: Variant, options: Options) -> tuple[Split, Variant, Options]:
    """A name changes no result, and without steps nor does any setting but the training's."""
    nameless = replace(variant, name="", iteration=None)
    return split, nameless, options if variant.steps else Options(options.training, Adaptation(), 0)


def compute_trial(split: Split, variant: Variant, options: Options) -> Trial:
    return _trial(*_key(split, variant, options))


def partner(variant: Variant) -> Variant:
    """The other kind of learner on the same view, with no steps."""
    return Variant("", mlp if variant.learner is hgb else hgb, variant.view)


def sharing_a_view(split: Split, variant: Variant, *_: object) -> str:
    """Calls with this key run in one worker, which computes their view once."""
    return fingerprint(split, variant.view.source)


def trial(split: Split, variant: Variant, settings: "Settings") -> Trial:
    call = _key(split, variant, Options.of(settings))
    return run_all(_trial, [call], scheduler=settings.scheduler)[0]


def trials(
    pair: Pair, variants: Sequence[Variant], settings: "Settings"
) -> dict[tuple[str, int, str], Trial]:
    """Every variant in both directions and over all seeds, by (direction, seed, name)."""
    calls = {
        (split.direction, split.seed, variant.name): _key(split, variant, Options.of(settings))
        for split in pair.splits(settings.seeds)
        for variant in variants
    }
    done = run_all(_trial, calls.values(), group=sharing_a_view, scheduler=settings.scheduler)
    return dict(zip(calls, done, strict=True))
