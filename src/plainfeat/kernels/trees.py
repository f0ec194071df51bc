"""Grows one regression tree of gradient boosting on binned columns, and measures each column's importance."""

import numpy as np
from numpy.typing import NDArray

from plainfeat.kernels.arrays import Numbers
from plainfeat.kernels.compiling import kernel, step

Codes = NDArray[np.uint8]

# The number of bins for each column. The last bin is for missing values.
BINS = 64
MISSING_BIN = BINS - 1


@step
def _histogram(codes: Codes, nodes: Codes, gradients: Numbers, hessians: Numbers, sums: Numbers) -> None:
    """Add each row's gradient, its hessian and a count of 1 to `sums`, at the row's node and bin."""
    for row in range(len(gradients)):
        node, code = nodes[row], codes[row]
        sums[node, code, 0] += gradients[row]
        sums[node, code, 1] += hessians[row]
        sums[node, code, 2] += 1


@kernel
def find_splits(
    codes: Codes,
    columns: NDArray[np.int64],
    nodes: Codes,
    gradients: Numbers,
    hessians: Numbers,
    fewest: float,
    splits: Numbers,
    sums: Numbers,
) -> None:
    """Find the best split of each tree node, and write it to that node's row of `splits`.

    A row of `splits` holds six numbers: the gain, the column, the last bin that goes left, whether missing values go
    left, the left leaf's value and the right leaf's value. If a node has no useful split, its gain stays 0. Only the
    first `len(gradients)` rows of the data are used. `sums` is working memory.
    """
    for column in columns:
        for node in range(len(splits)):
            for code in range(BINS):
                sums[node, code, 0] = sums[node, code, 1] = sums[node, code, 2] = 0
        _histogram(codes[column], nodes, gradients, hessians, sums)
        for node in range(len(splits)):
            gradient = hessian = rows = 0.0
            for code in range(BINS):
                gradient += sums[node, code, 0]
                hessian += sums[node, code, 1]
                rows += sums[node, code, 2]
            # L2 regularisation shrinks each leaf's value toward 0. It acts like three extra rows with zero gradient.
            ridge = 3 * hessian / max(rows, 1.0) + 1e-12
            for missing_left in range(2 if sums[node, MISSING_BIN, 2] else 1):
                left_gradient = missing_left * sums[node, MISSING_BIN, 0]
                left_hessian = missing_left * sums[node, MISSING_BIN, 1] + ridge
                left_rows = missing_left * sums[node, MISSING_BIN, 2]
                for code in range(MISSING_BIN):
                    if not sums[node, code, 2]:
                        continue
                    left_gradient += sums[node, code, 0]
                    left_hessian += sums[node, code, 1]
                    left_rows += sums[node, code, 2]
                    if fewest <= left_rows <= rows - fewest:
                        left = left_gradient / left_hessian
                        right = (gradient - left_gradient) / (hessian - left_hessian + 2 * ridge)
                        unsplit = gradient * gradient / (hessian + ridge)
                        gain = left * left_gradient + right * (gradient - left_gradient) - unsplit
                        if gain > splits[node, 0]:
                            splits[node, 0], splits[node, 1], splits[node, 2] = gain, column, code
                            splits[node, 3], splits[node, 4], splits[node, 5] = missing_left, left, right


@kernel
def descend(
    codes: Codes, splits: Numbers, gradients: Numbers, nodes: Codes, steps: Numbers, importance: Numbers
) -> None:
    """Move each row one level down the tree, and write the value of its new node to `steps`.

    For each row, `gradient * (new value - old value)` is added to the `importance` of the split column.
    """
    for row in range(len(nodes)):
        node = nodes[row]
        side = 0
        if splits[node, 0] > 0:
            column = int(splits[node, 1])
            code = codes[column, row]
            side = int(splits[node, 3] == 0) if code == MISSING_BIN else int(code > splits[node, 2])
            importance[column] += gradients[row] * (splits[node, 4 + side] - steps[row])
            steps[row] = splits[node, 4 + side]
        nodes[row] = 2 * node + side
