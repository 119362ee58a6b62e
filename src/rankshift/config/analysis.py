"""How to analyse: the options of `compare`, `analyze` and a study's `analysis` block."""

from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from rankshift.config.base import Key, OneOrMore
from rankshift.config.events import OF_VIDEOS, EventOptions
from rankshift.config.findings import Findings, MarkOptions
from rankshift.config.requirements import AnyMetric, Requirements
from rankshift.errors import option
from rankshift.options import Flag, Names, OptionModel, OrderedNames, Text, option_model

SHARE = "Give a share between 0 and 1, such as 0.9 for 90%."


@option_model
class Sides(OptionModel):
    """The classes on one side of the yes-or-no question."""

    positive: Annotated[
        Names,
        Flag("A positive class. A single score column is its score.", "CLASS", many=True),
    ] = ()
    negative: Annotated[
        Names, Flag("Or a negative one, or the word for no finding.", "CLASS", many=True)
    ] = ()

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        if self.positive and self.negative:
            yield (
                f"{option('--positive')} and {option('--negative')} exclude each other\n"
                "  Name the classes of one side. All others are on the other side."
            )


@option_model
class ScoringOptions(Sides, Findings, Requirements):
    """By what a model is judged."""

    takes_videos: ClassVar[bool] = False

    metric: Annotated[AnyMetric, Flag("The one that the answer leads with.", "NAME")] = "macro_f1"
    order: Annotated[
        OrderedNames,
        Flag("The grades, lowest first, for quadratic kappa. Whole numbers need none.", "A,B,..."),
    ] = ()
    seed: Annotated[int, Field(ge=0), Flag("For the random draws.", "N")] = 0

    @property
    def asked_metrics(self) -> tuple[str, ...]:
        """The leading one, and those with a requirement."""
        return tuple(dict.fromkeys([self.metric, *self.good_enough]))

    def faults(self) -> Iterator[str]:
        from rankshift.readers.spelling import name_key  # which loads pandas

        yield from super().faults()
        if len(set(map(name_key, self.order)) - {""}) < len(self.order):
            yield f"{option('--order')} repeats or omits a name\n  List each grade once."
        for metric in () if self.takes_videos else OF_VIDEOS.intersection(self.asked_metrics):
            yield f"{metric} needs the truth of whole videos\n  Use `rankshift compare` for it."


@option_model
class ChoiceOptions(ScoringOptions):
    """What a choice of model rests on, with all labels or with a few."""

    margin: Annotated[
        float,
        Field(ge=0, lt=1),
        Flag(
            "How far behind the best a choice may be and still hold.",
            "D",
            fix="Give a difference of scores from 0 to below 1, such as 0.02 for two points.",
        ),
    ] = 0.02
    threshold: Annotated[
        float | None, Field(ge=0, le=1), Flag("For yes or no. By default 0.5.", "T", fix=SHARE)
    ] = None


@option_model
class Subgroups(OptionModel):
    subgroups: Annotated[
        OneOrMore[Text],
        Flag("Also score each value of this column alone.", "COLUMN", "--subgroup", many=True),
    ] = ()


@option_model
class Options(ChoiceOptions, Subgroups, EventOptions):
    takes_videos: ClassVar[bool] = True

    resamples: Annotated[int, Field(ge=1, le=100_000), Flag("The number of draws.", "N")] = 2000
    interval: Annotated[
        Literal["gastrohun"] | None, Flag("Add that paper's interval beside the default one.")
    ] = None
    rule: Annotated[
        Literal["worst_regret", "mean_score", "mean_rank"],
        Flag("By which a model is recommended."),
    ] = "worst_regret"
    trust: Annotated[
        Names, Flag("Its perfect score is no leak, and counts.", "MODEL", many=True)
    ] = ()
    class_mix: Annotated[
        Text | None, Flag("Also score every target at this class mix.", "TARGET|balanced")
    ] = None
    pair: Annotated[
        Names, Flag("Two models whose paired comparison the report shows.", "MODEL MODEL")
    ] = ()
    sensitivity: Annotated[
        float | None,
        Field(gt=0, le=1),
        Flag("Set each model's threshold to the highest that reaches it.", "P", fix=SHARE),
    ] = None
    specificity: Annotated[
        float | None, Field(gt=0, le=1), Flag("Or to the lowest that reaches it.", "P", fix=SHARE)
    ] = None
    threshold_from: Annotated[
        Text | None,
        Flag("Where thresholds are set. By default where the choice is made.", "TARGET"),
    ] = None
    per_group: Annotated[
        Literal["max", "mean"] | None,
        Flag("Also decide once per patient, by this of the items' scores."),
    ] = None
    prevalence: Annotated[
        float | None,
        Field(gt=0, lt=1),
        Flag("Also give PPV and NPV at this share of positives.", "P", fix=SHARE),
    ] = None
    group_name: Annotated[
        Text | None, Flag("What the report calls a group. By default its column tells.", "WORD")
    ] = None
    item_name: Annotated[Text | None, Flag("What it calls an item. By default frame.", "WORD")] = (
        None
    )

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        if self.pair and len(set(self.pair)) != 2:
            yield f"{option('--pair')} compares two models\n  Name two different ones."
        points = ("sensitivity", "specificity", "threshold")
        given = [option(f"--{name}") for name in points if getattr(self, name) is not None]
        if len(given) > 1:
            yield f"{' and '.join(given)} each set the operating point\n  Keep one."
        if self.threshold_from and not (self.sensitivity or self.specificity or self.sets_a_rule):
            yield (
                f"{option('--threshold-from')} says where a threshold is set, and nothing says for "
                f"what\n  Add {option('--sensitivity')} or {option('--specificity')}."
            )


@option_model
class AnalysisBlock(Options, MarkOptions):
    """With the keys that only a study has."""

    spaces: OneOrMore[Key] | None = None  # by default those declared or used by a source
    published: Literal[
        "capsule-backbones",
        "capsule-recipes",
        "gastrohun-architectures",
        "gastrohun-labels",
        "gastrohun-sequences",
        None,
    ] = None
    readers: Mapping[Text, Text] = Field(default_factory=dict)  # by target, a file or folder
    figures: bool = True
    frames: bool = True

    @property
    def needs_validation(self) -> bool:
        """Whether thresholds are set on each cell's validation items."""
        return bool(self.sensitivity or self.specificity) and self.threshold_from is None
