"""What runs only on a GPU, as far as fake tensors go: they have a device and a type, but no values.

Pinning, backward passes and cuDNN need a driver even then, so stand-ins take their place.
"""

import threading

import numpy as np
import pytest
import torch
from support.training_jobs import small_job
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from rankshift.config.recipes import Recipe
from rankshift.training.backbones.building import build_backbone
from rankshift.training.backbones.installed import RepeatableAdaptivePool, pool_by_products
from rankshift.training.backbones.sequences import SequenceModel
from rankshift.training.checkpoints.checkpoint import SequenceShape
from rankshift.training.fit.job import Backbone
from rankshift.training.fit.preparation import prepare
from rankshift.training.images.augment import augment
from rankshift.training.images.frames import standardize
from rankshift.training.images.preprocessing import Preprocessing
from rankshift.training.runtime import transfers
from rankshift.training.runtime.devices import Device

EVERY_TRANSFORM = {"geometric": True, "photometric": "sparse_mix"}
pytestmark = pytest.mark.filterwarnings("ignore:Accessing the data pointer of FakeTensor")


class Traffic(TorchDispatchMode):
    """Notes every operation, and each one that passes between the host and the device."""

    def __init__(self):
        super().__init__()
        self.operations, self.crossings = [], []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name, result = func.__name__.partition(".")[0], func(*args, **kwargs or {})
        self.operations.append(name)
        source = args[0] if args else None
        if torch.is_tensor(source) and torch.is_tensor(result) and source.is_cpu != result.is_cpu:
            is_asynchronous = source.is_cpu and kwargs.get("non_blocking")
            self.crossings.append("asynchronous" if is_asynchronous else "blocking")
        return result


@pytest.fixture
def pinned(monkeypatch):
    tensors = []
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensors.append(tensor) or tensor)
    return tensors


def fake():
    return FakeTensorMode(allow_non_fake_inputs=True)


def test_augmentation_makes_one_pinned_copy_and_never_waits(pinned):
    with fake(), Traffic() as traffic:
        images = torch.zeros(200, 3, 8, 8, device="cuda")
        augment(images, Recipe(**EVERY_TRANSFORM), np.random.default_rng(0))
    assert traffic.operations.count("index_put_") == 6  # every transform fired
    assert (traffic.crossings, len(pinned)) == (["asynchronous"], 1)


def test_arrays_that_travel_together_arrive_as_they_were(monkeypatch):
    monkeypatch.setattr(transfers, "to_device", lambda array, _: torch.from_numpy(array))
    numbers = np.arange(24, dtype=np.float32)
    arrays = [numbers[:5], numbers.reshape(2, 3, 4).transpose(2, 0, 1), numbers.reshape(-1, 1)]
    arrived = transfers.all_to_device(arrays, "cuda")
    assert [tensor.tolist() for tensor in arrived] == [array.tolist() for array in arrays]


@pytest.mark.slow
def test_a_jobs_batches_reach_the_gpu_with_no_blocking_copy(tmp_path, pinned, monkeypatch):
    monkeypatch.setattr(Device, "move", lambda _, network: network)
    device = Device("cuda", "bfloat16")
    loader = prepare(small_job(tmp_path, **EVERY_TRANSFORM), tmp_path, device).train
    batches, rng = np.arange(24).reshape(3, 8), np.random.default_rng(0)
    with fake(), Traffic() as traffic, loader.inputs(batches, device, rng) as inputs:
        found = [(batch.device.type, *batch.shape) for batch in inputs]
    assert found == [("cuda", 8, 3, 32, 32)] * 3
    # The pixels, the augmentation's numbers, and the mean and deviation.
    assert (traffic.crossings, len(pinned)) == (["asynchronous"] * 3 * 3, 3 * 3)


def test_standardizing_on_mps_waits_for_its_copy():
    class Copies(TorchFunctionMode):  # this build can't even fake a copy to MPS
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func is torch.Tensor.to:
                copies.append((getattr(args[1], "type", args[1]), kwargs.get("non_blocking")))
                return args[0]
            return func(*args, **kwargs or {})

    class OnMps(torch.Tensor):
        device = torch.device("mps")

    copies, values = [], torch.ones(1, 3, 1, 1)
    images = values.as_subclass(OnMps)
    with Copies():
        standardize(images, Preprocessing(size=1, mean=(0, 0.5, 1), std=(1, 0.25, 1)))
    assert copies == [("mps", None)]
    assert values.flatten().tolist() == [1, 2, 0]


def test_batches_are_read_ahead_in_order_but_not_without_bound(pinned):
    reads, third_is_read = [], threading.Event()

    def read(size):
        reads.append(size)
        if size == 3:
            third_is_read.set()
        return np.zeros(size)

    with fake():
        batches = transfers.prefetched(read, range(1, 9), "cuda")
        assert len(next(batches)) == 1
        assert third_is_read.wait(30)  # while the first is in use
        assert reads == [1, 2, 3]
        assert [len(batch) for batch in batches] == list(range(2, 9))


def test_a_failed_read_reaches_the_loop_and_leaves_no_thread(pinned):
    def read(number):
        raise OSError(f"batch {number}")

    before = threading.active_count()
    with fake(), pytest.raises(OSError, match="batch 0"):
        list(transfers.prefetched(read, range(9), "cuda"))
    assert threading.active_count() == before


def test_the_gru_runs_in_float32_under_bfloat16_autocast(monkeypatch):
    def gru(_, states):
        seen.append((states.dtype, torch.is_autocast_enabled("cuda")))
        return states.new_empty(*states.shape[:2], 16), None

    monkeypatch.setattr(nn.GRU, "forward", gru)
    monkeypatch.setattr(nn.GRU, "flatten_parameters", lambda _: None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda *_, **__: True)
    shape = SequenceShape(kind="gru", window=5, width=8, layers=2, features=4, encoder_classes=2)
    seen, autocast = [], Device("cuda", "bfloat16").autocast()
    with fake(), torch.device("cuda"), torch.no_grad(), autocast:
        logits = SequenceModel(shape, 3)(torch.zeros(2, 5, 4))
    assert seen == [(torch.float32, False)] * 2
    assert logits.dtype == torch.bfloat16  # the layers around it are still cast


@pytest.mark.parametrize(("name", "size"), [("vgg11", 224), ("vgg11", 96), ("alexnet", 224)])
def test_vgg_and_alexnet_use_no_pool_that_cuda_cannot_repeat(name, size):
    with torch.device("meta"):  # as a GPU is, it is not the CPU
        network = build_backbone(Backbone(f"torchvision/{name}", False, size=size), 3)
        with Traffic() as traffic:
            network(torch.zeros(2, 3, size, size)).sum().backward()
    assert "convolution_backward" in traffic.operations
    assert not [name for name in traffic.operations if "adaptive" in name]


@pytest.mark.parametrize("shape", [(7, 7), (1, 1), (3, 5), (12, 12), (14, 9)])
def test_the_repeatable_pool_equals_pytorchs(shape):
    generator = torch.Generator().manual_seed(0)
    images = torch.randn(2, 3, *shape, generator=generator, requires_grad=True)
    weights = torch.randn(2, 3, 7, 7, generator=generator)

    def with_gradient(pooled):
        return pooled, *torch.autograd.grad(pooled, images, weights)

    expected = with_gradient(nn.AdaptiveAvgPool2d(7)(images))
    torch.testing.assert_close(with_gradient(pool_by_products(images, (7, 7))), expected)
    assert all(map(torch.equal, with_gradient(RepeatableAdaptivePool((7, 7))(images)), expected))
