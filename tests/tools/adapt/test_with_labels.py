import shlex
import subprocess
import sys
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import cohen_kappa_score, f1_score, matthews_corrcoef, recall_score
from support.adapted_sites import keywords, shifted_site
from support.unlabelled_sites import CLASSES, draw_site, scores_table

import rankshift
from rankshift.cli.main import main

pytestmark = pytest.mark.slow


def macro_f1(truth, decisions):
    return f1_score(truth, decisions, average="macro")


def top_classes(table):
    return table.drop(columns="item").idxmax(axis=1)


def run(line, status=0):
    done = CliRunner().invoke(main, shlex.split(line)[1:], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    site, home = shifted_site(patients=100), shifted_site(bias=(0, 0, 0), items=200, seed=1)
    out = tmp_path_factory.mktemp("adapted")
    at_home = {"home": home.predictions, "home_truth": home.truth}
    required = {"macro_f1": 0.5, "mcc": 0.99}
    given = keywords(site) | at_home | {"no_figures": False}
    return site, home, out, rankshift.adapt(**given, good_enough=required, out=out)


def test_the_gain_is_real_and_its_interval_covers_it(adapted):
    site, _, out, found = adapted
    truth, row = site.truth["label"][100:], found.gain.iloc[0]
    after = macro_f1(truth, pd.read_csv(out / "decisions.csv")["label"][100:])
    before = max(macro_f1(truth, top_classes(own)[100:]) for own in site.predictions.values())
    assert after > before + 0.15
    assert row["low"] < after < row["high"]
    assert row["gain_low"] > 0
    assert row["gain"] == pytest.approx(after - before, abs=0.15)
    assert found.answer()[1].startswith(f"Adapting raises macro F1 from {row['before']:.3f}")


def test_the_loss_at_home_equals_scikit_learns(adapted):
    _, home, out, found = adapted
    calls = (
        top_classes(home.predictions[found.plain]),
        rankshift.apply(out, home.predictions)["label"],
    )
    expected = [macro_f1(home.truth["label"], own) for own in calls]
    assert found.home.iloc[0][["before", "after"]].tolist() == pytest.approx(expected)


def test_each_findings_figures_are_of_the_held_out_decisions(adapted):
    site, _, _, found = adapted
    rows = found.classes.query("metric == 'sensitivity' and when == 'after'")
    recalls = recall_score(site.truth["label"][:100], found.held_out["label"][:100], average=None)
    assert rows["value"].tolist() == pytest.approx(recalls)
    assert found.models["max_models"].tolist() == [1, 2, 3]
    assert found.more_labels["margin"].is_monotonic_decreasing


def test_requirements_are_judged_and_open_the_answer(adapted):
    found = adapted[-1]
    assert found.acceptance["status"].tolist() == ["met", "unknown"]
    assert found.answer()[0].startswith("The adapted model is not yet shown to be good enough")


def test_compare_refuses_the_labels_that_adapted_a_model(adapted):
    site, _, out, found = adapted
    for name in ("decisions", "probabilities"):
        with pytest.raises(rankshift.InputError, match="no test of it"):
            rankshift.compare({"a": (site.truth, out / f"{name}.csv")})
    untouched = ~found.decisions["adapted_on"]
    for name, rows in (("decisions", untouched), ("held_out", slice(None))):
        scores = rankshift.compare(
            {"a": (site.truth[rows], out / f"{name}.csv")}, resamples=2
        ).scores
        expected = macro_f1(site.truth["label"][rows], getattr(found, name)["label"][rows])
        assert scores.query("metric == 'macro_f1'")["value"].tolist() == pytest.approx([expected])


def test_with_every_label_the_scores_are_scikit_learns_of_the_held_out_decisions():
    site = shifted_site(skills=(2,), items=150)
    given = keywords(site) | {"answers": site.truth, "items": None}  # which name the patients
    found = rankshift.adapt(**given, metric="quadratic_kappa", order=CLASSES)
    scorers = [lambda *both: cohen_kappa_score(*both, weights="quadratic"), macro_f1]
    for when, calls in (
        ("before", top_classes(site.predictions["m0"])),
        ("after", found.held_out["label"]),
    ):
        expected = [score(site.truth["label"], calls) for score in (*scorers, matthews_corrcoef)]
        assert found.gain[when][:3].tolist() == pytest.approx(expected)
    assert found.groups == site.truth["patient"].nunique()
    assert found.more_labels.empty


def test_a_patients_labels_never_reach_the_decisions_for_that_patient(monkeypatch):
    def by_number(answers, groups, *_):
        """The real folds follow the labels, and would move with them."""
        return np.searchsorted(np.unique(groups[answers.rows]), groups) % 3

    monkeypatch.setattr("rankshift.analysis.adapting.cross_fitting.patient_folds", by_number)
    site = shifted_site(skills=(2, 1), bias=(3, 0, 0), items=300, patients=9)
    first = rankshift.adapt(**keywords(site))
    own = site.truth["patient"] == "p0"
    site.truth.loc[own, "label"] = "ulcer"
    changed = rankshift.adapt(**keywords(site)).held_out["label"] != first.held_out["label"]
    assert changed.any()
    assert not changed[own].any()


def test_the_best_of_many_guessers_is_not_taken_for_a_good_model():
    site = draw_site(skills=[0] * 30, items=400, patients=100, classes=("a", "b"))
    answers = site.truth[:40]
    luckiest = max(
        matthews_corrcoef(answers["label"], top_classes(own)[:40])
        for own in site.predictions.values()
    )
    row = rankshift.adapt(**keywords(site, 40), metric="mcc").gain.iloc[0]
    assert row["low"] < 0 < row["high"]
    assert max(row["before"], row["after"]) < luckiest - 0.15


def test_where_adapting_does_not_help_the_plain_model_stays():
    site = draw_site(skills=(1, 7), items=300)
    found = rankshift.adapt(**keywords(site))
    assert found.answer()[0].startswith("Adapting doesn't help here, so keep m1")
    assert found.decisions["label"].tolist() == top_classes(site.predictions["m1"]).tolist()
    assert (found.gain["gain"] == 0).all()


def test_bare_labels_are_pooled_and_a_finding_without_answers_is_still_called():
    site = draw_site(skills=(2.5,) * 5, items=400)
    labels = {
        name: t[["item"]].assign(label=top_classes(t)) for name, t in site.predictions.items()
    }
    answers = site.truth[["item", "label"]].query("label != 'ulcer'").head(40)
    found = rankshift.adapt(labels, answers=answers, max_models=4)
    assert 1 < len(found.adapter.adapter.models) <= 4 or found.model == found.plain
    assert recall_score(site.truth["label"], found.decisions["label"], average=None)[2] > 0.2
    assert {"unseen_classes", "no_groups"} <= set(found.caveats["kind"])


def test_a_request_of_choose_is_taken_as_it_is_and_the_next_steps_run(tmp_path):
    site = shifted_site(skills=(2, 1), items=200)
    site.write(tmp_path)
    with chdir(tmp_path):
        asking = "--items items.csv --group patient --ask 40 --no-figures --out c"
        run(f"rankshift choose predictions {asking}")
        site.answers("c/to_label.csv").to_csv("c/answers.csv", index=False)
        line = "rankshift adapt predictions --answers c/answers.csv --no-figures --out a"
        assert "--request c" in run(line, 2)
        run(f"{line} --request c --good-enough mcc=0.99 --exit-code", 3)
        asked = pd.read_csv("c/asked.csv").merge(site.truth[["item", "label"]], on="item")
        rows = asked.merge(pd.read_csv("a/held_out.csv")).query("label_y == 'normal'")
        found = pd.read_csv("a/classes.csv").query("label == 'normal' and when == 'after'")
        weighted = np.average(rows["label"] == "normal", weights=1 / rows["probability"])
        assert found["value"].iloc[0] == pytest.approx(weighted)
        assert "patients" in (tmp_path / "a/report.html").read_text()  # from the request
        for command in pd.read_csv("a/next_steps.csv")["command"]:
            run(command)
        assert len(pd.read_csv("c/to_label.csv")) == 80
        scores_table(site.truth["item"], np.full((200, 3), 1 / 3)).to_csv(
            "predictions/m1.csv", index=False
        )
        assert "m1 have changed" in run(f"{line} --request c", 2)


def test_the_tools_import_no_torch_mlflow_or_dvc():
    code = "import sys, rankshift; rankshift.adapt, rankshift.apply; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "rankshift.tools.apply.tool" in loaded
    assert not {"torch", "mlflow", "dvc"} & set(loaded)
