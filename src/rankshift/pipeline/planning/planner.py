"""Turning settings and manifests into cells, each with its fingerprint and its targets."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from rankshift.analysis.tasks.yes_no.thresholds import VALIDATION
from rankshift.columns.marks import findings_of
from rankshift.config.params import Params
from rankshift.datasets.manifest import Manifest
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import Faults, InputError, suggest
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import FoldData, Items, TargetPart
from rankshift.pipeline.planning.checks import PlanChecks
from rankshift.pipeline.planning.image_networks import (
    image_network,
    legacy_network,
    network_inputs,
    network_key,
    study_file,
)
from rankshift.pipeline.planning.selection import Selector
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace
from rankshift.training.fit.job import Backbone, ImageNetwork

MAX_CELLS = 10_000

T = TypeVar("T")
C = TypeVar("C", bound=Cell)


class Kind(Cell):
    """A kind of model is a class of cells that also says how they are planned. See `kinds/`."""

    @classmethod
    @abstractmethod
    def plan(cls, name: str, planner: Planner) -> Sequence[Kind]:
        """The cells of the model `name`. Every stage calls this, so it must not import torch."""

    @classmethod
    def check(cls, name: str, planner: Planner) -> None:
        """The costly checks, once before any training. Raises InputError."""

    @abstractmethod
    def final(self, planner: Planner) -> tuple[Cell, list[str]]:
        """The model as `finalize` ships it, without parts, and sentences on how it is made."""


def chosen_folds(params: Params, model: str, available: list[str]) -> list[str]:
    settings = params.settings
    model_folds = settings.ranked[model].folds
    for fold in model_folds or settings.folds:
        if fold not in available:
            key = (settings.block_of(model), model, "folds") if model_folds else ("folds",)
            raise InputError(
                f"{params.document.where(*key)}: the source {settings.source_of(model)} has no "
                f"fold '{fold}'\n  {suggest(fold, available)}"
            )
    return [fold for fold in available if fold in (model_folds or settings.folds or available)]


class Planner:
    """Plans each model by its kind, and offers the kinds what they have in common.

    It adds errors to `faults`, and leaves out what depends on them, so that the rest is checked.
    """

    def __init__(
        self,
        workspace: Workspace,
        params: Params,
        manifests: Mapping[str, Manifest],
        faults: Faults,
        kinds: Mapping[str, type[Kind]],
    ) -> None:
        self.workspace, self.params, self.settings = workspace, params, params.settings
        self.store, self.faults, self._kinds = CellStore(workspace), faults, kinds
        self.selector = Selector(params, manifests)
        self.check = PlanChecks(params, self.selector, faults)
        self.spaces: list[LabelSpace] = []
        self.targets: dict[str, list[TargetPart]] = {}
        self.cells: dict[str, Sequence[Kind]] = {}  # none for a model with a fault
        self._used: set[Items] = set()
        self._legacy: dict[str, Backbone] = {}
        self._planning: list[str] = []
        self._results: dict[Hashable, Any] = {}

    def resolve(self) -> None:
        for name in self.settings.space_names:
            with self.faults.collect():
                self.spaces.append(self.selector.space(name))
        manifests = self.selector.manifests
        for name, target in self.settings.targets.items():
            if self._has_data(target.source) if target.source else target.dataset in manifests:
                with self.faults.collect():
                    self._add_target(name)
        for name in self.settings.ranked:
            self.cells_of(name)
        self.check.files_are_readable(self._used)
        self.check.subgroups_exist(self.targets)
        self.check.every_target_has_a_model(self.targets, self.cells)

    def check_models(self) -> None:
        for name in self.settings.ranked:
            with self.faults.collect():
                self._kinds[self.settings.kind_of(name)].check(name, self)

    def study(self) -> PlannedStudy:
        manifests = self.selector.manifests
        cells = tuple(cell for name in self.settings.ranked for cell in self.cells[name])
        warnings = [text for manifest in manifests.values() for text in manifest.warnings]
        warnings += self.selector.warnings + self.check.warnings
        folds = {c.data.source: len(self.selector.folds(c.data.source)) for c in cells if c.data}
        planned = self.settings, manifests, tuple(self.spaces), cells
        study = PlannedStudy(*planned, (), self.params.tuned, folds)
        return replace(study, warnings=tuple(dict.fromkeys([*warnings, *study.unaudited])))

    def cells_of(self, name: str) -> Sequence[Kind]:
        """Plans the model if need be."""
        if name in self._planning:
            cycle = " -> ".join([*self._planning[self._planning.index(name) :], name])
            raise InputError(
                f"{self.where(name, 'ensemble')}: a cycle of ensembles, {cycle}\n"
                "  Remove one of these members."
            )
        if name not in self.cells:
            cells: Sequence[Kind] = ()
            self._planning.append(name)
            with self.faults.collect():
                kind = self._kinds[self.settings.kind_of(name)]
                cells = self._as_stored(name, kind.plan(name, self))
            self.cells[self._planning.pop()] = cells
            if cells and cells[0].data:
                self.check.targets_are_scored(name, cells, self.targets)
        return self.cells[name]

    def where(self, name: str, *keys: str) -> str:
        return self.params.document.where(self.settings.block_of(name), name, *keys)

    @contextmanager
    def at(self, *keys: str) -> Iterator[None]:
        """Puts this place in params.yaml before each fault of the block."""
        try:
            yield
        except InputError as error:
            where = self.params.document.where(*keys)
            raise InputError(*(f"{where}: {fault}" for fault in error.faults)) from None

    def once(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Remembers the result, or the error, for the many cells that ask the same."""
        if (key := (function, arguments)) not in self._results:
            try:
                self._results[key] = function(*arguments)
            except InputError as error:
                self._results[key] = error
        if isinstance(result := self._results[key], InputError):
            raise result
        return result

    def folds_of(self, name: str) -> Iterator[tuple[FoldData, list[int]]]:
        """Each fold that a model trains on, with its seeds."""
        model, source = self.settings.ranked[name], self.settings.source_of(name)
        if not self._has_data(source):
            return
        folds = chosen_folds(self.params, name, self.selector.folds(source))
        seeds = [*(model.seeds or self.settings.seeds), *model.repeats]
        if sum(map(len, self.cells.values())) + len(folds) * len(seeds) > MAX_CELLS:
            raise InputError(f"params.yaml: over {MAX_CELLS:,} cells\n  Split the study up.")
        for fold in folds:
            data = self.selector.fold_data(source, fold, model.labels)
            self._used |= {data.train, data.validation}
            self.check.labels_are_mapped(self.spaces, data.source_classes, data.vocabulary)
            yield data, seeds

    def whole_source(self, name: str) -> FoldData:
        """All that the model's source has to train on."""
        source, labels = self.settings.source_of(name), self.settings.ranked[name].labels
        data = self.selector.fold_data(source, None, labels)
        self.check.files_are_readable([data.train])
        return data

    def fold_fields(
        self, name: str, data: FoldData, seed: int, params: Mapping[str, object]
    ) -> dict[str, Any]:
        """The fields of `Cell` that follow from a fold and a seed."""
        model = self.settings.ranked[name]
        return {
            "model": name,
            "name": f"fold-{data.fold}_seed-{seed}",
            "params": {"labels": model.labels or "default", **params},
            "classes": data.source_classes,
            "vocabulary": data.vocabulary,
            "seen": ((data.title, data.train),),
            "source": data.source,
            "fold": data.fold,
            "seed": seed,
            "repeat": seed in model.repeats,
            "data": data,
        }

    def trained_on(self, name: str) -> tuple[tuple[str, Items], ...] | None:
        """`Cell.seen` of a model that was trained elsewhere. None if a dataset has a fault."""
        datasets = self.settings.models[name].trained_on
        if not set(datasets) <= self.selector.manifests.keys():
            return None
        return tuple((f"{d} (training)", self.once(self.selector.dataset, d)) for d in datasets)

    def network_of(self, name: str) -> ImageNetwork:
        model = self.settings.models[name]
        if model.weights:
            with self.at("models", name, "weights"):
                study_file(model.weights, self.workspace)
        with self.at("models", name, network_key(model)):
            return self._legacy.get(name) or self.once(image_network, model, self.store)

    def is_fitted(self, name: str) -> bool:
        """Such a model needs no checks that import torch, which costs seconds."""
        cells = self.cells[name]
        return bool(cells) and all(self.store.record(cell.fingerprint) for cell in cells)

    def check_network(self, name: str) -> None:
        from rankshift.training.backbones.building import check_backbone

        network, cells = self.network_of(name), self.cells.get(name)
        with self.at("models", name, network_key(self.settings.models[name])):
            self.once(check_backbone, network, len(cells[0].classes) if cells else 2)

    def with_parts(self, cell: C, targets: Collection[str] | None = None) -> C:
        """A cell is scored on its fold's held-out items, and on whatever it has never seen."""
        chosen = []
        for target, parts in self.targets.items():
            if targets is not None and target not in targets:
                continue
            unseen = [
                part
                for part in parts
                if all(part.items.file_set.isdisjoint(items.file_set) for _, items in cell.seen)
            ]
            held_out = [
                part
                for part in parts
                if cell.data
                and part.name == cell.fold
                and part.items.file_set <= cell.data.held_out.file_set
            ]
            if cell.data is None and len(unseen) < len(parts):
                self.check.warnings.append(
                    f"{cell.model} is not scored on {target}, which holds items of its `trained_on`"
                )
                continue
            chosen += held_out or unseen
        if cell.data is None and not chosen and len(self.targets) == len(self.settings.targets):
            raise InputError(
                f"{self.where(cell.model, 'trained_on')}: it was trained on items of each of its "
                "targets\n  Add a target of other items."
            )
        if cell.classes:
            self.check.targets_are_scorable(cell.source or cell.model, cell.classes, chosen)
        validation = None
        if self.settings.analysis.needs_validation and cell.data and len(cell.data.validation):
            validation = TargetPart(VALIDATION, "", cell.data.validation)
        return replace(cell, parts=tuple(chosen), validation=validation)

    def _as_stored(self, name: str, cells: Sequence[Kind]) -> Sequence[Kind]:
        """If an earlier release trained a cell of a hub model, the others are like it."""
        if not cells or self.settings.kind_of(name) not in ("fine-tuned", "probe"):
            return cells
        if (network := legacy_network(self.network_of(name), self.settings.models[name])) is None:
            return cells
        inputs = {"network": network_inputs(network, self.store)}
        changes: Any = {"network": network}
        legacy = [
            replace(cell, fingerprint_inputs={**cell.fingerprint_inputs, **inputs}, **changes)
            for cell in cells
        ]
        folders = (self.store.cells_dir, self.store.unfinished_dir)
        if not any((folder / cell.fingerprint).exists() for folder in folders for cell in legacy):
            return cells
        self._legacy[name] = network
        self.check.warnings.append(
            f"{name} is scored as an earlier release trained it: with its processor's centre crop, "
            "if that has one, and as a probe of CLIP or SigLIP without the pooled embedding. To "
            "train it again as a new study would, give it `whole_frame: true`."
        )
        return legacy

    def _has_data(self, name: str) -> bool:
        source = self.settings.sources[name]
        if source.split_like and not self._has_data(source.split_like):
            return False
        return all(dataset in self.selector.manifests for dataset in source.dataset)

    def _add_target(self, name: str) -> None:
        self.targets[name] = self.selector.parts(name)
        for part in self.targets[name]:
            self._used.add(part.items)
            for dataset, labels in part.items.frame.groupby("dataset")["label"]:
                names = findings_of(self.selector.manifests[dataset].frame) or labels.unique()
                self.check.labels_are_mapped(self.spaces, () if part.unlabelled else names, dataset)
