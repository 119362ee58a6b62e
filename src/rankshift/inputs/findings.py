"""A truth of several findings. Its marks are only settled once the models' findings are known, as
a blank in a finding that nobody scores needs no meaning."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches

import pandas as pd

from rankshift.columns.findings.marked_table import MarkedTable
from rankshift.columns.findings.scores import one_row_per_item, scored_findings
from rankshift.columns.findings.truth import find_marks
from rankshift.columns.items import read_items, truth_item_column
from rankshift.columns.marks import PREFIX, with_marks
from rankshift.columns.options import ColumnOptions
from rankshift.columns.truth import SEVERAL_LABELS, give_findings
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import InputError, option
from rankshift.inputs.settings import InputSettings
from rankshift.predictions.lists import unfold_scores
from rankshift.predictions.matching import NOT_LISTED
from rankshift.predictions.reading import WantedItems, find_runs
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table

ALIKE = 0.88  # as polyps and polyp are, and hypoplasia and hyperplasia are not
LACKS_NEGATIVES = (
    "every item has a finding, and the models score further items. If those have none, list them "
    "with [] as their findings, or the scores lack these negatives"
)


def predicted_findings(
    samples: Sequence[Table], wanted: WantedItems, options: ColumnOptions
) -> list[str]:
    """Those that any of a few prediction files seems to score."""
    found = list(options.class_order)
    for sample in samples:
        with suppress(InputError):  # It is named when the file is read.
            for run in find_runs(sample, wanted, replace(options, by_position=True))[:1]:
                table = unfold_scores(run.table, keep=run.item_column)
                if run.item_column:
                    table = one_row_per_item(table, table.text(run.item_column), Vocabulary(()))
                table = table.without([run.item_column, *run.name_columns.values()])
                found += scored_findings(table, options)
    return list({name_key(name): name for name in reversed(found)}.values())[::-1]


def find_true_marks(
    wanted: WantedItems,
    samples: Sequence[Table],
    settings: InputSettings,
    options: ColumnOptions,
    dataset: str,
    taken: Sequence[str],
) -> MarkedTable:
    """`options` are those of the `settings` that apply to this table."""
    known = [*predicted_findings(samples, wanted, options), *settings.finding]
    expected = Vocabulary((), known, settings.space, dataset, options.class_order)
    return find_marks(wanted.table, wanted.items, options, expected, taken)


def needs_findings(table: Table, samples: Sequence[Table], settings: InputSettings) -> list[str]:
    """For a truth that failed as one class per item: a fault, if its items have several of the
    findings that the models score."""
    options = settings.columns
    if settings.has_findings or settings.unlabelled or options.label_column:
        return []
    with suppress(InputError):
        headers = [column for sample in samples for column in sample.columns]
        items = read_items(table, options.item_column or truth_item_column(table, headers))
        scored = predicted_findings(samples, WantedItems(table, items), options)
        expected = Vocabulary(scored, class_order=options.class_order)
        marks = find_marks(table, items, options, expected).sure_marks()
        present = marks[[name for name in marks if expected.find(name, synonyms=False)]] == 1
        if (several := present.sum(axis=1) > 1).mean() > SEVERAL_LABELS * (not items.is_unique):
            first, second, *_ = present.columns[present.loc[row := several.idxmax()]]
            return [
                f"{table.path}, row {row}: '{items[row]}' has both '{first}' and '{second}', so "
                f"images have several findings\n  {give_findings()}"
            ]
    return []


def lacks_negatives(marked: MarkedTable, notes: Iterable[str]) -> list[str]:
    """A warning, if items without a finding may have no row. `notes` are the prediction files'."""
    has_more = marked.is_listed and any(NOT_LISTED in note for note in notes)
    return [f"{marked.table.path}: {LACKS_NEGATIVES}"] * bool(has_more and marked.has_finding.all())


def shared_findings(
    true: Sequence[str],
    predicted: Iterable[Sequence[str]],
    vocabulary: Vocabulary,
    wanted: Sequence[str] = (),
) -> list[str]:
    """Those of the `true` ones that every model scores, and that are `wanted`, if any is named."""
    scored = set(map(vocabulary.identity, wanted or true))
    for findings in predicted:
        scored &= set(map(vocabulary.identity, findings))
    return [name for name in true if vocabulary.identity(name) in scored]


def with_settled_marks(
    items: pd.DataFrame,
    marked: MarkedTable,
    predicted: Sequence[Sequence[str]],
    vocabulary: Vocabulary,
    settings: InputSettings,
) -> pd.DataFrame:
    """`predicted` has each model's findings. Raises InputError for a mark without a meaning in a
    finding that is scored."""
    marks = marked.sure_marks(settings.missing)
    if names := shared_findings(marked.findings, predicted, vocabulary, settings.finding):
        if marked.is_listed and not vocabulary.space:
            check_spellings(marked, names, predicted)
        marks[names] = marked.marks(names, settings, settings.missing)
    plain = items.drop(columns=[PREFIX + name for name in marked.findings])
    return with_marks(plain, marks.loc[items.index])


def check_spellings(
    marked: MarkedTable, scored: Sequence[str], predicted: Iterable[Iterable[str]]
) -> None:
    """In a list, a mistyped finding would count as absent."""
    known = {name_key(name) for findings in predicted for name in findings}
    spelt = {name_key(name): name for name in scored}
    for row, name in marked.first_rows.items():
        alike = [key for key in spelt if re.findall(r"\d+", key) == re.findall(r"\d+", name)]
        if name_key(name) not in known and (
            near := get_close_matches(name_key(name), alike, 1, ALIKE)
        ):
            raise InputError(
                f"{marked.table.path}, row {row}: '{name[:60]}' may be a misspelling of "
                f"'{spelt[near[0]]}'\n  Correct it. If it is another finding, ignore it in a label "
                f"space ({option('--labels')})."
            )
