"""What would make a planned study fail, or score the wrong items."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from rankshift.config.params import Params
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import Faults, InputError, suggest
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import FoldData, Items, TargetPart
from rankshift.pipeline.planning.selection import Selector, pool_key
from rankshift.readers.spelling import name_key

MOST_FILES_NAMED = 20


class PlanChecks:
    """A check raises if the model can't be planned any further, and otherwise adds to `faults`."""

    def __init__(self, params: Params, selector: Selector, faults: Faults) -> None:
        self.params, self.settings = params, params.settings
        self.selector, self.faults = selector, faults
        self.warnings: list[str] = []

    def labels_are_mapped(
        self,
        spaces: Iterable[LabelSpace],
        labels: Collection[str],
        dataset: str | None,
        model: str = "",
    ) -> None:
        for space in spaces:
            with self.faults.collect():
                self.selector.check_mapped(space, labels, dataset, model)

    def tuned_on_same_groups(
        self, model: str, data: FoldData, labels: str | None, root: Path
    ) -> None:
        if (tuned := self.params.tuning_of(model, root)) is None:
            return
        pool = self.selector.training_pool(data.source, data.fold, labels)
        if tuned.tuned_on.get(data.fold) != pool_key(pool):
            raise InputError(
                f"{self.params.tuned[self.settings.recipe_of(model) or '']}: fold {data.fold} was "
                f"tuned on other groups than {model} now trains on, which may be test items\n"
                f"  Run `rankshift tune {model}` again."
            )

    def targets_are_scorable(
        self, owner: str, classes: Sequence[str], parts: Iterable[TargetPart]
    ) -> None:
        """`owner` names the source or the model that has these `classes`."""
        if self.settings.space_names or self.settings.has_findings:
            return  # Findings are scored as far as they are shared: see `check_question`.
        known = set(map(name_key, classes))
        for part in (part for part in parts if not part.unlabelled):
            unknown = [label for label in part.items.labels if name_key(label) not in known]
            fault = f"{self.params.document.where('targets', part.target)}: it can't be scored, as"
            space = "one of `label_spaces` that maps or ignores every label"
            if unknown:
                hint = suggest(unknown[0], classes)
                self.faults.add(
                    f"{fault} {owner} has no class '{unknown[0]}'\n"
                    f"  {hint} Correct the label, or add {space}."
                )
            elif not self.settings.targets[part.target].native:
                self.faults.add(f"{fault} `native` is off\n  Add {space}.")

    def items_are_clips(self, where: str, *sets: Items) -> None:
        for items in sets:
            if len(datasets := items.frame["dataset"][items.frame["media"] != "clip"]):
                raise InputError(
                    f"{where}: a head needs clips, but {datasets.iloc[0]} holds images\n"
                    "  Give it a source, and the study targets, of clips."
                )

    def targets_are_scored(self, name: str, cells: Sequence[Cell], targets: Iterable[str]) -> None:
        folds = {cell.fold for cell in cells}
        leave_one_out = self.settings.sources[self.settings.source_of(name)].leave_one_out
        for target in targets:
            scored = {(c.fold, p.name) for c in cells for p in c.parts if p.target == target}
            unscored = folds - {fold for fold, _ in scored}
            if not scored:
                self.faults.add(
                    f"{self.params.document.where('targets', target)}: it holds items that "
                    f"{self.settings.source_of(name)} trains on or picks its epoch by, in every "
                    "fold\n  Use `source:` for held-out items, or keep them apart with `where`."
                )
            elif unscored and not leave_one_out:
                self.warnings.append(
                    f"{name} is not scored on {target} in fold {', '.join(sorted(unscored))}, "
                    "which has seen its items"
                )

    def every_target_has_a_model(
        self, targets: Iterable[str], models: Mapping[str, Sequence[Cell]]
    ) -> None:
        scored = {p.target for cells in models.values() for cell in cells for p in cell.parts}
        for target in () if self.faults.found else targets:
            if target not in scored:
                self.faults.add(
                    f"{self.params.document.where('targets', target)}: no model is scored on it\n"
                    "  Give a model's `predictions` a file for it, or remove it."
                )

    def subgroups_exist(self, targets: Mapping[str, list[TargetPart]]) -> None:
        parts = [part for parts in targets.values() for part in parts]
        columns = sorted({column for part in parts for column in part.items.frame})
        for name in self.settings.analysis.subgroups:
            if name not in columns and len(targets) == len(self.settings.targets):
                self.faults.add(
                    f"{self.params.document.where('analysis', 'subgroups')}: no target has the "
                    f"column '{name}'\n  {suggest(name, columns)}"
                )

    def files_are_readable(self, sets: Collection[Items]) -> None:
        for name, manifest in self.selector.manifests.items():
            if not manifest.faults:
                continue
            paths = manifest.frame.set_index("item")["path"]
            root = self.selector.roots[name]
            used = frozenset().union(*(items.file_set for items in sets))
            errors = [
                message
                for item, message in manifest.faults.items()
                if os.path.normpath(f"{root}/{paths[item]}") in used
            ]
            distinct = list(dict.fromkeys(errors))  # A table whose files are all missing has one.
            self.faults.add(*distinct[:MOST_FILES_NAMED])
            if (more := len(distinct) - MOST_FILES_NAMED) > 0:
                self.faults.add(f"{name}: {more:,} more files are missing or unreadable")
            if unused := len(manifest.faults) - len(errors):
                self.warnings.append(
                    f"{name}: {unused:,} files that the study doesn't use are missing or unreadable"
                )
