"""The `analysis` block of `params.yaml`."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from rankshift.config.base import Key, Metric, OneOrMore, SettingsBlock, Text

YesNoMetric = Literal["auroc", "average_precision", "sensitivity", "specificity", "ppv", "npv"]


class Analysis(SettingsBlock):
    spaces: OneOrMore[Key] | None = None  # by default those declared or used by a source
    metric: Literal[Metric, YesNoMetric] = "macro_f1"
    resamples: int = Field(2000, ge=20, le=100_000)
    seed: NonNegativeInt = 0
    subgroups: OneOrMore[Text] = ()
    margin: float = Field(0.02, ge=0, lt=1)
    rule: Literal["worst_regret", "mean_score", "mean_rank"] = "worst_regret"
    class_mix: Key | None = None  # a target, or "balanced"
    pair: OneOrMore[Key] = ()
    positive: OneOrMore[Text] = ()
    negative: OneOrMore[Text] = ()
    sensitivity: float | None = Field(None, gt=0, le=1)
    specificity: float | None = Field(None, gt=0, le=1)
    threshold: float | None = Field(None, ge=0, le=1)
    threshold_from: Key | None = None
    per_group: Literal["max", "mean"] | None = None
    prevalence: float | None = Field(None, gt=0, lt=1)
    interval: Literal["gastrohun"] | None = None
    published: Literal[
        "capsule-backbones",
        "capsule-recipes",
        "gastrohun-architectures",
        "gastrohun-labels",
        "gastrohun-sequences",
        None,
    ] = None
    group_name: Text | None = None  # what one group is; by default told from its column
    item_name: Text | None = None
    figures: bool = True
    frames: bool = True

    @property
    def needs_validation(self) -> bool:
        """Whether thresholds are set on each cell's validation items."""
        return bool(self.sensitivity or self.specificity) and self.threshold_from is None
