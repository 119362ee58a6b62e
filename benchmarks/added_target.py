"""`rankshift run` on the first release's demo, trained, with one target added: now and then.

The release's source comes from git, and runs with today's libraries. It trains the demo once.
Each version then finishes a copy of it, and is timed on copies of that.
"""

import argparse
import io
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "de8656b"
LAST_TARGET = "  site-c: {dataset: site-c}\n"
NEW_TARGET = "  older: {dataset: site-c, where: {age: 60 and over}}\n"


def rankshift(source: Path, folder: Path, *arguments: str) -> float:
    """Runs the command from the package in `source`. Returns its seconds."""
    command = [str(Path(sysconfig.get_path("scripts"), "rankshift")), *arguments]
    environment = os.environ | {"PYTHONPATH": str(source)}
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return time.perf_counter() - started


def release_source(folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder / "src"


def with_a_new_target(source: Path, demo: Path, folder: Path) -> float:
    shutil.copytree(demo, folder)
    rankshift(source, folder, "run")  # a copy has to be hashed and linked anew
    params = (folder / "params.yaml").read_text()
    (folder / "params.yaml").write_text(params.replace(LAST_TARGET, LAST_TARGET + NEW_TARGET))
    seconds = rankshift(source, folder, "run")
    if "older," not in (folder / "reports/scores.csv").read_text():
        sys.exit("the new target was not scored")
    shutil.rmtree(folder)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for the trained demo, to use again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        sources = {"release": release_source(scratch / "source"), "now": ROOT / "src"}
        demo = (options.keep or scratch / "demo").resolve()
        if not demo.exists():
            rankshift(sources["release"], scratch, "init", str(demo))
        rankshift(sources["release"], demo, "run")
        shutil.copytree(demo, scratch / "upgraded")
        rankshift(sources["now"], scratch / "upgraded", "run")
        demos = {"release": demo, "now": scratch / "upgraded"}
        times: dict[str, list[float]] = {version: [] for version in sources}
        for _ in range(options.rounds):
            for version, source in sources.items():
                times[version].append(with_a_new_target(source, demos[version], scratch / "timed"))
    for version, seconds in times.items():
        print(f"{version:8} {', '.join(f'{value:.1f} s' for value in seconds)}")
    ratio = statistics.median(times["now"]) / statistics.median(times["release"])
    print(f"now / release, by the medians: {ratio:.2f}")


if __name__ == "__main__":
    main()
