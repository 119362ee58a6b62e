import subprocess
import sys
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

from rankshift.cli.main import main
from rankshift.training import self_test
from rankshift.training.fit import phase
from rankshift.training.inference.scorers import NetworkScorer

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
BARE_MACHINE = """
import sys
sys.modules.update(mlflow=None, dvc=None, distributed=None)  # importing them now fails
from rankshift.cli.main import main
main(["doctor", "--device", "cpu"], standalone_mode=False)
import gpu_epochs, training
"""


def findings(text, mark):
    return [line[11:].partition(":")[0] for line in text.splitlines() if line.startswith(mark)]


@pytest.fixture
def one_small_job(monkeypatch):
    jobs = self_test._jobs
    monkeypatch.setattr(self_test, "SIZE", 16)
    monkeypatch.setattr(self_test, "_jobs", lambda folder: jobs(folder)[:1])


@pytest.mark.slow
def test_a_machine_without_mlflow_and_dvc_passes_and_loads_the_benchmarks():
    command = [sys.executable, "-c", BARE_MACHINE]
    done = subprocess.run(command, cwd=BENCHMARKS, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"torch {torch.__version__.partition('+')[0]}" in done.stdout
    assert "Testing device cpu (1 thread), precision" in done.stdout
    assert findings(done.stdout, "ok") == [
        f"{network} {claim}"
        for network in ("convolutional net", "transformer", "GRU")
        for claim in ("learns", "predicts as on the CPU", "resumes")
    ]


def learn_nothing(monkeypatch):
    monkeypatch.setattr(phase, "learning_rate", lambda *_: 0.0)


def predict_otherwise(monkeypatch):
    images = NetworkScorer._images
    monkeypatch.setattr(
        NetworkScorer, "_images", lambda *a: images(*a) * (1 + torch.backends.mkldnn.enabled / 10)
    )


def forget_the_optimiser(monkeypatch):
    monkeypatch.setattr(phase.Phase, "import_state", lambda *_: None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "claim"),
    [
        (learn_nothing, "learns"),
        (predict_otherwise, "predicts as on the CPU"),
        (forget_the_optimiser, "resumes"),
    ],
)
def test_each_check_fails_on_its_own_fault(one_small_job, monkeypatch, fault, claim):
    fault(monkeypatch)
    result = CliRunner().invoke(main, ["doctor", "--device", "cpu"])
    assert findings(result.output, "FAILED") == [f"convolutional net {claim}"]
    assert (result.exit_code, len(findings(result.output, "ok"))) == (1, 2)


@pytest.mark.slow
def test_an_error_in_a_kernel_is_reported_without_a_traceback(monkeypatch):
    def fail(*_):
        raise RuntimeError("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED\nmore")

    monkeypatch.setattr(phase, "item_losses", fail)
    result = CliRunner().invoke(main, ["doctor"])
    assert "transformer learns: cuDNN error: CUDNN_STATUS_NOT_INITIALIZED\n" in result.output
    assert "GRU learns: its encoder was not trained" in result.output
    assert "error: 9 of the checks failed" in result.output


def test_an_unusable_device_is_refused_after_the_installation_is_shown():
    missing = "cuda" if torch.backends.mps.is_available() else "mps"
    result = CliRunner().invoke(main, ["doctor", "--device", missing])
    assert result.exit_code == 2
    assert "timm" in result.output.partition(f"error: the device {missing} can't be used")[0]
    assert f"the device {missing} can't be used" in result.output


def test_a_library_that_cannot_be_loaded_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, self_test.__name__)
    monkeypatch.setitem(sys.modules, "torch", None)
    result = CliRunner().invoke(main, ["doctor"])
    assert result.exit_code == 1
    assert "error: the libraries for training can't be loaded: import of torch" in result.output
