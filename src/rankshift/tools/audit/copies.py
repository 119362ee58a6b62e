"""The same image in two splits: by its bytes, by its appearance, or by its name alone."""

from collections.abc import Iterator, Sequence

from rankshift.progress import progress
from rankshift.tools.audit import search
from rankshift.tools.audit.items import Item, Match, index_by
from rankshift.tools.audit.signatures import Signatures

NAMESAKES = 3  # how many files of one name are compared with a copy that matched another name


def identical(earlier: Sequence[Item], later: Sequence[Item]) -> Iterator[Match]:
    by_content = index_by(earlier, lambda a: a.hash)
    by_both = index_by(earlier, lambda a: (a.hash, a.name))
    for b in later:
        if b.hash in by_content:
            a = by_both.get((b.hash, b.name), by_content[b.hash])[0]
            yield Match("identical", a, b, similarity=1.0)


def near_duplicates(
    earlier: Sequence[Item], later: Sequence[Item], signatures: Signatures
) -> Iterator[Match]:
    """Only for items without an identical match, which is always the closer one."""
    known = {a.hash for a in earlier}
    remaining = [b for b in later if b.hash not in known]
    for view in (signatures.objects, signatures.images):
        originals = index_by((a for a in earlier if a.hash in view.rows), lambda a: a.hash)
        queries = index_by((b for b in remaining if b.hash in view.rows), lambda b: b.hash)
        with progress("Comparing images", len(queries)) as advance:
            nearest = search.closest(view.details_of(originals), view.details_of(queries), advance)
        candidates, matched = list(originals.values()), set()
        for key, row, similarity, copied in zip(queries, *nearest, strict=True):
            if copied and signatures.for_pair(candidates[row][0].hash, key) is view:
                matched.add(key)
                for b in queries[key]:
                    yield _near_duplicate(candidates[row][0], b, similarity, signatures)
        remaining = [b for b in remaining if b.hash not in matched]


def _near_duplicate(a: Item, b: Item, similarity: float, signatures: Signatures) -> Match:
    # Unrelated objects can have one outline, so with no texture to compare this is a suspicion.
    by_outline = signatures.for_pair(a.hash, b.hash) is signatures.images
    suspected = by_outline and {a.hash, b.hash} <= signatures.outlined
    return Match("near_duplicate", a, b, suspected, float(similarity))


def same_names(
    earlier: Sequence[Item], later: Sequence[Item], copies: Sequence[Match], signatures: Signatures
) -> Iterator[Match]:
    """Shared names that the files confirm or that no files can settle, but none they refute."""
    confirmed = {copy.b: copy for copy in copies if copy.a.name == copy.b.name}
    others = [copy.b for copy in copies if copy.b not in confirmed]
    confirmed.update((copy.b, copy) for copy in _like_a_namesake(earlier, others, signatures))

    # A file's namesakes without a file stay suspect, and so do all those of an item without one.
    by_name = index_by(earlier, lambda a: a.name)
    without_file = index_by(earlier, lambda a: "" if a.hash else a.name)
    for b in later:
        if b in confirmed:
            yield confirmed[b]._replace(kind="same_name")
        elif namesakes := (without_file if b.hash else by_name).get(b.name):
            a = max(namesakes, key=lambda a: (a.group == b.group, a.label == b.label))
            yield Match("same_name", a, b, suspected=True)


def _like_a_namesake(
    earlier: Sequence[Item], later: Sequence[Item], signatures: Signatures
) -> Iterator[Match]:
    by_name = index_by(earlier, lambda a: a.name if a.hash in signatures.images.rows else "")
    readable = (b for b in later if b.hash in signatures.images.rows)
    namesakes = [(a, b) for b in readable for a in by_name.get(b.name, [])[:NAMESAKES]]
    for view in (signatures.images, signatures.objects):
        pairs = [(a, b) for a, b in namesakes if signatures.for_pair(a.hash, b.hash) is view]
        nearest = search.compare(
            view.details_of(a.hash for a, _ in pairs), view.details_of(b.hash for _, b in pairs)
        )
        for (a, b), _, similarity, copied in zip(pairs, *nearest, strict=True):
            if copied:
                yield _near_duplicate(a, b, similarity, signatures)
