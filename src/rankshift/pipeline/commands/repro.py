"""Calling DVC. All use of its internals is in this file."""

import json
import logging
import os
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import yaml

from rankshift.errors import InputError, RankshiftError, StageError
from rankshift.files import atomic
from rankshift.pipeline.stages.dispatch import STAGES, STAGES_OF_A_MODEL, run_stage
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace
from rankshift.process_settings import quiet_logger, temporary_environment
from rankshift.progress import say, warn

REWRITTEN_BY_DVC = ("dvc.lock", "data.dvc")
SCRIPTS = sysconfig.get_path("scripts")
PROGRESS = {
    "audit": "checking for leaks",
    "register": "updating MLflow",
    "analyze": "analysing, and writing the report",
}


def check_is_study(root: Path) -> None:
    for name in ("dvc.yaml", ".dvc"):
        if not (root / name).exists():
            raise InputError(
                f"{root} has no {name}\n  Go to a study's folder, or make one: rankshift init DIR"
            )


def dvc(root: Path, *arguments: str) -> int:
    """Runs DVC in this process, which is faster and leaves no orphan. Returns its status."""
    with _inside(root):
        from dvc.cli import main

        return main(list(arguments))


def repro(study: PlannedStudy, workspace: Workspace, verbose: bool) -> None:
    """`dvc repro`, for a study that this process has planned."""
    _drop_cut_off_lock(workspace.root)
    with _backup_of_dvc_files(workspace), _inside(workspace.root), ExitStack() as stack:
        from dvc.exceptions import DvcException
        from dvc.repo import Repo

        for name in ("dvc", "dvc_data", "dvc_objects"):
            stack.enter_context(quiet_logger(name, logging.INFO if verbose else logging.WARNING))
        try:
            with _stages_in_this_process(study, workspace, verbose), Repo() as repo:
                repo.reproduce(run_cache=True)
        except DvcException as error:
            raise _cause_of(error) from None


@contextmanager
def _stages_in_this_process(
    study: PlannedStudy, workspace: Workspace, verbose: bool
) -> Iterator[None]:
    """DVC has no public hook for this. A process per stage would double an idle run's time."""
    from dvc.stage import run

    ours = {f"rankshift stage {name}": (name, "") for name in STAGES}
    for name, model in product(STAGES_OF_A_MODEL, study.settings.ranked):
        ours[f"rankshift stage {name} {model}"] = name, model

    def run_command(stage: Any, **options: Any) -> None:
        if str(stage.cmd) not in ours or not workspace.root.samefile(stage.wdir):  # a user's
            if not verbose:
                say(f"running the stage {stage.addressing}")
            return in_a_process(stage, **options)
        name, model = ours[stage.cmd]
        if verbose:
            say(f"Running stage '{stage.addressing}':\n> {stage.cmd}")
        elif name in PROGRESS:
            say(PROGRESS[name])
        return run_stage(name, workspace, model, study)

    in_a_process, run.cmd_run = run.cmd_run, run_command
    try:
        yield
    finally:
        run.cmd_run = in_a_process


@contextmanager
def _inside(root: Path) -> Iterator[None]:
    # A stage may call `rankshift`, and the environment may not be activated.
    path = os.pathsep.join([SCRIPTS, os.environ.get("PATH", "")])
    with chdir(root), temporary_environment({"PATH": path}):
        yield


def _cause_of(error: BaseException) -> BaseException:
    """DVC wraps whatever a stage raises."""
    from dvc.exceptions import DvcException, ReproductionError

    messages, in_a_stage = [str(error)], isinstance(error, ReproductionError)
    while isinstance(error, DvcException) and error.__cause__:
        error = error.__cause__
        messages.append(str(error))
    if isinstance(error, RankshiftError):
        return StageError(*error.faults)
    if in_a_stage and not isinstance(error, DvcException):
        return error  # the system's, or a bug, which needs its traceback
    return StageError(f"DVC: {': '.join(filter(None, messages))}\n  Finished cells are kept.")


def _drop_cut_off_lock(root: Path) -> None:
    """DVC's list of the paths in use. If a kill cuts it short, no later command can read it."""
    file = root / ".dvc/tmp/rwlock"
    try:
        if file.exists():
            json.loads(file.read_bytes())
    except ValueError:
        file.unlink()


@contextmanager
def _backup_of_dvc_files(workspace: Workspace) -> Iterator[None]:
    """DVC rewrites these in place, so a kill or a full disk can cut one short."""
    backups = workspace.state / "before-repro"
    for name in REWRITTEN_BY_DVC:
        file, backup = workspace.root / name, backups / name
        if backups.exists() and file.exists() and not _is_valid(file):
            warn(f"the last run was cut off while DVC wrote {name}; going back to the one before")
            file.unlink()
            if backup.exists():
                shutil.copyfile(backup, file)
        if file.exists():
            with atomic(backup) as partial:
                shutil.copyfile(file, partial)
    backups.mkdir(parents=True, exist_ok=True)
    yield
    files = (workspace.root / name for name in REWRITTEN_BY_DVC)
    if all(_is_valid(file) for file in files if file.exists()):
        shutil.rmtree(backups)


def _is_valid(file: Path) -> bool:
    from dvc.schema import COMPILED_LOCKFILE_SCHEMA, COMPILED_SINGLE_STAGE_SCHEMA

    schema = COMPILED_LOCKFILE_SCHEMA if file.name == "dvc.lock" else COMPILED_SINGLE_STAGE_SCHEMA
    try:
        text = file.read_text(encoding="utf-8")
        schema(yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    except Exception:  # DVC's validator raises many types
        return False
    return text.endswith("\n")
