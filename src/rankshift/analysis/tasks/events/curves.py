"""What a model finds, and what that costs, at other thresholds."""

from collections.abc import Sequence

import numpy as np

from rankshift.analysis.event_rule import EventRule
from rankshift.analysis.tasks.events.calls import Calls, Scores
from rankshift.analysis.tasks.events.judging import EventTruth, JudgedEvents
from rankshift.stats.runs import Runs
from rankshift.stats.tallies import Floats

LEVELS = 30

Candidates = dict[str, tuple[Runs, Floats]]  # by finding


def operating_points(cells: Sequence[tuple[EventTruth, Scores, EventRule]]) -> Floats:
    """Of one model: the thresholds, highest first, and at each the mean over the `cells` of the
    sensitivity, the false alarms per video and the share of frames flagged. Shape (4, points)."""
    offered = [_candidates(truth, scores, rule) for truth, scores, rule in cells]
    peaks = np.concatenate([_peaks(cell[0], own) for cell, own in zip(cells, offered, strict=True)])
    if not len(peaks := peaks[peaks > 0]):
        return np.empty((4, 0))
    # Sensitivity only changes at an event's highest score.
    levels = np.unique(np.quantile(peaks, np.linspace(0, 1, LEVELS) ** 1.5, method="lower"))
    points = [_points(*cell, own, levels) for cell, own in zip(cells, offered, strict=True)]
    means = np.ma.masked_invalid(points).mean(axis=0).filled(np.nan)
    return np.vstack([levels, means.T])[:, ::-1]


def _candidates(truth: EventTruth, scores: Scores, rule: EventRule) -> Candidates:
    every = scores.smoothed(rule.smoothing).candidates(rule)
    return {name: (pieces, own) for name, pieces, own in every if name in truth.by_finding}


def _peaks(truth: EventTruth, candidates: Candidates) -> Floats:
    """Each true event's highest score."""
    found = [np.empty(0)]
    for name, (pieces, scores) in candidates.items():
        true = truth.by_finding[name]
        run, piece = true.frames.pairs(pieces)
        found.append(peaks := np.zeros(len(true.events)))
        np.maximum.at(
            peaks, np.searchsorted(true.events.end, true.frames.start[run]), scores[piece]
        )
    return np.concatenate(found)


def _points(
    truth: EventTruth, scores: Scores, rule: EventRule, candidates: Candidates, levels: Floats
) -> Floats:
    """Shape (levels, 3). `levels` ascend."""
    events = sum(len(true.events) for true in truth.by_finding.values()) or np.nan
    steps, scored, points = scores.timeline.steps, scores.timeline.frames, []
    for level in levels:
        candidates = {n: (p[own >= level], own[own >= level]) for n, (p, own) in candidates.items()}
        calls = {n: Calls.by_rule(p.joined(0), rule, steps) for n, (p, _) in candidates.items()}
        judged = JudgedEvents(truth, calls, scored)
        found = sum(of.is_found.sum() for of in judged.outcomes)
        false_alarms = sum(len(of.false_alarms) for of in judged.outcomes)
        share = judged.flagged.sum() / scored.lengths.sum()
        points.append((found / events, false_alarms / judged.videos, share))
    return np.array(points)
