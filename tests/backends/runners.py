"""Each back end as one call: features, rows and tables in, and a Polars frame in the rows' order out.

One that `is_slow` takes seconds for a call, however small.
"""

import polars as pl

from plainfeat.backends.ties import tie_columns

ROW_ID = "row number"
# Far from UTC, with clock changes of its own, so that no result can lean on it unnoticed.
SESSION_ZONE = "Australia/Lord_Howe"


def in_tie_order(tables, features):
    """The tables in an order whose last record is the one that a back end with no order takes for the latest."""
    nodes = [feature.node for feature in features.values()]

    def in_order(name, table):
        names = [part for part in tie_columns(name, nodes) if part in table.columns]
        names.sort(key=lambda part: table.schema[part] in (pl.Date, pl.Datetime))
        return table.sort(names) if names else table

    return {name: in_order(name, table) for name, table in tables.items()}


def numbered(rows):
    return rows.with_columns(pl.int_range(pl.len()).alias(ROW_ID))


def zone_of(rows):
    return next((dtype.time_zone for dtype in rows.dtypes if dtype == pl.Datetime and dtype.time_zone), None)


class Local:
    is_slow = False

    def compute(self, features, rows, tables):
        return features.compute(rows, in_tie_order(tables, features))


class Partitioned:
    is_slow = True

    def __init__(self, folder):
        self.folder = folder

    def compute(self, features, rows, tables):
        paths = {name: self.folder / f"{name}.parquet" for name in ("rows", *tables)}
        for name, frame in (in_tie_order(tables, features) | {"rows": rows}).items():
            frame.write_parquet(paths[name])
        return features.compute(paths.pop("rows"), paths)


class OnSpark:
    """A DataFrame's zoned times are in the session's zone."""

    is_slow = True

    def __init__(self, database):
        self.database = database

    def compute(self, features, rows, tables):
        self.database.use_zone(zone_of(rows) or SESSION_ZONE)
        frames = {name: self.database.frame(table) for name, table in tables.items()}
        result = features.compute(self.database.frame(numbered(rows)), frames)
        return pl.DataFrame(result.toArrow()).sort(ROW_ID).select(list(features))


class InDatabase:
    def __init__(self, database):
        self.database, self.is_slow = database, database.dialect == "spark"

    def compute(self, features, rows, tables):
        sql = features.to_sql(self.database.dialect, row_id=ROW_ID, zone=zone_of(rows))
        result = self.database.run(sql, tables | {"rows": numbered(rows)}, SESSION_ZONE)
        assert result.columns == [ROW_ID, *features]
        return result.sort(ROW_ID).drop(ROW_ID)
