"""Turning settings and manifests into cells, each with its fingerprint and its targets."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rankshift.config.params import Params
from rankshift.config.study import HeadSettings, ModelSettings
from rankshift.datasets.manifest import Manifest
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import Faults, InputError, suggest
from rankshift.pipeline.planning.checks import PlanChecks
from rankshift.pipeline.planning.selection import Selector
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import Cell, Items, Study, TargetPart
from rankshift.pipeline.workspace import Workspace
from rankshift.training.job import TRAINING_VERSION, Backbone

MAX_CELLS = 10_000


def backbone_of(model: ModelSettings, workspace: Workspace) -> Backbone:
    weights = workspace.base_of(model.weights) / model.weights if model.weights else None
    return Backbone(model.backbone, model.pretrained, weights, model.size)


def resolve(
    workspace: Workspace, params: Params, manifests: Mapping[str, Manifest], faults: Faults
) -> Study:
    """Adds errors to `faults`, and leaves out what depends on them, so that the rest is checked."""
    settings = params.settings
    planner = _Planner(workspace, params, Selector(params, manifests), faults)
    for name in settings.space_names:
        with faults.collect():
            planner.spaces.append(planner.selector.space(name))
    for name, target in settings.targets.items():
        if planner.has_data(target.source) if target.source else target.dataset in manifests:
            with faults.collect():
                planner.add_target(name)
    for name in settings.ranked:
        if planner.has_data(settings.source_of(name)):
            with faults.collect():
                planner.add_model(name)
    planner.check.files_are_readable(planner.used)
    planner.check.subgroups_exist(planner.targets)
    warnings = [text for manifest in manifests.values() for text in manifest.warnings]
    warnings += planner.selector.warnings + planner.check.warnings
    cells = tuple(cell for cells in planner.cells.values() for cell in cells)
    return Study(settings, manifests, tuple(planner.spaces), cells, tuple(dict.fromkeys(warnings)))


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


class _Planner:
    def __init__(
        self, workspace: Workspace, params: Params, selector: Selector, faults: Faults
    ) -> None:
        self.workspace, self.params, self.settings = workspace, params, params.settings
        self.selector, self.check = selector, PlanChecks(params, selector, faults)
        self.spaces: list[LabelSpace] = []
        self.targets: dict[str, list[TargetPart]] = {}
        self.cells: dict[str, list[Cell]] = {}
        self.used: set[Items] = set()

    def has_data(self, name: str) -> bool:
        source = self.settings.sources[name]
        if source.split_like and not self.has_data(source.split_like):
            return False
        return all(dataset in self.selector.manifests for dataset in source.dataset)

    def add_target(self, name: str) -> None:
        self.targets[name] = self.selector.parts(name)
        for part in self.targets[name]:
            self.used.add(part.items)
            for dataset, labels in part.items.frame.groupby("dataset")["label"]:
                self.check.labels_are_mapped(self.spaces, labels.unique(), dataset)

    def add_model(self, name: str) -> None:
        model, source = self.settings.ranked[name], self.settings.source_of(name)
        where = self.params.document.where(self.settings.block_of(name), name)
        folds = chosen_folds(self.params, name, self.selector.folds(source))
        seeds = [*(model.seeds or self.settings.seeds), *model.repeats]
        if sum(map(len, self.cells.values())) + len(folds) * len(seeds) > MAX_CELLS:
            raise InputError(f"params.yaml: over {MAX_CELLS:,} cells\n  Split the study up.")
        if isinstance(model, HeadSettings) and model.encoder not in self.cells:
            return  # The encoder's error is listed already.
        cells = []
        for fold in folds:
            data = self.selector.fold_data(source, fold, model.labels)
            self.used |= {data.train, data.validation}
            self.check.labels_are_mapped(self.spaces, data.source_classes, data.vocabulary)
            recipe = self.params.recipe(name, fold, self.workspace.root)
            if recipe.needs_validation and not len(data.validation):
                raise InputError(
                    f"{where}: `keep: best` and `patience` need validation items, and fold {fold} "
                    f"of {source} has none\n  Give the source a share, as in `validation: 0.2`."
                )
            self.check.tuned_on_same_groups(name, data, model.labels, self.workspace.root)
            for seed in seeds:
                base, network = self._network(model, fold, seed, where)
                inputs = {
                    "training version": TRAINING_VERSION,
                    "network": network,
                    # Without defaults, so that a key added in a later release retrains nothing.
                    "recipe": recipe.model_dump(exclude_defaults=True),
                    "seed": seed,
                    "training items": data.train.labelled_key,
                    "validation items": data.validation.labelled_key,
                }
                repeat = seed in model.repeats
                cell = Cell(name, seed, repeat, data, recipe, base, inputs, ())
                cells.append(replace(cell, parts=self._parts_for(cell)))
            self.check.targets_are_scorable(data, cells[-1].parts)
            if isinstance(model, HeadSettings):  # an image model takes a clip's central frame
                self.check.items_are_clips(where, data.train, *(p.items for p in cells[-1].parts))
        self.cells[name] = cells
        self.check.targets_are_scored(name, cells, self.targets)

    def _network(
        self, model: ModelSettings | HeadSettings, fold: str, seed: int, where: str
    ) -> tuple[Backbone | Cell, dict[str, Any]]:
        if isinstance(model, ModelSettings):
            backbone = backbone_of(model, self.workspace)
            weights: str | bool = model.pretrained
            if backbone.weights is not None:
                if not backbone.weights.is_file():
                    raise InputError(
                        f"{where}: {model.weights} is not a file\n  Correct `weights`."
                    )
                weights = CellStore(self.workspace).hash_of(backbone.weights)
            return backbone, {"backbone": model.backbone, "size": model.size, "weights": weights}
        encoders = [cell for cell in self.cells[model.encoder] if cell.fold == fold]
        if not encoders:
            raise InputError(
                f"{where}: its encoder {model.encoder} has no fold {fold}\n"
                "  Give both the same folds; `split_like` does that for their sources."
            )
        encoder = next((cell for cell in encoders if cell.seed == seed), encoders[0])
        shape = model.model_dump(include={"kind", "window", "width", "layers"})
        return encoder, shape | {"encoder": encoder.fingerprint}

    def _parts_for(self, cell: Cell) -> tuple[TargetPart, ...]:
        """A cell is scored on its fold's held-out items, and on whatever it has never seen."""
        data, seen = cell.data, [items for _, items in cell.seen]
        chosen = []
        for parts in self.targets.values():
            held_out = [
                part
                for part in parts
                if part.name == data.fold and part.items.file_set <= data.held_out.file_set
            ]
            chosen += held_out or [
                part
                for part in parts
                if all(part.items.file_set.isdisjoint(items.file_set) for items in seen)
            ]
        return tuple(chosen)
