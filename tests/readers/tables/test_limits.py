"""Small files that stand for huge ones are refused by a process with little memory."""

import gzip
import json
import os
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.styles import Font

from rankshift.columns.items import read_items
from rankshift.errors import InputError
from rankshift.readers.tables import limits, read_table

READ_UNDER_A_CAP = """
import json, pathlib, resource, sys
from rankshift.config.documents import read_yaml
from rankshift.readers.images import open_image
from rankshift.readers.tables import read_table
from rankshift.errors import InputError

resource.setrlimit(resource.RLIMIT_DATA, (1_000_000_000,) * 2)
said = {}
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        {".png": open_image, ".yaml": read_yaml}.get(path.suffix, read_table)(path)
    except InputError as error:
        said[path.name] = str(error)
print(json.dumps(said))
"""
CAUSES = {
    "large.csv": "limit of 1,000 MB",
    "ragged.csv": "limit of 150,000,000 cells",
    "wide.csv": "25,000 columns",
    "packed.csv.gz": "unpacks to more than",
    "packed.xlsx": "unpacks to more than the limit of 500 MB",
    "repeated.xlsx": "unpacks to more than the limit of 1,000 MB",
    "far.xlsx": "1,048,576 rows and 16,384 columns",
    "sparse.json": "limit of 20,000,000 cells",
    "repeated.parquet": "unpacks to more than",
    "large.png": "limit of 80,000,000 pixels",
    "larger.png": "limit of 80,000,000 pixels",
    "large.yaml": "is over 4 MB",
    "long.yaml": "has over 200,000 values",
    "aliases.yaml": "with its aliases expanded",
}


def small_workbook():
    book = openpyxl.Workbook()
    book.active.append(["item"])
    book.active.append(["a"])
    return book


def png_header(side):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0), b"IDAT"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    with (folder / "large.csv").open("wb") as stream:
        stream.truncate(limits.MAX_BYTES + 1)
    names = [f"c{place}" for place in range(30_000)]
    (folder / "ragged.csv").write_text(",".join(names[:20_000]) + "\n" + "a,b\n" * 100_000)
    (folder / "wide.csv").write_text((",".join(names) + "\n") * 2)
    (folder / "packed.csv.gz").write_bytes(gzip.compress(b"a" * 10_000_000) * 300)
    book = small_workbook()
    book.save(folder / "packed.xlsx")
    with (
        zipfile.ZipFile(folder / "packed.xlsx", "a", zipfile.ZIP_DEFLATED, True, 1) as archive,
        archive.open("xl/worksheets/sheet2.xml", "w") as stream,
    ):
        for _ in range(501):
            stream.write(b" " * 1_000_000)
    with zipfile.ZipFile(folder / "repeated.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'a' * 32_000}</t></si></sst>")
        archive.writestr("xl/worksheets/sheet1.xml", '<row><c t="s"><v>0</v></c></row>' * 50_000)
    book.active["XFD1048576"] = "x"
    book.save(folder / "far.xlsx")
    (folder / "sparse.json").write_text(json.dumps([{name: 1} for name in names[:20_000]]))
    repeated = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["a" * 100_000])
    pq.write_table(pa.table({"item": repeated}), folder / "repeated.parquet", store_schema=False)
    (folder / "large.png").write_bytes(png_header(10_000))
    (folder / "larger.png").write_bytes(png_header(60_000))
    (folder / "large.yaml").write_text("# " + "a" * 5_000_000)
    (folder / "long.yaml").write_text("[" + "1," * 2_000_000 + "]")
    doubling = [f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]" for n in range(1, 25)]
    (folder / "aliases.yaml").write_text("\n".join(["a0: &a0 x", *doubling]))
    command = [sys.executable, "-c", READ_UNDER_A_CAP, folder]
    # Arrow's own allocator and OpenBLAS reserve gigabytes that they never touch.
    lean = {**os.environ, "ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, env=lean))


@pytest.mark.slow
@pytest.mark.parametrize("name", CAUSES)
def test_a_file_past_a_limit_is_refused_within_little_memory(refusals, name):
    assert name in refusals[name]
    assert CAUSES[name] in refusals[name]


def test_a_far_cell_that_is_only_formatted_does_not_count(tmp_path):
    book = small_workbook()
    book.active["XFD1048576"].font = Font(bold=True)
    book.save(tmp_path / "book.xlsx")
    assert read_items(read_table(tmp_path / "book.xlsx")).tolist() == ["a"]


@pytest.mark.parametrize("cell", ["AAA99999", "Z1000000"])
def test_a_workbook_is_measured_whether_its_far_cell_is_right_or_down(tmp_path, cell):
    book = small_workbook()
    book.active[cell] = "x"
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="limit of 20,000,000 cells"):
        read_table(tmp_path / "book.xlsx")
