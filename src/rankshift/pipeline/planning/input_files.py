"""The files and folders that a study's plan was made from."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rankshift.config.params import load_params
from rankshift.datasets.manifest import dataset_path
from rankshift.errors import Faults, InputError
from rankshift.pipeline.planning.clinicians import reader_files
from rankshift.pipeline.planning.labelling_files import labelling_folder, named_answer_files
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace
from rankshift.readers.references import file_of
from rankshift.training.backbones.hub import is_hub_name


def input_files(study: PlannedStudy, workspace: Workspace) -> set[str]:
    """Absolute paths. A folder stands for the names in it."""
    paths = {str(workspace.root / "params.yaml")}
    with suppress(InputError):  # in the middle of an edit, which its own time shows
        tuned = load_params(workspace.root, Faults()).tuned
        paths |= {os.path.normpath(workspace.root / file) for file in tuned.values()}
    for target in study.settings.targets.values():  # which may yet appear
        paths |= {os.path.normpath(file) for file in named_answer_files(target, workspace).values()}
    paths |= set(map(os.path.normpath, reader_files(study.settings, workspace)))
    # Every text that names a file, so that a new setting needs no entry here.
    for text in set(_texts(study.settings.model_dump(mode="json", exclude_defaults=True))):
        for name in {text, text.rpartition(":")[0]}:  # code is FILE:FUNCTION
            if file := _existing(name, workspace):
                paths |= {file} if os.path.isfile(file) else set()  # noqa: PTH113
        if is_hub_name(text) and (folder := _existing(text.partition(":")[2], workspace)):
            paths.update(_tree(folder, set()))
    for name, manifest in study.manifests.items():
        dataset = study.settings.datasets[name]
        files = set(map(file_of, manifest.frame["path"].tolist()))
        media = {os.path.normpath(f"{manifest.root}/{file}") for file in files}
        path = os.path.normpath(dataset_path(dataset, workspace.base_of(dataset.path)))
        paths |= media | {path}
        if dataset.format != "table":
            paths.update(_tree(path, {file.rpartition(os.sep)[0] for file in media}))
    written = f"{labelling_folder(workspace, '')}{os.sep}"  # by the analysis itself
    return {path for path in paths if not path.startswith(written)}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)


def _existing(name: str, workspace: Workspace) -> str | None:
    try:
        path = workspace.base_of(name) / Path(name).expanduser()
        return os.path.normpath(path) if name and path.exists() else None
    except (OSError, ValueError, RuntimeError):  # a title, say, that is no valid path
        return None


def _tree(root: str, media_folders: set[str]) -> Iterator[str]:
    """All below `root`, without listing the folders of frames, which may hold millions."""
    for parent, folders, files in os.walk(root):
        visible = [name for name in (*folders, *files) if not name.startswith(".")]
        yield from (f"{parent}{os.sep}{name}" for name in visible)
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and f"{parent}{os.sep}{name}" not in media_folders
        ]
