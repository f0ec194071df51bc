"""Writes and reads the JSON of model files and features files, which a person can read and diff."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from plainfeat.definitions.code import Printer
from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import Node, TableSpec, tables_in
from plainfeat.definitions.reader import read_declaration, short_name
from plainfeat.errors import PlainfeatError
from plainfeat.models.question import Population
from plainfeat.storage.file_text import read_bytes
from plainfeat.storage.fingerprints import checksum
from plainfeat.storage.migrations.steps import FORMAT_VERSION, migrated
from plainfeat.storage.records import ParsingContext, as_content, saved_type
from plainfeat.tables.formats.writing import write_atomically

LARGEST_FILE_BYTES = 100_000_000
# The keys whose numbers the checksum covers.
_LEARNED = ("model", "encodings", "findings")
_LIST_OF_NUMBERS = re.compile(r"\[\n[-+.\deE,\s]+\n *\]")


@dataclass(frozen=True)
class _Heading:
    """The keys that are read first, because the formulas under the other keys refer to them."""

    time: str | None
    tables: tuple[str, ...]
    columns: dict[str, Column]


@cache
def _adapter(layout: type) -> TypeAdapter[Any]:
    return TypeAdapter(saved_type(layout))


def declare_tables(nodes: Iterable[Node], population: Population | None) -> tuple[tuple[str, ...], Printer]:
    """Return the text that declares each table, and a printer that refers to those tables by name."""
    used = [table for node in nodes for table in tables_in(node)]
    if population is not None:
        used = [population.table, *used, *(tables_in(population.condition) if population.condition else ())]
    # The first declaration with a name gets that name. Any other is written out in full wherever it is used.
    named: dict[str, TableSpec] = {}
    for table in used:
        for spec in (*reversed(list(table.linked())), table):
            named.setdefault(spec.name, spec)
    tables = list(named.values())
    # A declaration can refer only to the tables before it.
    printers = [Printer({table: short_name(table) for table in tables[:count]}) for count in range(len(tables) + 1)]
    return tuple(map(Printer.declaration, printers, tables)), printers[-1]


def write(file: object, printer: Printer, path: Path) -> None:
    """Write a file's dataclass as JSON, with its empty `checksum` filled in and each list of numbers on one line."""
    try:
        text = to_json(as_content(file, printer), indent=2, inf_nan_mode="null").decode()
    except ValueError as error:
        raise PlainfeatError(f"Can't write {path}: {error}. Correct that name or value.") from None
    before, _, after = text.rpartition('"checksum": ""')
    text = f'{before}"checksum": "{_checksum_of(json.loads(text))}"{after}'
    text = _LIST_OF_NUMBERS.sub(lambda numbers: f"[{' '.join(numbers[0][1:-1].split())}]", text)
    write_atomically(path, lambda target: target.write_text(text + "\n", encoding="utf-8"))


def validated(layout: type, content: dict[str, Any], file_name: str) -> Any:
    """Return the parsed JSON, of any format version, as an instance of the dataclass `layout`."""
    try:
        current = migrated(content)
        heading = _adapter(_Heading).validate_python({part.name: current[part.name] for part in fields(_Heading)})
        context = ParsingContext([], heading.columns.get(heading.time, UNDECLARED).time_unit)
        for text in heading.tables:
            context.tables.append(read_declaration(text, context.tables))
        return _adapter(layout).validate_python(current, context=context)
    except (KeyError, IndexError, TypeError, AttributeError):
        raise PlainfeatError(f"{file_name} is damaged: a part of it is missing. Restore it, or fit again.") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        why = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise PlainfeatError(f"{file_name} is damaged at {where}: {why}. Restore it, or fit again.") from None


def verify_checksum(content: dict[str, Any], file_name: str) -> None:
    if _checksum_of(content) != content["checksum"]:
        raise PlainfeatError(
            f"{file_name} is damaged: numbers in it have changed since it was saved. Restore it, or fit again."
        )


def _checksum_of(content: dict[str, Any]) -> str:
    return checksum([content.get(part) for part in _LEARNED])


def content_of(path: Path) -> dict[str, Any]:
    """Return the parsed JSON of a saved file, after checking that this release can read its format."""
    text = read_bytes(path, "model file", LARGEST_FILE_BYTES)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        raise PlainfeatError(f"{path.name} is not whole JSON. It may be cut short, or not a model file.") from None
    if not isinstance(content, dict) or content.get("format") not in ("plainfeat model", "plainfeat features"):
        raise PlainfeatError(f"{path.name} is not a plainfeat model file.")
    if isinstance(version := content.get("format_version"), int) and version > FORMAT_VERSION:
        raise PlainfeatError(
            f"{path.name} is in format {version}, from a newer plainfeat; this one reads up to {FORMAT_VERSION}. "
            "Upgrade plainfeat."
        )
    if type(version) is not int or version < 1:
        raise PlainfeatError(f"{path.name} is damaged: its format_version is not a whole number from 1 up.")
    return content
