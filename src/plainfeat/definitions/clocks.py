"""Makes the rows and all their tables measure time alike: by the calendar, or as a count of one unit."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from plainfeat.definitions.columns import UNDECLARED, Column, Kind
from plainfeat.definitions.durations import units_of
from plainfeat.definitions.nodes import TableSpec
from plainfeat.errors import PlainfeatError


def shared_time_unit(tables: Iterable[TableSpec], stated: str | None = None) -> str | None:
    """Return the `time_unit` that all tables share, or None for the calendar. `stated` is that of the rows."""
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
    """Return the rows' column declarations, with the prediction time in the tables' `time_unit`, if any."""
    declared = columns.get(time or "", UNDECLARED)
    if time is None or (unit := shared_time_unit(tables, declared.time_unit)) is None:
        return dict(columns)
    return {**columns, time: replace(declared, kind=Kind.CLOCK, unit=declared.time_unit or unit)}
