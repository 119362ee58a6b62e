"""Macro scores without the classes that lie in too few groups to show how they vary."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rankshift.analysis.blind_spots import FEW
from rankshift.analysis.facts import Reason
from rankshift.analysis.ranked_scores import OtherClasses, Ranking
from rankshift.analysis.slices import score_subset
from rankshift.analysis.views import TargetView


def with_other_classes(view: TargetView, rankings: Mapping[str, Ranking]) -> dict[str, Ranking]:
    """The view's rankings by metric. Those that such a class makes unreliable get `others`."""
    blocked = [m for m, r in rankings.items() if r.formula.macro and Reason.THIN_CLASS in r.notes]
    by_part = view.class_sizes_by_part.values()
    thin = {label for sizes in by_part for label, (_, groups) in sizes.items() if groups <= FEW}
    if not blocked or view.mix or any(len(sizes.keys() - thin) < 2 for sizes in by_part):
        return dict(rankings)
    left_out = [view.classes.index(label) for label in thin]
    kept = {name: ~np.isin(part.truth, left_out) for name, part in view.parts.items()}
    others = OtherClasses(tuple(sorted(thin)), score_subset(view.where(kept)).rankings)
    return dict(rankings) | {
        metric: replace(rankings[metric], others=others)
        for metric in blocked
        if metric in others.rankings and others.rankings[metric].models == rankings[metric].models
    }
