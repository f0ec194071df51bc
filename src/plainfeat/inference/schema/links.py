"""The lookups that a table reaches, each by its shortest route, so that many interlinked lookups stay cheap."""

from collections.abc import Callable, Collection
from dataclasses import replace

from plainfeat.definitions.nodes import Link, TableSpec
from plainfeat.inference.schema.references import Reference, References


def with_links(
    spec: TableSpec,
    near: Collection[str],
    far: Collection[str],
    references: References,
    lookup_for: Callable[[Reference], TableSpec],
) -> TableSpec:
    """`spec` may link to the tables named in `near`, and those may lead on to the ones in `far`."""

    def outgoing(source: TableSpec, targets: Collection[str]) -> list[Reference]:
        taken = {source.key, *(link.columns for link in source.links)}
        found = (each for target in targets for each in references.between(source.name, target))
        usable = (each for each in found if each.columns not in taken and lookup_for(each).key == each.ids)
        # A column makes one link, so the best target comes last and replaces the others.
        return list({each.columns: each for each in sorted(usable, key=merit)}.values())

    def merit(reference: Reference) -> tuple[bool, int, int, str]:
        """Of tables with the same ids, the one that lists them all, and then the one that says the most."""
        target = references.tables[reference.target]
        return reference.is_declared, target.height, len(target.names), reference.target

    def tree(root: TableSpec, reached: set[str]) -> TableSpec:
        """Breadth first, so that a lookup hangs on the nearest table that links to it."""
        branches: dict[str, list[Reference]] = {}
        queue = [root]
        for source in queue:
            branches[source.name] = outgoing(source, [name for name in far if name not in reached])
            new = {each.target: lookup_for(each) for each in branches[source.name]}
            reached |= new.keys()
            queue += new.values()
        return grown(root, branches)

    def grown(source: TableSpec, branches: dict[str, list[Reference]]) -> TableSpec:
        return _with(source, [Link(each.columns, grown(lookup_for(each), branches)) for each in branches[source.name]])

    reached = {spec.name, *(lookup.name for lookup in spec.linked())}
    if spec.role == "lookup":
        return tree(spec, reached)
    first = outgoing(spec, [name for name in near if name != spec.name])
    reached |= {each.target for each in first}
    return _with(spec, [Link(each.columns, tree(lookup_for(each), set(reached))) for each in first])


def _with(spec: TableSpec, links: list[Link]) -> TableSpec:
    return replace(spec, links=tuple(sorted([*spec.links, *links], key=lambda link: link.columns)))
