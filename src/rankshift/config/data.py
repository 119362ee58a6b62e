"""Settings that say which items exist, how they are labelled, and which serve what."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    StrictBool,
    model_validator,
)

from rankshift.config.base import Key, OneOrMore, SettingsBlock, Text
from rankshift.config.findings import MarkMeaning


class Dataset(SettingsBlock):
    format: Literal["table", "folders", "kvasir-capsule", "cv2024", "galar", "gastrohun"]
    path: Text
    title: Text | None = None
    media: Literal["image", "clip", "video"] = "image"
    every: PositiveInt = 1  # `media: video`: each Nth frame is an item
    dicom: bool = False  # `format: folders`: take DICOM files even beside other images

    # `format: table`: the names of its columns, and the folder that its paths start from.
    file: Text | None = None
    frame: Text | None = None  # each row's frame of its file, from 0
    label: Text | None = None
    group: Text | None = None
    split: Text | None = None
    raters: OneOrMore[Text] = ()
    root: Text | None = None
    rest_class: Text | None = None  # of one-hot rows that have no mark
    missing: OneOrMore[Text] = ()  # texts that mean no label or no group

    # An item may have several of these findings. `true` takes all that the dataset has.
    findings: StrictBool | Annotated[OneOrMore[Text], Field(min_length=1)] = False
    negative: OneOrMore[Text] = ()  # words or classes that mean no finding
    blank: MarkMeaning | None = None
    uncertain: MarkMeaning | None = None  # a mark of -1

    group_pattern: Text | None = None
    group_within: Text | None = (
        None  # the column, such as the hospital, within which groups are named
    )

    # `format: galar`: the subset is chosen from the labels, before any frame is touched.
    cap: PositiveInt | None = None
    seed: NonNegativeInt = 42

    @property
    def named_findings(self) -> tuple[str, ...]:
        return () if isinstance(self.findings, bool) else self.findings

    @model_validator(mode="after")
    def _videos_or_files(self) -> Self:
        if self.media != "video" and self.every > 1:
            raise ValueError("`every` samples the frames of videos. Set `media: video`")
        if self.media == "video" and self.format not in ("table", "folders"):
            raise ValueError("`media: video` needs a table of segments. Set `format: table`")
        for key in ("frame", "raters", "blank", "uncertain") if self.media == "video" else ():
            if getattr(self, key):
                raise ValueError(f"`{key}` has no meaning for segments of videos. Remove it")
        return self

    @model_validator(mode="after")
    def _findings_or_classes(self) -> Self:
        from rankshift.readers.spelling import name_key  # which loads pandas

        for key in ("raters", "rest_class") if self.findings else ():
            if getattr(self, key):
                raise ValueError(f"`{key}` is for one class per item, not `findings`. Keep one")
        for key in () if self.findings else ("negative", "blank", "uncertain"):
            if getattr(self, key):
                raise ValueError(f"`{key}` is about several findings. Add `findings`, or remove it")
        if self.format == "galar" and self.negative:
            raise ValueError("Galar has no word for no finding. Remove `negative`")
        names = [*self.named_findings, *self.negative]
        if len(set(map(name_key, names)) - {""}) < len(names):
            raise ValueError("`findings` and `negative` repeat or omit a name. List each once")
        return self


class LabelSource(SettingsBlock):
    """The label that `at_least` of `raters` gave. By default all raters must agree."""

    raters: OneOrMore[Text] = ()
    at_least: PositiveInt | None = None
    title: Text | None = None


def _classes_by_name(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(name, str | int | float) for name in value):
        return {name: [] for name in value}
    return value


class Space(SettingsBlock):
    """Each class with the other names that map to it. A class always maps to itself."""

    classes: Annotated[dict[Text, OneOrMore[Text]], BeforeValidator(_classes_by_name)] = Field(
        min_length=2
    )
    ignore: OneOrMore[Text] = ()
    # For a name that means different things in different datasets; null ignores it.
    datasets: dict[Text, dict[Text, Text | None]] = Field(default_factory=dict)


class Selection(SettingsBlock):
    where: dict[Text, OneOrMore[Text]] = Field(default_factory=dict)
    cap: PositiveInt | None = None  # items per class
    seed: NonNegativeInt = 0
    title: Text | None = None


class Fold(SettingsBlock):
    """Values of the dataset's split column."""

    train: OneOrMore[Text] = Field(min_length=1)
    validation: OneOrMore[Text] = ()
    test: OneOrMore[Text] = ()


class Source(Selection):
    dataset: OneOrMore[Key] = Field(min_length=1)
    space: Key | None = None  # train on this label space's classes; a pool needs one
    folds: Annotated[int, Field(ge=2)] | dict[Key, Fold] | None = None
    validation: float | None = Field(None, gt=0, lt=1)  # a share of the items
    test: float | None = Field(None, gt=0, lt=1)  # one split, in place of folds
    stratify: Literal["label", "kappa"] = "label"
    leave_one_out: StrictBool | Text = False  # each dataset in turn, or each value of a column
    split_like: Key | None = None  # each group is assigned as in this other source

    @model_validator(mode="after")
    def _one_way_to_split(self) -> Self:
        if sum(map(bool, [self.folds, self.test, self.leave_one_out, self.split_like])) > 1:
            raise ValueError(
                "`folds`, `test`, `leave_one_out` and `split_like` exclude each other. Keep one"
            )
        if (self.validation or 0) + (self.test or 0) >= 1:
            raise ValueError("`validation` and `test` leave nothing to train on. Lower them")
        if self.split_like and self.validation:
            raise ValueError("`split_like` sets the validation part too. Remove `validation`")
        if self.leave_one_out is True and len(self.dataset) < 2:
            raise ValueError("`leave_one_out` needs at least two datasets. List them in `dataset`")
        if self.stratify == "kappa" and (self.test is None or len(self.dataset) > 1):
            raise ValueError("`stratify: kappa` splits one dataset by shares. Set `test`")
        return self


class TargetSettings(Selection):
    dataset: Key | None = None
    source: Key | None = None  # what each fold of this source holds out
    labels: Key | None = None
    native: bool = True
    final: bool = False

    # A site without labels: any that its dataset has go unread.
    unlabelled: bool = False
    ask: NonNegativeInt = 0  # labels to ask for, in all
    answers: OneOrMore[Text] = ()
    keep_request: bool = False  # use the answers although the predictions have changed

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.dataset is None) == (self.source is None):
            raise ValueError("give either `dataset`, or `source` for a source's held-out items")
        needs_labels = [key for key in ("source", "cap", "labels", "final") if getattr(self, key)]
        if self.unlabelled and needs_labels:
            raise ValueError(f"`{needs_labels[0]}` needs labels, and it is `unlabelled`. Keep one")
        if not self.unlabelled and (self.ask or self.answers or self.keep_request):
            raise ValueError("`ask` and `answers` are for a site without labels. Set `unlabelled`")
        return self
