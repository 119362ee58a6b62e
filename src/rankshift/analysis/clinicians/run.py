"""All that the analysis says of one view's readers."""

from collections.abc import Iterable, Sequence

import numpy as np

from rankshift.analysis import facts
from rankshift.analysis.clinicians.at_specificity import add_at_specificity
from rankshift.analysis.clinicians.calls import SAID, ReadQuestion, questions_of, rows_of
from rankshift.analysis.clinicians.of_classes import add_reader_scores
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.classes.views import ClassView
from rankshift.analysis.views import TargetView
from rankshift.config.analysis import Options
from rankshift.stats.readers import makers_of_the_truth
from rankshift.stats.tallies import Floats, Ints


def add_readers(
    tables: TableBuilder, view: TargetView, draws: Iterable[Floats], options: Options
) -> None:
    readers = list(view.target.readers)
    if isinstance(view, ClassView):
        for reader in readers:
            add_reader_scores(tables, view, reader)
        calls, truth = np.array([_classes(view, r) for r in readers]), view.all_items.truth
    elif questions := list(questions_of(view, bool(options.negative))):
        add_at_specificity(tables, questions, draws)
        calls, truth = _decisions(questions, readers)
    else:
        return
    if makers := [readers[index] for index in makers_of_the_truth(calls, truth)]:
        tables.caveat(facts.ReadersMadeTruth(makers, target=view.target.name))


def note_unscored_readers(tables: TableBuilder, views: Sequence[TargetView]) -> None:
    """For one target, once all its views are done."""
    target = views[0].target
    frames = (tables.frame(name) for name in ("readers", "reader_scores"))
    scored = {name for rows in frames for name in rows["reader"][rows["target"] == target.name]}
    if unscored := [name for name in target.readers if name not in scored]:
        tables.caveat(facts.ReadersNotScored(unscored, target=target.name))


def _classes(view: ClassView, reader: str) -> Ints:
    def index(label: str, dataset: str) -> int:
        if label in ("", *SAID):
            return -1
        named = view.class_of(label, dataset)
        return view.classes.index(named) if named in view.classes else len(view.classes)

    rows = [rows_of(view, reader, part) for part in view.parts]
    return np.array([n for of in rows for n in map(index, of["label"], of["dataset"])])


def _decisions(questions: Sequence[ReadQuestion], readers: Sequence[str]) -> tuple[Ints, Ints]:
    calls = [
        np.concatenate([q.calls[reader][part] for q in questions for part in q.view.parts])
        for reader in readers
    ]
    truth = np.concatenate([question.view.all_items.truth for question in questions])
    return np.nan_to_num(calls, nan=-1).astype(np.intp), truth
