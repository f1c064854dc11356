"""What every notebook starts from: the settings, the two years, and a place for results."""

import html
import json
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nids_lib.data.features import BENIGN
from nids_lib.data.flows import Flows
from nids_lib.data.layouts import NoLabelColumn
from nids_lib.data.pairing import shared_features
from nids_lib.data.reader import read_flows
from nids_lib.data.simulator import simulated_flows
from nids_lib.data.tables import write_csv
from nids_lib.errors import InputError, Unavailable
from nids_lib.methods.sampling import sample_families
from nids_lib.packages import library_was_edited
from nids_lib.paths import locate
from nids_lib.settings import Settings, load_settings
from nids_lib.studies.protocol import Pair, direction_labels, make_pair

PathLike = str | Path
Paths = PathLike | Sequence[PathLike]

UNLABELLED_FLOWS = 200_000  # A sample to describe. The audit reads every flow from the files.
WIDE_CAPS = {"benign": 300_000, "attack": 50_000}


def _listed(paths: Paths) -> list[Path]:
    return [locate(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]


def _read(
    paths: Paths, settings: Settings, needs_labels: bool = True, caps: dict[str, int] | None = None
) -> Flows:
    caps = caps or settings.caps.model_dump() | {"unlabelled": UNLABELLED_FLOWS}
    rules: dict[str, Any] = {"label_map": settings.label_map, "attempted": settings.attempted}
    read = partial(read_flows, _listed(paths), caps, time=settings.time, **rules)
    try:
        return read(label=settings.label)
    except NoLabelColumn:
        if needs_labels:
            raise
        return read()


def _name(paths: Paths) -> str:
    first, *others = _listed(paths)
    return first.absolute().name + (f" and {len(others)} more" if others else "")


def _simulate(flows: int, **shifts: bool) -> tuple[Flows, Flows]:
    return simulated_flows(flows, seed=0), simulated_flows(flows, seed=1, dialect="2018", **shifts)


def _capped(flows: Flows, settings: Settings) -> Flows:
    family = np.asarray(flows.family)
    caps = np.where(family == BENIGN, settings.caps.benign, settings.caps.attack)
    return flows.take(np.sort(sample_families(family, caps, seed=0)))


def results_folder() -> Path | None:
    """The folder for a notebook's result tables. Only a report build sets one."""
    folder = os.environ.get("NIDS_RESULTS")
    return Path(folder) if folder else None


def write_result(name: str, frame: pd.DataFrame, simulated: bool) -> None:
    """In a build, write the table `frame` to `name`.csv. One of `simulated` flows says so."""
    if folder := results_folder():
        write_csv(frame.assign(simulated=True) if simulated else frame, folder / f"{name}.csv")


@dataclass(frozen=True, eq=False)
class Run:
    settings: Settings
    source: Flows
    target: Flows
    names: tuple[str, str]
    simulated: bool
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    paths: tuple[list[Path], list[Path]] | None = None  # Of the source and the target.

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

    def read(self, paths: Paths) -> Flows:
        """The labelled flows at these `paths`, in their own class shares unless they are huge."""
        return _read(paths, self.settings, caps=WIDE_CAPS)

    @cached_property
    def networks(self) -> dict[str, Flows]:
        """The further networks that the settings name."""
        return {name: self.read(path) for name, path in self.settings.networks.items()}

    @cached_property
    def timed(self) -> dict[str, Flows]:
        """The "source", "target" and "training" days that the settings name, if any."""
        return {role: self.read(paths) for role, paths in self.settings.timed if paths}

    def simulator(self, environment: bool = True, mixture: bool = True, tools: bool = True) -> Pair:
        """A simulated pair whose second year has another `environment`, `mixture` or `tools`."""
        flows = self.settings.simulation.flows
        years = _simulate(flows, environment=environment, mixture=mixture, tools=tools)
        return make_pair(*years, min(self.settings.min_flows, flows // 50))

    def capped(self, flows: Flows) -> Flows:
        """A sample of these labelled `flows`, with no family over its cap."""
        return _capped(flows, self.settings)

    def under_side_caps(self) -> "Run":
        """The run of a study beyond the audit paper: this one, unless `side_caps` is set."""
        if self.settings.side_caps is None or self.target.family is None:
            return self
        settings = self.settings.model_copy(update={"caps": self.settings.side_caps})
        source, target = _capped(self.source, settings), _capped(self.target, settings)
        return replace(self, settings=settings, source=source, target=target)

    def require(self, features: Sequence[str], purpose: str) -> None:
        """Stop the chapter here, with a line on its `purpose`, unless it has these `features`."""
        if absent := [name for name in features if name not in self.pair.features]:
            raise Unavailable(f"{purpose} needs features absent here: {', '.join(absent)}.")

    @property
    def direction_labels(self) -> dict[str, str]:
        return direction_labels(self.names)

    @property
    def results(self) -> Path | None:
        return results_folder()

    def save(self, name: str, frame: pd.DataFrame, simulated: bool | None = None) -> None:
        """Keep the table `frame` for `present.results`. A build also writes it to `name`.csv.

        Pass `simulated` if the table comes from other flows than this run's two years.
        """
        self.tables[name] = frame.reset_index(drop=True)
        write_result(name, frame, self.simulated if simulated is None else simulated)

    def __repr__(self) -> str:
        first, second = self.names
        return (
            f"This run compares {first} ({len(self.source):,} flows) and {second} "
            f"({len(self.target):,} flows). Seeds, unless stated: {self.settings.seeds}."
        )

    def _repr_html_(self) -> str:
        body = f"<b>Real flows, read from files.</b> {html.escape(repr(self))}"
        if self.simulated:
            body = (
                "<b>Simulated flows.</b> They are built to show the failures, and are no evidence "
                f"on real traffic. {html.escape(repr(self))} By default its models train more "
                "briefly. Results marked <i>stored</i> come from real flows, and your edits do not "
                "change them."
            )
        return f'<p class="run-banner">{body}</p>'


def start(
    params: PathLike = "default",
    source: Paths | None = None,
    target: Paths | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Run:
    """Validate the settings, then read two years of flows, or simulate them if neither is given.

    params          a YAML file, or a name in params/
    source, target  each a file or folder of flows, or a list of them
    overrides       settings by dotted name, such as {"caps.benign": 2000}

    What is left at its default takes the options given to `make lab`, if any.
    """
    if library_was_edited():
        warnings.warn("nids_lib was edited. Restart the kernel to use the new code.", stacklevel=2)
    lab = json.loads(os.environ.get("NIDS_LAB", "{}"))
    if params == "default":
        params = lab.get("params", params)
    if source is None and target is None:
        source, target = lab.get("source"), lab.get("target")
    overrides = lab.get("overrides", {}) | dict(overrides or {})
    settings = load_settings(params, overrides, simulated=source is None)
    return open_run(settings, source, target)


def open_run(settings: Settings, source: Paths | None, target: Paths | None) -> Run:
    if source is None and target is None:
        first, second = _simulate(**settings.simulation.model_dump())
        years = _capped(first, settings), _capped(second, settings)
        return Run(settings, *years, ("simulated A", "simulated B"), simulated=True)
    if not source or not target:
        raise InputError("Give both a source and a target, or neither for simulated flows.")
    years = _read(source, settings), _read(target, settings, needs_labels=False)
    shared_features(*years)  # Refuses a pair that shares too few, before any work.
    names = _name(source), _name(target)
    if years[0].family is None:
        raise InputError(f"The source {names[0]} has no labels, so nothing can be trained on it.")
    if names[0] == names[1]:
        names = "source", "target"
    return Run(settings, *years, names, simulated=False, paths=(_listed(source), _listed(target)))
