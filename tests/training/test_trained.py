"""Checkpoints from elsewhere. Expected probabilities come from plain PyTorch and torchvision."""

import argparse
import copy
import os
import sys
from collections import defaultdict, deque
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from support.training_jobs import (
    NETWORK_SOURCE,
    SMALL,
    code_network,
    draw_images,
    plain_probabilities,
    sensitive,
)
from torchvision import transforms
from torchvision.models import Swin_T_Weights

from rankshift.errors import InputError
from rankshift.training.backbones.building import build_backbone
from rankshift.training.backbones.installed import evaluation_preprocessing
from rankshift.training.checkpoints.checkpoint import read_card
from rankshift.training.checkpoints.importing import check_trained, import_trained
from rankshift.training.checkpoints.state_dicts import read_file
from rankshift.training.fit.job import Backbone, TrainedModel
from rankshift.training.images.preprocessing import Resizing
from rankshift.training.inference.prediction import predict

CLASSES = ("blue", "red", "green")
MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.3, 0.25)
MODES = transforms.InterpolationMode


class AttributeDict(dict):
    """As Lightning keeps its hyper-parameters."""


@pytest.fixture(scope="module")
def network():
    return sensitive(timm.create_model(SMALL.name, num_classes=3))


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    return draw_images(tmp_path_factory.mktemp("images"), (2, 2, 2)).media


def prefixed(prefix, network):
    return {prefix + name: tensor for name, tensor in network.state_dict().items()}


def saved(tmp_path, content, **settings):
    torch.save(content, tmp_path / "weights.ckpt")
    return TrainedModel(SMALL, tmp_path / "weights.ckpt", CLASSES, MEAN, STD, **settings)


def timm_steps(network, **arguments):
    data = timm.data.resolve_model_data_config(network, {"img_size": 32} | arguments)
    return timm.data.create_transform(**data).transforms[:2]


def assert_matches(model, network, media, *steps):
    checkpoint = model.weights.with_name("imported.safetensors")
    import_trained(model, checkpoint)
    steps = steps or timm_steps(network)
    expected = plain_probabilities(network, media, steps, MEAN, STD)
    assert expected.std(axis=0).min() > 0.01
    for cache in (None, model.weights.with_name("cache")):
        found = predict(checkpoint, media, cache, trust_code=True)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)
    card = read_card(checkpoint)
    assert (card.classes, card.support) == (CLASSES, None)


def lightning(network):
    optimizer = torch.optim.Adam(network.parameters())
    optimizer.state[next(network.parameters())] = {"step": torch.ones(()), "exp_avg": torch.ones(2)}
    return {
        "epoch": 3,
        "state_dict": prefixed("model._orig_mod.", network) | {"criterion.weight": torch.ones(3)},
        "optimizer_states": [optimizer.state_dict()],
        "callbacks": {"ModelCheckpoint": {"best_model_score": torch.tensor(0.5)}},
        "hyper_parameters": AttributeDict(
            root=Path("data"), lr=np.float64(1), loss=torch.nn.L1Loss()
        ),
    }


LAYOUTS = {
    "plain": lambda network: network.state_dict(),
    "DataParallel": lambda network: {"model_state_dict": prefixed("module.", network)},
    "timm": lambda network: {"state_dict": network.state_dict(), "args": argparse.Namespace(a=1)},
    "Lightning": lightning,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_probabilities_are_plain_pytorchs(network, media, tmp_path, layout):
    assert_matches(saved(tmp_path, LAYOUTS[layout](network)), network, media)


@pytest.mark.parametrize(
    "arguments", [{"crop_pct": 0.7, "interpolation": "bilinear"}, {"crop_pct": 1.1}]
)
def test_what_timms_script_was_told_is_followed(network, media, tmp_path, arguments):
    told = argparse.Namespace(img_size=32, mean=MEAN, std=STD, **arguments)
    content = {"arch": SMALL.name, "state_dict": network.state_dict(), "args": told}
    model = replace(saved(tmp_path, content), network=Backbone(SMALL.name), mean=None, std=None)
    assert_matches(model, network, media, *timm_steps(network, **arguments))


@pytest.mark.parametrize(
    "name", ["resnet18.a1_in1k", "resnet18.tv_in1k", "maxvit_base_tf_384.in1k", "volo_d5_448"]
)
def test_a_timm_name_brings_timms_transform(name):
    data = timm.data.resolve_data_config({}, vars(timm.models.get_pretrained_cfg(name)))
    assert_transforms_like(name, timm.data.create_transform(**data))


def test_a_torchvision_name_brings_torchvisions_transform():
    assert_transforms_like("torchvision/swin_t", Swin_T_Weights.IMAGENET1K_V1.transforms())


def assert_transforms_like(name, transform):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (61, 67, 3), np.uint8))
    ours = evaluation_preprocessing(name, None, {})
    found = (np.asarray(ours.resizing.apply(image)) / 255 - ours.mean) / ours.std
    np.testing.assert_allclose(found, transform(image).permute(1, 2, 0), atol=1e-5)


def test_a_given_resizing_replaces_the_librarys(network, media, tmp_path):
    model = saved(tmp_path, network.state_dict(), resize="bilinear")
    assert_matches(model, network, media, transforms.Resize((32, 32)))


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_every_way_to_save_gives_the_tensors(tmp_path, protocol, is_zip):
    base = torch.arange(24.0).view(4, 6)
    marked = base.bfloat16()
    marked.note = Path("a")
    state = {"view": base[1:, ::2].T, "same storage": base, "empty": base[:0], "marked": marked}
    state |= {"count": torch.tensor(3), "mask": base > 4, "weight": torch.nn.Parameter(base.half())}
    if is_zip:
        state["unsigned"] = base.to(torch.uint16)
    beside = [
        partial(torch.optim.SGD, lr=1),
        deque([1, 2]),
        {MODES.BOX: {1}},
        np.ones(2),
        base.device,
    ]
    content = AttributeDict(state=defaultdict(list, state), beside=beside, loss=torch.nn.L1Loss())
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": is_zip}
    torch.save(content, path := tmp_path / "file", **options)
    torch.testing.assert_close(dict(read_file(path)["state"]), state, rtol=0, atol=0)
    path.write_bytes(path.read_bytes()[:-30])
    assert read_file(path) is None


class Planted:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("is_zip", [True, False])
def test_nothing_that_a_file_names_is_called(network, tmp_path, is_zip):
    trace = str(tmp_path / "trace")
    calls = [Planted(os.mkdir, trace), Planted(torch.save, 1, trace), Planted(open, trace, "w")]
    model = saved(tmp_path, {})
    content = {"state_dict": network.state_dict(), "calls": calls}
    torch.save(content, model.weights, _use_new_zipfile_serialization=is_zip)
    check_trained(model)
    assert not Path(trace).exists()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_starting_weights_are_found_like_trained_ones(network, tmp_path, layout):
    weights = saved(tmp_path, LAYOUTS[layout](network)).weights
    built = build_backbone(replace(SMALL, weights=weights), 5)
    assert torch.equal(built.conv1[0].weight, network.conv1[0].weight)


def test_one_of_several_starting_weights_must_be_chosen(network, tmp_path):
    student = timm.create_model(SMALL.name)
    teacher = prefixed("backbone.", network) | {"projector.weight": torch.ones(1)}
    content = {"student": prefixed("backbone.", student), "teacher": teacher}
    backbone = replace(SMALL, weights=saved(tmp_path, content).weights)
    with pytest.raises(InputError, match="one of: student/backbone, teacher/backbone"):
        build_backbone(backbone, 5)
    built = build_backbone(replace(backbone, state_key="teacher/backbone"), 5)
    assert torch.equal(built.conv1[0].weight, network.conv1[0].weight)


def test_half_precision_safetensors_are_scored_in_float32_with_a_crop(network, media, tmp_path):
    half = copy.deepcopy(network).bfloat16()
    model = saved(tmp_path, {}, resize="bicubic", crop_from=37)
    save_file(half.state_dict(), model.weights)
    steps = transforms.Resize(37, MODES.BICUBIC), transforms.CenterCrop(32)
    assert_matches(model, half.float(), media, *steps)


def test_a_network_from_code_can_be_trained_elsewhere(media, tmp_path):
    namespace = {}
    exec(NETWORK_SOURCE, namespace)
    network = sensitive(namespace["build"](3))
    model = replace(saved(tmp_path, lightning(network)), network=code_network(tmp_path))
    assert_matches(model, network, media, transforms.Resize((16, 16)))


@pytest.mark.parametrize("shape", [(50, 50), (41, 77), (90, 43), (20, 31)])
@pytest.mark.parametrize("crop_from", [32, 35, 37, (35, 41)])
def test_resizing_and_cropping_are_torchvisions(shape, crop_from):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))
    for method in ("nearest", "bilinear", "lanczos"):
        expected = transforms.CenterCrop(32)(transforms.Resize(crop_from, MODES(method))(image))
        assert np.array_equal(Resizing(32, method, crop_from).apply(image), expected)


@pytest.mark.parametrize("key", ["state_dict_ema", "state_dict/ema.module"])
def test_averaged_weights_must_be_chosen(network, media, tmp_path, key):
    last = timm.create_model(SMALL.name, num_classes=3).state_dict()
    content = {"state_dict": last, "state_dict_ema": network.state_dict()}
    if "/" in key:
        content = {"state_dict": last | prefixed("ema.module.", network)}
    model = saved(tmp_path, content)
    with pytest.raises(InputError, match=f"2 sets of weights.*\n.*one of: state_dict, {key}"):
        check_trained(model)
    assert_matches(replace(model, state_key=key), network, media)


def without(name):
    return lambda state: {key: value for key, value in state.items() if key != name}


@pytest.mark.parametrize(
    ("alter", "settings", "message"),
    [
        (dict, {"classes": ("a", "b")}, "a head with 3 outputs, but 2 classes"),
        (dict, {"state_key": "ema"}, "no weights under 'ema'"),
        (dict, {"crop_from": 31}, "`crop_from` is below the 32 px"),
        (without("fc.bias"), {}, "lacks 1 tensors, such as fc.bias"),
        (without("bn1.running_var"), {}, "lacks 1 tensors, such as bn1.running_var"),
        (lambda s: s | {"scale": torch.ones(1)}, {}, "too many, such as scale"),
        (lambda s: s | {"bn1.bias": torch.ones(2)}, {}, r"bn1.bias has the shape \[2\]"),
        (lambda s: s | {"fc.bias": torch.full([3], torch.nan)}, {}, "NaN .* in fc.bias"),
        (lambda s: {"other.gain": s["fc.bias"]}, {}, "none of this network's tensors"),
        (lambda _: torch.nn.Linear(1, 1), {}, r"other than weights\n.*model.state_dict\(\)"),
        (
            lambda s: {f"net.{k}": v for k, v in s.items()} | {"temperature": torch.ones(1)},
            {},
            "beside the network, such as temperature\n.*`state_key: net`",
        ),
    ],
)
def test_weights_that_do_not_fit_are_refused(network, tmp_path, alter, settings, message):
    model = replace(saved(tmp_path, alter(dict(network.state_dict()))), **settings)
    with pytest.raises(InputError, match=message):
        check_trained(model)


def test_objects_beside_the_weights_are_never_imported(network, tmp_path, monkeypatch):
    (tmp_path / "colleague.py").write_text("class Settings: pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    settings = __import__("colleague").Settings()
    model = saved(tmp_path, {"state_dict": network.state_dict(), "settings": settings})
    del sys.modules["colleague"]
    check_trained(model)
    assert "colleague" not in sys.modules
