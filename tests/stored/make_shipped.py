"""Stores what this release makes after a study: `python tests/stored/make_shipped.py`.

That is a final model, a request of `choose` with its answers, and any adapter. It uses only the
command line, so an older release's source on PYTHONPATH stores that release's.
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pandas as pd
import yaml

import rankshift
from rankshift.datasets.demo import draw_demo

NETWORK = """\
from torch import nn


def build(classes):
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, stride=2), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(),
        nn.Linear(8, classes),
    )
"""
# Without a source, which would be a path of this machine.
PROGRAM = """\
import rankshift.tracking.flavour as flavour
from rankshift.cli.main import main
flavour.installed_source = lambda: None
main()
"""
KEPT = ("params.yaml", "network.py", "data", "manifests", "checkpoints", "predictions", "mlruns")
KEPT += ("audit", ".rankshift/finals", "final", "final.csv", "models", "request", "answers.csv")
KEPT += (".rankshift/cells", "adapted", "decisions.csv")
SITE = "--items data/site-d/frames.csv --group patient --no-figures"


def command(line, folder):
    subprocess.run([sys.executable, "-c", PROGRAM, *line.split()], cwd=folder, check=True)


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    # next_steps.csv may hold paths, and pages are made again.
    return None if member.name.endswith((".lock", ".html", "next_steps.csv")) else member


with tempfile.TemporaryDirectory() as scratch:
    command("init study --preset own-data", scratch)
    study = Path(scratch, "study")
    draw_demo(study / "data", patients=6, frames=8)
    shutil.rmtree(study / "data/site-c")
    (study / "network.py").write_text(NETWORK)
    demo = Path(rankshift.__file__).parent / "config/presets/demo.yaml"
    params = yaml.safe_load(demo.read_text())
    for block in ("datasets", "targets"):
        del params[block]["site-c"], params[block]["site-d"]
    params["recipes"] = {"plain": {"epochs": 10, "lr": 0.03, "batch_size": 8}}
    params["models"] = {"mine": {"code": "network.py:build", "size": 24, "recipe": "plain"}}
    params["analysis"] = {"negative": "normal", "resamples": 50, "figures": False, "frames": False}
    (study / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))
    command("run", study)
    command("finalize mine --out final", study)
    command("predict final data/site-d --trust-code --out final.csv", study)
    for fold in (0, 1):
        cell = f"checkpoints/mine/fold-{fold}_seed-0"
        command(f"predict {cell} data/site-d --trust-code --out models/m{fold}.csv", study)
    command(f"choose models {SITE} --images data/site-d --ask 24 --out request", study)
    form = pd.read_csv(study / "request/to_label.csv")
    labels = ["normal", "ulcer", "polyp", "bleeding"] * 6
    form.assign(label=labels).to_csv(study / "answers.csv", index=False)
    command(f"choose models {SITE} --answers answers.csv --out request", study)
    if hasattr(rankshift, "adapt"):
        command("adapt models --request request --no-figures --out adapted", study)
        command("apply adapted models --out decisions.csv", study)
    name = f"shipped-{rankshift.__version__}.tar.xz"
    with tarfile.open(Path(__file__).with_name(name), "w:xz") as archive:
        for kept in KEPT:
            if (study / kept).exists():
                archive.add(study / kept, kept, filter=anonymous)
