"""The labels that a model may be adapted by: a target's own, or the answers to its request."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rankshift.analysis.adapting.cross_fitting import UNSCORED, Answers, as_labels, is_usable
from rankshift.datasets.finding_spaces import marks_in_space
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError
from rankshift.pipeline.items import Items, TargetPart
from rankshift.pipeline.local_labels import LocalLabels, counterparts, patients
from rankshift.pipeline.planning.labelling_files import answer_files, answer_options, request_file
from rankshift.pipeline.planning.planner import Planner
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import read_table
from rankshift.stats.tallies import Floats, Ints


def class_of(
    label: str, dataset: str | None, classes: tuple[str, ...], space: LabelSpace | None
) -> str | None:
    """The one of an adapted model's `classes`, which are those of any `space`, or None."""
    if space is not None:
        return space.translate(label, dataset)
    return next((name for name in classes if name_key(name) == name_key(label)), None)


def local_labels(
    planner: Planner, target: str, classes: tuple[str, ...], only_labelled: bool
) -> LocalLabels:
    """With `only_labelled`, a labelled target's items without a label are left out."""
    parts, cohorts = tuple(planner.targets[target]), planner.settings.cohorts
    frame = pd.concat([part.items.frame for part in parts], ignore_index=True)
    everything, space = Items(frame, planner.selector.roots), next(iter(planner.spaces), None)
    if parts[0].unlabelled:
        codes, weights = _answers(planner, parts[0], classes, space)
    elif planner.settings.has_findings:
        codes, weights = as_labels(marks_in_space(frame, classes, space)), np.ones(len(frame))
    else:
        pairs = list(zip(*everything.columns("label", "dataset"), strict=True))
        named = {(n, d): class_of(n, d, classes, space) for n, d in set(pairs) if n}
        codes = pd.Index(classes).get_indexer([named.get(pair) for pair in pairs])
        weights = np.ones(len(frame))

    usable = ~frame["item"].duplicated().to_numpy()
    if only_labelled and not parts[0].unlabelled:
        usable &= frame["label"].to_numpy() != ""
    for final in (name for name in planner.targets if planner.settings.targets[name].final):
        found = [counterparts(everything, p.items, cohorts) >= 0 for p in planner.targets[final]]
        if (spared := usable & np.any(found, axis=0)).any():
            planner.check.warnings.append(
                f"{spared.sum():,} items of {target} adapt no model, as the final target {final} "
                "has them or their patients"
            )
            usable &= ~spared
    if not len(rows := np.flatnonzero(usable)):
        raise InputError(
            f"every item of {target} is in a final target, or is of a patient there\n"
            "  Keep the two apart with `where`."
        )
    answered = np.flatnonzero(is_usable(codes[rows]))
    answers = Answers(answered, codes[rows][answered], weights[rows][answered])
    items = Items(frame.iloc[rows], everything.roots)
    return _if_enough(LocalLabels(parts, rows, items, classes, answers, cohorts), planner)


def _if_enough(site: LocalLabels, planner: Planner) -> LocalLabels:
    """Answers may still be coming in, so too few of them only go unused."""
    from rankshift.tools.adapt.checks import MIN_ANSWERS, MIN_GROUPS

    groups = patients(site.labelled, site.cohorts).fillna(site.labelled.frame["hash"])
    noun = planner.settings.group_noun
    if site.count < MIN_ANSWERS:
        lack, fix = f"has {site.count} usable labels", f"Adapting takes {MIN_ANSWERS} or more."
    elif site.answers.are_alike and site.of_findings:
        lack, fix = "has the same findings in every label", "Label items with others too."
    elif site.answers.are_alike:
        lack, fix = "has labels of one class only", "Label items of other classes too."
    elif groups.nunique() < MIN_GROUPS:
        lack = f"has labels of {groups.nunique()} of its {noun}s only"
        fix = f"Label items of at least {MIN_GROUPS}, and better of 20 or more."
    else:
        if site.names_no_patients:
            planner.check.warnings.append(
                f"{site.target} doesn't name the patient or video of every labelled item. Near "
                "duplicates stay together, but the scores there of models that are adapted to it "
                "are optimistic. Name them with the dataset's `group` or `group_pattern`."
            )
        return site
    if not site.parts[0].unlabelled:
        raise InputError(f"{site.target} {lack}, so no gain could be judged there\n  {fix}")
    if site.count:
        planner.check.warnings.append(f"{site.target} {lack}, so they adapt no model yet. {fix}")
    return replace(site, answers=site.answers.at(np.arange(0)))


def _answers(
    planner: Planner, part: TargetPart, classes: tuple[str, ...], space: LabelSpace | None
) -> tuple[Ints, Floats]:
    """Each item's label as in `Answers`, and 1 over its chance of having been answered."""
    from rankshift.tools.choose import answers as reading
    from rankshift.tools.choose.labelling import answers_to, no_request
    from rankshift.tools.choose.request import Request

    items, settings = part.items.frame["item"], planner.settings
    files = answer_files(settings, part.target, planner.workspace).values()
    shape = (len(items), len(classes)) if settings.has_findings else (len(items),)
    codes, weights = np.full(shape, UNSCORED), np.ones(len(items))
    if not (tables := [read_table(path) for path in files if path.exists()]):
        return codes, weights
    if not (path := request_file(planner.workspace, part.target)).exists():
        raise no_request(tables[0], path.parent)
    request, dataset = Request.read(path), settings.targets[part.target].dataset or ""
    afresh = f"move labelling/{part.target} away and delete reports to start a new request"
    request.check_kind(settings.has_findings, path, afresh)
    known = reading.Answerable(classes, space, dataset, settings.has_findings)
    missing = settings.datasets[dataset].missing
    # Other models may have more classes. The analysis refuses any that none has.
    if space is None and not settings.has_findings:
        written = {row[2] for table in tables for row in reading.answer_rows(table, classes)}
        written |= set(request.answers.values())
        others = [w for w in written if w and not reading.class_of(w, known, missing)]
        known = replace(known, classes=(*classes, *sorted(others)))
    answers = answers_to(request, tables, known, *answer_options(settings, part.target))
    labelled = reading.labelled_items(answers, request, known)
    places = pd.Index(request.items.iloc[labelled.rows]).get_indexer(items)
    rows, found = np.flatnonzero(places >= 0), places[places >= 0]
    codes[rows], weights[rows] = labelled.classes[found], 1 / labelled.chances[labelled.rows[found]]
    return np.where(
        codes < len(classes), codes, UNSCORED
    ) if codes.ndim == 1 else codes, weights.round(9)
