"""How a model is trained, and how that is searched for."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from rankshift.config.base import Metric, SettingsBlock

CODE_KEYS = ("loss_code", "augment_code")
FINDING_BALANCE = 1.0

FindingsMetric = Literal["mauroc", "mean_average_precision", "macro_f1", "balanced_accuracy"]
ValidationMetric = Literal[Metric, FindingsMetric]


def _names_a_function(reference: str) -> str:
    file, _, function = reference.rpartition(":")
    if not file.endswith(".py") or not function.isidentifier():
        raise ValueError(f"'{reference}' names no function. Write it as \"file.py:function\"")
    return reference


CodeReference = Annotated[str, AfterValidator(_names_a_function)]


class Recipe(SettingsBlock):
    """The defaults are the minimal recipe of the capsule endoscopy benchmark."""

    epochs: PositiveInt = 25  # in all, `head_epochs` included
    batch_size: PositiveInt = 32  # items per optimiser step
    accumulate: PositiveInt = 1  # passes that one batch is cut into, to save device memory
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    lr: PositiveFloat = 1e-5
    weight_decay: NonNegativeFloat = 1e-4
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"

    head_epochs: NonNegativeInt = 0  # first epochs, in which only the head learns
    head_lr: PositiveFloat | None = None  # during `head_epochs`; `lr` if unset
    unfreeze: float = Field(1.0, ge=0, le=1)  # last share of the layers that learns after them
    warmup_epochs: NonNegativeInt = 0  # linear, from the end of `head_epochs`
    schedule: Literal["constant", "cosine", "step"] = "constant"
    step_epochs: PositiveInt = 5
    step_gamma: float = Field(0.3, gt=0, le=1)

    loss: Literal["cross_entropy", "focal"] = "cross_entropy"
    focal_gamma: NonNegativeFloat = 2.0
    loss_code: CodeReference | None = None  # in place of `loss`
    label_smoothing: float = Field(0.0, ge=0, lt=1)
    class_weights: bool = False
    # With findings, a positive weighs (negatives / positives) to this power; 0 is plain.
    finding_balance: float = Field(FINDING_BALANCE, ge=0, le=1)
    sampling: Literal["shuffle", "inverse_frequency"] = "shuffle"

    geometric: bool = False
    photometric: Literal["none", "channel_affine", "color_jitter", "sparse_mix"] = "none"
    augment_code: CodeReference | None = None  # after the other augmentation
    mixup: NonNegativeFloat = 0.0  # alpha of the beta distribution; 0 is off
    normalize: Literal["backbone", "training_set"] = "backbone"

    keep: Literal["last", "best"] = "last"
    monitor: ValidationMetric = "macro_f1"  # on validation items, for `keep: best` and `patience`
    patience: PositiveInt | None = None

    @property
    def needs_validation(self) -> bool:
        return self.keep == "best" or self.patience is not None

    def shown(self, of_findings: bool) -> dict[str, Any]:
        """Its values, without the key that means nothing in such a study."""
        return self.model_dump(exclude={"class_weights" if of_findings else "finding_balance"})

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.head_epochs + self.warmup_epochs > self.epochs:
            raise ValueError(
                "`head_epochs` and `warmup_epochs` count towards `epochs`, and exceed it. "
                "Raise `epochs`"
            )
        if self.accumulate > self.batch_size:
            raise ValueError("`accumulate` exceeds `batch_size`. Lower it")
        if self.loss_code and self.loss != "cross_entropy":
            raise ValueError("`loss_code` takes the place of `loss`. Remove one")
        if self.class_weights and self.finding_balance != 1:
            raise ValueError("`class_weights` means `finding_balance: 1`. Remove one")
        if self.mixup and self.batch_size < 2 * self.accumulate:
            raise ValueError(
                "`mixup` needs two items in each pass. Raise `batch_size`, or lower `accumulate`"
            )
        return self


class Range(SettingsBlock):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ascends(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("`low` must be below `high`, and above 0 with `log: true`")
        return self


class Choices(SettingsBlock):
    choices: tuple[bool | int | float | str | None, ...] = Field(min_length=1)


class Tuning(SettingsBlock):
    space: dict[str, Range | Choices] = Field(default_factory=dict)  # by key of the recipe
    trials: PositiveInt = 20
    metric: ValidationMetric = "macro_f1"
    validation: float = Field(0.25, gt=0, lt=1)
    prune: bool = True
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _fits_the_recipe(self) -> Self:
        for key, values in self.space.items():
            if key not in Recipe.model_fields:
                continue  # reported with its line where the settings are read
            tried = values.choices if isinstance(values, Choices) else (values.low, values.high)
            if isinstance(values, Range) and _kind(key) not in ("integer", "number"):
                raise ValueError(f"`space.{key}` is no number. Give it `choices`")
            for value in tried:
                if fault := _fault_in(key, value):
                    raise ValueError(f"`space.{key}` can't be {value!r}. {fault}")
        return self


def takes_whole_numbers(key: str) -> bool:
    """Whether this key of a recipe is an integer."""
    return _kind(key) == "integer"


def _kind(key: str) -> str:
    schema = Recipe.model_json_schema()["properties"][key]
    return schema.get("anyOf", [schema])[0]["type"]


def _fault_in(key: str, value: object) -> str | None:
    """Of the value alone: whether it suits the other keys shows in a trial."""
    try:
        Recipe.model_validate({key: value})
    except ValidationError as error:
        return next((detail["msg"] for detail in error.errors() if detail["loc"]), None)
    return None
