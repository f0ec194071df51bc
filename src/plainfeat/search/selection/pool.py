"""Every candidate tried so far, and a quick screening of them all."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np

from plainfeat.definitions.nodes import Node
from plainfeat.kernels.histograms import MISSING, Codes, Singles, screen
from plainfeat.kernels.threads import even_ranges, run_in_parts
from plainfeat.models.bases import Floats, Places
from plainfeat.search.candidates import Candidate
from plainfeat.search.learning import Learner
from plainfeat.search.selection.binning import Binned, bin_candidates

# The most values that are held as floats at one time.
_FLOATS_AT_ONCE = 8_000_000


@dataclass
class _Block:
    members: list[Binned]
    codes: Codes
    means: Floats


class Pool:
    """Candidates on the search's rows. Of those that say the same, only the easiest to read is screened."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self._tried: dict[Node, Binned] = {}
        self._by_codes: dict[Hashable, Binned] = {}
        self._exact: dict[Node, Places] = {}
        self._blocks: list[_Block] = []
        self._costs: dict[Hashable, float] = {}

    @property
    def tried(self) -> int:
        return len(self._tried)

    def exact_places(self, member: Binned) -> Places:
        """Where each row's exact value falls in the basis, for the few candidates that enter a model."""
        if member.candidate.node not in self._exact:
            places = member.places if member.levels else member.basis.place(self.learner.values([member.candidate])[0])
            self._exact[member.candidate.node] = places
        return self._exact[member.candidate.node]

    def members_for(self, candidates: Iterable[Candidate]) -> list[Binned]:
        """The candidates binned, each with the name and any lower cost that it has here. New ones are not screened."""
        candidates = list(candidates)
        for _ in self._binned_in_chunks(candidates):
            pass
        members = []
        for candidate in candidates:
            member = self._tried[candidate.node]
            is_as_tried = member.candidate.name == candidate.name and member.candidate.cost <= candidate.cost
            members.append(member if is_as_tried else replace(member, candidate=candidate))
        return members

    def add(
        self, candidates: Iterable[Candidate], on_progress: Callable[[int, int], None] | None = None
    ) -> list[Binned]:
        """Returns the ones that are new, vary, and repeat no other."""
        candidates, before, added = list(candidates), self.tried, []
        for chunk in self._binned_in_chunks(candidates):
            added += self._admit([member for member in chunk if member.varies])
            if on_progress:
                on_progress(self.tried - before, len(candidates))
        return added

    def _admit(self, members: list[Binned]) -> list[Binned]:
        """Let binned candidates into the screening, apart from those that repeat an easier one."""
        kept = []
        for member in sorted(members, key=lambda member: member.candidate.cost):
            twin = self._by_codes.get(order := _order_of(member))
            if twin is None or member.plainness < twin.plainness:
                self._by_codes[order] = member
                kept.append(member)
            else:
                member.codes = twin.codes
        if kept:
            for member in kept:
                subject = member.candidate.subject
                self._costs[subject] = min(member.cost, self._costs.get(subject, np.inf))
            self._blocks.append(block := _block_of(kept))
            for member, codes in zip(kept, block.codes, strict=True):
                member.codes = codes
        return kept

    def screen(self, rows: list[Singles], only: list[Binned] | None = None) -> list[tuple[Binned, float]]:
        """Each candidate with its estimated gain, summed over the scores in `rows`: see `histograms.screen`."""
        found: list[tuple[Binned, float]] = []
        for block in self._blocks if only is None else [_block_of(only)] if only else []:
            found += zip(block.members, _screen_block(block, rows).tolist(), strict=True)
        return found

    def has_any(self, test: Callable[[Node], bool]) -> bool:
        return any(map(test, self._tried))

    def ideas_from(self, nodes: set[Node]) -> list[Binned]:
        """The candidates that are one idea, and all of whose parts are among these."""
        ideas = (member for member in self._tried.values() if member.candidate.is_one_idea and member.varies)
        return [member for member in ideas if all(part.node in nodes for part in member.candidate.parts)]

    def simpler_count(self, cost: float) -> int:
        """How many different things are said by the candidates that are at most this hard to read."""
        return sum(least <= cost + 1e-9 for least in self._costs.values())

    def _binned_in_chunks(self, candidates: list[Candidate]) -> Iterable[list[Binned]]:
        firsts: dict[Node, Candidate] = {}
        for candidate in candidates:
            firsts.setdefault(candidate.node, candidate)
        new = [candidate for node, candidate in firsts.items() if node not in self._tried]
        step = max(1, _FLOATS_AT_ONCE // len(self.learner))
        for start in range(0, len(new), step):
            binned = bin_candidates(new[start : start + step], self.learner.values(new[start : start + step]))
            for member in binned:
                member.serial, self._tried[member.candidate.node] = len(self._tried), member
            yield binned


def _order_of(member: Binned) -> Hashable:
    """Equal for candidates that bin the rows alike and whose values differ only by a factor and a constant."""
    used = np.nan_to_num(member.means[np.flatnonzero(member.counts[:MISSING])])
    middle = round(float((used[len(used) // 2] - used[0]) / (np.ptp(used) or 1)), 4) if len(used) else 0
    return crc32(member.codes.data), crc32(member.counts.data), member.levels is None, middle


def _block_of(members: list[Binned]) -> _Block:
    return _Block(members, np.stack([member.codes for member in members]), np.stack([m.means for m in members]))


def _screen_block(block: _Block, rows: list[Singles]) -> Floats:
    gains, is_category = np.zeros(len(block.members)), np.array([bool(m.levels or m.curves) for m in block.members])

    def screen_part(bounds: tuple[int, int]) -> None:
        part = slice(*bounds)
        for output in rows:
            screen(block.codes[part], block.means[part], is_category[part], output, gains[part])

    run_in_parts(screen_part, even_ranges(len(gains), block.codes.size // 10))
    return gains
