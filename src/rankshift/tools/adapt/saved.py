"""adapter.json: an adapter, with what it takes to give later predictions the same decisions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from rankshift.analysis.adapting.adapter import (
    ADAPTER_FORMAT,
    FINDINGS_FORMAT,
    Adapter,
    AnyAdapter,
    FindingsAdapter,
)
from rankshift.analysis.decision_rule import DecisionRule, FindingsRule, Rule, ScoreRule
from rankshift.analysis.tasks.yes_no.thresholds import DEFAULT_THRESHOLD
from rankshift.columns.marks import listed
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError
from rankshift.files import check_format, read_json, write_json
from rankshift.predictions.adapted import ADAPTER_FILE
from rankshift.stats.tallies import Floats, Ints
from rankshift.stats.thresholds import ROUNDING, lowest_positive
from rankshift.stats.yes_no import CLASSES
from rankshift.tools.choose.pool import Pool


@dataclass(frozen=True)
class ClassMap:
    """From the classes of the predictions to those that are decided between."""

    read: tuple[str, ...]
    positive: tuple[str, ...] = ()  # of a yes-or-no question, whose sides are then decided

    @classmethod
    def of(cls, pool: Pool) -> Self:
        if pool.question is None or not pool.question.has_sides:
            return cls(pool.classes)
        return cls(pool.classes, tuple(filter(pool.question.is_positive, pool.classes)))

    @property
    def names(self) -> tuple[str, ...]:
        """For yes or no, the negative side comes first. A side of one class has that one's name."""
        if not self.positive:
            return self.read
        sides = [name for name in self.read if name not in self.positive], self.positive
        own = [s[0] if len(s) == 1 else name for s, name in zip(sides, CLASSES, strict=True)]
        return tuple(own) if own[0] != own[1] else CLASSES

    @property
    def columns(self) -> Ints:
        """For each class that is read, and then for one outside them, its place among `names`."""
        places = [name in self.positive for name in self.read] if self.positive else None
        return np.append(places or np.arange(len(self.read)), len(self.names)).astype(np.intp)

    def summed(self, probabilities: Floats) -> Floats:
        """From shape (items, `read`) to (items, `names`)."""
        return probabilities @ np.eye(2)[self.columns[:-1]] if self.positive else probabilities

    def members(self, pool: Pool, adapter: Adapter) -> Iterator[Floats]:
        """What the `adapter` takes, one model at a time."""
        return (self.summed(pool.probabilities(model)) for model in adapter.models)

    def rule(self, threshold: float, set_on: str) -> DecisionRule:
        return DecisionRule(ScoreRule(self.names[1:]), threshold, set_on, rounding=ROUNDING)


@dataclass(frozen=True)
class ModelForm:
    """What a model's predictions looked like."""

    classes: tuple[str, ...]
    labels_only: bool
    logits: bool
    runs: int  # folds and seeds, whose probabilities are averaged

    @classmethod
    def of(cls, pool: Pool, model: str) -> Self:
        cells = pool.view.predictions[model]
        classes = tuple(sorted({name for cell in cells for name in cell.classes}))
        logits = any(cell.logits is not None for cell in cells)
        return cls(classes, any(cell.labels_only for cell in cells), logits, len(cells))

    @property
    def kind(self) -> str:
        return "only labels" if self.labels_only else "logits" if self.logits else "probabilities"


@dataclass(frozen=True)
class SavedSpace:
    """A label space, whose file may be gone when the adapter is used."""

    name: str
    classes: tuple[str, ...]
    mapping: tuple[tuple[str | None, str, str | None], ...]

    @classmethod
    def of(cls, space: LabelSpace) -> Self:
        return cls(space.name, space.classes, tuple((*k, to) for k, to in space.mapping.items()))

    @property
    def space(self) -> LabelSpace:
        return LabelSpace(self.name, self.classes, {(d, key): to for d, key, to in self.mapping})


@dataclass(frozen=True)
class SavedAdapter:
    adapter: AnyAdapter
    rule: Rule | None  # thresholds, which decide in place of its factors
    classes: ClassMap
    models: Mapping[str, ModelForm]  # all that it chose from
    space: SavedSpace | None
    columns: Mapping[str, Any]  # the options by which the prediction files were read
    format: int = ADAPTER_FORMAT  # the adapter's

    @property
    def of_findings(self) -> bool:
        return isinstance(self.adapter, FindingsAdapter)

    def probabilities(self, pool: Pool) -> Floats:
        """Of shape (items, the adapter's classes)."""
        return self.adapter.probabilities(self.classes.members(pool, self.adapter))

    def decide(self, probabilities: Floats) -> Ints:
        """Each item's class, or a column of 1 and 0 per finding."""
        if self.rule is not None:
            return self.rule.decide(probabilities, self.adapter.classes)[1].astype(np.intp)
        tilted = self.adapter.tilted(probabilities)
        if self.of_findings:
            return (tilted >= lowest_positive(DEFAULT_THRESHOLD)).astype(np.intp)
        return tilted.argmax(axis=1)

    def tables(self, pool: Pool, probabilities: Floats) -> tuple[pd.DataFrame, pd.DataFrame]:
        """As probabilities.csv and decisions.csv."""
        scores = pd.DataFrame(probabilities, columns=list(self.adapter.classes))
        scores.insert(0, "item", pool.items, allow_duplicates=True)
        return scores, self.labelled(pool, self.decide(probabilities))

    def labelled(self, pool: Pool, decisions: Ints) -> pd.DataFrame:
        if self.of_findings:
            marks = pd.DataFrame(decisions, columns=list(self.adapter.classes))
            return pd.DataFrame({"item": pool.items, "label": listed(marks)})
        labels = np.array(self.adapter.classes, object)[decisions]
        return pd.DataFrame({"item": pool.items, "label": labels})

    def _rule_fits(self) -> bool:
        rule, classes = self.rule, self.adapter.classes
        if isinstance(rule, FindingsRule):
            return self.of_findings and rule.findings == classes and rule.fits(classes)
        return rule is None or (not self.of_findings and rule.score.positive == classes[1:])

    def write(self, path: Path) -> None:
        write_json(path, TypeAdapter(SavedAdapter).dump_python(self, mode="json"))

    @staticmethod
    def read(path: Path) -> "SavedAdapter":
        """`path` is the file, or its folder."""
        if not (file := path if path.is_file() else path / ADAPTER_FILE).is_file():
            raise InputError(f"there is no {file}\n  Give the folder that `adapt` wrote.")
        try:
            check_format((content := read_json(file))["format"], FINDINGS_FORMAT, file)
            classes = Adapter.from_json(content["adapter"], file).classes
            saved = TypeAdapter(SavedAdapter).validate_python(content)
            fits = saved.classes.names == classes and {*saved.adapter.models} <= {*saved.models}
            if fits and saved.format == saved.adapter.format and saved._rule_fits():
                return saved
        except (ValueError, KeyError, TypeError):
            pass
        raise InputError(f"{file} is damaged\n  Restore it, or run `adapt` again.")
