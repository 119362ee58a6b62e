"""Where an unlabelled target's request and answers lie."""

import re
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

from rankshift.columns.options import ColumnOptions
from rankshift.config.data import TargetSettings
from rankshift.config.findings import MarkOptions
from rankshift.config.study import Settings
from rankshift.errors import InputError
from rankshift.files import atomic, file_hash
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import warn
from rankshift.readers.tables import read_table

SAVED = "answers.csv"  # by the labelling page


def labelling_folder(workspace: Workspace, target: str) -> Path:
    """Outside DVC's outputs, which DVC deletes, since people write in it."""
    return workspace.home / "labelling" / target


def results_folder(reports: Path, target: str) -> Path:
    return reports / "unlabelled" / target


def request_file(workspace: Workspace, target: str) -> Path:
    """Where the request is, or will be. After `dvc pull`, it may be among the reports alone."""
    from rankshift.tools.choose.request import REQUEST

    own = labelling_folder(workspace, target) / REQUEST
    kept = results_folder(workspace.reports, target) / REQUEST
    return kept if kept.exists() and not own.exists() else own


def named_answer_files(target: TargetSettings, workspace: Workspace) -> dict[str, Path]:
    """By their names in params.yaml. They need not exist yet."""
    paths = {name: name.replace("\\", "/") for name in target.answers}
    return {name: workspace.base_of(path) / Path(path).expanduser() for name, path in paths.items()}


def answer_files(settings: Settings, target: str, workspace: Workspace) -> dict[str, Path]:
    """Those that params.yaml names. While none of them exists, the one saved beside the page."""
    named = named_answer_files(settings.targets[target], workspace)
    saved = labelling_folder(workspace, target) / SAVED
    if saved.is_file() and not any(map(Path.exists, named.values())):
        return {f"labelling/{target}/{SAVED}": saved}
    return named


def answer_options(settings: Settings, target: str) -> tuple[ColumnOptions, MarkOptions]:
    """Answers are read as the labels of the target's dataset would be."""
    dataset = settings.datasets[settings.targets[target].dataset or ""]
    marks = MarkOptions(findings=True, blank=dataset.blank, uncertain=dataset.uncertain)
    return ColumnOptions(missing=(*dataset.missing,), negative=(*dataset.negative,)), marks


def unused_answer_files(settings: Settings, target: str, workspace: Workspace) -> dict[str, Path]:
    """The tables beside the page that hold answers which the study doesn't use."""
    from rankshift.tools.choose.request import REQUEST, Request

    folder = labelling_folder(workspace, target)
    used: dict[str, str] = {}
    if (folder / REQUEST).exists():
        used |= Request.read(folder / REQUEST).answers
    files = answer_files(settings, target, workspace).values()
    for path in files:
        used |= _labels(path)

    def is_unused(path: Path) -> bool:
        if path.name.startswith("to_label"):  # whose answers may have been corrected since
            return bool(_labels(path).keys() - used.keys())
        return bool(_labels(path).items() - used.items())

    endings = (".csv", ".xlsx", ".json", ".xml", ".zip")
    others = sorted({path for path in folder.glob("*") if path.suffix in endings} - {*files})
    return {f"labelling/{target}/{path.name}": path for path in others if is_unused(path)}


def _labels(path: Path) -> dict[str, str]:
    from rankshift.tools.choose.answers import answer_rows

    with suppress(InputError):  # It holds no answers, or the analysis names its fault.
        return {item: label for _, item, label in answer_rows(read_table(path)) if label}
    return {}


def answer_hashes(settings: Settings, workspace: Workspace) -> dict[str, dict[str, str]]:
    """By unlabelled target: the files whose change calls for a new analysis."""
    return {
        target: {
            name: file_hash(path)
            for find in (answer_files, unused_answer_files)
            for name, path in find(settings, target, workspace).items()
            if path.is_file()
        }
        for target in settings.targets
        if settings.targets[target].unlabelled
    }


def rescue_saved_files(workspace: Workspace, settings: Settings | None = None) -> None:
    """Moves what people saved among a target's tables, which DVC deletes, to its labelling folder.

    The page of 0.2.0 lay there. Only with `settings` can a user's answers-1.csv be told from the
    study's own copy of the answers.
    """
    for folder in results_folder(workspace.reports, "").glob("*/"):
        from rankshift.tools.choose.labelling_page import PAGE
        from rankshift.tools.choose.request import REQUEST
        from rankshift.tools.choose.results import COLUMNS

        target, copies = folder.name, float("inf")
        if settings and target in settings.targets:
            copies = len(answer_files(settings, target, workspace))
        own = {REQUEST, "page.json", *(f"{name}.csv" for name in COLUMNS if name != "to_label")}
        for path in [path for path in folder.iterdir() if path.name not in own]:
            then, copy = f"reports/unlabelled/{target}", re.fullmatch(r"answers-(\d+)", path.stem)
            if path.name == PAGE:
                path.unlink()
                warn(
                    f"{then}/{PAGE} is now labelling/{target}/{PAGE}. Firefox keeps progress by "
                    "a page's place: for answers that were never saved, open a copy at the old one."
                )
            elif not (copy and int(copy[1]) <= copies):
                kept = _free_name(labelling_folder(workspace, target) / path.name)
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(path, kept)
                warn(f"{then}/{path.name} is now labelling/{target}/{kept.name}, which runs keep")


def _free_name(path: Path) -> Path:
    others = (path.with_stem(f"{path.stem} ({number})") for number in count(1))
    return next(other for other in others if not other.exists()) if path.exists() else path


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
