"""What every block of settings has in common."""

import re
from collections import Counter
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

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


def _as_written(value: Any) -> Any:
    """A class named `1` or `007` is text, though YAML reads it as a number."""
    if isinstance(value, bool | int | float):
        return getattr(value, "written", str(value))
    return value


def _safe_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,79}", name):
        raise ValueError(
            f"'{name}' can't be a name. Use up to 80 letters, digits, '_' and '-' (not first), "
            "and put free text in `title`"
        )
    return name


def _as_list(value: Any) -> Any:
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is listed twice. Remove one")
    return values


T = TypeVar("T")
Text = Annotated[str, BeforeValidator(_as_written)]
Key = Annotated[Text, AfterValidator(_safe_name)]
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_as_list), AfterValidator(_distinct)]
