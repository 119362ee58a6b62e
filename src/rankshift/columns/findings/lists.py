"""Cells that list an item's findings, such as `Edema|Nodule` or `["Edema", "Nodule"]`."""

import ast
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from rankshift.readers.tables import Table
from rankshift.readers.tables.cells import cell_text

Listed = dict[str, str]  # each finding's mark, as text
IsKnown = Callable[[str], object]


def read_lists(table: Table, column: str, is_known: IsKnown) -> dict[str, Listed]:
    """What each distinct cell of the column lists. A known name is never split."""
    cells = table.text(column)
    entries = {text: _entries(text) for text in cells.unique()}
    if damaged := [text for text, found in entries.items() if found is None and not is_known(text)]:
        cause = f"column '{column}' holds '{damaged[0][:60]}', which is no whole list"
        raise table.fault(_rows_with(cells, damaged), cause, "Write it as a|b, or as JSON.")
    lists = [found for found in entries.values() if isinstance(found, list)]
    has_vectors = _are_vectors(lists)
    listed = {}
    for text, found in entries.items():
        if isinstance(found, list) and has_vectors:
            found = {str(number): mark for number, mark in enumerate(found)}
        elif not isinstance(found, dict):
            found = dict.fromkeys(
                found if isinstance(found, list) else split_list(text, is_known), "1"
            )
        listed[text] = {name: mark for name, mark in found.items() if name}
    return listed


def _rows_with(cells: pd.Series, texts: Sequence[str]) -> Any:
    return cells.isin(texts).to_numpy()


def _entries(text: str) -> list[str] | Listed | str | None:
    """A list or mapping as JSON, Python or NumPy write it. Other text stays; None if damaged."""
    if not text.startswith(("[", "{", "('", '("', "()")):
        return text
    inside = text[1:-1]
    if re.fullmatch(r"\[(\s*'[^']*')+\s*\]", text):  # NumPy's, which Python would join into one
        return [name.strip() for name in re.findall(r"'([^']*)'", inside)]
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parse(text)
            if isinstance(value, dict):
                return {cell_text(name): cell_text(mark) for name, mark in value.items()}
            return [cell_text(entry) for entry in value]
    if text[-1] not in "]}" or re.search(r"""["'\[\]{}:]""", inside):
        return None
    is_numbers = re.fullmatch(r"[-0-9.\s]+", inside)
    return [name.strip() for name in (inside.split() if is_numbers else re.split("[,;|]", inside))]


def _are_vectors(lists: Sequence[list[str]]) -> bool:
    """Whether they hold a mark per finding, as [0, 1, 1] does, and not findings' numbers."""
    marks = all(re.fullmatch(r"(0|-?1)(\.0*)?|True|False|", e) for found in lists for e in found)
    repeats = any(len(set(found)) < len(found) or found[:1] == ["1"] for found in lists)
    return marks and repeats and len(lengths := set(map(len, lists))) == 1 and min(lengths) > 1


def split_list(text: str, is_known: IsKnown) -> list[str]:
    if is_known(text):
        return [text]
    names = []
    for part in re.split(r"\s*[|;\n]\s*", text):
        pieces = re.split(r"\s*,\s*", part)
        while pieces:  # A known name may hold commas.
            ends = range(len(pieces), 1, -1)
            end = next((end for end in ends if is_known(", ".join(pieces[:end]))), 1)
            names += _known_words(", ".join(pieces[:end]), is_known)
            pieces = pieces[end:]
    return names


def _known_words(name: str, is_known: IsKnown) -> list[str]:
    """`+`, `/` and spaces also occur within names, so they only part known ones."""
    for separator in () if is_known(name) else (r"\s*[+/&]\s*", r"\s+"):
        if all(map(is_known, parts := re.split(separator, name))):
            return parts
    return [name]
