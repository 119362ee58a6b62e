"""What a user may say about columns, where a file alone can't tell."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, get_args

from rankshift.config.analysis import Sides
from rankshift.config.base import ScoreKind
from rankshift.errors import InputError, option
from rankshift.options import Flag, Names, OptionModel, OrderedNames, Text, option_model

SCORE_KINDS = get_args(ScoreKind)


@option_model
class MissingTexts(OptionModel):
    missing: Annotated[Names, Flag("Text that means no label or no group.", "TEXT", many=True)] = ()


@option_model
class GroupOptions(MissingTexts):
    group: Annotated[
        Text | None, Flag("The column, or DICOM tag, of the patient or video.", "COLUMN")
    ] = None
    group_pattern: Annotated[
        str | None, Flag("Or a pattern whose first capture in a base name is the group.", "REGEX")
    ] = None
    group_within: Annotated[
        Text | None, Flag("The hospital's column, where each has a patient 1.", "COLUMN")
    ] = None

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        group, pattern = option("--group"), option("--group-pattern")
        if self.group is not None and self.group_pattern is not None:
            yield f"{group} and {pattern} exclude each other\n  Keep one."
        if self.group_within is not None and self.group is None and self.group_pattern is None:
            yield f"{option('--group-within')} needs groups\n  Add {group} or {pattern}."
        try:
            compile_group_pattern("(.*)" if self.group_pattern is None else self.group_pattern)
        except InputError as error:
            yield from error.faults


def compile_group_pattern(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"group pattern '{pattern}' is no regular expression: {error}\n"
            "  For names such as video7_123.jpg, use '^(.+)_[0-9]+'."
        ) from None
    if not compiled.groups:
        raise InputError(
            f"group pattern '{pattern}' captures nothing\n"
            "  Put parentheses around the part that names the group, as in '^(.+)_[0-9]+'."
        )
    return compiled


@option_model
class ColumnOptions(Sides, MissingTexts):
    item_column: Annotated[Text | None, Flag("The column that names the items.", "NAME")] = None
    label_column: Annotated[Text | None, Flag("The column of true labels or ratings.", "NAME")] = (
        None
    )
    prediction_column: Annotated[
        Text | None,
        Flag(
            "The predictions' one column, of labels or of the positive class's score. For one of "
            "two sets of class scores, a pattern such as 'prob_*'.",
            "NAME",
        ),
    ] = None
    model_column: Annotated[
        Names,
        Flag(
            "In a table with a column per model, one model's column, or a pattern such as "
            "'resnet_*' for its class scores.",
            "NAME",
            many=True,
        ),
    ] = ()
    corrected_labels: Annotated[
        bool, Flag("The truth was corrected, and may differ from the prediction files' own copy.")
    ] = False
    rest_class: Annotated[
        Text | None, Flag("The class of one-hot rows with no mark, or '' for no label.", "NAME")
    ] = None
    class_order: Annotated[
        OrderedNames, Flag("The classes that predictions number 0, 1 and so on.", "A,B,...")
    ] = ()
    by_position: Annotated[bool, Flag("Match the rows of a file without items, in order.")] = False
    scores: Annotated[
        ScoreKind | None, Flag("What the scores are. By default this is told from each file.")
    ] = None

    @property
    def named_classes(self) -> Sequence[str]:
        """Those that are said to be positive, or else negative."""
        return self.positive or self.negative

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        if self.model_column and self.prediction_column is not None:
            flags = option("--model-column"), option("--prediction-column")
            yield f"{' and '.join(flags)} exclude each other\n  Keep one."
        if len(set(self.class_order)) < len(self.class_order) or "" in self.class_order:
            yield f"{option('--class-order')} repeats or omits a name\n  List each once."
