"""The flags that several commands share, and the values that their text stands for."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.errors import PlainfeatError, check_choice, did_you_mean, is_misspelt

TableFlags = Annotated[
    list[str] | None, typer.Option("--table", metavar="NAME=FILE", help="Another table. Repeat it for each.")
]
DatabaseFlag = Annotated[
    str | None,
    typer.Option(
        "--database",
        metavar="FILE|URL",
        help="A SQLite or DuckDB file, or the address of a database, with the tables. DATA may name one of them.",
    ),
]
ColumnFlags = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="NAME.FACT=VALUE",
        help="A fact about a column, as in amount.unit=USD, zip.kind=category or day.format=%d/%m/%Y. Repeatable.",
    ),
]
EntityFlags = Annotated[
    list[str] | None,
    typer.Option("--entity", metavar="COL", help="Says whose record it is. Repeat it for a key of several columns."),
]
TimeFlag = Annotated[
    str | None,
    typer.Option("--time", metavar="COL", help="The rows' prediction time, or when a log's records happened."),
]
TargetFlag = Annotated[
    str | None,
    typer.Option(
        "--target", metavar="TEXT", help="""What to predict: a column, or a formula such as 'next("1mo").count()'."""
    ),
]
AtFlag = Annotated[
    str | None,
    typer.Option("--at", metavar="TIME", help="Make the rows from the log: everyone eligible then, as in 2024-03-01."),
]
CoverageFlags = Annotated[
    list[str] | None,
    typer.Option(
        "--coverage",
        metavar="NAME=FIRST..LAST",
        help="The days for which a log is whole, as in visits=2024-01-01..2024-06-30, or visits=complete. Repeatable.",
    ),
]
IntervalFlag = Annotated[
    float | None,
    typer.Option(
        "--interval", metavar="SHARE", help="Add low and high, which hold this share of outcomes, such as 0.8."
    ),
]
FolderFlag = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the results.")]
FileFlag = Annotated[
    Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write: .csv, .tsv, .parquet or .xlsx.")
]

_YES_OR_NO = {"true": True, "yes": True, "false": False, "no": False}


def is_project(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def named_files(flags: Sequence[str] | None) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for flag in flags or ():
        name, _, file = flag.partition("=")
        if not name or not file:
            raise PlainfeatError(f'--table takes a name and a file, as in --table visits=visits.csv; got "{flag}".')
        if name in files:
            raise PlainfeatError(f'--table names "{name}" twice. Give each table its own name.')
        files[name] = Path(file)
    return files


def check_table_names(given: Iterable[str], known: Collection[str], *, may_be_new: bool) -> None:
    """Under a mistyped name, a file would be passed over for the one that it was meant to replace."""
    for name in given:
        if name not in known and (not may_be_new or is_misspelt(name, known)):
            raise PlainfeatError(f'--table names "{name}", but there is no such table. {did_you_mean(name, known)}')


def coverage_by(flags: Sequence[str]) -> dict[str, object]:
    """
    >>> coverage_by(["visits=..2024-06-30", "refunds=complete"])
    {'visits': (None, '2024-06-30'), 'refunds': 'complete'}
    """
    stated: dict[str, object] = {}
    for flag in flags:
        name, _, span = flag.rpartition("=")
        first, dots, last = span.partition("..")
        if not name or not (dots or span == "complete"):
            raise PlainfeatError(f'--coverage takes NAME=FIRST..LAST or NAME=complete; got "{flag}".')
        stated[name] = (first or None, last or None) if dots else span
    return stated


def declared_by(flags: Sequence[str] | None, earlier: Mapping[str, Column]) -> dict[str, Column]:
    """The earlier declarations, with the facts of each --column added.

    >>> declared_by(["net.total.unit=USD", "age.codes=-1,999"], {"age": Column(unit="years")})
    {'age': Column(unit='years', codes=(-1, 999)), 'net.total': Column(unit='USD')}
    """
    columns = dict(earlier)
    for flag in flags or ():
        subject, equals, value = flag.partition("=")
        name, _, fact = subject.rpartition(".")
        if not name or not equals:
            raise PlainfeatError(f'--column takes NAME.FACT=VALUE, as in --column amount.unit=USD; got "{flag}".')
        check_choice("a fact about a column", fact, [each.name for each in fields(Column)])
        stated: Any = _YES_OR_NO.get(value.lower(), value) if fact == "scheduled" else value
        if fact == "codes":
            stated = [number_or_text(code) for code in value.split(",")]
        if fact == "levels":
            numbers = [number_or_text(level) for level in value.split(",")]
            stated = value.split(",") if any(isinstance(level, str) for level in numbers) else numbers
        columns[name] = replace(columns.get(name, UNDECLARED), **{fact: stated})
    return columns


def directions(flags: Sequence[str] | None) -> dict[str, int | float | str]:
    pairs = [flag.rpartition("=") for flag in flags or ()]
    if not all(name for name, _, _ in pairs):
        raise PlainfeatError("--monotone takes a name and 1 (rises) or -1 (falls), as in --monotone age=1.")
    return {name: number_or_text(way) for name, _, way in pairs}


def number_or_text(text: str) -> int | float | str:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text
