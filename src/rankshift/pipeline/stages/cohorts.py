"""Every step by which a study takes its datasets' items to their roles."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Self

import pandas as pd

from rankshift.analysis.cohorts.cohort import Cohort, History, Loss, Role, groups_of
from rankshift.analysis.evidence import Evidence, Target
from rankshift.config.data import LabelSource, Selection
from rankshift.config.documents import Document
from rankshift.config.params import Params
from rankshift.datasets.dropped import Step
from rankshift.datasets.folds import LEFT_OUT
from rankshift.datasets.label_sources import agreed_labels
from rankshift.datasets.manifest import Manifest
from rankshift.datasets.splits import filter_items
from rankshift.pipeline.items import FoldData
from rankshift.pipeline.local_labels import LocalLabels
from rankshift.pipeline.planning.selection import Selector
from rankshift.pipeline.scoring import TRUTH_COLUMNS
from rankshift.pipeline.study import PlannedStudy


def with_cohorts(
    study: PlannedStudy, evidence: Evidence, unlabelled: Evidence, failed: Iterable[str] = ()
) -> Evidence:
    """With each target's whole history, and the items of every other role."""
    tracer = _Tracer(study, set(failed))
    cohorts = list(tracer.of_sources())
    for target in unlabelled.targets:
        items = pd.concat(target.parts.values())
        title, history = target.title or target.name, tracer.history_of(target)
        cohorts.append(Cohort(Role.UNLABELLED, target.name, title, items, history))
    cohorts += tracer.of_adapting()
    targets = [replace(t, history=tracer.history_of(t)) for t in evidence.targets]
    return replace(evidence, targets=targets, cohorts=cohorts)


class _Sieve:
    """The items that remain of some datasets, and those that have left."""

    def __init__(self, items: pd.DataFrame, losses: Sequence[Loss]) -> None:
        self.items, self.losses = items, losses

    def keeping(self, names: Iterable[str], step: Step, detail: str = "") -> Self:
        kept = self.items["item"].isin(names)
        loss = Loss.of(step, self.items[~kept], detail)
        return type(self)(self.items[kept], [*self.losses, loss])

    def filtered(self, selection: Selection, pool: pd.DataFrame) -> Self:
        """Only the columns are named, as their values may be patients."""
        for column, values in selection.where.items():
            meeting = filter_items(pool, {column: values}, "")
            self = self.keeping(meeting["item"], Step.FILTER, column)
        return self

    @property
    def history(self) -> History:
        return History(self.losses, is_whole=True, parts_overlap=True)


def _names(tables: Iterable[pd.DataFrame]) -> pd.Series:
    return pd.concat([table["item"] for table in tables])


def _labelled(items: pd.DataFrame) -> pd.Series:
    return items["item"][items["label"] != ""]


def _is_labelled_by_raters(manifest: Manifest) -> bool:
    """As a dataset is that has raters and no column of labels."""
    if not manifest.raters:
        return False
    agreed = agreed_labels(manifest.frame[list(manifest.raters)], LabelSource())
    return bool((agreed == manifest.frame["label"]).all())


class _Tracer:
    def __init__(self, study: PlannedStudy, failed: set[str]) -> None:
        self.study, self.settings = study, study.settings
        self.cells = [cell for cell in study.cells if cell.model not in failed]
        params = Params(study.settings, Document("params.yaml", {}, {}), {})
        self.selector = Selector(params, study.manifests)

    def history_of(self, target: Target) -> History:
        """Leaks are the only loss that the registry knows and the plan doesn't."""
        leaks = [loss for loss in target.history.losses if loss.step == Step.LEAKED]
        return self._with_a_role(target.name, list(target.parts)).history.then(*leaks)

    def of_sources(self) -> Iterator[Cohort]:
        """For each source and label source: all folds together, and then each of several."""
        used: dict[tuple[str, str | None], dict[str, FoldData]] = {}
        for cell in self.cells:
            if cell.data:
                key = cell.data.source, self.settings.ranked[cell.model].labels
                used.setdefault(key, {})[cell.fold] = cell.data
        for (source, labels), by_fold in used.items():
            folds = [by_fold[name] for name in self.selector.folds(source) if name in by_fold]
            for role in (Role.TRAINING, Role.VALIDATION):
                if role is Role.TRAINING or any(len(fold.validation) for fold in folds):
                    yield self._developing(role, labels, folds)
                    for fold in folds if len(folds) > 1 else ():
                        yield replace(self._developing(role, labels, [fold]), fold=self._name(fold))

    def _name(self, fold: FoldData) -> str:
        """A fold that leaves out one patient may be named after them, so it gets its number."""
        is_of_one = len(groups_of(fold.held_out.frame)) == 1 and fold.fold.startswith(LEFT_OUT)
        return str(self.selector.folds(fold.source).index(fold.fold)) if is_of_one else fold.fold

    def of_adapting(self) -> Iterator[Cohort]:
        """One per site, unless models took different items there."""
        models: dict[tuple[str, str, str], dict[str, LocalLabels]] = {}
        for cell in self.cells:
            if site := cell.adapted_to:
                key = site.target, site.items.named_key, site.labelled.named_key
                models.setdefault(key, {})[cell.model] = site
        for (target, *_), sites in models.items():
            model, site = next(iter(sites.items()))
            cohort = self._adapting(site)
            if sum(key[0] == target for key in models) > 1:
                title = f"{cohort.title}, for {', '.join(sites)}"
                cohort = replace(cohort, name=f"{target}/{model}", title=title)
            yield cohort

    def _listed(self, datasets: Sequence[str], selection: Selection) -> _Sieve:
        pool = self.selector.pool(datasets)
        dropped = (entry for name in datasets for entry in self.study.manifests[name].dropped)
        return _Sieve(pool, list(map(Loss.before_the_manifest, dropped))).filtered(selection, pool)

    def _of_source(self, name: str) -> _Sieve:
        source = self.settings.sources[name]
        in_a_fold = self.selector.source_items(name).frame["item"]
        return self._listed(source.dataset, source).keeping(in_a_fold, Step.NO_SPLIT)

    def _subsets(self, source: str, folds: Iterable[str]) -> Mapping[str, pd.DataFrame]:
        """The items that any of these folds has in each subset."""
        split = self.selector.split(source)
        rows = [vars(split.folds[fold]) for fold in folds]
        return {
            subset: pd.concat([split.items.loc[of_fold[subset]] for of_fold in rows])
            for subset in rows[0]
        }

    def _developing(self, role: Role, labels: str | None, folds: Sequence[FoldData]) -> Cohort:
        name, is_training = folds[0].source, role is Role.TRAINING
        source, subsets = self.settings.sources[name], self._subsets(name, (f.fold for f in folds))
        own = subsets["train" if is_training else "validation"]
        sieve = (
            self._of_source(name)
            .keeping(_names(subsets.values()), Step.NO_SPLIT)
            .keeping(_names([subsets["train"], subsets["validation"]]), Step.HELD_OUT)
            .keeping(own["item"], Step.VALIDATION if is_training else Step.TRAINING)
        )
        sieve = self._with_labels(sieve, labels)
        if source.space and len(sieve.items):
            mapped = self.selector.for_training(sieve.items, name, labels)
            step = Step.NO_MARK if self.settings.has_findings else Step.OUTSIDE_SPACE
            sieve = sieve.keeping(_labelled(mapped), step, source.space)
        used = pd.concat([(f.train if is_training else f.validation).frame for f in folds])
        sieve = sieve.keeping(used["item"], Step.CAP, str(source.cap))
        title = source.title or name
        if labels:
            name = f"{name}/{labels}"
            title += f", {self.settings.label_sources[labels].title or labels}"
        items = used.drop_duplicates("item")
        return Cohort(role, name, title, items, sieve.history, vocabulary=folds[0].vocabulary)

    def _with_labels(self, sieve: _Sieve, labels: str | None) -> _Sieve:
        items = self.selector.relabelled(sieve.items, labels)
        manifests = (self.study.manifests[name] for name in items["dataset"].unique())
        by_raters = labels or all(map(_is_labelled_by_raters, manifests))
        step = Step.NO_AGREEMENT if by_raters else Step.NO_LABEL
        return sieve.keeping(_labelled(items), step, labels or "")

    def _with_a_role(self, name: str, folds: Sequence[str]) -> _Sieve:
        """The items of these parts of a target. Unless it is unlabelled, they have a label."""
        target = self.settings.targets[name]
        if target.source is None:
            assert target.dataset is not None
            sieve = self._listed([target.dataset], target)
        else:
            sieve = self._of_source(target.source)
            sieve = sieve.filtered(target, self.selector.split(target.source).items)
            held_out = self._subsets(target.source, folds)["test"]
            sieve = sieve.keeping(held_out["item"], Step.NOT_HELD_OUT)
        if target.unlabelled:
            return sieve
        parts = (p for p in self.study.parts if p.target == name and p.name in folds)
        predicted = _names(part.items.frame for part in parts)
        return self._with_labels(sieve, target.labels).keeping(predicted, Step.CAP, str(target.cap))

    def _adapting(self, site: LocalLabels) -> Cohort:
        target = self.settings.targets[site.target]
        sieve = self._with_a_role(site.target, [part.name for part in site.parts])
        sieve = sieve.keeping(site.items.frame["item"], Step.IN_FINAL)
        items = site.labelled.frame if site.count else site.items.frame
        if target.unlabelled:
            sieve, items = sieve.keeping(items["item"], Step.NO_ANSWER), _bare(items, site)
        else:
            step = Step.NO_MARK if site.of_findings else Step.OUTSIDE_SPACE
            sieve = sieve.keeping(items["item"], step)
        title = target.title or site.target
        return Cohort(Role.ADAPTING, site.target, title, items, sieve.history)


def _bare(items: pd.DataFrame, site: LocalLabels) -> pd.DataFrame:
    """No other column of an unlabelled target is read, as it may hold its labels."""
    return items[[*TRUTH_COLUMNS, *(site.labelled.mark_columns if site.count else ())]]
