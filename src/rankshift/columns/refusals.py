"""Why a prediction file can't be read, and what would settle it."""

from collections.abc import Sequence

from rankshift.columns import names
from rankshift.columns.scores import class_order_advice
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import InputError, option
from rankshift.readers.tables import Table


def two_readings(table: Table, differing: int, roles: dict[str, str]) -> InputError:
    """`roles` says what each of two names for --prediction-column would be read as."""
    lines = [
        f"  {role}: give {option('--prediction-column', name)}" for name, role in roles.items()
    ]
    return InputError(
        f"{table.path} can be read in two ways, which differ in {differing:,} of "
        f"{len(table):,} rows\n" + "\n".join(lines)
    )


def no_reading(table: Table, columns: Sequence[str], vocabulary: Vocabulary) -> InputError:
    """None of `columns` holds scores or labels of the truth's classes."""
    true_classes = vocabulary.true_classes
    likely = [c for c in columns if names.is_prediction_name(c) or names.is_label_name(c)]
    likely = [column for column in likely if not names.is_truth_name(column)] or list(columns)
    if len(likely) == 1 and table.has_fractions(likely[0]) and len(true_classes) > 2:
        return InputError(
            f"{table.path}: '{likely[0]}' is one score, but the truth has {len(true_classes)} "
            f"classes ({names.quoted(true_classes, 4)})\n  Give a score per class, name a "
            f"truth column of two classes with {option('--label-column')}, or merge the classes "
            f"into two with a label space ({option('--labels')})."
            + vocabulary.missing_hint(true_classes)
        )
    if len(likely) == 1 and not table.has_fractions(likely[0]):
        cells = table.text(likely[0])
        label = cells.iloc[0]
        advice = class_order_advice(vocabulary) if label.isdecimal() else vocabulary.advice(label)
        return InputError(
            f"{table.path}, row {cells.index[0]}: unknown class '{label[:60]}' in column "
            f"'{likely[0]}'\n  {advice}"
        )
    if sum(any(map(str.isdecimal, column)) for column in columns) > 1:
        advice = class_order_advice(vocabulary)
    else:
        advice = (
            f"Name each score column after its class ({names.quoted(true_classes, 4)}), or "
            f"name the one column of predictions with {option('--prediction-column')}."
        )
    return InputError(
        f"{table.path}, header: no column names a known class or holds predicted labels; it has "
        f"{names.quoted(columns) or 'only items'}\n  {advice}"
    )
