from dataclasses import replace

import numpy as np
import pytest
from support.generated_evidence import analyze, evidence, items, one, pick

from rankshift.config.analysis import Options

pytestmark = pytest.mark.slow
LEAKY = {"home": {"leak": 50, "m": 1.6, "n": 1.3}, "away": {"leak": 1.3, "m": 1.9, "n": 1}}


def results_of(given, **options):
    return analyze(given, Options(resamples=1, **options))


def test_a_perfect_score_stays_in_the_tables_and_steers_only_if_it_is_trusted():
    found = results_of(evidence(LEAKY))
    assert one(found.suspects)["model"] == "leak"
    assert one(found.scores, target="home", metric="macro_f1", rank=1)["model"] == "leak"
    assert (found.recommended, one(found.verdict, choice="home", target="home")["status"]) == (
        "m",
        "unknown",
    )
    assert one(found.rules, metric="mcc", evaluated_on="away", rule="mean_score")["model"] == "m"
    trusted = results_of(evidence(LEAKY), trust=["leak"])
    assert (trusted.recommended, len(trusted.suspects)) == ("leak", 0)


def test_a_suspect_model_that_is_best_elsewhere_is_still_recommended():
    assert results_of(evidence(LEAKY | {"away": {"leak": 3, "m": 1, "n": 1}})).recommended == "leak"


@pytest.mark.parametrize(
    ("skills", "groups"), [({"a": 50, "b": 50, "c": 1}, 12), ({"a": 50, "b": 1, "c": 1}, 4)]
)
def test_no_error_is_not_suspect_where_most_models_make_none_or_items_are_few(skills, groups):
    found = results_of(evidence({"x": skills}, tables={"x": items("x", groups)}))
    assert (found.recommended, len(found.suspects)) == ("a", 0)
    assert "perfect" in set(found.caveats["kind"])


@pytest.mark.parametrize(("elsewhere", "named"), [(3, ["n"]), (-1, [])])
def test_one_answer_for_all_is_put_down_to_the_file_if_the_model_works_elsewhere(elsewhere, named):
    given = evidence({"home": {"n": 0, "m": 2}, "away": {"n": elsewhere, "m": 1}})
    scores = np.tile([0.1, 0.7, 0.1, 0.1], (192, 1))
    cells = [replace(given.predictions[0], scores=scores), *given.predictions[1:]]
    found = results_of(replace(given, predictions=cells))
    assert list(pick(found.suspects, kind="constant", label="b", called=192)["model"]) == named
    assert list(pick(found.reversals, metric="macro_f1")["suspect"]) == named
    assert found.recommended == "m"
