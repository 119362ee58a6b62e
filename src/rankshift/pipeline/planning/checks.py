"""What would make a planned study fail, or score the wrong items."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from rankshift.config.params import Params
from rankshift.config.study import HeadSettings, ModelSettings
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import Faults, InputError, suggest
from rankshift.pipeline.planning.selection import Selector, pool_key
from rankshift.pipeline.study import Cell, Items, Part, Side
from rankshift.readers.spelling import name_key

MOST_FILES_NAMED = 20


class Checks:
    """Each raises if the model can't be planned any further, and otherwise adds to `faults`."""

    def __init__(self, params: Params, selector: Selector, faults: Faults) -> None:
        self.params, self.settings = params, params.settings
        self.selector, self.faults = selector, faults
        self.warnings: list[str] = []

    def mapped(
        self, spaces: Iterable[LabelSpace], labels: Collection[str], dataset: str | None
    ) -> None:
        for space in spaces:
            with self.faults.collect():
                self.selector.check_mapped(space, labels, dataset)

    def tuned(self, model: str, side: Side, labels: str | None, root: Path) -> None:
        if (tuned := self.params.tuning_of(model, root)) is None:
            return
        pool = self.selector.training_pool(side.source, side.fold, labels)
        if tuned.tuned_on.get(side.fold) != pool_key(pool):
            raise InputError(
                f"{self.params.tuned[self.settings.recipe_of(model) or '']}: fold {side.fold} was "
                f"tuned on other groups than {model} now trains on, which may be test items\n"
                f"  Run `rankshift tune {model}` again."
            )

    def scorable(self, side: Side, parts: Iterable[Part]) -> None:
        if self.settings.space_names:
            return
        known = set(map(name_key, side.source_classes))
        for part in parts:
            foreign = [label for label in part.items.labels if name_key(label) not in known]
            fault = f"{self.params.document.where('targets', part.target)}: it can't be scored, as"
            space = "one of `label_spaces` that maps or ignores every label"
            if foreign:
                hint = suggest(foreign[0], side.source_classes)
                self.faults.add(
                    f"{fault} {side.source} has no class '{foreign[0]}'\n"
                    f"  {hint} Correct the label, or add {space}."
                )
            elif not self.settings.targets[part.target].native:
                self.faults.add(f"{fault} `native` is off\n  Add {space}.")

    def kind(self, model: ModelSettings | HeadSettings, where: str, *sets: Items) -> None:
        """An image model takes a clip's central frame, but a head can't do with an image."""
        if isinstance(model, HeadSettings):
            for items in sets:
                if (still := items.frame["media"] != "clip").any():
                    raise InputError(
                        f"{where}: a head needs clips, but {items.frame['dataset'][still].iloc[0]} "
                        "holds images\n  Give it a source, and the study targets, of clips."
                    )

    def scored(self, name: str, cells: list[Cell], targets: Iterable[str], where: str) -> None:
        folds = {cell.fold for cell in cells}
        by_design = self.settings.sources[self.settings.source_of(name)].leave_one_out
        for target in targets:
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

    def subgroups(self, targets: Mapping[str, list[Part]]) -> None:
        parts = [part for parts in targets.values() for part in parts]
        columns = sorted({column for part in parts for column in part.items.frame})
        for name in self.settings.analysis.subgroups:
            if name not in columns and len(targets) == len(self.settings.targets):
                self.faults.add(
                    f"{self.params.document.where('analysis', 'subgroups')}: no target has the "
                    f"column '{name}'\n  {suggest(name, columns)}"
                )

    def media(self, sets: Collection[Items]) -> None:
        for name, manifest in self.selector.manifests.items():
            if not manifest.faults:
                continue
            paths = manifest.frame.set_index("item")["path"]
            root = self.selector.roots[name]
            used = frozenset().union(*(items.file_set for items in sets))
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
