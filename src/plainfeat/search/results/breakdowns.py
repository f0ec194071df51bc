"""Scores predictions in each group of rows, such as each region, and finds the groups in which they are biased."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from plainfeat.inference.problem import Problem
from plainfeat.models.bases import Floats, Indices
from plainfeat.models.fairness import FALSE_ALARMS, bias_p_values
from plainfeat.models.metrics import Score, evaluate
from plainfeat.models.segments import POOLED, Segments, segments_of
from plainfeat.search.results.findings import Breakdown, Segment
from plainfeat.thresholds import Z_95

# To look for biased predictions, the rows are split by a column's values into at most `MOST_SEGMENTS` groups. At most
# `_MOST_BIASED` biased groups are reported.
MOST_SEGMENTS, _MOST_BIASED = 30, 5


@dataclass(frozen=True)
class Predictions:
    """The predicted values or probabilities (`expected`) for the given `rows` of the problem.

    If the problem has an exposure, such as years insured, the predictions are rates per unit of exposure.
    """

    problem: Problem
    rows: Indices
    expected: Floats

    def segments(self, column: pl.Series, most: int | None = MOST_SEGMENTS) -> Segments:
        return segments_of(column, self.problem.cases[self.rows], most)

    def breakdown(self, name: str, segments: Segments, metrics: tuple[str, ...]) -> Breakdown:
        scored = (self.scored(label, segments.codes == code, metrics) for code, label in enumerate(segments.labels))
        return Breakdown(name, tuple(scored))

    def scored(self, label: str, is_in: np.ndarray, metrics: tuple[str, ...]) -> Segment:
        rows, expected = self.rows[is_in], self.expected[is_in]
        outcomes, weights = self.problem.outcomes[rows], self.problem.weights[rows]
        predicted, actual = (np.average(each, axis=0, weights=weights) for each in (expected, outcomes))
        worst, groups = [np.abs(predicted - actual).argmax()], self.problem.bootstrap_clusters(rows)
        gap = evaluate(("bias",), ("bias",), outcomes[:, worst], expected[:, worst], weights, groups).scores["bias"]
        if self.problem.task.name != "regression" and gap.value is not None:
            # For a rare outcome the bootstrap interval is too narrow, so widen it to at least the binomial interval.
            chances = expected[:, worst[0]]
            reach = Z_95 * float(np.sqrt(weights**2 @ (chances * (1 - chances))) / weights.sum())
            ends = [end for end in (gap.low, gap.high) if end is not None]
            low, high = min([gap.value - reach, *ends]), max([gap.value + reach, *ends])
            # Clip the interval of the gap (predicted minus actual), because the actual rate must lie between 0 and 1.
            gap = Score(gap.value, max(low, float(predicted[worst[0]]) - 1), min(high, float(predicted[worst[0]])))
        evaluation = evaluate(metrics, metrics, outcomes, expected, weights, groups)
        return Segment(label, tuple(predicted.tolist()), tuple(actual.tolist()), gap, evaluation)

    def biased(self, columns: Mapping[str, pl.Series], metric: str) -> tuple[tuple[Breakdown, ...], int]:
        """Return the groups of rows with significantly biased predictions, and the number of groups tested.

        Each of `columns` splits the rows into groups. Only the most significant group of each column is returned.
        """
        problem, rows = self.problem, self.rows
        sample = problem.outcomes[rows], self.expected, problem.weights[rows], problem.bootstrap_clusters(rows)
        worst, examined = [], 0
        for name, column in columns.items():
            segments = self.segments(column)
            if len(segments.labels) > 1:
                p_values = bias_p_values(segments.codes, *sample, are_chances=problem.task.name != "regression")
                p_values[np.array(segments.labels) == POOLED] = 1
                examined += len(p_values)
                worst.append((p_values.min(), name, int(p_values.argmin()), segments))
        clear = sorted(each for each in worst if each[0] * examined < FALSE_ALARMS)[:_MOST_BIASED]
        named = (
            Breakdown(name, (self.scored(segments.labels[code], segments.codes == code, (metric,)),))
            for _, name, code, segments in clear
        )
        return tuple(named), examined
