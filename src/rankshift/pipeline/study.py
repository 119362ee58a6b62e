"""A study with everything resolved: its cells, and the items that each is scored on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

import pandas as pd

from rankshift.config.study import Settings
from rankshift.datasets.manifest import Manifest
from rankshift.datasets.spaces import LabelSpace
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import TargetPart, short_hash


@dataclass(frozen=True)
class PlannedStudy:
    """Validated settings, with the datasets and the cells that they describe."""

    settings: Settings
    manifests: Mapping[str, Manifest]
    spaces: tuple[LabelSpace, ...]
    cells: tuple[Cell, ...]
    warnings: tuple[str, ...]
    tuned: Mapping[str, str] = field(default_factory=dict)  # the file of each recipe that has one
    fold_counts: Mapping[str, int] = field(default_factory=dict)  # by source, also those not run

    @cached_property
    def definitions(self) -> dict[str, str]:
        """For each model, a hash of its settings apart from folds and seeds."""
        settings = self.settings

        @cache
        def definition(name: str) -> str:
            cells = [cell for cell in self.cells if cell.model == name]
            recipes = {c.recipe.model_dump_json(exclude_defaults=True) for c in cells if c.recipe}
            labels = settings.label_sources.get(settings.ranked[name].labels or "")
            rules = [settings.sources.get(cells[0].source or ""), labels]
            data = [r and r.model_dump(exclude={"title"}, exclude_defaults=True) for r in rules]
            return short_hash([cells[0].definition(definition), sorted(recipes), data])

        return {name: definition(name) for name in settings.ranked}

    def identify(self, items: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        """For each row, its file's hash and its cohort, as two datasets may list one image."""
        hashes = pd.Series("", items.index)
        for name, rows in items.groupby("dataset"):
            known = self.manifests[str(name)].frame.set_index("item")["hash"]
            hashes.loc[rows.index] = rows["item"].map(known)
        return hashes, items["dataset"].map(self.settings.cohorts)

    @property
    def unaudited(self) -> list[str]:
        """A sentence, if any model's training data is unknown."""
        models = [cell.model for cell in self.cells if cell.has_unknown_data]
        if not models:
            return []
        return [
            f"The training data of {', '.join(models)} is unknown, so leaks from it were not "
            "checked. If you have it as a dataset, name it in `trained_on`."
        ]

    @property
    def parts(self) -> list[TargetPart]:
        order = list(self.settings.targets)
        used = {part for cell in self.cells for part in cell.parts}
        return sorted(used, key=lambda part: (order.index(part.target), part.name))
