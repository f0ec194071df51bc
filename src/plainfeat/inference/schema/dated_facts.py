"""Tells a table of facts that has some dates from a log in which each entity has one record."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from plainfeat.definitions.builders.sources import declared_columns
from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import TableSpec
from plainfeat.engine.formulas.categories import as_text
from plainfeat.inference.hindsight.columns import encoded
from plainfeat.inference.hindsight.moving_dates import pile_up_at_the_end
from plainfeat.models.bases import Floats
from plainfeat.tables.table import Table

# A time that this share of the records lack is a fact about them, and not when they happened.
_OFTEN_EMPTY = 0.1
# A table of facts lists at least this share of the rows' entities.
_NEARLY_EVERYONE = 0.9
# A date that follows more than this share of the entities' first rows is not when they came.
_MOST = 0.6


def as_dated_facts(table: Table, lookup: TableSpec, times: list[str], rows: Table, time: str) -> TableSpec | None:
    """A table with one record for each key and some dates, as a lookup. None if its records are events."""
    first_seen, dates = _dates_by_entity(table, lookup, times, rows, time)
    is_listed = ~np.isnan(dates).all(axis=0)
    # A date's day is over one day after it starts.
    is_later = dates + 1 > first_seen
    if not is_later.any():
        return lookup
    empty = {column: table.column(column).is_null() for column in table.names if not table.why_unusable(column)}
    facts = [column for column in empty if column not in (*times, *lookup.key)]
    if any(empty[column].mean() > _OFTEN_EMPTY for column in times):  # type: ignore[operator]
        # Such as the day that an account was closed. What is filled in only along with it is known only from then.
        along = {fact: t for t in times for fact in facts if empty[t].any() and empty[fact].equals(empty[t])}
        return replace(lookup, columns=declared_columns({fact: Column(known=t) for fact, t in along.items()}))
    (day, *others), end = dates, float(np.nanmax(encoded(rows.moment(time))))
    if others or pile_up_at_the_end(day, first_seen, end):
        return lookup
    if is_listed.mean() < _NEARLY_EVERYONE:
        # Being in the table is itself something that happened to some.
        return None
    if (day > first_seen + 1).mean() <= _MOST or np.nanmedian(day) > end:
        return lookup
    # Such as a survey that everyone answers at some time: it would leak if it were known from the start.
    return replace(lookup, columns=declared_columns({fact: Column(known=times[0]) for fact in facts}))


def _dates_by_entity(table: Table, spec: TableSpec, times: list[str], rows: Table, time: str) -> tuple[Floats, Floats]:
    """In days: the first time of each of the rows' entities, and for each of `times` that of the entity's record."""

    def keyed(source: Table, key: tuple[str, ...], moments: Mapping[str, pl.Series]) -> pl.DataFrame:
        keys = {f"key{index}": source.key(name) for index, name in enumerate(key)}
        days = {name: pl.Series(encoded(moment), nan_to_null=True) for name, moment in moments.items()}
        return pl.DataFrame(keys | days)

    keys = [f"key{index}" for index in range(len(spec.key))]
    entities = keyed(rows, spec.on, {"at": rows.moment(time)}).drop_nulls().group_by(keys).min()
    records = keyed(table, spec.key, {str(index): table.time(name) for index, name in enumerate(times)})
    entities, records = (
        side.with_columns(as_text(side[key]).alias(key) for key in keys) for side in (entities, records)
    )
    days = entities.join(records, on=keys, how="left").drop(keys).to_numpy().T
    return days[0], days[1:]
