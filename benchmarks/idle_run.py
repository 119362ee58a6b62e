"""`rankshift run` with nothing to do on 200 cells, beside `dvc repro` with hollow stages."""

import re
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import yaml

from rankshift.datasets.demo import draw_demo
from rankshift.pipeline.commands.scaffold import PRESETS

SCRIPTS = Path(sysconfig.get_path("scripts"))
MODELS, SEEDS, ROUNDS = 20, 5, 5  # and two folds


def seconds(folder: Path, *command: str | Path) -> float:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return time.perf_counter() - started


def finished_study(folder: Path) -> None:
    seconds(folder.parent, SCRIPTS / "rankshift", "init", folder, "--preset", "own-data")
    draw_demo(folder / "data", patients=6, frames=6)
    params = yaml.safe_load((PRESETS / "demo.yaml").read_text())
    params["recipes"] = {f"r{n}": {"epochs": 1, "lr": (n + 1) / 1000} for n in range(MODELS)}
    model = {"backbone": "test_resnet", "pretrained": False, "size": 16}
    params["models"] = {f"m{n}": model | {"recipe": f"r{n}"} for n in range(MODELS)}
    params["seeds"] = list(range(SEEDS))
    params["analysis"] = {"resamples": 50, "figures": False}
    (folder / "params.yaml").write_text(yaml.safe_dump(params))
    seconds(folder, SCRIPTS / "rankshift", "run")


def hollow_copy(study: Path, folder: Path) -> None:
    """The same stages and files, with `true` for every command."""
    shutil.copytree(study, folder)
    for name in ("dvc.yaml", "dvc.lock"):
        text = re.sub(r"cmd: rankshift .*", 'cmd: "true"', (folder / name).read_text())
        text = text.replace("outs: [registry.json]", "outs: [{registry.json: {persist: true}}]")
        (folder / name).write_text(text)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        study, hollow = Path(scratch) / "study", Path(scratch) / "hollow"
        finished_study(study)
        hollow_copy(study, hollow)
        rounds = [
            (
                seconds(study, SCRIPTS / "rankshift", "run"),
                seconds(hollow, SCRIPTS / "dvc", "repro"),
                seconds(hollow, sys.executable, "-c", "import mlflow"),
            )
            for _ in range(ROUNDS + 1)
        ][1:]
    run, repro, mlflow = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"rankshift run {run:.2f} s, hollow dvc repro {repro:.2f} s, import mlflow {mlflow:.2f} s"
    )
    print(f"run / (repro + import):   {run / (repro + mlflow):.2f}")
    print(f"(run - import) / repro:   {(run - mlflow) / repro:.2f}")


if __name__ == "__main__":
    main()
