"""Whether a copy of a dataset is complete, and what it holds."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel

from rankshift.columns.marks import findings_of, marks_of
from rankshift.config.base import Text
from rankshift.config.data import Dataset
from rankshift.config.documents import parse, read_yaml
from rankshift.datasets.adapters import galar
from rankshift.datasets.catalog import CATALOG, look_up
from rankshift.datasets.manifest import Manifest, build_manifest, dataset_path
from rankshift.datasets.splits import finding_flags

FAULTS_SHOWN = 10
NONE = "(none)"


class DatasetsBlock(BaseModel):
    """The one block of params.yaml that a check needs."""

    datasets: dict[Text, Dataset]


@dataclass(frozen=True)
class Inventory:
    text: str  # counts per class, split and group
    warnings: tuple[str, ...]
    faults: tuple[str, ...]  # none if the copy is complete


def find_dataset(name: str, folder: Path | None, clips: bool) -> Dataset:
    """The settings of `name`: those in ./params.yaml if no folder is given, or the public ones."""
    settings = Path("params.yaml")
    document = read_yaml(settings) if folder is None and settings.is_file() else None
    content = document.content if document else None
    declared = content.get("datasets") if isinstance(content, dict) else None
    if document and isinstance(declared, dict) and name in declared:
        dataset = parse(DatasetsBlock, document).datasets[name]
    else:
        look_up(name)
        dataset = Dataset.model_validate({"format": name, "path": str(folder or f"data/{name}")})
    return dataset.model_copy(update={"media": "clip"}) if clips else dataset


def take_inventory(name: str, dataset: Dataset, base: Path) -> Inventory:
    """Counts the items, and decodes each without a cache. Relative paths start from `base`."""
    manifest = build_manifest(name, dataset, base, cache=None)
    faults = _shortfalls(manifest, dataset, base)
    if broken := list(dict.fromkeys(manifest.faults.values())):
        faults += broken[:FAULTS_SHOWN]
        faults.append(f"{len(broken):,} file(s) in all are missing or unreadable")
    return Inventory(_counts(manifest), manifest.warnings, tuple(faults))


def _shortfalls(manifest: Manifest, dataset: Dataset, base: Path) -> list[str]:
    """Where the copy differs from the published dataset."""
    if dataset.format not in CATALOG:
        return []
    fix = f"`rankshift data get {dataset.format}` fetches it, or says how."
    frame = manifest.frame
    counts = frame["split"].value_counts()
    faults = [
        f"{split} has {counts.get(split, 0):,} items, and the published dataset {count:,}\n  {fix}"
        for split, count in CATALOG[dataset.format].items.get(dataset.media, {}).items()
        if counts.get(split, 0) != count
    ]
    if not manifest.raters and (unlabelled := (frame["label"] == "").sum()):
        faults.append(f"{unlabelled:,} items have no label\n  {fix}")
    if dataset.format == "galar" and (absent := galar.absent_videos(dataset_path(dataset, base))):
        faults.append(f"{len(absent)} videos have no label file (first: {absent[0]}.csv)\n  {fix}")
    return faults


def _counts(manifest: Manifest) -> str:
    frame = manifest.frame[["label", "split", "group"]].replace("", NONE)
    blocks = [f"{manifest.name}: {len(frame):,} items in {manifest.root}"]
    for column, title in (("label", "class"), ("group", "group")):
        if column == "label" and findings_of(manifest.frame):
            blocks.append(_finding_counts(manifest.frame))
            continue
        counts = pd.crosstab(frame[column], frame["split"])
        if column == "group":
            named = counts.drop(index=NONE, errors="ignore")
            counts = counts.sort_index(key=lambda names: names.str.rjust(20))
            total = pd.DataFrame([(named > 0).sum()], index=["number of groups"])
            overall = len(named)
        else:
            total, overall = pd.DataFrame([counts.sum()], index=["all classes"]), len(frame)
        sums = [*counts.sum(axis=1), overall]
        counts = pd.concat([counts, total])
        if list(counts.columns) == [NONE]:
            counts = counts[[]]
        counts.insert(len(counts.columns), "all splits", sums, allow_duplicates=True)
        blocks.append(counts.rename_axis(index=None, columns=title).to_string())
    return "\n\n".join(blocks)


def _finding_counts(items: pd.DataFrame) -> str:
    flags, splits = finding_flags(items), items["split"].replace("", NONE)
    counts = flags.groupby(splits).sum().T if (splits != NONE).any() else flags.T[[]]
    in_groups = flags[items["group"] != ""].groupby(items["group"]).any().sum()
    unscored = [*np.isnan(marks_of(items)).sum(axis=0), (items["label"] == "").sum()]
    totals = {"all splits": flags.sum(), "groups": in_groups, "unscored": unscored}
    for name, column in totals.items():
        counts.insert(len(counts.columns), name, column, allow_duplicates=True)
    return counts.rename_axis(index=None, columns="finding").to_string()
