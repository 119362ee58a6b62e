"""How many altered real frames the audit finds, and how many unrelated ones it flags.

    RANKSHIFT_REFERENCE_DATA=... python benchmarks/audit_accuracy.py [--half tuning]

The search's settings were chosen on the frames whose SHA-256 is even. The others are reported.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np

from rankshift.leaks.detail import describe
from rankshift.leaks.search import closest
from rankshift.leaks.signatures import thumbnail

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from alterations import ALTERATIONS, altered_thumbnails, real_frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=("tuning", "reporting"), default="reporting")
    parser.add_argument("--frames", type=int, default=1000, help="altered in each way")
    options = parser.parse_args()
    if not (reference := os.environ.get("RANKSHIFT_REFERENCE_DATA")):
        print("Not run: this needs real frames, and RANKSHIFT_REFERENCE_DATA is not set.")
        return
    kvasir, see_ai = real_frames(Path(reference), odd=options.half == "reporting")
    paths = kvasir + see_ai
    originals = describe(np.stack([thumbnail(path) for path in paths]))
    chosen = np.random.default_rng(1).permutation(len(paths))[: options.frames]
    print(f"{len(chosen):,} altered frames among {len(paths):,} originals")
    for alter in ALTERATIONS:
        copies = altered_thumbnails([paths[row] for row in chosen], alter)
        rows, _, copied = closest(originals, describe(copies))
        correct = (copied & (rows == chosen)).mean()
        print(f"{alter.__name__:12} found {copied.mean():.1%}, with its own original {correct:.1%}")

    hospitals = {"Kvasir": np.arange(len(kvasir)), "SEE-AI": np.arange(len(kvasir), len(paths))}
    for earlier, later in (("Kvasir", "SEE-AI"), ("SEE-AI", "Kvasir")):
        _, similarity, flagged = closest(
            originals.take(hospitals[earlier]), originals.take(hospitals[later])
        )
        print(
            f"{later} against {earlier}: {flagged.sum()} of "
            f"{len(similarity):,} flagged, highest similarity {similarity.max():.2f}"
        )


if __name__ == "__main__":
    main()
