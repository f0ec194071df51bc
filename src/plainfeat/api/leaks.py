"""`find_leaks`: tests the user's own feature code for leakage from the future."""

from collections.abc import Iterable, Mapping
from typing import Any

from plainfeat.api.requests import arguments
from plainfeat.checks.leaks import FeatureFunction, FunctionUnderTest, LeakReport, leaks_of, unknowns_of
from plainfeat.definitions.builders.arguments import as_name
from plainfeat.definitions.builders.sources import Declaration, declared_columns
from plainfeat.definitions.clocks import with_clock_of
from plainfeat.definitions.columns import Column
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.database import Database
from plainfeat.errors import PlainfeatError
from plainfeat.inference.inputs import UserInputs
from plainfeat.inference.schema.reading import date_tables, link_tables
from plainfeat.tables.table import Table


def find_leaks(
    function: FeatureFunction,
    rows: Any,
    tables: Mapping[str, Any] | None = None,
    *,
    time: str = "at",
    schema: Iterable[Declaration] | None = None,
    columns: Mapping[str, Column] | None = None,
    times: int = 20,
) -> LeakReport:
    """Run `function(rows, tables)` with and without what was not yet known, and name each column that changes.

    Parameters
    ----------
    function : callable
        Returns a frame with a row for each row, in order. It gets copies of the data, in the types given here.
    rows : frame or path
    tables : mapping, optional
    time : str, default "at"
        The rows' column of prediction times.
    schema : list of declarations, optional
        They say when each table's records became known. A table without one is inferred.
    columns : mapping of str to Column, optional
        Declarations of the rows' own columns. A label with `known="30d"` is hidden until then.
    times : int, default 20
        The number of prediction times to try. Each costs one call of the function.

    Examples
    --------
    >>> import polars as pl, plainfeat as pf
    >>> from datetime import date
    >>> visits = pl.DataFrame({"customer": [7, 7], "day": [date(2024, 1, 9), date(2024, 3, 5)]})
    >>> def total(rows, tables):
    ...     return rows.join(tables["visits"].group_by("customer").len("visits"), on="customer", how="left")
    >>> rows = pl.DataFrame({"customer": [7], "at": [date(2024, 2, 1)]})
    >>> leak = pf.find_leaks(total, rows, {"visits": visits}, schema=[pf.Events("visits", "customer", "day")]).leaks
    >>> leak["visits"].table, leak["visits"].value, leak["visits"].known_value
    ('visits', 2, 1)
    """
    if not callable(function):
        raise PlainfeatError(f"find_leaks takes a function of rows and tables first; got {type(function).__name__}.")
    if not isinstance(time := as_name(time), str):
        raise PlainfeatError(f"time is the name of the rows' column of prediction times; got {time!r}.")
    most, facts = arguments.whole_number(times, "times", lowest=1), dict(declared_columns(columns))
    if not isinstance(tables, Mapping | None):
        raise PlainfeatError('find_leaks hands tables to your function, so it takes them as {"name": frame or file}.')
    database, opened = Database(tables or {}), Table.open(rows, "rows")
    declared = [table.spec.stored for table in arguments.declarations(schema)]
    facts = with_clock_of(declared, time, facts)
    batch = Batch(database, opened, time, facts)
    named = {spec.name for table in declared for spec in (table, *table.linked())}
    undeclared = tuple(name for name in tables or {} if name not in named)
    inputs = UserInputs(database, opened, declared=tuple(declared), undeclared=undeclared, time=time, columns=facts)
    linked = link_tables(inputs)
    linked.raise_if_ambiguous()
    dated = date_tables(inputs, linked)
    # A child table that the search would not use is checked too, since it can't be known before its parent.
    found = [*dated.tables, *(spec for spec in linked.tables if spec.name in dated.unused)]
    found = [spec for spec in found if not spec.is_untimed]
    database.sources.declare(found)
    specs = list(dict.fromkeys(spec for table in found for spec in (table, *table.linked())))
    keys = dict.fromkeys(name for spec in specs if spec.time is not None for name in spec.on)
    subject = FunctionUnderTest(function, rows, tables or {}, batch, tuple(keys))
    return leaks_of(subject, unknowns_of(batch, specs, facts), most)
