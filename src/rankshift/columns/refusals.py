"""Why a prediction file is refused: it has no reading, two, or class scores that are none."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rankshift.columns import names
from rankshift.columns.candidates import Candidate
from rankshift.columns.class_columns import sums_to
from rankshift.columns.ranked import is_sorted
from rankshift.columns.scores import class_order_advice
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import InputError, has_flags, option, repeated_option
from rankshift.readers.tables import Table


def check_columns_are_no_models(table: Table, chosen: Candidate, vocabulary: Vocabulary) -> None:
    """Without a truth, `p_resnet` and `p_swin` look like two classes, but rise together."""
    if vocabulary.has_truth or not has_flags():
        return
    values = table.numbers(chosen.columns)
    if values.min() < 0 or values.max() > 1 or sums_to(values, 1):
        return
    pairs = pd.DataFrame(values).corr().to_numpy()[np.triu_indices(values.shape[1], 1)]
    if np.nan_to_num(pairs).mean() > 0.2:
        raise InputError(
            f"{table.path} can be read in two ways, as {names.quoted(chosen.columns, 3)} "
            "rise together\n  each as a model of its own: give "
            f"{repeated_option('--model-column', chosen.columns)}\n"
            f"  as one model's classes: give {option('--prediction-column', chosen.name)}"
        )


def check_scores_are_unsorted(table: Table, chosen: Candidate, unassigned: Sequence[str]) -> None:
    """Scores that are sorted within each row don't show their class by their place."""
    columns, count = chosen.columns, len(chosen.columns)
    is_numbered = all(column.rstrip("]")[-1].isdecimal() for column in columns)
    has_other_list = sum(column.endswith(f"[{count - 1}]") for column in unassigned) > 1
    is_telling = len(table) >= 20 and (count > 2 or has_other_list)
    if is_numbered and is_telling and is_sorted(table, columns):
        raise InputError(
            f"{table.path}: {names.quoted(columns, 3)} are sorted in every row, and no "
            "column names the truth's classes in that order\n  Add one. If they are the "
            f"classes 0, 1 and so on, give {option('--prediction-column', chosen.name)}."
        )


def check_scores_are_opposed(table: Table, chosen: Candidate, vocabulary: Vocabulary) -> None:
    """`pred_0` and `pred_1` that rise together are two folds' scores, not two classes'."""
    columns = [column for column, name in chosen.classes.items() if name in ("0", "1")]
    if len(columns) != 2 or len(vocabulary.true_classes) > 2:
        return
    pair = table.numbers(columns)
    if pair.min() < 0 or pair.max() > 1 or sums_to(table.numbers(chosen.columns), 1):
        return
    if pd.DataFrame(pair).corr().iloc[0, 1] > 0.5:
        roles = {
            chosen.name: f"{names.quoted(columns)} as two classes, though they rise together",
            columns[1]: f"'{columns[1]}' alone as the probability of '1'",
        }
        differing = (pair.argmax(axis=1) != (pair[:, 1] >= 0.5)).sum()
        raise two_readings(table, int(differing), roles)


def two_readings(
    table: Table, differing: int, roles: dict[str, str], models: Sequence[Candidate] = ()
) -> InputError:
    """`roles` says what each of two names for --prediction-column would be read as."""
    lines = [
        f"  {role}: give {option('--prediction-column', name)}" for name, role in roles.items()
    ]
    if models and has_flags():
        given = repeated_option("--model-column", [model.name for model in models])
        lines.append(f"  each as a model of its own: give {given}")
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
