"""From a model's items to its visits, and those of its reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from rankshift.analysis.facts import Caveat
from rankshift.analysis.signs import Sign
from rankshift.errors import InputError, option, suggest
from rankshift.inputs.images import match_images
from rankshift.stats.monitoring.visits import REFERENCE
from rankshift.stats.tallies import Floats, Ints
from rankshift.tools.monitor import caveats
from rankshift.tools.monitor.batches import Batch
from rankshift.tools.monitor.flagging import flagged_outputs
from rankshift.tools.monitor.options import MonitorOptions
from rankshift.tools.monitor.reference import ALL_SITES, StoredReference
from rankshift.tools.monitor.signs import (
    IMAGE_SIGNS,
    NOT_EXAMINED,
    Outputs,
    image_signs,
    sampled_files,
    visit_means,
)

SEVERAL = "(several)"  # the subgroup of a visit whose items have different ones


@dataclass(frozen=True)
class VisitTable:
    """A visit is one patient in one period, or one item that has no patient."""

    # `number` is the period's, `patient` a key, `items` a count. Subgroups are numbered from 0.
    keys: pd.DataFrame
    values: Floats  # (visits, signs)

    def after(self, earlier: "VisitTable") -> "VisitTable":
        keys = pd.concat([earlier.keys, self.keys], ignore_index=True).fillna("")
        return VisitTable(keys, np.vstack([earlier.values, self.values]))


@dataclass(frozen=True)
class ModelHistory:
    name: str
    outputs: Outputs
    signs: Sequence[Sign]
    visits: VisitTable  # of the periods
    references: Mapping[str, VisitTable]  # by site, if there are several to pick from
    scores: pd.DataFrame  # by item and class, with those of a reference that isn't stored
    items: pd.DataFrame  # the same rows, with `number`, `group` and `name`


@dataclass
class VisitMaker:
    options: MonitorOptions
    stored: StoredReference | None
    periods: pd.PeriodIndex
    found: list[Caveat]
    measured: dict[Path, Floats] = field(default_factory=dict)

    def model(
        self, reference: Batch, batch: Batch, old: pd.DataFrame, new: pd.DataFrame
    ) -> ModelHistory:
        options, is_scan = self.options, reference.videos is not None
        outputs = flagged_outputs(reference, options, self.stored is not None)
        old = old.assign(number=REFERENCE)
        new = new.assign(number=self.periods.get_indexer(new["period"]) + 1)
        signs, visits = self._visits(new, batch, outputs, is_scan, options.images)
        if self.stored:
            references = self._stored_sites(self.stored, signs, (new["group"] != "").any())
        else:
            folder = options.reference_images or options.images
            references = {"": self._visits(old, reference, outputs, is_scan, folder)[1]}
        scores = pd.concat([s for s in (reference.scores, batch.scores.loc[new.index]) if len(s)])
        items = pd.concat([part[["number", "group", "name"]] for part in (old, new) if len(part)])
        if ungrouped := int((items["group"] == "").sum()):
            self.found.append(caveats.Ungrouped(ungrouped, len(items)))
        return ModelHistory(reference.model, outputs, signs, visits, references, scores, items)

    def _visits(
        self,
        items: pd.DataFrame,
        batch: Batch,
        outputs: Outputs,
        is_scan: bool,
        images: Path | None,
    ) -> tuple[list[Sign], VisitTable]:
        scores = batch.scores.loc[items.index].to_numpy()
        names = items.index.to_series()
        patients = ("group " + items["group"]).where(items["group"] != "", "item " + names)
        # A reference with dates has visits too, so that it weighs those who return as periods do.
        visit = items.groupby([patients, "period"], dropna=False).ngroup().to_numpy()
        signs, is_blank = outputs.signs(scores), np.isnan(scores).all(axis=1)
        if is_scan:
            signs[Sign(NOT_EXAMINED)] = is_blank.astype(np.float64)
        if images:
            listed = items["name"] if batch.videos is None else names
            signs |= self._image_signs(listed, visit, images)
        by_visit = items.assign(patient=patients, items=~is_blank).groupby(visit)
        keys = by_visit.agg({"number": "first", "patient": "first", "items": "sum"})
        for number in range(len(self.options.subgroups)):
            values = by_visit[number]
            keys[number] = values.first().where(values.nunique() == 1, SEVERAL)
        return list(signs), VisitTable(keys, visit_means(signs, visit))

    def _image_signs(self, items: pd.Series, visit: Ints, folder: Path) -> dict[Sign, Floats]:
        files = match_images(items.tolist(), folder) if folder.is_dir() else {}
        if not files:
            raise InputError(
                f"{folder} has no image named like the items, such as {items.iloc[0]}\n  Give the "
                f"folders, as {option('--images')} and {option('--reference-images')}."
            )
        sample = sampled_files(items, visit, files)
        signs = image_signs(sample, self.measured)
        unread = sum(map(bool, sample)) - int(np.isfinite(signs[IMAGE_SIGNS[0]]).sum())
        if lacking := len(items) - len(files) + unread:
            self.found.append(caveats.NoImages(str(folder), lacking, len(items)))
        return signs

    def _stored_sites(
        self, stored: StoredReference, signs: Sequence[Sign], has_groups: bool
    ) -> dict[str, VisitTable]:
        options, place = self.options, self.options.reference
        if lacking := [sign for sign in signs if sign not in stored.signs]:
            raise InputError(
                f"{place} has no record of {lacking[0].kind}\n  Leave out {option('--images')}, "
                "or give predictions and their images as the reference."
            )
        if (site := options.reference_site or stored.home) and site not in stored.sites:
            raise InputError(f"{place} has no test set '{site}'\n  {suggest(site, stored.sites)}")
        sites = {site: stored.sites[site]} if site else stored.sites
        if not has_groups and all(site.has_groups for site in sites.values()):
            raise InputError(
                f"{place} compares patients, and {option('--items')} names none\n"
                f"  Give their column as {option('--group')}, or give {option('--group-pattern')}."
            )
        columns, tables = [stored.signs.index(sign) for sign in signs], {}
        for name, kept in sites.items():
            patients = [f"stored {name} {row}" for row in range(len(kept.values))]
            keys = {"number": REFERENCE, "patient": patients, "items": kept.items / len(patients)}
            tables[name] = VisitTable(pd.DataFrame(keys), kept.values[:, columns])
        first, *others = tables.values()
        for other in others:
            tables[ALL_SITES] = tables.get(ALL_SITES, first).after(other)
        return tables
