"""From the cells of the kept rows to numbers, text and times."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nids_lib.data.fields import Indices, as_bytes, cell_text
from nids_lib.data.labels import specificity
from nids_lib.data.layouts import CIC, OWN_TABLE, Columns
from nids_lib.data.schema import DETAILS, column_key, listed, plain
from nids_lib.data.times import Habits, timestamps
from nids_lib.errors import InputError

LARGEST = float(np.finfo(np.float32).max)  # Most models compute in float32, where more is infinite.
_MISSING = ("", "na", "n/a", "#n/a", "null", "none", "∞", "-∞")
_RESPELT = {",": ".", "\N{MINUS SIGN}": "-", "true": "1", "false": "0"}
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"


@dataclass(frozen=True)
class Parsed:
    features: pd.DataFrame
    details: pd.DataFrame
    unused: pd.DataFrame
    bad_timestamps: int
    warnings: list[str]


def parse(
    columns: Columns,
    chunks: Iterator[list[pa.Array]],
    lines: pd.Index,
    unit: str,
    habits: Habits | None = None,
) -> Parsed:
    """Read the cells of one file or table.

    columns      what its header means
    chunks       some rows at a time, as the cells of each column
    lines, unit  where each row stands, and whether that is called a line or a row
    habits       how the file writes dates, if these rows are too few to tell
    """
    layout, first = columns.layout, next(chunks)
    numbers = Numbers(layout.unset)
    text_columns = []
    if layout is OWN_TABLE:
        text_columns = [name for name, at in columns.features.items() if numbers.is_text(first[at])]
    features = {name: at for name, at in columns.features.items() if name not in text_columns}
    if not features:
        raise InputError(f"none of its columns holds numbers: {listed(text_columns)}.")

    values, tables, start = np.empty((len(features), len(lines))), [], 0
    for cells in chain([first], chunks):
        rows = len(cells[0])
        for column, at in zip(values, features.values(), strict=True):

            def place(row: int, start: int = start, at: int = at) -> str:
                return f"{unit} {lines[start + row]}, column {columns.names[at].strip()!r}"

            read = numbers.read(cells[at], place)
            column[start : start + rows] = np.where(np.abs(read) > LARGEST, np.nan, read)
        tables.append(_text_columns(columns, cells, [*features.values(), *columns.labels]))
        start += rows
    numbers.refuse_thousands()

    details, unused = (pa.concat_tables(part).to_pandas() for part in zip(*tables, strict=True))
    for name in ("src_port", "protocol"):
        details[name] = codes(details[name])
    written = details["timestamp"].count()
    details["timestamp"] = timestamps(details["timestamp"], layout.unpadded_microseconds, habits)
    details = details.assign(line=lines.to_flat_index()).reindex(columns=["file", "line", *DETAILS])

    table = pd.DataFrame(values.T, columns=list(features), copy=False)
    if "protocol" in text_columns:  # The one kind of text whose numbers everybody agrees on.
        text_columns.remove("protocol")
        table["protocol"] = details["protocol"]
    for category, known in layout.categories.items():
        for name in unused:
            if column_key(name) == column_key(category):
                table = table.assign(**_flags(category, unused[name], known))

    bad_timestamps, notes = written - details["timestamp"].count(), []
    if bad_timestamps and layout is not CIC:  # The 2018 corpus is known to have some.
        notes.append(f"{bad_timestamps:,} times are neither dates nor counts since 1970.")
    if text_columns:
        notes.append(f"these columns hold text, so they are not features: {listed(text_columns)}.")
    return Parsed(table, details, unused.reindex(table.index), bad_timestamps, notes)


def _text_columns(columns: Columns, cells: list[pa.Array], used: list[int]) -> list[pa.Table]:
    """The details of some rows, and their cells outside the `used` positions."""
    rows = len(cells[0])
    details = dict.fromkeys(DETAILS, pa.nulls(rows, pa.large_string()))
    details |= {name: texts(cells[at]) for name, at in columns.details.items()}
    labels, label_codes = choose_labels([distinct(cells[at]) for at in columns.labels], rows)
    details["label"] = texts(pa.array(labels)).take(label_codes)
    unused = {
        name: texts(cells[at])
        for at, name in enumerate(columns.names)
        if at not in used and not pa.types.is_nested(cells[at].type)
    }
    return [pa.table(details), pa.table(unused)]


def _flags(category: str, text: pd.Series, known: tuple[str, ...]) -> dict[str, np.ndarray]:
    """A 0/1 column per known value, whether or not it occurs, so that all files have the same."""
    rows, written = text.fillna("-").factorize()
    words = [set(map(plain, cell.split(","))) - {""} for cell in written]  # As in "quic,ssl".
    words = [found if found <= set(known) else found | {"other"} for found in words]
    flags = {value: np.array([value in found for found in words], float) for value in known}
    return {f"{category}_{value}": flag[rows] for value, flag in flags.items()}


def distinct(cells: pa.Array) -> pa.DictionaryArray:
    return as_bytes(cells).fill_null(b"").dictionary_encode()


def choose_labels(label_columns: list[pa.DictionaryArray], rows: int) -> tuple[list[str], Indices]:
    """Each row's most specific label, the first among equals: a list, and positions in it."""
    labels, chosen, best = [""], np.zeros(rows, np.int64), np.full(rows, -1)
    for cells in label_columns:
        found = [cell_text(cell) for cell in cells.dictionary.to_pylist()]
        positions = cells.indices.to_numpy()
        rank = np.array([specificity(label) for label in found])[positions]
        chosen = np.where(rank > best, len(labels) + positions, chosen)
        best = np.maximum(best, rank)
        labels += found
    return labels, chosen


def codes(text: pd.Series) -> np.ndarray:
    """Ports and protocols as numbers, though a copy may say 6.0 or TCP."""
    numbers = {"tcp": 6.0, "udp": 17.0, "icmp": 1.0}
    rows, distinct_cells = text.factorize()
    written = pd.Series(distinct_cells, dtype=object)
    read = pd.to_numeric(written.str.replace(",", "."), errors="coerce")
    read = read.fillna(written.map(plain).map(numbers))
    return read.reindex(rows).to_numpy(float)


def texts(cells: pa.Array) -> pa.Array:
    """Cells as trimmed text, missing where they are empty."""
    cells = as_bytes(cells)
    content = bytes(cells.buffers()[2] or b"")
    if content.isascii() and b'"' not in content:
        text = pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
        return pc.if_else(pc.equal(text, ""), None, text)
    encoded = cells.dictionary_encode()
    decoded = [cell_text(cell) or None for cell in encoded.dictionary.to_pylist()]
    return pa.array(decoded, pa.large_string()).take(encoded.indices)


class Numbers:
    """Reads one file's numbers. Its decimal mark is a point or a comma, and never both.

    With both, 1,234 could be either of two numbers, so thousands separators are refused.
    """

    def __init__(self, unset: str) -> None:
        self._missing = pa.array([*_MISSING, unset], pa.large_string())
        self._examples: dict[str, str] = {}
        self._has_decimal_comma = False

    def is_text(self, cells: pa.Array) -> bool:
        """Whether most cells are no numbers. A few such cells are slips, which `read` refuses."""
        if pa.types.is_nested(cells.type):
            return True
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            return False
        is_number = pc.match_substring_regex(self._respelt(texts(cells)), _NUMBER)
        return is_number.false_count > is_number.true_count

    def read(self, cells: pa.Array, place: Callable[[int], str]) -> NDArray[np.float64]:
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            return cells.cast(pa.float64(), safe=False).to_numpy(False)
        cells = as_bytes(cells)
        self._note_marks(cells, place)
        with suppress(pa.ArrowInvalid):  # Nearly every column of nearly every file is this clean.
            return cells.cast(pa.float64()).to_numpy(False)
        original = texts(cells)
        text = self._respelt(original)
        row = pc.index(pc.match_substring_regex(text, _NUMBER), False).as_py()
        if row >= 0:
            raise InputError(
                f"{place(row)}: {original[row].as_py()[:40]!r} is not a number. "
                "Save plain numbers, with no unit or thousands separator."
            )
        return text.cast(pa.float64()).to_numpy(False)

    def refuse_thousands(self) -> None:
        """Call it last: commas are decimal marks only if some number could not be 1,234."""
        if "," in self._examples and not self._has_decimal_comma:
            raise InputError(
                f"the comma in {self._examples[',']} may be a decimal mark or a thousands "
                "separator. Save plain numbers, with a point as the decimal mark."
            )

    def _respelt(self, text: pa.Array) -> pa.Array:
        text = pc.utf8_lower(text)
        for written, meant in _RESPELT.items():
            text = pc.replace_substring(text, written, meant)
        return pc.if_else(pc.is_in(text, self._missing), None, text)

    def _note_marks(self, cells: pa.Array, place: Callable[[int], str]) -> None:
        content = bytes(cells.buffers()[2] or b"")
        for mark in ".,":
            if mark not in self._examples and mark.encode() in content:
                row = pc.index(pc.match_substring_regex(cells, rf"\d[{mark}]\d"), True).as_py()
                if row >= 0:
                    self._examples[mark] = f"{cell_text(cells[row].as_py())[:40]!r} ({place(row)})"
        if b"," in content and not self._has_decimal_comma:
            decimal = r"\b0,\d|\d{4},\d|,(\d\d?|\d{4,})(\D|$)"
            self._has_decimal_comma = pc.match_substring_regex(cells, decimal).true_count > 0
        if len(self._examples) == 2:
            raise InputError(
                f"the numbers mix commas and points: {self._examples[',']} and "
                f"{self._examples['.']}. Use one decimal mark and no thousands separator."
            )
