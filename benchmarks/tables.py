"""Reads the kinds of table that users have with rankshift, with its last release and with pandas.

    python benchmarks/tables.py [--turns 3] [--only scores.csv ...] [--no-release]

The time runs from the path to usable columns: text as pandas Series, and numbers as one float64
matrix. rankshift finds the encoding, separator and header and checks the cells, while pandas is
told the separator and decimal mark, and may use all cores. All must give what was written.
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from releases import ROOT, unpack

RELEASE = "0.2.0"
CLASSES = [f"class {number}" for number in range(10)]
LABELS = ["Normal", "Polyp", "Ulcer", "Érosion", "Foreign Body", "Angioectasia"]
NOTES = ["clear view", "blurred, some bubbles", 'called "flat" at first', "seen twice; see report"]
Columns = tuple[dict[str, pd.Series], np.ndarray]


def scores(rows: int) -> pd.DataFrame:
    frame = pd.DataFrame(np.random.default_rng(0).dirichlet([0.3] * 10, rows), columns=CLASSES)
    frame.insert(0, "item", [f"frames/{row:07d}.jpg" for row in range(rows)])
    return frame


def truth(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    patients = [f"patient-{row // 50:05d}" for row in range(rows)]
    return pd.DataFrame(
        {
            "item": [f"images/{patient}/{row:07d}.jpg" for row, patient in enumerate(patients)],
            "label": rng.choice(LABELS, rows),
            "patient": patients,
            "site": rng.choice(["North Hospital", "Zürich", "St Mary's"], rows),
            "device": rng.choice(["capsule A", "capsule B"], rows),
        }
    )


def with_notes(rows: int) -> pd.DataFrame:
    return truth(rows).assign(note=np.random.default_rng(1).choice(NOTES, rows))


def write_csv(frame: pd.DataFrame, path: Path, quoting: str = "needed", between: str = ",") -> None:
    """Arrow writes far quicker than pandas. It finds quotes needed around all text."""
    options = csv.WriteOptions(quoting_style=quoting, delimiter=between)
    csv.write_csv(pa.Table.from_pandas(frame), path, options)


def write_export(frame: pd.DataFrame, path: Path) -> None:
    """As a German or French Excel saves "CSV UTF-8"."""
    write_csv(frame, path, "none", ";")
    content = path.read_bytes().replace(b".", b",").replace(b",jpg", b".jpg").replace(b'"', b"")
    path.write_bytes("\ufeff".encode() + content.replace(b"\n", b"\r\n"))


def write_json(frame: pd.DataFrame, path: Path) -> None:
    path.write_text(json.dumps(frame.to_dict("records")))


@dataclass(frozen=True)
class Kind:
    rows: int
    make: Callable[[int], pd.DataFrame]
    write: Callable[[pd.DataFrame, Path], object]
    pandas: Callable[[Path], pd.DataFrame] = pd.read_csv


KINDS = {
    "scores.csv": Kind(500_000, scores, write_csv),
    "truth.csv": Kind(500_000, truth, partial(write_csv, quoting="none")),
    "quoted.csv": Kind(500_000, with_notes, write_csv),
    "semicolons.csv": Kind(
        500_000, scores, write_export, partial(pd.read_csv, sep=";", decimal=",")
    ),
    "scores.parquet": Kind(500_000, scores, pd.DataFrame.to_parquet, pd.read_parquet),
    "scores.json": Kind(100_000, scores, write_json, partial(pd.read_json, precise_float=True)),
    "scores.xlsx": Kind(
        16_000,
        lambda rows: scores(rows).round(12),  # openpyxl writes 16 digits
        partial(pd.DataFrame.to_excel, index=False),
        partial(pd.read_excel, engine="openpyxl"),
    ),
}


def by_rankshift(path: Path, text: list[str], numbers: list[str]) -> Columns:
    from rankshift.columns.items import read_items
    from rankshift.readers.tables import read_table

    table = read_table(path)
    others = {name: table.text(name) for name in text[1:]}
    return {"item": read_items(table), **others}, table.numbers(numbers)


def by_pandas(path: Path, text: list[str], numbers: list[str]) -> Columns:
    frame = KINDS[path.name].pandas(path)
    return {name: frame[name] for name in text}, frame[numbers].to_numpy()


def timed(read: Callable[..., Columns], path: Path, written: Path) -> tuple[float, float]:
    """Seconds on the clock, and of the processor."""
    expected = pd.read_feather(written)
    numbers = [name for name in expected if name in CLASSES]
    text = [name for name in expected if name not in CLASSES]
    clock, processor = time.perf_counter(), time.process_time()
    series, matrix = read(path, text, numbers)
    seconds = time.perf_counter() - clock, time.process_time() - processor
    assert all(series[name].array.equals(expected[name].array) for name in text)
    # Before 3.1, pandas doesn't find the nearest float.
    slack = 1e-12 if read is by_pandas else 0
    assert np.abs(matrix - expected[numbers].to_numpy()).max(initial=0) <= slack
    return seconds


def use_source(source: Path) -> None:
    sys.path.insert(0, str(source))
    import rankshift.columns.items

    assert Path(rankshift.columns.items.__file__).is_relative_to(source)


def process_with(source: Path) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), use_source, (source,))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--no-release", action="store_true")
    arguments = parser.parse_args()
    print("The best turn's seconds, and how many times pandas' that is (and in processor time)")
    with tempfile.TemporaryDirectory() as scratch:
        readers = {"pandas": (process_with(ROOT / "src"), by_pandas)}
        readers["now"] = process_with(ROOT / "src"), by_rankshift
        if not arguments.no_release:
            readers[RELEASE] = process_with(unpack(RELEASE, Path(scratch))), by_rankshift
        for name in arguments.only:
            kind, path, written = KINDS[name], Path(scratch, name), Path(scratch, "written")
            frame = kind.make(kind.rows)
            kind.write(frame, path)
            frame.to_feather(written)
            turns = [
                [one.submit(timed, read, path, written).result() for one, read in readers.values()]
                for _ in range(arguments.turns)
            ]
            pandas, *others = np.min(turns, axis=0)
            figures = [
                f"{reader} {best[0]:.2f} s, {best[0] / pandas[0]:.1f} ({best[1] / pandas[1]:.1f})"
                for reader, best in zip(list(readers)[1:], others, strict=True)
            ]
            size = f"{kind.rows:7,} rows, {path.stat().st_size / 1e6:3.0f} MB"
            print(f"{name:15}{size}: pandas {pandas[0]:.2f} s | {' | '.join(figures)}", flush=True)
        for process, _ in readers.values():
            process.shutdown()


if __name__ == "__main__":
    main()
