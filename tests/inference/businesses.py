"""Simulated businesses, each exported either soundly or with one kind of hindsight."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

import plainfeat as pf
from plainfeat.api.requests.request import make_request
from plainfeat.storage.options import Options

START = datetime(2021, 3, 1)
VOCABULARIES = [
    ("visits", "members", "member", "visited_at", "paid"),
    ("bestellungen", "kunden", "kunde", "zeitpunkt", "betrag"),
    ("pedidos", "clientes", "cliente", "fecha", "importe"),
    ("注文", "顧客", "顧客番号", "日時", "金額"),
    ("t1", "t2", "k", "c1", "c2"),
]


@dataclass(frozen=True)
class Case:
    """The arguments of `discover`, and the columns that it must leave out or must read as codes: no more, no fewer."""

    rows: Any
    tables: dict[str, pl.DataFrame] | None
    target: Any
    planted: frozenset[str] = frozenset()
    options: dict[str, Any] = field(default_factory=dict)

    def request(self, **more):
        return make_request(self.rows, self.tables, self.target, Options(**self.options, **more))

    def discover(self, **more):
        return pf.discover(self.rows, self.tables, self.target, **self.options, **more)

    def findings(self):
        return [finding for finding in self.request().problem.checks if finding.left_out]

    def left_out(self):
        return {finding.column for finding in self.findings()}


def moments(days):
    """NaN is null."""
    return pl.Series(np.datetime64(START, "us") + (np.asarray(days, float) * 86_400).round().astype("m8[s]"))


class Business:
    """Customers come, buy at a pace of their own, and leave. The log covers days 0 to `days`.

    The other tables are exported `lag` days after that, and count the `earlier` days before the log too.
    """

    def __init__(self, seed, **settings):
        r = self.random = np.random.default_rng(seed)
        drawn = {
            "size": int(r.choice([500, 1_000, 2_500])),
            "days": int(r.choice([420, 600, 900])),
            "lag": int(r.choice([0, 0, 3, 10])),
            "earlier": int(r.choice([0, 0, 0, 150])),
            "is_weekly": r.random() < 0.5,
            "is_seasonal": r.random() < 0.4,
            "is_dated": r.random() < 0.3,
            "is_declared": r.random() < 0.5,
            "has_supplied_rows": r.random() < 0.5,
            "is_about_spend": r.random() < 0.4,
            "takes_newcomers": r.random() < 0.8,
            "lifetimes": [(0.35, 0.9, 2.5), (0.35, 0.9, 2.5), (0.2, 0.3, 0.5), (0.4, 30, 30)][r.integers(4)],
        }
        vars(self).update(drawn | settings)
        self.log, self.lookup, self.key, self.time, self.amount = VOCABULARIES[seed % len(VOCABULARIES)]
        size, self.today = self.size, self.days + self.lag
        self.ids = pl.Series(r.permutation(size) + 1_000)
        self.ids = self.ids if seed % 2 else "A" + self.ids.cast(pl.String)
        self.segment = r.integers(0, 3, size)
        self.pace = r.gamma(2.5, r.choice([0.015, 0.03, 0.06]), size) * np.array([0.6, 1, 1.8])[self.segment]
        self.basket = r.lognormal(3, 0.4, size) * np.array([1, 1, 3])[self.segment]
        self.came = r.uniform(-0.3 * self.days, self.today * self.takes_newcomers, size).clip(-self.earlier)
        self.left = self.came + r.exponential(self.days * np.array(self.lifetimes)[self.segment])
        stay = np.minimum(self.left, self.today) - self.came
        who = np.repeat(np.arange(size), r.poisson(self.pace * stay))
        day = self.came[who] + r.random(len(who)) * stay[who]
        chance = np.where(self.is_weekly & (day % 7 >= 5), 0.15, 1.0)
        chance *= 0.7 + 0.3 * np.sin(day / 58 + seed) if self.is_seasonal else 1
        kept = np.flatnonzero(r.random(len(who)) < chance)
        kept = kept[np.argsort(day[kept])]
        self.who, self.day = who[kept], np.floor(day[kept]) if self.is_dated else day[kept]
        self.paid = (self.basket[self.who] * r.lognormal(0, 0.4, len(kept))).round(2)
        self.channel = (r.random(len(kept)) < r.beta(2, 2, size)[self.who]) + (r.random(len(kept)) < 0.2) * 1
        self.is_logged = (self.day >= 0) & (self.day < self.days)

    def times(self, days):
        return moments(days).cast(pl.Date) if self.is_dated else moments(days)

    def records(self, **more):
        own = {self.key: self.ids[self.who], self.time: self.times(self.day), self.amount: self.paid}
        return pl.DataFrame({**own, "kanal": np.array(["a", "b", "c"])[self.channel], **more}).filter(self.is_logged)

    def total(self, values=1.0):
        return np.bincount(self.who, values * np.ones(len(self.who)), self.size)

    def latest(self, values):
        found = np.full(self.size, np.nan)
        found[self.who] = values
        return found

    def honest_facts(self):
        r = np.random.default_rng(1)
        return {
            "f_segment": np.array(["x", "y", "z"])[self.segment],
            "f_premium": self.segment == 2,
            "f_came": moments(self.came).cast(pl.Date),
            "f_cohort": (self.came // 180).astype(int),
            "f_born": moments(-r.uniform(7_000, 25_000, self.size)).cast(pl.Date),
            "f_distance": (r.lognormal(0, 0.15, self.size) / self.pace).round(1),
            "f_income": (1_000 * self.basket).round(),
            "f_region": r.choice(list("NESW"), self.size),
            "f_left": moments(np.where(self.left < self.today, self.left, np.nan)),
        }

    @cached_property
    def snapshots(self):
        """Every month, those seen before, with what they then did and an honest count of their own."""
        months = np.arange(90, self.days - 60, 30)
        who, day, paid = (values[self.is_logged] for values in (self.who, self.day, self.paid))
        parts = []
        for at in months:
            before, spend = (np.bincount(who, w, self.size) for w in (day < at, paid * (day >= at) * (day < at + 60)))
            seen = np.flatnonzero(before)
            outcome = spend if self.is_about_spend else spend == 0
            own = {"at": moments(np.full(len(seen), at)), "f_so_far": before[seen], "y": outcome[seen]}
            parts.append(pl.DataFrame({self.key: self.ids[seen], **own}))
        return pl.concat(parts)

    def case(self, facts, planted=(), *, records=None, pasted=False, **declared):
        """With `pasted`, the facts are joined onto the rows. `declared` is said of the log."""
        facts = pl.DataFrame({self.key: self.ids, **facts}, nan_to_null=True)
        log = pf.Events(self.log, key=self.key, time=self.time, **declared)
        tables, schema = {self.log: self.records() if records is None else records}, [log]
        if not pasted and facts.width > 1:
            tables[self.lookup] = facts
            schema += [pf.Lookup(self.lookup, key=self.key)] * self.is_declared
        if pasted or self.has_supplied_rows:
            rows = self.snapshots.join(facts, on=self.key) if pasted else self.snapshots
            options = {"schema": schema, "time": "at", "horizon": "60d", "entity": self.key}
            return Case(rows, tables, "y", frozenset(planted), options)
        target = log.next("2mo").sum(self.amount) if self.is_about_spend else log.next("2mo").count() == 0
        return Case(log, tables, target, frozenset(planted), {"schema": schema})


def _closed(b):
    return b.left < b.today


def _today_score(b):
    return (np.where(_closed(b), 20, 70) + b.random.normal(0, 10, b.size)).round()


# Each gives a column of today's state, with a value for each customer.
OVERWRITTEN = {
    "number of records": lambda b: b.total().astype(int),
    "total amount": lambda b: b.total(b.paid).round(2),
    "total of one channel, with tax": lambda b: (1.19 * b.total(b.paid * (b.channel == 1))).round(2),
    "average amount": lambda b: (b.total(b.paid) / np.where(b.total() > 0, b.total(), np.nan)).round(2),
    "records in the last 90 days": lambda b: b.total(b.day > b.today - 90).astype(int),
    "latest amount": lambda b: b.latest(b.paid),
    "last date": lambda b: moments(b.latest(b.day)).cast(pl.Date),
    "days since the last record": lambda b: np.floor(b.today - b.latest(b.day)),
    "tier by total amount": lambda b: np.array(["I", "II", "III"])[
        np.searchsorted(np.quantile(b.total(b.paid), [0.5, 0.85]), b.total(b.paid))
    ],
    "lapsed for 60 days": lambda b: ~(b.latest(b.day) > b.today - 60),
    "closed": lambda b: np.where(_closed(b), b.random.choice(["zu", "gesperrt"], b.size), "offen"),
    "score that falls on leaving": _today_score,
    "last date of something unlogged": lambda b: moments(
        np.maximum(np.minimum(b.left, b.today) - b.random.exponential(8, b.size), b.came)
    ),
}


def overwritten(kind, seed, is_planted, **settings):
    b = Business(seed, **settings)
    facts = b.honest_facts()
    if seed % 3 == 0:
        facts = {name: facts[name] for name in ("f_segment", "f_distance")}
    planted = {"x": OVERWRITTEN[kind](b)} if is_planted else {}
    return b.case(facts | planted, planted, pasted=seed % 4 == 3)


UPDATED = ["no time of update", "time of update", "known, on the column", "known, on the table", "time of the refund"]


def updated(kind, seed, is_planted, **settings):
    """Those who are about to leave get refunds, weeks later. In the sound twin, values come late and say when."""
    b = Business(seed, **settings)
    r, count = b.random, len(b.day)
    is_refunded = r.random(count) < np.where(b.left[b.who] - b.day < 45, 0.6, 0.02)
    later = b.day + r.choice([15, 40]) * r.uniform(1, 2.5, count)
    has_come = is_refunded & (later < b.today)
    stamp = b.times(np.where(has_come, later, np.nan))
    if not is_planted:
        return _late_but_honest(b, kind, is_refunded, later, stamp)
    more, declared = {"x": np.where(has_come, "erstattet", "bezahlt")}, {}
    if kind == "time of the refund":
        return b.case({}, {"x"}, records=b.records(**more, u=stamp))
    if kind != "no time of update":
        more["u"] = b.times(np.where(has_come, later, b.day))
        declared = {UPDATED[2]: {"columns": {"x": pf.Column(known="u")}}, UPDATED[3]: {"known": "u"}}.get(kind, {})
    return b.case({}, more, records=b.records(**more), **declared)


def _late_but_honest(b, kind, is_unhappy, later, stamp):
    r = b.random
    rating = pl.Series(np.where(stamp.is_null(), np.nan, r.integers(1, 6, len(later))), nan_to_null=True)
    is_on_invoice = r.random(len(later)) < 0.1 + 0.2 * b.segment[b.who]
    paid_on = np.where(is_on_invoice, later, b.day)
    more = {
        "f_complained": is_unhappy,
        "f_method": np.where(is_on_invoice, "rechnung", "karte"),
        "f_in_season": r.random(len(later)) < 0.3 + 0.25 * np.sin(b.day / 58 + r.uniform(0, 6)),
    }
    if kind == "known, on the table":
        arrived = b.day + r.exponential(6, len(later)) + 20 * is_on_invoice * (r.random() < 0.5)
        records = b.records(**more, u=b.times(arrived)).filter(arrived[b.is_logged] < b.days)
        return b.case({}, records=records, known="u")
    if kind != "no time of update":
        more |= {"f_rating": rating, "f_rated": stamp, "f_paid": b.times(np.where(paid_on < b.today, paid_on, np.nan))}
        more["f_due"] = b.times(b.day + 30 * is_on_invoice)
    declared = {"columns": {"f_rating": pf.Column(known="f_rated")}} if kind == "known, on the column" else {}
    return b.case({}, records=b.records(**more), **declared)
