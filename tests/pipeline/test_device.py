"""The wanted device reaches every process that computes a cell."""

import pickle
from types import SimpleNamespace

import pytest
import torch
from support.studies import run, warm_environment

from rankshift.pipeline.execution.cell_task import compute_cells
from rankshift.pipeline.execution.task import run_task
from rankshift.pipeline.stages.plan import plan_stage
from rankshift.training.runtime.device_choice import using_device

pytestmark = pytest.mark.slow

MISSING = "cuda" if torch.backends.mps.is_available() else "mps"
REFUSAL = f"error: the device {MISSING} can't be used"


@pytest.mark.parametrize(
    ("command", "variable", "status"),
    [(["rankshift", "run", "--device", MISSING], "cpu", 2), (["dvc", "repro"], MISSING, 255)],
)
def test_a_missing_device_stops_the_run_before_any_cell(fresh, command, variable, status):
    output = run(command, fresh.folder, status, warm_environment(RANKSHIFT_DEVICE=variable))
    assert (output.text.count(REFUSAL), output.trained) == (1, [])


def test_a_remote_worker_gets_the_device_which_this_machine_need_not_have(draft):
    def run_elsewhere(tasks):
        with using_device("cpu"):  # the worker's own variable
            return {task.name: run_task(pickle.loads(pickle.dumps(task))) for task in tasks}

    remote = SimpleNamespace(on_this_machine=False, run=run_elsewhere)
    with using_device(MISSING):
        study = plan_stage(draft.workspace)
        [reason] = compute_cells(study, [study.cells[0]], remote, draft.workspace).values()
    assert f"error: {reason}".startswith(REFUSAL)
