"""Finds the table that holds a column, and the route to that table: a chain of foreign keys."""

from collections.abc import Iterator

from plainfeat.definitions.nodes import Col, Link, LookupValue, TableSpec
from plainfeat.definitions.wording.words import listed
from plainfeat.engine.prepare.cells import Cells
from plainfeat.engine.prepare.sources import Sources
from plainfeat.errors import PlainfeatError

Route = tuple[Link, ...]


def locate(node: Col | LookupValue, cells: Cells, sources: Sources) -> tuple[Route, str]:
    """Return the chain of foreign keys from the table `cells` to the table that holds the column `node`.

    Also return the name that the column has in that table.
    """
    if isinstance(node, LookupValue):
        start = route_to_lookup(node, cells.spec)
        rest, name = locate(Col(node.column), sources.cells(node.table), sources)
        return start + rest, name
    if cells.spec is None or cells.has(node.name):
        return (), node.name
    lookups = {lookup: sources.cells(lookup) for lookup in cells.spec.linked()}
    owners = [lookup for lookup, linked in lookups.items() if linked.has(node.name)]
    if not owners:
        raise cells.no_such(node.name, tuple(name for linked in lookups.values() for name in linked.names))
    if len(owners) > 1:
        raise PlainfeatError(
            f'Column "{node.name}" is not in {cells.label} but in {listed([repr(o.name) for o in owners])}, to which '
            f'it links. Say which is meant, as in {owners[0].name}["{node.name}"].'
        )
    return shortest_route(cells.spec, owners[0], node.name), node.name


def route_to_lookup(node: LookupValue, spec: TableSpec | None) -> Route:
    """Return the chain of foreign keys from `spec` (None for the main table) to the lookup table of `node`."""
    first = node.through or node.table
    if node.via and len(node.via) != len(first.key):
        raise PlainfeatError(f'"{first.name}" has the key {list(first.key)}, so `via` can\'t be {list(node.via)}.')
    if node.via or spec is None:
        route: Route = (Link(node.via or first.on, first),)
    else:
        route = shortest_route(spec, first, node.column)
    return route + shortest_route(first, node.table, node.column) if node.through else route


def shortest_route(start: TableSpec, lookup: TableSpec, column: str) -> Route:
    """Return the shortest chain of foreign keys from `start` to `lookup`. It must exist and be unique."""
    routes = sorted((route for route in routes_from(start) if route[-1].lookup == lookup), key=len)
    if not routes:
        raise PlainfeatError(
            f'"{start.name}" has no link to the lookup "{lookup.name}". Declare one with links=, or name the column '
            f'that holds its key with {lookup.name}.value("{column}", via=...).'
        )
    if len(routes) > 1 and len(routes[0]) == len(routes[1]):
        starts = listed(list(dict.fromkeys(repr(", ".join(route[0].columns)) for route in routes)))
        raise PlainfeatError(
            f'"{start.name}" reaches the lookup "{lookup.name}" in more than one way, by {starts}. '
            f'Say which with {lookup.name}.value("{column}", via=...).'
        )
    return routes[0]


def routes_from(start: TableSpec) -> Iterator[Route]:
    for link in start.links:
        yield (link,)
        yield from ((link, *rest) for rest in routes_from(link.lookup))
