"""How a model stands to the human readers, in words."""

from collections.abc import Iterator

import pandas as pd

from rankshift.analysis.views import COMMON
from rankshift.report.view import ReportView
from rankshift.report.words import MAX_SITES, clauses, count, listing, metric_name

STATUS_WORDS = {"ahead": "ahead", "behind": "behind", "unknown": "not shown to differ"}


def against_readers(view: ReportView, model: str) -> Iterator[str]:
    """A paragraph for each of the first sites that have readers."""
    paragraphs = []
    for target in view.target_order:
        sentences = [*_at_specificity(view, target, model), *_of_classes(view, target, model)]
        if sentences:
            paragraphs.append(" ".join(sentences))
    yield from paragraphs[:MAX_SITES]


def readers_space(view: ReportView, table: str) -> str | None:
    """The view's own, if the table has it, and otherwise the table's first."""
    spaces, own = list(getattr(view.results, table)["space"].unique()), view.base
    return next((s for s in (own, own.removesuffix(COMMON), *spaces) if s in spaces), None)


def _at_specificity(view: ReportView, target: str, model: str) -> Iterator[str]:
    where = {"space": readers_space(view, "reader_means"), "target": target, "model": model}
    if (rows := view.rows("reader_means", **where)).empty:
        return
    readers = view.rows("readers", **where)["reader"].unique()
    beside = f"the mean of {count(len(readers), 'reader')}" if len(readers) > 1 else readers[0]
    opening = f"At {target}, beside {beside}, the sensitivity of {model} at the same specificity"
    if view.has_findings:
        named = rows["finding"] + rows["difference"].map(" ({:+z.2f})".format)
        standings = (
            f"{words} for {listing(named[rows['status'] == status], 15)}"
            for status, words in STATUS_WORDS.items()
            if (rows["status"] == status).any()
        )
        yield f"{opening} is {clauses(standings)}."
        for note, names in rows[rows["unreliable"].astype(bool)].groupby("note")["finding"]:
            yield f"For {listing(names, 15)} that can't be judged, as {view.say(note)}."
    else:
        (row,) = rows.itertuples()
        figures = f"{row.model_sensitivity:.3f} against {row.sensitivity:.3f}"
        interval = f"95% CI of the difference {row.low:z.3f} to {row.high:z.3f}"
        interval = view.say(row.note) if row.unreliable else interval
        yield f"{opening} is {STATUS_WORDS[row.status]}: {figures} ({interval})."
    unsure = rows["status"] == "unknown"
    if (unsure & ~rows["unreliable"].astype(bool) & ((rows["low"] > 0) | (rows["high"] < 0))).any():
        yield "That allows for the number of comparisons, which a single 95% CI doesn't."
    yield "This is about these readers only" + (
        ", and doesn't show equality." if unsure.any() else "."
    )


def _of_classes(view: ReportView, target: str, model: str) -> Iterator[str]:
    where = {"space": readers_space(view, "reader_scores"), "target": target, "model": model}
    rows = view.rows("reader_scores", metric=None, **where)
    if rows.empty or (view.is_yes_no and len(view.results.readers)):
        return
    metric = view.metric if view.metric in set(rows["metric"]) else rows["metric"].iloc[0]
    rows = rows[rows["metric"] == metric]
    sure = ~rows["unreliable"].astype(bool)
    ahead, behind = sure & (rows["low"] > 0), sure & (rows["high"] < 0)
    kinds = {
        "ahead of": ahead,
        "behind": behind,
        "not shown to differ from": sure & ~(ahead | behind),
        "not judged, for lack of a reliable interval, beside": ~sure,
    }
    standings = (f"{w} {listing(rows['reader'][k])}" for w, k in kinds.items() if k.any())
    yield (
        f"At {target}, by {metric_name(metric)} on the {view.nouns.items} that each read, the "
        f"readers score {_span(rows['reader_value'])} and {model} {_span(rows['value'])}. It is "
        f"{clauses(standings)}{' (a 95% CI each)' * bool(sure.any())}."
    )


def _span(values: pd.Series) -> str:
    return " to ".join(dict.fromkeys(f"{value:z.3f}" for value in (values.min(), values.max())))
