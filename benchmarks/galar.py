"""Chooses the Galar subset from generated labels of 80 videos.

    python benchmarks/galar.py [--long]

The labels have 700,000 rows, or with --long the real 3.5 million.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.layouts import GALAR_COLUMNS

from rankshift.config.data import Dataset
from rankshift.datasets.manifest import build_manifest

VIDEOS = 80
SECTIONS = ["mouth", "esophagus", "stomach", "small intestine", "colon"]
ABNORMALITIES = GALAR_COLUMNS[GALAR_COLUMNS.index("ulcer") : -1]


def write_labels(ordered: Path, shuffled: Path, rows: int) -> None:
    """The same labels twice, the second time with files and rows in another order."""
    rng = np.random.default_rng(0)
    for folder in (ordered, shuffled):
        (folder / "Labels").mkdir(parents=True)
    for video in range(1, VIDEOS + 1):
        columns = {name: np.zeros(rows, int) for name in GALAR_COLUMNS}
        section = rng.choice(SECTIONS, rows, p=[0.01, 0.01, 0.08, 0.4, 0.5])
        columns |= {name: (section == name).astype(int) for name in SECTIONS}
        columns |= {"section": section, "index": np.arange(rows), "frame": 5 * np.arange(rows)}
        for name in ABNORMALITIES:
            if name != "foreign body":
                columns[name][1:] = rng.random(rows - 1) < 0.01
        columns["foreign body"][0] = video <= 60
        table, plain = pa.table(columns), csv.WriteOptions(quoting_style="none")
        csv.write_csv(table, ordered / "Labels" / f"{video}.csv", plain)
        # Padding only some names changes their order.
        name = f"{video:03d}.csv" if video % 2 else f"{video}.csv"
        csv.write_csv(table.take(rng.permutation(rows)), shuffled / "Labels" / name, plain)
        for folder in (ordered, shuffled):
            (folder / str(video)).mkdir()


def measure(folder: Path) -> None:
    listed: list[str] = []

    def note_listing(event: str, arguments: tuple) -> None:
        if event in ("os.scandir", "os.listdir"):
            listed.append(str(arguments[0]))

    sys.addaudithook(note_listing)
    started = time.perf_counter()
    manifest = build_manifest("galar", Dataset(format="galar", path="."), folder, folder / ".cache")
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    measurements = {
        "frames": len(manifest.frame),
        "foreign body": int((manifest.frame["label"] == "Foreign Body").sum()),
        "frame folders listed": sum(os.path.basename(path).isdigit() for path in listed),  # noqa: PTH119
        "subset": manifest.hash[:12],
        "seconds": round(seconds, 2),
        "peak MB": round(peak / 1e6),
    }
    print(json.dumps(measurements))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", action="store_true", help="labels of the real size")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)  # in the child process
    options = parser.parse_args()
    if options.measure:
        measure(options.measure)
        return
    with tempfile.TemporaryDirectory() as scratch:
        ordered, shuffled = Path(scratch, "ordered"), Path(scratch, "shuffled")
        write_labels(ordered, shuffled, 43_750 if options.long else 8_750)
        runs = {}
        for title, folder in (("first", ordered), ("shuffled", shuffled), ("repeat", ordered)):
            command = [sys.executable, __file__, "--measure", str(folder)]
            runs[title] = json.loads(subprocess.check_output(command))
            print(title, runs[title])
    print(f"a repeat is {runs['first']['seconds'] / runs['repeat']['seconds']:.0f} times faster")
    met = len({run["subset"] for run in runs.values()}) == 1 and all(
        (run["frames"], run["frame folders listed"]) == (3560, 0) and run["peak MB"] < 2000
        for run in runs.values()
    )
    if not met:
        sys.exit("expected the same 3,560 frames each time, under 2 GB, with no folder listed")


if __name__ == "__main__":
    main()
