"""Small studies, and ways to drive them as a user would."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sysconfig
import time
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pandas as pd
import psutil
import yaml

from rankshift.datasets.demo import draw_demo
from rankshift.pipeline.commands.scaffold import PRESETS
from rankshift.pipeline.workspace import Workspace
from support.warm_start import warm_python, warm_scripts

SCRIPTS = Path(sysconfig.get_path("scripts"))
TINY = {"backbone": "test_resnet", "pretrained": False, "size": 32}
TABLES = ("scores", "agreement", "selection")


def small_params():
    """The demo's three labelled sites, with three models and two folds."""
    params = yaml.safe_load((PRESETS / "demo.yaml").read_text())
    params["recipes"] = {
        "plain": {"epochs": 3, "lr": 0.01, "batch_size": 8},
        "gentle": {"base": "plain", "lr": 0.002},
    }
    params["models"] = {
        "one": TINY | {"recipe": "plain", "title": "<script>=1+1 a_b & $50%"},
        "two": TINY | {"recipe": "gentle"},
        "three": TINY | {"recipe": "plain", "size": 48},
    }
    del params["datasets"]["site-d"], params["targets"]["site-d"]
    params["seeds"] = [0]
    params["analysis"] = {"resamples": 50, "figures": False}
    return params


def write_small_study(folder):
    """Only the data and params.yaml, without git or DVC."""
    draw_demo(folder / "data", patients=6, frames=10)
    (folder / "params.yaml").write_text(yaml.safe_dump(small_params(), sort_keys=False))


def init(folder, *options):
    run(["rankshift", "init", folder, *options], folder.parent)
    return Study(folder)


@dataclass(frozen=True)
class Output:
    status: int
    text: str

    @property
    def trained(self):
        return trained_cells(self.text)


def trained_cells(text):
    return sorted(re.findall(r"^training (\S+/fold-\S+)$", text, re.MULTILINE))


def environment(scripts=(SCRIPTS,), **extra):
    """With the folders `scripts` on PATH. Without any, the environment is not activated."""
    path = [*scripts, os.defpath, Path(shutil.which("git")).parent]
    return os.environ | {"PATH": os.pathsep.join(map(str, path))} | extra


def warm_environment(**extra):
    return environment((warm_scripts(), SCRIPTS), **extra)


def run(command, folder, status=0, env=None, **options):
    done = subprocess.run(
        command,
        cwd=folder,
        env=env or warm_environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
        **options,
    )
    assert status is None or done.returncode == status, done.stdout[-4000:]
    return Output(done.returncode, done.stdout)


@contextmanager
def started(command, folder, log, env=None):
    """A process in a group of its own, which is killed on the way out."""
    with log.open("ab") as stream:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=env or warm_environment(),
            stdin=subprocess.DEVNULL,
            stdout=stream,
            stderr=stream,
            process_group=0,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        # A warm fork outlasts its caller for a moment, and DVC's lock would count it as alive.
        wait_for(lambda: not _has_descendant_in(process.pid))


@contextmanager
def without_the_page():
    """For tests that read no report.html, which takes most of a small analysis' time."""
    with (
        mock.patch("rankshift.pipeline.stages.analyze.write_report"),
        mock.patch("rankshift.tools.compare.tool.write_report"),
    ):
        yield


def _has_descendant_in(group):
    for child in psutil.Process().children(recursive=True):
        with suppress(ProcessLookupError):
            if os.getpgid(child.pid) == group:
                return True
    return False


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (item := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return item


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass(frozen=True)
class Study:
    folder: Path

    def __truediv__(self, name):
        return self.folder / name

    @property
    def workspace(self):
        return Workspace(self.folder, self.folder)

    def copy(self, destination):
        shutil.copytree(self.folder, destination, dirs_exist_ok=True)
        return Study(destination)

    def rankshift(self, *arguments, status=0, **variables):
        return run(["rankshift", *arguments], self.folder, status, warm_environment(**variables))

    def dvc(self, *arguments, status=0, env=None):
        """Given an `env`, DVC starts cold."""
        command = [SCRIPTS / "dvc"] if env else [warm_python(), "-m", "dvc"]
        return run([*command, *arguments], self.folder, status, env)

    def git(self, *arguments):
        return run(["git", *arguments], self.folder, env=environment())

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", "Save")

    @contextmanager
    def editing(self):
        params = yaml.safe_load((self / "params.yaml").read_text())
        yield params
        (self / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))

    def plan(self):
        from rankshift.pipeline.study_plan import plan_study

        return plan_study(self.workspace)

    def stages(self, page=True):
        """All stages in this process, for tests in which DVC plays no part."""
        from rankshift.pipeline.commands.run import run_stages
        from rankshift.pipeline.stages.plan import plan_stage

        planned = plan_stage(self.workspace)
        with nullcontext() if page else without_the_page():
            run_stages(planned, self.workspace, {})
        return planned

    def table(self, name):
        path = self / "reports" / f"{name}.csv"
        return pd.read_csv(path, keep_default_na=False, na_values=[""])

    def results(self):
        """All that two runs of one study must have in common, byte for byte."""
        files = [self / "reports" / f"{name}.csv" for name in TABLES]
        files += self.folder.glob("checkpoints/*/*/*.safetensors")
        files += self.folder.glob("predictions/*/*/*.parquet")
        from rankshift.files import file_hash

        return {file.relative_to(self.folder).as_posix(): file_hash(file) for file in files}

    @property
    def uri(self):
        return f"sqlite:///{self / 'mlruns' / 'mlflow.db'}"

    def client(self, uri=None):
        from mlflow import MlflowClient

        return MlflowClient(uri or self.uri, uri or self.uri)

    def runs(self, kind="cell", uri=None):
        client = self.client(uri)
        experiments = [item.experiment_id for item in client.search_experiments()]
        return client.search_runs(experiments, f"tags.kind = '{kind}'")

    def versions(self, uri=None):
        return self.client(uri).search_model_versions()

    def aliases(self):
        return self.client().get_registered_model("demo").aliases

    def assert_tracked_once(self, uri=None, cells=6, epochs=3):
        runs = self.runs(uri=uri)
        assert len(runs) == len({run.info.run_name for run in runs}) == cells
        assert {run.info.status for run in runs} == {"FINISHED"}
        assert sorted(v.run_id for v in self.versions(uri)) == sorted(r.info.run_id for r in runs)
        for item in runs:
            curve = self.client(uri).get_metric_history(item.info.run_id, "train_loss")
            assert sorted(point.step for point in curve) == list(range(1, epochs + 1))
        assert [item.info.status for item in self.runs("analysis", uri)] == ["FINISHED"]
