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
from rankshift.readers.clips import CLIP_SUFFIXES, open_clip, strict_video_stream
from rankshift.readers.dicom import DicomFile, is_dicom
from rankshift.readers.images import BYTES, ImageSource, is_picture_name, open_image
from rankshift.training.images.preprocessing import Resizing

# How MP4 and MOV, Matroska and WebM, and AVI files begin.
CLIP_START = re.compile(rb"....(ftyp|moov|mdat|wide)|\x1a\x45\xdf\xa3|RIFF....AVI ", re.DOTALL)

Pixels = NDArray[np.uint8]  # (..., size, size, 3)


@dataclass(frozen=True)
class ClipWindow:
    frames: Pixels  # (window, size, size, 3)
    clip_length: int


def resize(image: Image.Image, size: int | Resizing) -> Pixels:
    return np.asarray((Resizing(size) if isinstance(size, int) else size).apply(image))


def read_frame(source: ImageSource, size: int | Resizing) -> Pixels:
    """An image, a frame of a file, or a clip's central frame."""
    if not isinstance(source, Image.Image) and _is_clip(source):
        return read_window(source, 1, size).frames[0]
    return resize(open_image(source), size)


def _is_clip(source: Path | bytes) -> bool:
    """A DICOM file is read as one, which is right for any number of frames."""
    if isinstance(source, bytes):
        return CLIP_START.match(source) is not None or is_dicom(source)
    if is_picture_name(source.name):
        return False
    return source.suffix.lower() in CLIP_SUFFIXES or is_dicom(source)


def window_indices(length: int, window: int) -> list[int]:
    """Centred on frame `length // 2`. A short clip repeats its first and last frames."""
    start = length // 2 - window // 2
    return [min(max(index, 0), length - 1) for index in range(start, start + window)]


def read_window(source: Path | bytes, window: int, size: int | Resizing) -> ClipWindow:
    """Decodes from the key frame before the window to its end, and no further."""
    if is_dicom(source):
        return _dicom_window(source, window, size)
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
            with open_clip(stream) as container:
                times = _frame_times(container)
            indices = window_indices(len(times), window)
            try:
                frames = _decode_frames(stream, times, indices, size, seek=True)
            except (av.FFmpegError, ValueError):
                # Some encoders' key frames are followed by frames that depend on earlier ones.
                frames = _decode_frames(stream, times, indices, size, seek=False)
    except (av.FFmpegError, OSError, ValueError) as error:
        name = "the clip" if isinstance(source, bytes) else source
        raise InputError(
            f"{name} can't be read as a video: {getattr(error, 'strerror', None) or error}\n"
            "  Replace it with a whole MP4, MOV, MKV, WebM or AVI file, or leave it out."
        ) from None
    return ClipWindow(np.stack([frames[index] for index in indices]), len(times))


def _dicom_window(source: Path | bytes, window: int, size: int | Resizing) -> ClipWindow:
    file = DicomFile(source, BYTES if isinstance(source, bytes) else source)
    indices = window_indices(file.frames, window)
    frames = [resize(image, size) for image in file.images(range(indices[0], indices[-1] + 1))]
    return ClipWindow(np.stack([frames[index - indices[0]] for index in indices]), file.frames)


def _decode_frames(
    stream: BinaryIO, times: list[Any], indices: list[int], size: int | Resizing, seek: bool
) -> dict[int, Pixels]:
    frames: dict[int, Pixels] = {}
    with open_clip(stream) as container:
        video = strict_video_stream(container)
        # AVI stores no presentation times, so its frames are counted from the start.
        has_times = container.format.name != "avi" and len(set(times) - {None}) == len(times)
        index_at = {time: index for index, time in enumerate(sorted(times))} if has_times else {}
        if has_times and seek:
            container.seek(sorted(times)[indices[0]], stream=video)
        for position, frame in zip(count(), container.decode(video)):
            index = index_at.get(frame.pts, -1) if has_times else position
            if frame.is_corrupt:
                raise ValueError("a frame is damaged")
            if indices[0] <= index <= indices[-1]:
                frames[index] = resize(frame.to_image(), size)
            if index >= indices[-1]:
                break
    if len(frames) < len(set(indices)):
        raise ValueError("frames are missing around its centre")
    return frames


def _frame_times(container: Any) -> list[Any]:
    """Reads the packets without decoding them, since a header's frame rate can't be trusted."""
    video = strict_video_stream(container)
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
