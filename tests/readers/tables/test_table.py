import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankshift.columns.groups import groups_from_pattern
from rankshift.columns.items import read_items
from rankshift.columns.truth import read_labels
from rankshift.errors import InputError
from rankshift.readers.tables import read_table, write_table


@pytest.fixture
def table(tmp_path):
    def read(text):
        (tmp_path / "t.csv").write_text(text)
        return read_table(tmp_path / "t.csv")

    return read


def test_a_column_is_found_in_any_case_and_spacing_or_the_nearest_is_named(table):
    found = table("Num Patient,x\n1,2\n")
    assert found.find("absent", "num_patient") == "Num Patient"
    with pytest.raises(InputError, match="Did you mean 'Num Patient'"):
        found.column("Num Patients")


def test_two_columns_that_fit_a_name_are_not_guessed_between(table):
    with pytest.raises(InputError, match="both 'Label' and 'LABEL'"):
        read_labels(table("item,Label,LABEL\na,x,y\n"))


@pytest.mark.parametrize("cell", ["", "high", "nan", "inf", "1e999", "12%", '"1,234"', "0x10"])
def test_what_is_no_sure_number_is_refused_by_row_and_column(table, cell):
    with pytest.raises(InputError, match=r"t\.csv, row 3: column 'y'"):
        table(f"x,y\n1,0.5\n2,{cell}\n").numbers(["x", "y"])


def test_file_names_identify_items_better_than_a_running_number(table):
    assert read_items(table("id,scan\n1,a.png\n2,b.png\n")).name == "scan"
    assert read_items(table(",cat,dog\nx1,1,0\nx2,0,1\n")).tolist() == ["x1", "x2"]
    with pytest.raises(InputError, match="no column that names the items"):
        read_items(table("a,b\n1,2\n"))


def test_a_first_item_is_not_taken_for_a_header(table):
    with pytest.raises(InputError, match="no header row"):
        read_items(table("a.jpg,cat\nb.jpg,dog\n"))


def test_one_hot_columns_give_labels_beside_other_columns(table):
    text = "item,site,notes,cat,NA,y\na,A,,1,0,0\nb,B,,0.0,TRUE,0\nc,A,,0,,1\n"
    assert read_labels(table(text)).values.tolist() == ["cat", "NA", "y"]


def test_a_row_with_two_marks_is_refused(table):
    with pytest.raises(InputError, match="row 3: both 'cat' and 'dog'"):
        read_labels(table("item,cat,dog\na,1,0\nb,1,1\n"))


def test_a_stray_cell_does_not_drop_its_class(table):
    with pytest.raises(InputError, match="row 5: column 'fox' holds 'l'"):
        read_labels(table("item,cat,dog,fox\na,1,0,0\nb,0,1,0\nc,0,0,1\nd,0,0,l\n"))


def test_written_text_cannot_start_a_formula_and_numbers_stay_numbers(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@a", "-x", "\t+b", "a;=2", "-1.5"], "value": -0.1})
    write_table(frame, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as stream:
        names, values = zip(*csv.reader(stream), strict=True)
    assert names == ("'=name", "'=1+1", "'@a", "'-x", "'\t+b", "a;=2", "-1.5")
    assert set(values[1:]) == {"-0.1"}
    assert '"a;=2"' in (tmp_path / "t.csv").read_text()


CELLS = st.text("=+-@'\",;|\n\t aé0", min_size=1, max_size=6).map(str.strip).filter(bool)


@pytest.mark.slow
@given(st.lists(st.tuples(CELLS, CELLS, st.floats(-1e300, 1e300)), min_size=1, max_size=5))
def test_a_written_table_reads_back_unchanged(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_table(pd.DataFrame(rows, columns=["item", "=label", "x"]), path)
    back = read_table(path)
    found = zip(read_items(back), back.text("=label"), back.numbers(["x"])[:, 0], strict=True)
    assert list(found) == rows


def test_a_group_is_the_first_capture_in_the_base_name():
    items = pd.Series(["v1_9/a.jpg", "x\\v2_7.jpg", "v3_1.jpg"], index=[4, 5, 6])
    assert groups_from_pattern(items, r"^(v\d)_(\d)").to_dict() == {4: "", 5: "v2", 6: "v3"}


@pytest.mark.parametrize(("pattern", "cause"), [("(", "no regular"), ("v.", "captures nothing")])
def test_a_faulty_group_pattern_is_refused(pattern, cause):
    with pytest.raises(InputError, match=cause):
        groups_from_pattern(pd.Series(["v1"]), pattern)
