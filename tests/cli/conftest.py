"""Runs the command in this process, in an empty folder, and makes the small files that it is run on."""

import contextlib
import io
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from plainfeat.cli import main


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str


def _run(*arguments) -> Result:
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    # Whether the loops are compiled yet depends on what ran before.
    lines = [line for line in err.getvalue().splitlines(keepends=True) if not line.startswith("plainfeat: compiling")]
    return Result(stop.value.code, out.getvalue(), "".join(lines))


def _succeed(*arguments) -> Result:
    result = _run(*arguments)
    assert result.status == 0, result.err
    return result


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def run():
    return _run


@pytest.fixture(scope="session")
def succeed():
    return _succeed


@pytest.fixture(scope="session")
def refusal():
    """Gives the one line that a command is refused with."""

    def refused(*arguments) -> str:
        result = _run(*arguments)
        assert (result.status, result.out) == (2, "")
        [line] = result.err.splitlines()
        assert line.startswith("Error: ")
        return line

    return refused


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A folder with `orders.csv`, a log in which three records have no customer, and `loans.csv`, a flat table."""
    folder, random = tmp_path_factory.mktemp("files"), np.random.default_rng(0)
    habits = random.gamma(2, size=60)
    customers = [f"{number:03}" for number in random.choice(60, 2500, p=habits / habits.sum())]
    minutes = np.sort(random.integers(0, 300 * 24 * 60, len(customers)))
    orders = {
        "customer": [None, None, None, *customers[3:]],
        "ordered_at": [datetime(2024, 1, 1) + timedelta(minutes=int(minute)) for minute in minutes],
        "amount": random.gamma(3, 10, len(customers)).round(2),
    }
    pl.DataFrame(orders).write_csv(folder / "orders.csv")
    income, age = random.gamma(5, 10, 400).round(1), random.integers(20, 70, 400)
    loans = {
        "loan_id": [f"{number:05}" for number in range(400)],
        "income": [f"{value:.2f}" for value in income],
        "age": age,
        "size": (3 * income + 2 * age + random.normal(0, 5, 400)).round(1),
        "outcome": np.where(income + random.normal(0, 10, 400) > 50, "repaid", "defaulted"),
    }
    pl.DataFrame(loans).write_csv(folder / "loans.csv")
    return folder


@pytest.fixture(scope="session")
def log_search(files):
    """What was printed while `files/log/model.json` was found from the orders."""
    flags = ["--entity", "customer", "--time", "ordered_at", "--target", 'next("1mo").sum("amount")']
    where = ["--where", 'last("30d").count() > 0']
    return _succeed("discover", files / "orders.csv", *flags, *where, "--max-features", 2, "-o", files / "log")


@pytest.fixture(scope="session")
def log_model(files, log_search):
    return files / "log" / "model.json"


@pytest.fixture(scope="session")
def size_model(files):
    _succeed("discover", files / "loans.csv", "--target", "size", "--exclude", "outcome", "-o", files / "size")
    return files / "size" / "model.json"


@pytest.fixture(scope="session")
def outcome_model(files):
    _succeed("discover", files / "loans.csv", "--target", "outcome", "--exclude", "size", "-o", files / "outcome")
    return files / "outcome" / "model.json"


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's folder, and what it printed."""
    folder = tmp_path_factory.mktemp("demo")
    return folder, _succeed("demo", "-o", folder)
