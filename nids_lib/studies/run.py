"""What every notebook starts from: the settings, the two years, and a place for results."""

import html
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nids_lib.data.features import BENIGN
from nids_lib.data.flows import Flows
from nids_lib.data.reader import read_flows
from nids_lib.data.simulator import simulated_flows
from nids_lib.data.tables import write_csv
from nids_lib.errors import InputError
from nids_lib.settings import Settings, load_settings
from nids_lib.studies.protocol import DIRECTIONS, Pair, make_pair

PathLike = str | Path


def _read(path: PathLike, settings: Settings) -> Flows:
    rules: dict[str, Any] = {"label_map": settings.label_map, "attempted": settings.attempted}
    return read_flows(path, caps=settings.caps.model_dump(), seed=0, **rules)


def _simulate(flows: int, **shifts: bool) -> tuple[Flows, Flows]:
    return simulated_flows(flows, seed=0), simulated_flows(flows, seed=1, dialect="2018", **shifts)


def _capped(flows: Flows, settings: Settings) -> Flows:
    family = pd.Series(flows.family).sample(frac=1, random_state=0)
    cap = np.where(family == BENIGN, settings.caps.benign, settings.caps.attack)
    return flows.take(family.index[family.groupby(family).cumcount() < cap].sort_values())


@dataclass(frozen=True, eq=False)
class Run:
    settings: Settings
    source: Flows
    target: Flows
    names: tuple[str, str]
    simulated: bool

    @cached_property
    def pair(self) -> Pair:
        return make_pair(self.source, self.target, self.settings.min_flows)

    @cached_property
    def corrected_flows(self) -> tuple[Flows, Flows] | None:
        paths = self.settings.corrected
        if paths.source is None or paths.target is None:
            return None
        return _read(paths.source, self.settings), _read(paths.target, self.settings)

    @cached_property
    def corrected(self) -> Pair | None:
        """The corrected releases of the two years, where the settings name them."""
        years = self.corrected_flows
        return None if years is None else make_pair(*years, self.settings.min_flows)

    def simulator(self, environment: bool = True, mixture: bool = True, tools: bool = True) -> Pair:
        """A simulated pair with the chosen shifts, whatever flows this run has."""
        flows = self.settings.simulation.flows
        years = _simulate(flows, environment=environment, mixture=mixture, tools=tools)
        return make_pair(*years, min(self.settings.min_flows, flows // 50))

    def direction_label(self, direction: str) -> str:
        first = DIRECTIONS.index(direction)
        return f"{self.names[first]} → {self.names[1 - first]}"

    @property
    def direction_labels(self) -> dict[str, str]:
        return {direction: self.direction_label(direction) for direction in DIRECTIONS}

    @property
    def results(self) -> Path | None:
        """The folder for result tables. Only a report build sets one."""
        folder = os.environ.get("NIDS_RESULTS")
        return Path(folder) if folder else None

    def save(self, name: str, frame: pd.DataFrame) -> None:
        if self.results is not None:
            write_csv(frame, self.results / f"{name}.csv")

    def _summary(self) -> str:
        sizes = len(self.source.features), len(self.target.features)
        years = " and ".join(f"{a} ({b:,} flows)" for a, b in zip(self.names, sizes, strict=True))
        return f"This run compares {years}. Seeds, unless stated: {self.settings.seeds}."

    def __repr__(self) -> str:
        return self._summary()

    def _repr_html_(self) -> str:
        warning = (
            "<b>Simulated flows.</b> They show mechanisms, and are no evidence on real traffic. "
        )
        body = (warning if self.simulated else "") + html.escape(self._summary())
        return f'<p class="run-banner">{body}</p>'


def start(
    params: PathLike = "default",
    source: PathLike | None = None,
    target: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Run:
    """Validate the settings, then read two years of flows, or simulate them if neither is given."""
    return open_run(load_settings(params, overrides), source, target)


def open_run(settings: Settings, source: PathLike | None, target: PathLike | None) -> Run:
    if source is None and target is None:
        first, second = (
            _capped(y, settings) for y in _simulate(**settings.simulation.model_dump())
        )
        return Run(settings, first, second, ("simulated A", "simulated B"), simulated=True)
    if source is None or target is None:
        raise InputError("Give both a source and a target, or neither for simulated flows.")
    years = _read(source, settings), _read(target, settings)
    if years[0].family is None:
        raise InputError(f"The source {source} has no labels, so nothing can be trained on it.")
    a, b = (Path(path).expanduser().absolute().name for path in (source, target))
    return Run(settings, *years, (a, b) if a != b else ("source", "target"), simulated=False)
