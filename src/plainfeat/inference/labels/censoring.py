"""Labels for rows that leave observation before their target's window ends.

A first event settles a target such as "dies within a year", however soon the row leaves afterwards, while a quiet
leaver has no label. Dropping only the quiet would overstate the rate, so each row that has a label is weighted by
the inverse of the chance of being watched for that long (IPCW, by Kaplan and Meier).
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from plainfeat.definitions.nodes import Aggregate, Call, Described, Lit, Node, all_of
from plainfeat.engine.aggregate.targets import seconds_to_first, window_ends
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.values import blanked, presence
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Floats
from plainfeat.models.question import Question, future_parts

# Past the time at which only this share is still watched, weights would rest on a handful of rows.
_LEAST_WATCHED = 0.02
_WEIGHTED = "Weighted the labelled rows to stand for those that left observation early, taking the two to be alike."
_ASKING_FOR_ANY = {("gt", 0), ("ge", 1), ("ne", 0), ("eq", 0), ("lt", 1), ("le", 0)}


@dataclass(frozen=True)
class Censoring:
    """`is_censored` marks the rows that have no label since they left too soon."""

    labels: pl.Series
    settled: pl.Series | None
    weights: Floats
    is_censored: Flags
    notes: tuple[str, ...] = ()


def censored_labels(
    batch: Batch, question: Question, labels: pl.Series, settled: pl.Series | None, weights: Floats
) -> Censoring:
    """`labels` are those that were settled by the end of all observation, whenever each row's own ended."""
    kept = Censoring(labels, settled, np.ones(len(labels)), np.zeros(len(labels), bool))
    watched = [part for part in dict.fromkeys(future_parts(question.target)) if part.table.observed_until is not None]
    if not watched or settled is None:
        return kept
    spans, has_label = [window_ends(batch, part) for part in watched], presence(labels)
    leaves = has_label & np.logical_or.reduce([left < end for end, left in spans])
    if (awaited := _awaited_event(question.target)) is None:
        return replace(kept, labels=blanked(labels, ~leaves), is_censored=leaves)

    (end, left), happens = spans[0], seconds_to_first(batch, awaited)
    is_censored = leaves & (happens > left)
    followed = np.minimum(np.minimum(end, left), happens)
    chances = np.ones(len(labels))
    chances[has_label] = _chance_of_staying(followed[has_label], is_censored[has_label], weights[has_label])
    inverse = 1 / np.maximum(chances, _LEAST_WATCHED)
    return Censoring(
        blanked(labels, ~is_censored), settled, inverse, is_censored, (_WEIGHTED,) * bool(is_censored.any())
    )


def _awaited_event(target: Node) -> Aggregate | None:
    """The records of which the first decides the target, if it only asks whether there is any."""
    match target:
        case Described(inner) | Call("invert", (inner,)):
            return _awaited_event(inner)
        case Call(sign, (Aggregate("count") as count, Lit(limit))) if (sign, limit) in _ASKING_FOR_ANY:
            return count
        case Aggregate("any"):
            return replace(target, where=all_of(target.where, target.argument))
    return None


def _chance_of_staying(followed: Floats, is_censored: Flags, weights: Floats) -> Floats:
    """For each row, that of not having left before its own time. In a tie, an event comes before a leaving."""
    _, steps = np.unique(followed, return_inverse=True)
    ending, leaving = np.bincount(steps, weights), np.bincount(steps, weights * is_censored)
    at_risk = np.cumsum(ending[::-1])[::-1] - (ending - leaving)
    staying = np.cumprod(1 - leaving / np.maximum(at_risk, 1e-300))
    return np.asarray(np.concatenate([[1.0], staying[:-1]])[steps])
