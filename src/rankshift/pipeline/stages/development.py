"""How the models were made: from their runs' parameters, and in a study from its plan too."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from rankshift.analysis.cohorts.cohort import Group, groups_of
from rankshift.analysis.training_facts import (
    Adapting,
    Development,
    Split,
    Splitting,
    Start,
    Training,
)
from rankshift.columns.tags import is_pseudonym
from rankshift.config.params import read_tuned
from rankshift.config.recipes import Recipe
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import FoldData
from rankshift.pipeline.local_labels import patients
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace

Described = tuple[Mapping[str, Any], Mapping[str, str]]  # a scoring document, and run parameters


def of_runs(cells: Iterable[Described]) -> list[Training]:
    """Without the models of which a run has lost its parameters."""
    by_model = defaultdict(list)
    for document, params in cells:
        by_model[document["model"]].append((document, params))
    return [_training(name, own) for name, own in by_model.items() if all(p for _, p in own)]


def _training(model: str, cells: Sequence[Described]) -> Training:
    first, params = cells[0]
    # The first release had no other kinds.
    kind = params.get("model_kind", "head" if "encoder" in params else "fine-tuned")
    ranked = [document for document, _ in cells if not document["repeat"]]
    members = params.get("ensemble") or params.get("adapt") or params.get("encoder")
    adapting = None
    if kind == "adapt":
        adapting = Adapting(params["to"], int(params["labels"]), new_head=bool(first["fold"]))
    return Training(
        model,
        kind,
        title=first["title"],
        cells=len(cells),
        network=params.get("backbone", ""),
        start=_start(params) if kind in ("fine-tuned", "probe") else None,
        size=int(size) if (size := params.get("size", "")).isdecimal() else None,
        source=first["source"] or "",
        labels="" if adapting else params.get("labels", "").removeprefix("default"),
        folds=len({document["fold"] for document in ranked} - {""}),
        seeds=_seeds(ranked),
        repeats=_seeds(document for document, _ in cells if document["repeat"]),
        recipes=list(dict.fromkeys(_recipe(own) for _, own in cells if "epochs" in own)),
        members=members.split(", ") if members else (),
        window=int(params["window"]) if "window" in params else None,
        adapting=adapting,
    )


def _seeds(documents: Iterable[Mapping[str, Any]]) -> list[int]:
    return sorted({int(document["seed"]) for document in documents if document["seed"]})


def _start(params: Mapping[str, str]) -> Start:
    known: dict[str | None, Start] = {"True": "pretrained", "False": "random", None: "code"}
    return known.get(params.get("pretrained"), "file")


def _recipe(params: Mapping[str, str]) -> Recipe:
    """A key that is newer than the run has its default, which trains as before."""
    given = {key: params[key] for key in Recipe.model_fields if params.get(key, "None") != "None"}
    return Recipe.model_validate(given)


def of_study(study: PlannedStudy, workspace: Workspace, ranked: Iterable[str]) -> Development:
    settings, store, models = study.settings, CellStore(workspace), []
    folds: dict[str, dict[str, FoldData]] = defaultdict(dict)
    for name in ranked:
        cells = [cell for cell in study.cells if cell.model == name]
        training = _training(name, [_described(study, cell) for cell in cells])
        outcomes = [record["outcome"] for c in cells if (record := store.record(c.fingerprint))]
        training = replace(
            training,
            labels=settings.ranked[name].labels or "",
            size=next((outcome["size"] for outcome in outcomes), 0) or training.size,
            trained_on=settings.models[name].trained_on if name in settings.models else (),
            adapting=training.adapting and _adapting(training.adapting, cells[0], outcomes),
        )
        if training.recipes:
            file = study.tuned.get(settings.recipe_of(name) or "")
            values = read_tuned(workspace.root / file, file).folds.values() if file else ()
            tuned = list(dict.fromkeys(key for of_fold in values for key in of_fold))
            kept = [outcome["kept_epoch"] for outcome in outcomes]
            training = replace(training, tuned=tuned, epochs_kept=kept)
        models.append(training)
        for data in (cell.data for cell in cells if cell.data):
            folds[data.source][data.fold] = data
    splits = [_split(study, source, list(used.values())) for source, used in folds.items()]
    return Development(models, splits, settings.has_findings)


def _described(study: PlannedStudy, cell: Cell) -> Described:
    """As the registry has it."""
    seed = "" if cell.seed is None else str(cell.seed)
    document = {"source": cell.source, "fold": cell.fold, "seed": seed, "repeat": cell.repeat}
    document["title"] = study.settings.ranked[cell.model].title
    kind = study.settings.kind_of(cell.model)
    return document, {"model_kind": kind} | {key: str(v) for key, v in cell.params.items()}


def _adapting(known: Adapting, cell: Cell, outcomes: Sequence[Mapping[str, Any]]) -> Adapting:
    site = cell.adapted_to
    assert site is not None
    is_optimistic = site.names_no_patients
    return replace(
        known,
        groups=None if is_optimistic else patients(site.labelled, site.cohorts).nunique(),
        is_optimistic=is_optimistic,
        was_asked=site.parts[0].unlabelled,
        kept_plain=sum(outcome["adaptation"]["method"] == "plain" for outcome in outcomes),
    )


def _patients(study: PlannedStudy, items: pd.DataFrame) -> set[Group]:
    """A name is one patient within a cohort of datasets, and a pseudonym in all."""
    cohorts = study.settings.cohorts
    return {("" if is_pseudonym(name) else cohorts[own], name) for own, name in groups_of(items)}


def _split(study: PlannedStudy, name: str, folds: Sequence[FoldData]) -> Split:
    source, shared, has_ungrouped = study.settings.sources[name], set[Group](), False
    for fold in folds:
        subsets = [items.frame for items in (fold.train, fold.validation, fold.held_out)]
        train, validation, test = (_patients(study, items) for items in subsets)
        shared |= (train & (validation | test)) | (validation & test)
        has_ungrouped |= any((items["group"] == "").any() for items in subsets)
    is_given = isinstance(source.folds, dict) or (
        source.folds is None and any(study.manifests[d].folds for d in source.dataset)
    )
    how: Splitting = "given" if is_given else "folds"
    by = ""
    if source.split_like:
        how, by = "like", source.split_like
    elif source.test is not None:
        how = "kappa" if source.stratify == "kappa" else "shares"
    elif column := source.leave_one_out:
        how, by = "leave_one_out", column if isinstance(column, str) else "dataset"
    sizes = len(folds), study.fold_counts[name]
    shares = source.validation, source.test
    return Split(name, how, *sizes, by, *shares, source.cap, has_ungrouped, len(shared))
