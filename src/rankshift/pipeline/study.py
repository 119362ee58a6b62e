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
    """Rows of manifests, with a `dataset` column, and where each dataset's paths start."""

    frame: pd.DataFrame
    roots: Mapping[str, Path]
    _keys: dict[tuple[str, ...], str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    def columns(self, *names: str) -> list[list[str]]:
        return [self.frame[name].tolist() for name in names]

    @cached_property
    def files(self) -> list[str]:
        places = zip(*self.columns("dataset", "path"), strict=True)
        return [os.path.normpath(f"{self.roots[dataset]}/{path}") for dataset, path in places]

    @cached_property
    def file_set(self) -> frozenset[str]:
        return frozenset(self.files)

    def key_of(self, *columns: str) -> str:
        if columns not in self._keys:
            self._keys[columns] = short_hash(self.columns(*columns))
        return self._keys[columns]

    @property
    def named_key(self) -> str:
        """What predictions depend on: no label is part of it."""
        return self.key_of("item", "hash")

    @property
    def labelled_key(self) -> str:
        """What training depends on: no name or path is part of it."""
        return self.key_of("hash", "label")

    @property
    def truth_key(self) -> str:
        """What must be equal for two models' scores to be comparable."""
        return self.key_of("item", "hash", "label", "group")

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
class Part:
    """A target, or what one fold holds out of it. Items without a label are predicted too,
    so that another label source needs no inference."""

    target: str
    name: str  # the fold's, or "" for a target that is the same in every fold
    items: Items

    @property
    def title(self) -> str:
        return f"{self.target}.{self.name}" if self.name else self.target


@dataclass(frozen=True, eq=False)
class Side:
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
        """Held-out labels have no say, not even in the size of the head."""
        return tuple(sorted({*self.train.labels, *self.validation.labels}))


@dataclass(frozen=True, eq=False)
class Cell:
    model: str
    seed: int
    repeat: bool
    side: Side
    recipe: Recipe
    basis: "Backbone | Cell"  # a sequence head's is its encoder's cell
    ingredients: Mapping[str, Any]  # all that the weights depend on
    parts: tuple[Part, ...]

    @property
    def fold(self) -> str:
        return self.side.fold

    @property
    def name(self) -> str:
        return f"fold-{self.fold}_seed-{self.seed}"

    @property
    def title(self) -> str:
        return f"{self.model}/{self.name}"

    @cached_property
    def fingerprint(self) -> str:
        return short_hash(self.ingredients)

    @property
    def seen(self) -> list[tuple[Side, Items]]:
        """All items that had a say in its weights, its encoder's included."""
        own = [self.side.train, *[self.side.validation] * self.recipe.needs_validation]
        inherited = self.basis.seen if isinstance(self.basis, Cell) else []
        return [(self.side, items) for items in own] + inherited

    @property
    def prediction_files(self) -> dict[str, str]:
        return {f"{part.title}.parquet": part.items.named_key for part in self.parts}


@dataclass(frozen=True)
class Study:
    settings: Settings
    manifests: Mapping[str, Manifest]
    spaces: tuple[LabelSpace, ...]
    cells: tuple[Cell, ...]
    warnings: tuple[str, ...]

    @cached_property
    def definitions(self) -> dict[str, str]:
        """For each model, a hash of its settings apart from folds and seeds."""
        settings = self.settings
        found: dict[str, str] = {}
        for name, model in settings.ranked.items():
            own = [cell for cell in self.cells if cell.model == name]
            recipes = {cell.recipe.model_dump_json(exclude_defaults=True) for cell in own}
            network = {**own[0].ingredients["network"]}
            if isinstance(model, HeadSettings):
                network["encoder"] = found[model.encoder]
            rules = [
                settings.sources[own[0].side.source],
                settings.label_sources.get(model.labels or ""),
            ]
            data = [r and r.model_dump(exclude={"title"}, exclude_defaults=True) for r in rules]
            found[name] = short_hash([network, sorted(recipes), data])
        return found

    @property
    def parts(self) -> list[Part]:
        order = list(self.settings.targets)
        used = {part for cell in self.cells for part in cell.parts}
        return sorted(used, key=lambda part: (order.index(part.target), part.name))
