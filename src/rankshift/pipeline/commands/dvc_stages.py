"""Running a study's stages inside the process that runs DVC.

DVC still decides what runs, and records it. But a process per stage would import MLflow and plan
the study again. DVC has no public hook for this, so all use of its internals is in this file.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from dvc.repo import Repo
from dvc.stage import run

from rankshift.pipeline.stages.dispatch import STAGES, STAGES_OF_A_MODEL
from rankshift.progress import say

PROGRESS = {
    "audit": "checking for leaks",
    "register": "updating MLflow",
    "analyze": "analysing, and writing the report",
}
QUICK = ("plan", "audit", "train", "predict", "register")  # to run again after a kill


class Reproduction:
    """`dvc repro` in the current directory. `run_stage` takes a stage's name and its model."""

    def __init__(
        self, models: list[str], run_stage: Callable[[str, str], None], verbose: bool
    ) -> None:
        self.run_stage, self.verbose = run_stage, verbose
        self.commands = {f"rankshift stage {name}": (name, "") for name in STAGES}
        for name in STAGES_OF_A_MODEL:
            self.commands |= {f"rankshift stage {name} {model}": (name, model) for model in models}
        self.in_a_process = run.cmd_run
        self.unrecorded: list[Any] = []

    def __call__(self) -> None:
        run.cmd_run = self._run_command
        try:
            with Repo() as repo:
                repo.reproduce(run_cache=True, repro_fn=self._reproduce)
                self._record()
        finally:
            run.cmd_run = self.in_a_process

    def _name_and_model(self, stage: Any) -> tuple[str, str]:
        """Empty for a stage that the user has added or changed."""
        is_here = Path(stage.wdir).resolve() == Path.cwd().resolve()
        return self.commands.get(str(stage.cmd), ("", "")) if is_here else ("", "")

    def _run_command(self, stage: Any, **options: Any) -> None:
        name, model = self._name_and_model(stage)
        if not name:
            if not self.verbose:
                say(f"running the stage {stage.addressing}")
            return self.in_a_process(stage, **options)
        if self.verbose:
            say(f"Running stage '{stage.addressing}':\n> {stage.cmd}")
        elif name in PROGRESS:
            say(PROGRESS[name])
        return self.run_stage(name, model)

    def _reproduce(self, stage: Any, **options: Any) -> Any:
        """DVC would parse and write all of dvc.lock after each stage."""
        if not (is_quick := self._name_and_model(stage)[0] in QUICK):
            self._record()
        try:
            reproduced = stage.reproduce(**options)
        except BaseException:
            self._record()
            raise
        if reproduced and is_quick:
            self.unrecorded.append(stage)
        elif reproduced:
            stage.dump(update_pipeline=False)
        return reproduced

    def _record(self) -> None:
        stages, self.unrecorded = self.unrecorded, []
        if stages:
            stages[0].dvcfile.dump_stages(stages, update_pipeline=False)
