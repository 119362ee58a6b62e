"""A small truth with one model's scores, to be written in many shapes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import f1_score, roc_auc_score

import rankshift
from rankshift.columns.options import ColumnOptions
from rankshift.columns.vocabulary import Vocabulary
from rankshift.predictions.reading import WantedItems, find_runs, read_run
from rankshift.readers.tables.data_frames import load_table

ITEMS = 30
NAMES = [f"case_{index:02}.png" for index in range(ITEMS)]
BINARY, NUMBERED, NAMED = ("0", "1"), ("0", "1", "2"), ("normal", "polyp", "ulcer")


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    classes: tuple[str, ...]
    truth: np.ndarray
    scores: np.ndarray

    @property
    def top(self):
        return np.array(self.classes)[self.scores.argmax(axis=1)]

    @property
    def truth_table(self):
        return pd.DataFrame({"image": NAMES, "label": self.truth})

    @property
    def score_table(self):
        return pd.DataFrame(self.scores, columns=self.classes).assign(image=NAMES)

    @property
    def expected(self):
        one_hot = self.truth[:, None] == np.array(self.classes)
        return {
            "macro_f1": f1_score(self.truth, self.top, average="macro"),
            "mauroc": roc_auc_score(one_hot, self.scores),
        }


def sample(classes, seed=0):
    truth = np.arange(ITEMS) % len(classes)
    noise = np.random.default_rng(seed).normal(size=(ITEMS, len(classes)))
    scores = softmax(noise + 1.2 * np.eye(len(classes))[truth], axis=1)
    return Sample(classes, np.array(classes)[truth], scores)


def figures(results, model=None):
    """Macro F1 and, if there is one, mAUROC."""
    scores = results.scores[results.scores["metric"].isin(["macro_f1", "mauroc"])]
    scores = scores if model is None else scores[scores["model"] == model]
    assert scores["metric"].is_unique
    return dict(zip(scores["metric"], scores["value"], strict=True))


def compare(truth, predictions, **options):
    if isinstance(predictions, pd.DataFrame) and "model" not in predictions:
        predictions = {"net": predictions}
    return rankshift.compare({"site": (truth, predictions)}, resamples=2, **options)


def values(case, columns, **options):
    """The figures of a prediction file with these columns, its rows in reverse."""
    return figures(
        compare(case.truth_table, pd.DataFrame({"image": NAMES} | columns)[::-1], **options)
    )


def read(case, columns, **options):
    """The decision alone, without the analysis."""
    truth = load_table(case.truth_table, "truth")
    wanted = WantedItems(truth, truth.text("image"), [truth.text("label")], truth.columns)
    table = load_table(pd.DataFrame({"image": NAMES} | columns), "net")
    (run,) = find_runs(table, wanted, ColumnOptions(**options))
    return read_run(run, wanted, Vocabulary(case.classes), ColumnOptions(**options))
