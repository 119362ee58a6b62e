"""Choosing the device, on machines that are made up from what PyTorch and the driver would say."""

import os

import pytest
import torch
from support.training_jobs import SMALL, run, small_job

from rankshift.errors import InputError
from rankshift.training.backbones.building import check_backbone
from rankshift.training.runtime import devices, hardware
from rankshift.training.runtime.device_choice import using_device
from rankshift.training.runtime.devices import find_device, gpu_count

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "compute_120"]
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020). Please update"


class Machine:
    """It starts with a CUDA build of PyTorch, and no GPU."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.set = folder, monkeypatch.setattr
        for name in ("RANKSHIFT_DEVICE", "CUDA_VISIBLE_DEVICES"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("PATH", str(folder))
        self.set(hardware, "PCI_DEVICES", folder / "pci")
        self.set(hardware.platform, "system", lambda: "Linux")
        self.set(torch.backends.cuda, "is_built", lambda: True)
        self.set(torch.backends.mps, "is_available", lambda: False)
        self.driver_says("Found no NVIDIA driver on your system. Please check")

    def driver_says(self, message):
        def init():
            raise RuntimeError(message)

        self.set(torch.cuda, "is_available", lambda: False)
        self.set(torch.cuda, "init", init)

    def add_gpu(self, capability=None):
        """PyTorch sees it only if it has a `capability`."""
        (self.folder / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla T4, 535.104'\n")
        (self.folder / "nvidia-smi").chmod(0o755)
        if capability:
            self.set(torch.cuda, "is_available", lambda: True)
            self.set(torch.cuda, "device_count", lambda: 2)
            self.set(torch.cuda, "get_device_name", lambda: "Tesla T4")
            self.set(torch.cuda, "get_device_capability", lambda: capability)
            self.set(torch.cuda, "get_arch_list", lambda: CUDA_13)

    def add_card(self, vendor, kind):
        (card := self.folder / "pci" / f"{vendor}-{kind}").mkdir(parents=True)
        (card / "vendor").write_text(f"{vendor}\n")
        (card / "class").write_text(f"{kind}\n")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def forget():
        hardware.is_usable.cache_clear()
        devices._warn_of_unused_gpus.cache_clear()

    forget()
    yield Machine(tmp_path, monkeypatch)
    forget()


FAULTS = {
    "driver on your system is too old (found version 12020)\n": lambda m: m.driver_says(OLD_DRIVER),
    "was built without CUDA": lambda m: m.set(torch.backends.cuda, "is_built", lambda: False),
    "no kernels for compute capability 7.0": lambda m: m.add_gpu((7, 0)),
    "no kernels for compute capability 11.0": lambda m: m.add_gpu((11, 0)),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_an_unusable_gpu_is_a_warning_once_and_an_error_if_it_is_wanted(machine, cause, capsys):
    machine.add_gpu()
    FAULTS[cause](machine)
    assert (find_device().kind, find_device().kind, gpu_count()) == ("cpu", "cpu", 0)
    shown = capsys.readouterr().err
    assert shown.count("warning: this machine has a GPU (Tesla T4, driver 535.104)") == 1
    with using_device("cuda"), pytest.raises(InputError, match="cuda can't be used") as raised:
        find_device()
    assert cause in shown and cause in str(raised.value)


@pytest.mark.parametrize(
    ("capability", "precision"),
    [((7, 5), "float16"), ((8, 9), "bfloat16"), ((9, 0), "bfloat16"), ((13, 0), "bfloat16")],
)
def test_a_usable_gpu_is_chosen_and_named(machine, capability, precision, capsys):
    machine.add_gpu(capability)
    assert find_device("auto").describe() == f"device cuda (Tesla T4), precision {precision}"
    assert (gpu_count(), capsys.readouterr().err) == (2, "")


def test_asking_for_the_cpu_leaves_the_gpu_alone_without_a_warning(machine, tmp_path, capsys):
    machine.add_gpu((8, 0))
    with using_device("cpu"):
        assert (find_device().kind, gpu_count()) == ("cpu", 0)
        check_backbone(SMALL)  # it would fail on reading this GPU's random state
    assert capsys.readouterr().err == ""
    assert "RANKSHIFT_DEVICE" not in os.environ


def test_a_card_without_a_driver_is_noticed_but_other_cards_are_not(machine):
    machine.add_card("0x10de", "0x040300")  # NVIDIA's sound
    machine.add_card("0x8086", "0x030000")  # Intel's graphics
    assert hardware.installed_gpus() == {}
    machine.add_card("0x10de", "0x030200")
    assert list(hardware.installed_gpus()) == ["cuda"]


def test_hidden_gpus_and_an_unused_apple_gpu_are_explained(machine, monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with using_device("cuda"), pytest.raises(InputError, match="DEVICES='' hides every GPU"):
        find_device()
    machine.set(hardware.platform, "system", lambda: "Darwin")
    machine.set(hardware.platform, "machine", lambda: "arm64")
    machine.set(torch.backends.mps, "is_built", lambda: True)
    assert find_device().kind == "cpu"
    assert "Update macOS" in capsys.readouterr().err


def test_a_model_can_be_checked_where_the_wanted_gpu_is_missing_but_not_trained(machine, tmp_path):
    with using_device("cuda"):
        check_backbone(SMALL)  # as on a cluster's login node
        with pytest.raises(InputError, match="Found no NVIDIA driver"):
            run(small_job(tmp_path), tmp_path)


def test_a_job_says_its_device_and_precision(machine, tmp_path, capsys):
    run(small_job(tmp_path, counts=(2, 2, 2), epochs=1, precision="bfloat16"), tmp_path)
    assert capsys.readouterr().err == "small: device cpu (1 thread), precision bfloat16\n"


@pytest.mark.parametrize(
    ("name", "fix"), [("CUDA", "Did you mean 'cuda'"), ("cuda:1", "CUDA_VISIBLE_DEVICES")]
)
def test_an_unknown_device_is_refused(name, fix):
    with using_device(name), pytest.raises(InputError, match=f"(?s)DEVICE is '{name}'.*{fix}"):
        find_device()
