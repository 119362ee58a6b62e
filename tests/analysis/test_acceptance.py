from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import recall_score
from support.generated_evidence import analyze, evidence, items, one, pick

from rankshift.config.analysis import Options
from rankshift.errors import InputError
from rankshift.options import parse_options
from rankshift.report.answer import answer

SKILLS = {"home": {"m": 3, "n": 1}, "away": {"m": 2.4, "n": 0}}


def judged(given, required, **options):
    return analyze(given, Options(resamples=1, good_enough=required, **options))


@pytest.mark.slow
def test_a_requirement_is_met_missed_or_unknown_by_wilsons_interval_for_all_rows_at_once():
    tables = {name: items(name, groups=400, size=1) for name in SKILLS}
    given = evidence(SKILLS, tables=tables)
    rows = judged(given, {"specificity": 0.75}, negative="a").acceptance
    assert len(rows) == 4
    for cell in given.predictions:
        is_normal = tables[cell.target]["label"] == "a"
        cleared = recall_score(is_normal, cell.scores[:, 0] > 0.5)
        wilson = stats.binomtest(round(100 * cleared), 100).proportion_ci(1 - 0.05 / 4, "wilson")
        row = one(rows, target=cell.target, model=cell.model)
        assert (row["value"], row["low"], row["high"]) == pytest.approx(
            (cleared, *wilson), abs=4e-3
        )
        met, missed = wilson.low >= 0.75, wilson.high < 0.75
        assert row["status"] == ("met" if met else "missed" if missed else "unknown")
    assert set(rows["status"]) == {"met", "missed", "unknown"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("level", "opening"),
    [
        (0.5, "Take m. It is good enough at home and away."),
        (0.85, "Take m for now."),
        (0.96, "No model is good enough at away. Each is shown to miss the required macro F1 0.96"),
    ],
)
def test_the_answer_opens_with_what_the_requirement_shows(level, opening):
    assert answer(judged(evidence(SKILLS), {"macro_f1": level}))[0].startswith(opening)


@pytest.mark.slow
def test_a_model_that_is_good_enough_comes_before_a_better_one_that_is_not():
    given = evidence({"x": {"m": 4, "n": 2.5}})
    never_clears = given.predictions[0].scores * [0.002, 1, 1, 1]
    timid = replace(given.predictions[0], scores=never_clears / never_clears.sum(1, keepdims=True))
    given = replace(given, predictions=[timid, given.predictions[1]])
    asked = {"metric": "auroc", "negative": "a"}
    assert judged(given, {}, **asked).recommended == "m"
    results = judged(given, {"specificity": 0.4}, **asked)
    assert results.recommended == "n"
    assert "Why n: of the models that are good enough" in " ".join(answer(results))


@pytest.mark.slow
def test_a_final_target_is_judged_but_moves_no_choice():
    skills = {"home": {"m": 3, "n": 2.4}, "last": {"m": 0, "n": 3}}
    results = judged(evidence(skills, targets={"last": {"final": True}}), {"macro_f1": 0.5})
    assert results.recommended == "m"
    assert answer(results)[0].startswith("m is not good enough at last.")


@pytest.mark.slow
def test_a_suspect_score_and_one_that_rests_on_leaks_meet_nothing():
    table = items("x").assign(leaked=lambda rows: rows.index % 16 >= 4)
    given = evidence({"x": {"m": 50, "n": 0, "o": 0}}, tables={"x": table})
    learnt = np.where(table[["leaked"]], given.predictions[0].scores, given.predictions[1].scores)
    cells = [
        given.predictions[0],
        replace(given.predictions[1], scores=learnt),
        given.predictions[2],
    ]
    rows = judged(replace(given, predictions=cells), {"balanced_accuracy": 0.6}).acceptance
    assert list(rows["status"]) == ["unknown", "unknown", "missed"]
    assert "suggests a leak" in one(rows, model="m")["note"]
    assert "without the leaked" in one(rows, model="n")["note"]


@pytest.mark.slow
def test_with_a_class_in_one_group_a_macro_score_can_be_missed_but_not_met():
    table = items("x")
    table["group"] = table["group"].mask(table["label"] == "a", "p0")
    rows = judged(evidence({"x": {"m": 3, "n": 0}}, tables={"x": table}), {"macro_f1": 0.7})
    assert list(rows.acceptance["status"]) == ["unknown", "missed"]


@pytest.mark.slow
def test_a_predictive_value_is_judged_at_the_given_prevalence():
    results = judged(evidence({"x": {"m": 3}}), {"ppv": 0.8}, negative="a", prevalence=0.01)
    row = one(results.acceptance)
    assert (row["space"], row["status"]) == ("positive-vs-rest-at-prevalence-0.01", "missed")
    assert one(pick(results.scores, space="positive-vs-rest"), metric="ppv")["low"] > 0.8


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("sensitivty=0.9", "unknown metric 'sensitivty'\n  Did you mean 'sensitivity'"),
        ("mcc=90", "from 0 to 1 for mcc, and has '90'\n  For 90%, write mcc=0.9"),
        ("mcc", "from 0 to 1 for mcc"),
        ("mcc=nan", "from 0 to 1"),
        (["mcc=0.5", "mcc=0.6"], "names mcc twice"),
        ({"mcc": True}, "from 0 to 1"),
        ("sensitivity=0.9", "needs to know which of the classes"),
    ],
)
def test_a_bad_requirement_is_named_with_its_fix(given, words):
    with pytest.raises(InputError, match=words):
        analyze(evidence({"x": {"m": 1}}), parse_options(Options, {"good_enough": given}))
