import json
from pathlib import Path

import pytest

import plainfeat as pf
from plainfeat import col
from plainfeat.api import discovery

LOG_FLAGS = ("--entity", "customer", "--time", "ordered_at", "--target", 'next("1mo").count()')


@pytest.fixture
def call_for(run, monkeypatch):
    """Gives the arguments that a command would pass to `discover`."""

    def stop(rows, tables, **options):
        calls.append({"rows": rows, "tables": tables, **options})
        raise pf.PlainfeatError("stopped")

    def call(*arguments):
        assert run("discover", *arguments).err == "Error: stopped\n"
        return calls.pop()

    calls = []
    monkeypatch.setattr(discovery, "discover", stop)
    return call


def test_a_log_becomes_a_table_named_after_its_file(log_model, log_search):
    population = json.loads(log_model.read_text())["question"]["population"]
    assert (population["table"], population["every"]) == ("orders", "month")
    assert log_search.out.startswith(pf.load(log_model).summary().rstrip())
    assert log_model.with_name("report.html").exists()


def test_a_warning_is_one_line_and_comes_once(log_search):
    [line] = log_search.err.splitlines()
    assert line.startswith("Warning: 3 records of orders.csv")


def test_the_command_gives_the_model_that_the_python_call_gives(files, size_model):
    pf.discover(files / "loans.csv", target="size", exclude="outcome").save("model.json")
    assert Path("model.json").read_text() == size_model.read_text()


def test_rows_are_joined_to_undeclared_tables(demo, succeed):
    folder, _ = demo
    flags = ["--target", "spend", "--time", "at", "--horizon", "1mo", "--max-features", 1]
    succeed("discover", folder / "spend.csv", *flags, "--table", f"history={folder / 'plans.csv'}")
    assert '"history"' in repr(*pf.load("out/model.json").features.values())


def test_every_steering_flag_reaches_the_search(files, call_for):
    flags = (
        "--target size --time t --horizon 1mo --entity a --entity b --max-features 4 --exclude x --exclude y "
        "--include age --candidate col('age')/col('income') --task regression --metric mae --weight w --test 0.3 "
        "--label-delay 2d --monotone age=-1 --no-refit --seed 7 --column age.unit=years --column age.codes=-1,999"
    )
    call = call_for(files / "loans.csv", *flags.split())
    assert call.pop("include")["age"].equals(col("age"))
    assert [repr(feature) for feature in call.pop("candidates").values()] == ['col("age") / col("income")']
    assert {name: call[name] for name in call.keys() - {"rows", "tables", "schema", "progress"}} == {
        "target": "size",
        "time": "t",
        "horizon": "1mo",
        "entity": ["a", "b"],
        "max_features": 4,
        "exclude": ["x", "y"],
        "task": "regression",
        "metric": "mae",
        "weight": "w",
        "test": 0.3,
        "label_delay": "2d",
        "monotone": {"age": -1},
        "refit": False,
        "seed": 7,
        "columns": {"age": pf.Column(unit="years", codes=[-1, 999])},
    }


def test_flags_take_the_place_of_a_project_files_options(demo, call_for):
    flags = ["--horizon", "2mo", "--include", "refunded", "--table", "plans=new.csv", "--column", "spend.label=bill"]
    call = call_for(demo[0] / "plainfeat.toml", *flags)
    assert (call["target"], call["horizon"], list(call["include"])) == ("spend", "2mo", ["refunded"])
    assert (call["tables"]["plans"], call["tables"]["visits"]) == (Path("new.csv"), demo[0] / "visits.csv")
    assert call["columns"] == {"spend": pf.Column(unit="USD", label="bill")}


@pytest.mark.parametrize(
    ("target", "more", "is_log"),
    [
        ('next("1mo").count()', [], True),
        ('orders.where(col("amount") > 5).next("1mo").count()', [], True),
        ('calls.next("1mo").count()', [], False),
        ('table("calls").where(col("x") > 5).next("1mo").count()', [], False),
        ('calls.next("1mo").count()', ["--every", "week"], True),
        ("amount", [], False),
    ],
)
def test_a_file_is_a_log_when_the_target_looks_ahead_in_it(files, call_for, target, more, is_log):
    flags = ["--entity", "customer", "--time", "ordered_at", "--table", "calls=calls.csv", "--target", target]
    assert isinstance(call_for(files / "orders.csv", *flags, *more)["rows"], pf.Events) is is_log


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--horizon", "1mo"], "horizon needs a target."),
        (["--target", "amont"], 'orders.csv has no column "amont". Did you mean "amount"?'),
        (["--target", 'next("1mo").count()'], "--entity for whose record it is"),
        (["--entity", "custmer", *LOG_FLAGS[2:]], 'no column "custmer". Did you mean "customer"?'),
        ([*LOG_FLAGS, "--table", "orders=other.csv"], 'The log is called "orders"'),
        (["--target", "amount", "--table", "calls.csv"], "--table takes a name and a file"),
        (["--target", "amount", "--column", "amount=USD"], "--column takes NAME.FACT=VALUE"),
        (["--target", "amount", "--column", "amount.units=USD"], 'Did you mean "unit"?'),
        (["--target", "amount", "--monotone", "amount"], "--monotone takes a name"),
        (["--target", "amount", "--include", "custmer"], 'Did you mean "customer"?'),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing_behind(files, refusal, flags, message):
    assert message in refusal("discover", files / "orders.csv", *flags)
    assert list(Path().iterdir()) == []


def test_a_missing_file_is_named(files, refusal):
    assert 'Did you mean "orders.csv"?' in refusal("discover", files / "order.csv", *LOG_FLAGS)


def test_an_unreadable_time_is_shown_with_its_file_and_column(files, refusal):
    Path("orders.csv").write_text((files / "orders.csv").read_text() + "007,soon,5.0\n")
    message = refusal("discover", "orders.csv", *LOG_FLAGS)
    assert all(part in message for part in ("orders.csv", "ordered_at", "soon", "--column"))


def test_a_log_that_was_read_as_rows_gets_a_flag_that_brings_in_its_history(files, succeed):
    flags = [files / "orders.csv", "--target", "amount", "--entity", "customer", "--time", "ordered_at"]
    [table] = [word for word in succeed("discover", *flags).out.split() if word.startswith("earlier=")]
    printed = succeed("discover", *flags, "--table", table).out
    assert 'Read "earlier" as events' in printed and "earlier=" not in printed


def test_a_formula_whose_quotes_the_shell_took_is_shown_with_them(files, refusal):
    flags = ["--entity", "customer", "--time", "ordered_at", "--target", "next(1mo).sum(amount)"]
    assert """'next("1mo").count()'""" in refusal("discover", files / "orders.csv", *flags)
