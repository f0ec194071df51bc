"""Lays out the clusters of candidate features as a dendrogram and a correlation heat map, in the same order."""

from dataclasses import dataclass

from plainfeat.search.results.findings import FeatureGroups

# The maximum number of candidate features to draw. With more, the heat map's cells would be too small to read.
_MOST_DRAWN = 60


@dataclass(frozen=True)
class Leaf:
    sentence: str
    kept: bool


@dataclass(frozen=True)
class Tree:
    """A dendrogram of candidate features.

    Each item of `forks` merges two nodes: (node index, node index, distance). The nodes are numbered with the leaves
    first, and then the forks.
    """

    leaves: list[Leaf]
    forks: list[tuple[int, int, float]]
    correlations: list[list[float]]
    candidates: int


def tree_of(grouping: FeatureGroups) -> Tree | None:
    """Return the dendrogram, or None if there are fewer than two candidates."""
    if not grouping.merges:
        return None
    members = {member.name: member for group in grouping.groups for member in group.members}
    kept = {name for name, member in members.items() if member.kept}
    drawn = set(sorted(range(len(grouping.names)), key=lambda place: grouping.names[place] not in kept)[:_MOST_DRAWN])
    below = [[place] if place in drawn else [] for place in range(len(grouping.names))]
    for left, right, _ in grouping.merges:
        below.append(below[left] + below[right])
    order, forks = below[-1], list[tuple[int, int, float]]()
    # Only some candidate features are drawn. A branch with no drawn feature becomes None, and gets no fork in the
    # dendrogram.
    nodes = [order.index(place) if place in drawn else None for place in range(len(grouping.names))]
    for left, right, distance in grouping.merges:
        first, second = nodes[left], nodes[right]
        if first is None or second is None:
            nodes.append(second if first is None else first)
        else:
            nodes.append(len(order) + len(forks))
            forks.append((first, second, distance))
    names = [grouping.names[place] for place in order]
    return Tree(
        [Leaf(members[name].sentence if name in members else name, name in kept) for name in names],
        forks,
        [[grouping.correlations[row][column] for column in order] for row in order],
        len(grouping.names),
    )
