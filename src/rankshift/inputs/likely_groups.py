"""What may name the patients of a table that was read without any. It is only ever suggested."""

from typing import NamedTuple

import pandas as pd

from rankshift.config.group_nouns import GROUP, group_noun
from rankshift.readers.tables import Table

NUMBERED = r"^(.+)_[0-9]+\."  # such as video7_123.jpg
MIN_GROUPS = 5


class LikelyGroups(NamedTuple):
    option: str  # "group" or "group_pattern"
    value: str


def likely_groups(table: Table, items: pd.Series) -> LikelyGroups | None:
    for column in table.columns:
        if group_noun(column) != GROUP and _are_groups(table.text(column)):
            return LikelyGroups("group", column)
    names = items.str.replace(r".*[/\\]", "", regex=True)
    if _are_groups(names.str.extract(NUMBERED, expand=False).fillna("")):
        return LikelyGroups("group_pattern", NUMBERED)
    return None


def _are_groups(values: pd.Series) -> bool:
    """Whether most items have one, and several items share each."""
    named = values[values != ""]
    return 2 * len(named) > len(values) and MIN_GROUPS <= named.nunique() <= len(named) / 1.5
