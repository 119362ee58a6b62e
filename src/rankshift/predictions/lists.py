"""Cells that hold a list, such as `[0.1, 0.9]` or `tensor([0.1, 0.9])`, as a column per entry."""

import re

import pyarrow as pa

from rankshift.columns.names import is_prediction_name
from rankshift.readers.tables import Table
from rankshift.readers.tables.cells import Column

_LIST = r"(?s)^(?:\w+\()?[\[(]+(.*?)[\])]+(?:,[^\[\]]*)?\)?$|^tensor\(([^,]*).*\)$"
_WRAPPER = r"np\.\w+\(|[()'\"]"  # NumPy 2 prints np.float32(0.1)
_NAMED_SCORE = r"""["']([^"']+)["']\s*:\s*(?:np\.\w+\()?([^,)}]+)"""
_NUMBERS = r"[0-9eE+\-.,;\s]+"


def unfold_lists(table: Table, keep: str | None = None) -> Table:
    """The table, with `probs[0]`, `probs[1]` and so on in place of a column of lists `probs`."""
    columns: dict[str, Column] = {}
    for name, cells in table.cells.items():
        columns |= (name != keep and (_entries(table, name) or _named_entries(table, name))) or {
            name: cells
        }
    return table.with_columns(columns)


def _entries(table: Table, name: str) -> dict[str, Column]:
    if not table.head(name).str.contains(r"^(?:\w+\()?[\[(]|^tensor\(").mean() > 0.5:
        return {}
    inside = table.text(name).str.extract(_LIST).bfill(axis=1)[0].fillna("")
    inside = inside.astype(str).str.replace(_WRAPPER, "", regex=True).str.strip()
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
    names = [f"{name}[{index}]" for index in range(length)] if length > 1 else [name]
    by_entry = zip(names, zip(*entries, strict=True), strict=True)
    return {entry: pa.array(values, pa.string()) for entry, values in by_entry}


def _named_entries(table: Table, name: str) -> dict[str, Column]:
    """`scores[polyp]` and so on, from cells such as `{'polyp': 0.9, 'ulcer': 0.1}`."""
    if not (is_prediction_name(name) and table.head(name).str.startswith("{").all()):
        return {}
    rows = [dict(re.findall(_NAMED_SCORE, cell)) for cell in table.text(name)]
    classes = dict.fromkeys(key for row in rows for key in row)
    return {
        f"{name}[{key}]": pa.array([row.get(key, "").strip() for row in rows]) for key in classes
    }
