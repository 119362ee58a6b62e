"""What is known of how each model was made, for the methods of a paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rankshift.config.recipes import Recipe

Start = Literal["pretrained", "random", "file", "code"]
Splitting = Literal["folds", "shares", "kappa", "given", "leave_one_out", "like"]


@dataclass(frozen=True)
class Adapting:
    """The fields after `new_head` are not in the registry."""

    site: str
    labels: int
    new_head: bool  # or else a pool of its members' probabilities
    groups: int | None = None  # that gave the labels, if every labelled item names one
    is_optimistic: bool = False
    was_asked: bool = False  # the labels answer a request, which is no simple random sample
    kept_plain: int | None = None  # the cells in which the labels chose not to adapt


@dataclass(frozen=True)
class Training:
    """One model. What is unknown, or doesn't apply to its kind, is empty."""

    model: str
    kind: str  # a key of `KIND_KEYS`, or "head"
    title: str | None = None
    cells: int = 1
    network: str = ""
    start: Start | None = None
    size: int | None = None  # of its input, in pixels
    source: str = ""
    labels: str = ""  # the label source
    folds: int = 0
    seeds: Sequence[int] = ()
    repeats: Sequence[int] = ()
    recipes: Sequence[Recipe] = ()  # several if its folds were tuned
    tuned: Sequence[str] = ()  # keys of the recipe
    epochs_kept: Sequence[int] = ()
    members: Sequence[str] = ()  # of an ensemble or an adapted model, or a head's encoder
    window: int | None = None  # a head's frames
    trained_on: Sequence[str] | None = None  # for a model from elsewhere; None if not recorded
    adapting: Adapting | None = None


@dataclass(frozen=True)
class Split:
    """How a source was divided."""

    source: str
    how: Splitting
    folds: int  # that were run
    of_folds: int
    by: str = ""  # the column that is left out in turn, or the source that it is split like
    validation: float | None = None  # the share that was asked for
    test: float | None = None
    cap: int | None = None
    has_ungrouped: bool = False
    shared_groups: int = 0  # that some fold has in two of its subsets


@dataclass(frozen=True)
class Development:
    models: Sequence[Training] = ()
    splits: Sequence[Split] = ()
    of_findings: bool = False
