"""From an image or a clip to square frames."""

import io
import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rankshift.errors import InputError
from rankshift.readers.clips import CLIP_SUFFIXES, open_clip
from rankshift.readers.images import MAX_PIXELS, open_image

# How MP4 and MOV, Matroska and WebM, and AVI files begin.
CLIP_START = re.compile(rb"....(ftyp|moov|mdat|wide)|\x1a\x45\xdf\xa3|RIFF....AVI ", re.DOTALL)

Pixels = NDArray[np.uint8]  # (..., size, size, 3)


@dataclass(frozen=True)
class Window:
    frames: Pixels  # (window, size, size, 3)
    clip_length: int


def resize(image: Image.Image, size: int) -> Pixels:
    return np.asarray(image.resize((size, size), Image.Resampling.LANCZOS))


class _Content(io.BytesIO):
    def __str__(self) -> str:
        return "an image given as bytes"  # its name in messages


def read_frame(source: Path | bytes, size: int) -> Pixels:
    """An image, or a clip's central frame."""
    if _is_clip(source):
        return read_window(source, 1, size).frames[0]
    file: Any = _Content(source) if isinstance(source, bytes) else source
    return resize(open_image(file), size)


def _is_clip(source: Path | bytes) -> bool:
    if isinstance(source, bytes):
        return CLIP_START.match(source) is not None
    return source.suffix.lower() in CLIP_SUFFIXES


def window_indices(length: int, window: int) -> list[int]:
    """Centred on frame `length // 2`. A short clip repeats its first and last frames."""
    start = length // 2 - window // 2
    return [min(max(index, 0), length - 1) for index in range(start, start + window)]


def read_window(source: Path | bytes, window: int, size: int) -> Window:
    """Decodes from the key frame before the window to its end, and no further."""
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
            return _decode(stream, window, size)
    except (av.FFmpegError, OSError, ValueError) as error:
        name = "the clip" if isinstance(source, bytes) else source
        raise InputError(
            f"{name} can't be read as a video: {getattr(error, 'strerror', None) or error}\n"
            "  Replace it with a whole MP4, MOV, MKV, WebM or AVI file, or leave it out."
        ) from None


def _decode(stream: BinaryIO, window: int, size: int) -> Window:
    with open_clip(stream) as container:
        times = _frame_times(container)
    indices = window_indices(len(times), window)
    try:
        found = _frames(stream, times, indices, size, seek=True)
    except (av.FFmpegError, ValueError):
        # Some encoders' key frames are followed by frames that lean on earlier ones.
        found = _frames(stream, times, indices, size, seek=False)
    return Window(np.stack([found[index] for index in indices]), len(times))


def _frames(
    stream: BinaryIO, times: list[Any], indices: list[int], size: int, seek: bool
) -> dict[int, Pixels]:
    found: dict[int, Pixels] = {}
    with open_clip(stream) as container:
        video = container.streams.video[0]
        # Without `explode`, damage is painted over.
        video.codec_context.options = {"err_detect": "explode", "max_pixels": str(MAX_PIXELS)}
        # AVI stores no presentation times, so its frames are counted from the start.
        timed = container.format.name != "avi" and len(set(times) - {None}) == len(times)
        places = {time: place for place, time in enumerate(sorted(times))} if timed else {}
        if timed and seek:
            container.seek(sorted(times)[indices[0]], stream=video)
        for counted, frame in zip(count(), container.decode(video)):
            place = places.get(frame.pts, -1) if timed else counted
            if frame.is_corrupt:
                raise ValueError("a frame is damaged")
            if indices[0] <= place <= indices[-1]:
                found[place] = resize(frame.to_image(), size)
            if place >= indices[-1]:
                break
    if len(found) < len(set(indices)):
        raise ValueError("frames are missing around its centre")
    return found


def _frame_times(container: Any) -> list[Any]:
    """Reads the packets without decoding them, since a header's frame rate can't be trusted."""
    if not container.streams.video:
        raise ValueError("it has no video stream")
    video = container.streams.video[0]
    times, stored = [], 0
    for packet in container.demux(video):
        if packet.is_corrupt:
            raise ValueError("it is cut off")
        stored += packet.size > 0
        if packet.size and not packet.is_discard:
            times.append(packet.pts)
    if not times:
        raise ValueError("it has no frames")
    if "mp4" in container.format.name and stored < video.frames:
        raise ValueError(f"it is cut off after {stored} of {video.frames} frames")
    return times
