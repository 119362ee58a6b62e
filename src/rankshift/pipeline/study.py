"""A study with everything resolved: its cells, and the items that each is scored on."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from rankshift.config.recipes import Recipe
from rankshift.config.study import HeadSettings, Settings
from rankshift.datasets.manifest import Manifest
from rankshift.datasets.spaces import LabelSpace
from rankshift.files import content_hash
from rankshift.training.job import Backbone, Examples, Media


def short_hash(content: Any) -> str:
    return content_hash(content)[:24]


@dataclass(frozen=True, eq=False)
class Items:
    """Rows of manifests, with a `dataset` column, and each dataset's root folder."""

    frame: pd.DataFrame
    roots: Mapping[str, Path]
    _keys: dict[tuple[str, ...], str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    def columns(self, *names: str) -> list[list[str]]:
        return [self.frame[name].tolist() for name in names]

    @cached_property
    def files(self) -> list[str]:
        rows = zip(*self.columns("dataset", "path"), strict=True)
        return [os.path.normpath(f"{self.roots[dataset]}/{path}") for dataset, path in rows]

    @cached_property
    def file_set(self) -> frozenset[str]:
        return frozenset(self.files)

    def columns_key(self, *columns: str) -> str:
        if columns not in self._keys:
            self._keys[columns] = short_hash(self.columns(*columns))
        return self._keys[columns]

    @property
    def named_key(self) -> str:
        """A hash of what predictions depend on: names and content, but no label."""
        return self.columns_key("item", "hash")

    @property
    def labelled_key(self) -> str:
        """A hash of what training depends on: content and labels, but no name or path."""
        return self.columns_key("hash", "label")

    @property
    def truth_key(self) -> str:
        """A hash of what must be equal for two models' scores to be comparable."""
        return self.columns_key("item", "hash", "label", "group")

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.frame["label"].unique()) - {""}))

    @cached_property
    def media(self) -> Media:
        return Media(tuple(map(Path, self.files)), tuple(self.frame["hash"]))

    @property
    def examples(self) -> Examples:
        return Examples(self.media, tuple(self.frame["label"]))


@dataclass(frozen=True, eq=False)
class TargetPart:
    """A target, or what one fold holds out of it. Items without a label are predicted too,
    so that another label source needs no inference."""

    target: str
    name: str  # the fold's, or "" for a target that is the same in every fold
    items: Items
    # What the target's cap left out: (label, dataset, items), the label "" included.
    capped: tuple[tuple[str, str, int], ...] = ()

    @property
    def title(self) -> str:
        return f"{self.target}.{self.name}" if self.name else self.target


@dataclass(frozen=True, eq=False)
class FoldData:
    """One fold of a source, under one label source."""

    source: str
    fold: str
    train: Items
    validation: Items
    held_out: Items
    source_classes: tuple[str, ...]
    vocabulary: str | None  # the dataset whose names the classes are; None in a label space

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes to train on. Held-out labels must not even affect the head's size."""
        return tuple(sorted({*self.train.labels, *self.validation.labels}))


@dataclass(frozen=True, eq=False)
class Cell:
    """One model, trained on one fold with one seed."""

    model: str
    seed: int
    repeat: bool
    data: FoldData
    recipe: Recipe
    base: "Backbone | Cell"  # for a sequence head, its encoder's cell
    fingerprint_inputs: Mapping[str, Any]  # all that the weights depend on
    parts: tuple[TargetPart, ...]

    @property
    def fold(self) -> str:
        return self.data.fold

    @property
    def name(self) -> str:
        return f"fold-{self.fold}_seed-{self.seed}"

    @property
    def title(self) -> str:
        return f"{self.model}/{self.name}"

    @cached_property
    def fingerprint(self) -> str:
        return short_hash(self.fingerprint_inputs)

    @property
    def seen(self) -> list[tuple[FoldData, Items]]:
        """All items that influenced its weights, its encoder's included."""
        seen = [(self.data, self.data.train)]
        if self.recipe.needs_validation:
            seen.append((self.data, self.data.validation))
        return seen + self.base.seen if isinstance(self.base, Cell) else seen

    @property
    def prediction_files(self) -> dict[str, str]:
        return {f"{part.title}.parquet": part.items.named_key for part in self.parts}


@dataclass(frozen=True)
class Study:
    """Validated settings, with the datasets and the cells that they describe."""

    settings: Settings
    manifests: Mapping[str, Manifest]
    spaces: tuple[LabelSpace, ...]
    cells: tuple[Cell, ...]
    warnings: tuple[str, ...]

    @cached_property
    def definitions(self) -> dict[str, str]:
        """For each model, a hash of its settings apart from folds and seeds."""
        settings = self.settings
        hashes: dict[str, str] = {}
        for name, model in settings.ranked.items():
            cells = [cell for cell in self.cells if cell.model == name]
            recipes = {cell.recipe.model_dump_json(exclude_defaults=True) for cell in cells}
            network = {**cells[0].fingerprint_inputs["network"]}
            if isinstance(model, HeadSettings):
                network["encoder"] = hashes[model.encoder]
            source = settings.sources[cells[0].data.source]
            rules = [source, settings.label_sources.get(model.labels or "")]
            data = [r and r.model_dump(exclude={"title"}, exclude_defaults=True) for r in rules]
            hashes[name] = short_hash([network, sorted(recipes), data])
        return hashes

    @property
    def parts(self) -> list[TargetPart]:
        order = list(self.settings.targets)
        used = {part for cell in self.cells for part in cell.parts}
        return sorted(used, key=lambda part: (order.index(part.target), part.name))
