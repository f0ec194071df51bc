"""Checks the names that declarations and builders are given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from plainfeat.errors import PlainfeatError

Names = str | Sequence[str]


def checked_mapping(mapping: Mapping[str, Any] | None, what: str) -> dict[str, Any]:
    if not isinstance(mapping, Mapping | None):
        raise PlainfeatError(f"{what} is a mapping from names; got {type(mapping).__name__}.")
    return {checked_text(name, f"A name in {what}"): value for name, value in (mapping or {}).items()}


def checked_names(names: Names | None, what: str) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,)
    if not isinstance(names, list | tuple) or not names:
        raise PlainfeatError(f"{what} is a column's name or a list of them; got {names!r}.")
    return tuple(checked_text(name, what) for name in names)


def checked_text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise PlainfeatError(f"{what} must be text; got {value!r}.")
    return value
