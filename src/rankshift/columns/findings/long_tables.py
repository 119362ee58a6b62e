"""Tables with a row per item and finding."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from rankshift.columns import names
from rankshift.columns.findings.lists import IsKnown
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table

FINDING_COLUMNS = ("finding", "finding_name", "pathology", "observation", "condition", "tag")
MOST_TRIED = 500  # of a column's distinct cells


def naming_column(table: Table, columns: Sequence[str], is_known: IsKnown) -> str | None:
    """The one of `columns` whose cells name findings: by what it holds, or else by its name."""
    texts = [c for c in columns if not table.is_numeric(c) and c not in table.flag_columns]
    usual = [c for c in [table.find(*FINDING_COLUMNS)] if c in columns]
    usual += [c for c in columns if names.is_label_name(c) and c in texts]
    ordered = list(filter(None, dict.fromkeys([*usual, *texts])))
    # Not only the first rows, as a table may be sorted by its findings.
    holding = (c for c in ordered if any(map(is_known, table.text(c).unique()[:MOST_TRIED])))
    return next(holding, None) or next(iter(usual), None)


def widened(table: Table, items: pd.Series, findings: pd.Series, values: Sequence[str]) -> Table:
    """Each item's first row, with a column `VALUE[FINDING]` in place of `findings` and `values`.
    It is empty where an item lacks that finding's row."""
    keys = findings.map({name: name_key(name) for name in findings.unique()})
    if (empty := (findings == "").to_numpy()).any():
        raise table.fault(empty, f"column '{findings.name}' is empty", "Name the row's finding.")
    item_codes, distinct = pd.factorize(items)
    finding_codes, _ = pd.factorize(keys)
    spellings = findings[~keys.duplicated()]
    is_repeat = pd.Series(item_codes * len(spellings) + finding_codes).duplicated().to_numpy()
    pairs = items + " and " + findings if is_repeat.any() else None
    for column in values if pairs is not None else ():
        table.text_per_item(column, pairs, "Keep one row per item and finding.")
    position = np.full((len(distinct), len(spellings)), -1)
    position[item_codes, finding_codes] = np.arange(len(table))
    wide = table.without([str(findings.name), *values]).take(~items.duplicated().to_numpy())
    cells = dict(wide.cells)
    for column in values:
        text = pa.array(table.text(column), pa.string())
        for name, rows in zip(spellings, position.T, strict=True):
            cells[f"{column}[{name}]"] = text.take(pa.array(rows, mask=rows < 0)).fill_null("")
    return wide.with_columns(cells)
