"""The caveats about videos, put into words."""

from collections.abc import Callable, Iterable

from rankshift.analysis.facts import Caveat
from rankshift.analysis.tasks.events import facts
from rankshift.errors import comma_list, option
from rankshift.report.words import ordinal

WEAKNESSES = {
    "reviewed": "At {sites}, the truth is a review of flagged events. Misses aren't among them.",
    "flags_most": "At {sites}, a model's alarms cover most frames, which finds events by itself.",
    "unscored_frames": "At {sites}, a model has no scores for some stretches, so it misses them.",
    "sampled_frames": "At {sites}, the truth lists only some frames, so whole videos may have "
    "more false alarms.",
    "untried_rule": "At {sites}, too few frames are scored to show what the smoothing or least "
    "duration costs.",
    "rule": "Smoothing or a least duration was set at {sites}, so results there are optimistic.",
}


def say(fact: Caveat, site: str, titled: Callable[[Iterable[str]], str]) -> str | None:
    """`titled` lists models by their titles."""
    negative = option("--negative")
    match fact:
        case facts.AssumedBackground(labels):
            return f"{comma_list(labels)} is taken for the background. {negative} changes that."
        case facts.ScannedBackground(labels):
            return f"The background is {comma_list(labels)}, as scanned. {negative} changes that."
        case facts.AsScanned(model, lengths):
            flags = (option("--" + name.replace("_", "-"), str(n)) for name, n in lengths.items())
            return f"The events of {titled([model])} are formed as in its scan: {', '.join(flags)}."
        case facts.AssumedStages():
            return (
                "Every frame has one label and none is background, so the labels are scored as "
                f"stages. For events, name the background with {negative}."
            )
        case facts.NoBackground():
            return (
                f"Every frame in the truth of {site} shows a finding, and calls on other frames "
                "can't be judged. List the frames without one too, or give segments."
            )
        case facts.UnsharedFindings(findings):
            return (
                f"At {site}, no events are scored for {comma_list(findings)}, which the truth or "
                "some model lacks."
            )
        case facts.OnlyCalled(findings):
            return (
                f"The truth of {site} has no {comma_list(findings)}, so each call is a false alarm."
            )
        case facts.EveryNth(step, models, are_apart):
            whose = f"the scores of {titled(models)} are" if models else "the truth is"
            every = f"At {site}, {whose} of every {ordinal(step)} frame."
            if are_apart:
                return (
                    f"{every} {option('--event-gap')} is less than the gap between them, so each "
                    f"is an event of its own. Leave it out, or give {step - 1:,} or more."
                )
            return f"{every} Only those frames count, and neighbours among them are one stretch."
        case facts.UntriedLength(step):
            return (
                f"At {site}, the smoothing or least duration is too short to act on scores of "
                f"every {ordinal(step)} frame. On all frames it may erase events found here."
            )
        case facts.UnknownLength():
            return (
                f"No file says how long the videos of {site} are, so they are taken to run from "
                "the first segment to the last, and the share flagged may be too high. To mend "
                "that, add segments of background."
            )
        case facts.SampledTruth(listed, spanned):
            return (
                f"The truth of {site} lists {listed:,} of the {spanned:,} frames between each "
                "video's first and last. False alarms are counted on those alone, and a gap in the "
                f"list splits an event unless {option('--event-gap')} bridges it."
            )
        case facts.UnscoredFrames(shares):
            lacking = comma_list(f"{titled([model])} ({s:.0%})" for model, s in shares.items())
            return (
                f"At {site}, some of the truth's frames have no score from {lacking}. Events there "
                "count as missed, and scores by frames leave them out."
            )
        case facts.OnlyReviewed():
            return (
                f"The truth of {site} holds only events that a model flagged and a reader judged. "
                "Misses aren't among them, so it gives precision, and no sensitivity or F1."
            )
        case facts.FlagsMost(models):
            return (
                f"At {site}, the alarms of {titled(models)} cover most of the frames that lack "
                "their finding. Long alarms find every event and count as few false alarms, so "
                "such a model is not chosen by events."
            )
        case facts.RuleSetHere(set_on):
            where = f"on {site}" if set_on == fact.target else f"on videos that {site} has too"
            return f"Smoothing or a least duration is set {where}, so results there are optimistic."
        case facts.NoRule(models, set_on):
            return (
                f"No smoothing or least duration is set for {titled(models)}, as {set_on} has no "
                "predictions of that model, fold and seed."
            )
    return None
