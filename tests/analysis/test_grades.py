import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import cohen_kappa_score
from support.generated_evidence import one, pick

import rankshift
from rankshift.errors import InputError
from rankshift.stats.soft_labels import of_grades

KAPPA = "quadratic_kappa"
WORDS = ["none", "mild", "moderate", "severe"]


def graded_site(names, size=240, seed=0, used=None, noise=(0.6, 1.4)):
    """The truth, and by model a column of scores per grade. `used` are the grades that occur."""
    random, steps = np.random.default_rng(seed), np.arange(len(names))
    true = random.choice(steps if used is None else used, size)
    items = pd.DataFrame({"item": [f"{seed}-{row}.png" for row in range(size)]})
    models = {}
    for number, deviation in enumerate(noise):
        seen = true + random.normal(0, deviation, size)
        scores = softmax(-np.square(seen[:, None] - steps), axis=1)
        models[f"m{number}"] = items.join(pd.DataFrame(scores, columns=names))
    patients = [f"{seed}-{row // 6}" for row in range(size)]
    return items.assign(label=np.array(names)[true], patient=patients), models


def top_grade(table):
    return table.drop(columns="item").idxmax(axis=1)


def reference(truth, predicted, order, **more):
    return cohen_kappa_score(truth["label"], predicted, labels=order, weights="quadratic", **more)


def compare(sites, **options):
    return rankshift.compare(sites, **{"metric": KAPPA, "resamples": 20} | options)


@pytest.mark.slow
@pytest.mark.parametrize("group", [None, "patient"])
def test_numbers_are_ordered_by_value_and_not_as_text(group):
    names = list(map(str, range(12)))
    truth, models = graded_site(names)
    found = compare({"x": (truth, models)}, group=group)
    assert (found.metric, found.verdict["model"].iloc[0]) == (KAPPA, "m0")
    for model, table in models.items():
        row = one(found.scores, metric=KAPPA, model=model)
        assert row["value"] == pytest.approx(reference(truth, top_grade(table), names))
        assert row["low"] < row["value"] < row["high"]


@pytest.mark.slow
def test_the_interval_is_as_wide_as_a_bootstrap_of_scikit_learns_kappa():
    truth, models = graded_site(WORDS, size=400, noise=[1])
    row = one(compare({"x": (truth, models)}, order=WORDS).scores, metric=KAPPA)
    weights = np.random.default_rng(0).exponential(size=(300, 400))
    predicted = top_grade(models["m0"])
    drawn = [reference(truth, predicted, WORDS, sample_weight=w) for w in weights]
    assert row["high"] - row["low"] == pytest.approx(2 * 1.96 * np.std(drawn), rel=0.15)


def test_a_grade_that_nothing_names_keeps_its_neighbours_apart():
    truth, models = graded_site(list("0123"))
    truth["label"] = truth["label"].replace("3", "4")
    predicted = top_grade(models["m0"]).replace("3", "4")
    found = compare({"x": (truth, {"m": truth[["item"]].assign(prediction=predicted)})})
    expected = reference(truth, predicted, list("01234"))
    assert one(found.scores, metric=KAPPA)["value"] == pytest.approx(expected)


@pytest.mark.slow
def test_a_site_that_lacks_a_grade_is_scored_on_the_whole_scale(tmp_path):
    sites = {"x": graded_site(WORDS), "y": graded_site(WORDS, seed=1, used=[0, 1, 3])}
    found = compare(sites, order=WORDS, class_mix="balanced", out=tmp_path, no_figures=True)
    assert (found.space, found.metric) == ("native", KAPPA)
    assert pick(found.scores, metric=KAPPA, space="native-common").empty
    for name, (truth, models) in sites.items():
        values = pick(found.scores, metric=KAPPA, target=name, model="m1").set_index("space")
        weights = 1 / truth["label"].map(truth["label"].value_counts())
        expected = {"native": None, "native-at-balanced": weights}
        for space, weight in expected.items():
            kappa = reference(truth, top_grade(models["m1"]), WORDS, sample_weight=weight)
            assert values.at[space, "value"] == pytest.approx(kappa)
    assert "Quadratic kappa" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("order", "lacking"), [((), "'mild'"), (WORDS[:3], "'severe'")])
def test_no_order_of_words_is_guessed(order, lacking):
    truth, models = graded_site(WORDS)
    with pytest.raises(InputError, match=f"no place for {lacking}.*\n.*order"):
        compare({"x": (truth, models)}, order=order)
    with pytest.raises(InputError, match=f"no place for {lacking}"):
        rankshift.choose(models, metric=KAPPA, order=order)


@pytest.mark.slow
def test_a_label_space_leaves_out_what_is_no_grade(tmp_path):
    truth, models = graded_site(["0", "1", "2", "blurred"])
    models["bare"] = truth[["item"]].assign(prediction=top_grade(models["m1"]))
    (space := tmp_path / "mayo.yaml").write_text(
        "classes: {'0': [], '1': [], '2': []}\nignore: [blurred]"
    )
    found = compare({"x": (truth, models)}, labels=space)
    kept = truth["label"] != "blurred"
    predicted = top_grade(models["m0"].drop(columns="blurred"))
    rows = pick(found.scores, metric=KAPPA)
    assert list(rows["model"]) == ["m0", "m1"]  # the bare label "blurred" is no grade
    assert one(rows, model="m0")["value"] == pytest.approx(
        reference(truth[kept], predicted[kept], list("012"))
    )


@pytest.mark.slow
def test_it_is_computed_only_where_it_is_asked_for():
    sites = {"x": graded_site(list("0123"))}
    assert KAPPA not in compare(sites, metric="mcc").metrics
    assert KAPPA in compare(sites, metric="mcc", order="0,1,2,3").metrics


@pytest.mark.slow
def test_choose_estimates_it_and_with_every_answer_gives_it_exactly(tmp_path):
    truth, models = graded_site(WORDS, noise=(0.6, 1, 1.4))
    expected = [reference(truth, top_grade(table), WORDS) for table in models.values()]
    options = {"metric": KAPPA, "order": WORDS, "out": tmp_path, "no_figures": True}

    def answered(more):
        form = rankshift.choose(models, ask=more, **options).to_label[["item"]]
        answers = form.merge(truth[["item", "label"]])
        return rankshift.choose(models, answers=answers, **options).choice.sort_values("model")

    some = answered(80)
    assert ((some["low"] < expected) & (expected < some["high"])).all()
    assert list(answered(160)["value"]) == pytest.approx(expected)


def test_the_slopes_of_an_estimated_kappa_are_scikit_learns():
    counts = np.vstack([np.random.default_rng(0).integers(1, 20, (3, 3)), np.zeros(3)])
    predicted, true = np.array([0, 1, 3])[np.indices((3, 3)).reshape(2, -1)]

    def kappa(weights):
        labels = [0, 1, 2, 3]
        return cohen_kappa_score(
            true, predicted, labels=labels, weights="quadratic", sample_weight=weights
        )

    value, slopes = of_grades(counts, np.array([0.0, 1, 3]), 0 * counts)
    weights = counts[:3].ravel()
    steps = [(kappa(weights + 1e-5 * step) - value) / 1e-5 for step in np.eye(9)]
    assert value == pytest.approx(kappa(weights))
    assert slopes[:3].ravel() == pytest.approx(steps, abs=1e-6)
