"""Made-up predictions of one model: for a reference, and for the months of its use."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

import rankshift

MONTHS = [str(month) for month in pd.period_range("2025-01", periods=60, freq="M")]


@dataclass
class Clinic:
    rows: pd.DataFrame  # item, patient, date, month, scanner, label and score

    @property
    def reference(self):
        return self.rows.loc[self.rows["month"] == "", ["item", "score"]]

    @property
    def predictions(self):
        return self.rows.loc[self.rows["month"] != "", ["item", "score"]]

    @property
    def items(self):
        return self.rows[["item", "patient", "date", "scanner"]]

    def where(self, kept):
        return Clinic(self.rows[kept])

    def monitor(self, **keywords):
        given = {"predictions": self.predictions, "reference": self.reference, "items": self.items}
        return rankshift.monitor(**given | {"date": "date", "group": "patient"} | keywords)

    def write(self, folder):
        """Returns the command's arguments."""
        for name in ("predictions", "reference", "items"):
            getattr(self, name).to_csv(folder / f"{name}.csv", index=False)
        return "monitor predictions.csv --reference reference.csv --items items.csv --date date"


def draw_clinic(shifts=(0, 0, 0), patients=30, reference=100, frames=3, seed=0, scanner=None):
    """A month per shift of the logits, which `scanner` limits to that one of A, B and C.
    `patients` is a number, or one per month."""
    random = np.random.default_rng(seed)
    sizes = [reference, *np.broadcast_to(patients, len(shifts))]
    month = np.repeat(np.arange(len(sizes)), sizes)
    ill, scanners = random.random(len(month)) < 0.3, random.choice(list("ABC"), len(month))
    is_hit = (scanners == scanner) if scanner else True
    logits = 3 * ill - 2 + random.normal(size=len(month)) + is_hit * np.array([0, *shifts])[month]
    months = np.array(["", *MONTHS])[month]
    visits = pd.DataFrame({"month": months, "scanner": scanners, "label": ill.astype(int)})
    visits["patient"] = [f"p{number}" for number in visits.index]
    days = random.integers(1, 29, len(month))
    visits["date"] = [f"{m}-{day:02}" if m else "" for m, day in zip(months, days, strict=True)]
    rows = visits.loc[visits.index.repeat(frames)].reset_index(drop=True)
    rows["item"] = [f"frame{number}.png" for number in rows.index]
    rows["score"] = expit(logits.repeat(frames) + 0.3 * random.normal(size=len(rows)))
    return Clinic(rows)


def statuses(found):
    """Such as "ssCC." for two steady periods, two changed ones and one with too few."""
    return "".join(found.periods["status"].map({"steady": "s", "changed": "C", "too_few": "."}))
