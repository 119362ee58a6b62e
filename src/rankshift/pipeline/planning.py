"""Turning `params.yaml` and the datasets into cells, with every fault found before training."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from rankshift.config.params import Params, load_params
from rankshift.config.study import Head, Model, Settings
from rankshift.data.manifest import Manifest, build_manifest
from rankshift.data.spaces import LabelSpace, name_key
from rankshift.errors import Faults, InputError, suggest
from rankshift.pipeline.selection import Selector, pool_key
from rankshift.pipeline.store import Store
from rankshift.pipeline.study import Cell, Items, Part, Side, Study
from rankshift.pipeline.workspace import Workspace
from rankshift.training.job import TRAINING_VERSION, Backbone

MAX_CELLS = 10_000
MOST_FILES_NAMED = 20


def plan_study(workspace: Workspace) -> Study:
    """Reads the datasets, and raises one InputError with all that is wrong."""
    faults = Faults()
    params = load_params(workspace.root, faults)
    store = Store(workspace)
    store.harvest()
    settings = params.settings
    datasets = {name for source in settings.sources.values() for name in source.dataset}
    datasets |= {target.dataset for target in settings.targets.values() if target.dataset}
    manifests = build_manifests(workspace, params, datasets, faults)
    study = resolve(workspace, params, manifests, faults)
    untrained = {cell.model for cell in study.cells if store.record(cell.fingerprint) is None}
    planned = {cell.model for cell in study.cells}
    check_backbones(workspace, params, untrained | (settings.models.keys() - planned), faults)
    faults.raise_any()
    return study


def build_manifests(
    workspace: Workspace,
    params: Params,
    names: Iterable[str],
    faults: Faults,
    read_media: bool = True,
) -> dict[str, Manifest]:
    manifests = {}
    for name in sorted(names):
        dataset = params.settings.datasets[name]
        with faults.collect():
            base = workspace.base_of(dataset.path)
            manifests[name] = build_manifest(
                name, dataset, base, workspace.cache, read_media=read_media
            )
    return manifests


def check_backbones(
    workspace: Workspace, params: Params, models: Iterable[str], faults: Faults
) -> None:
    users: dict[Backbone, str] = {}
    for name, model in params.settings.models.items():
        if name in models:
            users.setdefault(backbone_of(model, workspace), name)
    for backbone, name in users.items():
        # Imported only here: torch costs seconds, and a finished study has no use for it.
        from rankshift.training.backbones import check_backbone

        try:
            check_backbone(backbone)
        except InputError as error:
            where = params.document.where("models", name, "backbone")
            faults.add(*(f"{where}: {fault}" for fault in error.faults))


def backbone_of(model: Model, workspace: Workspace) -> Backbone:
    weights = workspace.base_of(model.weights) / model.weights if model.weights else None
    return Backbone(model.backbone, model.pretrained, weights, model.size)


def resolve(
    workspace: Workspace, params: Params, manifests: Mapping[str, Manifest], faults: Faults
) -> Study:
    """Whatever rests on a faulty part is left out, so that the other parts get checked too."""
    settings = params.settings
    planner = _Planner(workspace, params, manifests, faults)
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
    planner.check_media()
    planner.check_subgroups()
    warnings = [text for manifest in manifests.values() for text in manifest.warnings]
    warnings += planner.selector.warnings + planner.warnings
    cells = tuple(cell for cells in planner.cells.values() for cell in cells)
    return Study(settings, manifests, tuple(planner.spaces), cells, tuple(dict.fromkeys(warnings)))


def chosen_folds(params: Params, model: str, available: list[str]) -> list[str]:
    settings = params.settings
    own = settings.ranked[model].folds
    for fold in own or settings.folds:
        if fold not in available:
            place = (settings.block_of(model), model, "folds") if own else ("folds",)
            raise InputError(
                f"{params.document.where(*place)}: the source {settings.source_of(model)} has no "
                f"fold '{fold}'\n  {suggest(fold, available)}"
            )
    return [fold for fold in available if fold in (own or settings.folds or available)]


class _Planner:
    def __init__(
        self,
        workspace: Workspace,
        params: Params,
        manifests: Mapping[str, Manifest],
        faults: Faults,
    ) -> None:
        self.workspace, self.params, self.faults = workspace, params, faults
        self.settings: Settings = params.settings
        self.manifests = manifests
        self.selector = Selector(params, manifests)
        self.spaces: list[LabelSpace] = []
        self.targets: dict[str, list[Part]] = {}
        self.cells: dict[str, list[Cell]] = {}
        self.warnings: list[str] = []
        self.used: set[Items] = set()

    def has_data(self, name: str) -> bool:
        source = self.settings.sources[name]
        if source.split_like and not self.has_data(source.split_like):
            return False
        return all(dataset in self.manifests for dataset in source.dataset)

    def add_target(self, name: str) -> None:
        self.targets[name] = self.selector.parts(name)
        for part in self.targets[name]:
            self.used.add(part.items)
            for dataset, labels in part.items.frame.groupby("dataset")["label"]:
                self._check_mapped(labels.unique(), dataset)

    def add_model(self, name: str) -> None:
        model, source = self.settings.ranked[name], self.settings.source_of(name)
        where = self.params.document.where(self.settings.block_of(name), name)
        folds = chosen_folds(self.params, name, self.selector.folds(source))
        seeds = [*(model.seeds or self.settings.seeds), *model.repeats]
        if sum(map(len, self.cells.values())) + len(folds) * len(seeds) > MAX_CELLS:
            raise InputError(f"params.yaml: over {MAX_CELLS:,} cells\n  Split the study up.")
        if isinstance(model, Head) and model.encoder not in self.cells:
            return  # The encoder's own fault is listed.
        cells = []
        for fold in folds:
            side = self.selector.side(source, fold, model.labels)
            self.used |= {side.train, side.validation}
            self._check_mapped(side.source_classes, side.vocabulary)
            recipe = self.params.recipe(name, fold, self.workspace.root)
            if recipe.needs_validation and not len(side.validation):
                raise InputError(
                    f"{where}: `keep: best` and `patience` need validation items, and fold {fold} "
                    f"of {source} has none\n  Give the source a share, as in `validation: 0.2`."
                )
            self._check_tuned(name, side, model.labels)
            for seed in seeds:
                basis, network = self._network(model, fold, seed, where)
                ingredients = {
                    "training version": TRAINING_VERSION,
                    "network": network,
                    # Without defaults, so that a key added in a later release retrains nothing.
                    "recipe": recipe.model_dump(exclude_defaults=True),
                    "seed": seed,
                    "training items": side.train.labelled_key,
                    "validation items": side.validation.labelled_key,
                }
                repeat = seed in model.repeats
                cell = Cell(name, seed, repeat, side, recipe, basis, ingredients, ())
                cells.append(replace(cell, parts=self._parts_for(cell)))
            self._check_scorable(side, cells[-1].parts)
            self._check_kind(model, where, side.train, *(part.items for part in cells[-1].parts))
        self.cells[name] = cells
        self._check_scored(name, cells, where)

    def _check_mapped(self, labels: Iterable[str], dataset: str | None) -> None:
        for space in self.spaces:
            with self.faults.collect():
                self.selector.check_mapped(space, labels, dataset)

    def _network(
        self, model: Model | Head, fold: str, seed: int, where: str
    ) -> tuple[Backbone | Cell, dict[str, Any]]:
        if isinstance(model, Model):
            backbone = backbone_of(model, self.workspace)
            start: str | bool = model.pretrained
            if backbone.weights is not None:
                if not backbone.weights.is_file():
                    raise InputError(
                        f"{where}: {model.weights} is not a file\n  Correct `weights`."
                    )
                start = Store(self.workspace).hash_of(backbone.weights)
            return backbone, {"backbone": model.backbone, "size": model.size, "weights": start}
        encoders = [cell for cell in self.cells[model.encoder] if cell.fold == fold]
        if not encoders:
            raise InputError(
                f"{where}: its encoder {model.encoder} has no fold {fold}\n"
                "  Give both the same folds; `split_like` does that for their sources."
            )
        encoder = next((cell for cell in encoders if cell.seed == seed), encoders[0])
        shape = model.model_dump(include={"kind", "window", "width", "layers"})
        return encoder, shape | {"encoder": encoder.fingerprint}

    def _check_tuned(self, model: str, side: Side, labels: str | None) -> None:
        if (tuned := self.params.tuning_of(model, self.workspace.root)) is None:
            return
        pool = self.selector.training_pool(side.source, side.fold, labels)
        if tuned.tuned_on.get(side.fold) != pool_key(pool):
            raise InputError(
                f"{self.params.tuned[self.settings.recipe_of(model) or '']}: fold {side.fold} was "
                f"tuned on other groups than {model} now trains on, which may be test items\n"
                f"  Run `rankshift tune {model}` again."
            )

    def _parts_for(self, cell: Cell) -> tuple[Part, ...]:
        """A cell is scored on its own fold's held-out items, and on whatever it has never seen."""
        side, seen = cell.side, [items for _, items in cell.seen]
        chosen = []
        for parts in self.targets.values():
            own = [
                part
                for part in parts
                if part.name == side.fold and part.items.file_set <= side.held_out.file_set
            ]
            chosen += own or [
                part
                for part in parts
                if all(part.items.file_set.isdisjoint(items.file_set) for items in seen)
            ]
        return tuple(chosen)

    def _check_scorable(self, side: Side, parts: Iterable[Part]) -> None:
        if self.settings.space_names:
            return
        known = set(map(name_key, side.source_classes))
        for part in parts:
            foreign = [label for label in part.items.labels if name_key(label) not in known]
            if foreign or not self.settings.targets[part.target].native:
                cause = (
                    f"{side.source} has no class '{foreign[0]}'" if foreign else "`native` is off"
                )
                self.faults.add(
                    f"{self.params.document.where('targets', part.target)}: it can't be scored, as "
                    f"{cause}\n  Add one of `label_spaces` that maps or ignores every label."
                )

    def _check_kind(self, model: Model | Head, where: str, *sets: Items) -> None:
        """An image model takes a clip's central frame, but a head can't do with an image."""
        if isinstance(model, Head):
            for items in sets:
                if (still := items.frame["media"] != "clip").any():
                    raise InputError(
                        f"{where}: a head needs clips, but {items.frame['dataset'][still].iloc[0]} "
                        "holds images\n  Give it a source, and the study targets, of clips."
                    )

    def _check_scored(self, name: str, cells: list[Cell], where: str) -> None:
        folds = {cell.fold for cell in cells}
        by_design = self.settings.sources[self.settings.source_of(name)].leave_one_out
        for target in self.targets:
            scored = {(c.fold, p.name) for c in cells for p in c.parts if p.target == target}
            unscored = folds - {fold for fold, _ in scored}
            if not scored:
                self.faults.add(
                    f"{self.params.document.where('targets', target)}: it holds items that "
                    f"{self.settings.source_of(name)} trains on or picks its epoch by, in every "
                    "fold\n  Use `source:` for held-out items, or keep them apart with `where`."
                )
            elif unscored and not by_design:
                self.warnings.append(
                    f"{name} is not scored on {target} in fold {', '.join(sorted(unscored))}, "
                    "which has seen its items"
                )

    def check_subgroups(self) -> None:
        parts = [part for parts in self.targets.values() for part in parts]
        columns = sorted({column for part in parts for column in part.items.frame})
        for name in self.settings.analysis.subgroups:
            if name not in columns and len(self.targets) == len(self.settings.targets):
                self.faults.add(
                    f"{self.params.document.where('analysis', 'subgroups')}: no target has the "
                    f"column '{name}'\n  {suggest(name, columns)}"
                )

    def check_media(self) -> None:
        for name, manifest in self.manifests.items():
            if not manifest.faults:
                continue
            paths = manifest.frame.set_index("item")["path"]
            root = self.selector.roots[name]
            used = frozenset().union(*(items.file_set for items in self.used))
            found = [
                t
                for item, t in manifest.faults.items()
                if os.path.normpath(f"{root}/{paths[item]}") in used
            ]
            self.faults.add(*found[:MOST_FILES_NAMED])
            if (more := len(found) - MOST_FILES_NAMED) > 0:
                self.faults.add(f"{name}: {more:,} more files are missing or unreadable")
            if unused := len(manifest.faults) - len(found):
                self.warnings.append(
                    f"{name}: {unused:,} files that the study doesn't use are missing or unreadable"
                )
