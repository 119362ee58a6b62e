"""The label space and metric that the answer leads with. Final targets have no say in them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rankshift.analysis.ranked_scores import Ranking
from rankshift.analysis.views import COMMON, NATIVE, TargetView, may_select
from rankshift.stats.metrics import METRICS
from rankshift.stats.yes_no import YES_NO_METRICS


def order_spaces(views: Sequence[TargetView], yes_no_first: bool = False) -> tuple[str, ...]:
    """The label spaces, by how many (model, target) pairs they score; among equals, named spaces
    before native, and common classes before all classes. Those at another class mix come last.
    """
    by_name = {view.name: view for view in views}
    scored: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for view in may_select(views) or views:
        scored[view.name] |= {(view.target.name, model) for model in view.predictions}
    bases = list(dict.fromkeys(space.removesuffix(COMMON) for space in [*scored, *by_name]))

    def priority(space: str) -> tuple[int, ...]:
        base, view = space.removesuffix(COMMON), by_name[space]
        kind = bool(view.mix), view.is_yes_no != yes_no_first
        return *kind, -len(scored[space]), base == NATIVE, bases.index(base), space == base

    return tuple(sorted(by_name, key=priority))


def leading_metric(in_space: Sequence[Ranking], requested: str) -> str:
    """The requested metric, unless it would hide models that the default one ranks.

    A yes-or-no metric is only replaced if no model has it.
    """
    deciding = [ranking for ranking in in_space if not ranking.view.target.final] or in_space
    count = Counter(ranking.metric for ranking in deciding for _ in ranking.models)
    if in_space[0].view.is_yes_no:
        return next(metric for metric in (requested, *YES_NO_METRICS) if count[metric])
    return requested if count[requested] == count[METRICS[0]] else METRICS[0]
