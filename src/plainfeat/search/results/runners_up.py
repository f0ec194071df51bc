"""The strongest candidates beside the kept ones: their names, their groups, and what each would add."""

from collections import Counter
from collections.abc import Hashable

from plainfeat.search.candidates import by_name
from plainfeat.search.results.findings import Grouping
from plainfeat.search.results.grouping import group_members
from plainfeat.search.selection.acceptance import best_shapes
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.stepwise import Selection

STRONGEST = 40
_STRONGEST_PER_SUBJECT = 3


def strongest(selection: Selection, offered: list[Binned]) -> dict[str, Binned]:
    """By name: the kept features, the user's candidates, then in turn the best rivals for each place and for a next."""
    kept = [choice.member for choice in selection.choices]
    queues = [selection.rivals.get(member, []) for member in kept]
    queues += [selection.screened(selection.without(None)), selection.screened(selection.submodel([]))]
    chosen, subjects = dict.fromkeys(kept), Counter[Hashable]()
    nodes = {member.candidate.node for member in kept}
    in_turn = (queue[rank] for rank in range(STRONGEST) for queue in queues if rank < len(queue))
    for member in (*offered[:STRONGEST], *in_turn):
        subject, is_users = member.candidate.subject, member.candidate.name is not None
        has_room = len(chosen) < STRONGEST and (is_users or subjects[subject] < _STRONGEST_PER_SUBJECT)
        if has_room and member.candidate.node not in nodes and not member.candidate.interaction:
            subjects[subject] += 1
            nodes.add(member.candidate.node)
            chosen[member] = None
    return dict(zip(by_name([member.candidate for member in chosen]), chosen, strict=True))


def group_strongest(selection: Selection, members: dict[str, Binned]) -> Grouping:
    names, kept = {member: name for name, member in members.items()}, len(selection.choices)
    gains = best_shapes(selection.without(None), list(names)[kept:])
    would_add = {names[gain.member]: round(max(gain.value, 0) / max(selection.loss, 1e-300), 5) for gain in gains}
    return group_members(members, list(members)[:kept], would_add)
