"""Every command of the light install, run by its own Python in an empty folder."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import rankshift
from rankshift.datasets.demo import draw_demo

LIMIT_MB = 800
SKILLS = {"good": 2.5, "fair": 1.5, "poor": 0.5}
TRUTH = "data/site-a/labels.csv"


def command(line, status=0):
    done = subprocess.run(
        [Path(sys.executable).with_name("rankshift"), *line.split()], capture_output=True, text=True
    )
    assert done.returncode == status, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


assert Path(rankshift.__file__).is_relative_to(sys.prefix)
assert not any(map(find_spec, ["torch", "mlflow", "dvc", "distributed", "optuna"]))
megabytes = int(subprocess.check_output(["du", "-sk", sys.prefix]).split()[0]) * 1024 / 1e6
assert megabytes < LIMIT_MB, megabytes

# The README's first answer.
examples = Path(__file__).parents[2] / "examples"
subprocess.run([sys.executable, examples / "prediction_files.py", "."], check=True)
targets = (f"--target {site} {site}.csv predictions/{site}" for site in ("home", "away"))
assert "Take swin" in command(f"compare {' '.join(targets)} --group patient --out comparison")

draw_demo(Path("data"), patients=12, frames=10)
truth, random = pd.read_csv(TRUTH), np.random.default_rng(0)
marks = pd.get_dummies(truth["finding"], dtype=float)
Path("models").mkdir()
for model, skill in SKILLS.items():
    scores = np.exp(skill * marks + random.normal(size=marks.shape))
    scores = scores.div(scores.sum(axis=1), axis=0).assign(file=truth["file"])
    scores.to_csv(f"models/{model}.csv", index=False)
later = truth.assign(
    file="later/" + truth["file"], patient=truth["patient"] + "b", day="2030-02-01"
)
dated = pd.concat([truth.assign(day="2030-01-01"), later])
dated.drop(columns="finding").to_csv("dated.csv", index=False)
scores.assign(file=later["file"]).to_csv("later.csv", index=False)
truth.assign(second=truth["finding"]).to_csv("raters.csv", index=False)
pd.DataFrame({"item": truth["file"], "label": truth["finding"]}).to_csv("answers.csv", index=False)

# `monitor` logs to MLflow in a study's folder, and must do without it here.
Path(".rankshift").mkdir()
for marker in ("params.yaml", ".rankshift/identity"):
    Path(marker).touch()

items = f"--items {TRUTH} --group patient"
for line in (
    f"choose models {items} --images data/site-a --ask 20",
    f"adapt models --answers answers.csv {items}",
    "monitor later.csv --reference models/poor.csv --items dated.csv --date day --group patient",
    f"audit --split a {TRUTH} --split b data/site-b/labels.csv --group patient",
    "raters raters.csv --rater finding --rater second --group patient",
    f"coverage models {items} --stations {','.join(marks)}",
):
    name = line.split()[0]
    command(f"{line} --out {name}")
    assert Path(name, "report.html").is_file()
command("apply adapt models --out decisions.csv")
assert len(pd.read_csv("decisions.csv")) == len(truth)
assert Path("comparison/figures/scores.pdf").is_file()
assert set(rankshift.load_results("comparison").scores["model"]) == {"resnet", "swin", "vit"}

assert "finalize" in command("--help")
assert "--preset" in command("init --help")
for line in ("init study", "doctor"):
    assert "pip install 'rankshift @ git+file://" in command(line, status=2)
assert not Path("study").exists()
Path("videos").mkdir()
Path("videos/exam.mp4").write_text("never opened")
scores.assign(file=[f"exam.mp4#frame={n}" for n in scores.index]).to_csv("scan.csv", index=False)
assert "pip install 'av" in command("choose scan.csv --images videos --ask 5 --out o", status=2)
print(f"The light install takes {megabytes:.0f} MB, and its commands work.")
