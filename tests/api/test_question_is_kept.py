"""Every later step starts from the model's whole question."""

import sqlite3
from contextlib import closing
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat import col


def flats(count=600):
    random = np.random.default_rng(0)
    names = ("wohnfläche", "lage", "etage", "baujahr", "herkunft")
    rows = pl.DataFrame(dict(zip(names, random.normal(size=(5, count)), strict=True)))
    return rows.with_columns(miete=pl.sum_horizontal(names) + random.normal(0, 0.5, count))


def read_by(model):
    return {name for name in flats(1).columns if any(name in repr(feature) for feature in model.features.values())}


@pytest.fixture
def reloaded(tmp_path):
    def again(model):
        model.save(tmp_path / "model.json")
        loaded = pf.load(tmp_path / "model.json")
        assert loaded.question == model.question
        return loaded

    return again


def test_bans_add_up_and_outlast_data_that_lacks_their_columns(reloaded):
    rows = flats()
    model = pf.discover(rows, target="miete", exclude="herkunft", columns={"herkunft": pf.Column(label="origin")})
    model = reloaded(model.revise(rows, exclude="lage"))
    assert read_by(model) == {"wohnfläche", "etage", "baujahr"}
    model = reloaded(model.revise(rows.drop("herkunft"), drop="etage").refit(rows.drop("herkunft", "lage", "etage")))
    assert read_by(model.revise(rows, drop="baujahr")) == {"wohnfläche"}
    assert "excluded" in model.why_not("lage")
    assert read_by(model.revise(rows, add="lage")) == {"wohnfläche", "baujahr", "lage"}
    with pytest.raises(pf.PlainfeatError, match='Did you mean "etage"'):
        model.revise(rows, exclude="etaje")


def test_a_gap_is_filled_only_from_the_users_candidates(reloaded):
    rows, offered = flats(), ["wohnfläche", "lage", "etage", "baujahr"]
    model = reloaded(pf.discover(rows, target="miete", candidates=offered, max_features=2).refit(rows))
    spare = sorted(set(offered) - read_by(model))
    revised = model.revise(rows.drop(spare[0]), drop=list(model.features))
    assert read_by(revised) == {spare[1]}
    assert read_by(reloaded(revised).revise(rows, drop=spare[1])) == {spare[0]}
    assert len(pf.fit(["lage"], rows, target="miete").revise(rows, drop="lage").features) == 1


def test_constraints_and_settings_are_kept_until_they_are_lifted(reloaded):
    rows = flats()
    model = pf.fit(["lage", "etage"], rows, target="miete", monotone={"lage": -1}, seed=3, test=0.4, refit=False)
    again = reloaded(model).refit(rows, monotone={"etage": 1})
    assert again.question.search.monotone == {"lage": -1, "etage": 1}
    assert (again.findings.rows, again.findings.fresh.label) == (model.findings.rows, model.findings.fresh.label)
    assert again.refit(rows, monotone={"lage": 0}).question.search.monotone == {"etage": 1}
    assert again.refit(rows, monotone=None, features=["baujahr"]).question == again.question


def test_the_column_that_marked_fresh_rows_never_becomes_a_feature():
    rows = flats().with_columns(prüfung=pl.col("herkunft") > 0.5).drop("herkunft")
    model = pf.discover(rows, target="miete", test="prüfung").refit(rows.drop("prüfung"))
    assert "prüfung" not in repr(list(model.revise(rows, drop="lage").features.values()))


def loans_of_books(days=500, start=date(2021, 1, 1)):
    random = np.random.default_rng(0)
    reader, day = np.nonzero(random.random((80, days)) < random.uniform(0.03, 0.3, (80, 1)))
    log = pl.DataFrame({"reader": reader, "day": [start + timedelta(int(each)) for each in day]})
    return log.with_columns(books=pl.when(pl.col("day") >= date(2022, 1, 1)).then(5).otherwise(1))


def test_a_refit_names_an_end_of_observation_that_the_log_has_outgrown_and_takes_a_new_one(reloaded):
    def declared(until):
        return pf.Events("loans", key="reader", time="day", observed_until=until)

    loans, whole = declared(date(2021, 11, 30)), {"loans": loans_of_books()}
    first = {"loans": whole["loans"].filter(pl.col("day") < date(2021, 12, 10))}
    recent = loans.last("60d").count()
    model = reloaded(pf.fit([recent], loans, first, loans.next("1mo").sum("books"), where=recent > 0))
    assert model.refit(tables=first).findings.rows == model.findings.rows
    with pytest.raises(pf.PlainfeatError, match=r'"loans" was declared with observed_until=2021-11-30.* schema='):
        model.refit(tables=whole)
    with pytest.raises(pf.PlainfeatError, match="not yet settled by observed_until=2021-11-30"):
        model.evaluate(model.eligible(whole, "2022-03-01"), whole)
    assert model.refit(tables=whole, schema=[loans]).findings.rows == model.findings.rows
    for until in (date(2022, 4, 30), None):
        again = reloaded(model.refit(tables=whole, schema=[declared(until)]))
        assert again.findings.rows > 1.4 * model.findings.rows
        assert "2021-11-30" not in repr([again.question, *again.features.values()])
        assert again.refit(declared(until), whole).question == again.question


def test_a_new_declaration_reaches_the_features_of_a_table_and_of_its_children():
    log = loans_of_books(300).with_row_index("loan")
    tables = {"loans": log, "books": log.select("loan", pages=pl.col("loan") % 7 + 1)}
    loans = pf.Events("loans", key="reader", time="day")
    pages = pf.Events("books", key="loan", parent=loans).last("30d").sum("pages")
    model = pf.fit({"pages": pages}, loans, tables, loans.next("1mo").count())
    late = pf.Events("loans", key="reader", time="day", known="9d")
    expected = pf.Events("books", key="loan", parent=late).last("30d").sum("pages")
    model = model.refit(tables=tables, schema=[late])
    assert model.features["pages"].equals(expected)
    assert {table.known for table in model.refit(tables=tables, schema=[loans]).question.tables} == {"9d"}


def test_a_declared_column_that_nothing_reads_may_go_but_not_be_misspelt():
    log = loans_of_books(300)
    loans = pf.Events("loans", key="reader", time="day", columns={"books": pf.Column(known="9d")})
    model = pf.fit([loans.last("60d").count()], loans, {"loans": log}, loans.next("1mo").count())
    assert model.refit(tables={"loans": log.drop("books")}).question == model.question
    with pytest.raises(pf.PlainfeatError, match='Did you mean "book"'):
        model.refit(tables={"loans": log.rename({"books": "book"})})


def test_a_table_that_only_an_excluded_one_leads_to_stops_nothing():
    log = loans_of_books(300).with_row_index("loan_id")
    titles = pl.DataFrame({"title_id": range(1000, 1020), "pages": range(20)})
    tables = {"loans": log, "lent": log.select("loan_id", title_id=1000 + pl.col("loan_id") % 20), "titles": titles}
    loans = pf.Events("loans", key="reader", time="day")
    model = pf.discover(loans, tables, loans.next("1mo").count(), exclude="lent", max_features=1)
    assert "No key leads to it" in model.why_not("titles")


def test_what_was_declared_of_an_unread_table_holds_in_a_later_search(reloaded):
    random = np.random.default_rng(0)
    rows = flats(400).with_columns(flat=np.arange(400), at=datetime(2022, 6, 1))
    seen = [datetime(2022, 5, 1, 9) + timedelta(int(each)) for each in random.integers(0, 30, 800)]
    visits = pl.DataFrame({"flat": np.tile(np.arange(400), 2), "seen": seen, "offer": np.tile(rows["miete"], 2)})
    asked = {"target": "miete", "time": "at", "columns": {"offer": pf.Column(known="90d")}}
    model = reloaded(pf.fit(["lage"], rows, {"visits": visits}, **asked).refit(rows))
    assert model.revise(rows, {"visits": visits}, drop="lage").findings.fresh.evaluation["r2"] < 0.5


@pytest.mark.parametrize("is_array", [False, True])
def test_compare_scores_past_outcomes_on_rows_that_did_not_make_them(is_array):
    def sales(seed):
        random = np.random.default_rng(seed)
        seller = random.integers(0, 300, 4_000)
        price = np.random.default_rng(7).normal(0, 0.5, 300)[seller] + random.normal(size=4_000)
        return pl.DataFrame({"seller_id": [f"s{each}" for each in seller], "price": price})

    rows = sales(0)
    model = pf.discover(rows, target="price")
    assert "look_up" in repr(list(model.features.values()))
    given = (rows.drop("price"), None, rows["price"]) if is_array else (rows, None, "price")
    assert pf.compare({"found": model.features}, *given, metric="r2")["r2"][0] < model.evaluate(sales(1))["r2"] + 0.03


@pytest.mark.parametrize("years", [(1993, 1996), (2031, 2033)])
def test_holidays_of_any_years_can_be_prepared(years):
    days = pl.date_range(date(years[0], 1, 1), date(years[0], 12, 31), eager=True)
    rows = pl.DataFrame({"day": days, "y": np.arange(len(days)) % 7})
    model = pf.fit([col("day").days_to_holiday("DE", years=years)], rows, target="y", time="day")
    assert model.prepare().predict({"day": days[9]}) == pytest.approx(model.predict(rows[9]))


@pytest.mark.parametrize("key", ["references events", "references events (gone)"])
def test_a_foreign_key_that_leads_to_no_column_stops_nothing(key, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "library.sqlite")) as database, database:
        log = loans_of_books(200).with_columns(pl.col("day").cast(pl.String))
        database.executescript(f"create table events (reader, day, books); create table tags (a int {key})")
        database.executemany("insert into events values (?, ?, ?)", log.rows())
        database.execute("insert into tags values (1), (1)")
    events = pf.Events("events", key="reader", time="day")
    assert pf.discover(events, path, target=events.next("1mo").count()).features


def test_a_found_count_of_invoices_needs_none_of_their_amounts():
    random = np.random.default_rng(0)
    invoices = pl.DataFrame({"invoice_no": range(3000), "client": random.integers(0, 400, 3000)})
    invoices = invoices.with_columns(t=np.datetime64("2022-01-01", "us") + random.integers(0, 10**13, 3000))
    lines = invoices[np.repeat(range(3000), random.integers(1, 9, 3000))]
    lines = lines.with_columns(amount=random.lognormal(size=lines.height))
    rows = invoices.group_by("client").agg(y=pl.len()).sort("client").with_columns(at=lines["t"].max())
    rows = rows.with_columns(pl.col("y") + random.normal(0, 0.3, rows.height))
    model = pf.discover(rows, {"lines": lines}, target="y", time="at", max_features=1)
    assert ".rollup(" in repr(*model.features.values())
    lean = {"lines": lines.drop("amount")}
    np.testing.assert_array_equal(model.predict(rows, lean), model.predict(rows, {"lines": lines}))
