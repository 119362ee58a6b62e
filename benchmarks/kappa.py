"""How often kappa's 95% interval covers, when a real table's groups stand for the population.

Run `python benchmarks/kappa.py TABLE GROUP RATER RATER`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from rankshift.raters.analysis import analyze_raters
from rankshift.raters.reading import read_ratings

SAMPLES = 400


def main(path: str, group: str, *raters: str) -> None:
    read = read_ratings(Path(path), raters, group)
    true = analyze_raters(read.labels, read.groups).kappa["kappa"].iloc[0]
    rows = list(read.labels.groupby(read.groups).indices.values())
    random = np.random.default_rng(0)
    for size in (5, 20, 59):
        covered = 0
        for _ in range(SAMPLES):
            drawn = [rows[index] for index in random.integers(len(rows), size=size)]
            labels = read.labels.iloc[np.concatenate(drawn)].reset_index(drop=True)
            groups = pd.Series(np.repeat(np.arange(size), list(map(len, drawn)))).astype(str)
            row = analyze_raters(labels, groups).kappa.iloc[0]
            covered += row["low"] <= true <= row["high"]
        print(f"{size} groups: {covered / SAMPLES:.1%} of {SAMPLES} intervals cover {true:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
