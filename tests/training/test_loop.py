import errno
import gc
import json
import os
import resource
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from sklearn.metrics import f1_score, log_loss
from support.training_jobs import CLASSES, SMALL, run, small_job
from torch.optim.optimizer import register_optimizer_step_pre_hook

from rankshift.errors import StageError
from rankshift.training.backbones.building import build_backbone
from rankshift.training.checkpoints.checkpoint import read_card, read_checkpoint
from rankshift.training.fit import phase
from rankshift.training.fit.job import Backbone
from rankshift.training.fit.recipe import item_losses
from rankshift.training.inference.prediction import predict
from rankshift.training.runtime.devices import reseed

EVERY_PART = {
    "epochs": 5,
    "head_epochs": 2,
    "unfreeze": 0.5,
    "warmup_epochs": 1,
    "schedule": "cosine",
    "sampling": "inverse_frequency",
    "class_weights": True,
    "loss": "focal",
    "accumulate": 2,
    "normalize": "training_set",
    "keep": "best",
}
AUGMENTED = {"geometric": True, "photometric": "sparse_mix"}
VIT = Backbone("test_vit", pretrained=False, size=32)


class Stop(Exception):
    pass


def stop_after(number):
    def on_epoch(epoch):
        if epoch.number == number:
            raise Stop

    return on_epoch


def starting_weights(job):
    reseed(job.seed, 0)
    state = build_backbone(job.network, len(job.classes)).state_dict()
    return {name: tensor.numpy() for name, tensor in state.items()}


def changed(job, checkpoint):
    start, end = starting_weights(job), read_checkpoint(checkpoint)[1]
    return {name for name in start if not np.array_equal(start[name], end[name])}


def script_scores(monkeypatch, scores):
    remaining = iter(scores)
    monkeypatch.setattr(phase, "point_scores", lambda *_: {"macro_f1": next(remaining)})


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The default small job, its checkpoint and its outcome."""
    folder = tmp_path_factory.mktemp("plain")
    job = small_job(folder)
    return job, *run(job, folder)


@pytest.fixture(scope="module")
def every_part(tmp_path_factory):
    folder = tmp_path_factory.mktemp("every_part")
    job = small_job(folder, **EVERY_PART)
    return job, *run(job, folder)


@pytest.mark.slow
def test_a_model_learns_and_its_validation_scores_are_those_of_its_checkpoint(tmp_path):
    job = small_job(tmp_path, epochs=8)
    checkpoint, outcome = run(job, tmp_path)
    scores = predict(checkpoint, job.validation.media, None)
    truth = [CLASSES.index(label) for label in job.validation.labels]
    last = outcome.history[-1].metrics
    assert last["val_macro_f1"] == f1_score(truth, scores.argmax(1), average="macro") == 1
    assert last["val_loss"] == pytest.approx(log_loss(truth, scores), abs=1e-5)
    assert (outcome.kept_epoch, outcome.size, outcome.precision) == (8, 32, "float32")


@pytest.mark.slow
def test_the_same_job_gives_the_same_bytes_whatever_ran_before(every_part, tmp_path):
    job, cold, _ = every_part
    other, _ = run(replace(job, seed=1), tmp_path, "other")
    torch.rand(7)
    elsewhere = replace(small_job(tmp_path / "moved", **EVERY_PART), name="renamed")
    warm, _ = run(elsewhere, tmp_path, "warm")
    assert cold.read_bytes() == warm.read_bytes() != other.read_bytes()


def test_the_checkpoint_has_one_key_of_sorted_json_and_ordinary_permissions(tmp_path):
    checkpoint, _ = run(small_job(tmp_path, counts=(5, 0, 3)), tmp_path)
    with safe_open(checkpoint, "np") as stored:
        [text] = stored.metadata().values()
    assert text == json.dumps(json.loads(text), sort_keys=True)
    card = read_card(checkpoint)
    assert (card.classes, card.support, card.media) == (CLASSES, (5, 0, 3), "image")
    (tmp_path / "plain").touch()
    assert checkpoint.stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.slow
@pytest.mark.parametrize(
    ("network", "recipe", "stops"),
    [
        (SMALL, EVERY_PART, (1, 2, 3, 5)),
        (SMALL, {"epochs": 3, "optimizer": "sgd", **AUGMENTED}, (1, 2)),
        (VIT, {"epochs": 3, "precision": "float16"}, (2,)),
        (VIT, {"epochs": 4, "head_epochs": 2, "unfreeze": 0.5, "precision": "bfloat16"}, (1, 3)),
    ],
)
def test_an_interrupted_job_ends_with_the_same_bytes(tmp_path, network, recipe, stops):
    job = small_job(tmp_path, network, (6, 5, 5), **recipe)
    whole, expected = run(job, tmp_path, "whole")
    for number in stops:
        with pytest.raises(Stop):
            run(job, tmp_path, "broken", stop_after(number))
        assert not (tmp_path / "broken.safetensors").exists()
    heard = []
    broken, outcome = run(job, tmp_path, "broken", heard.append)
    assert broken.read_bytes() == whole.read_bytes()
    assert outcome.history == expected.history
    assert tuple(heard) == expected.history[stops[-1] :]


@pytest.mark.slow
def test_a_killed_process_is_resumed_by_another(tmp_path):
    recipe = EVERY_PART | AUGMENTED
    script = (
        "import os, sys, pathlib, torch; from support.training_jobs import run, small_job\n"
        f"torch.set_num_threads({torch.get_num_threads()}); folder = pathlib.Path(sys.argv[1])\n"
        "kill = lambda epoch: epoch.number == 3 and os.kill(os.getpid(), 9)\n"
        f"run(small_job(folder, **{recipe}), folder, 'killed', kill)"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    child = subprocess.run([sys.executable, "-c", script, tmp_path], env=environment)
    assert child.returncode == -signal.SIGKILL
    job, heard = small_job(tmp_path, **recipe), []
    resumed, _ = run(job, tmp_path, "killed", heard.append)
    assert [epoch.number for epoch in heard] == [4, 5]
    assert resumed.read_bytes() == run(job, tmp_path, "whole")[0].read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["flipped", "cut", "another job"])
def test_unusable_resume_state_restarts_the_job_with_a_warning(plain, tmp_path, fault):
    job, uninterrupted, _ = plain
    with pytest.raises(Stop):
        run(replace(job, seed=int(fault == "another job")), tmp_path, on_epoch=stop_after(1))
    state = tmp_path / "cell" / "state.safetensors"
    content = state.read_bytes()
    damaged = {"flipped": content[:-1] + bytes([content[-1] ^ 1]), "cut": content[:-9]}
    state.write_bytes(damaged.get(fault, content))
    heard = []
    checkpoint, outcome = run(job, tmp_path, on_epoch=heard.append)
    assert len(heard) == 2
    assert "training starts again" in outcome.warnings[0]
    assert checkpoint.read_bytes() == uninterrupted.read_bytes()


def test_head_epochs_change_only_the_head(tmp_path):
    job = small_job(tmp_path, head_epochs=2)
    assert changed(job, run(job, tmp_path)[0]) == {"fc.weight", "fc.bias"}


@pytest.mark.parametrize("augmentation", [{}, AUGMENTED])
def test_frozen_layers_keep_their_weights_and_batch_statistics(tmp_path, augmentation):
    recipe = {"epochs": 3, "head_epochs": 1, "unfreeze": 0.4, **augmentation}
    job = small_job(tmp_path, counts=(3, 3, 2), **recipe)  # 2 of its 4 blocks are frozen
    expected = {n for n in starting_weights(job) if n.startswith(("layer3", "layer4", "fc"))}
    assert changed(job, run(job, tmp_path)[0]) == expected


@pytest.mark.slow
@pytest.mark.parametrize("network", [SMALL, VIT])
def test_running_frozen_layers_once_learns_what_running_them_always_does(
    tmp_path, monkeypatch, network
):
    job = small_job(tmp_path, network, epochs=6, head_epochs=3, unfreeze=0.5, optimizer="sgd")
    seen = []

    def count_images(module, arguments):
        if isinstance(module, torch.nn.Conv2d) and module.in_channels == 3:
            seen.extend(image for image in arguments[0] if 0 < image.abs().max() < 2.7)

    with torch.nn.modules.module.register_module_forward_pre_hook(count_images):
        once, _ = run(job, tmp_path, "once")
        assert len(seen) == 2 * 33
        monkeypatch.setattr(phase, "MAX_FEATURE_CACHE_BYTES", 0)
        always, _ = run(job, tmp_path, "always")
        assert len(seen) == (2 + 6) * 33
    expected = read_checkpoint(always)[1]
    for name, weights in read_checkpoint(once)[1].items():
        np.testing.assert_allclose(weights, expected[name], atol=1e-5)


@pytest.mark.slow
def test_the_optimiser_follows_the_schedule(tmp_path):
    job = small_job(
        tmp_path,
        epochs=5,
        head_epochs=1,
        head_lr=0.01,
        lr=0.003,
        warmup_epochs=1,
        schedule="cosine",
    )
    used = []
    with register_optimizer_step_pre_hook(
        lambda optimizer, *_: used.append(optimizer.param_groups[0]["lr"])
    ):
        _, outcome = run(job, tmp_path)
    reference = torch.optim.SGD([torch.zeros(1)], 0.003)
    cosine, expected = torch.optim.lr_scheduler.CosineAnnealingLR(reference, 9), []
    for _ in range(9):
        expected += cosine.get_last_lr()
        reference.step()
        cosine.step()
    assert used == pytest.approx([0.01] * 3 + [0.001, 0.002, 0.003] + expected)
    assert [epoch.metrics["lr"] for epoch in outcome.history] == used[::3]


@pytest.mark.parametrize("passes", [1, 3, 12])
def test_a_step_equals_torchs_weighted_step_however_many_passes_it_takes(tmp_path, passes):
    recipe = {"optimizer": "sgd", "lr": 0.1, "class_weights": True, "accumulate": passes}
    job = small_job(tmp_path, VIT, (7, 4, 1), epochs=1, batch_size=12, **recipe)
    checkpoint, outcome = run(job, tmp_path)
    reseed(job.seed, 0)
    network = build_backbone(VIT, 3)
    resized = [Image.open(p).resize((32, 32), Image.LANCZOS) for p in job.train.media.paths]
    images = torch.tensor(np.stack(resized)).permute(0, 3, 1, 2) / 255 * 2 - 1
    truth = torch.tensor([CLASSES.index(label) for label in job.train.labels])
    loss = torch.nn.functional.cross_entropy(network(images), truth, 1 / torch.tensor([7, 4, 1]))
    loss.backward()
    torch.optim.SGD(network.parameters(), 0.1, weight_decay=1e-4).step()
    assert outcome.history[0].metrics["train_loss"] == pytest.approx(loss.item(), abs=1e-5)
    for name, weights in read_checkpoint(checkpoint)[1].items():
        np.testing.assert_allclose(weights, network.state_dict()[name], atol=1e-5)


def test_augmentation_reaches_training_but_not_evaluation(plain, tmp_path):
    job = small_job(tmp_path, **AUGMENTED)
    checkpoint, outcome = run(job, tmp_path)
    assert checkpoint.read_bytes() != plain[1].read_bytes()
    scores = predict(checkpoint, job.validation.media, None)
    truth = [CLASSES.index(label) for label in job.validation.labels]
    assert outcome.history[-1].metrics["val_loss"] == pytest.approx(log_loss(truth, scores), 1e-5)


@pytest.mark.slow
def test_validation_items_do_not_change_the_last_epochs_weights(tmp_path):
    job = small_job(tmp_path, counts=(4, 3, 3), **EVERY_PART | {"keep": "last"})
    without, _ = run(replace(job, validation=None), tmp_path, "without")
    assert run(job, tmp_path)[0].read_bytes() == without.read_bytes()


def test_normalisation_is_measured_on_the_training_items_alone(tmp_path):
    job = small_job(tmp_path, counts=(6, 1, 1), epochs=1, normalize="training_set")
    preprocessing = read_card(run(job, tmp_path)[0]).preprocessing
    resized = [Image.open(p).resize((32, 32), Image.LANCZOS) for p in job.train.media.paths]
    pixels = np.stack(resized).reshape(-1, 3) / 255
    np.testing.assert_allclose(
        [preprocessing.mean, preprocessing.std], [pixels.mean(0), pixels.std(0)]
    )


@pytest.mark.slow
def test_early_stopping_keeps_the_best_epoch_across_a_resume(plain, tmp_path, monkeypatch):
    job = small_job(tmp_path, epochs=9, keep="best", patience=3)
    script_scores(monkeypatch, [0.1, 0.5, 0.4, 0.5, 0.2])
    with pytest.raises(Stop):
        run(job, tmp_path, on_epoch=stop_after(4))
    checkpoint, outcome = run(job, tmp_path)
    assert (len(outcome.history), outcome.kept_epoch) == (5, 2)
    assert checkpoint.read_bytes() == plain[1].read_bytes()  # which has two epochs


@pytest.mark.slow
def test_patience_starts_after_the_head_epochs(tmp_path, monkeypatch):
    script_scores(monkeypatch, [0.5] + [0.1] * 8)
    job = small_job(tmp_path, epochs=9, head_epochs=4, keep="best", patience=2)
    checkpoint, outcome = run(job, tmp_path)
    assert (len(outcome.history), outcome.kept_epoch) == (6, 1)
    assert changed(job, checkpoint) == {"fc.weight", "fc.bias"}


def test_an_undefined_metric_keeps_the_last_epoch_with_a_warning(tmp_path, monkeypatch):
    script_scores(monkeypatch, [float("nan")] * 2)
    _, outcome = run(small_job(tmp_path, keep="best", patience=1), tmp_path)
    assert outcome.kept_epoch == 2
    assert "undefined" in outcome.warnings[0]


@pytest.mark.parametrize("passes", [1, 8])
def test_a_last_batch_of_one_item_is_trained_on(tmp_path, passes):
    job = small_job(tmp_path, counts=(3, 3, 3), epochs=1, accumulate=passes)
    assert np.isfinite(run(job, tmp_path)[1].history[0].metrics["train_loss"])


def test_batches_of_one_item_are_explained(tmp_path):
    with pytest.raises(StageError, match="Raise `batch_size`"):
        run(small_job(tmp_path, batch_size=1), tmp_path)


@pytest.mark.parametrize("counts", [(8, 8, 8), (2, 2, 2)])
def test_divergence_is_an_error_and_leaves_no_checkpoint(tmp_path, counts):
    with pytest.raises(StageError, match=r"small: .* NaN .* epoch 1\n  Lower `lr`"):
        run(small_job(tmp_path, counts=counts, epochs=1, lr=1e30), tmp_path)
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.filterwarnings("ignore:put_ does not have a deterministic")
def test_an_operation_that_cannot_repeat_is_allowed_with_a_warning(tmp_path, monkeypatch):
    def losses(*arguments):
        torch.zeros(1).put_(torch.tensor([0]), torch.ones(1))
        return item_losses(*arguments)

    monkeypatch.setattr(phase, "item_losses", losses)
    [warning] = run(small_job(tmp_path), tmp_path)[1].warnings
    assert warning.startswith("put_ is not repeatable")
    assert not torch.are_deterministic_algorithms_enabled()


def test_running_out_of_memory_names_the_setting_that_helps(tmp_path, monkeypatch):
    monkeypatch.setattr(phase, "item_losses", lambda *_: torch.empty(2**58))
    with pytest.raises(StageError, match=r"out of memory with 8 items.*\n  Set `accumulate: 2`"):
        run(small_job(tmp_path), tmp_path)
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize("limit", [10_000, 500_000], ids=["in the cache", "in the state"])
def test_a_disk_that_takes_no_more_is_an_oserror_and_loses_nothing(tmp_path, limit):
    job = small_job(tmp_path)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        with pytest.raises(OSError) as raised:
            run(job, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert raised.value.errno == errno.EFBIG
    assert not list(tmp_path.rglob("*partial*"))
    assert run(job, tmp_path)[1].warnings == ()


@pytest.mark.slow
def test_a_finished_cell_frees_its_tensors_without_the_garbage_collector(tmp_path):
    def tensors():
        return sum(issubclass(type(value), torch.Tensor) for value in gc.get_objects())

    job = small_job(tmp_path, counts=(3, 3, 2), **EVERY_PART)
    run(job, tmp_path, "first")  # PyTorch keeps a few for good on first use
    gc.disable()
    gc.freeze()  # hides the existing objects from get_objects, which is slow on so many
    try:
        before = tensors()
        predict(run(job, tmp_path, "second")[0], job.train.media, tmp_path / "cache")
        assert tensors() == before
    finally:
        gc.unfreeze()
        gc.enable()
