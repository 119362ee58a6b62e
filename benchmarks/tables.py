"""Reads files of scores with rankshift and with pandas, in turn, and checks that both agree.

python benchmarks/tables.py
"""

import json
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from rankshift.columns.items import read_items
from rankshift.readers.tables import read_table

CLASSES = [f"class {number}" for number in range(10)]
PANDAS = {
    ".csv": pd.read_csv,
    ".parquet": pd.read_parquet,
    ".json": partial(pd.read_json, precise_float=True),
    ".xlsx": partial(pd.read_excel, engine="openpyxl"),
}
ROWS = {".csv": 500_000, ".parquet": 500_000, ".json": 100_000, ".xlsx": 16_000}


def write(path: Path, rows: int) -> None:
    frame = pd.DataFrame(np.random.default_rng(0).dirichlet([0.3] * 10, rows), columns=CLASSES)
    frame.insert(0, "item", [f"frames/{row:07d}.jpg" for row in range(rows)])
    if path.suffix == ".csv":
        csv.write_csv(pa.Table.from_pandas(frame), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(frame.to_dict("records")))
    else:
        (frame.to_excel if path.suffix == ".xlsx" else frame.to_parquet)(path, index=False)


def main() -> None:
    for suffix, rows in ROWS.items():
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, f"scores{suffix}")
            write(path, rows)
            ours, theirs = [], []
            for _ in range(3):
                started = time.perf_counter()
                table = read_table(path)
                read_items(table)
                scores = table.numbers(CLASSES)
                ours.append(time.perf_counter() - started)
                expected = PANDAS[suffix](path)[CLASSES].to_numpy()
                theirs.append(time.perf_counter() - started - ours[-1])
            np.testing.assert_array_equal(scores, expected)
        print(
            f"{suffix:9}{rows:8,} rows: {min(ours):.2f} s, pandas {min(theirs):.2f} s, "
            f"ratio {min(theirs) / min(ours):.1f}"
        )


if __name__ == "__main__":
    main()
