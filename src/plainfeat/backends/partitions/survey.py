"""Settles how a table's columns are read, so that no chunk decides by its own values alone.

The first rows nearly always tell. The rest is scanned only for a column whose type a later value could still change.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from plainfeat.backends.partitions.chunks import Chunk, Reader
from plainfeat.backends.partitions.reads import Read, Reads
from plainfeat.backends.partitions.scans import Scan, is_in_memory
from plainfeat.errors import PlainfeatError
from plainfeat.progress import Progress
from plainfeat.tables.parsing.cells import is_all_null, without_missing
from plainfeat.tables.readings import Reading
from plainfeat.tables.table import Table

# Where chunks differ, the whole column is of the last of their types.
_WIDENING = (pl.Int64, pl.UInt64, pl.Int128, pl.Float64, pl.Date, pl.Datetime, pl.String)
_FIT_INT64 = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.Boolean)


@dataclass(frozen=True)
class Survey:
    """`examples` holds, for each column, two cells that are of the same type as all of it."""

    reads: Reads
    reader: Reader
    examples: Chunk
    height: int
    row_bytes: float

    @property
    def names(self) -> tuple[str, ...]:
        return self.examples.names

    def checked(self, chunk: Chunk) -> Table:
        """The chunk with its columns typed, so that a bad cell is refused while its row is still known."""
        table = self.reader.open(chunk)
        for read in self.reads.values():
            read.typed(table)
        return table


@dataclass(frozen=True)
class _Finding:
    """What some rows show of one column. The one of the highest `rank` speaks for all."""

    rank: tuple[int, ...]
    examples: pl.Series
    is_final: bool = False
    reading: Reading | None = None
    is_undecided: bool = False
    refusal: PlainfeatError | None = None


def survey(scan: Scan, reads: Reads, progress: Progress) -> Survey:
    table, reader = scan.table, Reader.of(scan.table)
    head = scan.head(list(reads))
    if is_in_memory(table):
        findings = {name: _find(table, name, read) for name, read in reads.items()}
    else:
        findings = _find_in(reader, reads, head)
        if head.height < table.height and (unsure := {n: reads[n] for n, f in findings.items() if not f.is_final}):
            for more in scan.map(list(unsure), partial(_find_in, reader, unsure), head.row_bytes, progress):
                findings |= {name: _highest([findings[name], finding]) for name, finding in more.items()}
    for finding in findings.values():
        if finding.refusal is not None:
            raise finding.refusal
    settled = {
        name: replace(finding.reading, levels=table.levels(name, reads[name].declared))
        for name, finding in findings.items()
        if finding.reading is not None
    }
    undecided = frozenset(name for name, finding in findings.items() if finding.is_undecided)
    examples = Chunk.of(list(reads), [findings[name].examples for name in reads], 2 * bool(head.height))
    reader = replace(reader, frozen={**settled, **reader.frozen}, undecided=undecided)
    return Survey(reads, reader, examples, table.height, head.row_bytes)


def _highest(findings: Iterable[_Finding]) -> _Finding:
    return max(findings, key=lambda finding: finding.rank)


def _find_in(reader: Reader, reads: Reads, chunk: Chunk) -> dict[str, _Finding]:
    table = reader.open(chunk)
    return {name: _find(table, name, read) for name, read in reads.items()}


def _find(table: Table, name: str, read: Read) -> _Finding:
    stored = table.stored(name)
    is_text = stored.dtype in (pl.String, pl.Categorical, pl.Enum)
    is_frozen = read.name in table.frozen or name in table.frozen
    try:
        values = read.typed(table)
    except PlainfeatError as refusal:
        # Other rows may show whether the day or the month comes first.
        return _Finding((1,), stored.clear(2), is_final=is_frozen or not is_text, refusal=refusal)
    # A chunk that holds only words such as "NA" would pass for text, in a column of dates too.
    filled = without_missing(values, read.declared) if values.dtype == pl.String and not is_frozen else values
    if is_all_null(filled):
        return _Finding((0, values.count() > 0), stored.gather([0, 0]) if len(stored) else stored)

    is_undecided = table.is_undecided(read.name, read.declared)
    may_widen = values.dtype.is_integer() and stored.dtype not in _FIT_INT64
    may_be_text = is_text and values.dtype != pl.String and not is_frozen
    # A frozen type would hide that a key's floats are too short to be exact.
    is_frozen = is_frozen or (read.use == "key" and not is_text)
    width = next((place for place, dtype in enumerate(_WIDENING) if values.dtype == dtype), 0)
    return _Finding(
        (2, width, not is_undecided),
        stored.gather(_telling_places(filled)),
        not (is_undecided or may_widen or may_be_text),
        None if is_frozen else table.readings().get(read.name),
        is_undecided,
    )


def _telling_places(values: pl.Series) -> list[int]:
    if values.dtype.is_integer():
        return [values.arg_min() or 0, values.arg_max() or 0]
    first = values.is_not_null().arg_max() or 0
    fraction = (values.fill_nan(None) % 1 > 0).arg_max() if values.dtype.is_float() else None
    return [first, fraction or first]
