"""The class names that a prediction file may use."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from rankshift.columns.missing import looks_missing
from rankshift.config.findings import MarkOptions
from rankshift.errors import InputError, option, suggest
from rankshift.readers.spelling import dotted_key, name_key
from rankshift.readers.tables.names import column_key

if TYPE_CHECKING:
    from rankshift.datasets.spaces import LabelSpace

# A class that is positive without being said to be, and the names of its opposite.
_OPPOSITES = {"1": ("0", "-1"), "true": ("false",)}
_SYNONYMS = (("1", "true", "positive", "pos"), ("0", "false", "negative", "neg"))


@dataclass(frozen=True)
class Vocabulary:
    true_classes: Sequence[str]  # of the target
    others: Sequence[str] = ()  # those of the other targets
    space: "LabelSpace | None" = None
    dataset: str | None = None
    class_order: Sequence[str] = ()  # what the numbers 0, 1, 2 ... stand for, if not themselves
    otherwise: str | None = None  # what to do about an unknown class, where there is no --labels
    has_truth: bool = True  # False: `true_classes` are those of the first prediction files
    marks: MarkOptions | None = None  # if the classes are findings, of which an item has any number

    @cached_property
    def _names(self) -> tuple[dict[str, str], dict[str, str]]:
        names = [*self.true_classes, *self.others, *(self.space.classes if self.space else ())]
        exact = {name_key(name): name for name in reversed(names)}
        keyed = [(key, n) for n in exact.values() for key in {column_key(n), dotted_key(n)} if key]
        counts = Counter(key for key, _ in keyed)
        return exact, {key: name for key, name in keyed if counts[key] == 1}

    def find(self, name: str, synonyms: bool = True) -> str | None:
        """A known class's usual spelling. With `synonyms`, `true` and `positive` are `1`."""
        exact, loose = self._names
        key = name_key(name)
        if synonyms and key not in exact and re.fullmatch(r"LABEL_[0-9]+", name):  # Hugging Face's
            key = key.removeprefix("label ")
        if key.isdecimal() and int(key) < len(self.class_order):
            name = self.class_order[int(key)]
            return exact.get(name_key(name), name)
        if key in exact:
            return exact[key]
        if self.space and not self.space.undeclared([name], self.dataset):
            return name
        for alike in _SYNONYMS if synonyms and len(self.true_classes) <= 2 else ():
            if key in alike and (known := exact.keys() & alike[:2]):
                return exact[min(known)]
        # In a name such as -1 the hyphen is no separator.
        if not re.search(r"[^\W\d_]", name):
            return None
        return loose.get(column_key(name)) or loose.get(dotted_key(name) if "." in name else "")

    def spelled(self, name: str) -> str:
        """A name that the user typed, as the truth spells it."""
        return self._names[0].get(name_key(name), name)

    def two_classes(self, positive: str | None = None) -> tuple[str, str] | None:
        """The two classes that one score may stand for, with `positive` last if it is given."""
        keys = set(map(name_key, self.true_classes))
        pools = [self.true_classes, self.space.classes if self.space else ()]
        if len(keys) == 1:  # The site happens to lack one class.
            pools[1:1] = [[*self.true_classes, *self.others]]
            pools += [[*self.true_classes, *pair] for pair in (("0", "1"), ("False", "True"))]
            pools += [[*self.true_classes, positive]] if positive else []
        for pool in pools:
            names = {name_key(name): name for name in reversed(pool)}
            if len(names) == 2 and (positive is None or name_key(positive) in names):
                first, second = sorted(names, key=lambda k: (k == name_key(positive or ""), k))
                return names[first], names[second]
        return None

    def default_positive(self) -> str | None:
        """`1` beside `0`, or `true` beside `false`."""
        pair = self.two_classes() or ()
        keys = set(map(name_key, pair))
        return next((name for name in pair if keys & {*_OPPOSITES.get(name_key(name), ())}), None)

    def identity(self, name: str) -> str:
        """Equal for all names of one class."""
        return name_key((self.space and self.space.translate(name, self.dataset)) or name)

    def is_unmapped(self, name: str) -> bool:
        return self.space is not None and bool(self.space.undeclared([name], self.dataset))

    def check_mapped(self, labels: pd.Series, where: object) -> None:
        """Refuses labels that the label space lacks. `labels` is indexed by row number."""
        if faults := [
            f"{where}, row {row}: unknown class '{label[:60]}'\n"
            f"  {self.advice(label)}{self.missing_hint([label])}"
            for row, label in labels.drop_duplicates().items()
            if label and self.is_unmapped(label)
        ]:
            raise InputError(*faults[:20])

    def renames(self, names: Sequence[str]) -> bool:
        """Whether any name is not the truth's, yet maps to the same class as one that is."""
        if self.space is None:
            return False
        true = {self.space.translate(name, self.dataset) for name in self.true_classes} - {None}
        return any(
            name not in self.true_classes and self.space.translate(name, self.dataset) in true
            for name in names
        )

    def advice(self, name: str) -> str:
        """What to do about an unknown class."""
        known = dict.fromkeys([*(self.space.classes if self.space else ()), *self.true_classes])
        known.pop(name, None)
        if self.otherwise is not None:
            return f"{suggest(name, known)} {self.otherwise}"
        if self.space is None:
            declare = f"declare it in a label space ({option('--labels')})"
        else:
            declare = f"map or ignore it in the label space '{self.space.name}'"
        return f"{suggest(name, known)} Otherwise, {declare}."

    def missing_hint(self, classes: Sequence[str]) -> str:
        """A sentence, with a space before it, if one of these true classes looks like a gap."""
        gap = next(filter(looks_missing, classes), None)
        return f" If '{gap}' means no label, give {option('--missing', gap)}." if gap else ""
