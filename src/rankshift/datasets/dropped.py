"""Why items leave on their way from a dataset to the analysis."""

from enum import StrEnum
from typing import NamedTuple


class Step(StrEnum):
    """The values are stored, in manifests and in flow.csv."""

    LISTED = "listed"
    SELECTED = "selected"  # the first count, where the steps before it are not known

    # While a dataset is read.
    UNLISTED = "unlisted"
    REPEATED = "repeated"
    UNSAMPLED = "unsampled"
    DAMAGED = "damaged"
    CONTRADICTED = "contradicted"
    SEVERAL_FINDINGS = "several_findings"
    OTHER_FINDING = "other_finding"
    OTHER_SECTION = "other_section"

    # While items are given their role.
    FILTER = "filter"
    NO_SPLIT = "no_split"
    HELD_OUT = "held_out"
    VALIDATION = "validation"
    TRAINING = "training"
    NOT_HELD_OUT = "not_held_out"

    # Within a role.
    NO_LABEL = "no_label"
    NO_AGREEMENT = "no_agreement"
    NO_ANSWER = "no_answer"
    CAP = "cap"
    LEAKED = "leaked"
    UNPREDICTED = "unpredicted"
    IN_FINAL = "in_final"
    OUTSIDE_SPACE = "outside_space"
    NO_MARK = "no_mark"
    NO_STAGE = "no_stage"
    MAYBE_POSITIVE = "maybe_positive"

    USED = "used"


class Dropped(NamedTuple):
    """Items that never reached the manifest."""

    step: str
    items: int
    groups: int | None = 0  # that left with them, wholly. None if that is not known.
    detail: str = ""
