"""With one of several classes per item, each reader is scored like a model of bare labels."""

from dataclasses import replace

import numpy as np

from rankshift.analysis.clinicians.calls import SAID, rows_of
from rankshift.analysis.evidence import Predictions
from rankshift.analysis.slices import score_subset
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.classes.views import ClassView
from rankshift.readers.spelling import name_key

READER = "(reader)"  # in brackets, to differ from the models


def add_reader_scores(tables: TableBuilder, view: ClassView, reader: str) -> None:
    """The reader and every model, on the items that the reader read."""
    labels = {part: rows_of(view, reader, part) for part in view.parts}
    read = {p: ~rows["label"].isin(["", *SAID]).to_numpy() for p, rows in labels.items()}
    cells = [_as_cell(view, part, labels[part]["label"].tolist()) for part in view.parts]
    with_reader = replace(view, predictions={READER: cells, **view.predictions}).where(read)
    for metric, ranking in score_subset(with_reader).rankings.items():
        if ranking.models[0] != READER or len(ranking.models) < 2:
            continue
        estimates, (low, high) = ranking.estimates, ranking.estimates.interval()
        difference, margin = estimates.differences.value[1:, 0], estimates.margin()[1:, 0]
        tables.add(
            "reader_scores",
            **view.key,
            metric=metric,
            reader=reader,
            items=len(with_reader.all_items.rows),
            reader_value=estimates.value[0],
            reader_low=low[0],
            reader_high=high[0],
            model=ranking.models[1:],
            value=estimates.value[1:],
            difference=difference,
            low=difference - margin,
            high=difference + margin,
            unreliable=estimates.unreliable_pairs[1:, 0],
        )


def _as_cell(view: ClassView, part: str, labels: list[str]) -> Predictions:
    spellings = {name_key(label): label for label in (*labels, *view.classes)}
    column = {key: index for index, key in enumerate(spellings)}
    table, scores = view.target.parts[part], np.zeros((len(view.target.parts[part]), len(column)))
    scores[view.parts[part].rows, [column[name_key(label)] for label in labels]] = 1
    classes, dataset = tuple(spellings.values()), table["dataset"].iloc[0]
    return Predictions(
        READER, view.target.name, part, classes, scores, part, labels_only=True, dataset=dataset
    )
