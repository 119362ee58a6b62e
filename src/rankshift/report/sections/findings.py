"""Each of several findings: every model's score, who wins it, and its threshold."""

from collections.abc import Iterator
from functools import partial

from rankshift.analysis.views import COMMON
from rankshift.report.blocks import Block, Folded, SortableCell
from rankshift.report.figures.grids import heat_map, symmetric
from rankshift.report.figures.rows import intervals
from rankshift.report.findings import per_finding
from rankshift.report.sections.agreement import RHO
from rankshift.report.sections.classes import MAX_CLASSES
from rankshift.report.sections.curves import curve_figures
from rankshift.report.view import ReportView
from rankshift.report.words import capital, count, estimates, listing, metric_name


def each_finding(view: ReportView) -> Iterator[Block]:
    metric, rows = per_finding(view)
    if not view.has_findings or rows.empty:
        return
    name, model = metric_name(metric), view.recommended or view.models[0]
    findings = list(rows["finding"].unique())[:MAX_CLASSES]
    rows = rows.assign(best=rows.groupby(["target", "finding"])["value"].transform("max"))
    own = rows[rows["model"] == model]
    shown = own.assign(kind=2 * own["unreliable"].astype(int))
    panels = {t: shown[shown["target"] == t].set_index("finding") for t in view.scores}
    caption = (
        f"The {name} of {model} for each finding, with 95% CIs over {view.sampled} and any seeds."
        + " A hollow point has an unreliable interval." * bool(own["unreliable"].any())
    )
    draw = partial(intervals, findings, panels, capital(name), shared_axis=True)
    yield from view.figure("findings", draw, caption, f"{model}, per finding")
    winners = rows[rows["value"] >= rows["best"]].groupby(["target", "finding"])["model"].agg(list)
    columns = {
        "Target": own["target"],
        "Finding": own["finding"],
        "Positive items": own["positives"],
        f"{capital(name)} (95% CI)": estimates(own, "value"),
    }
    if len(view.models) > 1:
        keys = zip(own["target"], own["finding"], strict=True)
        columns |= {"Best score": own["best"], "Of": [listing(winners[key], 3) for key in keys]}
    caption = f"{model} for each finding. findings.csv has every model and metric."
    yield view.table("findings", columns, caption)
    yield from _agreement(view)
    if view.has_main_metric:
        whole = view.at(view.base.removesuffix(COMMON))
        if view.leading and (curves := list(curve_figures(whole, view.notable_models))):
            yield Folded("ROC and precision-recall curves", curves)
        yield from _thresholds(view)


def _agreement(view: ReportView) -> Iterator[Block]:
    by_target = {
        target: rows.dropna(subset="spearman")
        for target, rows in view.per_target("agreement_within", kind="finding")
    }
    panels = {}
    for target, rows in ((t, rows) for t, rows in by_target.items() if len(rows)):
        names = sorted({*rows["a"], *rows["b"]})
        panels[target] = symmetric(rows, "a", "b", "spearman", names)
        least = rows.loc[rows["spearman"].idxmin()]
        yield (
            f"At {target}, the ranks that two findings give the {count(least['models'], 'model')} "
            f"correlate by {rows['spearman'].median():z.2f} in the median (Spearman's rho), and "
            f"least between {least['a']} and {least['b']} ({least['spearman']:z.2f})."
        )
    if panels:
        caption = (
            "Spearman's rho between the rankings that two findings give. Rare findings are left "
            "out. agreement_within.csv has the intervals."
        )
        figure = view.figure("finding-agreement", lambda: heat_map(panels, RHO), caption)
        yield Folded("Do the findings agree on the ranks?", figure)


def _thresholds(view: ReportView) -> Iterator[Block]:
    rows = view.rows("thresholds", space=view.base.removesuffix(COMMON))
    if rows["threshold"].nunique() > 1:
        named = [name for name in ("model", "fold", "seed", "finding") if rows[name].ne("").any()]
        columns: dict = {capital(name): rows[name] for name in named}
        columns["Threshold"] = [SortableCell(f"{value:.4g}", value) for value in rows["threshold"]]
        caption = "A score that reaches its threshold is a call. thresholds.csv has each in full."
        yield Folded("Thresholds", [view.table("thresholds", columns, caption, of_calls=True)])
