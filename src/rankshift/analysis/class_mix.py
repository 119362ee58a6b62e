"""What the targets' class mixes do to their scores."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from rankshift.analysis.facts import Capped, ClassMixDiffers
from rankshift.analysis.ranked_scores import Ranking, shared_models
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.views import ClassMix, TargetView
from rankshift.readers.spelling import name_key

BALANCED = "balanced"
# Two mixes differ much if this share of the items would have to change class to match them,
MOVED_SHARE = 0.15
# or if a class with at least COMMON_SHARE of one has RATIO times less of the other.
COMMON_SHARE, RATIO = 0.05, 3


def mix_of(items: Mapping[str, float], among: Collection[str] | None = None) -> ClassMix:
    """The shares of `items` by class, within the classes whose `name_key` is in `among`."""
    kept = {name_key(c): n for c, n in items.items() if among is None or name_key(c) in among}
    return tuple(sorted((key, count / sum(kept.values())) for key, count in kept.items()))


def _class_items(view: TargetView) -> dict[str, int]:
    return {label: items for label, (items, _) in view.class_sizes.items()}


def shared_mixes(first: TargetView, second: TargetView) -> tuple[ClassMix, ClassMix] | None:
    """Each view's mix of the classes that both have. None if those are fewer than two."""
    shared = set(map(name_key, first.labels)) & set(map(name_key, second.labels))
    if len(shared) < 2 or not first.exclusive:
        return None
    return mix_of(_class_items(first), shared), mix_of(_class_items(second), shared)


def mixes_for_gaps(view: TargetView, views: Sequence[TargetView]) -> list[ClassMix]:
    """The mixes at which `add_gaps` needs the view's scores."""
    others = [other for other in views if other.name == view.name and other is not view]
    pairs = [] if view.mix else [shared_mixes(view, other) for other in others]
    return list(dict.fromkeys(mix for pair in pairs if pair for mix in pair))


def views_at_mix(views: Sequence[TargetView], name: str) -> list[TargetView]:
    """The views at the class mix of the target `name`, in each space that it is scored in, or with
    their classes BALANCED. A view needs two classes of the mix."""
    given = {view.name: mix_of(_class_items(view)) for view in views if view.target.name == name}
    mixed = []
    for view in views:
        mix = given.get(view.name, ()) if given else mix_of(dict.fromkeys(view.labels, 1))
        if view.exclusive and len(dict(mix).keys() & set(map(name_key, view.labels))) > 1:
            mixed.append(replace(view, mix=mix, mix_name=name))
    return mixed


def add_gaps(tables: TableBuilder, rankings: Sequence[Ranking]) -> None:
    """`rankings` are all the targets of one space and metric.

    Behaviour within classes is the gap at equal mixes, averaged over the two targets' mixes. The
    rest is the mix's, so a class that one target lacks counts there.
    """
    for a, b in combinations(rankings, 2):
        mixes, models = shared_mixes(a.view, b.view), shared_models(a.resampled, b.resampled)
        if mixes and not a.view.mix:
            in_a, in_b = a.indices(models), b.indices(models)
            gap = b.estimates.value[in_b] - a.estimates.value[in_a]
            within = sum(b.at_mix[mix][in_b] - a.at_mix[mix][in_a] for mix in mixes) / 2
            row = {"gap": gap, "class_mix": gap - within, "within_classes": within}
            tables.add("gaps", **a.key, target_a=a.target, target_b=b.target, model=models, **row)


def note_differing_mixes(tables: TableBuilder, views: Sequence[TargetView]) -> None:
    """Warns of the two of one space's views whose mixes differ most, if they differ much."""
    pairs = [(a, b, mixes) for a, b in combinations(views, 2) if (mixes := shared_mixes(a, b))]
    if pairs := [pair for pair in pairs if _differ_much(*pair[2])]:
        a, b, mixes = max(pairs, key=lambda pair: _moved_share(*pair[2]))
        label, in_a, in_b = _most_changed(*mixes, a.labels)
        tables.caveat(ClassMixDiffers(label, {a.target.name: in_a, b.target.name: in_b}))


def note_cap(tables: TableBuilder, view: TargetView) -> None:
    """Says how a cap changed the view's class mix."""
    if not view.exclusive:
        return
    uncapped = Counter(_class_items(view))
    for (label, dataset), items in view.target.capped.items():
        if (counted_as := view.class_of(label, dataset)) is not None:
            uncapped[counted_as] += items
    label, before, after = _most_changed(mix_of(uncapped), mix_of(_class_items(view)), view.labels)
    if abs(after - before) >= 0.01:
        dropped, name = sum(view.target.capped.values()), view.target.name
        tables.caveat(Capped(dropped, view.name, label, before, after, target=name))


def _moved_share(first: ClassMix, second: ClassMix) -> float:
    return sum(abs(a - b) for (_, a), (_, b) in zip(first, second, strict=True)) / 2


def _differ_much(first: ClassMix, second: ClassMix) -> bool:
    shares = [sorted([a, b]) for (_, a), (_, b) in zip(first, second, strict=True)]
    rarer = any(high >= max(COMMON_SHARE, RATIO * low) for low, high in shares)
    return rarer or _moved_share(first, second) >= MOVED_SHARE


def _most_changed(
    first: ClassMix, second: ClassMix, labels: Sequence[str]
) -> tuple[str, float, float]:
    """The one of `labels` whose share differs most, with its two shares."""
    a, b = dict(first), dict(second)
    shares = [(label, a[key], b[key]) for label in labels if (key := name_key(label)) in a]
    return max(shares, key=lambda entry: round(abs(entry[1] - entry[2]), 9))
