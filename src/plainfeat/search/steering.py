"""The user's options for a search, and how monotone constraints on columns apply to features built from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from plainfeat.definitions.nodes import Aggregate, Call, Col, Described, Lit, LookupValue, Node, walk
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.inference.columns.profiles import columns_read
from plainfeat.models.question import SearchOptions
from plainfeat.search.candidates import idea_of

# These divisions give a missing value unless the divisor is above 0. So if the numerator is not negative, the result
# can only fall as the divisor rises.
DIVISIONS = ("per", "relative_to")
# For each operation, whether its result rises (1) or falls (-1) when an argument rises. The first number is for the
# first argument, and the second is for all later arguments. 0 means no fixed direction.
_SIGNS = {
    **dict.fromkeys(
        ("add", "highest", "lowest", "average", "at_least", "at_most", "log", "exp", "sqrt", "floor"), (1, 1)
    ),
    **dict.fromkeys(("sub", "gt", "ge", *DIVISIONS), (1, -1)),
    **dict.fromkeys(("neg", "lt", "le"), (-1, 1)),
    **dict.fromkeys(("position_in", "bands", "for_each"), (1, 0)),
}


@dataclass(frozen=True)
class Steering(SearchOptions):
    """The search options that are saved with a model, plus options that apply to one search only.

    - `learned`: the features in `include` that must be learned from the data again, such as target encodings.
    - `categories`: the features in `include` whose numeric values must be treated as categories.
    """

    include: Mapping[str, Node] = field(default_factory=dict)
    metric: str | None = None
    learned: frozenset[str] = frozenset()
    categories: frozenset[str] = frozenset()

    def turns_down(self, node: Node) -> bool:
        """Return whether `node` contains a feature that the user rejected, even with a different time window."""
        return any(idea_of(part) == idea_of(unwanted) for unwanted in self.turned_down for part in walk(node))

    def direction(self, node: Node, name: str | None = None) -> int:
        """Return 1 if the feature's effect may only rise, -1 if it may only fall, and otherwise 0."""
        if name is not None and name in self.monotone:
            return self.monotone[name]
        match node:
            case Col(column) | LookupValue(_, column):
                return self.monotone.get(column, 0)
            case Described(inner):
                return self.direction(inner)
            case Call("mul" | "truediv", (inner, Lit(int() | float() as factor))) | Call(
                "mul", (Lit(int() | float() as factor), inner)
            ):
                return self.direction(inner) * ((factor > 0) - (factor < 0))
            case Aggregate(function, argument=argument) if argument and AGGREGATES[function].monotone:
                return self.direction(argument)
            case Call(operation, arguments) if operation in _SIGNS:
                constrained = [(place, part) for place, part in enumerate(arguments) if self.reads_monotone(part)]
                ways = {_SIGNS[operation][min(place, 1)] * self.direction(part) for place, part in constrained}
                return ways.pop() if len(ways) == 1 else 0
        return 0

    def reads_monotone(self, node: Node) -> bool:
        return any(name in self.monotone for _, name in columns_read(node))
