"""What the model file and the features file share: JSON that a person can read and diff, with tables as text."""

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
from plainfeat.storage.meanings import checksum
from plainfeat.storage.migrations.steps import FORMAT_VERSION, migrated
from plainfeat.storage.records import Names, as_content, saved_type
from plainfeat.tables.formats.writing import write_atomically

LARGEST_FILE_BYTES = 100_000_000

_LEARNED = ("model", "encodings", "findings")
_LIST_OF_NUMBERS = re.compile(r"\[\n[-+.\deE,\s]+\n *\]")


@dataclass(frozen=True)
class _Heading:
    """The parts of a file that are needed to read the text in the others."""

    time: str | None
    tables: tuple[str, ...]
    columns: dict[str, Column]


@cache
def _adapter(layout: type) -> TypeAdapter[Any]:
    return TypeAdapter(saved_type(layout))


def declare_tables(nodes: Iterable[Node], population: Population | None) -> tuple[tuple[str, ...], Printer]:
    """Each table's declaration, and a printer that calls those tables by their names."""
    nodes = [*nodes, *([population.condition] if population and population.condition else [])]
    tables = _first_of_each_name(
        [*([population.table] if population else []), *(t for n in nodes for t in tables_in(n))]
    )
    printers = [Printer({table: short_name(table) for table in tables[:count]}) for count in range(len(tables) + 1)]
    return tuple(map(Printer.declaration, printers, tables)), printers[-1]


def write(file: object, printer: Printer, path: Path) -> None:
    """The file's `checksum` is filled in here."""
    try:
        text = to_json(as_content(file, printer), indent=2, inf_nan_mode="null").decode()
    except ValueError as error:
        raise PlainfeatError(f"Can't write {path}: {error}. Correct that name or value.") from None
    before, _, after = text.rpartition('"checksum": ""')
    text = f'{before}"checksum": "{_checksum_of(json.loads(text))}"{after}'
    text = _LIST_OF_NUMBERS.sub(lambda numbers: f"[{' '.join(numbers[0][1:-1].split())}]", text)
    write_atomically(path, lambda target: target.write_text(text + "\n", encoding="utf-8"))


def validated(layout: type, content: dict[str, Any], file_name: str) -> Any:
    """The file in today's format, whichever it was written in."""
    try:
        current = migrated(content)
        heading = _adapter(_Heading).validate_python({part.name: current[part.name] for part in fields(_Heading)})
        names = Names([], heading.columns.get(heading.time, UNDECLARED).time_unit)
        for text in heading.tables:
            names.tables.append(read_declaration(text, names.tables))
        return _adapter(layout).validate_python(current, context=names)
    except (KeyError, IndexError, TypeError, AttributeError):
        raise PlainfeatError(f"{file_name} is damaged: a part of it is missing. Restore it, or fit again.") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        why = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise PlainfeatError(f"{file_name} is damaged at {where}: {why}. Restore it, or fit again.") from None


def check_numbers(content: dict[str, Any], file_name: str) -> None:
    if _checksum_of(content) != content["checksum"]:
        raise PlainfeatError(
            f"{file_name} is damaged: numbers in it have changed since it was saved. Restore it, or fit again."
        )


def schema_of(layout: type, title: str) -> dict[str, Any]:
    schema = _adapter(layout).json_schema()
    for definition in (schema, *schema["$defs"].values()):
        # Docstrings are about the code, and change more often than the format.
        definition.pop("description", None)
        for field in definition.get("properties", {}).values():
            field.pop("title", None)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": title}


def _checksum_of(content: dict[str, Any]) -> str:
    return checksum([content.get(part) for part in _LEARNED])


def content_of(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > LARGEST_FILE_BYTES:
            raise PlainfeatError(f"{path.name} is not a model file: those are under {LARGEST_FILE_BYTES // 10**6} MB.")
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise PlainfeatError(f"Can't read the model file {path}: {error.strerror}.") from None
    except PlainfeatError:
        raise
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


def _first_of_each_name(tables: Iterable[TableSpec]) -> list[TableSpec]:
    """The tables that go by their names in the file. Another declaration of the same name is written out in place."""
    named: dict[str, TableSpec] = {}
    for table in tables:
        for spec in (*reversed(list(table.linked())), table):
            named.setdefault(spec.name, spec)
    return list(named.values())
