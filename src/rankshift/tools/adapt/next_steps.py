"""What to do after adapting, each step with its command."""

from collections.abc import Iterator

from rankshift.analysis.acceptance import overall
from rankshift.report.advice import how_to_monitor, monitor_need, steps_for
from rankshift.report.next_steps import NextStep
from rankshift.report.words import count, metric_name, rounded
from rankshift.tools.adapt.options import AdaptOptions
from rankshift.tools.adapt.results import Adaptation
from rankshift.tools.choose.answers import TO_LABEL
from rankshift.tools.choose.reading import SITE
from rankshift.tools.command_line import beside, command_line

FIRST_LABELS, FIRST_POSITIVES = 100, 10


def next_steps(found: Adaptation, options: AdaptOptions) -> list[NextStep]:
    """Using the adapter comes first only where something shows that it should be used."""
    gain, acceptance = found.gain.iloc[0], found.acceptance
    is_shown = gain["gain_low"] > 0 or (found.labels and len(found.threshold))
    is_ready = overall(acceptance["status"]) == "met" if len(acceptance) else is_shown
    steps = [*_label(found, options), *_apply(found, options)]
    watching = steps_for(
        [monitor_need(found.model, SITE)], lambda _: how_to_monitor(options.predictions)
    )
    return [*steps[::-1], *watching] if is_ready else steps


def _apply(found: Adaptation, options: AdaptOptions) -> Iterator[NextStep]:
    if options.out is None:
        return
    out = beside(options.out, "decisions.csv")
    items = options.items if options.by_position or options.only_predicted else None
    command = command_line("apply", options, adapter=options.out, items=items, out=out)
    text = "Give later predictions the same decisions: name their folder in place of this one."
    if "missed" in set(found.acceptance["status"]):
        text = "It is not good enough to rely on. To study its decisions on later predictions:"
    yield NextStep("apply", SITE, found.model, text, command)


def _label(found: Adaptation, options: AdaptOptions) -> Iterator[NextStep]:
    if found.labels and found.more_labels.empty:
        return  # every item has its label
    # `choose` has no promise to keep, and no truth at home.
    plain = {"home": None, "label_column": None, "exit_code": None}
    if not found.labels and len(found.reviewed):
        ask, out = min(FIRST_LABELS, found.items), beside(options.out, "labels")
        command = command_line("choose", options, **plain, answers=(), ask=ask, out=out)
        text = f"Label {count(ask, 'frame')}, flagged or not, to learn what is missed."
        yield NextStep("label", SITE, "", text, command)
        return
    if not found.labels:
        assert options.prevalence
        ask = min(max(FIRST_LABELS, rounded(FIRST_POSITIVES / options.prevalence)), found.items)
        out = beside(options.out, "labels")
        threshold = float(found.threshold["threshold"].iloc[0])
        asked = {"ask": ask, "out": out, "metric": "sensitivity", "threshold": threshold}
        text = f"Check this threshold on {ask:,} labelled frames."
        yield NextStep("label", SITE, "", text, command_line("choose", options, **plain, **asked))
        return
    now, then = found.more_labels.iloc[0], found.more_labels.iloc[1]
    more = int(then["labels"] - now["labels"])
    metric, margins = metric_name(now["metric"]), f"{now['margin']:.2f} to {then['margin']:.2f}"
    gain = f"about {then['gain']:.2f}" if then["gain"] >= 0.005 else "little"
    effect = f"That should add {gain} {metric}, and narrow its margin from {margins}."
    if len(found.threshold):
        effect = "With more positives, the threshold needs less of a safety margin."
    if options.request is not None:
        command = command_line("choose", options, **plain, ask=more, out=options.request)
        text = f"Label {count(more, 'more frame')}, and adapt again. {effect}"
    elif options.out is not None:
        answers = [*options.answers, options.out / TO_LABEL]
        command = command_line("adapt", options, answers=answers, out=beside(options.out, "2"))
        text = f"Label the {count(more, 'frame')} in {TO_LABEL}, and adapt again. {effect}"
    else:
        return
    yield NextStep("label", SITE, "", text, command)
