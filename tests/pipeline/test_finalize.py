import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support.shipped_models import SITE_B, run_onnx
from support.studies import Study

import rankshift
from rankshift.config.analysis import Options
from rankshift.errors import InputError
from rankshift.pipeline.commands.clean import find_leftovers
from rankshift.pipeline.commands.collect import analyze_versions
from rankshift.pipeline.commands.finalize.shipping import finalize
from rankshift.pipeline.commands.predict import predict_folder
from rankshift.training.checkpoints.checkpoint import read_card

pytestmark = pytest.mark.slow

COPY = "frames/copy.png"


@pytest.fixture(scope="module")
def finalized(made_once, kinds_finished):
    """`stock` is finalized, after site B has got a copy of a frame of site A. All but two
    of the frames of `copies` are such copies."""

    def build(folder):
        study = kinds_finished.copy(folder)
        shutil.copy(study / "data/site-a/frames/a01_000.png", study / "data/site-b" / COPY)
        table = pd.read_csv(study / "data/site-b/labels.csv")
        copy = table.head(1).assign(file=COPY, patient="b99")
        copy.to_csv(study / "data/site-b/labels.csv", mode="a", header=False, index=False)
        shutil.copytree(study / "data/site-a", study / "data/copies")
        for frame in sorted((study / "data/site-c").rglob("*.png"))[:2]:
            shutil.copy(frame, study / "data/copies/frames" / f"new-{frame.name}")
            table = pd.read_csv(study / "data/copies/labels.csv")
            new = table.head(1).assign(file=f"frames/new-{frame.name}", patient="new")
            pd.concat([table, new]).to_csv(study / "data/copies/labels.csv", index=False)
        with study.editing() as params:
            params["datasets"]["copies"] = params["datasets"]["site-a"] | {
                "path": "data/copies/labels.csv"
            }
            params["targets"]["copies"] = {"dataset": "copies"}
            params["models"] = {"stock": params["models"]["stock"] | {"title": "<b>*[x](y)"}}
            params["analysis"]["class_mix"] = "site-a"  # on which it gets no score
            params["analysis"]["good_enough"] = {"mcc": 0.999}
        study.rankshift("finalize", "stock", "--out", "final")
        study.rankshift("predict", "models:/demo@final", "data/site-b", "--out", "b.csv")

    return Study(made_once("finalized", build))


def test_it_trains_on_all_of_the_source_for_the_median_of_the_kept_epochs(finalized):
    records = finalized.folder.glob("checkpoints/stock/*/training.json")
    kept = [json.loads(file.read_text())["outcome"]["kept_epoch"] for file in records]
    card = read_card(finalized / "final/checkpoint.safetensors")
    counts = pd.read_csv(finalized / "data/site-a/labels.csv")["finding"].value_counts()
    assert dict(zip(card.classes, card.support, strict=True)) == counts.to_dict()
    assert card.kept_epoch == np.ceil(np.median(kept))


def test_the_card_and_the_version_say_that_it_is_not_good_enough(finalized):
    said = r"For the required MCC 0.999, .* is not good enough at [^.]*site-b"
    assert re.search(said, (finalized / "final/model_card.md").read_text())
    version = finalized.client().get_model_version_by_alias("demo", "final")
    assert re.search(said, version.description)


def test_onnx_runtime_matches_predict(finalized):
    predicted = pd.read_csv(finalized / "b.csv").set_index("item")
    images = [finalized / "data/site-b" / item for item in predicted.index]
    found = run_onnx(finalized / "final/model.onnx", images)
    assert list(found) == list(predicted)
    assert np.abs(found.to_numpy() - predicted.to_numpy()).max() < 1e-4


def test_card_and_alias_show_that_very_models_scores_on_unseen_items_only(finalized):
    predicted = pd.read_csv(finalized / "b.csv").set_index("item").drop(COPY)
    truth = pd.read_csv(finalized / "data/site-b/labels.csv").set_index("file")["finding"]
    truth = truth[predicted.index].replace(SITE_B)
    auroc = np.mean([metrics.roc_auc_score(truth == name, predicted[name]) for name in predicted])
    scores = pd.read_csv(finalized / "final/scores.csv").query("metric == 'mauroc'")
    assert list(scores["target"]) == ["site-b", "site-c"]
    row = scores.iloc[0]
    assert row["value"] == pytest.approx(auroc)

    card = (finalized / "final/model_card.md").read_text()
    assert f"{auroc:.3f} ({row['low']:.3f} to {row['high']:.3f})" in card
    assert "site-a: no score, as it holds items of the training data" in card
    assert "1 of the 61 items of site-b leaks from site-a.all" in card
    assert re.search(r"copies: no score, as \d+ of its \d+ items leak", card)
    assert (row["items"], row["leaked"]) == (60, 1)
    assert card.startswith(r"# \<b\>\*\[x\](y)")
    version = finalized.client().get_model_version_by_alias("demo", "final")
    logged = finalized.client().get_run(version.run_id).data.metrics
    assert logged["site-b/findings/mauroc"] == pytest.approx(auroc)
    assert not any(name.startswith(("site-a/", "copies/")) for name in logged)
    f1 = metrics.f1_score(truth, predicted.idxmax(axis=1), average="macro")
    assert f"site-b: macro F1 {f1:.3f}" in version.description
    assert "without its 1 leaked item" in version.description


def test_the_reference_has_the_unseen_patients_means_and_no_names(finalized):
    stored = json.loads(text := (finalized / "final/reference.json").read_text())
    assert set(stored["sites"]) == {"site-b", "site-c"}
    predicted = pd.read_csv(finalized / "b.csv").set_index("item").drop(COPY)
    patients = pd.read_csv(finalized / "data/site-b/labels.csv").set_index("file")["patient"]
    means = predicted.groupby(patients).mean()
    for name in means:
        column = stored["signs"].index(["score", name])
        values = sorted(row[column] for row in stored["sites"]["site-b"]["values"])
        assert values == pytest.approx(sorted(means[name]), abs=1e-4)
    assert not any(name in text for name in [*patients, ".png"])


def test_monitor_takes_the_final_folder_and_logs_its_periods_as_steps(finalized, tmp_path):
    study = finalized.copy(tmp_path / "study")
    items = pd.read_csv(study / "data/site-b/labels.csv")
    line = "--reference final --items items.csv --date day --group patient --no-figures --out m"
    for day in ("2025-01-05", "2025-03-05"):
        items.assign(day=items["patient"].map({"b99": day}).fillna("2025-01-05")).to_csv(
            study / "items.csv", index=False
        )
        said = study.rankshift("monitor", "b.csv", "--images", "data/site-b", *line.split()).text
    assert "the reference is site-b" in said
    assert "which model made it" not in said
    assert list(pd.read_csv(study / "m/periods.csv")["status"]) == ["steady", "too_few", "too_few"]
    client = study.client()
    experiment = client.get_experiment_by_name("demo").experiment_id
    (run,) = client.search_runs([experiment], "tags.kind = 'monitor'")
    history = client.get_metric_history(run.info.run_id, "groups")
    assert sorted((point.step, point.value) for point in history) == [
        (1, 6),
        (1, 7),
        (2, 0),
        (3, 1),
    ]
    assert "signs/sharpness" in run.data.metrics

    cell = next(study.folder.glob("checkpoints/stock/*/"))
    predict_folder(study.folder, str(cell), study / "data/site-b", study / "other.csv")
    given = {"items": study / "items.csv", "date": "day", "reference": study / "final"}
    with pytest.raises(InputError, match="made by another model"):
        rankshift.monitor(study / "other.csv", **given)
    (study / "final/reference.json").unlink()  # as a release wrote that folder
    with pytest.raises(InputError, match="Run `finalize` again, which trains nothing anew"):
        rankshift.monitor(study / "b.csv", **given)


def test_a_later_run_or_clean_neither_loses_nor_ranks_it(finalized, tmp_path):
    study = finalized.copy(tmp_path / "study")
    version = study.client().get_model_version_by_alias("demo", "final")
    fingerprint = study.client().get_run(version.run_id).data.tags["fingerprint"]
    study.stages(page=False)
    assert study.aliases()["final"] == finalized.aliases()["final"]
    assert set(study.table("cells")["fold"]) == {0, 1}
    leftovers = find_leftovers(study.workspace)
    assert {"cell", "backbone"} <= {found.kind for found in leftovers}  # of the removed models
    assert fingerprint not in {found.path.name for found in leftovers}
    condition, options = "tags.model = 'stock'", Options(resamples=20)
    analyze_versions(study.uri, condition, (), options, tmp_path / "out", False)
    assert set(pd.read_csv(tmp_path / "out/cells.csv")["fold"]) == {0, 1}


def test_an_ensemble_is_packed_as_it_is(kinds_finished, tmp_path, capsys):
    study, out = kinds_finished.copy(tmp_path / "study"), tmp_path / "final"
    finalize(study.workspace, "both", out)
    assert "training both" not in capsys.readouterr().err
    expected = pd.read_parquet(study / "predictions/both/ensemble/site-c.parquet").set_index("item")
    images = [study / "data/site-c" / item for item in expected.index]
    predict_folder(tmp_path, str(out), study / "data/site-c", tmp_path / "c.csv", trust_code=True)
    predicted = pd.read_csv(tmp_path / "c.csv").set_index("item")
    assert np.allclose(predicted, expected, atol=1e-5)
    assert (
        np.abs(run_onnx(out / "model.onnx", images).to_numpy() - predicted.to_numpy()).max() < 1e-4
    )

    keys = ["target", "space", "metric"]
    reported = study.table("scores").query("model == 'both' and target != 'site-a'")
    shipped = pd.read_csv(out / "scores.csv").set_index(keys)["value"]
    assert shipped.to_dict() == pytest.approx(reported.set_index(keys)["value"].to_dict())
    assert "unknown training data" in (out / "model_card.md").read_text()


@pytest.mark.parametrize(
    ("model", "out", "message"),
    [
        ("vendor", "final", "no network to ship"),
        ("stok", "final", "Did you mean 'stock'"),
        ("stock", "reports/final", "which a run rewrites"),
        ("stock", "params.yaml/final", "a file is in the way"),
    ],
)
def test_what_cannot_be_shipped_is_refused(kinds_finished, model, out, message):
    with pytest.raises(InputError, match=message):
        finalize(kinds_finished.workspace, model, kinds_finished / out)
