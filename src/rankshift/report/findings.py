"""Several findings in words: their caveats, and what the answer says of each finding."""

from collections.abc import Iterator

import pandas as pd

from rankshift.analysis.views import COMMON
from rankshift.report.view import ReportView
from rankshift.report.words import MAX_SITES, listing, metric_name

# The metric of one finding that each macro score is the mean of.
OF_ONE = {"mauroc": "auroc", "mean_average_precision": "average_precision", "macro_f1": "f1"}
MAX_FINDINGS = 8  # that a sentence names


def per_finding(view: ReportView, **where: str) -> tuple[str, pd.DataFrame]:
    """The metric of one finding that goes with the view's, and its rows of `Results.findings`."""
    metric = OF_ONE.get(view.metric, "f1")
    return metric, view.rows(
        "findings", space=view.base.removesuffix(COMMON), metric=metric, **where
    )


def explain_findings(view: ReportView) -> Iterator[str]:
    counts = view.rows("class_counts")
    findings = counts["label"].unique()
    shared = " that all sites share" * view.base.endswith(COMMON)
    yield f"{view.axis_title} is the mean over the findings{shared}: {listing(findings, 15)}."
    for target, own in list(counts.groupby("target", sort=False)["label"])[:MAX_SITES]:
        if lacking := [name for name in findings if name not in set(own)]:
            yield f"At {target}, it is without {listing(lacking, MAX_FINDINGS)}."


def weakest_findings(view: ReportView, model: str) -> Iterator[str]:
    """A mean can hide a finding that the model is poor at."""
    phrases = []
    for target in list(view.scores)[:MAX_SITES]:
        metric, rows = per_finding(view, target=target, model=model)
        if len(rows) > 1:
            row = rows.loc[rows["value"].idxmin()]
            interval = f"95% CI {row['low']:.3f} to {row['high']:.3f}"
            if row["unreliable"] or pd.isna(row["low"]):
                interval = "no reliable CI"
            phrases.append(f"{row['finding']} at {target} ({row['value']:.3f}, {interval})")
    if phrases:
        yield f"By {metric_name(metric)}, the weakest finding of {model} is {listing(phrases)}."
