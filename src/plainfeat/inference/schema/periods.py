"""A record that is dated by the start of its month, week or hour is known only once that period has ended."""

from dataclasses import replace

import polars as pl

from plainfeat.definitions.columns import Kind
from plainfeat.definitions.nodes import TableSpec, rewrite_table
from plainfeat.inference.columns.profiles import sample_of
from plainfeat.inference.problem import Problem
from plainfeat.models.question import future_parts

# The longest first. Each has the offset of its starts from those that Polars counts: a week may start on Sunday.
_PERIODS = (("1y", "0d"), ("3mo", "0d"), ("1mo", "0d"), ("1w", "0d"), ("1w", "1d"), ("1h", "0d"))
# With fewer different times, they could all fall on the starts of periods by chance.
_FEWEST_TIMES = 3


def with_periods(table: TableSpec, problem: Problem, *, only_if_needed: bool) -> TableSpec:
    """A period is needed where some prediction time falls inside one. What the user says of `known` stands."""

    def with_period(spec: TableSpec) -> TableSpec:
        if spec.parent and not spec.parent.has_own_time and not spec.parent.is_lookup:
            return replace(spec, period=spec.parent.table.period)
        is_declared = spec.known or spec.period or spec.scheduled
        is_settled = is_declared or spec.time_unit or spec.column(str(spec.time)).kind == Kind.TIME
        if problem.time is None or spec.role != "events" or spec.rollup or spec.is_untimed or is_settled:
            return spec
        return replace(spec, period=_period_of(spec, problem, only_if_needed))

    return rewrite_table(table, with_period)


def _period_of(spec: TableSpec, problem: Problem, only_if_needed: bool) -> str | None:
    times, at = problem.database.time_column(spec), problem.batch().at
    some = times[sample_of(len(times))].drop_nulls().unique()
    is_predicted = any(part.table.name == spec.name for part in future_parts(problem.question.target))
    for period, offset in _PERIODS if len(some) >= _FEWEST_TIMES else ():
        if (period == "1h" and some.dtype == pl.Date) or not _are_starts(some, period, offset):
            continue
        # Weeks are as often dated by the Sunday that ends them. The user's own target takes the date as it is.
        if offset != "0d" and is_predicted:
            return None
        is_needed = not _are_starts(at.unique(), period, offset)
        return period if is_needed or not (only_if_needed or period == "1h") else None
    return None


def _are_starts(times: pl.Series, period: str, offset: str) -> bool:
    moments = times.cast(pl.Datetime("us")) if times.dtype == pl.Date else times.dt.replace_time_zone(None)
    moments = moments.dt.offset_by(offset)
    return (moments.dt.truncate(period) == moments).all()
