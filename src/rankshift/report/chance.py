"""What a guess would score, and whether a model is shown to do better."""

import pandas as pd

from rankshift.analysis.tasks import ALL_FORMULAS
from rankshift.report.view import ReportView
from rankshift.stats.metrics import FORMULAS
from rankshift.stats.yes_no import NEGATIVE, POSITIVE

_SHARE_OF = {"average_precision": POSITIVE, "ppv": POSITIVE, "npv": NEGATIVE}


def chance_score(view: ReportView, target: str) -> float | None:
    """That of guessing each class as often as it occurs. None where no one figure stands for it."""
    if (chance := ALL_FORMULAS[view.metric].chance) is not None:
        return chance
    items = view.rows("class_counts", target=target).set_index("label")["items"]
    if view.metric in FORMULAS and FORMULAS[view.metric].macro:
        return 1 / len(items)
    if view.space != view.base:  # the counts are not those of the class mix
        return None
    shares = items / items.sum()
    if view.metric in _SHARE_OF:
        return float(shares.get(_SHARE_OF[view.metric], 0))
    return float((shares**2).sum()) if view.metric in FORMULAS else None


def is_at_chance(view: ReportView, target: str, model: str) -> bool:
    """Whether its score's interval reaches down to a guess's, or its MCC's does."""
    if target not in view.scores or model not in view.scores[target].index:
        return False
    rows = view.rows("scores", metric=None, target=target, model=model).set_index("metric")
    levels = {view.metric: chance_score(view, target)}
    if ALL_FORMULAS[view.metric].chance is None:
        levels["mcc"] = FORMULAS["mcc"].chance
    lows = rows["low"].fillna(rows["value"])
    return len(view.rows("class_counts", target=target)) > 1 and any(
        level is not None and pd.notna(lows.get(metric)) and lows[metric] <= level
        for metric, level in levels.items()
    )
