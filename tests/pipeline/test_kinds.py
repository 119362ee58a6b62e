"""One study ranks every kind of model."""

import json
import shutil

import mlflow
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import softmax
from sklearn import metrics
from support.flows import assert_study_adds_up
from support.kinds_study import COLLEAGUE, LOSSES, MODELS, VENDOR_CLASSES, colleague_network
from support.studies import Study, run, trained_cells

import rankshift
from rankshift.errors import InputError
from rankshift.pipeline.commands.clean import find_leftovers
from rankshift.pipeline.commands.predict import predict_folder
from rankshift.pipeline.store import CellStore

pytestmark = pytest.mark.slow

CLASSES = ["bleeding", "normal", "polyp", "ulcer"]
MINE = ["mine/fold-0_seed-0", "mine/fold-1_seed-0"]


@pytest.fixture
def kinds(kinds_finished, tmp_path):
    return kinds_finished.copy(tmp_path / "study")


def stored(study, cell, part):
    scores = pd.read_parquet(study / f"predictions/{cell}/{part}.parquet").set_index("item")
    return scores.rename(columns=str.lower).reindex(columns=CLASSES, fill_value=0)


def version_of(study, model):
    number = min(int(v.version) for v in study.versions() if v.tags["model"] == model)
    return f"models:/demo/{number}"


def test_dvc_repro_ranks_and_registers_every_kind(kinds_finished):
    scores = kinds_finished.table("scores").query("space == 'findings' and metric == 'mauroc'")
    ranked = scores.groupby("target")["model"].agg(set).to_dict()
    networks = set(MODELS) - {"vendor"}
    assert ranked == {"site-a": networks, "site-b": set(MODELS), "site-c": networks}
    for table in ("models", "cells", "classes", "confusion", "calibration", "spread", "transfer"):
        assert set(kinds_finished.table(table)["model"]) == set(MODELS)

    versions, runs = kinds_finished.versions(), kinds_finished.runs()
    assert sorted(v.run_id for v in versions) == sorted(found.info.run_id for found in runs)
    assert {found.info.status for found in runs} == {"FINISHED"}
    assert all("site-b/findings/mauroc" in found.data.metrics for found in runs)
    kinds = pd.Series([version.tags["model_kind"] for version in versions]).value_counts()
    expected = {"ensemble": 2, "fine-tuned": 4, "probe": 4, "trained": 1, "predictions": 1}
    assert kinds.to_dict() == expected


def test_no_cell_trains_twice_though_ensembles_start_first(kinds_finished):
    output = (kinds_finished / "output").read_text()
    assert output.index("stage train both") < output.index("stage train mine")
    # The seeds of a probe share one fit.
    expected = [f"{m}/fold-{fold}_seed-0" for m in ("frozen", "mine", "stock") for fold in "01"]
    assert trained_cells(output) == expected


@pytest.mark.extended
def test_dask_workers_give_the_same_files(kinds_finished, kinds_draft, untouched, tmp_path):
    untouched.copy(tmp_path)
    study = kinds_draft.copy(tmp_path)
    with study.editing() as params:
        params["cluster"] = {"workers": 2}
    output = study.rankshift("run", "--executor", "dask")
    assert output.text.count(" is done") == 12
    assert study.results() == kinds_finished.results()


def test_the_report_says_whose_training_data_is_unknown(kinds_finished):
    sentence = "The training data of colleague, vendor is unknown"
    assert kinds_finished.table("caveats")["text"].str.startswith(sentence).any()
    audit = json.loads((kinds_finished / "audit/audit.json").read_text())
    assert audit["unchecked"][0].startswith(sentence)
    # Though an ensemble's members have, between them, trained on all of site-a.
    assert audit["affected"]["item"] == []
    methods = (kinds_finished / "reports/tables/methods-training.md").read_text()
    assert "did not check the training data of colleague and vendor" in methods
    assert_study_adds_up(kinds_finished)


def test_a_trained_model_matches_plain_pytorch(kinds_finished):
    import torch
    from torchvision import transforms

    prepare = transforms.Compose(
        [
            transforms.Resize(40, transforms.InterpolationMode.BICUBIC),
            transforms.CenterCrop(32),
            transforms.ToTensor(),
            transforms.Normalize(COLLEAGUE["mean"], COLLEAGUE["std"]),
        ]
    )
    found = stored(kinds_finished, "colleague/trained", "site-a.0")
    images = [prepare(Image.open(kinds_finished / "data/site-a" / item)) for item in found.index]
    with torch.no_grad():
        expected = colleague_network()(torch.stack(images)).softmax(1).numpy()
    expected = pd.DataFrame(expected, found.index, [name.lower() for name in COLLEAGUE["classes"]])
    assert expected.std().min() > 1e-3
    assert np.abs(found - expected).max(axis=None) < 1e-5

    truth = pd.read_csv(kinds_finished / "data/site-a/labels.csv").set_index("file")["finding"]
    auroc = np.mean([metrics.roc_auc_score(truth[found.index] == c, expected[c]) for c in CLASSES])
    cells = kinds_finished.table("cells").query("model == 'colleague' and metric == 'mauroc'")
    assert cells.query("space == 'native' and part == 0")["value"].item() == pytest.approx(auroc)


def test_a_vendors_file_scores_as_in_compare_and_in_scikit_learn(kinds_finished):
    truth, file = kinds_finished / "data/site-b/labels.csv", kinds_finished / "vendor/site-b.csv"
    compared = rankshift.compare(
        {"site-b": (truth, {"vendor": file})}, label_column="finding", group="patient", resamples=20
    )
    scores = kinds_finished.table("scores").query("model == 'vendor' and space == 'native'")
    assert np.allclose(scores["value"], compared.scores["value"], atol=1e-12)
    labels, logits = pd.read_csv(truth)["finding"], pd.read_csv(file)[VENDOR_CLASSES][::-1]
    probabilities = pd.DataFrame(softmax(logits, axis=1), columns=VENDOR_CLASSES)
    auroc = np.mean([metrics.roc_auc_score(labels == c, probabilities[c]) for c in VENDOR_CLASSES])
    assert 0.6 < auroc < 1
    assert scores.query("metric == 'mauroc'")["value"].item() == pytest.approx(auroc)


def test_an_ensemble_averages_its_models_and_on_held_out_data_only_that_folds(kinds_finished):
    def mean(cells, part):
        return sum(stored(kinds_finished, cell, part) for cell in cells) / len(cells)

    def of_models(folds, part):
        probes = [f"frozen/fold-{fold}_seed-{seed}" for fold in folds for seed in "01"]
        models = (probes, [f"mine/fold-{fold}_seed-0" for fold in folds], ["colleague/trained"])
        return sum(mean(cells, part) for cells in models) / 3

    for folds, part in (("01", "site-b"), ("0", "site-a.0"), ("1", "site-a.1")):
        found = stored(kinds_finished, "both/ensemble", part)
        assert np.allclose(found, of_models(folds, part), atol=1e-12)
        alone = mean([f"stock/fold-{fold}_seed-0" for fold in folds], part)
        assert np.allclose(stored(kinds_finished, "folds/ensemble", part), alone, atol=1e-12)


def test_an_ensemble_loads_from_the_registry_and_runs_code_only_with_consent(kinds, monkeypatch):
    uri, frames = version_of(kinds, "both"), kinds / "data/site-b"
    expected = stored(kinds, "both/ensemble", "site-b")
    for name in ("networks.py", "weights", "checkpoints", ".rankshift"):
        shutil.move(kinds / name, kinds / f"gone {name}")
    refused = kinds.rankshift("predict", uri, frames, "--out", "b.csv", status=2)
    assert "carries Python code (networks.py)" in refused.text
    assert "--trust-code" in refused.text
    kinds.rankshift("predict", uri, frames, "--out", "b.csv", "--trust-code")
    assert np.allclose(pd.read_csv(kinds / "b.csv")[CLASSES], expected, atol=1e-5)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", kinds.uri)
    with pytest.raises(InputError, match="RANKSHIFT_TRUST_CODE=1"):
        mlflow.pyfunc.load_model(uri)
    monkeypatch.setenv("RANKSHIFT_TRUST_CODE", "1")
    images = pd.DataFrame({"image": [(frames / item).read_bytes() for item in expected.index]})
    assert np.allclose(mlflow.pyfunc.load_model(uri).predict(images)[CLASSES], expected, atol=1e-5)


def test_a_probes_folder_predicts_and_a_vendors_version_says_that_it_cannot(kinds):
    frames, out = kinds / "data/site-b", kinds / "b.csv"
    predict_folder(kinds.folder, str(kinds / "checkpoints/frozen/fold-1_seed-0"), frames, out)
    expected = stored(kinds, "frozen/fold-1_seed-0", "site-b")
    assert np.allclose(pd.read_csv(out)[CLASSES], expected, atol=1e-5)
    for model in (version_of(kinds, "vendor"), str(kinds / "checkpoints/vendor/predictions")):
        with pytest.raises(InputError, match="holds no network"):
            predict_folder(kinds.folder, model, frames, out)


def test_a_frozen_backbone_is_stored_once_and_is_no_leftover(kinds_finished):
    (backbone,) = (kinds_finished / ".rankshift/backbones").iterdir()
    copies = list(kinds_finished.folder.rglob(backbone.name))
    assert len(copies) == 1 + 2 + 5  # the store, two models' outputs, and five versions
    assert all(copy.samefile(backbone) for copy in copies)
    assert find_leftovers(kinds_finished.workspace) == []


@pytest.mark.extended
def test_editing_the_loss_retrains_only_its_cells_also_in_a_variant(kinds, kinds_finished):
    (kinds / "losses.py").write_text(LOSSES.replace("1 + ", "0.5 + "))
    work = rankshift.Study(kinds.folder).plan().work.query("work != 'up to date'")
    assert work.set_index("model")["work"].to_dict() == {
        "both": "pack: members changed",
        "mine": "train: loss_code changed",
    }
    assert kinds.dvc("exp", "run", "--temp", "--name", "softer").trained == MINE
    kinds.stages()
    before, after = kinds_finished.results(), kinds.results()
    changed = {name.split("/")[1] for name in after if after[name] != before[name]}
    assert {name for name in changed if not name.endswith(".csv")} == {"mine", "both"}
    assert len(kinds.versions()) == 12 + 3


def test_an_error_in_a_users_code_shows_its_traceback_and_fails_only_that_cell(kinds):
    fold = next(cell for cell in kinds.plan().cells if cell.title == MINE[0]).data
    counts = fold.train.frame.groupby("label").size().tolist()  # one batch holds them all
    (kinds / "losses.py").write_text(
        f"{LOSSES}\n\ndef picky(logits, labels):\n"
        f"    assert labels.bincount().tolist() != {counts}, 'not these'\n"
        "    return asymmetric(logits, labels)\n"
    )
    with kinds.editing() as params:
        params["recipes"]["mine"]["loss_code"] = "losses.py:picky"
    output = kinds.rankshift("run", status=1)
    assert f"error: the cell {MINE[0]} failed" in output.text
    assert 'losses.py", line 9, in picky' in output.text
    assert "AssertionError: not these" in output.text
    assert f"both/ensemble failed: it needs {MINE[0]}, which failed" in output.text
    store = CellStore(kinds.workspace)
    unfinished = [c.title for c in kinds.plan().cells if store.record(c.fingerprint) is None]
    assert unfinished == ["both/ensemble", MINE[0]]
    assert rankshift.load_results(kinds.folder).left_out.keys() == {"both", "mine"}


def test_an_ensemble_is_packed_again_once_a_member_has_other_weights(kinds):
    """As after training a lost member on another machine."""
    store, cells = CellStore(kinds.workspace), {cell.title: cell for cell in kinds.plan().cells}
    lost, other = (cells[f"stock/fold-{fold}_seed-0"].fingerprint for fold in "01")
    details = {k: v for k, v in store.record(lost).items() if k in ("outcome", "environment")}
    shutil.rmtree(kinds / "checkpoints/stock/fold-0_seed-0")
    store.checkpoint(lost).unlink()
    shutil.copy(store.checkpoint(other), store.checkpoint(lost))
    store.finish(lost, details)
    kinds.stages()
    expected = stored(kinds, "stock/fold-1_seed-0", "site-b")
    assert np.allclose(stored(kinds, "folds/ensemble", "site-b"), expected)
    predict_folder(
        kinds.folder,
        str(kinds / "checkpoints/folds/ensemble"),
        kinds / "data/site-b",
        kinds / "b.csv",
    )
    assert np.allclose(pd.read_csv(kinds / "b.csv")[CLASSES], expected, atol=1e-5)


def test_a_clone_that_pulls_has_every_kind_without_training(kinds, tmp_path):
    kinds.dvc("remote", "add", "--default", "shelf", str(tmp_path / "remote"))
    kinds.commit()
    kinds.dvc("push")
    run(["git", "clone", kinds.folder, "clone"], tmp_path)
    clone = Study(tmp_path / "clone")
    clone.dvc("pull")
    assert rankshift.Study(clone.folder).plan().is_up_to_date


def test_a_study_of_outside_models_needs_no_source(draft, kinds_draft):
    shutil.copytree(kinds_draft / "weights", draft / "weights")
    truth = pd.read_csv(draft / "data/site-b/labels.csv")
    guesses = truth["finding"].mask(truth.index % 4 == 0, "polyp")
    pd.DataFrame({"file": truth["file"], "prediction": guesses})[1:].to_csv(
        draft / "b.csv", index=False
    )
    truth.loc[0, "finding"] = ""  # which the file need not score
    truth.to_csv(draft / "data/site-b/labels.csv", index=False)
    shutil.copy(draft / "data/site-a/frames/a01_000.png", draft / "data/site-c/frames/c01_000.png")
    with draft.editing() as params:
        del params["sources"], params["recipes"], params["targets"]["site-a"]
        params["models"] = {
            "colleague": COLLEAGUE | {"trained_on": "site-a"},
            "labels": {"predictions": {"site-b": "b.csv"}},
        }
    draft.stages()
    scores = draft.table("scores").query("model == 'labels' and space == 'native'")
    scores = scores.set_index("metric")["value"]
    assert scores["mcc"] == pytest.approx(
        metrics.matthews_corrcoef(truth["finding"][1:], guesses[1:])
    )
    assert "mauroc" not in scores
    leaks = pd.read_csv(draft / "audit/leaks.csv").query("kind == 'identical'")
    found = leaks[["split_a", "split_b", "item_b"]].to_numpy().tolist()
    assert found == [["site-a (training)", "site-c", "frames/c01_000.png"]]
    assert draft.table("caveats")["text"].str.startswith("The training data of labels is").any()
    assert "one_seed" not in set(draft.table("caveats")["kind"])  # it has no seeds to add
