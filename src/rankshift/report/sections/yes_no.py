"""The yes-or-no question: scores at the threshold, 2×2 tables, and the curves."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from rankshift.analysis.tasks.yes_no.views import PER_GROUP
from rankshift.report.blocks import Block, Folded, Heading, ReportTable, SortableCell, When
from rankshift.report.figures.rows import intervals
from rankshift.report.figures.xy import CurvePanel, model_curves
from rankshift.report.sections.curves import curve_figures, file_name, question_figure
from rankshift.report.view import ReportView
from rankshift.report.words import capital, estimates, listing, metric_name
from rankshift.report.yes_no import question, yes_no_views
from rankshift.stats.yes_no import YES_NO_METRICS

AT_A_PREVALENCE = ("average_precision", "ppv", "npv")


def yes_no(lead: ReportView) -> Iterator[Block]:
    """Of the page's switches, it follows only that of the model."""
    views = yes_no_views(lead)
    for view in views:
        if view.space == PER_GROUP:
            yield Heading(f"Once per {lead.nouns.group}")
            yield (
                f"Each {lead.nouns.group} is positive if any of its {lead.nouns.items} is. Its "
                f"score is the {lead.results.options.per_group} of theirs, and has a threshold of "
                "its own."
            )
        else:
            yield f"The question is {question(lead.results)}, {view.operating_point}."
        yield from _scores(view)
        yield from _promises(view)
        models = lead.notable_models + list(lead.results.models["model"])
        models = list(dict.fromkeys(models))
        curves = list(curve_figures(view, models))
        yield from curves[:1]
        yield from _two_by_two(view)
        further = [*curves[1:], *_calibration(view, models), *_net_benefit(view, models)]
        yield Folded("Precision and recall, calibration and net benefit", further)


def _table(view: ReportView, stem: str, columns: dict, caption: str) -> ReportTable:
    frame = pd.DataFrame({title: list(cells) for title, cells in columns.items()})
    return ReportTable(frame, caption, file_name(view, stem))


def _by_target(view: ReportView, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows in the report's order of targets, each with its models by AUROC at home."""
    order = {"target": view.target_order, "model": view.at(view.base).models}

    def position(column: pd.Series) -> pd.Series:
        return column.map({name: index for index, name in enumerate(order[str(column.name)])})

    return rows.sort_values(list(order), key=position, kind="stable")


def _score_table(view: ReportView, metrics: Sequence[str], caption: str) -> ReportTable:
    scores = view.rows("scores", metric=None)
    keys = _by_target(view, scores[["target", "model"]].drop_duplicates())
    columns: dict = {"Target": keys["target"], "Model": keys["model"]}
    for metric in metrics:
        if len(rows := scores[scores["metric"] == metric]):
            columns[capital(metric_name(metric))] = estimates(keys.merge(rows, "left"), "value")
    if len(tuned := scores["target"][scores["optimistic"].astype(bool)].unique()):
        caption += f" Thresholds were set on {listing(tuned)}, so figures there are optimistic."
    return _table(view, "yes-no", columns, caption)


def _scores(view: ReportView) -> Iterator[Block]:
    asked = f"For {question(view.results)}{view.within}, {view.operating_point}."
    note = (
        f"95% CIs over {view.sampled} and any seeds, at fixed thresholds. PPV is the share of "
        "positive calls that are right, and NPV that of negative ones."
    )
    table = _score_table(view, YES_NO_METRICS, f"{asked} {note}")
    if table.frame["Model"].nunique() > 1:
        for model, rows in table.frame.groupby("Model", sort=False):
            caption = f"{model} at each site, {view.operating_point}. {note}"
            yield When({"model": str(model)}, [ReportTable(rows.drop(columns="Model"), caption)])
        yield Folded("Every model's figures", [table])
    else:
        yield table
    spaces = view.results.label_spaces
    for space in spaces["space"][(spaces["base"] == view.space) & (spaces["mix"] != "")]:
        mixed = view.at(space)
        title = f"Predictive values{mixed.within}"
        caption = f"{title}, {view.operating_point}. {note}"
        yield Folded(title, [_score_table(mixed, AT_A_PREVALENCE, caption)])


def _promises(view: ReportView) -> Iterator[Block]:
    rows = _by_target(view, view.rows("promises", metric=None))
    if rows.empty:
        return
    metric, level = rows["metric"].iloc[0], rows["promised"].iloc[0]
    caption = (
        f"Does the threshold travel? The {metric}{view.within} that each model reaches, with its "
        f"95% CI, where {level:g} was promised. It falls clearly short if all of a reliable "
        "interval lies below that."
    )
    shown = rows.assign(
        reference=level, value=rows["reached"], kind=1 - rows["falls_short"].astype(int)
    )
    shown.loc[shown["unreliable"].astype(bool), ["low", "high"]] = float("nan")
    panels = {str(name): of.set_index("model") for name, of in shown.groupby("target", sort=False)}
    kinds, models = ("Clearly short", "Not shown to be short"), list(rows["model"].unique())
    draw = partial(
        intervals,
        models,
        panels,
        capital(metric),
        kinds=kinds,
        reference="Promised",
        shared_axis=True,
    )
    yield from question_figure(view, "promises", draw, caption)
    columns = {
        "Target": rows["target"],
        "Model": rows["model"],
        "Promised": rows["promised"],
        "Reached": estimates(rows, "reached"),
        "Falls short": rows["falls_short"].astype(bool),
        "Optimistic": rows["optimistic"].astype(bool),
    }
    yield Folded(f"Promised and reached {metric}", [_table(view, "promises", columns, caption)])


def _per_target(view: ReportView, table: str) -> Iterator[tuple[str, pd.DataFrame]]:
    for target in view.target_order:
        if len(rows := view.rows(table, target=target)):
            yield target, rows


def _two_by_two(view: ReportView) -> Iterator[Block]:
    rows = view.rows("two_by_two")
    rows = _by_target(view, rows[~rows["repeat"].astype(bool)].merge(view.rows("thresholds")))
    if rows.empty:
        return
    named = [name for name in ("target", "model", "fold", "seed") if rows[name].ne("").any()]
    columns: dict = {capital(name): rows[name] for name in named}
    columns["Threshold"] = [SortableCell(_threshold(value), value) for value in rows["threshold"]]
    columns |= {name.upper(): rows[name] for name in ("tp", "fp", "fn", "tn")}
    caption = (
        f"True and false positives and negatives{view.within}, {view.operating_point}. "
        "thresholds.csv has each threshold in full."
    )
    yield Folded("Two-by-two tables", [_table(view, "two-by-two", columns, caption)])


def _threshold(value: float) -> str:
    """With enough digits that a threshold just below 1 doesn't read as 1."""
    return f"{value:.3g}" if value < 0.999 else f"{value:.10g}"


def _calibration(view: ReportView, models: Sequence[str]) -> Iterator[Block]:
    panels = {
        target: CurvePanel(points, {"Perfect": [(0, 0), (1, 1)]}, points)
        for target, rows in _per_target(view, "risk_bins")
        for points in [rows.assign(x=rows["risk"], y=rows["observed"])]
    }
    caption = (
        f"Calibration of risk{view.within}, with a point for each tenth of the "
        f"{view.nouns.items}. Below the diagonal, a model overstates the risk."
    )
    draw = partial(model_curves, panels, models, ("Predicted risk", "Share that is positive"))
    yield from question_figure(view, "risk-calibration", draw, caption)
    rows = _by_target(view, view.rows("risk_calibration"))
    titles = {"binary_brier": "Two-class Brier score", "mean_risk": "Mean risk"}
    columns = {titles.get(name, capital(name)): rows[name] for name in rows if name != "space"}
    caption = (
        f"Calibration of risk{view.within}. A slope below 1 means that risks are too extreme, and "
        "an intercept below 0 that they are too high. A lower Brier score is better."
    )
    yield Folded(
        "Slope, intercept and Brier score", [_table(view, "risk-calibration", columns, caption)]
    )


def _net_benefit(view: ReportView, models: Sequence[str]) -> Iterator[Block]:
    panels = {}
    for target, rows in _per_target(view, "net_benefit"):
        treat_all = rows.groupby("risk_threshold")["treat_all"].mean()
        top = max(rows["net_benefit"].max(), treat_all.max(), 0.01)
        panels[target] = CurvePanel(
            rows.assign(x=rows["risk_threshold"], y=rows["net_benefit"]),
            {"Act on all": list(treat_all.items()), "Act on none": [(0, 0), (1, 0)]},
            y_range=(-top / 5, top),
        )
    caption = (
        f"Decision curves{view.within}: the net benefit of acting on every risk of at least the "
        "threshold. A model helps where its curve lies above both black lines. A curve ends where "
        "it leaves the panel."
    )
    draw = partial(model_curves, panels, models, ("Risk threshold", "Net benefit"))
    yield from question_figure(view, "decision-curve", draw, caption)
