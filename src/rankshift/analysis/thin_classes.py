"""Macro scores without the classes that lie in too few groups to show how they vary."""

from collections.abc import Mapping
from dataclasses import replace

from rankshift.analysis.facts import Reason
from rankshift.analysis.ranked_scores import OtherClasses, Ranking
from rankshift.analysis.slices import score_subset
from rankshift.analysis.views import TargetView

THIN = frozenset((Reason.THIN_CLASS, Reason.RARE_FINDING))


def with_other_classes(view: TargetView, rankings: Mapping[str, Ranking]) -> dict[str, Ranking]:
    """The view's rankings by metric. Those that such a class makes unreliable get `others`."""
    blocked = [m for m, r in rankings.items() if r.formula.macro and THIN.intersection(r.notes)]
    if not blocked or view.mix:
        return dict(rankings)
    thin, needed = view.thin_classes.keys(), 2 if view.exclusive else 1
    if any(len(sizes.keys() - thin) < needed for sizes in view.class_sizes_by_part.values()):
        return dict(rankings)
    rest = view.without_classes(dict.fromkeys(view.parts, thin))
    others = OtherClasses(tuple(sorted(thin)), score_subset(rest).rankings)
    return dict(rankings) | {
        metric: replace(rankings[metric], others=others)
        for metric in blocked
        if metric in others.rankings and others.rankings[metric].models == rankings[metric].models
    }
