"""A program that imports rankshift keeps its settings."""

import gc
import importlib.util
import os
import pkgutil
import platform
import random
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from support.training_jobs import run, small_job

from rankshift.errors import StageError
from rankshift.training.backbones.building import check_backbone
from rankshift.training.fit.speed import seconds_per_item
from rankshift.training.inference.prediction import Classifier, predict
from rankshift.training.runtime import allocator
from rankshift.training.runtime.devices import deterministic


def global_state():
    cudnn = torch.backends.cudnn
    return {
        "environment": dict(os.environ),
        "warnings": list(warnings.filters),
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "Pillow": Image.MAX_IMAGE_PIXELS,
        "random": (random.getstate(), np.random.get_state()[1].tolist()),
        "torch's random": torch.get_rng_state().tolist(),
        "determinism": torch.get_deterministic_debug_mode(),
        "filling": torch.utils.deterministic.fill_uninitialized_memory,
        "cuDNN": (cudnn.enabled, cudnn.benchmark, cudnn.deterministic, cudnn.allow_tf32),
        "modes": (torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")),
        "defaults": (torch.get_num_threads(), torch.get_default_dtype()),
    }


def executed_again(name):
    """A second copy of a module, so that its top level runs without its libraries'."""
    spec = importlib.util.find_spec(name)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def mallopt_calls(monkeypatch):
    calls = []
    libc = SimpleNamespace(mallopt=lambda *pair: calls.append(pair), malloc_trim=lambda _: None)
    monkeypatch.setattr(allocator, "ctypes", SimpleNamespace(CDLL=lambda _: libc))
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.36"))
    # An earlier test may have run a command in this process.
    initial = executed_again(allocator.__name__)._tuning_allowed
    monkeypatch.setattr(allocator, "_tuning_allowed", initial)
    return calls


@pytest.mark.parametrize("package", ["training", "tools.audit", "datasets", "readers"])
def test_importing_changes_no_global_state(package):
    path = importlib.import_module(f"rankshift.{package}").__path__
    for module in pkgutil.walk_packages(path, f"rankshift.{package}."):
        importlib.import_module(module.name)
        warnings.simplefilter("default")  # so that adding a filter again would change the order
        before = global_state()
        executed_again(module.name)
        assert global_state() == before, module.name


@pytest.mark.parametrize("workspace", [None, ":16:8"])
def test_calls_leave_the_process_as_they_found_it(tmp_path, monkeypatch, mallopt_calls, workspace):
    monkeypatch.delenv("CUBLAS_WORKSPACE_CONFIG", raising=False)
    if workspace:
        monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", workspace)
        monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    job = small_job(tmp_path, counts=(2, 2, 2), epochs=1)
    checkpoint = tmp_path / "cell.safetensors"
    before = global_state()
    for call in (
        lambda: check_backbone(job.network),
        lambda: seconds_per_item(job),
        lambda: run(job, tmp_path),
        lambda: predict(checkpoint, job.train.media, tmp_path / "cache"),
        lambda: Classifier.load(checkpoint).probabilities(job.train.media.paths),
    ):
        call()
        assert global_state() == before
    assert mallopt_calls == []


def test_a_failed_training_restores_the_settings_too(tmp_path):
    before = global_state()
    with pytest.raises(StageError):
        run(small_job(tmp_path, counts=(2, 2, 2), epochs=1, lr=1e30), tmp_path)
    assert global_state() == before


def test_an_entry_point_can_have_freed_memory_kept_during_training(tmp_path, mallopt_calls):
    allocator.allow_allocator_tuning()
    during = {}
    job = small_job(tmp_path, counts=(2, 2, 2), epochs=1)
    run(job, tmp_path, on_epoch=lambda _: during.update(mallopt_calls))
    assert during[allocator.MMAP_MAX] == 0
    assert dict(mallopt_calls)[allocator.MMAP_MAX] == 65536  # the default, from mallopt(3)


def float32_precisions():
    backends = torch.backends
    scopes = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul
    return [scope.fp32_precision for scope in scopes]


@pytest.mark.parametrize(
    "allow",
    [
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    ],
)
def test_tf32_is_off_however_it_was_allowed_and_then_on_again(allow):
    with deterministic():  # so that this test leaves no setting behind
        allow()
        before = float32_precisions()
        with deterministic():
            assert set(float32_precisions()) <= {"ieee", "none"}
            assert not torch.backends.cuda.matmul.allow_tf32
            assert not torch.backends.cudnn.allow_tf32
        assert float32_precisions() == before
