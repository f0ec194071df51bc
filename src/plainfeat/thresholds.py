"""Thresholds that many checks of data share, so that "nearly all" or "beyond chance" means one thing everywhere.

A check has a number of its own only where none of these fits, and then says why.
"""

# Shares of rows or records. Real tables have a few odd rows, so "all" and "none" are never demanded.
ALL_BUT_STRAYS, NEARLY_ALL, LARGE_MAJORITY = 0.98, 0.95, 0.9
STRAY_SHARE, SMALL_SHARE, NOTABLE_SHARE = 0.02, 0.05, 0.1

# Standard errors by which a difference is beyond chance. The second is for a test that is made on many columns.
CLEAR_Z, SURE_Z = 3.0, 4.0
# Half of a 95% interval, in standard errors.
Z_95 = 1.96
# The p-value for a test whose false alarm would cost the user a good column.
TINY_P_VALUE = 1e-6

# The fewest cases from which a share or a pattern is judged.
FEWEST_CASES, FEWEST_FOR_A_SHAPE = 20, 100

# Rows that a check samples: for a test of pairs or one that fits a model, for most tests, and for records of a log.
SMALL_SAMPLE, SAMPLE_ROWS, LARGE_SAMPLE = 2_000, 20_000, 200_000

# Items that one sentence names, and that one list or chart shows.
MOST_NAMED, MOST_LISTED = 3, 12
