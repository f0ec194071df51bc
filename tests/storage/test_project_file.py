import inspect
import re
from dataclasses import fields
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat import col
from plainfeat.storage.project_file import ColumnSection, ProjectFile, TableSection

MANUAL = (Path(__file__).parents[2] / "docs" / "reference" / "project-file.md").read_text(encoding="utf-8")
ROWS = 'rows = "rows.csv"\n'
VISITS = '[tables.visits]\nfile = "visits.csv"\nkey = "customer"\ntime = "day"\n'

EVERYTHING = """
rows = "data/rows.csv"
time = "at"
test = 2024-06-01
entity = "customer"
monotone = { basket = 1 }
columns.debt = { unit = "USD", codes = [-1] }

[tables.lines]
file = "data/lines.csv"
key = ["shop", "card"]
on = ["shop", "customer"]
time = "sold_at"
known = "2d"
order = "line"
observed_from = 2023-01-01
zone = "Europe/Oslo"
label = "sales"
columns.price = { unit = "USD", known = "priced_at" }
derived.amount = 'col("quantity") * col("price") * stores["markup"]'
links.store = { by = ["chain", "branch"], to = "stores" }

[tables.stores]
file = "stores.xlsx#Open"
key = ["chain", "branch"]
links.region = "regions"

[tables.regions]
file = "regions.csv"
key = "region"

[tables.plans]
file = "plans.csv"
type = "versions"
key = "customer"
time = "changed_at"

[tables.calls]
file = "calls.csv"

[rollups.orders]
of = "lines"
by = "invoice"
where = 'col("quantity") > 0'
columns.total = 'sum("amount")'

[features]
basket = 'orders.last("90d").mean("total")'
plan = { definition = 'plans.current("plan")', sentence = "The plan" }
"""


@pytest.fixture
def load(tmp_path):
    def loaded(text, encoding="utf-8"):
        (tmp_path / "plainfeat.toml").write_bytes(text.encode(encoding))
        return pf.load_project(tmp_path / "plainfeat.toml")

    return loaded


def test_a_file_builds_the_same_definitions_as_python(load):
    regions = pf.Lookup("regions", key="region")
    stores = pf.Lookup("stores", key=["chain", "branch"], links={"region": regions})
    plans = pf.Versions("plans", key="customer", time="changed_at")
    lines = pf.Events(
        "lines",
        key=["shop", "card"],
        on=["shop", "customer"],
        time="sold_at",
        known="2d",
        order="line",
        observed_from=date(2023, 1, 1),
        zone="Europe/Oslo",
        label="sales",
        columns={"price": pf.Column(unit="USD", known="priced_at")},
        derived={"amount": col("quantity") * col("price") * stores["markup"]},
        links={("chain", "branch"): stores},
    )
    orders = lines.where(col("quantity") > 0).rollup("orders", by="invoice", columns={"total": lines.sum("amount")})
    features = {"basket": orders.last("90d").mean("total"), "plan": plans.current("plan").described("The plan")}

    project = load(EVERYTHING)
    assert [table.spec for table in project.schema] == [each.spec for each in (lines, stores, regions, plans, orders)]
    assert project.feature_set == pf.FeatureSet(features, "at", columns={"debt": pf.Column(unit="USD", codes=[-1])})
    options = project.options
    assert (options.test, options.entity, options.monotone) == (date(2024, 6, 1), ["customer"], {"basket": 1})


def test_paths_start_from_the_files_folder(load, tmp_path):
    project = load(EVERYTHING)
    assert (project.rows, project.tables["calls"]) == (tmp_path / "data" / "rows.csv", tmp_path / "calls.csv")


def test_options_from_python_replace_the_files_and_are_checked_alike(load):
    project = load(EVERYTHING)
    options = project.with_options(include="basket", entity=None).options
    assert (options.include, options.entity, options.test) == (["basket"], ["customer"], date(2024, 6, 1))
    with pytest.raises(pf.PlainfeatError, match='Did you mean "seed"'):
        project.with_options(sed=1)


def test_every_argument_of_the_python_calls_has_a_key():
    assert set(inspect.signature(pf.discover).parameters) - set(ProjectFile.model_fields) == {"schema", "progress"}
    assert set(inspect.signature(pf.Events).parameters) - set(TableSection.model_fields) == {"name"}
    assert {fact.name for fact in fields(pf.Column)} == set(ColumnSection.model_fields)


def test_the_manual_has_every_key_and_its_examples_load(load):
    keys = [*ProjectFile.model_fields, *TableSection.model_fields]
    assert [key for key in keys if f"`{key}`" not in MANUAL and f"`[{key}" not in MANUAL] == []
    for example in re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL):
        assert load(example).features


def test_a_file_saved_on_windows_reads_alike(load):
    assert load(EVERYTHING.replace("\n", "\r\n"), "utf-8-sig").feature_set == load(EVERYTHING).feature_set
    with pytest.raises(pf.PlainfeatError, match="Save it again as UTF-8"):
        load(EVERYTHING, "utf-16")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", 'needs either rows = "FILE", or log = "TABLE"'),
        ('rows = "C:\\data\\rows.csv"', "line 1"),
        (ROWS + "max_feature = 3", 'there is no key "max_feature". Did you mean "max_features"?'),
        (ROWS + 'max_features = "3"', "max_features: expected a whole number, without quotes; got '3'."),
        (ROWS + "exclude = [1]", "exclude: expected a name in quotes, or a list of them; got [1]."),
        (ROWS + "monotone.age = 2", "monotone.age: expected 1 (rises) or -1 (falls)"),
        (ROWS + 'every = "month"', '"every" makes rows from a log'),
        (ROWS + 'columns.debt = "USD"', "columns.debt: expected a [section]"),
        (ROWS + 'columns."my debt".kind = "amont"', "columns.\"my debt\": 'amont' is not a kind of column. Did you"),
        (ROWS + VISITS + 'knwon = "x"', 'tables.visits: there is no key "knwon". Did you mean "known"?'),
        (ROWS + VISITS + 'target = "x"', 'tables.visits: "target" belongs at the top of the file.'),
        (
            ROWS + VISITS + 'type = "event"',
            "tables.visits.type: 'event' is not a type of table. Did you mean \"events\"",
        ),
        (ROWS + VISITS + 'type = "lookup"', 'tables.visits: a lookup takes no "time".'),
        (ROWS + VISITS + 'zone = "Mars"', "tables.visits: 'Mars' is not a time zone."),
        (ROWS + VISITS + 'derived.x = "amount"', "tables.visits.derived.x: In `amount`"),
        (ROWS + VISITS + 'links.x = "visits"', 'tables.visits.links.x: "visits" is not a lookup.'),
        (ROWS + VISITS.replace('key = "customer"', ""), 'tables.visits: "key" is missing.'),
        (ROWS + VISITS.replace('time = "day"', 'known = "2d"'), 'tables.visits: "time" is missing.'),
        (ROWS + VISITS.replace('file = "visits.csv"', ""), 'tables.visits: "file" is missing.'),
        (ROWS + '[tables.a]\nfile = "a"\nkey = "a"\nlinks.a = "a"', "tables.a.links: these links lead back here."),
        (ROWS + VISITS + '[rollups.visits]\nof = "visits"\nby = "x"', "rollups.visits: a table has this name"),
        (ROWS + VISITS + '[rollups.trips]\nof = "visit"\nby = "x"', 'Did you mean "visits"?'),
        (
            ROWS + VISITS + "[features]\nn = 'visit.count()'",
            'features.n: In `visit.count()`: there is no table "visit"',
        ),
        (ROWS + "[features]\nn = 'open(\"x\")'", 'features.n: In `open("x")`: there is no open(...) here.'),
        (ROWS + "[features]\nseed = 1", '"seed" belongs at the top of the file.'),
        ('log = "visit"\n' + VISITS, 'log: there is no table "visit" under [tables]. Did you mean "visits"?'),
        ('log = "visits"\ntables.visits = "visits.csv"', 'log: the table "visits" needs a "key" and a "time"'),
        ('log = "visits"\nwhere = "cont() > 0"\n' + VISITS, "where: In `cont() > 0`"),
    ],
)
def test_a_mistake_is_reported_with_its_file_and_key(load, text, message):
    with pytest.raises(pf.PlainfeatError, match=rf"^plainfeat\.toml.*{re.escape(message)}"):
        load(text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(pf.PlainfeatError, match=r"Can't read the project file .*absent\.toml"):
        pf.load_project(tmp_path / "absent.toml")


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ("candidates = []", {"doubled", "noise"}),
        ('candidates = ["doubled", "noise"]', {"doubled"}),
        ('candidates = ["doubled"]', {"doubled", "noise"}),
        ('include = ["x"]\ncandidates = []', {"x"}),
    ],
)
def test_hand_written_features_go_in_first_unless_the_file_says_otherwise(load, tmp_path, options, kept):
    x, z, error = np.random.default_rng(0).normal(size=(3, 200))
    pl.DataFrame({"x": x, "z": z, "y": 3 * x + error}).write_csv(tmp_path / "rows.csv")
    features = "[features]\ndoubled = 'col(\"x\") * 2'\nnoise = 'col(\"z\")'"
    assert set(load(f'{ROWS}target = "y"\n{options}\n{features}').discover().features) == kept


def test_a_table_can_have_a_period_and_a_time_through_a_link(load):
    bills = 'file = "b.csv"\nkey = "home"\ntime = "start"\ntime_via = "run"\nperiod = "3mo"\nlinks.run = "runs"\n'
    tables = f'[tables.bills]\n{bills}[tables.runs]\nfile = "r.csv"\nkey = "run"\n'
    project = load(f'{ROWS}time = "at"\n{tables}[features]\nn = "bills.count()"\n')
    links = {"run": pf.Lookup("runs", key="run")}
    expected = pf.Events("bills", key="home", time="start", time_via="run", period="3mo", links=links)
    assert project.features["n"].node == expected.count().node


def test_a_project_is_read_only_from_a_path():
    with pytest.raises(pf.PlainfeatError, match="path is text or a Path; got None"):
        pf.load_project(None)
