"""Gathers the rows of the result tables."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from rankshift.analysis.results import COLUMNS


class Rows:
    def __init__(self) -> None:
        self._tables: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))

    def add(self, table: str, /, **columns: Any) -> None:
        """One row, or several if any value is a list, tuple or array; other values repeat."""
        listed = {
            name: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
            for name, value in columns.items()
        }
        count = next((len(own) for own in listed.values() if isinstance(own, list | tuple)), 1)
        for name in COLUMNS[table]:
            value = listed[name]
            self._tables[table][name] += (
                value if isinstance(value, list | tuple) else [value] * count
            )

    def caveat(self, kind: str, text: str, target: str = "") -> None:
        if text not in self._tables["caveats"]["text"]:
            self.add("caveats", kind=kind, target=target, text=text)

    def frame(self, table: str) -> pd.DataFrame:
        columns = self._tables[table]
        if not any(columns.values()):
            return pd.DataFrame(columns=COLUMNS[table])
        return pd.DataFrame({name: columns[name] for name in COLUMNS[table]})
