"""Grouping, sorting and numbering against NumPy, at sizes that need several bins and threads."""

import numpy as np
import pytest

from plainfeat.kernels.arrays import kept_places, take
from plainfeat.kernels.bounds import positions
from plainfeat.kernels.grouping import Grouping
from plainfeat.kernels.numbering import Numbering

WIDEST = np.iinfo(np.int64)


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("PLAINFEAT_THREADS", "3")


@pytest.mark.parametrize(
    ("count", "keys"), [(0, 0), (5, 0), (0, 4), (90, 7), (9_000, 0), (9_000, 70), (150_000, 1), (150_000, 40_000)]
)
@pytest.mark.parametrize("spread", [3, 10**6, WIDEST.max])
def test_groups_are_in_order_of_time_then_ties_then_place(count, keys, spread, seed):
    random = np.random.default_rng(seed)
    codes = random.integers(-1, keys, count).astype(np.int32)
    times, first, second = random.integers(-spread, spread, count), *random.integers(0, 3, (2, count))
    expected = np.lexsort((second, first, times, codes))[np.count_nonzero(codes < 0) :]

    grouping = Grouping(codes, keys)

    assert np.array_equal(grouping.sort_by(times, [lambda: first, lambda: second]), times[expected])
    assert np.array_equal(grouping.places, expected)
    assert np.array_equal(grouping.offsets, np.searchsorted(codes[expected], np.arange(keys + 1)))


def test_times_in_tight_clusters_are_sorted(seed):
    random = np.random.default_rng(seed)
    times = 2 ** random.integers(0, 62, 5_000) + random.integers(0, 50, 5_000)
    assert np.array_equal(Grouping(np.zeros(5_000, np.int32), 1).sort_by(times), np.sort(times))


@pytest.mark.parametrize("spread", [50, 10**5, WIDEST.max])
def test_equal_integers_and_only_those_share_a_code(spread, seed):
    random = np.random.default_rng(seed)
    values = random.choice(random.integers(-spread, spread, 20_000), 70_000)
    others = np.concatenate([values[:50], random.integers(-spread, spread, 50), [WIDEST.min, WIDEST.max]])

    numbering = Numbering(values)

    distinct = values[numbering.firsts]
    assert np.array_equal(np.sort(distinct), np.unique(values))
    assert np.array_equal(distinct[numbering.codes], values)
    found = numbering.find(others)
    assert np.array_equal(found >= 0, np.isin(others, values))
    assert np.array_equal(distinct[found[found >= 0]], others[found >= 0])


@pytest.mark.parametrize("keys", [2, 3_000])
def test_positions_are_found_whichever_way_the_edges_move(keys, seed):
    random = np.random.default_rng(seed)
    records = np.sort(random.integers(0, keys * 1_000, 20_000))
    asked = np.sort(random.integers(0, keys, 30_000)).astype(np.int32)
    edges = random.integers(0, 1_000, len(asked))
    offsets = np.searchsorted(records, np.arange(keys + 1) * 1_000)
    expected = np.searchsorted(records, asked * 1_000 + edges)
    assert np.array_equal(positions(records % 1_000, offsets, asked, edges), expected)


@pytest.mark.parametrize("count", [0, 1, 15, 16, 17, 255, 256, 257, 600])
def test_every_position_is_found_up_to_the_last_record(count):
    times, offsets, edges = np.arange(count) // 3, np.array([0, 0, count, count]), np.arange(-1, count // 3 + 2)
    for order in (edges, edges[::-1].copy()):
        keys = np.repeat(np.arange(3, dtype=np.int32), len(order))
        expected = np.concatenate([0 * order, np.searchsorted(times, order), 0 * order + count])
        assert np.array_equal(positions(times, offsets, keys, np.tile(order, 3)), expected)


def test_kept_places_come_with_their_groups_offsets():
    places, offsets = kept_places(np.array([True, False, False, True, True]), np.array([0, 2, 3, 3, 5]))
    assert (places.tolist(), offsets.tolist()) == ([0, 3, 4], [0, 1, 1, 1, 3])


def test_nothing_can_be_taken_from_an_empty_array():
    assert take(np.empty(0, np.int32), np.array([-1, -1], np.int32), -1).tolist() == [-1, -1]
