"""Two features over a log in a database, against the time that ADBC takes only to read that table.

    python benchmarks/databases.py --records 2000000 [--postgres postgresql://user@host/scratch]

The log is simulated. On PostgreSQL it goes into a new table, which is dropped afterwards.
The sides take turns, and each one's best round counts.
"""

import argparse
import sqlite3
import tempfile
import timeit
import uuid
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

import plainfeat as pf

ENTITIES = 20_000
TABLE = f"log_{uuid.uuid4().hex}"
DECLARATION = f"CREATE TABLE {TABLE} (k BIGINT, t TIMESTAMP, x DOUBLE PRECISION, s TEXT)"


def simulated_log(size: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    times = np.datetime64("2023-01-01", "us") + np.sort(rng.integers(0, 700 * 86_400, size)).astype("m8[s]")
    states = rng.choice(["paid", "late"], size)
    return pl.DataFrame({"k": rng.integers(0, ENTITIES, size), "t": times, "x": rng.random(size), "s": states})


def compare(name: str, address: str, log: pl.DataFrame, rounds: int) -> None:
    rows, events = pl.DataFrame({"k": range(ENTITIES), "at": log["t"].max()}), pf.Events(TABLE, key="k", time="t")
    paid = events.where(pf.col("s") == "paid")
    features = pf.FeatureSet({"all": events.sum("x"), "paid": paid.mean("x")}, time="at")
    if not features.compute(rows, address).equals(features.compute(rows, {TABLE: log})):
        raise SystemExit(f"{name} gives other values than the frame.")
    sides = (
        lambda: features.compute(rows, address),
        lambda: pl.read_database_uri(f"SELECT * FROM {TABLE}", address, engine="adbc"),
    )
    ours, peer = np.min([[timeit.timeit(side, number=1) for side in sides] for _ in range(rounds)], axis=0)
    print(f"{name}: plainfeat {ours:.2f} s, reading alone {peer:.2f} s: {ours / peer:.1f} times as long")


def on_sqlite(log: pl.DataFrame, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with closing(sqlite3.connect(path := Path(folder, "log.sqlite"))) as database, database:
            database.execute(DECLARATION)
            records = log.with_columns(pl.col("t").dt.strftime("%F %T")).iter_rows()
            database.executemany(f"INSERT INTO {TABLE} VALUES (?, ?, ?, ?)", records)
        compare("SQLite", f"sqlite:///{path}", log, rounds)


def on_postgres(address: str, log: pl.DataFrame, rounds: int) -> None:
    import psycopg

    with psycopg.connect(address, autocommit=True) as database:
        database.execute(DECLARATION)
        try:
            with database.cursor().copy(f"COPY {TABLE} FROM STDIN (FORMAT CSV)") as copy:
                copy.write(log.write_csv(include_header=False))
            database.execute(f"VACUUM ANALYZE {TABLE}")
            compare("PostgreSQL", address, log, rounds)
        finally:
            database.execute(f"DROP TABLE {TABLE}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--records", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--postgres", metavar="URL")
    options = parser.parse_args()
    log = simulated_log(options.records)
    on_sqlite(log, options.rounds)
    if options.postgres:
        on_postgres(options.postgres, log, options.rounds)


if __name__ == "__main__":
    main()
