"""The tables `flow` and `characteristics`, of the targets as they are scored and of all others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import nan

import numpy as np
import pandas as pd

from rankshift.analysis.cohorts.characteristics import Counter, Kind, add_column
from rankshift.analysis.cohorts.cohort import Cohort, History, Loss, Role, groups_of
from rankshift.analysis.cohorts.flow import add_flow
from rankshift.analysis.evidence import Evidence, Target
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.classes.views import ClassView
from rankshift.analysis.tasks.events.views import VideoView
from rankshift.analysis.tasks.findings.views import FindingsView
from rankshift.analysis.tasks.yes_no.views import YesNoView
from rankshift.analysis.views import TargetView
from rankshift.columns.marks import PREFIX, marks_of
from rankshift.config.analysis import Options
from rankshift.datasets.dataset_marks import without_marks
from rankshift.datasets.dropped import Step
from rankshift.datasets.finding_spaces import marks_in_space
from rankshift.readers.spelling import name_key
from rankshift.stats.tallies import Floats, Ints

Rows = Mapping[str, Ints]  # by part, indices into its table


def add_cohorts(
    tables: TableBuilder,
    evidence: Evidence,
    views: Sequence[TargetView],
    spaces: Sequence[str],
    options: Options,
) -> None:
    """Each target is counted in the first of `spaces` that it has."""
    question = tables.frame("question")
    asked_in = next(iter(question["named_in"]), None)
    positive = list(question["label"][question["positive"].astype(bool)])
    views = sorted((view for view in views if not view.mix), key=lambda v: spaces.index(v.name))
    if isinstance(views[0], YesNoView):
        views.sort(key=lambda view: view.name != asked_in)
    scored = [pair for t in evidence.targets for pair in _of_target(t, views, asked_in, options)]
    roles, others = list(Role), [(cohort, None) for cohort in evidence.cohorts]
    of_items = [view for cohort, view in scored if cohort.role is Role.TARGET]
    counters = []
    for cohort, view in sorted([*scored, *others], key=lambda pair: roles.index(pair[0].role)):
        add_flow(tables, cohort, view.name if view else "")
        if cohort.fold or cohort.role is Role.PER_GROUP or cohort.items.empty:
            continue
        counters.append(counter := Counter(tables, cohort))
        counter.add_totals()
        if isinstance(view, VideoView):
            for label, (items, groups) in view.class_sizes.items():
                counter.add_counts(Kind.LABEL, items, groups, "", label)
        elif of_items and (cohort.items["label"] != "").any():
            like = view or min(of_items, key=views.index)
            alike = [other for other in of_items if other.name == like.name]
            _add_labels(counter, view, like, alike, positive if like.name == asked_in else [])
    for column in options.subgroups:
        add_column(counters, column)


def _of_target(
    target: Target, views: Sequence[TargetView], asked_in: str | None, options: Options
) -> Iterator[tuple[Cohort, TargetView]]:
    own = [view for view in views if view.target is target]
    if view := next((v for v in own if isinstance(v, ClassView | FindingsView)), None):
        yield _of_items(view), view
    if videos := next((view for view in own if isinstance(view, VideoView)), None):
        yield _of_videos(videos, options.subgroups), videos
    for pooled in (view for view in own if isinstance(view, YesNoView) and view.unknown_groups):
        yield _of_groups(next(view for view in own if view.name == asked_in), pooled), pooled


def _taken(target: Target, rows: Rows) -> pd.DataFrame:
    """Indexed by what tells the target's items apart."""
    taken, start = [], 0
    for name, table in target.parts.items():
        if name in rows:
            taken.append(table.iloc[rows[name]].set_axis(start + rows[name]))
        start += len(table)
    items = pd.concat(taken) if len(taken) > 1 else taken[0]
    if target.history.parts_overlap and len(target.parts) > 1:
        items = items.set_axis(items["item"].to_numpy())
    return items


def _distinct(items: pd.DataFrame) -> pd.DataFrame:
    return items if items.index.is_unique else items[~items.index.duplicated()]


def _rows(view: TargetView) -> Rows:
    return {name: part.rows for name, part in view.parts.items()}


def _of_items(view: TargetView) -> Cohort:
    target = _with_scored_marks(view) if isinstance(view, FindingsView) else view.target
    used, history = _distinct(_taken(target, _rows(view))), target.history
    if len(used) < sum(map(len, target.parts.values())):
        every_row = {name: np.arange(len(table)) for name, table in target.parts.items()}
        gone = _distinct(_taken(target, every_row)).drop(used.index)
        if isinstance(view, FindingsView):
            step, counts = Step.NO_MARK, ~np.isnan(marks_of(gone)).all(axis=1)
        else:
            step, counts = Step.OUTSIDE_SPACE, _codes(gone, view, view.classes) >= 0
        history = history.then(
            Loss.of(step, gone[~counts], view.name), Loss.of(Step.UNPREDICTED, gone[counts])
        )
    return Cohort(Role.TARGET, target.name, target.title or target.name, used, history)


def _with_scored_marks(view: FindingsView) -> Target:
    """In place of those that its dataset has."""
    columns, parts = [PREFIX + name for name in view.classes], {}
    for name, table in view.target.parts.items():
        marks = pd.DataFrame(view.marks[name], table.index, columns)
        parts[name] = pd.concat([without_marks(table), marks], axis=1)
    return replace(view.target, parts=parts)


def _of_groups(of_items: TargetView, pooled: YesNoView) -> Cohort:
    cohort = _of_items(of_items)
    rows = {
        name: part.rows[np.isin(part.units, pooled.parts[name].units)]
        for name, part in of_items.parts.items()
        if name in pooled.parts
    }
    used = _distinct(_taken(of_items.target, rows))
    history = cohort.history.then(Loss.of(Step.MAYBE_POSITIVE, cohort.items.drop(used.index)))
    return replace(cohort, role=Role.PER_GROUP, items=used, history=history)


def _of_videos(view: VideoView, subgroups: Sequence[str]) -> Cohort:
    """A row per video. Its frames are all that the truth knows, whether sampled or not."""
    target, parts = view.target, view.parts
    videos = _taken(target, _rows(view))
    in_order = [name for name in target.parts if name in parts]
    sizes = np.concatenate([view.truths[n].known_frames[parts[n].truth] for n in in_order])
    for column in videos.columns.intersection(subgroups).difference(["group"]):
        videos[column] = np.concatenate([view.column(column, name) for name in in_order])
    known = np.concatenate([_frames_with_truth(view, name) for name in in_order])
    first = ~videos.index.duplicated()
    unpredicted = (loss for loss in target.history.losses if loss.step == Step.UNPREDICTED)
    lacking = sum(len(loss.groups - groups_of(videos)) + loss.unnamed for loss in unpredicted)
    history = History().then(
        Loss(Step.UNPREDICTED, nan if lacking else 0, unnamed=lacking),
        Loss(Step.NO_STAGE, int((known - sizes)[first].sum())),
    )
    title = target.title or target.name
    return Cohort(Role.VIDEOS, target.name, title, videos[first], history, sizes=sizes[first])


def _frames_with_truth(view: VideoView, part: str) -> Floats:
    truth = view.videos[part].truth
    return truth.frames.frames_per_video(len(truth.videos))[view.parts[part].truth]


def _codes(items: pd.DataFrame, view: TargetView, classes: Sequence[str]) -> Ints:
    """Each item's index in `classes`, or -1."""
    pairs = items.groupby(["label", "dataset"], observed=True)
    index = {name_key(name): n for n, name in enumerate(classes)}
    named = (view.space.translate(*pair) if view.space else pair[0] for pair in pairs.size().index)
    return np.array([index.get(name_key(name or ""), -1) for name in named], int)[pairs.ngroup()]


def _add_labels(
    counter: Counter,
    view: TargetView | None,
    like: TargetView,
    alike: Sequence[TargetView],
    positive: Sequence[str],
) -> None:
    """In the label space of `like`, so that training items and targets can be compared."""
    cohort = counter.cohort
    items = cohort.items if view else cohort.items.assign(dataset=cohort.vocabulary or "")
    names = [name for other in alike for name in other.classes]
    if isinstance(like, FindingsView):
        findings = like.classes if view else sorted(set(names))
        marks = marks_of(items) if view else marks_in_space(items, findings, like.space)
        counter.add_findings(marks, findings)
        return
    names += [] if like.space else sorted(items["label"].unique())
    classes = sorted({name_key(name): name for name in reversed(names)}.values())
    counter.add_classes(_codes(items, like, classes), classes, positive)
