"""Names, values and sentences stay text, and what can't be written is refused."""

import random
from contextlib import suppress
from datetime import datetime

import polars as pl
import pytest
import sqlglot
from backends.runners import InDatabase
from polars.testing import assert_frame_equal
from reference import letters
from reference.formulas import random_formula

import plainfeat as pf
from plainfeat import col

TEXTS = [
    "*/ x", "/* x", "-- x", "two\nlines", "cr\r\n", "it's", 'say "hi"', "back\\slash", "ends\\", "\\'", "`tick`", "a;b",
    "%s", ":x", "?", "$1", "$$", "{x}", "a.b", "*", " a ", "select", "größe", "顧客", "💶", "\x1b[31m",
]  # fmt: skip
# The names that the query gives its own steps and columns.
OWN_NAMES = ["rows_read", "results", "checks", "at_instant", "zone", "value", "count", "own", "place", "x"]
DIALECTS = ["duckdb", "postgres", "spark"]


def assert_as_local(database, features, rows, tables):
    got = InDatabase(database).compute(features, rows, tables)
    assert_frame_equal(got, features.compute(rows, tables), check_dtypes=False)


def test_any_text_works_as_a_value_and_as_a_sentence(database):
    texts = [*TEXTS, "${env:HOME}", "$${x}", ""]
    features = {f"is {n}": (col("text") == text).described(text) for n, text in enumerate(texts)}
    features["listed"] = col("text").look_up({text: n for n, text in enumerate(texts)})
    features["mentions"] = pf.highest(*(col("text").mentions(text) * n for n, text in enumerate(texts[:-1])))
    assert_as_local(database, pf.FeatureSet(features), pl.DataFrame({"text": [*texts, "other"]}), {})


def test_any_text_works_as_the_name_of_a_feature_a_column_or_a_table(database):
    names = TEXTS + OWN_NAMES
    log = pl.DataFrame(
        {"k`\"'": 1, "t\n--": [datetime(2024, 1, 1, 9)]} | {name: float(n) for n, name in enumerate(names)}
    )
    rows = pl.DataFrame({"k`\"'": [1], "at": datetime(2024, 2, 1), "zone": 5, "value": 7})
    tables = ["*/ 'a' \"b\" `c`\n-- \\", "results", "rows_read"]
    declared = [pf.Events(name, key="k`\"'", time="t\n--") for name in tables]
    features = {name: declared[n % 3].sum(name) + col("zone") * col("value") for n, name in enumerate(names)}
    assert_as_local(database, pf.FeatureSet(features, time="at"), rows, dict.fromkeys(tables, log))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_feature_stands_under_its_sentence(dialect):
    visits = pf.Events("visits", key="id", time="t")
    features = pf.FeatureSet({"n": visits.last("30d").count(), "burden": col("debt") / col("income")}, time="at")
    last_select = features.to_sql(dialect).rpartition("\nSELECT\n")[2]
    comments = [line.strip() for line in last_select.splitlines() if line.strip().startswith("--")]
    assert comments == ["-- Number of visits in the last 30 days", "-- Debt divided by income"]


def test_the_features_of_a_table_share_one_join():
    visits = pf.Events("visits", key="id", time="t")
    features = {"a": visits.last("30d").count(), "b": visits.where("paid").mean("x"), "c": visits.latest("x")}
    lines = pf.FeatureSet(features, time="at").to_sql().splitlines()
    assert sum(line.strip().startswith("JOIN ") for line in lines) == 1


def test_names_that_differ_only_by_case_work_in_postgres(postgres):
    assert_as_local(postgres, pf.FeatureSet({"a": col("x"), "A": col("X")}), pl.DataFrame({"x": [1], "X": [2]}), {})


@pytest.mark.parametrize(
    ("dialect", "features", "words"),
    [
        ("duckdb", {"a": col("x"), "A": col("y")}, 'ignores letter case, so the columns "a" and "A" clash'),
        ("spark", {"sum": col("x") + col("X")}, 'the columns of "rows" "x" and "X" clash'),
        ("duckdb", {"ID": col("x")}, '"id" and "ID" clash'),
        ("postgres", {"id": col("x")}, 'two columns "id"'),
        ("postgres", {"é" * 32: col("x")}, "to 63 bytes"),
        ("postgres", {"sum": col("x" * 63 + "a") + col("x" * 63 + "b")}, "reads only 63 bytes"),
        ("spark", {"${x}": col("x")}, "no way to write the name"),
        ("duckdb", {"": col("x")}, "no way to write the name"),
        ("postgres", {"a": col("x") == "\0"}, "no way to write the text"),
        (
            "duckdb",
            {"near": col("a").closeness_to("b", letters.MODEL) * 2},
            'can\'t express "near": it uses closeness_to',
        ),
        ("duckdb", {"a": col("x").starts_with("a").contains("b")}, "needs text"),
        ("sqlite", {"a": col("x")}, "not a dialect"),
    ],
)
def test_what_cant_be_written_is_refused(dialect, features, words):
    with pytest.raises(pf.PlainfeatError, match=words):
        pf.FeatureSet(features).to_sql(dialect)


def test_a_long_stored_name_works_in_postgres(postgres):
    name = "long " * 20
    assert_as_local(postgres, pf.FeatureSet({"a": col(name) * 2}), pl.DataFrame({name: [4]}), {})


def test_postgresql_is_another_name_for_postgres():
    features = pf.FeatureSet({"a": col("x")})
    assert features.to_sql("postgresql") == features.to_sql("postgres")


def test_a_deep_and_a_wide_formula_run(database):
    deep = col("x")
    # Spark gives up on a longer chain of steps, and names the setting that allows more.
    for _ in range(25 if database.dialect == "spark" else 49):
        deep = (deep * col("x")).sin()
    wide = pf.average(*(col("x") + n for n in range(150)))
    features = pf.FeatureSet({"deep": deep, "wide": wide})
    assert_as_local(database, features, pl.DataFrame({"x": [1.5, None]}), {})


def test_any_formula_is_written_or_refused_in_plain_words(seed):
    chance, written = random.Random(seed), 0
    for dialect in DIALECTS * 30:
        with suppress(pf.PlainfeatError):
            sql = pf.FeatureSet({"f": random_formula(chance, 2)}, time="at").to_sql(dialect)
            assert isinstance(sqlglot.parse_one(sql, read=dialect), sqlglot.exp.Select)
            written += 1
    assert written > 10
