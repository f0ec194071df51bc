"""Typing a large file's numbers as it is split gives what its text would."""

import numpy as np
import polars as pl
import pytest

from plainfeat import Column, PlainfeatError
from plainfeat.tables import clean_files
from plainfeat.tables.readings import Reading
from plainfeat.tables.table import Table

ROWS = 80
USUAL = [["3", "14", "-5"], ["1.500", "22.125", "7"], ["17850.0", "17851.0"], ["1.1", "1.10"], ["Leeds", "Bristol"]]
ODD = ["", "007", " 007", '"007"', "NA", "refused", "C536379", "2.5", "1.23457E+11", str(2**64 - 1), "nan", "inf"]
ODD += ["Leeds ", '"Leeds\n"', "Zu\u0308rich", '"1,5"', "Total"]
USES = [
    lambda table: table.column("x"),
    lambda table: table.key("x"),
    lambda table: table.column("x", Column(kind="category")),
    lambda table: table.column("x", Column(format="1.234,5")),
    lambda table: table.as_given()["x"],
]
FROZEN = [None, None, Reading("text"), Reading("integer"), Reading("number", decimal=",")]


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr(clean_files, "SMALLEST_BYTES", 0)
    # Odd cells are then found by the reading itself, as they are in a large file.
    monkeypatch.setattr(clean_files, "_SAMPLED_LINES", 0)


def outcome(path, use, frozen):
    try:
        table = Table.open(path, "rows", frozen={"x": frozen} if frozen else {})
        values = use(table)
    except PlainfeatError as error:
        return str(error)
    return values.dtype, values.cast(pl.String).to_list(), table.readings()


@pytest.mark.parametrize("odd", ODD)
def test_one_late_odd_cell_is_read_as_in_a_small_file(tmp_path, monkeypatch, any_size, odd, seed):
    rng, path = np.random.default_rng([seed, ODD.index(odd)]), tmp_path / "orders.csv"
    for usual in USUAL:
        cells, separator = rng.choice(usual, ROWS).tolist(), rng.choice([",", ",", "\t", ";"])
        cells[rng.choice([70, -1])] = odd
        lines = [f"row{separator}x", *(f"{row}{separator}{cell}" for row, cell in enumerate(cells))]
        path.write_bytes((rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["", "\n"])).encode())
        use, frozen = rng.choice(USES), rng.choice(FROZEN)
        quick = outcome(path, use, frozen)
        with monkeypatch.context() as patch:
            patch.setattr(clean_files, "SMALLEST_BYTES", 10**9)
            assert quick == outcome(path, use, frozen)


def test_blank_rows_and_totals_are_still_found(saved, any_size):
    lines = "n,x\n" + "1,2.5\n" * ROWS
    assert saved(lines + ",\n\n1,2.5\n").height == ROWS + 1
    with pytest.raises(PlainfeatError, match="totals"):
        saved(lines + f",{2.5 * ROWS}\n")


def test_a_file_that_changes_before_its_text_is_needed_is_refused(saved, any_size):
    table = saved("n,x\n" + "1,2.50\n" * ROWS)
    saved("n,x\n1,3\n")
    assert table.column("x").to_list() == [2.5] * ROWS
    with pytest.raises(PlainfeatError, match="changed while"):
        table.as_given()
