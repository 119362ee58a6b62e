"""What each target holds, so that the shift between them can be seen."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from rankshift.report.blocks import Block, Folded, Gallery, Heading, Picture
from rankshift.report.figures.rows import bars
from rankshift.report.sections.classes import class_names
from rankshift.report.view import ReportView
from rankshift.report.words import capital, plural


def contents(view: ReportView) -> Iterator[Block]:
    targets = view.results.targets.drop(columns=["items", "groups"])
    rows = view.rows("counts").merge(targets, on="target")
    columns = {
        "Target": rows["target"],
        "Role": [
            "final" if final else f"held out of {source}" if source else "takes part in the choice"
            for final, source in zip(rows["final"], rows["held_out_of"], strict=True)
        ],
        "Items": rows["items"],
        "Groups": rows["groups"],
        capital(plural(view.class_noun)): rows["classes"],
        "Items left out": rows["excluded"],
    }
    note = view.nouns.fill(" Each {item} with no known {group} counts as one.")
    note = note if rows["ungrouped"].any() else ""
    yield view.table("targets", columns, f"What is scored{view.within}.{note}", of_calls=False)
    panels = {target: _bars(counts) for target, counts in view.per_target("class_counts")}
    if panels:
        yield from view.figure(
            "class-counts",
            lambda: bars(class_names(view), panels),
            f"{capital(view.nouns.items)} per {view.class_noun}{view.within}, and in brackets "
            f"the number of {view.nouns.groups}.",
            f"{capital(view.nouns.items)} per {view.class_noun}",
            of_calls=False,
        )
    if len(reasons := view.rows("exclusions")):
        columns = {name.capitalize(): reasons[name] for name in ("target", "reason", "items")}
        yield Folded(
            f"Why {view.nouns.items} are left out", [view.table("", columns, "", of_calls=False)]
        )


def _bars(counts: pd.DataFrame) -> pd.DataFrame:
    texts = [
        f"{items:,} ({groups:,})" if groups < items else f"{items:,}"
        for items, groups in zip(counts["items"], counts["groups"], strict=True)
    ]
    return counts.assign(value=counts["items"], text=texts).set_index("label")


def frames(files: Mapping[str, Mapping[str, Sequence[Path]]]) -> Iterator[Block]:
    for target, classes in files.items():
        yield Heading(f"Examples from {target}")
        rows = [(label, [Picture(Path(p)) for p in paths]) for label, paths in classes.items()]
        yield Gallery(rows, size=96)
