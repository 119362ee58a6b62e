"""Finding a network's tensors in a training checkpoint, among optimiser states and averages."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rankshift.errors import InputError, suggest
from rankshift.training.checkpoints.state_dicts import State, no_weights

MAX_DEPTH = 4
# Of the best match's tensors. An average of the weights may leave out the buffers.
MIN_SHARE = 0.25
COMPILED = "_orig_mod."  # torch.compile puts this in the names, at any depth
# What training frameworks keep beside a network, and prediction has no use for.
TRAINING_ONLY = re.compile(r"criterion|loss|metric|class_weight|pos_weight|n_averaged", re.I)


@dataclass(frozen=True)
class WeightSet:
    key: str  # where it lies in the file, such as "state_dict/model"
    state: State  # under the network's names
    beside: list[str]  # the tensors in the same state dict that belong to no set


def find_state(content: Any, path: Path, names: Collection[str], key: str | None) -> State:
    """All of a trained model: the tensors with these `names` in the `content` of a file."""
    found = find_weight_set(content, path, names, key)
    if found is None:
        largest: State = max(dict(_state_dicts(content, ())).values(), key=len)
        raise InputError(
            f"{path} has none of this network's tensors, such as {next(iter(names))}; it has "
            f"{next(iter(largest))}\n  Name the network that it was saved from."
        )
    unknown = [name for name in found.beside if not TRAINING_ONLY.search(name)]
    if unknown and key is None:
        raise InputError(
            f"{path} has {len(unknown)} tensors beside the network, such as {unknown[0]}\n"
            "  If predictions need them, build the whole model in a function with `code`. "
            f"If not, set `state_key: {found.key}`."
        )
    return found.state


def find_weight_set(
    content: Any, path: Path, names: Collection[str], key: str | None
) -> WeightSet | None:
    """The tensors with these `names`, under any prefix. `key` picks among several sets."""
    if not (dicts := dict(_state_dicts(content, ()))):
        raise no_weights(path)
    if not (sets := _weight_sets(dicts, names)):
        return None
    if key is not None:
        by_key = {found.key: found for found in sets}
        if key not in by_key:
            raise InputError(f"{path} has no weights under '{key}'\n  {suggest(key, by_key)}")
        return by_key[key]
    first, *others = sets
    if not all(_are_equal(first.state, other.state) for other in others):
        raise InputError(
            f"{path} holds {len(sets)} sets of weights, such as the last and averaged (EMA) ones\n"
            f"  Set `state_key` to one of: {', '.join(sorted(found.key for found in sets))}."
        )
    return first


def _state_dicts(content: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], State]]:
    if not isinstance(content, dict) or len(place) > MAX_DEPTH:
        return
    named = {key: value for key, value in content.items() if isinstance(key, str)}
    if state := {k.replace(COMPILED, ""): v for k, v in named.items() if isinstance(v, Tensor)}:
        yield place, state
    for key, value in named.items():
        yield from _state_dicts(value, (*place, key))


def _weight_sets(dicts: dict[tuple[str, ...], State], names: Collection[str]) -> list[WeightSet]:
    matches = {place: _prefixes(state, names) for place, state in dicts.items()}
    most = max((count for counts in matches.values() for count in counts.values()), default=0)
    sets = []
    for place, state in dicts.items():
        prefixes = [prefix for prefix, count in matches[place].items() if count > MIN_SHARE * most]
        groups: dict[str | None, dict[str, Tensor]] = {p: {} for p in [*prefixes, None]}
        for name, tensor in state.items():
            prefix = max(filter(name.startswith, prefixes), key=len, default=None)
            groups[prefix][name.removeprefix(prefix or "")] = tensor
        for prefix in prefixes:
            key = "/".join(filter(None, [*place, prefix.removesuffix(".")])) or "/"
            sets.append(WeightSet(key, groups[prefix], list(groups[None])))
    return sets


def _prefixes(state: State, names: Collection[str]) -> dict[str, int]:
    """What wrappers put before the network's names, with the number of tensors under each."""
    counts: dict[str, int] = {}
    remaining = set(state)
    while found := Counter(
        key[:start]
        for key in remaining
        for start in (0, *(dot.end() for dot in re.finditer(r"\.", key)))
        if key[start:] in names
    ):
        prefix = min(found, key=lambda prefix: (-found[prefix], len(prefix), prefix))
        counts[prefix] = found[prefix]
        remaining -= {prefix + name for name in names}
    return counts


def _are_equal(first: State, second: State) -> bool:
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)
