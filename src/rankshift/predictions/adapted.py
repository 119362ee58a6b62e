"""An adapted model's predictions, for which the labels that adapted it are no test."""

import numpy as np
from numpy.typing import NDArray

from rankshift.readers.tables import Table

ADAPTER_FILE = "adapter.json"
ADAPTED_ON = "adapted_on"  # a column that marks the items of the patients whose labels were used
_FIX = "so its scores are too high. Score other patients, or use held_out.csv"


def adapted_notes(table: Table, scored: NDArray[np.intp]) -> list[str]:
    """For a table whose rows `scored` are compared with a truth."""
    if column := table.find(ADAPTED_ON):
        used = int(table.parse_flags(column)[0][scored].sum())
        return [f"this model was adapted on the patients of {used:,} items, {_FIX}"] * bool(used)
    if table.path.name == "probabilities.csv" and table.path.with_name(ADAPTER_FILE).is_file():
        return [f"this model may have been adapted on these patients, {_FIX}"]
    return []
