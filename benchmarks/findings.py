"""The whole `compare --findings` command beside a scikit-learn loop, and its growth.

    python benchmarks/findings.py [speed] [growth]

Generated scores, as CSV files; every item is its own patient. All times are processor times, of one
thread. The loop has no set-up, so a few of its draws give its cost per draw.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

MODELS, DRAWS, LOOP_DRAWS = 5, 1000, 2
# The shares of CheXpert's 14 findings among its 500 test patients.
SHARES = np.array([62, 253, 151, 264, 8, 78, 29, 11, 153, 9, 104, 4, 5, 261]) / 500


def generated(items: int, findings: int) -> tuple[np.ndarray, list[np.ndarray]]:
    random = np.random.default_rng(0)
    marks = (random.random((items, findings)) < np.resize(SHARES, findings)).astype(int)
    skills = np.linspace(1.4, 2, MODELS)
    return marks, [expit(s * (marks - 0.7) + random.normal(size=marks.shape)) for s in skills]


def command(marks: np.ndarray, models: list[np.ndarray]) -> tuple[float, float]:
    """Its processor seconds, and its peak memory in GB."""
    items = pd.Index([f"{n}.png" for n in range(len(marks))], name="item")
    columns = [f"finding {n}" for n in range(marks.shape[1])]
    with TemporaryDirectory() as name:
        (folder := Path(name) / "predictions").mkdir()
        pd.DataFrame(marks, items, columns).to_csv(truth := Path(name) / "truth.csv")
        for number, scores in enumerate(models):
            table = pd.DataFrame(scores.astype(np.float32), items, columns)
            table.to_csv(folder / f"model-{number}.csv")
        words = ["compare", "--target", "test", str(truth), str(folder), "--findings"]
        words += ["--resamples", str(DRAWS), "--out", f"{name}/out"]
        quiet = subprocess.DEVNULL
        run = subprocess.Popen(
            [sys.executable, "-m", "rankshift", *words], stdout=quiet, stderr=quiet
        )
        _, status, used = os.wait4(run.pid, 0)
        assert status == 0
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1e6


def loop(marks: np.ndarray, models: list[np.ndarray]) -> float:
    """The seconds that all draws of the three macro scores would take."""
    random, start = np.random.default_rng(0), time.process_time()
    for _ in range(LOOP_DRAWS):
        rows = random.integers(len(marks), size=len(marks))
        for scores in models:
            true, drawn = marks[rows], scores[rows]
            roc_auc_score(true, drawn)
            average_precision_score(true, drawn)
            f1_score(true, drawn >= 0.5, average="macro")
    return (time.process_time() - start) * DRAWS / LOOP_DRAWS


def speed() -> None:
    data = generated(100_000, 14)
    (seconds, memory), plain = command(*data), loop(*data)
    print(f"100,000 items, 14 findings, {MODELS} models, {DRAWS:,} draws")
    print(f"compare {seconds:.0f} s in {memory:.2f} GB; the loop {plain:.0f} s")
    print(f"compare is {plain / seconds:.0f} times as fast")


def growth() -> None:
    few, many = (command(*generated(10_000, findings))[0] for findings in (14, 140))
    print(
        f"10,000 items: 14 findings {few:.0f} s, 140 findings {many:.0f} s, {many / few:.1f} times"
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("speed", "growth"):
        {"speed": speed, "growth": growth}[part]()
