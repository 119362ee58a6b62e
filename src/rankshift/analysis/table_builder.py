"""Collects the rows of the result tables, and the caveats."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rankshift.analysis.facts import Caveat
from rankshift.analysis.results import COLUMNS


class TableBuilder:
    """Builds the tables of `Results`, whose names and columns are in `COLUMNS`."""

    def __init__(self) -> None:
        self.caveats: list[Caveat] = []
        self._tables: dict[str, dict[str, list[Any]]] = defaultdict(partial(defaultdict, list))

    def add(self, table: str, /, **columns: Any) -> None:
        """Adds one row, or several if any value is a list, tuple or array; other values repeat.

        Keywords that are no column of the table are ignored.
        """
        values = [columns[name] for name in COLUMNS[table]]
        values = [v.tolist() if isinstance(v, np.ndarray | np.generic) else v for v in values]
        count = next((len(v) for v in values if isinstance(v, list | tuple)), 1)
        for name, v in zip(COLUMNS[table], values, strict=True):
            self._tables[table][name] += v if isinstance(v, list | tuple) else [v] * count

    def extend(self, other: "TableBuilder") -> None:
        """Adds all of the other's rows."""
        for table, columns in other._tables.items():
            for name, values in columns.items():
                self._tables[table][name] += values

    def caveat(self, fact: Caveat) -> None:
        self.caveats.append(fact)

    def frame(self, table: str) -> pd.DataFrame:
        columns = self._tables[table]
        if not any(columns.values()):
            return pd.DataFrame(columns=COLUMNS[table])
        return pd.DataFrame({name: columns[name] for name in COLUMNS[table]})
