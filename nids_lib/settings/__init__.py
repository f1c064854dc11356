"""Every setting, validated before any work starts."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, Field, ValidationError, model_validator

from nids_lib.errors import InputError
from nids_lib.paths import PARAMS, locate
from nids_lib.settings.alarm import Alarm
from nids_lib.settings.cause import Cause
from nids_lib.settings.grid import Grid
from nids_lib.settings.models import Adaptation, Training
from nids_lib.settings.section import Section

# Simulated flows are few and prove nothing, so a run on them does less, unless these are set.
WHEN_SIMULATED = {
    "seeds": 2,
    "map_flows": 700,
    "training.hgb_iterations": 40,
    "training.mlp_epochs": 8,
    "training.learning_rate": 2e-3,
    "adaptation.updates": 100,
    "adaptation.fine_tune_updates": 35,
    "grid.trees": 10,
    "cause.probe_flows": 100,
    "alarm.budgets": [25, 50, 100, 200],
}


class Caps(Section):
    benign: int = Field(6_000, ge=1, description="Most benign flows kept per year.")
    attack: int = Field(3_000, ge=1, description="Most flows kept per attack family and year.")


class Simulation(Section):
    flows: int = Field(4_000, ge=500, le=1_000_000, description="Simulated flows per year.")
    environment: bool = Field(True, description="Year two has another network.")
    mixture: bool = Field(True, description="Year two has other class shares.")
    tools: bool = Field(True, description="Year two has other attack tools.")


class Corrected(Section):
    source: str | None = Field(None, description="Corrected release of the source year.")
    target: str | None = Field(None, description="Corrected release of the target year.")

    @model_validator(mode="after")
    def _both_or_neither(self) -> "Corrected":
        if (self.source is None) != (self.target is None):
            raise ValueError("needs both source and target")
        return self


class Timed(Section):
    source: tuple[str, ...] = Field((), description="Labelled days that chapter 12 learns from.")
    target: tuple[str, ...] = Field((), description="Later labelled days, which it watches.")
    training: tuple[str, ...] = Field((), description="Other days, to train its detector on.")

    @model_validator(mode="after")
    def _all_or_none(self) -> "Timed":
        if not bool(self.source) == bool(self.target) == bool(self.training):
            raise ValueError("needs source, target and training")
        return self


class Settings(Section):
    seeds: int = Field(3, ge=1, le=100, description="How many seeds.")
    caps: Caps = Caps()
    side_caps: Caps | None = Field(
        None,
        description="Lower caps, `benign` and `attack`, outside the audit paper's studies.",
    )
    min_flows: int = Field(100, ge=8, description="Flows a family needs in each year.")
    alpha: float = Field(0.1, gt=0, lt=1, description="Miscoverage α of the conformal sets.")
    map_flows: int = Field(1_500, ge=50, le=50_000, description="Flows per year in the UMAP.")
    label: str | None = Field(None, description="The column of labels, if its name is unusual.")
    time: str | None = Field(None, description="The column of times, if its name is unusual.")
    label_map: dict[str | int, str] = Field({}, description="Label: the family to merge it into.")
    attempted: Literal["benign", "attack", "drop"] = Field(
        "benign", description="What a flow labelled `… - Attempted` counts as."
    )
    labels: str | None = Field(None, description="A filled-in label queue.")
    scheduler: str | None = Field(None, description="Address of a Dask scheduler.")
    simulation: Simulation = Simulation()
    corrected: Corrected = Corrected()
    networks: dict[str, str] = Field({}, description="Name: labelled flows of a further network.")
    timed: Timed = Timed()
    training: Training = Training()
    adaptation: Adaptation = Adaptation()
    grid: Grid = Grid()
    alarm: Alarm = Alarm()
    cause: Cause = Cause()

    @model_validator(mode="after")
    def _caps_leave_enough(self) -> "Settings":
        side = self.side_caps or self.caps
        if min(self.caps.benign, self.caps.attack, side.benign, side.attack) < self.min_flows:
            raise ValueError(f"caps must be at least min_flows, which is {self.min_flows}")
        return self

    @property
    def further_flows(self) -> list[str | None]:
        """The paths of the flows that these settings name."""
        days = [*self.timed.source, *self.timed.target, *self.timed.training]
        return [self.corrected.source, self.corrected.target, *self.networks.values(), *days]

    def with_seeds(self, seeds: int) -> "Settings":
        """The same settings, with another number of `seeds`."""
        return self.model_copy(update={"seeds": seeds})


def setting_fields(model: type[BaseModel] = Settings, prefix: str = "") -> dict[str, Any]:
    """Every setting's pydantic field, by its dotted name."""
    fields: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            fields |= setting_fields(type(field.default), f"{prefix}{name}.")
        else:
            fields[prefix + name] = field
    return fields


def _one_by_one(overrides: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted names and values, so that overriding part of a group keeps the rest of it."""
    for name, value in overrides.items():
        dotted = f"{prefix}{name}"
        if isinstance(value, Mapping) and dotted not in setting_fields():
            yield from _one_by_one(value, f"{dotted}.")
        else:
            yield dotted, value


def _group_of(dotted: str, values: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The group in which a setting stands among the nested `values`, and its name there."""
    *sections, key = dotted.split(".")
    for section in sections:
        values = values.setdefault(section, {})
        if not isinstance(values, dict):
            raise InputError(f"{dotted}: {section} is not a group of settings")
    return values, key


def load_settings(
    params: str | Path = "default",
    overrides: Mapping[str, Any] | None = None,
    simulated: bool = False,
) -> Settings:
    """Read a file, or a name in params/, then apply overrides like {"caps.benign": 500}."""
    values = _read(params)
    for dotted, value in _one_by_one(overrides or {}):
        group, key = _group_of(dotted, values)
        group[key] = value
    if simulated:
        for dotted, value in WHEN_SIMULATED.items():
            group, key = _group_of(dotted, values)
            group.setdefault(key, value)
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = "".join(f"\n  {_explain(problem)}" for problem in error.errors())
        raise InputError(f"Bad settings in {params} or its overrides:{problems}") from None


class _Loader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which would lose the first without a word."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"{repeated[0]} is set twice")
        return super().construct_mapping(node, deep)


def _read(params: str | Path) -> dict[str, Any]:
    shipped = {path.stem: path for path in sorted(PARAMS.glob("*.yaml"))}
    path = shipped.get(str(params), locate(params))
    if not path.is_file():
        raise InputError(
            f"No parameter file {params}. Give a path, or one of: {', '.join(shipped)}"
        )
    try:
        values = yaml.load(path.read_bytes(), _Loader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} should hold lines of the form `name: value`")
    return values


def _explain(problem: Mapping[str, Any]) -> str:
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        near = difflib.get_close_matches(name, [*setting_fields(), *Settings.model_fields], n=1)
        return f"{name}: no such setting" + (f"; did you mean {near[0]}?" if near else "")
    message = problem["msg"].removeprefix("Value error, ")
    return f"{name}: {message} (got {problem['input']!r})" if name else message
