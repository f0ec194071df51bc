"""Detects a forked process in which Polars would hang, waiting for threads that only the parent process has."""

import os
import sys
from functools import cache
from threading import Thread

import polars as pl

from plainfeat.errors import PlainfeatError

# Polars is assumed to hang if a tiny test query, which normally takes a millisecond, takes longer than this.
_PATIENCE_SECONDS = 3.0
_IMPORTED_IN = os.getpid()


def refuse_if_stuck() -> None:
    """Raise an error if Polars would hang in this process. The check costs nothing unless the process was forked."""
    if (probe := _probe(os.getpid())) is not None and probe.is_alive():
        raise PlainfeatError(
            "This process was forked from one that had used Polars, which can't run after that. Start workers with "
            'multiprocessing.get_context("spawn") or use threads, or load the tables in each worker and not before '
            "the fork (in gunicorn, without --preload)."
        )


@cache
def _probe(process: int) -> Thread | None:
    """Run a tiny Polars query in a thread, and return the thread. Return None if the process is not a fork."""
    workers = sys.modules.get("multiprocessing")
    is_forked_worker = workers and workers.parent_process() and workers.get_start_method(allow_none=True) == "fork"
    if process == _IMPORTED_IN and not is_forked_worker:
        return None

    def use_each_pool() -> None:
        pl.Series([2, 1]).sort()
        pl.LazyFrame({"n": [2, 1]}).filter(pl.col("n") > 1).collect(engine="streaming")

    probe = Thread(target=use_each_pool, daemon=True)
    probe.start()
    probe.join(_PATIENCE_SECONDS)
    return probe
