import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from rankshift.stats import risk_calibration, thresholds
from rankshift.stats.metrics import all_metrics
from rankshift.stats.yes_no import YES_NO_FORMULAS, AveragePrecision, YesNoTallier


def sample(items=300, digits=1, seed=0):
    random = np.random.default_rng(seed)
    positive = random.random(items) < 0.3
    return positive, expit(1.5 * positive - 1 + random.normal(size=items)).round(digits)


def by_scikit_learn(positive, scores, weights):
    called, weighted = scores >= 0.5, {"sample_weight": weights}
    return [
        metrics.roc_auc_score(positive, scores, **weighted),
        metrics.average_precision_score(positive, scores, **weighted),
        metrics.recall_score(positive, called, **weighted),
        metrics.recall_score(~positive, ~called, **weighted),
        metrics.precision_score(positive, called, **weighted),
        metrics.precision_score(~positive, ~called, **weighted),
    ]


def at_prevalence(positive, weights, prevalence):
    if prevalence is None:
        return weights
    shares = prevalence / weights[positive].sum(), (1 - prevalence) / weights[~positive].sum()
    return weights * np.where(positive, *shares)


@pytest.mark.parametrize("prevalence", [None, 0.02])
@pytest.mark.parametrize("size", [20, 250])
def test_metrics_under_weights_and_without_a_group_equal_scikit_learns(size, prevalence):
    positive, scores = sample()
    groups = np.arange(len(scores)) % size
    tallier = YesNoTallier(positive, scores >= 0.5, scores, groups, size, prevalence)
    drawn = np.random.default_rng(1).exponential(size=size)
    (left_out,) = tallier.leave_one_out()
    for tally, column, weights in (
        (tallier.unweighted(), 0, np.ones(size)),
        (tallier.weighted(drawn[:, None]), 0, drawn),
        (left_out, 7, 1.0 * (np.arange(size) != 7)),
    ):
        expected = by_scikit_learn(
            positive, scores, at_prevalence(positive, weights[groups], prevalence)
        )
        assert all_metrics(tally, YES_NO_FORMULAS)[:, column] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("prevalence", [None, 0.05])
def test_the_derivative_stands_in_for_leaving_out_a_group_of_little_influence(prevalence):
    positive, scores = sample(1500, digits=3)
    precision = AveragePrecision(positive, scores, np.arange(1500), 1500)
    exact = precision.weighted(1 - np.eye(1500), prevalence)
    found = precision.leave_one_out(prevalence)
    assert np.abs(found - exact).max() < 0.02 * exact.std()


@pytest.mark.parametrize("wanted", [0.07, 0.5, 0.9, 0.95, 1.0])
@pytest.mark.parametrize("digits", [1, 6])
def test_a_threshold_is_the_last_that_reaches_what_is_wanted(wanted, digits):
    _, scores = sample(200, digits)
    positive = np.arange(200) < 100
    found = thresholds.for_sensitivity(positive, scores, wanted)
    _, tpr, levels = metrics.roc_curve(positive, scores, drop_intermediate=False)
    assert found == levels[tpr >= wanted].max()
    found = thresholds.for_specificity(positive, scores, wanted)
    cut = thresholds.lowest_positive(found)
    reached = [np.mean(scores[~positive] < t) for t in (found - 1e-12, cut)]
    assert reached[0] < wanted <= reached[1]


def test_the_curves_pass_through_scikit_learns_points_and_enclose_the_auroc():
    positive, scores = sample()
    fpr, tpr, _ = metrics.roc_curve(positive, scores, drop_intermediate=False)
    rises = np.flatnonzero(np.diff(tpr) > 0) + 1
    specificity, ppv = thresholds.roc_and_precision(positive, scores, tpr[rises])
    assert specificity == pytest.approx(1 - fpr[rises])
    assert ppv @ np.diff(tpr)[rises - 1] == pytest.approx(
        metrics.average_precision_score(positive, scores)
    )
    fine = thresholds.roc_and_precision(positive, scores, (np.arange(10_000) + 0.5) / 10_000)
    assert fine[0].mean() == pytest.approx(metrics.roc_auc_score(positive, scores), abs=1e-4)


def test_net_benefit_weighs_false_positives_by_the_thresholds_odds():
    positive, risks = np.array([1, 1, 0, 0, 0], bool), np.array([0.9, 0.1, 0.2, 0.6, 0.05])
    found = thresholds.net_benefit(positive, risks, np.array([0.2, 0.75]))
    assert found == pytest.approx([(1 - 2 * 0.25) / 5, 1 / 5])


def test_slope_and_intercept_are_those_of_a_logistic_regression():
    positive, risks = sample(digits=9)
    fitted = LogisticRegression(C=np.inf, tol=1e-10).fit(logit(risks)[:, None], positive)
    slope = risk_calibration.calibration_slope(positive, risks)
    assert slope == pytest.approx(fitted.coef_[0, 0], abs=1e-6)
    shift = risk_calibration.calibration_intercept(positive, risks)
    assert expit(logit(risks) + shift).mean() == pytest.approx(positive.mean())


def test_classes_that_do_not_overlap_have_no_slope():
    positive, risks = np.array([0, 0, 1, 1], bool), np.array([0.0, 0.4, 0.6, 1.0])
    assert np.isnan(risk_calibration.calibration_slope(positive, risks))


def test_equal_risks_share_a_bin():
    risks = np.array([0.1] * 15 + [0.5, 0.6, 0.7, 0.8, 0.9])
    items, summed, positives = risk_calibration.risk_bins(risks > 0.55, risks)
    assert list(items[items > 0]) == [15, 1, 2, 2]
    assert (summed[0], positives[-1]) == pytest.approx((1.5, 2))
