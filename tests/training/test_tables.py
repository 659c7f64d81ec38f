import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook, load_workbook

from inference.errors import InputError
from inference.tabular import tables
from inference.tabular.cells import parse_number
from inference.tabular.tables import read_table, write_table
from tests.training.cohorts import read_rows, save

EXPECTED = [("007", "Zürich", 1234.5), ("010", "Köln", 0.25)]


def content(path, headings=()):
    table = read_table(path, headings)
    id, site, volume = map(table.find, ("id", "site", "tmtv_ml"))
    return [(row[id], row[site], row.value(volume)) for row in table.rows]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("headings", [(), ("id",)])
@pytest.mark.parametrize(
    "text",
    [
        "id,site,tmtv_ml\n007,Zürich,1234.5\n010,Köln,0.25\n",
        "ID;Site;TMTV (mL)\r\n007;Zürich;1234,5\r\n010;Köln;0,25",
        "sep=;\nid;site;tmtv_ml\n007;Zürich;1.234,5\n010;Köln;2,5E-01\n",
        "id\tsite\ttmtv_ml\n007\tZürich\t1\xa0234,5\n010\tKöln\t,25\n",
        'Cohort, 2024\n\nid,site,tmtv_ml\n007,Zürich,"1,234.5"\n,,\n010,Köln,0.25\nTotal,,9\n',
        "Cohort;;\n;;\nid;site;tmtv_ml;\n 007 ; Zürich ;1234,5;\n\n'010;Köln;0,25;\n",
        ',id,site,tmtv_ml\n0,"=""007""",Zürich,1234.5\n,id,site,tmtv_ml\n1,010,Köln,0.25\n',
    ],
)
def test_csv_as_spreadsheets_save_it(text, headings, encoding):
    assert content(save(text, encoding=encoding), headings) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "mac-roman"])
def test_csv_of_excel_for_mac(encoding):
    text = "id,site,tmtv_ml\r007,Zürich,1234.5\r010,Köln,0.25\r"
    assert content(save(text, encoding=encoding)) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_short_utf_8_is_not_taken_for_windows_1252(encoding):
    assert content(save('"id";site;tmtv_ml\n1;≥2;−1,5\n', encoding=encoding)) == [("1", "≥2", -1.5)]


def test_xlsx_with_a_cover_sheet_a_title_and_formatted_ids():
    book = Workbook()
    book.active.append(["Exported", "today"])
    sheet = book.create_sheet()
    for row in [["Cohort"], [], ["ID", "Site", "TMTV mL"], [7, "Zürich", 1234.5]]:
        sheet.append(row)
    sheet.append(["010", "Köln", "0,25"])
    sheet.append([11, "Bern", 1.234])
    sheet["A4"].number_format = "000"
    book.save("cohort.xlsx")
    assert content(Path("cohort.xlsx"), ["id"]) == [*EXPECTED, ("11", "Bern", 1.234)]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a,b\n1.234,2\n", 1.234),
        ('a,b\n"1,234",2.5\n', 1234),
        ("a;b\n1,234;2,5\n", 1.234),
        ("a;b\n1.234;2,5\n", 1234),
        ("a;b\n1.234;2.5\n", 1.234),
        ("a;b\n5.675E+01;2\n", 56.75),
        ("a;b\n2 345,125;2\n", 2345.125),
        ("a;b\n1.234;2,5\n0.5;1\n", 1.234),
    ],
)
def test_other_numbers_settle_what_three_decimals_mean(text, value):
    assert read_table(save(text)).rows[0].value("a") == value


@pytest.mark.parametrize(
    "text", ["a;b\n1.234;2\n", 'a,b\n"1,234",2\n', 'a,b\n1.234,"1,2"\n', "a;b\n1,234;2.5\n"]
)
def test_an_ambiguous_number_is_refused_with_row_value_and_fix(text):
    with pytest.raises(InputError, match=r'row 2, column "a": "1.234" may be 1.234 or 1234. Write'):
        read_table(save(text)).rows[0].value("a")


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_float_reads_back_under_either_mark(value):
    assert parse_number(repr(value), ".") == value
    assert parse_number(repr(value).replace(".", ","), ",") == value


@pytest.mark.parametrize("text", ["1,2,3", "12 34", "1e999", "inf", "<5", "5 mL", "1_000"])
def test_what_is_no_number(text):
    with pytest.raises(ValueError, match="not a number"):
        parse_number(text)


@pytest.mark.parametrize(
    ("line", "fault"), [("b,1,5", "more cells than"), ('"b,1', "quotation mark")]
)
def test_a_broken_line_spoils_no_other(line, fault):
    rows = read_table(save(f'id,x\n"a\nz",0\n{line}\nc,2\nd,3\n'), ["id"]).rows
    assert [row["id"] for row in rows if not row.fault] == ["a\nz", "c", "d"]
    with pytest.raises(InputError, match=f"row 3: .*{fault}"):
        rows[1]["x"]


def test_two_columns_of_one_name_matter_only_if_it_is_asked_for():
    table = read_table(save("id,note,note\n1,a,b\n"))
    assert table.find("ID") == "id"
    with pytest.raises(InputError, match='two columns "note"'):
        table.find("note")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(100), "neither CSV nor xlsx"),
        (b"\xff\xfea\0b", "neither CSV nor xlsx"),
        (b"PK\x03\x04 cut off", "Save it again"),
    ],
)
def test_what_is_no_table(data, message):
    Path("file").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_table(Path("file"))


def test_limits_of_size(monkeypatch):
    with zipfile.ZipFile("small.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", bytes(2**21))
    for path in (Path("small.xlsx"), save("a\n" * 2**20)):
        with pytest.raises(InputError, match="more than 1 MB"):
            read_table(path, max_bytes=2**20)
    monkeypatch.setattr(tables, "MAX_CELLS", 10)
    with pytest.raises(InputError, match="more than 10 cells"):
        read_table(save("a,b,c,d\n1\n2\n3\n"), ["a"])


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_written_text_stays_text_and_reads_back(name):
    texts = ["=1+1", "+1", "-x", "@SUM(A1)", "007", 'a,"b"\nc']
    write_table(Path(name), ["=id", "x"], [{"=id": text, "x": -1.5} for text in texts])
    if name.endswith("csv"):
        assert not any(row["'=id"][0] in "=+-@" for row in read_rows(name))
    else:
        assert {cell.data_type for cell in load_workbook(name).active["A"]} == {"s"}
    rows = read_table(Path(name)).rows
    assert [(row["=id"], row.value("x")) for row in rows] == [(text, -1.5) for text in texts]
