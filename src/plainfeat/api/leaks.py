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
    """Test your own feature code for leakage from the future, and report each output column that leaks.

    `function(rows, tables)` is run on all the data, and again without the data that was not yet known at a prediction
    time. An output column leaks if its values differ between the runs.

    Parameters
    ----------
    function : callable
        Your feature code. It must return a DataFrame with one row for each of `rows`, in the same order. It gets copies
        of the data, from the same DataFrame library that you used.
    rows : frame or path
    tables : mapping, optional
    time : str, default "at"
        The column of `rows` that holds the prediction time.
    schema : list of declarations, optional
        Declarations that say when each table's records became available. A missing declaration is inferred.
    columns : mapping of str to Column, optional
        Facts about the columns of `rows`. For example, a label with `known="30d"` is hidden until 30 days after its
        row's prediction time.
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
    # A child table (such as the items of an order) is checked even if the search would not use it. The user's function
    # can still leak by reading an item before its order is known.
    found = [*dated.tables, *(spec for spec in linked.tables if spec.name in dated.unused)]
    found = [spec for spec in found if not spec.is_untimed]
    database.sources.declare(found)
    specs = list(dict.fromkeys(spec for table in found for spec in (table, *table.linked())))
    keys = dict.fromkeys(name for spec in specs if spec.time is not None for name in spec.on)
    subject = FunctionUnderTest(function, rows, tables or {}, batch, tuple(keys))
    return leaks_of(subject, unknowns_of(batch, specs, facts), most)
