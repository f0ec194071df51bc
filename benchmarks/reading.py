"""Reading a clean CSV file, against Polars in the same run.

    python benchmarks/reading.py --megabytes 1000

plainfeat   opens the file and types every column as a fit does: numbers, timestamps, and tidied text.
plain       `polars.read_csv(path)`, which types numbers and leaves timestamps as text.
with dates  `polars.read_csv(path, try_parse_dates=True)`, which gives the same columns as plainfeat.

The sides take turns on a simulated file that is in the page cache, and each one's best round counts.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from plainfeat.tables.table import Table

BLOCK_ROWS = 200_000


def _timestamps(seconds: np.ndarray) -> pl.Series:
    return pl.Series((1_700_000_000 + seconds) * 1000).cast(pl.Datetime("ms"))


def invoice_lines(rng: np.random.Generator, start: int) -> pl.DataFrame:
    """Mostly text, with a few invoice numbers that are not numbers."""
    invoices = (start + np.arange(BLOCK_ROWS)) // 20
    products = rng.integers(0, 4000, BLOCK_ROWS)
    return pl.DataFrame(
        {
            "invoice": pl.Series(np.where(invoices % 50 == 3, "C", "")) + pl.Series(500_000 + invoices).cast(pl.String),
            "stock_code": pl.Series([f"{20_000 + n}{'A' * (n % 5 == 0)}" for n in range(4000)]).gather(products),
            "description": pl.Series([f"WHITE HANGING LANTERN NO {n}" for n in range(4000)]).gather(products),
            "quantity": rng.geometric(0.1, BLOCK_ROWS),
            "invoiced_at": _timestamps(invoices * 60),
            "price": rng.lognormal(1, 1, BLOCK_ROWS).round(2),
            "customer": 12_000 + invoices * 7919 % 6000,
            "country": pl.Series(["United Kingdom", "France", "Germany", "Norway"]).gather(invoices % 4),
        }
    )


def numeric_events(rng: np.random.Generator, start: int) -> pl.DataFrame:
    """Numbers, and a different timestamp on every line."""
    return pl.DataFrame(
        {
            "customer": rng.integers(0, 1_000_000, BLOCK_ROWS),
            "at": _timestamps(start + np.arange(BLOCK_ROWS)),
            "store": rng.integers(0, 500, BLOCK_ROWS),
            "items": rng.geometric(0.3, BLOCK_ROWS),
            "amount": rng.lognormal(3, 1, BLOCK_ROWS).round(2),
            "score": rng.normal(size=BLOCK_ROWS).round(4),
        }
    )


def write_file(path: Path, block: Callable[[np.random.Generator, int], pl.DataFrame], megabytes: int) -> None:
    rng, start = np.random.default_rng(0), 0
    with path.open("wb") as file:
        while path.stat().st_size < megabytes * 10**6:
            block(rng, start).write_csv(file, include_header=start == 0, datetime_format="%Y-%m-%d %H:%M:%S")
            start += BLOCK_ROWS


def read_with_plainfeat(path: Path) -> pl.DataFrame:
    table = Table.open(path, "rows", learning=True)
    return pl.DataFrame([table.column(name) for name in table.names])


SIDES: dict[str, Callable[[Path], pl.DataFrame]] = {
    "plainfeat": read_with_plainfeat,
    "plain": pl.read_csv,
    "with dates": lambda path: pl.read_csv(path, try_parse_dates=True),
}


def seconds_taken(read: Callable[[Path], pl.DataFrame], path: Path) -> tuple[float, float]:
    """On the clock, and on all cores together."""
    wall, cpu = time.perf_counter(), time.process_time()
    _kept_until_timed = read(path)
    return time.perf_counter() - wall, time.process_time() - cpu


def compare(path: Path, rounds: int) -> None:
    if not read_with_plainfeat(path).equals(SIDES["with dates"](path)):
        raise SystemExit(f"The two readings of {path.name} differ.")
    best = np.min([[seconds_taken(read, path) for read in SIDES.values()] for _ in range(rounds)], axis=0)
    print(f"{path.stem}, {path.stat().st_size / 1e6:,.0f} MB")
    for side, (wall, cpu) in zip(SIDES, best, strict=True):
        ratios = f"plainfeat takes {best[0, 0] / wall:.2f}x wall, {best[0, 1] / cpu:.2f}x CPU"
        print(f"  {side:<11}{wall:6.2f} s wall {cpu:6.2f} s CPU   {ratios if side != 'plainfeat' else ''}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for block in (invoice_lines, numeric_events):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"{block.__name__}.csv")
            write_file(path, block, options.megabytes)
            compare(path, options.rounds)


if __name__ == "__main__":
    main()
