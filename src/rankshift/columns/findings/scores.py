"""A prediction file of several findings, as a score or a call for each."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from rankshift.columns import names
from rankshift.columns.class_columns import RANGE_SLACK, affixed, splits, sums_to
from rankshift.columns.decision import SAME_PROBABILITY, Decision
from rankshift.columns.findings.long_tables import naming_column, widened
from rankshift.columns.findings.marked_table import MarkedTable
from rankshift.columns.findings.numbering import check_numbering
from rankshift.columns.findings.truth import find_marks
from rankshift.columns.layout import describe_layout
from rankshift.columns.options import ColumnOptions
from rankshift.columns.scores import ClassScores
from rankshift.columns.vocabulary import Vocabulary
from rankshift.config.findings import MarkOptions
from rankshift.errors import InputError, option, switch
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table
from rankshift.readers.tables.names import column_key

LARGEST_SCORE = 10  # beyond 1, of a score that is used as given. Above it, they may be percentages
_NO_FINDINGS = frozenset(("seconds", "time", "decision", "adaptedon", "positivescore"))

Columns = dict[str, str]  # by finding


def one_row_per_item(table: Table, items: pd.Series, vocabulary: Vocabulary) -> Table:
    """A table with a row per item and finding, as one with a column per finding."""
    free = [c for c in table.columns if c != items.name and not names.is_metadata_name(c)]
    column = None if items.is_unique else naming_column(table, free, vocabulary.find)
    if column is None or any(c != column and vocabulary.find(c, synonyms=False) for c in free):
        return table
    values = [c for c in free if c != column and (table.is_numeric(c) or c in table.flag_columns)]
    return widened(table, items, table.text(column), values) if values else table


def read_finding_scores(
    table: Table,
    roles: Mapping[str, Sequence[str]],
    vocabulary: Vocabulary,
    options: ColumnOptions,
    truth: Callable[[], pd.DataFrame | None],
) -> Decision:
    """Scores of shape (rows of the file, findings). `roles` has the columns that are known
    already, and `truth` gives the true marks by the file's row numbers."""
    free = [c for c in table.columns if not any(c in known for known in roles.values())]
    sets = _column_sets(table, free, vocabulary, options)
    own_truth = {affix: sets.pop(affix) for affix in list(sets) if _is_truth_affix(affix)}
    used = set()
    if named := _named_set(sets, options.prediction_column):
        sets, used = {named: sets[named]}, {"prediction_column"}
    elif options.prediction_column in free and not table.is_numeric(options.prediction_column):
        # The calls that it lists are wanted, and not the scores beside them.
        sets, free, used = {}, [options.prediction_column], {"prediction_column"}
    for affix in sets:
        check_numbering(table, (affixed(c, affix) or "" for c in free), vocabulary.class_order)
    scored = {affix: c for affix, c in sets.items() if any(map(table.has_fractions, c.values()))}
    if any(affix.endswith("[*]") and names.is_score_name(affix) for affix in scored):
        # A row per finding may hold other numbers too, such as a box's corners.
        scored = {a: c for a, c in scored.items() if names.is_prediction_name(a) or "[" not in a}
    scored = {affix: _without_strays(table, c, vocabulary) for affix, c in scored.items()}
    if scored:
        columns, scores = _agreeing_scores(table, scored, options)
    else:
        items = table.text(roles["item"][0]) if roles["item"] else pd.Series(table.rows, table.rows)
        columns, scores = _calls(table, items, free, sets, vocabulary, options)
    # Beside scores, marks under the truth's own names are its copy, or else the model's calls.
    notes = [*scores.notes, *_check_own_truth(table, own_truth, truth, options)]
    if scores.labels_only and _equals_truth(table, scores, truth()):
        notes.append("its calls equal the truth in every row. Are they predictions?")
    roles = {**roles, f"{scores.role} of findings": list(dict.fromkeys(columns))}
    roles["copy of the truth, unused"] = [c for found in own_truth.values() for c in found.values()]
    scores = replace(scores, notes=tuple(notes))
    return Decision(scores, describe_layout(table, roles), frozenset(used))


def scored_findings(table: Table, options: ColumnOptions) -> list[str]:
    """The findings that a file seems to score, where no truth names them."""
    unknown = Vocabulary((), class_order=options.class_order, has_truth=False)
    sets = _column_sets(table, table.columns, unknown, options)
    sets = {affix: found for affix, found in sets.items() if not _is_truth_affix(affix)}
    named = _named_set(sets, options.prediction_column)
    return list(sets[named] if named else max(sets.values(), key=len, default=()))


def _is_truth_affix(affix: str) -> bool:
    is_plain = names.words(affix) in ({"label"}, {"target"}, {"y"})
    return names.is_truth_name(affix) or (is_plain and affix != "LABEL_*")  # Hugging Face's scores


def _column_sets(
    table: Table, free: Sequence[str], vocabulary: Vocabulary, options: ColumnOptions
) -> dict[str, Columns]:
    """By pattern, such as `prob_*`, the columns that hold a number per finding."""
    sets: dict[str, Columns] = defaultdict(dict)
    none = set(map(name_key, options.negative))
    for column in free:
        for affix, name in splits(column):
            known = vocabulary.find(name, synonyms=False)
            if name_key(known or name) in none or not (known or _may_score(table, column, name)):
                continue
            if (earlier := sets[affix].setdefault(known or name, column)) != column and known:
                raise InputError(
                    f"{table.path}: both '{earlier}' and '{column}' are the finding '{known}'\n"
                    "  Remove one of the two columns."
                )
    is_known = {
        affix: any(vocabulary.find(name, synonyms=False) for name in found)
        for affix, found in sets.items()
    }
    if any(is_known.values()):
        # `Pleural Effusion` is no column `Pleural *` of the finding `Effusion`.
        most = max(sum(bool(vocabulary.find(n, False)) for n in found) for found in sets.values())
        kept = [a for a in sets if is_known[a] and (_is_usual(a) or len(sets[a]) >= max(most, 2))]
        kept += [a for a in sets if is_known[a] and a == options.prediction_column]
    else:
        kept = [a for a in sets if a != "*" and _is_usual(a) and len(sets[a]) > 1] or ["*"]
    affixed = {column for affix in kept if affix != "*" for column in sets[affix].values()}
    sets["*"] = {name: column for name, column in sets["*"].items() if column not in affixed}
    return {affix: sets[affix] for affix in kept if sets[affix]}


def _is_usual(affix: str) -> bool:
    return names.is_score_affix(affix) or _is_truth_affix(affix) or affix.endswith("[*]")


def _may_score(table: Table, column: str, name: str) -> bool:
    """Whether a column may be of a finding that no truth has."""
    if not names.may_name_a_class(name) or column_key(name) in _NO_FINDINGS:
        return False
    if not (table.is_numeric(column) or column in table.flag_columns):
        return False
    return table.has_fractions(column) or column in table.flag_columns


def _without_strays(table: Table, columns: Columns, vocabulary: Vocabulary) -> Columns:
    """A further column, such as a time, must not change what the known findings' scores are."""
    known = [column for name, column in columns.items() if vocabulary.find(name, synonyms=False)]
    if len(known) in (0, len(columns)):
        return columns
    values = table.numbers(known)
    low, high = -RANGE_SLACK, max(1 + RANGE_SLACK, values.max())
    if values.min() < low:
        low, high = -np.inf, np.inf

    def fits(column: str) -> bool:
        return bool(pd.Series(table.parse_numbers(column)).between(low, high).all())

    return {name: column for name, column in columns.items() if column in known or fits(column)}


def _named_set(sets: Mapping[str, Columns], given: str | None) -> str | None:
    keys = () if given is None else (column_key(given), column_key(f"{given}[*]"))
    return next((affix for affix in sets if column_key(affix) in keys), None)


def _agreeing_scores(
    table: Table, sets: Mapping[str, Columns], options: ColumnOptions
) -> tuple[list[str], ClassScores]:
    """Logits come first, as they aren't rounded to 0 or 1."""
    readings = {affix: _scores(table, affix, found, options) for affix, found in sets.items()}
    first, *others = sorted(readings, key=lambda a: (-len(sets[a]), readings[a].logits is None))
    chosen = readings[first]
    for affix in others:
        other = readings[affix]
        if set(other.classes) <= set(chosen.classes):
            columns = [chosen.classes.index(name) for name in other.classes]
            if (np.abs(chosen.scores[:, columns] - other.scores) <= SAME_PROBABILITY).all():
                continue
        ways = " or ".join(option("--prediction-column", pattern) for pattern in (first, affix))
        raise InputError(
            f"{table.path}: the columns '{first}' and '{affix}' hold different scores\n"
            f"  Give {ways}. If each is a model, give {option('--model-column')} for each."
        )
    return list(sets[first].values()), chosen


def _scores(table: Table, affix: str, columns: Columns, options: ColumnOptions) -> ClassScores:
    findings = tuple(sorted(columns))
    values = table.numbers([columns[name] for name in findings])
    kind, notes = _kind(table, affix, values, options.scores)
    is_in_range = bool(values.min() >= -RANGE_SLACK and values.max() <= 1 + RANGE_SLACK)
    if kind == "logits":
        return ClassScores(findings, expit(values), kind, tuple(notes), logits=values)
    scores = np.exp(values) if kind == "log-probabilities" else values
    scores = scores / 100 if kind == "percentages" else scores
    if len(findings) > 2 and sums_to(scores, 1):
        notes.append("rows sum to 1, as if each item had one finding. They are used as given")
    return ClassScores(findings, scores, kind, tuple(notes), is_in_range=is_in_range)


def _kind(
    table: Table, affix: str, values: NDArray[np.float64], declared: str | None
) -> tuple[str, list[str]]:
    def refusal(faulty: NDArray[np.bool_], why: str, *kinds: str) -> InputError:
        ways = " or ".join(option("--scores", kind) for kind in kinds)
        cause = f"the score {values[faulty][0]:g} {why}"
        return table.fault(np.asarray(faulty.any(axis=1)), cause, f"Correct it, or give {ways}.")

    below, above = values < -RANGE_SLACK, values > 1 + RANGE_SLACK
    is_named_log = re.search(r"(?i)(^|[^a-z])(log|ln)[^a-z0-9]*(p|sigmoid|score)", affix)
    if declared == "logits" or (not declared and "logit" in affix.casefold()):
        return "logits", []
    if declared == "log-probabilities" or (not declared and is_named_log and below.any()):
        if (positive := values > RANGE_SLACK).any():
            raise refusal(positive, "is no logarithm of a probability", "logits")
        return "log-probabilities", []
    if below.any():
        # A stray marker such as -1 would otherwise move the threshold from 0.5 to 0.
        if declared or not (values[below] % 1).any():
            raise refusal(below, "is no probability", "logits")
        if values.max() <= RANGE_SLACK:
            raise refusal(below, "and all others lie below 0", "log-probabilities", "logits")
        return "logits", ["scores lie below 0, so they were read as logits, and cut at 0"]
    if declared == "percentages" or not above.any():
        return declared or "probabilities", []
    if not declared and (values.max() > LARGEST_SCORE or not (values[above] % 1).any()):
        raise refusal(above, "is no probability", "percentages", "probabilities")
    return "probabilities", [f"{above.sum():,} score(s) exceed 1, and are used as given"]


def _calls(
    table: Table,
    items: pd.Series,
    free: Sequence[str],
    sets: Mapping[str, Columns],
    vocabulary: Vocabulary,
    options: ColumnOptions,
) -> tuple[list[str], ClassScores]:
    """Marks of 1 and 0, or lists of findings, in place of scores."""
    affix = max(sets, key=lambda affix: (len(sets[affix]), affix != "*"), default=None)
    if affix and options.scores in ("percentages", "logits"):  # Whole numbers may be scores too.
        return list(sets[affix].values()), _scores(table, affix, sets[affix], options)
    lists = [c for c in free if names.is_prediction_name(c) or c == options.prediction_column]
    lists = [c for c in lists or free if not (names.is_truth_name(c) or table.is_numeric(c))]
    lists = [c for c in lists if names.is_prediction_name(c) or names.is_label_name(c)] or [
        c for c in lists if c == options.prediction_column
    ]
    if not affix and not lists:
        known = names.quoted(vocabulary.true_classes, 4)
        raise InputError(
            f"{table.path} has no column per finding, and none that lists findings; it has "
            f"{names.quoted(table.columns, 12)}\n  Name a column after each finding"
            + (f", such as {known}." if known else ".")
            + f" If it numbers them, give {option('--class-order')}."
        )
    reading = options.part(ColumnOptions, label_column=affix or lists[0])
    taken = [column for column in table.columns if column not in free]
    marked = find_marks(table.without(taken), items, reading, vocabulary)
    findings = sorted(_called_findings(marked, vocabulary))
    # A model that lists nothing for an item has found nothing.
    meanings = vocabulary.marks or MarkOptions()
    blank = "absent" if marked.is_listed else meanings.blank
    calls = marked.marks(findings, meanings.part(MarkOptions, blank=blank), options.missing)
    if (lacking := calls.isna().any(axis=1).to_numpy()).any():
        fix = f"Models must call every item. Give people's calls with {option('--readers')}."
        raise marked.table.fault(lacking, "a finding has no call", fix)
    if len(calls) < len(table):
        calls = calls.set_axis(items.loc[calls.index]).loc[items]
    notes = ["it holds calls and no scores, so it has no mAUROC or average precision"]
    if marked.is_listed and (silent := [name for name in findings if not calls[name].any()]):
        notes.append(
            f"it never lists {names.quoted(silent)}, which then count as missed. To score only "
            f"some findings, give {option('--finding')}"
        )
    scores = ClassScores(tuple(findings), calls.to_numpy(np.float64), "calls", tuple(notes), True)
    return list(marked.columns.values()), scores


def _called_findings(marked: MarkedTable, vocabulary: Vocabulary) -> set[str]:
    """A finding that a model never lists is still one of its own."""
    own = {vocabulary.find(name, synonyms=False) or name for name in marked.findings}
    is_silent = marked.is_listed and not vocabulary.renames(sorted(own))
    return own | set(vocabulary.true_classes if is_silent else ())


def _equals_truth(table: Table, calls: ClassScores, marks: pd.DataFrame | None) -> bool:
    if marks is None:
        return False
    own = pd.DataFrame(calls.scores, table.rows, calls.classes).loc[marks.index]
    shared = own.columns.intersection(marks.columns)
    return bool(len(shared) and ((own[shared] == marks[shared]) | marks[shared].isna()).all().all())


def _check_own_truth(
    table: Table,
    sets: Mapping[str, Columns],
    truth: Callable[[], pd.DataFrame | None],
    options: ColumnOptions,
) -> list[str]:
    """A file's own copy of the truth is the best check that its rows are the truth's."""
    if not sets or (marks := truth()) is None:
        return []
    for name, column in (pair for found in sets.values() for pair in found.items()):
        own = pd.Series(table.parse_numbers(column), table.rows).loc[marks.index]
        differs = (own + marks[name] == 1) & own.isin((0, 1)) if name in marks else own < -np.inf
        if not differs.any() or own.nunique() < 2:  # One value throughout is a placeholder.
            continue
        text = f"its own '{column}' differs from the truth in {differs.sum():,} row(s)"
        if options.corrected_labels:
            return [f"{text}; the truth counts"]
        raise InputError(
            f"{table.path}: {text} (first: row {differs.idxmax()})\n"
            "  Check that both files are of the same items, under the same names or numbers.\n"
            f"  If the labels were corrected on purpose, give {switch('--corrected-labels')}."
        )
    return []
