"""Whether two targets show the same patients, and so must be resampled together."""

from collections.abc import Mapping
from itertools import combinations

from rankshift.errors import option
from rankshift.inputs.truth import Truth
from rankshift.readers.spelling import name_key


def assign_datasets(
    truths: Mapping[str, Truth], declared: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    """Each target's dataset, and what was decided unasked.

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
