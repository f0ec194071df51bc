"""Validates single arguments of `discover` and related functions, and converts each to its internal type."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from plainfeat.definitions.builders.arguments import as_name, checked_names, checked_text
from plainfeat.definitions.builders.expressions import Feature, col
from plainfeat.definitions.builders.feature import as_scalar
from plainfeat.definitions.builders.sources import Declaration, Lookup
from plainfeat.definitions.nodes import Node, TableSpec
from plainfeat.engine.prepare.database import Database
from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.models.question import HOLDOUT_SHARE, Question
from plainfeat.progress import Progress, silently
from plainfeat.search.candidates import name_for
from plainfeat.storage.options import Features
from plainfeat.tables.table import Table

_DIRECTIONS = {1: 1, -1: -1, 0: 0, "increasing": 1, "decreasing": -1}


def named_nodes(features: Features | None, what: str) -> dict[str, Node]:
    """Return a dict from each feature's name to its expression. If `features` is a list, the names are generated.

    `what` is the name of the user's argument, for error messages.
    """
    if isinstance(single := as_name(features), str | Feature):
        features = [single]
    if not isinstance(features, Mapping | Sequence | None):
        raise PlainfeatError(f"{what} is a list or a mapping of features; got {type(features).__name__}.")
    named: dict[str, Node] = {}
    for name, feature in features.items() if isinstance(features, Mapping) else ((None, f) for f in features or ()):
        if not isinstance(as_name(feature), str | Feature):
            raise PlainfeatError(f"{what} holds features or names of columns; got {type(feature).__name__}.")
        node = (feature if isinstance(feature, Feature) else col(feature)).node
        named[name_for(node, named) if name is None else name] = node
    return named


def names(given: str | Iterable[str] | None, what: str) -> tuple[str, ...]:
    """Convert one name, several names or None to a tuple. `what` names the argument in error messages."""
    if isinstance(given, str) or not isinstance(given, Iterable | None):
        return checked_names(given, what)
    return tuple(checked_text(name, f"A name in {what}") for name in (() if given is None else given))


def declarations(schema: Iterable[Declaration] | Declaration | None) -> list[Declaration]:
    listed: list[Declaration] = [*(schema or ())] if isinstance(schema, Iterable | None) else [schema]
    for table in listed:
        if not isinstance(table, Declaration):
            raise PlainfeatError(
                f"schema is a list of pf.Events, pf.Versions and pf.Lookup; got {type(table).__name__}."
            )
    return listed


def population_lookup(given: object, log: TableSpec, schema: Iterable[Declaration] = ()) -> Lookup | None:
    """Return the table that lists the entities to predict for, from the user's `population` argument.

    If `schema` does not declare that table, it is assumed to have the same key as `log`.
    """
    if given is None:
        return None
    if isinstance(given, str) and log.on:
        given = next((each for each in schema if each.spec.name == given), None) or Lookup(given, log.on)
    if not isinstance(given, Lookup) or given.spec.on != log.on:
        raise PlainfeatError(
            f'population is a pf.Lookup with a record for each entity of "{log.name}", whose key is {list(log.on)}. '
            "If it has other names for that key, give those as key, and these as on."
        )
    return given


def check_given_again(question: Question, target: object, options: Mapping[str, Any]) -> None:
    """Raise an error if the first fit got the target or weights as an array, and this refit is given no new array.

    A column of the new data is never used in place of the array, even if it has the same name.
    """
    if "target" in question.unnamed and target is None:
        raise PlainfeatError("This model's target was given as an array. Give it again for these rows, as target=.")
    if "weight" in question.unnamed and "weight" not in options:
        raise PlainfeatError(
            "This model's weights were given as an array. Give them again for these rows, as weight=, "
            "or pass weight=None to do without."
        )


def with_array_column(rows: Table, given: object, name: str) -> tuple[Table, str]:
    """Add the array `given` to `rows` as a column with an unused name. Return the new table and that name."""
    series = one_per_row(rows, given, name)
    while rows.has(name):
        name += "_"
    return rows.with_columns({name: series}), name


def one_per_row(rows: Table, given: object, name: str) -> pl.Series:
    """Convert an array argument to a Series that is aligned with `rows`."""
    if not isinstance(series := given, pl.Series):
        array = np.asarray(_aligned_by_index(rows, given, name))
        if array.ndim == 2 and array.shape[1] == 1:
            array = array[:, 0]
        if array.ndim != 1:
            raise PlainfeatError(f"{name} is a column's name or one value for each row; got {type(given).__name__}.")
        series = Table.open({name: array.tolist() if array.dtype == object else array}, name).column(name)
    if len(series) != rows.height:
        raise PlainfeatError(f"{name} has {len(series):,} values for {rows.height:,} rows.")
    return series


def _aligned_by_index(rows: Table, given: Any, name: str) -> object:
    """Reorder `given` to match the index of `rows`, if both came from pandas. Otherwise keep its order."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(given, pandas.Series | pandas.DataFrame) or len(given) != rows.height:
        return given
    frame = rows.give_back(pl.DataFrame({name: np.zeros(rows.height, bool)}))
    if not isinstance(frame, pandas.DataFrame) or given.index.equals(index := frame.index):
        return given
    # A default index (0, 1, 2, ...) does not identify the rows, so a Series with that index is matched by position.
    has_same_labels = given.index.isin(index).all() and index.isin(given.index).all()
    if not has_same_labels and given.index.equals(pandas.RangeIndex(rows.height)):
        return given
    if not (has_same_labels and given.index.is_unique):
        raise PlainfeatError(
            f"{name} has another index than the rows, so its values can't be matched to them. Give both one index, "
            f"or pass {name}.to_numpy() to match by position."
        )
    return given.reindex(index)


def whole_number(given: object, what: str, lowest: int = 0) -> int:
    if isinstance(given, bool) or not isinstance(given, Integral) or int(given) < lowest:
        raise PlainfeatError(f"{what} is a whole number from {lowest} up; got {given!r}.")
    return int(given)


def progress_of(given: Any) -> Progress:
    if given and not callable(given):
        raise PlainfeatError(
            f"progress is a function of what is being done, the steps done and all steps; got {given!r}."
        )
    return given or silently


def holdout_option(test: object) -> float | str:
    """Validate `test`. Return the holdout's share of the rows, or a string that is a time or a column name."""
    if test is None or test is True:
        return HOLDOUT_SHARE
    test = as_scalar(test) if isinstance(test, np.datetime64) else test
    if isinstance(test, str | date):
        return test if isinstance(test, str) else test.isoformat()
    if not isinstance(test, Real) or not 0 <= float(test) <= 0.9:
        raise PlainfeatError(
            f"test is a share of the rows from 0 to 0.9, a time from which rows are held out, "
            f"or a yes/no column; got {test!r}."
        )
    return float(test)


def monotone_constraints(monotone: Mapping[str, Any] | None) -> dict[str, int]:
    if not isinstance(monotone, Mapping | None) or any(
        not isinstance(way, int | str) or way not in _DIRECTIONS for way in (monotone or {}).values()
    ):
        raise PlainfeatError(
            f'monotone maps a feature or column to 1 (rises) or -1 (falls), as in {{"age": 1}}; got {monotone!r}.'
        )
    return {as_name(name): _DIRECTIONS[way] for name, way in (monotone or {}).items()}


def check_known_names(given: Iterable[str], what: str, known: Iterable[str], tables: Database) -> None:
    """Raise an error for a name that is not in `known` and is not a table or a table's column.

    Otherwise a misspelt name in an option such as `exclude` would silently have no effect.
    """
    names, qualified = [*known, *tables.sources.names], set()
    for table in tables.sources.names if set(given) - set(names) else ():
        with suppress(PlainfeatError):
            names += tables.table(table).names
            qualified |= {f"{table}.{column}" for column in tables.table(table).names}
    for name in given:
        if name not in names and name not in qualified:
            raise PlainfeatError(f'{what} names "{name}", which is in none of the tables. {did_you_mean(name, names)}')
