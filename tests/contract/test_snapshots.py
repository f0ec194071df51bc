"""Snapshots: who is predicted for, and when."""

from datetime import datetime

import pytest
from contract.examples import EVENTS, declared, frame, times

import plainfeat as pf

LOG = frame(id=[1, 2, 1, 3], t=times("01-10 09:00", "02-20 09:00", "03-15 09:00", "05-05 09:00"))


def months(rows, who: int) -> list[int]:
    return sorted(at.month for key, at in rows.select("id", "at").rows() if key == who and at <= datetime(2024, 5, 1))


def test_snapshots_are_a_key_and_the_start_of_each_period():
    rows = pf.snapshots(EVENTS, {"events": LOG}, every="month")
    assert rows.columns == ["id", "at"]
    assert all(at == datetime(at.year, at.month, 1) for at in rows["at"])
    assert not rows.is_duplicated().any()


def test_weekly_snapshots_fall_on_mondays():
    assert set(pf.snapshots(EVENTS, {"events": LOG}, every="week")["at"].dt.weekday()) == {1}


def test_an_entity_appears_only_once_it_has_been_seen():
    rows = pf.snapshots(EVENTS, {"events": LOG}, every="month")
    assert [months(rows, who) for who in (1, 2, 3)] == [[2, 3, 4, 5], [3, 4, 5], []]


def test_an_entity_whose_records_are_late_appears_only_once_one_is_known():
    assert months(pf.snapshots(declared(known="20d"), {"events": LOG}, every="month"), 2) == [4, 5]


def test_a_condition_keeps_those_who_meet_it_at_each_time():
    rows = pf.snapshots(EVENTS, {"events": LOG}, every="month", where=EVENTS.last("20d").count() > 0)
    assert [months(rows, who) for who in (1, 2, 3)] == [[4], [3], []]


def test_a_condition_cannot_look_ahead():
    with pytest.raises(pf.PlainfeatError, match=r"next|target"):
        pf.snapshots(EVENTS, {"events": LOG}, every="month", where=EVENTS.next("1mo").count() > 0)
