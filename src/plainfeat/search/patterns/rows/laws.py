"""Small-scale symbolic regression: formulas of up to four columns, such as mass / volume.

A formula is kept only if it fits far better than the columns that it is made of.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial, reduce
from itertools import combinations, permutations, product
from operator import mul
from typing import Any

import numpy as np

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.geometry import line
from plainfeat.definitions.nodes import Call, Col, Node, columns_in, walk
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import listed
from plainfeat.errors import PlainfeatError
from plainfeat.inference import statistics
from plainfeat.inference.statistics import sample_of
from plainfeat.models.bases import Floats, as_numbers
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.protocol import MOST_PARTNERS, Pattern
from plainfeat.search.patterns.rows.columns import as_it_is
from plainfeat.thresholds import (
    NOTABLE_SHARE,
    SMALL_SAMPLE,
)

# A column with fewer distinct values than this is unlikely to be a physical quantity, so formulas don't use it.
_FEWEST_VALUES = 4
# Formulas are built from a shortlist of columns. The shortlist starts with this many columns that predict best alone.
# It is then filled up from the pairs of columns that predict best together.
_MOST_ALONE = 5
# At most this many columns are considered for formulas, because the number of pairs to test grows quadratically.
_WIDEST = 500
# A product of columns has at most this many factors, each with one of these powers.
_MOST_FACTORS, _POWERS = 4, (1, -1, 2, -2, 3, -3)
# How many of the best formulas of one kind, such as products of powers, become candidate features.
_TRIED_OF_EACH_KIND = 4
# A product of columns counts as linearly related to the outcome if their absolute correlation is above this.
_STRAIGHT = 0.8

Formula = Callable[..., Any]
# The formulas to try, keyed by how many columns they take. Each works on NumPy arrays and on `Feature` objects.
_FORMULAS: dict[int, tuple[Formula, ...]] = {
    2: (
        lambda a, b: a * b,
        lambda a, b: a / b,
        lambda a, b: a / b**2,
        lambda a, b: a * b**2,
        lambda a, b: a - b,
        lambda a, b: abs(a - b),
    ),
    3: (
        lambda a, b, c: _sum(a, b) / c,
        lambda a, b, c: _sum(a, b) * c,
        lambda a, b, c: _gap(a, b) / c,
        lambda a, b, c: _gap(a, b) * c,
        lambda a, b, c: a / _sum(b, c),
        lambda a, b, c: a * b * c,
        lambda a, b, c: a * b / c,
    ),
    4: (
        lambda a, b, c, d: _sum(a, b, c) / d,
        lambda a, b, c, d: _sum(a, b) / _sum(c, d),
        lambda a, b, c, d: _gap(a, b) / _gap(c, d),
        lambda a, b, c, d: _distance(a, b, c, d),
    ),
}
_SHARE_FORMULAS: tuple[Formula, ...] = (lambda a, b: a / _sum(a, b), lambda a, b: _distance(0, 0, a, b))


def _sum(*parts: Any) -> Any:
    total = sum(parts[1:], parts[0])
    is_feature = isinstance(total, Feature)
    return total.described(f"The sum of {listed([phrase(part.node) for part in parts])}") if is_feature else total


def _gap(first: Any, second: Any) -> Any:
    gap = first - second
    is_feature = isinstance(gap, Feature)
    return gap.described(f"The gap from {phrase(second.node)} to {phrase(first.node)}") if is_feature else gap


def _distance(x1: Any, y1: Any, x2: Any, y2: Any) -> Any:
    return line((x1, y1), (x2, y2)).length() if isinstance(x2, Feature) else np.hypot(x2 - x1, y2 - y1)


class Laws(Pattern):
    def seeds(self) -> Iterator[Candidate]:
        inputs = self.inputs
        columns = [
            p for p in inputs.columns if p.is_quantity and isinstance(p.node, Col) and p.missing_share < NOTABLE_SHARE
        ]
        columns = [profile for profile in columns if profile.distinct >= _FEWEST_VALUES][:_WIDEST]
        if len(columns) < 2 or inputs.outcomes.shape[1] > 1 or not np.ptp(inputs.outcomes):
            return
        rows = sample_of(len(inputs.outcomes), SMALL_SAMPLE)
        values = np.array([as_numbers(profile.values)[rows] for profile in columns])
        values = np.where(np.isnan(values), np.nan_to_num(np.nanmedian(values, axis=1))[:, None], values)
        outcome = inputs.outcomes[rows, 0]
        chosen = _most_predictive(values, outcome)
        features = [columns[index].feature for index in chosen]
        with np.errstate(all="ignore"):
            builds = [
                *_best_formulas(values[chosen], features, outcome),
                *_best_powers(values[chosen], features, outcome),
            ]
        nodes = list(_angles([profile.feature for profile in columns]))
        for build in builds:
            # A formula that adds different units, such as kg and m, raises an error and is skipped.
            with suppress(PlainfeatError):
                nodes.append(build().node)
        parts = {profile.name: as_it_is(profile) for profile in columns}
        for node in nodes:
            own = tuple(parts[name] for name in columns_in(node))
            steps = sum(isinstance(part, Call) for part in walk(node))
            yield Candidate(node, 2 * costs.GUESSED + steps * costs.COLUMN / 2, parts=own, is_law=True)


def _angles(columns: list[Feature]) -> Iterator[Node]:
    """Yield candidate features for the angle between two lines, each given by four columns (x1, y1, x2, y2).

    The eight columns must be next to each other in the table. There are too many other combinations to try, and testing
    one column at a time cannot show which columns form a useful angle.
    """
    for start in range(min(len(columns) - 7, _TRIED_OF_EACH_KIND)):
        for order in ((0, 1, 2, 3, 4, 5, 6, 7), (0, 2, 1, 3, 4, 6, 5, 7), (0, 4, 1, 5, 2, 6, 3, 7)):
            a, b, c, d = (tuple(columns[start + place] for place in order[i : i + 2]) for i in (0, 2, 4, 6))
            with suppress(PlainfeatError):
                yield line(a, b).angle_to(line(c, d)).node  # type: ignore[arg-type]


def _ranks(values: Floats) -> Floats:
    """Return ranks along the last axis, centred and scaled to length 1. Ties are broken by position."""
    ranks = np.argsort(np.argsort(values, axis=-1), axis=-1) - (values.shape[-1] - 1) / 2
    return np.asarray(ranks / np.linalg.norm(ranks, axis=-1, keepdims=True))


def _standardised_ranks(outcome: Floats) -> Floats:
    """Return the outcome's ranks, centred and scaled to length 1. Ties get their average rank."""
    centred = statistics.ranks(outcome) - (len(outcome) + 1) / 2
    return np.asarray(centred / (np.linalg.norm(centred) or 1))


def _most_predictive(values: Floats, outcome: Floats) -> list[int]:
    """Return the indices of the features (the rows of `values`) that predict best, alone or in pairs."""
    ranks, target = _ranks(values), _standardised_ranks(outcome)
    bends = ranks**2 - (ranks**2).mean()
    alone = (ranks @ target) ** 2 + (bends @ target) ** 2 / (bends**2).sum(axis=1)
    chosen = np.argsort(-alone, kind="stable")[:_MOST_ALONE].tolist()
    target = target - ranks[chosen].T @ np.linalg.lstsq(ranks[chosen].T, target)[0]
    together = np.triu(np.abs((ranks * target) @ ranks.T), 1)
    for flat in np.argsort(-together, axis=None)[:MOST_PARTNERS]:
        chosen += map(int, divmod(flat, len(values)))
    return sorted(list(dict.fromkeys([*chosen, *range(len(values))]))[:MOST_PARTNERS])


@cache
def _arrangements(formula: Formula, size: int, columns: int) -> list[tuple[int, ...]]:
    """Return the distinct ways to assign columns to the formula's arguments, as tuples of column indices.

    Two assignments count as one if they give equal or opposite values, such as a - b and b - a.
    """
    probe = np.random.default_rng(0).uniform(1, 2, columns)
    seen: dict[float, tuple[int, ...]] = {}
    for order in permutations(range(columns), size):
        seen.setdefault(round(abs(float(formula(*probe[list(order)]))), 9), order)
    return list(seen.values())


def _best_formulas(values: Floats, features: list[Feature], outcome: Floats) -> Iterator[Callable[[], Feature]]:
    """Find the formulas that correlate best with the outcome's ranks. Yield a function that builds each one.

    A formula's extreme values are pulled toward its median first, so that outliers don't decide the correlation.
    """
    target, scored = _standardised_ranks(outcome), []
    values = values.astype(np.float32)
    for size, formulas in ((2, _SHARE_FORMULAS), *_FORMULAS.items()):
        for formula in formulas if size <= len(values) else ():
            orders = _arrangements(formula, size, len(values))
            results = np.nan_to_num(formula(*values[np.array(orders).T]), posinf=0, neginf=0)
            low, middle, high = np.quantile(results[:, :101], [0.25, 0.5, 0.75], axis=1)[..., None].astype(np.float32)
            results = (results - middle) / np.maximum(high - low, 1e-30)
            results = results / (1.5 + np.abs(results))
            fits = np.nan_to_num(results @ target.astype(np.float32) / results.std(axis=1))
            for index in np.argsort(-np.abs(fits))[:2]:
                scored.append((abs(fits[index]), fits[index] > 0, formula, orders[index]))
    for _, rises, formula, order in sorted(scored, key=lambda entry: -entry[0])[: 2 * _TRIED_OF_EACH_KIND]:
        # If the outcome falls as a - b rises, use b - a instead, so that the outcome rises with the feature.
        swapped = (order[1], order[0], *order[2:])
        if not rises and np.allclose(formula(*values[list(swapped), :9]), -formula(*values[list(order), :9])):
            order = swapped
        yield partial(formula, *(features[index] for index in order))


@cache
def _power_choices(columns: int) -> Floats:
    """Return the exponents of the products to try, one row per product. The row [1, -2, 0] stands for a / b².

    Rows such as [2, -2, 0], whose exponents share a common factor, are left out.
    """
    found = []
    for size in range(2, min(columns, _MOST_FACTORS) + 1):
        most = _MOST_FACTORS + 1 if size == 3 else _MOST_FACTORS
        powers = np.array([p for p in product(_POWERS, repeat=size) if math.gcd(*p) == 1 and sum(map(abs, p)) <= most])
        for places in combinations(range(columns), size):
            found.append(np.zeros((len(powers), columns)))
            found[-1][:, places] = powers
    return np.vstack(found)


def _best_powers(values: Floats, features: list[Feature], outcome: Floats) -> Iterator[Callable[[], Feature]]:
    """Find the products of powers, such as a * b / c², that fit best. Yield a function that builds each one.

    A product's logarithm is a weighted sum of the columns' logarithms, so one covariance matrix scores all products.
    """
    positive = np.flatnonzero((values > 0).all(axis=1))
    if len(positive) < 2:
        return
    logs = np.log(values[positive])
    logs -= logs.mean(axis=1, keepdims=True)
    choices, fits = _power_choices(len(positive)), []
    sizes = np.sqrt(((choices @ (logs @ logs.T)) * choices).sum(axis=1)) + 1e-300
    for target in (outcome, np.log(outcome)) if (outcome > 0).all() else (outcome, _standardised_ranks(outcome)):
        target = target - target.mean()
        fits.append(choices @ (logs @ target) / sizes / np.linalg.norm(target))
    # A more complex product must fit better: each extra factor or power adds a 1% penalty to its unexplained variance.
    misfits = (1 - np.max(fits, axis=0).clip(0, 1) ** 2) * (1 + 0.01 * np.abs(choices).sum(axis=1))
    ranked = choices[np.argsort(misfits)]
    for powers in (*ranked[:_TRIED_OF_EACH_KIND], *ranked[np.abs(ranked).max(axis=1) == 1][:_TRIED_OF_EACH_KIND]):
        # A product and its inverse, such as a / b and b / a, fit equally well in logarithms. Take the version that is
        # linearly related to the outcome. If neither is, take the version with more factors in the numerator.
        straightness = [abs(np.corrcoef(np.exp(sign * powers @ logs), outcome)[0, 1]) for sign in (1, -1)]
        is_upright = straightness[0] >= straightness[1] if max(straightness) > _STRAIGHT else np.sign(powers).sum() >= 0
        is_upright = (is_upright and (powers > 0).any()) or (powers >= 0).all()
        signed = zip(positive, powers if is_upright else -powers, strict=True)
        yield partial(_product_of, [(features[index], int(power)) for index, power in signed])


def _product_of(powers: list[tuple[Feature, int]]) -> Feature:
    def raised(sign: int) -> list[Feature]:
        return [part ** abs(power) if abs(power) > 1 else part for part, power in powers if power * sign > 0]

    above, below = reduce(mul, raised(1)), raised(-1)
    if len(below) > 1:
        return above / reduce(mul, below).described(f"The product of {listed([phrase(part.node) for part in below])}")
    return above / below[0] if below else above
