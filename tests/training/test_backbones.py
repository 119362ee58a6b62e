import re
from urllib.error import URLError

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from support.training_jobs import run, small_job

from rankshift.errors import InputError
from rankshift.training.backbones import installed as installed_backbones
from rankshift.training.backbones.building import build_backbone, check_backbone
from rankshift.training.backbones.layers import enter_training_mode, freeze
from rankshift.training.fit.frozen import find_frozen_prefix
from rankshift.training.fit.job import Backbone
from rankshift.training.inference.prediction import predict
from rankshift.training.runtime.devices import Device

# Counted from each architecture's definition: 60% of its layers, rounded down, come before.
FIRST_TO_LEARN = {
    **{f"convnext_{size}": "features.4" for size in ("tiny", "small", "base", "large")},  # 4 of 8
    "resnet18": "layer3.0",  # 4 of 8
    "resnet34": "layer3.2",  # 9 of 16
    "resnet50": "layer3.2",
    "resnet101": "layer3.12",  # 19 of 33
    "resnet152": "layer3.19",  # 30 of 50
    "vgg11": "features.11",  # 4 of 8
    "vgg13": "features.15",  # 6 of 10
    "vgg16": "features.17",  # 7 of 13
    "vit_b_16": "encoder.layers.encoder_layer_7",  # 7 of 12
    "vit_b_32": "encoder.layers.encoder_layer_7",
    "vit_l_16": "encoder.layers.encoder_layer_14",  # 14 of 24
    "vit_l_32": "encoder.layers.encoder_layer_14",
}
LAYERS = {f"torchvision/{name}": first for name, first in FIRST_TO_LEARN.items()} | {
    "resnet50": "layer3.2",
    "vit_base_patch16_224": "blocks.7",
}


@pytest.mark.parametrize(("name", "first"), LAYERS.items())
def test_the_last_40_percent_of_the_layers_learn(name, first):
    with torch.device("meta"):
        network = build_backbone(Backbone(name, pretrained=False), 23)
    freeze(network, 0.4)
    enter_training_mode(network, 0.4)
    learns = {name: weights.requires_grad for name, weights in network.named_parameters()}
    start = next(index for index, name in enumerate(learns) if name.startswith(f"{first}."))
    assert list(learns.values()) == [False] * start + [True] * (len(learns) - start)
    for module in network.modules():
        if not list(module.children()):
            assert all(weights.requires_grad == module.training for weights in module.parameters())
    freeze(network, 0)
    assert [len(weights) for weights in network.parameters() if weights.requires_grad] == [23, 23]


@pytest.fixture
def few_blocks(monkeypatch):
    """The same architectures with fewer weights, whose number is what takes the time."""

    def override(network_class, **settings):
        init = network_class.__init__
        monkeypatch.setattr(network_class, "__init__", lambda net, **k: init(net, **k | settings))

    override(timm.models.MetaFormer, depths=[1, 1, 2, 2], dims=[32, 32, 64, 64])
    override(timm.models.VisionTransformerDistilled, depth=3)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("test_convnext", 32),
        ("test_efficientnet", 32),
        ("caformer_s18", 32),
        ("deit_tiny_distilled_patch16_224", 32),
        ("torchvision/squeezenet1_1", 48),
    ],
)
def test_a_backbone_trains_in_two_phases_and_predicts(few_blocks, tmp_path, name, size):
    backbone = Backbone(name, pretrained=False, size=size)
    job = small_job(tmp_path, backbone, (2, 1, 1), epochs=4, head_epochs=2, unfreeze=0.4, lr=1e-4)
    checkpoint, outcome = run(job, tmp_path)
    scores = predict(checkpoint, job.validation.media, None)
    loss = -np.log(scores[np.arange(9), np.repeat([0, 1, 2], 3)]).mean()
    assert outcome.history[-1].metrics["val_loss"] == pytest.approx(loss, abs=1e-5)


def test_frozen_layers_are_not_precomputed_across_a_skip_connection():
    class Bypass(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = torch.nn.Conv2d(3, 4, 1).requires_grad_(False)
            self.branch = torch.nn.Conv2d(4, 4, 1)
            self.gate = torch.nn.Parameter(torch.zeros(1), requires_grad=False)

        def forward(self, images):
            early = self.stem(images)
            return (self.branch(early) + self.gate * early).mean((2, 3))

    assert find_frozen_prefix(Bypass(), 4, Device("cpu", "float32")) is None


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        (Backbone("resnet_18"), "Did you mean 'resnet18'"),
        (Backbone("resnet18.a1_in1"), "Did you mean 'resnet18.a1_in1k'"),
        (Backbone("torchvision/convnext_tini"), "Did you mean 'torchvision/convnext_tiny'"),
        (Backbone("torchvision/fasterrcnn_resnet50_fpn"), "unknown backbone"),
        (Backbone("test_vit", False, size=8), "can't take images of 8 px"),
        (Backbone("torchvision/vit_b_32", False, size=100), "can't take images of 100 px"),
        (Backbone("torchvision/vit_b_32", size=64), "take only 224 px"),
        (Backbone("resnet18", False, size=10**6), "the limit is 4096"),
        (Backbone("resnet50t", size=32), "no pretrained weights exist"),
    ],
)
def test_a_backbone_that_cannot_be_trained_is_refused(backbone, message):
    with pytest.raises(InputError, match=re.escape(message)):
        check_backbone(backbone)


def unreachable(*_, **__):
    raise URLError("no route")


@pytest.fixture
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(installed_backbones, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", unreachable)
    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", unreachable)


@pytest.mark.parametrize("name", ["test_resnet", "torchvision/resnet18"])
def test_a_failed_download_never_falls_back_on_random_weights(offline, tmp_path, name):
    backbone = Backbone(name, size=32)
    with pytest.raises(InputError, match=r"can't be downloaded.*no route"):
        check_backbone(backbone)
    with pytest.raises(InputError, match="can't be downloaded"):
        run(small_job(tmp_path, backbone), tmp_path)


def assert_same_but_for_the_head(network, source, head):
    state = network.state_dict()
    for name, weights in source.state_dict().items():
        assert torch.equal(state[name], weights) != name.startswith(head)


@pytest.mark.slow
def test_pretrained_weights_are_the_hubs():
    backbone = Backbone("resnet18.a1_in1k")
    check_backbone(backbone)
    source = timm.create_model(backbone.name, pretrained=True)
    assert_same_but_for_the_head(build_backbone(backbone, 3), source, "fc.")


@pytest.mark.slow
def test_torchvision_is_asked_for_its_first_imagenet_weights(offline, monkeypatch):
    source = torchvision.models.resnet50()
    served = {torchvision.models.ResNet50_Weights.IMAGENET1K_V1.url: source.state_dict()}
    monkeypatch.setattr(
        "torchvision.models._api.load_state_dict_from_url", lambda url, **_: served[url]
    )
    assert_same_but_for_the_head(build_backbone(Backbone("torchvision/resnet50"), 3), source, "fc.")


@pytest.fixture(scope="module")
def resnet18():
    return torchvision.models.resnet18(num_classes=3)


@pytest.mark.parametrize("save", [save_file, torch.save])
@pytest.mark.parametrize("name", ["resnet18", "torchvision/resnet18"])
def test_local_weights_need_no_network(offline, resnet18, tmp_path, name, save):
    save(resnet18.state_dict(), tmp_path / "weights")
    network = build_backbone(Backbone(name, weights=tmp_path / "weights"), 3)
    assert_same_but_for_the_head(network, resnet18, "fc.")


def test_local_weights_are_adapted_to_another_size(offline, tmp_path):
    source = timm.create_model("test_vit")
    save_file(source.state_dict(), tmp_path / "weights")
    network = build_backbone(Backbone("test_vit", weights=tmp_path / "weights", size=32), 3)
    assert network.pos_embed.shape[1] == 5
    assert torch.equal(network.pos_embed[0, 0], source.pos_embed[0, 0])


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (lambda state: state.pop("bn1.weight"), "lacks 1 tensors, such as bn1.weight"),
        (lambda state: state.update(extra=torch.ones(1)), "too many, such as extra"),
        (lambda state: state.update({"bn1.bias": torch.ones(1, 2)}), "size mismatch for bn1.bias"),
        (lambda state: state.update(dict.fromkeys(state, print)), "something other than weights"),
    ],
)
def test_local_weights_that_do_not_fit_are_refused(offline, tmp_path, alter, message):
    state = timm.create_model("test_resnet").state_dict()
    alter(state)
    torch.save(state, tmp_path / "weights.pth")
    with pytest.raises(InputError, match=message):
        check_backbone(Backbone("test_resnet", weights=tmp_path / "weights.pth"))
