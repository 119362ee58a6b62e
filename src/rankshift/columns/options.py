"""What a user may say about columns, where a file alone can't tell."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass

from rankshift.errors import InputError, option, suggest

SCORE_KINDS = ("probabilities", "percentages", "logits")


@dataclass(frozen=True)
class ColumnOptions:
    """`rankshift.compare` documents each under the same name."""

    item_column: str | None = None
    label_column: str | None = None
    prediction_column: str | None = None
    rest_class: str | None = None  # "" says that unmarked rows have no label
    missing: Sequence[str] = ()
    positive: Sequence[str] = ()
    negative: Sequence[str] = ()
    class_order: Sequence[str] = ()
    by_position: bool = False
    scores: str | None = None  # one of SCORE_KINDS

    @property
    def named_classes(self) -> Sequence[str]:
        """Those that are said to be positive, or else negative."""
        return self.positive or self.negative

    def check(self) -> None:
        if self.scores is not None and self.scores not in SCORE_KINDS:
            advice = suggest(str(self.scores), SCORE_KINDS)
            raise InputError(f"unknown kind of scores '{self.scores}'\n  {advice}")
        if len(set(self.class_order)) < len(self.class_order) or "" in self.class_order:
            raise InputError(
                f"{option('--class-order')} repeats or omits a name\n  List each once."
            )


def comma_separated(text: str | None) -> tuple[str, ...]:
    """The names in `normal, polyp, "ulcer, deep"`."""
    return tuple(name.strip() for name in next(csv.reader([text or ""], skipinitialspace=True)))


def several(names: str | Sequence[str]) -> tuple[str, ...]:
    """A keyword's names, of which a single one may be given bare."""
    return tuple(map(str, [names] if isinstance(names, str | int | float) else names))


def ordered_names(names: str | Sequence[str]) -> tuple[str, ...]:
    """A keyword's names, given as a list or as on the command line."""
    return comma_separated(names) if isinstance(names, str) else several(names)
