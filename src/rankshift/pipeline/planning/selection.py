"""From manifests to the items of each source's folds and of each target."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress

import numpy as np
import pandas as pd

from rankshift.columns.marks import findings_of, marks_of
from rankshift.config.params import Params
from rankshift.datasets.dataset_marks import marked_items, without_marks
from rankshift.datasets.finding_spaces import marks_in_space
from rankshift.datasets.folds import FoldRows, make_folds, mirror_folds
from rankshift.datasets.label_sources import agreed_labels
from rankshift.datasets.manifest import Manifest
from rankshift.datasets.spaces import LabelSpace, build_space, load_space
from rankshift.datasets.splits import cap_per_class, filter_items, split_groups
from rankshift.errors import InputError, comma_list, suggest
from rankshift.pipeline.items import FoldData, Items, TargetPart, short_hash
from rankshift.pipeline.timelines import whole_videos


def pool_key(pool: pd.DataFrame) -> str:
    """A hash of the groups of a fold's training items, to tie tuned values to that split."""
    return short_hash(sorted(split_groups(pool).unique()))


@dataclass(frozen=True)
class _SourceFolds:
    items: pd.DataFrame
    folds: dict[str, FoldRows]


class Selector:
    """Selects items. Each source is split once, however many cells use it."""

    def __init__(self, params: Params, manifests: Mapping[str, Manifest]) -> None:
        self.settings = params.settings
        self.where = params.document.where
        self.manifests = manifests
        self.roots = {name: manifest.root.resolve() for name, manifest in manifests.items()}
        self.warnings: list[str] = []
        self.split, self.fold_data = cache(self._split_source), cache(self._build_fold_data)

    def space(self, name: str) -> LabelSpace:
        declared = self.settings.label_spaces.get(name)
        if declared is None:
            return load_space(name)
        return build_space(name, declared, self.where("label_spaces", name))

    def folds(self, source: str) -> list[str]:
        return list(self.split(source).folds)

    def training_pool(self, source: str, fold: str, labels: str | None) -> pd.DataFrame:
        """The labelled training items of a fold, before any cap."""
        split = self.split(source)
        items = self.for_training(split.items.loc[split.folds[fold].train], source, labels)
        return items[items["label"] != ""]

    def dataset(self, name: str) -> Items:
        return Items(self.pool([name]), self.roots)

    def source_items(self, source: str) -> Items:
        """All that any fold trains on, validates on or holds out."""
        split = self.split(source)
        rows = [rows for fold in split.folds.values() for rows in vars(fold).values()]
        return Items(split.items[split.items.index.isin(np.concatenate(rows))], self.roots)

    def labelled_by_content(self, items: pd.DataFrame) -> Items:
        """The labelled items, sorted by hash and label, so that renaming files changes no cell."""
        return Items(items[items["label"] != ""].sort_values(["hash", "label"]), self.roots)

    def parts(self, name: str) -> list[TargetPart]:
        target, where = self.settings.targets[name], self.where("targets", name)
        if target.source is None:
            assert target.dataset is not None
            pool, rows = self.pool([target.dataset]), None
        else:
            split = self.split(target.source)
            pool, rows = split.items, {k: fold.test for k, fold in split.folds.items()}
        if target.unlabelled:
            pool = without_marks(pool).assign(label="")
        chosen = filter_items(pool, target.where, self.where("targets", name, "where"))
        if target.unlabelled:
            if chosen.empty:
                raise InputError(f"{where}: it has no item\n  Check its `where`.")
            return [TargetPart(name, "", Items(chosen, self.roots), unlabelled=True)]
        chosen = self.relabelled(chosen, target.labels)
        parts = []
        for fold, held_out in (rows or {"": chosen.index}).items():
            items = uncapped = chosen[chosen.index.isin(held_out)]
            if target.cap:
                items = cap_per_class(items[items["label"] != ""], target.cap, target.seed)
            if not (items["label"] != "").any():
                what = f"fold {fold} of {target.source} holds out" if fold else "it has"
                raise InputError(
                    f"{where}: {what} no labelled item\n  Check its `where`, `labels` and split. "
                    "For a site without labels, set `unlabelled: true`."
                )
            dropped = uncapped.drop(items.index)[["label", "dataset", "group"]]
            sizes = dropped.groupby(["label", "dataset"], as_index=False).size()
            grouped = dropped[dropped["group"] != ""].drop_duplicates()
            capped, groups = (tuple(t.itertuples(index=False, name=None)) for t in (sizes, grouped))
            parts.append(
                TargetPart(name, fold, Items(items, self.roots), capped, capped_groups=groups)
            )
        return self._with_segments(parts)

    def _with_segments(self, parts: list[TargetPart]) -> list[TargetPart]:
        """Where all parts hold whole videos, which are then also scored by events."""
        segments = [whole_videos(part.items.frame, self.manifests) for part in parts]
        if all(segments):
            return [replace(p, segments=own) for p, own in zip(parts, segments, strict=True)]
        datasets = {name for part in parts for name in part.items.frame["dataset"].unique()}
        if any(self.manifests[name].segments for name in datasets):
            self.warnings.append(
                f"{parts[0].target} is scored by frames only. Events need whole videos, with no "
                "`cap`, and no `where` that picks among a video's frames"
            )
        return parts

    def check_mapped(
        self, space: LabelSpace, labels: Iterable[str], dataset: str | None, model: str = ""
    ) -> None:
        if unknown := space.undeclared(set(labels) - {""}, dataset):
            declared = space.name in self.settings.label_spaces
            raise InputError(
                *(
                    f"{self.where('label_spaces', space.name) if declared else 'params.yaml'}: "
                    f"the label '{label}' of {model or dataset or 'a source'} is neither mapped "
                    f"nor ignored in {space.name}\n  List it under a class or under `ignore`"
                    + ("." if declared else ", in a label space of your own.")
                    for label in unknown
                )
            )

    def pool(self, datasets: Iterable[str]) -> pd.DataFrame:
        frames = [self.manifests[name].frame.assign(dataset=name) for name in datasets]
        if len(frames) == 1:
            return frames[0].reset_index(drop=True)
        pool = pd.concat(frames, ignore_index=True)
        # A finding stays unscored in a dataset that lacks it.
        pool = pool.fillna(dict.fromkeys(without_marks(pool).columns, ""))
        return pool.assign(item=pool["dataset"] + "/" + pool["item"])

    def _split_source(self, name: str) -> _SourceFolds:
        source, where = self.settings.sources[name], self.where("sources", name)
        items = filter_items(self.pool(source.dataset), source.where, f"{where}.where")
        if items.empty:
            raise InputError(f"{where}: no item meets all of `where`\n  Loosen the filter.")
        if source.split_like:
            other = self.split(source.split_like)
            folds = mirror_folds(items, other.items, other.folds, where)
        else:
            official = {dataset: self.manifests[dataset].folds for dataset in source.dataset}
            raters = self.manifests[source.dataset[0]].raters
            stratified = self.for_training(items, name, None)
            folds, warnings = make_folds(stratified, source, official, raters, where)
            self.warnings += [f"{where}: {warning}" for warning in warnings]
        return _SourceFolds(items, folds)

    def _build_fold_data(self, name: str, fold: str | None, labels: str | None) -> FoldData:
        """Without a `fold`, all of the source trains."""
        source, split = self.settings.sources[name], self.split(name)
        if is_whole_source := fold is None:
            fold, everything = "all", self.source_items(name).frame.index
            rows = FoldRows(everything, everything[:0], everything[:0])
        else:
            rows = split.folds[fold]
        assert fold is not None
        items = self.for_training(split.items, name, labels)
        pool = items.loc[rows.train]
        train = self.labelled_by_content(cap_per_class(pool, source.cap, source.seed))
        if train.findings:
            self._check_trainable(train, name, fold)
        elif len(train.labels) < 2:
            raise InputError(
                f"{self.where('sources', name)}: fold {fold} has {len(train)} training items of "
                f"{len(train.labels)} classes, and needs two classes or more\n"
                "  Check its `where`, `folds` and labels."
            )
        if not labels and not source.space and (blank := int((pool["label"] == "").sum())):
            self.warnings.append(
                f"{name}, fold {fold}: {blank:,} items without a label don't train"
            )
        return FoldData(
            source=name,
            fold=fold,
            train=train,
            validation=self.labelled_by_content(items.loc[rows.validation]),
            held_out=Items(items.loc[rows.test], self.roots),
            source_classes=Items(items, self.roots).labels,
            vocabulary=None if source.space else source.dataset[0],
            is_whole_source=is_whole_source,
        )

    def _check_trainable(self, train: Items, source: str, fold: str) -> None:
        marks = marks_of(train.frame)
        present, absent = ((marks == mark).any(axis=0) for mark in (1, 0))
        if not (present & absent).any():
            raise InputError(
                f"{self.where('sources', source)}: among the {len(train)} training items of fold "
                f"{fold}, no finding is both present and absent\n"
                "  Check its `where` and `folds`, and the dataset's `blank`."
            )
        for has_none, how in ((~present, "has"), (present & ~absent, "is marked as free of")):
            if names := list(compress(train.findings, has_none)):
                self.warnings.append(
                    f"{source}, fold {fold}: no training item {how} {comma_list(names)}, so that "
                    "can't be learned"
                )

    def for_training(self, items: pd.DataFrame, source: str, labels: str | None) -> pd.DataFrame:
        items = self.relabelled(items, labels)
        if (name := self.settings.sources[source].space) is None:
            return items
        space, mapped = self.space(name), items["label"].copy()
        if findings_of(items):
            for dataset in items["dataset"].unique():
                self.check_mapped(space, findings_of(self.manifests[dataset].frame), dataset)
            marks = marks_in_space(items, space.classes, space)
            return marked_items(items, pd.DataFrame(marks, items.index, space.classes))
        for dataset, column in items.groupby("dataset")["label"]:
            self.check_mapped(space, column.unique(), dataset)
            names = {label: space.translate(label, dataset) or "" for label in column.unique()}
            mapped[column.index] = column.map(names)
        return items.assign(label=mapped)

    def relabelled(self, items: pd.DataFrame, name: str | None) -> pd.DataFrame:
        if name is None:
            return items
        rule, where = self.settings.label_sources[name], self.where("label_sources", name)
        labels = items["label"].copy()
        for dataset, rows in items.groupby("dataset"):
            raters = self.manifests[dataset].raters
            if not raters:
                raise InputError(f"{where}: {dataset} has no raters\n  List them in its `raters`.")
            for rater in set(rule.raters) - set(raters):
                raise InputError(
                    f"{where}: {dataset} has no rater '{rater}'\n  {suggest(rater, raters)}"
                )
            try:
                labels[rows.index] = agreed_labels(rows[list(raters)], rule)
            except InputError as error:
                raise InputError(f"{where}: {error}") from None
        return items.assign(label=labels)
