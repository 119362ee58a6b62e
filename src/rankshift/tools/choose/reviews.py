"""The labels that `scan`'s review page saves. Only flagged frames have one, so they are no sample
of the site: they are counted, and never weighed as if they stood for other frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rankshift.columns.scans import ACCEPTED, REJECTED, UNSURE, is_review
from rankshift.errors import InputError, suggest
from rankshift.readers.tables import Table
from rankshift.report.blocks import ReportTable
from rankshift.stats.tallies import Ints, Mask
from rankshift.tools.choose.answers import ItemFinder, class_of
from rankshift.tools.choose.pool import FindingsPool, Pool
from rankshift.tools.choose.vote import ballot

REVIEWED_COLUMNS = "model finding confirmed rejected confirmed_called rejected_called"


@dataclass(frozen=True)
class Review:
    """Arrays have a row per event that was accepted or rejected, and are of its best frame."""

    rows: Ints  # among the pool's items
    flagged: Ints  # the class or finding
    confirmed: Mask
    videos: Ints  # numbered from 0
    unused: int  # events that were left unsure, or whose finding is not scored

    def counts(self, names: Sequence[str], model: str, called: Mask) -> pd.DataFrame:
        """Rows of the table `reviewed`. `called` says where the `model` calls what was flagged."""
        yes, no = self.confirmed, ~self.confirmed
        columns = dict(
            zip(REVIEWED_COLUMNS.split()[2:], (yes, no, yes & called, no & called), strict=True)
        )
        sums = pd.DataFrame(columns).groupby(np.array(names, object)[self.flagged]).sum()
        return (
            sums.rename_axis("finding").reset_index().assign(model=model)[REVIEWED_COLUMNS.split()]
        )

    def frames(self, pool: Pool) -> tuple[Pool, Ints]:
        """The pool of the best frames, and each event's row in it. Several may share one."""
        rows, events = np.unique(self.rows, return_inverse=True)
        return pool.at(rows), events

    def called_by(self, pool: Pool, model: str) -> Mask:
        few, events = self.frames(pool)
        if isinstance(few, FindingsPool):
            calls = np.column_stack([ballot(one, model, "f1")[:, 1] for one in few.by_finding])
        elif _has_sides(pool):
            calls = ballot(few, model, "f1")[:, pool.is_positive.astype(np.intp)]
        else:
            calls = ballot(few, model, "macro_f1")
        return np.asarray(calls[events, self.flagged] >= 0.5)


def without_reviews(tables: Sequence[Table]) -> list[Table]:
    return [table for table in tables if not is_review(table)]


def read_review(tables: Sequence[Table], pool: Pool) -> Review | None:
    """Of those `tables` that are reviews."""
    if not (reviews := list(filter(is_review, tables))):
        return None
    events = pd.concat([_events(table, pool) for table in reviews], ignore_index=True)
    used = events[(events["flagged"] >= 0) & (events["review"] != UNSURE)]
    unused, used = len(events) - len(used), used.drop_duplicates(["row", "flagged", "confirmed"])
    if (twice := used[used.duplicated(["row", "flagged"])]).size:
        raise InputError(
            f"{twice['where'].iloc[0]}: this event is accepted in one row and rejected in another"
            "\n  Keep one review of it."
        )
    if used.empty:
        raise InputError(
            f"{reviews[0].path} has no event that was accepted or rejected, of a finding that is "
            "scored\n  Review some events, and save the file again."
        )
    used = used.sort_values(["row", "flagged"])
    rows, flagged = used["row"].to_numpy(np.intp), used["flagged"].to_numpy(np.intp)
    return Review(
        rows, flagged, used["confirmed"].to_numpy(bool), used["video"].factorize()[0], unused
    )


def _events(table: Table, pool: Pool) -> pd.DataFrame:
    verdicts, items = table.text("review").str.casefold(), pool.items.tolist()
    if (odd := ~verdicts.isin([ACCEPTED, REJECTED, UNSURE])).any():
        cause = f"column 'review' holds '{verdicts[odd].iloc[0][:60]}'"
        raise table.fault(odd.to_numpy(), cause, f"Write {ACCEPTED}, {REJECTED} or {UNSURE}.")
    written = table.text(table.column("item"))
    rows = pd.Index(items).get_indexer(written.map(ItemFinder(items, items)))
    if (rows < 0).any():
        cause = f"'{written[rows < 0].iloc[0]}' has no predictions"
        raise table.fault(rows < 0, cause, "Give the frames.csv of the scan that was reviewed.")

    def classes_in(column: str) -> pd.Series:
        cells = table.text(column) if column in table.columns else written.str[:0]
        return cells.map({name: class_of(name, pool, ()) for name in cells.unique()})

    findings = classes_in("finding")
    if (unknown := findings.isna().to_numpy()).any() and (unknown.all() or not pool.of_findings):
        name = table.text("finding")[unknown].iloc[0]
        raise table.fault(
            unknown, f"the predictions have no '{name[:60]}'", suggest(name, pool.classes)
        )
    flagged, picked = (
        pd.Index(pool.classes).get_indexer(c) for c in (findings, classes_in("label"))
    )
    # The reader may have picked another class that counts as the same here.
    kinds = pool.is_positive if _has_sides(pool) else np.arange(len(pool.classes))
    confirmed = (verdicts == ACCEPTED).to_numpy() | (
        (picked >= 0) & (kinds[picked] == kinds[flagged])
    )
    columns = {"row": rows, "flagged": flagged, "confirmed": confirmed, "review": verdicts}
    places = [f"{table.path}, row {row}" for row in table.rows]
    return pd.DataFrame(columns).assign(video=table.text("video"), where=places)


def _has_sides(pool: Pool) -> bool:
    return pool.question is not None and pool.question.has_sides


def reviewed_table(reviewed: pd.DataFrame, note: str = "") -> ReportTable:
    def shares(side: str) -> list[str]:
        pairs = zip(reviewed[f"{side}_called"], reviewed[side], strict=True)
        return [f"{called:,} of {events:,}" for called, events in pairs]

    columns = {"Model": list(reviewed["model"]), "Finding": list(reviewed["finding"])}
    columns |= {"Calls of confirmed": shares("confirmed"), "Calls of rejected": shares("rejected")}
    caption = (
        f"The reviewed events, by each one's best frame. These are counts, and no scores. {note}"
    )
    return ReportTable(pd.DataFrame(columns), caption.strip(), "reviewed")
