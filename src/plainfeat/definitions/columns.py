"""What a user can declare about one column."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from functools import cache
from zoneinfo import ZoneInfo

from plainfeat.definitions.durations import Duration, spelled
from plainfeat.definitions.units import Unit
from plainfeat.errors import PlainfeatError, check_choice


class Kind(StrEnum):
    """The semantic type of a column, such as an amount or a category. It decides which operations are allowed."""

    RECORD_ID = "record id"
    ENTITY_ID = "entity id"
    CATEGORY = "category"
    ORDERED = "ordered category"
    FLAG = "flag"
    COUNT = "count"
    AMOUNT = "amount"
    LEVEL = "level"
    SHARE = "share"
    TIME = "time"
    DATE = "date"
    CLOCK = "clock"
    DURATION = "duration"
    COORDINATE = "coordinate"
    TEXT = "text"


ADDITIVE_KINDS = frozenset({Kind.COUNT, Kind.AMOUNT, Kind.DURATION})
QUANTITY_KINDS = ADDITIVE_KINDS | {Kind.LEVEL, Kind.SHARE, Kind.COORDINATE}
ID_KINDS = frozenset({Kind.RECORD_ID, Kind.ENTITY_ID})
LABEL_KINDS = ID_KINDS | {Kind.CATEGORY, Kind.TEXT}
TIME_KINDS = frozenset({Kind.TIME, Kind.DATE})


@dataclass(frozen=True, kw_only=True, repr=False)
class Column:
    """Declare properties of a column that can't be inferred from its values, such as its unit.

    Parameters
    ----------
    kind : str, default None
        "record id", "entity id", "category", "ordered category", "flag", "count", "amount", "level", "share", "time",
        "date", "clock", "duration", "coordinate" or "text". None infers it. A "date" is known once its day has ended,
        a "time" is exact even at midnight, and a "clock" is a time that is a number of its `unit`.
    unit : str, default None
        A unit such as "USD" or "km/h". Adding values in different units is refused.
    label : str, default None
        The words that sentences use in place of the column's name.
    known : str, default None
        When the value became known: a column of times, or a delay such as "30d" after the record's time. The value is
        missing until then.
    scheduled : bool, default False
        Whether the column is a timestamp that is known in advance, such as a due date.
    codes : list, default ()
        Sentinel values that mean "no measurement", such as -1 or 999. They count as missing.
    levels : list, default ()
        The values from lowest to highest, such as ["small", "large"]. They make the column an ordered category.
    zone : str, default None
        The time zone of the timestamps, such as "Europe/London". Those in another zone are converted to it.
    format : str, default None
        The format of dates ("%d/%m/%Y", "%s", "epoch ms") or of numbers ("1.234,5"). None infers it.

    Examples
    --------
    >>> Column(kind="amount", unit="USD", codes=[-1])
    Column(kind='amount', unit='USD', codes=(-1,))
    """

    kind: str | None = None
    unit: str | None = None
    label: str | None = None
    known: str | None = None
    scheduled: bool = False
    codes: Sequence[int | float | str] = ()
    levels: Sequence[int | float | str] = ()
    zone: str | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "known", spelled(self.known))
        for name in ("kind", "unit", "label", "known", "zone", "format"):
            if not isinstance(getattr(self, name), str | None):
                raise PlainfeatError(f"A column's {name} is text; got {getattr(self, name)!r}.")
        if self.kind is not None:
            kind = str(self.kind).replace("_", " ")
            check_choice("a kind of column", kind, Kind)
            object.__setattr__(self, "kind", kind)
        if self.unit is not None:
            Unit.parse(self.unit)
        if self.kind == Kind.CLOCK and not self.unit:
            raise PlainfeatError('A clock needs the unit that it counts, as in unit="cycle".')
        if self.known == "":
            raise PlainfeatError('known is a column\'s name or a delay such as "30d"; got empty text.')
        if not isinstance(self.scheduled, bool):
            raise PlainfeatError(f"scheduled is True or False; got {self.scheduled!r}.")
        if self.known is not None and Duration.is_spelled_by(self.known):
            Duration.parse(self.known, "A delay")
        if self.zone is not None:
            check_zone(self.zone)
        codes = self.codes
        if not isinstance(codes, list | tuple | set | Mapping) or not all(
            isinstance(code, int | float | str) for code in codes
        ):
            raise PlainfeatError(f"A column's codes are a list of numbers or texts, such as [-1, 999]; got {codes!r}.")
        if any(isinstance(code, float) and not math.isfinite(code) for code in codes):
            raise PlainfeatError("NaN and infinity count as missing already. Leave them out of codes.")
        plain = {float(code) if isinstance(code, float) else code for code in codes}
        object.__setattr__(self, "codes", tuple(sorted(plain, key=repr)))
        is_unstated = isinstance(self.levels, list | tuple) and not self.levels
        object.__setattr__(self, "levels", () if is_unstated else checked_levels(self.levels))
        if self.levels:
            if self.kind not in (None, Kind.ORDERED):
                raise PlainfeatError(f"levels make a column an ordered category, so its kind can't be {self.kind}.")
            object.__setattr__(self, "kind", str(Kind.ORDERED))

    @property
    def delay(self) -> Duration | None:
        """The delay after which a value becomes known, if `known` is a delay such as "30d". Otherwise None."""
        return Duration.parse(self.known) if self.known and Duration.is_spelled_by(self.known) else None

    @property
    def known_column(self) -> str | None:
        """The column that says when a value became known, if `known` names a column. Otherwise None."""
        return None if self.delay else self.known

    @property
    def time_unit(self) -> str | None:
        return self.unit if self.kind == Kind.CLOCK else None

    def stated(self) -> dict[str, object]:
        """Return the fields whose values differ from their defaults, as a dict."""
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}

    def __repr__(self) -> str:
        return f"Column({', '.join(f'{name}={value!r}' for name, value in self.stated().items())})"


UNDECLARED = Column()


@cache
def numeric_clock(unit: str) -> Column:
    return Column(kind=Kind.CLOCK, unit=unit)


def checked_levels(levels: object) -> tuple[int | float | str, ...]:
    if isinstance(levels, list | tuple) and len(levels) > 1:
        are_numbers = all(type(level) in (int, float) and abs(level) < 2**63 for level in levels)
        if (are_numbers or all(isinstance(level, str) for level in levels)) and len(set(levels)) == len(levels):
            return tuple(str(level) if isinstance(level, str) else level + 0 for level in levels)
    raise PlainfeatError(
        'levels are a list of two or more different texts, or numbers, from lowest to highest, such as ["small", '
        f'"large"]; got {levels!r}.'
    )


def check_zone(zone: str) -> None:
    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError, TypeError):
        raise PlainfeatError(f'{zone!r} is not a time zone. Use a name such as "UTC" or "Europe/London".') from None


def with_facts(columns: Mapping[str, Column], more: Iterable[tuple[str, Column]]) -> dict[str, Column]:
    """Return the column declarations in `columns`, updated with the non-default fields of those in `more`."""
    added = {name: replace(columns.get(name, UNDECLARED), **column.stated()) for name, column in more}  # type: ignore[arg-type]
    return {**columns, **added}
