"""The patient or video of each item, for every command and every dataset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from rankshift.columns.missing import blank_missing, missing_warnings
from rankshift.columns.options import GroupOptions, compile_group_pattern
from rankshift.errors import InputError, option
from rankshift.readers.spelling import unified
from rankshift.readers.tables import base_names


@dataclass(frozen=True)
class Grouping:
    """Where items' groups come from."""

    column: str | None = None
    pattern: str | None = None  # its first capture in a base name
    within: str | None = None  # a column, such as the hospital, within which a name is unique
    missing: Sequence[str] = ()  # texts that mean no group

    @classmethod
    def of(cls, options: GroupOptions) -> "Grouping":
        return cls(options.group, options.group_pattern, options.group_within, options.missing)

    def read(
        self, items: pd.Series, cells: Callable[[str], pd.Series], where: object, notes: list[str]
    ) -> pd.Series:
        """Each item's group, or "" where none is known. `cells` gives a column by its name."""
        groups = cells(self.column) if self.column else pd.Series("", items.index, dtype=str)
        if self.pattern is not None:
            matched = groups_from_pattern(items, self.pattern)
            groups = matched.where(matched != "", groups)
        groups = blank_missing(groups, self.missing)
        notes += missing_warnings(groups, where, "group")
        if self.within is not None:
            sites = cells(self.within)
            if len(rows := groups.index[(groups != "") & (sites == "")]):
                count = f"{len(rows):,} rows" if len(rows) > 1 else "1 row"
                raise InputError(
                    f"{where}: '{sites.name}' is empty in {count} with a group (first: row "
                    f"{rows[0]})\n  Fill it in, or leave out {option('--group-within')}."
                )
            groups = (sites + "/" + groups).where(groups != "", "")
        return unified(groups, where, "group", notes)

    def check_pattern_matches(self, items: pd.Series, where: object) -> None:
        if self.pattern is not None and (groups_from_pattern(items, self.pattern) == "").all():
            raise InputError(
                f"{where}: {option('--group-pattern')} '{self.pattern}' matches no file name, such "
                f"as '{base_names(items).iloc[0]}'\n  Correct the pattern; it sees no folders."
            )


def groups_from_pattern(items: pd.Series, pattern: str) -> pd.Series:
    """The first capture of `pattern` in each item's base name, or "" where it doesn't match."""
    matches = map(compile_group_pattern(pattern).search, base_names(items).tolist())
    groups = [(match[1] or "") if match else "" for match in matches]
    return pd.Series(groups, index=items.index, dtype=str, name="group")
