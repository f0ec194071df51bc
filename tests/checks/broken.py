"""Simulated businesses, meters and policies, with batches that `predict` should refuse or score."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

import plainfeat as pf
from plainfeat import col


class Names(NamedTuple):
    log: str
    lookup: str
    key: str
    time: str
    amount: str
    status: str
    kept: str
    dropped: str
    renamed: str
    region: str
    income: str
    warmth: str
    distance: str
    price: str
    cover: str
    engine: str


LANGUAGES = [
    Names(*words.split())
    for words in (
        "orders people customer ordered_at amount status completed cancelled done region income temperature distance "
        "price cover cylinders",
        "käufe kunden kunde zeitpunkt betrag zustand bezahlt storniert erledigt gebiet einkommen wärme entfernung "
        "preis dauer hubraum",
        "visitas socios socio fecha importe estado atendida anulada hecha zona renta calor distancia precio años motor",
        "t1 t2 c1 c2 c3 c4 A B C c5 c6 c7 c8 c9 c10 c11",
        "注文 顧客 番号 日時 金額 状態 完了 取消 済 地域 収入 気温 距離 単価 期間 気筒",
    )
]
RHYTHMS = ("steady", "closed weekends", "seasonal", "weekly", "growing", "summer break")
_START, _DAYS = datetime(2021, 1, 1), 1_250


class Case(NamedTuple):
    """`names` are what a refusal must mention."""

    kind: str
    rows: pl.DataFrame
    tables: dict[str, pl.DataFrame]
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Business:
    """The model is fitted on `fitted` and the log before it ended. `rows` are everyone at the later time `at`."""

    names: Names
    rhythm: str
    fitted: pl.DataFrame
    rows: pl.DataFrame
    log: pl.DataFrame
    lookup: pl.DataFrame
    at: datetime

    def tables(self, log=None, lookup=None) -> dict[str, pl.DataFrame]:
        return {
            self.names.log: self.log if log is None else log,
            self.names.lookup: self.lookup if lookup is None else lookup,
        }

    @property
    def fitted_tables(self) -> dict[str, pl.DataFrame]:
        return self.tables(self.log.filter(pl.col(self.names.time) < self.fitted["at"].max()))

    def fit(self) -> pf.Model:
        n = self.names
        log = pf.Events(n.log, n.key, n.time)
        features = {
            "kept": log.where(col(n.status) == n.kept).last("60d").count(),
            "spent": log.last("90d").sum(n.amount),
            "free": log.last("90d").share(col(n.price) == 0),
            "distance": pf.Lookup(n.lookup, n.key)[n.distance],
            **{name: col(getattr(n, name)) for name in ("income", "warmth", "region")},
        }
        return pf.fit(features, self.fitted, self.fitted_tables, "y", time="at")


def make_business(seed: int, people: int | None = None, rhythm: str | None = None) -> Business:
    random, n = np.random.default_rng(seed), LANGUAGES[seed % len(LANGUAGES)]
    people, rhythm = people or int(random.choice([150, 500, 2_000])), rhythm or RHYTHMS[seed % len(RHYTHMS)]
    keys = np.char.add("K", np.arange(people).astype(str)) if random.random() < 0.6 else np.arange(people) + 1_000
    region = random.choice(["North", "South", "East", "West"], people, p=[0.35, 0.25, 0.2, 0.2])
    wealth = np.where(region == "West", 3.0, 1.0)

    day = np.arange(_DAYS)
    pace = {
        "closed weekends": (day + 4) % 7 < 5,
        "seasonal": 1 + 0.8 * np.sin(day / 365 * 2 * np.pi),
        "weekly": day % 7 == 3,
        "growing": np.exp(day / 600),
        "summer break": (day % 365 < 205) | (day % 365 > 235),
    }.get(rhythm, np.ones(_DAYS))
    who = np.repeat(np.arange(people), random.poisson(random.gamma(2, random.uniform(15, 40), people)) + 1)
    days = random.choice(day, len(who), p=pace / pace.sum())
    seconds = days * 86_400 + random.integers(1, 86_400, len(who))
    times = pl.Series(np.datetime64(_START, "us") + seconds.astype("m8[s]"))
    share, noise = random.uniform(0.3, 0.8), random.uniform(0.3, 1.2)
    log = pl.DataFrame(
        {
            n.key: keys[who],
            n.time: times.dt.date() if random.random() < 0.3 else times,
            n.amount: (wealth[who] * random.lognormal(3, noise, len(who)) * (1 + days / 3_000)).round(2),
            n.status: random.choice([n.kept, n.dropped], len(who), p=[share, 1 - share]),
        }
    )
    prices = np.random.default_rng(seed + 1)
    log = log.with_columns(pl.Series(n.price, prices.lognormal(1, 0.5, len(who)) * (prices.random(len(who)) < 0.8)))
    income = (wealth * random.lognormal(10, random.uniform(0.2, 1), people)).round(2)

    def rows_at(times):
        person, at = (
            np.tile(np.arange(people), len(times)),
            pl.Series(times).gather(np.arange(len(times)).repeat(people)),
        )
        warmth = 14 - 7 * np.cos(at.dt.ordinal_day().to_numpy() / 365 * 2 * np.pi) + random.normal(0, 3, len(at))
        columns = {n.key: keys[person], "at": at, n.income: income[person], n.warmth: warmth.round(1)}
        return pl.DataFrame(columns | {n.region: region[person], "y": warmth + random.normal(size=len(at))})

    at = datetime(2024, int(random.integers(3, 6)), int(random.integers(1, 29)))
    fitted = rows_at([datetime(2022 + month // 12, month % 12 + 1, 1) for month in range(6, 22, 2)])
    lookup = pl.DataFrame({n.key: keys, n.distance: random.lognormal(2, 0.7, people).round(2)})
    return Business(n, rhythm, fitted, rows_at([at]), log.filter(pl.col(n.time) < at), lookup, at)


def broken_batches(world: Business) -> Iterator[Case]:
    n, log, lookup, rows = world.names, world.log, world.lookup, world.rows
    key, time, status, amount = pl.col(n.key), pl.col(n.time), pl.col(n.status), pl.col(n.amount)
    recoded = key.str.to_lowercase() if log[n.key].dtype == pl.String else key + 1_000_000

    def since(days):
        return pl.col(n.time) >= world.at - timedelta(days)

    def where(condition, changed, column):
        return pl.when(condition).then(changed).otherwise(column).alias(column.meta.output_name())

    def of_log(kind, changed, *names):
        return Case(kind, rows, world.tables(changed), (n.log, *names))

    def of_lookup(kind, changed, *names):
        return Case(kind, rows, world.tables(lookup=changed), (n.lookup, *names))

    def of_rows(kind, changed):
        return Case(kind, rows.with_columns(changed), world.tables(), (changed.meta.output_name(),))

    renamed, half = status.replace(n.kept, n.renamed), key.hash() % 2 == 0
    yield of_log("keys: none match the log", log.with_columns(recoded), n.key)
    yield of_log("keys: half match the log", log.with_columns(where(half, recoded, key)), n.key)
    yield of_lookup("keys: none match the lookup", lookup.with_columns(recoded), n.key)
    yield of_lookup("keys: half match the lookup", lookup.with_columns(where(half, recoded, key)), n.key)
    yield of_log("keys: half of the customers have no record", log.filter(half), n.key)
    yield of_log("blank: the log's key", log.with_columns(where(pl.lit(True), None, key)), f"{n.log}.{n.key}")
    yield of_log("blank: the log's key, lately", log.with_columns(where(since(30), None, key)), f"{n.log}.{n.key}")
    yield of_log("blank: the log's time, lately", log.with_columns(where(since(30), None, time)), f"{n.log}.{n.time}")
    yield of_rows("blank: the rows' key", where(pl.lit(True), None, key))
    yield Case("blank: the rows' time", rows.with_columns(at=None), world.tables(), ("rows.at",))
    yield of_log("log: empty", log.clear())
    yield of_log("log: doubled", pl.concat([log, log]))
    yield of_log("log: last three weeks doubled", pl.concat([log, log.filter(since(21))]))
    yield of_log("log: a hole of three weeks", log.filter(~since(45) | since(24)))
    yield of_log("log: ends early", log.filter(~since(14 if world.rhythm == "weekly" else 7)))
    yield of_log("log: ends early but for one record", pl.concat([log.filter(~since(30)), log.top_k(1, by=n.time)]))
    yield of_log("value: renamed", log.with_columns(renamed), n.status, n.kept)
    yield of_log("value: renamed a month ago", log.with_columns(where(since(30), renamed, status)), n.status, n.kept)
    yield of_log("value: dropped", log.filter(status != n.kept), n.status, n.kept)
    yield of_log("empty: a log's column", log.with_columns(pl.lit(None).alias(n.status)), n.status)
    yield of_log("empty: a log's column, lately", log.with_columns(where(since(30), None, amount)), n.amount)
    yield of_rows("empty: a column of the rows", pl.lit(None).alias(n.income))
    yield of_lookup("empty: a lookup's column", lookup.with_columns(pl.lit(None).alias(n.distance)), n.distance)
    yield of_rows("unit: rows, times 100", pl.col(n.income) * 100)
    yield of_rows("unit: rows, over 1,000", pl.col(n.income) / 1_000)
    yield of_rows("unit: rows, Fahrenheit", pl.col(n.warmth) * 1.8 + 32)
    yield of_log("unit: log, times 100", log.with_columns(amount * 100), n.amount)
    yield of_log("unit: log, times 100 lately", log.with_columns(where(since(45), amount * 100, amount)), n.amount)
    yield of_log("unit: log, times 100 for a week", log.with_columns(where(since(7), amount * 100, amount)), n.amount)
    yield of_lookup("unit: lookup, times 1,000", lookup.with_columns(pl.col(n.distance) * 1_000), n.distance)
    yield of_rows("categories: respelled", pl.col(n.region) + "_v2")


def sound_batches(world: Business) -> Iterator[Case]:
    n, log, lookup, rows = world.names, world.log, world.lookup, world.rows
    key, time, amount = pl.col(n.key), pl.col(n.time), pl.col(n.amount)
    is_text, whole = log[n.key].dtype == pl.String, world.tables()
    new_key = (key + "N") if is_text else key + 500_000

    def cut_to(some):
        theirs = key.is_in(some[n.key].implode())
        return some, world.tables(log.filter(theirs), lookup.filter(theirs))

    def with_more(changed_log):
        return pl.concat([rows, rows.with_columns(new_key)]), world.tables(
            pl.concat([log, changed_log.with_columns(new_key)]), pl.concat([lookup, lookup.with_columns(new_key)])
        )

    rich, busiest = rows.filter(pl.col(n.region) == "West"), log[n.key].mode().min()
    needed = log.filter(time >= world.at - timedelta(90))
    newcomers = rows.head(rows.height // 4).with_columns(new_key)
    recent = log.filter(time >= world.at - timedelta(40))
    yield Case("as it is", rows, whole)
    yield Case("the training data", world.fitted, world.fitted_tables)
    yield Case("the training rows, with the later log", world.fitted, whole)
    yield Case("one new customer", newcomers.head(1), whole)
    yield Case("ten new customers", newcomers.head(10), whole)
    yield Case("a fifth are new", pl.concat([rows, newcomers]), whole)
    yield Case("one customer's history", *cut_to(rows.filter(key == busiest)))
    weekly = pl.DataFrame({"at": [world.at - timedelta(7 * week) for week in range(60)]})
    yield Case("one customer, week by week", *cut_to(rows.filter(key == busiest).drop("at").join(weekly, how="cross")))
    yield Case("one segment", rich, whole)
    yield Case("one segment, with its own records", *cut_to(rich))
    yield Case("thirty customers, with their own records", *cut_to(rows.head(30)))
    yield Case("the top tenth by income", rows.top_k(rows.height // 10, by=n.income), whole)
    yield Case("one new region", rows.head(60).with_columns(pl.lit("Island").alias(n.region)), whole)
    yield Case("only the history needed", rows, world.tables(needed))
    yield Case("only the history needed, of one segment", rich, world.tables(needed.join(rich, on=n.key, how="semi")))
    yield Case("a log two days behind", rows, world.tables(log.filter(time < world.at - timedelta(2))))
    yield Case(
        "prices up by half", rows.with_columns(pl.col(n.income) * 1.5), world.tables(log.with_columns(amount * 1.5))
    )
    yield Case("a new unit that no feature feels", rows, world.tables(log.with_columns(pl.col(n.price) * 100)))
    old = pl.when(time < world.at - timedelta(200)).then(amount * 100).otherwise(amount).alias(n.amount)
    yield Case("another unit in records that no window reads", rows, world.tables(log.with_columns(old)))
    yield Case("a heat wave", rows.with_columns(pl.col(n.warmth) + 10), whole)
    yield Case("twice the customers", *with_more(log))
    yield Case("twice the customers, lately", *with_more(recent))
    yield Case("scattered repeats", rows, world.tables(pl.concat([log, log.sample(fraction=0.1, seed=0)])))
    fewer = (pl.col(n.status) != n.kept) | (pl.int_range(pl.len()) % 2 == 0)
    yield Case("half as many of the filter's value", rows, world.tables(log.filter(fewer)))
    some_missing = pl.when(pl.int_range(pl.len()) % 4 > 0).then(pl.col(n.income))
    yield Case("a quarter missing", rows.with_columns(some_missing), whole)
    yield Case("a season that the fit saw", rows.with_columns(at=datetime(2023, 8, 20)), whole)


class Trial(NamedTuple):
    model: pf.Model
    broken: list[Case]
    sound: list[Case]


def business_trial(seed: int, people: int | None = None) -> Trial:
    world = make_business(seed, people)
    return Trial(world.fit(), list(broken_batches(world)), list(sound_batches(world)))


def meter_trial(seed: int) -> Trial:
    """Readings at a steady step, of one series or of some meters. Some have none at night, or lose one now and then."""
    random, n = np.random.default_rng(seed), LANGUAGES[seed % len(LANGUAGES)]
    step, meters = timedelta(minutes=int(random.choice([15, 60, 60, 180]))), int(random.choice([1, 1, 4, 30]))
    times = pl.datetime_range(_START, _START + timedelta(150), step, eager=True).alias(n.time)
    times = times.filter(times.dt.hour() >= 6) if random.random() < 0.3 else times
    times = times.filter(random.random(len(times)) >= random.choice([0, 0.005]))
    log = times.to_frame().join(pl.DataFrame({n.key: range(meters)}), how="cross")
    log = log.with_columns(pl.Series(n.amount, random.gamma(5, 10, log.height)))
    readings, time = pf.Events(n.log, n.key if meters > 1 else None, n.time), pl.col(n.time)
    recent = [readings.last(step).sum(n.amount), readings.last("1d").mean(n.amount), readings.latest(n.amount)]
    features = {"recent": recent[seed % 3], "week": readings.last("7d").mean(n.amount)}
    rows = log.rename({n.time: "at", n.amount: "y"}).filter(pl.col("at") > _START + timedelta(8))
    end = _START + timedelta(100)
    fitted = rows.filter(pl.col("at") < end)
    fitted = fitted.sample(min(fitted.height, 2_000), seed=seed)
    model = pf.fit(features, fitted, {n.log: log.filter(time < end)}, "y", time="at")
    at = _START + timedelta(int(random.integers(110, 150)), hours=12)
    now, known = pl.DataFrame({n.key: range(meters), "at": at}), log.filter(time < at)
    broken = [
        Case(f"series: {words} stale", now, {n.log: log.filter(time < at - timedelta(days))}, (n.log,))
        for words, days in {"a day": 1, "three days": 3}.items()
    ]
    if seed % 3 < 2:
        holed = log.filter(~time.is_between(at - timedelta(1), at, "left"))
        broken.append(Case("series: empty for a whole window", now, {n.log: holed}, (n.log,)))
    sound = [
        Case("series: up to date", now, {n.log: known}),
        Case("series: only the history needed", now, {n.log: known.filter(time >= at - timedelta(7))}),
        Case("series: first thing in the morning", now.with_columns(at=at.replace(hour=6)), {n.log: log}),
        Case("series: every later row", rows.filter(pl.col("at") >= end), {n.log: log}),
    ]
    return Trial(model, broken, sound)


def policy_trial(seed: int) -> Trial:
    """A flat table with an exposure, and two small segments: one has no engine, and one is far older than the rest."""
    random, n = np.random.default_rng(seed), LANGUAGES[seed % len(LANGUAGES)]
    count, rare, elder = 8_000, random.uniform(0.004, 0.03), random.uniform(0.01, 0.1)
    kind = random.choice([n.kept, n.dropped, n.renamed], count, p=[1 - rare - elder, rare, elder])
    age = np.where(kind == n.renamed, random.uniform(18, 95, count), random.uniform(0, 18, count)).round(1)
    engine = np.where(kind == n.dropped, np.nan, random.choice([3, 4, 6, 8], count))
    years = np.minimum(random.uniform(0.05, random.choice([1, 3]), count), 1).round(3)
    claims = random.poisson(years * np.exp(age / 60 + np.nan_to_num(engine) / 8 - 1))
    rows = pl.DataFrame({n.status: kind, n.warmth: age, n.engine: engine, n.cover: years, "y": claims}).fill_nan(None)
    model = pf.fit([n.warmth, n.engine], rows.head(count // 2), target="y", exposure=n.cover)
    rows, cover = rows.tail(count // 2), pl.col(n.cover)
    changes = {
        "exposure: days for years": (cover * 365).round(),
        "exposure: months for years": cover * 12,
        "exposure: 365 throughout": cover * 0 + 365,
        "empty: a column that one segment lacks": pl.col(n.engine) * None,
    }
    broken = [Case(kind, rows.with_columns(new), {}, (new.meta.output_name(),)) for kind, new in changes.items()]
    electric = pl.concat([rows.filter(pl.col(n.status) == n.dropped)] * 3)
    sound = {
        "exposure: 1, for rates": rows.with_columns(cover * 0 + 1),
        "exposure: short ones only": rows.filter(cover < 0.3),
        "the segment that lacks a column": electric,
        "that segment, with only the columns that are read": electric.drop(n.status),
        "the older segment": rows.filter(pl.col(n.status) == n.renamed),
    }
    return Trial(model, broken, [Case(kind, batch, {}) for kind, batch in sound.items()])


TRIALS = (business_trial, meter_trial, policy_trial)


def refusal(model: pf.Model, case: Case) -> str | None:
    try:
        model.predict(case.rows, case.tables)
    except pf.PlainfeatError as error:
        return str(error)
    return None
