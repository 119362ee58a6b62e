"""Each model's rank, traced from one target to the next."""

from collections.abc import Sequence
from itertools import groupby

import pandas as pd

from rankshift.report.figures.drawing import Dot, Drawing, Line, Text
from rankshift.report.figures.parts import heading, shorten
from rankshift.report.figures.style import FAINT, INK, MUTED, PALETTE, WHITE, ink_on

STEP = 17.0


def bump(ranks: pd.DataFrame, marked: Sequence[str]) -> Drawing:
    """`ranks` has a row per model and a column per target. The `marked` models get a colour."""
    drawing = Drawing()
    across = min(max(420 / max(len(ranks.columns) - 1, 1), 84), 170)
    colours = dict(zip(marked, PALETTE, strict=False))
    # Tied models stand side by side, in the order of the rows.
    heights = (ranks.rank(method="first") - 0.5) * STEP
    for column, title in enumerate(ranks.columns):
        heading(drawing, title, column * across, -2, across - 8, "middle")

    lines, dots, labels = [], [], []
    for model in sorted(ranks.index, key=lambda model: model in colours):
        colour, key = colours.get(model, FAINT), str(ranks.index.get_loc(model))
        stops = [
            (column * across, y, rank)
            for column, (y, rank) in enumerate(
                zip(heights.loc[model], ranks.loc[model], strict=True)
            )
        ]
        for known, run in groupby(stops, lambda stop: pd.notna(stop[2])):
            if not known:
                continue
            present = list(run)
            width = 2.4 if model in colours else 1.1
            lines.append(Line([stop[:2] for stop in present], colour, width, key=key, tip=model))
            for x, y, rank in present:
                dots.append(Dot(x, y, 7.4, colour, model not in colours, key, model))
                ink = ink_on(colours.get(model, WHITE))
                size = 7 if rank == int(rank) else 5.5
                labels.append(Text(x, y, f"{rank:g}", "middle", size, ink, key=key))
    drawing.add(*lines, *dots, *labels)

    names = dict(zip(ranks.index, shorten(ranks.index), strict=True))
    last = len(ranks.columns) - 1
    for column in sorted({0, last}):
        places = (ranks.iloc[:, column].rank(method="first", na_option="bottom") - 0.5) * STEP
        for row, (model, y) in enumerate(places.items()):
            ranked = pd.notna(ranks.iloc[row, column])
            drawing.add(
                Text(
                    column * across + (13 if column == last else -13),
                    y,
                    names[model] if ranked else f"{names[model]} (no rank)",
                    "start" if column == last else "end",
                    colour=INK if ranked else MUTED,
                    bold=model in colours,
                    key=str(row),
                )
            )
    return drawing
