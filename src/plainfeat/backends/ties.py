"""Defines how to order records with equal times in SQL and Spark, where tables have no row order.

The order matters for aggregates such as `latest`. Records are sorted by:

1. their time, then the time at which they became known, then the declared `order` column;
2. the stored columns that the features read, with nulls first, NaN last, and text in code point order;
3. the columns whose values become known later, and finally the date and timestamp columns. These come last so that
   future information never affects the order of the other values.

Any remaining tie is harmless, because those records are equal in every column that the features read.
"""

from collections.abc import Iterable, Iterator

from plainfeat.definitions.nodes import Aggregate, Col, LookupValue, Node, TableSpec, aggregates_in, walk


def tie_columns(table: str, features: Iterable[Node]) -> list[str]:
    """Return the columns that break ties between records of `table` with equal times, in order of priority.

    Foreign keys come first, then the other columns that the features read. Columns whose values become known later than
    their record (declared with `known`) come last.

    The list may include columns of a linked lookup table, because the declarations do not say which table has a column.
    The caller can skip those columns, because the foreign keys determine their values.

    >>> import plainfeat as pf
    >>> visits = pf.Events("visits", key="id", time="t", links={"shop": pf.Lookup("shops", key="shop")})
    >>> tie_columns("visits", [visits.where(pf.col("paid")).latest("amount").node])
    ['shop', 'amount', 'id', 'paid', 't']
    """
    aggregates = [aggregate for feature in features for aggregate in aggregates_in(feature)]
    reads = [(spec, names) for aggregate in aggregates for spec, names in _reads(aggregate) if spec.name == table]
    linking = {name for spec, _ in reads for link in spec.links for name in _stored_behind(spec, link.columns)}
    late = {name for spec, _ in reads for name, column in spec.columns if column.known is not None}
    rest = {name for _, names in reads for name in names} - linking
    return sorted(linking | rest, key=lambda name: (name in late, name in rest, name))


def _reads(aggregate: Aggregate) -> Iterator[tuple[TableSpec, Iterable[str]]]:
    """Yield each stored table that an aggregate reads, together with the columns that it reads from that table."""
    spec = aggregate.table
    if rollup := spec.rollup:
        members = (Aggregate("count", rollup.source, aggregate.window, rollup.where, Col(by)) for by in rollup.by)
        for inner in (*members, *(part for _, column in rollup.columns for part in aggregates_in(column))):
            yield from _reads(inner)
    else:
        declared = [n for n in (*spec.key, spec.time, spec.order, *(w.column for w in spec.waits)) if n is not None]
        yield spec, set(_stored_behind(spec, (*declared, *_names_in(aggregate.where), *_names_in(aggregate.argument))))


def _names_in(formula: Node | None) -> Iterator[str]:
    for node in () if formula is None else walk(formula):
        if isinstance(node, Col):
            yield node.name
        elif isinstance(node, LookupValue):
            yield from node.via


def _stored_behind(spec: TableSpec, names: Iterable[str]) -> Iterator[str]:
    """Yield the stored columns that are needed to read the columns `names`.

    A computed column needs the inputs of its formula. A column declared with `known="paid_at"` also needs `paid_at`.
    """
    derived = dict(spec.derived)
    for name in names:
        yield from _stored_behind(spec, _names_in(derived[name])) if name in derived else (name,)
        if (known := spec.column(name).known_column) is not None:
            yield known
