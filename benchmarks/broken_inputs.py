"""How often `predict` refuses a broken batch and a sound one, and what the checks cost.

    python benchmarks/broken_inputs.py [--worlds 60] [--first-seed 0] [--events 5000000] [-v] [TASK_FOLDER ...]

The batches are those of simulated worlds, and of any tasks that you supply: see real_batches.py. A broken batch counts
as caught only if the refusal names the table and column. Exits 1 if fewer than 97% of all broken batches are caught,
or more than 0.2% of all sound ones are refused. --events 0 leaves out the timings.
"""

import argparse
import sys
import time
import warnings
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

import plainfeat as pf
from plainfeat import col

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from checks.broken import TRIALS, Trial, refusal
from real_batches import real_trial

LEAST_CAUGHT, MOST_FALSE_ALARMS = 0.97, 0.002
REPEATS = 9


def detection(source: str, trials: Iterable[tuple[str, Trial]], verbose: bool) -> np.ndarray:
    """How many were refused, and how many were tried. Each is given for the broken batches and for the sound."""
    tried, refused = (Counter(), Counter()), (Counter(), Counter())
    for name, trial in trials:
        for is_sound, cases in enumerate((trial.broken, trial.sound)):
            for case in cases:
                words, kind = refusal(trial.model, case), case.kind.partition(" (")[0]
                is_refused = words is not None and all(name in words for name in case.names)
                tried[is_sound][kind] += 1
                refused[is_sound][kind] += is_refused
                if verbose and is_refused == is_sound:
                    print(f"{name}, {case.rows.height} rows, {case.kind}: {words}", flush=True)
    shares = [part.total() / whole.total() for part, whole in zip(refused, tried, strict=True)]
    for is_sound, title in enumerate(("broken batches caught", "sound batches refused")):
        print(f"{source}, {title}: {refused[is_sound].total()} of {tried[is_sound].total()} ({shares[is_sound]:.2%})")
        for kind, count in tried[is_sound].items():
            print(f"  {kind:55} {refused[is_sound][kind]:4} of {count}")
    return np.array([[part.total() for part in counts] for counts in (refused, tried)])


def overhead(label: str, predict, *inputs) -> None:
    """The two take turns, and the quickest run of each counts."""
    seconds = {True: [], False: []}
    for check in [True, False] * REPEATS:
        began = time.perf_counter()
        predict(*inputs, check=check)
        seconds[check].append(time.perf_counter() - began)
    checked, unchecked = min(seconds[True]), min(seconds[False])
    print(f"  {label:60} {1_000 * unchecked:8.2f} ms  with checks {checked / unchecked:.2f} times as long")


def costs(events: int) -> None:
    print("Time of predict")
    random, at = np.random.default_rng(0), datetime(2024, 6, 1)
    visits = pf.Events("visits", "customer", "at")
    features = {
        "completed": visits.where(col("status") == "completed").last("30d").count(),
        "spent": visits.last("90d").sum("amount"),
        "basket": visits.last("365d").mean("amount"),
        "recency": visits.time_since_latest("days"),
        "income": col("income"),
        "region": col("region"),
    }
    for count, key_type in ((events, pl.Int64), (events, pl.String), (events // 100, pl.Int64)):
        people = count // 25
        log = pl.DataFrame(
            {
                "customer": pl.Series(random.integers(0, people, count)).cast(key_type),
                "at": np.datetime64(at, "us") - random.integers(1, 700 * 86_400, count).astype("m8[s]"),
                "amount": random.lognormal(3, 1, count),
                "status": pl.Series(["completed", "cancelled"]).gather(random.integers(0, 2, count)),
            }
        )
        rows = pl.DataFrame({"customer": pl.Series(np.arange(people)).cast(key_type)}).with_columns(
            at=at, income=random.lognormal(10, 1, people), region=random.choice(["north", "south"], people)
        )
        model = pf.fit(features, rows.head(2_000), {"visits": log}, random.normal(size=min(people, 2_000)), time="at")
        overhead(f"{people:,} rows, {count:,} events, {key_type} keys", model.predict, rows, {"visits": log})
    prepared = model.prepare({"visits": log})
    overhead("1,000 prepared rows", prepared.predict, rows.head(1_000))
    overhead("One prepared row", prepared.predict, rows.row(0, named=True))
    flat = pl.DataFrame({f"x{n}": random.lognormal(0, 1, events // 10) for n in range(10)})
    model = pf.fit(flat.columns, flat.head(2_000).with_columns(y=pl.col("x0") + pl.col("x1")), target="y")
    overhead(f"A flat table of {flat.height:,} rows and 10 columns", model.predict, flat)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--develop", action="store_true", help="take the tasks' batches from their training rows")
    parser.add_argument("--worlds", type=int, default=60)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("-v", action="store_true", help="print each miss and each false alarm")
    args = parser.parse_args()
    warnings.simplefilter("ignore", pf.PlainfeatWarning)
    seeds = range(args.first_seed, args.first_seed + args.worlds)
    simulated = ((f"{make.__name__}({seed})", make(seed)) for make in TRIALS for seed in seeds)
    real = ((folder.name, real_trial(folder, args.develop)) for folder in args.folders)
    counts = [detection("Simulated", simulated, args.v)] if args.worlds else []
    counts += [detection("Tasks", real, args.v)] if args.folders else []
    if args.events:
        costs(args.events)
    if counts:
        caught, false_alarms = np.divide(*sum(counts))
        print(f"In all, {caught:.2%} of the broken batches were caught, and {false_alarms:.2%} of the sound refused")
        sys.exit(int(caught < LEAST_CAUGHT or false_alarms > MOST_FALSE_ALARMS))


if __name__ == "__main__":
    main()
