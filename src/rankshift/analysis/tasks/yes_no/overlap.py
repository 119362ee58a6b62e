"""Which items may set a threshold, and which targets share items or groups with those."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.analysis.evidence import Evidence


class Overlap:
    """Compares tables of items, such as targets' parts. It knows them by their `id`."""

    def __init__(self, evidence: Evidence) -> None:
        self._identify = evidence.identify
        self._final = [p for t in evidence.targets if t.final for p in t.parts.values()]
        self._known: dict[int, tuple[pd.DataFrame, pd.DataFrame]] = {}
        self._shared: dict[tuple[int, int], bool] = {}

    def may_steer(self, table: pd.DataFrame) -> NDArray[np.bool_]:
        """For each row, whether it lies outside every final target."""
        outside = np.ones(len(table), bool)
        for final in self._final:
            outside &= ~self._keys(table)["item"].isin(self._keys(final)["item"]).to_numpy()
        return outside

    def shared(self, set_on: Iterable[pd.DataFrame], scored: pd.DataFrame) -> bool:
        """Whether `scored` has an item or a group of the rows of `set_on` that may steer."""
        return any(self._shares(table, scored) for table in set_on)

    def _shares(self, table: pd.DataFrame, scored: pd.DataFrame) -> bool:
        if (pair := (id(table), id(scored))) not in self._shared:
            keys, others = self._keys(table)[self.may_steer(table)], self._keys(scored)
            self._shared[pair] = any(keys[c].dropna().isin(others[c]).any() for c in keys)
        return self._shared[pair]

    def _keys(self, table: pd.DataFrame) -> pd.DataFrame:
        if id(table) not in self._known:
            (items, cohorts), names = self._identify(table), table["group"].astype(str)
            groups = (cohorts + "/" + names).where(names != "")
            keys = pd.DataFrame({"item": items, "group": groups}, dtype=object)
            self._known[id(table)] = table, keys  # the table is kept, so that its id stays its own
        return self._known[id(table)][1]
