"""Real databases behind one small interface: load frames under their names, run a query, get a frame."""

import tempfile
import uuid
from pathlib import Path

import polars as pl
from sqlglot import exp

_POSTGRES_TYPES = {
    pl.Int8: "smallint",
    pl.Int16: "smallint",
    pl.Int32: "integer",
    pl.Int64: "bigint",
    pl.Float32: "real",
    pl.Float64: "double precision",
    pl.Decimal: "numeric",
    # A collation that puts "a" before "B", as most servers' do.
    pl.String: 'text COLLATE "en-x-icu"',
    pl.Categorical: "varchar",
    pl.Enum: "varchar",
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Duration: "interval",
}
# Compiling a query and planning it anew after each stage take many times longer than running it on a few rows.
FOR_TINY_TABLES = {
    "adaptive.enabled": "false",
    "codegen.wholeStage": "false",
    "codegen.factoryMode": "NO_CODEGEN",
    "shuffle.partitions": "2",
}


class Database:
    dialect: str

    def quoted(self, name):
        return exp.to_identifier(name, quoted=True).sql(self.dialect)

    def run(self, sql, tables, zone="UTC"):
        """`zone` is the session's."""
        self.use_zone(zone)
        for name, frame in tables.items():
            self.load(name, frame)
        return self.query(sql)


class DuckDB(Database):
    dialect = "duckdb"

    def __init__(self):
        import duckdb

        self.connection, self.error = duckdb.connect(), duckdb.Error

    def use_zone(self, zone):
        self.connection.execute(f"SET TimeZone = '{zone}'")

    def load(self, name, frame):
        self.connection.register("incoming", frame.to_arrow())
        self.connection.execute(f"CREATE OR REPLACE TABLE {self.quoted(name)} AS FROM incoming")
        self.connection.unregister("incoming")

    def query(self, sql):
        return pl.from_arrow(self.connection.execute(sql).to_arrow_table())


class Postgres(Database):
    """Its tables are in a schema of their own, which `close` drops."""

    dialect = "postgres"

    def __init__(self, address):
        import psycopg

        self.connection, self.error = psycopg.connect(address, autocommit=True), psycopg.Error
        self.schema = f"plainfeat_{uuid.uuid4().hex}"
        self.connection.execute(f"CREATE SCHEMA {self.schema}; SET search_path = {self.schema}")

    def close(self):
        self.connection.execute(f"DROP SCHEMA {self.schema} CASCADE")
        self.connection.close()

    def use_zone(self, zone):
        self.connection.execute(f"SET TimeZone = '{zone}'")

    def load(self, name, frame):
        table = self.quoted(name)
        columns = ", ".join(f"{self.quoted(column)} {_postgres_type(dtype)}" for column, dtype in frame.schema.items())
        self.connection.execute(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({columns})")
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in frame.iter_rows():
                copy.write_row(row)
        self.connection.execute(f"ANALYZE {table}")

    def query(self, sql):
        cursor = self.connection.execute(sql)
        rows = cursor.fetchall()
        # JSON doesn't tell 1.0 from 1.
        return pl.DataFrame(
            {column.name: [row[n] for row in rows] for n, column in enumerate(cursor.description)}, strict=False
        )


class SparkSQL(Database):
    dialect = "spark"

    def __init__(self, session, settings=FOR_TINY_TABLES):
        from py4j.protocol import Py4JJavaError
        from pyspark.errors import PySparkException

        self.session, self.error = session.newSession(), (PySparkException, Py4JJavaError)
        self.folder = tempfile.TemporaryDirectory()
        for setting, value in settings.items():
            self.session.conf.set(f"spark.sql.{setting}", value)

    def use_zone(self, zone):
        self.session.conf.set("spark.sql.session.timeZone", zone)

    def frame(self, frame):
        """By way of Parquet, which keeps timestamps with no zone apart from those with one."""
        path = Path(self.folder.name) / f"{uuid.uuid4().hex}.parquet"
        times = {
            name: pl.Datetime("us", dtype.time_zone) for name, dtype in frame.schema.items() if dtype == pl.Datetime
        }
        frame.cast(times).write_parquet(path)
        return self.session.read.parquet(str(path))

    def load(self, name, frame):
        self.frame(frame).createOrReplaceTempView(self.quoted(name))

    def query(self, sql):
        result = self.session.sql(sql)
        rows = result.toDF(*map(str, range(len(result.columns)))).toArrow()
        return pl.DataFrame(dict(zip(result.columns, pl.from_arrow(rows), strict=True)))


def _postgres_type(dtype):
    if dtype == pl.Datetime:
        return "timestamptz" if dtype.time_zone else "timestamp"
    return _POSTGRES_TYPES[type(dtype)]
