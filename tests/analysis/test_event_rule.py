import json
import tracemalloc

import numpy as np
import pytest
from support import plain_events

from rankshift.analysis.event_rule import Event, EventFinder, EventRule, read_event_rule
from rankshift.errors import InputError

CLASSES = ("Normal", "Polyp", "Ulcer")


def test_a_stream_in_any_batches_gives_the_events_of_a_plain_loop():
    generator = np.random.default_rng(0)
    seen = 0
    for _ in range(100):
        step, smoothing, duration = generator.integers(1, [4, 9, 7]).tolist()
        rule = EventRule(("normal",), int(generator.integers(6)), smoothing, duration)
        frames = np.flatnonzero(generator.random(60) < 0.85) * step
        scores = generator.dirichlet([1, 1, 1], len(frames))
        top = plain_events.smoothed(frames, scores, smoothing).argmax(axis=1)
        expected = set()
        for column in (1, 2):
            own = dict(zip(frames, scores[:, column], strict=True))
            for alarm in plain_events.alarms_of(
                frames[top == column], max(rule.gap, step - 1), step, duration
            ):
                peak = max(alarm, key=own.get)
                ends = alarm[0], alarm[-1]
                expected.add(Event(CLASSES[column], *ends, peak, own[peak], len(alarm)))
        finder, events = EventFinder(rule, CLASSES, step), []
        for rows in np.split(np.arange(len(frames)), np.sort(generator.integers(0, 60, 12))):
            events += finder.add(frames[rows], scores[rows])
        events += finder.finish()
        assert (set(events), len(events)) == (expected, len(expected))
        seen += len(events)
    assert seen > 500


def test_a_threshold_flags_frames_whose_top_class_is_the_background():
    scores = np.array([[0.6, 0.1, 0.3], [0.1, 0.8, 0.1]])
    rule = EventRule(("Normal",))
    assert np.argwhere(rule.top_finding(scores, CLASSES)).tolist() == [[1, 1]]
    flagged = np.array([True, False])
    assert np.argwhere(rule.top_finding(scores, CLASSES, flagged)).tolist() == [[0, 2]]


def test_memory_does_not_grow_with_the_video():
    finder, scores = EventFinder(EventRule(("Normal",), 5, 9), CLASSES), np.eye(3)[[0] * 500]
    tracemalloc.start()
    for start in range(0, 100_000, 500):
        finder.add(np.arange(start, start + 500), scores)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * scores.nbytes


def test_a_rule_is_read_back_and_a_damaged_or_newer_one_is_refused(tmp_path):
    rule, path = EventRule(("Normal",), 10, 5, 3, "home"), tmp_path / "events.json"
    assert read_event_rule(path) is None
    path.write_text(json.dumps(rule.to_json()))
    assert read_event_rule(path) == rule
    for changed in ({"smoothing": 0}, {"gap": "wide"}, {"format": 99}):
        path.write_text(json.dumps(rule.to_json() | changed))
        with pytest.raises(InputError, match=r"events\.json"):
            read_event_rule(path)
