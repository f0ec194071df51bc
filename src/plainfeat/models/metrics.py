"""Metrics, with confidence intervals from a cluster bootstrap over entities or blocks of time, and cumulative gains.

Each metric takes a matrix of weights with a row for each bootstrap sample, so that all samples are scored at once.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from plainfeat.models.bases import Floats, Indices
from plainfeat.models.outcomes import TaskName
from plainfeat.models.question import Family

# The number of bootstrap samples is `_MOST_CELLS` divided by the number of rows, to limit memory. It is then clipped to
# lie between `_FEWEST_RESAMPLES` and `_RESAMPLES`.
_RESAMPLES, _FEWEST_RESAMPLES, _MOST_CELLS = 200, 40, 4_000_000
# Rows are grouped by the deciles of their predictions, to measure calibration and to calibrate intervals.
DECILES = 10
# The Tweedie power is halfway between Poisson (1) and gamma (2). This is usual for amounts that are mostly 0.
TWEEDIE_POWER = 1.5
# A cumulative gains table reports on these fractions of the rows, ranked by prediction: the top 1%, the top 5%, etc.
SHARES = (0.01, 0.05, *(tenths / 10 for tenths in range(1, 11)))


@dataclass(frozen=True)
class Score:
    """A metric's value with its 95% confidence interval. All three are None if the metric is undefined."""

    value: float | None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, repr=False)
class Evaluation(Mapping[str, float]):
    """A read-only mapping from each metric's name to its value. `scores` also has the confidence intervals."""

    rows: int
    scores: dict[str, Score]

    def __getitem__(self, metric: str) -> float:
        value = self.scores[metric].value
        return float("nan") if value is None else value

    def __iter__(self) -> Iterator[str]:
        return iter(self.scores)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        lines = [f"{METRICS[name].label} {score_words(name, score)}" for name, score in self.scores.items()]
        return "\n  ".join([f"On {self.rows:,} rows:", *lines])


def _mean(values: Floats, weights: Floats) -> Floats:
    return np.asarray(weights @ values / weights.sum(axis=1))


def _r2(outcomes: Floats, expected: Floats, weights: Floats) -> Floats:
    centred = outcomes[:, 0] - outcomes.mean()
    variance = _mean(centred**2, weights) - _mean(centred, weights) ** 2
    return 1 - _mean((outcomes - expected)[:, 0] ** 2, weights) / variance


def _mae(outcomes: Floats, expected: Floats, weights: Floats) -> Floats:
    return _mean(np.abs(outcomes - expected)[:, 0], weights)


def _bias(outcomes: Floats, expected: Floats, weights: Floats) -> Floats:
    return _mean((expected - outcomes)[:, 0], weights)


def _poisson_deviance(outcomes: Floats, expected: Floats, weights: Floats) -> Floats:
    actual, rate = outcomes[:, 0], expected[:, 0]
    return _mean(2 * (actual * np.log(np.where(actual > 0, actual, rate) / rate) - actual + rate), weights)


def _tweedie_deviance(outcomes: Floats, expected: Floats, weights: Floats) -> Floats:
    actual, rate, one, two = outcomes[:, 0], expected[:, 0], 1 - TWEEDIE_POWER, 2 - TWEEDIE_POWER
    return _mean(2 * (actual**two / (one * two) - actual * rate**one / one + rate**two / two), weights)


def _balance(outcomes: Floats, expected: Floats, weights: Floats) -> Floats:
    return _mean(expected[:, 0], weights) / _mean(outcomes[:, 0], weights)


def _ranked_weights(outcome: Floats, chance: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the positive rows' and negative rows' total weights at each distinct probability, highest first."""
    ranks = np.unique(-chance, return_inverse=True)[1]
    yes = np.array([np.bincount(ranks, sample * outcome) for sample in weights], np.float64)
    no = np.array([np.bincount(ranks, sample * (1 - outcome)) for sample in weights], np.float64)
    return yes, no


def _class_auc(outcome: Floats, chance: Floats, weights: Floats) -> Floats:
    yes, no = _ranked_weights(outcome, chance, weights)
    return np.asarray((no * (yes.cumsum(axis=1) - yes / 2)).sum(axis=1) / (yes.sum(axis=1) * no.sum(axis=1)))


def _class_precision(outcome: Floats, chance: Floats, weights: Floats) -> Floats:
    yes, no = _ranked_weights(outcome, chance, weights)
    precision = yes.cumsum(axis=1) / np.maximum((yes + no).cumsum(axis=1), 1e-300)
    return np.asarray((yes * precision).sum(axis=1) / yes.sum(axis=1))


def _class_calibration(outcome: Floats, chance: Floats, weights: Floats) -> Floats:
    """Return the expected calibration error: the mean gap between predicted and actual rates, by decile."""
    edges = np.quantile(chance, np.linspace(0, 1, DECILES + 1)[1:-1])
    gaps = np.eye(DECILES)[np.searchsorted(edges, chance)] * (chance - outcome)[:, None]
    return np.asarray(np.abs(weights @ gaps).sum(axis=1) / weights.sum(axis=1))


def _over_classes(metric: Callable[[Floats, Floats, Floats], Floats]) -> Callable[[Floats, Floats, Floats], Floats]:
    """Return a metric that scores each class against the rest, and averages over the classes that occur."""

    def averaged(outcomes: Floats, expected: Floats, weights: Floats) -> Floats:
        each = np.array([metric(outcomes[:, k], expected[:, k], weights) for k in range(outcomes.shape[1])])
        return np.asarray(np.nansum(each, axis=0) / np.isfinite(each).sum(axis=0))

    return averaged


def _log_loss(outcomes: Floats, expected: Floats, weights: Floats) -> Floats:
    if outcomes.shape[1] == 1:
        outcomes, expected = np.hstack([outcomes, 1 - outcomes]), np.hstack([expected, 1 - expected])
    return _mean(-np.log(np.maximum((outcomes * expected).sum(axis=1), 1e-15)), weights)


def _accuracy(outcomes: Floats, expected: Floats, weights: Floats) -> Floats:
    if outcomes.shape[1] == 1:
        return _mean(((expected[:, 0] > 0.5) == outcomes[:, 0]).astype(np.float64), weights)
    return _mean(outcomes[np.arange(len(outcomes)), expected.argmax(axis=1)], weights)


@dataclass(frozen=True)
class Metric:
    """How to compute and display one metric.

    - `direction`: 1 if higher is better, -1 if lower is better, and 0 if the metric can't be used to choose a model.
    - `digits`: the number of significant digits to display. It is set for metrics, such as a deviance, whose size
      varies widely between data sets.
    """

    label: str
    direction: int
    compute: Callable[[Floats, Floats, Floats], Floats]
    in_target_units: bool = False
    sums_absolute_gaps: bool = False
    digits: int | None = None


METRICS = {
    "r2": Metric("R²", 1, _r2),
    "mae": Metric("Average error", -1, _mae, in_target_units=True),
    "bias": Metric("Bias", 0, _bias, in_target_units=True),
    "poisson_deviance": Metric("Poisson deviance", -1, _poisson_deviance, digits=4),
    "tweedie_deviance": Metric("Tweedie deviance", -1, _tweedie_deviance, digits=4),
    "balance": Metric("Balance", 0, _balance),
    "auc": Metric("AUC", 1, _over_classes(_class_auc)),
    "average_precision": Metric("Average precision", 1, _over_classes(_class_precision)),
    "log_loss": Metric("Log loss", -1, _log_loss),
    "calibration": Metric("Calibration error", 0, _over_classes(_class_calibration), sums_absolute_gaps=True),
    "accuracy": Metric("Accuracy", 1, _accuracy),
}
_CLASS_METRICS = ("auc", "average_precision", "log_loss", "calibration", "accuracy")
FAMILY_OF_METRIC: dict[str, Family] = {"poisson_deviance": "poisson", "tweedie_deviance": "tweedie"}


def metrics_for(task: TaskName, family: Family | None) -> tuple[str, ...]:
    """Return the names of the metrics that suit a task, with the default first."""
    if family is not None:
        return *sorted(FAMILY_OF_METRIC, key=lambda name: FAMILY_OF_METRIC[name] != family), "balance"
    return ("r2", "mae", "bias") if task == "regression" else _CLASS_METRICS


def measure(metric: str, outcomes: Floats, expected: Floats, weights: Floats) -> float:
    """Return one metric's value, or NaN where it is undefined."""
    with np.errstate(all="ignore"):
        value = float(METRICS[metric].compute(outcomes, expected, weights[None, :])[0])
    return value if np.isfinite(value) else float("nan")


def bootstrap_weights(weights: Floats, entities: Indices) -> Floats:
    """Return the rows' weights in each sample of a Poisson bootstrap. An entity's rows are drawn together."""
    entities = np.unique(entities, return_inverse=True)[1]
    count = int(np.clip(_MOST_CELLS // len(weights), _FEWEST_RESAMPLES, _RESAMPLES))
    return np.asarray(_draws(count, int(entities.max()) + 1).take(entities, axis=1) * weights)


@lru_cache(maxsize=1)
def _draws(resamples: int, entities: int) -> np.ndarray:
    """Return how often each entity is drawn in each bootstrap sample. A model and its baselines share the draws."""
    return np.random.default_rng(0).poisson(1.0, (resamples, entities)).astype(np.uint8)


def evaluate(
    metrics: tuple[str, ...],
    with_intervals: tuple[str, ...],
    outcomes: Floats,
    expected: Floats,
    weights: Floats,
    entities: Indices,
) -> Evaluation:
    """Compute each of `metrics`, with a bootstrap interval for those that are also in `with_intervals`."""
    resamples, scores = bootstrap_weights(weights, entities), {}
    for name in metrics:
        value, metric = measure(name, outcomes, expected, weights), METRICS[name]
        with np.errstate(all="ignore"):
            resampled = metric.compute(outcomes, expected, resamples) if name in with_intervals else np.zeros(0)
        if metric.sums_absolute_gaps and len(resampled := resampled[np.isfinite(resampled)]):
            # Resampling adds noise, and noise makes a sum of absolute differences (such as the calibration error) too
            # large on average. So shift the bootstrap scores until their median equals `value`, the score on the real
            # rows.
            resampled = np.maximum(resampled - np.median(resampled) + value, 0)
        scores[name] = _with_interval(value, resampled)
    return Evaluation(len(weights), scores)


def paired_difference(
    metric: str, outcomes: Floats, ours: Floats, theirs: Floats, weights: Floats, entities: Indices
) -> tuple[float | None, float | None, Score]:
    """Return the metric for `ours`, the metric for `theirs`, and their difference with a confidence interval."""
    own, other = (measure(metric, outcomes, expected, weights) for expected in (ours, theirs))
    compute, resamples = METRICS[metric].compute, bootstrap_weights(weights, entities)
    with np.errstate(all="ignore"):
        differences = compute(outcomes, ours, resamples) - compute(outcomes, theirs, resamples)
    return None if np.isnan(own) else own, None if np.isnan(other) else other, _with_interval(own - other, differences)


def _with_interval(value: float, resampled: Floats) -> Score:
    """Return `value` with its 95% bootstrap percentile interval, widened if necessary to contain `value`."""
    if np.isnan(value) or not np.isfinite(resampled).any():
        return Score(None if np.isnan(value) else value)
    low, high = np.quantile(resampled[np.isfinite(resampled)], [0.025, 0.975])
    return Score(value, min(float(low), value), max(float(high), value))


def number_words(value: float, digits: int = 3) -> str:
    """Write a number to `digits` significant digits. Only a tiny or huge one gets an exponent.

    >>> number_words(1234567.8), number_words(5.0213), number_words(0.000123456), number_words(0)
    ('1,230,000', '5.02', '0.000123', '0')
    """
    if value == 0 or not 1e-6 <= abs(value) < 1e15:
        return f"{value + 0:.{digits}g}"
    places = digits - 1 - int(np.floor(np.log10(abs(value))))
    return f"{round(value, places):,.{max(places, 0)}f}"


def metric_words(metric: str, value: float) -> str:
    digits = 3 if METRICS[metric].in_target_units else METRICS[metric].digits
    return number_words(value, digits) if digits else f"{round(value, 3) + 0:.3f}"


def score_words(metric: str, score: Score) -> str:
    if score.value is None:
        return "undefined"
    if score.low is None or score.high is None:
        return metric_words(metric, score.value)
    value, low, high = (metric_words(metric, number) for number in (score.value, score.low, score.high))
    return f"{value} ({low} to {high})"


@dataclass(frozen=True)
class GainLine:
    """One row of a gains table. It describes the top `share_of_rows` of the rows, ranked by prediction.

    - `share_of_rows`: the fraction of the total row weight that these top rows have.
    - `threshold`: the lowest prediction among the top rows.
    - `rate`: their average outcome.
    - `lift`: `rate` divided by the average outcome of all rows.
    - `share_of_total`: the top rows' fraction of the sum of all outcomes.

    `lift` and `share_of_total` are None if the sum of all outcomes is 0 or less.
    """

    share_of_rows: float
    rows: int
    threshold: float
    rate: float
    lift: float | None
    share_of_total: float | None


def gains_of(outcomes: Floats, expected: Floats, weights: Floats) -> tuple[GainLine, ...]:
    """Return a cumulative gains table, with one entry for each top fraction of the rows in `SHARES`.

    Outcomes are averaged over rows with equal predictions, so the order of the rows doesn't matter.
    """
    predictions, ranks = np.unique(-expected, return_inverse=True)
    reached, held, rows = (
        np.concatenate([[0], np.cumsum(np.bincount(ranks, each))])
        for each in (weights, weights * outcomes, np.ones(len(ranks)))
    )
    lines = []
    for share in SHARES:
        weight = share * reached[-1]
        own = float(np.interp(weight, reached, held))
        part = own / float(held[-1]) if held[-1] > 0 else None
        lowest = -float(predictions[np.searchsorted(reached[1:], weight * (1 - 1e-12))])
        count = round(float(np.interp(weight, reached, rows)))
        lines.append(GainLine(share, count, lowest, own / float(weight), None if part is None else part / share, part))
    return tuple(lines)
