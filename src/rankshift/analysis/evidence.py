"""What the analysis is given, by a study and by `compare` alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.analysis.cohorts.cohort import Cohort, History
from rankshift.analysis.event_rule import EventRule
from rankshift.analysis.scan_rules import ScanRules
from rankshift.analysis.timeline import Timeline
from rankshift.columns.marks import findings_of
from rankshift.columns.videos import FRAME
from rankshift.datasets.spaces import LabelSpace

LEAKED = "leaked"  # a reason in `Target.excluded`
WEIGHT = "(weight)"  # a column of validation items that were drawn with unequal chances

CellKey = tuple[str, str, str]  # model, fold and seed


@dataclass(frozen=True)
class Target:
    """Labelled items, in one part, or in one per fold where each fold holds out other items.

    A part has the text columns `item`, `label` (as its dataset spells it), `dataset` and `group`
    ("" where none is known), then any others. Each (dataset, group) is resampled as one unit.
    A boolean column `leaked` marks items that leak from a source. Where an item may have several
    findings, a part also has the columns of `columns/marks.py`.
    """

    name: str
    parts: Mapping[str, pd.DataFrame]
    title: str | None = None
    final: bool = False
    native: bool = True  # False: score in label spaces only
    held_out_of: str | None = None  # the source whose held-out data this is
    excluded: Mapping[str, int] = field(default_factory=dict)  # items left out, by reason
    # Items that a cap per class dropped, by (label, dataset).
    capped: Mapping[tuple[str, str], int] = field(default_factory=dict)
    # The (label, dataset, group) of the items that a cap or a leak took out of their groups.
    dropped: frozenset[tuple[str, str, str]] = frozenset()
    # For `Options.interval`: given draws, as rows of the only part, in place of random ones.
    draws: Sequence[Sequence[int]] | None = None
    # By human reader, a row for each `item` that was read, with its `label` or its marks.
    readers: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    # The truth of whole videos, if the parts hold only some of their frames, or a row for each.
    timeline: Timeline | None = None
    history: History = field(default_factory=History)  # of the items that its parts lack

    @property
    def findings(self) -> tuple[str, ...]:
        """As its dataset spells them. None where each item has one class."""
        return tuple(dict.fromkeys(name for p in self.parts.values() for name in findings_of(p)))

    @property
    def has_videos(self) -> bool:
        return self.timeline is not None or all(FRAME in part for part in self.parts.values())

    @property
    def is_remnant(self) -> bool:
        """Whether most of its items are left out as leaks, so that the rest can't stand for it."""
        return self.excluded.get(LEAKED, 0) > sum(map(len, self.parts.values()))


@dataclass(frozen=True)
class Predictions:
    """One cell's probabilities for one part of a target.

    `scores` has shape (items, classes), with the items in that part's row order.
    """

    model: str
    target: str
    part: str
    classes: tuple[str, ...]
    scores: NDArray[np.float64]
    fold: str = ""
    seed: str = ""
    repeat: bool = False  # feeds the seed spread only
    support: tuple[int, ...] | None = None  # training items per class, where known
    labels_only: bool = False  # `scores` is one-hot
    dataset: str | None = None  # whose names `classes` are, for a space's per-dataset mapping
    # Finite, and shaped like `scores`, which is their softmax. Large ones round `scores` to 0 or 1.
    logits: NDArray[np.float64] | None = None
    flattered: bool = False  # the model was adapted by labels that may be of the same patients
    # `classes` are findings, each with a score of its own. `scores` is then the sigmoid of any
    # `logits`, and with `labels_only` it holds calls: 1, 0, or NaN for none.
    of_findings: bool = False
    timeline: Timeline | None = None  # of whole videos, if that has more than `scores`
    scan: ScanRules | None = None  # if it is the output of `scan`

    @property
    def key(self) -> CellKey:
        return self.model, self.fold, self.seed


def cell_name(key: CellKey) -> str:
    """Such as "swin (fold 1, seed 0)"."""
    model, fold, seed = key
    details = ", ".join(filter(None, [fold and f"fold {fold}", seed and f"seed {seed}"]))
    return f"{model} ({details})" if details else model


@dataclass(frozen=True)
class Validation:
    """One cell's predictions for the items that it kept out of its training, to set thresholds on.

    Their `target` and `part` are not read. `truth` has the columns of a target's part, with the
    labels spelled as in `predictions.classes`.
    """

    predictions: Predictions
    truth: pd.DataFrame


@dataclass(frozen=True)
class CarriedThresholds:
    """Thresholds from an earlier analysis, by space or by finding, and the space that it named
    classes in."""

    named_in: str
    by_space: Mapping[str, float]
    set_on: Sequence[pd.DataFrame] = ()  # their items, like a target's parts


def identify_by_name(items: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """For each row of a part, a key of its item, and one of the cohort that its group is in."""
    dataset = items["dataset"].astype(str)
    return dataset + "/" + items["item"].astype(str), dataset


@dataclass(frozen=True)
class Model:
    """What the report says of a model: its title, the source it was trained on, and its size."""

    name: str
    title: str | None = None
    source: str | None = None
    parameters: int | None = None


@dataclass(frozen=True)
class Evidence:
    """Everything that is analysed: targets, models in the order to list them, and predictions."""

    targets: Sequence[Target]
    models: Sequence[Model]
    predictions: Sequence[Predictions]
    spaces: Sequence[LabelSpace] = ()
    # Models that are not ranked, each with the reason: a failed cell or a faulty file.
    left_out: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    synthetic: bool = False
    validation: Sequence[Validation] = ()
    carried: CarriedThresholds | None = None  # in place of `validation`
    carried_rules: Mapping[str, EventRule] = field(default_factory=dict)  # likewise, by task
    chosen_from: int = 0  # the models that these were picked from, on the same targets
    identify: Callable[[pd.DataFrame], tuple[pd.Series, pd.Series]] = identify_by_name
    cohorts: Sequence[Cohort] = ()  # a study's items in other roles, such as training

    @property
    def sources(self) -> dict[str, str | None]:
        return {model.name: model.source for model in self.models}
