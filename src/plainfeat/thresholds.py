"""Thresholds that many data checks share, so that "nearly all" or "significant" means the same everywhere.

A check defines its own threshold only if none of these is suitable, and then it explains why.
"""

# Thresholds for a share of the rows. Real tables have a few unusual rows, so no check requires exactly 100% or 0%.
ALL_BUT_STRAYS, NEARLY_ALL, LARGE_MAJORITY = 0.98, 0.95, 0.9
STRAY_SHARE, SMALL_SHARE, NOTABLE_SHARE = 0.02, 0.05, 0.1

# The z-scores at which a difference is significant. `SURE_Z` is for a test that is repeated on many columns.
CLEAR_Z, SURE_Z = 3.0, 4.0
# Half the width of a 95% confidence interval, in standard errors.
Z_95 = 1.96
# The p-value threshold for a test in which a false positive would make the user lose a good column.
TINY_P_VALUE = 1e-6

# The minimum sample sizes for estimating a proportion, and for judging a pattern such as a distribution's shape.
FEWEST_CASES, FEWEST_FOR_A_SHAPE = 20, 100

# How many rows a data check samples. `SMALL_SAMPLE` is for slow checks, which test pairs of columns or fit a model.
# `SAMPLE_ROWS` is for most checks. `LARGE_SAMPLE` is for the records of an event log.
SMALL_SAMPLE, SAMPLE_ROWS, LARGE_SAMPLE = 2_000, 20_000, 200_000

# The most items to name in one sentence of a message, and the most items to show in one list or chart.
MOST_NAMED, MOST_LISTED = 3, 12
