"""How often the checks for hindsight are right, in simulated worlds with one planted fault and in as many sound ones.

python benchmarks/hindsight.py [--worlds 10] [--first-seed 1000] [--only WORD] [-v]

Only the reading and the checks run, with no search. A fault is caught if its columns are left out. A world gives a
false alarm if any other column is.
"""

import argparse
import sys
from collections import Counter
from functools import partial
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from inference import businesses, flat_tables

from plainfeat.inference.columns.cleaning import find_sentinels


def left_out(make, kind, seed, is_planted):
    case = make(kind, seed, is_planted)
    return case.planted, {finding.column: finding.words for finding in case.findings()}


def codes(seed, is_planted):
    numbers, planted = flat_tables.measurements(seed, is_planted)
    return set(planted), {code: f"took {code} for a code" for code in find_sentinels(numbers)}


FAMILIES = {
    "Overwritten columns": (businesses.overwritten, businesses.OVERWRITTEN),
    "Updated records": (businesses.updated, businesses.UPDATED),
    "Filled in after the outcome": (flat_tables.filled_in, flat_tables.FILLED_IN),
    "Restatements of the target": (flat_tables.restated, flat_tables.RESTATED),
    "A class that is a cut": (flat_tables.cut, flat_tables.CUTS),
    "Computed from hindsight": (flat_tables.computed, flat_tables.COMPUTED),
    "Length of observation": (flat_tables.observed, flat_tables.OBSERVED),
}
TRIALS = [
    *((family, kind, partial(left_out, make, kind)) for family, (make, kinds) in FAMILIES.items() for kind in kinds),
    *[("Sentinel values", "any", codes)] * 5,
]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--worlds", type=int, default=10, help="planted worlds of each kind")
    parser.add_argument("--first-seed", type=int, default=1_000)
    parser.add_argument("--only", default="", help="a word of a family or kind")
    parser.add_argument("-v", action="store_true", help="show each mistake")
    args = parser.parse_args()
    worlds, caught, alarms, alarms_beside = Counter(), Counter(), Counter(), Counter()
    seeds = count(args.first_seed)
    for family, kind, trial in TRIALS:
        for seed in [next(seeds) for _ in range(args.worlds)]:
            if args.only not in f"{family} {kind}":
                continue
            (planted, found), (_, in_sound) = trial(seed, True), trial(seed, False)
            wrong = {name: words for name, words in found.items() if name not in planted}
            for total in (family, "All"):
                worlds[total] += 1
                caught[total] += planted <= set(found)
                alarms[total] += bool(in_sound)
                alarms_beside[total] += bool(wrong)
            mistakes = [*(f"missed {name}" for name in planted - set(found)), *(wrong | in_sound).values()]
            for mistake in mistakes if args.v else ():
                print(f"{family}, {kind}, seed {seed}: {mistake}", flush=True)
    print("| Fault | Caught | False alarms in sound worlds | Beside the fault |\n|---|---|---|---|")
    for family in sorted(worlds, key="All".__eq__):
        cells = [f"{tally[family]} of {worlds[family]}" for tally in (caught, alarms, alarms_beside)]
        print(f"| {family} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
