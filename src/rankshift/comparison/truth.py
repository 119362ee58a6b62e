"""A target's items with their labels and groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rankshift.errors import InputError
from rankshift.readers.spelling import unify_spellings
from rankshift.readers.tables import Table, groups_from_pattern

FIXED_COLUMNS = ("item", "label", "dataset", "group", "leaked")


@dataclass(frozen=True)
class Truth:
    path: Path
    items: pd.DataFrame  # item, label, group and any extra columns, indexed by row number
    columns: tuple[str, ...]  # the file's own, bar its one-hot columns
    declared: tuple[str, ...]  # the one-hot columns, some of which may mark no item
    unlabelled: int
    warnings: tuple[str, ...]

    @property
    def classes(self) -> list[str]:
        return sorted(self.items["label"].unique())


def extra_name(column: str) -> str:
    """What an extra column is called among the items, apart from those that always exist."""
    return f"{column} (column)" if column in FIXED_COLUMNS else column


def read_truth(
    table: Table,
    group: str | None = None,
    group_pattern: str | None = None,
    extra: Sequence[str] = (),
) -> Truth:
    """`group` and the `extra` columns may be absent, as another target may have them."""
    path, warnings = table.path, list(table.warnings)

    def unified(column: pd.Series, kind: str) -> pd.Series:
        frame, found = unify_spellings(column.to_frame(), path, kind)
        warnings.extend(found)
        return frame.iloc[:, 0]

    items = pd.DataFrame({"item": table.items(), "label": unified(table.labels(), "class")})
    items["group"] = ""
    if group_pattern is not None:
        items["group"] = groups_from_pattern(items["item"], group_pattern)
    elif group is not None and table.find(group):
        items["group"] = unified(table.text(group), "group")
    for column in extra:
        if table.find(column):
            items[extra_name(column)] = unified(table.text(column), "value")

    unlabelled = items.index[items["label"] == ""]
    if len(unlabelled) == len(items):
        raise InputError(f"{path}: no row has a label\n  Fill in the true classes.")
    if len(unlabelled):
        warnings.append(
            f"{path}: {len(unlabelled):,} item(s) have no label and are left out "
            f"(first: row {unlabelled[0]})"
        )
    items = items.drop(unlabelled)
    if len(repeats := items.index[items["item"].duplicated()]):
        warnings.append(
            f"{path}: {len(repeats):,} row(s) repeat an item (first: row {repeats[0]}); "
            "each row is scored against its own label"
        )
    one_hot = found if len(found := table.label_columns()) > 1 else ()
    columns = tuple(column for column in table.columns if column not in one_hot)
    return Truth(path, items, columns, one_hot, len(unlabelled), tuple(warnings))
