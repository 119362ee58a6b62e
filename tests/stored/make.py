"""Stores a small study as this release writes it: `python tests/stored/make.py`.

Run it once per release that changes a format, and keep the older archives.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).parents[1]))

from studies import Study, small_params

from rankshift import __version__
from rankshift.datasets.demo import draw_demo
from rankshift.pipeline.commands.tune import tune_model

KEPT = ("params.yaml", "data", "manifests", "checkpoints", "predictions", "mlruns", "tuned")
KEPT += (".rankshift/tuning", "reports/scores.csv", "audit")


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
    params["recipes"]["gentle"]["tuned"] = "tuned/two.yaml"
    params["tuning"]["trials"] = 2
    params["folds"] = [0]
    params["analysis"]["frames"] = False
    (study / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))
    tune_model(study.workspace, "two", [], "local", None)
    study.stages()
    with tarfile.open(Path(__file__).with_name(f"study-{__version__}.tar.xz"), "w:xz") as archive:
        for name in KEPT:
            archive.add(study / name, name, filter=anonymous)
