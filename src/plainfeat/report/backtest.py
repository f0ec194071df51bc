"""The results of a backtest."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from plainfeat.errors import printable
from plainfeat.models.metrics import METRICS, Score, score_words
from plainfeat.search.results.findings import Breakdown, Segment


@dataclass(frozen=True)
class ComparisonLine:
    metric: str
    ours: float | None
    theirs: float | None
    difference: Score


@dataclass(frozen=True)
class Comparison:
    """The model's metrics, compared with those of another model or a column of predictions. `other` is its name."""

    other: str
    rows: int
    lines: tuple[ComparisonLine, ...]
    notes: tuple[str, ...]

    def to_frame(self) -> pl.DataFrame:
        numbers = dict.fromkeys(("ours", "theirs", "difference", "low", "high"), pl.Float64)
        lines = [(line.metric, line.ours, line.theirs, *vars(line.difference).values()) for line in self.lines]
        return pl.DataFrame(lines, schema={"metric": pl.String, **numbers}, orient="row")


@dataclass(frozen=True)
class BacktestPeriod:
    """The out-of-sample results for one backtest period or cross-validation fold.

    `trained_until` is when the last training label became known. For a fold, `start` and `trained_until` are None.
    """

    start: Any
    trained_until: Any
    trained_rows: int
    scored: Segment
    naive_label: str
    naive: Score


@dataclass(frozen=True)
class Recurrence:
    """How often a feature was chosen again when the search was repeated for each backtest period.

    `same` counts the periods that chose exactly this feature. `same_or_twin` also counts very similar features.
    """

    name: str
    sentence: str
    same: int
    same_or_twin: int
    is_users: bool


@dataclass(frozen=True, repr=False)
class Backtest:
    """The result of `backtest`. It can be passed to `report` to include it in the HTML page.

    `segments` and `comparison` are computed over all the periods together.
    """

    metric: str
    periods: tuple[BacktestPeriod, ...]
    recurrences: tuple[Recurrence, ...]
    segments: tuple[Breakdown, ...]
    comparison: Comparison | None
    as_given: Callable[[pl.DataFrame], Any] = field(compare=False)

    @property
    def is_forward(self) -> bool:
        return self.periods[0].start is not None

    @property
    def scores(self) -> Any:
        """A table of the metrics, with a row for each backtest period.

        It has the columns `start`, `trained_until` and `rows`, each metric, and a naive baseline's main metric.
        """
        lines = [
            {"start": period.start, "trained_until": period.trained_until, "rows": period.scored.evaluation.rows}
            | {name: score.value for name, score in period.scored.evaluation.scores.items()}
            | {f"naive_{self.metric}": period.naive.value}
            for period in self.periods
        ]
        return self.as_given(pl.DataFrame(lines))

    @property
    def features(self) -> Any:
        """A table that shows, for each feature, how often the backtest's searches chose it again.

        `same` counts the periods that chose exactly this feature. `recurs` also counts those that chose a very similar
        feature. `share` is `recurs` divided by the number of periods.
        """
        count = len(self.periods)
        lines = [(r.name, r.sentence, r.same, r.same_or_twin, r.same_or_twin / count) for r in self.recurrences]
        schema = {"feature": pl.String, "sentence": pl.String, "same": pl.Int64, "recurs": pl.Int64}
        return self.as_given(pl.DataFrame(lines, schema={**schema, "share": pl.Float64}, orient="row"))

    def __repr__(self) -> str:
        lines = [f"{METRICS[self.metric].label} of a model that was made again without each of these:"]
        for period in self.periods:
            own = score_words(self.metric, period.scored.evaluation.scores[self.metric])
            naive = score_words(self.metric, Score(period.naive.value))
            lines.append(f"  {period.scored.label}: {own}. {period.naive_label}: {naive}")
        if chosen := [each for each in self.recurrences if not each.is_users]:
            lines.append("Chosen again, as itself or a near twin:")
            lines += [f"  {each.same_or_twin} of {len(self.periods)}  {each.sentence}" for each in chosen]
        return "\n".join(map(printable, lines))
