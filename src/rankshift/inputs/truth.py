"""A target's items with their labels and groups."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from rankshift.columns.class_columns import splits
from rankshift.columns.findings.marked_table import MarkedTable
from rankshift.columns.findings.numbered_columns import check_one_label_each
from rankshift.columns.groups import Grouping
from rankshift.columns.items import no_item_column, read_items, truth_item_column
from rankshift.columns.layout import describe_layout
from rankshift.columns.marks import with_marks
from rankshift.columns.missing import blank_missing, missing_warnings
from rankshift.columns.options import ColumnOptions
from rankshift.columns.predicted_classes import predicted_classes
from rankshift.columns.tags import tag_named
from rankshift.columns.truth import (
    Fit,
    Labels,
    check_one_finding_each,
    check_one_row_each,
    choose_labels,
    class_fit,
    has_label_column,
    one_row_per_task,
)
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import InputError, option, suggest, switch
from rankshift.inputs.findings import find_true_marks, predicted_findings
from rankshift.inputs.settings import InputSettings
from rankshift.predictions.lists import unfold_lists
from rankshift.predictions.reading import (
    WantedItems,
    find_runs,
    items_named_by,
    read_run,
    run_columns,
)
from rankshift.readers.spelling import unified, without_zero_fraction
from rankshift.readers.tables import Table

FIXED_COLUMNS = ("item", "label", "dataset", "group", "leaked")


@dataclass(frozen=True)
class Truth:
    items: pd.DataFrame  # item, label, group and any extra columns, indexed by row number
    labels: Labels  # as read, with the rows that have none
    wanted: WantedItems  # the same items, for matching predictions
    layout: str  # what each column was taken for
    doubts: tuple[str, ...]  # on other columns that could be the truth
    warnings: tuple[str, ...]
    predicted_classes: tuple[str, ...] = ()  # stand in for the true ones, where none is read
    unpredicted: int = 0  # items that were left out, as some model lacks them
    marked: MarkedTable | None = None  # where an item may have several findings
    listed: pd.DataFrame | None = None  # `items` before any was left out

    @property
    def path(self) -> Path:
        return self.wanted.table.path

    @property
    def classes(self) -> list[str]:
        if self.marked:
            return sorted(self.marked.findings)
        return sorted(self.predicted_classes or self.items["label"].unique())

    @property
    def unlabelled(self) -> int:
        return len(self.labels.values) - len(self.items) - self.unpredicted

    def without_unpredicted(self, rows: pd.Index) -> "Truth":
        items = self.items.drop(rows)
        wanted = self.wanted.subset(items.index)
        return replace(self, items=items, wanted=wanted, unpredicted=len(rows))


def extra_name(column: str) -> str:
    """What an extra column is called among the items, apart from those that always exist."""
    return f"{column} (column)" if column in FIXED_COLUMNS else column


def absent_columns(tables: Sequence[Table], settings: InputSettings) -> list[str]:
    """A fault for each column that `settings` names and that no truth has."""
    item, label = settings.columns.item_column, settings.columns.label_column
    names = [*filter(None, [item]), *settings.named_columns]
    absent = [name for name in names if not any(table.find(name) for table in tables)]
    if label and not any(has_label_column(table, label) for table in tables):
        absent.append(label)
    paths = ", ".join(dict.fromkeys(str(table.path) for table in tables))
    columns = dict.fromkeys(column for table in tables for column in table.columns)
    or_tag = f" For the DICOM tag, give {option('--images')} with files that have it."
    fixes = {name: suggest(name, columns) + or_tag * (tag_named(name) == name) for name in absent}
    return [f"{paths}: there is no column '{name}'\n  {fix}" for name, fix in fixes.items()]


def read_truth(
    table: Table,
    samples: Sequence[Table],
    settings: InputSettings,
    dataset: str,
    holds_predictions: bool = False,
) -> Truth:
    """`samples` are a few of the target's prediction files, which can tell what a column is.

    A column that `settings` names may be absent, as another target may have it. If the target is
    unlabelled, no label is read, and the classes are those of the `samples`.
    """
    path, warnings = table.path, list(table.warnings)
    options = settings.columns
    if not settings.unlabelled:
        options = _options_that_apply(table, options, warnings)
    predicted = {name: c for sample in samples for c in sample.columns for _, name in splits(c)}
    predicted |= {column: column for sample in samples for column in sample.columns}
    item_column = options.item_column or truth_item_column(table, predicted)
    item_column = item_column and table.column(item_column)
    needs_names = settings.unlabelled or not holds_predictions
    if item_column is None and needs_names and not options.by_position:
        fix = f"Name it with {option('--item-column')}, or give {option('--by-position')}."
        raise no_item_column(table, fix)
    numbers = table.series(pd.Series(table.rows.astype(str), dtype=str), "").rename(None)
    names = read_items(table, item_column) if item_column else numbers
    named = list(filter(None, map(table.find, settings.named_columns)))
    whole, whole_names, repeated = table, names, names.duplicated().to_numpy()
    runs = run_columns(table, item_column) if holds_predictions and item_column else {}
    is_long = bool(runs)
    if is_long and settings.has_findings and not settings.unlabelled:
        # An item's first run may have a row per finding.
        keys = pd.concat([table.text(column) for column in runs.values()], axis=1)
        repeated = (keys != keys.groupby(names).transform("first")).any(axis=1).to_numpy()
    if is_long or settings.unlabelled:
        table, names = table.take(~repeated), names[~repeated]
    or_else = f" To use only the items that every model scored, give {switch('--only-predicted')}."
    metadata = named if holds_predictions else table.columns
    wanted = WantedItems(table, names, metadata=metadata, or_else=or_else)

    def fit(labels: Labels) -> Fit:
        vocabulary = Vocabulary(labels.classes, (), settings.space, dataset, options.class_order)
        return _fit(labels, wanted, samples, vocabulary, options, holds_predictions)

    marked = None
    if settings.has_findings and not settings.unlabelled:
        marked = find_true_marks(wanted, samples, settings, options, dataset, named)
        table, names = marked.table, names.loc[marked.table.rows]
        wanted = replace(wanted, table=table, items=names)
    labels, doubts = Labels((), (), pd.Series("", names.index)), list[str]()
    if not (settings.unlabelled or marked):
        taken = [*filter(None, [item_column]), *named]
        if options.label_column is None and not holds_predictions:
            warnings += check_one_label_each(table, taken, predicted)
        labels, doubts = choose_labels(table, options, fit, taken, predicted)
        check_one_row_each(table, names, labels)
    if settings.space is None:
        check_one_finding_each(table, labels, predicted)
    for column in (*labels.columns, *named) if len(whole) > len(table) else ():
        whole.text_per_item(column, whole_names, "Give an item the same value in every row.")

    if not marked and not (kept := one_row_per_task(table, names, labels)).all():
        table, names = table.take(kept), names[kept]
        labels, wanted = replace(labels, values=labels.values[kept]), wanted.subset(names.index)

    classes = {name: without_zero_fraction(name) for name in labels.values.unique()}
    items = pd.DataFrame({"item": names})
    items["label"] = unified(labels.values.map(classes), path, "class", warnings)
    group, within = (name and table.find(name) for name in (settings.group, settings.group_within))
    grouping = Grouping(group, settings.group_pattern, within, options.missing)
    items["group"] = grouping.read(names, table.text, path, warnings)
    for column in filter(table.find, settings.extra_columns):
        values = blank_missing(table.text(column), options.missing)
        items[extra_name(column)] = unified(values, path, "value", warnings)

    roles = {
        "item": list(filter(None, [item_column])),
        "truth" if len(labels.columns) == 1 else "one-hot truth": labels.columns,
        "groups" if settings.unlabelled else "groups, folds or subgroups": named,
    }
    if marked:
        roles[marked.role] = list(dict.fromkeys(marked.columns.values()))
    shown = whole if marked else table
    layout = describe_layout(shown, roles, "other" if holds_predictions else "unused")
    if marked:
        marks = marked.sure_marks(options.missing)
        if marks.columns.empty:
            raise InputError(f"{path}: no item has any finding\n  Fill in the true findings.")
        items = _labelled(listed := with_marks(items, marks), labels, path, warnings)
        labels, wanted = replace(labels, values=items["label"]), replace(wanted, marks=marks)
        return Truth(
            items, labels, wanted, layout, (), tuple(warnings), marked=marked, listed=listed
        )
    if not settings.unlabelled:
        items = _labelled(listed := items, labels, path, warnings)
        wanted = _with_truth(wanted, labels, items["label"])
        said = (*doubts, *warnings)
        return Truth(items, labels, wanted, layout, tuple(doubts), said, listed=listed)
    if repeated.any() and not is_long:
        warnings.append(
            f"{path}: {repeated.sum():,} row(s) repeat an item (first: row "
            f"{whole.rows[repeated][0]}); each item counts once"
        )
    known = list(settings.known_classes)
    if settings.has_findings:
        known = known or predicted_findings(samples, wanted, options) or list(settings.finding)
    known = known or predicted_classes(list(_score_columns(samples, wanted, options)), options)
    if settings.space is not None:  # The reader names the file of any class that it lacks.
        known = [name for name in known if not settings.space.undeclared([name], dataset)]
        known = known or list(settings.space.classes)
    return Truth(items, labels, wanted, layout, (), tuple(warnings), tuple(known))


def _score_columns(
    samples: Sequence[Table], wanted: WantedItems, options: ColumnOptions
) -> Iterator[Table]:
    for sample in samples:
        with suppress(InputError):  # It is named when the file is read.
            for run in find_runs(sample, wanted, replace(options, by_position=True)):
                taken = [run.item_column, *run.name_columns.values(), options.label_column]
                yield unfold_lists(run.table.without(taken))


def check_against_predictions(truth: Truth, predicted: Sequence[str], has_space: bool) -> list[str]:
    """Warnings about the truth, given the classes that its models know."""
    if truth.predicted_classes or truth.marked:
        return []
    if not has_space:
        check_one_finding_each(truth.wanted.table, truth.labels, {c: c for c in predicted})
    vocabulary = Vocabulary(truth.labels.one_hot_classes)
    unknown = sorted(name for name in set(predicted) if not vocabulary.find(name))
    if truth.labels.unmarked and unknown:
        raise InputError(
            f"{truth.path}: {truth.labels.unmarked:,} of {len(truth.labels.values):,} rows mark no "
            f"class, and the predictions have the further class '{unknown[0]}'\n"
            f"  If those rows are of that class, give {option('--rest-class', unknown[0])}.\n"
            f"  If they have no label, give {option('--rest-class', '')} to leave them out."
        )
    return missing_warnings(truth.items["label"], truth.path, "label", predicted)


def _options_that_apply(table: Table, options: ColumnOptions, warnings: list[str]) -> ColumnOptions:
    """Without the columns that only other targets have."""
    if options.item_column and not table.find(options.item_column):
        options = replace(options, item_column=None)
    if (label := options.label_column) and "*" not in label and not has_label_column(table, label):
        warnings.append(
            f"{table.path} has no column '{label}', so its labels are read from another"
        )
        options = replace(options, label_column=None)
    return options


def _with_truth(wanted: WantedItems, labels: Labels, values: pd.Series) -> WantedItems:
    return replace(
        wanted.subset(values.index),
        truths=[values],
        label_columns=() if labels.one_hot_classes else labels.columns,
        one_hot_columns=labels.columns if labels.one_hot_classes else (),
        metadata=[column for column in wanted.metadata if column not in labels.columns],
    )


def _fit(
    labels: Labels,
    wanted: WantedItems,
    samples: Sequence[Table],
    vocabulary: Vocabulary,
    options: ColumnOptions,
    holds_predictions: bool,
) -> Fit:
    if not labels.classes or any(map(vocabulary.is_unmapped, labels.classes)):
        return Fit.NONE
    options = replace(
        options, by_position=options.by_position or holds_predictions, corrected_labels=True
    )
    wanted = _with_truth(wanted, labels, labels.values[labels.values != ""])
    predicted: list[str] = []
    for sample in samples:
        with suppress(InputError):
            for run in find_runs(sample, wanted, options):
                # A fold's file has only its fold's items.
                scores = read_run(run, items_named_by(run, wanted), vocabulary, options).scores
                predicted += map(vocabulary.identity, scores.known_classes())
    return class_fit(map(vocabulary.identity, labels.classes), predicted) if predicted else Fit.NONE


def _labelled(items: pd.DataFrame, labels: Labels, path: Path, warnings: list[str]) -> pd.DataFrame:
    unlabelled = items.index[items["label"] == ""]
    if len(unlabelled) == len(items):
        raise InputError(f"{path}: no row has a label\n  Fill in the true classes.")
    if len(unlabelled):
        rest = f". If rows without a mark are a class, name it with {option('--rest-class')}"
        warnings.append(
            f"{path}: {len(unlabelled):,} item(s) have no label and are left out "
            f"(first: row {unlabelled[0]}){rest if labels.unmarked else ''}"
        )
    items = items.drop(unlabelled)
    if len(repeats := items.index[items["item"].duplicated()]):
        warnings.append(
            f"{path}: {len(repeats):,} row(s) repeat an item (first: row {repeats[0]}); "
            "each row is scored against its own label"
        )
    return items
