"""Small tables for tests of how undeclared ones are read."""

import sqlite3
from contextlib import closing

import numpy as np
import polars as pl

from plainfeat.api.requests.request import read_data
from plainfeat.storage.options import Options


def moments(days):
    seconds = np.round(np.asarray(days, float) * 86_400).astype(np.int64)
    return pl.Series(np.datetime64("2021-03-01", "us") + seconds.astype("m8[s]"))


def patients(count=400, key="patient", seed=0):
    """Each has one prediction time, and an outcome that is noise."""
    random = np.random.default_rng(seed)
    at = moments(random.uniform(200, 500, count))
    return pl.DataFrame({key: np.arange(1, count + 1), "at": at, "y": random.normal(size=count)})


def visits(count=400, key="patient", each=10, seed=1):
    random, total = np.random.default_rng(seed), count * each
    seen = moments(np.sort(random.uniform(0, 600, total)))
    return pl.DataFrame({"visit_no": np.arange(1, total + 1), key: random.integers(1, count + 1, total), "seen": seen})


def read(rows, tables, **options):
    options = {"time": "at"} | options
    return read_data(rows, tables, Options(**options), target="y", own=[], infers_tables=True)


def spec_of(reading, name):
    (spec,) = (spec for spec in reading.tables if spec.name == name)
    return spec


def as_database(path, statements, **frames):
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(statements)
        for name, frame in frames.items():
            records = frame.with_columns(pl.col(pl.Date, pl.Datetime).dt.to_string()).rows()
            database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * frame.width)})", records)
    return path


def sentences(model):
    return [feature.describe() for feature in model.features.values()]
