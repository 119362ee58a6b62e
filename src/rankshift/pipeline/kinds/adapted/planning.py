"""What an adapted model is made of and scored on, by the settings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rankshift.analysis.tasks.classes.grades import grades_of
from rankshift.analysis.tasks.yes_no.thresholds import VALIDATION
from rankshift.config.events import OF_VIDEOS
from rankshift.datasets.dataset_marks import marked_items
from rankshift.datasets.finding_spaces import columns_by_finding, marks_in_space
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import Items, TargetPart
from rankshift.pipeline.kinds.adapted.members import Members
from rankshift.pipeline.kinds.predictions import PredictionsCell
from rankshift.pipeline.local_labels import LocalLabels
from rankshift.pipeline.planning.adapting_sites import class_of, local_labels
from rankshift.pipeline.planning.planner import Planner
from rankshift.readers.spelling import name_key
from rankshift.stats.goals import Goal
from rankshift.stats.metrics import FORMULAS, KAPPA
from rankshift.stats.yes_no import OF_ONE_FINDING

HOME_ROWS = 300  # per class. They weigh as much as the site's in all, so more would add little.


def gets_new_head(name: str, planner: Planner) -> bool:
    first, *others = planner.settings.models[name].adapt or ()
    return not others and planner.settings.kind_of(first) in ("probe", "fine-tuned")


def members_and_site(name: str, planner: Planner) -> tuple[Members, LocalLabels]:
    """Only the cells that never saw the site are adapted to it."""
    model, cells = planner.settings.models[name], {}
    assert model.adapt is not None and model.to is not None
    parts, with_repeats = planner.targets[model.to], gets_new_head(name, planner)
    for member in model.adapt:
        cells[member] = tuple(
            cell
            for cell in planner.cells[member]
            if set(parts) <= set(cell.parts) and (with_repeats or not cell.repeat)
        )
        if not cells[member]:
            raise InputError(
                f"no cell of {member} is scored on all of {model.to}\n  Adapt it to a target that "
                "it has not trained on. A model of `predictions` needs a file for that target."
            )
    firsts = [its[0] for its in cells.values()]
    networks = [cell for cell in firsts if cell.classes]
    if len({cell.takes_clips for cell in networks}) > 1:
        raise InputError("some of its models take clips, and others images\n  Pool those alike.")
    space = next(iter(planner.spaces), None)
    if of_findings := planner.settings.has_findings:
        classes = _shared_findings(firsts, parts, space)
    else:
        classes = space.classes if space else _own_classes(firsts, parts)
    planner.check.labels_are_mapped(planner.spaces[1:], classes, None, name)
    site = planner.once(local_labels, planner, model.to, classes, len(networks) < len(firsts))
    return Members(cells, classes, space, of_findings), site


def _own_classes(cells: Sequence[Cell], parts: Sequence[TargetPart]) -> tuple[str, ...]:
    names = [name for cell in cells for name in cell.classes]
    names += [name for cell in cells if not cell.classes for name in _outputs(cell, parts[0])]
    names += [label for part in parts for label in part.items.labels]
    return tuple(sorted({name_key(name): name for name in reversed(names)}.values()))


def _shared_findings(
    cells: Sequence[Cell], parts: Sequence[TargetPart], space: LabelSpace | None
) -> tuple[str, ...]:
    """Those that every one of the models has."""
    own = [
        columns_by_finding(_outputs(c, parts[0]), space, c.vocabulary_on(parts[0])) for c in cells
    ]
    names = space.classes if space else sorted(_outputs(cells[0], parts[0]))
    if not (shared := tuple(name for name in names if all(name_key(name) in its for its in own))):
        raise InputError("its models have no finding in common\n  Map them in a label space.")
    return shared


def _outputs(cell: Cell, part: TargetPart) -> Sequence[str]:
    if isinstance(cell, PredictionsCell):
        return cell.files[part.target].reading[1].scores.classes
    return cell.classes


def home_rows(base: Cell, members: Members) -> Items:
    """The cell's training items with their labels in the adapted classes, and without others."""
    assert base.data is not None
    train = base.data.train
    if members.of_findings:
        as_trained = train.frame.assign(dataset=base.vocabulary or "")
        marks = marks_in_space(as_trained, members.classes, members.space)
        kinds = np.column_stack([marks == 1, ~(marks == 1).any(axis=1)])
        is_kept = (kinds & (kinds.cumsum(axis=0) <= HOME_ROWS)).any(axis=1)
        named = pd.DataFrame(marks, train.frame.index, list(members.classes))
        return Items(marked_items(train.frame, named)[is_kept], train.roots)
    names = {n: class_of(n, base.vocabulary, members.classes, members.space) for n in train.labels}
    frame = train.frame.assign(label=train.frame["label"].map(names)).dropna(subset="label")
    if frame["label"].nunique() < 2:
        raise InputError(
            f"fewer than two classes of {base.title} lie in the first label space\n  Map more."
        )
    return Items(frame.groupby("label").head(HOME_ROWS), train.roots)  # they are sorted by hash


def scored_parts(planner: Planner, members: Members) -> tuple[TargetPart, ...]:
    parts = (part for parts in planner.targets.values() for part in parts)
    return tuple(filter(members.have_scored, parts))


def validation_part(planner: Planner, site: LocalLabels) -> TargetPart | None:
    """A threshold is set on the site's labels, since home's scores are no longer like its own."""
    analysis = planner.settings.analysis
    # A few answers per patient don't show what is decided of the whole patient.
    if (
        analysis.needs_validation
        and site.count
        and not (analysis.per_group and site.parts[0].unlabelled)
    ):
        return TargetPart(VALIDATION, "", site.labelled)
    return None


def goal_of(planner: Planner, classes: Sequence[str]) -> Goal:
    """A yes-or-no question has its own threshold, so there only the order of the scores counts."""
    analysis, keys = planner.settings.analysis, [name_key(name) for name in classes]
    if analysis.metric in OF_VIDEOS:
        return Goal()
    if planner.settings.has_findings:
        return Goal(analysis.metric if analysis.metric in OF_ONE_FINDING else "mauroc")
    if analysis.metric != KAPPA:
        return Goal(analysis.metric if analysis.metric in FORMULAS else "mauroc")
    grades = grades_of(keys, analysis.order)
    return Goal(KAPPA, tuple(grades[key] for key in keys)) if len(grades) == len(keys) else Goal()
