"""Generated worlds: a business whose tables can be exported as they stood on any day.

Each row has a coin toss, `luck`, that nothing known at its prediction time tells, and that every table which can
reveals afterwards. `signal` follows from the records of the last 60 days, and from the luck.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from hypothesis import strategies as st

PEOPLE, TODAY, WINDOW = 240, 600, 60
# A record exists from the day in this column. A column "x" that changes has "x before" until the day in "x changed".
BORN = "(born)"
DATES = ("joined", "closed", "ended", "starts", "month")
TIMES = (*DATES, "at", "placed", "logged", "edited", "packed", "seen", "sent", "answered", "since", "due", "booked")

ROWS = ("own times", "shared times", "one time", "from the log")
LOGS = ("plain", "late", "updated", "stamped", "two keys")
# What else a world may have, with the tables that each takes.
PARTS = {
    "items": ("items", "products"),
    "parcels": ("parcels",),
    "returns": ("returns",),
    "people": ("people",),
    "people today": ("people",),
    "surveys": ("surveys",),
    "mailings": ("mailings", "campaigns"),
    "purchases": ("purchases", "models"),
    "notes": ("notes",),
    "bills": ("bills",),
    "plans": ("plans",),
    "bookings": ("bookings",),
}
ON_ANY_CLOCK = ("items", "returns", "notes", "plans")
# Nothing in an export says when these were known.
UNDATABLE = {"returns", "notes", "purchases", "models"}
HONEST = ("kind", "amount", "grams", "shelf", "wrapped", "age", "area", "theme", "total", "plan")


@dataclass(frozen=True)
class Design:
    """clock: whether times are "seconds", "days", or "numbers" of days. rows: when each person is predicted for.

    has_names: whether tables and columns have telling names.
    """

    seed: int
    clock: str
    rows: str
    log: str
    parts: tuple[str, ...]
    has_names: bool

    @property
    def lead(self):
        """In days, for a target that is asked of the log."""
        return 10 * (self.seed % 2)


@st.composite
def designs(draw):
    clock = draw(st.sampled_from(["seconds", "days", "seconds", "days", "numbers"]))
    offered = ON_ANY_CLOCK if clock == "numbers" else tuple(PARTS)
    parts, tables = [], []
    for part in draw(st.permutations(offered))[: draw(st.integers(0, 5))]:
        if len(tables) + len(PARTS[part]) <= 5 and PARTS[part][0] not in tables:
            parts.append(part)
            tables += PARTS[part]
    log = "plain" if clock == "numbers" else draw(st.sampled_from(LOGS))
    rows = draw(st.sampled_from(ROWS))
    return Design(draw(st.integers(0, 10**6)), clock, rows, log, tuple(sorted(parts)), draw(st.booleans()))


class World:
    """Times are numbers of days here. `spellings` writes them as people do."""

    def __init__(self, design):
        self.design, self._random = design, np.random.default_rng(design.seed)
        self._who = np.tile(np.arange(1, PEOPLE + 1), 3)
        self._at = np.repeat([200.0, 350.0, 500.0], PEOPLE)
        if design.rows == "own times":
            self._at = self._on_the_clock(self._at + self._random.uniform(-40, 40, len(self._at)))
        self._luck = self._random.random(len(self._who)) < 0.4
        self._tables = {"orders": self._orders}
        for part in design.parts:
            self._tables |= getattr(self, f"_{part.replace(' ', '_')}")()

    @cached_property
    def rows(self):
        rows = pl.DataFrame({"person_id": self._who, "at": self._at, "luck": self._luck})
        recent = rows.with_row_index().join(self._orders, on="person_id")
        recent = recent.filter(self._is_known(pl.col("at")), pl.col("placed") >= pl.col("at") - WINDOW)
        counts = np.bincount(recent["index"], minlength=rows.height)
        rows = rows.with_columns(signal=counts + 1.5 * self._luck + self._random.normal(0, 0.3, rows.height))
        return rows.tail(PEOPLE) if self.design.rows == "one time" else rows

    @cached_property
    def cases(self):
        """The rows as cases that end later. Those of busy people often stay open, and an open one shows no luck."""
        random, rows = self._random, self.rows
        ended = np.ceil(rows["at"].to_numpy()) + random.integers(1, 90, rows.height)
        is_busy = (rows["signal"] - 1.5 * rows["luck"]).to_numpy() > 4
        is_ended = pl.Series((ended < TODAY) & (random.random(rows.height) > 0.5 * is_busy))
        ended = pl.when(is_ended).then(pl.Series(ended))
        return rows.select("person_id", "at", ended=ended, luck=pl.col("luck") & is_ended)

    def rows_at(self, day):
        return pl.DataFrame({"person_id": np.arange(1, PEOPLE + 1), "at": float(day)})

    def export(self, day=TODAY):
        """The tables as they stood when that day began."""
        tables = {}
        for name, table in self._tables.items():
            table = table.filter(self._is_known(day))
            for column in [column for column in table.columns if f"{column} changed" in table.columns]:
                value = pl.when(pl.col(f"{column} changed") < day).then(column).otherwise(f"{column} before")
                table = table.with_columns(value.alias(column)).drop(f"{column} changed", f"{column} before")
            tables[name] = table.drop(BORN)
        if "people today" in self.design.parts:
            totals = tables["orders"].group_by("person_id").agg(order_count=pl.len(), seen=pl.max("placed"))
            tables["people"] = tables["people"].join(totals, on="person_id", how="left", maintain_order="left")
        return tables

    def _is_known(self, day):
        return pl.col(BORN) < day

    def _on_the_clock(self, days):
        return np.floor(days * 86_400) / 86_400 if self.design.clock == "seconds" else np.floor(days)

    def _after_luck(self, times=1):
        """Whose each record is and when it came, for records that lucky people make soon after the prediction."""
        lucky = np.repeat(np.flatnonzero(self._luck), times)
        return self._who[lucky], self._on_the_clock(self._at[lucky] + self._random.uniform(1, 20, len(lucky)))

    def _is_before_luck(self, who, days, length=30):
        """For each record, whether its person is about to be lucky."""
        ahead = self._at.reshape(3, PEOPLE)[:, who - 1] - days
        return ((ahead > 0) & (ahead <= length) & self._luck.reshape(3, PEOPLE)[:, who - 1]).any(axis=0)

    @cached_property
    def _orders(self):
        random, style = self._random, self.design.log
        usual = np.repeat(np.arange(1, PEOPLE + 1), random.poisson(random.gamma(6, 6, PEOPLE)) + 1)
        lucky, soon = self._after_luck(2)
        if style == "late":
            # These are placed before the prediction, and logged after it.
            soon -= 25
        who, placed = np.r_[usual, lucky], np.r_[self._on_the_clock(random.uniform(0, TODAY, len(usual))), soon]
        kinds = np.r_[random.choice(["food", "tools", "gift"], len(usual), p=[0.5, 0.45, 0.05]), ["gift"] * len(lucky)]
        amounts = random.gamma(2, 20, len(who)).round(2)
        orders = pl.DataFrame({"person_id": who, "placed": placed, "kind": kinds, "amount": amounts, BORN: placed})
        later = self._on_the_clock(placed + random.uniform(35, 60, len(who)))
        if style == "late":
            is_slow = (np.arange(len(who)) >= len(usual)) | (random.random(len(who)) < 0.08)
            logged = np.where(is_slow, later, self._on_the_clock(placed + random.uniform(0, 2, len(who))))
            orders = orders.with_columns(logged=logged, **{BORN: logged})
        if style in ("updated", "stamped"):
            is_disputed = self._is_before_luck(who, placed) | (random.random(len(who)) < 0.08)
            changed = np.where(is_disputed, later, np.inf)
            orders = orders.with_columns(**_changing("state", "paid", "disputed", changed))
            if style == "stamped":
                orders = orders.with_columns(**_changing("edited", placed, later, changed))
        if style == "two keys":
            orders = orders.with_columns(payee_id=random.integers(1, PEOPLE + 1, len(who)))
            # Of two records of one moment the greater key counts as the latest, which does depend on its spelling.
            orders = orders.filter(pl.struct(key, "placed").is_first_distinct() for key in ("person_id", "payee_id"))
        return orders.sort(BORN, maintain_order=True).with_row_index("order_id", 1).cast({"order_id": pl.Int64})

    def _items(self):
        random, orders = self._random, self._orders
        parents = orders[np.repeat(np.arange(orders.height), random.integers(1, 3, orders.height))]
        items = parents.select("order_id", BORN).with_columns(
            product_id=random.integers(1, 31, parents.height),
            grams=random.gamma(2, 200, parents.height).round() + 900 * (parents["kind"] == "gift").to_numpy(),
        )
        shelves = random.choice(["top", "middle", "low"], 30)
        return {
            "items": items,
            "products": pl.DataFrame({"product_id": np.arange(1, 31), "shelf": shelves, BORN: -1.0}),
        }

    def _parcels(self):
        """Some are packed from stock, before their order is placed."""
        orders = self._orders
        packed = self._on_the_clock(orders["placed"].to_numpy() + self._random.uniform(-25, 3, orders.height))
        born = np.maximum(packed, orders[BORN])
        return {"parcels": orders.select("order_id", packed=packed, wrapped=pl.col("kind") == "gift", **{BORN: born})}

    def _returns(self):
        random, orders = self._random, self._orders
        is_returned = self._is_before_luck(orders["person_id"].to_numpy(), orders["placed"].to_numpy())
        returned = orders.filter(is_returned | (random.random(orders.height) < 0.1))
        born = np.maximum(returned["placed"].to_numpy() + random.uniform(35, 60, returned.height), returned[BORN])
        return {"returns": returned.select("order_id", why=random.choice(["size", "late"], len(born)), **{BORN: born})}

    def _people(self):
        random = self._random
        joined = np.floor(
            self._orders.group_by("person_id").agg(pl.min("placed")).sort("person_id")["placed"].to_numpy()
        )
        ages, areas = random.integers(18, 80, PEOPLE), random.choice(["north", "south"], PEOPLE)
        people = {"person_id": np.arange(1, PEOPLE + 1), "joined": joined, "age": ages, "area": areas, BORN: joined}
        # Some close their account after their last prediction, and the lucky do so more often.
        closes = random.random(PEOPLE) < 0.1 + 0.5 * self._luck[-PEOPLE:]
        closed = np.where(closes, np.ceil(self._at[-PEOPLE:] + random.uniform(1, 50, PEOPLE)), np.inf)
        closing = _changing("closed", pl.lit(None), closed, closed) | _changing("cause", pl.lit(None), "moved", closed)
        return {"people": pl.DataFrame(people).with_columns(**closing)}

    _people_today = _people

    def _surveys(self):
        """Each person answers once, after one of their predictions."""
        random, people = self._random, np.arange(PEOPLE)
        row = random.choice(3, PEOPLE, p=[0.15, 0.25, 0.6]) * PEOPLE + people
        answered = self._on_the_clock(self._at[row] + random.uniform(5, 50, PEOPLE))
        mood = (6 - 4 * self._luck[row] + random.normal(0, 1, PEOPLE)).round(1)
        surveys = {"person_id": people + 1, "sent": answered - 3, "answered": answered, "mood": mood, BORN: answered}
        return {"surveys": pl.DataFrame(surveys).drop(["sent"] if random.random() < 0.5 else [])}

    def _mailings(self):
        random, starts = self._random, np.arange(3.0, TODAY, 10)
        lucky, soon = self._after_luck(3)
        who = np.r_[random.integers(1, PEOPLE + 1, 12 * PEOPLE), lucky]
        campaign = np.r_[random.integers(0, len(starts), 12 * PEOPLE), np.searchsorted(starts, soon)]
        themes = random.choice(["sale", "news"], len(starts))
        numbers = np.arange(1, len(starts) + 1)
        return {
            "mailings": pl.DataFrame({"person_id": who, "campaign_id": campaign + 1, BORN: starts[campaign]}),
            "campaigns": pl.DataFrame({"campaign_id": numbers, "starts": starts, "theme": themes, BORN: starts}),
        }

    def _purchases(self):
        """A model's launch is no date for the purchases of it."""
        random = self._random
        launches = np.floor(np.sort(np.r_[0, random.uniform(0, TODAY, 39)]))
        lucky, soon = self._after_luck(6)
        who, days = (
            np.r_[random.integers(1, PEOPLE + 1, 3 * PEOPLE), lucky],
            np.r_[random.uniform(1, TODAY, 3 * PEOPLE), soon],
        )
        model = (random.random(len(who)) * np.searchsorted(launches, days)).astype(int) + 1
        return {
            "purchases": pl.DataFrame({"person_id": who, "model_id": model, BORN: days}),
            "models": pl.DataFrame({"model_id": np.arange(1, 41), "starts": launches, BORN: launches}),
        }

    def _notes(self):
        lucky, soon = self._after_luck(4)
        who, days = np.r_[self._who, lucky], np.r_[self._random.uniform(0, TODAY, len(self._who)), soon]
        return {
            "notes": pl.DataFrame(
                {"person_id": who, "tone": self._random.choice(["kind", "curt"], len(who)), BORN: days}
            )
        }

    def _bills(self):
        """Each month's total is dated by its first day, and holds what the lucky spend later in that month."""
        firsts = np.arange("2022-01", "2023-10", dtype="M8[M]").astype("M8[D]") - np.datetime64("2022-01-01")
        firsts = firsts.astype(float)
        totals = self._random.gamma(9, 5, (PEOPLE, len(firsts) - 1))
        lucky = np.flatnonzero(self._luck)
        totals[self._who[lucky] - 1, np.searchsorted(firsts, self._at[lucky], side="right") - 1] += 80
        bills = {
            "person_id": np.repeat(np.arange(1, PEOPLE + 1), len(firsts) - 1),
            "month": np.tile(firsts[:-1], PEOPLE),
        }
        return {
            "bills": pl.DataFrame({**bills, "total": totals.ravel().round(2), BORN: np.tile(firsts[1:], PEOPLE) - 1e-9})
        }

    def _plans(self):
        random = self._random
        lucky, soon = self._after_luck()
        who = np.r_[self._who, lucky]
        since = np.r_[self._on_the_clock(random.uniform(0, TODAY, len(self._who))), soon]
        plans = np.r_[random.choice(["basic", "plus"], len(self._who)), ["gold"] * len(lucky)]
        versions = pl.DataFrame({"person_id": who, "since": since, "plan": plans, BORN: since})
        return {"plans": versions.unique(["person_id", "since"], keep="last", maintain_order=True)}

    def _bookings(self):
        """A plan. Most are made weeks ahead, but the lucky book just after the prediction, for the days that follow."""
        random, (lucky, soon) = self._random, self._after_luck(3)
        booked = np.r_[self._on_the_clock(random.uniform(0, TODAY, 20 * PEOPLE)), soon]
        notice = np.r_[random.uniform(0, 60, 20 * PEOPLE), random.uniform(0, 8, len(soon))]
        who = np.r_[random.integers(1, PEOPLE + 1, 20 * PEOPLE), lucky]
        bookings = {"person_id": who, "due": self._on_the_clock(booked + notice), "booked": booked, BORN: booked}
        return {"bookings": pl.DataFrame(bookings)}


def _changing(name, before, after, day):
    values = {name: after, f"{name} before": before, f"{name} changed": day}
    return {column: pl.lit(value) if isinstance(value, str) else value for column, value in values.items()}
