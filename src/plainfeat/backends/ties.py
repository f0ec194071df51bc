"""The order of tied records on back ends whose tables have no order of their own.

Records that tie on time, `known` and `order` go by the stored values of the table's columns that the features read:
nulls first, NaN last, text by code point. Columns that can be masked come last, so that the others' order never hangs
on what was not yet known: each back end moves dates and timestamps to the very end.
Records that still tie can't be told apart by any of the features.
"""

from collections.abc import Iterable, Iterator

from plainfeat.definitions.nodes import Aggregate, Col, LookupValue, Node, TableSpec, aggregates_in, walk


def tie_columns(table: str, features: Iterable[Node]) -> list[str]:
    """The columns that order the tied records of this table, by name within three groups.

    Those of its links come first, and those with their own `known` last.
    Declarations don't tell whether a name is the table's own or a linked lookup's, so the list can hold both. The
    links come first so that it makes no difference: leave out any name that the table doesn't have.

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
    """The columns themselves, or those that they are derived from, and any that say when they are known."""
    derived = dict(spec.derived)
    for name in names:
        yield from _stored_behind(spec, _names_in(derived[name])) if name in derived else (name,)
        if (known := spec.column(name).known_column) is not None:
            yield known
