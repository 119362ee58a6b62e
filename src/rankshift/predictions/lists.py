"""Cells that hold a list, such as `[0.1, 0.9]` or `tensor([0.1, 0.9])`, as a column per entry."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import pyarrow as pa

from rankshift.columns.names import is_prediction_name
from rankshift.readers.tables import Table
from rankshift.readers.tables.cells import Column

_PUNCTUATION = "[({:"  # Every list or record has some of it.
_WITH_SCORES = r"^[\w(]*[\[{(].*\d\.\d"
_LIST = r"(?s)^(?:\w+\()?[\[(]+(.*?)[\])]+(?:,[^\[\]]*)?\)?$|^tensor\(([^,]*).*\)$"
_WRAPPER = r"np\.\w+\(|[()'\"]"  # NumPy 2 prints np.float32(0.1)
_NAMED_SCORE = r"""["']([^"']+)["']\s*:\s*(?:np\.\w+\()?([^,)}]+)"""
_NUMBERS = r"[0-9eE+\-.,;\s]+"
_QUOTED = r""""(?:[^"\\]|\\.)*"|'[^']*'"""
_FIELD = rf"""(?i)["'](?:{{}})["']\s*:\s*(?:np\.\w+\()?({_QUOTED}|[^,)}}}}]+)"""
_CLASS_FIELD = _FIELD.format("label|class|class_?name|name|display_?name|tag_?name|category")
_SCORE_FIELD = _FIELD.format("score|confidence|prob|probability")


def unfold_lists(table: Table, keep: str | None = None) -> Table:
    """The table, with `probs[0]`, `probs[1]` and so on in place of a column of lists `probs`."""
    columns: dict[str, Column] = {}
    for name, cells in table.cells.items():
        is_plain = name == keep or not table.head_holds(name, _PUNCTUATION)
        ways = () if is_plain else (_records, _entries, _named_entries)
        columns |= next(filter(None, (way(table, name) for way in ways)), {name: cells})
    return table.with_columns(columns)


def unfold_scores(table: Table, keep: str | None = None) -> Table:
    """For several findings: lists of names stay, and records become a column per finding."""
    columns: dict[str, Column] = {}
    for name, cells in table.cells.items():
        is_plain = name == keep or not table.head_holds(name, _PUNCTUATION)
        has_scores = not is_plain and table.head_matches(name, _WITH_SCORES).any()
        ways = (_records_by_class, _entries, _named_entries) if has_scores else ()
        columns |= next(filter(None, (way(table, name) for way in ways)), {name: cells})
    return table.with_columns(columns)


def _records_by_class(table: Table, name: str) -> dict[str, Column]:
    cells = table.text(name)
    pairs = zip(cells.str.findall(_CLASS_FIELD), cells.str.findall(_SCORE_FIELD), strict=True)
    rows = [
        dict(zip(map(_unquoted, classes), map(_unquoted, scores), strict=True))
        for classes, scores in (pairs if _records(table, name) else ())
    ]
    return _by_name(name, rows)


def _by_name(name: str, rows: Sequence[Mapping[str, str]]) -> dict[str, Column]:
    classes = dict.fromkeys(key for row in rows for key in row)
    return {
        f"{name}[{key}]": pa.array([row.get(key, "").strip() for row in rows]) for key in classes
    }


def _records(table: Table, name: str) -> dict[str, Column]:
    """From cells such as `[{'label': 'polyp', 'score': 0.9}, ...]`, as Hugging Face gives."""
    first = table.head(name).iloc[0]
    if not (re.search(_CLASS_FIELD, first) and re.search(_SCORE_FIELD, first)):
        return {}
    cells = table.text(name)
    classes, scores = cells.str.findall(_CLASS_FIELD), cells.str.findall(_SCORE_FIELD)
    counts = classes.str.len()
    if (odd := ((counts != scores.str.len()) | (counts == 0)).to_numpy()).any():
        cause = f"column '{name}' lacks a class or its score"
        raise table.fault(odd, cause, "Give each row a list of records with a label and a score.")
    # Rows may differ in length, as where low scores are left out: the best come first.
    rows = [
        sorted(zip(*row, strict=True), key=lambda pair: -_number(pair[1]))[: counts.min()]
        for row in zip(classes, scores, strict=True)
    ]
    labels = _by_entry(f"{name}.label", ([_unquoted(label) for label, _ in row] for row in rows))
    return labels | _by_entry(f"{name}.score", ([_unquoted(s) for _, s in row] for row in rows))


def _unquoted(text: str) -> str:
    if text.startswith('"'):
        with suppress(ValueError):  # JSON may write an accent as an escape.
            return str(json.loads(text))
    return text[1:-1] if text.startswith(("'", '"')) else text.strip()


def _number(text: str) -> float:
    try:
        return float(_unquoted(text))
    except ValueError:  # It comes first, so that it is named as a fault.
        return float("inf")


def _by_entry(name: str, rows: Iterable[Sequence[str]]) -> dict[str, Column]:
    entries = enumerate(zip(*rows, strict=True))
    columns = {f"{name}[{index}]": pa.array(values, pa.string()) for index, values in entries}
    return columns if len(columns) > 1 else {name: columns[f"{name}[0]"]}


def _entries(table: Table, name: str) -> dict[str, Column]:
    if not table.head_matches(name, r"^(?:\w+\()?[\[(]|^tensor\(").mean() > 0.5:
        return {}
    inside = table.text(name).str.extract(_LIST).bfill(axis=1)[0].fillna("").astype(str)
    if inside.str.match(rf"\s*(?:np\.\w+\()?(?:{_QUOTED})").all():  # Names may hold commas.
        entries = inside.str.findall(_QUOTED).map(lambda texts: [*map(_unquoted, texts)])
    else:
        inside = inside.str.replace(_WRAPPER, "", regex=True).str.strip()
        is_numbers = inside.str.fullmatch(_NUMBERS)
        entries = inside.str.split(r"\s*[,;]\s*|\s+" if is_numbers.mean() > 0.5 else r"\s*,\s*")
    lengths = entries.str.len().where(inside != "", 0)
    length = int(lengths.mode().iloc[0])
    odd = ((lengths != length) | inside.str.contains("...", regex=False)).to_numpy()
    if not length or (odd.any() and not is_prediction_name(name)):
        return {}
    if odd.any():
        raise table.fault(
            odd,
            f"column '{name}' holds no whole list of {length} values, as other rows do",
            "Give each row one score per class. NumPy shortens long lists to '...': use tolist().",
        )
    return _by_entry(name, entries)


def _named_entries(table: Table, name: str) -> dict[str, Column]:
    """`scores[polyp]` and so on, from cells such as `{'polyp': 0.9, 'ulcer': 0.1}`."""
    if not (is_prediction_name(name) and table.head(name).str.startswith("{").all()):
        return {}
    return _by_name(name, [dict(re.findall(_NAMED_SCORE, cell)) for cell in table.text(name)])
