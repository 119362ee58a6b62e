import subprocess
import sys
from dataclasses import replace

import pytest
from generated_evidence import evidence, items, one
from sklearn.metrics import f1_score

from rankshift.analysis.evidence import Model, Options
from rankshift.analysis.run import analyze
from rankshift.report.answer import answer
from rankshift.report.context import Context
from rankshift.report.words import gap, listing, ordinal

SWAPPED = {"home": {"ant": 4, "bee": 1, "cat": 0}, "away": {"ant": 0, "bee": 1, "cat": 4}}


def answer_text(given, context=None):
    return " ".join(answer(analyze(given, Options(resamples=50)), context))


def macro_f1(given, target, model):
    (cell,) = (p for p in given.predictions if (p.target, p.model) == (target, model))
    (truth,) = (t.parts[""]["label"] for t in given.targets if t.name == target)
    return f1_score(truth, [cell.classes[i] for i in cell.scores.argmax(axis=1)], average="macro")


def test_a_choice_that_fails_elsewhere_is_named_with_its_rank_and_cost():
    given = evidence(SWAPPED)
    text = answer_text(given)
    cost = macro_f1(given, "away", "cat") - macro_f1(given, "away", "ant")
    assert text.startswith(
        "Choosing by macro F1 on home picks ant, but that choice does not hold on away."
    )
    assert f"It scores {macro_f1(given, 'home', 'ant'):.3f} (95% interval over 12 groups" in text
    assert f"ant ranks 3rd of 3 and scores {cost:.3f} below the best, cat" in text
    assert "Spearman's rho is -1.00" in text
    assert "3 pairs of models reverses beyond noise" in text


def test_a_choice_that_wins_everywhere_holds():
    text = answer_text(evidence({"home": SWAPPED["home"], "away": SWAPPED["home"]}))
    assert "picks ant, and that choice holds on away." in text
    assert "Every other model is clearly behind it" in text


def test_equally_good_models_get_the_answer_that_the_data_cannot_tell():
    equal = dict.fromkeys(["ant", "bee", "cat", "dog"], 1.5)
    text = answer_text(evidence({"home": equal, "away": equal}))
    assert "The data can't tell which of the 4 models is best" in text
    assert "but the data can't tell the models apart." in text


def test_a_narrow_lead_everywhere_is_called_noise():
    skills = {"ant": 2.5, "bee": 2.5, "cat": 0}
    given = evidence({"home": skills})
    copies = [replace(cell, target="away") for cell in given.predictions]
    targets = [*given.targets, replace(given.targets[0], name="away")]
    text = answer_text(replace(given, targets=targets, predictions=[*given.predictions, *copies]))
    assert "holds on away, though its lead is within noise." in text


def test_identical_models_tie():
    given = evidence({"home": {"ant": 3, "cat": 0}})
    twin = replace(given.predictions[0], model="bee")
    text = answer_text(replace(given, predictions=[*given.predictions, twin]))
    assert "gives a tie between ant and bee" in text
    assert "No other target is scored" in text


def test_a_final_target_is_reported_on_but_never_chooses():
    text = answer_text(evidence(SWAPPED, targets={"home": {"final": True}}))
    assert "on away picks cat" in text
    assert "On the final target home, cat ranks 3rd of 3" in text
    assert "together" not in text


def test_with_only_final_targets_nothing_is_chosen():
    text = answer_text(evidence(SWAPPED, targets={name: {"final": True} for name in SWAPPED}))
    assert "picks" not in text
    assert "On away the best macro F1 is that of cat" in text


def test_a_compromise_is_picked_by_the_worst_regret():
    skills = {"home": {"ant": 4, "bee": 2.2, "cat": 0}, "away": {"ant": 0, "bee": 2.2, "cat": 4}}
    assert "the smallest worst regret pick bee" in answer_text(evidence(skills))


def test_a_chosen_model_without_scores_elsewhere_is_untested():
    text = answer_text(evidence({"home": SWAPPED["home"], "away": {"bee": 1, "cat": 2}}))
    assert "there is no score for ant, so the choice is untested" in text
    assert "choice holds on" not in text


def test_one_group_gives_no_interval_and_no_certainty():
    tables = {name: items(name, groups=1, size=80) for name in SWAPPED}
    text = answer_text(evidence(SWAPPED, tables=tables))
    assert "(no interval)" in text
    assert "clearly" not in text
    assert "nan" not in text


def test_another_metric_that_picks_another_model_is_named():
    results = analyze(evidence({"home": SWAPPED["home"]}), Options(resamples=20))
    scores = results.scores.copy()
    mcc = scores["metric"] == "mcc"
    scores.loc[mcc, "best"] = scores["model"] == "bee"
    assert one(scores, metric="macro_f1", best=True)["model"] == "ant"
    assert "The metric matters on home: MCC picks bee." in answer(replace(results, scores=scores))


def test_what_weakens_the_answer_is_part_of_it():
    given = evidence({"home": {"ant": 1}}, synthetic=True, left_out={"dog": "its cell failed"})
    text = answer_text(given, Context(partial=True, caveats=["Two videos are in both folds."]))
    for words in ("synthetic", "not ranked", "few groups", "partial", "Two videos"):
        assert words in text


@pytest.mark.parametrize(("skill", "flagged"), [(0, True), (2, False)])
def test_a_target_on_which_no_model_beats_guessing_weakens_the_answer(skill, flagged):
    given = evidence({"x": {"m": 2, "n": 1}, "y": {"m": 0, "n": skill}})
    results = analyze(given, Options(resamples=50))
    assert results.caveats.query("kind == 'guessing'")["target"].tolist() == ["y"] * flagged
    assert ("no model is shown to beat guessing" in answer(results)[-1]) == flagged


def test_models_that_share_a_title_stay_apart():
    models = [Model("ant", "Net"), Model("bee", "Bee"), Model("cat", "Net")]
    text = answer_text(replace(evidence(SWAPPED), models=models))
    assert "picks Net (ant)" in text
    assert "below the best, Net (cat)" in text


def test_the_answer_needs_no_matplotlib():
    code = "import sys, rankshift.report.answer; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ([ordinal(rank) for rank in (1, 2, 12, 23, 2.5)], ["1st", "2nd", "12th", "23rd", "2.5"]),
        (listing("abcdefg"), "a, b, c, d and 3 others"),
        (listing(["a, b", "c", "d"]), "a, b; c and d"),
        (gap(0.0001), "less than 0.001"),
    ],
)
def test_numbers_and_lists_read_as_words(actual, expected):
    assert actual == expected
