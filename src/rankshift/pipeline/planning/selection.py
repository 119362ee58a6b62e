"""From manifests to the items of each source's folds and of each target."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

from rankshift.config.params import Params
from rankshift.datasets.folds import FoldRows, make_folds, mirror_folds
from rankshift.datasets.label_sources import agreed_labels
from rankshift.datasets.manifest import Manifest
from rankshift.datasets.spaces import LabelSpace, build_space, load_space
from rankshift.datasets.splits import cap_per_class, filter_items, split_groups
from rankshift.errors import InputError, suggest
from rankshift.pipeline.study import Items, Part, Side, short_hash


def pool_key(pool: pd.DataFrame) -> str:
    """Names the groups of a fold's training side, to tie tuned values to that split."""
    return short_hash(sorted(split_groups(pool).unique()))


@dataclass(frozen=True)
class _Split:
    items: pd.DataFrame
    folds: dict[str, FoldRows]


class Selector:
    """Works each choice out once, however many cells share it."""

    def __init__(self, params: Params, manifests: Mapping[str, Manifest]) -> None:
        self.settings = params.settings
        self.where = params.document.where
        self.manifests = manifests
        self.roots = {name: manifest.root.resolve() for name, manifest in manifests.items()}
        self.warnings: list[str] = []
        self._splits: dict[str, _Split] = {}
        self._sides: dict[tuple[str, str, str | None], Side] = {}

    def space(self, name: str) -> LabelSpace:
        declared = self.settings.label_spaces.get(name)
        if declared is None:
            return load_space(name)
        return build_space(name, declared, self.where("label_spaces", name))

    def folds(self, source: str) -> list[str]:
        return list(self._split(source).folds)

    def side(self, source: str, fold: str, labels: str | None) -> Side:
        if (source, fold, labels) not in self._sides:
            self._sides[source, fold, labels] = self._side(source, fold, labels)
        return self._sides[source, fold, labels]

    def training_pool(self, source: str, fold: str, labels: str | None) -> pd.DataFrame:
        """The labelled items of a fold's training side, before any cap."""
        split = self._split(source)
        items = self._for_training(split.items.loc[split.folds[fold].train], source, labels)
        return items[items["label"] != ""]

    def for_learning(self, items: pd.DataFrame) -> Items:
        """Ordered by content, so that renaming files changes no cell."""
        return Items(items[items["label"] != ""].sort_values(["hash", "label"]), self.roots)

    def parts(self, name: str) -> list[Part]:
        target, where = self.settings.targets[name], self.where("targets", name)
        if target.source is None:
            assert target.dataset is not None
            everything, rows = self._pool([target.dataset]), None
        else:
            split = self._split(target.source)
            everything, rows = split.items, {k: sides.test for k, sides in split.folds.items()}
        chosen = filter_items(everything, target.where, self.where("targets", name, "where"))
        chosen = self._relabelled(chosen, target.labels)
        parts = []
        for fold, held_out in (rows or {"": chosen.index}).items():
            items = chosen[chosen.index.isin(held_out)]
            if target.cap:
                items = cap_per_class(items[items["label"] != ""], target.cap, target.seed)
            if not (items["label"] != "").any():
                what = f"fold {fold} of {target.source} holds out" if fold else "it has"
                raise InputError(
                    f"{where}: {what} no labelled item\n  Check its `where`, `labels` and split."
                )
            parts.append(Part(name, fold, Items(items, self.roots)))
        return parts

    def check_mapped(self, space: LabelSpace, labels: Iterable[str], dataset: str | None) -> None:
        if unknown := space.undeclared(set(labels) - {""}, dataset):
            declared = space.name in self.settings.label_spaces
            raise InputError(
                *(
                    f"{self.where('label_spaces', space.name) if declared else 'params.yaml'}: "
                    f"the label '{label}' of {dataset or 'a source'} is neither mapped nor "
                    f"ignored in {space.name}\n  List it under a class or under `ignore`"
                    + ("." if declared else ", in a label space of your own.")
                    for label in unknown
                )
            )

    def _pool(self, datasets: Iterable[str]) -> pd.DataFrame:
        frames = [self.manifests[name].frame.assign(dataset=name) for name in datasets]
        if len(frames) == 1:
            return frames[0].reset_index(drop=True)
        pool = pd.concat(frames, ignore_index=True).fillna("")
        return pool.assign(item=pool["dataset"] + "/" + pool["item"])

    def _split(self, name: str) -> _Split:
        if name in self._splits:
            return self._splits[name]
        source, where = self.settings.sources[name], self.where("sources", name)
        items = filter_items(self._pool(source.dataset), source.where, f"{where}.where")
        if items.empty:
            raise InputError(f"{where}: no item meets all of `where`\n  Loosen the filter.")
        if source.split_like:
            other = self._split(source.split_like)
            folds = mirror_folds(items, other.items, other.folds, where)
        else:
            official = {dataset: self.manifests[dataset].folds for dataset in source.dataset}
            raters = self.manifests[source.dataset[0]].raters
            stratified = self._for_training(items, name, None)
            folds, warnings = make_folds(stratified, source, official, raters, where)
            self.warnings += [f"{where}: {warning}" for warning in warnings]
        self._splits[name] = _Split(items, folds)
        return self._splits[name]

    def _side(self, name: str, fold: str, labels: str | None) -> Side:
        source, split = self.settings.sources[name], self._split(name)
        sides = split.folds[fold]
        items = self._for_training(split.items, name, labels)
        pool = items.loc[sides.train]
        train = self.for_learning(cap_per_class(pool, source.cap, source.seed))
        if len(train.labels) < 2:
            raise InputError(
                f"{self.where('sources', name)}: fold {fold} has {len(train)} training items of "
                f"{len(train.labels)} classes, and needs two classes or more\n"
                "  Check its `where`, `folds` and labels."
            )
        if not labels and not source.space and (blank := int((pool["label"] == "").sum())):
            self.warnings.append(
                f"{name}, fold {fold}: {blank:,} items without a label don't train"
            )
        return Side(
            source=name,
            fold=fold,
            train=train,
            validation=self.for_learning(items.loc[sides.validation]),
            held_out=Items(items.loc[sides.test], self.roots),
            source_classes=Items(items, self.roots).labels,
            vocabulary=None if source.space else source.dataset[0],
        )

    def _for_training(self, items: pd.DataFrame, source: str, labels: str | None) -> pd.DataFrame:
        items = self._relabelled(items, labels)
        if (name := self.settings.sources[source].space) is None:
            return items
        space, mapped = self.space(name), items["label"].copy()
        for dataset, own in items.groupby("dataset")["label"]:
            self.check_mapped(space, own.unique(), dataset)
            names = {label: space.translate(label, dataset) or "" for label in own.unique()}
            mapped[own.index] = own.map(names)
        return items.assign(label=mapped)

    def _relabelled(self, items: pd.DataFrame, name: str | None) -> pd.DataFrame:
        if name is None:
            return items
        rule, where = self.settings.label_sources[name], self.where("label_sources", name)
        labels = items["label"].copy()
        for dataset, own in items.groupby("dataset"):
            raters = self.manifests[dataset].raters
            if not raters:
                raise InputError(f"{where}: {dataset} has no raters\n  List them in its `raters`.")
            for rater in set(rule.raters) - set(raters):
                raise InputError(
                    f"{where}: {dataset} has no rater '{rater}'\n  {suggest(rater, raters)}"
                )
            try:
                labels[own.index] = agreed_labels(own[list(raters)], rule)
            except InputError as error:
                raise InputError(f"{where}: {error}") from None
        return items.assign(label=labels)
