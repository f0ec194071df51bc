"""Thresholds that are shared by the data checks in `plainfeat.inference`. `plainfeat.thresholds` has more."""

# The shares of rows that the data checks treat as "most" and as "a sizeable part".
MAJORITY, SIZEABLE_SHARE = 0.5, 0.2
# Minimum effect sizes. In a large table even a tiny difference is statistically significant. So a check accepts that a
# quantity has dropped only if it also falls to this fraction of its expected or earlier level.
LARGE_DROP, MODERATE_DROP = 0.5, 0.75
# Two columns with a correlation above this are treated as holding the same information.
NEAR_PERFECT_CORRELATION = 0.97
# A column with at most `FEW_VALUES` distinct values is treated as a small set of options, such as grades or statuses. A
# column with more than `MOST_CATEGORIES` distinct values is not treated as categorical.
FEW_VALUES, MOST_CATEGORIES = 12, 40
