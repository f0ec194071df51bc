"""Ensures that all tables measure time in the same way: as dates, or as numbers in one unit."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from plainfeat.definitions.columns import UNDECLARED, Column, Kind
from plainfeat.definitions.durations import units_of
from plainfeat.definitions.nodes import TableSpec
from plainfeat.errors import PlainfeatError


def shared_time_unit(tables: Iterable[TableSpec], stated: str | None = None) -> str | None:
    """Return the time unit that all the tables share, such as "cycle", or None if they use dates.

    `stated` is the time unit of the main table, if it has one.
    """
    units = {f'"{table.name}"': table.time_unit for table in tables if table.time and not table.is_untimed}
    units |= {} if stated is None else {"the rows": stated}
    by_unit = {unit and units_of(unit): whose for whose, unit in units.items()}
    if len(by_unit) > 1:
        (one, whose), (other, others) = list(by_unit.items())[:2]
        raise PlainfeatError(
            f"Time is in {one or 'dates'} for {whose}, but in {other or 'dates'} for {others}. "
            "Give them all one time_unit, or none."
        )
    return next(iter(units.values()), None)


def with_clock_of(tables: Iterable[TableSpec], time: str | None, columns: Mapping[str, Column]) -> dict[str, Column]:
    """If the tables count time in a unit such as cycles, add that unit to the declaration of the column `time`."""
    declared = columns.get(time or "", UNDECLARED)
    if time is None or (unit := shared_time_unit(tables, declared.time_unit)) is None:
        return dict(columns)
    return {**columns, time: replace(declared, kind=Kind.CLOCK, unit=declared.time_unit or unit)}
