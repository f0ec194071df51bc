"""Holds every candidate that was tried, and screens them all quickly against the model's residuals."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, zip_longest
from zlib import crc32

import numpy as np

from plainfeat.definitions.nodes import Node
from plainfeat.inference.splits.entities import numbered
from plainfeat.kernels.histograms import MISSING, Codes, Singles, screen
from plainfeat.kernels.threads import even_ranges, run_in_parts
from plainfeat.models.bases import Floats, Indices, Places
from plainfeat.search.candidates import Candidate
from plainfeat.search.learning import Learner
from plainfeat.search.selection.binning import Binned, binned_in_chunks
from plainfeat.search.selection.objective import usable_clusterings
from plainfeat.search.selection.pairs import Pair
from plainfeat.search.settings import SETTINGS
from plainfeat.thresholds import ALL_BUT_STRAYS


class Proposer:
    """The source of candidates during a selection. This base class proposes nothing and constrains nothing."""

    combines_pairs = False

    def neighbours(self, leader: Candidate) -> list[Candidate]:
        """Return variations of a promising candidate."""
        return []

    def plain_columns(self, *, with_calendar: bool = False) -> list[Candidate]:
        """Return the raw columns that the model may use. `with_calendar` adds date parts, such as the weekday."""
        return []

    def for_pair(self, pair: Pair) -> list[Candidate]:
        """Return candidates that combine two features which interact."""
        return []

    def allowed(self, candidates: Iterable[Candidate | None]) -> list[Candidate]:
        """Return only the candidates that the model is allowed to use."""
        return []

    def direction(self, candidate: Candidate) -> int:
        """Return 1 if the candidate's effect may only rise, -1 if it may only fall, and otherwise 0."""
        return 0

    def groupings(self) -> list[Node]:
        """Return the id and date columns that can group the rows. Rows in one group may have correlated errors."""
        return []


class CandidatePool:
    """All the candidate features that have been tried. `tried` maps each definition to its binned values."""

    def __init__(self, learner: Learner, proposer: Proposer) -> None:
        self.learner, self.proposer = learner, proposer
        self.tried: dict[Node, Binned] = {}
        self._by_signature: dict[Hashable, Binned] = {}
        self._exact: dict[Node, Places] = {}
        self._blocks: list[tuple[list[Binned], Codes]] = []
        self._lowest_costs: dict[Hashable, float] = {}

    def add(
        self, candidates: Iterable[Candidate], on_progress: Callable[[int, int], None] | None = None
    ) -> list[Binned]:
        """Bin the candidates and add them to the pool for screening. Return those that were added.

        A candidate is skipped if it was tried before, is nearly constant, or duplicates a simpler candidate.
        """
        candidates, before, added = list(candidates), len(self.tried), []
        for chunk in self._bin_new(candidates):
            added += self._admit([member for member in chunk if member.varies])
            if on_progress:
                on_progress(len(self.tried) - before, len(candidates))
        return added

    def members_for(self, candidates: Iterable[Candidate]) -> list[Binned]:
        """Return each candidate in binned form, reusing earlier bins. Unlike `add`, this adds nothing to screen."""
        candidates, members = list(candidates), []
        list(self._bin_new(candidates))
        for candidate in candidates:
            member = self.tried[candidate.node]
            is_as_tried = member.candidate.name == candidate.name and member.cost <= candidate.cost
            members.append(member if is_as_tried else replace(member, candidate=candidate))
        return members

    def varying(self, candidates: Iterable[Candidate]) -> list[Binned]:
        """Bin the candidates, and drop those that are nearly constant."""
        return [member for member in self.members_for(candidates) if member.varies]

    def exact_places(self, member: Binned) -> Places:
        """Return each row's position between the spline knots, using the feature's exact values, not its bins."""
        if member.candidate.node not in self._exact:
            places = member.places if member.levels else member.basis.place(self.learner.values([member.candidate])[0])
            self._exact[member.candidate.node] = places
        return self._exact[member.candidate.node]

    def screen(self, residuals: list[Singles], only: list[Binned] | None = None) -> dict[Binned, float]:
        """Return a fast estimate of how much each candidate would lower the loss. See `Submodel.screening_rows`."""
        blocks = self._blocks if only is None else [(only, np.stack([m.codes for m in only]))] if only else []
        return dict(pair for block in blocks for pair in zip(block[0], _screen(*block, residuals), strict=True))

    def screened(self, residuals: list[Singles], only: list[Binned] | None = None) -> list[Binned]:
        """Return the candidates (all, or those in `only`), sorted by their estimated fall in loss, largest first."""
        gains = self.screen(residuals, only)
        return sorted(gains, key=lambda member: -gains[member])

    def simpler_count(self, cost: float) -> int:
        """Count the candidates whose complexity is at most `cost`.

        Aggregates that differ only in their time window count as one.
        """
        return sum(lowest <= cost + 1e-9 for lowest in self._lowest_costs.values())

    def groups_that_fix(self, member: Binned) -> list[Indices]:
        """Return each grouping of the rows, by id or by date, in which the candidate is constant within each group.

        For example, a host's age is the same in all of that host's listings, so those rows are not independent
        evidence. A candidate that is meant to identify groups is an exception: the host id does not get the grouping by
        host, and a learned feature (such as a target encoding) gets no groupings.
        """
        candidate, codes = member.candidate, member.codes
        others = (
            found for node, found in self._groupings.items() if node != candidate.subject and not candidate.recipe
        )
        return [groups for groups, first_rows in others if (codes[first_rows] == codes).mean() > ALL_BUT_STRAYS]

    @cached_property
    def _groupings(self) -> dict[Node, tuple[Indices, Indices]]:
        """For each id or date column: each row's group number, and the index of that group's first row."""
        nodes, found = self.proposer.groupings(), {}
        for node, values in zip(nodes, self.learner.batch.values(nodes), strict=True):
            # Ids are numbered by first appearance, so that the result doesn't depend on their spelling.
            numbers = values.rank("dense").fill_null(0).to_numpy() if values.dtype.is_temporal() else numbered(values)
            for groups in usable_clusterings([numbers.astype(np.intp)]):
                found[node] = groups, np.unique(groups, return_index=True)[1][groups]
        return found

    def _bin_new(self, candidates: list[Candidate]) -> Iterator[list[Binned]]:
        new: dict[Node, Candidate] = {}
        for candidate in candidates:
            if candidate.node not in self.tried:
                new.setdefault(candidate.node, candidate)
        for chunk, _ in binned_in_chunks(list(new.values()), self.learner):
            for member in chunk:
                member.serial, self.tried[member.candidate.node] = len(self.tried), member
            yield chunk

    def _admit(self, members: list[Binned]) -> list[Binned]:
        """Add each candidate for screening, unless a simpler one bins the rows identically. Return those added."""
        kept = []
        for member in sorted(members, key=lambda member: member.cost):
            twin, subject = self._by_signature.get(signature := _signature(member)), member.candidate.subject
            if twin is None or member.plainness < twin.plainness:
                self._by_signature[signature] = member
                self._lowest_costs[subject] = min(member.cost, self._lowest_costs.get(subject, np.inf))
                kept.append(member)
            else:
                member.codes = twin.codes
        if kept:
            # Replace each candidate's `codes` with a view of the stacked array, so that they are in memory only once.
            self._blocks.append((kept, block := np.stack([member.codes for member in kept])))
            for member, codes in zip(kept, block, strict=True):
                member.codes = codes
        return kept


def interleaved(rankings: Iterable[Sequence[Binned]]) -> list[Binned]:
    """Return the first candidate of each ranking, then the second of each, and so on, without repeats."""
    return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*rankings)))))


def few_per_subject(members: Iterable[Binned]) -> Iterator[Binned]:
    """Yield the candidates in order, but only a few time windows of each aggregate.

    Otherwise one aggregate, such as the number of visits over 7, 30 and 90 days, could fill a whole shortlist.
    """
    counts = Counter[Hashable]()
    for member in members:
        counts[member.candidate.subject] += 1
        if counts[member.candidate.subject] <= SETTINGS.most_per_subject:
            yield member


def _signature(member: Binned) -> Hashable:
    """Return a key that is equal for candidates that differ only in scale and offset, such as metres and feet."""
    used = np.nan_to_num(member.means[np.flatnonzero(member.counts[:MISSING])])
    middle = round(float((used[len(used) // 2] - used[0]) / (np.ptp(used) or 1)), 4) if len(used) else 0
    return crc32(member.codes.data), crc32(member.counts.data), member.levels is None, middle


def _screen(members: list[Binned], codes: Codes, residuals: list[Singles]) -> Floats:
    gains, means = np.zeros(len(members)), np.array([member.means for member in members])
    is_category = np.array([bool(member.levels or member.curves) for member in members])

    def screen_part(bounds: tuple[int, int]) -> None:
        part = slice(*bounds)
        for rows in residuals:
            screen(codes[part], means[part], is_category[part], rows, gains[part])

    run_in_parts(screen_part, even_ranges(len(gains), codes.size // 10))
    return gains
