"""Bins each candidate feature's values, and uses histograms to estimate how much it would improve a model.

Each row's bin index is stored in one byte.
"""

import numpy as np
from numpy.typing import NDArray

from plainfeat.kernels.arrays import Numbers
from plainfeat.kernels.compiling import kernel, step

Singles = NDArray[np.float32]
Codes = NDArray[np.uint8]

CODES = 256
MISSING = CODES - 1
# A numeric feature is also scored as a step function with this many steps, to find effects that are not monotone.
_GROUPS = 8


@kernel
def bin_numbers(
    values: Numbers, ordered: Numbers, cuts: Numbers, codes: Codes, means: Numbers, counts: Numbers
) -> None:
    """Write each value's quantile bin to `codes`, and each bin's mean and size to `means` and `counts`.

    `ordered` holds the same values, sorted, with NaN last. A new bin starts at each quantile in `cuts`. Equal values
    always share a bin. Any value that occurs in more than 2% of the rows also starts a new bin.
    """
    present = len(ordered)
    while present and np.isnan(ordered[present - 1]):
        present -= 1
    distinct = 1
    for row in range(1, present):
        distinct += ordered[row] != ordered[row - 1]
    lowest = np.full(CODES, np.inf)
    code, cut, start = -1, 0, 0
    while start < present:
        stop = start + 1
        while stop < present and ordered[stop] == ordered[start]:
            stop += 1
        is_due = cut < len(cuts) and start >= cuts[cut] * present
        if code < MISSING - 1 and (code < 0 or distinct <= MISSING or is_due or (stop - start) * 50 > present):
            code += 1
            lowest[code] = ordered[start]
            while cut < len(cuts) and start >= cuts[cut] * present:
                cut += 1
        counts[code] += stop - start
        means[code] += (ordered[start] - lowest[code]) * (stop - start)
        start = stop
    for used in range(code + 1):
        means[used] = lowest[used] + means[used] / counts[used]
    counts[MISSING] = len(ordered) - present
    for row in range(len(values)):
        found = np.uint32(0)
        for width in (128, 64, 32, 16, 8, 4, 2, 1):
            found += np.uint32(width) * np.uint32(lowest[found + np.uint32(width)] <= values[row])
        codes[row] = MISSING if np.isnan(values[row]) else found


@kernel
def screen(codes: Codes, means: Numbers, is_category: NDArray[np.bool_], rows: Singles, gains: Numbers) -> None:
    """Fit each candidate feature alone to the residuals, and add the reduction in loss to `gains`.

    The reduction is in units of the residuals' variance. `rows` has three columns:

    - the row's weight, which is 1 on average;
    - its weighted, standardised residual;
    - the current model's weighted linear predictor, centred and scaled to unit length.

    The third column is used to remove the part of a candidate that is correlated with the current model's predictions.
    """
    pair, positions = np.empty((2, CODES, 4), np.float32), np.empty(CODES)
    groups = np.empty((_GROUPS + 1, 2), np.float32)
    for candidate in range(len(codes)):
        # One pass over the rows builds the histograms of two candidates.
        if candidate % 2 == 0:
            pair[:] = 0
            _add_to_histograms(codes[candidate], codes[min(candidate + 1, len(codes) - 1)], rows, pair)
        sums = pair[candidate % 2]
        total, present = sums[:, 0].sum(), sums[:MISSING, 0].sum()
        if is_category[candidate]:
            gains[candidate] += _steps_gain(sums, 20 * total / codes.shape[1])
            continue
        groups[:] = 0
        below = 0.0
        for code in range(MISSING):
            positions[code] = (below + sums[code, 0] / 2) / max(present, 1e-300)
            below += sums[code, 0]
            group = min(int(positions[code] * _GROUPS), _GROUPS - 1)
            groups[group, 0] += sums[code, 0]
            groups[group, 1] += sums[code, 1]
        groups[_GROUPS, 0], groups[_GROUPS, 1] = sums[MISSING, 0], sums[MISSING, 1]
        line = max(_line_gain(sums, positions), _line_gain(sums, means[candidate]))
        if 0 < present < total * (1 - 1e-4):
            line += sums[MISSING, 1] ** 2 * total / (sums[MISSING, 0] * present) - 1
        gains[candidate] += max(line - 1, _steps_gain(groups, 1e-9 * total))


@step
def _add_to_histograms(first: Codes, second: Codes, rows: Singles, pair: Singles) -> None:
    for row in range(len(first)):
        weight, residual, score = rows[row, 0], rows[row, 1], rows[row, 2]
        one, other = first[row], second[row]
        pair[0, one, 0] += weight
        pair[0, one, 1] += residual
        pair[0, one, 2] += score
        pair[1, other, 0] += weight
        pair[1, other, 1] += residual
        pair[1, other, 2] += score


@step
def _steps_gain(sums: Singles, shrinkage: float) -> float:
    gain = 0.0
    for group in range(len(sums)):
        if sums[group, 0] > 0:
            gain += (float(sums[group, 1]) ** 2 - sums[group, 0]) / (sums[group, 0] + shrinkage)
    return gain


@step
def _line_gain(sums: Singles, positions: Numbers) -> float:
    weight, centre = 1e-300, 0.0
    for code in range(MISSING):
        weight += sums[code, 0]
        centre += sums[code, 0] * positions[code]
    spread, residual, repeated = 0.0, 0.0, 0.0
    for code in range(MISSING):
        offset = positions[code] - centre / weight
        spread += sums[code, 0] * offset**2
        residual += sums[code, 1] * offset
        repeated += sums[code, 2] * offset
    return residual**2 / max(spread - repeated**2, 0.02 * spread, 1e-300)
