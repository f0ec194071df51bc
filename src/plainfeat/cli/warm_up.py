"""Shortens the first search after installation, by compiling some Numba kernels in a second process.

Numba compiles one kernel at a time in each process. The second process fills the disk cache with the kernels that
the search needs last.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from plainfeat.kernels.compiling import first_compilation_listeners
from plainfeat.kernels.threads import thread_count


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """While the `with` block runs, compile Numba kernels in a helper process, if any need compiling."""
    started: list[subprocess.Popen[bytes]] = []

    def start() -> None:
        # -P stops Python from importing files in the working folder as modules.
        command = [sys.executable, "-P", "-c", f"from {__name__} import run_small_jobs; run_small_jobs()"]
        nowhere = subprocess.DEVNULL
        with suppress(OSError):
            started.append(subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere))

    if thread_count() > 1:
        first_compilation_listeners.append(start)
    try:
        yield
    finally:
        first_compilation_listeners.clear()
        for process in started:
            process.kill()
            process.wait()


def run_small_jobs() -> None:
    """Run tiny example jobs, so that Numba compiles their kernels and caches them on disk."""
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
