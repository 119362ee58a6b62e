"""A video's frames in the order of showing: numbered, timed and upright."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rankshift.errors import InputError
from rankshift.installation import require_video_decoder
from rankshift.readers.clips import CLIP_SUFFIXES, open_clip, strict_video_stream
from rankshift.readers.images import MAX_PIXELS
from rankshift.readers.video_packets import (
    HIDDEN,
    REORDERED,
    Numbers,
    Packets,
    read_packets,
    readable_packets,
    stamp_of,
)

VIDEO_SUFFIXES = (*CLIP_SUFFIXES, ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv")
CONTAINERS = {"format_whitelist": "mov,avi,matroska,mpeg,mpegts,asf"}  # and no playlist
# By the signs of a display matrix's first two rows and columns.
_TURNS = {
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}


@dataclass(frozen=True)
class Frame:
    number: int
    seconds: float  # NaN if unknown
    image: Image.Image | None  # RGB, or None if it can't be decoded


class Video(ABC):
    """Frames that follow each other. Making one decodes none of them."""

    path: Path
    numbers: Numbers  # ascending
    seconds: NDArray[np.float64]  # of each frame, since the first; NaN if unknown
    fault: InputError | None = None  # why the first undecodable frame was so, if that is known

    def __len__(self) -> int:
        return len(self.numbers)

    def frames(self, numbers: Iterable[int] | None = None) -> Iterator[Frame]:
        """Each of these frames once, or all, in ascending order."""
        wanted = self.numbers if numbers is None else np.unique(np.fromiter(numbers, np.int64))
        if len(unknown := np.setdiff1d(wanted, self.numbers, assume_unique=True)):
            raise InputError(
                f"{self.path} has no frame {unknown[0]}: its frames are {self.numbers[0]} to "
                f"{self.numbers[-1]}\n  Check the number, and that the video is whole."
            )
        positions = np.searchsorted(self.numbers, wanted)
        for position, image in zip(positions, self._images(positions), strict=True):
            yield Frame(int(self.numbers[position]), float(self.seconds[position]), image)

    def image(self, number: int) -> Image.Image:
        """One frame. Raises InputError if it can't be decoded."""
        (frame,) = self.frames([number])
        if frame.image is None:
            raise self.fault or InputError(
                f"{self.path}, frame {number}: it is damaged or cut off\n"
                "  Replace the video with a whole copy."
            )
        return frame.image

    @abstractmethod
    def _images(self, positions: Numbers) -> Iterator[Image.Image | None]:
        """One for each of these ascending positions in `numbers`."""


class VideoFile(Video):
    """Frames count from 0. A damaged one, and all that depend on it, have no image."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as (container, stream):
            if stream.width * stream.height > MAX_PIXELS:
                raise ValueError(f"its frames have more than the limit of {MAX_PIXELS:,} pixels")
            self._packets = read_packets(container, stream)
        self.seconds = self._packets.seconds
        self.numbers = np.arange(len(self.seconds))

    def _images(self, positions: Numbers) -> Iterator[Image.Image | None]:
        done = 0
        for may_jump in (True, False):
            with suppress(_BadJump), self._opened() as (container, stream):
                decoder = _Decoder(container, stream, self._packets)
                for number, image in decoder.images(positions[done:], may_jump):
                    while done < len(positions) and positions[done] <= number:
                        yield image if positions[done] == number else None
                        done += 1
                break
        yield from (None for _ in positions[done:])

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        require_video_decoder()
        import av

        try:
            with self.path.open("rb") as file, open_clip(file, CONTAINERS) as container:
                if any(stream.codec_context is None for stream in container.streams.video[:1]):
                    raise ValueError("FFmpeg has no decoder for it")
                yield container, strict_video_stream(container)
        except (av.FFmpegError, OSError, ValueError) as error:
            raise InputError(
                f"{self.path} can't be read as a video: {getattr(error, 'strerror', None) or error}"
                "\n  Replace it with a whole MP4, MOV, MKV, WebM, AVI, MPEG or WMV file."
            ) from None


def open_video_file(path: Path) -> VideoFile:
    """For callers that come back for single frames: an unchanged file is listed only once."""
    with suppress(OSError):
        status = path.stat()
        return _listed(path, status.st_ino, status.st_size, status.st_mtime_ns)
    return VideoFile(path)


@lru_cache(maxsize=64)
def _listed(path: Path, *state: int) -> VideoFile:
    return VideoFile(path)


class _BadJump(Exception):
    """Some encoders' key frames are followed by frames that depend on earlier ones."""


class _Decoder:
    """One pass through a file. A row is a packet's place in the order of storage."""

    def __init__(self, container: Any, stream: Any, packets: Packets) -> None:
        from av.video.reformatter import VideoReformatter

        self.container, self.stream, self.packets = container, stream, packets
        self.keys = np.flatnonzero(packets.is_key & (packets.numbers != HIDDEN))
        self.is_spoiled = np.zeros(len(packets.numbers), bool)
        # What comes before the first key frame is decoded from nothing.
        self.is_spoiled[: packets.is_key.argmax()] = True
        self.first_spoiled = 0 if self.is_spoiled[0] else len(packets.numbers)
        for row in np.flatnonzero(packets.is_damaged).tolist():
            self._spoil(row)
        self.counted, self.lag = -1, 1
        self.converter: Any = VideoReformatter()
        self.turns: list[Image.Transpose] | None = None

    def images(self, wanted: Numbers, may_jump: bool) -> Iterator[tuple[int, Image.Image]]:
        """The whole frames among those `wanted`, by number."""
        numbers = self.packets.numbers
        is_wanted = np.isin(numbers, wanted)
        for row, frame in self._decoded(self._needed(is_wanted, may_jump)):
            if is_wanted[row] and not self.is_spoiled[row]:
                yield int(numbers[row]), self._upright(frame)

    def _needed(self, is_wanted: NDArray[np.bool_], may_jump: bool) -> NDArray[np.bool_]:
        """The rows from each wanted frame's key frame up to its own."""
        rows, numbers = np.flatnonzero(is_wanted), self.packets.numbers
        starts = np.zeros_like(rows)
        if not self.packets.are_timed:
            rows = np.full_like(rows, len(numbers) - 1)
        elif may_jump:
            key_numbers = np.maximum.accumulate(numbers[self.keys])
            earlier = np.searchsorted(key_numbers, numbers[rows], "right")
            starts = np.minimum(np.append(0, self.keys)[earlier], rows)
        size = len(numbers) + 1
        changes = np.bincount(starts, minlength=size) - np.bincount(rows + 1, minlength=size)
        return changes.cumsum()[:-1] > 0

    def _decoded(self, needed: NDArray[np.bool_]) -> Iterator[tuple[int, Any]]:
        """Frames in the order of showing, each with its row."""
        import av

        if not needed.any():
            return
        packets, codec = self.packets, self.stream.codec_context
        first, last = np.flatnonzero(needed)[[0, -1]]
        jumped_to, previous = None, -1

        def decode(packet: Any, row: int) -> Iterator[tuple[int, Any]]:
            try:
                frames = codec.decode(packet)
            except av.FFmpegError:
                self._fail(row, jumped_to)
                return
            for frame in frames:
                if frame.is_corrupt:
                    self._fail(frame.pts, jumped_to)
                own = (
                    frame.pts
                    if packets.are_timed
                    else self._count(frame, None if packet is None else row)
                )
                if own < len(needed):
                    yield own, frame

        for row, packet in self._stored(first, last):
            if not needed[row]:
                continue
            if row > previous + 1:
                if previous >= 0:
                    yield from decode(None, previous)
                    codec.flush_buffers()
                jumped_to = row
            previous = row
            # A frame that is shown before the key frame needs what was jumped over.
            if jumped_to is None or packets.numbers[row] >= packets.numbers[jumped_to]:
                packet.pts = row  # The decoder hands that on to the frame.
                yield from decode(packet, row)
        yield from decode(None, previous)

    def _count(self, frame: Any, fed: int | None) -> int:
        """The row of a frame without a time. After damage the count is set again at a key frame,
        by how far the decoder's output has always lagged behind the row `fed` to it."""
        self.counted += 1
        if fed is not None and fed < self.first_spoiled:
            self.lag = fed - self.counted
        elif fed is not None and frame.key_frame:
            self.counted = max(fed - self.lag, frame.pts)
        if not frame.key_frame and 0 < self.counted < len(self.is_spoiled):
            self.is_spoiled[self.counted] |= self.is_spoiled[self.counted - 1]
        return self.counted

    def _stored(self, first: int, last: int) -> Iterator[tuple[int, Any]]:
        """Each row with its packet, from `first` or earlier up to `last`."""
        import av

        stamps, row = self.packets.stamps, 0
        if seeks := first > 0 and not self.packets.is_damaged.any():
            try:
                self.container.seek(int(stamps[first]), stream=self.stream)
            except av.FFmpegError:
                raise _BadJump from None
        for packet in readable_packets(self.container, self.stream):
            if seeks:
                found = np.flatnonzero(stamps[: first + 1] == stamp_of(packet, self.container))
                if not len(found):
                    break
                row, seeks = int(found[0]), False
            if first > 0 and stamp_of(packet, self.container) != stamps[row]:
                break
            yield row, packet
            if row == last:
                return
            row += 1
        if first > 0:
            raise _BadJump

    def _fail(self, row: int, jumped_to: int | None) -> None:
        if jumped_to is not None and not self.is_spoiled[row]:
            raise _BadJump
        self._spoil(row)

    def _spoil(self, row: int) -> None:
        """Marks every frame that may depend on this one: up to the next key frame's showing."""
        numbers, self.first_spoiled = self.packets.numbers, min(row, self.first_spoiled)
        key, after = [*self.keys[self.keys.searchsorted(row, "right") :][:2], None, None][:2]
        # Without times, the frames just before could be taken for the ones that are lacking.
        self.is_spoiled[row if self.packets.are_timed else max(row - REORDERED, 0) : key] = True
        if key is not None:
            self.is_spoiled[key:after] |= numbers[key:after] < numbers[key]

    def _upright(self, frame: Any) -> Image.Image:
        if self.turns is None:
            matrix = frame.side_data.get("DISPLAYMATRIX")
            corner = np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]] if matrix else np.zeros(4)
            signs = tuple(np.round(corner / max(np.abs(corner).max(), 1)))
            self.turns = [turn for key, turn in _TURNS.items() if key == signs]
        plane = (rgb := self.converter.reformat(frame, format="rgb24")).planes[0]
        if plane.line_size > 0:  # read in place
            image = Image.frombytes(
                "RGB", (rgb.width, rgb.height), plane, "raw", "RGB", plane.line_size
            )
        else:
            image = rgb.to_image()
        return image.transpose(self.turns[0]) if self.turns else image
