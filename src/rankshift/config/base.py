"""What every block of settings has in common."""

import re
from collections import Counter
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from rankshift.options import Text as Text
from rankshift.options import as_list

ScoreKind = Literal["probabilities", "percentages", "logits", "log-probabilities"]
Metric = Literal[
    "macro_f1",
    "mcc",
    "mauroc",
    "balanced_accuracy",
    "macro_precision",
    "macro_recall",
    "weighted_precision",
    "weighted_recall",
    "weighted_f1",
]


class SettingsBlock(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _safe_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,79}", name):
        raise ValueError(
            f"'{name}' can't be a name. Use up to 80 letters, digits, '_' and '-' (not first), "
            "and put free text in `title`"
        )
    return name


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is listed twice. Remove one")
    return values


T = TypeVar("T")
Key = Annotated[Text, AfterValidator(_safe_name)]
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(as_list), AfterValidator(_distinct)]
