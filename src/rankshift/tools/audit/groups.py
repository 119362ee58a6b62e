"""The same patient or video in two splits, and neighbouring frames of it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rankshift.columns.missing import names_no_group
from rankshift.columns.tags import is_pseudonym
from rankshift.tools.audit.items import Item, Match, index_by

# A long hexadecimal name or a UUID was drawn at random, so no two datasets share it by chance.
RANDOM_NAME = re.compile(r"(?=.*[a-f])(?=.*\d)(?:[0-9a-f]-?){12,}", re.IGNORECASE)


@dataclass(frozen=True)
class SharedGroup:
    name: str
    earlier: Sequence[Item]
    later: Sequence[Item]


def shared_groups(
    earlier: Sequence[Item], later: Sequence[Item], copies: Sequence[Match]
) -> tuple[list[SharedGroup], list[str]]:
    """The groups in both splits, and the names that two unrelated datasets merely both use.

    Datasets do share a group if its name is random or a pseudonym, or if it holds the same image
    in both splits.
    """
    certain = (copy for copy in copies if not copy.suspected)
    proven = {(a.dataset, b.dataset, b.group) for _, a, b, *_ in certain if a.group == b.group}
    earlier_by_group = index_by(earlier, lambda a: a.group)
    shared, coincidences = [], []
    for name, later_items in sorted(index_by(later, lambda b: b.group).items()):
        if name not in earlier_by_group or names_no_group(name):
            continue
        is_unique = RANDOM_NAME.fullmatch(name) or is_pseudonym(name)
        links = [
            (first, second)
            for first in {a.dataset for a in earlier_by_group[name]}
            for second in {b.dataset for b in later_items}
            if first == second or is_unique or (first, second, name) in proven
        ]
        if not links:
            coincidences.append(name)
        for dataset in sorted({second for _, second in links}):
            linked = [a for a in earlier_by_group[name] if (a.dataset, dataset) in links]
            shared.append(
                SharedGroup(name, linked, [b for b in later_items if b.dataset == dataset])
            )
    return shared, coincidences


def adjacent(group: SharedGroup, distance: int) -> Iterator[Match]:
    """Items whose frame number is 1 to `distance` away from one of the earlier split."""
    frames = {frame: a for a in reversed(group.earlier) if (frame := a.frame) is not None}
    numbers = sorted(frames)
    for b in group.later:
        if (frame := b.frame) is None:
            continue
        below, above = bisect_left(numbers, frame), bisect_right(numbers, frame)
        neighbours = numbers[max(below - 1, 0) : below] + numbers[above : above + 1]
        if neighbours:
            apart, nearest = min((abs(number - frame), number) for number in neighbours)
            if apart <= distance:
                yield Match("adjacent", frames[nearest], b, frames_apart=apart)
