"""Stores a small study as this release writes it: `python tests/stored/make.py`.

Run it once per release that changes a format, and keep the older archives.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

import pandas as pd
import yaml

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.kinds_study import NETWORKS
from support.studies import Study, small_params

from rankshift import __version__
from rankshift.datasets.demo import draw_demo
from rankshift.pipeline.commands.tune import tune_model
from rankshift.tracking import flavour

flavour.installed_source = lambda: None  # which may be a path of this machine
KEPT = ("params.yaml", "data", "manifests", "checkpoints", "predictions", "mlruns", "tuned")
KEPT += (".rankshift/tuning", "reports/scores.csv", "audit")
KEPT += ("networks.py", "vendor.csv", "labelling", "answers.csv", "reports/choice.csv")


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.endswith(".lock") else member


with tempfile.TemporaryDirectory() as scratch:
    study = Study(Path(scratch).resolve())
    draw_demo(study / "data", patients=6, frames=5)
    params = small_params()
    small = {"backbone": "test_convnext", "pretrained": False, "size": 32}
    params["models"] = {"one": small | {"recipe": "plain"}, "two": small | {"recipe": "gentle"}}
    params["models"] |= {
        "mine": {"code": "networks.py:build", "size": 24, "recipe": "plain", "seeds": [0, 1]},
        "seeds": {"ensemble": "mine"},
        "vendor": {"predictions": {"site-b": "vendor.csv"}},
    }
    (study / "networks.py").write_text(NETWORKS)
    truth = pd.read_csv(study / "data/site-b/labels.csv")
    scores = pd.get_dummies(truth["finding"].to_numpy()[::-1], dtype=float)
    (0.8 * scores + 0.2 / scores.shape[1]).assign(file=truth["file"]).to_csv(
        study / "vendor.csv", index=False
    )
    params["models"]["local"] = {"adapt": "one", "to": "site-d"}
    params["datasets"]["site-d"] = {"format": "folders", "path": "data/site-d/frames"}
    params["targets"]["site-d"] = {"dataset": "site-d", "unlabelled": True, "ask": 24}
    params["targets"]["site-d"]["answers"] = "answers.csv"
    params["analysis"]["negative"] = "normal"
    params["recipes"]["gentle"]["tuned"] = "tuned/two.yaml"
    params["tuning"]["trials"] = 2
    params["folds"] = [0]
    params["analysis"]["frames"] = False
    (study / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))
    tune_model(study.workspace, "two", [], "local", None)
    study.stages()
    form = pd.read_csv(study / "labelling/site-d/to_label.csv")
    form.assign(label=["normal", "ulcer", "polyp", "bleeding"] * 6).to_csv(
        study / "answers.csv", index=False
    )
    study.stages()
    with tarfile.open(Path(__file__).with_name(f"study-{__version__}.tar.xz"), "w:xz") as archive:
        for name in KEPT:
            archive.add(study / name, name, filter=anonymous)
