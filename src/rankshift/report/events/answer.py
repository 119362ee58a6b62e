"""What the answer says of whole videos: what a model finds, at what cost, and by which rule."""

from collections.abc import Iterator
from typing import Any

from rankshift.analysis.event_rule import EventRule
from rankshift.analysis.tasks.events.views import EventView, StageView
from rankshift.analysis.tasks.yes_no.thresholds import GIVEN
from rankshift.errors import option
from rankshift.report.view import ReportView
from rankshift.report.words import MAX_SITES, class_name, count, gap, listing, metric_name, ordinal

MOSTLY_MISSED, NEARLY_ALL = 0.5, 0.9
MUCH_MORE = 3  # times the frames that show a finding, if that is also much of the video:
MUCH_TO_READ = 0.2


def view_of(view: ReportView, task: str) -> ReportView | None:
    """Of events or of stages, by the view's metric if that is one of theirs."""
    spaces = view.results.label_spaces
    if (space := next(iter(spaces["space"][spaces["task"] == task]), None)) is None:
        return None
    metrics = view.at(space).metrics
    if not metrics:
        return None
    is_own = view.space == space and view.metric in metrics and not view.metric.startswith("frame_")
    return view.at(space, view.metric if is_own else metrics[0])


def video_findings(view: ReportView) -> Iterator[str]:
    """A paragraph each, on the model that the view's answer takes."""
    if events := view_of(view, EventView.task):
        model = view.recommended or events.recommended or events.models[0]
        rows = events.rows("event_totals", model=model).set_index("target", drop=False)
        for target in [t for t in events.scores if t in rows.index][:MAX_SITES]:
            yield " ".join(_at_site(events, rows.loc[target]))
        yield from _rule(events, model, "events")
        yield from filter(None, [" ".join(frames_against_events(view, events))])
    if stages := view_of(view, StageView.task):
        model = view.recommended or stages.recommended or stages.models[0]
        yield from (
            text for t in list(stages.scores)[:MAX_SITES] for text in _stages(stages, t, model)
        )
        yield from _rule(stages, model, "stages")


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 or not share else f"{100 * share:.2g}%"


def _at_site(view: ReportView, row: Any) -> Iterator[str]:
    model, target, about = row["model"], row["target"], "about " * view.has_cells
    bound = "" if row["has_length"] else "at most "
    share = bound + percent(row["flagged_share"])
    if "event_sensitivity" not in set(view.rows("scores", metric=None, target=target)["metric"]):
        if row["events"]:
            yield (
                f"At {target}, {model} calls {about}{row['found']:,.0f} of the events that the "
                f"reader accepted and {row['false_alarms']:,.0f} of those rejected, and flags "
                f"{share} of the frames. Misses aren't among these events."
            )
            return
        finds = "has no event to find. It raises"
    else:
        finds = f"finds {about}{row['found']:,.0f} of {count(row['events'], 'event')}, with"
    true = row["true_frames"] / row["frames"]
    yield (
        f"At {target}, {model} {finds} {row['false_alarms_per_video']:,.2f} false alarms per "
        f"video. It flags {share} of the frames, where {bound}{percent(true)} show a finding."
    )
    if row["flags_most"]:
        yield "Its alarms cover most of the video, so these event scores mean little."
    elif not bound and true > NEARLY_ALL:
        yield f"If some labels are organs or phases, name them with {option('--stage')}."
    elif not bound and row["flagged_share"] > max(MUCH_TO_READ, MUCH_MORE * true):
        yield "That leaves much to read, and long alarms flatter its event scores."
    if (lost := row["plain_found"] - row["found"]) >= 0.5:
        spared = row["plain_false_alarms"] - row["false_alarms"]
        yield (
            f"Its smoothing or least duration costs {count(lost, 'event')} there, and "
            f"{'spares' if spared >= 0 else 'adds'} {count(abs(spared), 'false alarm')}."
        )
    rows = view.rows("events", target=target, model=model)
    missed = rows[rows["sensitivity"] < MOSTLY_MISSED].sort_values("events", ascending=False)
    if len(missed) and len(rows) > 1:
        named = (
            f"{class_name(r.finding)} ({r.found:,.0f} of {r.events:,.0f})"
            for r in missed.itertuples()
        )
        yield f"It finds less than half of {listing(named, 6)}."


def _stages(view: ReportView, target: str, model: str) -> Iterator[str]:
    scores = view.rows("scores", metric=None, target=target, model=model).set_index("metric")[
        "value"
    ]
    if not {"video_accuracy", "segmental_f1"} <= set(scores.index):
        return
    text = (
        f"At {target}, {model} has the stage right in {scores['video_accuracy']:.1%} of a video's "
        f"frames on average, with a segmental F1 of {scores['segmental_f1']:.3f}."
    )
    rows = view.rows("transitions", target=target, model=model).dropna(subset="mean_error")
    for row in rows.sort_values("mean_error", kind="stable").tail(1).itertuples():
        text += (
            f" Its worst-timed transition is into {class_name(row.stage)}, whose first call is off "
            f"on average by {count(row.mean_error, 'frame')}."
        )
    every = view.rows("transitions", target=target, model=model)
    if len(never := every[every["never_called"] >= 0.5]):
        named = (
            f"{class_name(row.stage)} in {row.never_called:,.0f} of {count(row.videos, 'video')}"
            for row in never.itertuples()
        )
        text += f" It never calls {listing(named, 4)}."
    yield text


def _rule(view: ReportView, model: str, of: str) -> Iterator[str]:
    rules = view.rows("event_rules", model=model)
    if rules.empty or (rules["set_on"] == GIVEN).all():
        return
    lengths = rules[["smoothing", "min_duration"]]
    place, carried = listing(rules["set_on"].unique()), " and carried to the other sites"
    opening = (
        f"The rule for the {of} of {model} was set on {place}{carried * (len(view.scores) > 1)}"
    )
    if len(lengths.drop_duplicates()) > 1:
        yield f"{opening}. Each of its runs has its own, in event_rules.csv."
        return
    smoothing, duration = lengths.iloc[0]
    window = f"smoothing over {smoothing:,} frames" if smoothing > 1 else "no smoothing"
    least = f"a least duration of {duration:,} frames" if duration > 1 else "no least duration"
    yield f"{opening}: {window}, and {least}."


def described_rule(view: ReportView) -> str:
    """How scores become events, for a caption or the methods."""
    rules = view.rows("event_rules")
    lengths = rules[["gap", "smoothing", "min_duration"]].drop_duplicates()
    joined = EventRule(gap=lengths["gap"].iloc[0]).describe()
    if (rules["set_on"] == GIVEN).all():
        if len(lengths) > 1:
            return f"{joined} Each scanned model keeps its own smoothing and least duration."
        return EventRule((), *lengths.iloc[0]).describe()
    place = listing(rules["set_on"][rules["set_on"] != GIVEN].unique())
    return f"{joined} Smoothing or a least duration is set for each model on {place}."


def methods_of_videos(lead: ReportView) -> Iterator[str]:
    """Sentences for a paper."""
    if events := view_of(lead, EventView.task):
        yield (
            "A true event was a run of one finding's frames in one video, and was found if the "
            "model called that finding on one of them. An event of the model's with no call on a "
            "true frame was a false alarm. Event scores pooled all findings. Frames were called "
            f"{events.operating_point}. {described_rule(events)}"
        )
    if view_of(lead, StageView.task):
        yield (
            "For stages, accuracy was averaged over videos, and segmental F1 matched segments at "
            "an intersection over union of 0.5."
        )


def by_frames(view: ReportView, events: ReportView) -> ReportView | None:
    """The ranking by frames to set beside that by events: the view itself, if it is one."""
    spaces = view.results.label_spaces
    of_items = spaces["space"][~spaces["task"].isin([EventView.task, StageView.task])]
    if view.space in set(of_items) or (view.space, view.metric) == (events.space, "frame_f1"):
        return view
    choices = [view.at(space, "macro_f1") for space in of_items] + [
        events.at(events.space, "frame_f1")
    ]
    return next((other for other in choices if other.scores.keys() >= events.scores.keys()), None)


def frames_against_events(view: ReportView, events: ReportView) -> Iterator[str]:
    """Where the winner by frames loses by events."""
    if len(events.models) < 2 or (frames := by_frames(view, events)) is None:
        return
    same, differing = [], []
    for target in (target for target in events.scores if target in frames.scores):
        winners = [m for m in frames.winners(target) if m in events.scores[target].index]
        if len(events.scores[target]) < 2 or not winners or not (best := events.winners(target)):
            continue
        if set(winners) & set(best):
            same.append(target)
        else:
            differing.append(_loses(frames, events, target, winners[0], best[0]))
    yield from differing[:MAX_SITES]
    if same:
        yield (
            f"At {listing(same, MAX_SITES)}, the winner by frames ({metric_name(frames.metric)}) "
            f"also wins by events ({metric_name(events.metric)})."
        )


def _loses(frames: ReportView, events: ReportView, target: str, model: str, best: str) -> str:
    scores, totals = events.eligible(target), events.rows("event_totals", target=target)
    measure = metric_name(frames.metric)
    opening = f"At {target}, the winner by frames ({measure}), {model}, loses by events"
    if model not in scores.index:
        return f"{opening}: its score there is set aside."
    own, other = (totals.set_index("model").loc[name] for name in (model, best))
    pairs = events.rows("differences", target=target, model_a=best, model_b=model)
    sure = "beyond noise" if pairs["distinct"].any() else "which is not shown to be beyond noise"
    place = ordinal(1 + int((scores["value"] > scores.at[model, "value"]).sum()))
    return (
        f"{opening}: it is {place} of {len(scores)} by {metric_name(events.metric)}, "
        f"{gap(scores.at[best, 'value'] - scores.at[model, 'value'])} behind {best}, {sure}. It "
        f"finds {own['found']:,.0f} events with {count(own['false_alarms'], 'false alarm')}, and "
        f"{best} {other['found']:,.0f} with {other['false_alarms']:,.0f}."
    )
