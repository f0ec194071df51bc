"""Forecasts several periods with one model. The lead time is fixed, so each period has its own prediction time."""

from functools import partial
from typing import Any

import polars as pl

from plainfeat.api.predictor import Predictor
from plainfeat.api.results import in_frame_type_of
from plainfeat.backends.partitions.scans import is_on_spark
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import tables_in
from plainfeat.engine.aggregate.targets import labels
from plainfeat.engine.snapshots import AT
from plainfeat.engine.times.clock import shifted
from plainfeat.errors import PlainfeatError
from plainfeat.report.page.forecast_charts import ForecastCharts, few_series, series_charts
from plainfeat.tables.table import Table

START = "start"
# Months differ in length, so the number of periods to forecast can only be estimated. This many spare periods are
# added, so that no period is missed.
_SPARE_STEPS = 3
_FEWEST_PAST_PERIODS = 28


class Forecast:
    """The forecast for every entity (such as a shop) that qualifies for a prediction at time `now`.

    `frame` holds the entity's key columns, the `start` of each period, and the predictions.
    """

    def __init__(self, model: Predictor, tables: Any, now: Any, coverage: float | None, check: bool) -> None:
        population, period = model.question.population, model.question.period
        if population is None or period is None:
            raise PlainfeatError(
                'A forecast needs a model found from a log, with a target such as next("1d", after="13d"). This one '
                "was fitted on rows that you supplied, so use predict on such rows."
            )
        self._model, self._tables, self._period, self._log = model, tables, period, population.table
        self._coverage = coverage
        self.key = list(population.table.on)
        if taken := {START, "prediction", "low", "high"}.intersection(self.key):
            raise PlainfeatError(
                f'A forecast has a column "{min(taken)}" of its own. Give the key another name with on=.'
            )
        eligible = model.eligible(tables, now, check=check)
        eligible = eligible if isinstance(eligible, pl.DataFrame) else pl.DataFrame(eligible.toArrow())
        if eligible.height == 0:
            raise PlainfeatError(f"Nobody is eligible at {now}, so there is nothing to forecast.")
        self._now = eligible[AT].head(1)

        rows = self._rows(eligible, earlier=0)
        batch = model.features.batch(rows.drop(START), tables)
        work = partial(model.predictions_for, coverage=coverage if model.additive.task.name == "regression" else None)
        self.frame = rows.drop(AT).hstack(model.results(batch, work, check).frame())
        self._given: Table = batch.database.table(self._log.stored.name)

    def delivered(self) -> Any:
        """Return the forecast in the event log's DataFrame library, or in Polars if the log is on Spark."""
        return self.frame if is_on_spark(self._given) else in_frame_type_of(self._given, self.frame)

    def charts(self) -> ForecastCharts:
        if self._model.additive.task.name != "regression":
            raise PlainfeatError("The report draws the forecast of a quantity, and this model predicts a class.")
        chosen = few_series(self.frame, self.key)
        past = self._past(chosen, max(2 * self.frame[START].n_unique(), _FEWEST_PAST_PERIODS))
        return ForecastCharts(self._coverage, series_charts(chosen, self.key, past, self.frame))

    def _past(self, entities: pl.DataFrame, periods: int) -> pl.DataFrame:
        """Return the actual outcomes of `entities` in the last `periods` periods before the forecast begins."""
        rows, target = self._rows(entities, periods), self._model.question.target
        rows = rows.filter(rows[START] < self.frame[START].min())
        batch = self._model.features.batch(rows.drop(START), self._tables, reads_all_history=True)
        batch.database.sources.declare(tables_in(target))
        rows = rows.with_columns(actual=labels(batch, target, None)[0])
        began = batch.database.span(self._log)[0]
        return rows.drop(AT) if self._log.time_unit else rows.drop(AT).filter(pl.col(START).dt.date() >= began.date())

    def _rows(self, entities: pl.DataFrame, earlier: int) -> pl.DataFrame:
        """Return one row for each entity and forecast period. `earlier` is the number of past periods to add.

        `at` is the row's prediction time, and `start` is the time at which its period begins.
        """
        length, lead = self._period.length, self._period.after
        steps = self._period.seconds_to_end // length.seconds + _SPARE_STEPS + earlier
        at = pl.concat([_moved(self._now, length, -step) for step in range(steps)])
        times = pl.DataFrame({AT: at, START: at if lead is None else _moved(at, lead, 1)})
        coming = times.filter(times[START] >= self._now[0]).height
        times = times.head(coming + earlier).unique(START, keep="first").sort(START)
        if self._is_dated:
            times = times.with_columns(pl.col(START).dt.truncate("1d"))
        if not self.key:
            return times
        return entities.select(self.key).sort(self.key).join(times, how="cross", maintain_order="left_right")

    @property
    def _is_dated(self) -> bool:
        """Whether the log has dates with no time of day, so that every window starts at midnight."""
        reading = self._model.features.readings.get(self._log.stored.name, {}).get(str(self._log.time))
        return reading is not None and reading.type == "date"


def _moved(times: pl.Series, length: Duration, steps: int) -> pl.Series:
    return times + length.count * steps if length.noun else shifted(times, length, steps)
