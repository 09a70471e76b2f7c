"""A file as people save it gives the clean file's values, or an error that points at the cause."""

import io
import zipfile
from compression import bz2, gzip, lzma, zstd
from datetime import datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from pmlik import limits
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


def zipped(**files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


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
    "Windows-1252": GERMAN.encode("cp1252"),
    "Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode("cp1252")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "Zstandard": zstd.compress(CLEAN.encode()),
    "zip from macOS": zipped(**{"a/": "", "a/rows.csv": CLEAN, "__MACOSX/a/._rows.csv": "\0"}),
    "write.csv": '"","café","x","n"\n"1","yes",1.5,1200\n"2","no",-2.25,7\n"3","yes",1234.5,30\n',
    "write.csv2": '"";"café";"x";"n"\n"Fiat";"yes";1,5;1200\n"Ford";"no";-2,25;7\n"Audi";"yes";1234,5;30\n',
    "write.table": '"café","x","n"\n"7","yes",1.5,1200\n"2","no",-2.25,7\n"9","yes",1234.5,30\n',
    "write.table, unquoted": "café\tx\tn\n1\tyes\t1.5\t1200\n2\tno\t-2.25\t7\n3\tyes\t1234.5\t30\n",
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
        (CLEAN.replace("n\n", "n\n,,,,\n"), [3, 4, 5]),
        (("Trial\n\n" + CLEAN).replace("\n", "\r"), [4, 5, 6]),
        ("sep= \n" + CLEAN.replace(",", " "), [3, 4, 5]),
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
        ("x\n5%\n6\n", "line 3: '6' is not a percentage"),
        ("x\n5%\n<1%\n7%\n", "line 3: '<1%'"),
        ("g;x\na;5%\nb;1,2,3%\n", "line 3: '1,2,3%'"),
        ("g;x\na;1,234%\n", "line 2: '1,234%'.*--decimal"),
        ("y\tx\tnote\n1\t1.5\t4\t\n2\t2.5\t6\t\n", "row names"),
        ("y,x\n1,2,5\n2,3,5\n", "row names.*quotes"),
        ("x\n" + "".join(f"{i} kg\n" for i in range(9)), "line 2: '0 kg'"),
        ("x,y\n9007199254740993,1\n,2\n", "line 2.*rounded"),
        (CLEAN.replace("-2.25", "-2,25"), "Line 3 has more cells"),
        (CLEAN.replace("no", '"no'), "Line 3 opens a quote"),
        ("x,x\n1,2\n", "columns 1 and 2 are both 'x'"),
        ("1.5,a\n2.5,b\n", "Line 1 holds data"),
        ("g,x\na,1\nb,2\nc,3\nd,4\n,10\n", "Line 6 looks like totals"),
        ("x,y\n", "no rows"),
        ("\n", "empty"),
        (CLEAN.replace("no", "n\0o"), "Line 3 holds a NUL"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not text"),
        (gzip.compress(CLEAN.encode())[:-12], "Cannot read the workbook or archive"),
        (zipped(a=CLEAN, b=CLEAN), "holds a, b. Give one"),
        (b"<stata_dta>cut short", "Cannot read the Stata"),
        (b"$FL2cut short", "Cannot read the SPSS"),
        (bytes(12) + b"\xc2\xea\x81\x60cut short", "Cannot read the SAS"),
        (b"ARROW1\0\0cut short", "Cannot read the Feather"),
        (b"PK\x03\x04cut short", "Cannot read the workbook"),
        (b"PAR1\x15cut short", "Cannot read the Parquet"),
    ],
    ids=lambda value: repr(value)[:30] if isinstance(value, str) else "bytes",
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=message) as error:
        read(content)
    assert "\n" not in str(error.value)


def test_a_separator_that_is_not_found_is_named_as_the_cause(read):
    with pytest.raises(InputError, match=r"Line 1 has no column 'x'.*sep=;"):
        read('"y" "x"\n"1" 1.5 2\n"2" 2.5 3\n', columns=["y", "x"])


def test_an_archive_past_the_limit(read, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 20)
    with pytest.raises(InputError, match="limit of 20"):
        read(gzip.compress(CLEAN.encode()))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_far_down(read, encoding):
    assert read(("g,x\n" + "Bern,1\n" * 50_000 + "Genève,2\n").encode(encoding)).g.iloc[-1] == "Genève"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_large_file_is_checked_to_its_end(read, end):
    """Large enough for pandas to parse it in pieces."""
    rows = 250_000
    text = f"g,x,n{end}" + f"Sankt Gallen,1.5,1200{end}" * rows
    frame = read(text + f"Zürich,2.5,NA{end}")
    assert frame.index[-1] == rows + 2 and frame.g.iloc[-1] == "Zürich"
    assert (frame.x.sum(), frame.n.count()) == (1.5 * rows + 2.5, rows)
    for last, message in [(b"a,1,2,3", "more cells"), (b"a,oops,2", "'oops'"), (b"\xfc,1,2", "UTF-8"), (b"\0", "NUL")]:
        with pytest.raises(InputError, match=f"ine {rows + 2}.*{message}"):
            read(text.encode() + last)


@pytest.mark.parametrize(
    "text", ["g,x\na,12.3%\nb,\nc,-5%\n", "g;x\na;12,3 %\nb;NA\nc;−5 %\n", "g,x\na,1.23e1%\nb,-\nc,-5%\n"]
)
def test_percentages_are_fractions(read, text):
    np.testing.assert_allclose(read(text).x, [0.123, np.nan, -0.05], rtol=1e-15)


def test_a_row_of_na_is_missing_and_not_empty(read):
    frame = read("x,y\n1.5,2\nNA,NA\n\n2.5,3\n")
    assert frame.x.isna().to_dict() == {2: False, 3: True, 5: False}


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
    [
        ["None", "Mild"],
        ["TRUE", "FALSE"],
        ["+", "-"],
        ["10 mg", "20 mg"],
        ["0-10%", "10-50%"],
        [f"0{i}.01.2024" for i in range(1, 9)],
    ],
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


def test_a_parquet_factor_stays_one(read):
    stored = pd.DataFrame({"k": pd.Categorical([3, 1, 3]), "g": pd.Categorical(["lo", "hi", "lo"], ["lo", "hi"], True)})
    pd.testing.assert_frame_equal(read(stored.to_parquet()).reset_index(drop=True), stored)


def test_a_workbook_in_a_zip(read, workbook):
    assert_clean(read(zipped(book=workbook(data=ROWS).read_bytes())))


WRITERS = {
    "Feather": pd.DataFrame.to_feather,
    "Stata 10": lambda frame, path: frame.to_stata(path, write_index=False, version=114),
    "Stata 14": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "SPSS": pyreadstat.write_sav,
    "SPSS, compressed": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "SPSS portable": pyreadstat.write_por,
    "SAS transport": pyreadstat.write_xport,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_other_programs_files(kind, tmp_path):
    stored = pd.DataFrame({"G": ["a", "", "b"], "X": [1.5, np.nan, -2.25]})
    WRITERS[kind](stored, tmp_path / "rows")
    expected = stored.replace("", np.nan).set_axis(pd.RangeIndex(1, 4, name="line"))
    pd.testing.assert_frame_equal(read_table(tmp_path / "rows"), expected)


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_value_labels(write, tmp_path):
    stored = pd.DataFrame({"dose": [2, 1, np.nan, 3], "pain": [1, 4, 7, 2]})
    labels = {"dose": {1: "low", 2: "mid", 3: "high"}, "pain": {1: "none", 7: "worst"}}
    write(stored, tmp_path / "rows", variable_value_labels=labels)
    with pytest.warns(PmlikWarning, match="'pain' is read without its labels.*1 is 'none'"):
        frame = read_table(tmp_path / "rows")
    assert frame.dose.array.equals(pd.Categorical(["mid", "low", None, "high"], ["low", "mid", "high"], ordered=True))
    assert frame.pain.tolist() == [1, 4, 7, 2]
    np.testing.assert_array_equal(read_table(tmp_path / "rows", columns=["dose_code"]).dose_code, stored.dose)


def test_codes_that_spss_declares_missing(tmp_path):
    pyreadstat.write_sav(pd.DataFrame({"age": [31, 99, 45]}), tmp_path / "rows", missing_ranges={"age": [99]})
    np.testing.assert_array_equal(read_table(tmp_path / "rows").age, [31, np.nan, 45])
