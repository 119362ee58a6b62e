"""The step from a video's scores to its events. `compare`, a study and `scan` all take this one.

Scores are smoothed over time, each frame is decided, nearby calls of a finding are joined, and
what is too short is dropped. Lengths count frame numbers, so a rule means the same whether every
frame is scored or every Nth.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from rankshift.errors import InputError
from rankshift.files import check_format, read_json
from rankshift.readers.spelling import name_key
from rankshift.stats.runs import moving_mean
from rankshift.stats.tallies import Floats, Ints, Mask

EVENT_RULE_FORMAT = 1
EVENT_RULE_FILE = "events.json"  # beside the checkpoint that it is for

Decide = Callable[[Floats], Mask]  # from probabilities to calls, both (frames, classes)


@dataclass(frozen=True)
class EventRule:
    negative: tuple[str, ...] = ()  # the background's classes, which form no events
    gap: int = 0  # calls with at most so many frames between them are one event
    smoothing: int = 1  # the width of the centred window over which scores are averaged
    min_duration: int = 1  # of an event, from its first frame to its last
    set_on: str = ""
    is_exact: bool = False  # the gap was asked for, so it holds however few frames are scored
    format: int = EVENT_RULE_FORMAT

    def is_finding(self, classes: Sequence[str]) -> Mask:
        background = set(map(name_key, self.negative))
        return np.array([name_key(name) not in background for name in classes], bool)

    def top_finding(
        self, probabilities: Floats, classes: Sequence[str], flagged: Mask | None = None
    ) -> Mask:
        """Calls (frames, classes) where a frame has one class: the top one, unless it is the
        background. If a threshold has `flagged` (frames,), these get their likeliest finding."""
        is_finding = self.is_finding(classes)
        ranked = probabilities if flagged is None else np.where(is_finding, probabilities, -1)
        calls = (ranked.argmax(axis=1)[:, None] == np.arange(len(classes))) & is_finding
        return calls if flagged is None else calls & flagged[:, None]

    def bridged(self, step: Any) -> Any:
        """The gap where every `step`th frame is scored: neighbours join, unless it `is_exact`."""
        return np.maximum(self.gap, (step - 1) * (not self.is_exact))

    def lasts(self, start: Any, end: Any, step: Any) -> Any:
        """Whether an event is long enough. Its last frame stands for `step` frames."""
        return end - start + step >= self.min_duration

    def describe(self) -> str:
        window = self.smoothing // 2 * 2 + 1
        steps = [f"scores are averaged over {window:,} frames"] * (window > 1)
        steps.append(
            f"calls with at most {self.gap:,} frames between them are one event"
            if self.gap
            else "calls on neighbouring frames are one event"
        )
        if self.min_duration > 1:
            steps.append(f"events shorter than {self.min_duration:,} frames are dropped")
        return f"{'; '.join(steps).capitalize()}."

    def to_json(self) -> dict[str, Any]:
        return TypeAdapter(EventRule).dump_python(self, mode="json")

    @staticmethod
    def from_json(content: Any, origin: Path | str) -> "EventRule":
        try:
            check_format(content["format"], EVENT_RULE_FORMAT, origin)
            rule = TypeAdapter(EventRule).validate_python(content)
        except (ValidationError, KeyError, TypeError):
            rule = None
        if rule is None or min(rule.gap + 1, rule.smoothing, rule.min_duration) < 1:
            raise InputError(f"{origin} holds no rule for events\n  Run `finalize` again.")
        return rule


def read_event_rule(path: Path | None) -> EventRule | None:
    """None if there is no such file, or if its rule was withdrawn."""
    if path is None or not path.is_file():
        return None
    try:
        content = read_json(path)
    except ValueError:
        raise InputError(f"{path} is damaged\n  Run `finalize` again.") from None
    return None if content is None else EventRule.from_json(content, path)


@dataclass(frozen=True)
class Event:
    """Frame numbers, `end` included. `peak` is the called frame with the highest own `score`."""

    finding: str
    start: int
    end: int
    peak: int
    score: float
    calls: int  # how many of its frames are called


class EventFinder:
    """Takes one video's scores in batches of any size, and holds only a window of them.

    Every `step`th frame is scored. `decide` sees smoothed probabilities, and is by default
    `rule.top_finding`.
    """

    def __init__(
        self, rule: EventRule, classes: Sequence[str], step: int = 1, decide: Decide | None = None
    ) -> None:
        self._rule, self._classes, self._step = rule, classes, step
        self._decide = decide or (lambda probabilities: rule.top_finding(probabilities, classes))
        self._is_finding = rule.is_finding(classes)
        self._frames: Ints = np.empty(0, np.int64)
        self._scores: Floats = np.empty((0, len(classes)))
        self._decided = 0  # so many of those frames are kept only for the window
        self._open: dict[int, Event] = {}  # by class

    def add(self, frames: Ints, probabilities: Floats) -> list[Event]:
        """Returns the events that are now complete. `frames` (frames,) ascend from call to call,
        and omit any that were not examined. `probabilities` has shape (frames, classes)."""
        if not len(frames):
            return []
        self._frames = np.concatenate([self._frames, frames], dtype=np.int64)
        self._scores = np.concatenate([self._scores, probabilities], dtype=np.float64)
        half = self._rule.smoothing // 2
        settled = int(self._frames[-1]) - half
        events = self._decide_up_to(int(np.searchsorted(self._frames, settled, "right")))
        unneeded = int(np.searchsorted(self._frames, settled - half, "right"))
        self._frames, self._scores = self._frames[unneeded:], self._scores[unneeded:]
        self._decided -= unneeded
        return self._lasting(events + self._close(settled - self._rule.bridged(self._step)))

    def finish(self) -> list[Event]:
        """The remaining events, at the video's end."""
        return self._lasting(self._decide_up_to(len(self._frames)) + self._close(np.inf))

    def _decide_up_to(self, stop: int) -> list[Event]:
        """Returns the events that a later one has ended."""
        rows, self._decided = slice(self._decided, stop), stop
        if not len(frames := self._frames[rows]):
            return []
        smoothed = moving_mean(self._frames, self._scores, self._rule.smoothing)[rows]
        calls, ended = self._decide(smoothed) & self._is_finding, []
        gap = self._rule.bridged(self._step)
        for row, column in np.argwhere(calls).tolist():
            frame, score = int(frames[row]), float(self._scores[rows.start + row, column])
            event = Event(self._classes[column], frame, frame, frame, score, 1)
            if (last := self._open.get(column)) and frame - last.end - 1 > gap:
                ended.append(last)
            elif last:
                best = event if score > last.score else last
                event = Event(
                    last.finding, last.start, frame, best.peak, best.score, last.calls + 1
                )
            self._open[column] = event
        return ended

    def _close(self, before: float) -> list[Event]:
        return [self._open.pop(c) for c, event in list(self._open.items()) if event.end < before]

    def _lasting(self, events: list[Event]) -> list[Event]:
        return [event for event in events if self._rule.lasts(event.start, event.end, self._step)]
