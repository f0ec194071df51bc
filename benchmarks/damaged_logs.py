"""How often the checks at fit catch a planted fault, and how often they raise an alarm on a sound world.

    python benchmarks/damaged_logs.py [--worlds 100] [--seed 0] [--verbose]

Only the reading of the data runs, with no search. Exits 1 below 95% caught or above 1% false alarms.
"""

import argparse
import sys
from functools import partial

import damaged_logs_worlds as worlds
import numpy as np

import plainfeat as pf
from plainfeat.api.requests.request import read_data
from plainfeat.storage.options import DEFAULTS

ALARMS = {"stray dates", "outage", "doubled load", "early end", "late start", "clock", "entity", "copies"}


def of_a_log(plant, random, number):
    return plant(random, worlds.sound_log(random, worlds.RHYTHMS[number % len(worlds.RHYTHMS)]))


def of_a_table(make, random, _):
    return make(random)


# Each kind: its name, the finding that catches it, a world that has it, and a sound world that resembles it.
KINDS = [
    *(
        (name, name.lower(), partial(of_a_log, plant), partial(of_a_log, worlds.whole_log))
        for name, plant in (
            ("Stray dates", worlds.stray_dates),
            ("Outage", worlds.outage),
            ("Doubled load", worlds.doubled_load),
            ("Early end", worlds.early_end),
        )
    ),
    *(
        (name, finding, partial(of_a_table, faulty), partial(of_a_table, sound))
        for name, finding, faulty, sound in (
            ("Clock, beside a date that doesn't matter", "clock", worlds.moving_outcome, worlds.still_outcome),
            ("Clock, beside dates of birth", "clock", worlds.moving_outcome, worlds.birth_dates),
            ("Repeated id, beside ids that come again", "entity", worlds.repeated_ids, worlds.returning_ids),
            ("No id, beside precise measurements", "entity", worlds.repeated_without_id, worlds.precise_measurements),
            ("Copied rows, beside idle customers", "copies", worlds.copied_rows, worlds.idle_rows),
        )
    ),
]


def findings_of(case):
    """Return the words of each finding by its kind. A refusal for too few sound rows counts as finding the gap."""
    options = DEFAULTS.updated(case.options)
    try:
        problem = read_data(case.rows, case.tables, options, target=case.target, own=[], infers_tables=True).problem
    except pf.PlainfeatError as error:
        words = str(error)
        return {"early end" if "stops on" in words else "outage" if "no records" in words else "refusal": words}
    return {finding.kind: finding.words for finding in problem.checks if finding.kind in ALARMS}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=100, help="of each kind, and as many sound ones")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="print each miss and false alarm")
    arguments = parser.parse_args()
    totals = np.zeros(2, int)
    print("| Kind | Caught | False alarms |\n|---|---|---|")
    for position, (name, wanted, faulty, sound) in enumerate(KINDS):
        counts = np.zeros(2, int)
        for number in range(arguments.worlds):
            random = np.random.default_rng([arguments.seed, position, number])
            found, alarms = findings_of(faulty(random, number)), findings_of(sound(random, number))
            # Copies are together whether they were known as copies or as one entity.
            is_caught = wanted in found or (wanted == "copies" and "entity" in found)
            counts += is_caught, bool(alarms)
            if arguments.verbose and (alarms or not is_caught):
                print(f"  world {number}:", "" if is_caught else f"missed {found}", *alarms.values(), file=sys.stderr)
        totals += counts
        print(f"| {name} | {counts[0]} of {arguments.worlds} | {counts[1]} of {arguments.worlds} |", flush=True)
    caught, alarmed = totals / (arguments.worlds * len(KINDS))
    print(f"| All | {caught:.1%} | {alarmed:.1%} |")
    return int(caught < 0.95 or alarmed > 0.01)


if __name__ == "__main__":
    sys.exit(main())
