from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score
from support.generated_evidence import analyze, evidence, items, one, pick

from rankshift.analysis.verdict import Contest
from rankshift.config.analysis import Options
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError
from rankshift.options import parse_options
from rankshift.report.answer import answer
from rankshift.stats.estimates import Estimates
from rankshift.stats.intervals import jackknife_terms

SKILLS = {
    "home": {"m": 3, "n": 1.8, "o": 0.2},
    "away": {"m": 0.2, "n": 1.8, "o": 3},
    "last": {"m": 0.2, "n": 3, "o": 1},
}


def verdict(given, **options):
    return analyze(given, parse_options(Options, {"resamples": 1, **options})).verdict


@pytest.mark.slow
def test_both_choices_are_judged_on_every_target():
    results = analyze(evidence(SKILLS, targets={"last": {"final": True}}), Options(resamples=1))
    table = results.verdict
    assert table[["choice", "model", "target", "status", "optimistic"]].to_numpy().tolist() == [
        ["home", "m", "home", "holds", True],
        ["home", "m", "away", "fails", False],
        ["home", "m", "last", "fails", False],
        ["recommended", "n", "home", "fails", True],
        ["recommended", "n", "away", "fails", True],
        ["recommended", "n", "last", "holds", False],
    ]
    away = pick(results.scores, target="away", metric="macro_f1").set_index("model")["value"]
    row = one(table, choice="home", target="away")
    assert row["behind"] == pytest.approx(away["o"] - away["m"])
    assert (row["rival"], row["margin"]) == ("o", 0.02)
    assert len(results.verdict_by_metric) == 9 * len(table)


@pytest.mark.slow
def test_a_model_that_is_surely_behind_holds_within_a_wide_margin():
    table = verdict(evidence(SKILLS), margin=0.4)
    assert set(pick(table, choice="recommended")["status"]) == {"holds"}
    assert pick(table, choice="recommended")["behind"].max() > 0.05


@pytest.mark.slow
def test_another_rule_recommends_another_model():
    skills = {"a": {"m": 3, "n": 2}, "b": {"m": 3, "n": 2}, "c": {"m": 0, "n": 2}}
    for rule, model in (("worst_regret", "n"), ("mean_rank", "m")):
        assert set(pick(verdict(evidence(skills), rule=rule), choice="recommended")["model"]) == {
            model
        }


@pytest.mark.parametrize(
    ("skills", "group", "note"),
    [
        ({"m": 3}, None, "no other model"),
        ({"m": 3, "n": 0}, "only", "only one group"),
        ({"m": 50, "n": 1}, None, "m makes no error"),
        ({"m": 0, "n": -1}, None, "beat guessing"),
        ({"m": 3, "n": 1}, lambda t: t["group"].mask(t["label"] != "a", "p0"), "in one group"),
    ],
)
def test_a_clear_lead_is_unknown_where_the_data_cannot_show_it(skills, group, note):
    table = items("x") if group is None else items("x").assign(group=group)
    row = one(verdict(evidence({"x": skills}, tables={"x": table})), choice="home")
    assert row["status"] == "unknown"
    assert note in row["note"]


def test_two_groups_that_are_copies_prove_nothing():
    given = evidence({"x": {"m": 3, "n": 0.5}}, tables={"x": items("x", groups=2, size=80)})
    cells = [replace(c, scores=np.tile(c.scores[:80], (2, 1))) for c in given.predictions]
    results = analyze(replace(given, predictions=cells), Options(resamples=1))
    assert results.scores["unreliable"].all()
    assert not results.differences["distinct"].any()
    assert set(results.verdict_by_metric["status"]) == {"unknown"}


@pytest.mark.parametrize(("others", "status"), [({}, "unknown"), ({"n": 1}, "holds")])
def test_a_copy_and_a_constant_model_are_no_rivals(others, status):
    given = evidence({"x": {"m": 3, **others}})
    best = given.predictions[0]
    constant = replace(best, model="constant", scores=np.tile([0.7, 0.1, 0.1, 0.1], (192, 1)))
    cells = [*given.predictions, replace(best, model="copy"), constant]
    results = analyze(replace(given, predictions=cells), Options(resamples=1))
    row = one(results.verdict, choice="home")
    assert (row["model"], row["tied_with"], row["status"]) == ("m", "copy", status)
    assert ("every other model always predicts" in row["note"]) == (status == "unknown")
    assert "one class" in one(results.scores, model="constant", metric="macro_f1")["note"]


def of_means(values):
    left_out = (values.sum(axis=1, keepdims=True) - values) / (values.shape[1] - 1)
    return Estimates(values.mean(axis=1), jackknife_terms(left_out))


def contest_of(values):
    estimates, models = of_means(values), list(map(str, range(len(values))))
    scores = {"mean": SimpleNamespace(models=models, estimates=estimates)}
    task = SimpleNamespace(beats_guessing=lambda *_: True)
    contest = Contest(task, "mean", scores, {m: [] for m in models}, {}, estimates.unreliable)
    return contest, estimates


def judge_first(values, model=0, margin=0.02, selecting=0):
    contest, estimates = contest_of(values)
    return contest.judge(str(model), estimates.leads_over(model, 1, selecting), margin)


def test_a_model_that_is_surely_behind_by_less_than_the_margin_does_not_fail():
    values = np.random.default_rng(0).normal(0, 0.02, (2, 40))
    values += np.array([[0.5], [0.518]]) - values.mean(axis=1, keepdims=True)
    assert stats.ttest_rel(*values).pvalue < 0.001
    statuses = [judge_first(values, margin=margin).status for margin in (0.01, 0.02, 0.03)]
    assert statuses == ["fails", "unknown", "holds"]


@pytest.mark.slow
def test_a_class_in_one_group_is_left_out_of_the_verdict_and_named():
    table = items("x")
    table["group"] = table["group"].mask(table["label"] == "a", "p0")
    given = evidence({"x": {"m": 3, "n": 1}}, tables={"x": table})
    results = analyze(given, Options(resamples=1))
    others = (table["label"] != "a").to_numpy()
    m, n = (
        f1_score(table["label"][others], called[others], labels=list("bcd"), average="macro")
        for called in (np.array(c.classes)[c.scores.argmax(axis=1)] for c in given.predictions)
    )
    rows = pick(results.standings, metric="macro_f1")
    assert rows[["status", "without"]].to_numpy().tolist() == [["holds", "a"], ["fails", "a"]]
    assert one(rows, model="n")["behind"] == pytest.approx(m - n)
    assert "The verdict at x leaves out a (1 group)" in " ".join(answer(results))
    assert set(pick(results.standings, metric="mauroc")["without"]) == {"a"}


@pytest.mark.slow
def test_a_lead_that_rests_on_a_class_in_one_group_is_said_to():
    table = items("x", groups=30)
    table["group"] = table["group"].mask(table["label"] == "a", "p0")
    given = evidence({"x": {"m": 2.3, "n": 3}}, tables={"x": table})
    blind = replace(given.predictions[1], scores=given.predictions[1].scores * [0, 1, 1, 1])
    results = analyze(
        replace(given, predictions=[given.predictions[0], blind]), Options(resamples=1)
    )
    text = " ".join(answer(results))
    assert "Why m: it has the best score at x, over all classes." in text
    assert "Fails without a: n is clearly better" in text
    assert "The lead of m there rests on what is left out" in text


@pytest.mark.slow
def test_no_model_is_chosen_by_a_metric_that_a_constant_answer_wins():
    table = items("x", classes=("a",) * 13 + ("b", "c", "d"))
    results = analyze(
        evidence({"x": {"m": 1.5, "n": 0.5}}, tables={"x": table}),
        Options(resamples=1, metric="weighted_recall"),
    )
    assert pick(results.scores, metric="weighted_recall")["value"].max() < 13 / 16
    assert (results.metric, set(results.verdict["metric"])) == ("weighted_recall", {"macro_f1"})
    assert "always answering the largest class beats every model" in answer(results)[1]


def test_the_bound_on_a_model_picked_elsewhere_is_the_one_sided_paired_t_bound():
    values = np.random.default_rng(0).random((2, 15))
    expected = stats.ttest_rel(values[1], values[0], alternative="less").confidence_interval().high
    assert judge_first(values).behind_high == pytest.approx(expected)


@pytest.mark.slow
def test_a_winner_that_the_same_data_picked_is_seldom_said_to_hold_falsely():
    random, false = np.random.default_rng(0), {0: [], 1: []}
    truth = np.array([0.5] + [0.479] * 15)[:, None]
    for _ in range(300):
        values = truth + random.normal(0, 0.045, (16, 30))
        winner = values.mean(axis=1).argmax()
        for selecting, outcomes in false.items():
            outcomes.append(
                winner > 0 and judge_first(values, winner, 0.02, selecting).status == "holds"
            )
    assert np.mean(false[1]) <= 0.05 < np.mean(false[0])


def test_the_groups_that_would_settle_it_follow_the_usual_sample_size_formula():
    values = np.random.default_rng(0).normal(0, 0.3, (2, 200))
    values += np.array([[0.51], [0.5]]) - values.mean(axis=1, keepdims=True)
    needed = (stats.norm.ppf([0.95, 0.8]).sum() * np.std(values[0] - values[1], ddof=1) / 0.03) ** 2
    contest, estimates = contest_of(values)
    more = contest.more_data("0", estimates.leads_over(0, 1, 0), 0.02)
    assert 200 + more == pytest.approx(needed, rel=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("spaces", [(), ("abcd",)])
@pytest.mark.parametrize("classes", ["ab", "abcde"])
def test_the_labels_of_a_final_target_change_no_choice(classes, spaces):
    mapping = {(None, label): label if label != "e" else None for label in "abcde"}
    spaces = [LabelSpace(name, tuple(name), mapping) for name in spaces]
    given = evidence(SKILLS, targets={"last": {"final": True}}, spaces=spaces)
    relabelled = replace(given.targets[2], parts={"": items("last", classes=classes)})
    if "e" in classes and not spaces:
        with pytest.raises(InputError, match="no class 'e'"):
            verdict(replace(given, targets=[*given.targets[:2], relabelled]))
        return
    before, after = (
        verdict(given),
        verdict(replace(given, targets=[*given.targets[:2], relabelled])),
    )
    pd.testing.assert_frame_equal(*(t[t["target"] != "last"] for t in (before, after)))


@pytest.mark.slow
def test_no_choice_is_made_at_the_class_mix_of_a_final_target():
    given = evidence(SKILLS, targets={"last": {"final": True}})
    results = analyze(given, Options(resamples=1, class_mix="last"))
    assert results.spaces == ("native", "native-at-last")
    assert set(results.verdict_by_metric["space"]) == set(results.selection["space"]) == {"native"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"margin": 2}, "such as 0.02"),
        ({"margin": float("nan")}, "such as 0.02"),
        ({"rule": "mean_scor"}, "Did you mean 'mean_score'"),
        ({"class_mix": "hom"}, "Did you mean 'home'"),
    ],
)
def test_a_bad_option_is_named_with_its_fix(options, words):
    with pytest.raises(InputError, match=words):
        verdict(evidence(SKILLS), **options)
