"""Fitting an adapted model: once to all labels, and once without each fold of patients."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from rankshift.analysis.adapting.adapter import Adapter, FindingsAdapter
from rankshift.analysis.adapting.cross_fitting import Answers, CrossFit, as_labels, cross_fit
from rankshift.analysis.adapting.findings_pooler import FindingsPooler
from rankshift.analysis.adapting.pooler import Pooler
from rankshift.columns.marks import marks_of
from rankshift.errors import StageError
from rankshift.pipeline.items import Items, TargetPart
from rankshift.pipeline.kinds.adapted.members import Members
from rankshift.pipeline.local_labels import LocalLabels, patients
from rankshift.pipeline.store import CellStore
from rankshift.stats.goals import Goal
from rankshift.stats.tallies import Floats, Ints
from rankshift.stats.yes_no import CLASSES
from rankshift.tools.audit.clusters import copy_clusters, joined
from rankshift.training.checkpoints.checkpoint import Card
from rankshift.training.fit.local_findings_head import FindingsHeadFitter
from rankshift.training.fit.local_head import Features, Head, HeadFitter

HEAD_FOLDS = 5  # fewer than a pool's, as each takes six regressions


@dataclass(frozen=True)
class Fit:
    """A new head, or else an adapter of the plain models, which may keep one as it is."""

    adapter: Adapter
    head: Head | None = None


@dataclass(frozen=True)
class Inputs:
    """What a fit takes of some items. Both are read only when they are needed."""

    probabilities: Callable[[str], Floats]  # of a model
    features: Callable[[], Features]

    def scores(self, fit: Fit, rows: Ints) -> Floats:
        """Shape (rows, classes). The top class is the decision, or each finding from 0.5 on."""
        if fit.head is not None:
            return fit.head.probabilities(self.features()[rows])
        members = [self.probabilities(model)[rows] for model in fit.adapter.models]
        return np.asarray(fit.adapter.tilted(fit.adapter.probabilities(members)))


@dataclass(frozen=True)
class Fitting:
    store: CellStore
    members: Members
    site: LocalLabels
    home: Items | None  # with labels in the adapted classes, if the head is fitted again
    goal: Goal

    def inputs(self, parts: Sequence[TargetPart], rows: Ints | slice = slice(None)) -> Inputs:
        """Of some `rows` of the parts, laid end to end."""

        def probabilities(model: str) -> Floats:
            by_part = [self.members.probabilities(self.store, model, part) for part in parts]
            return np.concatenate(by_part)[rows]

        def features() -> Features:
            return np.concatenate([self._embed(part.items) for part in parts])[rows]

        return Inputs(lru_cache(None)(probabilities), lru_cache(features))

    def at_site(self) -> Inputs:
        return self.inputs(self.site.parts, self.site.rows)

    @cached_property
    def probe(self) -> Card:
        """The frozen network that a new head sits on."""
        from rankshift.training.fit.freezing import as_probe

        (base,) = self.members.networks
        return as_probe(self.store.checkpoint(base.fingerprint), self.store.backbones_dir)

    def served(self) -> Fit:
        """With all labels."""
        if self.site.count:
            return self._fitter()(self.site.answers)
        models, classes = tuple(self.members.cells), self.members.classes
        if self.home is not None:
            return Fit(self._plain, self._head_fitter(np.arange(0)).head(self.site.answers))
        if len(models) == 1:
            return Fit(self._plain)

        def even(names: tuple[str, ...]) -> Adapter:
            numbers = (1 / len(models),) * len(models), (0.0,) * len(names), (1.0,) * len(names)
            return Adapter(models, names, "all", *numbers, metric=self.goal.metric)

        if self.members.of_findings:
            return Fit(
                FindingsAdapter.of(classes, [even(CLASSES)] * len(classes), self.goal.metric)
            )
        return Fit(even(classes))

    @property
    def _plain(self) -> Adapter:
        model, classes = next(iter(self.members.cells)), self.members.classes
        if self.members.of_findings:
            return FindingsAdapter.plain(model, classes, self.goal.metric)
        return Adapter((model,), classes, metric=self.goal.metric)

    @cached_property
    def left_out(self) -> CrossFit[Fit]:
        """Each of these fits also chooses its method without the patients that it leaves out."""
        fit, answers = self._fitter(), self.site.answers
        if self.home is None:
            return cross_fit(fit, answers, self._units)
        return cross_fit(fit, answers, self._units, HEAD_FOLDS)

    @property
    def _units(self) -> Ints:
        units = _inseparable(self.site, self.store.workspace.cache)
        if len(np.unique(units[self.site.answers.rows])) < 2:
            raise StageError(
                f"the labelled items of {self.site.target} are all near duplicates of each other, "
                "so no gain could be judged\n  Label items of other patients too."
            )
        return units

    def _fitter(self) -> Callable[[Answers], Fit]:
        models, classes = tuple(self.members.cells), self.members.classes
        if self.home is not None:
            heads, plain = self._head_fitter(self._units), self._plain
            return lambda given: Fit(replace(plain, labels=len(given.rows)), heads.fit(given))
        inputs = self.at_site()

        def read(rows: Ints) -> Floats:
            return np.stack([inputs.probabilities(model)[rows] for model in models])

        kind = FindingsPooler if self.members.of_findings else Pooler
        pooler = kind.of(models, classes, read, self._units, self.site.answers.rows, self.goal)
        return lambda given: Fit(pooler.fit(given))

    def _head_fitter(self, units: Ints) -> HeadFitter | FindingsHeadFitter:
        assert self.home is not None
        inputs, (model,) = self.at_site(), self.members.cells
        site = inputs.features(), inputs.probabilities(model), units
        if self.members.of_findings:
            marks = as_labels(marks_of(self.home.frame, self.members.classes))
            return FindingsHeadFitter.of(self._embed(self.home), marks, *site, self.goal)
        labels = np.array([self.members.classes.index(c) for c in self.home.frame["label"]])
        return HeadFitter.of(self._embed(self.home), labels, *site, self.goal)

    def _embed(self, items: Items) -> Features:
        from rankshift.training.fit.freezing import embed

        return embed(self.probe, items.media, self.store.workspace.cache, self.store.backbones_dir)


@lru_cache(1)  # for a model's folds and seeds
def _inseparable(site: LocalLabels, cache: Path) -> Ints:
    """A number for each item, shared by a patient's items and by copies of one image. Near
    duplicates are sought only if a labelled item names no patient."""
    hashes, media = site.items.columns("hash", "media")
    images: Mapping[str, str] = {
        key: file
        for key, file, kind in zip(hashes, site.items.files, media, strict=True)
        if kind == "image"
    }
    clusters = copy_clusters(hashes, images if site.names_no_patients else {}, cache)
    groups = patients(site.items, site.cohorts).factorize()[0]
    named = np.flatnonzero(groups >= 0)
    first = np.unique(groups[named], return_index=True)[1]
    return joined(clusters, named, named[first][groups[named]])
