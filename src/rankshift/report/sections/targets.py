"""What each target holds, so that the shift between them can be seen."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from rankshift.report.blocks import Block, Folded, Gallery, Heading, Picture
from rankshift.report.figures.rows import bars
from rankshift.report.sections.classes import class_order
from rankshift.report.view import View


def contents(view: View) -> Iterator[Block]:
    targets = view.results.targets.drop(columns=["items", "groups"])
    rows = view.rows("counts").merge(targets, on="target")
    ungrouped = rows["ungrouped"] > 0
    columns = {
        "Target": rows["target"],
        "Role": [
            "final" if final else f"held out of {source}" if source else "may choose"
            for final, source in zip(rows["final"], rows["held_out_of"], strict=True)
        ],
        "Items": rows["items"],
        "Groups": rows["groups"],
        "Classes": rows["classes"],
        "Items left out": rows["excluded"],
    }
    yield view.table(
        "targets",
        columns,
        f"What is scored{view.within}."
        + " An item with no known group counts as a group." * bool(ungrouped.any()),
    )
    panels = {
        target: pd.DataFrame(
            {
                "value": own["items"],
                "text": [
                    f"{items:,}" + f" ({groups:,})" * (groups < items)
                    for items, groups in zip(own["items"], own["groups"], strict=True)
                ],
            }
        ).set_axis(own["label"])
        for target, own in view.per_target("class_counts")
    }
    if panels:
        yield from view.figure(
            "class-counts",
            lambda: bars(class_order(view), panels),
            f"Items per class{view.within}. Where they come from fewer groups, the number of "
            "groups is in brackets.",
        )
    if len(reasons := view.rows("exclusions")):
        columns = {name.capitalize(): reasons[name] for name in ("target", "reason", "items")}
        yield Folded("Why items are left out", [view.table("", columns, "")])


def frames(files: Mapping[str, Mapping[str, Sequence[Path]]]) -> Iterator[Block]:
    for target, classes in files.items():
        yield Heading(f"Frames of {target}")
        rows = [(label, [Picture(Path(p)) for p in paths]) for label, paths in classes.items()]
        yield Gallery(rows, size=96)
