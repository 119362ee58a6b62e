"""No view of a report contradicts another, and the advice on real predictions is sound."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import real_results
from support.generated_evidence import CLASSES, analyze, evidence, items, one, pick
from support.one_decision import assert_one_decision, text_of

from rankshift.config.analysis import Options
from rankshift.report.answer import answer_blocks
from rankshift.report.context import Context
from rankshift.report.sections.summary import what_matters
from rankshift.report.view import leading_view
from rankshift.stats.metrics import METRICS
from rankshift.stats.yes_no import YES_NO_METRICS


@pytest.fixture(scope="module")
def teams(made_once, reference_data):
    return real_results.teams_by_class(made_once, reference_data)


@pytest.fixture(scope="module")
def lesions(made_once, reference_data):
    return real_results.teams_yes_or_no(made_once, reference_data)


def said(results, space, metric):
    return text_of(answer_blocks(leading_view(results).at(space, metric), Context()))


def test_every_view_of_the_18_teams_agrees_with_itself(teams, lesions):
    assert (assert_one_decision(teams), assert_one_decision(lesions)) == (18, 15)


def test_every_view_of_the_melanoma_models_agrees_with_itself(made_once, reference_data):
    assert assert_one_decision(real_results.melanoma(made_once, reference_data)) == 15


def test_the_answer_names_the_findings_that_are_missed(teams):
    assert "Llama_Mamba mostly misses Ulcer (finds 3 of 181)" in " ".join(teams.answer())


def test_a_perfect_score_among_the_teams_steers_no_choice(teams):
    native = pick(teams.verdict_by_metric, space="native", metric="macro_f1")
    assert set(pick(native, choice="recommended")["model"]) == {"Llama_Mamba"}
    stem = one(teams.scores, space="native", metric="macro_f1", target="validation", rank=1)
    assert (stem["model"], stem["value"]) == ("STEM sisters", 1)
    assert "STEM sisters" not in set(pick(teams.standings, target="validation")["rival"])


def test_the_answer_shows_what_the_rule_loses_at_a_site_that_it_has_not_seen(teams):
    test = pick(teams.scores, space="shared8", metric="macro_f1", target="test")
    loss = test["value"].max() - test.set_index("model")["value"]
    text = said(teams, "shared8", "macro_f1")
    assert "The data of test helped to choose it" in text
    assert f"the same rule takes aiVengers, and loses {loss['aiVengers']:.3f}" in text
    assert f"it would take STEM sisters, and lose {loss['STEM sisters']:.3f}" in text


def test_reversals_are_put_down_to_a_faulty_file_and_those_left_out_are_named(lesions):
    text = " ".join(what_matters(leading_view(lesions).at("native", "macro_f1")))
    assert "involve taaldhwaj, which answers Normal for 16,131 of 16,132 frames" in text
    assert "can't be tested, as intervals of STEM sisters" in text
    assert set(pick(lesions.reversals, suspect="taaldhwaj")["classes"]) == {""}


def test_no_team_is_good_enough_at_test_and_none_is_chosen_by_the_fixed_sensitivity(lesions):
    assert lesions.answer()[0].startswith("No model is good enough at test.")
    assert pick(lesions.verdict_by_metric, metric="sensitivity").empty
    text = said(lesions, "positive-vs-rest", "sensitivity")
    assert "No model is chosen by sensitivity, as the thresholds were set" in text
    assert "DeepScope" not in text
    assert "fall clearly short of the promised sensitivity" in said(lesions, "native", "mcc")


@st.composite
def studies(draw):
    """With perfect, constant and copied models, thin classes, final targets and requirements."""
    models = list("mnop")[: draw(st.integers(1, 4))]
    sites = ["home", "away", "last"][: draw(st.integers(1, 3))]
    skill = st.sampled_from([0, 1, 1.2, 2, 2.1, 3, 50])
    tables = {site: items(site, draw(st.sampled_from([2, 12, 30])), 8) for site in sites}
    if draw(st.booleans()):
        table = tables[sites[-1]]
        table["group"] = table["group"].mask(table["label"] == "a", "p0")
    given = evidence(
        {site: {model: draw(skill) for model in models} for site in sites},
        seeds=draw(st.sampled_from([("",), ("0", "1")])),
        tables=tables,
        targets={sites[-1]: {"final": draw(st.booleans())}},
    )
    cells = list(given.predictions)
    odd = draw(st.integers(0, len(cells) - 1))
    constant = np.tile([0.1, 0.7, 0.1, 0.1], (len(cells[odd].scores), 1))
    cells[odd] = replace(cells[odd], scores=draw(st.sampled_from([cells[odd].scores, constant])))
    options = draw(
        st.sampled_from([{}, {"negative": CLASSES[0]}, {"negative": "b", "sensitivity": 0.8}])
    )
    assume("sensitivity" not in options or not given.targets[0].final)  # which sets no threshold
    required = draw(st.sampled_from([{}, {"macro_f1": 0.6}, {"mcc": 0.3, "mauroc": 0.9}]))
    margin = draw(st.sampled_from([0.02, 0.1]))
    return replace(given, predictions=cells), Options(
        resamples=2, margin=margin, good_enough=required, **options
    )


@pytest.mark.slow
@settings(max_examples=12)
@given(studies(), st.sampled_from(METRICS), st.sampled_from(YES_NO_METRICS))
def test_the_views_of_a_random_study_agree_with_themselves(study, metric, yes_no_metric):
    assert assert_one_decision(analyze(*study), {"macro_f1", metric, yes_no_metric})
