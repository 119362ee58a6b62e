"""How many altered images the audit finds, and how many unrelated ones it flags.

    RANKSHIFT_REFERENCE_DATA=... python benchmarks/audit_accuracy.py [--half tuning]

The settings were chosen on the real frames whose SHA-256 is even, and on the objects drawn from
seed 0. The other frames and seed 1 are reported.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from rankshift.files import file_hash
from rankshift.tools.audit.audit import Split, find_leaks
from rankshift.tools.audit.detail import describe
from rankshift.tools.audit.search import closest
from rankshift.tools.audit.signatures import thumbnail

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.alterations import ALTERATIONS, altered_files, real_frames
from support.drawn_objects import BACKGROUNDS, SHAPES, audit_family, family
from support.leak_splits import split

FAMILY_SIZE = 27  # originals, and as many unrelated images and altered copies


def numbered(name: str, paths: list[Path]) -> Split:
    rows = [{"path": str(path), "hash": file_hash(path)} for path in paths]
    return split(name, *(row | {"item": f"{name}-{n}"} for n, row in enumerate(rows)))


def number(items: pd.Series) -> np.ndarray:
    return items.str.extract(r"(\d+)")[0].to_numpy(int)


def real(reference: Path, odd: bool, count: int, cache: Path) -> None:
    kvasir, see_ai = real_frames(reference, odd)
    paths = kvasir + see_ai
    originals = numbered("original", paths)
    chosen = np.random.default_rng(1).permutation(len(paths))[:count]
    print(f"{len(chosen):,} altered frames among {len(paths):,} originals")
    for alter in ALTERATIONS:
        with tempfile.TemporaryDirectory() as scratch:
            copies = [Path(scratch, str(n)) for n in range(len(chosen))]
            contents = altered_files([paths[row] for row in chosen], alter)
            for path, content in zip(copies, contents, strict=True):
                path.write_bytes(content)
            leaks = find_leaks([(originals, numbered("copy", copies))], cache).leaks
        correct = np.sum(number(leaks["item_a"]) == chosen[number(leaks["item_b"])])
        print(
            f"{alter.__name__:12} found {len(leaks) / len(chosen):.1%}, with its own original "
            f"{correct / len(chosen):.1%}, {(leaks['status'] == 'suspected').sum()} only suspected"
        )

    hospitals = {"Kvasir": kvasir, "SEE-AI": see_ai}
    details = {name: describe(np.stack([*map(thumbnail, hospitals[name])])) for name in hospitals}
    for earlier, later in (("Kvasir", "SEE-AI"), ("SEE-AI", "Kvasir")):
        pair = numbered(earlier, hospitals[earlier]), numbered(later, hospitals[later])
        print(
            f"{later} against {earlier}: {len(find_leaks([pair], cache).affected)} of "
            f"{len(hospitals[later]):,} flagged, highest similarity "
            f"{closest(details[earlier], details[later]).similarity.max():.2f}"
        )


def drawn(seed: int) -> None:
    print(f"drawn objects, {len(SHAPES) * FAMILY_SIZE} on each background")
    for background in BACKGROUNDS:
        counts: Counter[str] = Counter()
        for shape in SHAPES:
            with tempfile.TemporaryDirectory() as scratch:
                images = family(seed, shape, background, 2 * FAMILY_SIZE)
                unrelated, copies = audit_family(images, Path(scratch))
            counts["unrelated flagged"] += len(unrelated)
            counts["copies found"] += len(copies)
            counts["matched right"] += sum(number(copies["item_a"]) == number(copies["item_b"]))
            counts["only suspected"] += sum(copies["status"] == "suspected")
            counts[f"missed ({shape})"] += FAMILY_SIZE - len(copies)
        shown = (f"{n} {title}" for title, n in counts.items() if n or "missed" not in title)
        print(f"{background:16}", ", ".join(shown))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=("tuning", "reporting"), default="reporting")
    parser.add_argument("--frames", type=int, default=1000, help="altered in each way")
    options = parser.parse_args()
    drawn(seed=1 if options.half == "reporting" else 0)
    if not (reference := os.environ.get("RANKSHIFT_REFERENCE_DATA")):
        print("Real frames were not run: RANKSHIFT_REFERENCE_DATA is not set.")
        return
    with tempfile.TemporaryDirectory() as cache:
        real(Path(reference), options.half == "reporting", options.frames, Path(cache))


if __name__ == "__main__":
    main()
