"""An input that changes during a run fails that run, and leaves nothing stale behind."""

import os
import shutil

import pytest
import torch
import yaml
from PIL import Image
from safetensors.torch import save_file
from support.studies import run
from support.tiny_study import dvc_command, relabel, tables, unrecorded

from rankshift.errors import StageError
from rankshift.pipeline.commands.run import compute
from rankshift.pipeline.stages.plan import plan_stage
from rankshift.pipeline.stages.snapshot import check_inputs, unchanged_inputs
from rankshift.pipeline.store import CellStore

CHANGED = "changed while the study ran"


def with_stage(study, before, command):
    """Stands in for a user who edits something just before that stage."""
    pipeline = yaml.safe_load((study / "dvc.yaml").read_text())
    stages = pipeline["stages"]
    meddling = f"test -e meddled || {{ {command}; touch meddled; }}"
    stages["meddle"] = {"cmd": meddling, "deps": ["audit", "predictions"], "outs": ["meddled"]}
    stages["meddle"]["deps"] += stages[before]["deps"][-1:] if before != "register" else []
    stages[before]["deps"].append("meddled")
    (study / "dvc.yaml").write_text(yaml.safe_dump(pipeline, sort_keys=False))


@pytest.mark.slow
@pytest.mark.parametrize(("plain", "before"), [(False, "register"), (True, "analyze")])
def test_settings_that_are_edited_and_put_back_leave_the_right_report(
    tiny, tiny_finished, plain, before
):
    command = dvc_command("repro") if plain else ["rankshift", "run"]
    params = (tiny / "params.yaml").read_text()
    with_stage(tiny, before, "sed -i 's/resamples: 20/resamples: 20, metric: mcc/' params.yaml")
    failed = run(command, tiny.folder, status=None)
    assert failed.status != 0
    assert f"error: params.yaml {CHANGED}" in failed.text
    (tiny / "params.yaml").write_text(params)
    run(command, tiny.folder)
    assert tables(tiny) == tables(tiny_finished)


@pytest.mark.slow
def test_labels_edited_during_training_are_not_recorded_beside_the_old_results(tiny):
    (tiny / "losses.py").write_text(
        "import pathlib, torch\n"
        "def loss(logits, targets):\n"
        "    labels = pathlib.Path('data/labels.csv')\n"
        "    if list(pathlib.Path('.rankshift').glob('unfinished/*/*')):\n"
        "        labels.write_text(labels.read_text().replace('uth/01.bmp,b', 'uth/01.bmp,a'))\n"
        "    return torch.nn.functional.cross_entropy(logits, targets)\n"
    )
    with tiny.editing() as params:
        params["recipes"]["fast"] |= {"loss_code": "losses.py:loss", "epochs": 3}
    recorded = (tiny / "data.dvc").read_text()
    failed = tiny.rankshift("run", status=1)
    assert f"error: data/labels.csv {CHANGED}" in failed.text
    assert (tiny / "data.dvc").read_text() == recorded

    assert tiny.rankshift("run").trained == []
    counts = tiny.table("class_counts").query("target == 'south'")
    assert dict(zip(counts["label"], counts["items"], strict=True)) == {"a": 11, "b": 9, "c": 10}
    assert unrecorded(tiny) == {}


@pytest.fixture
def planned(tiny_new, tmp_path):
    study = tiny_new.copy(tmp_path / "study")
    shutil.copytree(study / "data/south", study / "sorted/a")
    (study / "vendor.csv").write_text(
        "file,prediction\n" + "".join(f"south/{n:02}.bmp,{'abc'[n % 3]}\n" for n in range(30))
    )
    with study.editing() as params:
        params["datasets"]["sorted"] = {"format": "folders", "path": "sorted"}
        params["targets"]["sorted"] = {"dataset": "sorted"}
        new = {"unlabelled": True, "ask": 10, "answers": "answers.csv"}
        params["targets"]["new"] = params["targets"]["south"] | new
        params["models"]["vendor"] = {"predictions": {"south": "vendor.csv"}}
    (study / "sorted/b").mkdir()
    (study / "sorted/a/01.bmp").rename(study / "sorted/b/01.bmp")
    plan_stage(study.workspace)
    check_inputs(study.workspace)
    return study


def replace_in(file, old, new):
    file.write_text(file.read_text().replace(old, new, 1))


def paint(file):
    Image.new("RGB", (16, 16), "red").save(file)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("named", "change"),
    [
        ("data/labels.csv", lambda study: relabel(study, "south", 3)),
        ("data/south/04.bmp", lambda study: paint(study / "data/south/04.bmp")),
        ("data/north/04.bmp", lambda study: (study / "data/north/04.bmp").unlink()),
        ("sorted/b", lambda study: paint(study / "sorted/b/new.bmp")),
        ("answers.csv", lambda study: (study / "answers.csv").write_text("item,label\n")),
        ("vendor.csv", lambda study: replace_in(study / "vendor.csv", ",a", ",b")),
        ("params.yaml", lambda study: replace_in(study / "params.yaml", "models:", "models: [")),
    ],
)
def test_each_kind_of_input_is_watched(planned, named, change):
    change(planned)
    with pytest.raises(StageError, match=f"^{named} .*{CHANGED}"):
        check_inputs(planned.workspace)


@pytest.mark.slow
def test_a_comment_or_a_new_time_is_no_change_but_an_edit_undone_within_a_stage_is(planned):
    replace_in(planned / "params.yaml", "models:", "# the contenders\nmodels:")
    os.utime(planned / "data/labels.csv")
    check_inputs(planned.workspace)

    frame = planned / "data/south/04.bmp"
    content = frame.read_bytes()
    with pytest.raises(StageError, match=r"04\.bmp"), unchanged_inputs(planned.workspace):
        paint(frame)
        frame.write_bytes(content)


@pytest.mark.slow
def test_weights_that_are_replaced_after_the_plan_make_no_cell(tiny_new, tmp_path):
    import timm

    def save_weights(seed):
        torch.manual_seed(seed)
        save_file(timm.create_model("test_resnet").state_dict(), study / "start.safetensors")

    study = tiny_new.copy(tmp_path / "study")
    save_weights(0)
    with study.editing() as params:
        network = {"backbone": "test_resnet", "size": 16, "weights": "start.safetensors"}
        params["models"] = {
            "one": network | {"recipe": "fast"},
            "two": network | {"probe": "linear"},
        }
    plan = plan_stage(study.workspace)
    save_weights(1)
    failures = compute(plan, plan.cells, study.workspace, "local", None)
    assert ["has changed since the plan" in reason for reason in failures.values()] == [True] * 2
    assert not any(CellStore(study.workspace).record(cell.fingerprint) for cell in plan.cells)
