"""Checking pairs of splits for every kind of leak."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rankshift.columns.missing import names_no_group
from rankshift.report.words import count
from rankshift.tools.audit import conflicts, copies, groups
from rankshift.tools.audit.items import Item, Match, Split, items_of
from rankshift.tools.audit.result import KINDS, Audit, build_audit, read_audit
from rankshift.tools.audit.signatures import Signatures, load_signatures

__all__ = ["Audit", "Split", "find_leaks", "read_audit"]

NO_IMAGE_FILE = (
    "no image file, so identical files and near duplicates were not checked, "
    "and a shared name is only a suspicion"
)

TableRow = dict[str, Any]


def find_leaks(pairs: Sequence[tuple[Split, Split]], cache: Path, distance: int = 1) -> Audit:
    """Checks each pair (earlier, later) of splits for every kind of leak.

    Thumbnails are kept under the folder `cache`. Frames up to `distance` apart are adjacent.
    """
    splits = {split: items_of(split) for pair in pairs for split in pair}
    files = {i.hash: i.path for items in splits.values() for i in items if _has_image(i)}
    signatures = load_signatures(files, cache)

    rows: dict[str, list[TableRow]] = {"leaks": [], "affected": [], "counts": []}
    unchecked = [
        note
        for split, items in splits.items()
        for note in _unchecked_notes(split.name, items, signatures)
    ]
    for first, second in pairs:
        names = {"split_a": first.name, "split_b": second.name}
        earlier, later = splits[first], splits[second]
        matches, shared, notes = _check_pair(earlier, later, signatures, distance)
        unchecked += [f"{first.name} and {second.name} {note}" for note in notes]

        leaks = [*_group_rows(shared), *_match_rows(matches)]
        leaked = {match.b.item for match in matches}
        leaked.update(b.item for group in shared for b in group.later)
        counts = dict.fromkeys(_checkable(earlier, later), 0) | Counter(r["kind"] for r in leaks)
        sizes = {"items": len({b.item for b in later}), "leaked": len(leaked)}
        rows["leaks"] += [names | leak for leak in leaks]
        rows["affected"] += [names | {"item": item} for item in sorted(leaked)]
        rows["counts"].append(names | sizes | counts)

    for name, items in {split.name: items for split, items in splits.items()}.items():
        names = {"split_a": name, "split_b": name}
        rows["leaks"] += [names | leak for leak in _match_rows(conflicts.within(items))]
    return build_audit(rows, list(dict.fromkeys(unchecked)))


def _check_pair(
    earlier: Sequence[Item], later: Sequence[Item], signatures: Signatures, distance: int
) -> tuple[list[Match], list[groups.SharedGroup], list[str]]:
    duplicates = [
        *copies.identical(earlier, later),
        *copies.near_duplicates(earlier, later, signatures),
    ]
    shared, coincidences = groups.shared_groups(earlier, later, duplicates)
    matches = [*duplicates, *copies.same_names(earlier, later, duplicates, signatures)]
    notes = []
    if coincidences:
        notes.append(
            f"both use {count(len(coincidences), 'group name')}, such as '{coincidences[0]}', "
            "but in different datasets. These were taken for different groups."
        )
    if conflicts.comparable(earlier, later):
        matches += list(conflicts.across(earlier, matches))
    elif matches and any(a.label for a in earlier) and any(b.label for b in later):
        notes.append("have no label in common, so their labels were not compared.")
    for group in shared:
        matches += groups.adjacent(group, distance)
    return matches, shared, notes


def _group_rows(shared: Sequence[groups.SharedGroup]) -> Iterable[TableRow]:
    rows: dict[str, TableRow] = {}
    for group in shared:
        names = {"kind": "group", "item_a": group.name, "item_b": group.name, "status": "found"}
        sizes = {"label_a": "", "label_b": "", "rows_a": len(group.earlier), "rows_b": 0}
        rows.setdefault(group.name, names | sizes)["rows_b"] += len(group.later)
    return rows.values()


def _match_rows(matches: Iterable[Match]) -> Iterator[TableRow]:
    """One row per kind and item, though a table may list an item twice."""
    unique: dict[tuple[int, str], Match] = {}
    for match in matches:
        unique.setdefault((list(KINDS).index(match.kind), match.b.item), match)
    for _, match in sorted(unique.items()):
        yield {
            "kind": match.kind,
            "item_a": match.a.item,
            "item_b": match.b.item,
            "status": "suspected" if match.suspected else "found",
            "similarity": match.similarity and round(match.similarity, 3),
            "frames_apart": match.frames_apart,
            "label_a": match.a.label,
            "label_b": match.b.label,
        }


def _has_image(item: Item) -> bool:
    return bool(item.path and item.hash) and item.media != "clip"


def _checkable(earlier: Sequence[Item], later: Sequence[Item]) -> Iterator[str]:
    yield "same_name"
    if any(a.group for a in earlier) and any(b.group for b in later):
        yield from ("group", "adjacent")
    if any(a.hash for a in earlier) and any(b.hash for b in later):
        yield "identical"
    if any(map(_has_image, earlier)) and any(map(_has_image, later)):
        yield "near_duplicate"
    if conflicts.comparable(earlier, later):
        yield "label_conflict"


def _unchecked_notes(name: str, items: Sequence[Item], signatures: Signatures) -> Iterator[str]:
    """A sentence for each reason why some of a split's items escaped a check."""
    rows, blank = signatures.images.rows, signatures.images.details.blank
    bytes_only = "so only identical files could be found, not near duplicates"
    reasons = {
        NO_IMAGE_FILE: lambda i: not i.hash,
        f"a video clip, {bytes_only}": lambda i: i.hash and i.media == "clip",
        f"an unreadable image, {bytes_only}": lambda i: _has_image(i) and i.hash not in rows,
        f"a blank or wholly symmetric image, {bytes_only}": lambda i: (
            i.hash in rows and blank[rows[i.hash]] and i.hash not in signatures.objects.rows
        ),
        "no group, so shared groups and adjacent frames were not checked": lambda i: not i.group,
        "no frame number, so adjacent frames were not checked": (
            lambda i: i.group and i.frame is None
        ),
    }
    if gaps := sorted(filter(names_no_group, {item.group for item in items})):
        cause = f"the group '{gaps[0]}', which names nobody, so shared groups were not checked"
        reasons[cause] = lambda i: i.group in gaps
    total = len({item.item for item in items})
    for reason, applies in reasons.items():
        if skipped := {item.item for item in items if applies(item)}:
            subject = f"{len(skipped):,} of the {total:,} items of {name} (first: {min(skipped)})"
            subject = f"Every item of {name}" if len(skipped) == total else subject
            yield f"{subject}: {reason}."
