"""The demo after the install, beside release 0.2.0's own demo: `make run`, and then `make adapt`.

Each turn runs make's commands in a fresh copy of each version, with today's libraries. 0.2.0 has
no `make adapt`. Today's demo has one more model, but trains for fewer epochs on fewer pixels, so
the ratio says how long a newcomer waits, and not how fast a study trains.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from releases import ROOT, unpack

RELEASE = "0.2.0"
TARGET = 0.5
RUN = {"draw": "rankshift.datasets.demo data", "run": "rankshift run"}
ADAPT = {
    "answer": "rankshift.datasets.demo answers.csv --answer labelling/site-d/to_label.csv",
    "run": "rankshift run",
    "finalize": "rankshift finalize efficientnet-local --out final",
}


def copy_working_tree(folder: Path) -> None:
    """The files that git tracks, as they are now."""
    for name in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)


def commit(folder: Path) -> None:
    """DVC needs a repository."""
    git = ["git", "-c", "user.name=rankshift", "-c", "user.email=rankshift@localhost"]
    for arguments in ("init --quiet", "add --all", "commit --quiet --message demo"):
        subprocess.run([*git, *arguments.split()], cwd=folder, check=True)


def timed(title: str, folder: Path, steps: Mapping[str, str], result: str) -> float:
    """Runs each step's module from the folder's own source. Prints and returns their seconds."""
    environment = os.environ | {"PYTHONPATH": str(folder / "src"), "DVC_NO_ANALYTICS": "1"}
    environment.pop("MLFLOW_TRACKING_URI", None)
    seconds = {}
    for name, step in steps.items():
        command, started = [sys.executable, "-m", *step.split()], time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr[-2000:])
        seconds[name] = time.perf_counter() - started
    if not (folder / result).exists():
        sys.exit(f"{title} wrote no {result}")
    parts = ", ".join(f"{name} {value:.1f} s" for name, value in seconds.items())
    print(f"{title:18} {sum(seconds.values()):6.1f} s  ({parts})", flush=True)
    return sum(seconds.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1)
    before, now = [], []
    for _ in range(parser.parse_args().turns):
        with tempfile.TemporaryDirectory() as scratch:
            release, today = Path(scratch, "release"), Path(scratch, "today")
            unpack(RELEASE, release)
            copy_working_tree(today)
            commit(release)
            commit(today)
            before.append(timed(f"{RELEASE}, make run", release, RUN, "reports/report.html"))
            now.append(timed("now, make run", today, RUN, "reports/report.html"))
            timed("now, make adapt", today, ADAPT, "final/model.onnx")
    ratio = statistics.median(now) / statistics.median(before)
    print(f"make run, now / {RELEASE}, by the medians: {ratio:.2f} (target: {TARGET})")


if __name__ == "__main__":
    main()
