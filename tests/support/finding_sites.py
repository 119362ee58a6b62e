"""Made-up predictions of several findings, for a site whose marks a test can hand out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

FINDINGS = ["blood", "polyp", "ulcer"]


@dataclass
class FindingsSite:
    truth: pd.DataFrame  # item, patient, and a column of marks per finding
    predictions: dict

    @property
    def lists(self):
        """The truth as `item` and `label`."""
        names = [" | ".join(np.compress(row, FINDINGS)) for row in self.truth[FINDINGS].to_numpy()]
        return self.truth[["item"]].assign(label=[name or "(no finding)" for name in names])

    def answers(self, asked):
        return asked[["item"]].merge(self.lists)

    def keywords(self, **more):
        named = {"items": self.truth[["item", "patient"]], "group": "patient", "findings": True}
        return {"predictions": self.predictions, "no_figures": True, **named, **more}


def draw_findings(skills=(2.8, 2.0, 1.4, 0.8), shares=(0.4, 0.3, 0.2), bias=0, items=240, seed=0):
    """Models m0, m1 and so on. `bias` moves their log odds, so that 0.5 is a poor threshold."""
    random = np.random.default_rng(seed)
    marks = (random.random((items, len(FINDINGS))) < shares).astype(int)
    names = [f"frame{number:04}.png" for number in range(items)]
    patients = [f"p{number % 60}" for number in range(items)]
    truth = pd.DataFrame(marks, columns=FINDINGS).assign(item=names, patient=patients)
    predictions = {
        f"m{n}": pd.DataFrame(
            expit(skill * (marks - 0.5) + bias + random.normal(size=marks.shape)), columns=FINDINGS
        ).assign(item=names)
        for n, skill in enumerate(skills)
    }
    return FindingsSite(truth, predictions)
