"""The law of spelling through each database. On a server, the log is partitioned and is being written to."""

from contextlib import ExitStack

import numpy as np
import polars as pl
import pytest
import sqlalchemy
from laws.servers import SERVERS, engine_for, execute, new_database, writing
from laws.spellings import KEYS, Spelling, Writer
from laws.test_laws import check_spelling, discover
from laws.worlds import Design, World

pytestmark = pytest.mark.filterwarnings("ignore::plainfeat.PlainfeatWarning")
TYPES = {pl.String: "VARCHAR(80)", pl.Float64: "DOUBLE PRECISION", pl.Date: "DATE", pl.Boolean: "BOOLEAN"}
DESIGNS = [
    Design(1, "seconds", "own times", "plain", ("items", "people"), True),
    Design(2, "seconds", "shared times", "late", ("bills", "plans"), True),
    Design(3, "seconds", "from the log", "plain", ("surveys",), True),
]


class ServerWriter(Writer):
    """The writer spells every person's key backwards and forwards in turn, so tables from two moments don't join."""

    def __init__(self, world, spelling, kind, stack):
        super().__init__(world, spelling, None)
        self._kind, self._stack = kind, stack

    def write(self, rows, tables):
        frames, address = super().write(rows, tables), self._stack.enter_context(new_database(self._kind))
        frames = {name: frame for name, frame in {"rows": frames[0], **frames[1]}.items() if frame is not None}
        engine = engine_for(address)
        quote, updates = engine.dialect.identifier_preparer.quote_identifier, []
        for name, frame in frames.items():
            execute(address, self._declaration(name, frame, quote))
            with engine.begin() as connection:
                table = sqlalchemy.table(name, *map(sqlalchemy.column, frame.columns))
                connection.execute(table.insert(), frame.to_dicts())
            keys = (key for key in frame.columns if KEYS.get(key) == "person_id")
            updates += [f"UPDATE {quote(name)} SET {key} = REVERSE({key})" for key in keys]
        self._stack.enter_context(writing(address, ";".join(updates)))
        return None if rows is None else "rows", address

    def _declaration(self, name, frame, quote):
        types = {**TYPES, pl.Datetime: "TIMESTAMP" if self._kind == "postgres" else "DATETIME"}
        columns = (f"{quote(column)} {types.get(type(dtype), 'BIGINT')}" for column, dtype in frame.schema.items())
        table = f"CREATE TABLE {quote(name)} ({', '.join(columns)})"
        if name != "orders":
            return table
        if self._kind == "mariadb":
            return f"{table} PARTITION BY KEY (placed) PARTITIONS 3"
        part = "CREATE TABLE orders_{0} PARTITION OF orders FOR VALUES WITH (MODULUS 3, REMAINDER {0})"
        return ";".join([f"{table} PARTITION BY HASH (placed)", *map(part.format, range(3))])


@pytest.mark.parametrize("route", ["sqlite", "duckdb"])
def test_a_database_file_gives_the_model_that_frames_do(route):
    check_spelling(DESIGNS[0], Spelling(route=route, zone="America/Los_Angeles"))


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design.rows)
@pytest.mark.parametrize("server", SERVERS)
def test_a_busy_server_gives_the_model_that_frames_do(server, design):
    world, spelling, models, predictions = World(design), Spelling(keys="scrambled"), [], []
    with ExitStack() as stack:
        for writer in (Writer(world, spelling, None), ServerWriter(world, spelling, server, stack)):
            models.append(discover(world, writer, "signal"))
            predictions.append(_in_order(models[-1], writer, world))
    told = "\n\n".join(model.summary() for model in models)
    assert models[0].findings.tables == models[1].findings.tables, told
    np.testing.assert_allclose(*predictions, rtol=1e-6, err_msg=told)


def _in_order(model, writer, world):
    """A table that is being updated has no order of its own."""
    return np.sort(model.predict(*writer.write(world.rows_at(560), world.export())))
