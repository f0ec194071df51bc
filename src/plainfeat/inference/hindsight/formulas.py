"""Finds columns that are a formula of others: the parts of the target, and what is computed from hindsight."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from plainfeat.definitions.wording.words import listed
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.hindsight.columns import MOST_STATES, Suspect, correlation, quoted, ranks
from plainfeat.inference.hindsight.restatements import OUT_OF_ORDER, restates_quantity
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices

KIND = "computed from hindsight"
_MOST_ROWS, _MOST_TERMS, _MOST_PARTS = 1_000, 100, 12
# Parts add up to within this share of the target's spread. Where they are rounded, to within the larger share.
_EXACT, _ROUNDED = 0.005, 0.05
_STANDARD_ERRORS = 3.0
# A formula gives at least this share of the rows. An input may have been clipped in the others.
_FITTING_SHARE = 0.5
# A formula's second input is looked for among this many columns, with at least this partial correlation.
_PARTNERS, _WEAKEST_LINK = 3, 0.5


def parts_of(target: Floats, columns: Sequence[Suspect]) -> list[Suspect]:
    """Columns whose sum or difference is the target, give or take a constant. A blank is either 0 or unknown."""
    numbers, rows = [c for c in columns if c.is_number], slice(None, None, max(len(target) // _MOST_ROWS, 1))
    if len(numbers) < 2 or not (spread := target[rows].std()):
        return []
    stored, target = np.column_stack([column.numbers[rows] for column in numbers]), target[rows]
    for design in (np.nan_to_num(stored), stored) if np.isnan(stored).any() else (stored,):
        centred = np.nan_to_num(design - np.nanmean(design, axis=0))
        for _ in range(_MOST_PARTS):
            chosen = _stepwise(centred, target)
            whole = np.flatnonzero(~np.isnan(design[:, chosen]).any(axis=1))
            if len(chosen) < 2 or len(whole) < len(chosen) + FEWEST_ROWS:
                break
            terms, total = design[:, chosen][whole], target[whole]
            tolerance = np.clip(sum(numbers[p].step for p in chosen) / 2, _EXACT * spread, _ROUNDED * spread)
            weights, is_fitted = _trimmed_fit(terms, total, np.full(len(total), tolerance), np.ones(len(total), bool))
            if is_fitted.mean() < 1 - OUT_OF_ORDER:
                break
            signs = np.clip(weights.round(), -1, 1)
            is_odd = np.abs(weights - signs) * terms.std(axis=0) > tolerance
            if not is_odd.any():
                parts = sorted(chosen[signs != 0])
                return [numbers[place] for place in parts] if 1 < len(parts) <= _MOST_PARTS else []
            # An average of parts, or a part in another unit, has taken a part's place.
            centred[:, chosen[is_odd][0]] = 0
    return []


def parts_finding(parts: Sequence[Suspect]) -> DataFinding:
    """They stay, since they may well be known beforehand."""
    names = listed([quoted(part.table, part.name) for part in parts])
    return DataFinding("parts of the target", f"{names} add up to the target. Exclude any that is known only with it.")


def find_computed(
    sources: Sequence[Suspect],
    columns: Sequence[Suspect],
    *,
    dates: Sequence[Suspect] = (),
    results: Collection[Suspect] = (),
) -> dict[Suspect, DataFinding]:
    """The `columns` that follow from a source, alone or with one more column or one of the `dates`.

    `results` are the sources that may be computed from honest columns, as a copy of the target may.
    """
    queue, findings = list(sources), dict[Suspect, DataFinding]()
    while queue:
        source, kept = queue.pop(0), [column for column in columns if column not in findings]
        if source.is_label or source.distinct <= MOST_STATES:
            continue
        is_present, is_result = source.values.is_not_null(), source in results
        rows = np.flatnonzero(~np.isnan(source.numbers))
        # Any label with a level for each of the source's values is in order with it.
        alone = [c for c in kept if not is_result and (c.is_number or 2 * c.distinct < source.distinct)]
        found = [column for column in alone if restates_quantity(column.take(rows), source.numbers[rows])]
        formulas = _likely_formulas(source, [c for c in (*kept, *dates) if not c.is_label and c not in found])
        # Each of three columns is a formula of the other two. The result is the one that the others give to its last
        # digit, and in a tie the one that goes most with the source.
        for column, partner, is_product in sorted(formulas, key=lambda each: -_link(each[0], source)):
            if column in found or partner in found:
                continue
            if own := _precision_as_result(column, (source, partner), is_product):
                of_partner = _precision_as_result(partner, (source, column), is_product)
                of_source = _precision_as_result(source, (column, partner), is_product)
                if own > max(of_partner, of_source) if is_result else own >= of_partner:
                    found.append(column)
        for column in found:
            queue.append(replace(column, values=pl.select(pl.when(is_present).then(column.values)).to_series()))
            name = quoted(source.table, source.name)
            findings[column] = column.left_out(KIND, f"is computed from {name}, which is known only afterwards")
    return findings


def _likely_formulas(source: Suspect, columns: Sequence[Suspect]) -> Iterator[tuple[Suspect, Suspect, bool]]:
    """Pairs that move together once the source is held fixed: as they are, and on a log scale for a product."""
    rows = np.flatnonzero(_is_unclipped(source.numbers))
    rows = rows[:: max(len(rows) // _MOST_ROWS, 1)]
    for is_product in (False, True) if len(rows) and columns else ():
        values = np.column_stack([_scaled(column.numbers[rows], is_product) for column in (source, *columns)])
        values = np.nan_to_num(values - np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0))
        rest = values[:, 1:] - values[:, :1] @ np.linalg.lstsq(values[:, :1], values[:, 1:])[0]
        rest /= np.linalg.norm(rest, axis=0) + 1e-300
        links = np.abs(rest.T @ rest) - np.eye(len(columns))
        for place, column in enumerate(columns):
            best = np.argsort(-links[place])[:_PARTNERS]
            yield from ((column, columns[other], is_product) for other in best if links[place, other] > _WEAKEST_LINK)


def _precision_as_result(result: Suspect, inputs: Sequence[Suspect], is_product: bool) -> int:
    """0 unless the inputs give the result to its last digit. Then 1 if it is rounded, and 2 if it isn't."""
    values = np.column_stack([_scaled(column.numbers, is_product) for column in (result, *inputs)])
    is_usable = np.isfinite(values).all(axis=1) & _is_unclipped(result.numbers)
    # Rows that repeat a lookup's record are no more evidence, and neither are the many that have no amount.
    rows = np.flatnonzero(is_usable & values[:, 1:].all(axis=1))[:_MOST_ROWS]
    rows = rows[np.unique(values[rows].sum(axis=1), return_index=True)[1]]
    if result.is_time or len(rows) < 3 * FEWEST_ROWS:
        return 0
    sizes, terms = np.abs(result.numbers[rows]), values[rows, 1:]
    tolerance = (0.6 * result.step + 1e-6 * (sizes + np.median(sizes))) / (sizes if is_product else 1)
    # Clipping spoils one end of an input, so the fit starts from each half of the first.
    is_upper = terms[:, 0] > np.median(terms[:, 0])
    fits = (_trimmed_fit(terms, values[rows, 0], tolerance, half) for half in (is_upper, ~is_upper))
    weights, is_fitted = max(fits, key=lambda fit: fit[1].sum())
    if is_fitted.mean() < _FITTING_SHARE:
        return 0
    # Each input has to move the result by more than rounding does: by more still, the fewer rows it gives.
    terms = terms[is_fitted]
    effects = np.abs(weights) * terms.std(axis=0) * np.sqrt(max(1 - correlation(*terms.T) ** 2, 0))
    if effects.min() < np.median(tolerance) * (1 + 5 * (1 - is_fitted.mean())):
        return 0
    return 1 if result.step else 2


def _link(column: Suspect, source: Suspect) -> float:
    both = ~np.isnan(column.numbers + source.numbers)
    return abs(correlation(ranks(column.numbers[both]), ranks(source.numbers[both])))


def _scaled(numbers: Floats, is_product: bool) -> Floats:
    return np.log(np.where(numbers == 0, np.nan, np.abs(numbers))) if is_product else numbers


def _is_unclipped(numbers: Floats) -> Flags:
    return np.asarray((numbers > np.nanmin(numbers)) & (numbers < np.nanmax(numbers)))


def _stepwise(centred: Floats, target: Floats) -> Indices:
    """Adds the column that explains most of what is left, again and again. Then drops those that could be chance."""
    rest, left, chosen = centred / (np.linalg.norm(centred, axis=0) + 1e-300), target - target.mean(), list[int]()
    while len(chosen) < min(_MOST_TERMS, len(target) / 2):
        gains = (left @ rest) ** 2 / np.maximum((rest**2).sum(axis=0), 1e-12)
        if gains.max() <= 1e-12 * target.var():
            break
        chosen.append(int(gains.argmax()))
        axis = rest[:, chosen[-1]] / np.linalg.norm(rest[:, chosen[-1]])
        rest, left = rest - np.outer(axis, axis @ rest), left - axis * (axis @ left)
    inverse = np.linalg.pinv(centred[:, chosen])
    errors = np.linalg.norm(inverse, axis=1) * (left.std() + 1e-9 * target.std())
    return np.compress(np.abs(inverse @ target) > _STANDARD_ERRORS * errors, np.array(chosen, np.intp))


def _trimmed_fit(terms: Floats, result: Floats, tolerance: Floats, kept: Flags) -> tuple[Floats, Flags]:
    """Least trimmed squares, starting from the `kept` rows: the weights, and the rows within the tolerance."""
    scales = terms.std(axis=0) + 1e-300
    design = np.column_stack([(terms - terms.mean(axis=0)) / scales, np.ones(len(terms))]) / tolerance[:, None]
    result = result / tolerance
    for _ in range(8):
        weights = np.linalg.lstsq(design[kept], result[kept])[0]
        errors = np.abs(result - design @ weights)
        kept = errors <= max(np.quantile(errors, 0.4), 1)
    return weights[:-1] / scales, errors <= 1
