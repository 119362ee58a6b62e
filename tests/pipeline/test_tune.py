import pandas as pd
import pytest
import yaml
from support.studies import TINY, run, started, wait_for
from support.warm_start import warm_python

from rankshift.errors import InputError
from rankshift.pipeline.commands.tune import tune_model

pytestmark = pytest.mark.slow

# Runs the command line, and lists every file that Python opens.
WATCHED = """
import os, sys
log = os.open(sys.argv.pop(1), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
sys.addaudithook(lambda event, args: event == "open" and os.write(log, f"{args[0]}\\n".encode()))
from rankshift.cli.main import main
main()
"""


def test_a_killed_search_resumes_and_opens_no_target_image(draft, reference_data, tmp_path):
    kvasir = reference_data / "kvasir-capsule-sample"
    with draft.editing() as params:
        params["datasets"] = {
            "kvasir": {"format": "kvasir-capsule", "path": str(kvasir)},
            "cv2024": {"format": "cv2024", "path": str(reference_data / "cv2024-sample")},
        }
        params["label_spaces"], params["analysis"]["spaces"] = {}, ["shared8"]
        params["sources"] = {"kvasir": {"dataset": "kvasir", "cap": 8}}
        params["targets"] = {"kvasir": {"source": "kvasir"}, "other": {"dataset": "cv2024"}}
        params["models"] = {"one": TINY | {"recipe": "plain"}}
        params["tuning"]["trials"] = 6
    opened, log = tmp_path / "opened", tmp_path / "log"
    command = [warm_python(), "-c", WATCHED, opened, "tune", "one", "--fold", "0"]
    with started(command, draft.folder, log) as process:
        wait_for(lambda: "trial 1:" in log.read_text() or process.poll() is not None)
        wait_for(lambda: list(draft.folder.glob(".rankshift/tuning/**/state*")) or process.poll())
        assert process.poll() is None, log.read_text()
    resumed = run(command, draft.folder)
    assert "trial 0:" not in resumed.text

    images = {line.rpartition("/")[2] for line in opened.read_text().splitlines() if ".jpg" in line}
    assert len(images) > 50
    assert images <= set(pd.read_csv(kvasir / "official_splits/split_0.csv")["filename"])
    assert "cv2024-sample" not in opened.read_text()

    (search,), trials = draft.runs("tuning"), draft.runs("trial")
    assert len(trials) == len({trial.data.params["lr"] for trial in trials}) == 6
    assert {trial.data.tags["mlflow.parentRunId"] for trial in trials} == {search.info.run_id}
    assert {found.info.status for found in (search, *trials)} == {"FINISHED"}
    complete = [trial for trial in trials if trial.data.tags["trial_state"] == "complete"]
    top = max(trial.data.metrics["objective"] for trial in complete)
    best = {float(t.data.params["lr"]) for t in complete if t.data.metrics["objective"] == top}
    assert yaml.safe_load((draft / "tuned/one.yaml").read_text())["folds"]["0"]["lr"] in best


def test_trials_spread_over_workers_and_each_fold_uses_its_own_result(draft):
    with draft.editing() as params:
        params["tuning"]["trials"] = 3
        params["cluster"] = {"workers": 2}
        params["recipes"]["gentle"]["tuned"] = "tuned/two.yaml"
    draft.rankshift("tune", "two", "--fold", "0", "--executor", "dask")
    assert len(draft.runs("trial")) == 3
    with pytest.raises(InputError, match="no values for fold 1"):
        draft.plan()

    tune_model(draft.workspace, "two", ["1"], "local", None)
    tuned = yaml.safe_load((draft / "tuned/two.yaml").read_text())["folds"]
    used = {cell.fold: cell.recipe.lr for cell in draft.plan().cells if cell.model == "two"}
    assert used == {fold: values["lr"] for fold, values in tuned.items()}

    with draft.editing() as params:
        params["sources"]["site-a"] |= {"folds": 3}
        params["folds"] = [0, 1]
    with pytest.raises(InputError, match="tuned on other groups"):
        draft.plan()
