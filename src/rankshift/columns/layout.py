"""Saying what each column was taken for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from rankshift.columns.names import quoted
from rankshift.readers.tables import Table

MOST_UNUSED_NAMED = 40


def describe_layout(table: Table, roles: Mapping[str, Sequence[str]], rest: str = "unused") -> str:
    """As in `item: 'file'; truth: 'label'; unused: 'age'`. `roles` lists each role's columns."""
    used = {column for columns in roles.values() for column in columns}
    parts = [f"{role}: {quoted(sorted(columns))}" for role, columns in roles.items() if columns]
    if unused := [column for column in table.columns if column not in used]:
        parts.append(f"{rest}: {quoted(unused, MOST_UNUSED_NAMED)}")
    return "; ".join(parts)


def merge_layouts(layouts: Iterable[tuple[str, str]]) -> dict[str, str]:
    """From pairs of a file and its layout, each layout once, under the files that have it."""
    files: dict[str, dict[str, None]] = defaultdict(dict)
    for file, layout in layouts:
        files[layout][file] = None
    merged: dict[str, str] = {}
    for layout, names in files.items():
        heading = _name_files(list(names))
        merged[heading] = f"{merged[heading]}. Also {layout}" if heading in merged else layout
    return merged


def merge_faults(faults: Iterable[tuple[str, str]]) -> list[str]:
    """From pairs of a file and a fault of it, each fault once, naming the others that have it."""
    alike: dict[str, dict[str, str]] = defaultdict(dict)
    for file, fault in faults:
        alike[fault.replace(file, "")][file] = fault
    merged = []
    for by_file in alike.values():
        first, *others = by_file
        merged.append(
            by_file[first] + (f"\n  Likewise in {_name_files(others)}." if others else "")
        )
    return merged


def _name_files(files: Sequence[str]) -> str:
    """All of up to three files, or else the first and a count."""
    return ", ".join(files) if len(files) <= 3 else f"{files[0]} and {len(files) - 1} other files"
