"""One image with two labels, within a split or across two."""

from collections.abc import Iterator, Sequence

from rankshift.readers.spelling import name_key
from rankshift.tools.audit.items import Item, Match, index_by

# Below this, a match may be a later moment of the same scene, which can rightly differ in label.
SAME_MOMENT = 0.9


def within(items: Sequence[Item]) -> Iterator[Match]:
    """The same file, or without files the same item, under a second label."""
    labelled = (item for item in items if item.label)
    for first, *others in index_by(labelled, _identity).values():
        for other in others:
            if _differ(first, other):
                yield Match("label_conflict", first, other)


def across(earlier: Sequence[Item], matches: Sequence[Match]) -> Iterator[Match]:
    # The match is one of possibly several entries for the earlier image, and any may disagree.
    entries = index_by(earlier, _identity)
    for match in filter(_one_image, matches):
        if a := next((a for a in entries[_identity(match.a)] if _differ(a, match.b)), None):
            yield match._replace(kind="label_conflict", a=a)


def comparable(earlier: Sequence[Item], later: Sequence[Item]) -> bool:
    """Whether both splits have labels, in one vocabulary as far as can be told."""
    labels = ({item.label for item in items} - {""} for items in (earlier, later))
    first, second = (set(map(name_key, names)) for names in labels)
    return bool(first & second) or len(first) == len(second) == 1


def _one_image(match: Match) -> bool:
    if match.kind != "near_duplicate":
        return match.kind == "identical" or match.suspected
    a, b = match.a, match.b
    other_frame = bool(a.group) and a.group == b.group and a.frame != b.frame
    return not other_frame and (match.similarity or 0) >= SAME_MOMENT


def _identity(item: Item) -> str | tuple[str, str, str]:
    return item.hash or (item.dataset, item.group, item.item)


def _differ(a: Item, b: Item) -> bool:
    return bool(a.label and b.label) and name_key(a.label) != name_key(b.label)
