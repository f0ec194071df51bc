"""Small seeded data sets that crowd their records onto the edges: window bounds, ties, month ends, clock changes."""

import random
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta

import polars as pl

import plainfeat as pf
from plainfeat import col

# Month ends, a leap day, a new year, and the clock changes of London, New York and Santiago (at midnight).
LANDMARKS = [
    datetime(2024, *day)
    for day in [
        (1, 1),
        (1, 31),
        (2, 29),
        (3, 1),
        (3, 10),
        (3, 30),
        (3, 31),
        (4, 1),
        (4, 7),
        (4, 30),
        (9, 8),
        (9, 27),
        (10, 27),
        (11, 3),
    ]
]
DAYS_AWAY = [0, 0, 0, 0, 1, 1, -1, -1, -2, 7, 10, -10, -14, -20]
MINUTES = [0, 0, 0, 30, 60, 90, 90, 150, 240, 330, 360, 390, 720, 1410]
NUMBERS = [-2.0, -0.5, 0.0, 0.25, 1.0, 1.0, 2.5, 2.5, 7.0, 100.0, None, None, float("nan"), float("inf"), -float("inf")]
KINDS = ["a", "a", "a.b", "b", "B", "é", "", None]
LATENESS_HOURS = [0, 0, 0, 1, 24, 24, 24 * 10, 24 * 45, -24, None]

REGIONS = pf.Lookup("regions", key="region")
STORES = pf.Lookup(
    "stores",
    key="store",
    columns={"grade": pf.Column(known="opened")},
    derived={"double_size": col("size") * 2},
    links={"region": REGIONS},
)


@dataclass(frozen=True)
class Recipe:
    """How a world differs from the plainest: unzoned, on-time events with one integer key."""

    declared: dict = field(default_factory=dict)  # arguments of the table's declaration
    columns: dict = field(default_factory=dict)
    role: type = pf.Events
    zone: str | None = None  # of the rows
    table_zone: str | None = None
    dates: tuple[str, ...] = ()  # the columns that hold dates
    resolutions: tuple[str, str] = ("us", "us")  # of the rows, and of the tables
    keys: tuple[object, ...] = (1, 2, 3)
    distinct_times: bool = False
    events: int = 70
    rows: int = 16


@dataclass(frozen=True)
class World:
    events: pf.Events
    rows: pl.DataFrame
    tables: dict[str, pl.DataFrame]


_LATE, _OBSERVED = {"known": "recorded"}, {"observed_from": "joined"}
_PLAN = {"scheduled": True, "known": "rated"}
_LATE_COLUMNS = {"x": pf.Column(known="rated"), "kind": pf.Column(known="10d"), "flag": pf.Column(known="36h")}
RECIPES = {
    "on time": Recipe(),
    "late records": Recipe(_LATE),
    "records known after a delay": Recipe({"known": "1mo"}),
    "late columns": Recipe(columns=_LATE_COLUMNS),
    "late columns of late records": Recipe(_LATE, _LATE_COLUMNS),
    "ties broken by order": Recipe(_LATE | {"order": "place"}),
    "observed from a column": Recipe(_OBSERVED),
    "observed from a fixed time": Recipe(_LATE | {"observed_from": datetime(2024, 2, 29, 12)}),
    "observed from a fixed date": Recipe({"observed_from": date(2024, 3, 1)}, zone="Asia/Tokyo", table_zone="UTC"),
    "codes": Recipe(columns={"x": pf.Column(codes=[100, -2]), "kind": pf.Column(codes=["B"])}),
    "dates": Recipe(_OBSERVED, dates=("t",)),
    "dates known on a date": Recipe(_LATE, {"x": pf.Column(known="rated")}, dates=("t", "recorded", "rated", "ended")),
    "dates known at a time": Recipe(_LATE, {"x": pf.Column(known="2d")}, dates=("t",)),
    "dates known after a delay": Recipe({"known": "36h"}, _LATE_COLUMNS, dates=("t",)),
    "times known on a date": Recipe(_LATE | _OBSERVED, dates=("recorded", "joined")),
    "declared dates": Recipe(columns={"t": pf.Column(kind="date")}),
    "dates in a zone": Recipe(_OBSERVED, zone="America/Santiago", table_zone="UTC", dates=("t",)),
    "prediction dates": Recipe(_LATE, dates=("at",)),
    "clock changes": Recipe(zone="Europe/London", table_zone="UTC"),
    "clock changes with late records": Recipe(
        _LATE | _OBSERVED, _LATE_COLUMNS, zone="America/New_York", table_zone="Asia/Tokyo"
    ),
    "clock changes at midnight": Recipe({"known": "1d"}, zone="America/Santiago", table_zone="America/Santiago"),
    "a table's declared zone": Recipe(_LATE | {"zone": "Europe/London"}, zone="America/New_York"),
    "a table's zone for unzoned rows": Recipe(_OBSERVED | {"zone": "Europe/London"}, table_zone="UTC"),
    "a table's zone for zoned times": Recipe({"zone": "Asia/Tokyo"}, zone="Europe/London", table_zone="UTC"),
    "periods": Recipe({"period": "1d"} | _LATE, _LATE_COLUMNS),
    "periods of dates": Recipe({"period": "1w"}, dates=("t",)),
    "periods with a delay": Recipe({"period": "1mo", "known": "36h"}, zone="Europe/London", table_zone="UTC"),
    "periods shorter than a date": Recipe({"period": "1h"}, zone="America/Santiago", table_zone="UTC", dates=("t",)),
    "a key that is known late": Recipe(columns={"id": pf.Column(known="rated")}),
    "a plan": Recipe({"scheduled": True}),
    "an announced plan": Recipe(_PLAN | _OBSERVED, _LATE_COLUMNS, zone="Europe/London", table_zone="UTC"),
    "a plan of dates": Recipe(_PLAN | {"period": "1w"}, dates=("t", "rated")),
    "a revised plan": Recipe(_PLAN, role=pf.Versions),
    "coarser tables": Recipe(_LATE | _OBSERVED, resolutions=("ns", "ms")),
    "finer tables": Recipe(_LATE | _OBSERVED, resolutions=("ms", "ns")),
    "text keys": Recipe(keys=("7", "007", "")),
    "large keys": Recipe(keys=(2**62, 2**62 + 1, -5)),
    "composite keys": Recipe(_LATE | {"key": ["id", "side"], "on": ["id", "hand"]}, keys=(1, 2)),
    "one series": Recipe(_LATE | _OBSERVED | {"key": None}, _LATE_COLUMNS),
    "a closing time that is known late": Recipe(columns={"ended": pf.Column(known="recorded")}),
    "versions": Recipe(role=pf.Versions),
    "versions that end": Recipe({"until": "ended"}, role=pf.Versions),
    "corrected versions": Recipe(
        _LATE | _OBSERVED | {"order": "place"}, {"x": pf.Column(known="rated")}, role=pf.Versions
    ),
    "no events": Recipe(_LATE | _OBSERVED, events=0),
}


def make_world(recipe: Recipe, seed: float | str) -> World:
    chance = random.Random(seed)
    landmarks = chance.sample(LANDMARKS, 3)

    def moment() -> datetime:
        return chance.choice(landmarks) + timedelta(days=chance.choice(DAYS_AWAY), minutes=chance.choice(MINUTES))

    def some(choices, count: int, dtype=None) -> pl.Series:
        return pl.Series([chance.choice(choices) for _ in range(count)], dtype=dtype)

    def after(times: list, hours: list) -> list:
        delays = [chance.choice(hours) for _ in times]
        return [None if None in (t, h) else t + timedelta(hours=h) for t, h in zip(times, delays, strict=True)]

    def frame(count: int, times: dict[str, list], zone: str | None, resolution: str, **others) -> pl.DataFrame:
        columns = {
            "x": some(NUMBERS, count, pl.Float64),
            "y": some([-3, 0, 1, 1, 2, 40, None], count, pl.Int64),
            "kind": some(KINDS, count, pl.String),
            "flag": some([True, True, False, None], count, pl.Boolean),
            "store": some([1, 2, 3, 4, 5, 99, None], count, pl.Int64),
        }
        stamps = {name: _stamps(values, name in recipe.dates, zone, resolution) for name, values in times.items()}
        return pl.DataFrame(columns | stamps | others)

    n, key_type = recipe.events, pl.Series(recipe.keys).dtype
    times = [moment() + timedelta(seconds=i * recipe.distinct_times) for i in range(n)]
    events = frame(
        n,
        {"t": times} | {name: after(times, LATENESS_HOURS) for name in ("recorded", "rated", "ended", "due")},
        recipe.table_zone,
        recipe.resolutions[1],
        id=some([recipe.keys[0], *recipe.keys], n, key_type),
        side=some(["l", "r"], n, pl.String),
        place=some(range(3), n, pl.Int64),
        invoice=some([*"ABCDEFG", None], n, pl.String),
    )
    stranger, n = "stranger" if key_type == pl.String else 404, recipe.rows
    at = [moment() + timedelta(days=chance.choice([0, 0, 1, 10])) if chance.random() < 0.95 else None for _ in range(n)]
    joined = after(at, [0, -1, -24, -72, -24 * 20, -24 * 62, *[-24 * 999] * 8, 24, None])
    rows = frame(
        n,
        {"at": at, "joined": joined, "due": after(at, LATENESS_HOURS), "ended": after(at, LATENESS_HOURS)},
        recipe.zone,
        recipe.resolutions[0],
        id=some([*recipe.keys * 4, stranger, None], n, key_type),
        hand=some([*"llllrrrr", None], n, pl.String),
    )
    opened = [*(moment() for _ in range(3)), landmarks[0] + timedelta(hours=5), None]
    stores = {
        "store": [1, 2, 3, 4, 5],
        "size": [10.0, 2.5, None, 7.0, 1.0],
        "grade": ["A", "B", "A", None, "C"],
        "region": ["north", "south", "north", "nowhere", None],
        "opened": _stamps(opened, False, (recipe.zone or recipe.table_zone) and "UTC", recipe.resolutions[1]),
    }
    tables = {
        "events": events,
        "stores": pl.DataFrame(stores),
        "regions": pl.DataFrame({"region": ["north", "south"], "tax": [0.25, 0.5]}),
    }
    declared = {
        "key": "id",
        "time": "t",
        "columns": {"due": pf.Column(scheduled=True)} | recipe.columns,
        "derived": {"product": col("x") * col("y"), "taxed": col("product") * col("tax")},
        "links": {"store": STORES},
    }
    return World(recipe.role("events", **declared | recipe.declared), pl.concat([rows, rows.head(1)]), tables)


def _stamps(times: list, as_dates: bool, zone: str | None, resolution: str) -> pl.Series:
    if as_dates:
        return pl.Series([time and time.date() for time in times], dtype=pl.Date)
    if zone is None:
        return pl.Series(times, dtype=pl.Datetime(resolution))
    in_utc = pl.Series([time and time.replace(tzinfo=UTC) for time in times], dtype=pl.Datetime(resolution, "UTC"))
    return in_utc.dt.convert_time_zone(zone)
