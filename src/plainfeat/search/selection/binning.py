"""Bins each candidate feature's values, using one byte per row, and measures how correlated two candidates are."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from plainfeat.definitions.nodes import aggregates_in
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.histograms import CODES, MISSING, Codes, bin_numbers
from plainfeat.kernels.threads import even_ranges, run_in_parts
from plainfeat.models.bases import (
    FEWEST_ROWS,
    MOST_LEVELS,
    Basis,
    Curves,
    Floats,
    Levels,
    Places,
    as_numbers,
    common_levels,
    effects_at,
    slot_masses,
    why_out_of_range,
)
from plainfeat.models.fit.knots import place_knots
from plainfeat.models.fit.shapes import Shape, scaled_parts, shape_matrices, shape_parts
from plainfeat.models.value_names import curve_groups
from plainfeat.search.candidates import Candidate
from plainfeat.search.learning import Learner
from plainfeat.thresholds import LARGE_MAJORITY

# Bins get narrower toward a column's lowest and highest values, where a few rows can hold much of its variance.
_TAIL_CUTS = np.geomspace(3e-5, 0.02, 20)
_CUTS = np.sort(np.concatenate([np.linspace(0, 1, 161)[1:-1], _TAIL_CUTS, 1 - _TAIL_CUTS]))
# The rank correlation between two candidate features is computed on a sample of about this many rows.
_OVERLAP_ROWS = 4_000
# To limit memory, at most this many values are held as floats at one time.
_FLOATS_AT_ONCE = 8_000_000
# With fewer rows than this, the search is fast, so it can afford twice as many spline knots. Its curves are then closer
# to those of the final fit.
_FEW_ROWS = 3_000


@dataclass(eq=False)
class Binned:
    """A candidate feature whose values have been put into bins.

    - `codes`: the bin of each row.
    - `means`, `counts`: the mean value and the number of rows in each bin.
    - `levels`: the categories, if the feature is categorical.
    - `curves`: set if the feature is a number with a separate curve for each group, such as age by region. Each group
      then has its own consecutive range of codes.
    - `serial`: how many candidates were tried before this one.
    """

    candidate: Candidate
    codes: Codes
    means: Floats
    counts: Floats
    levels: Levels | None = None
    curves: Curves | None = None
    has_ordered_groups: bool = False
    serial: int = 0
    overlaps: dict["Binned", float] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def basis(self) -> Basis:
        used = np.flatnonzero(self.counts[:MISSING])
        fineness = 2 if len(self.codes) < _FEW_ROWS else 1
        return self.levels or self.curves or place_knots(self.means[used], self.counts[used], fineness=fineness)

    @cached_property
    def code_places(self) -> Places:
        """The position of each bin on the x axis of the fitted effect.

        For a categorical feature, the position is the bin's category. For a numeric feature, it is the place of the
        bin's mean value between two spline knots.
        """
        basis, codes = self.basis, np.arange(CODES)
        if isinstance(basis, Levels):
            return Places(np.where(codes == MISSING, basis.other + 1, np.minimum(codes, basis.other)), np.zeros(CODES))
        if isinstance(basis, Curves):
            groups = np.minimum(codes // _codes_per_group(basis.groups), basis.groups.size - 1)
            return basis.join(groups, basis.curve.place_numbers(self.means))
        return basis.place_numbers(np.where(codes == MISSING, np.nan, self.means))

    @property
    def places(self) -> Places:
        """Each row's x position in the fitted effect: its category, or its bin's place between two spline knots."""
        return Places(self.code_places.slots[self.codes], self.code_places.fractions[self.codes])

    @cached_property
    def shapes(self) -> dict[Shape, Floats]:
        """The basis matrix for each shape that the effect may take, from the simplest shape to the most flexible."""
        masses, interaction = slot_masses(self.code_places, self.basis.size, self.counts), self.candidate.interaction
        if self.curves and interaction and interaction.multipliers:
            named = dict(zip(self.candidate.order, interaction.multipliers, strict=True))
            usual = float(np.mean(interaction.multipliers))
            factors = np.array([*(named[level] for level in self.curves.groups.levels), usual, usual])
            return shape_matrices(scaled_parts(self.curves, masses, factors), masses)
        parts = shape_parts(self.basis, masses, self.has_ordered_groups)
        if self.candidate.is_target_encoding:
            # Each row's target encoding is computed without that row's label, so small differences between encodings
            # reveal the labels. A very flexible curve could fit those differences, which would be leakage.
            parts.pop(Shape.FREE, None)
        return shape_matrices(parts, masses)

    @property
    def plainest_shape(self) -> Shape:
        return next(iter(self.shapes))

    @property
    def freest_shape(self) -> Shape:
        return next(reversed(self.shapes))

    def columns_by_code(self, shape: Shape) -> Floats:
        return effects_at(self.shapes[shape], self.code_places)

    @cached_property
    def is_present(self) -> np.ndarray:
        """A boolean for each bin: True if the bin holds real values, and False if it holds missing values."""
        return np.asarray(np.logical_and(np.arange(CODES) != MISSING, ~np.isnan(self.means)))

    @property
    def present(self) -> float:
        """The share of rows that have a value."""
        return float(self.counts[self.is_present].sum() / len(self.codes))

    def quantile(self, shares: Floats | float) -> Floats:
        counts = self.counts * self.is_present
        return np.asarray(self.means[np.searchsorted(counts.cumsum() / counts.sum(), shares)])

    def quantile_bands(self, count: int) -> Floats:
        """Merge the fine bins into `count` quantile bins, and return the quantile bin of each fine bin."""
        counts = self.counts * self.is_present
        return np.asarray(np.minimum((counts.cumsum() - counts / 2) * count // max(counts.sum(), 1), count - 1))

    @cached_property
    def presence(self) -> "Binned | None":
        """A binned "is not missing" flag for a generated aggregate of a column, or None for any other candidate.

        It is also None if the flag is almost constant.
        """
        parts = aggregates_in(self.candidate.node)
        if self.candidate.name is not None or self.present == 1 or all(part.argument is None for part in parts):
            return None
        flag = _binned(Candidate(self.candidate.node), pl.Series(self.is_present[self.codes]))
        return flag if flag.varies else None

    @property
    def cost(self) -> float:
        return self.candidate.cost

    @property
    def plainness(self) -> tuple[float, int]:
        """A sort key that puts the easiest candidate to read first. Ties keep the order in which they were tried."""
        return round(self.cost, 2), self.serial

    @cached_property
    def varies(self) -> bool:
        return bool(self.counts.sum() - self.counts.max() >= min(FEWEST_ROWS, len(self.codes) / 10))

    @cached_property
    def sampled_codes(self) -> Codes:
        return self.codes[:: max(1, len(self.codes) // _OVERLAP_ROWS)].copy()

    @cached_property
    def ranks(self) -> Floats:
        """The ranks of the sampled rows, centred and scaled to length 1. Missing values rank in the middle."""
        present = self.counts[:MISSING]
        ranks = np.append(np.cumsum(present) - present / 2, present.sum() / 2)[self.sampled_codes]
        ranks -= ranks.mean()
        return np.asarray(ranks / (np.linalg.norm(ranks) or 1))

    @cached_property
    def is_unordered(self) -> bool:
        return self.curves is not None or (self.levels is not None and len(self.levels.levels) > 2)


def overlap(first: Binned, second: Binned) -> float:
    """Return how strongly two candidates are related, from 0 to 1.

    For two numeric candidates, this is the absolute rank correlation. If one candidate is categorical, this is how well
    its categories predict the other candidate.
    """
    if (known := first.overlaps.get(second)) is None:
        known = first.overlaps[second] = _overlap(first, second)
    return known


def _overlap(first: Binned, second: Binned) -> float:
    if not (first.is_unordered or second.is_unordered):
        return min(abs(float(first.ranks @ second.ranks)), 1.0)
    if first.is_unordered and second.is_unordered:
        least, most = sorted((_predictability(first, second), _predictability(second, first)))
        return most if most > LARGE_MAJORITY else max(least, _agreement(first, second))
    category, other = (first, second) if first.is_unordered else (second, first)
    rows = np.bincount(category.sampled_codes)
    explained = (np.bincount(category.sampled_codes, other.ranks) ** 2 / np.maximum(rows, 1)).sum()
    by_chance = (np.count_nonzero(rows) - 1) / len(other.ranks)
    return float(np.sqrt(np.clip((explained - by_chance) / max(1 - by_chance, 1e-9), 0, 1)))


def is_a_grouping_of(category: Binned, other: Binned) -> bool:
    """Return whether `category` is only a coarser version of `other`, such as age group and age."""
    return category.levels is not None and _predictability(other, category) > LARGE_MAJORITY


def _agreement(first: Binned, second: Binned) -> float:
    """Return the square root of Cohen's kappa, which measures how often two categorical features are equal.

    This is useful when both have the same labels, such as the room type booked and the room type given.
    """
    if first.levels is None or second.levels is None:
        return 0.0
    theirs = {level: code for code, level in enumerate(second.levels.levels)}
    pairs = [(code, theirs[level]) for code, level in enumerate(first.levels.levels) if level in theirs]
    seen = sum(np.mean((first.sampled_codes == own) & (second.sampled_codes == other)) for own, other in pairs)
    by_chance = sum(first.counts[own] * second.counts[other] for own, other in pairs) / len(first.codes) ** 2
    return float(np.sqrt(max(seen - by_chance, 0) / max(1 - by_chance, 1e-9)))


def _predictability(known: Binned, guessed: Binned) -> float:
    """Return how well the category `known` predicts `guessed`: the square root of Goodman and Kruskal's tau."""
    width = int(guessed.sampled_codes.max()) + 1
    pairs = known.sampled_codes.astype(np.intp) * width + guessed.sampled_codes
    table = np.bincount(pairs, minlength=(int(known.sampled_codes.max()) + 1) * width).reshape(-1, width)
    blind = ((table.sum(axis=0) / table.sum()) ** 2).sum()
    informed = ((table**2).sum(axis=1) / np.maximum(table.sum(axis=1), 1)).sum() / table.sum()
    return float(np.sqrt(max(informed - blind, 0) / max(1 - blind, 1e-9)))


def binned_in_chunks(candidates: list[Candidate], learner: Learner) -> Iterator[tuple[list[Binned], list[pl.Series]]]:
    """Yield the binned candidates and their values, a few at a time to limit memory."""
    step = max(1, _FLOATS_AT_ONCE // learner.batch.rows.height)
    for start in range(0, len(candidates), step):
        values = learner.values(chunk := candidates[start : start + step])
        yield bin_candidates(chunk, values), values


def bin_candidates(candidates: list[Candidate], values: list[pl.Series]) -> list[Binned]:
    def bin_part(bounds: tuple[int, int]) -> list[Binned]:
        return [_binned(candidates[index], values[index]) for index in range(*bounds)]

    parts = even_ranges(len(values), sum(map(len, values)))
    return [member for part in run_in_parts(bin_part, parts) for member in part]


def _binned(candidate: Candidate, values: pl.Series) -> Binned:
    if values.dtype.is_temporal() and values.dtype != pl.Duration:
        raise PlainfeatError(
            f"{candidate.sentence!r} is a time, and a model needs numbers or categories. "
            "Use a part of it, such as .weekday(), or the time since it."
        )
    if values.dtype == pl.Struct:
        return _binned_in_groups(candidate, *values.struct.unnest())
    if candidate.is_category or values.dtype in (pl.String, pl.Boolean):
        codes = level_codes(levels := common_levels(values, MOST_LEVELS), values)
        return Binned(candidate, codes, np.zeros(CODES), np.bincount(codes, minlength=CODES).astype(np.float64), levels)
    return _binned_numbers(candidate, values)


def level_codes(levels: Levels, values: pl.Series) -> Codes:
    slots = levels.place(values).slots
    return np.where(slots > levels.other, MISSING, slots).astype(np.uint8)


def _binned_numbers(candidate: Candidate, values: pl.Series) -> Binned:
    numbers = np.require(as_numbers(values), requirements=["C", "W"])
    if candidate.name is not None and (reason := why_out_of_range(numbers)):
        raise PlainfeatError(f'"{candidate.name}" {reason}. Rescale it, or list what stands for no value in its codes.')
    codes, means, counts = np.empty(len(numbers), np.uint8), np.zeros(CODES), np.zeros(CODES)
    bin_numbers(numbers, np.sort(numbers), _CUTS, codes, means, counts)
    return Binned(candidate, codes, means, counts)


def _codes_per_group(groups: Levels) -> int:
    """Return how many bins each group gets, when a number is binned by group, such as age by region.

    Each group's last bin is for missing values.
    """
    return MISSING // groups.size


def _binned_in_groups(candidate: Candidate, number: pl.Series, group: pl.Series) -> Binned:
    fine, (groups, are_ordered) = _binned_numbers(candidate, number), curve_groups(group, candidate.order)
    used, width = np.flatnonzero(fine.counts[:MISSING]), _codes_per_group(groups)
    coarse = np.full(CODES, width - 1)
    coarse[used] = np.arange(len(used)) * min(width - 1, len(used)) // max(len(used), 1)
    codes = (groups.place(group).slots * width + coarse[fine.codes]).astype(np.uint8)
    counts = np.bincount(codes, minlength=CODES).astype(np.float64)
    sums = np.bincount(codes, np.where(fine.codes == MISSING, np.nan, fine.means[fine.codes]), CODES)
    curve = place_knots(fine.means[used], fine.counts[used], len(groups.levels))
    return Binned(candidate, codes, sums / np.maximum(counts, 1), counts, None, Curves(groups, curve), are_ordered)
