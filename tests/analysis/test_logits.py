from dataclasses import replace
from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics
from support.generated_evidence import analyze, items, one, pick

from rankshift.analysis.evidence import Evidence, Predictions, Target
from rankshift.analysis.run import score_cells
from rankshift.config.analysis import Options
from rankshift.config.data import Space
from rankshift.datasets.spaces import build_space
from rankshift.errors import InputError
from rankshift.stats.metrics import log_odds

QUICK = Options(resamples=20)
TRUTH = np.arange(192) % 4
LOGITS = np.eye(4)[TRUTH] + np.random.default_rng(0).normal(size=(192, 4))


def given(logits, classes="abcd", space=None, labels="abcd"):
    cell = Predictions("m", "x", "", tuple(classes), softmax(logits, axis=1), logits=logits)
    spaces = [build_space("s", Space(classes=space), "")] if space else []
    return Evidence([Target("x", {"": items("x", classes=labels)})], [], [cell], spaces)


def odds_ranks(logits, inside, outside):
    """The order of the odds in decimal arithmetic, whose exponents don't overflow."""
    with localcontext(prec=60):
        rows = [[Decimal(value).exp() for value in row] for row in logits]
        odds = [sum(row[c] for c in inside) / sum(row[c] for c in outside) for row in rows]
    return np.array(odds, dtype=object).argsort().argsort()


def test_two_classes_are_ranked_by_the_difference_of_their_logits():
    logits = 0.5 * LOGITS[:, :2] + [0, 60]
    evidence = given(logits, "ab", labels="abaa")
    expected = metrics.roc_auc_score(TRUTH == 1, logits[:, 1] - logits[:, 0])
    assert one(score_cells(evidence), metric="mauroc")["value"] == pytest.approx(expected)
    rounded = replace(evidence, predictions=[replace(evidence.predictions[0], logits=None)])
    assert one(score_cells(rounded), metric="mauroc")["value"] < expected - 0.05


@pytest.mark.parametrize(
    ("space", "columns"),
    [
        (None, {"a": [0], "b": [1], "c": [2], "d": [3]}),
        ({"ab": ["a", "b"], "c": []}, {"ab": [0, 1], "c": [2]}),
    ],
)
def test_auroc_and_average_precision_of_huge_logits_equal_scikit_learns(space, columns):
    logits = 2000 * LOGITS
    results = analyze(given(logits[:, ::-1], "dcba", space), QUICK)
    name, kept = "s" if space else "native", [c for merged in columns.values() for c in merged]
    rows, aurocs = np.isin(TRUTH, kept), []
    for label, inside in columns.items():
        positive = np.isin(TRUTH[rows], inside)
        order = odds_ranks(logits[rows], inside, set(kept) - set(inside))
        aurocs.append(metrics.roc_auc_score(positive, order))
        row = one(results.classes, space=name, label=label)
        assert row["auroc"] == pytest.approx(aurocs[-1])
        expected = metrics.average_precision_score(positive, order)
        assert row["average_precision"] == pytest.approx(expected)
    row = one(results.scores, space=name, metric="mauroc")
    assert row["low"] < row["value"] == pytest.approx(np.mean(aurocs))


@pytest.mark.parametrize("lead", [740, 5000], ids=["subnormal", "zero"])
def test_dropping_a_huge_winning_logit_keeps_the_top_class_and_the_probabilities(lead):
    results = analyze(given(LOGITS + np.array([0, 0, 0, lead]), space=list("abc")), QUICK)
    truth, expected = TRUTH[TRUTH < 3], softmax(LOGITS[TRUTH < 3, :3], axis=1)
    f1 = metrics.f1_score(truth, expected.argmax(axis=1), average="macro")
    assert one(results.scores, space="s", metric="macro_f1")["value"] == pytest.approx(f1)
    brier = metrics.brier_score_loss(truth, expected)
    assert one(results.calibration, space="s")["brier"] == pytest.approx(brier)
    assert pick(results.caveats, kind="no_mass").empty


@pytest.mark.slow
def test_moderate_logits_give_the_tables_of_their_probabilities_exactly():
    # No column maps to the class d, which still has truth.
    evidence = given(LOGITS, "abce", {"ab": ["a", "b"], "c": [], "d": []})
    plain = replace(evidence, predictions=[replace(evidence.predictions[0], logits=None)])
    expected = analyze(plain, QUICK)
    for name, table in analyze(evidence, QUICK).tables().items():
        pd.testing.assert_frame_equal(table, getattr(expected, name), check_exact=True)


def test_rows_that_differ_by_a_shift_or_in_the_order_of_the_rest_tie():
    odds = log_odds(np.array([[2.0, 1, 0, -3], [7, 2, 5, 6], [1, 2, -3, 0]]))
    assert odds[0, 0] == odds[1, 0] == odds[2, 1]
    assert odds[0, 1] == odds[1, 3] == odds[2, 0]


def test_logits_that_are_not_finite_are_refused():
    with pytest.raises(InputError, match="lacks a finite score"):
        analyze(given(LOGITS - np.array([0, 0, 0, np.inf])), QUICK)
