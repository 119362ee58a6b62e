import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from support import real_results
from support.generated_evidence import CLASSES, analyze, evidence, items, one, pick, predict

import rankshift
from rankshift.analysis.decision_rule import DecisionRule, ScoreRule
from rankshift.analysis.evidence import Validation
from rankshift.config.analysis import Options
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError
from rankshift.report.answer import answer
from rankshift.stats.thresholds import ROUNDING

ITEM, GROUP = "positive-vs-rest", "positive-vs-rest-group"
QUICK = {"resamples": 20}


def site(seed, shifts=(0, 0), size=600, per_patient=5):
    """A truth, and two models' rounded probabilities of normal, polyp and ulcer, as sixteenths
    are exact in binary. `shifts` lower each model's scores."""
    random = np.random.default_rng(seed)
    patient = np.arange(size) // per_patient
    ill = (random.random(size) < 0.5) & (patient % 2 == 0)
    label = np.where(ill, random.choice(["polyp", "ulcer"], size), "normal")
    truth = pd.DataFrame({"item": [f"{seed}-{n}" for n in range(size)], "label": label})
    models = {}
    for name, skill, shift in zip("mn", (2.5, 1.8), shifts, strict=True):
        risk = (16 * expit(skill * ill - 1.5 - shift + random.normal(size=size))).round() / 16
        columns = {"normal": 1 - risk, "polyp": risk * 0.75, "ulcer": risk * 0.25}
        models[name] = truth[["item"]].assign(**columns)
    return truth.assign(patient=[f"{seed}-{n}" for n in patient]), models


def ask(targets, **settings):
    return rankshift.compare(
        targets, **{"group": "patient", "negative": "normal"} | QUICK | settings
    )


def expected(positive, scores, threshold):
    called = scores >= threshold
    tn, fp, fn, tp = metrics.confusion_matrix(positive, called).ravel()
    figures = {
        "auroc": metrics.roc_auc_score(positive, scores),
        "average_precision": metrics.average_precision_score(positive, scores),
        "sensitivity": tp / (tp + fn),
        "specificity": tn / (tn + fp),
        "ppv": tp / (tp + fp),
        "npv": tn / (tn + fn),
    }
    return figures, {"tp": tp, "fp": fp, "fn": fn, "tn": tn}


def values(results, **where):
    rows = pick(results.scores, **where)
    return dict(zip(rows["metric"], rows["value"], strict=True))


def by_patient(target, model, pooling):
    truth, models = target
    table = truth.assign(ill=truth["label"] != "normal", risk=1 - models[model]["normal"])
    pooled = table.groupby("patient").agg({"ill": "any", "risk": pooling})
    return pooled["ill"], pooled["risk"]


@pytest.fixture(scope="module")
def sites():
    return {"home": site(1), "away": site(2, shifts=(2.5, 0))}


@pytest.fixture(scope="module")
def results(sites):
    return ask(sites, sensitivity=0.9, metric="specificity", per_group="max", prevalence=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("pooling", ["max", "mean"])
def test_per_patient_figures_equal_pandas_and_scikit_learns_with_ties(sites, pooling):
    found = ask(sites, sensitivity=0.8, threshold_from="away", per_group=pooling)
    _, tpr, levels = metrics.roc_curve(
        *by_patient(sites["away"], "n", pooling), drop_intermediate=False
    )
    threshold = levels[tpr >= 0.8].max()
    row = one(found.thresholds, space=GROUP, model="n")
    assert (row["threshold"], row["set_on"]) == (threshold, "away")
    assert threshold != one(found.thresholds, space=ITEM, model="n")["threshold"]
    for target in sites:
        ill, risk = by_patient(sites[target], "n", pooling)
        assert risk.duplicated().any()
        figures, counts = expected(ill, risk, threshold)
        where = {"space": GROUP, "model": "n", "target": target}
        assert values(found, **where) == pytest.approx(figures)
        assert counts.items() <= one(found.two_by_two, **where).items()
        assert one(found.counts, space=GROUP, target=target)["excluded"] == 0


@pytest.mark.slow
def test_positive_classes_are_summed_and_a_score_at_the_threshold_is_positive(sites):
    found = ask(sites, negative=(), positive=["Polyp", "ulcer"])
    truth, models = sites["home"]
    ill, risk = truth["label"] != "normal", 1 - models["m"]["normal"]
    assert (risk == 0.5).any()
    where = {"space": ITEM, "model": "m", "target": "home"}
    assert values(found, **where) == pytest.approx(expected(ill, risk, 0.5)[0])
    brier = one(found.risk_calibration, **where)["binary_brier"]
    assert brier == pytest.approx(metrics.brier_score_loss(ill, risk))
    assert (found.space, found.metric) == ("native", "macro_f1")
    assert not found.scores["optimistic"].any()


def test_large_logits_keep_their_order_when_classes_are_summed(sites):
    truth = sites["home"][0]
    ill = (truth["label"] != "normal").to_numpy()
    margin = 1000 * (ill + np.random.default_rng(0).normal(size=len(ill)))
    logits = truth[["item"]].assign(normal=0.0, polyp=margin, ulcer=margin - 1)
    found = ask({"home": (truth, {"m": logits})})
    assert values(found, space=ITEM)["auroc"] == pytest.approx(metrics.roc_auc_score(ill, margin))


@pytest.mark.slow
def test_figures_are_optimistic_only_where_their_threshold_was_set(results):
    marked = results.scores[results.scores["optimistic"]]
    assert set(marked["target"]) == {"home"}
    assert set(marked["metric"]) == {"sensitivity", "specificity", "ppv", "npv"}


@pytest.mark.slow
def test_a_model_that_misses_the_promise_is_never_recommended_for_its_specificity(results):
    short = pick(results.promises, space=ITEM, falls_short=True)
    assert short[["target", "model"]].values.tolist() == [["away", "m"]]
    best = pick(results.scores, space=ITEM, metric="specificity", best=True)
    assert set(best["model"]) == {"m"}
    assert set(pick(results.verdict, choice="recommended")["model"]) == {"n"}
    assert "holds" not in set(pick(results.verdict, model="m")["status"])
    by_auroc = pick(results.verdict_by_metric, space=ITEM, metric="auroc", choice="home")
    assert set(by_auroc["model"]) == {"m"}
    text = " ".join(answer(results))
    assert "That rules out m." in text
    assert "At away, m falls clearly short of the promised sensitivity." in text


@pytest.mark.slow
def test_nothing_is_recommended_if_every_model_misses_the_promise():
    found = ask({"home": site(1), "away": site(2, (3, 3))}, sensitivity=0.9, metric="specificity")
    assert pick(found.verdict, choice="recommended").empty
    assert answer(found)[0].startswith("No model is recommended.")
    assert "That rules out every model." in answer(found)[0]


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"prevalence": 0.01}, {"class_mix": "balanced"}])
def test_predictive_values_at_a_prevalence_follow_bayes_rule(sites, settings):
    found, share = ask(sites, **settings), settings.get("prevalence", 0.5)
    space = f"{ITEM}-at-{'prevalence-0.01' if 'prevalence' in settings else 'balanced'}"
    plain, mixed = (values(found, space=s, model="n", target="home") for s in (ITEM, space))
    tp, tn = share * plain["sensitivity"], (1 - share) * plain["specificity"]
    assert mixed["ppv"] == pytest.approx(tp / (tp + 1 - share - tn))
    assert mixed["npv"] == pytest.approx(tn / (tn + share - tp))


def test_each_metric_gets_agreement_regret_and_a_verdict(results):
    for table in (results.agreement, results.selection):
        assert pick(table, space=ITEM)["metric"].nunique() == 6
    judged = set(pick(results.verdict_by_metric, space=ITEM)["metric"])
    assert judged == {"auroc", "average_precision", "specificity", "ppv"}
    assert list(pick(results.stand_ins, space=ITEM)["metric"]) == ["sensitivity", "npv"]


@pytest.mark.slow
def test_changing_every_label_of_a_final_target_moves_no_threshold_or_choice(sites):
    truth, models = site(3)
    changed = truth.assign(label=np.where(truth["label"] == "normal", "ulcer", "normal"))
    before, after = (
        ask(
            {"final": (labels, models), **sites},
            final="final",
            sensitivity=0.9,
            per_group="mean",
            metric="specificity",
        )
        for labels in (truth, changed)
    )
    assert (truth["label"] != changed["label"]).all()
    assert not before.promises.equals(after.promises)
    pd.testing.assert_frame_equal(before.thresholds, after.thresholds)
    assert set(before.thresholds["set_on"]) == {"home"}
    choice = ["choice", "space", "metric", "model", "tied_with"]
    chosen = (set(r.verdict_by_metric[choice].itertuples(index=False)) for r in (before, after))
    assert next(chosen) == next(chosen)
    assert (before.space, before.metric) == (after.space, after.metric)


@pytest.mark.slow
def test_a_target_with_one_class_gets_the_figures_that_exist(sites):
    truth, models = sites["away"]
    healthy = truth[truth["label"] == "normal"]
    found = ask({"home": sites["home"], "screening": (healthy, models)}, metric="auroc")
    specificity = np.mean(1 - models["n"]["normal"][healthy.index] < 0.5)
    figures = values(found, space=ITEM, target="screening", model="n")
    assert figures == pytest.approx({"specificity": specificity})
    assert one(found.two_by_two, target="screening", model="n")["tp"] == 0


def test_a_threshold_on_few_positive_patients_gets_a_warning(results):
    assert pick(results.caveats, kind="few_positives").empty
    few = ask({"home": site(1, size=60)}, sensitivity=0.9)
    assert "6 in home" in one(few.caveats, kind="few_positives")["text"]


@pytest.mark.slow
def test_each_cell_sets_its_threshold_on_its_own_validation_items():
    given, random = evidence({"x": {"m": 2, "n": 1}}, seeds=("1", "2")), np.random.default_rng(5)
    table, validation = items("held-back"), []
    for seed in "12":
        cell = predict(table, "m", "", 2, random, seed=seed)
        validation.append(Validation(cell, table))
    # The class d lies outside the space, so its items and its probability don't count.
    mapping = {(None, "a"): "normal", (None, "b"): "lesion", (None, "c"): "lesion"}
    space = LabelSpace("two", ("normal", "lesion"), mapping)
    options = Options(**QUICK, positive=("lesion",), sensitivity=0.75)
    found = analyze(replace(given, validation=validation, spaces=[space]), options)
    for seed, held in zip("12", validation, strict=True):
        scores = held.predictions.scores[table["label"].isin(["b", "c"]), :3]
        risks = np.sort(scores[:, 1:].sum(axis=1) / scores.sum(axis=1))
        row = one(found.thresholds, model="m", seed=seed)
        assert (row["set_on"], row["threshold"]) == ("(validation)", pytest.approx(risks[24]))
    assert set(pick(found.thresholds, model="n")["set_on"]) == {"x"}
    assert set(found.scores["model"][found.scores["optimistic"]]) == {"n"}
    assert CLASSES[3] not in set(found.question["label"])


def with_validation(given, table):
    """The model m has validation predictions for `table`."""
    cell = predict(table, "m", "", 2, np.random.default_rng(5))
    found = analyze(
        replace(given, validation=[Validation(cell, table)]),
        Options(**QUICK, negative=("a",), sensitivity=0.75),
    )
    return found, cell, set(found.scores["target"][found.scores["optimistic"]])


@pytest.mark.slow
@pytest.mark.parametrize("shared", ["item", "group"])
def test_a_target_that_shares_items_or_patients_with_the_validation_set_is_optimistic(shared):
    table = items("y", first=100)
    table.loc[0, shared] = items("y").loc[0, shared]
    found, _, marked = with_validation(evidence({"x": {"m": 2}, "y": {"m": 2}}), table)
    assert marked == {"y"}
    assert one(found.caveats, kind="threshold")["target"] == "y"


@pytest.mark.slow
def test_items_of_a_final_target_set_no_threshold():
    given = evidence({"x": {"m": 2}, "y": {"m": 2}}, targets={"y": {"final": True}})
    table = pd.concat([items("y", first=100), items("y")], ignore_index=True)
    found, cell, marked = with_validation(given, table)
    own = np.sort(1 - cell.scores[:192, 0][table["label"][:192] != "a"])
    assert one(found.thresholds)["threshold"] == pytest.approx(own[36])
    assert not marked

    found, _, marked = with_validation(given, items("y"))
    assert (one(found.thresholds)["set_on"], marked) == ("x", {"x"})


@pytest.mark.slow
def test_a_final_target_within_the_one_that_sets_the_threshold_is_left_out_of_that(sites):
    truth, models = sites["home"]
    rest = (truth[300:], {name: table[300:] for name, table in models.items()})
    final = (truth[:300], {name: table[:300] for name, table in models.items()})
    found = ask({"home": sites["home"], "final": final}, final=["final"], sensitivity=0.8)
    alone = ask({"home": rest}, sensitivity=0.8)
    pd.testing.assert_frame_equal(found.thresholds, alone.thresholds)


@pytest.mark.parametrize("side", [{"negative": ("normal",)}, {"positive": ("lesion",)}])
def test_a_patient_whose_lesion_is_unscored_is_not_negative(side):
    labels = {"healthy": "aa", "ill": "ab", "both": "bd", "outside": "ad", "capped": "aa"}
    rows = [
        (f"{kind}{n}-{frame}", label, "x", f"{kind}{n}")
        for kind, frames in labels.items()
        for n in range(3)
        for frame, label in enumerate(frames)
    ]
    table = pd.DataFrame(rows, columns=["item", "label", "dataset", "group"])
    dropped = frozenset({("b", "x", f"capped{n}") for n in range(3)} | {("a", "x", "healthy0")})
    space = LabelSpace("two", ("normal", "lesion"), {(None, "a"): "normal", (None, "b"): "lesion"})
    target = {"x": {"dropped": dropped, "native": False}}
    given = evidence({"x": {"m": 2}}, tables={"x": table}, targets=target, spaces=[space])
    found = analyze(given, Options(**QUICK, **side, per_group="max"))
    row = one(found.two_by_two, space=GROUP)
    assert (row["tn"] + row["fp"], row["tp"] + row["fn"]) == (3, 6)
    assert one(found.counts, space=GROUP)["excluded"] == 6 + 3 + 6
    assert "leaves out 6 groups" in one(found.caveats, kind="not_scored")["text"]


@pytest.mark.parametrize(
    ("point", "called"),
    [({"threshold": 0.8}, 30), ({"sensitivity": 0.5}, 30), ({"specificity": 0.6}, 0)],
)
def test_sums_that_are_equal_on_paper_get_one_decision(point, called):
    rows = [("polyp", 0.2, 0.1, 0.7), ("ulcer", 0.2, 0.4, 0.4), ("normal", 0.2, 0.1, 0.7)]
    table = pd.DataFrame(
        [*rows, ("normal", 0.8, 0.1, 0.1)] * 10, columns=["label", "normal", "polyp", "ulcer"]
    ).assign(item=[f"i{n}" for n in range(40)])
    target = table[["item", "label"]], {"m": table.drop(columns="label")}
    found = ask({"home": target}, group=None, **point)
    row = one(found.two_by_two)
    assert row["tp"] + row["fp"] == called
    benefit = one(found.net_benefit, risk_threshold=0.8)["net_benefit"]
    assert benefit == pytest.approx((20 - 10 * 4) / 40)


def test_a_stored_rule_calls_a_tie_positive_unless_it_is_older_than_that():
    tie = pd.DataFrame({"normal": [0.2], "polyp": [0.1], "ulcer": [0.7]})
    stored = DecisionRule(ScoreRule(("polyp", "ulcer")), 0.8, "x", rounding=ROUNDING).to_json()
    assert DecisionRule.from_json(stored, "", tie).with_decisions(tie)["decision"].tolist() == [
        "positive"
    ]
    del stored["rounding"]
    assert DecisionRule.from_json(stored, "", tie).with_decisions(tie)["decision"].tolist() == [
        "negative"
    ]


def test_a_rule_in_a_label_space_decides_alike_on_arrays_and_tensors():
    import torch

    classes, rows = ["a", "b", "outside"], [[0.1, 0.3, 0.6], [0.3, 0.1, 0.6], [0, 0, 1]]
    rule = DecisionRule(ScoreRule(("b",), ("a", "b"), without_mass=0.5), 0.6, "x")
    for probabilities in (np.array(rows), torch.tensor(rows, dtype=torch.float64)):
        scores, called = rule.decide(probabilities, classes)
        assert scores.tolist() == pytest.approx([0.75, 0.25, 0.5])
        assert called.tolist() == [True, False, False]


def two_classes(names, size=400):
    random = np.random.default_rng(0)
    ill, shared = random.random(size) < 0.35, random.normal(size=size)
    truth = pd.DataFrame({"item": [f"i{n}" for n in range(size)], "label": np.take(names, ill * 1)})
    risks = {
        name: expit(skill * ill - 1 + shared + 0.6 * random.normal(size=size))
        for name, skill in (("m", 1.9), ("n", 1.7))
    }
    models = {m: truth[["item"]].assign(**{names[0]: 1 - r, names[1]: r}) for m, r in risks.items()}
    return {"site": (truth, models)}, ill, risks


@pytest.mark.slow
def test_two_classes_ask_the_question_unprompted_and_one_quantity_has_one_interval():
    found = rankshift.compare(two_classes(["normal", "lesion"])[0], **QUICK)
    lesion, ends = one(found.classes, model="m", label="lesion"), ("low", "high")
    for metric, column in (("sensitivity",) * 2, ("ppv", "precision"), ("auroc",) * 2):
        row = one(found.scores, space=ITEM, model="m", metric=metric)
        assert [row[e] for e in ends] == pytest.approx([lesion[f"{column}_{e}"] for e in ends])
    assert "lesion counts as positive" in " ".join(found.warnings)


@pytest.mark.slow
def test_two_classes_without_sides_accept_auroc_and_guess_no_sensitivity():
    targets, ill, risks = two_classes(["nevus", "melanoma"])
    found = rankshift.compare(targets, metric="auroc", **QUICK)
    auroc = metrics.roc_auc_score(ill, risks["m"])
    assert values(found, space=ITEM, model="m") == pytest.approx({"auroc": auroc})
    assert (found.metric, len(found.thresholds)) == ("auroc", 0)
    assert "mAUROC" not in " ".join(answer(rankshift.compare(targets, metric="mauroc", **QUICK)))
    with pytest.raises(InputError, match="which of the classes melanoma, nevus are positive"):
        rankshift.compare(targets, sensitivity=0.9)


@pytest.mark.slow
def test_a_single_score_column_is_that_of_the_class_which_is_not_negative():
    targets, ill, risks = two_classes(["nevus", "melanoma"])
    truth = targets["site"][0]
    targets = {"site": (truth, {"m": truth[["item"]].assign(score=risks["m"])})}
    found = rankshift.compare(targets, negative="nevus", **QUICK)
    assert values(found, space=ITEM) == pytest.approx(expected(ill, risks["m"], 0.5)[0])
    with pytest.raises(InputError, match="no class 'melnoma'\n  Did you mean 'melanoma'"):
        rankshift.compare(targets, positive="melnoma")


def delong(positive, first, second):
    """The difference of two AUROCs, its standard error and its p value (DeLong et al. 1988)."""
    wins = [np.sign(s[positive, None] - s[~positive]) / 2 + 0.5 for s in (first, second)]
    difference = wins[0] - wins[1]
    error = np.sqrt(sum(stats.sem(difference.mean(axis=axis)) ** 2 for axis in (0, 1)))
    return difference.mean(), error, 2 * stats.norm.sf(abs(difference.mean()) / error)


def assert_like_delong(row, positive, risks):
    difference, error, p = delong(positive, risks[row["model_a"]], risks[row["model_b"]])
    assert row["difference"] == pytest.approx(difference)
    assert (row["high"] - row["low"]) / 2 == pytest.approx(1.96 * error, rel=0.03)
    assert row["p_value"] == pytest.approx(p, abs=0.01)
    assert (row["p_value"] < 0.05) == (row["low"] > 0)


@pytest.mark.slow
def test_with_independent_items_the_paired_auroc_test_agrees_with_delongs():
    targets, ill, risks = two_classes(["0", "1"])
    row = one(rankshift.compare(targets, **QUICK).differences, metric="auroc")
    assert 0.001 < row["p_value"] < 0.9
    assert_like_delong(row, ill, risks)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"negative": "nromal"}, "there is no class 'nromal'\n  Did you mean 'normal'"),
        ({"negative": ["normal", "polyp", "ulcer"]}, "names every class"),
        ({"positive": "polyp"}, "exclude each other"),
        ({"negative": (), "metric": "auroc"}, "are positive\n.*mauroc"),
        ({"sensitivity": 0.9, "threshold": 0.3}, "each set the operating point\n  Keep one"),
        ({"sensitivity": 95}, "`sensitivity` is 95\n  Give a share"),
        ({"threshold_from": "home"}, "Add `sensitivity` or `specificity`"),
        ({"sensitivity": 0.9, "threshold_from": "hmoe"}, "Did you mean 'home'"),
        ({"sensitivity": 0.9, "threshold_from": "away", "final": "away"}, "never set a threshold"),
        ({"sensitivity": 0.9, "final": ["home", "away"]}, "only final targets"),
        ({"per_group": "max", "group": None}, "no target names any\n.*`group`"),
        ({"pair": ["m", "o"]}, "unknown model 'o'"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused_with_the_fix(sites, settings, words):
    with pytest.raises(InputError, match=words):
        ask(sites, **settings)


def test_a_threshold_needs_a_positive_item_and_scores(sites):
    truth, models = sites["home"]
    healthy = {"home": (truth[truth["label"] == "normal"], models), "away": sites["away"]}
    with pytest.raises(InputError, match="home, as scored by m, has no positive item"):
        ask(healthy, sensitivity=0.9)
    bare = truth[["item"]].assign(prediction=np.roll(truth["label"], 1))
    with pytest.raises(InputError, match="of bare for home are labels without scores"):
        ask({"home": (truth, models | {"bare": bare})})


@pytest.fixture(scope="module")
def published(reference_data):
    return json.loads((reference_data / "expected-clinical.json").read_text())


def test_the_melanoma_files_at_one_half_match_the_expected_values(
    made_once, reference_data, published
):
    found = real_results.melanoma(made_once, reference_data)
    wanted = published["melanoma_at_threshold_0.5"]
    cells = pick(found.cells, space=ITEM).set_index(["target", "model", "seed", "metric"])["value"]
    assert sum(map(len, wanted.values())) == 81
    for name, files in wanted.items():
        for file, figures in files.items():
            model, seed = file.removesuffix(".csv").rsplit("_", 1)
            assert (
                one(found.thresholds, model=model, seed=seed)["threshold"] == figures["threshold"]
            )
            for metric in figures.keys() - {"threshold"}:
                assert cells[name, model, seed, metric] == pytest.approx(figures[metric], abs=1e-6)


def test_on_real_melanoma_predictions_every_paired_test_agrees_with_delongs(reference_data):
    folder = reference_data / "melanoma-sites"
    truth = pd.read_csv(folder / "d7d.csv")[["name", "target"]]
    files = {f.stem: f for f in sorted((folder / "predictions" / "d7d").glob("*_42.csv"))}
    found = rankshift.compare({"d7d": (truth, files)}, label_column="target", **QUICK)
    risks = {m: truth[["name"]].merge(pd.read_csv(f))["pred"].to_numpy() for m, f in files.items()}
    rows = pick(found.differences, metric="auroc").to_dict("records")
    assert len(rows) == 36
    for row in rows:
        assert_like_delong(row, truth["target"].to_numpy() == 1, risks)


def test_the_18_teams_at_95_percent_sensitivity_match_the_expected_values(
    made_once, reference_data, published
):
    found = real_results.teams_yes_or_no(made_once, reference_data)
    wanted = published["cv2024"]["abnormal_at_95_percent_sensitivity"]
    assert len(found.thresholds) == len(wanted) == 18
    for row in found.thresholds.itertuples():
        for target, figures in wanted[row.model.replace(" ", "_")].items():
            reached = values(found, space=ITEM, model=row.model, target=target)
            reached["threshold"] = row.threshold
            assert {name: reached[name] for name in figures} == pytest.approx(figures, abs=1e-3)
    assert one(found.promises, target="test", model="Llama_Mamba")["falls_short"]
    # The recommended model is near the best of those that keep the promise, but only guesses.
    chosen = one(found.verdict, target="test", choice="recommended")
    reached = wanted[chosen["model"].replace(" ", "_")]["test"]
    assert reached["sensitivity"] + reached["specificity"] < 1
    assert (chosen["status"], chosen["note"]) == (
        "unknown",
        "this model's decisions are not shown to beat guessing",
    )
