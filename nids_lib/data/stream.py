"""Every flow of some files, a part at a time, whatever its label says."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from nids_lib.cache import cached
from nids_lib.data import units
from nids_lib.data.flows import Flows
from nids_lib.data.layouts import NoLabelColumn
from nids_lib.data.parse import parse, texts
from nids_lib.data.scan import Scan, open_scan
from nids_lib.data.sources import Paths, Source, find_sources
from nids_lib.data.times import Habits, local_dates
from nids_lib.errors import InputError

PART_CELLS = 3_000_000
HEAD_FLOWS = 5_000
Lines = tuple[pa.Array | pa.RecordBatch, np.ndarray, np.ndarray]  # With numbers and positions.


@dataclass(frozen=True)
class FlowFiles:
    """A target for `audit` that need not fit into memory. Its flows are numbered from 0.

    path         a file, folder or archive of flows, or a list of these
    label, time  as in `read_flows`. The label column is only kept from becoming a feature.
    """

    path: Paths
    label: str | None = None
    time: str | None = None

    @cached_property
    def head(self) -> Flows:
        """The first flows, which show the columns."""
        return next(self.parts(np.arange(HEAD_FLOWS)))

    def parts(self, rows: np.ndarray | None = None) -> Iterator[Flows]:
        """All flows, or only the sorted `rows`, without labels and indexed by position."""
        start = 0
        for source in find_sources(self.path):
            habits = _habits(source, self.label, self.time)
            with _scanning(source, self.label, self.time) as scan:
                waiting: list[Lines] = []
                for batch in scan:
                    chosen = np.arange(len(batch.flows))
                    if rows is not None:
                        chosen = rows[(rows >= start) & (rows < start + len(chosen))] - start
                    if len(lines := batch.flows[chosen]):
                        numbers = batch.first_line + lines
                        waiting.append((batch.lines.take(lines), numbers, start + chosen))
                    start += len(batch.flows)
                    if rows is not None and start > rows[-1]:
                        break
                    if sum(len(each[1]) for each in waiting) * len(scan.columns.names) > PART_CELLS:
                        yield _parsed(source.name, scan, waiting, habits)
                        waiting = []
                if waiting:
                    yield _parsed(source.name, scan, waiting, habits)
        if not start:
            raise InputError("The target has a header but no flows.")

    def take(self, rows: np.ndarray | None = None) -> Flows:
        """The flows at the sorted positions `rows`, or all of them, in memory."""
        parts = list(self.parts(rows))
        tables = {
            name: pd.concat([getattr(part, name) for part in parts], join="inner")
            for name in ("features", "details", "unused")
        }
        return _unlabelled(list(dict.fromkeys(tables["details"]["file"])), **tables)


@contextmanager
def _scanning(source: Source, label: str | None, time: str | None) -> Iterator[Scan]:
    with source.open() as file:
        try:
            scan = open_scan(file, label, time)
        except NoLabelColumn:
            file.seek(0)
            scan = open_scan(file, None, time)
        yield scan


@cached
def _habits(source: Source, label: str | None, time: str | None) -> Habits | None:
    """A file's last line may show how to read its first, so dates such as 02/03 take a pass."""
    habits = None
    with _scanning(source, label, time) as scan:
        if (position := scan.columns.details.get("timestamp")) is None:
            return None
        for batch in scan:
            written = texts(scan.column(batch.lines.take(batch.flows), position).unique())
            dates = local_dates(written.drop_null().to_pandas())
            if habits is None and dates.empty:
                break
            habits = (habits or Habits()).after(dates)
    return habits


def _parsed(name: str, scan: Scan, waiting: list[Lines], habits: Habits | None) -> Flows:
    lines, numbers, positions = zip(*waiting, strict=True)
    places = pd.Index(np.hstack(numbers))
    parsed = parse(scan.columns, map(scan.cells, lines), places, scan.unit, habits)
    units.harmonize(parsed.features)
    index = pd.Index(np.hstack(positions))
    return _unlabelled(
        [name],
        features=parsed.features.set_axis(index),
        details=parsed.details.assign(file=name, label=None).set_axis(index),
        unused=parsed.unused.set_axis(index),
    )


def _unlabelled(files: list[str], **tables: pd.DataFrame) -> Flows:
    ledger = pd.DataFrame({"file": files})
    return Flows.from_parts(**tables, family=None, ledger=ledger, family_counts=None)


def with_unlabelled_rows(kept: Flows, files: FlowFiles) -> Flows:
    """Every flow of the `files`. Those that the reader `kept` come first, so keep their index."""
    whole = files.take()
    places = [pd.MultiIndex.from_frame(each.details[["file", "line"]]) for each in (whole, kept)]
    return whole.take(np.argsort(~places[0].isin(places[1]), kind="stable"))
