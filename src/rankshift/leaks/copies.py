"""The same image in two splits: by its bytes, by its appearance, or by its name alone."""

from collections.abc import Iterator, Sequence

from rankshift.leaks import search
from rankshift.leaks.items import Item, Match, index_by
from rankshift.leaks.signatures import Signatures
from rankshift.progress import progress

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
    originals = index_by(earlier, lambda a: a.hash if a.hash in signatures.rows else "")
    readable = (b for b in later if b.hash in signatures.rows)
    queries = index_by(readable, lambda b: "" if b.hash in originals else b.hash)
    with progress("Comparing images", len(queries)) as advance:
        details = signatures.details_of(originals), signatures.details_of(queries)
        nearest = search.closest(*details, advance)
    candidates = list(originals.values())
    for items, row, similarity, copied in zip(queries.values(), *nearest, strict=True):
        if copied:
            for b in items:
                yield Match("near_duplicate", candidates[row][0], b, similarity=float(similarity))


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
    by_name = index_by(earlier, lambda a: a.name if a.hash in signatures.rows else "")
    readable = (b for b in later if b.hash in signatures.rows)
    pairs = [(a, b) for b in readable for a in by_name.get(b.name, [])[:NAMESAKES]]
    nearest = search.compare(
        signatures.details_of(a.hash for a, _ in pairs),
        signatures.details_of(b.hash for _, b in pairs),
    )
    for (a, b), _, similarity, copied in zip(pairs, *nearest, strict=True):
        if copied:
            yield Match("same_name", a, b, similarity=float(similarity))
