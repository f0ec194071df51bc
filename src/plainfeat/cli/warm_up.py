"""On a first run, a second process compiles the loops that a search needs last, and leaves them in the cache.

A process compiles one loop at a time, whatever its threads.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from plainfeat.kernels.compiling import first_compilation_listeners
from plainfeat.kernels.threads import thread_count


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """The second process starts only if this one has to compile, and ends with the block."""
    started: list[subprocess.Popen[bytes]] = []

    def start() -> None:
        # -P keeps files of the working folder from standing in for modules.
        command = [sys.executable, "-P", "-c", f"from {__name__} import rehearse; rehearse()"]
        nowhere = subprocess.DEVNULL
        with suppress(OSError):
            started.append(subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere))

    first_compilation_listeners.extend([start] * (thread_count() > 1))
    try:
        yield
    finally:
        first_compilation_listeners.clear()
        for process in started:
            process.kill()
            process.wait()


def rehearse() -> None:
    """The smallest jobs that call those loops: a search on a flat table, then the rarer summaries of a log."""
    import numpy as np
    import polars as pl

    import plainfeat as pf

    numbers = np.arange(200)
    pf.discover(pl.DataFrame({"x": np.sin(numbers), "y": np.sin(numbers) + np.cos(7 * numbers)}), target="y")
    times = np.datetime64("2024-01-01T12", "us") + numbers.astype("m8[D]")
    log = pl.DataFrame({"key": numbers % 2, "at": times, "known": times + np.timedelta64(3, "D"), "x": np.sin(numbers)})
    for known in ("known", None):
        events = pf.Events("log", key="key", time="at", known=known)
        for feature in (events.decayed_count("9d"), events.slope("x"), events.longest_gap()):
            pf.FeatureSet({"value": feature}, time="at").compute(log.select("key", "at"), {"log": log})
