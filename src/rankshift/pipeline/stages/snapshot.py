"""Noticing that an input changed between a run's plan and its end.

The plan stage notes each input's size and time. Only if one of those differs later is the study
planned again and compared, so the usual check imports nothing heavy.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from rankshift.errors import InputError, StageError
from rankshift.files import read_json, write_json
from rankshift.pipeline.workspace import Workspace

if TYPE_CHECKING:
    from rankshift.pipeline.study import PlannedStudy

SNAPSHOT = ".rankshift/inputs.json"  # under the root, so that each variant's copy has its own
UNKNOWN = "unknown"  # equals no file's stamp
CLOCK_TICK_NANOSECONDS = 20_000_000  # file times lag behind the clock by up to this


def inputs_changed(names: Iterable[str]) -> StageError:
    first, *others = names
    what = first + (f" and {len(others):,} more" if others else "")
    return StageError(
        f"{what} changed while the study ran, so its results would mix two versions\n"
        "  Run it again. Finished cells are kept."
    )


def take_snapshot(study: PlannedStudy, workspace: Workspace, started_ns: int) -> None:
    """`started_ns` is when planning began. A file written since may have been read before that."""
    from rankshift.pipeline.planning.input_files import input_files

    unsure = range(started_ns - CLOCK_TICK_NANOSECONDS, time.time_ns() + CLOCK_TICK_NANOSECONDS)
    stamps: dict[str, object] = {}
    for path in input_files(study, workspace):
        name = path.removeprefix(f"{workspace.root}{os.sep}")
        stamp = _stamp(workspace, name)
        stamps[name] = UNKNOWN if stamp and stamp[1] in unsure else stamp
    write_json(workspace.root / SNAPSHOT, stamps)


def check_inputs(workspace: Workspace) -> None:
    """Raises StageError unless the inputs still give the plan of the run that is under way."""
    if not (touched := _touched(workspace)):
        return None
    from rankshift.pipeline.study_plan import matches_plan, plan_study

    started = time.time_ns()
    with suppress(InputError):  # a half-made edit
        if matches_plan(study := plan_study(workspace), workspace):
            return take_snapshot(study, workspace, started)
    raise inputs_changed(touched)


@contextmanager
def unchanged_inputs(workspace: Workspace) -> Iterator[None]:
    """For a stage that opens inputs itself, where even an edit that is undone may have been read.

    params.yaml is exempt from that, as `planned_study` compares what it reads with the plan.
    """
    check_inputs(workspace)
    before = {name: _stamp(workspace, name) for name in _read(workspace) if name != "params.yaml"}
    yield
    if touched := [name for name, stamp in before.items() if _stamp(workspace, name) != stamp]:
        raise inputs_changed(_files_first(workspace, touched))


def end_snapshot(workspace: Workspace) -> None:
    """The last check of a run."""
    check_inputs(workspace)
    (workspace.root / SNAPSHOT).unlink(missing_ok=True)


def _read(workspace: Workspace) -> dict[str, object]:
    """Empty for a stage that is run by itself."""
    try:
        return read_json(workspace.root / SNAPSHOT)
    except (FileNotFoundError, ValueError):
        return {}


def _touched(workspace: Workspace) -> list[str]:
    stamps = _read(workspace)
    touched = [name for name, stamp in stamps.items() if _stamp(workspace, name) != stamp]
    return sorted(_files_first(workspace, touched), key=lambda name: stamps[name] == UNKNOWN)


def _files_first(workspace: Workspace, names: list[str]) -> list[str]:
    return sorted(names, key=lambda name: (workspace.root / name).is_dir())


def _stamp(workspace: Workspace, name: str) -> list[int] | None:
    try:
        status = os.stat(os.path.join(workspace.root, name))  # noqa: PTH116, PTH118  (faster)
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns]
