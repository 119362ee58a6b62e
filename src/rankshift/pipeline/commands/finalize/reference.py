"""The final model's reference for `monitor`, from items that had no part in its weights."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rankshift.analysis.signs import Sign
from rankshift.datasets.splits import stable_random
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.commands.finalize.final_model import FinalModel
from rankshift.pipeline.items import Items, TargetPart
from rankshift.pipeline.local_labels import counterparts, patients
from rankshift.pipeline.stages.audit import audit_study
from rankshift.pipeline.store import CellStore
from rankshift.predictions.stored import StoredPredictions, read_predictions
from rankshift.report.words import count, listing
from rankshift.stats.monitoring.alarm import Promise
from rankshift.stats.tallies import Floats, Mask
from rankshift.tools.monitor.reference import REFERENCE_FILE, StoredReference, StoredSite
from rankshift.tools.monitor.signs import Outputs, image_signs, sampled_files, visit_means
from rankshift.training.checkpoints.identity import model_identity

MAX_PATIENTS = 1000  # per target
MAX_NEW_ITEMS = 20_000  # per target, that are predicted for the reference alone
# Labels are asked for the hardest items. If many patients have some, the rest are untypical.
LEAST_UNTOUCHED = 0.8


def final_reference(
    final: FinalModel, store: CellStore, rule: dict[str, Any] | None
) -> StoredReference | None:
    """None if no target lies outside the training data. `rule` is that of decision.json."""
    cell, sites, signs, outputs = final.cell, {}, dict[Sign, Floats](), None
    for part, predictions, rows in _unseen(final, store):
        outputs = Outputs(predictions.classes, predictions.of_findings).with_rule(rule, cell.model)
        items = Items(part.items.frame[rows], part.items.roots)
        visits = _patients(items, final).factorize()[0]
        signs = outputs.signs(predictions.scores[rows])
        if not cell.takes_clips:
            names = items.frame["item"]
            files = dict(zip(names, map(Path, items.files), strict=True))
            signs |= image_signs(sampled_files(names, visits, files), {})
        has_groups = bool((items.frame["group"] != "").any())
        sites[part.title] = StoredSite(visit_means(signs, visits), len(items), has_groups)
    if outputs is None:
        return None
    home = cell.adapted_to.target if cell.adapted_to else None
    return StoredReference(
        cell.model,
        model_identity(store.checkpoint(cell.fingerprint)),
        outputs,
        tuple(signs),
        sites,
        home if home in sites else None,
        final.study.settings.study.synthetic,
    )


def _unseen(
    final: FinalModel, store: CellStore
) -> Iterator[tuple[TargetPart, StoredPredictions, Mask]]:
    """Each target with enough patients, the model's predictions, and the rows to use."""
    cell = final.cell
    checkpoint = store.finished(cell.fingerprint)["checkpoint"]
    for part in cell.parts:
        is_clean = ~part.items.frame["item"].isin(final.leaked.get(part.title, ())).to_numpy()
        if (rows := _sample(part.items, is_clean, final, len(part.items))).any():
            stored = store.predictions(checkpoint, cell.prediction_key(part))
            yield part, read_predictions(stored) if stored else cell.predict(store, part), rows
    for part, is_clean in _unscored_sites(final, store):
        if (rows := _sample(part.items, is_clean, final, MAX_NEW_ITEMS)).any():
            some = replace(part, items=Items(part.items.frame[rows], part.items.roots))
            # By the checkpoint itself, whatever the kind of model.
            yield some, Cell.predict(cell, store, some), np.full(rows.sum(), True)


def _unscored_sites(final: FinalModel, store: CellStore) -> Iterator[tuple[TargetPart, Mask]]:
    """The unlabelled targets, and the one that adapted it. The model is likely used there."""
    cell, site = final.cell, final.cell.adapted_to
    known = (part for c in final.study.cells if c.model == cell.model for part in c.parts)
    parts = [part for part in dict.fromkeys(known) if part.unlabelled]
    parts += [part for part in site.parts if part not in (*parts, *cell.parts)] if site else []
    if not parts:
        return
    audited = replace(final.study, cells=(replace(cell, parts=tuple(parts)),))
    leaked = audit_study(audited, store.workspace)[1]
    for part in parts:
        is_clean = ~part.items.frame["item"].isin(leaked.get(part.title, ())).to_numpy()
        for _, seen in cell.seen:
            is_clean &= counterparts(part.items, seen, final.study.settings.cohorts) < 0
        if is_clean.mean() >= LEAST_UNTOUCHED:
            yield part, is_clean


def _patients(items: Items, final: FinalModel) -> pd.Series:
    return patients(items, final.study.settings.cohorts).fillna(items.frame["item"])


def _sample(items: Items, among: Mask, final: FinalModel, most_items: int) -> Mask:
    """Whole patients at random, or none if there are too few to compare with."""
    keys = _patients(items, final)
    sizes = keys[among].value_counts()
    if len(sizes) < Promise.min_patients:
        return np.zeros_like(among)
    sizes = sizes.iloc[stable_random(sizes.index, 0).argsort()[:MAX_PATIENTS]]
    taken = max((sizes.cumsum() <= most_items).sum(), 40)  # however long the videos are
    return among & keys.isin(sizes.index[:taken]).to_numpy()


def describe_reference(reference: StoredReference | None, group: str) -> str:
    """For the model card."""
    if reference is None:
        return (
            f"It has no {REFERENCE_FILE}, as no target has enough {group}s outside its training "
            "data. To monitor it, let its predictions of the first months be the reference."
        )
    sites = (
        f"{name} ({count(len(site.values), group if site.has_groups else 'item')})"
        for name, site in reference.sites.items()
    )
    return (
        f"{REFERENCE_FILE} sums up its predictions at {listing(sites, 99)}, without images or "
        "names. rankshift monitor compares later predictions with that."
    )
