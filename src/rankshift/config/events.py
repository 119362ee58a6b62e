"""The options for whole videos, in which models are judged by events and by stages."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from rankshift.options import Flag, Names, OptionModel, Text, option_model

EventMetric = Literal["event_f1", "event_sensitivity", "event_precision"]
StageMetric = Literal["video_accuracy", "frame_accuracy", "segmental_f1"]
VideoMetric = Literal[EventMetric, StageMetric, "frame_f1", "frame_mcc"]
# For these, `--good-enough` gives the most that is allowed. No model is ranked by them.
FALSE_ALARMS, FLAGGED_SHARE = UPPER_LIMITS = ("false_alarms_per_video", "flagged_share")
OF_VIDEOS = frozenset((*get_args(VideoMetric), *UPPER_LIMITS))

DEFAULT_METRIC = "event_f1"
AUTO = "auto"
MOST_FRAMES = 2**30
Length = Annotated[int, Field(ge=1, le=MOST_FRAMES)] | Literal["auto"]
LENGTH = "Give a number of frames from 1 on, or auto."


@option_model
class FrameOptions(OptionModel):
    frame_column: Annotated[
        Text | None,
        Flag("Items are frames of the videos that --group names, and this numbers them.", "NAME"),
    ] = None
    stages: Annotated[
        Names,
        Flag("A label that is a stage, such as an organ or a phase.", "NAME", "--stage", many=True),
    ] = ()


@option_model
class EventOptions(FrameOptions):
    """A length that is not given is that of a scan, or else changes nothing."""

    event_gap: Annotated[
        int | None,
        Field(ge=0, le=MOST_FRAMES),
        Flag("Frames of one finding with at most N frames between them are one event.", "N"),
    ] = None
    smoothing: Annotated[
        Length | None,
        Flag("Average scores over N frames. auto sets it on one site.", "N|auto", fix=LENGTH),
    ] = None
    min_duration: Annotated[
        Length | None,
        Flag("Drop events shorter than N frames. auto likewise.", "N|auto", fix=LENGTH),
    ] = None

    @property
    def sets_a_rule(self) -> bool:
        return AUTO in (self.smoothing, self.min_duration)

    @property
    def shapes_events(self) -> bool:
        return bool(
            self.stages or self.event_gap or {self.smoothing, self.min_duration} - {None, 1}
        )
