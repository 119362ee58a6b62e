"""`choose` has no truth to tell columns by, and must still read a file as `compare` does."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from support.unlabelled_sites import CLASSES, draw_site

import rankshift

SITE = draw_site(skills=(2.2, 1.6, 1.0), items=90)


def top_labels(table):
    return table[list(CLASSES)].idxmax(axis=1)


def macro_f1_with_every_answer(predictions, folder):
    rankshift.choose(predictions, ask=len(SITE.truth), out=folder, no_figures=True)
    answers = SITE.answers(folder / "to_label.csv")
    found = rankshift.choose(predictions, answers=answers, out=folder, no_figures=True)
    return found.choice.set_index("model")["value"].to_dict()


def with_confidence(table):
    scores = table[list(CLASSES)]
    columns = {"item": table["item"], "label": top_labels(table), "score": scores.max(axis=1)}
    return pd.DataFrame(columns)


def with_quality(table):
    return table.assign(quality=np.random.default_rng(0).uniform(0.3, 1, len(table)))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [with_confidence, with_quality])
def test_a_further_column_of_numbers_is_no_class(shape, tmp_path):
    predictions = {name: shape(table) for name, table in SITE.predictions.items()}
    expected = {
        name: f1_score(SITE.truth["label"], top_labels(table), average="macro")
        for name, table in SITE.predictions.items()
    }
    assert macro_f1_with_every_answer(predictions, tmp_path) == pytest.approx(expected)
