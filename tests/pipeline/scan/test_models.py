"""`scan` against `predict`, for each kind of model."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support.scanned_videos import command, scan, scripted_frames, table
from support.training_jobs import CLASSES, SMALL, probe_job, sensitive
from support.videos import LOSSLESS, write_video

from rankshift.analysis.adapting.adapter import Adapter
from rankshift.analysis.decision_rule import DecisionRule, ScoreRule
from rankshift.files import write_json
from rankshift.readers import sketches
from rankshift.training.backbones.building import build_backbone, describe
from rankshift.training.backbones.sequences import SequenceModel
from rankshift.training.checkpoints.checkpoint import (
    AdaptedMember,
    Card,
    SequenceShape,
    read_checkpoint,
    write_checkpoint,
)
from rankshift.training.checkpoints.packing import pack_adapted, pack_ensemble
from rankshift.training.checkpoints.tensor_files import with_prefix
from rankshift.training.checkpoints.weights import export_weights
from rankshift.training.fit.probe import fit_probe


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    plain, cropped, probe, ensemble, adapted, clips = (
        folder / f"{name}.safetensors"
        for name in ("plain", "cropped", "probe", "ensemble", "adapted", "clips")
    )
    network, resizing = describe(SMALL)
    weights = export_weights(sensitive(build_backbone(SMALL, 3)))
    card = Card(
        classes=CLASSES, network=network, support=None, preprocessing=resizing, kept_epoch=None
    )
    write_checkpoint(plain, card, weights)
    other = resizing.model_copy(update={"size": 24, "crop_from": 30, "resize": "bilinear"})
    write_checkpoint(cropped, card.model_copy(update={"preprocessing": other}), weights)
    fit_probe(probe_job(folder), probe, folder / "cache", folder)
    pack_ensemble({plain: 1, cropped: 2, probe: 1}, CLASSES, ensemble)
    members = []
    for name, path in {"a": cropped, "b": probe}.items():
        own, tensors = read_checkpoint(path)
        members.append((AdaptedMember(card=own, weight=1, model=name, counts_as=CLASSES), tensors))
    adapter = Adapter(("a", "b"), CLASSES, "all", (0.7, 0.2), (0.5, 0, -1), (1, 3, 2))
    pack_adapted(members, adapter, "site", adapted)
    features = read_checkpoint(probe)[0].network.probe.features
    shape = SequenceShape(
        kind="gru", window=3, width=4, layers=1, features=features, encoder_classes=3
    )
    weights = with_prefix("encoder.", weights)
    weights |= with_prefix("sequence.", export_weights(SequenceModel(shape, 3)))
    network = network.model_copy(update={"sequence": shape})
    write_checkpoint(clips, card.model_copy(update={"network": network}), weights)
    write_json(folder / "decision.json", DecisionRule(ScoreRule(("red",)), 0.3, "home").to_json())
    return folder


def check_equal(folder, model, images):
    write_video(folder / "exam.mkv", [np.asarray(Image.open(i)) for i in images], **LOSSLESS)
    scan(folder, "exam.mkv", model=model)
    command(folder, "predict", model, "frames", "--out", "predicted.csv")
    predicted = pd.read_csv(folder / "predicted.csv").drop(columns="item")
    scanned = table(folder, "frames")[list(predicted)]
    assert predicted[list(CLASSES)].std().max() > 1e-3
    pd.testing.assert_frame_equal(scanned, predicted, rtol=0, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["plain", "probe", "ensemble", "adapted"])
def test_a_lossless_video_gets_the_scores_and_decisions_of_predict(models, tmp_path, kind):
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(scripted_frames("abcabcaabbc")):
        Image.fromarray(frame.repeat(2, axis=1)).save(tmp_path / f"frames/{number:02}.png")
    check_equal(tmp_path, models / f"{kind}.safetensors", sorted(tmp_path.glob("frames/*")))


def test_so_does_a_video_of_real_frames(models, tmp_path, reference_data):
    (tmp_path / "frames").mkdir()
    real = sorted(reference_data.glob("kvasir-capsule-sample/labelled_images/*/*.jpg"))
    for number, file in enumerate(real[::70]):
        (tmp_path / f"frames/{number:02}.jpg").write_bytes(file.read_bytes())
    check_equal(tmp_path, models / "ensemble.safetensors", sorted(tmp_path.glob("frames/*")))


def test_dark_and_nearly_still_capsule_frames_are_examined(reference_data):
    folder = reference_data / "kvasir-capsule-sample/labelled_images"
    lesions = sorted(folder.glob("[AB]*/*.jpg"))  # whose frames follow each other
    darkest = next(reference_data.glob("cv2024-sample/*/*/SEE-AI/image15480.jpg"))
    drawn = [sketches.sketch(Image.open(file).convert("RGB")) for file in (*lesions, darkest)]
    assert not any(map(sketches.is_black, drawn))
    assert sketches.SAME < min(map(sketches.change, drawn, drawn[1:])) < 20


@pytest.mark.slow
def test_a_model_of_clips_is_refused_with_the_way_to_use_it(models, tmp_path):
    write_video(tmp_path / "exam.mkv", scripted_frames("ab"), **LOSSLESS)
    said = scan(tmp_path, "exam.mkv", model=models / "clips.safetensors", status=2)
    assert "scores whole clips" in said
    assert "rankshift predict" in said
