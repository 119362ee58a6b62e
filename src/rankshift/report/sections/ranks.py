"""Who ranks where, and how sure that is."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rankshift.report.blocks import Block, Folded, SortableCell
from rankshift.report.figures.bump import bump
from rankshift.report.figures.drawing import Drawing
from rankshift.report.figures.grids import Colours, heat_map, matrix, percent
from rankshift.report.figures.rows import intervals
from rankshift.report.figures.style import model_colours
from rankshift.report.guessing import chance_score
from rankshift.report.shortcomings import thin_classes
from rankshift.report.view import ReportView
from rankshift.report.words import INTERVAL_NAMES, capital, estimate, listing, marked, metric_name

KINDS = {
    "holds": "Holds: close to the best",
    "unknown": "Unproven",
    "fails": "Fails: clearly behind",
    "unjudged": "Can't be judged",
}


def ranking(view: ReportView) -> Iterator[Block]:
    varied = listing((f"{view.varied(target)} at {target}" for target in view.scores), 99)
    note = f"95% CIs, over {varied}."
    yield from view.figure(
        "scores",
        lambda: _scores(view),
        f"{capital(view.measure)}. {note} Models are compared on the same {view.nouns.items}, so "
        f"two whose CIs overlap can still differ. Unreliable CIs are not drawn.{_marks(view)}",
    )
    if len(view.scores) > 1 and len(view.models) > 1:
        ranks = pd.DataFrame({target: table["rank"] for target, table in view.scores.items()})
        yield from view.figure(
            "ranks",
            lambda: bump(ranks.reindex(view.models), _colours(view)),
            f"Each model's rank by {view.measure}, from site to site. The recommended model and "
            "each site's winners are in colour. Tied models share their mean rank.",
        )
    columns: dict = {"Model": view.models}
    for target, table in view.scores.items():
        rows = table.reindex(view.models)
        scores = zip(rows["value"], rows["low"], rows["high"], rows["best"], strict=True)
        cells = (estimate(value, low, high, bold=best is True) for value, low, high, best in scores)
        columns[f"{target}: score"] = marked(cells, rows["unreliable"])
        places = zip(rows["rank"], rows["rank_low"], rows["rank_high"], strict=True)
        columns[f"{target}: rank"] = [estimate(rank, low, high, "g") for rank, low, high in places]
    yield view.table(
        "ranking",
        columns,
        f"{capital(view.measure)} and rank, the highest in bold. {note} The ranges of ranks hold "
        "for all models and sites at once.",
    )
    if len(view.models) > 1 and len(view.rows("rank_distribution")):
        figure = view.figure(
            "rank-distribution",
            lambda: _distribution(view),
            f"How often each model takes each rank by {view.measure}, in percent of "
            f"{view.results.options.resamples:,} draws of {view.sampled}. These are no "
            "probabilities: only the ranges in the table above say which ranks are sure.",
        )
        yield Folded("How often each model takes each rank", figure)
    yield from _published_intervals(view)


def every_metric(view: ReportView) -> Iterator[Block]:
    tables = []
    for target, rows in view.per_target("scores", metric=None):
        scored = set(rows["model"])
        models = [name for name in view.models if name in scored]
        columns: dict = {"Model": models}
        cells = {
            (row.metric, row.model): estimate(row.value, bold=row.best is True)
            for row in rows.itertuples()
        }
        for metric in rows["metric"].unique():
            columns[capital(metric_name(metric))] = [
                cells.get((metric, model), estimate(np.nan)) for model in models
            ]
        caption = f"Every metric at {target}{view.within}, the highest in bold."
        tables.append(view.table(f"metrics-{view.names[target]}", columns, caption, of_calls=True))
    yield Folded("Every metric, per site", tables)


def _colours(view: ReportView) -> dict[str, str]:
    winners = {target: view.winners(target) for target in view.scores}
    if len(at_home := view.verdicts("home")):  # the one that the answer names, even if suspect
        winners[view.choosing[0]] = list(at_home["model"])
    shown = {view.recommended, *(model for models in winners.values() for model in models)}
    return {m: hue for m, hue in model_colours(view.notable_models).items() if m in shown}


def marks(view: ReportView, target: str) -> pd.Series:
    """By model, the key in KINDS of its verdict."""
    rows = view.rows("standings", target=target)
    unsure = view.scores[target]["unreliable"].to_dict()
    columns = (rows[name] for name in ("model", "status", "set_aside", "unreliable", "without"))
    kinds = {}
    for model, status, set_aside, unreliable, without in zip(*columns, strict=True):
        is_unjudged = set_aside or unreliable or (unsure.get(model) and not without)
        kinds[model] = "unjudged" if is_unjudged and status == "unknown" else status
    return pd.Series(kinds, dtype=object)


def _has_marks(view: ReportView) -> bool:
    return len(view.models) > 1 and len(view.rows("standings")) > 0


def _marks(view: ReportView) -> str:
    """What the marks mean, to end a caption."""
    if not _has_marks(view):
        return ""
    text = " Each mark is that model's verdict. One can't be judged if its score is set aside, or "
    text += "an interval is unreliable. standings.csv says why."
    for target in view.scores:
        if classes := thin_classes(view, target):
            text += f" At {target}, the verdicts leave out {listing(classes)}."
    return text


def _scores(view: ReportView) -> Drawing:
    panels = {
        target: table.assign(
            kind=marks(view, target).map(list(KINDS).index),
            low=np.where(table["unreliable"], np.nan, table["low"]),
            high=np.where(table["unreliable"], np.nan, table["high"]),
            reference=chance_score(view, target),
        )
        for target, table in view.scores.items()
    }
    second = ""
    for target, rows in view.per_target("published_interval"):
        mean, margin = (rows.set_index("model")[column] for column in ("mean", "margin"))
        panels[target] = panels[target].assign(second_low=mean - margin, second_high=mean + margin)
        second = f"The {_method(rows)} interval"
    chance = "Guessing" if any(p["reference"].notna().any() for p in panels.values()) else ""
    return intervals(
        view.models,
        panels,
        view.axis_title,
        kinds=list(KINDS.values()) if _has_marks(view) else (),
        second=second,
        reference=chance,
        shared_axis=True,
    )


def _distribution(view: ReportView) -> Drawing:
    panels, few = {}, len(view.models) <= 12  # which get one order, and share their row labels
    for target, rows in view.per_target("rank_distribution"):
        order = view.models if few else list(view.scores[target].index)
        ranks = range(1, len(view.scores[target]) + 1)
        shares = 100 * matrix(rows, ("model", order), ("rank", ranks), "share")
        panels[target] = shares.where(shares.to_numpy() >= 0.5)
    return heat_map(
        panels,
        Colours("Percent of draws", 0, 100),
        percent if few else lambda _: "",
        x_title="Rank",
        cell=(19, 14) if few else (8.5, 11),
    )


def _method(rows: pd.DataFrame) -> str:
    return INTERVAL_NAMES.get(rows["method"].iloc[0], rows["method"].iloc[0])


def _published_intervals(view: ReportView) -> Iterator[Block]:
    rows = view.rows("published_interval")
    if rows.empty:
        return
    rows = rows.sort_values(["target", "mean"], ascending=[True, False], kind="stable")
    method = _method(rows)
    yield view.table(
        "published-interval",
        {
            "Target": rows["target"],
            "Model": rows["model"],
            f"By the {method} method": [
                SortableCell(f"{100 * mean:.2f} ± {100 * margin:.2f}", mean)
                for mean, margin in zip(rows["mean"], rows["margin"], strict=True)
            ],
            "Score (95% interval)": [
                estimate(100 * row.value, 100 * row.low, 100 * row.high, ".2f")
                for row in rows.itertuples()
            ],
        },
        f"{capital(view.measure)} in percent. The {method} interval says only how precisely its "
        f"draws estimate their own mean, and not how the score varies with other "
        f"{view.sampled}.",
    )
