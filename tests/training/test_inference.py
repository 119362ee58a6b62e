import socket
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from support.training_jobs import CLASSES, media_of, run, small_job
from torchvision import transforms

from rankshift.errors import InputError
from rankshift.training.checkpoints.checkpoint import (
    Architecture,
    read_card,
    read_checkpoint,
    write_checkpoint,
)
from rankshift.training.fit.speed import seconds_per_item
from rankshift.training.images.frames import standardize
from rankshift.training.images.preprocessing import IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from rankshift.training.inference.prediction import Classifier, predict


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
def test_standardizing_equals_torchvisions_to_the_bit_and_keeps_the_layout(layout):
    images = torch.rand(5, 3, 19, 19, generator=torch.Generator().manual_seed(0))
    images = images.contiguous(memory_format=layout)
    how = Preprocessing(size=19, mean=IMAGENET_MEAN, std=IMAGENET_STD)
    expected, found = transforms.Normalize(how.mean, how.std)(images), standardize(images, how)
    assert torch.equal(found, expected)
    assert found.is_contiguous(memory_format=layout)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    job = small_job(folder, counts=(20, 10, 10), normalize="training_set")
    return job, run(job, folder)[0]


@pytest.mark.slow
def test_every_way_to_predict_equals_plain_timm_offline(trained, tmp_path, monkeypatch):
    job, checkpoint = trained
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("opened a connection"))
    card, paths = read_card(checkpoint), job.train.media.paths
    network = timm.create_model(card.network.backbone, num_classes=3).eval()
    network.load_state_dict(load_file(checkpoint))
    prepare = transforms.Compose(
        [
            transforms.Resize((32, 32), transforms.InterpolationMode.LANCZOS),
            transforms.ToTensor(),
            transforms.Normalize(card.preprocessing.mean, card.preprocessing.std),
        ]
    )
    expected = network(torch.stack([prepare(Image.open(p)) for p in paths])).softmax(1).detach()
    classifier = Classifier.load(checkpoint)
    assert classifier.classes == CLASSES
    for found in (
        predict(checkpoint, job.train.media, tmp_path),
        predict(checkpoint, job.train.media, None),
        np.concatenate([classifier.probabilities([path.read_bytes()]) for path in paths]),
    ):
        assert found.dtype == np.float64
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.slow
def test_no_items_give_no_rows(trained, tmp_path):
    assert predict(trained[1], media_of([]), tmp_path).shape == (0, 3)


def test_bytes_that_are_no_image_are_refused(trained):
    with pytest.raises(InputError, match="an image given as bytes is not a readable"):
        Classifier.load(trained[1]).probabilities([b"text"])


def test_prediction_takes_smaller_batches_on_a_small_device(trained):
    job, checkpoint = trained

    def small_device(_, arguments):
        if len(arguments[0]) > 5:
            raise torch.OutOfMemoryError

    with torch.nn.modules.module.register_module_forward_pre_hook(small_device):
        found = predict(checkpoint, job.train.media, None)
    np.testing.assert_allclose(found, predict(checkpoint, job.train.media, None), atol=1e-5)


@pytest.mark.slow
def test_cards_and_caches_are_read_without_torch(trained):
    script = (
        "import sys, pathlib, rankshift.readers.array_cache\n"
        "import rankshift.training.checkpoints.checkpoint as c\n"
        "print(c.read_card(pathlib.Path(sys.argv[1])).support, 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, trained[1]], text=True)
    assert output == "(20, 10, 10) False\n"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "cut off"),
        (lambda content: content[:-100], "cut off"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content: content.replace(b"green", b"brown"), "checksum"),
        (lambda content: content.replace(b'format\\": 3', b'format\\": 9'), "Upgrade rankshift"),
    ],
)
def test_a_damaged_or_newer_checkpoint_is_refused(trained, tmp_path, damage, message):
    path = tmp_path / "model.safetensors"
    path.write_bytes(damage(trained[1].read_bytes()))
    for read in (read_card, Classifier.load):
        with pytest.raises(InputError, match=message):
            read(path)


def test_other_files_are_no_checkpoints(tmp_path):
    save_file({"a": torch.zeros(1)}, tmp_path / "other.safetensors")
    with pytest.raises(InputError, match="rankshift did not write it"):
        read_card(tmp_path / "other.safetensors")
    with pytest.raises(InputError, match="No such file"):
        read_card(tmp_path / "absent")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hf-hub:timm/resnet18.a1_in1k", "unknown backbone"),
        ("local-dir:weights", "unknown backbone"),
        ("test_vit", "weights don't fit"),
    ],
)
def test_a_card_can_name_only_an_installed_network_that_fits(trained, tmp_path, name, message):
    card, weights = read_checkpoint(trained[1])
    altered = card.model_copy(update={"network": Architecture(backbone=name)})
    write_checkpoint(tmp_path / "altered", altered, weights)
    with pytest.raises(InputError, match=message):
        Classifier.load(tmp_path / "altered")


def test_the_estimate_gives_the_checkpoints_size(trained, tmp_path):
    job = small_job(tmp_path, epochs=4, head_epochs=2, unfreeze=0.5)
    seconds, size = seconds_per_item(job)
    assert seconds > 0
    assert size == pytest.approx(trained[1].stat().st_size, rel=0.02)
