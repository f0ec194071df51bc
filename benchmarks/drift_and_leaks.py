"""How often `drift` and `find_leaks` are right, on simulated data with planted changes and leaks.

python benchmarks/drift_and_leaks.py [--seeds 20] [--leak-seeds 3]
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from checks.classic_leaks import FUNCTIONS, leaks_in
from checks.planted import FEATURES, JUMP, make_world, planted_changes

ROWS = 5_000


def drift(seeds: int) -> None:
    planted, found, unchanged, alarms, days_off = Counter(), Counter(), 0, 0, []
    for seed in range(seeds):
        world = make_world(seed, ROWS)
        model = world.fit()
        # Other customers altogether, so that nothing but chance ties the new rows to the fitted ones.
        others = make_world(seed + 1_000, ROWS)
        for later in (world, others):
            alarms += len(model.drift(later.later.drop("spend"), later.tables).flagged)
            unchanged += len(FEATURES)
        for kind, changed, names in planted_changes(others, seed):
            report = model.drift(changed.later.drop("spend"), changed.tables)
            planted[kind] += 1
            found[kind] += set(names) <= set(report.flagged)
            days_off += [abs((c.since - JUMP.date()).days) for c in report.changes if c.since and kind == "events"]
    for kind, count in planted.items():
        print(f"drift, {kind:8} flagged {found[kind]} of {count}")
    print(f"drift, unchanged features: flagged {alarms} of {unchanged}")
    print(f"drift, date of the jump in events: at most {max(days_off)} days off, in {len(days_off)} dated")


def leaks(seeds: int) -> None:
    planted = caught = honest = alarms = 0
    for seed in range(seeds):
        for function, (_, leaking) in FUNCTIONS.items():
            report = leaks_in(function, seed, ROWS)
            planted += len(leaking)
            caught += sum(name in report.leaks and report.leaks[name].table == table for name, table in leaking.items())
            honest += len(report.columns) - len(leaking)
            alarms += len(report.leaks.keys() - leaking.keys())
    print(f"find_leaks: caught {caught} of {planted} with the right table; alarms on {alarms} of {honest} honest twins")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--leak-seeds", type=int, default=3)
    arguments = parser.parse_args()
    drift(arguments.seeds)
    leaks(arguments.leak_seeds)
