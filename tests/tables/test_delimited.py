import gzip
import random
from contextlib import suppress
from datetime import date

import pytest

from plainfeat.errors import PlainfeatError, PlainfeatWarning
from plainfeat.tables.formats import decoding

CLEAN = "id,town,price,day\n1,Zürich,2.5,2024-03-25\n2,Besançon,1200.75,2024-05-02\n3,Cork,,2024-06-01\n"
EXPECTED = {
    "id": [1, 2, 3],
    "town": ["Zürich", "Besançon", "Cork"],
    "price": [2.5, 1200.75, None],
    "day": [date(2024, 3, 25), date(2024, 5, 2), date(2024, 6, 1)],
}
SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands": CLEAN.replace("1200.75", '"1,200.75"'),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "code page": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Orders of 2024\n\n" + CLEAN,
    "padded title": "Orders,,,\n,,,\n" + CLEAN,
    "export details": "Source,Shop\nPrinted,2024-07-01\n\n" + CLEAN,
    "separator line": "sep=,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n2", "\n\n  \n2") + ",,,\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "space before a quote": CLEAN.replace(",", ", ").replace("1200.75", '"1,200.75"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "n/a": CLEAN.replace(",,", ",n/a,"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "capital names": CLEAN.replace("id,town", "ID,Town"),
}


@pytest.mark.filterwarnings("ignore:.*is not UTF-8")
@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(saved, way):
    table = saved(SAVED_AS[way])
    assert len(table.names) == 4
    assert {name: table.column(name).to_list() for name in EXPECTED} == EXPECTED


def test_the_first_accent_may_come_late(saved):
    content = "id,town\n" + "1,Cork\n" * 40_000 + "2,Besançon\n"
    with pytest.warns(PlainfeatWarning, match="Besançon"):
        assert saved(content.encode("cp1252")).column("town")[-1] == "Besançon"


@pytest.mark.parametrize(
    ("word", "code_page", "shown"), [("café", "cp1252", "café"), ("Plzeň", "cp1250", "Plzeò"), ("北京", "gbk", "±")]
)
def test_a_code_page_is_read_as_western_with_a_warning_that_shows_the_result(saved, word, code_page, shown):
    with pytest.warns(PlainfeatWarning, match=f'"{shown}.*save the file as "CSV UTF-8"'):
        saved(("id;town\n" + f"1;{word}\n" * 30).encode(code_page))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_end_of_the_sample_splits_no_character(saved, monkeypatch, encoding):
    for size in range(20, 30):
        monkeypatch.setattr(decoding, "SAMPLE_BYTES", size)
        assert set(saved(("\ufeffid,word\n" + "1,é😀\n" * 9).encode(encoding)).column("word")) == {"é😀"}


def test_another_encoding_beyond_the_sample_is_refused(saved, monkeypatch):
    monkeypatch.setattr(decoding, "SAMPLE_BYTES", 20)
    with pytest.raises(PlainfeatError, match=r"line 11, .* Save the file as UTF-8"):
        saved(("id,town\n" + "1,Cork\n" * 9 + "2,Besançon\n").encode("cp1252"))


def test_a_zero_byte_in_a_cell_does_not_make_a_file_binary(saved):
    assert saved("id,town\n1,Cork\0\0\n" + "2,Bray\n" * 40).column("id").to_list() == [1] + [2] * 40


def test_inch_marks_are_not_quotes(saved):
    assert saved('id,item\n1,5" nail\n2,hook\n3,7" nail\n').column("item").to_list() == ['5" nail', "hook", '7" nail']


def test_a_blank_line_in_a_single_column_is_a_missing_value(saved):
    assert saved("amount\n1\n\n3\n\n").column("amount").to_list() == [1, None, 3]


def test_a_header_alone_is_a_table_with_no_rows(saved):
    table = saved("id,amount\n")
    assert (table.names, table.height, len(table.column("amount"))) == (["id", "amount"], 0, 0)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (",amount\n0,5\n1,7\n", ["", "amount"]),
        ("0,1,2\n5,6,9\n", ["0", "1", "2"]),
        ("country,2019,2021\nFR,1,2\n", ["country", "2019", "2021"]),
        ("a,,c\n1,x,3\n4,y,6\n", ["a", "", "c"]),
        ("Printed,2024-07-01\n\nid,amount\n1,5\n2,7\n", ["id", "amount"]),
        ("Orders\nid,amount\n1,5\n", ["id", "amount"]),
        ("Who,,What,\nid,name,item,price\n1,Al,nail,2\n2,Bo,hook,3\n", ["id", "name", "item", "price"]),
    ],
)
def test_the_header_is_found(saved, content, names):
    assert saved(content).names == names


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "orders.csv is empty"),
        ("\n \n", "orders.csv is empty"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9\n", "line 4, has 3 values"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "line 3, opens a quote"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "cut short"),
        ("a,b,c\nkg,-,m\n1,2,3\n4,5,6\n", "line 2, looks like a row of units"),
        ("1,Al,2.5\n7,Bo,3.5\n", "has no header"),
        ("item,price\nnail,2\nhook,3\nTotal,5\n", "line 4, looks like a row of totals"),
        ("item,price\nnail,2\nhook,3\n,5\n", "looks like a row of totals"),
        ("item,price\nnail,2\nhook,3\n\nSource: the shop\n", "line 5, looks like a note"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged archive"),
        (bytes(range(256)) * 4, "not a text file"),
        (b"DOSE" + b"\0" * 40 + b"\nAB\0\0\n", "not a text file"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(saved, content, message):
    with pytest.raises(PlainfeatError, match=message):
        saved(content)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("Datum;Text;Betrag\n" + "02.01.2024;Miete;-5,00\n;Ref 7;Januar;IBAN;DE02\n" * 3, 5),
        ("c1;c2;c3;c4\n" + '09/10/23;Pix;11;"7.500,00"\n;Ana\n10/10/23;Taxa;12;"9,00"\n' * 2, 3),
        ("day,payee,amount\n2024-01-02,Al,1\n2024-01-03,Corner shop\nLeeds,2.5\n2024-01-04,Bo,3\n", 4),
        ("type,day,amount\n" + "DEBIT,2024-01-02,5\nMEMO,rent,flat,2,B\n" * 4, 3),
        ("Date,Payee,Amount\nRef,Memo,Valued,Balance\n" + "2024-01-02,Al,5\nR7,rent,2024-01-03,90\n" * 4, 4),
        ("Date,Payee,Amount,Balance\nRef,Memo\n" + "2024-01-02,Al,5,90\nR7,rent\n" * 4, 4),
    ],
)
def test_records_that_run_over_two_lines_are_refused_for_that(saved, content, line):
    with pytest.raises(PlainfeatError, match=f"run over two lines: line {line} "):
        saved(content)


@pytest.mark.parametrize(
    "records",
    ["1,a,x\n2,b\n", "1,a\nC2,b\n", "1,a,x,\nC2,b,y,\n", "1,a,x\n,b,y\n", '1,"a\nb",x\n2,c,y\n', "1,a\n2,b\n"],
)
def test_short_rows_codes_and_quoted_breaks_are_records(saved, records):
    assert saved("id,name,note\n" + records * 5).height == 10


def test_line_numbers_count_titles_blank_rows_and_breaks_in_cells(saved):
    table = saved('Orders\n\nnote,price\n"two\nlines",1.5\n\na,2.5\nb,about 3\n')
    with pytest.raises(PlainfeatError, match='"about 3" at line 8'):
        table.column("price")


@pytest.mark.filterwarnings("ignore:.*is not UTF-8")
def test_damage_gives_a_table_or_a_refusal(saved):
    rng = random.Random(0)
    for _ in range(150):
        content = bytearray(CLEAN.encode())
        for _ in range(rng.randint(1, 8)):
            start = rng.randrange(len(content))
            content[start : start + rng.randint(0, 6)] = bytes([rng.choice(b',;"\n\r\t \0\xff-.e9')])
        with suppress(PlainfeatError):
            table = saved(bytes(content), learning=True)
            for name in table.names:
                with suppress(PlainfeatError):
                    assert len(table.column(name)) == table.height


@pytest.mark.filterwarnings("ignore:.*is not UTF-8")
@pytest.mark.parametrize("rows", [50, 3000])
@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *[("cp1252", [word]) for word in ("£ sign", "in °C", "Ação", "it\u2019s", "Größe", "CONCEIÇÃO")],
        ("cp932", ["東京", "大阪", "名古屋"]),
        ("gb18030", ["北京", "上海", "广州"]),
        ("cp949", ["서울", "부산", "대구"]),
        *[(encoding, ["Cork", "東京"]) for encoding in ("utf-16", "utf-16-le", "utf-16-be")],
        *[("utf-8", words) for words in (["😀", "é"], ["€", "€€"], ["Ã©"])],
    ],
)
def test_the_encoding_is_found(saved, encoding, words, rows):
    content = "id,word\n" + "".join(f"{row},{words[row % len(words)]}\n" for row in range(rows))
    assert set(saved(content.encode(encoding)).column("word")) == set(words)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("item;price, net\nnail;2,5\nhook;3,5\n", ["item", "price, net"]),
        ("id,tags\n1,a|b|c\n2,d|e|f\n", ["id", "tags"]),
        ('id,note\n1,"a;b;c"\n2,"d;e\n;f"\n', ["id", "note"]),
        ("Sales, net, 2024\n\nid\tx\n1\t2\n3\t4\n", ["id", "x"]),
        ("note\nlate; sorry\nfine\ngood\n", ["note"]),
    ],
)
def test_the_separator_is_told_from_marks_in_cells(saved, content, names):
    assert saved(content).names == names
