import pytest
from support.generated_evidence import analyze, evidence, items, one, pick

from rankshift.config.analysis import Options

F1 = {"metric": "macro_f1"}


@pytest.fixture(scope="module")
def results():
    skills = {
        "away": {"m": 0.2, "n": 2, "o": 3},
        "home": {"m": 3, "n": 2, "o": 0.2},
        "last": {"m": 0.2, "n": 3, "o": 1.5},
    }
    targets = {"home": {"held_out_of": "source"}, "last": {"final": True}}
    return analyze(evidence(skills, targets=targets), Options(resamples=200))


def scores(results, target, metric="macro_f1"):
    return pick(results.scores, target=target, metric=metric).set_index("model")["value"]


@pytest.mark.slow
def test_regret_is_the_best_score_minus_the_chosen_models(results):
    row = one(
        results.selection, selected_on="home", evaluated_on="away", evaluated_metric="mcc", **F1
    )
    away = scores(results, "away", "mcc")
    assert (row["model"], row["rank"], row["optimistic"]) == ("m", 3, False)
    assert row["regret"] == pytest.approx(away["o"] - away["m"])
    assert 0 < row["low"] < row["regret"] < row["high"]


@pytest.mark.slow
def test_final_targets_never_select_and_held_out_data_leads(results):
    assert set(results.selection["selected_on"]) == {"away", "home"}
    assert not pick(results.rules, optimistic=False)["selected_on"].str.contains("last").any()
    assert results.selected_on == "home"


def test_rules_see_only_the_other_targets(results):
    last = pick(results.rules, evaluated_on="last", **F1).set_index("rule")
    assert last["model"].to_dict() == {
        "source_best": "m",
        "mean_score": "n",
        "mean_rank": "m | n | o",
        "worst_regret": "n",
        "oracle": "n",
        "random": "",
    }
    values = scores(results, "last")
    assert last["regret"]["random"] == pytest.approx(values.max() - values.mean())
    assert one(results.rules, evaluated_on="away", rule="mean_score", **F1)["model"] == "m"
    assert one(results.rules, evaluated_on="home", rule="source_best", **F1)["optimistic"]


@pytest.mark.slow
def test_tied_winners_share_one_row():
    skills = {"x": {"m": 50, "n": 50, "o": 1}, "y": {"m": 0, "n": 1.5, "o": 3}}
    results = analyze(evidence(skills), Options(resamples=20))
    row = one(
        results.selection, selected_on="x", evaluated_on="y", evaluated_metric="macro_f1", **F1
    )
    y = scores(results, "y")
    assert (row["model"], row["tied"], row["rank"]) == ("m | n", 2, 2.5)
    assert row["regret"] == pytest.approx(y["o"] - (y["m"] + y["n"]) / 2)


def test_labelling_more_groups_lowers_the_regret(results):
    budget = pick(results.budget, target="home", **F1)
    assert budget["groups"].tolist() == [1, 2, 4, 6]
    assert budget["regret"].iloc[-1] < budget["regret"].iloc[0] < budget["random"].iloc[0]
    home = scores(results, "home")
    assert budget["gain"].iloc[-1] == pytest.approx(home.max() - home.mean(), abs=0.01)


@pytest.mark.slow
def test_labels_gain_nothing_where_the_models_are_equal_though_the_regret_rises():
    tables = {"x": items("x", groups=256, size=4)}
    given = evidence({"x": dict.fromkeys("abcdefgh", 1)}, tables=tables)
    budget = pick(analyze(given, Options(resamples=1)).budget, **F1)
    assert budget["regret"].min() > 0.01 > budget["gain"].abs().max()


def test_the_regret_of_a_winner_on_its_own_target_is_not_surely_zero():
    results = analyze(evidence({"x": dict.fromkeys("mno", 1)}), Options(resamples=20))
    row = one(results.selection, evaluated_metric="macro_f1", **F1)
    assert row["regret"] == 0 < row["high"] == pytest.approx(results.verdict["behind_high"][0])


@pytest.mark.slow
def test_a_model_that_a_target_lacks_is_no_candidate_for_it():
    results = analyze(
        evidence({"x": {"m": 3, "n": 2, "o": 0}, "y": {"n": 1, "o": 3}}), Options(resamples=20)
    )
    row = one(
        results.selection, selected_on="x", evaluated_on="y", evaluated_metric="macro_f1", **F1
    )
    assert (row["model"], row["rank"], row["models"]) == ("n", 2, 2)
    assert "no scores for m" in one(results.caveats, kind="not_scored")["text"]
