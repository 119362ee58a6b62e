"""Linear probes. Expected values come from timm's features and scikit-learn's search."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.training_jobs import SMALL, draw_images, media_of, plain_inputs, probe_job
from torchvision import transforms

from rankshift.errors import InputError
from rankshift.files import file_hash
from rankshift.training.checkpoints.checkpoint import read_card
from rankshift.training.checkpoints.packing import make_standalone
from rankshift.training.fit import probe
from rankshift.training.fit.probe import fit_probe
from rankshift.training.fit.regression import C_VALUES, fit_regression, inner_folds
from rankshift.training.images.frames import cached_frames
from rankshift.training.inference import embedding
from rankshift.training.inference.prediction import Classifier, predict


def fit(job, folder, name="probe", cache="cache"):
    checkpoint = folder / f"{name}.safetensors"
    return checkpoint, probe.fit_probe(job, checkpoint, folder / cache, folder / "backbones")


def reference(strength):
    return make_pipeline(StandardScaler(), LogisticRegression(C=strength, max_iter=1000))


@pytest.mark.parametrize("counts", [(6, 6, 6), (6, 0, 6)])
def test_a_probe_is_scikit_learns_regression_on_timms_features(tmp_path, counts):
    network = timm.create_model(SMALL.name, num_classes=0).eval()
    save_file(network.state_dict(), tmp_path / "weights")
    job = probe_job(tmp_path, replace(SMALL, weights=tmp_path / "weights"), counts)
    checkpoint, outcome = fit(job, tmp_path)

    def features(media):
        steps = [transforms.Resize((32, 32), transforms.InterpolationMode.LANCZOS)]
        moments = network.pretrained_cfg["mean"], network.pretrained_cfg["std"]
        return network(plain_inputs(media, steps, *moments)).detach().double().numpy()

    labels = [job.classes.index(label) for label in job.train.labels]
    model = reference(outcome.history[0].metrics["probe_c"]).fit(features(job.train.media), labels)
    new = draw_images(tmp_path / "new", (2, 2, 2), seed=5).media
    expected = np.zeros((6, 3))
    expected[:, model.classes_] = model.predict_proba(features(new))
    for cache in (None, tmp_path / "cache"):
        found = predict(checkpoint, new, cache, backbones=tmp_path / "backbones")
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.slow
def test_the_strength_is_chosen_on_whole_groups():
    # Items of a group are near copies, so a split by item would score nearly 1.
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 5)
    labels = groups % 3
    features = rng.normal(size=(30, 20))[groups] + 0.05 * rng.normal(size=(150, 20))
    features[:, :3] += 1.5 * np.eye(3)[labels]
    folds = inner_folds(labels, groups.astype(str))
    assert len(set(zip(groups, folds, strict=True))) == 30
    assert len(set(zip(labels, folds, strict=True))) == 15

    options = {"cv": PredefinedSplit(folds), "method": "predict_proba"}
    held_out = {c: cross_val_predict(reference(c), features, labels, **options) for c in C_VALUES}
    scores = {c: f1_score(labels, p.argmax(1), average="macro") for c, p in held_out.items()}
    metrics = fit_regression(features.astype(np.float32), labels, groups.astype(str), 3).metrics
    # The search stops its fits earlier than scikit-learn's default, which can move an item.
    best = pytest.approx(max(scores.values()), abs=0.01)
    assert scores[metrics["probe_c"]] == best != min(scores.values())
    assert metrics["cv_macro_f1"] == best
    assert metrics["cv_loss"] == pytest.approx(log_loss(labels, held_out[metrics["probe_c"]]), 0.02)


@pytest.mark.parametrize(
    ("groups", "is_searched"), [("abababccc", True), ("aaabbbccc", False), ("aaaaaaaaa", False)]
)
def test_a_class_in_one_group_is_learned_but_not_scored(groups, is_searched):
    labels = np.repeat([0, 1, 2], 3)
    found = fit_regression(np.eye(3, dtype=np.float32)[labels], labels, list(groups), 3)
    assert found.arrays["weight"].argmax(1).tolist() == [0, 1, 2]
    assert found.metrics.get("cv_loss", 9) < 1 if is_searched else "C is 1" in found.warnings[0]


@pytest.mark.slow
def test_images_are_embedded_and_backbones_stored_once(tmp_path, monkeypatch):
    decoded, read_frame = [], embedding.read_frame
    monkeypatch.setattr(
        embedding, "read_frame", lambda path, size: decoded.append(path) or read_frame(path, size)
    )
    job, fold = probe_job(tmp_path), probe_job(tmp_path, counts=(8, 8, 3))
    checkpoint = fit(fold, tmp_path, "fold")[0]
    warm = fit(job, tmp_path)[0].read_bytes()
    predict(checkpoint, job.train.media, tmp_path / "cache", backbones=tmp_path / "backbones")
    assert sorted(map(file_hash, decoded)) == sorted(job.train.media.hashes)
    assert fit(job, tmp_path, cache="cold")[0].read_bytes() == warm
    fit(replace(job, network=replace(SMALL, size=24)), tmp_path, "smaller")
    [stored] = (tmp_path / "backbones").iterdir()
    assert read_card(checkpoint).backbone_files == (stored.name,)
    assert checkpoint.stat().st_size < stored.stat().st_size / 100

    monkeypatch.setattr(probe, "build_backbone", lambda *_: pytest.fail("built again"))
    torch.manual_seed(1)
    assert fit(job, tmp_path, "another seed")[0].read_bytes() == warm


def test_frames_that_a_network_trained_on_are_embedded_without_decoding(tmp_path, monkeypatch):
    job = probe_job(tmp_path)
    checkpoint = fit(job, tmp_path, cache="cold")[0]
    resizing, expected = read_card(checkpoint).preprocessing.resizing, checkpoint.read_bytes()
    cached_frames(media_of(job.train.media.paths[1:]), resizing, tmp_path / "all but one")
    assert fit(job, tmp_path, cache="all but one")[0].read_bytes() == expected
    cached_frames(job.train.media, resizing, tmp_path / "all")
    monkeypatch.setattr(embedding, "read_frame", lambda *_, **__: pytest.fail("decoded again"))
    assert fit(job, tmp_path, cache="all")[0].read_bytes() == expected


def test_a_standalone_probe_needs_no_other_file(tmp_path):
    job = probe_job(tmp_path)
    checkpoint = fit(job, tmp_path)[0]
    with pytest.raises(InputError, match="is missing: it holds the backbone of a linear probe"):
        Classifier.load(checkpoint)
    make_standalone(checkpoint, tmp_path / "whole", tmp_path / "backbones")
    assert read_card(tmp_path / "whole").backbone_files == ()
    expected = predict(checkpoint, job.train.media, None, backbones=tmp_path / "backbones")
    assert np.array_equal(predict(tmp_path / "whole", job.train.media, None), expected)


def test_a_backbone_is_freed_with_its_classifier_and_not_by_the_collector(tmp_path):
    fit_probe(probe_job(tmp_path), tmp_path / "probe", tmp_path / "cache", tmp_path)
    classifier = Classifier.load(tmp_path / "probe")
    weights = weakref.ref(next(classifier.members[0][1].backbone.network.parameters()))
    gc.disable()
    try:
        del classifier
        assert weights() is None
    finally:
        gc.enable()
