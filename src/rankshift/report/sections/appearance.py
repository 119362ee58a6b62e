"""How the sites' images differ in colour, brightness, sharpness and size."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import pandas as pd

from rankshift.datasets.splits import stable_random
from rankshift.errors import InputError
from rankshift.parallel import parallel_map
from rankshift.report.blocks import Block, Figure, Heading, ReportTable
from rankshift.report.figures.rows import intervals
from rankshift.report.words import count, estimate, listing

SAMPLE = 200  # images per target
DRAWN = ("red", "green", "blue", "brightness", "sharpness")


def appearance(images: Mapping[str, Mapping[str, Path]], figures: bool) -> Iterator[Block]:
    """`images` has each target's image files by item. It takes two targets to show anything."""
    if sum(map(bool, images.values())) < 2:
        return
    measured = {target: _measure(files) for target, files in images.items()}
    quartiles = {
        target: table.quantile([0.5, 0.25, 0.75]).set_axis(["value", "low", "high"]).T
        for target, table in measured.items()
        if len(table)
    }
    if len(quartiles) < 2:
        yield "Too few of the images can be read to compare the sites' appearance."
        return
    panels = {
        name.capitalize(): pd.DataFrame({t: q.loc[name] for t, q in quartiles.items()}).T
        for name in next(iter(quartiles.values())).index
    }
    apart = [
        name.lower() for name, rows in panels.items() if rows["low"].max() > rows["high"].min()
    ]
    yield Heading("How the images differ")
    if apart:
        yield (
            f"The sites differ in {listing(apart, 7)}: there, the middle halves of two sites' "
            "images don't overlap. That describes the shift, not what a model reacts to."
        )
    else:
        yield "The middle halves of the sites' images overlap in every measure."
    caption = (
        f"The median and the middle half of up to {SAMPLE} random images per site, without black "
        "borders. Colours and brightness run from 0 to 255. Sharpness is the deviation of the "
        "Laplacian at 224 pixels."
    )
    if unread := sum(min(len(images[t]), SAMPLE) - len(table) for t, table in measured.items()):
        caption += f" {count(unread, 'image')} could not be read."
    if figures:
        drawn = {name: rows for name, rows in panels.items() if name.lower() in DRAWN}
        yield Figure.drawn("appearance", lambda: intervals(list(quartiles), drawn, ""), caption)
    columns = {
        target: [
            estimate(value, low, high, form=",.1f" if name == "sharpness" else ",.0f")
            for name, value, low, high in table.itertuples()
        ]
        for target, table in quartiles.items()
    }
    frame = pd.DataFrame(columns, list(panels)).reset_index(names="Measure", allow_duplicates=True)
    yield ReportTable(frame, caption, "appearance")


def _measure(files: Mapping[str, Path]) -> pd.DataFrame:
    from rankshift.readers.appearance import measure_appearance
    from rankshift.readers.frames import FrameStream, reading_order

    def measure(path: Path) -> dict[str, float] | None:
        with suppress(InputError):  # counted in the caption
            return measure_appearance(stream.opened(path))
        return None

    items = list(files)
    sample = [files[items[index]] for index in stable_random(items, 0).argsort()[:SAMPLE]]
    stream = FrameStream(sample := sorted(sample, key=reading_order))
    has_frames = any(reading_order(path)[0] for path in sample)  # which one process reads in turn
    return pd.DataFrame(filter(None, (map if has_frames else parallel_map)(measure, sample)))
