"""How truth and predictions are to be read."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import Field, SkipValidation

from rankshift.columns.options import ColumnOptions, GroupOptions
from rankshift.config.analysis import Subgroups
from rankshift.config.findings import MarkOptions
from rankshift.options import ByName, Flag, Names, TableSource, Text, option_model

if TYPE_CHECKING:
    from rankshift.datasets.spaces import LabelSpace

GivenDraws = Sequence[Sequence[int]]


@option_model
class PredictionOptions(GroupOptions, ColumnOptions, MarkOptions):
    """For any tool that reads several models' predictions."""

    labels: Annotated[
        str | Path | None,
        Flag("A label space to score in: shared8, or a YAML file.", "SPACE", reads=True),
    ] = None
    models: Annotated[
        TableSource | None,
        Flag(
            "Sets the pairing: columns file and model, and optionally target, fold, seed, repeat, "
            "scores, title and parameters.",
            "TABLE",
            reads=True,
        ),
    ] = None
    skip_faulty: Annotated[bool, Flag("Leave out and list models with a faulty file.")] = False
    only_predicted: Annotated[
        bool, Flag("Use only the items that every model scored, and count the rest.")
    ] = False

    @cached_property
    def space(self) -> "LabelSpace | None":
        from rankshift.datasets.spaces import load_space

        return None if self.labels is None else load_space(self.labels)

    @property
    def columns(self) -> ColumnOptions:
        return self.part(ColumnOptions)


@option_model
class InputSettings(PredictionOptions, Subgroups):
    """For named targets."""

    unlabelled: ClassVar[bool] = False

    final: Annotated[Names, Flag("Never choose on this target.", "TARGET", many=True)] = ()
    held_out: Annotated[Text | None, Flag("The models' own held-out data.", "TARGET")] = None
    datasets: Annotated[
        ByName[Text],
        Flag(
            "Targets of one dataset share their patients, and are resampled together.",
            "TARGET NAME",
            "--dataset",
            many=True,
        ),
    ] = Field(default=None, validate_default=True)
    fold: Annotated[
        Text | None, Flag("The truth's column with each item's held-out fold.", "COLUMN")
    ] = None
    images: Annotated[
        ByName[Path],
        Flag(
            "Its images, to show frames on which models disagree and how the targets look.",
            "TARGET FOLDER",
            many=True,
        ),
    ] = Field(default=None, validate_default=True)
    readers: Annotated[
        ByName[SkipValidation[TableSource]],
        Flag(
            "Clinicians' calls on that target: a file per reader, or a column per reader.",
            "TARGET PATH",
            many=True,
            reads=True,
        ),
    ] = Field(default=None, validate_default=True)
    draws: Annotated[
        ByName[SkipValidation[GivenDraws | Path | str]],
        Flag(
            "Given draws for --interval: JSON lists of the truth's rows, counted from 0.",
            "TARGET FILE",
            many=True,
            reads=True,
        ),
    ] = Field(default=None, validate_default=True)

    @property
    def known_classes(self) -> Sequence[str]:
        """Of an unlabelled target's predictions, if they need not be told from the files."""
        return ()

    @property
    def extra_columns(self) -> list[str]:
        """The truth's columns that are kept beside the items, labels and groups."""
        return [*self.subgroups, *filter(None, [self.fold])]

    @property
    def named_columns(self) -> list[str]:
        return [*filter(None, [self.group, self.group_within]), *self.extra_columns]


@option_model
class UnlabelledSettings(InputSettings):
    """The truths only list the items, and any labels go unread."""

    unlabelled: ClassVar[bool] = True
