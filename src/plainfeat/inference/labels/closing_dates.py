"""Finds the rows' column that says when each case closed: the one that is declared, or one that the values show."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from plainfeat.definitions.columns import UNDECLARED
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import Node, columns_in
from plainfeat.definitions.wording.words import value_words
from plainfeat.engine.batch import Batch
from plainfeat.errors import PlainfeatError
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.inputs import Inputs
from plainfeat.inference.labels.open_cases import Cases
from plainfeat.inference.schema.column_types import time_columns
from plainfeat.inference.schema.schema import Schema
from plainfeat.models.bases import FEWEST_ROWS
from plainfeat.models.question import future_parts

KIND = "open cases"
_NEARLY_ALL = 0.98
# The open cases share one label by chance less often than this.
_BY_CHANCE = 1e-6
# Cases do close: at least this share of the old ones have. A step that most rows never reach is no closing.
_OLD_AND_CLOSED = 2 / 3


@dataclass(frozen=True)
class Closing:
    """`time` is the prediction time, which in a table of cases is their opening. `column` is None if none close."""

    time: str | None
    column: str | None = None
    findings: tuple[DataFinding, ...] = ()


def find_closing(inputs: Inputs, schema: Schema, target: Node) -> Closing:
    sources = [] if inputs.log or future_parts(target) else columns_in(target)
    declared = [facts for name in sources if (facts := schema.columns.get(name, UNDECLARED)).known]
    if declared or not sources:
        name = next((facts.known_column for facts in declared if facts.known_column not in (None, schema.time)), None)
        return Closing(schema.time) if name is None else _closing(schema, name, list(_openings(inputs, schema, name)))
    dates = [] if schema.columns.get(schema.time or "", UNDECLARED).time_unit else _dates(schema, sources)
    doubts: list[DataFinding] = []
    for name in (name for name in dates if name != schema.time):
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
        doubts.append(DataFinding(KIND, words))
    return Closing(schema.time, findings=tuple(doubts))


def _dates(schema: Schema, but: list[str]) -> list[str]:
    """A scheduled date is a plan, and no record of what happened."""
    names = time_columns(schema.rows, schema.columns)
    return [name for name in names if name not in but and not schema.columns.get(name, UNDECLARED).scheduled]


def _openings(inputs: Inputs, schema: Schema, closed: str) -> Iterator[tuple[str, Cases]]:
    """The dates that nearly all rows have, and that come before this one. With a prediction time, only that."""
    for name in [schema.time] if schema.time else _dates(schema, [closed]):
        with suppress(PlainfeatError):  # Whoever needs the column will say what is wrong with it.
            cases = Cases.read(inputs.database, schema.rows, name, closed, schema.columns)
            durations, is_dated = cases.durations[~cases.is_open], ~np.isnan(cases.opened)
            # The day of the prediction under another name ends within a day, and is no later date.
            if (durations > DAY_SECONDS * 1e6).any() and min((durations > 0).mean(), is_dated.mean()) >= _NEARLY_ALL:
                yield name, cases


def _closing(schema: Schema, name: str, openings: list[tuple[str, Cases]], advice: str = "") -> Closing:
    if len(openings) > 1:
        raise PlainfeatError(
            f'The outcome of each row is settled on "{name}". Name the column that holds the prediction time, as time: '
            f"{', '.join(repr(opening) for opening, _ in openings)}."
        )
    time = openings[0][0] if openings else schema.time
    words = f'The outcome is known from "{name}". Rows without it are open cases, which have no outcome yet.{advice}'
    findings = [DataFinding(KIND, words, None, name, "says when the outcome became known")]
    if time != schema.time:
        findings.append(DataFinding(KIND, f'Each case is predicted for as of "{time}".', column=time))
    return Closing(time, name, tuple(findings))


def _usual_open_label(cases: Cases, labels: pl.Series) -> Any:
    """The commonest label among the rows without the date."""
    return labels.filter(cases.is_open).mode().sort()[0]


def _is_empty_for_one_outcome(cases: Cases, labels: pl.Series) -> bool:
    """Whether the rows without the date have no label, or share one that is only one of the others' outcomes."""
    empty, filled = labels.filter(cases.is_open), labels.filter(~cases.is_open)
    if len(empty) < FEWEST_ROWS or filled.drop_nulls().n_unique() < 2:
        return False
    usual = _usual_open_label(cases, labels)
    among_empty, among_filled = (float(each.eq_missing(usual).to_numpy().mean()) for each in (empty, filled))
    is_an_outcome = usual is None or among_filled >= 1 - _NEARLY_ALL
    return among_empty >= _NEARLY_ALL and is_an_outcome and among_filled ** len(empty) < _BY_CHANCE


def _are_still_open(cases: Cases, labels: pl.Series) -> bool:
    """Whether the rows without the date could yet end another way."""
    usual = _usual_open_label(cases, labels)
    if usual is None:
        return True
    is_old = cases.ages > np.nanquantile(cases.durations, 0.9)
    if is_old.any() and 1 - cases.is_open[is_old].mean() < _OLD_AND_CLOSED:
        return False
    # A label such as "no order within 90 days" is a cut of the duration. A row that is past the cut is settled.
    is_usual = labels.eq_missing(usual).to_numpy()
    cut = np.nanquantile(cases.durations[~is_usual], _NEARLY_ALL)
    is_a_cut = (cases.durations[is_usual & ~cases.is_open] > cut).mean() > 0.9
    return not (is_a_cut and (usual == 1 or (cases.ages[cases.is_open] > cut).mean() >= _NEARLY_ALL))
