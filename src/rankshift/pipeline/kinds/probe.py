"""`probe: linear`: a logistic regression on a frozen network's features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rankshift.datasets.splits import split_groups
from rankshift.pipeline.cell import Cell, Cost, Remaining
from rankshift.pipeline.items import FoldData, Items, short_hash
from rankshift.pipeline.planning import image_networks
from rankshift.pipeline.planning.planner import Kind, Planner
from rankshift.pipeline.store import CellStore
from rankshift.training.fit.job import PROBE_VERSION, ImageNetwork, OnEpoch, Outcome, ProbeJob


@dataclass(frozen=True, eq=False, kw_only=True)
class ProbeCell(Kind):
    """A fit draws no random number, so the seeds of a fold share one fingerprint."""

    data: FoldData
    seed: int
    network: ImageNetwork

    @classmethod
    def plan(cls, name: str, planner: Planner) -> Sequence[Kind]:
        return [
            planner.with_parts(cls.of(name, planner, data, seed))
            for data, seeds in planner.folds_of(name)
            for seed in seeds
        ]

    @classmethod
    def of(cls, name: str, planner: Planner, data: FoldData, seed: int) -> ProbeCell:
        model, network = planner.settings.models[name], planner.network_of(name)
        inputs = {
            "probe version": PROBE_VERSION,
            "network": image_networks.network_inputs(network, planner.store),
            "training items": data.train.labelled_key,
            "training groups": short_hash(planner.once(_numbered_groups, data.train)),
        }
        params = image_networks.network_params(model) | {"probe": model.probe}
        fields = planner.fold_fields(name, data, seed, params)
        return cls(**fields, fingerprint_inputs=inputs, network=network)

    @classmethod
    def check(cls, name: str, planner: Planner) -> None:
        if not planner.is_fitted(name):
            planner.check_network(name)

    def fit(self, store: CellStore, checkpoint: Path, on_epoch: OnEpoch) -> Outcome:
        from rankshift.training.fit.probe import fit_probe

        train = self.data.train
        job = ProbeJob(
            self.title, self.network, train.labels, train.examples, _numbered_groups(train)
        )
        with image_networks.planned_weights(self, self.network.weights, store):
            return fit_probe(job, checkpoint, store.workspace.cache, store.backbones_dir)

    def final(self, planner: Planner) -> tuple[Cell, list[str]]:
        rule = (
            "The backbone is frozen, so there are no epochs. The strength of the logistic "
            "regression is chosen by group-wise cross-validation on the training items."
        )
        return self.of(self.model, planner, planner.whole_source(self.model), self.seed), [rule]

    @classmethod
    def estimate(cls, work: Sequence[Remaining], store: CellStore) -> Cost:
        cells = [remaining.cell for remaining in work if isinstance(remaining.cell, cls)]
        sets = [cell.data.train for cell, left in zip(cells, work, strict=True) if left.fit]
        fits = bool(sets)
        sets += [part.items for remaining in work for part in remaining.parts]
        images = {value for items in sets for value in items.media.hashes}
        seconds, size = image_networks.forward_seconds(cells[0].network, cells[0].classes)
        return Cost(seconds * len(images), size if fits else 0)


def _numbered_groups(items: Items) -> tuple[str, ...]:
    """By first appearance, so that renaming a patient changes no cell."""
    return tuple(map(str, split_groups(items.frame).factorize()[0]))
