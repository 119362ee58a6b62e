"""Where an unlabelled target's request and answers lie."""

from pathlib import Path

from rankshift.config.data import TargetSettings
from rankshift.config.study import Settings
from rankshift.files import atomic, file_hash
from rankshift.pipeline.workspace import Workspace


def labelling_folder(workspace: Workspace, target: str) -> Path:
    """Outside DVC's outputs, which DVC deletes, since people write in it."""
    return workspace.home / "labelling" / target


def results_folder(reports: Path, target: str) -> Path:
    return reports / "unlabelled" / target


def answer_files(target: TargetSettings, workspace: Workspace) -> dict[str, Path]:
    """By their names in params.yaml. They need not exist yet."""
    paths = {name: name.replace("\\", "/") for name in target.answers}
    return {name: workspace.base_of(path) / Path(path).expanduser() for name, path in paths.items()}


def answer_hashes(settings: Settings, workspace: Workspace) -> dict[str, str]:
    return {
        name: file_hash(path)
        for target in settings.targets.values()
        for name, path in answer_files(target, workspace).items()
        if path.is_file()
    }


def restore_requests(settings: Settings, workspace: Workspace) -> None:
    """After `dvc pull`, a request may be among the reports alone, which the analysis replaces."""
    for name in (name for name, target in settings.targets.items() if target.unlabelled):
        from rankshift.tools.choose.answers import TO_LABEL, write_form
        from rankshift.tools.choose.request import REQUEST, Request

        kept, folder = (
            results_folder(workspace.reports, name) / REQUEST,
            labelling_folder(workspace, name),
        )
        if kept.exists() and not (folder / REQUEST).exists():
            with atomic(folder / REQUEST) as partial:
                partial.write_bytes(kept.read_bytes())
        if (folder / REQUEST).exists() and not (folder / TO_LABEL).exists():
            write_form(folder / TO_LABEL, Request.read(folder / REQUEST))
