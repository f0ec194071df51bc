"""Names a column's table in a sentence, where another table has a column of that name."""

from collections import Counter
from collections.abc import Iterable

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.nodes import Aggregate, Col, Described, LookupValue, Node
from plainfeat.definitions.wording.sentences import sentence
from plainfeat.definitions.wording.words import record_noun, records_noun, singular, spoken
from plainfeat.inference.columns.profiles import Profile


def shared_names(profiles: Iterable[Profile]) -> frozenset[str]:
    tables = Counter(name for _, name in {(profile.table, profile.name) for profile in profiles})
    return frozenset(name for name, count in tables.items() if count > 1)


def unambiguous(node: Node, shared: frozenset[str]) -> Node:
    """The same definition. Its sentence changes only if it could be of either table."""
    words = sentence(node)
    match node.inner if isinstance(node, Described) else node:
        case LookupValue(table, column) if column in shared:
            owner, joiner = record_noun(table), "of the"
        case Aggregate(table=table, argument=Col(column)) if column in shared:
            owner, joiner = records_noun(table), "in"
        case _:
            return node
    is_clear = " of the " in words or any(
        each.lower() in words.lower() for each in (singular(owner), spoken(table.name))
    )
    return node if is_clear else Feature(node).described(f"{words} {joiner} {owner}").node
