"""Finds columns that add up to the target, and columns that are computed from leaking columns."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from plainfeat.definitions.wording.words import listed
from plainfeat.engine.columns.values import series_of
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.hindsight.columns import CheckedColumn, ColumnReader, encoded, quoted
from plainfeat.inference.hindsight.target_leakage import OUT_OF_ORDER, restates_quantity
from plainfeat.inference.statistics import DAY_MICROSECONDS, correlation, rank_correlation, sample_of
from plainfeat.inference.thresholds import FEW_VALUES, MAJORITY
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices
from plainfeat.models.question import future_parts
from plainfeat.thresholds import CLEAR_Z, MOST_LISTED, SMALL_SAMPLE, SMALL_SHARE

# Stepwise regression stops at this many columns, to limit the cost in a wide table.
_MOST_TERMS = 100
# A sum of columns matches the target if the error is within this share of the target's standard deviation. If the
# columns are rounded, a larger share is allowed, up to `SMALL_SHARE`.
_EXACT = 0.005
# A column may leak because it is computed from a leaking column and a second input. At most `_PARTNERS` columns are
# tried as that second input. Each must have a partial correlation above `_LEAST_PARTIAL_CORRELATION` with the suspect
# column, controlling for the leaking column.
_PARTNERS, _LEAST_PARTIAL_CORRELATION = 3, 0.5


def parts_of(target: Floats, columns: Sequence[CheckedColumn]) -> list[CheckedColumn]:
    """Return the columns that can be added or subtracted to give the target, apart from a constant offset.

    Missing values are first treated as 0. If that finds nothing, the rows with missing values are dropped instead.
    """
    numbers, rows = [c for c in columns if c.is_number], sample_of(len(target), SMALL_SAMPLE)
    if len(numbers) < 2 or not (spread := target[rows].std()):
        return []
    stored, target = np.column_stack([column.numbers[rows] for column in numbers]), target[rows]
    for design in (np.nan_to_num(stored), stored) if np.isnan(stored).any() else (stored,):
        centred = np.nan_to_num(design - np.nanmean(design, axis=0))
        for _ in range(MOST_LISTED):
            chosen = _stepwise(centred, target)
            whole = np.flatnonzero(~np.isnan(design[:, chosen]).any(axis=1))
            if len(chosen) < 2 or len(whole) < len(chosen) + FEWEST_ROWS:
                break
            terms, total = design[:, chosen][whole], target[whole]
            tolerance = np.clip(sum(numbers[p].step for p in chosen) / 2, _EXACT * spread, SMALL_SHARE * spread)
            weights, is_fitted = _trimmed_fit(terms, total, np.full(len(total), tolerance), np.ones(len(total), bool))
            if is_fitted.mean() < 1 - OUT_OF_ORDER:
                break
            signs = np.clip(weights.round(), -1, 1)
            is_odd = np.abs(weights - signs) * terms.std(axis=0) > tolerance
            if not is_odd.any():
                parts = sorted(chosen[signs != 0])
                return [numbers[place] for place in parts] if 1 < len(parts) <= MOST_LISTED else []
            # A weight other than 1, -1 or 0 means that the regression chose a wrong column, such as an average of the
            # true terms, or one of them in another unit. Try again without that column.
            centred[:, chosen[is_odd][0]] = 0
    return []


def parts_finding(parts: Sequence[CheckedColumn]) -> DataFinding:
    """Return a finding that names the columns which add up to the target.

    The columns stay usable, because their values may be available before the target is.
    """
    names = listed([quoted(part.table, part.name) for part in parts])
    return DataFinding("parts of the target", f"{names} add up to the target. Exclude any that is known only with it.")


def find_computed(
    sources: Sequence[CheckedColumn],
    columns: Sequence[CheckedColumn],
    *,
    dates: Sequence[CheckedColumn] = (),
    results: Collection[CheckedColumn] = (),
) -> dict[CheckedColumn, DataFinding]:
    """Return a finding for each column that is computed from one of the leaking columns in `sources`.

    A column may be computed from a source alone, or from a source and one of `columns` or `dates`. `results` lists the
    sources that may themselves be computed from other columns, such as a copy of the target.
    """
    queue, findings = list(sources), dict[CheckedColumn, DataFinding]()
    while queue:
        source, kept = queue.pop(0), [column for column in columns if column not in findings]
        if source.is_label or source.distinct <= FEW_VALUES:
            continue
        is_present, is_result = source.values.is_not_null(), source in results
        rows = np.flatnonzero(~np.isnan(source.numbers))
        # Skip a categorical column with at least half as many distinct values as `source`. Each category then covers
        # very few values of `source`, so even an unrelated column could look like a binned copy.
        alone = [c for c in kept if not is_result and (c.is_number or 2 * c.distinct < source.distinct)]
        found = [column for column in alone if restates_quantity(column.take(rows), source.numbers[rows])]
        formulas = _likely_formulas(source, [c for c in (*kept, *dates) if not c.is_label and c not in found])
        # If a = b + c, then also b = a - c, so the formula does not show which column was computed from the others.
        # Assume that the computed column is the one that the formula reproduces most precisely. In a tie, choose the
        # column that correlates most with `source`.
        by_strength = sorted(formulas, key=lambda each: -abs(rank_correlation(each[0].numbers, source.numbers)))
        for column, partner, is_product in by_strength:
            if column in found or partner in found:
                continue
            if own := _precision_as_result(column, (source, partner), is_product):
                of_partner = _precision_as_result(partner, (source, column), is_product)
                of_source = _precision_as_result(source, (column, partner), is_product)
                if own > max(of_partner, of_source) if is_result else own >= of_partner:
                    found.append(column)
        for column in found:
            queue.append(replace(column, values=pl.select(pl.when(is_present).then(column.values)).to_series()))
            reason = f"is computed from {quoted(source.table, source.name)}, which is known only afterwards"
            findings[column] = column.left_out("computed from hindsight", reason)
    return findings


def _likely_formulas(
    source: CheckedColumn, columns: Sequence[CheckedColumn]
) -> Iterator[tuple[CheckedColumn, CheckedColumn, bool]]:
    """Yield pairs of columns that may be linked to `source` by a formula, such as a sum or a product.

    The two columns have a high partial correlation, given `source`. The third item is True if that correlation was
    found on a log scale, which suggests a product.
    """
    rows = np.flatnonzero(_is_unclipped(source.numbers))
    rows = rows[sample_of(len(rows), SMALL_SAMPLE)]
    if not (len(rows) and columns):
        return
    for is_product in (False, True):
        values = np.column_stack([_scaled(column.numbers[rows], is_product) for column in (source, *columns)])
        values = np.nan_to_num(values - np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0))
        rest = values[:, 1:] - values[:, :1] @ np.linalg.lstsq(values[:, :1], values[:, 1:])[0]
        rest /= np.linalg.norm(rest, axis=0) + 1e-300
        links = np.abs(rest.T @ rest) - np.eye(len(columns))
        for place, column in enumerate(columns):
            best = np.argsort(-links[place])[:_PARTNERS]
            best = best[links[place, best] > _LEAST_PARTIAL_CORRELATION]
            yield from ((column, columns[other], is_product) for other in best)


def _precision_as_result(result: CheckedColumn, inputs: Sequence[CheckedColumn], is_product: bool) -> int:
    """Return how precisely a linear formula of `inputs` (or a product, if `is_product`) reproduces `result`.

    - 0: the formula does not match `result` to its last digit.
    - 1: it matches, and `result` is rounded.
    - 2: it matches, and `result` is not rounded.
    """
    values = np.column_stack([_scaled(column.numbers, is_product) for column in (result, *inputs)])
    is_usable = np.isfinite(values).all(axis=1) & _is_unclipped(result.numbers)
    # Duplicate rows, and rows in which an input is 0, give no further evidence for a formula, so they are dropped.
    rows = np.flatnonzero(is_usable & values[:, 1:].all(axis=1))[:SMALL_SAMPLE]
    rows = rows[np.unique(values[rows].sum(axis=1), return_index=True)[1]]
    if result.is_time or len(rows) < 3 * FEWEST_ROWS:
        return 0
    sizes, terms = np.abs(result.numbers[rows]), values[rows, 1:]
    tolerance = (0.6 * result.step + 1e-6 * (sizes + np.median(sizes))) / (sizes if is_product else 1)
    # If an input was clipped, the formula fails for that input's highest or lowest values. Either end may be clipped,
    # so try two fits: one starts from the rows where the first input is above its median, and one from the other rows.
    is_upper = terms[:, 0] > np.median(terms[:, 0])
    fits = (_trimmed_fit(terms, values[rows, 0], tolerance, half) for half in (is_upper, ~is_upper))
    weights, is_fitted = max(fits, key=lambda fit: fit[1].sum())
    if is_fitted.mean() < MAJORITY:
        return 0
    # Each input must affect the result by more than the rounding error. The more rows the formula fails on, the larger
    # that effect must be.
    terms = terms[is_fitted]
    effects = np.abs(weights) * terms.std(axis=0) * np.sqrt(max(1 - correlation(*terms.T) ** 2, 0))
    if effects.min() < np.median(tolerance) * (1 + 5 * (1 - is_fitted.mean())):
        return 0
    return 1 if result.step else 2


def _scaled(numbers: Floats, is_product: bool) -> Floats:
    return np.log(np.where(numbers == 0, np.nan, np.abs(numbers))) if is_product else numbers


def _is_unclipped(numbers: Floats) -> Flags:
    return np.asarray((numbers > np.nanmin(numbers)) & (numbers < np.nanmax(numbers)))


def _stepwise(centred: Floats, target: Floats) -> Indices:
    """Select columns by forward stepwise regression, and return the significant ones."""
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
    return np.compress(np.abs(inverse @ target) > CLEAR_Z * errors, np.array(chosen, np.intp))


def _trimmed_fit(terms: Floats, result: Floats, tolerance: Floats, kept: Flags) -> tuple[Floats, Flags]:
    """Fit a least trimmed squares regression, starting from the `kept` rows.

    Return its coefficients, and a mask of the rows that it fits within `tolerance`.
    """
    scales = terms.std(axis=0) + 1e-300
    design = np.column_stack([(terms - terms.mean(axis=0)) / scales, np.ones(len(terms))]) / tolerance[:, None]
    result = result / tolerance
    for _ in range(8):
        weights = np.linalg.lstsq(design[kept], result[kept])[0]
        errors = np.abs(result - design @ weights)
        kept = errors <= max(np.quantile(errors, 0.4), 1)
    return weights[:-1] / scales, errors <= 1


def find_lengths_of_observation(
    reader: ColumnReader, rows: Indices, columns: Sequence[CheckedColumn]
) -> dict[CheckedColumn, DataFinding]:
    """Return a finding for each column that is computed from the time when observation ended or a case closed.

    An example is "days of follow-up" in a study. The end of follow-up is not known at the prediction time, so the
    column leaks.
    """
    problem, sources = reader.problem, list[CheckedColumn]()
    limits = [part.table.observed_until for part in future_parts(problem.question.target)]
    limits.append(problem.question.closed)
    names = [name for name in dict.fromkeys(limits) if isinstance(name, str) and problem.rows.has(name)]
    if not names or problem.at is None:
        return {}
    for name in names:
        declared = reader.declared(None, name)
        stored = problem.rows.column(name) if problem.time_unit else problem.rows.time(name, declared)
        end = encoded(stored[rows])
        forms = (end - problem.at[rows] / DAY_MICROSECONDS, end)
        # Ignore the rows that have the most common duration or end date, such as standard 12-month contracts. Their end
        # dates are usually planned and known in advance, so they are not a leak.
        is_planned = np.logical_or.reduce([days == pl.Series(days).drop_nans().mode().max() for days in forms])
        for days in forms:
            sources.append(CheckedColumn(None, name, series_of(np.where(is_planned, np.nan, days))))
    dates = [column.take(rows) for column in reader.untimed(None) if column.is_time and column.name not in names]
    return find_computed(sources, columns, dates=dates)
