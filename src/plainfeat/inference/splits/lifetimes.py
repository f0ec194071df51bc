"""How entities' records end on a numeric clock. An export cuts a shared clock off for all, while own ages end apart."""

import numpy as np
import polars as pl

# On a clock that entities share, the log's end has more than this share of the entities that its middle or start has.
_FEWEST_STAYING = 0.5
# The start counts as having at least this share of all entities, because a few may reach the highest age by chance.
_FEWEST_AT_THE_START = 0.2


def lifetimes(records: pl.DataFrame) -> pl.DataFrame:
    """Each "entity" with its "first" and "last" "time"."""
    return records.group_by("entity").agg(first=pl.min("time"), last=pl.max("time"))


def end_together(records: pl.DataFrame, silence: float) -> bool:
    """An entity is there at the end if its last record is at most `silence` before the log's."""
    firsts, lasts = lifetimes(records).drop("entity").to_numpy().T
    middle = np.median(records["time"].to_numpy())
    in_the_middle, at_the_end = np.sum((firsts <= middle) & (middle <= lasts)), np.sum(lasts >= lasts.max() - silence)
    # Where entities come and go, the start has few too. Own ages would all be there.
    at_the_start = max(int(np.sum(firsts <= firsts.min() + silence)), _FEWEST_AT_THE_START * len(firsts))
    return bool(at_the_end > max(_FEWEST_STAYING * min(in_the_middle, at_the_start), 1))
