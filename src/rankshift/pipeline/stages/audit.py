"""The audit stage: each fold of each source against the targets that it is scored on."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from rankshift.columns.marks import findings_of, listed
from rankshift.datasets.finding_spaces import columns_by_finding, marks_in_space
from rankshift.errors import StageError
from rankshift.files import write_json
from rankshift.pipeline.items import Items, TargetPart
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import warn
from rankshift.tools.audit.audit import Audit, Split, find_leaks

LEAKED_FORMAT = 1
OTHER_PATIENTS = " (other patients)"


def audit_stage(study: PlannedStudy, workspace: Workspace) -> Audit:
    audit, items = audit_study(study, workspace)
    folder = workspace.root / "audit"
    audit.save_tables(folder)
    action = study.settings.leaks.action
    write_json(folder / "leaked.json", {"format": LEAKED_FORMAT, "action": action, "items": items})
    for warning in audit.warnings:
        warn(warning)
    return audit


def audit_study(study: PlannedStudy, workspace: Workspace) -> tuple[Audit, dict[str, list[str]]]:
    """The audit, and the leaked items of each part by its title."""
    pairs = audited_pairs(study)
    audit = find_leaks(pairs, workspace.cache, study.settings.leaks.distance)
    leaked: dict[str, set[str]] = defaultdict(set)
    for source, target in pairs:
        leaked[target.name.removesuffix(OTHER_PATIENTS)] |= audit.leaked(source.name, target.name)
    items = {title: sorted(names) for title, names in leaked.items()}
    return replace(audit, unchecked=(*study.unaudited, *audit.unchecked)), items


def stop_on_leaks(study: PlannedStudy, workspace: Workspace) -> None:
    """Part of planning, so that no training starts on a study that is bound to fail."""
    if study.settings.leaks.action == "fail" and len(audit_stage(study, workspace).affected):
        raise StageError(
            "the targets leak from their sources, and `leaks.action` is `fail`\n"
            "  See audit/leaks.csv. Split by patient, or set the action to `exclude` or `warn`."
        )


def audited_pairs(study: PlannedStudy) -> list[tuple[Split, Split]]:
    seen: dict[str, dict[Items, None]] = defaultdict(dict)
    scored: dict[tuple[str, TargetPart], None] = {}
    for cell in study.cells:
        for name, items in cell.seen:
            seen[name][items] = None
            scored.update(((name, part), None) for part in cell.parts)
    sources = {name: _split(study, name, list(sets)) for name, sets in seen.items()}
    targets = {part: _split(study, part.title, [part.items]) for part in study.parts}
    pairs = [(sources[name], targets[part]) for name, part in scored]
    return [*pairs, *_adapting_pairs(study, targets)]


def _adapting_pairs(
    study: PlannedStudy, targets: dict[TargetPart, Split]
) -> Iterator[tuple[Split, Split]]:
    """The labels that adapted a model, against the items that its checkpoint itself scores."""
    done = set()
    for cell in study.cells:
        if cell.adapted_to is None or not cell.leaves_out_patients:
            continue
        for name, items in cell.adapted_to.seen:
            labelled = _split(study, name, [items])
            for part in (part for part in cell.parts if (name, part) not in done):
                done.add((name, part))
                if not (left_out := cell.left_out_rows(part)).any():
                    yield labelled, targets[part]
                elif not left_out.all():
                    others = Items(part.items.frame[~left_out], part.items.roots)
                    yield labelled, _split(study, part.title + OTHER_PATIENTS, [others])


def _split(study: PlannedStudy, name: str, sets: list[Items]) -> Split:
    frame = pd.concat([items.frame.assign(path=items.files) for items in sets])
    frame = frame.drop_duplicates("item").sort_values("item")
    labels = frame["label"].tolist()
    if study.settings.has_findings:
        labels = _comparable_findings(study, frame)
    elif study.spaces:
        space, pairs = study.spaces[0], zip(labels, frame["dataset"], strict=True)
        labels = [space.translate(label, dataset) or "" for label, dataset in pairs]
    frame = frame.assign(label=labels, dataset=frame["dataset"].map(study.settings.cohorts))
    columns = ["item", "path", "hash", "label", "group", "dataset", "media"]
    return Split(name, frame[columns].reset_index(drop=True))


def _comparable_findings(study: PlannedStudy, items: pd.DataFrame) -> list[str]:
    """Each item's findings among those that all datasets have, or "" if one of them is unscored.

    Otherwise an image would seem to have two labels wherever two sites score other findings.
    """
    space = next(iter(study.spaces), None)
    frames = {name: study.manifests[name].frame for name in study.settings.labelled_datasets}
    known = [columns_by_finding(findings_of(f), space, name).keys() for name, f in frames.items()]
    if not (shared := sorted(set.intersection(*map(set, known)))):
        return [""] * len(items)
    marks = pd.DataFrame(marks_in_space(items, shared, space), columns=shared)
    return listed(marks).where(marks.notna().all(axis=1), "").tolist()
