"""Made-up sites with several findings per item, as tables for `compare`."""

import numpy as np
import pandas as pd
from scipy.special import expit

SHARES = {"blood": 0.4, "polyp": 0.25, "ulcer": 0.15}


def site(seed, skills=(1.0, 1.6, 2.2), shares=SHARES, patients=60, frames=4):
    """The truth, and each model's scores, which are rounded so that some tie."""
    generator = np.random.default_rng(seed)
    size = patients * frames
    items = {"item": [f"{seed}-{n}.jpg" for n in range(size)]}
    marks = pd.DataFrame({name: generator.random(size) < share for name, share in shares.items()})
    truth = pd.DataFrame(items | {"patient": [f"{seed}p{n // frames}" for n in range(size)]})
    models = {}
    for number, skill in enumerate(skills):
        scores = expit(skill * (marks - 0.5) + generator.normal(size=marks.shape)).round(2)
        models[f"m{number}"] = scores.assign(**items)
    return truth.join(marks.astype(int)), models


def pick(table, **where):
    """The one row with these values."""
    (row,) = table.loc[(table[list(where)] == pd.Series(where)).all(axis=1)].itertuples()
    return row
