"""`rankshift run` with nothing to do, compared with `dvc repro` on stages that do nothing."""

import argparse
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
FOLDS = 2  # as in the demo


def seconds(folder: Path, *command: str | Path) -> float:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return time.perf_counter() - started


def finished_study(folder: Path, models: int, seeds: int) -> None:
    seconds(folder.parent, SCRIPTS / "rankshift", "init", folder, "--preset", "own-data")
    draw_demo(folder / "data", patients=6, frames=6)
    params = yaml.safe_load((PRESETS / "demo.yaml").read_text())
    params["recipes"] = {f"r{n}": {"epochs": 1, "lr": (n + 1) / 1000} for n in range(models)}
    model = {"backbone": "test_resnet", "pretrained": False, "size": 16}
    params["models"] = {f"m{n}": model | {"recipe": f"r{n}"} for n in range(models)}
    params["seeds"] = list(range(seeds))
    params["analysis"] = {"resamples": 50, "figures": False}
    (folder / "params.yaml").write_text(yaml.safe_dump(params))
    seconds(folder, SCRIPTS / "rankshift", "run")


def no_op_copy(study: Path, folder: Path) -> None:
    """The same stages and files, with `true` for every command."""
    shutil.copytree(study, folder)
    for name in ("dvc.yaml", "dvc.lock"):
        text = re.sub(r"cmd: rankshift .*", 'cmd: "true"', (folder / name).read_text())
        text = text.replace("outs: [registry.json]", "outs: [{registry.json: {persist: true}}]")
        (folder / name).write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", action="store_true", help="200 cells, not 20, and more rounds")
    models, seeds, repeats = (20, 5, 5) if parser.parse_args().long else (5, 2, 3)
    with tempfile.TemporaryDirectory() as scratch:
        study, no_op = Path(scratch) / "study", Path(scratch) / "no_op"
        finished_study(study, models, seeds)
        no_op_copy(study, no_op)
        rounds = [
            (
                seconds(study, SCRIPTS / "rankshift", "run"),
                seconds(no_op, SCRIPTS / "dvc", "repro"),
                seconds(no_op, sys.executable, "-c", "import mlflow"),
            )
            for _ in range(repeats + 1)
        ][1:]  # the first run after a change also queries MLflow
    print(f"{models * seeds * FOLDS} cells, medians of {repeats} rounds")
    run, repro, mlflow = map(statistics.median, zip(*rounds, strict=True))
    print(f"rankshift run {run:.2f} s, no-op dvc repro {repro:.2f} s, import mlflow {mlflow:.2f} s")
    print(f"run / (repro + import):   {run / (repro + mlflow):.2f}")
    print(f"(run - import) / repro:   {(run - mlflow) / repro:.2f}")


if __name__ == "__main__":
    main()
