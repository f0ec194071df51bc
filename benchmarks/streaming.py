"""Time and peak memory of 44 window features over Parquet, by partitions and in memory.

    python benchmarks/streaming.py [--events 1e7] [--keys N] [--busiest SHARE] [--memory 2GB] [WAY ...]

Each way runs in a process of its own, after a small warm-up. The ratio is the first way's time over each one's.
At 100 million events the ways that work in memory need 11 GB. Linux only, for the peak memory.
"""

import argparse
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from streaming_data import window_features, write_data

WAYS = ("in memory", "by partitions", "to a file", "from frames")


def measure(way: str, folder: Path, memory: str) -> tuple[float, float, np.ndarray]:
    """Seconds, peak gigabytes, and each feature's total."""
    os.environ["PLAINFEAT_MEMORY"] = "1TB" if way == "in memory" else memory
    features, rows, log = window_features(), folder / "rows.parquet", folder / "events.parquet"
    features.compute(pl.read_parquet(rows, n_rows=50_000), {"log": pl.read_parquet(log, n_rows=50_000)})
    inputs = (pl.read_parquet(rows), pl.read_parquet(log)) if way == "from frames" else (rows, log)
    output = folder / "features.parquet" if way == "to a file" else None
    began = time.perf_counter()
    result = features.compute(inputs[0], {"log": inputs[1]}, output=output)
    seconds = time.perf_counter() - began
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9
    totals = (pl.scan_parquet(output) if output else result.lazy()).select(pl.col(list(features)).abs().sum())
    return seconds, peak, totals.collect().to_numpy()


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ways", nargs="*", default=WAYS[:3], help=", ".join(WAYS))
    parser.add_argument("--events", type=float, default=1e7)
    parser.add_argument("--keys", type=float, help="by default, one for each 100 events")
    parser.add_argument("--busiest", type=float, default=0.0, help="one key's share of the events and rows")
    parser.add_argument("--memory", default="2GB")
    args = parser.parse_args()
    if unknown := set(args.ways) - set(WAYS):
        parser.error(f"unknown way: {unknown.pop()}")
    with tempfile.TemporaryDirectory() as name:
        folder, first = Path(name), None
        in_new_process(write_data, folder, int(args.events), int(args.keys or args.events // 100), args.busiest)
        for way in args.ways:
            seconds, peak, totals = measured = in_new_process(measure, way, folder, args.memory)
            first = first or measured
            np.testing.assert_allclose(totals, first[2], rtol=1e-9)
            print(f"{way:14} {seconds:6.1f} s  {peak:5.2f} GB  ratio {first[0] / seconds:.2f}", flush=True)


if __name__ == "__main__":
    main()
