import subprocess
import sys
from dataclasses import replace

import pytest
from sklearn.metrics import f1_score
from support.generated_evidence import analyze, evidence, items, one

from rankshift.analysis.evidence import Model
from rankshift.config.analysis import Options
from rankshift.report.answer import answer
from rankshift.report.context import Context
from rankshift.report.sections.summary import what_matters
from rankshift.report.view import leading_view
from rankshift.report.words import gap, listing, ordinal

SWAPPED = {"home": {"ant": 3, "bee": 1, "cat": 0}, "away": {"ant": 0, "bee": 1, "cat": 3}}


def answer_text(given, context=None):
    return " ".join(answer(analyze(given, Options(resamples=50)), context))


def summary_text(given):
    return " ".join(what_matters(leading_view(analyze(given, Options(resamples=50)))))


def macro_f1(given, target, model):
    (cell,) = (p for p in given.predictions if (p.target, p.model) == (target, model))
    (truth,) = (t.parts[""]["label"] for t in given.targets if t.name == target)
    return f1_score(truth, [cell.classes[i] for i in cell.scores.argmax(axis=1)], average="macro")


@pytest.mark.slow
def test_a_choice_that_fails_elsewhere_is_named_with_its_rank_and_cost():
    given = evidence(SWAPPED)
    text = answer_text(given)
    cost = macro_f1(given, "away", "cat") - macro_f1(given, "away", "ant")
    assert text.startswith("Take bee if you must choose now. By macro F1, that choice fails at")
    assert "Fails: cat is clearly better" in text
    assert "The winner at home is ant. That choice holds at home, and fails at away." in text
    assert f"At away it scores {macro_f1(given, 'away', 'ant'):.3f} (95% CI" in text
    assert f"is 3rd of 3, {cost:.3f} below cat." in text
    why = summary_text(given)
    assert "ranks at home and away correlate by -1.00" in why
    assert "3 pairs of models reverses beyond noise" in why


@pytest.mark.slow
def test_the_table_has_each_site_in_the_readers_words():
    given = evidence(SWAPPED, targets={"away": {"title": "St Mary"}})
    lines = answer(analyze(given, Options(resamples=20, group_name="colonoscopy")))
    (row,) = (line for line in lines if line.startswith("  St Mary (external, used to choose)"))
    assert f"colonoscopies  {macro_f1(given, 'away', 'bee'):.3f} (" in row
    assert "- There are few colonoscopies at home and St Mary." in lines


@pytest.mark.slow
def test_a_score_at_chance_level_is_said_to_be():
    skills = {"home": {"ant": 3, "bee": 0}, "away": {"ant": 0, "bee": 1}}
    lines = answer(analyze(evidence(skills), Options(resamples=20)))
    home, away = (line for line in lines if line.startswith(("  home", "  away")))
    assert away.endswith("bee is clearly better; not shown to beat guessing")
    assert "guessing" not in home
    nothing = answer_text(evidence({"home": {"ant": 0, "bee": 0}}))
    assert nothing.startswith("Take none of these models yet. None is shown to beat guessing.")


@pytest.mark.slow
def test_a_site_where_even_the_best_is_near_guessing_opens_the_answer():
    skills = {"home": {"ant": 3, "bee": 1}, "away": {"ant": 0.15, "bee": 0}}
    given = evidence(skills, tables={"away": items("away", groups=300)})
    text = answer_text(given)
    assert text.startswith("Take none of these models for away yet. By macro F1, even the best")
    score = macro_f1(given, "away", "ant")
    assert f"ant is near guessing: it scores {score:.3f}, where guessing scores 0.250." in text


@pytest.mark.slow
def test_a_choice_that_wins_everywhere_holds():
    text = answer_text(evidence({"home": SWAPPED["home"], "away": SWAPPED["home"]}))
    assert text.startswith("Take ant. At home and away it is at most 0.02 behind the best model")


@pytest.mark.slow
def test_equally_good_models_get_no_verdict_and_a_number_of_groups():
    equal = dict.fromkeys(["ant", "bee", "cat", "dog"], 1.5)
    text = answer_text(evidence({"home": equal, "away": equal}))
    assert "that choice is unproven at home and away." in text
    assert "more groups would settle it" in text
    assert "holds at" not in text
    assert "Holds" not in text


@pytest.mark.slow
def test_a_shared_rank_is_called_joint():
    given = evidence(SWAPPED)
    twins = [replace(cell, model="twin") for cell in given.predictions if cell.model == "ant"]
    models, cells = [*given.models, Model("twin")], [*given.predictions, *twins]
    assert "is joint 3rd of 4" in answer_text(replace(given, models=models, predictions=cells))


def test_identical_models_tie():
    given = evidence({"home": {"ant": 3, "cat": 0}})
    twin = replace(given.predictions[0], model="bee")
    text = answer_text(replace(given, predictions=[*given.predictions, twin]))
    assert "Take ant (tied with bee)" in text
    assert "No other site is scored" in text


def test_a_perfect_model_is_not_said_to_be_clearly_better():
    text = answer_text(evidence({"home": {"ant": 50, "cat": 1}}))
    assert "to 1.000)†" in text
    assert "Unproven: ant makes no error" in text
    assert "clearly" not in text


@pytest.mark.slow
def test_a_final_target_is_reported_on_but_never_chooses():
    text = answer_text(evidence(SWAPPED, targets={"home": {"final": True}}))
    assert "Why cat: it has the best score at away." in text
    assert "home (final external test set)" in text


@pytest.mark.slow
def test_with_only_final_targets_nothing_is_chosen():
    text = answer_text(evidence(SWAPPED, targets={name: {"final": True} for name in SWAPPED}))
    assert text.startswith("No model is recommended. Only final test sets")
    assert "At away the best macro F1 is that of cat" in text


@pytest.mark.slow
def test_rules_that_disagree_are_named():
    skills = {"home": {"ant": 3, "bee": 2.2, "cat": 0}, "away": {"ant": 0, "bee": 2.2, "cat": 3}}
    text = summary_text(evidence(skills))
    assert "The rule matters: the best mean score and the smallest worst-case loss pick bee" in text


@pytest.mark.slow
def test_a_chosen_model_without_scores_elsewhere_is_untested():
    text = answer_text(evidence({"home": SWAPPED["home"], "away": {"bee": 1, "cat": 2}}))
    assert "The winner at home is ant. That choice holds at home, and is unproven at away." in text
    assert "It has no score at away." in text


@pytest.mark.slow
def test_one_group_gives_no_interval_and_no_certainty():
    tables = {name: items(name, groups=1, size=80) for name in SWAPPED}
    text = answer_text(evidence(SWAPPED, tables=tables))
    assert "Unproven: there is only one group" in text
    assert "clearly" not in text
    assert "nan" not in text


def test_another_metric_that_picks_another_model_is_named():
    results = analyze(evidence({"home": SWAPPED["home"]}), Options(resamples=20))
    scores = results.scores.copy()
    mcc = scores["metric"] == "mcc"
    scores.loc[mcc, "best"] = scores["model"] == "bee"
    assert one(scores, metric="macro_f1", best=True)["model"] == "ant"
    assert "The metric matters at home: MCC picks bee." in what_matters(
        leading_view(replace(results, scores=scores))
    )


def test_what_weakens_the_answer_is_part_of_it():
    given = evidence({"home": {"ant": 1}}, synthetic=True, left_out={"dog": "its cell failed"})
    text = answer_text(given, Context(partial=True, caveats=["Two videos are in both folds."]))
    for words in ("synthetic", "not ranked", "few groups", "partial", "Two videos"):
        assert words in text


@pytest.mark.slow
@pytest.mark.parametrize(("skill", "flagged"), [(0, True), (2, False)])
def test_a_target_on_which_no_model_beats_guessing_weakens_the_answer(skill, flagged):
    given = evidence({"x": {"m": 2, "n": 1}, "y": {"m": 0, "n": skill}})
    results = analyze(given, Options(resamples=50))
    assert results.caveats.query("kind == 'guessing'")["target"].tolist() == ["y"] * flagged
    assert ("- At y, no model is shown to beat guessing." in answer(results)) == flagged


@pytest.mark.slow
def test_models_that_share_a_title_stay_apart():
    models = [Model("ant", "Net"), Model("bee", "Bee"), Model("cat", "Net")]
    text = answer_text(replace(evidence(SWAPPED), models=models))
    assert "is Net (ant)" in text
    assert "Net (cat) is clearly better" in text


@pytest.mark.slow
def test_the_answer_needs_no_matplotlib():
    code = "import sys, rankshift.report.answer; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ([ordinal(rank) for rank in (1, 2, 12, 23)], ["1st", "2nd", "12th", "23rd"]),
        (listing("abcdefg"), "a, b, c, d and 3 others"),
        (listing(["a, b", "c", "d"]), "a, b; c and d"),
        (gap(0.0001), "less than 0.001"),
    ],
)
def test_numbers_and_lists_read_as_words(actual, expected):
    assert actual == expected
