"""The order of tied records on back ends whose tables have no row order.

Records with equal time, `known` and `order` are sorted by the stored columns that the features read: nulls first, NaN
last, and text by code point. Columns that can be masked come last, so that the order of the other values never depends
on what was not yet known. For that reason each back end also moves dates and timestamps to the very end.
Records that are still tied look the same to every feature.
"""

from collections.abc import Iterable, Iterator

from plainfeat.definitions.nodes import Aggregate, Col, LookupValue, Node, TableSpec, aggregates_in, walk


def tie_columns(table: str, features: Iterable[Node]) -> list[str]:
    """Return the columns that order a table's tied records: link columns, the others, then those with a `known`.

    The list may include columns of linked lookups, since declarations don't tell them from the table's own. The caller
    can skip those, because the link columns that determine them come first.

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
    """Yield each stored table that an aggregate reads, with the stored columns that it reads there."""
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
    """Yield the stored columns that these columns are made from, and those that say when they are known."""
    derived = dict(spec.derived)
    for name in names:
        yield from _stored_behind(spec, _names_in(derived[name])) if name in derived else (name,)
        if (known := spec.column(name).known_column) is not None:
            yield known
