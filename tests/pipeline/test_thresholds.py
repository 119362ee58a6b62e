import json

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support.shipped_models import SITE_B, onnx_outputs
from support.short_pages import ALL_VIEWS
from support.studies import Study, trained_cells, warm_environment

import rankshift
from rankshift.errors import InputError
from rankshift.pipeline.commands.finalize.shipping import finalize
from rankshift.pipeline.commands.predict import predict_folder
from rankshift.tracking import registry
from rankshift.tracking.connection import connect

ITEM, GROUP = "positive-vs-rest", "positive-vs-rest-group"
QUESTION = {"negative": "normal", "sensitivity": 0.9, "per_group": "max", "metric": "specificity"}


@pytest.fixture(scope="module")
def asked(made_once, kinds_finished):
    """The finished study of every kind of model is asked "lesion or not", and ships one."""

    def build(folder):
        study = kinds_finished.copy(folder)
        with study.editing() as params:
            params["analysis"] |= QUESTION
        with pytest.raises(InputError, match=r"no threshold for stock/fold-0.*\n  Run the study"):
            finalize(study.workspace, "stock", study / "final")
        output = study.dvc("repro", env=warm_environment(**{ALL_VIEWS: "1"}))
        (study / "output").write_text(output.text)
        study.rankshift("finalize", "stock", "--out", "final")

    return Study(made_once("asked", build))


def threshold_of(study, model, space=ITEM):
    rows = rankshift.load_results(study.folder).thresholds
    return rows.query(f"model == '{model}' and space == '{space}' and fold in ('0', '')").iloc[0]


def predicted(study, model, out):
    predict_folder(study.folder, str(model), study / "data/site-b", out)
    return pd.read_csv(out).set_index("item")


@pytest.mark.slow
def test_thresholds_are_set_on_each_cells_validation_items_without_training_again(asked):
    assert trained_cells((asked / "output").read_text()) == []
    (cell,) = (c for c in asked.plan().cells if c.title == "stock/fold-0_seed-0")
    stored = pd.read_parquet(asked / "predictions" / cell.title / "(validation).parquet")
    assert set(stored["item"]).isdisjoint(cell.data.train.frame["item"])
    truth = pd.read_csv(asked / "data/site-a/labels.csv").set_index("file").loc[stored["item"]]
    scores = stored.drop(columns="item").to_numpy()
    table = truth.assign(
        ill=truth["finding"] != "normal", risk=1 - stored["normal"].to_numpy() / scores.sum(axis=1)
    )
    by_patient = table.groupby("patient")[["ill", "risk"]].max()
    for space, rows in ((ITEM, table), (GROUP, by_patient)):
        risks = rows["risk"][rows["ill"]]
        highest = max(risk for risk in risks if (risks >= risk).mean() >= 0.9)
        found = threshold_of(asked, "stock", space)
        assert (found["set_on"], found["threshold"]) == ("(validation)", pytest.approx(highest))
    assert threshold_of(asked, "colleague")["set_on"] == "site-a"


@pytest.mark.slow
def test_runs_aliases_and_dvc_show_the_yes_or_no_metrics(asked):
    client, results = asked.client(), rankshift.load_results(asked.folder)
    version = client.get_model_version_by_alias("demo", "best-site-b-auroc")
    logged = client.get_run(version.run_id).data.metrics
    assert logged[f"site-b/{ITEM}/auroc"] == float(version.tags["score.best-site-b-auroc"])
    (version,) = client.search_model_versions("tags.model = 'stock' and tags.fold = '0'")
    logged = client.get_run(version.run_id).data.metrics
    assert logged[f"threshold/{GROUP}"] == threshold_of(asked, "stock", GROUP)["threshold"]
    assert f"site-b/{GROUP}/sensitivity" in logged
    short = set(results.promises.query(f"space == '{ITEM}' and falls_short")["model"])
    aliases = asked.table("aliases").query(f"metric == 'specificity' and space == '{ITEM}'")
    assert len(aliases) and short.isdisjoint(aliases["model"])
    assert "specificity" in json.loads((asked / "metrics.json").read_text())


@pytest.mark.slow
def test_predict_and_mlflow_give_the_decisions_of_the_report(asked, tmp_path, monkeypatch):
    (version,) = asked.client().search_model_versions("tags.model = 'stock' and tags.fold = '0'")
    table = predicted(asked, f"models:/demo/{version.version}", tmp_path / "a.csv")
    folder = predicted(asked, asked / "checkpoints/stock/fold-0_seed-0", tmp_path / "b.csv")
    pd.testing.assert_frame_equal(table, folder)
    assert set(table["threshold"]) == {threshold_of(asked, "stock")["threshold"]}
    truth = pd.read_csv(asked / "data/site-b/labels.csv").set_index("file")["finding"]
    truth = truth[table.index].replace(SITE_B)
    tn, fp, fn, tp = metrics.confusion_matrix(
        truth != "normal", table["decision"] == "positive"
    ).flat
    row = asked.table("two_by_two").query("model == 'stock' and fold == 0 and target == 'site-b'")
    assert row.query(f"space == '{ITEM}'")[["tp", "fp", "fn", "tn"]].values.tolist() == [
        [tp, fp, fn, tn]
    ]

    monkeypatch.setenv("MLFLOW_TRACKING_URI", asked.client().tracking_uri)
    served = mlflow.pyfunc.load_model(f"models:/demo/{version.version}")
    files = [(asked / "data/site-b" / item).read_bytes() for item in table.index]
    images = pd.DataFrame({"image": files}, table.index)
    pd.testing.assert_frame_equal(
        served.predict(images, {"decide": True}), table, check_dtype=False
    )
    assert list(served.predict(images[:1])) == list(table)[:-3]

    given = {"b": (truth.reset_index(), {"stock": tmp_path / "a.csv"})}
    compared = rankshift.compare(given, label_column="finding", negative="normal", resamples=20)
    auroc = metrics.roc_auc_score(truth != "normal", table["positive_score"])
    assert compared.scores.query("metric == 'auroc'")["value"].item() == pytest.approx(auroc)


@pytest.mark.slow
def test_the_final_model_carries_the_median_threshold_into_predict_onnx_and_its_card(
    asked, tmp_path
):
    thresholds = asked.table("thresholds").query(f"model == 'stock' and space == '{ITEM}'")
    table = predicted(asked, "models:/demo@final", tmp_path / "a.csv")
    assert table["threshold"].iloc[0] == pytest.approx(thresholds["threshold"].median())
    pd.testing.assert_frame_equal(table, predicted(asked, asked / "final", tmp_path / "b.csv"))
    images = [asked / "data/site-b" / item for item in table.index]
    (_, score, decision), _ = onnx_outputs(asked / "final/model.onnx", images)
    assert np.abs(score - table["positive_score"]).max() < 1e-4
    assert (decision == (score >= table["threshold"])).all()

    truth = pd.read_csv(asked / "data/site-b/labels.csv").set_index("file")["finding"]
    reached = (table["decision"][truth[table.index] != "healthy"] == "positive").mean()
    scores = pd.read_csv(asked / "final/scores.csv").set_index(["target", "space", "metric"])
    assert scores.at[("site-b", ITEM, "sensitivity"), "value"] == pytest.approx(reached)
    card = (asked / "final/model_card.md").read_text()
    assert f"at least {float(table['threshold'].iloc[0])!r}" in card


@pytest.mark.slow
def test_a_version_of_release_0_2_keeps_its_rule_and_a_withdrawn_rule_decides_nothing(
    asked, tmp_path, monkeypatch
):
    study = asked.copy(tmp_path / "study")
    uri = study.client().tracking_uri
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with connect(uri, "demo") as store:
        versions = registry.study_versions(store).values()
        version = next(v for v in versions if v.tags.get("final") == "true")
        stored = store.local_folder(version.artifacts) / "model/decision.json"
        stored.rename(stored.with_name("decision-abc.json"))
        registry.tag_version(store, version, "rankshift.decision", "decision-abc.json")
        assert "decision" in predicted(study, "models:/demo@final", tmp_path / "a.csv")
        stored.with_name("decision-abc.json").rename(stored)
        registry.set_decision(store, version, None)
    assert "decision" not in predicted(study, "models:/demo@final", tmp_path / "b.csv")
    with pytest.raises(InputError, match="no threshold to decide by"):
        model = mlflow.pyfunc.load_model("models:/demo@final")
        model.predict(pd.DataFrame({"image": [b""]}), {"decide": True})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"positive": "ulcre"}, "`positive`: there is no class 'ulcre'\n  Did you mean 'ulcer'"),
        ({"metric": "auroc"}, "Name them with `positive`"),
        (QUESTION | {"threshold": 0.3}, "`sensitivity` and `threshold` each set"),
        (QUESTION | {"threshold_from": "site-c"}, "site-c is a final target"),
        ({"metric": "quadratic_kappa"}, "List every grade with `order`"),
        ({"order": ["normal", "Normal"]}, "`order` repeats"),
        ({"pair": ["one", "tow"]}, "Did you mean 'two'"),
    ],
)
def test_plan_refuses_a_question_that_cannot_be_answered(draft, settings, words):
    with draft.editing() as params:
        params["analysis"] |= settings
        params["targets"]["site-c"]["final"] = True
    with pytest.raises(InputError, match=f"(?s)params.yaml.*{words}"):
        draft.plan()
