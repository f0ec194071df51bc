"""The ways in which people write the same facts down, and hand them over."""

import sqlite3
import zlib
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

import duckdb
import numpy as np
import polars as pl
from hypothesis import strategies as st
from laws.worlds import DATES, TIMES

import plainfeat as pf

START = datetime(2022, 1, 1)
# Each table that has ids of its own, by their column.
OWNERS = {
    "person_id": "people",
    "order_id": "orders",
    "product_id": "products",
    "campaign_id": "campaigns",
    "model_id": "models",
}
KEYS = {**{key: key for key in OWNERS}, "payee_id": "person_id"}

_TIMES = {
    "typed": lambda time, clock: time,
    "iso": lambda time, clock: time.dt.strftime("%F %T" if clock else "%F"),
    "zero dates": lambda time, clock: time.dt.to_string().fill_null("0000-00-00"),
    "day first": lambda time, clock: time.dt.strftime("%d.%m.%Y %T" if clock else "%d.%m.%Y"),
    "digits": lambda time, clock: time.dt.strftime("%Y%m%d%H%M%S" if clock else "%Y%m%d").cast(pl.Int64),
    "epoch": lambda time, clock: time.dt.epoch("s"),
    "epoch ms": lambda time, clock: time.dt.epoch("ms").fill_null(0),
}
_KEYS = {
    "counted": lambda key, name: key,
    "floats": lambda key, name: key.cast(pl.Float64),
    "spread": lambda key, name: key * 7_919 + sum(map(ord, name)),
    "text": lambda key, name: name[:3].upper() + key.cast(pl.String).str.zfill(6),
    "scrambled": lambda key, name: name[:3] + (key * 7_919 % 100_003).cast(pl.String),
}
_TELLING_KEYS = ("spread", "text", "scrambled")
ROUTES = ("polars", "pandas", "csv", "parquet", "sqlite", "sqlite with keys", "duckdb")


@dataclass(frozen=True)
class Spelling:
    """own_ids: every table calls its own key "id". order: shuffles the tables. zone: the machine's."""

    times: str = "typed"
    keys: str = "counted"
    own_ids: bool = False
    route: str = "polars"
    order: int = 0
    zone: str = "UTC"


spellings = st.builds(
    Spelling,
    st.sampled_from(list(_TIMES)),
    st.sampled_from(list(_KEYS)),
    st.booleans(),
    st.sampled_from(ROUTES),
    st.integers(0, 100),
    st.sampled_from(["UTC", "America/Los_Angeles", "Asia/Tokyo"]),
)


class Writer:
    """Gives a world's rows and tables as `discover` and `predict` take them."""

    def __init__(self, world, spelling, folder):
        self._design, self._spelling, self._folder, self._files = world.design, spelling, folder, 0

    def name(self, plain):
        """What a table or a column is called."""
        if self._design.has_names or plain in ("rows", "at", "id"):
            return plain
        return f"x{zlib.crc32(plain.encode()) % 46_656:o}"

    @property
    def orders(self):
        """The log's declaration."""
        name, is_counted = self.name, self._design.clock == "numbers"
        return pf.Events(
            name("orders"),
            key=name("person_id"),
            time="at" if is_counted else name("placed"),
            time_unit="day" if is_counted else None,
            known=name("logged") if self._design.log == "late" else None,
        )

    @property
    def scheduled(self):
        """The declaration of each plan."""
        name, plans = self.name, {"bookings"}.intersection(self._design.parts)
        return [
            pf.Events(name(each), name("person_id"), name("due"), known=name("booked"), scheduled=True)
            for each in plans
        ]

    @property
    def options(self):
        """Only what no data can tell is declared: that time is a count, what a log's two times are, and plans."""
        if self._design.clock == "numbers":
            return {"time": "at", "time_unit": "day"}
        logs = [self.orders] if self._design.log in ("late", "stamped") else []
        return {"time": "at", "schema": [*logs, *self.scheduled], **({"horizon": "30d"} if self.scheduled else {})}

    def write(self, rows, tables):
        order = np.random.default_rng(self._spelling.order).permutation(list(tables)).tolist()
        frames = {name: self._spelled(name, tables[name]) for name in order}
        if rows is not None:
            frames["rows"] = self._spelled("rows", rows)
        route, self._files = self._spelling.route, self._files + 1
        if route.startswith("sqlite"):
            path = self._folder / f"{self._files}.sqlite"
            self._fill(path, frames)
            return "rows", path
        frames = {self.name(name): frame.rename(self.name) for name, frame in frames.items()}
        if route == "duckdb":
            with duckdb.connect(path := self._folder / f"{self._files}.duckdb") as database:
                for name, frame in frames.items():
                    database.from_arrow(frame.to_arrow()).create(f'"{name}"')
            return "rows", path
        if route == "pandas":
            frames = {name: frame.to_pandas() for name, frame in frames.items()}
        elif route != "polars":
            paths = {name: self._folder / f"{self._files} {name}.{route}" for name in frames}
            for name, frame in frames.items():
                getattr(frame, f"write_{route}")(paths[name])
            frames = paths
        return frames.pop("rows", None), frames

    def _spelled(self, name, table):
        spelling, clock = self._spelling, self._design.clock
        # The items of an order tie in time, and the order of their products' ids says which is the latest.
        styles = dict.fromkeys(KEYS, spelling.keys) | {"product_id": spelling.keys.replace("scrambled", "text")}
        table = table.with_columns(
            _KEYS[styles[key]](pl.col(key), KEYS[key]).alias(key) for key in KEYS if key in table
        )
        for column in (column for column in TIMES if column in table):
            if clock == "numbers":
                table = table.cast({column: pl.Int64}).rename({column: "at"})
            else:
                time = START + pl.duration(seconds=(pl.col(column) * 86_400).round().cast(pl.Int64))
                has_clock = clock == "seconds" and column not in DATES
                time = time if has_clock else time.dt.date()
                # With the day first, the firsts of months or a lone date could be read either way, which is refused.
                is_ambiguous = column == "month" or (column == "at" and self._design.rows == "from the log")
                style = "iso" if is_ambiguous and spelling.times == "day first" else spelling.times
                table = table.with_columns(_TIMES[style](time, has_clock).alias(column))
        # Under other names, only a declared key could say which table's ids a column of counted numbers holds.
        can_be_told = self._design.has_names or spelling.route == "sqlite with keys" or spelling.keys in _TELLING_KEYS
        if spelling.own_ids and can_be_told:
            own = next((key for key, owner in OWNERS.items() if owner == name), None)
            table = table.rename({own: "id"}) if own else table.with_row_index("id", 1)
        return table

    def _fill(self, path, frames):
        with closing(sqlite3.connect(path)) as database, database:
            for name, frame in frames.items():
                frame = frame.with_columns(pl.col(pl.Date, pl.Datetime).dt.to_string())
                columns = ", ".join(
                    self._declaration(name, column, dtype, frames) for column, dtype in frame.schema.items()
                )
                marks = ", ".join("?" * frame.width)
                database.execute(f'CREATE TABLE "{self.name(name)}" ({columns})')
                database.executemany(f'INSERT INTO "{self.name(name)}" VALUES ({marks})', frame.rows())

    def _declaration(self, table, column, dtype, tables):
        words = f'"{self.name(column)}" {"TEXT" if dtype == pl.String else "REAL" if dtype.is_float() else "INT"}'
        owner = OWNERS.get(KEYS.get(column))
        if self._spelling.route == "sqlite with keys" and (column == "id" or owner == table):
            return f"{words} PRIMARY KEY"
        if self._spelling.route == "sqlite with keys" and owner in tables:
            return f'{words} REFERENCES "{self.name(owner)}"'
        return words
