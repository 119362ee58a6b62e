"""Arrow's parser, with all that is done around it, against Python's csv module."""

import csv
import io
import random
from pathlib import Path

import pyarrow as pa
import pytest

from rankshift.errors import InputError
from rankshift.readers.tables import fields, read_table, utf8

CELLS = ["a", "007", "NA", "0,5", "", "é", "x y", '12"', '"', 'a, "b"', "a;b", "two\nlines", "\n"]


def written(rng, separator, width):
    """With short and blank rows, separators after a row, and spaces before a cell."""
    lines, is_tidy = [separator.join("wxyz"[:width])], rng.random() < 0.5
    for _ in range(rng.randint(1, 12)):
        cells = rng.choices(CELLS, k=width if is_tidy else rng.randint(0, width))
        cells = [
            '"' + cell.replace('"', '""') + '"'
            if cell[:1] in '"' or {separator, "\n"} & set(cell) or rng.random() < 0.3
            else cell
            for cell in cells
        ]
        cells += [] if is_tidy else rng.choices(["", '""'], k=rng.randint(0, 2))
        lines.append(separator.join(" " * (rng.random() < 0.1) + cell for cell in cells))
    return "\n".join(lines).rstrip(" ") + rng.choice(["", "\n"])


def split(text, separator, width):
    return fields.split_fields(Path("t.csv"), pa.py_buffer(text.encode()), separator, 1, width)


@pytest.fixture
def blocks_of(monkeypatch):
    def use(size):
        monkeypatch.setattr(fields, "COLUMN_BYTES", 1)
        monkeypatch.setattr(fields, "BLOCK_BYTES", size)
        monkeypatch.setattr(utf8, "CACHED_BYTES", size)

    return use


@pytest.mark.parametrize("separator", ",;\t| ")
def test_cells_are_those_of_pythons_csv_module_wherever_a_block_ends(blocks_of, separator):
    rng = random.Random(separator)
    for _ in range(100):
        width = rng.randint(1, 4)
        text = written(rng, separator, width)
        _, *rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        blocks_of(rng.randint(8, 80))
        columns, warnings = split(text.replace("\n", rng.choice(["\n", "\r\n"])), separator, width)
        found = zip(*(column.to_pylist() for column in columns), strict=True)
        padded = [[cell.lstrip(" ") for cell in (row + [""] * width)[:width]] for row in rows]
        assert [[cell.lstrip(" ") for cell in row] for row in found] == padded, text
        short = [n for n, row in enumerate(rows, 2) if len(row) < width and "".join(row).strip()]
        assert len(warnings) == bool(short), text
        assert all(f"{len(short)} row(s)" in w and f"row {short[0]})" in w for w in warnings)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("row", "cause"), [('a,"b', "a quote is never closed"), ("a,b,c", "3 fields")]
)
def test_a_fault_is_named_by_its_row_wherever_a_block_ends(blocks_of, row, cause, end):
    for size in range(8, 24):
        blocks_of(size)
        for before, after in ((4, 0), (4, 3)):
            lines = ["x,y", *["c,d"] * before, row, *["e,f"] * after, *[""] * (size % 2)]
            with pytest.raises(InputError, match=rf"t\.csv, row {before + 2}: {cause}"):
                split(end.join(lines), ",", 2)


def test_a_stray_quote_within_a_line_is_text():
    columns, _ = split('x,y\na,12"\n"b"c,d', ",", 2)
    assert [column.to_pylist() for column in columns] == [["a", "bc"], ['12"', "d"]]


def test_a_cell_is_limited_in_characters_and_not_in_bytes(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("item,note\na,b\nc," + "é" * 131_072, encoding="utf-8")
    assert len(read_table(path).text("note")[3]) == 131_072
    path.write_text("item,note\na,b\nc," + "e" * 131_073)
    with pytest.raises(InputError, match=r"row 3: .* longer than 131,072 characters"):
        read_table(path)
