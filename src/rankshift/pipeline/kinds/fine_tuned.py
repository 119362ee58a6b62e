"""`backbone` or `code`: an image network that the study trains by a recipe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rankshift.config.recipes import Recipe
from rankshift.pipeline.cell import Cost, Remaining
from rankshift.pipeline.items import FoldData
from rankshift.pipeline.kinds.with_recipe import RecipeCell
from rankshift.pipeline.planning.image_networks import (
    frames_to_cache,
    network_inputs,
    network_params,
    planned_weights,
)
from rankshift.pipeline.planning.planner import Planner
from rankshift.pipeline.store import CellStore
from rankshift.training.fit.job import ImageNetwork, OnEpoch, Outcome


@dataclass(frozen=True, eq=False, kw_only=True)
class FineTunedCell(RecipeCell):
    network: ImageNetwork

    @classmethod
    def of(
        cls, name: str, planner: Planner, data: FoldData, seed: int, recipe: Recipe
    ) -> RecipeCell:
        network = planner.network_of(name)
        inputs = network_inputs(network, planner.store)
        params = network_params(planner.settings.models[name])
        fields = cls.common_fields(name, planner, data, seed, recipe, inputs, params)
        return cls(**fields, network=network)

    @classmethod
    def check(cls, name: str, planner: Planner) -> None:
        if planner.is_fitted(name):
            return
        from rankshift.training.backbones.building import size_of

        planner.check_network(name)
        for cell in planner.cells.get(name, ()):
            if isinstance(cell, cls) and cell.code:
                cell.check_code(planner, size_of(cell.network))

    def job_network(self, store: CellStore) -> ImageNetwork:
        return self.network

    def fit(self, store: CellStore, checkpoint: Path, on_epoch: OnEpoch) -> Outcome:
        with planned_weights(self, self.network.weights, store):
            return super().fit(store, checkpoint, on_epoch)

    @classmethod
    def estimate(cls, work: Sequence[Remaining], store: CellStore) -> Cost:
        cells = [remaining.cell for remaining in work if isinstance(remaining.cell, cls)]
        sets = [items for cell in cells for items in (cell.data.train, cell.data.validation)]
        sets += [part.items for remaining in work for part in remaining.parts]
        frames = frames_to_cache(cells[0].network, sets)
        return replace(super().estimate(work, store), frames=frames)
