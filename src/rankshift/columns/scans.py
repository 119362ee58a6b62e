"""The tables of `scan` and of its review page, as other commands recognise them."""

from dataclasses import replace

from rankshift.config.scans import NOT_EXAMINED
from rankshift.errors import InputError
from rankshift.readers.tables import Table

MODEL_ID = "model_id"
REVIEW_COLUMNS = ("item", "video", "frame", "start", "end", "finding", "review", "label", "note")
ACCEPTED, REJECTED, UNSURE = "accepted", "rejected", "unsure"
REVIEW_NOTE = "Only flagged events were reviewed. What the model missed is not among them."


def model_id(identity: str) -> str:
    """What tells one model's scans from another's. The prefix keeps it text in a spreadsheet."""
    return f"sha256:{identity[:16]}"


def is_scan(table: Table) -> bool:
    return {"video", "frame", NOT_EXAMINED} <= set(table.columns)


def lists_events(table: Table) -> bool:
    return {"video", "finding", "start", "end", "peak", "peak_time"} <= set(table.columns)


def is_review(table: Table) -> bool:
    """Whether it holds a reader's verdicts on flagged events, which say nothing of misses."""
    return {"video", "start", "end", "finding", "review"} <= set(table.columns)


def model_ids(table: Table) -> list[str]:
    """Of the models that made a scan's rows. Other tables name none."""
    return list(table.text(MODEL_ID).unique()) if MODEL_ID in table.columns else []


def examined(table: Table) -> Table:
    """A scan's rows that have probabilities, without its bookkeeping. Other tables stay whole."""
    if not is_scan(table):
        return table
    reasons = table.text(NOT_EXAMINED)
    kept = table.take((reasons == "").to_numpy()).without([NOT_EXAMINED, MODEL_ID, "seconds"])
    if len(kept) == len(table):
        return kept
    counts = reasons[reasons != ""].value_counts()
    why = ", ".join(f"{number:,} {reason}" for reason, number in counts.items())
    if not len(kept):
        raise InputError(f"{table.path}: no frame was examined ({why})\n  Check the videos.")
    said = f"{table.path}: {counts.sum():,} of {len(table):,} frames were not examined ({why})"
    return replace(kept, warnings=(*table.warnings, f"{said}, and count as no class"))
