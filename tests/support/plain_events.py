"""Events by plain loops over frames, to hold the fast code to, and videos to try it on."""

from itertools import groupby

import numpy as np
import pandas as pd

CLASSES = ["Normal", "Polyp", "Ulcer"]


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
    """Without a gap, neighbours among the scored frames join."""
    events = events_of(called, step - 1 if gap is None else gap)
    return [event for event in events if event[-1] - event[0] + step >= min_duration]


def counts(true, alarms, gap):
    """Events, those found, false alarms and flagged frames, of one finding in one video."""
    called, events = {frame for alarm in alarms for frame in alarm}, events_of(true, gap or 0)
    found = sum(any(frame in called for frame in event) for event in events)
    false = sum(not any(frame in true for frame in alarm) for alarm in alarms)
    return np.array([len(events), found, false, len(called)])


def stretches(labels):
    """Label, first and last index of each stretch of equal labels."""
    first = 0
    for label, run in groupby(labels):
        length = len(list(run))
        yield label, first, first + length - 1
        first += length


def as_segments(frames, column="label", without=()):
    """From a table with a row for every frame, in order."""
    rows = [
        (video, own["frame"].iloc[first], own["frame"].iloc[last], label)
        for video, own in frames.groupby("video")
        for label, first, last in stretches(own[column])
        if label not in without
    ]
    return pd.DataFrame(rows, columns=["video", "start", "end", "label"])


def made_up_truth(generator, videos=12, frames=120, prefix="v"):
    """Each video has a few lesions, from one frame long to twenty."""
    tables = []
    for video in range(videos):
        labels = np.array(["Normal"] * frames, object)
        for start in generator.integers(frames, size=4):
            labels[start : start + generator.choice([1, 3, 8, 20])] = generator.choice(CLASSES[1:])
        tables.append(
            pd.DataFrame({"video": f"{prefix}{video}", "frame": range(frames), "label": labels})
        )
    return pd.concat(tables, ignore_index=True)


def made_up_scores(generator, truth, skill=2.5):
    logits = skill * (truth["label"].to_numpy()[:, None] == np.array(CLASSES, object)) + [0.7, 0, 0]
    powers = np.exp(logits + generator.normal(size=logits.shape))
    scores = pd.DataFrame(powers / powers.sum(axis=1, keepdims=True), truth.index, CLASSES)
    return pd.concat([truth[["video", "frame"]], scores], axis=1)


def top_class(scores):
    return scores[["video", "frame"]].assign(prediction=scores[CLASSES].idxmax(axis=1))
