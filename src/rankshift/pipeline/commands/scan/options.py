"""What `scan` takes."""

from dataclasses import field
from pathlib import Path
from typing import Annotated

from pydantic import Field

from rankshift.config.events import MOST_FRAMES
from rankshift.options import Flag, Names, OptionModel, option_model

Frames = Annotated[int, Field(ge=1, le=MOST_FRAMES)]


@option_model
class ScanOptions(OptionModel):
    """Run a model over whole videos, and list what it finds for review.

    MODEL is the folder of `finalize`, or anything else that `predict` takes. Each VIDEO is a
    video file, a DICOM cine, a folder of numbered frames, or a folder of any of these. After an
    interruption, the same command goes on where it stopped.

    \b
    Example:
      rankshift scan final exam.mp4 --negative Normal --out exam-scan
    """

    model: Annotated[str, Flag("A folder, a checkpoint or a model URI.")] = field(kw_only=False)
    videos: Annotated[tuple[Path, ...], Flag("The videos.", "VIDEO...", reads=True)] = field(
        kw_only=False
    )
    every: Annotated[Frames, Flag("Score every Nth frame. Shorter lesions may be missed.", "N")] = 1
    negative: Annotated[
        Names, Flag("A class that is no finding, and forms no events.", "CLASS", many=True)
    ] = ()
    event_gap: Annotated[
        int | None,
        Field(ge=0, le=MOST_FRAMES),
        Flag("Join calls with at most N frames between them. Default: the model's, or 0.", "N"),
    ] = None
    smoothing: Annotated[
        Frames | None, Flag("Average scores over N frames. Default: the model's, or 1.", "N")
    ] = None
    min_duration: Annotated[
        Frames | None, Flag("Drop events of under N frames. Default: the model's, or 1.", "N")
    ] = None
    fps: Annotated[
        float | None,
        Field(gt=0),
        Flag("Frames a second, for videos that give no times, such as folders.", "RATE"),
    ] = None
    frozen_after: Annotated[
        float,
        Field(ge=0),
        Flag("A picture that stays for longer is frozen, and its repeats are skipped.", "SECONDS"),
    ] = 0.5
    keep_black: Annotated[bool, Flag("Score black frames too, if your images are that dark.")] = (
        False
    )
    trust_code: Annotated[bool, Flag("Run the Python code that the model carries.")] = False
    out: Annotated[Path, Flag("The folder for the tables and review.html.", "FOLDER")]
