import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score
from support.generated_evidence import analyze, one, pick

from rankshift.analysis.evidence import Evidence, Model, Predictions, Target
from rankshift.config.analysis import Options
from rankshift.errors import InputError
from rankshift.report.page import write_page
from rankshift.tools.raters.analysis import analyze_raters
from rankshift.tools.raters.sections import raters_section, summary


def official(reference_data, kind):
    path = reference_data / f"gastrohun/official_splits/{kind}_classification.csv"
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    return table, table.filter(like="(Team"), table.filter(regex="^num.patient").iloc[:, 0]


@pytest.mark.parametrize("kind", ["image", "sequence"])
def test_the_official_kappas_and_counts_are_reproduced(reference_data, kind):
    expected = json.loads((reference_data / "expected.json").read_text())["gastrohun"][kind]
    table, ratings, patients = official(reference_data, kind)
    results = analyze_raters(ratings, patients, table["set_type"])
    assert one(results.fleiss, subset="all")["kappa"] == pytest.approx(expected["fleiss"], abs=1e-9)
    for subset, pairs in expected["cohen"].items():
        rows = pick(results.kappa, subset=subset)
        actual = dict(zip(rows["rater_a"] + " | " + rows["rater_b"], rows["kappa"], strict=True))
        assert actual == pytest.approx(pairs, abs=1e-9)
    splits = results.label_counts[results.label_counts["subset"] != "all"]
    counts = splits.groupby(["label_source", "subset"])["items"].sum().unstack()
    assert counts.loc["all 4 agree"].to_dict() == expected["labelled"]["Complete agreement"]
    published = sorted(list(by_split.values()) for by_split in expected["labelled"].values())
    assert sorted(counts.to_numpy().tolist()) == published
    assert (
        results.group_kappa["subset"].value_counts().drop("all").to_dict() == expected["patients"]
    )


def test_the_winner_changes_with_the_rater_who_is_believed(reference_data):
    table, ratings, patients = official(reference_data, "image")
    test = table["set_type"] == "Test"
    ratings, classes = ratings[test], tuple(sorted(set(ratings.to_numpy().ravel())))
    items = pd.DataFrame({"item": table["filename"], "dataset": "d", "group": patients})[test]
    random, cells = np.random.default_rng(0), []
    for rater, labels in ratings.items():
        imitation = 4.0 * (labels.to_numpy()[:, None] == np.array(classes, dtype=object))
        scores = np.exp(imitation + random.normal(size=imitation.shape))
        scores /= scores.sum(axis=1, keepdims=True)
        cells += [Predictions(f"like {rater}", name, "", classes, scores) for name in ratings]
    targets = [Target(rater, {"": items.assign(label=ratings[rater])}) for rater in ratings]
    models = [Model(f"like {rater}") for rater in ratings]
    results = analyze(Evidence(targets, models, cells), Options(resamples=20))
    best = pick(results.scores, space=results.space, metric="macro_f1", best=True)
    assert list(best["model"]) == [f"like {rater}" for rater in best["target"]]
    assert len(best) == 4


@pytest.fixture
def ratings():
    random = np.random.default_rng(0)
    truth = random.choice(list("xyz"), 120)
    noisy = np.where(random.random((4, 120)) < 0.7, truth, random.choice(list("xyz"), (4, 120)))
    return pd.DataFrame(noisy.T, index=range(2, 122), columns=list("abcd"))


def groups_of(ratings):
    return pd.Series([f"p{row % 10}" for row in ratings.index], ratings.index)


def test_a_missing_rating_drops_the_item_for_that_rater_alone(ratings):
    ratings.loc[:11, "a"] = ""
    results = analyze_raters(ratings, groups_of(ratings))
    row = one(results.kappa, rater_a="a", rater_b="b")
    assert row["items"] == 110
    assert row["kappa"] == pytest.approx(cohen_kappa_score(*ratings.loc[12:, ["a", "b"]].T.values))
    assert one(results.kappa, rater_a="b", rater_b="c")["items"] == 120
    assert results.warnings[0].startswith("10 of 480 ratings are missing (a: 10)")


def test_copies_within_a_group_do_not_narrow_the_interval(ratings):
    groups = groups_of(ratings)
    copies = [pd.concat([data] * 4, ignore_index=True) for data in (ratings, groups)]
    once, often = analyze_raters(ratings, groups).kappa, analyze_raters(*copies).kappa
    pd.testing.assert_frame_equal(once.drop(columns="items"), often.drop(columns="items"))
    ungrouped = analyze_raters(copies[0], copies[1].str[:0])
    assert "too narrow" in ungrouped.warnings[0]
    assert (ungrouped.kappa.eval("high - low") < once.eval("high - low")).all()


def test_a_model_gets_the_mean_kappa_of_its_cells_and_a_rater_that_of_two_readings(ratings):
    cells = [ratings["c"].iloc[:60], ratings["d"].iloc[:29:-1]]
    results = analyze_raters(
        ratings[["a", "b"]], groups_of(ratings), None, {"m": cells}, repeats={"a": ratings["d"]}
    )
    expected = np.mean([cohen_kappa_score(cell, ratings["b"][cell.index]) for cell in cells])
    assert one(results.kappa, kind="model", rater_b="b")["kappa"] == pytest.approx(expected)
    repeat = one(results.kappa, kind="repeat", rater_a="a", rater_b="a")
    assert repeat["kappa"] == pytest.approx(cohen_kappa_score(ratings["a"], ratings["d"]))


def test_a_model_that_saw_no_disputed_item_is_flagged(ratings):
    easy = ratings["a"][ratings.nunique(axis=1) == 1]
    results = analyze_raters(ratings, groups_of(ratings), None, {"m": [easy], "n": [ratings["a"]]})
    assert results.warnings[-1].startswith("1 of 2 models predicted only items on which")


def test_one_class_throughout_leaves_kappa_empty_and_says_so(ratings):
    results = analyze_raters(ratings.map(lambda _: "x"), groups_of(ratings))
    assert results.kappa["kappa"].isna().all()
    assert "in 10 of 10 groups" in results.warnings[-1]
    assert "can't tell" in next(summary(results))
    assert raters_section(results).blocks[0] == next(summary(results))


def test_two_datasets_save_their_tables_apart(ratings, tmp_path):
    results = analyze_raters(ratings, groups_of(ratings))
    write_page(tmp_path, "", [raters_section(results, False, name) for name in ("one", "two")])
    assert sorted(path.name for path in tmp_path.glob("tables/*kappa.md")) == [
        "one-kappa.md",
        "two-kappa.md",
    ]


ORDER = ["none", "Mild", "moderate", "marked", "severe"]


@pytest.fixture
def grades():
    """Nobody gives "marked", and rater a skips ten items."""
    random = np.random.default_rng(0)
    noisy = (random.integers(0, 4, (120, 1)) + random.integers(-1, 2, (120, 4))).clip(0, 3)
    table = pd.DataFrame(
        np.array(["none", "mild", "moderate", "severe"])[noisy], None, list("abcd")
    )
    table.loc[:9, "a"] = ""
    return table


def weighted(first, second, weights):
    both = (first != "") & (second != "")
    labels = [label.lower() for label in ORDER]
    return cohen_kappa_score(first[both], second[both], labels=labels, weights=weights)


@pytest.mark.parametrize("weights", ["linear", "quadratic"])
def test_weighted_kappa_equals_scikit_learns_for_raters_repeats_and_models(grades, weights):
    a, b, c, d = (grades[rater] for rater in "abcd")
    halves = pd.Series(np.where(grades.index < 50, "first", "second"))
    models = {"m": [c, d]}
    kappa = analyze_raters(
        grades[["a", "b"]], groups_of(grades), halves, models, repeats={"a": d}, order=ORDER
    ).kappa
    for where, expected in [
        ({"kind": "raters", "subset": "all"}, weighted(a, b, weights)),
        ({"kind": "raters", "subset": "first"}, weighted(a[:50], b[:50], weights)),
        ({"kind": "repeat", "subset": "all"}, weighted(a, d, weights)),
        ({"kind": "model", "rater_b": "a"}, np.mean([weighted(x, a, weights) for x in (c, d)])),
    ]:
        assert one(kappa, **where)[f"{weights}_kappa"] == pytest.approx(expected)


def test_the_interval_of_weighted_kappa_equals_a_jackknife_by_brute_force(grades):
    groups = groups_of(grades)
    row = one(analyze_raters(grades[["a", "b"]], groups, order=ORDER).kappa)
    rest = [grades[groups != group] for group in groups.unique()]
    left_out = np.array([weighted(table["a"], table["b"], "quadratic") for table in rest])
    squares = (left_out - left_out.mean()) ** 2
    dof = min(9, 2 * squares.sum() ** 2 / (10 * squares.var()))
    value = row["quadratic_kappa"]
    margin = stats.t.ppf(0.975, dof) * np.sqrt(9 * left_out.var()) / (1 - value**2)
    expected = np.tanh(np.arctanh(value) + np.array([-margin, margin]))
    assert [row["quadratic_low"], row["quadratic_high"]] == pytest.approx(expected)


def test_an_order_fills_six_columns_and_changes_nothing_else(grades):
    plain, ordered = (analyze_raters(grades, groups_of(grades), order=o) for o in (None, ORDER))
    added = "linear_kappa linear_low linear_high quadratic_kappa quadratic_low quadratic_high"
    assert list(plain.kappa)[-6:] == added.split()
    assert plain.kappa.iloc[:, -6:].isna().all(axis=None)
    pd.testing.assert_frame_equal(plain.kappa.iloc[:, :-6], ordered.kappa.iloc[:, :-6])
    pd.testing.assert_frame_equal(plain.fleiss, ordered.fleiss)
    assert "quadratic" not in " ".join(summary(plain)).lower()


def test_the_summary_and_the_page_give_weighted_kappa_with_its_order(grades, tmp_path):
    results = analyze_raters(grades[["a", "b"]], groups_of(grades), order=ORDER)
    value = f"{weighted(grades['a'], grades['b'], 'quadratic'):.3f}"
    text = " ".join(summary(results))
    assert "in the order none, Mild, moderate, marked, severe." in text
    assert f"Quadratic kappa is {value} (a and b)." in text
    write_page(tmp_path, "", [raters_section(results, figures=False)])
    table = (tmp_path / "tables" / "weighted-kappa.md").read_text()
    assert "order none, Mild, moderate, marked, severe" in table
    assert f"| {value} (" in table


@pytest.mark.parametrize(
    ("order", "fault"),
    [
        (ORDER[:-1], "--order lacks 'severe'"),
        ([*ORDER, "mild"], "'Mild' twice"),
        ([*ORDER, " "], "an empty class"),
    ],
)
def test_a_faulty_order_is_refused(grades, order, fault):
    with pytest.raises(InputError, match=fault):
        analyze_raters(grades, groups_of(grades), order=order)


def test_a_model_that_predicts_outside_the_order_gets_no_weighted_kappa(grades):
    models = {"odd": [grades["c"].replace("none", "blurred")], "fine": [grades["c"]]}
    results = analyze_raters(grades[["a", "b"]], groups_of(grades), None, models, order=ORDER)
    assert list(results.kappa["rater_a"][results.kappa["linear_kappa"].isna()]) == ["odd", "odd"]
    assert "empty for odd, whose predictions include 'blurred'" in results.warnings[-1]


def test_a_single_grade_leaves_weighted_kappa_empty(grades):
    results = analyze_raters(grades.map(lambda _: "1"), groups_of(grades), order=["1"])
    assert results.kappa.iloc[:, -6:].isna().all(axis=None)
    assert raters_section(results).blocks
