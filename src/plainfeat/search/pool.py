"""Every candidate tried so far, each held as one byte a row."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from zlib import crc32

import numpy as np
import polars as pl

from plainfeat.definitions.nodes import Node
from plainfeat.definitions.sentences import sentence
from plainfeat.engine.batch import Batch
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.histograms import CODES, MISSING, Codes, bin_numbers, screen
from plainfeat.kernels.threads import even_ranges, run_in_parts
from plainfeat.models.bases import FEWEST_ROWS, Basis, Floats, Levels, Places, as_numbers, common_levels, slot_masses
from plainfeat.models.fitting import MOST_LEVELS
from plainfeat.models.knots import place_knots
from plainfeat.models.shapes import Shape, shape_matrices
from plainfeat.search.candidates import Candidate

# The most values that are held as floats at one time.
_FLOATS_AT_ONCE = 8_000_000
# Bins narrow toward both ends, where a few rows can hold much of a column's variance.
_CUTS = np.sort(
    np.concatenate(
        [np.linspace(0, 1, 161)[1:-1], *(0.5 + side * (0.5 - np.geomspace(3e-5, 0.02, 20)) for side in (-1, 1))]
    )
)
# Rank correlations are taken over this many rows.
_OVERLAP_ROWS = 4_000


@dataclass(eq=False)
class Binned:
    """A candidate's code for each row, with each code's mean value and rows. `levels` is set for a category."""

    candidate: Candidate
    codes: Codes
    means: Floats
    counts: Floats
    levels: Levels | None

    @cached_property
    def basis(self) -> Basis:
        used = np.flatnonzero(self.counts[:MISSING])
        return self.levels or place_knots(self.means[used], self.counts[used])

    @cached_property
    def code_places(self) -> Places:
        """Where each code falls in the basis."""
        if isinstance(self.basis, Levels):
            slots = np.minimum(np.arange(CODES), self.basis.other)
            slots[MISSING] += 1
            return Places(slots, np.zeros(CODES))
        return self.basis.place_numbers(np.where(np.arange(CODES) == MISSING, np.nan, self.means))

    @property
    def places(self) -> Places:
        """Where each row falls in the basis."""
        return Places(self.code_places.slots[self.codes], self.code_places.fractions[self.codes])

    @cached_property
    def shapes(self) -> dict[Shape, Floats]:
        return shape_matrices(self.basis, slot_masses(self.code_places, self.basis.size, self.counts))

    @property
    def present(self) -> float:
        return float(1 - self.counts[MISSING] / len(self.codes))

    @property
    def varies(self) -> bool:
        return bool(self.counts.sum() - self.counts.max() >= min(FEWEST_ROWS, len(self.codes) / 10))

    @cached_property
    def sampled_codes(self) -> Codes:
        return self.codes[:: max(1, len(self.codes) // _OVERLAP_ROWS)]

    @cached_property
    def ranks(self) -> Floats:
        """A sample's ranks, centred and of length 1. Missing values rank in the middle."""
        present = self.counts[:MISSING]
        ranks = np.append(np.cumsum(present) - present / 2, present.sum() / 2)[self.sampled_codes]
        ranks -= ranks.mean()
        return np.asarray(ranks / (np.linalg.norm(ranks) or 1))

    @property
    def is_unordered(self) -> bool:
        return self.levels is not None and len(self.levels.levels) > 2


def overlap(first: Binned, second: Binned) -> float:
    """Rank correlation without its sign. For a category, how well it tells the other's ranks or values."""
    if not (first.is_unordered or second.is_unordered):
        return min(abs(float(first.ranks @ second.ranks)), 1.0)
    if first.is_unordered and second.is_unordered:
        return min(_told_by(first, second), _told_by(second, first))
    category, other = (first, second) if first.is_unordered else (second, first)
    rows = np.bincount(category.sampled_codes)
    explained = (np.bincount(category.sampled_codes, other.ranks) ** 2 / np.maximum(rows, 1)).sum()
    by_chance = (np.count_nonzero(rows) - 1) / len(other.ranks)
    return float(np.sqrt(np.clip((explained - by_chance) / max(1 - by_chance, 1e-9), 0, 1)))


def _told_by(known: Binned, guessed: Binned) -> float:
    """The root of the share of wrong guesses at one category that knowing another saves."""
    pairs = np.bincount(known.sampled_codes.astype(np.intp) * CODES + guessed.sampled_codes, minlength=CODES**2)
    table = pairs.reshape(CODES, CODES)[np.unique(known.sampled_codes)]
    blind = ((table.sum(axis=0) / table.sum()) ** 2).sum()
    informed = ((table**2).sum(axis=1) / table.sum(axis=1)).sum() / table.sum()
    return float(np.sqrt(max(informed - blind, 0) / max(1 - blind, 1e-9)))


@dataclass
class _Block:
    members: list[Binned]
    codes: Codes
    means: Floats


class Pool:
    """Computes candidates on the search's rows. Of those that order the rows alike it keeps the easiest to read."""

    def __init__(self, batch: Batch, rows: int) -> None:
        self._batch, self._rows = batch, rows
        self._tried: dict[Node, Binned] = {}
        self._by_codes: dict[Hashable, Binned] = {}
        self._exact: dict[Node, pl.Series] = {}
        self._blocks: list[_Block] = []

    @property
    def tried(self) -> int:
        return len(self._tried)

    def __getitem__(self, node: Node) -> Binned:
        return self._tried[node]

    def values(self, node: Node) -> pl.Series:
        """Exact values, for the few candidates that enter a model."""
        if node not in self._exact:
            self._exact[node] = self._batch.values([node])[0]
        return self._exact[node]

    def member_for(self, candidate: Candidate) -> Binned:
        """A tried candidate under the name that it has here, which may be its second."""
        member = self._tried[candidate.node]
        return member if member.candidate.name == candidate.name else replace(member, candidate=candidate)

    def members_for(self, candidates: list[Candidate]) -> list[Binned]:
        """The candidates binned, without their entering the search."""
        new = [candidate for candidate in candidates if candidate.node not in self._tried]
        binned = bin_candidates(new, self._batch.values([candidate.node for candidate in new]))
        return [self._tried[candidate.node] for candidate in candidates if candidate.node in self._tried] + binned

    def add(
        self, candidates: Iterable[Candidate], on_progress: Callable[[int, int], None] | None = None
    ) -> list[Binned]:
        """Returns the ones that are new, vary, and repeat no other."""
        new = list({c.node: c for c in reversed(list(candidates)) if c.node not in self._tried}.values())[::-1]
        step, added = max(1, _FLOATS_AT_ONCE // self._rows), []
        for start in range(0, len(new), step):
            chunk = new[start : start + step]
            binned = bin_candidates(chunk, self._batch.values([candidate.node for candidate in chunk]))
            self._tried.update((member.candidate.node, member) for member in binned)
            added += self._keep([member for member in binned if member.varies])
            if on_progress:
                on_progress(start + len(chunk), len(new))
        return added

    def screen(self, rows: list[Floats], noise: float, only: list[Binned] | None = None) -> list[tuple[Binned, float]]:
        """Each candidate with its estimated gain, summed over the scores in `rows`: see `histograms.screen`."""
        found: list[tuple[Binned, float]] = []
        for block in self._blocks if only is None else [_block_of(only)] if only else []:
            found += zip(block.members, _screen_block(block, rows, noise).tolist(), strict=True)
        return found

    def simpler_count(self, cost: float) -> int:
        """How many different candidates are at most this hard to read."""
        return sum(member.candidate.cost <= cost + 1e-9 for member in self._by_codes.values())

    def _keep(self, members: list[Binned]) -> list[Binned]:
        kept = []
        for member in sorted(members, key=lambda member: member.candidate.cost):
            twin = self._by_codes.setdefault(_order_of(member), member)
            if twin is member or member.candidate.cost < twin.candidate.cost:
                self._by_codes[_order_of(member)] = member
                kept.append(member)
            member.codes = member.codes if kept and kept[-1] is member else twin.codes
        if kept:
            self._blocks.append(block := _block_of(kept))
            for member, codes in zip(kept, block.codes, strict=True):
                member.codes = codes
        return kept


def _order_of(member: Binned) -> Hashable:
    """Equal for candidates that bin the rows alike and whose values differ only by a factor and a constant."""
    used = member.means[np.flatnonzero(member.counts[:MISSING])]
    middle = round(float((used[len(used) // 2] - used[0]) / (np.ptp(used) or 1)), 4) if len(used) else 0
    return crc32(member.codes.data), crc32(member.counts.data), member.levels is None, middle


def _block_of(members: list[Binned]) -> _Block:
    return _Block(members, np.stack([member.codes for member in members]), np.stack([m.means for m in members]))


def _screen_block(block: _Block, rows: list[Floats], noise: float) -> Floats:
    gains, is_category = np.zeros(len(block.members)), np.array([m.levels is not None for m in block.members])

    def screen_part(bounds: tuple[int, int]) -> None:
        part = slice(*bounds)
        for output in rows:
            screen(block.codes[part], block.means[part], is_category[part], output, noise, gains[part])

    run_in_parts(screen_part, even_ranges(len(gains), block.codes.size // 10))
    return gains


def bin_candidates(candidates: list[Candidate], values: list[pl.Series]) -> list[Binned]:
    def bin_part(bounds: tuple[int, int]) -> list[Binned]:
        return [_binned(candidates[index], values[index]) for index in range(*bounds)]

    parts = even_ranges(len(values), sum(map(len, values)))
    return [member for part in run_in_parts(bin_part, parts) for member in part]


def _binned(candidate: Candidate, values: pl.Series) -> Binned:
    means = np.zeros(CODES)
    if values.dtype.is_temporal():
        raise PlainfeatError(
            f"{sentence(candidate.node)!r} is a time, and a model needs numbers or categories. "
            "Use a part of it, such as .weekday(), or the time since it."
        )
    if candidate.is_category or values.dtype in (pl.String, pl.Boolean):
        levels = common_levels(values, MOST_LEVELS)
        slots = levels.place(values).slots
        codes = np.where(slots > levels.other, MISSING, slots).astype(np.uint8)
        return Binned(candidate, codes, means, np.bincount(codes, minlength=CODES).astype(np.float64), levels)
    numbers = np.require(as_numbers(values), requirements="CW")
    codes, counts = np.empty(len(numbers), np.uint8), np.zeros(CODES)
    bin_numbers(numbers, np.sort(numbers), _CUTS, codes, means, counts)
    return Binned(candidate, codes, means, counts, None)
