"""A file as people save it gives the clean file's values, or an error that points at the cause."""

from datetime import datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pmlik.design.files import read_table
from pmlik.errors import InputError, PmlikWarning

CLEAN = "café,x,n\nyes,1.5,1200\nno,-2.25,7\nyes,1234.5,30\n"
VALUES = {"café": ["yes", "no", "yes"], "x": [1.5, -2.25, 1234.5], "n": [1200, 7, 30]}
ROWS = [list(VALUES), *map(list, zip(*VALUES.values(), strict=True))]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()  # its first sheet stays empty
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return workbook


def assert_clean(frame, lines=(2, 3, 4)):
    pd.testing.assert_frame_equal(frame, pd.DataFrame(VALUES, pd.Index(lines, name="line")), check_exact=True)


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "point thousands": GERMAN.replace("1200", "1.200").replace("1234", "1.234"),
    "space thousands": GERMAN.replace("1200", "1\u202f200").replace("1234", "1 234"),
    "comma thousands": CLEAN.replace("1200", '"1,200"').replace("1234.5", '"1,234.5"'),
    "currency": CLEAN.replace("1.5", "$1.5").replace("-2", "-$2"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " , ").replace("no", "no\xa0"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "unicode minus": CLEAN.replace("-", "−"),
    "case of yes": CLEAN.replace("yes", "YES ", 1),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separator after header": CLEAN.replace("n\n", "n,\n"),
    "separator after rows": CLEAN.replace("\n", ",\n").replace("n,\n", "n\n"),
    "empty rows at end": CLEAN + ",,\n\n \n",
}


@pytest.mark.parametrize("columns", [None, ["x", "n", "café", "absent"]])
@pytest.mark.parametrize("kind", SAVED)
def test_saved_forms(read, kind, columns):
    assert_clean(read(SAVED[kind], columns=columns))


@pytest.mark.parametrize("columns", [None, ["x"]])
@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("sep=;\n" + GERMAN, [3, 4, 5]),
        ("Trial, by site\nExported:;2024\n\n" + GERMAN, [5, 6, 7]),
        ("x,,\n,,\n" + CLEAN, [4, 5, 6]),
        (CLEAN.replace("\nno", "\n\n,,\nno"), [2, 5, 6]),
        (CLEAN.replace("\nno", "\ncafé,x,n\nno"), [2, 4, 5]),
        (CLEAN.replace("yes", '"yes\n"', 1), [2, 4, 5]),
    ],
)
def test_index_is_the_line(read, text, lines, columns):
    assert_clean(read(text, columns=columns), lines)


@pytest.mark.parametrize("footer", ["Total,1233.75,1237", "Mean,411.25,412.3", "\nSource: a, b", "End of report"])
def test_footer_is_left_out_aloud(read, footer):
    with pytest.warns(PmlikWarning, match="footer from line [56]"):
        assert_clean(read(CLEAN + footer))


def test_units_row_is_left_out_aloud(read):
    with pytest.warns(PmlikWarning, match="Left out line 2"):
        assert_clean(read(CLEAN.replace("n\n", "n\n,(mg),[-]\n")), [3, 4, 5])


def test_last_row_of_a_level_called_mean_stays(read):
    assert read("method,x\nmean,1\nmode,2\nmean,4\n").x.tolist() == [1, 2, 4]


def test_subtotal_is_flagged(read):
    with pytest.warns(PmlikWarning, match="Line 3 .'Subtotal'. is read as data"):
        read("g,x\na,1\nSubtotal,1\nb,4\n")


def test_short_row_is_padded_aloud(read):
    with pytest.warns(PmlikWarning, match="line 3"):
        np.testing.assert_array_equal(read(CLEAN.replace(",7", "")).n, [1200, np.nan, 30])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("g;x\na;12\nb;1.234\n", "'x', line 3: '1.234'.*--decimal"),
        ('g,x\na,"1,234"\nb,5\n', "'x', line 2: '1,234'.*--decimal"),
        ('x,y\n1.234,"2,5"\n', "'x', line 2: '1.234'.*--decimal"),
        ("g;x\n" + "a;1\n" * 300 + "b;1.000\n", "line 302: '1.000'.*--decimal"),
        ("g;x\na;1,5\nb;2.5\nc;3,5\n", "line 3: '2.5' has another decimal mark"),
        (CLEAN.replace("-2.25", "two"), "'x', line 3: 'two' is not a number"),
        ("x\n" + "1.5\n" * 300 + "oops\n", "line 302: 'oops'"),
        ("x\n<5\n<5\n<5\n6\n7\n", "line 2: '<5'"),
        ("x\n5%\n6%\n", "line 2: '5%'"),
        ("x\n" + "".join(f"{i} kg\n" for i in range(9)), "line 2: '0 kg'"),
        ("x,y\n9007199254740993,1\n,2\n", "line 2.*rounded"),
        (CLEAN.replace("-2.25", "-2,25"), "Line 3 has more cells"),
        (CLEAN.replace("no", '"no'), "Line 3 opens a quote"),
        ("x,x\n1,2\n", "columns 1 and 2 are both 'x'"),
        ("1.5,a\n2.5,b\n", "Line 1 holds data"),
        ("g,x\na,1\nb,2\nc,3\nd,4\n,10\n", "Line 6 looks like totals"),
        ("x,y\n", "no rows"),
        ("\n", "empty"),
        (CLEAN.encode("cp1252"), "Line 1 is not UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (b"PK\x03\x04cut short", "Cannot read the workbook"),
        (b"PAR1\x15cut short", "Cannot read the Parquet"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=message) as error:
        read(content)
    assert "\n" not in str(error.value)


def test_bad_arguments(read, tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="--decimal"):
        read(CLEAN, decimal="comma")
    with pytest.raises(InputError, match="--sheet"):
        read(CLEAN, sheet="a")


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("g;x\na;1.234\n", ".", 1.234),
        ("g;x\na;1.234\n", ",", 1234),
        ("g;x\na;1,234\n", ",", 1.234),
        ("g;x\na;0,234\n", None, 0.234),
        ("g,x\na,1.234\n", None, 1.234),
        ("g,x\na,1.234\n", ",", 1234),
        ("x\n1,5\n2,5\n", None, 1.5),
        ("x;mass, kg\n1,5;2,5\n", None, 1.5),
        (",x\n0,2\n1,3\n", None, 2),
    ],
)
def test_decimal_mark(read, text, decimal, value):
    assert read(text, decimal=decimal).x.iloc[0] == value


@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ",")])
def test_floats_survive_exactly(read, sep, decimal):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=500), "y": np.exp(rng.normal(0, 50, 500))})
    np.testing.assert_array_equal(read(frame.to_csv(index=False, sep=sep, decimal=decimal)), frame)


def test_other_columns_never_raise(read):
    frame = read('x,a,a,b,c\n1.234,1,3,"1,234","1,2"\n2.345,oops,4,"2,345","3,4"\n', columns=["x"])
    assert frame.x.tolist() == [1.234, 2.345]
    assert frame.a.tolist() == ["1", "oops"]
    assert frame["a.1"].tolist() == [3, 4]


@pytest.mark.parametrize("word", ["", "NA", "n/a", "#N/A", "NaN", "null", "None", ".", "-"])
def test_missing_numbers(read, word):
    np.testing.assert_array_equal(read(CLEAN.replace("-2.25", word)).x, [1.5, np.nan, 1234.5])


@pytest.mark.parametrize(
    "levels",
    [["None", "Mild"], ["TRUE", "FALSE"], ["+", "-"], ["10 mg", "20 mg"], [f"0{i}.01.2024" for i in range(1, 9)]],
)
def test_levels_stay_text(read, levels):
    assert read("g\n" + "\n".join(levels)).g.tolist() == levels


def test_doubtful_levels_warn(read):
    with pytest.warns(PmlikWarning, match="'NA' is kept"):
        assert read("g\nEU\nNA\nAPAC\n").g.tolist() == ["EU", "NA", "APAC"]
    with pytest.warns(PmlikWarning, match="line 3: 'NA' is read as missing"):
        assert read("g\nred\nNA\nblue\n").g.isna().tolist() == [False, True, False]
    with pytest.warns(PmlikWarning, match="only by case"):
        assert read("g\nAA\nAa\naa\n").g.nunique() == 3


def test_excel_with_title_margin_and_totals(workbook):
    rows = [[], ["Trial"], [], *([None, *row] for row in ROWS), [None, "Total", 1233.75, 1237]]
    with pytest.warns(PmlikWarning, match="footer from line 8"):
        frame = read_table(workbook(data=rows))
    assert_clean(frame.dropna(axis=1, how="all"), [5, 6, 7])


def test_excel_numbers_ignore_the_decimal_mark(workbook):
    path = workbook(data=[["x", "day"], [1.234, datetime(2024, 1, 2)], ["2,5", datetime(2024, 1, 3)]])
    frame = read_table(path, decimal=",")
    assert frame.to_dict("list") == {"x": [1.234, 2.5], "day": ["2024-01-02", "2024-01-03"]}


def test_excel_number_turned_into_a_date(workbook):
    with pytest.raises(InputError, match="line 3: '2024-05-01'"):
        read_table(workbook(data=[["x"], [1.234], [datetime(2024, 5, 1)], [3]]))


def test_sheet_choice(workbook):
    path = workbook(notes=[["About this file"]], data=ROWS)
    for options in ({"columns": ["x"]}, {"sheet": "data"}, {"sheet": "3"}):
        assert_clean(read_table(path, **options))
    with pytest.raises(InputError, match=r"notes, data.*--sheet"):
        read_table(path)
    with pytest.raises(InputError, match="Did you mean 'data'"):
        read_table(path, sheet="Data")


def test_parquet(read):
    assert_clean(read(pd.DataFrame(VALUES).set_index("café").to_parquet()), [1, 2, 3])
    stored = pd.DataFrame({"g": pd.Categorical(["1", "2"]), "d": [Decimal("1.234"), None], "x": ["1", "one"]})
    frame = read(stored.to_parquet(), columns=["g", "d"])
    assert frame.g.dtype == "category"
    np.testing.assert_array_equal(frame.d, [1.234, np.nan])
    with pytest.raises(InputError, match="'x', line 2: 'one'"):
        read(stored.to_parquet())
