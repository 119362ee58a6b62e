"""What the analysis has to say besides its figures. `report/wording.py` puts it into words.

Models, targets and metrics are given by name.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import ClassVar, dataclass_transform

from rankshift.analysis.evidence import CellKey


class Reason(Enum):
    """Why a figure is missing or unreliable, or a verdict unknown: what a `note` column holds."""

    ONE_GROUP = auto()
    PERFECT = auto()
    CONSTANT = auto()
    THIN_CLASS = auto()
    RARE_FINDING = auto()
    FEW_CALLS = auto()
    FEW_EVENTS = auto()
    FLAGS_MOST = auto()
    FEW_FALSE_CALLS = auto()
    FEW_NEGATIVES = auto()
    NO_VARIATION = auto()
    REMNANT = auto()
    FEW_MODELS = auto()
    ALL_TIED = auto()
    NO_PREDICTIONS = auto()
    ONE_CLASS = auto()
    ONE_CLASS_PER_FOLD = auto()
    NOT_SCORED = auto()
    NO_RIVAL = auto()
    CONSTANT_RIVALS = auto()
    GUESSING = auto()
    ITSELF_GUESSING = auto()
    FALLS_SHORT = auto()
    TOO_FEW_GROUPS = auto()
    TOO_FEW_SEEDS = auto()
    NO_LABELS = auto()
    TOO_FEW_ANSWERS = auto()
    THIN_ANSWERS = auto()
    TOO_FEW_PATIENTS = auto()
    RESTS_ON_LEAKS = auto()
    SUSPECT = auto()
    FLATTERED = auto()
    TOO_WIDE = auto()
    FIXED_BY_THRESHOLD = auto()
    ONE_SIDED = auto()
    CONSTANT_WINS = auto()


@dataclass(frozen=True)
class Note:
    """A reason that is about one model of a pair."""

    reason: Reason
    model: str


@dataclass(frozen=True)
class LostClasses:
    """By part, the classes whose items all leak. The part is "" where a target has only one."""

    by_part: Mapping[str, Sequence[str]]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
@dataclass(frozen=True)
class Caveat:
    """Something that weakens or qualifies the findings. Each subclass is a frozen dataclass."""

    kind: ClassVar[str]  # as in `Results.caveats`; several subclasses may share one
    target: str = field(default="", kw_only=True)  # "" for all

    def __init_subclass__(cls, kind: str) -> None:
        cls.kind = kind
        dataclass(frozen=True)(cls)


class Synthetic(Caveat, kind="synthetic"): ...


class InputWarning(Caveat, kind="input"):
    text: str  # from the reader of a file


class LeftOut(Caveat, kind="left_out"):
    model: str
    error: str


class NotScored(Caveat, kind="not_scored"):
    space: str | None = None  # None: in any, by any model
    models: Sequence[str] = ()


class MetricReplaced(Caveat, kind="not_scored"):
    wanted: str
    used: str


class NoPublishedInterval(Caveat, kind="not_scored"):
    method: str


class UnequalSeeds(Caveat, kind="unequal_seeds"):
    seeds: Mapping[str, int]  # by model


class OneSeed(Caveat, kind="one_seed"):
    models: Sequence[str] | None  # None for all


class UnequalCells(Caveat, kind="unequal_cells"):
    unit: str  # "part" or "fold"
    by_model: Mapping[str, Sequence[str]]


class NoGroups(Caveat, kind="no_groups"):
    ungrouped: int
    items: int


class FewGroups(Caveat, kind="few_groups"):
    groups: int
    are_items: bool


class Leak(Caveat, kind="leak"):
    leaked: int
    items: int  # the leaked ones included


class LeakExcluded(Leak, kind="leak_excluded"): ...


class Remnant(LeakExcluded, kind="remnant"): ...


class ThinClasses(Caveat, kind="thin_classes"):
    groups: Mapping[str, int]  # by class, in the part with the fewest
    has_parts: bool


class NoMass(Caveat, kind="no_mass"):
    model: str
    space: str
    rows: int  # whose probability lies wholly outside the space
    scored: int


class ClassNotLearnt(Caveat, kind="classes_differ"):
    label: str
    models: Sequence[str]


class ClassesDiffer(Caveat, kind="classes_differ"):
    space: str
    classes: Mapping[str, int]  # by target
    common: tuple[str, int] | None = None  # the space of the shared classes, and their number
    has_final: bool = False


class ClassMixDiffers(Caveat, kind="class_mix"):
    label: str
    shares: Mapping[str, float]  # by target


class Capped(Caveat, kind="cap"):
    dropped: int
    space: str
    label: str  # the class whose share changes most
    before: float
    after: float


class Graded(Caveat, kind="input"):
    space: str
    grades: Mapping[str, int]  # by class
    is_stated: bool  # or else the classes are numbers


class WrongOrder(Caveat, kind="class_order"):
    cells: Sequence[CellKey]  # without fold and seed where all of a model's cells are meant
    targets: Sequence[str]
    moves: Sequence[tuple[str, str]]  # (class as given, as it seems to be); none if reversed
    example: tuple[CellKey, str] | None  # the cell and target of the figures, if there are several
    by_scores: bool  # they are AUROCs, or else balanced accuracies
    before: float
    after: float


class Perfect(Caveat, kind="perfect"):
    models: Sequence[str]


class Suspect(Perfect, kind="perfect"):
    """Perfect where others are not, and so set aside."""


class NearlyConstant(Caveat, kind="constant"):
    model: str
    label: str
    called: int
    items: int


class Unreliable(Caveat, kind="unreliable"):
    metric: str
    models: Sequence[str] | None  # None for all of several
    reason: Reason


class Guessing(Caveat, kind="guessing"):
    space: str
    metric: str | None  # None for sensitivity and specificity together


class Sides(Caveat, kind="input"):
    assumed: tuple[str, str] | None  # the positive and the negative class; None if unknown


class NotPerGroup(Caveat, kind="not_scored"): ...


class ItemsAsGroups(Caveat, kind="no_groups"):
    items: int


class UnknownGroups(Caveat, kind="not_scored"):
    groups: int  # that are neither positive nor surely negative


class FinalItemsSpared(Caveat, kind="input"):
    within: str  # a target, or VALIDATION


class ThresholdSetHere(Caveat, kind="threshold"):
    models: Sequence[str] | None  # None for all


class ThresholdOverlaps(Caveat, kind="threshold"):
    models: Sequence[str]


class NoThreshold(Caveat, kind="not_scored"):
    cells: Sequence[CellKey]
    set_on: str


class FewPositives(Caveat, kind="few_positives"):
    metric: str
    level: float
    set_on: str
    groups: float
    needed: int


class FallsShort(Caveat, kind="falls_short"):
    metric: str
    level: float
    models: Sequence[str]
    per_group: bool


class ReadersMadeTruth(Caveat, kind="readers"):
    readers: Sequence[str]


class ReadersNotScored(Caveat, kind="not_scored"):
    readers: Sequence[str]


class FindingsNotShared(Caveat, kind="input"):
    only_true: Sequence[str]
    only_predicted: Sequence[str]
    lacking: Mapping[str, Sequence[str]]  # by finding, the models without it, where others have it


class OneSidedFindings(Caveat, kind="not_scored"):
    findings: Sequence[str]  # that all items have, or none


class FindingsDiffer(Caveat, kind="findings_differ"):
    space: str
    findings: Mapping[str, int]  # by target
    common: int  # 0 if there is no space of the shared ones


class RareFindings(Caveat, kind="rare_findings"):
    groups: Mapping[str, int]  # by finding, on the side and in the part with the fewest


class PrevalenceDiffers(Caveat, kind="prevalence"):
    finding: str
    shares: Mapping[str, float]  # by target


class FindingsWithoutThreshold(Caveat, kind="few_positives"):
    findings: Sequence[str]
    metric: str


class FindingsFallShort(Caveat, kind="falls_short"):
    metric: str
    level: float
    models: Mapping[str, Sequence[str]]  # by finding
