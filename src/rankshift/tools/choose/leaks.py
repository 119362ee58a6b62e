"""What the items that leak from a study's training data are worth to a choice."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rankshift.tools.choose.answers import Labelled
from rankshift.tools.choose.caveats import Caveat
from rankshift.tools.choose.pool import Pool


def leaked_items(pool: Pool) -> NDArray[np.bool_]:
    if "leaked" not in pool.view.target.parts[""]:
        return np.zeros(pool.size, np.bool_)
    return pool.view.column("leaked", "").to_numpy(bool)


def without_leaks(pool: Pool, labelled: Labelled | None) -> tuple[Pool, Labelled | None]:
    kept = np.flatnonzero(~leaked_items(pool))
    if labelled is not None:
        inside = np.isin(labelled.rows, kept)
        rows = np.searchsorted(kept, labelled.rows[inside])
        labelled = Labelled(rows, labelled.classes[inside], labelled.chances[kept])
    return pool.at(kept), labelled


def leak_caveats(pool: Pool, leader_without: str | None) -> Iterator[Caveat]:
    if leaked := int(leaked_items(pool).sum()):
        rest = f"{leader_without} leads" if leader_without else "too little is left to choose"
        text = f"{leaked:,} of the {pool.size:,} frames leak from the training data, and are scored"
        yield "leak", f"{text}. Without them, {rest}."
    if excluded := pool.view.target.excluded.get("leaked"):
        yield "input", f"Left out, as they leak from the training data: {excluded:,} of the frames."
