import gzip
import json
import re
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.layouts import write_rows

from rankshift.columns.items import read_items
from rankshift.columns.truth import read_labels
from rankshift.errors import InputError
from rankshift.readers.tables import is_table, read_table

CLEAN = "item,label,score\n007,NA,0.25\nb é.jpg,Foreign Body,1e-07\nc.jpg,null,-3.5\n"
FRAME = pd.DataFrame(
    {
        "item": ["007", "b é.jpg", "c.jpg"],
        "label": ["NA", "Foreign Body", "null"],
        "score": [0.25, 1e-7, -3.5],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace("0.25", "0,25").replace("3.5", "3,5")
HEADER, BODY = CLEAN.split("\n", 1)


def assert_is_the_clean_table(table):
    assert read_items(table).tolist() == FRAME["item"].tolist()
    assert read_labels(table).values.tolist() == FRAME["label"].tolist()
    assert table.numbers(["score"])[:, 0].tolist() == FRAME["score"].tolist()
    assert len(table.columns) == 3


def read(tmp_path, content, name="table.csv"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path)


SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": EUROPEAN,
    "declared separator": "sep=;\n" + EUROPEAN,
    "quoted decimal commas": CLEAN.replace("0.25", '"0,25"').replace("-3.5", '"-3,5"'),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "accents apart": unicodedata.normalize("NFD", CLEAN),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line feed": CLEAN.rstrip(),
    "title": "Results of May\n" + CLEAN,
    "title with a comma": "Results, May\n\n" + EUROPEAN,
    "padded title": "Results,,\nDate:,May,\n,,\n" + CLEAN,
    "headings above the names": "About,,Scores\n" + CLEAN,
    "comment": "# made by a script, version 2, in May, on Linux\n" + CLEAN,
    "header after a hash": "# " + CLEAN.replace("\n", ",\n"),
    "comment as wide as the table": "# name, of the run, in May\n" + CLEAN,
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "spaces": CLEAN.replace(",", " ,\u00a0 "),
    "space before quotes": CLEAN.replace(",Foreign Body", ', "Foreign Body" '),
    "upper case": HEADER.upper() + "\n" + BODY,
    "empty columns": "," + CLEAN.replace("\n", ",\n,"),
    "separator after each row": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "pandas index": FRAME.to_csv(),
    "text kept by a formula": CLEAN.replace("007", '="007"'),
    "two files joined": CLEAN.replace("c.jpg", HEADER + "\nc.jpg"),
    "typographic minus": CLEAN.replace("-3.5", "\u22123.5"),
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON lines": FRAME.to_json(orient="records", lines=True),
    "JSON lists": json.dumps(FRAME.to_dict("list")),
    "JSON in a wrapper": json.dumps({"model": "m", "rows": FRAME.to_dict("records")}),
    "JSON keyed by item": FRAME.set_index("item").to_json(orient="index"),
    "JSON columns keyed by item": FRAME.set_index("item").to_json(),
    **{
        f"JSON {how}": FRAME.to_json(orient=how)
        for how in ("records", "columns", "index", "split", "table")
    },
    "Parquet": FRAME.to_parquet(),
    "Parquet with an index": FRAME.set_axis([5, 3, 9]).to_parquet(),
    "Parquet with categories": FRAME.astype({"label": "category"}).to_parquet(),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, how):
    assert_is_the_clean_table(read(tmp_path, SAVED_AS[how]))


@pytest.mark.parametrize(
    ("how", "said"),
    [("title", "row 2 as the header"), ("Windows-1252", "é"), ("two files joined", "row 4")],
)
def test_what_was_interpreted_is_said(tmp_path, how, said):
    assert not read(tmp_path, CLEAN).warnings
    (warning,) = read(tmp_path, SAVED_AS[how]).warnings
    assert said in warning


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("label", ["Язва", "€", "息肉", "Ödem", "25 °C"])
def test_unicode_is_never_taken_for_another_encoding(tmp_path, encoding, label):
    table = read(tmp_path, f"item;label\r\n62df35657147e913;{label}\r\n1;{label}".encode(encoding))
    assert table.text("label").tolist() == [label] * 2
    assert not table.warnings


def test_one_accent_at_the_end_of_a_long_file_is_read_right(tmp_path):
    text = "item,label\n" + "a.jpg,normal\n" * 20_000 + "b.jpg,érosion\n"
    for encoding in ("utf-8", "cp1252"):
        assert read(tmp_path, text.encode(encoding)).text("label").iloc[-1] == "érosion"


def test_zero_bytes_at_the_end_of_a_long_file_are_refused(tmp_path):
    with pytest.raises(InputError, match="is cut off"):
        read(tmp_path, b"item,label\n" + b"a.jpg,normal\n" * 1000 + b"b.jpg,ul\0\0\0")


def test_the_index_is_the_row_that_a_spreadsheet_shows(tmp_path):
    assert read(tmp_path, "Title\n\nitem,n\na,1\n\nb,2\n").frame.index.tolist() == [4, 6]
    assert read(tmp_path, 'item,n\na,"two\nlines"\nb,2\n').frame.index.tolist() == [2, 3]
    assert read(tmp_path, '{"item":"a"}\n\n{"item":"b"}\n').frame.index.tolist() == [1, 3]


def test_short_rows_are_padded_and_counted(tmp_path):
    table = read(tmp_path, "item;x;y\na;0,1\nb;0,2\nc;0,3;4\n")
    assert table.frame["y"].tolist() == ["", "", "4"]
    assert "2 row(s) have fewer fields" in table.warnings[0]


def test_other_separators_inside_values_do_not_mislead(tmp_path):
    table = read(tmp_path, "item,tags\na,x;y\nb,x;z\nc,y;z\n")
    assert table.frame["tags"].tolist() == ["x;y", "x;z", "y;z"]


def test_spaces_part_columns_but_not_the_words_of_one_column(tmp_path):
    assert read(tmp_path, "item  label\na.jpg cat\n").columns == ("item", "label")
    assert read_items(read(tmp_path, "file name\nmy cat.jpg\n")).tolist() == ["my cat.jpg"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("item,label\n", "no rows"),
        ("item,x,x\na,1,2\n", "more than one column is named 'x'"),
        ("item,x\na,1\nb,0,5\nc,2\nd,3\n", "row 3: 3 fields"),
        ('item,x\na,1\nb,"2\nc,3\n', "row 3: a quote is never closed"),
        ('item,x\na,"1\nb,2\nc,"3\n', "row 2: a quote is never closed"),
        ('[{"item": "a"}, {"item": ', "not valid JSON"),
        ('[{"item": "a", "x": 1, "x": 2}]', "'x' occurs twice"),
        ('{"item": ["a", "b"], "x": [1]}', "holds no table"),
        ("[" * 100_000, "not valid JSON"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary data"),
        (b"PK\x03\x04 cut off", "damaged"),
        (b"\xd0\xcf\x11\xe0", "xls"),
        (FRAME.to_parquet()[:-20], "cut-off Parquet"),
        (gzip.compress(CLEAN.encode())[:-12], "cut off"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_faulty_file_is_refused_with_its_name_and_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"table\.csv.*{re.escape(cause)}"):
        read(tmp_path, content)


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="can't be read"):
        read_table(tmp_path)


@given(st.text(',;\t"\n{}[]:a1. é', max_size=40))
def test_any_text_gives_a_table_or_a_refusal(tmp_path_factory, text):
    try:
        table = read(tmp_path_factory.getbasetemp(), text)
    except InputError as error:
        assert "table.csv" in str(error)
    else:
        assert (table.frame != "").any(axis=1).all()


@pytest.mark.parametrize("suffix", [".csv", ".json", ".parquet"])
def test_floats_come_back_to_the_last_bit(tmp_path, suffix):
    rng = np.random.default_rng(0)
    values = rng.normal(size=2000) * 10.0 ** rng.integers(-300, 300, 2000)
    frame = pd.DataFrame({"x": values})
    content = {
        ".csv": frame.to_csv(index=False),
        ".json": json.dumps(frame.to_dict("records")),
        ".parquet": frame.to_parquet(),
    }[suffix]
    table = read(tmp_path, content, f"table{suffix}")
    assert table.numbers(["x"])[:, 0].tolist() == values.tolist()
    assert [float(text) for text in table.frame["x"]] == values.tolist()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return read_table(path)


ROWS = [list(FRAME.columns), *FRAME.to_numpy().tolist()]


def test_the_table_is_found_among_notes_and_totals(tmp_path):
    table = workbook(
        tmp_path / "book.xlsx",
        Notes=[["Read me"]] * 9,
        Sums=[ROWS[0], *[["Total", "NA", 1]] * 9],
        Data=[["Title"], [], *([None, *row] for row in ROWS)],
    )
    assert_is_the_clean_table(table)
    assert table.frame.index.tolist() == [4, 5, 6]
    assert "read sheet 'Data', and not 'Notes', 'Sums'" in table.warnings[-1]


def test_two_sheets_that_could_both_be_meant_are_refused(tmp_path):
    with pytest.raises(InputError, match="'Val' and 'Test' have the same columns"):
        workbook(tmp_path / "book.xlsx", Val=ROWS, Test=ROWS[:3])


def test_whole_numbers_in_a_workbook_are_names_without_a_fraction(tmp_path):
    write_rows(tmp_path / "book.xlsx", [["id", 0], [12345678901234, 1], [7, "x"]])
    frame = read_table(tmp_path / "book.xlsx").frame
    assert frame.to_dict("list") == {"id": ["12345678901234", "7"], "0": ["1", "x"]}


def test_lock_files_and_hidden_files_are_no_tables(tmp_path):
    for name in ("a.CSV", "~$a.xlsx", "._a.csv", "notes.md"):
        (tmp_path / name).touch()
    assert [path.name for path in tmp_path.iterdir() if is_table(path)] == ["a.CSV"]


def test_a_real_submission_reads_as_with_openpyxl(reference_data):
    path = reference_data / "cv2024-challenge/test/DeepScope Innovators_testing_excel.xlsx"
    expected = pd.read_excel(path, engine="openpyxl")
    table = read_table(path)
    assert read_items(table).tolist() == expected["image_path"].tolist()
    np.testing.assert_array_equal(table.numbers(table.columns[1:11]), expected.iloc[:, 1:11])


def test_kvasirs_metadata_reads_as_with_pandas(reference_data):
    path = reference_data / "kvasir-capsule-sample/metadata.csv"
    expected = pd.read_csv(path, sep=";", dtype=str).fillna("")
    assert read_table(path).frame.to_dict("list") == expected.to_dict("list")
