import bz2
import gzip
import lzma
import zipfile
from datetime import date, datetime, timedelta

import polars as pl
import pytest
import xlsxwriter

from plainfeat.errors import PlainfeatError
from plainfeat.tables.formats.files import table_name
from plainfeat.tables.formats.writing import refuse_overwriting, write_atomically, write_table
from plainfeat.tables.table import Table

FRAME = pl.DataFrame(
    {
        "code": ["007", "=1+1"],
        "id": [2**60 + 1, 2],
        "small": [1.234e-12, None],
        "paid": [True, False],
        "day": [date(2024, 3, 25), date(2024, 5, 2)],
        "at": [datetime(2024, 3, 25, 9, 30), None],
        "wait": [timedelta(hours=26), None],
    }
)


def typed(source):
    table = Table.open(source, "rows", learning=True)
    return pl.DataFrame({name: table.column(name) for name in table.names})


@pytest.mark.parametrize("name", ["t.csv", "t.TSV", "t.csv.gz", "t.parquet", "t.xlsx", "new [1]/t.parquet"])
def test_a_written_table_reads_back_the_same(tmp_path, name):
    write_table(FRAME, tmp_path / name)
    assert typed(tmp_path / name).to_dicts() == FRAME.to_dicts()


def test_arrow_files_and_streams_are_read(tmp_path):
    FRAME.write_ipc(tmp_path / "file.arrow")
    FRAME.write_ipc_stream(tmp_path / "stream.arrow")
    assert typed(tmp_path / "file.arrow").equals(FRAME)
    assert typed(tmp_path / "stream.arrow").equals(FRAME)


def test_parquet_parts_are_read_from_a_folder_or_a_pattern(tmp_path):
    for year in (2023, 2024):
        write_table(pl.DataFrame({"n": [year - 2000]}), tmp_path / f"year={year}" / "part.parquet")
    (tmp_path / "_SUCCESS").touch()
    for source in (tmp_path, tmp_path / "*" / "*.parquet"):
        assert typed(source).to_dict(as_series=False) == {"n": [23, 24], "year": [2023, 2024]}


def test_a_sheet_is_found_below_its_title_and_chosen_by_name(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        for name, price in (("Old", 1.5), ("New", "about 2")):
            sheet = book.add_worksheet(name)
            for number, row in enumerate([["Orders"], [], ["id", "price"], [1, 0.5], [2, 2.5], [3, price]]):
                sheet.write_row(number, 1, row)
    with pytest.raises(PlainfeatError, match=r"several sheets.*book\.xlsx#Old"):
        Table.open(path, "rows")
    assert typed(f"{path}#Old")["price"].to_list() == [0.5, 2.5, 1.5]
    with pytest.raises(PlainfeatError, match='"about 2" at row 6'):
        typed(f"{path}#New")


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.arrow", "t.json"])
@pytest.mark.parametrize("content", [b"", b"not a table at all"])
def test_a_corrupt_file_is_refused_by_name(saved, name, content):
    with pytest.raises(PlainfeatError, match=name):
        saved(content, name)


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    (tmp_path / "orders.csv").touch()
    with pytest.raises(PlainfeatError, match=r'no file .*order\.csv\. Did you mean "orders\.csv"'):
        Table.open(tmp_path / "order.csv", "rows")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "model.json"
    path.write_text("old")

    def fill_the_disk(draft):
        draft.write_text("half")
        raise OSError(28, "No space left on device")

    with pytest.raises(PlainfeatError, match="No space left"):
        write_atomically(path, fill_the_disk)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize(
    ("values", "message"), [(["a" * 32_768], "too long for a cell"), (range(2**20), "can't hold 1,048,576 rows")]
)
def test_what_a_sheet_cannot_hold_is_refused(tmp_path, values, message):
    with pytest.raises(PlainfeatError, match=message):
        write_table(pl.DataFrame({"x": values}), tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


def test_an_unknown_extension_is_refused(tmp_path):
    with pytest.raises(PlainfeatError, match="End it in"):
        write_table(FRAME, tmp_path / "t.doc")


def test_an_input_is_never_overwritten_under_any_name(tmp_path):
    path = tmp_path / "t.parquet"
    write_table(FRAME, path)
    (tmp_path / "link").symlink_to(path)
    for given in (path, str(tmp_path / "link"), tmp_path, tmp_path / "*.parquet"):
        with pytest.raises(PlainfeatError, match="also an input"):
            refuse_overwriting(path, [FRAME, given])
    refuse_overwriting(tmp_path / "other.csv", [path])


def test_a_sheets_durations_are_durations(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet, style = book.add_worksheet(), book.add_format({"num_format": "[h]:mm:ss"})
        sheet.write_row(0, 0, ["id", "wait"])
        for number, days in enumerate([0.25, 2, 75.5], start=1):
            sheet.write(number, 0, number)
            sheet.write(number, 1, days, style)
    assert typed(tmp_path / "book.xlsx")["wait"].to_list() == [timedelta(days) for days in (0.25, 2, 75.5)]


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.json"])
def test_text_is_read_plain_or_packed(tmp_path, name):
    frame = pl.DataFrame({"n": [None] * 200 + [1], "day": date(2024, 3, 25), "town": "Zürich"})
    content = {"t.csv": frame.write_csv, "t.jsonl": frame.write_ndjson, "t.json": frame.write_json}[name]().encode()
    (tmp_path / name).write_bytes(content)
    for suffix, packing in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        (tmp_path / f"{name}.{suffix}").write_bytes(packing.compress(content))
        (tmp_path / f"U{name}.{suffix}".upper()).write_bytes(packing.compress(content))
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr(f"data/{name}", content)
        archive.writestr(f"__MACOSX/data/._{name}", b"\0")
    for path in tmp_path.iterdir():
        assert typed(path).equals(frame)


@pytest.mark.parametrize("name", ["Sales.CSV.GZ", "Sales.jsonl.Bz2", "Sales.csv.zip", "Sales.tsv.XZ", "Sales.PARQUET"])
def test_a_table_is_named_without_its_extensions(name):
    assert table_name(f"data/{name}") == "Sales"


@pytest.mark.parametrize("packing", [gzip, bz2, lzma])
def test_a_packed_file_that_is_cut_short_is_refused(saved, packing):
    with pytest.raises(PlainfeatError, match="cut short"):
        saved(packing.compress(b"a,b\n" + b"1,2\n" * 99)[:-9])


@pytest.mark.parametrize(
    ("name", "kind"),
    [("t.XPT", "SAS"), ("t.dta", "Stata"), ("t.sav", "SPSS"), ("t.pkl.gz", "pickle"), ("t.Pdf", "document")],
)
def test_a_file_that_is_no_table_is_refused_for_what_it_is(saved, name, kind):
    content = b"a,b\n1,2\n"
    with pytest.raises(PlainfeatError, match=f"{name} is an? {kind}"):
        saved(gzip.compress(content) if name.endswith("gz") else content, name)


def test_an_archive_of_several_files_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        for name in ("a.csv", "b.csv"):
            archive.writestr(name, "n\n1\n")
    with pytest.raises(PlainfeatError, match=r"holds 2 files \(a.csv, b.csv\)"):
        typed(tmp_path / "export.zip")
