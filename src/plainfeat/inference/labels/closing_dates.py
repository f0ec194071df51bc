"""Finds the main table's column that holds the closing date of each case, such as a loan."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from plainfeat.definitions.columns import UNDECLARED
from plainfeat.definitions.nodes import Node, columns_in
from plainfeat.definitions.wording.words import value_words
from plainfeat.engine.batch import Batch
from plainfeat.errors import PlainfeatError
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.inputs import UserInputs
from plainfeat.inference.labels.censoring import PLACEHOLDER_DISTANCE, Cases
from plainfeat.inference.schema.column_types import time_columns
from plainfeat.inference.schema.schema import Schema
from plainfeat.inference.statistics import DAY_MICROSECONDS
from plainfeat.models.bases import FEWEST_ROWS, as_numbers
from plainfeat.models.question import future_parts
from plainfeat.thresholds import ALL_BUT_STRAYS, LARGE_MAJORITY, TINY_P_VALUE

OPEN_CASES = "open cases"
# A column counts as the closing date only if it is filled in for at least this share of the cases that are old enough
# to have closed. A date that is filled in less often marks some other event.
_OLD_AND_CLOSED = 2 / 3


@dataclass(frozen=True)
class Closing:
    """The columns that say when each case, such as a loan, opened (`time`) and closed (`column`)."""

    time: str | None
    column: str | None = None
    findings: tuple[DataFinding, ...] = ()


def find_closing(inputs: UserInputs, schema: Schema, target: Node) -> Closing:
    sources = [] if inputs.log or future_parts(target) else columns_in(target)
    declared = [facts for name in sources if (facts := schema.columns.get(name, UNDECLARED)).known]
    if declared or not sources:
        name = next((facts.known_column for facts in declared if facts.known_column not in (None, schema.time)), None)
        return Closing(schema.time) if name is None else _closing(schema, name, list(_openings(inputs, schema, name)))
    is_numeric_time = schema.columns.get(schema.time or "", UNDECLARED).time_unit
    dates = [] if is_numeric_time or not schema.rows.height else _dates(schema, sources)
    doubts: list[DataFinding] = []
    for name in (name for name in dates if name != schema.time and _may_have_open_cases(schema, name)):
        if not (openings := list(_openings(inputs, schema, name))):
            continue
        opening, cases = openings[0]
        labels = Batch(inputs.database, schema.rows, opening, schema.columns).values([target])[0]
        if not _is_empty_for_one_outcome(cases, labels):
            continue
        if _are_still_open(cases, labels):
            return _closing(schema, name, openings, f' To count them as they stand, declare it known="{opening}".')
        words = (
            f'Rows with no "{name}" all have the outcome {value_words(_usual_open_label(cases, labels))}, '
            f'and count so. If they are open cases, declare the target with known="{name}".'
        )
        doubts.append(DataFinding(OPEN_CASES, words))
    return Closing(schema.time, findings=tuple(doubts))


def _dates(schema: Schema, but: list[str]) -> list[str]:
    """Return the main table's time columns. Skip those in `but`, and scheduled ones, which hold planned times."""
    names = time_columns(schema.rows, schema.columns)
    return [name for name in names if name not in but and not schema.columns.get(name, UNDECLARED).scheduled]


def _may_have_open_cases(schema: Schema, name: str) -> bool:
    """Return whether a date column has blanks, or spans so long that it may hold placeholders like 9999-12-31."""
    with suppress(PlainfeatError):  # The error is raised later, if the column is needed.
        times = schema.rows.time(name, schema.columns.get(name, UNDECLARED))
        return times.has_nulls() or bool(np.ptp(as_numbers(times.dt.epoch("us"))) > PLACEHOLDER_DISTANCE)
    return False


def _openings(inputs: UserInputs, schema: Schema, closed: str) -> Iterator[tuple[str, Cases]]:
    """Yield the name and `Cases` of each possible opening time column, given the closing time column `closed`.

    An opening time must be present, and before the closing time, in nearly every row.
    """
    for name in [schema.time] if schema.time else _dates(schema, [closed]):
        with suppress(PlainfeatError):  # The error is raised later, if the column is needed.
            cases = Cases.read(inputs.database, schema.rows, name, closed, schema.columns)
            durations, is_dated = cases.durations[~cases.is_open], ~np.isnan(cases.opened)
            # At least one case must last more than a day. If none does, the two columns may hold the same moment, once
            # as a date and once as an exact time.
            if (durations > DAY_MICROSECONDS).any() and min((durations > 0).mean(), is_dated.mean()) >= ALL_BUT_STRAYS:
                yield name, cases


def _closing(schema: Schema, name: str, openings: list[tuple[str, Cases]], advice: str = "") -> Closing:
    if len(openings) > 1:
        raise PlainfeatError(
            f'The outcome of each row is settled on "{name}". Name the column that holds the prediction time, as time: '
            f"{', '.join(repr(opening) for opening, _ in openings)}."
        )
    time = openings[0][0] if openings else schema.time
    words = f'The outcome is known from "{name}". Rows without it are open cases, which have no outcome yet.{advice}'
    findings = [DataFinding(OPEN_CASES, words, None, name, "says when the outcome became known")]
    if time != schema.time:
        findings.append(DataFinding(OPEN_CASES, f'Each case is predicted for as of "{time}".', column=time))
    return Closing(time, name, tuple(findings))


def _usual_open_label(cases: Cases, labels: pl.Series) -> Any:
    """Return the most common label among the rows that have no closing date."""
    return labels.filter(cases.is_open).mode().sort()[0]


def _is_empty_for_one_outcome(cases: Cases, labels: pl.Series) -> bool:
    """Return whether the rows with no closing date nearly all have the same label, while closed rows have several.

    For the rows with no closing date, that shared label may be null.
    """
    empty, filled = labels.filter(cases.is_open), labels.filter(~cases.is_open)
    if len(empty) < FEWEST_ROWS or filled.drop_nulls().n_unique() < 2:
        return False
    usual = _usual_open_label(cases, labels)
    among_empty, among_filled = (float(each.eq_missing(usual).to_numpy().mean()) for each in (empty, filled))
    is_an_outcome = usual is None or among_filled >= 1 - ALL_BUT_STRAYS
    return among_empty >= ALL_BUT_STRAYS and is_an_outcome and among_filled ** len(empty) < TINY_P_VALUE


def _are_still_open(cases: Cases, labels: pl.Series) -> bool:
    """Return whether the outcome of the rows with no closing date could still change."""
    usual = _usual_open_label(cases, labels)
    if usual is None:
        return True
    is_old = cases.ages > np.nanquantile(cases.durations, LARGE_MAJORITY)
    if is_old.any() and 1 - cases.is_open[is_old].mean() < _OLD_AND_CLOSED:
        return False
    # A label such as "no order within 90 days" depends only on whether a case stays open for 90 days. An open case that
    # is older than that already has its final label.
    is_usual = labels.eq_missing(usual).to_numpy()
    cut = np.nanquantile(cases.durations[~is_usual], ALL_BUT_STRAYS)
    is_a_cut = (cases.durations[is_usual & ~cases.is_open] > cut).mean() > LARGE_MAJORITY
    return not (is_a_cut and (usual == 1 or (cases.ages[cases.is_open] > cut).mean() >= ALL_BUT_STRAYS))
