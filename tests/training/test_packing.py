"""Ensembles of several kinds of model, as checkpoints and as ONNX files."""

import json
import os
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from support.training_jobs import (
    CLASSES,
    NETWORK_SOURCE,
    SMALL,
    code_network,
    onnx_probabilities,
    probe_job,
    run,
    sensitive,
    small_job,
    write_code,
)

from rankshift import installation
from rankshift.errors import InputError, StageError
from rankshift.training.checkpoints.checkpoint import read_card, read_checkpoint
from rankshift.training.checkpoints.importing import import_trained
from rankshift.training.checkpoints.packing import make_standalone, pack_ensemble
from rankshift.training.fit.job import CodeNetwork, TrainedModel
from rankshift.training.fit.probe import fit_probe
from rankshift.training.inference.onnx_export import export_onnx
from rankshift.training.inference.prediction import Classifier, predict


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Members with other sizes, preprocessing and classes, and an ensemble of them."""
    folder = tmp_path_factory.mktemp("members")
    job = small_job(folder, code_network(folder))
    paths = [run(job, folder)[0], folder / "trained", folder / "probe", folder / "other probe"]
    torch.save(sensitive(timm.create_model(SMALL.name, num_classes=2)).state_dict(), folder / "pth")
    model = TrainedModel(SMALL, folder / "pth", ("Blue", "red"), std=(0.2, 0.3, 0.4), crop_from=37)
    import_trained(model, paths[1])
    fit_probe(probe_job(folder), paths[2], folder / "cache", folder)
    other = replace(probe_job(folder, counts=(8, 4, 8)), classes=CLASSES[::-1])
    fit_probe(other, paths[3], folder / "cache", folder)
    pack_ensemble(dict.fromkeys(paths[2:], 1), CLASSES, folder / "probes")
    pack_ensemble(dict(zip(paths, [4, 2, 1, 1], strict=True)), CLASSES, folder / "all")
    return SimpleNamespace(folder=folder, paths=paths, media=job.validation.media)


@pytest.mark.slow
def test_an_ensemble_gives_the_mean_of_its_members(models, tmp_path):
    code, trained, first, second = (
        predict(path, models.media, None, trust_code=True) for path in models.paths
    )
    trained = np.column_stack([trained[:, 1], np.zeros(9), trained[:, 0]])
    expected = code / 2 + trained / 4 + first / 8 + second[:, ::-1] / 8
    make_standalone(models.folder / "all", tmp_path / "whole", models.folder)
    for path, cache in ((models.folder / "all", tmp_path / "cache"), (tmp_path / "whole", None)):
        found = predict(path, models.media, cache, trust_code=True)
        np.testing.assert_allclose(found, expected, atol=1e-7)
    card, weights = read_checkpoint(tmp_path / "whole")
    assert (card.classes, card.support, card.backbone_files) == (CLASSES, None, ())
    assert sum(name.endswith(".layer1.0.conv1.weight") for name in weights) == 2
    assert read_card(models.folder / "probes").support == (8, 8, 8)


@pytest.mark.slow
def test_an_ensemble_with_code_needs_consent(models, tmp_path):
    with pytest.raises(InputError, match="carries Python code"):
        Classifier.load(models.folder / "all")
    with pytest.raises(InputError, match="carries Python code"):
        export_onnx(models.folder / "all", tmp_path / "model.onnx")


def test_a_missing_extra_is_named_with_its_install_command(models, tmp_path, monkeypatch):
    monkeypatch.setattr(installation, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"Run: pip install .*onnx"):
        export_onnx(models.paths[1], tmp_path / "model.onnx")


@pytest.mark.slow
def test_onnx_runtime_gives_the_ensembles_probabilities(models, tmp_path):
    out = tmp_path / "model.onnx"
    export_onnx(models.folder / "all", out, {"study": "demo"}, trust_code=True)
    found, metadata = onnx_probabilities(out, models.media)
    expected = predict(models.folder / "all", models.media, None, trust_code=True)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
    assert (json.loads(metadata["classes"]), metadata["study"]) == (list(CLASSES), "demo")
    assert list(json.loads(metadata["inputs"])) == ["image_0", "image_1", "image_2"]
    assert b"site-packages" not in out.read_bytes()
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@pytest.mark.slow
def test_a_network_that_cannot_be_traced_leaves_no_onnx_file(tmp_path):
    branch = "        if images.mean() > 0:\n            images = -images\n        features ="
    code = write_code(tmp_path, NETWORK_SOURCE.replace("        features =", branch))
    checkpoint, _ = run(small_job(tmp_path, CodeNetwork(code, size=16), epochs=1), tmp_path)
    with pytest.raises(StageError, match="can't be written as ONNX"):
        export_onnx(checkpoint, tmp_path / "model.onnx", trust_code=True)
    assert not list(tmp_path.glob("*.onnx"))
