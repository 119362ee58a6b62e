"""The sections on events and on stages. Of the page's switches, they follow that of the model."""

from collections.abc import Callable, Iterator

import pandas as pd

from rankshift.analysis.tasks.events.views import EventView, StageView
from rankshift.config.events import FALSE_ALARMS, FLAGGED_SHARE
from rankshift.report.blocks import Block, Figure, Folded, Heading, ReportTable, SortableCell, When
from rankshift.report.events.answer import by_frames, described_rule, view_of
from rankshift.report.events.timelines import video_timelines
from rankshift.report.figures.bump import bump
from rankshift.report.figures.drawing import Drawing
from rankshift.report.figures.style import model_colours
from rankshift.report.figures.xy import CurvePanel, model_curves
from rankshift.report.view import ReportView
from rankshift.report.words import capital, estimates, listing, metric_name

DEFINITION = (
    "An event is found if the model calls its finding on one of its frames. The model's calls form "
    "alarms in the same way, and one with no call on a true frame is false."
)


def events(lead: ReportView) -> Iterator[Block]:
    if (view := view_of(lead, EventView.task)) is None:
        return
    yield f"{DEFINITION} Frames are called {view.operating_point}. {described_rule(view)}"
    yield from _totals(view)
    yield from _curves(view)
    yield from _ranks(lead, view)
    yield from _by_model(view, "events", _findings)
    yield from _rules(view)
    yield from _timelines(view, of_stages=False)


def stages(lead: ReportView) -> Iterator[Block]:
    if (view := view_of(lead, StageView.task)) is None:
        return
    keys = _in_order(view, view.rows("scores")[["target", "model"]])
    columns = _score_columns(view, keys, ("video_accuracy", "frame_accuracy", "segmental_f1"))
    caption = (
        "Video accuracy is the mean over videos of the share of frames with the right stage, and "
        "frame accuracy pools all frames. Segmental F1 matches a stretch of one stage if it "
        f"overlaps the true one by half of their union. 95% CIs over {view.sampled}."
    )
    yield _table("stages", _keys(keys) | columns, caption + _optimism(view))
    yield from _by_model(view, "transitions", _transitions)
    yield from _rules(view)
    yield from _timelines(view, of_stages=True)


def _table(name: str, columns: dict, caption: str) -> ReportTable:
    return ReportTable(
        pd.DataFrame({t: list(cells) for t, cells in columns.items()}), caption, name
    )


def _keys(rows: pd.DataFrame) -> dict:
    return {"Target": rows["target"], "Model": rows["model"]}


def _in_order(view: ReportView, rows: pd.DataFrame) -> pd.DataFrame:
    order = {"target": view.target_order, "model": view.models}

    def position(column: pd.Series) -> pd.Series:
        return column.map({name: index for index, name in enumerate(order[str(column.name)])})

    return rows.sort_values(list(order), key=position, kind="stable")


def _score_columns(view: ReportView, keys: pd.DataFrame, metrics: tuple[str, ...]) -> dict:
    keys = keys[["target", "model"]]
    return {
        capital(metric_name(metric).removeprefix("event ")): estimates(
            keys.merge(rows, "left"), "value"
        )
        for metric in metrics
        if len(rows := view.rows("scores", metric=metric))
    }


def _optimism(view: ReportView) -> str:
    scores = view.rows("scores")
    tuned = scores["target"][scores["optimistic"].astype(bool)].unique()
    return f" Figures at {listing(tuned)} are optimistic: the decision was set there." * bool(
        len(tuned)
    )


def _of(found: pd.Series, events: pd.Series) -> list[SortableCell]:
    return [SortableCell(f"{a:,.0f} of {b:,.0f}", a) for a, b in zip(found, events, strict=True)]


def _totals(view: ReportView) -> Iterator[Block]:
    rows = _in_order(view, view.rows("event_totals"))
    columns = _keys(rows) | {
        "Found": _of(rows["found"], rows["events"]),
        **_score_columns(view, rows, ("event_sensitivity",)),
        "False alarms per video": estimates(rows, FALSE_ALARMS, f"{FALSE_ALARMS}_", ",.2f"),
        "Frames flagged": estimates(rows, FLAGGED_SHARE, f"{FLAGGED_SHARE}_", ".1%"),
    }
    caption = f"What each model finds, and what that leaves to read. 95% CIs over {view.sampled}."
    if not rows["has_length"].all():
        caption += " No file gives the videos' lengths, so the share flagged may be too high."
    yield _table("events", columns, caption + _optimism(view))
    columns = _keys(rows) | _score_columns(view, rows, ("event_precision", "event_f1", "frame_f1"))
    caption = (
        "Precision is the events found, as a share of those and the false alarms. Frame F1 counts "
        "the same calls frame by frame. All findings are pooled."
    )
    yield Folded("Precision and F1", [_table("event-scores", columns, caption + _optimism(view))])


def _figure(view: ReportView, name: str, draw: Callable[[], Drawing], caption: str) -> list[Block]:
    return [Figure.drawn(name, draw, caption)] if view.figures else []


def _curves(view: ReportView) -> Iterator[Block]:
    scores = view.rows("scores", metric="event_sensitivity")[["target", "model", "value"]]
    points = view.rows("event_totals").merge(scores).rename(columns={"value": "y"})
    if points.empty:
        return
    curves = view.rows("event_curves").rename(columns={"sensitivity": "y"})
    # As the threshold falls, false alarms run together, and their number may fall too.
    by_curve = curves.groupby(["target", "model"], sort=False)[FALSE_ALARMS]
    at_most = curves[FALSE_ALARMS] == by_curve.transform("max")
    is_rising = at_most[::-1].groupby([curves["target"], curves["model"]]).cummax()[::-1]
    rising = (
        curves.assign(**{FALSE_ALARMS: by_curve.cummax()})[is_rising] if len(curves) else curves
    )
    models = list(dict.fromkeys([*view.notable_models, *view.models]))

    def draw(x: str, lines: pd.DataFrame, title: str) -> Drawing:
        panels = {}
        for target in (t for t in view.scores if t in set(points["target"])):
            line, dots = (
                r[r["target"] == target].rename(columns={x: "x"}) for r in (lines, points)
            )
            every = pd.concat([line["x"], dots["x"]]).astype(float)
            is_log = x == FALSE_ALARMS
            ends = every[every > 0].min() if is_log else 0, every.max()
            panels[target] = CurvePanel(line, {}, dots, ends, log_x=is_log)
        return model_curves(panels, models, (title, "Share of events found"), "As decided")

    how = " Lines follow other thresholds, for models that give scores." * bool(len(curves))
    yield from _figure(
        view,
        "froc",
        lambda: draw(FALSE_ALARMS, rising, "False alarms per video"),
        f"Events found against false alarms (FROC).{how} The axis is logarithmic, with zero at its "
        "left end. False alarms run together at lower thresholds, so a line keeps the most so far, "
        "and ends at the highest.",
    )
    yield from _figure(
        view,
        "share-to-read",
        lambda: draw(FLAGGED_SHARE, curves, "Share of frames flagged"),
        f"Events found against the share of the video that is left to read.{how}",
    )


def _ranks(lead: ReportView, view: ReportView) -> Iterator[Block]:
    if len(view.models) < 2 or (frames := by_frames(lead, view)) is None:
        return
    for target in (target for target in view.scores if target in frames.scores):
        both = {f"By {metric_name(v.metric)}": v.scores[target]["rank"] for v in (frames, view)}
        winners = {*frames.winners(target), *view.winners(target)}
        colours = {m: hue for m, hue in model_colours(view.notable_models).items() if m in winners}
        figure = _figure(
            view,
            f"frames-and-events-{view.names[target]}",
            lambda both=both, colours=colours: bump(pd.DataFrame(both), colours),  # type: ignore[misc]
            f"Each model's rank at {target} by frames and by events. The winners are in colour.",
        )
        yield Folded(f"Ranks by frames and by events at {target}", figure)


def _by_model(
    view: ReportView, name: str, table: Callable[[ReportView, pd.DataFrame, str], ReportTable]
) -> Iterator[Block]:
    for model, rows in view.rows(name).groupby("model", sort=False):
        yield When({"model": str(model)}, [table(view, _in_order(view, rows), str(model))])


def _findings(view: ReportView, rows: pd.DataFrame, model: str) -> ReportTable:
    columns = {
        "Target": rows["target"],
        "Finding": rows["finding"],
        "Found": _of(rows["found"], rows["events"]),
        "Groups with one": rows["groups"],
        "Sensitivity": estimates(rows, "sensitivity"),
        "False alarms": rows["false_alarms"].round().astype(int),
        "Frames flagged": rows["flagged_frames"].round().astype(int),
    }
    return _table("", columns, f"Each finding's events, for {model}. events.csv has every model.")


def _transitions(view: ReportView, rows: pd.DataFrame, model: str) -> ReportTable:
    columns = {
        "Target": rows["target"],
        "Into": rows["stage"],
        "Videos": rows["videos"],
        "Never called": rows["never_called"].round().astype(int),
        "Mean error": estimates(rows, "mean_error", form=",.0f"),
        "Median error": rows["median_error"].round().astype("Int64"),
        "Median delay": rows["median_delay"].round().astype("Int64"),
    }
    caption = (
        f"How many frames lie between a stage's true beginning and its first call by {model}. A "
        "negative delay is too early. Videos in which it is never called are left out of these."
    )
    return _table("", columns, caption)


def _rules(view: ReportView) -> Iterator[Block]:
    rows = view.rows("event_rules")
    is_plain = (rows[["smoothing", "min_duration"]] == 1).all(axis=None)
    if is_plain and not view.results.options.sets_a_rule:
        return
    columns = {"Model": rows["model"]}
    columns |= {name.title(): rows[name] for name in ("fold", "seed") if rows[name].any()}
    columns |= {"Set on": rows["set_on"], "Smoothing": rows["smoothing"]}
    blocks = [_table("", columns | {"Least duration": rows["min_duration"]}, "Lengths in frames.")]
    if len(rows := _in_order(view, view.rows("event_totals"))) and len(view.rows("events")):
        counts = (
            rows[["found", "plain_found", "false_alarms", "plain_false_alarms"]].round().astype(int)
        )
        titles = "Found", "Found without", "False alarms", "False alarms without"
        columns = _keys(rows) | dict(zip(titles, counts.T.to_numpy(), strict=True))
        blocks.append(_table("", columns, "With the smoothing and least duration, and without."))
    yield Folded("Smoothing and least duration", blocks)


def _timelines(view: ReportView, of_stages: bool) -> Iterator[Block]:
    if blocks := list(video_timelines(view, of_stages)):
        yield from [Heading("Video by video"), *blocks]
