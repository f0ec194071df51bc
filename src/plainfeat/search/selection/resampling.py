"""Whether a gain holds when whole clusters of rows, such as entities, are left out."""

from collections.abc import Sequence

import numpy as np

from plainfeat.definitions.nodes import Node
from plainfeat.engine.batch import Batch
from plainfeat.inference.splits.entities import numbered
from plainfeat.kernels.histograms import CODES
from plainfeat.models.bases import Floats, Indices
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.gains import Gain, Submodel
from plainfeat.search.selection.objective import usable_clusterings
from plainfeat.search.settings import SETTINGS
from plainfeat.search.validation.folds import Folds

_FOLDS = 8
_FIXED = 0.98


class Groupings:
    """The clusters of rows that share an id or a date."""

    def __init__(self, nodes: list[Node], batch: Batch) -> None:
        self._clusters: dict[Node, tuple[Indices, Indices]] = {}
        for node, values in zip(nodes, batch.values(nodes), strict=True):
            # Dates are numbered in their order. The order of ids is only that of their spelling.
            numbers = values.rank("dense").fill_null(0).to_numpy() if values.dtype.is_temporal() else numbered(values)
            for clusters in usable_clusterings([numbers.astype(np.intp)]):
                self._clusters[node] = clusters, np.unique(clusters, return_index=True)[1][clusters]

    def sharing(self, member: Binned) -> list[Indices]:
        """Those within which its value is fixed, as the day that a host joined is for all their listings.

        A group's own effect and past outcomes are meant to tell groups apart, so they have none.
        """
        candidate, codes = member.candidate, member.codes
        others = (found for node, found in self._clusters.items() if node != candidate.subject and not candidate.recipe)
        return [clusters for clusters, firsts in others if (codes[firsts] == codes).mean() > _FIXED]


def turns_over(member: Binned, folds: Folds) -> bool:
    """Whether later rows mostly have labels that earlier ones lack, as with the id of a term's course."""
    if not (member.levels and folds.is_forward):
        return False
    is_new = [~np.isin(member.codes[folds.judged(k)], member.codes[folds.training(k)]) for k in range(len(folds))]
    return bool(np.concatenate(is_new).mean() > SETTINGS.most_new_labels)


def held_out_z(model: Submodel, gain: Gain, changes: Floats, clusters: Indices) -> float:
    """By how many standard errors each cluster's errors follow the effect that the other clusters teach.

    A feature that only tells a few large clusters apart teaches nothing about a cluster that it hasn't seen. The
    standard error is the jackknife's, so a few rows or clusters can't carry the evidence.
    """
    member, expansion = gain.member, model.expansion
    columns, cells = member.columns_by_code(gain.shape), clusters % _FOLDS * CODES + member.codes
    used = np.flatnonzero(member.counts)
    products, squares = np.zeros((2, len(clusters)))
    for weights, gradients, change in zip(expansion.weights, model.gradients, changes, strict=True):
        masses, errors = (
            np.bincount(cells, values, _FOLDS * CODES).reshape(_FOLDS, CODES)[:, used]
            for values in (weights, gradients - weights * change)
        )
        grams = (columns[used].T * (masses.sum(axis=0) - masses)[:, None]) @ columns[used]
        grams += expansion.solution.ridge * np.eye(columns.shape[1])
        shifts = np.linalg.solve(grams, (errors @ columns[used])[..., None])[..., 0]
        held_out = change - (shifts @ columns.T).ravel()[cells]
        products += gradients * held_out
        squares += weights * held_out**2
    products, squares = (np.bincount(clusters, each).astype(np.float64) for each in (products, squares))
    slopes = (products.sum() - products) / np.maximum(squares.sum() - squares, 1e-300)
    error = max(np.linalg.norm(slopes - slopes.mean()), 1e-150)
    if member.candidate.holds_outcomes and not expansion.objective.folds.is_forward:
        # Two rows of a group each teach the other, so their one coincidence is counted twice.
        error *= np.sqrt(2)
    return float(products.sum() / max(squares.sum(), 1e-300) / error)


def difference_error(model: Submodel, first: Floats, second: Floats, clusterings: Sequence[Indices]) -> float:
    """The standard error of the difference between the gains of two candidates, given their changes to the scores."""
    by_row = ((first - second) * (2 * model.gradients - model.expansion.weights * (first + second))).sum(axis=0)
    totals = [np.bincount(clusters, by_row - by_row.mean()) for clusters in clusterings]
    return float(max(map(np.linalg.norm, totals)))
