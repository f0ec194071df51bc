"""Keeps a selection from falling behind the plain model, which has all the raw columns."""

from dataclasses import replace

import numpy as np

from plainfeat.search.selection.acceptance import Judge
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.gains import Expansion
from plainfeat.search.selection.significance import global_p_value, z_bar
from plainfeat.search.selection.stepwise import Choice, Selection
from plainfeat.search.settings import SETTINGS


def eliminate_backward(selection: Selection, most: int) -> None:
    """Add all the raw columns and drop the useless ones. Go on from that model if it is clearly better.

    Columns can tell much together and nothing alone, as two close readings do by their gap.
    """
    judge, count = selection.judge(), len(selection.choices)
    columns = selection.screened(judge.model, _unused_columns(selection, judge))[: SETTINGS.most_raw_columns]
    choices = [*selection.choices, *(Choice(member, next(iter(member.shapes))) for member in columns)]
    wide = Expansion(selection.objective, selection.design(choices), selection.expansion.solution)
    by_chance = z_bar(count, max(len(columns), 1)) ** 2 * wide.noise
    kept = list(range(len(choices)))
    while free := [place for place, position in enumerate(kept) if not choices[position].is_fixed]:
        losses = wide.drop_losses(selection.terms(kept))[-len(kept) :][free]
        if len(kept) <= most and losses.min() > by_chance:
            break
        del kept[free[losses.argmin()]]
    gain = wide.explained_by(selection.terms(kept)) - wide.explained_by(selection.terms(range(count)))
    if gain > max(2 * by_chance, SETTINGS.plain_margin * selection.loss):
        selection.adopt([choices[position] for position in kept])


def add_weak_columns(selection: Selection, most: int) -> None:
    """Where the columns that are left tell something together, keep them on far less evidence each."""
    if len(selection.choices) >= most:
        return
    lenient = replace(selection.grounds, bar=lambda kept, rivals: SETTINGS.weak_bar)
    columns = _unused_columns(selection, judge := selection.judge(grounds=lenient))
    risk = max(SETTINGS.weak_false_alarm, SETTINGS.weak_rows / len(selection.objective.weights))
    if not columns or global_p_value(judge.model, columns) > (risk if selection.choices else SETTINGS.false_alarm):
        return
    while len(selection.choices) < most:
        judge = selection.judge(grounds=lenient)
        weighed = judge.weigh(columns)
        explained = selection.objective.baseline_loss - selection.loss
        if not (verdict := judge.winner()) or verdict.margin < SETTINGS.weak_share * explained:
            break
        selection.rivals[verdict.gain.member] = [gain.member for gain in weighed]
        selection.place(verdict.gain, len(selection.choices))


def _unused_columns(selection: Selection, judge: Judge) -> list[Binned]:
    columns = selection.pool.members_for(selection.guide.plain_columns())
    return [member for member in columns if member.varies and judge.kept.cost_of(member) < np.inf]
