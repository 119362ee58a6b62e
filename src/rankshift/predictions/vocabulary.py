"""The class names that a prediction file may use."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import option, suggest
from rankshift.readers.spelling import name_key
from rankshift.readers.tables.names import column_key

_WORD = r"(?:p|prob|proba|probs|probability|score|scores|logit|logits|pred|conf|confidence|class)"
_AFFIX = re.compile(
    rf"(?i)^{_WORD}[\s_.:-]+(.+)$|^(.+?)[\s_.:-]+{_WORD}$|^{_WORD}\s*[(\[](.+)[)\]]$"
)


def without_affix(column: str) -> str:
    """`Ulcer` for `prob_Ulcer`, `Ulcer score` or `P(Ulcer)`."""
    found = _AFFIX.match(column)
    return next(filter(None, found.groups())) if found else column


@dataclass(frozen=True)
class Vocabulary:
    true_classes: Sequence[str]  # of the target
    others: Sequence[str] = ()  # those of the other targets
    space: LabelSpace | None = None
    dataset: str | None = None

    @cached_property
    def _names(self) -> tuple[dict[str, str], dict[str, str]]:
        names = [*self.true_classes, *self.others, *(self.space.classes if self.space else ())]
        exact = {name_key(name): name for name in reversed(names)}
        keys = [column_key(name) for name in exact.values()]
        loose = {column_key(n): n for n in exact.values() if keys.count(column_key(n)) == 1}
        return exact, loose

    def find(self, name: str) -> str | None:
        """A known class's usual spelling."""
        exact, loose = self._names
        if found := exact.get(name_key(name)):
            return found
        if self.space and not self.space.undeclared([name], self.dataset):
            return name
        if re.fullmatch(r"-?\d+\.0+", name):
            return self.find(name.partition(".")[0])
        # In a name such as -1 the hyphen is no separator.
        return loose.get(column_key(name)) if re.search(r"[^\W\d_]", name) else None

    def is_unmapped(self, name: str) -> bool:
        return self.space is not None and bool(self.space.undeclared([name], self.dataset))

    def renames(self, names: Sequence[str]) -> bool:
        """Whether any name is not the truth's own, yet maps to the same class as one that is."""
        if self.space is None:
            return False
        true = {self.space.translate(name, self.dataset) for name in self.true_classes} - {None}
        return any(
            name not in self.true_classes and self.space.translate(name, self.dataset) in true
            for name in names
        )

    def advice(self, name: str) -> str:
        if self.space is None:
            declare = f"declare it in a label space ({option('--labels')})"
            return f"{suggest(name, self.true_classes)} Otherwise, {declare}."
        known = dict.fromkeys([*self.space.classes, *self.true_classes])
        known.pop(name, None)
        declare = f"map or ignore it in the label space '{self.space.name}'"
        return f"{suggest(name, known)} Otherwise, {declare}."
