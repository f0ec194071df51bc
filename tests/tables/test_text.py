from plainfeat.tables.table import Table


def test_missing_words_are_null_but_none_is_a_category(cells):
    assert cells(["Brick", "None", "NA", "n/a", " "]).column("x").to_list() == ["Brick", "None", None, None, None]


def test_na_among_country_codes_is_namibia_even_when_scored_alone(cells):
    assert cells(["DE", "NA", "n/a"]).column("x").to_list() == ["DE", "NA", None]
    fitted = cells(["DE", "FR"], learning=True)
    fitted.column("x")
    assert cells(["NA"], frozen=fitted.readings()).column("x").to_list() == ["NA"]


def test_a_frames_text_is_left_alone():
    assert Table.open({"x": ["1", " 2", "NA"]}, "rows").column("x").to_list() == ["1", " 2", "NA"]


def test_categories_fitted_on_a_frame_match_a_file_and_the_reverse(cells):
    written = [" Private", "n/a"]
    on_frame = Table.open({"x": written}, "rows", learning=True)
    assert on_frame.column("x").equals(cells(written, frozen=on_frame.readings()).column("x"))
    on_file = cells(written, learning=True)
    assert on_file.column("x").equals(Table.open({"x": written}, "rows", frozen=on_file.readings()).column("x"))
