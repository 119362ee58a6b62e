"""How far rankings agree: between targets, and between metrics, spaces, folds and seeds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rankshift.report.blocks import Block, Folded
from rankshift.report.figures.drawing import Drawing
from rankshift.report.figures.grids import Colours, heat_map, symmetric
from rankshift.report.tables import EMPTY
from rankshift.report.view import ReportView
from rankshift.report.words import marked, metric_name, p_value, span

RHO = Colours("Spearman's rho", -1, 1, "RdBu")


def between_targets(view: ReportView) -> Iterator[Block]:
    pairs = view.rows("agreement")
    if pairs["spearman"].notna().any():
        yield from view.figure(
            "agreement",
            lambda: _target_map(view, pairs),
            f"The rank correlation between sites by {view.measure}, and in brackets the noise "
            "ceiling. The diagonal holds each site's own ceiling.",
        )
    if len(pairs):
        yield view.table(
            "agreement",
            {"Target": pairs["target_a"], "Against": pairs["target_b"], **_correlations(pairs)},
            f"Rank correlation (rho) between sites by {view.measure}. One 95% CI is for these "
            f"models on other {view.sampled}, the other for other models (Bonett–Wright).",
        )

    by_space = view.rows("agreement_within", kind="space", space="")
    by_fold, by_seed = (view.rows("agreement_within", kind=kind) for kind in ("fold", "seed"))
    within = pd.concat([by_space, by_fold, by_seed])
    ceilings = view.rows("ceilings")
    if len(ceilings):
        columns = {
            "Target": ceilings["target"],
            "Split-half rho": ceilings["split_half"],
            "Noise ceiling": ceilings["ceiling"],
        }
        caption = (
            f"How well each site agrees with itself by {view.measure}. A low or empty ceiling "
            "means that the site is too small to rank these models."
        )
        yield view.table("ceilings", columns, caption)
    if len(within):
        columns = {
            "Target": within["target"],
            "Between": [f"{row.kind}s {row.a} and {row.b}" for row in within.itertuples()],
            **_correlations(within),
        }
        caption = (
            f"Agreement within each site by {view.measure}. The noise ceiling leaves out "
            "variation between training runs, which folds and seeds show."
        )
        yield view.table("agreement-within", columns, caption)


def between_metrics(view: ReportView) -> Iterator[Block]:
    panels = {}
    for target, rows in view.per_target("agreement_within", kind="metric", metric=""):
        if rows["spearman"].notna().any():
            names = {metric: metric_name(metric) for metric in view.metrics}
            square = symmetric(rows, "a", "b", "spearman", list(names))
            panels[target] = square.rename(index=names, columns=names)
    if panels:
        caption = f"Spearman's rho between the rankings that two metrics give{view.within}."
        figure = view.figure(
            "metric-agreement", lambda: heat_map(panels, RHO), caption, "Every metric"
        )
        yield Folded("Agreement between metrics", figure)


def _target_map(view: ReportView, pairs: pd.DataFrame) -> Drawing:
    names = list(view.scores)
    rho = symmetric(pairs, "target_a", "target_b", "spearman", names)
    ceiling = symmetric(pairs, "target_a", "target_b", "ceiling", names)
    ceilings = view.rows("ceilings")
    own = dict(zip(ceilings["target"], ceilings["ceiling"], strict=True))

    def text(value: Any) -> str:
        return EMPTY if pd.isna(value) else f"{value:z.2f}"

    def cell(a: str, b: str) -> str:
        if a == b:
            return f"({text(own.get(a, np.nan))})"
        return f"{text(rho.at[a, b])} ({text(ceiling.at[a, b])})"

    texts = pd.DataFrame([[cell(a, b) for b in names] for a in names], dtype=object)
    return heat_map({"": rho}, RHO, {"": texts}, cell=(62, 26))


def _correlations(rows: pd.DataFrame) -> dict:
    columns = {
        "Models": rows["models"],
        "Rho": rows["spearman"],
        "Over groups": marked(
            map(span, rows["low_groups"], rows["high_groups"]), rows["unreliable"]
        ),
        "Over models": list(map(span, rows["low_models"], rows["high_models"])),
        # At ±1 the approximation gives 0 for any number of models, even three.
        "p (t)": list(map(p_value, rows["p_t"].mask(rows["spearman"].abs() >= 1))),
        "p (permutation)": list(map(p_value, rows["p_permutation"])),
        "Kendall's tau": rows["kendall"],
    }
    if rows["ceiling"].notna().any():
        columns["Noise ceiling"] = rows["ceiling"]
    if rows["note"].ne("").any():
        columns["Note"] = rows["note"]
    return columns
