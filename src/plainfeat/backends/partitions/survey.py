"""Infers column types from the whole table, so that every chunk of the table is parsed with the same types.

The first rows are nearly always enough. The remaining rows are scanned only for a column whose type could still be
changed by a later value.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import polars as pl

from plainfeat.backends.partitions.chunks import Chunk, ChunkReader
from plainfeat.backends.partitions.reads import TypedRead, TypedReads
from plainfeat.backends.partitions.scans import LocalScan, Result, Scan, is_in_memory, is_on_spark
from plainfeat.engine.columns.values import by_position
from plainfeat.errors import PlainfeatError
from plainfeat.progress import Progress
from plainfeat.tables.parsing.cells import is_all_null, without_missing
from plainfeat.tables.readings import Reading
from plainfeat.tables.table import Table

# If a column's chunks have different inferred types, the column gets the one that comes last in this list.
_WIDENING = (pl.Int64, pl.UInt64, pl.Int128, pl.Float64, pl.Date, pl.Datetime, pl.String)
_FIT_INT64 = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.Boolean)


@dataclass(frozen=True)
class Survey:
    """A large table whose column types have been inferred.

    `examples` holds two values of each column. Those values parse to the same type as the whole column does.
    """

    scan: Scan
    uses: TypedReads
    reader: ChunkReader
    examples: Chunk
    height: int
    row_bytes: float

    @property
    def names(self) -> tuple[str, ...]:
        return self.examples.names

    def map(self, function: Callable[[Chunk], Result], progress: Progress) -> Iterator[Result]:
        return self.scan.map(self.names, function, self.row_bytes, progress)

    def concat(self, frames: Sequence[pl.DataFrame]) -> Chunk:
        return Chunk(self.names, pl.concat(frames or [self.examples.frame.clear()], rechunk=True))

    def open_and_check(self, chunk: Chunk) -> Table:
        """Open `chunk` and parse all its columns immediately, so that an error can give the row number."""
        table = self.reader.open(chunk)
        for use in self.uses.values():
            use.read(table)
        return table


@dataclass(frozen=True)
class _TypeGuess:
    """The type of a column, as inferred from one chunk. `is_final` means that no other chunk can change it.

    The guess with the highest `rank` is used for the whole column. From low to high: an empty chunk, a chunk that
    failed to parse, and then the types from narrow to wide (integer before float).
    """

    rank: tuple[int, ...]
    examples: pl.Series
    is_final: bool = False
    reading: Reading | None = None
    is_undecided: bool = False
    error: PlainfeatError | None = None


def scan_of(table: Table) -> Scan:
    if is_on_spark(table):
        from plainfeat.backends.partitions.spark.frames import SparkScan

        return SparkScan(table)
    return LocalScan(table)


def survey(table: Table, uses: TypedReads, progress: Progress) -> Survey:
    """Infer the types of the columns in `uses`. Raise an error if no chunk of a column can be parsed."""
    scan, reader = scan_of(table), ChunkReader.of(table)
    head = scan.head(list(uses))
    if is_in_memory(table):
        guesses = {name: _guess_type(table, name, use) for name, use in uses.items()}
    else:
        guesses = _guess_types(reader, uses, head)
        if head.height < table.height and (unsure := {n: uses[n] for n in uses if not guesses[n].is_final}):
            for more in scan.map(list(unsure), partial(_guess_types, reader, unsure), head.row_bytes, progress):
                guesses |= {name: max(guesses[name], guess, key=attrgetter("rank")) for name, guess in more.items()}
    for guess in guesses.values():
        if guess.error is not None:
            raise guess.error
    settled = {
        name: replace(guess.reading, levels=table.levels(name, uses[name].declared))
        for name, guess in guesses.items()
        if guess.reading is not None
    }
    undecided = frozenset(name for name, guess in guesses.items() if guess.is_undecided)
    examples = Chunk(tuple(uses), by_position([guesses[name].examples for name in uses], 2 if head.height else 0))
    reader = replace(reader, frozen={**settled, **reader.frozen}, undecided=undecided)
    return Survey(scan, uses, reader, examples, table.height, head.row_bytes)


def _guess_types(reader: ChunkReader, uses: TypedReads, chunk: Chunk) -> dict[str, _TypeGuess]:
    table = reader.open(chunk)
    return {name: _guess_type(table, name, use) for name, use in uses.items()}


def _guess_type(table: Table, name: str, use: TypedRead) -> _TypeGuess:
    stored = table.stored(name)
    is_text = stored.dtype in (pl.String, pl.Categorical, pl.Enum)
    is_frozen = use.name in table.frozen or name in table.frozen
    try:
        values = use.read(table)
    except PlainfeatError as error:
        # An error in a text column may not be final: other rows may show whether 02/05 has the day or the month first.
        return _TypeGuess((1,), stored.clear(2), is_final=is_frozen or not is_text, error=error)
    # Words for a missing value, such as "NA", are ignored. Otherwise one chunk that holds only "NA" would cause a whole
    # column of dates to be read as text.
    filled = without_missing(values, use.declared) if values.dtype == pl.String and not is_frozen else values
    if is_all_null(filled):
        return _TypeGuess((0, values.count() > 0), stored.gather([0, 0]) if len(stored) else stored)

    is_undecided = table.is_undecided(use.name, use.declared)
    may_widen = values.dtype.is_integer() and stored.dtype not in _FIT_INT64
    may_be_text = is_text and values.dtype != pl.String and not is_frozen
    # A key that is not text keeps its stored type. Converting float ids to integers could hide that they were rounded.
    is_frozen = is_frozen or (use.use == "key" and not is_text)
    width = next((place for place, dtype in enumerate(_WIDENING) if values.dtype == dtype), 0)
    return _TypeGuess(
        (2, width, not is_undecided),
        stored.gather(_example_positions(filled)),
        not (is_undecided or may_widen or may_be_text),
        None if is_frozen else table.readings().get(use.name),
        is_undecided,
    )


def _example_positions(values: pl.Series) -> list[int]:
    """Return the indices of two values that are enough to infer the type of the whole column."""
    if values.dtype.is_integer():
        return [values.arg_min() or 0, values.arg_max() or 0]
    first = values.is_not_null().arg_max() or 0
    fraction = (values.fill_nan(None) % 1 > 0).arg_max() if values.dtype.is_float() else None
    return [first, fraction or first]
