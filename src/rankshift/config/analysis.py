"""The `analysis` block of `params.yaml`."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from rankshift.config.base import Key, Metric, OneOrMore, SettingsBlock, Text


class Analysis(SettingsBlock):
    spaces: OneOrMore[Key] | None = None  # by default those declared or used by a source
    metric: Metric = "macro_f1"
    resamples: int = Field(2000, ge=20, le=100_000)
    seed: NonNegativeInt = 0
    subgroups: OneOrMore[Text] = ()
    margin: float = Field(0.02, ge=0, lt=1)
    rule: Literal["worst_regret", "mean_score", "mean_rank"] = "worst_regret"
    class_mix: Key | None = None  # a target, or "balanced"
    interval: Literal["gastrohun"] | None = None
    published: Literal[
        "capsule-backbones",
        "capsule-recipes",
        "gastrohun-architectures",
        "gastrohun-labels",
        "gastrohun-sequences",
        None,
    ] = None
    figures: bool = True
    frames: bool = True
