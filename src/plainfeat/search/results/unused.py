"""For each column and table that no kept feature reads: its best candidate, and what that would add."""

from plainfeat.inference.columns.profiles import columns_read
from plainfeat.search.results.findings import Unused
from plainfeat.search.selection.acceptance import best_shapes
from plainfeat.search.selection.binning import Binned, overlap
from plainfeat.search.selection.gains import Submodel
from plainfeat.search.selection.stepwise import Selection

Source = tuple[str | None, str | None]


def unused_sources(selection: Selection, names: list[str], columns: list[Binned]) -> tuple[Unused, ...]:
    """`names` are those of the kept features. `columns` are the raw ones, some of which only repeat another."""
    kept = [choice.member for choice in selection.choices]
    used = {source for member in kept for source in _sources(member)}
    empty, best = selection.submodel([]), dict[Source, Binned]()
    # A column is best spoken for by itself, and else by its strongest summary.
    screened = sorted(selection.screened(empty), key=lambda member: bool(member.candidate.parts))
    for member in (member for member in (*columns, *screened) if member.varies):
        for source in _sources(member) - used:
            best.setdefault(source, member)
    members = list(dict.fromkeys(best.values()))
    alone, beside = (_shares_removed(model, members) for model in (empty, selection.without(None)))
    found = []
    for source, member in best.items():
        overlaps = [(round(overlap(member, own), 2), name) for name, own in zip(names, kept, strict=True) if own.varies]
        most, closest = max(overlaps, default=(0.0, None))
        found.append(Unused(*source, member.candidate.sentence, alone[member], beside[member], closest, most))
    return tuple(sorted(found, key=lambda each: (-each.alone, str(each.table), str(each.column))))


def _sources(member: Binned) -> set[Source]:
    read = set[Source](columns_read(member.candidate.node))
    return read | {(table, None) for table, _ in read if table is not None}


def _shares_removed(model: Submodel, members: list[Binned]) -> dict[Binned, float]:
    loss = max(model.loss, 1e-300)
    shares = {gain.member: min(max(gain.value / loss, 0), 1) for gain in best_shapes(model, members)}
    return {member: round(shares.get(member, 0.0), 4) for member in members}
