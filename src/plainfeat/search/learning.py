"""Features that use a learned lookup table: target encodings, and values relative to their group's median."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from plainfeat.checks.distributions import rounded
from plainfeat.definitions.builders.expressions import Feature, constant
from plainfeat.definitions.nodes import Call, Described, Lit, Node, rewrite, undescribed
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import value_words
from plainfeat.engine.formulas.categories import as_text
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices, as_numbers
from plainfeat.search.candidates import Candidate, Recipe
from plainfeat.search.validation.folds import INNER_FOLDS, cut_times, forward_splits, random_parts, runs_forward

ADJUSTED = ", other things equal"
AGAINST_GROUP = ", relative to the usual for the same "
_STARTS = ("Usual", "Rate of", "Share of rows with")
# A learned lookup table holds at most this many groups. The most common groups are kept.
_MOST_ENTRIES = 100_000
# Target encoding splits dated rows into about this many periods. A period uses only labels known before it began.
_STRETCHES_OF_TIME = 20
# A multiclass target gets one target encoding for each class. With more classes than this, it gets no target encodings.
_MOST_CLASSES = 4
# The limits of a target encoding's smoothing. The smoothing is the weight of the prior mean, counted in rows.
_SHRINKAGE = (1.0, 300.0)
# A target encoding's prior mean and smoothing depend on each other, so they are estimated in turn, this many times.
_ROUNDS = 3

Entries = dict[str, float]


class WeightedTarget(NamedTuple):
    """The target values that a target encoding averages, and their row weights, which are about 1 on average."""

    values: Floats
    weights: Floats

    @property
    def overall(self) -> float:
        return float(np.average(self.values, weights=self.weights))


def outcome_words(problem: Problem) -> list[str]:
    """Return the start of a target encoding's description, such as "Usual price" (one per class if multiclass)."""
    target, task = phrase(problem.question.target), problem.task
    if task.name == "regression":
        return [f"Usual {target}"]
    if task.name == "binary" and task.is_about_yes:
        return [f"Rate of {target}"]
    classes = [task.positive] if task.name == "binary" else task.classes if len(task.classes) <= _MOST_CLASSES else ()
    return [f"Share of rows with {target} {value_words(level)}" for level in classes]


def to_be_learned(recipe: Recipe, cost: float, parts: tuple[Candidate, ...] = ()) -> Candidate:
    """Return a candidate feature whose lookup tables are empty, and will be learned later.

    A target encoding's `topic` is set to the encoded column. This tells the search that the encoding and the raw column
    measure the same thing.
    """
    node, widest = _node_of(recipe, [[{} for _ in chain] for chain in recipe.chains], None), recipe.chains[0][-1]
    topic = (widest, recipe.measure, recipe.output) if recipe.measure or recipe.output else widest
    return Candidate(node, cost, recipe=recipe, parts=parts, topic=topic)


def recipe_in(node: Node, problem: Problem, *, is_learned: bool) -> Recipe | None:
    """Return the recipe for relearning a supplied feature's lookup tables, or None if it has no learned tables.

    A saved target encoding holds averages of its training labels, so it would leak those labels if it were reused.
    `is_learned` says whether the model file marks the feature as learned. For an unmarked feature, this is inferred
    from the feature's description and values.
    """
    node = _learned_part(node)
    if not (isinstance(node, Described) and (words := node.sentence)):
        return None
    match node.inner:
        case Call("relative_to", (measure, Call("look_up", (group, _, Lit(None))))):
            return Recipe(words, ((group,),), measure) if is_learned or AGAINST_GROUP in words else None
        case Call("truediv", (total, Lit())) | total:
            chains, defaults = zip(*map(_chain_in, _terms_of(total)), strict=True)
    if not (all(chains) and isinstance(defaults[0], float)):
        return None
    named = [output for output, start in enumerate(outcome_words(problem)) if words.startswith(f"{start} ")]
    # If the target was passed as an array, it has no name to look for in the feature's description. Only the first
    # words, such as "Rate of", are then checked.
    is_nameless = "target" in problem.question.unnamed or words.startswith(tuple(f"{s} target " for s in _STARTS))
    if named or is_learned or (is_nameless and words.startswith(_STARTS)):
        outputs = named or np.abs(problem.outcomes.mean(axis=0) - defaults[0]).argsort(kind="stable").tolist()
    else:
        outputs = _outputs_estimated_by(node, problem)
    return Recipe(words.removesuffix(ADJUSTED), chains, None, outputs[0], words.endswith(ADJUSTED)) if outputs else None


def _outputs_estimated_by(node: Node, problem: Problem) -> list[int]:
    """Return the indices of the outcome columns that the feature `node` seems to be a target encoding of.

    A target encoding passes three tests. Its values are unrounded, its mean is near the outcome's mean, and the outcome
    minus the encoding varies less than the outcome does. A hand-written table, or an encoding of another target, fails.
    """
    values = as_numbers(problem.batch().values([node])[0])
    outcomes, values = problem.outcomes[~np.isnan(values)], values[~np.isnan(values)]
    if all(rounded(value, 3) == value for value in np.unique(values)):
        return []
    is_near = np.abs(outcomes.mean(axis=0) - values.mean()) < outcomes.std(axis=0) / 4
    return np.flatnonzero(is_near & ((outcomes - values[:, None]).var(axis=0) < outcomes.var(axis=0))).tolist()


def _learned_part(node: Node) -> Node:
    """Return the part of a feature that may hold a learned lookup table.

    For `number.for_each(group)`, that is `number`. For any other feature, it is the whole feature.
    """
    inner = undescribed(node)
    return inner.arguments[0] if isinstance(inner, Call) and inner.operation.endswith("for_each") else node


def _terms_of(node: Node) -> list[Node]:
    is_total = isinstance(node, Call) and node.operation == "add"
    return [term for part in node.arguments for term in _terms_of(part)] if is_total else [node]  # type: ignore[union-attr]


def _chain_in(node: Node) -> tuple[tuple[Node, ...], object]:
    if isinstance(node, Call) and node.operation == "look_up":
        wider, overall = _chain_in(node.arguments[2])
        return (node.arguments[0], *wider), overall
    return (), getattr(node, "value", None)


def _node_of(recipe: Recipe, tables: list[list[Entries]], overall: float | None) -> Node:
    found: list[Feature] = []
    for chain, entries in zip(recipe.chains, tables, strict=True):
        value = constant(overall)
        for group, table in zip(reversed(chain), reversed(entries), strict=True):
            value = Feature(group).look_up(table, value)
        found.append(value)
    usual = sum(found[1:], found[0]) / len(found) if len(found) > 1 else found[0]
    feature = Feature(recipe.measure).relative_to(usual) if recipe.measure else usual
    return feature.described(recipe.sentence + ADJUSTED if recipe.is_adjusted else recipe.sentence).node


class Learner:
    """Computes the values of candidate features for the labelled `rows`, and learns their lookup tables.

    Target encodings are cross-fitted, so that no row's value uses its own label. The tables are learned from the row
    indices in `source` (by default `rows`), which must be sorted and must include `rows`.
    """

    def __init__(self, problem: Problem, rows: Indices, seed: int, source: Indices | None = None) -> None:
        self._problem, self._seed, self.batch = problem, seed, problem.batch(rows)
        self._source = rows if source is None else source
        is_sample = len(self._source) > len(rows)
        self._own_rows = np.searchsorted(self._source, rows) if is_sample else slice(None)
        self._source_batch = problem.batch(self._source) if is_sample else self.batch
        self._groups: dict[Node, tuple[Indices, list[str]]] = {}
        self._tables: dict[Recipe, Node] = {}
        self._encodings: dict[Recipe, pl.Series] = {}
        self._adjusted: Mapping[Recipe, WeightedTarget] = {}

    def adjusted(self, outcomes: Mapping[Recipe, WeightedTarget]) -> "Learner":
        """Return a copy of this learner in which some target encodings average other values than the labels.

        `outcomes` maps each of those encodings to the values that it should average.
        """
        learner = copy(self)
        learner._adjusted, learner._encodings, learner._tables = outcomes, {}, {}
        return learner

    def values(self, candidates: Sequence[Candidate]) -> list[pl.Series]:
        plain = iter(self.batch.values([self.frozen(c) for c in candidates if not c.is_target_encoding]))
        return [self._out_of_fold(c) if c.is_target_encoding else next(plain) for c in candidates]

    def frozen(self, candidate: Candidate) -> Node:
        """Return the candidate's definition for new rows, with any lookup tables learned from all training rows."""
        if (recipe := candidate.recipe) is None:
            return candidate.node
        if recipe not in self._tables:
            self._tables[recipe] = self._learned(recipe)
        part = _learned_part(candidate.node)
        return rewrite(candidate.node, lambda node: self._tables[recipe] if node == part else node)

    def _learned(self, recipe: Recipe) -> Node:
        if recipe.measure is not None:
            return _node_of(recipe, [[self._medians(recipe.measure, recipe.chains[0][0])]], None)
        outcomes, everyone = self._outcomes(recipe), np.ones(len(self._source), bool)
        tables = [
            list(map(self._entries, chain, self._estimates(chain, outcomes, everyone)[1])) for chain in recipe.chains
        ]
        return _node_of(recipe, tables, rounded(outcomes.overall, 5))

    def _out_of_fold(self, candidate: Candidate) -> pl.Series:
        recipe, node = candidate.recipe, candidate.node
        assert recipe is not None
        if recipe not in self._encodings:
            self._encodings[recipe] = self._cross_fitted(recipe)
        if _learned_part(node) is node:
            return self._encodings[recipe]
        return self.batch.values([node])[0].struct.unnest().with_columns(value=self._encodings[recipe]).to_struct()

    def _outcomes(self, recipe: Recipe) -> WeightedTarget:
        problem, rows = self._problem, self._source
        return self._adjusted.get(recipe) or WeightedTarget(
            problem.outcomes[rows, recipe.output], problem.weights[rows]
        )

    @cached_property
    def _splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The cross-fitting splits. Each has a mask of rows to learn from, and a mask of rows to encode."""
        problem, rows = self._problem, self._source
        if (
            problem.at is not None
            and runs_forward(problem)
            and len(cuts := cut_times(problem.at[rows], np.linspace(0, 1, _STRETCHES_OF_TIME)))
        ):
            at, settled = problem.at[rows], problem.settled[rows]
            return list(zip(*forward_splits(at, settled, np.append(at.min(), cuts)), strict=True))
        parts = random_parts(problem, rows, INNER_FOLDS, self._seed + 1)
        return [(parts != part, parts == part) for part in range(INNER_FOLDS)]

    def _cross_fitted(self, recipe: Recipe) -> pl.Series:
        outcomes, values = self._outcomes(recipe), np.zeros(len(self._source))
        for chain in recipe.chains:
            for training, encoded in self._splits:
                values[encoded] += self._estimates(chain, outcomes, training)[0][encoded]
            values[self._codes(chain[0])[0] == 0] = np.nan
        return pl.Series(values[self._own_rows] / len(recipe.chains), nan_to_null=True)

    def _estimates(
        self, chain: tuple[Node, ...], outcomes: WeightedTarget, training: np.ndarray
    ) -> tuple[Floats, list[Floats]]:
        """Compute a target encoding from the `training` rows, for the nested groupings in `chain`.

        Each group's mean is shrunk towards its parent group's estimate. For example, a street is shrunk towards its
        city. Return every row's encoded value, and each grouping's estimates by group code.
        """
        # All folds use the same overall mean. A rare group's encoding is close to the overall mean. If each fold had
        # its own mean, that encoding would reveal the row's fold.
        estimate, levels, weights = np.full(len(training), outcomes.overall), [], outcomes.weights * training
        for group in reversed(chain):
            codes, labels = self._codes(group)
            residuals = outcomes.values - estimate
            rows, sizes, sums, squares, bases = (
                np.bincount(codes, each, len(labels) + 1).astype(np.float64, copy=False)
                for each in (training, weights, weights * residuals, weights * residuals**2, weights * estimate)
            )
            # A group needs `FEWEST_ROWS` training rows. For data without dates, two are enough: `_codes` has already
            # required `FEWEST_ROWS` rows for each group, counted over all the folds.
            is_kept = rows >= (2 if self._problem.at is None else FEWEST_ROWS)
            is_kept[[0, -1]] = False
            values = np.full(len(rows), np.nan)
            if is_kept.any():
                sizes, sums = sizes[is_kept], sums[is_kept]
                variances = np.maximum(squares[is_kept] - sums**2 / sizes, 0) / (rows[is_kept] - 1)
                values[is_kept] = bases[is_kept] / sizes + _random_effects(sums / sizes, sizes, variances)
                # For classification the encoding is a rate. Adjusting for other features could push it above 1.
                values = values if self._problem.task.name == "regression" else np.minimum(values, 1)
            estimate = np.where(is_kept[codes], values[codes], estimate)
            levels.append(values)
        return estimate, levels[::-1]

    def _medians(self, measure: Node, group: Node) -> Entries:
        codes, labels = self._codes(group)
        frame = pl.DataFrame({"code": codes, "value": as_numbers(self._source_batch.values([measure])[0])}).drop_nans()
        common = frame.group_by("code").agg(pl.median("value"), pl.len()).filter(pl.col("len") >= FEWEST_ROWS)
        values = np.full(len(labels) + 1, np.nan)
        values[common["code"].to_numpy()] = common["value"].to_numpy()
        return self._entries(group, values)

    def _entries(self, group: Node, values: Floats) -> Entries:
        pairs = zip(self._codes(group)[1][1:], values[1:-1].tolist(), strict=True)
        return {label: rounded(value, 5) for label, value in pairs if value == value}

    def _codes(self, group: Node) -> tuple[Indices, list[str]]:
        """Return an integer code for each training row's group, and the list of the codes' labels.

        Code 0 means missing. All rare groups share one code, `len(labels)`, which has no label in the list.
        """
        if group not in self._groups:
            labels = as_text(self._source_batch.values([group])[0]).alias("label")
            counts = labels.to_frame().with_columns(rows=self._problem.cases[self._source]).drop_nulls()
            counts = counts.group_by("label").agg(pl.sum("rows")).filter(pl.col("rows") >= FEWEST_ROWS)
            common = counts.sort("rows", "label", descending=[True, False])["label"].head(_MOST_ENTRIES)
            places = pl.int_range(1, len(common) + 1, eager=True)
            codes = labels.replace_strict(common, places, default=len(common) + 1, return_dtype=pl.Int64)
            self._groups[group] = np.where(labels.is_null().to_numpy(), 0, codes.to_numpy()), ["", *common]
        return self._groups[group]


def _random_effects(means: Floats, sizes: Floats, variances: Floats) -> Floats:
    """Return each group's mean, shrunk toward the mean of the groups, as in an empirical Bayes random-effects model."""
    shares = sizes
    for _ in range(_ROUNDS):
        centre, within = (np.average(each, weights=shares) for each in (means, variances))
        between = np.average((means - centre) ** 2 - variances / sizes, weights=shares)
        shrinkage = np.clip(within / max(between, 1e-12 * within, 1e-300), *_SHRINKAGE)
        shares = sizes / (sizes + shrinkage)
    return np.asarray(centre + shares * (means - centre))
