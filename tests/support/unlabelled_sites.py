"""Made-up predictions for a site whose labels a test can hand out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

CLASSES = ("bleeding", "normal", "ulcer")


@dataclass
class Site:
    truth: pd.DataFrame  # item, patient, label
    predictions: dict

    def write(self, folder):
        (folder / "predictions").mkdir(parents=True, exist_ok=True)
        for name, table in self.predictions.items():
            table.to_csv(folder / "predictions" / f"{name}.csv", index=False)
        self.truth.to_csv(folder / "items.csv", index=False)
        return folder / "predictions"

    def write_later_month(self, folder):
        """For `monitor`: m0's scores again under other names, and both sets of items with dates."""
        later, items = (
            t.assign(item="new-" + t["item"]) for t in (self.predictions["m0"], self.truth)
        )
        later.to_csv(folder / "later.csv", index=False)
        dated = pd.concat([self.truth, items.assign(day="2025-03-14")])
        dated.to_csv(folder / "dated.csv", index=False)

    def answers(self, asked):
        """The form, or its file, filled in."""
        asked = asked if isinstance(asked, pd.DataFrame) else pd.read_csv(asked, dtype=str)
        return asked[["item"]].merge(self.truth[["item", "label"]])


def scores_table(items, scores, classes=CLASSES):
    return pd.DataFrame(scores, columns=list(classes)).assign(item=list(items))


def draw_site(skills=(2.6, 2.0, 1.6, 1.2, 0.8), items=600, patients=30, classes=CLASSES, seed=0):
    """Models m0, m1 and so on, which share part of their errors."""
    random = np.random.default_rng(seed)
    shares = np.array([1, 3, 1][: len(classes)])
    labels = random.choice(len(classes), items, p=shares / shares.sum())
    truth = pd.DataFrame(
        {
            "item": [f"frame{number:04}.png" for number in range(items)],
            "patient": [f"p{number}" for number in random.integers(patients, size=items)],
            "label": np.array(classes)[labels],
        }
    )
    hot = np.eye(len(classes))[labels]
    shared = 0.6 * random.normal(size=hot.shape)
    predictions = {
        f"m{n}": scores_table(
            truth["item"],
            softmax(s * hot + shared + random.normal(size=hot.shape), axis=1),
            classes,
        )
        for n, s in enumerate(skills)
    }
    return Site(truth, predictions)
