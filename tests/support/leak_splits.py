"""Small splits for the tests of the audit."""

import pandas as pd

from rankshift.files import file_hash
from rankshift.tools.audit.audit import Split

UNKNOWN = {"path": "", "hash": "", "label": "", "group": "", "dataset": "", "media": "image"}


def split(name, *rows, **shared):
    """Each row is an item's name, or its columns."""
    rows = [{"item": row} if isinstance(row, str) else row for row in rows]
    items = [UNKNOWN | shared | row for row in rows]
    return Split(name, pd.DataFrame(items, columns=["item", *UNKNOWN]))


def saved(image, path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)
    return {"item": path.name, "path": str(path), "hash": file_hash(path)} | columns


def pairs_of(leaks, kind):
    return leaks.loc[leaks["kind"] == kind, ["item_a", "item_b"]].to_numpy().tolist()
