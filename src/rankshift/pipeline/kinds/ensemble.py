"""`ensemble`: the mean probabilities of several models, or of one model's folds and seeds."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rankshift.errors import InputError, StageError
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import TargetPart, short_hash
from rankshift.pipeline.planning.planner import Kind, Planner
from rankshift.pipeline.store import CellStore
from rankshift.predictions.stored import StoredPredictions, read_predictions
from rankshift.readers.spelling import name_key
from rankshift.training.checkpoints.checkpoint import read_card
from rankshift.training.checkpoints.packing import pack_ensemble
from rankshift.training.fit.job import OnEpoch, Outcome


@dataclass(frozen=True, eq=False, kw_only=True)
class EnsembleCell(Kind):
    """One cell, whose `needs` are the ranked cells of its member models.

    Its `seen` is empty: each member is audited against just the parts that it scores.
    """

    verbs = ("pack", "packing")

    @classmethod
    def plan(cls, name: str, planner: Planner) -> Sequence[Kind]:
        names = planner.settings.models[name].ensemble or ()
        models = [planner.cells_of(member) for member in names]
        if not all(models):
            return []  # A member's error is listed already.
        with planner.at("models", name, "ensemble"):
            _check_members([cells[0] for cells in models], planner)
        needs = tuple(cell for cells in models for cell in cells if not cell.repeat)
        sources = {cell.source for cell in needs}
        weights = by_fingerprint(member_weights(needs, None))
        cell = cls(
            model=name,
            name="ensemble",
            fingerprint_inputs={"network": {"members": weights, "classes": [*needs[0].classes]}},
            params={"ensemble": ", ".join(names), "members": len(weights)},
            classes=needs[0].classes,
            vocabulary=needs[0].vocabulary,
            parts=tuple(
                part
                for parts in planner.targets.values()
                for part in parts
                if any(part in member.parts for member in needs)
            ),
            needs=needs,
            source=sources.pop() if len(sources) == 1 else None,
        )
        for part in cell.parts:
            scoring = {member.model for member in needs if part in member.parts}
            if absent := [member for member in names if member not in scoring]:
                planner.check.warnings.append(
                    f"{name} scores {part.title} without {', '.join(absent)}, of which no cell is "
                    "scored there"
                )
        return [cell]

    def weights(self, part: TargetPart | None = None) -> dict[Cell, float]:
        """The networks that score a part, or all of them. The weights sum to 1."""
        return member_weights(self.needs, part)

    def fit(self, store: CellStore, checkpoint: Path, on_epoch: OnEpoch) -> Outcome:
        started, weights = time.monotonic(), by_fingerprint(self.weights())
        members = {store.checkpoint(fingerprint): share for fingerprint, share in weights.items()}
        pack_ensemble(members, self.classes, checkpoint)
        return Outcome(
            (), 0, count_parameters(weights, store), 0, "", "", time.monotonic() - started
        )

    def predict(self, store: CellStore, part: TargetPart) -> StoredPredictions:
        """Averages the stored predictions of the very checkpoints that were packed."""
        packed = store.finished(self.fingerprint)["needs"]
        column = {name_key(name): index for index, name in enumerate(self.classes)}
        scores, support = np.zeros((len(part.items), len(column))), np.zeros(len(column))
        for member, weight in self.weights(part).items():
            file = store.predictions(packed[member.fingerprint], member.prediction_key(part))
            if file is None:
                raise StageError(
                    f"{member.title} was trained anew since it was packed\n  Run again."
                )
            stored = read_predictions(file)
            columns = [column[name_key(name)] for name in stored.classes]
            scores[:, columns] += weight * stored.scores
            support[columns] = np.maximum(support[columns], stored.support or np.nan)
        counts = None if np.isnan(support).any() else tuple(map(int, support))
        names = tuple(part.items.frame["item"])
        if stored.of_findings:
            scores = scores.clip(max=1)  # the weights' sum may be just above 1
        return StoredPredictions(
            names, self.classes, counts, scores, False, None, stored.of_findings
        )

    def final(self, planner: Planner) -> tuple[Cell, list[str]]:
        members = self.weights()
        shares = ", ".join(f"{cell.title} ({weight:.3g})" for cell, weight in members.items())
        rule = f"It is packed as it is, with no further training: the weighted mean of {shares}."
        cell = replace(
            self,
            parts=(),
            seen=tuple(dict.fromkeys(pair for member in members for pair in member.seen)),
            has_unknown_data=any(member.has_unknown_data for member in members),
        )
        return cell, [rule]

    def prediction_key(self, part: TargetPart) -> str:
        return short_hash([part.items.named_key, by_fingerprint(self.weights(part))])

    def definition(self, definitions: Callable[[str], str]) -> Mapping[str, Any]:
        return {"members": sorted([definitions(c.model), c.name] for c in self.needs)}

    def is_outdated(self, store: CellStore) -> bool:
        return has_other_needs(self, store)

    def remark_on(self, target: str) -> str:
        counts = {len(self.weights(part)) for part in self.parts if part.target == target}
        if counts <= {total := len(self.weights())}:
            return ""
        some = " to ".join(map(str, sorted({min(counts), max(counts)})))
        return (
            f"At {target}, each item is scored only by the members that never saw it ({some} of "
            f"{total}). The version that is served averages all {total}, and has no score there."
        )


def has_other_needs(cell: Cell, store: CellStore) -> bool:
    """A member that is trained again on another machine gets other weights."""
    record = store.record(cell.fingerprint)
    return record is not None and any(
        (member := store.record(fingerprint)) and member["checkpoint"] != checkpoint
        for fingerprint, checkpoint in record["needs"].items()
    )


def member_weights(needs: Sequence[Cell], part: TargetPart | None = None) -> dict[Cell, float]:
    """Models count equally, and a model's cells share its weight."""
    by_model = defaultdict(list)
    for cell in needs:
        # A cell has only such parts as it has neither trained on nor picked its epoch by.
        if part is None or part in cell.parts:
            by_model[cell.model].append(cell)
    weights: dict[Cell, float] = defaultdict(float)
    for cells in by_model.values():
        for cell in cells:
            inner = cell.weights(part) if isinstance(cell, EnsembleCell) else {cell: 1.0}
            for member, share in inner.items():
                weights[member] += share / len(cells) / len(by_model)
    return dict(weights)


def by_fingerprint(weights: Mapping[Cell, float]) -> dict[str, float]:
    merged: dict[str, float] = defaultdict(float)
    for cell, weight in weights.items():
        merged[cell.fingerprint] += weight
    # Rounded, so that the order of the sums is no part of a fingerprint.
    return {fingerprint: round(merged[fingerprint], 14) for fingerprint in sorted(merged)}


def count_parameters(fingerprints: Iterable[str], store: CellStore) -> int:
    """Probes of one backbone hold it once."""
    total, backbones = 0, set()
    for fingerprint in fingerprints:
        record = store.finished(fingerprint)
        if (shared := tuple(store.backbones(record))) and shared in backbones:
            (card,) = read_card(store.checkpoint(fingerprint)).cards
            assert card.network.probe is not None
            total += (card.network.probe.features + 1) * len(card.classes)
        else:
            total += record["outcome"]["parameters"]
        backbones.add(shared)
    return total


def _check_members(members: Sequence[Cell], planner: Planner) -> None:
    """`members` has one cell of each model."""
    first = members[0]
    for member in members:
        if not member.classes:
            raise InputError(
                f"{member.model} is predictions only, so the ensemble could not score a new image\n"
                "  Remove it from the ensemble."
            )
        keys = [{name_key(name): name for name in cell.classes} for cell in (first, member)]
        if odd := sorted((keys[0] | keys[1])[key] for key in keys[0].keys() ^ keys[1].keys()):
            raise InputError(
                f"{first.model} and {member.model} have other classes: only one of them has "
                f"{', '.join(map(repr, odd[:8]))}\n"
                "  Combine models of the same classes. A source's `space` sets its models'."
            )
        for space in planner.spaces:
            for name in first.classes:
                if space.translate(name, first.vocabulary) != space.translate(
                    name, member.vocabulary
                ):
                    raise InputError(
                        f"'{name}' of {first.model} and of {member.model} are other classes in "
                        f"{space.name}\n  Train both in it, with their sources' `space`."
                    )
        if first.takes_clips != member.takes_clips:
            raise InputError(
                f"of {first.model} and {member.model}, one takes clips and the other images\n"
                "  Combine heads with heads, and image models with image models."
            )
