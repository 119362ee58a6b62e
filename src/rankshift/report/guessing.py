"""How a score stands to that of guessing."""

import pandas as pd

from rankshift.analysis.tasks import ALL_FORMULAS
from rankshift.analysis.views import COMMON
from rankshift.report.view import ReportView
from rankshift.stats.metrics import FORMULAS, guessing_score
from rankshift.stats.yes_no import NEGATIVE, POSITIVE

NEAR = 0.1  # of the way from a guess's score to a perfect one
_SHARE_OF = {"average_precision": POSITIVE, "ppv": POSITIVE, "npv": NEGATIVE}


def chance_score(view: ReportView, target: str) -> float | None:
    """That of guessing. None where no one figure stands for it."""
    if (formula := ALL_FORMULAS[view.metric]).chance is not None:
        return formula.chance
    if view.is_of_videos:
        return None
    if view.has_findings:
        return _chance_of_findings(view, target)
    rows = view.rows("class_counts", target=target)
    items = rows["items"].to_numpy(float)
    shares, has_other_mix = items / items.sum(), view.space != view.base
    if view.metric in _SHARE_OF:
        is_wanted = rows["label"].to_numpy() == _SHARE_OF[view.metric]
        return None if has_other_mix else float(shares[is_wanted].sum())
    if formula.true_class or (has_other_mix and not formula.macro):
        return None
    return guessing_score(formula, shares)


def _chance_of_findings(view: ReportView, target: str) -> float:
    """For F1, that of calling every finding in every item."""
    rows = view.rows("findings", space=view.base.removesuffix(COMMON), target=target, metric=None)
    rows = rows[rows["finding"].isin(view.rows("class_counts", target=target)["label"])]
    shares = (rows["positives"] / rows["items"]).groupby(rows["finding"]).first()
    by_metric = {"mean_average_precision": shares, "macro_f1": 2 * shares / (1 + shares)}
    return float(by_metric[view.metric].mean()) if view.metric in by_metric else 0.5


def is_near(value: float, chance: float) -> bool:
    """With many classes or a rare finding, a low score can still be many times a guess's."""
    return value - chance < NEAR * (1 - chance) and not value >= 2 * chance > 0


def is_at_chance(view: ReportView, target: str, model: str) -> bool:
    """Whether its score's interval reaches down to a guess's, or its MCC's does."""
    if not _is_comparable(view, target, model):
        return False
    rows = view.rows("scores", metric=None, target=target, model=model)
    scores = zip(rows["metric"], rows["low"], rows["value"], strict=True)
    lows = {metric: low if pd.notna(low) else value for metric, low, value in scores}
    levels = {view.metric: chance_score(view, target)}
    if ALL_FORMULAS[view.metric].chance is None:
        levels["frame_mcc" if view.is_of_videos else "mcc"] = FORMULAS["mcc"].chance
    return any(
        level is not None and pd.notna(lows.get(metric)) and lows[metric] <= level
        for metric, level in levels.items()
    )


def near_guessing(view: ReportView, target: str, model: str) -> str:
    """If the model's score is little above a guess's, a clause with the figures. Otherwise ""."""
    if not _is_comparable(view, target, model):
        return ""
    if view.is_yes_no and not ALL_FORMULAS[view.metric].of_scores:
        rows = view.rows("scores", metric=None, target=target, model=model).set_index("metric")
        found, cleared = rows["value"].reindex(["sensitivity", "specificity"])
        figures = f"has sensitivity {found:.3f} and specificity {cleared:.3f}"
        return f"{figures}, where a guess's add up to 1" * (found + cleared - 1 < NEAR)
    value, chance = view.scores[target]["value"][model], chance_score(view, target)
    if chance is None or not is_near(value, chance):
        return ""
    return f"scores {value:z.3f}, where guessing scores {chance:.3f}"


def hopeless_sites(view: ReportView) -> list[str]:
    """The targets where every model that counts is near guessing."""
    return [
        target
        for target in view.scores
        if len(models := view.eligible(target).index)
        and all(near_guessing(view, target, model) for model in models)
    ]


def _is_comparable(view: ReportView, target: str, model: str) -> bool:
    is_scored = target in view.scores and model in view.scores[target].index
    return is_scored and (view.has_findings or len(view.rows("class_counts", target=target)) > 1)
