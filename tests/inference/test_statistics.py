"""The statistics that the checks share give SciPy's values, and a neutral one where they are undefined."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from plainfeat.inference.statistics import group_difference_p_value, rank_correlation, ranks, unexplained_share


def test_rank_correlation_is_spearmans_over_the_complete_rows(seed):
    first, noise = np.random.default_rng(seed).integers(0, 9, (2, 200))
    with_blanks = pl.Series(first + noise).scatter(range(20), None)
    expected = stats.spearmanr(first[20:], (first + noise)[20:]).statistic
    assert rank_correlation(pl.Series(first), with_blanks) == pytest.approx(expected)


@pytest.mark.parametrize("values", [[], [1.0, 2.0], [5.0, 5.0, 5.0], [None, None, None]])
def test_an_undefined_rank_correlation_is_0(values):
    assert rank_correlation(pl.Series(values, dtype=pl.Float64), np.arange(len(values), dtype=float)) == 0


def test_groups_are_compared_by_the_kruskal_wallis_test(seed):
    groups = np.arange(3_000) % 6
    values = np.random.default_rng(seed).poisson(3 + 0.02 * groups).astype(float)
    expected = stats.kruskal(*(values[groups == group] for group in range(6))).pvalue
    assert group_difference_p_value(groups, ranks(values)) == pytest.approx(expected, rel=0.02)


def test_groups_explain_nothing_of_a_constant():
    assert unexplained_share(np.arange(10) % 2, np.ones(10)) == 1
