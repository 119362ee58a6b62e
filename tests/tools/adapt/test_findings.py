"""`adapt` and `apply` where an item may have several findings."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from support.finding_sites import FINDINGS, draw_findings

import rankshift
from rankshift.analysis.adapting.adapter import Adapter
from rankshift.errors import InputError
from rankshift.files import check_format

pytestmark = pytest.mark.slow
BIAS = (-2, 2, -2)


def calls(decisions):
    return pd.DataFrame({name: decisions["label"].str.contains(name) for name in FINDINGS})


@pytest.fixture(scope="module")
def site():
    site = draw_findings(skills=(2, 1.8), bias=BIAS)
    site.predictions["m0"].loc[site.predictions["m0"]["polyp"] > 0.98, "polyp"] = 1.3  # as some do
    return site


@pytest.fixture(scope="module")
def adapted(site, tmp_path_factory):
    out = tmp_path_factory.mktemp("adapted")
    home = draw_findings(skills=(2, 1.8), seed=1)
    given = {
        "home": home.predictions,
        "home_truth": home.truth,
        "good_enough": {"sensitivity": 0.3},
    }
    return rankshift.adapt(**site.keywords(answers=site.truth.head(120), out=out, **given)), out


def test_the_reported_gain_holds_on_other_patients(adapted):
    (found, out), later = adapted, draw_findings(skills=(2, 1.8), bias=BIAS, items=4000, seed=2)
    row, truth = found.gain.iloc[0], later.truth[FINDINGS]
    after = f1_score(truth, calls(rankshift.apply(out, later.predictions)), average="macro")
    before = f1_score(truth, later.predictions[found.plain][FINDINGS] >= 0.5, average="macro")
    assert row["metric"] == "macro_f1"
    assert row["low"] <= after <= row["high"]
    assert 0 < row["gain_low"] <= after - before <= row["gain_high"]
    assert found.findings.query("metric == 'f1'")["after"].mean() == pytest.approx(row["after"])
    assert list(found.acceptance["status"]) == ["met"]


def test_the_loss_at_home_is_scikit_learns(adapted):
    found, out = adapted
    home = draw_findings(skills=(2, 1.8), seed=1)
    after = f1_score(
        home.truth[FINDINGS], calls(rankshift.apply(out, home.predictions)), average="macro"
    )
    assert found.home["after"][0] == pytest.approx(after)
    assert found.home["gain"][0] < 0


def test_later_items_get_the_same_decisions_by_the_stated_thresholds(site, adapted):
    found, out = adapted
    later = {m: t[100:130][["item", *FINDINGS[::-1]]] for m, t in site.predictions.items()}
    assert list(rankshift.apply(out, later)["label"]) == list(found.decisions["label"][100:130])
    reached = found.probabilities[FINDINGS] >= np.array(found.adapter.adapter.thresholds)
    assert reached.equals(calls(found.decisions))
    with pytest.raises(InputError, match="no finding 'polyp'"):
        rankshift.apply(out, {m: table.drop(columns="polyp") for m, table in later.items()})


def test_an_earlier_release_refuses_the_adapter_and_damage_is_noticed(adapted):
    content = json.loads((adapted[1] / "adapter.json").read_text())
    with pytest.raises(InputError, match="Upgrade"):
        check_format(content["format"], 1, "adapter.json")
    whole = content["adapter"]
    assert Adapter.from_json(whole, "file") == adapted[0].adapter.adapter
    for damage in ({"parts": whole["parts"][1:]}, {"models": ["m0"]}, {"format": 1}):
        with pytest.raises(InputError, match="no whole adapter"):
            Adapter.from_json(whole | damage, "file")


def test_the_labels_that_adapted_it_are_no_test(site, adapted):
    with pytest.raises(InputError, match="adapted on"):
        rankshift.compare({"site": (site.truth, adapted[1] / "probabilities.csv")}, findings=True)


def test_a_patients_labels_never_decide_their_own_frames():
    """Each patient's findings are drawn apart from the scores, which only tell patients apart."""
    site = draw_findings(skills=(0,) * 3, items=60)
    site.truth["patient"] = np.arange(60) // 10
    for table in (site.truth, *site.predictions.values()):
        table[FINDINGS] = table[FINDINGS].to_numpy()[::10].repeat(10, axis=0)
    one = {"finding": "blood", "max_models": 1}
    first = rankshift.adapt(**site.keywords(answers=site.truth, **one))
    site.truth.loc[:9, "blood"] = 1 - site.truth.loc[:9, "blood"]
    second = rankshift.adapt(**site.keywords(answers=site.truth, **one))
    assert first.held_out[:10].equals(second.held_out[:10])
    assert len(first.adapter.adapter.models) == 1


def test_each_finding_gets_a_threshold_that_keeps_the_promise(tmp_path):
    site = draw_findings(skills=(2.5,), bias=-2, items=900)
    given = site.keywords(answers=site.lists.head(200), items=None, group=None, confidence=0.9)
    found = rankshift.adapt(**given, sensitivity=0.8, out=tmp_path)
    called = calls(rankshift.apply(tmp_path, site.predictions))
    assert list(found.threshold["finding"]) == FINDINGS
    for row in found.threshold.itertuples():
        is_positive = site.truth[row.finding] == 1
        assert 0.8 <= called[row.finding][is_positive].mean() < 1
        assert row.positives == is_positive[:200].sum()
        assert row.flagged == pytest.approx(called[row.finding].mean())
    with pytest.raises(InputError, match="takes 57 independent positives") as refusal:
        rankshift.adapt(**given, sensitivity=0.96)  # 0.96 ** 57 is just below 0.1
    named = [name in str(refusal.value) for name in FINDINGS]
    assert named == list(found.threshold["positives"] < 57) != [True] * 3


def test_a_finding_that_the_answers_lack_stays_as_it_is():
    site = draw_findings(skills=(2,), bias=-2)
    found = rankshift.adapt(**site.keywords(answers=site.truth.head(60).drop(columns="polyp")))
    assert found.probabilities["polyp"].equals(site.predictions["m0"]["polyp"])
    assert not found.probabilities["blood"].equals(site.predictions["m0"]["blood"])
    assert any("The scores leave out polyp" in text for text in found.warnings)


def test_a_blank_in_a_random_sample_is_never_guessed(site):
    answers = site.lists.head(60).replace("(no finding)", "")
    with pytest.raises(InputError, match="blank='absent'"):
        rankshift.adapt(**site.keywords(answers=answers))
    for text, flag in (("NA", "blank"), ("-1", "uncertain")):
        with pytest.raises(InputError, match=f"{flag}='absent'"):
            rankshift.adapt(**site.keywords(answers=answers.replace("", text)))
    found = rankshift.adapt(**site.keywords(answers=answers, blank="absent", finding="ulcer"))
    assert found.labels == 60
    assert set(found.findings["positives"]) == {site.truth["ulcer"][:60].sum()}
