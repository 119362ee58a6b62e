"""ROC and precision-recall curves, of a yes-or-no question or of each finding."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from rankshift.analysis.tasks.yes_no.views import PER_ITEM
from rankshift.report.blocks import Block, Figure
from rankshift.report.figures.drawing import Drawing
from rankshift.report.figures.xy import CurvePanel, model_curves
from rankshift.report.view import ReportView
from rankshift.report.yes_no import question

MAX_PANELS = 30
_RATES = ["sensitivity", "specificity", "ppv"]


def file_name(view: ReportView, stem: str) -> str:
    return stem if view.has_findings else stem + view.space.removeprefix(PER_ITEM).replace(".", "-")


def question_figure(
    view: ReportView, stem: str, draw: Callable[[], Drawing], caption: str
) -> list[Block]:
    if not view.figures:
        return []
    title = ("Each finding" if view.has_findings else question(view.results)) + view.within
    return [Figure.drawn(file_name(view, stem), lambda: draw().titled(title), caption)]


def curve_figures(view: ReportView, models: Sequence[str], prefix: str = "") -> Iterator[Block]:
    """With a `prefix` to their files' names, they are those of the sites with readers, and show
    the readers in place of the models' operating points."""
    roc, precision = {}, {}
    for title, rows, points, share, readers in list(_panels(view, bool(prefix)))[:MAX_PANELS]:
        ends = [rows[["model"]].drop_duplicates().assign(x=end, y=end) for end in (0.0, 1.0)]
        curves, marks, people = (
            t.assign(x=1 - t["specificity"], y=t["sensitivity"]) for t in (rows, points, readers)
        )
        diagonal = {"Guessing": [(0, 0), (1, 1)]}
        roc[title] = CurvePanel(
            pd.concat([ends[0], curves, ends[1]]), diagonal, marks, readers=people
        )
        curves, marks, people = (
            t.assign(x=t["sensitivity"], y=t["ppv"]) for t in (rows, points, readers)
        )
        curves = curves[curves["x"] > 0]  # where nothing is called positive, there is no PPV
        level = {"Guessing": [(0, share), (1, share)]}
        precision[title] = CurvePanel(curves, level, marks, readers=people.dropna(subset="y"))
    shown = "each reader" if prefix else "each model's operating point"
    note = " A model's are means over its folds and seeds." * view.has_cells
    note += f" Only the first {MAX_PANELS} are drawn." * (len(roc) == MAX_PANELS)
    if (
        prefix
        and (view.rows("readers").groupby(["target", "finding"])["items"].nunique() > 1).any()
    ):
        note += f" The curves are of all {view.nouns.items}, and a reader's point of those read."
    for stem, name, panels, titles in (
        ("roc", "ROC", roc, ("1 − specificity", "Sensitivity")),
        ("precision-recall", "Precision-recall", precision, ("Sensitivity", "PPV")),
    ):
        if panels:
            mark = "" if prefix else "Operating point"
            panels = {t: replace(p, marks=None) if prefix else p for t, p in panels.items()}
            draw = partial(model_curves, panels, models, titles, mark)
            caption = f"{name} curves{view.within}, with {shown}.{note}"
            yield from question_figure(view, prefix + stem, draw, caption)


def _panels(
    view: ReportView, with_readers: bool
) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame, float, pd.DataFrame]]:
    """Each one's title, curves, operating points, share of positives, and readers."""
    for target in view.target_order:
        readers = view.rows("readers", target=target).drop_duplicates(["finding", "reader"])
        if with_readers and readers.empty:
            continue
        readers = readers if with_readers else readers[:0]
        for finding, rows in view.rows("curves", target=target).groupby("finding", sort=False):
            if finding:
                scores = view.rows("findings", metric=None, target=target, finding=str(finding))
                share = (scores["positives"] / scores["items"]).mean()
            else:
                scores = view.rows("scores", metric=None, target=target)
                share = view.rows("risk_calibration", target=target)["prevalence"].mean()
            points = scores.pivot(index="model", columns="metric", values="value")
            title = ": ".join(
                filter(None, [target * (not finding or len(view.scores) > 1), str(finding)])
            )
            own = readers[readers["finding"] == finding] if finding else readers
            yield title, rows, points.reindex(columns=_RATES).reset_index(), share, own
