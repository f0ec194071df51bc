"""Detects drift, by comparing feature values and accuracy on new rows with statistics saved in training."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from plainfeat.checks.changes import Change, ChangeKind, Scores, Shares, factor_of, factor_words
from plainfeat.checks.distributions import (
    LevelDistribution,
    LogMagnitude,
    NumberDistribution,
    UsualShare,
    inverse_size,
    present,
    rounded,
    shown_share,
    shown_shares,
)
from plainfeat.checks.inputs.reads import FeatureInputs
from plainfeat.checks.statistics import FeatureStatistics, FitStatistics, Observed, observe, values_at
from plainfeat.definitions.wording.words import listed, value_words
from plainfeat.engine.batch import Batch
from plainfeat.kernels.arrays import Flags
from plainfeat.models.additive import Term
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices, Levels, common_levels
from plainfeat.models.metrics import METRICS, Score, number_words, score_words
from plainfeat.models.scales import Scale
from plainfeat.thresholds import MOST_LISTED, MOST_NAMED, NOTABLE_SHARE, SMALL_SHARE

# The smallest drop in a metric such as AUC that is reported as a loss of accuracy. An error metric such as RMSE must
# instead grow by the fraction `SMALL_SHARE` of its value.
_LEAST_LOSS = 0.02
# This factor widens a 95% confidence interval to about 99%. Only a fall in accuracy is reported, and not a rise, so
# about 1 check in 200 gives a false alarm.
_WIDENING = 1.3
# The value of each metric for a model that ignores the features, and so is no better than guessing.
_CHANCE_SCORES = {"r2": 0.0, "auc": 0.5}
# Unseen categories are reported if their share of the rows rises by this much. The limit is a little below 5%, so that
# a new category with 5% of the rows is still detected despite sampling noise.
_LEAST_UNSEEN = 0.04
# A change of scale (such as dollars to cents) is reported only if the values change by more than these factors. The
# second factor is for a feature that grows over time, such as an all-time count, for which doubling is normal.
_LEAST_FACTOR, _LEAST_FACTOR_IF_GROWING = 1.5, 30.0
# Even a small drift in a feature is reported if it is statistically significant and changes the predictions enough. The
# mean of the model's linear predictor must move by at least this many standard deviations of the linear predictor.
_LEAST_IMPACT = 0.05


def _score_change(term: Term, values: pl.Series) -> float:
    """Return how far a feature's new values move the model's mean linear predictor.

    With several classes, return the largest move.
    """
    changes = term.contributions(values).mean(axis=0) - term.average_effects
    return float(changes[np.abs(changes).argmax()])


def _impact_words(change: float, scale: Scale) -> str:
    factor = factor_of(change)
    size = f"{number_words(factor, 2)}-fold" if factor >= 2 else f"by {number_words(100 * abs(factor - 1), 2)}%"
    if scale is Scale.CLASSES:
        return f"On average that moves the weight of a class {size}."
    subject = "odds" if scale is Scale.ODDS else "prediction"
    size = f"by {number_words(abs(change))}" if scale is Scale.ADDS else size
    return f"On average that {'raises' if change > 0 else 'lowers'} the {subject} {size}."


@dataclass(frozen=True)
class FeatureDrift:
    """Compares one feature's new values with `reference`, its statistics from training.

    - `fitted_rows`, `rows`: the effective sample sizes of the training data and of the new data.
    - `impact`: a sentence that says how far the new values move the predictions, or None if the move is very small.
    """

    name: str
    reference: FeatureStatistics
    seen: Observed
    fitted_rows: float
    rows: float
    impact: str | None

    def changes(self) -> Iterator[Change]:
        reference, seen = self.reference, self.seen
        is_fewer_by_design = reference.grows and seen.is_missing.mean() < reference.missing.share
        if not is_fewer_by_design and self._has_moved(reference.missing, seen.is_missing, SMALL_SHARE):
            words = f"Missing in {self._against(seen.is_missing.sum(), reference.missing.share)}"
            yield self._change("missing", words, _either(("missing", "present"), reference.missing, seen.is_missing))
        if reference.unseen and seen.is_unseen is not None and seen.labels is not None and not reference.grows:
            yield from self._of_unseen(reference.unseen, seen.is_unseen, seen.labels)
        if reference.bands and seen.numbers is not None and len(numbers := present(seen.numbers)) >= FEWEST_ROWS:
            yield from self._of_numbers(reference.bands, numbers)
        if reference.mix and seen.levels and seen.slots is not None and not reference.grows:
            yield from self._of_levels(reference.mix, seen.levels, reference.mix.counts(seen.slots))

    def spread(self) -> Shares | None:
        """Return a bar chart of the new and the training values of the feature, even if it has not drifted."""
        reference, seen = self.reference, self.seen
        if reference.bands and seen.numbers is not None:
            return self._of_all_rows(_band_shares(reference.bands, present(seen.numbers)))
        if reference.mix and seen.levels and seen.slots is not None:
            return self._of_all_rows(_level_shares(reference.mix, seen.levels, reference.mix.counts(seen.slots)))
        return None

    def _of_unseen(self, usual: UsualShare, is_unseen: Flags, labels: pl.Series) -> Iterator[Change]:
        if is_unseen.mean() > usual.share and self._has_moved(usual, is_unseen, _LEAST_UNSEEN):
            named = [value_words(level) for level in common_levels(labels.filter(is_unseen), MOST_NAMED).levels]
            subject = "A category that the model doesn't know" + (f", such as {listed(named)}," if named else "")
            words = f"{subject} is in {self._against(is_unseen.sum(), usual.share)}"
            yield self._change("unseen", words, _either(("unknown to the model", "any other"), usual, is_unseen))

    def _of_numbers(self, bands: NumberDistribution, numbers: Floats) -> Iterator[Change]:
        (fitted_rows, rows), grows = self._present_rows(len(numbers)), self.reference.grows
        distance = bands.distance(numbers, inverse := inverse_size(fitted_rows, rows))
        if bands.size and (size := LogMagnitude.of(numbers)):
            least = math.log(_LEAST_FACTOR_IF_GROWING if grows else _LEAST_FACTOR)
            if bands.size.distance(size, fitted_rows, rows).is_significant(least, bands.size.period_variation):
                factor = factor_of(size.log_mean - bands.size.log_mean)
                # If dividing by `factor` restores the training distribution, the drift is a change of scale.
                undone = (numbers / factor).round() if bands.is_whole else numbers / factor
                if grows or not bands.distance(undone, inverse).is_significant(
                    distance.size / 8, bands.period_variation
                ):
                    yield self._change("scale", f"Values are about {factor_words(factor)} at fit.", self.spread())
                    return
        if not grows and distance.is_significant(self._least(NOTABLE_SHARE), bands.period_variation):
            # The message quotes the bin edge at which the new and the training cumulative distributions differ most.
            at = int(np.abs(np.cumsum(bands.counts(numbers) / len(numbers) - bands.shares)[:-1]).argmax())
            is_whole = bands.is_whole and (numbers == numbers.round()).all()
            edge = _edge_words(math.floor(bands.edges[at]) if is_whole else bands.edges[at] - bands.step / 2)
            usual = max(1 - sum(bands.shares[: at + 1]), 0) * (1 - self.reference.missing.share)
            now = self._rows_words((numbers > bands.edges[at]).sum())
            words = f"Values have shifted: {now} are above {edge}, against {usual:.0%} at fit."
            yield self._change("shift", words, self.spread())

    def _of_levels(self, mix: LevelDistribution, levels: Levels, counts: Indices) -> Iterator[Change]:
        if counts.sum() < FEWEST_ROWS:
            return
        distance = mix.distance(counts, inverse_size(*self._present_rows(counts.sum())))
        if distance.is_significant(self._least(NOTABLE_SHARE), mix.period_variation):
            most = int(np.abs(counts / counts.sum() - mix.shares).argmax())
            known = 1 - self.reference.missing.share - (self.reference.unseen.share if self.reference.unseen else 0)
            level, shares = value_words(levels.levels[most]), self._against(counts[most], mix.shares[most] * known)
            yield self._change("shift", f"The mix has shifted: {level} is in {shares}", self.spread())

    def _present_rows(self, count: int) -> tuple[float, float]:
        return self.fitted_rows * (1 - self.reference.missing.share), self.rows * count / len(self.seen.is_missing)

    def _has_moved(self, usual: UsualShare, flags: Flags, least: float) -> bool:
        distance = usual.distance(float(flags.mean()), self.fitted_rows, self.rows)
        return distance.is_significant(self._least(least), usual.period_variation)

    def _rows_words(self, count: int) -> str:
        share = count / len(self.seen.is_missing)
        return f"fewer than {FEWEST_ROWS} rows" if 0 < count < FEWEST_ROWS else f"{share:.0%} of rows"

    def _against(self, count: int, usual: float) -> str:
        return f"{self._rows_words(count)}, against {f'{usual:.0%}' if usual >= 0.005 else 'hardly any'} at fit."

    def _change(self, kind: ChangeKind, sentence: str, chart: Shares | None) -> Change:
        return Change(kind, self.name, (self.name,), f"{sentence} {self.impact}" if self.impact else sentence, chart)

    def _least(self, usually: float) -> float:
        return 0.0 if self.impact else usually

    def _of_all_rows(self, shares: Shares) -> Shares:
        """Rescale `shares` to be shares of all rows, and add bars for missing values and unseen categories."""
        reference, seen = self.reference, self.seen
        others = {"missing": (reference.missing.share, seen.is_missing)}
        if reference.unseen and seen.is_unseen is not None and not reference.bands:
            others["unknown to the model"] = (reference.unseen.share, seen.is_unseen)
        usual, flags = zip(*others.values(), strict=True)
        now = [shown_share(each) for each in flags]
        left = 1 - sum(usual), 1 - sum(float(each.mean()) for each in flags)
        bars = [(label, a * left[0], b * left[1]) for label, a, b in zip(*astuple(shares), strict=True)]
        bars += [bar for bar in zip(others, usual, now, strict=True) if any(bar[1:])]
        return Shares(*zip(*bars, strict=True)) if bars else shares


def _edge_words(value: float) -> str:
    return value_words(rounded(value, 12) + 0)


def _either(labels: tuple[str, str], usual: UsualShare, flags: Flags) -> Shares:
    return Shares(labels, (usual.share, 1 - usual.share), (shown_share(flags), shown_share(~flags)))


def _level_shares(mix: LevelDistribution, levels: Levels, counts: Indices) -> Shares:
    """Return a bar chart of category shares, in training and now. It shows the categories that changed most."""
    now = shown_shares(counts)
    shown = np.sort(np.argsort(-np.abs(now - mix.shares), kind="stable")[:MOST_LISTED])
    labels = tuple(value_words(levels.levels[slot]) for slot in shown)
    return Shares(labels, tuple(mix.shares[slot] for slot in shown), tuple(now[shown].tolist()))


def _band_shares(bands: NumberDistribution, numbers: Floats) -> Shares:
    step = max(bands.step, 1.0) if bands.is_whole and (numbers == numbers.round()).all() else bands.step

    def label(low: float | None, high: float | None) -> str:
        first = None if low is None else _edge_words(np.ceil(low / step) * step)
        last = None if high is None else _edge_words(np.floor(high / step) * step)
        if first is None or last is None:
            return f"{first} or more" if first else f"up to {last}" if last else "any value"
        return first if first == last else f"{first} to {last}"

    every = zip(pairwise([None, *bands.edges, None]), bands.shares, shown_shares(bands.counts(numbers)), strict=True)
    shown = [(label(*ends), usual, float(now)) for ends, usual, now in every if usual or now]
    return Shares(*(tuple(each[part] for each in shown) for part in range(3)))  # type: ignore[arg-type]


def feature_drifts(
    batch: Batch, places: Indices, rows: int, readers: FeatureInputs, usual: FitStatistics
) -> list[FeatureDrift]:
    """Return each feature's drift, starting with the drift that moves the predictions most.

    Only the rows of `batch` at the indices `places` are used. `rows` is their effective sample size.
    """
    model, values = readers.model, values_at(batch, readers.nodes, places)
    changes = {term.feature: _score_change(term, values[term.feature]) for term in model.terms}
    least = _LEAST_IMPACT * (math.sqrt(float(np.max(sum(term.variances for term in model.terms)))) or 1)
    impacts = {name: _impact_words(change, model.scale) for name, change in changes.items() if abs(change) >= least}
    seen = observe(batch, readers, values, places)
    names = sorted(seen, key=lambda name: -abs(changes[name]))
    return [FeatureDrift(name, usual.features[name], seen[name], usual.rows, rows, impacts.get(name)) for name in names]


def loss_of_accuracy(metric: str, usual: Score, now: Score, causes: Sequence[Change]) -> Change | None:
    """Return a `Change` if the score on new data (`now`) is significantly worse than on the holdout (`usual`).

    `causes` lists the other changes in the data, with the most important first.
    """
    if usual.value is None or now.value is None:
        return None
    rule = METRICS[metric]
    half_widths = [abs((score.high or 0) - (score.low or 0)) / 2 for score in (usual, now)]
    least = _LEAST_LOSS if rule.direction > 0 else SMALL_SHARE * abs(usual.value)
    if rule.direction * (usual.value - now.value) <= max(least, _WIDENING * math.hypot(*half_widths)):
        return None
    at_fit = f"{score_words(metric, usual)} on held-out rows at fit"
    if (by_chance := _CHANCE_SCORES.get(metric)) is None or not now.value <= by_chance < usual.value:
        sentence = f"{rule.label} is {score_words(metric, now)}, against {at_fit}."
        return Change("accuracy", metric, (), sentence, Scores(rule.label, usual, now))
    why = f"The likely cause is the change in {causes[0].subject}." if causes else "No input has changed."
    sentence = f"The model no longer works: it does no better than a guess. {rule.label} was {at_fit}. {why}"
    return Change("accuracy", metric, (), sentence, Scores(rule.label, usual, now) if now.value > -1 else None)
