"""How tables about videos are to be read."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field

from rankshift.config.events import FrameOptions
from rankshift.errors import option
from rankshift.inputs.settings import InputSettings
from rankshift.options import Flag, option_model


@option_model
class VideoSettings(InputSettings, FrameOptions):
    frame_rate: Annotated[
        float | None,
        Field(gt=0, le=10_000),
        Flag("Frames a second, for segments that are given in seconds.", "FPS"),
    ] = None

    @property
    def extra_columns(self) -> list[str]:
        return [*super().extra_columns, *filter(None, [self.frame_column])]

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        if self.frame_column and self.draws:
            yield f"{option('--draws')} are of items, not of videos\n  Leave them out."


def is_of_videos(truth: object) -> bool:
    """Whether a truth can be of nothing else: a folder of tables, or JSON of videos' events."""
    if isinstance(truth, Path | str) and Path(truth).is_dir():
        return any(any(Path(truth).glob(f"*.{ending}")) for ending in ("csv", "tsv", "txt"))
    if isinstance(truth, Path | str) and Path(truth).suffix.lower() == ".json":
        with suppress(OSError), Path(truth).open("rb") as stream:
            return bool(re.search(rb'(?s)"videos"\s*:.*"events"\s*:', stream.read(500)))
    return False
