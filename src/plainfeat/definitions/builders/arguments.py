"""Checks the names, mappings and paths that users pass. `what` is the argument's name for error messages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from plainfeat.errors import PlainfeatError

Names = str | Sequence[str]


def as_name(given: Any) -> Any:
    """Convert a numeric pandas column label to text, because plainfeat's column names are text.

    >>> as_name(1), as_name("age"), as_name(True)
    ('1', 'age', True)
    """
    return str(given) if isinstance(given, Integral) and not isinstance(given, bool) else given


def checked_mapping(mapping: Mapping[str, Any] | None, what: str) -> dict[str, Any]:
    if not isinstance(mapping, Mapping | None):
        raise PlainfeatError(f"{what} is a mapping from names; got {type(mapping).__name__}.")
    return {checked_text(name, f"A name in {what}"): value for name, value in (mapping or {}).items()}


def checked_names(names: Names | None, what: str) -> tuple[str, ...]:
    if isinstance(name := as_name(names), str):
        return (name,)
    if not isinstance(names, list | tuple) or not names:
        raise PlainfeatError(f"{what} is a column's name or a list of them; got {names!r}.")
    return tuple(checked_text(name, what) for name in names)


def checked_text(value: object, what: str) -> str:
    if not isinstance(text := as_name(value), str):
        raise PlainfeatError(f"{what} must be text; got {value!r}.")
    return text


def checked_path(path: object) -> Path:
    if not isinstance(path, str | PathLike):
        raise PlainfeatError(f"A file's path is text or a Path; got {path!r}.")
    return Path(path)
