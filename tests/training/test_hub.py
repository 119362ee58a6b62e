"""Hugging Face backbones. Expected values come from transformers and timm, used as usual."""

import json
import socket
import threading
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from support.training_jobs import (
    CLASSES,
    SMALL,
    draw_images,
    onnx_probabilities,
    probe_job,
    run,
    small_job,
)

from rankshift.errors import InputError
from rankshift.training.backbones.building import build_backbone, check_backbone, describe
from rankshift.training.backbones.hub import pin_backbone
from rankshift.training.checkpoints.checkpoint import read_card
from rankshift.training.checkpoints.importing import import_trained
from rankshift.training.fit.job import Backbone, TrainedModel
from rankshift.training.fit.probe import fit_probe
from rankshift.training.inference.embedding import features_of
from rankshift.training.inference.onnx_export import export_onnx
from rankshift.training.inference.prediction import Classifier, predict

TINY = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8}


def pinned(name, folder, **settings):
    return Backbone(name, pin=pin_backbone(name, folder, folder / "pins"), **settings)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def forbid_connections(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("opened a connection"))


def inputs_for(backbone, image):
    preprocessing = describe(backbone, whole_frame=False)[1]
    pixels = np.asarray(preprocessing.resizing.apply(image)) / 255
    return torch.tensor((pixels - preprocessing.mean) / preprocessing.std).permute(2, 0, 1).float()


@pytest.fixture
def picture():
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (300, 404, 3), np.uint8))


@pytest.fixture
def timm_folder(tmp_path, monkeypatch):
    forbid_connections(monkeypatch)
    network = timm.create_model("test_vit", img_size=32, depth=2)
    network.pretrained_cfg |= {"input_size": (3, 32, 32), "crop_pct": 0.9, "mean": (0.1, 0.2, 0.3)}
    (tmp_path / "vit").mkdir()
    config = {"architecture": "test_vit", "pretrained_cfg": network.pretrained_cfg}
    (tmp_path / "vit/config.json").write_text(json.dumps(config | {"model_args": {"depth": 2}}))
    save_file(network.state_dict(), tmp_path / "vit/model.safetensors")
    return network.eval()


@pytest.fixture
def vit(tmp_path, monkeypatch):
    import transformers

    forbid_connections(monkeypatch)
    torch.manual_seed(0)
    config = transformers.ViTConfig(
        **TINY, image_size=32, intermediate_size=32, num_labels=3, initializer_range=0.3
    )
    model = transformers.ViTForImageClassification(config).eval()
    processor = transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})
    for part in (model, processor):
        part.save_pretrained(tmp_path / "vit")
    return model, processor


def test_a_timm_folder_has_timms_features_and_preprocessing(timm_folder, tmp_path, picture):
    backbone = pinned("hf-hub:vit", tmp_path)
    expected = timm.data.create_transform(**timm.data.resolve_model_data_config(timm_folder))(
        picture
    )
    torch.testing.assert_close(inputs_for(backbone, picture), expected)
    torch.testing.assert_close(
        features_of(build_backbone(backbone, 3).eval(), expected[None]),
        timm_folder.forward_head(timm_folder.forward_features(expected[None]), pre_logits=True),
    )
    job = small_job(tmp_path, replace(backbone, size=48), (2, 2, 2), epochs=1)
    checkpoint, _ = run(job, tmp_path)
    (tmp_path / "vit").rename(tmp_path / "moved")
    assert predict(checkpoint, job.validation.media, None).shape == (9, 3)


def test_a_hub_model_learns_from_the_pixels_that_an_installed_one_does(timm_folder, tmp_path):
    preprocessing = describe(pinned("hf-hub:vit", tmp_path))[1]
    assert preprocessing.resizing == describe(SMALL)[1].resizing
    assert preprocessing.mean == (0.1, 0.2, 0.3)


def save_two_towers(kind, folder):
    """As transformers 5 does, with the image processor inside processor_config.json."""
    import transformers

    torch.manual_seed(0)
    shape = TINY | {"intermediate_size": 32}
    config = getattr(transformers, f"{kind}Config")(
        vision_config=shape | {"image_size": 32}, text_config=shape | {"vocab_size": 8}
    )
    model = getattr(transformers, f"{kind}Model")(config).eval()
    model.save_pretrained(folder)
    sizes = {"size": {"height": 32, "width": 32}}
    if kind == "CLIP":
        sizes = {"size": {"shortest_edge": 36}, "crop_size": {"height": 32, "width": 32}}
    processor = getattr(transformers, f"{kind}ImageProcessorPil")(**sizes)
    nested = {"image_processor": json.loads(processor.to_json_string())}
    (folder / "processor_config.json").write_text(json.dumps(nested))
    return model, processor


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["CLIP", "Siglip"])
def test_a_two_tower_model_is_probed_at_its_embedding_at_any_size(tmp_path, picture, kind):
    model, processor = save_two_towers(kind, tmp_path / "both")
    backbone = pinned("hf:both", tmp_path, pooled=True)
    expected = processor(picture, return_tensors="pt")["pixel_values"][0]
    torch.testing.assert_close(inputs_for(backbone, picture), expected)
    assert describe(backbone)[1].resizing == describe(SMALL)[1].resizing
    for size in (32, 48):
        images, backbone = torch.rand(2, 3, size, size), replace(backbone, size=size)
        check_backbone(replace(backbone, pooled=False))
        check_backbone(backbone)
        expected = model.vision_model(images, interpolate_pos_encoding=True).pooler_output
        torch.testing.assert_close(
            features_of(build_backbone(backbone, 3).eval(), images), expected
        )
    job = probe_job(tmp_path, backbone)
    fit_probe(job, tmp_path / "probe", tmp_path / "cache", tmp_path)
    scorer = Classifier.load(tmp_path / "probe").members[0][1]
    torch.testing.assert_close(features_of(scorer.backbone.network, images), expected)
    if kind == "CLIP":
        export_onnx(tmp_path / "probe", tmp_path / "model.onnx")
        found, _ = onnx_probabilities(tmp_path / "model.onnx", job.train.media)
        scores = predict(tmp_path / "probe", job.train.media, None)
        np.testing.assert_allclose(found, scores, rtol=0, atol=1e-4)


@pytest.mark.slow
def test_a_wrapped_transformers_encoder_gives_the_starting_weights(vit, tmp_path):
    encoder = vit[0].vit
    state = {f"net.encoder.{name}": 2 * tensor for name, tensor in encoder.state_dict().items()}
    for content in ({"state_dict": state}, {"model_state": state}):
        torch.save(content, tmp_path / "start.pt")
        built = build_backbone(pinned("hf:vit", tmp_path, weights=tmp_path / "start.pt"), 2)
        assert torch.equal(built.vit.embeddings.cls_token, 2 * encoder.embeddings.cls_token)


def test_a_folder_is_pinned_to_its_content(timm_folder, tmp_path):
    backbone = pinned("hf-hub:vit", tmp_path)
    (tmp_path / "vit/README.md").write_text("A model")
    assert pinned("hf-hub:vit", tmp_path) == backbone
    save_file(timm_folder.half().state_dict(), tmp_path / "vit/model.safetensors")
    assert pinned("hf-hub:vit", tmp_path).pin.content != backbone.pin.content
    with pytest.raises(InputError, match="has changed since 'hf-hub:vit' was pinned"):
        build_backbone(backbone, 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architecture": "hf-hub:timm/resnet18.a1_in1k"}, "which timm .* lacks"),
        ({"model_args": {"checkpoint_path": "other.pth"}}, "would load other files"),
        ({"model_args": {"depth": 3}}, "lacks 12 tensors"),
    ],
)
def test_a_timm_folder_that_cannot_be_used_is_refused(timm_folder, tmp_path, changes, message):
    edit(tmp_path / "vit/config.json", **changes)
    with pytest.raises(InputError, match=message):
        check_backbone(pinned("hf-hub:vit", tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("GatedRepo", "is gated\n  Accept its terms"),
        ("RepoNotFound", "neither a folder nor a model"),
    ],
)
def test_a_model_that_the_hub_refuses_is_named(tmp_path, monkeypatch, code, message):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("X-Error-Code", code)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        options = {"endpoint": f"http://127.0.0.1:{server.server_port}", "token": False}
        download = partial(huggingface_hub.snapshot_download, **options)
        monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
        with pytest.raises(InputError, match=message):
            pinned("hf:lab/model", tmp_path)
        server.shutdown()
    assert not (tmp_path / "pins").exists()


@pytest.mark.slow
def test_a_trained_transformers_model_gives_its_probabilities(vit, tmp_path):
    (model, processor), media = vit, draw_images(tmp_path / "images", (2, 2, 2)).media
    trained = TrainedModel(pinned("hf:vit", tmp_path), tmp_path / "vit/model.safetensors", CLASSES)
    import_trained(trained, tmp_path / "model")
    inputs = processor([Image.open(path) for path in media.paths], return_tensors="pt")
    expected = model(**inputs).logits.softmax(1).detach()
    np.testing.assert_allclose(predict(tmp_path / "model", media, None), expected, atol=1e-5)
    with pytest.raises(InputError, match="a head with 3 outputs, but 2 classes"):
        import_trained(replace(trained, classes=("a", "b")), tmp_path / "model")


@pytest.mark.slow
def test_a_transformers_model_is_fine_tuned_at_another_size_and_exported(vit, tmp_path):
    # A configuration may name a kernel on the hub, which transformers would fetch.
    edit(tmp_path / "vit/config.json", attn_implementation="kernels-community/flash-attn2")
    backbone = pinned("hf:vit", tmp_path, size=48)
    check_backbone(backbone)
    assert not torch.equal(build_backbone(backbone, 3).classifier.weight, vit[0].classifier.weight)
    job = small_job(tmp_path, backbone, epochs=4, head_epochs=2, unfreeze=0.5)
    checkpoint, outcome = run(job, tmp_path)
    assert run(job, tmp_path, "again")[0].read_bytes() == checkpoint.read_bytes()
    (tmp_path / "vit").rename(tmp_path / "moved")
    scores = predict(checkpoint, job.validation.media, None)
    loss = -np.log(scores[np.arange(9), np.repeat([0, 1, 2], 3)]).mean()
    assert outcome.history[-1].metrics["val_loss"] == pytest.approx(loss, abs=1e-5)
    assert read_card(checkpoint).extras == ("huggingface",)
    export_onnx(checkpoint, tmp_path / "model.onnx")
    found, _ = onnx_probabilities(tmp_path / "model.onnx", job.validation.media)
    np.testing.assert_allclose(found, scores, rtol=0, atol=1e-4)


@pytest.mark.slow
def test_an_encoder_without_a_classifier_is_probed_at_its_pooled_output(vit, tmp_path):
    import transformers

    model = transformers.DINOv3ViTModel(transformers.DINOv3ViTConfig(**TINY, intermediate_size=32))
    model.eval().save_pretrained(tmp_path / "vit")
    backbone, images = pinned("hf:vit", tmp_path), torch.rand(2, 3, 32, 32)
    check_backbone(backbone)
    found = features_of(build_backbone(backbone, 3), images)
    torch.testing.assert_close(found, model(images).pooler_output)
    job = probe_job(tmp_path, backbone)
    fit_probe(job, tmp_path / "probe", tmp_path / "cache", tmp_path)
    assert predict(tmp_path / "probe", job.train.media, None).shape == (24, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("config.json", {"model_type": "custom", "auto_map": {"AutoModel": "a.B"}}, "never run"),
        ("config.json", {"model_type": "bert"}, "neither classifies an image"),
        ("config.json", {"num_hidden_layers": 3}, "lacks 16 tensors"),
        (
            "preprocessor_config.json",
            {"image_processor_type": "MobileViTImageProcessor"},
            "can't be reproduced",
        ),
    ],
)
def test_a_transformers_folder_that_cannot_be_used_is_refused(
    vit, tmp_path, file, changes, message
):
    edit(tmp_path / "vit" / file, **changes)
    with pytest.raises(InputError, match=message):
        check_backbone(pinned("hf:vit", tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["facebook/dinov2-small", "microsoft/resnet-50"])
def test_a_hub_model_has_transformers_features(tmp_path, monkeypatch, picture, name):
    import transformers

    backbone = pinned(f"hf:{name}", tmp_path)
    options = {"revision": backbone.pin.revision}
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil", **options)
    model = transformers.AutoModel.from_pretrained(name, use_kernels=False, **options)
    forbid_connections(monkeypatch)
    assert pinned(backbone.name, tmp_path) == backbone
    images = processor(picture, return_tensors="pt")["pixel_values"]
    torch.testing.assert_close(inputs_for(backbone, picture), images[0])
    with torch.no_grad():
        expected = model(images).pooler_output.flatten(1)
        found = features_of(build_backbone(backbone, 3), images)
    torch.testing.assert_close(found[:, : expected.shape[1]], expected)


@pytest.mark.slow
def test_a_timm_hub_model_has_the_hubs_weights(tmp_path):
    backbone = pinned("hf-hub:timm/resnet18.a1_in1k", tmp_path)
    source = load_file(
        huggingface_hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    )
    for name, weights in build_backbone(backbone, 3).state_dict().items():
        assert torch.equal(weights, source[name]) != name.startswith("fc.")
