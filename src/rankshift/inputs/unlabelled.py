"""A target's items and groups, without a look at any label that their table may hold."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from rankshift.columns.items import no_item_column, read_items, truth_item_column
from rankshift.columns.layout import describe_layout
from rankshift.columns.options import ColumnOptions
from rankshift.columns.predicted_classes import predicted_classes, two_classes
from rankshift.columns.truth import Labels
from rankshift.errors import InputError, option
from rankshift.inputs.settings import InputSettings
from rankshift.inputs.truth import Truth, read_groups
from rankshift.predictions.lists import unfold_lists
from rankshift.predictions.long_tables import run_columns
from rankshift.predictions.reading import WantedItems, find_runs
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table


def read_unlabelled(
    table: Table,
    samples: Sequence[Table],
    settings: InputSettings,
    dataset: str,
    holds_predictions: bool = False,
) -> Truth:
    """As `read_truth`, with every label "". The classes are those of the `samples`."""
    options, warnings = settings.columns, list(table.warnings)
    column = options.item_column or truth_item_column(
        table, [c for s in samples for c in s.columns]
    )
    if column is None and not options.by_position:
        fix = f"Name it with {option('--item-column')}, or give {option('--by-position')}."
        raise no_item_column(table, fix)
    named = list(filter(None, map(table.find, settings.named_columns)))
    if column is None:
        names = table.series(pd.Series(table.rows.astype(str), dtype=str), "").rename(None)
    else:
        names = read_items(table, column := table.column(column))
        if (repeated := names.duplicated().to_numpy()).any():
            for other in named:
                table.text_per_item(other, names, "Give an item one patient or video.")
            if not (holds_predictions and run_columns(table, column)):
                warnings.append(
                    f"{table.path}: {repeated.sum():,} row(s) repeat an item (first: row "
                    f"{names.index[repeated][0]}); each item counts once"
                )
            table, names = table.take(~repeated), names[~repeated]
    items = pd.DataFrame({"item": names, "label": ""})
    items["group"] = read_groups(table, names, settings, warnings)
    wanted = WantedItems(table, names, metadata=named if holds_predictions else table.columns)
    classes = _classes(samples, wanted, options)
    if settings.space is not None:  # The reader names the file of any class that it lacks.
        classes = [name for name in classes if not settings.space.undeclared([name], dataset)]
        classes = classes or list(settings.space.classes)
    roles = {"item": list(filter(None, [column])), "groups": named}
    layout = describe_layout(table, roles, "other" if holds_predictions else "unused")
    labels = Labels((), (), items["label"])
    return Truth(items, labels, wanted, layout, (), tuple(warnings), tuple(classes))


def _classes(samples: Sequence[Table], wanted: WantedItems, options: ColumnOptions) -> list[str]:
    if options.class_order:
        return list(options.class_order)
    found: list[str] = []
    for sample in samples:
        with suppress(InputError):  # It is named when the file is read.
            for run in find_runs(sample, wanted, replace(options, by_position=True)):
                table = unfold_lists(run.table, keep=run.item_column)
                taken = [run.item_column, *run.name_columns.values(), options.label_column]
                columns = [column for column in table.columns if column not in taken]
                found += predicted_classes(table, columns, options)
    classes = list({name_key(name): name for name in reversed(found)}.values())
    return classes if len(classes) > 1 else two_classes(options)
