"""One pass over a file: every line is accounted for and labelled, and no number is parsed."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import IO, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as pj
import pyarrow.parquet as pq

from nids_lib.data import dialect
from nids_lib.data.features import KNOWN_FAMILIES
from nids_lib.data.fields import Block, Indices
from nids_lib.data.labels import family_of
from nids_lib.data.layouts import locate_columns
from nids_lib.data.parse import choose_labels, distinct, texts
from nids_lib.data.schema import canonical, column_key
from nids_lib.data.sources import starts_with
from nids_lib.errors import InputError

T = TypeVar("T")
BLOCK_BYTES = 1 << 22
_NOTHING = pa.scalar(b"", pa.large_binary())
_TOTALS = b"Total"  # A spreadsheet starts its row of sums with this.
_WORD = re.compile(r"\W*[^\W\d]")  # A header is the line with many cells that start like this.
_ZEEK_NOTE = re.compile(
    rb"#(separator|set_separator|empty_field|unset_field|path|open|types|close)"
)


@dataclass
class Batch:
    """Consecutive lines, of which those at `flows` hold a flow."""

    lines: pa.Array | pa.RecordBatch
    first_line: int
    flows: Indices
    labels: list[str]
    label_codes: Indices  # One per flow.


class CsvScan:
    unit = "line"

    def __init__(self, file: IO[bytes], label: str | None, time: str | None) -> None:
        self._file = file
        head = file.read(dialect.HEAD_BYTES)
        self._dialect = dialect.find_dialect(head, _WORD.match)
        self._rest = head[self._dialect.body_start :]
        names = self._dialect.names
        if sum(bool(re.match(r"-?\d", name)) for name in names) >= len(names) / 2:
            raise InputError("it has no header. Add a line that names the columns.")
        # Spreadsheets add and drop empty columns at the right edge.
        self._width = max(index for index, name in enumerate(names) if name) + 1
        self.columns = locate_columns(names[: self._width], label, time)
        self._keys = [column_key(name) for name in self.columns.names]
        self._last_feature = max(self.columns.features.values())
        for number, title in enumerate(head[: self._dialect.header_start].splitlines(), start=1):
            if len(re.findall(rb"\d[ \"]*[,;\t|]", title)) > self._width // 2:
                raise InputError(f"line {number} holds a flow, but is above the header.")
        self.tally = Counter(lines=self._dialect.header_line, header=self._dialect.header_line)

    def __iter__(self) -> Iterator[Batch]:
        names, label_columns = self._dialect.names, self.columns.labels
        watched = label_columns or [self._last_feature]
        seen: set[str] = set()
        for block, unterminated in one_ahead(self._blocks()):
            lines, first_line = block.lines(), self.tally["lines"] + 1
            cells = [block.column(position).dictionary_encode() for position in watched]
            # Blank lines and repeated headers give themselves away in any one column.
            pattern = rf"(?i)^\W*({re.escape(names[watched[0]])})?\W*$"
            is_odd = pc.match_substring_regex(cells[0].dictionary, pattern).take(cells[0].indices)
            is_odd = pc.or_(is_odd, pc.starts_with(lines, _TOTALS))
            odd = np.flatnonzero(is_odd.to_numpy(False) | (block.widths != len(names)))
            is_flow = np.ones(len(lines), bool)
            for index, line in zip(odd, lines.take(odd).to_pylist(), strict=True):
                is_flow[index] = self._is_flow(line, first_line + int(index), block.widths[index])
            self.tally["lines"] += len(lines)
            labels, codes = choose_labels(cells if label_columns else [], len(lines))
            if unterminated and is_flow[-1] and block.widths[-1] - 1 in label_columns:
                _refuse_cut_label(labels[codes[-1]], seen, self.tally["lines"])
            seen.update(labels[1:])
            yield Batch(lines, first_line, np.flatnonzero(is_flow), labels, codes[is_flow])

    def cells(self, lines: pa.Array) -> list[pa.Array]:
        return self._block(lines).columns(list(range(self._width)))

    def column(self, lines: pa.Array, position: int) -> pa.Array:
        return self._block(lines).column(position)

    def _block(self, lines: pa.Array) -> Block:
        joined = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), _NOTHING)
        return Block(joined[0].as_py(), self._dialect.separator)

    def _blocks(self) -> Iterator[tuple[Block, bool]]:
        """Blocks of whole lines, and whether the file ended in the middle of this one."""
        rest, self._rest, ended = self._rest, b"", False
        next_line = self._dialect.header_line + 1
        while rest or not ended:
            data = rest + (b"\n" if ended else self._file.read(BLOCK_BYTES))
            at_end = len(data) == len(rest)
            if self._dialect.has_label_gaps:
                data = data.replace(dialect.LABEL_GAP, self._dialect.separator.encode())
            if self._dialect.bare_returns:
                data = data.replace(b"\r", b"\n")
            block = Block(data, self._dialect.separator)
            lengths = np.diff(block.offsets, append=len(data))
            if lengths.max() > dialect.MAX_LINE_BYTES or (ended and not block.size):
                first = np.argmax(lengths > dialect.MAX_LINE_BYTES)
                raise dialect.too_long(next_line + int(first))
            if block.size:
                yield block, ended
            next_line += len(block.widths)
            rest, ended = data[block.size :], at_end

    def _is_flow(self, line: bytes, number: int, width: int) -> bool:
        separator = self._dialect.separator
        if not line.strip(b' \t\r\n"\x1a' + separator.encode()):
            self.tally["blank"] += 1
            return False
        cells = dialect.split_line(line, separator)
        if _ZEEK_NOTE.match(line) or line.startswith(_TOTALS + separator.encode()):
            self.tally["header"] += 1
            return False
        fits = len(cells) >= self._width and not any(cells[self._width :])
        if fits and not _WORD.match(cells[self._last_feature]):
            return True
        keys = [column_key(cell) for cell in cells]
        if fits and keys[: self._width] == self._keys:
            self.tally["repeated_header"] += 1
            return False
        names = [key for key in keys if key and (key in self._keys or canonical(key))]
        if len(names) > self._width // 2:
            raise InputError(f"line {number} is a header with other columns. Split the file there.")
        if fits:
            return True
        cause = "is cut short" if width < self._width else "has too many fields"
        raise InputError(
            f"line {number} {cause}: it has {width}, the header has {self._width} fields."
        )


def one_ahead(blocks: Iterator[T]) -> Iterator[T]:
    """Make the next of the `blocks` on a second thread while this one is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while block := coming.result():
            coming = pool.submit(next, blocks, None)
            yield block


def _refuse_cut_label(label: str, earlier: set[str], line: int) -> None:
    is_stub = any(other.startswith(label) for other in earlier) and label not in earlier
    if is_stub and family_of(label) not in KNOWN_FAMILIES:
        raise InputError(f"line {line} is cut short: the file ends inside the label {label!r}.")


class ArrowScan:
    """Parquet or JSON lines, which Arrow cuts into typed columns for us."""

    unit = "row"

    def __init__(self, batches: pa.RecordBatchReader, label: str | None, time: str | None) -> None:
        self._batches = batches
        dialect.check_width(batches.schema.names)
        self.columns = locate_columns(batches.schema.names, label, time)
        self.tally: Counter[str] = Counter()

    def __iter__(self) -> Iterator[Batch]:
        for rows in self._batches:
            label_cells = [distinct(rows.column(position)) for position in self.columns.labels]
            labels, codes = choose_labels(label_cells, len(rows))
            # Copies made with pandas keep the blank rows and repeated headers of their CSV.
            blank, repeated = np.ones((2, len(rows)), bool)
            for position in [*self.columns.features.values(), *self.columns.labels]:
                cells, name = rows.column(position), self.columns.names[position].strip()
                if blank.any():
                    blank &= cells.is_null(nan_is_null=True).to_numpy(False)
                if repeated.any():
                    repeated &= pc.equal(texts(cells), name).fill_null(False).to_numpy(False)
            flows = np.flatnonzero(~(repeated | blank))
            yield Batch(rows, self.tally["lines"] + 1, flows, labels, codes[flows])
            self.tally.update(lines=len(rows), blank=blank.sum(), repeated_header=repeated.sum())

    def cells(self, lines: pa.RecordBatch) -> list[pa.Array]:
        return lines.columns

    def column(self, lines: pa.RecordBatch, position: int) -> pa.Array:
        return lines.column(position)


def _json_batches(file: IO[bytes]) -> pa.RecordBatchReader:
    """One object per line. The first lines decide which fields are read, and as what."""
    head = file.read(dialect.HEAD_BYTES) + file.readline(dialect.MAX_LINE_BYTES)
    file.seek(0)
    types = {}
    for field in pj.read_json(pa.BufferReader(head)).schema:
        if pa.types.is_integer(field.type):
            types[field.name] = pa.float64()  # A later line may hold a fraction.
        elif pa.types.is_timestamp(field.type):
            types[field.name] = pa.string()
        elif not pa.types.is_nested(field.type) and not pa.types.is_null(field.type):
            types[field.name] = field.type
    if "conn_state" in types:  # Zeek leaves out unset fields, perhaps on all of the first lines.
        optional = dict.fromkeys(("duration", "orig_bytes", "resp_bytes"), pa.float64())
        types = {**optional, "service": pa.string(), **types}
    options = pj.ParseOptions(pa.schema(types), unexpected_field_behavior="ignore")
    return pj.open_json(file, parse_options=options)


Scan = CsvScan | ArrowScan


def open_scan(file: IO[bytes], label: str | None, time: str | None) -> Scan:
    if starts_with(file, b"PAR1"):
        parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 16)
        batches = parquet.iter_batches(1 << 14)
        reader = pa.RecordBatchReader.from_batches(parquet.schema_arrow, batches)
        return ArrowScan(reader, label, time)
    if starts_with(file, b"{") or starts_with(file, BOM_UTF8 + b"{"):
        return ArrowScan(_json_batches(file), label, time)
    return CsvScan(file, label, time)
