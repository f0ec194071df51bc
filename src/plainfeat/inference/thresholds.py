"""Thresholds that several checks of this layer share, in addition to those in `plainfeat.thresholds`."""

# Shares of rows.
MAJORITY, SIZEABLE_SHARE = 0.5, 0.2
# Effect sizes. In a large table any difference is significant, so a value must also fall to this ratio of another.
LARGE_DROP, MODERATE_DROP = 0.5, 0.75
# Two columns with a higher correlation than this hold the same information.
NEAR_PERFECT_CORRELATION = 0.97
# A grade, a band or a status such as "closed" has at most the first number of values, and a category the second.
FEW_VALUES, MOST_CATEGORIES = 12, 40
