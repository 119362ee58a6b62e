"""A study's labelling pages, which hold frames and so stay out of DVC, git and MLflow.

The analysis only describes each page among its reports. DVC may skip it or restore its outputs,
so the pages are made from those descriptions at the end of every run.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from rankshift.files import check_format, content_hash, read_json, write_json, write_text
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import warn

if TYPE_CHECKING:
    from rankshift.pipeline.study import PlannedStudy
    from rankshift.tools.choose.labelling import Labelling

DESCRIPTION, DESCRIPTION_FORMAT = "page.json", 2
FORMAT_OF_CLASSES = 1  # which earlier releases read as well
PAGE = "label.html"
IGNORED = (f"/{PAGE}", "/.*.partial*")


def describe_page(labelling: Labelling, folder: Path) -> None:
    """If any item still waits for its answer."""
    request = labelling.request
    items, answers = request.asked_items, {**request.answers, **labelling.answers}
    if len(answers) < len(items):
        page: dict[str, object] = {
            "items": items,
            "answers": answers,
            "rounds": request.rounds.tolist(),
        }
        page |= {"classes": labelling.pool.classes, "format": FORMAT_OF_CLASSES}
        if request.findings:
            page |= {"classes": request.findings, "of_findings": True, "format": DESCRIPTION_FORMAT}
        write_json(folder / DESCRIPTION, page)


def update_pages(workspace: Workspace, planned: Callable[[], PlannedStudy]) -> None:
    """Writes the pages that have changed, and removes those that are no longer described."""
    if workspace.experiment:  # a variant adds nothing to the study's request
        return
    described = {
        path.parent.name: path for path in workspace.reports.glob(f"unlabelled/*/{DESCRIPTION}")
    }
    stamps, labelling = workspace.state / "labelling-pages", workspace.home / "labelling"
    for stamp in stamps.glob("*"):
        if stamp.name not in described:
            (labelling / stamp.name / PAGE).unlink(missing_ok=True)
            stamp.unlink()
    for target, description in described.items():
        plan = read_json(workspace.root / "plan" / "analysis.json")
        key = content_hash([read_json(description), plan["rankshift"], plan["datasets"]])
        page, stamp = labelling / target / PAGE, stamps / target
        _keep_out_of_git(page.parent)
        if not (page.exists() and stamp.exists() and stamp.read_text(encoding="utf-8") == key):
            _write_page(page, description, target_images(planned(), target))
            write_text(stamp, key)


def _keep_out_of_git(folder: Path) -> None:
    """The study's own .gitignore is the user's, or an earlier release's."""
    file = folder / ".gitignore"
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    if missing := [line for line in IGNORED if line not in lines]:
        write_text(file, "\n".join([*lines, *missing, ""]))


def _write_page(page: Path, description: Path, images: dict[str, Path]) -> None:
    from rankshift.report.words import count
    from rankshift.tools.choose.labelling_page import write_labelling_page

    content = read_json(description)
    check_format(content.pop("format"), DESCRIPTION_FORMAT, description)
    if absent := write_labelling_page(page, images=images, **content):
        warn(
            f"labelling/{page.parent.name}/{PAGE} leaves out {count(absent, 'item')} without a "
            "readable image. Label those in the form beside it."
        )


def target_images(study: PlannedStudy, target: str) -> dict[str, Path]:
    return {
        item: Path(file)
        for part in study.parts
        if part.target == target
        for item, media, file in zip(
            *part.items.columns("item", "media"), part.items.files, strict=True
        )
        if media == "image"
    }
