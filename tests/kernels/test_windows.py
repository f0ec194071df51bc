"""Each kernel against reading every window whole, on windows long enough to need its stacks, trees and heaps."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pytest

from plainfeat.kernels import bounds, threads
from plainfeat.kernels.accumulators import Decay, Ends, Gaps, Moments, Runs, Slope
from plainfeat.kernels.bounds import Windows, positions
from plainfeat.kernels.inputs import RecordValues
from plainfeat.kernels.lateness import ON_TIME, Lateness, find_lateness, step_over
from plainfeat.kernels.rolling import count_distinct, find_commonest, find_quantile
from plainfeat.kernels.sliding import summarise

NEVER = np.iinfo(np.int64).max
CODES = 7


@dataclass
class Scene:
    inputs: RecordValues
    offsets: np.ndarray
    windows: Windows
    lateness: Lateness
    seen: list[np.ndarray]  # for each query, its key's records that are known
    inside: list[np.ndarray]  # those of them that are in its window

    def numbers(self) -> list[np.ndarray]:
        return [self.inputs.numbers[records] for records in self.valued()]

    def valued(self) -> list[np.ndarray]:
        return [records[~np.isnan(self.inputs.numbers[records])] for records in self.inside]

    def codes(self) -> list[np.ndarray]:
        return [codes[codes >= 0] for codes in (self.inputs.codes[records] for records in self.inside)]


@pytest.fixture(params=["on time", "stepping back", "late", "late and stepping back", "back far", "late, back far"])
def scene(request, seed, monkeypatch) -> Scene:
    monkeypatch.setenv("PLAINFEAT_THREADS", "3")
    monkeypatch.setattr(threads, "SMALLEST_PART", 50)
    if "far" in request.param:
        monkeypatch.setattr(bounds, "_MOST_REREADING", 0)
    random, sizes, asked = np.random.default_rng(seed), [900, 0, 3, 40, 300], [200, 3, 0, 20, 60]
    offsets, query_offsets = np.cumsum([0, *sizes]), np.cumsum([0, *asked])
    times, at = (np.concatenate([np.sort(random.integers(0, 1_000, n)) for n in each]) for each in (sizes, asked))
    keys, count = np.repeat(np.arange(5, dtype=np.int32), asked), len(times)
    lengths = random.integers(0, 400, len(at)) if "back" in request.param else 250
    windows = Windows(keys, positions(times, offsets, keys, at - lengths), positions(times, offsets, keys, at))
    after, until, lateness = times, np.full(count, NEVER), ON_TIME
    if "late" in request.param:
        after = times + random.choice([0, 0, 3, 80, 2_000], count)
        until = np.where(random.random(count) < 0.3, after + random.integers(1, 100, count), NEVER)
        lateness = find_lateness(times, after, until, offsets, at, query_offsets)
    numbers = np.where(random.random(count) < 0.2, np.nan, random.normal(size=count).round(1))
    codes = np.repeat(random.integers(-1, CODES, count), 3)[:count].astype(np.int32)
    owners = np.repeat(np.arange(5), sizes)
    seen = [np.flatnonzero((owners == key) & (after < now) & (now <= until)) for key, now in zip(keys, at, strict=True)]
    inside = [records[records >= start] for records, start in zip(seen, windows.starts, strict=True)]
    return Scene(RecordValues(numbers, codes, times, 50.0), offsets, windows, lateness, seen, inside)


def reports(family, scene: Scene) -> dict[str, np.ndarray]:
    return summarise(family, scene.inputs, scene.windows, scene.lateness)


def check(got, function, windows, empty=np.nan, fewest=1):
    expected = [function(window) if len(window) >= fewest else empty for window in windows]
    np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-12)


def test_moments(scene):
    got = reports(Moments, scene)
    check(got["sum"], np.sum, scene.numbers(), empty=0)
    for name in ("mean", "min", "max"):
        check(got[name], getattr(np, name), scene.numbers())
    check(got["std"], lambda numbers: numbers.std(ddof=1), scene.numbers(), fewest=2)


def test_slope_and_decay(scene):
    numbers, _, times, half_life = scene.inputs

    def slope(records):
        return np.polyfit(times[records], numbers[records], 1)[0] if np.ptp(times[records]) else np.nan

    def decayed(records):
        return numbers[records] @ 0.5 ** ((times[records[-1]] - times[records]) / half_life)

    check(reports(Slope, scene)["slope"], slope, scene.valued())
    check(reports(Decay, scene)["total"], decayed, scene.valued(), empty=0)


def test_ends_gaps_and_runs(scene):
    ends, runs = reports(Ends, scene), reports(Runs, scene)
    for name, function, empty in (("count", len, 0), ("first", min, -1), ("last", max, -1)):
        check(ends[name], function, scene.inside, empty)
    gaps = reports(Gaps, scene)["longest"]
    check(gaps, lambda records: np.diff(scene.inputs.times[records]).max(), scene.inside, empty=-1, fewest=2)
    lengths = [[len(list(run)) for _, run in groupby(codes)] for codes in scene.codes()]
    check(runs["runs"], len, lengths, empty=0)
    check(runs["last_length"], lambda each: each[-1], lengths, empty=0)


@pytest.mark.parametrize("share", [0.0, 0.5, 0.9, 1.0])
def test_quantiles(scene, share):
    got = find_quantile(scene.inputs.numbers, share, scene.windows, scene.lateness)
    check(got, lambda numbers: np.quantile(numbers, share), scene.numbers())


def test_distinct_and_commonest(scene):
    arguments = (scene.inputs.codes, CODES, scene.windows, scene.lateness)
    check(count_distinct(*arguments), lambda codes: len(set(codes)), scene.codes(), empty=0)
    commonest, share = find_commonest(*arguments)
    check(commonest, lambda codes: np.bincount(codes).argmax(), scene.codes(), empty=-1)
    check(share, lambda codes: np.bincount(codes).max() / len(codes), scene.codes())


def test_windows_that_keep_stepping_back_are_put_in_an_order_that_moves_little(seed):
    random, count = np.random.default_rng(seed), 10_000
    stops = np.sort(random.integers(0, 100_000, count)).astype(np.int32)
    jumping = Windows(np.zeros(count, np.int32), (stops * random.random(count)).astype(np.int32), stops)
    steady = jumping._replace(starts=stops // 2)
    assert (jumping.are_costly_to_follow(), jumping.are_costly_to_restart()) == (True, True)
    assert (steady.are_costly_to_follow(), steady.are_costly_to_restart()) == (False, False)
    moved = sum(np.abs(np.diff(bounds[jumping.nearby_order()])).sum() for bounds in (jumping.starts, stops))
    assert moved < 2 * 100_000 * count**0.5


@pytest.mark.parametrize("scene", ["late"], indirect=True)
@pytest.mark.parametrize("count", [1, 7, 500])
def test_stepping_back_passes_only_known_records(scene, count):
    keys, _, stops = scene.windows
    starts = step_over(scene.offsets[keys].astype(np.int32), stops, -count, keys, scene.offsets, scene.lateness)
    for records, start in zip(scene.seen, starts, strict=True):
        assert np.array_equal(records[records >= start], records[-count:])
