"""In a few sentences: whether the choice turns on the site, the metric or the rule."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import pandas as pd

from rankshift.analysis.results import TIE
from rankshift.report.sections.swaps import reversal_summary
from rankshift.report.view import ReportView
from rankshift.report.words import RULE_NAMES, listing, metric_name


def what_matters(view: ReportView) -> Iterator[str]:
    if view.scores:
        yield from _agreement(view)
        yield from filter(None, [" ".join([*_other_metrics(view), *_selection_rules(view)])])


def _selection_rules(view: ReportView) -> Iterator[str]:
    """What each selection rule picks, given every target that may select, if they differ."""
    rules = defaultdict(list)
    for row in view.rows("rule_picks").itertuples() if len(view.choosing) > 1 else ():
        rule, picked = RULE_NAMES[row.rule].removesuffix(" elsewhere"), row.model.split(TIE)
        rules[listing(sorted(picked)) + " (tied)" * (len(picked) > 1)].append(f"the {rule}")
    if len(rules) > 1:
        yield f"The rule matters: {_picks(rules)}."


def _picks(by_model: Mapping[str, list[str]]) -> str:
    """Such as "MCC picks a; macro F1 and mAUROC pick b"."""
    return "; ".join(
        f"{listing(criteria, 8)} {'picks' if len(criteria) == 1 else 'pick'} {model}"
        for model, criteria in by_model.items()
    )


def _agreement(view: ReportView) -> Iterator[str]:
    pairs = view.rows("agreement").dropna(subset="spearman").sort_values("spearman", kind="stable")
    if pairs.empty:
        yield from filter(None, [reversal_summary(view)])
        return
    worst, highest = pairs.iloc[0], f"{pairs['spearman'].iloc[-1]:z.2f}"
    between, rho = f"{worst['target_a']} and {worst['target_b']}", f"{worst['spearman']:z.2f}"
    meaning = "(Spearman's rho: 1 is the same order, 0 no relation)"
    if len(pairs) == 1 or rho == highest:
        sites = between if len(pairs) == 1 else "any two sites"
        opening = f"The models' ranks at {sites} correlate by {rho} {meaning}."
    else:
        opening = f"Between sites, the models' ranks correlate by {rho} to {highest} {meaning}, "
        opening += f"and least between {between}."
    if pd.isna(worst["ceiling"]):
        opening += " At least one of those sites is too small to give a steady order."
    else:
        opening += (
            f" If only the luck of which {view.sampled} came set them apart, about "
            f"{worst['ceiling']:.2f} would be expected: this is the noise ceiling."
        )
    yield opening
    yield from filter(None, [reversal_summary(view)])


def _other_metrics(view: ReportView) -> Iterator[str]:
    home = next(iter(view.choosing), None)
    if home is None or view.deciding is not view or len(view.eligible(home)) < 2:
        return
    skipped = {view.metric, *view.rows("stand_ins", metric=None)["metric"]}
    others = [view.at(view.space, name) for name in view.metrics if name not in skipped]

    def comparable(target: str) -> list[ReportView]:
        """Leaves out a metric that has no score for the winner, as mAUROC may."""
        scored = (other for other in others if target in other.scores and other.winners(target))
        return [o for o in scored if set(view.winners(target)) <= set(o.scores[target].index)]

    def disagreeing(target: str) -> list[ReportView]:
        chosen = set(view.winners(target))
        return [other for other in comparable(target) if set(other.winners(target)) != chosen]

    metrics = defaultdict(list)
    for other in disagreeing(home):
        metrics[listing(other.winners(home))].append(metric_name(other.metric))
    if metrics:
        yield f"The metric matters at {home}: {_picks(metrics)}."
    elif comparable(home):
        yield f"Every other metric has the same winner at {home}."
    if varying := [target for target in view.scores if target != home and disagreeing(target)]:
        yield f"At {listing(varying, 3)}, the winner depends on the metric."
