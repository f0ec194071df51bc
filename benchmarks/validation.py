"""How often a biased segment or a proxy is named, on simulated models with and without one.

    python benchmarks/validation.py [--seeds 50]
    python benchmarks/validation.py --time

Each table has 5,000 rows and 12 columns, and the kinds of target take turns. In every other table, the rows of a week
share a shock. In a planted one, a fifth of the rows is shifted by a column that the model may not read, and one feature
correlates at 0.5 with a second protected column.
With --time, it sets a backtest of four periods against one search.
"""

import argparse
import time
import warnings

import numpy as np
import polars as pl

import plainfeat as pf

TARGETS = ("quantity", "yes or no", "three classes")


def simulated(seed, is_planted, rows=5_000):
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(6, rows))
    group, is_woman = random.choice(list("abcde"), rows), random.random(rows) < 0.5
    if is_planted:
        numbers[0] = np.sqrt(0.75) * numbers[0] + is_woman - 0.5
    score = numbers[0] - 0.7 * numbers[1] + 0.5 * np.abs(numbers[2]) + 1.2 * is_planted * (group == "c")
    days = np.sort(random.integers(0, 700, rows))
    noisy = score + random.logistic(size=rows) + seed % 2 * random.normal(0, 0.5, 100)[days // 7]
    target = (noisy, noisy > 1.5, np.array(["low", "mid", "top"])[np.digitize(noisy, [-0.5, 1.5])])[seed % 3]
    columns = {f"x{place}": values for place, values in enumerate(numbers)}
    columns |= {f"kind{size}": random.choice([f"k{n}" for n in range(size)], rows) for size in (3, 8, 20)}
    day = pl.Series(19_000 + days).cast(pl.Date)
    return pl.DataFrame({**columns, "day": day, "group": group, "is_woman": is_woman, "y": target})


def discovered(rows):
    return pf.discover(rows, target="y", time="day", protected=["group", "is_woman"])


def count_findings(seeds):
    for is_planted in (False, True):
        biased = proxies = 0
        for seed in range(seeds):
            findings = discovered(simulated(seed, is_planted)).findings
            segments = {(each.column, each.segments[0].label) for each in findings.review.biased}
            named = {proxy.column for proxy in findings.proxies if "x0" in proxy.feature or not is_planted}
            biased += ("group", "c") in segments if is_planted else bool(segments)
            proxies += "is_woman" in named if is_planted else bool(named)
        print(
            f"{'Planted' if is_planted else 'Sound':8} biased segment {biased} of {seeds}, proxy {proxies} of {seeds}"
        )


def time_a_backtest():
    for seed, target in enumerate(TARGETS):
        rows = simulated(seed, is_planted=True, rows=20_000)
        discovered(rows)
        began = time.perf_counter()
        model = discovered(rows)
        searched = time.perf_counter()
        model.backtest(rows, periods=4)
        search, backtest = searched - began, time.perf_counter() - searched
        print(f"{target:14} discover {search:.1f} s, backtest {backtest:.1f} s: {backtest / search:.1f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--time", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", pf.PlainfeatWarning)
    if arguments.time:
        time_a_backtest()
    else:
        count_findings(arguments.seeds)
