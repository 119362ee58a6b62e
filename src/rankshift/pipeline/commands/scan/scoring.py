"""From one video to a status and probabilities for each scanned frame."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from rankshift.errors import InputError, first_line
from rankshift.output import RECORDS
from rankshift.pipeline.commands.loaded_model import LoadedModel
from rankshift.pipeline.commands.scan.options import ScanOptions
from rankshift.pipeline.commands.scan.store import ScoreStore, Status
from rankshift.progress import progress, say, warn
from rankshift.readers import sketches
from rankshift.readers.recordings import Recording
from rankshift.readers.video import Frame, Video
from rankshift.readers.video_packets import Numbers
from rankshift.stats.runs import usual_step
from rankshift.training.images.decoding import Pixels, resize
from rankshift.training.images.frames import read_ahead
from rankshift.training.images.preprocessing import Resizing
from rankshift.training.inference.prediction import Classifier

REASONS = {Status.BLACK: "black", Status.FROZEN: "frozen", Status.UNDECODABLE: "undecodable"}
USUAL_RATE = 25  # frames a second, only to tell how long a picture stays where no time is known


@dataclass(frozen=True)
class ScannedVideo:
    recording: Recording
    video: Video
    content: str  # its hash
    positions: Numbers  # of the scanned frames, among the video's
    seconds: NDArray[np.float64]  # of those; NaN if unknown
    store: ScoreStore

    @cached_property
    def numbers(self) -> Numbers:
        return self.video.numbers[self.positions]

    @cached_property
    def step(self) -> int:
        """The usual distance between scanned frames. A folder may hold only every Nth."""
        return usual_step(self.numbers)

    @cached_property
    def statuses(self) -> NDArray[np.uint8]:
        """Once all is scored. Where a picture turned out to be frozen, so were its repeats."""
        statuses = self.store.statuses()
        others = np.flatnonzero(statuses != Status.REPEAT)
        following = others.searchsorted(np.arange(len(statuses)))
        is_frozen = np.append(statuses[others], Status.NEW)[following] == Status.FROZEN
        return np.where(is_frozen, np.uint8(Status.FROZEN), statuses)

    @property
    def is_examined(self) -> NDArray[np.bool_]:
        return self.statuses <= Status.REPEAT


@dataclass(frozen=True)
class _Prepared:
    sketch: sketches.Sketch
    pixels: dict[Resizing, Pixels]


def scan_video(recording: Recording, model: LoadedModel, options: ScanOptions) -> ScannedVideo:
    """Scores what an earlier run has left. Raises InputError if no frame can be decoded."""
    video, classifier = recording.open(), model.classifier
    positions = np.arange(0, len(video), options.every)
    seconds = video.seconds[positions]
    if options.fps and np.isnan(seconds).all():
        seconds = ((video.numbers[positions] - video.numbers[0]) / options.fps).round(6)
    made_from = {
        "model": model.origin.identity,
        "video": (content := recording.content_hash()),
        "--every": options.every,
        "--fps": options.fps,
        "--frozen-after": options.frozen_after,
        "--keep-black": options.keep_black,
    }
    folder = options.out / RECORDS / "scan-scores"
    store = ScoreStore(folder, recording.name, len(classifier.classes), made_from)
    scanned = ScannedVideo(recording, video, content, positions, seconds, store)
    done = store.resume(classifier.batch_size, len(positions))
    if done == len(positions):
        say(f"{recording.name}: already scored")
    else:
        if done:
            say(f"{recording.name}: going on at frame {scanned.numbers[done]:,}")
        _score(scanned, done, classifier, options)
    if (scanned.statuses == Status.UNDECODABLE).all():
        store.path.unlink()  # A decoder may be installed before the next run.
        raise video.fault or InputError(
            f"{recording.path}: none of its frames can be decoded\n  Replace it with a whole copy."
        )
    if video.fault:
        warn(f"{first_line(video.fault)}. It is not examined.")
    return scanned


def _score(scanned: ScannedVideo, done: int, classifier: Classifier, options: ScanOptions) -> None:
    resizings, size = classifier.resizings, classifier.batch_size

    def prepare(frame: Frame) -> _Prepared | None:
        if (image := frame.image) is None:
            return None
        return _Prepared(sketches.sketch(image), {way: resize(image, way) for way in resizings})

    watcher = _Watcher(scanned, done, options)
    frames = read_ahead(prepare, scanned.video.frames(scanned.numbers[done:]), 2 * size)
    with closing(frames), progress(scanned.recording.name, len(scanned.numbers) - done) as advance:
        for batch in _batches(frames, size):
            statuses = [watcher.status(frame.sketch if frame else None) for frame in batch]
            is_scored = np.array(statuses) <= Status.REPEAT
            probabilities = np.full((len(batch), len(classifier.classes)), np.nan)
            if kept := [
                frame for frame, keep in zip(batch, is_scored, strict=True) if frame and keep
            ]:
                pixels = {way: np.stack([frame.pixels[way] for frame in kept]) for way in resizings}
                probabilities[is_scored] = classifier.frame_probabilities(pixels)
            scanned.store.add(statuses, probabilities)
            advance(len(batch))


def _batches(frames: Iterator[_Prepared | None], size: int) -> Iterator[list[_Prepared | None]]:
    while batch := list(islice(frames, size)):
        yield batch


class _Watcher:
    """Gives each frame in turn its status, beginning with the row `start`.

    A frame is compared with the picture's first showing, so a slow drift adds up to a change.
    """

    def __init__(self, scanned: ScannedVideo, start: int, options: ScanOptions) -> None:
        is_timed = not np.isnan(scanned.seconds).any()
        self._seconds = scanned.seconds if is_timed else scanned.numbers / USUAL_RATE
        self._options, self._row = options, start - 1
        self._picture: sketches.Sketch | None = None
        earlier = scanned.store.statuses()
        changes = np.flatnonzero((earlier != Status.REPEAT) & (earlier != Status.FROZEN))
        self._since = int(changes[-1]) if len(changes) else 0
        if len(changes) and earlier[self._since] == Status.NEW:
            self._picture = sketches.sketch(scanned.video.image(scanned.numbers[self._since]))

    def status(self, sketch: sketches.Sketch | None) -> Status:
        self._row += 1
        picture, self._picture = self._picture, None
        if sketch is None:
            return Status.UNDECODABLE
        if sketches.is_black(sketch) and not self._options.keep_black:
            return Status.BLACK
        if picture is None or sketches.change(picture, sketch) > sketches.SAME:
            self._picture, self._since = sketch, self._row
            return Status.NEW
        self._picture = picture
        stayed = round(self._seconds[self._row] - self._seconds[self._since], 6)
        return Status.FROZEN if stayed > self._options.frozen_after else Status.REPEAT
