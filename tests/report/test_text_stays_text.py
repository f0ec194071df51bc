import re

import numpy as np
import polars as pl
from report.calculator import table_rows

import plainfeat as pf

CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def test_terminal_output_has_no_control_characters(hostile):
    model = hostile.model
    shown = [repr(thing) for thing in (model, model.features, model.dictionary(), model.scorecard())]
    for text in (*shown, *model.reasons(hostile.rows)["reason_1"]):
        assert not CONTROL.search(text)
    assert "\\x1b" in shown[0]


def test_no_cell_of_a_table_for_people_starts_a_formula(hostile):
    model = hostile.model
    for frame in (model.dictionary().to_frame(), model.scorecard().to_frame(), model.reasons(hostile.rows)):
        cells = pl.concat(frame.select(pl.col(pl.String)).get_columns()).drop_nulls()
        assert cells.str.starts_with("'=").any()
        assert not cells.str.contains(r"^\s*[=+\-@]").any()


def test_markdown_keeps_its_shape_and_holds_no_markup(hostile):
    dictionary, scorecard = hostile.model.dictionary().to_markdown(), hostile.model.scorecard().to_markdown()
    assert len({len(row) for row in table_rows(dictionary)}) == len({len(row) for row in table_rows(scorecard)}) == 1
    assert table_rows(dictionary)[1][0] == next(iter(hostile.model.features))
    assert not re.search(r"<|(?<!\\)\[|^# c", dictionary + scorecard, re.MULTILINE)


def test_notebook_display_holds_no_markup_from_the_data(hostile):
    model = hostile.model
    for shown in (model, model.features, *model.features.values(), model.dictionary(), model.scorecard()):
        assert not re.search("<img|<script|<b id|<!--", shown._repr_html_())


def test_neither_the_page_nor_the_model_file_holds_one_rows_data(tmp_path):
    random = np.random.default_rng(0)
    income = np.append(random.uniform(1_000, 9_000, 599), 7_654_321.0)
    rows = pl.DataFrame(
        {
            "person_id": [f"secret-{number}" for number in range(600)],
            "town": ["Secretville"] * 9 + random.choice(["Leeds", "York"], 591).tolist(),
            "income": income,
            "spend": np.log(income) + random.normal(size=600),
        }
    )
    model = pf.discover(rows, target="spend", include=["town", "income"])
    model.report(tmp_path / "report.html")
    model.save(tmp_path / "model.json")
    for path in tmp_path.iterdir():
        text = path.read_text(encoding="utf-8")
        assert "Leeds" in text
        assert not re.search("secret|7,?654,?321", text, re.IGNORECASE)
        assert not [value for value in income if f"{value:.8f}"[:8] in text]
