"""Each cell's smoothing and least duration: given, or set on one target and carried."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rankshift.analysis.event_rule import EventRule
from rankshift.analysis.scan_rules import ScanRules
from rankshift.analysis.tasks.events.calls import Scores
from rankshift.analysis.tasks.events.judging import MOST, EventTruth, StageTruth
from rankshift.config.analysis import Options
from rankshift.config.events import AUTO
from rankshift.stats.ranks import winners

# In scored frames: how far a window reaches to each side, and how long an event must last.
REACHES = (0, 1, 2, 4, 8, 16, 32, 64)
DURATIONS = (1, 2, 3, 5, 9, 17, 33, 65)

Parts = Sequence[tuple[EventTruth | StageTruth, Scores]]


def given_rule(options: Options, common: EventRule, scan: ScanRules | None) -> EventRule:
    """One cell's, with no smoothing or least duration where those are yet to be set."""
    own = (scan and scan.events) or EventRule()
    smoothing, duration = (
        1 if n == AUTO else int(n)
        for n in (options.smoothing or own.smoothing, options.min_duration or own.min_duration)
    )
    return replace(common, smoothing=smoothing, min_duration=duration)


def best_rule(parts: Parts, given: EventRule, options: Options) -> EventRule:
    """The one with the best F1 in one cell's `parts`, and among equals the mildest.

    No rule wins by running calls together until they cover the video, nor by giving up a
    sensitivity that is required.
    """
    step = max(int(np.median(scores.timeline.steps)) for _, scores in parts)
    widths = [2 * reach * step + 1 for reach in REACHES]
    durations = [1, *(frames * step for frames in DURATIONS[1:])]
    rules: list[EventRule] = []
    outcomes: list[tuple[float, float, float]] = []
    for width in widths if options.smoothing == AUTO else [given.smoothing]:
        alike = [
            replace(given, smoothing=width, min_duration=duration)
            for duration in (durations if options.min_duration == AUTO else [given.min_duration])
        ]
        rules += alike
        outcomes += _outcomes(parts, alike)
    f1, sensitivity, needless = np.array(outcomes).T
    is_of_events = isinstance(parts[0][0], EventTruth)
    required = options.good_enough.get("event_sensitivity", 0) * is_of_events
    is_allowed = (needless <= MOST) & (sensitivity >= min(required, sensitivity[0]))
    return rules[int(winners(np.where(is_allowed, f1, -1)).argmax())]


def _outcomes(parts: Parts, rules: Sequence[EventRule]) -> Iterator[tuple[float, float, float]]:
    """Each rule's F1, sensitivity and needless share. Of stages, those of their segments."""
    by_part = [truth.judge(scores.smoothed(rules[0].smoothing), rules) for truth, scores in parts]
    for judged in zip(*by_part, strict=True):
        found, missed, false = np.sum([one.counts.stacked()[:3].sum((1, 2)) for one in judged], 0)
        f1 = 2 * found / max(2 * found + missed + false, 1)
        yield f1, found / max(found + missed, 1), max(one.needless_share for one in judged)
