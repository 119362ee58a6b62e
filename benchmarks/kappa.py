"""How often kappa's 95% interval covers, when a table's groups stand for the population.

    python benchmarks/kappa.py [TABLE GROUP RATER RATER]

With a table, Cohen's kappa is checked. Without one, so are linear and quadratic kappa, on
simulated grades from 0 to 4: patients have 1 to about 30 items, which share most of their
severity and half of each rater's error.
"""

import sys

import numpy as np
import pandas as pd

from rankshift.tools.raters.analysis import analyze_raters
from rankshift.tools.raters.options import RatersOptions
from rankshift.tools.raters.reading import read_ratings

SAMPLES = 400
GRADES = ("0", "1", "2", "3", "4")


def simulated_grades(patients: int = 5000) -> tuple[pd.DataFrame, pd.Series]:
    random = np.random.default_rng(1)
    groups = np.repeat(
        np.arange(patients), np.ceil(random.lognormal(1.8, 0.7, patients)).astype(int)
    )

    def noise(shared: float, single: float) -> np.ndarray:
        return random.normal(0, shared, patients)[groups] + random.normal(0, single, len(groups))

    severity = noise(0.8, 0.6)
    grades = {r: np.digitize(severity + noise(0.3, 0.3), [-0.4, 0.4, 1.0, 1.6]) for r in "ab"}
    return pd.DataFrame(grades).astype(str), pd.Series(groups).astype(str)


def check(labels: pd.DataFrame, groups: pd.Series, order: tuple[str, ...] = ()) -> None:
    prefixes = ("", "linear_", "quadratic_") if order else ("",)
    true = analyze_raters(labels, groups, order=order).kappa.iloc[0]
    rows = list(labels.groupby(groups).indices.values())
    random = np.random.default_rng(0)
    for size in (5, 20, 59):
        results = []
        for _ in range(SAMPLES):
            drawn = [rows[index] for index in random.integers(len(rows), size=size)]
            sample = labels.iloc[np.concatenate(drawn)].reset_index(drop=True)
            ids = pd.Series(np.repeat(np.arange(size), list(map(len, drawn)))).astype(str)
            results.append(analyze_raters(sample, ids, order=order).kappa.iloc[0])
        table = pd.DataFrame(results)
        for prefix in prefixes:
            value = true[f"{prefix}kappa"]
            covered = (table[f"{prefix}low"] <= value) & (value <= table[f"{prefix}high"])
            print(
                f"{size} groups: {covered.mean():.1%} of {SAMPLES} cover {prefix}kappa {value:.3f}"
            )


if __name__ == "__main__":
    if sys.argv[1:]:
        path, group, *raters = sys.argv[1:]
        ratings = read_ratings(RatersOptions(path, raters=tuple(raters), group=group))
        check(ratings.labels, ratings.groups)
    else:
        check(*simulated_grades(), GRADES)
