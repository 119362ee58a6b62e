"""The audit's time against only decoding the frames, its memory, and its recall in a crowd.

    python benchmarks/audit.py [--long] [--frames N] [--keep FOLDER]

The frames are 224 px JPEGs: those under RANKSHIFT_REFERENCE_DATA, or else made-up ones, each
turned by many angles. Every tenth later frame is an altered copy of an earlier one.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.alterations import ALTERATIONS, bordered, texture


def draw(folder: Path, count: int) -> None:
    reference = os.environ.get("RANKSHIFT_REFERENCE_DATA")
    real = sorted(Path(reference).glob("*-sample/**/*.jpg")) if reference else []
    sources = min(len(real) or 5000, count)
    turns = -(-count // sources)
    rng = np.random.default_rng(0)
    for split in ("earlier", "later"):
        (folder / split).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        source, turn = divmod(number, turns)
        if turn == 0:
            image = Image.open(real[source]) if real else bordered(texture(source, 224))
        earlier = image.rotate(90 * turn / turns)
        if number % 10:
            later, name = image.rotate(90 * (turn + 0.5) / turns), "other"
        else:
            later, name = ALTERATIONS[number // 10 % len(ALTERATIONS)](earlier, rng), "copy"
        earlier.save(folder / "earlier" / f"frame_{number}.jpg")
        later.save(folder / "later" / f"{name}_{number}.jpg", quality=76)
    (folder / "complete").touch()


def decode(paths: list[Path]) -> np.ndarray:
    """Seconds on the clock, and seconds of processor time."""
    started = np.array([time.perf_counter(), time.process_time()])
    for path in paths:
        with Image.open(path) as image:
            image.load()
    return np.array([time.perf_counter(), time.process_time()]) - started


def audit(folder: Path, out: Path) -> float:
    splits = [part for split in ("earlier", "later") for part in ("--split", split, folder / split)]
    command = [sys.executable, "-m", "rankshift", "audit", *splits, "--out", out]
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", action="store_true", help="50,000 frames a split, not 10,000")
    parser.add_argument("--frames", type=int, help="another number of frames in each split")
    parser.add_argument("--keep", type=Path, help="where to keep the frames for another run")
    options = parser.parse_args()
    options.frames = options.frames or (50_000 if options.long else 10_000)
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        folder = (options.keep or Path(scratch)) / str(options.frames)
        if not (folder / "complete").exists():
            draw(folder, options.frames)
        paths = sorted(folder.glob("*/*.jpg"))
        # Half before and half after, so that a change in the machine's load affects both times.
        before = decode(paths[::2])
        first = audit(folder, out)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        decoding, work = before + decode(paths[1::2])
        print(f"decoding {len(paths):,} frames: {decoding:.1f} s")
        print(f"audit: {first:.1f} s, {first / decoding:.2f} times the decoding (target: 2)")
        print(f"in processor time: {(usage.ru_utime + usage.ru_stime) / work:.2f} times")
        print(f"peak memory: {usage.ru_maxrss / 1e6:.2f} GB (target: 2)", flush=True)
        detected = pd.read_csv(out / "leaked_items.csv")["item"].str.startswith("copy").sum()
        print(f"altered copies found: {detected:,} of {len(range(0, options.frames, 10)):,}")
        print(f"repeat: {audit(folder, out) / decoding:.2f} times the decoding")


if __name__ == "__main__":
    main()
