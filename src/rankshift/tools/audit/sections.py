"""The report's section on leaks: counts, and matched pairs side by side."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from rankshift.report.blocks import (
    Block,
    Bullets,
    Folded,
    Gallery,
    Heading,
    Picture,
    ReportTable,
    Section,
    SortableCell,
)
from rankshift.report.words import count
from rankshift.tools.audit.result import KINDS, Audit

Locate = Callable[[str, str], Path | None]

PICTURED = 6  # pairs of pictures for each kind and pair of splits
LISTED = 25


def leaks_section(audit: Audit, locate: Locate | None) -> Section:
    """The report section of an audit.

    `locate(split, item)` gives an item's image file, or None. Without it there are no pictures.
    """
    if audit.counts.empty:
        return Section("Leaks", ["There was no pair of splits to check."])
    blocks: list[Block] = [
        Bullets(warnings, warning=True) if (warnings := audit.warnings) else no_leak(audit),
        *audit.inner_conflicts(),
        ReportTable(
            _counts(audit.counts),
            "Leaked items of each later split, and what was found. Shared groups count patients "
            "or videos, the other kinds count items, and an item can leak in several ways.",
            name="leaks",
        ),
    ]
    if audit.unchecked:
        blocks += [Heading("What could not be checked"), Bullets(audit.unchecked)]
    for (first, second), leaks in audit.leaks.groupby(["split_a", "split_b"], sort=False):
        blocks.append(Heading(f"Within {first}" if first == second else f"{first} and {second}"))
        for kind, rows in leaks.groupby("kind", sort=False):
            blocks += _examples(str(kind), rows, locate)
    return Section("Leaks", blocks)


def no_leak(audit: Audit) -> str:
    """The sentence for an audit that found no leak."""
    return "No leak was found" + (", but not everything was checked." if audit.unchecked else ".")


def _counts(counts: pd.DataFrame) -> pd.DataFrame:
    titles = {"items": "Items", "leaked": "Leaked"}
    titles |= {kind: f"{noun.capitalize()}s" for kind, noun in KINDS.items()}
    table = pd.DataFrame({"Earlier": counts["split_a"], "Later": counts["split_b"]})
    for column, title in titles.items():
        table[title] = [
            SortableCell("not checked", -1) if pd.isna(n) else SortableCell(f"{n:,}", float(n))
            for n in counts[column]
        ]
    return table


def _examples(kind: str, rows: pd.DataFrame, locate: Locate | None) -> Iterator[Block]:
    title = count(len(rows), KINDS[kind])
    # A confirmed name is pictured as the identical file or near duplicate that it is.
    if locate and kind not in ("group", "same_name") and (pairs := _pictures(rows, locate)):
        yield Gallery(pairs, f"Side by side: {len(pairs)} of {title}.")
    if kind == "group":
        titles = {"item_b": "Group", "rows_a": "Earlier items", "rows_b": "Later items"}
    else:
        titles = {"item_a": "Earlier item", "item_b": "Later item", "status": "Status"}
        titles |= {"similarity": "Similarity", "frames_apart": "Frames apart"}
        if kind == "label_conflict":
            titles |= {"label_a": "Earlier label", "label_b": "Later label"}
    listed = rows[list(titles)].dropna(axis=1, how="all").rename(columns=titles)
    yield Folded(title, [ReportTable(listed, "leaks.csv has every row.", limit=LISTED)])


def _pictures(rows: pd.DataFrame, locate: Locate) -> list[tuple[str, list[Picture]]]:
    """Pairs from the closest match to the weakest, so that a reader can judge the threshold."""
    rows = rows[rows["status"] == "found"].sort_values("similarity", ascending=False, kind="stable")
    indices = np.linspace(0, len(rows) - 1, min(PICTURED, len(rows))).round().astype(int)
    pairs = []
    for row in rows.iloc[indices].to_dict("records"):
        pictures = []
        for suffix in "ab":
            split, item, label = (row[f"{field}_{suffix}"] for field in ("split", "item", "label"))
            if path := locate(split, item):
                pictures.append(Picture(path, f"{split}: {item}" + (label and f" ({label})")))
        if len(pictures) == 2:
            pairs.append((_match_label(row), pictures))
    return pairs


def _match_label(row: dict) -> str:
    if row["kind"] == "adjacent":
        return f"{count(row['frames_apart'], 'frame')} apart"
    if row["kind"] == "near_duplicate":
        return f"Similarity {row['similarity']:.2f}"
    return KINDS[row["kind"]].capitalize()
