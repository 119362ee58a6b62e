"""The frames around a clip's centre, decoded from the key frame before them and no further."""

import io
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np

from rankshift.errors import InputError
from rankshift.training.frames import Pixels, resize

# FFmpeg also reads playlists, which would let a file name other files and addresses.
CONTAINERS = {"format_whitelist": "mov,mp4,matroska,webm,avi"}


@dataclass(frozen=True)
class Window:
    frames: Pixels  # (window, size, size, 3)
    clip_length: int


def window_indices(length: int, window: int) -> list[int]:
    """Centred on frame `length // 2`. A short clip repeats its first and last frames."""
    start = length // 2 - window // 2
    return [min(max(index, 0), length - 1) for index in range(start, start + window)]


def read_window(source: Path | bytes, window: int, size: int) -> Window:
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
    with _open(stream) as container:
        times = _frame_times(container)
    indices = window_indices(len(times), window)
    found: dict[int, Pixels] = {}
    with _open(stream) as container:
        video = container.streams.video[0]
        video.codec_context.options = {"err_detect": "explode"}  # else damage is painted over
        # AVI stores no presentation times, so its frames are counted from the start.
        timed = container.format.name != "avi" and len(set(times) - {None}) == len(times)
        places = {time: place for place, time in enumerate(sorted(times))} if timed else {}
        if timed:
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
    return Window(np.stack([found[index] for index in indices]), len(times))


def _open(stream: BinaryIO) -> Any:
    stream.seek(0)
    return av.open(stream, "r", container_options=CONTAINERS, metadata_errors="ignore")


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
    if container.format.name != "avi" and stored < video.frames:
        raise ValueError(f"it is cut off after {stored} of {video.frames} frames")
    return times
