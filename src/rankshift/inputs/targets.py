"""A truth as the analysis's target: its dataset, folds, given draws and image files."""

import json
from collections.abc import Mapping
from itertools import combinations
from pathlib import Path

import numpy as np

from rankshift.analysis.cohorts.cohort import History, Loss
from rankshift.analysis.evidence import Target
from rankshift.datasets.dropped import Step
from rankshift.errors import InputError, option
from rankshift.inputs.images import match_images
from rankshift.inputs.settings import GivenDraws, InputSettings
from rankshift.inputs.truth import Truth, extra_name
from rankshift.readers.spelling import name_key


def make_target(name: str, truth: Truth, dataset: str, settings: InputSettings) -> Target:
    items = truth.items.assign(dataset=dataset)
    parts = {"": items}
    if settings.fold and (column := extra_name(settings.fold)) in items:
        if len(empty := items.index[items[column] == ""]):
            raise InputError(
                f"{truth.path}, row {empty[0]}: column '{settings.fold}' is empty\n"
                "  Give every item its fold."
            )
        parts = {str(fold): part for fold, part in items.groupby(column)}
    counts = {"no label": truth.unlabelled, "not predicted": truth.unpredicted}
    excluded = {reason: count for reason, count in counts.items() if count}
    draws = settings.draws.get(name)
    if draws is not None and (excluded or len(parts) > 1):
        raise InputError(
            f"{truth.path} has folds or rows that are left out, so given draws don't fit it\n"
            f"  Leave out {option('--draws')}, to have them drawn."
        )
    return Target(
        name,
        parts,
        final=name in settings.final,
        held_out_of="source" if name == settings.held_out else None,
        excluded=excluded,
        draws=None if draws is None else _read_draws(draws, truth),
        history=_history(truth, dataset),
    )


def _history(truth: Truth, dataset: str) -> History:
    if truth.listed is None or len(truth.listed) == len(truth.items):
        return History(is_whole=True)
    gone = truth.listed.drop(truth.items.index).assign(dataset=dataset)
    is_blank = gone["label"] == ""
    losses = Loss.of(Step.NO_LABEL, gone[is_blank]), Loss.of(Step.UNPREDICTED, gone[~is_blank])
    return History(losses, is_whole=True)


def _read_draws(source: GivenDraws | Path | str, truth: Truth) -> GivenDraws:
    where = source if isinstance(source, Path | str) else "draws"
    fault = InputError(
        f"{where} is no list of two or more draws from the {len(truth.items):,} rows of "
        f"{truth.path}\n  Give JSON such as [[0, 2], [1, 2]], counting rows from 0."
    )
    try:
        listed = json.loads(Path(source).read_bytes()) if isinstance(source, Path | str) else source
        draws = [np.asarray(draw) for draw in listed]
    except OSError as error:
        raise InputError(f"{where} can't be read: {error.strerror}\n  Check the path.") from None
    except (ValueError, TypeError, RecursionError):
        raise fault from None
    if len(draws) < 2 or not all(
        draw.ndim == 1
        and draw.dtype.kind in "iu"
        and 0 <= draw.min() <= draw.max() < len(truth.items)
        for draw in draws
    ):
        raise fault
    return [draw.tolist() for draw in draws]


def assign_datasets(
    truths: Mapping[str, Truth], declared: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    """Each target's dataset, and what was decided unasked. A dataset's are resampled together.

    Equal group names prove nothing, as two hospitals both have a patient 1. Shared items do.
    """
    datasets = {name: declared.get(name, name) for name in truths}
    settled = set(declared)
    warnings = []
    for pair in combinations(truths, 2):
        first, second = pair if pair[1] not in settled else pair[::-1]
        if second not in settled and _same_items(truths[first], truths[second]):
            datasets[second] = datasets[first]
            settled |= {first, second}
            warnings.append(
                f"{pair[0]} and {pair[1]} share items, so their groups are resampled together. "
                f"If they are unrelated, give each its own {option('--dataset')}"
            )
    for first, second in combinations(truths, 2):
        if datasets[first] != datasets[second] and not {first, second} <= declared.keys():
            groups = [set(truths[name].items["group"].unique()) for name in (first, second)]
            if shared := (groups[0] & groups[1]) - {""}:
                warnings.append(
                    f"{len(shared):,} group name(s) occur in both {first} and {second}, and are "
                    "taken for different patients. If they are the same, give both one "
                    f"{option('--dataset')}"
                )
    return datasets, warnings


def _same_items(first: Truth, second: Truth) -> bool:
    """Most of the smaller one's items recur, in the same groups, with labels that agree well
    beyond chance: numbered items also recur in unrelated sets, but their labels don't."""
    tables = [
        truth.items[["item", "group", "label"]].drop_duplicates("item") for truth in (first, second)
    ]
    both = tables[0].merge(tables[1], on=["item", "group"])
    if len(both) < min(map(len, tables)) / 2:
        return False
    a, b = both["label_x"].map(name_key), both["label_y"].map(name_key)
    chance = (a.value_counts(normalize=True) * b.value_counts(normalize=True)).sum()
    return bool((a == b).mean() - chance >= 0.25 * (1 - chance))


def find_images(target: Target, folder: Path) -> tuple[dict[str, Path], list[str]]:
    """The files below `folder` by item, and a warning if some have none."""
    if not folder.is_dir():
        raise InputError(f"{option('--images')}: {folder} is not a folder\n  Check the path.")
    items = sorted({item for part in target.parts.values() for item in part["item"]})
    files = match_images(items, folder)
    missing = [item for item in items if item not in files]
    if not files:
        raise InputError(
            f"{option('--images')}: {folder} has no image named like an item of {target.name}\n"
            f"  Give the folder that holds {missing[0]}."
        )
    warning = (
        f"{folder} has no image, or several, for {len(missing):,} of the {len(items):,} items of "
        f"{target.name}. They are scored, but not shown."
    )
    return files, [warning] if missing else []
