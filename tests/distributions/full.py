"""A study from `init` to a prediction, run by the full install's own Python in an empty folder."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import yaml

import rankshift
from rankshift.datasets.demo import draw_demo

SITE = {"format": "table", "file": "file", "label": "finding", "group": "patient"}
NETWORK = {"backbone": "test_resnet", "pretrained": False, "size": 32}
PARAMS = {
    "format": 1,
    "study": {"name": "installed", "synthetic": True},
    "datasets": {"site-a": SITE | {"path": "data/site-a/labels.csv"}},
    "sources": {"site-a": {"dataset": "site-a", "folds": 2}},
    "targets": {"site-a": {"source": "site-a"}},
    "recipes": {"short": {"epochs": 1}, "longer": {"epochs": 2}},
    "models": {recipe: NETWORK | {"recipe": recipe} for recipe in ("short", "longer")},
    "seeds": [0],
    "analysis": {"resamples": 50},
}


def command(line, folder="study"):
    program = Path(sys.executable).with_name("rankshift")
    done = subprocess.run([program, *line.split()], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"


assert Path(rankshift.__file__).is_relative_to(sys.prefix)
command("init study --preset own-data", ".")
draw_demo(Path("study/data"), patients=8, frames=8)
Path("study/params.yaml").write_text(yaml.safe_dump(PARAMS))
command("run")
assert set(rankshift.load_results("study").scores["model"]) == set(PARAMS["models"])
assert Path("study/reports/figures/scores.pdf").is_file()
command("predict models:/installed/1 data/site-b --out scores.csv")
assert len(pd.read_csv("study/scores.csv")) == 64
print("The full install trains, ranks and predicts.")
