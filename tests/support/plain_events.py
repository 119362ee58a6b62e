"""Events by plain loops over frames, to hold the fast code to."""

import numpy as np


def events_of(frames, gap):
    """Lists of frames."""
    events = []
    for frame in sorted(frames):
        if events and frame - events[-1][-1] - 1 <= gap:
            events[-1].append(frame)
        else:
            events.append([frame])
    return events


def smoothed(frames, scores, width):
    return np.array([scores[abs(frames - frame) <= width // 2].mean(axis=0) for frame in frames])


def alarms_of(called, gap, step=1, min_duration=1):
    events = events_of(called, max(gap, step - 1))
    return [event for event in events if event[-1] - event[0] + step >= min_duration]


def counts(true, alarms, gap):
    """Events, those found, false alarms and flagged frames, of one finding in one video."""
    called, events = {frame for alarm in alarms for frame in alarm}, events_of(true, gap)
    found = sum(any(frame in called for frame in event) for event in events)
    false = sum(not any(frame in true for frame in alarm) for alarm in alarms)
    return np.array([len(events), found, false, len(called)])
