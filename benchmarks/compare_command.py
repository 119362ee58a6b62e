"""The whole `compare` command on the 18 teams and both targets, beside the first release's.

    python benchmarks/compare_command.py [--turns 3]

It needs the git history, to take the release's source from.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from populations import reference_data

ROOT, RELEASE = Path(__file__).resolve().parents[1], "de8656b"


def seconds(source: Path, out: Path) -> float:
    folder, command = (
        reference_data() / "cv2024-challenge",
        [sys.executable, "-m", "rankshift", "compare"],
    )
    for name in ("validation", "test"):
        command += ["--target", name, str(folder / f"{name}_data.xlsx"), str(folder / name)]
    environment, started = os.environ | {"PYTHONPATH": str(source)}, time.perf_counter()
    subprocess.run([*command, "--out", str(out)], env=environment, check=True, capture_output=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3)
    turns = parser.parse_args().turns
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        sources = {"release": Path(scratch, "src"), "now": ROOT / "src"}
        times = [
            {name: seconds(path, Path(scratch, name)) for name, path in sources.items()}
            for _ in range(turns)
        ]
    medians = {name: statistics.median(turn[name] for turn in times) for name in sources}
    print(", ".join(f"{name}: {value:.1f} s" for name, value in medians.items()))
    print(f"now / release: {medians['now'] / medians['release']:.2f}")
