"""An adapted model's predictions, for which the labels that adapted it are no test."""

import numpy as np
from numpy.typing import NDArray

from rankshift.errors import InputError
from rankshift.readers.tables import Table, read_table

ADAPTER_FILE = "adapter.json"
ADAPTED_ON = "adapted_on"  # a column that marks the items of the patients whose labels were used


def check_untouched(table: Table, scored: NDArray[np.intp]) -> None:
    """For a table whose rows `scored` are compared with a truth."""
    marked, decisions = table, table.path.with_name("decisions.csv")
    if table.path.name == "probabilities.csv" and table.path.with_name(ADAPTER_FILE).is_file():
        marked = read_table(decisions) if decisions.is_file() else table  # with the same rows
    column = marked.find(ADAPTED_ON) if len(marked) == len(table) else None
    if column and (used := int(marked.parse_flags(column)[0][scored].sum())):
        raise InputError(
            f"{table.path}: this model was adapted on {used:,} of the items to score, or on their "
            "patients, so they are no test of it\n  Score held_out.csv instead, or leave the items "
            f"that decisions.csv marks as {ADAPTED_ON} out of the truth."
        )
