"""Right censoring: rows that leave observation before the window of their target ends.

A target such as "dies within a year" is settled by the first event, even if the row leaves soon afterwards. A row that
leaves without an event has no label. Dropping only such rows would overstate the rate. So each labelled row is weighted
by the inverse of the probability of being observed for that long (IPCW, with the Kaplan-Meier estimate).
"""

from dataclasses import replace

import numpy as np

from plainfeat.definitions.nodes import Aggregate, Call, Described, Lit, Node, all_of
from plainfeat.engine.aggregate.targets import seconds_to_first, window_ends
from plainfeat.engine.batch import Batch
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Floats
from plainfeat.models.question import Question, future_parts
from plainfeat.thresholds import STRAY_SHARE

# The comparisons of a count that only ask whether there is any event.
_TESTS_FOR_ANY = {("gt", 0), ("ge", 1), ("ne", 0), ("eq", 0), ("lt", 1), ("le", 0)}


def find_censored(batch: Batch, question: Question, has_label: Flags, weights: Floats) -> tuple[Flags, Floats | None]:
    """Return which rows are censored, and each row's inverse probability weight if the target allows weighting.

    `has_label` marks the rows whose window ended before the end of the data, however early the row itself left.
    """
    watched = [part for part in dict.fromkeys(future_parts(question.target)) if part.table.observed_until is not None]
    if not watched:
        return np.zeros(len(has_label), bool), None
    spans = [window_ends(batch, part) for part in watched]
    leaves = has_label & np.logical_or.reduce([left < end for end, left in spans])
    if (awaited := _awaited_event(question.target)) is None:
        return leaves, None

    (end, left), happens = spans[0], seconds_to_first(batch, awaited)
    is_censored = leaves & (happens > left)
    followed = np.minimum(np.minimum(end, left), happens)
    chances = np.ones(len(has_label))
    chances[has_label] = _chance_of_staying(followed[has_label], is_censored[has_label], weights[has_label])
    # The weights are capped, so that the result doesn't depend on the last few rows that are still observed.
    return is_censored, 1 / np.maximum(chances, STRAY_SHARE)


def _awaited_event(target: Node) -> Aggregate | None:
    """If the target only asks whether any event happens, return the aggregate that selects those events."""
    match target:
        case Described(inner) | Call("invert", (inner,)):
            return _awaited_event(inner)
        case Call(sign, (Aggregate("count") as count, Lit(limit))) if (sign, limit) in _TESTS_FOR_ANY:
            return count
        case Aggregate("any"):
            return replace(target, where=all_of(target.where, target.argument))
    return None


def _chance_of_staying(followed: Floats, is_censored: Flags, weights: Floats) -> Floats:
    """Return each row's Kaplan-Meier probability of being observed for as long as it was. In ties, events are first."""
    _, steps = np.unique(followed, return_inverse=True)
    ending, leaving = np.bincount(steps, weights), np.bincount(steps, weights * is_censored)
    at_risk = np.cumsum(ending[::-1])[::-1] - (ending - leaving)
    staying = np.cumprod(1 - leaving / np.maximum(at_risk, 1e-300))
    return np.asarray(np.concatenate([[1.0], staying[:-1]])[steps])
