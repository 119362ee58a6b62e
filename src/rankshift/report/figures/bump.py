"""Each model's rank, traced from one target to the next."""

from collections.abc import Mapping
from itertools import groupby

import pandas as pd

from rankshift.report.figures.drawing import Anchor, Dot, Drawing, Label, Line
from rankshift.report.figures.layout import heading, shorten
from rankshift.report.figures.room import PHONE, room
from rankshift.report.figures.style import FAINT, INK, MUTED, SMALL, WHITE, ink_on

STEP = 18.5


def bump(ranks: pd.DataFrame, colours: Mapping[str, str]) -> Drawing:
    """A bump chart of `ranks` (models, targets). Models without a colour are faint."""
    drawing = Drawing()
    last = len(ranks.columns) - 1
    spacing, named = min(max(420 / max(last, 1), 84), 170), sorted({0, last})
    if room() is PHONE:
        spacing, named = max((PHONE.width - PHONE.label_width) / (last + 0.6), 62), [0]
    # Tied models stand side by side, in the order of the rows.
    heights = (ranks.rank(method="first") - 0.5) * STEP
    xs = [column * spacing for column in range(len(ranks.columns))]
    for x, title in zip(xs, ranks.columns, strict=True):
        heading(drawing, title, x, -2, spacing - 8, "middle")

    lines, dots, labels = [], [], []
    for model in sorted(ranks.index, key=lambda model: model in colours):
        colour, key = colours.get(model, FAINT), str(ranks.index.get_loc(model))
        points = zip(xs, heights.loc[model], ranks.loc[model], strict=True)
        for known, run in groupby(points, lambda point: pd.notna(point[2])):
            if not known:
                continue
            present = list(run)
            width = 2.4 if model in colours else 1.1
            lines.append(Line([point[:2] for point in present], colour, width, key=key, tip=model))
            for x, y, rank in present:
                dots.append(Dot(x, y, 8.4, colour, model not in colours, key, model))
                ink = ink_on(colours.get(model, WHITE))
                labels.append(Label(x, y, f"{rank:g}", "middle", SMALL, ink, key=key))
    drawing.add(*lines, *dots, *labels)

    names = dict(zip(ranks.index, shorten(ranks.index), strict=True))
    for column in named:
        ys = (ranks.iloc[:, column].rank(method="first", na_option="bottom") - 0.5) * STEP
        anchor: Anchor = "start" if column == last else "end"
        x = xs[column] + (14 if column == last else -14)
        for row, (model, y) in enumerate(ys.items()):
            ranked = pd.notna(ranks.iloc[row, column])
            name, ink = (names[model], INK) if ranked else (f"{names[model]} (no rank)", MUTED)
            drawing.add(Label(x, y, name, anchor, colour=ink, bold=model in colours, key=str(row)))
    return drawing
