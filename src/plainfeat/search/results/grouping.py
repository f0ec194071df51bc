"""Clusters the kept features and their runners-up, by rank correlation and by what they measure."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from plainfeat.definitions.nodes import Aggregate, Col, Described, LookupValue, Node, walk
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import capitalised, listed, records_noun
from plainfeat.models.bases import Floats
from plainfeat.search.candidates import by_name
from plainfeat.search.results.findings import FeatureGroups, Group, Member
from plainfeat.search.selection.acceptance import best_shapes
from plainfeat.search.selection.binning import Binned, overlap
from plainfeat.search.selection.pool import few_per_subject, interleaved
from plainfeat.search.selection.stepwise import Selector

# Clusters are merged while their average distance (1 minus the absolute rank correlation) is below this.
GROUP_DISTANCE = 0.3
# Features that measure the same thing, such as visits in 7 and in 90 days, should cluster together. So the distance
# between them is multiplied by this factor.
_SHARED_MEASUREMENT = 0.55
# The number of candidates that a report groups and shows.
STRONGEST = 40


def _measurements(node: Node) -> list[str]:
    """Return what a feature measures, in words such as "amount of visits"."""
    found = []
    for part in walk(node):
        if isinstance(part, Aggregate):
            noun = records_noun(part.table.stored)
            inner = [] if part.argument is None or part.function == "n_unique" else list(walk(part.argument))
            columns = [phrase(column, part.table) for column in inner if isinstance(column, Col | LookupValue)]
            columns = [phrase(part.argument, part.table)] if isinstance(part.argument, Described) else columns
            columns = [column.removeprefix("total ") for column in columns if not column.endswith(noun)]
            found += [f"{column} of {noun}" for column in columns] or [f"how often and when {noun} occur"]
        elif isinstance(part, Col | LookupValue):
            found.append(phrase(part))
    return list(dict.fromkeys(found))


def _group_name(nodes: list[Node]) -> str:
    """Name a group of features after what they measure, such as "amount of visits"."""
    each = [_measurements(node) for node in nodes]
    named = list(dict.fromkeys(thing for things in each for thing in things))
    named.sort(key=lambda thing: (thing not in each[0], -sum(thing in things for things in each)))
    return capitalised(listed([*named[:2], "related measures"] if len(named) > 2 else named)) or "Constants"


def distances_between(binned: Sequence[Binned]) -> tuple[Floats, Floats]:
    """Return two matrices over all pairs of candidates: absolute correlations, and distances for clustering."""
    overlaps, distances = np.eye(len(binned)), np.zeros((len(binned), len(binned)))
    measured = [set(_measurements(member.candidate.node)) for member in binned]
    for first, second in combinations(range(len(binned)), 2):
        overlaps[first, second] = overlaps[second, first] = overlap(binned[first], binned[second])
        closeness = _SHARED_MEASUREMENT if measured[first] == measured[second] else 1
        distances[first, second] = distances[second, first] = (1 - overlaps[first, second]) * closeness
    return overlaps, distances


def group_members(
    members: Mapping[str, Binned], kept: Sequence[str] = (), would_add: Mapping[str, float] | None = None
) -> FeatureGroups:
    """Cluster the candidates into groups of similar features, and choose one candidate to represent each group.

    Each `kept` feature represents a group of its own. A group with no kept feature is represented by a candidate that
    is easy to read and highly correlated with the rest of the group.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    names, binned = list(members), list(members.values())
    overlaps, distances = distances_between(binned)
    merges = linkage(distances[np.triu_indices(len(names), 1)], "average") if len(names) > 1 else np.zeros((0, 4))
    clusters = fcluster(merges, GROUP_DISTANCE, "distance") if len(merges) else np.ones(len(names), int)
    kept_places = [names.index(name) for name in kept]
    led_by: dict[int, list[int]] = {place: [] for place in kept_places}
    for cluster in dict.fromkeys(clusters):
        places = np.flatnonzero(clusters == cluster)
        central = overlaps[np.ix_(places, places)].mean(axis=1) - 0.03 * np.array([binned[p].cost for p in places])
        leaders = [place for place in kept_places if clusters[place] == cluster] or [int(places[central.argmax()])]
        for place in map(int, places):
            leader = place if place in leaders else min(leaders, key=lambda leader: distances[place, leader])
            led_by.setdefault(leader, []).append(place)

    def member(place: int, leader: int) -> Member:
        words, name = binned[place].candidate.sentence, names[place]
        return Member(name, words, name in kept, round(float(overlaps[place, leader]), 3), (would_add or {}).get(name))

    groups: list[Group] = []
    for leader, led in led_by.items():
        led.sort(key=lambda place: (place != leader, -overlaps[place, leader]))
        title = _group_name([binned[place].candidate.node for place in led])
        if any(group.name == title for group in groups):
            title = binned[leader].candidate.sentence + (", and the like" if len(led) > 1 else "")
        groups.append(Group(title, tuple(member(place, leader) for place in led)))
    return FeatureGroups(
        tuple(groups),
        tuple(names),
        tuple(map(tuple, overlaps.round(2).tolist())),
        tuple((int(left), int(right), round(float(distance), 3)) for left, right, distance, _ in merges),
    )


def strongest(selector: Selector, offered: list[Binned]) -> dict[str, Binned]:
    """Return the candidates that a report shows: the kept features, the user's (`offered`), and the runners-up."""
    rankings = [selector.rivals.get(member, []) for member in selector.members]
    rankings += [selector.screened(alone=False), selector.screened(alone=True)]
    kept = {member.candidate.node for member in selector.members}
    ranked = [m for m in interleaved(rankings) if m.candidate.node not in kept and not m.candidate.interaction]
    return named_for_report(selector.members, [*offered, *few_per_subject(ranked)])


def named_for_report(kept: list[Binned], others: list[Binned]) -> dict[str, Binned]:
    """Return a dict from name to feature: all the `kept`, then `others` until it has `STRONGEST` entries."""
    members, nodes = list(kept), {member.candidate.node for member in kept}
    for member in others:
        if len(members) < STRONGEST and member.candidate.node not in nodes:
            nodes.add(member.candidate.node)
            members.append(member)
    return dict(zip(by_name([member.candidate for member in members]), members, strict=True))


def group_strongest(selector: Selector, members: dict[str, Binned]) -> FeatureGroups:
    names, kept = {member: name for name, member in members.items()}, len(selector.choices)
    gains = best_shapes(selector.without(), list(names)[kept:])
    would_add = {
        names[gain.member]: round(max(gain.value, 0) / max(selector.expansion.loss, 1e-300), 5) for gain in gains
    }
    return group_members(members, list(members)[:kept], would_add)
