"""The time of `compare`, in turns with release 0.2.0, which it takes from the git history.

    python benchmarks/compare_command.py [teams] [yes-no] [--turns 3]

teams: the whole command, with figures, on the 18 teams and both targets.
yes-no: a question per patient beside a plain comparison, on generated scores.
All times are medians on the clock.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from populations import reference_data
from releases import ROOT, unpack
from scipy.special import softmax

RELEASE = "0.2.0"
ITEMS, PATIENTS, MODELS = 5000, 100, 6
CLASSES = np.array(["normal", "polyp", "ulcer", "blood"])
QUESTION = {"negative": ["normal"], "sensitivity": 0.9, "per_group": "max"}
QUESTION_FLAGS = ["--negative", "normal", "--sensitivity", "0.9", "--per-group", "max"]
# It prints the time of a call once the libraries are loaded, with no report.
CALL = """
import time
from rankshift import compare
started = time.perf_counter()
compare({targets!r}, group="patient", **{question!r})
print(time.perf_counter() - started)
"""


class Times(NamedTuple):
    answer: float  # until the terminal shows it
    whole: float


def environment(source: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(source)}


def command(source: Path, targets: Mapping[str, tuple[str, str]], flags: Sequence[str]) -> Times:
    words = [word for name, files in targets.items() for word in ("--target", name, *files)]
    with tempfile.TemporaryDirectory() as out:
        line = [sys.executable, "-m", "rankshift", "compare", *words, *flags, "--out", out]
        started, pipe = time.perf_counter(), subprocess.PIPE
        with subprocess.Popen(line, env=environment(source), stdout=pipe, stderr=pipe) as run:
            assert run.stdout is not None
            run.stdout.readline()
            answered = time.perf_counter()
            _, errors = run.communicate()
        assert run.returncode == 0, errors.decode()
        return Times(answered - started, time.perf_counter() - started)


def call(source: Path, targets: Mapping[str, tuple[str, str]], question: dict[str, Any]) -> float:
    code = CALL.format(targets=targets, question=question)
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment(source)))


def teams(sources: Mapping[str, Path], turns: int) -> None:
    folder = reference_data() / "cv2024-challenge"
    targets = {n: (str(folder / f"{n}_data.xlsx"), str(folder / n)) for n in ("validation", "test")}
    times = [[command(source, targets, []) for source in sources.values()] for _ in range(turns)]
    before, now = (Times(*medians) for medians in np.median(times, axis=0))
    print(f"The 18 teams, with figures   {RELEASE:>7}      now  now / {RELEASE}")
    for title, old, new in zip(("until the answer", "the whole command"), before, now, strict=True):
        print(f"  {title:<25} {old:6.1f} s {new:6.1f} s {new / old:12.2f}")


def generated_site(folder: Path, seed: int) -> tuple[str, str]:
    """Half of the patients are ill, and three in five of their items show it."""
    random = np.random.default_rng(seed)
    patient = random.integers(PATIENTS, size=ITEMS)
    shows = (patient % 2 == 0) & (random.random(ITEMS) < 0.6)
    label = shows * random.integers(1, len(CLASSES), size=ITEMS)
    items = pd.Index([f"{folder.name}-{n}.png" for n in range(ITEMS)], name="item")
    (predictions := folder / "predictions").mkdir(parents=True)
    truth = {"label": CLASSES[label], "patient": [f"{folder.name}-p{n}" for n in patient]}
    pd.DataFrame(truth, items).to_csv(folder / "truth.csv")
    for number, skill in enumerate(np.linspace(1.5, 2, MODELS)):
        logits = random.normal(size=(ITEMS, len(CLASSES))) + skill * np.eye(len(CLASSES))[label]
        scores = pd.DataFrame(softmax(logits, axis=1), items, CLASSES)
        scores.to_csv(predictions / f"model-{number}.csv")
    return str(folder / "truth.csv"), str(predictions)


def yes_or_no(sources: Mapping[str, Path], turns: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        targets = {name: generated_site(Path(scratch, name), n) for n, name in enumerate("ab")}

        def ways(source: Path, asked: bool) -> list[float]:
            flags = ["--group", "patient", *(QUESTION_FLAGS if asked else [])]
            in_python = call(source, targets, QUESTION if asked else {})
            return [in_python, *command(source, targets, flags)]

        times = [
            [[ways(source, asked) for asked in (False, True)] for source in sources.values()]
            for _ in range(turns)
        ]
    print(f"Two sites of {ITEMS:,} generated items and {PATIENTS} patients each, {MODELS} models")
    print(f"{'plain':>44}  yes or no  yes or no / plain")
    titles = "in Python, no report", "until the answer", "the whole command"
    for name, (plain, asked) in zip(sources, np.median(times, axis=0), strict=True):
        for title, first, second in zip(titles, plain, asked, strict=True):
            print(f"  {name:<6} {title:<26} {first:6.1f} s {second:8.1f} s {second / first:18.2f}")


if __name__ == "__main__":
    parts = {"teams": teams, "yes-no": yes_or_no}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as unpacked:
        both = {RELEASE: unpack(RELEASE, Path(unpacked)), "now": ROOT / "src"}
        for path in both.values():
            compileall.compile_dir(path, quiet=1)  # as an install does
        for part in arguments.parts:
            parts[part](both, arguments.turns)
