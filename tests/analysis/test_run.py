from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve
from support.generated_evidence import analyze, evidence, items, one, pick, predict

from rankshift.analysis.evidence import Evidence, Target
from rankshift.analysis.results import COLUMNS
from rankshift.analysis.run import score_cells
from rankshift.config.analysis import Options

QUICK = Options(resamples=200)
TRUTH = np.arange(192) % 4
GROUPS = np.arange(192) // 16
F1 = {"metric": "macro_f1"}


def f1(cell, keep=slice(None)):
    return metrics.f1_score(TRUTH[keep], cell.scores[keep].argmax(axis=1), average="macro")


@pytest.fixture(scope="module")
def given():
    skills = {
        "x": {"m": 3, "n": 1.6, "o": 0.3, "p": 1.6},
        "y": {"m": 0.3, "n": 1.6, "o": 3, "p": 1.6},
    }
    return evidence(skills, folds=("0", "1"))


@pytest.fixture(scope="module")
def results(given):
    return analyze(given, QUICK)


def cells_of(given, model, target="x"):
    return [cell for cell in given.predictions if (cell.model, cell.target) == (model, target)]


@pytest.mark.slow
def test_a_models_score_is_the_mean_over_its_cells(given, results):
    expected = [f1(cell) for cell in cells_of(given, "n")]
    assert one(results.scores, target="x", model="n", **F1)["value"] == pytest.approx(
        np.mean(expected)
    )
    for table in (score_cells(given), results.cells, results.transfer):
        assert list(pick(table, target="x", model="n", **F1)["value"]) == pytest.approx(expected)
    spread = one(results.spread, target="x", model="n", **F1)
    assert spread["fold_sd"] == pytest.approx(np.std(expected, ddof=1))


@pytest.mark.slow
def test_intervals_equal_a_jackknife_by_brute_force(given, results):
    without = {
        model: np.array(
            [np.mean([f1(c, g != GROUPS) for c in cells_of(given, model)]) for g in range(12)]
        )
        for model in "mn"
    }

    def satterthwaite(values):
        squares = (values - values.mean()) ** 2
        return min(11, 2 * squares.sum() ** 2 / (12 * squares.var()))

    paired, one_class_of_one_group = without["m"] - without["n"], 1 / (4 * 12)
    error = np.hypot(np.sqrt(11 * paired.var()), one_class_of_one_group * stats.norm.ppf(0.975) / 6)
    row = one(results.differences, target="x", model_a="m", model_b="n", **F1)
    assert row["high"] - row["difference"] == pytest.approx(
        stats.t.ppf(0.975, np.sqrt(11 * satterthwaite(paired))) * error, rel=1e-4
    )
    assert row["low_all"] < row["low"]

    freedom = satterthwaite(without["n"])
    row = one(results.scores, target="x", model="n", **F1)
    odds = row["value"] / (1 - row["value"])
    reach = stats.t.ppf(0.975, freedom) * np.sqrt(11 * without["n"].var()) * (1 + odds) ** 2 / odds
    assert row["high"] / (1 - row["high"]) == pytest.approx(odds * np.exp(reach), rel=1e-4)


def test_clear_differences_are_told_from_noise(results):
    scores = pick(results.scores, target="x", **F1).set_index("model")
    assert scores[["rank_low", "rank_high"]].to_numpy().tolist() == [[1, 1], [2, 3], [4, 4], [2, 3]]
    assert scores["p_best"].tolist() == [1, 0, 0, 0]
    assert scores["near_best"].tolist() == [True, False, False, False]
    reversals = pick(results.reversals, significant=True, **F1)
    assert set(reversals["model_a"] + reversals["model_b"]) == {"mn", "mo", "mp", "no", "po"}


def test_agreement_equals_scipys(results):
    x, y = (pick(results.scores, target=target, **F1)["value"] for target in "xy")
    row = one(results.agreement, **F1)
    assert row["spearman"] == pytest.approx(stats.spearmanr(x, y).statistic)
    assert row["ceiling"] == pytest.approx(np.sqrt(pick(results.ceilings, **F1)["ceiling"].prod()))
    folds = [pick(results.cells, target="x", fold=fold, **F1)["value"] for fold in "01"]
    row = one(results.agreement_within, kind="fold", target="x", **F1)
    assert row["kendall"] == pytest.approx(stats.kendalltau(*folds).statistic)
    assert len(pick(results.agreement_within, kind="metric", target="x")) == 36


def test_clinical_figures_equal_scikit_learns():
    given = evidence({"x": {"m": 1}})
    results, scores = analyze(given, QUICK), given.predictions[0].scores
    predicted, row = scores.argmax(axis=1), one(results.classes, label="b")
    assert row["sensitivity"] == pytest.approx(metrics.recall_score(TRUTH == 1, predicted == 1))
    assert row["specificity"] == pytest.approx(metrics.recall_score(TRUTH != 1, predicted != 1))
    assert row["sensitivity_low"] < row["sensitivity"] < row["sensitivity_high"]
    expected = metrics.average_precision_score(TRUTH == 1, scores[:, 1])
    assert row["average_precision"] == pytest.approx(expected)
    confusion = results.confusion.pivot(index="label", columns="predicted", values="items")
    np.testing.assert_array_equal(confusion.fillna(0), metrics.confusion_matrix(TRUTH, predicted))
    curve = calibration_curve(predicted == TRUTH, scores.max(axis=1), n_bins=10)
    np.testing.assert_allclose(results.reliability[["accuracy", "confidence"]].T, curve)
    assert one(results.calibration)["brier"] == pytest.approx(
        metrics.brier_score_loss(TRUTH, scores)
    )


@pytest.mark.slow
def test_row_order_changes_nothing(given, results):
    order = np.random.default_rng(0).permutation(192)
    shuffled = replace(
        given,
        targets=[replace(t, parts={"": t.parts[""].iloc[order]}) for t in given.targets],
        predictions=[replace(cell, scores=cell.scores[order]) for cell in given.predictions],
    )
    for name, table in analyze(shuffled, QUICK).tables().items():
        pd.testing.assert_frame_equal(table, getattr(results, name))


@pytest.mark.slow
@pytest.mark.parametrize(("dataset", "paired"), [("x", True), ("elsewhere", False)])
def test_targets_of_one_dataset_share_their_draws(dataset, paired):
    given = evidence({"x": dict.fromkeys("mnop", 1)})
    twin = Target("y", {"": given.targets[0].parts[""].assign(dataset=dataset)})
    cells = [*given.predictions, *(replace(cell, target="y") for cell in given.predictions)]
    results = analyze(replace(given, targets=[*given.targets, twin], predictions=cells), QUICK)
    assert (one(results.agreement, **F1)["low_groups"] == 1) == paired


@pytest.mark.slow
def test_seeds_widen_intervals_and_repeats_feed_only_the_spread():
    table, random = items("x"), np.random.default_rng(0)
    seeds = [predict(table, "m", "x", skill, random, seed=str(skill)) for skill in (1, 2, 3)]
    rival = predict(table, "n", "x", 2, random)
    repeats = [seeds[0], *(replace(cell, repeat=True) for cell in seeds[1:])]
    ranked, repeated = (
        analyze(Evidence([Target("x", {"": table})], [], [*cells, rival]), QUICK)
        for cells in (seeds, repeats)
    )
    wide, narrow = (one(outcome.scores, model="m", **F1) for outcome in (ranked, repeated))
    assert narrow["value"] == pytest.approx(f1(seeds[0]))
    assert wide["high"] - wide["low"] > 3 * (narrow["high"] - narrow["low"])
    assert (wide["varies"], narrow["varies"]) == ("groups and seeds", "groups")
    assert 0.15 < wide["p_best"] < 0.85
    for outcome in (ranked, repeated):
        expected = np.std([f1(cell) for cell in seeds], ddof=1)
        assert one(outcome.spread, model="m", **F1)["seed_sd"] == pytest.approx(expected)
    assert "unequal_seeds" in set(ranked.caveats["kind"]) - set(repeated.caveats["kind"])


def test_folds_with_their_own_items_are_averaged_over_their_own_classes():
    parts = {"0": items("x"), "1": items("x", classes="ab", first=12)}
    random = np.random.default_rng(0)
    cells = [predict(table, "m", "x", 1, random, part=n, fold=n) for n, table in parts.items()]
    results = analyze(Evidence([Target("x", parts)], [], cells), QUICK)
    predicted = cells[1].scores.argmax(axis=1)
    second = metrics.f1_score(TRUTH % 2, predicted, labels=[0, 1], average="macro")
    assert one(results.scores, **F1)["value"] == pytest.approx((f1(cells[0]) + second) / 2)
    assert one(results.targets)["groups"] == 24
    assert results.confusion["items"].sum() == 384


@pytest.mark.slow
def test_a_missing_fold_is_pointed_out(given):
    results = analyze(replace(given, predictions=given.predictions[1:]), Options(resamples=1))
    assert (
        "different folds (1 for m; 0, 1 for" in one(results.caveats, kind="unequal_cells")["text"]
    )


@pytest.mark.slow
def test_a_target_of_pure_noise_has_a_low_ceiling():
    skills = {"x": {str(n): n / 3 for n in range(10)}, "y": {str(n): 1 for n in range(10)}}
    ceilings = pick(analyze(evidence(skills), QUICK).ceilings, **F1)["ceiling"].tolist()
    assert ceilings[0] > 0.9
    assert ceilings[1] < 0.6


@pytest.mark.parametrize(
    ("models", "note"), [("mn", "fewer than three models"), ("mno", "all models have the same")]
)
def test_a_missing_correlation_says_why(models, note):
    results = analyze(evidence(dict.fromkeys("xy", dict.fromkeys(models, 50))), QUICK)
    row = one(results.agreement, **F1)
    assert np.isnan(row["spearman"])
    assert note in row["note"]
    assert "perfect" in set(results.caveats["kind"])


@pytest.mark.parametrize(
    ("group", "kind", "words"),
    [
        ("", "no_groups", "too narrow"),
        ("only", "few_groups", "no intervals"),
        (np.where(TRUTH == 0, "lone", GROUPS.astype(str)), "thin_classes", "a (1). No method"),
    ],
)
def test_weak_groups_are_pointed_out(group, kind, words):
    given = evidence({"x": {"m": 1, "n": 3}}, tables={"x": items("x").assign(group=group)})
    results = analyze(given, QUICK)
    assert words in one(results.caveats, kind=kind)["text"]
    assert results.scores["low"].isna().all() == (kind == "few_groups")


@pytest.mark.slow
def test_written_tables_have_their_columns_and_leave_no_stale_file(results, tmp_path):
    (tmp_path / "notes.csv").write_text("the user's own\n")
    results.write(tmp_path)
    assert list(pd.read_csv(tmp_path / "reversals.csv")) == COLUMNS["reversals"]
    analyze(evidence({"x": {"m": 1}}), QUICK).write(tmp_path)
    assert not (tmp_path / "reversals.csv").exists()
    assert pd.read_csv(tmp_path / "agreement.csv").empty
    assert (tmp_path / "notes.csv").read_text() == "the user's own\n"


@pytest.mark.parametrize(("seeds", "warned"), [(("",), True), (("1",), True), (("1", "2"), False)])
def test_one_seed_is_warned_of_whether_or_not_it_is_named(seeds, warned):
    results = analyze(evidence({"x": {"m": 1}}, seeds=seeds), Options(resamples=1))
    assert ("one_seed" in set(results.caveats["kind"])) == warned
