import json

import mlflow
import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import save_file
from sklearn import metrics
from support.findings_study import AT_SOUTH, FINDINGS, true_marks, write_findings_study
from support.flows import assert_study_adds_up
from support.shipped_models import onnx_outputs
from support.studies import Study, init
from support.training_jobs import media_of, plain_inputs, sensitive

import rankshift
from rankshift.errors import InputError
from rankshift.pipeline.commands.predict import predict_folder
from rankshift.pipeline.commands.tune import tune_model
from rankshift.pipeline.stages.report_context import study_context
from rankshift.pipeline.store import CellStore
from rankshift.tracking.connection import create_database

CELL = "tuned/fold-0_seed-0"


def outside_network():
    torch.manual_seed(0)
    return sensitive(timm.create_model("test_resnet", num_classes=3))


@pytest.fixture(scope="module")
def ranked(made_once):
    """It has run with every kind of image model, and has shipped one."""

    def build(folder):
        study = init(folder, "--preset", "own-data")
        write_findings_study(folder)
        create_database(folder / "mlruns/mlflow.db")
        save_file(outside_network().state_dict(), folder / "theirs.safetensors")
        truth = true_marks(folder, "south").rename(columns=AT_SOUTH)
        noise = np.random.default_rng(0).random(truth.shape)
        (0.3 * truth + 0.7 * noise).iloc[::-1, ::-1].to_csv(folder / "vendor.csv")
        with study.editing() as params:
            params["models"]["theirs"] = {
                **{"backbone": "test_resnet", "size": 16, "trained": "theirs.safetensors"},
                **{"classes": FINDINGS[::-1], "resize": "bilinear"},
                **{"mean": [0, 0, 0], "std": [1, 1, 1]},
            }
            params["models"]["vendor"] = {"predictions": {"south": "vendor.csv"}}
        study.rankshift("run")
        study.rankshift("finalize", "tuned", "--out", "final")

    return Study(made_once("findings", build))


@pytest.fixture
def unrun(tmp_path):
    write_findings_study(tmp_path)
    return Study(tmp_path)


def stored(study, cell, part):
    return pd.read_parquet(study / "predictions" / cell / f"{part}.parquet").set_index("item")


def macro(metric, truth, scores):
    pairs = [(truth.loc[scores.index, name].dropna(), scores[name]) for name in FINDINGS]
    return np.mean([metric(marks, values[marks.index]) for marks, values in pairs])


def thresholds_of(study, model):
    rows = rankshift.load_results(study.folder).thresholds.query("model == @model")
    return rows.query("space == 'findings'").pivot(index="fold", columns="finding")["threshold"]


def predicted(study, model, out):
    predict_folder(study.folder, str(model), study / "data/south", out)
    return pd.read_csv(out, index_col="item").rename(index="south/{}".format)


def calls(table):
    return pd.DataFrame({name: table["decision"].str.contains(name) for name in FINDINGS})


@pytest.mark.slow
@pytest.mark.parametrize("model", ["tuned", "probe"])
def test_scores_are_scikit_learns_over_the_scored_marks(ranked, model):
    scores = ranked.table("scores").query("space == 'findings' and model == @model")
    found = scores.set_index(["target", "metric"])["value"]
    for site, part in (("north", "north.{}"), ("south", "south")):
        truth = true_marks(ranked.folder, site)
        folds = [stored(ranked, f"{model}/fold-{k}_seed-0", part.format(k)) for k in "01"]
        for name, metric in (
            ("mauroc", metrics.roc_auc_score),
            ("mean_average_precision", metrics.average_precision_score),
        ):
            expected = np.mean([macro(metric, truth, fold) for fold in folds])
            assert found[site, name] == pytest.approx(expected)
    assert rankshift.load_results(ranked.folder).metric == "mauroc"
    assert model == "tuned" or found["south", "mauroc"] > 0.7


@pytest.mark.slow
def test_outside_models_and_ensembles_score_each_finding_by_itself(ranked):
    theirs = stored(ranked, "theirs/trained", "south")
    images = plain_inputs(media_of([ranked / "data" / item for item in theirs.index]), [])
    expected = outside_network()(images).sigmoid().detach().numpy()
    assert np.abs(theirs[FINDINGS[::-1]] - expected).max().max() < 1e-5

    cells = [f"{model}/fold-{k}_seed-0" for model in ("tuned", "probe") for k in "01"]
    mean = sum(stored(ranked, cell, "south") for cell in cells) / 4
    pd.testing.assert_frame_equal(stored(ranked, "both/ensemble", "south"), mean)

    vendor = pd.read_csv(ranked / "vendor.csv", index_col="file")
    vendor = vendor.rename(columns={theirs: ours for ours, theirs in AT_SOUTH.items()})
    row = ranked.table("scores").query("model == 'vendor' and metric == 'mauroc'").iloc[0]
    truth = true_marks(ranked.folder, "south")
    assert row["value"] == pytest.approx(macro(metrics.roc_auc_score, truth, vendor))


@pytest.mark.slow
def test_each_findings_threshold_is_set_on_the_cells_validation_items(ranked):
    scores, truth = stored(ranked, CELL, "(validation)"), true_marks(ranked.folder, "north")
    for finding, threshold in thresholds_of(ranked, "tuned").loc["0"].items():
        positive = scores[finding][truth.loc[scores.index, finding] == 1]
        assert threshold == pytest.approx(max(s for s in positive if (positive >= s).mean() >= 0.9))


@pytest.mark.slow
def test_predict_and_mlflow_decide_as_the_report_does(ranked, tmp_path, monkeypatch):
    (version,) = ranked.client().search_model_versions("tags.model = 'tuned' and tags.fold = '0'")
    table = predicted(ranked, f"models:/marks/{version.version}", tmp_path / "a.csv")
    from_folder = predicted(ranked, ranked / "checkpoints" / CELL, tmp_path / "b.csv")
    pd.testing.assert_frame_equal(table, from_folder)
    f1 = macro(metrics.f1_score, true_marks(ranked.folder, "south"), calls(table))
    cells = ranked.table("cells").query("model == 'tuned' and fold == 0 and target == 'south'")
    assert cells.query("metric == 'macro_f1'")["value"].item() == pytest.approx(f1)
    logged = ranked.client().get_run(version.run_id).data.metrics
    assert logged["south/findings/macro_f1"] == pytest.approx(f1)
    assert logged["threshold/findings/ulcer"] == thresholds_of(ranked, "tuned").at["0", "ulcer"]

    monkeypatch.setenv("MLFLOW_TRACKING_URI", ranked.client().tracking_uri)
    served = mlflow.pyfunc.load_model(f"models:/marks/{version.version}")
    files = [(ranked / "data" / item).read_bytes() for item in table.index]
    answer = served.predict(pd.DataFrame({"image": files}, table.index), {"decide": True})
    pd.testing.assert_frame_equal(answer, table, check_dtype=False)


@pytest.mark.slow
def test_the_final_model_decides_by_median_thresholds_in_predict_onnx_and_its_card(
    ranked, tmp_path
):
    table = predicted(ranked, "models:/marks@final", tmp_path / "a.csv")
    medians = thresholds_of(ranked, "tuned").median()
    assert (calls(table) == (table[FINDINGS] >= medians[FINDINGS])).all().all()
    images = [ranked / "data" / item for item in table.index]
    (scores, decisions), findings = onnx_outputs(ranked / "final/model.onnx", images)
    assert np.abs(scores - table[findings]).max().max() < 1e-4
    assert (decisions == (scores >= medians[findings].to_numpy())).all()

    truth = true_marks(ranked.folder, "south")
    shipped = pd.read_csv(ranked / "final/scores.csv").set_index("metric")["value"]
    assert shipped["macro_f1"] == pytest.approx(macro(metrics.f1_score, truth, calls(table)))
    card = (ranked / "final/model_card.md").read_text()
    sensitivity = metrics.recall_score(truth["ulcer"], calls(table)["ulcer"])
    (row,) = (line for line in card.splitlines() if "south" in line and "| ulcer" in line)
    assert f"{sensitivity:.3f}" in row and "softmax" not in card


@pytest.mark.slow
def test_python_gives_each_findings_truth_and_score(ranked):
    rows = rankshift.load_results(ranked.folder).predictions("north").query("model == 'probe'")
    truth = true_marks(ranked.folder, "north").loc[rows["item"], "ulcer"]
    np.testing.assert_array_equal(rows["truth_ulcer"], truth)
    fold = rows.query("fold == '0'").set_index("item")["p_blood"]
    assert fold.to_dict() == stored(ranked, "probe/fold-0_seed-0", "north.0")["blood"].to_dict()


@pytest.mark.slow
def test_the_report_shows_frames_of_each_finding(ranked):
    results, truth = rankshift.load_results(ranked.folder), true_marks(ranked.folder, "south")
    frames = study_context(ranked.plan(), ranked.workspace, results, {}).frames["south"]
    assert list(frames) == FINDINGS
    for finding, files in frames.items():
        assert [truth.at[f"south/{file.name}", finding] for file in files] == [1] * 4


@pytest.mark.slow
def test_every_file_of_findings_has_a_version_that_earlier_releases_refuse(ranked):
    import pyarrow.parquet as pq
    from safetensors import safe_open

    def of_parquet(name):
        return json.loads(pq.read_schema(ranked / name).metadata[b"rankshift"])["format"]

    with safe_open(ranked / "final/checkpoint.safetensors", "np") as checkpoint:
        assert json.loads(checkpoint.metadata()["rankshift"])["format"] > 3
    assert of_parquet(f"predictions/{CELL}/south.parquet") > 2
    assert of_parquet("manifests/north.parquet") > 1
    documents = list(ranked.folder.glob("mlruns/artifacts/**/scoring/*.json"))
    for file in (ranked / "final/decision.json", ranked / "reports/decisions.json", documents[0]):
        assert json.loads(file.read_text())["format"] > 1


@pytest.mark.slow
def test_tuning_keeps_the_trial_with_the_best_metric_of_findings(unrun):
    with unrun.editing() as params:
        space = {"finding_balance": {"low": 0, "high": 1}}
        params["tuning"] = {"space": space, "trials": 2, "metric": "mean_average_precision"}
    file = tune_model(unrun.workspace, "tuned", ["0"], "local", None)
    best = max(unrun.runs("trial"), key=lambda run: run.data.metrics["objective"])
    assert best.data.params["finding_balance"] in file.read_text()
    curve = unrun.client().get_metric_history(best.info.run_id, "val_mean_average_precision")
    assert best.data.metrics["objective"] == max(point.value for point in curve)


@pytest.mark.slow
def test_a_single_finding_has_one_output(unrun):
    with unrun.editing() as params:
        params["datasets"]["north"]["findings"] = "blood"
    store = CellStore(unrun.workspace)
    for cell in (cell for cell in unrun.plan().cells if cell.fold == "0"):
        cell.fit(store, store.checkpoint(cell.fingerprint), lambda _: None)
        scored = cell.predict(store, cell.parts[-1])
        assert scored.classes == ("blood",) and 0 < scored.scores.min() < scored.scores.max() <= 1


@pytest.mark.slow
def test_only_a_change_of_training_marks_trains_again(unrun):
    def fingerprints():
        return [cell.fingerprint for cell in unrun.plan().cells]

    before, table = fingerprints(), pd.read_csv(unrun / "data/north.csv")
    table.iloc[::-1, ::-1].to_csv(unrun / "data/north.csv", index=False)
    with unrun.editing() as params:
        params["datasets"]["north"]["findings"].reverse()
    assert fingerprints() == before
    with unrun.editing() as params:
        params["datasets"]["north"]["uncertain"] = "absent"
    assert set(fingerprints()).isdisjoint(before)


@pytest.mark.slow
def test_pooled_sites_train_in_a_space_and_leave_unscored_what_a_site_lacks(unrun):
    with unrun.editing() as params:
        params["datasets"]["north"]["findings"] = ["blood", "ulcer"]
        params["sources"]["home"] |= {"dataset": ["north", "south"], "space": "lesions"}
        params["targets"] = {"both": {"source": "home"}}
    train = unrun.plan().cells[0].data.train
    sites = [true_marks(unrun.folder, "north").assign(bubbles=np.nan)]
    truth = pd.concat([*sites, true_marks(unrun.folder, "south")])
    expected = truth.loc[train.frame["item"].str.partition("/")[2]]
    np.testing.assert_array_equal(train.examples.targets(FINDINGS), expected[FINDINGS])


def vendor_without_ulcers(params):
    params["models"]["vendor"] = {"predictions": {"south": "vendor.csv"}}
    params["analysis"]["finding"] = "ulcer"


def one_class_each(params):
    params["datasets"]["south"] = {"format": "table", "path": "data/south.csv", "label": "seen"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (vendor_without_ulcers, "vendor on south scores no 'ulcer'"),
        (
            one_class_each,
            r"datasets.south: it has one class per item.*\n  Give it `findings: true`",
        ),
        (lambda p: p["datasets"]["north"].pop("blank"), r"row \d+: column 'bubbles' is empty"),
        (lambda p: p["datasets"]["north"].pop("uncertain"), r"`uncertain: \"unscored\"`"),
        (lambda p: p["recipes"]["fast"].update(monitor="mcc"), "findings has no metric mcc"),
        (lambda p: p["analysis"].update(metric="mcc"), "findings have no metric mcc"),
        (lambda p: p["analysis"].update(class_mix="south"), "`class_mix` doesn't apply"),
        (lambda p: p["analysis"].update(finding="polyp"), "no truth has 'polyp'"),
        (lambda p: p["label_spaces"]["lesions"]["classes"].pop("bubbles"), "neither mapped nor"),
        (lambda p: p["sources"]["home"].update(where={"label": "(no finding)"}), "both present"),
    ],
)
def test_what_cannot_apply_to_findings_is_refused_by_the_plan(unrun, change, message):
    (0.1 + true_marks(unrun.folder, "south")[["blood"]] / 2).to_csv(unrun / "vendor.csv")
    with unrun.editing() as params:
        change(params)
    with pytest.raises(InputError, match=message):
        unrun.plan()


@pytest.mark.slow
def test_a_checkpoint_is_never_read_with_the_other_kind_of_output(ranked, unrun, tiny):
    of_classes = tiny / "checkpoints/one/fold-0_seed-0/checkpoint.safetensors"
    for study, file, message in (
        (unrun, of_classes, "gives one class per image, and the study has `findings`"),
        (tiny, ranked / "final/checkpoint.safetensors", "scores several findings, and the study"),
    ):
        with study.editing() as params:
            params["models"]["other"] = {"backbone": "test_resnet", "trained": str(file)}
        with pytest.raises(InputError, match=message):
            study.plan()


def test_the_table_of_sites_counts_each_finding_under_one_name(ranked):
    assert_study_adds_up(ranked)
    table = ranked.table("characteristics").query("kind == 'label'")
    south = table.query("name == 'south'").set_index("value")["items"]
    assert south.to_dict() == true_marks(ranked.folder, "south").sum().to_dict()
    assert set(table.query("role == 'training'")["value"]) == set(FINDINGS)
