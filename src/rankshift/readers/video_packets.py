"""Which frames a video file holds and when each is shown, from its packets, without decoding.

A header's frame rate and count can't be trusted. Frames that the file has lost keep their
numbers, so that damage shifts no later frame.
"""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

HIDDEN = -1  # the number of a frame that an edit list cuts off; others may depend on it
REORDERED = 4  # how many packets away a frame's neighbour in time may be stored
LONGEST_HEADER = 64  # in bytes, between two packets of a whole Matroska or AVI file
SOUND_DELAY = 0.25  # seconds by which a codec may make a file seem longer
MOST_LOST = 5_000_000  # more than that is a damaged time, not a count of frames

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class Packets:
    """All arrays but `seconds` have a row per packet, in the order of storage."""

    stamps: Numbers  # the file's times. Without `are_timed`, only their order of storage is known
    numbers: Numbers  # of their frames
    is_key: NDArray[np.bool_]
    is_damaged: NDArray[np.bool_]  # or follows packets that are lost
    are_timed: bool
    seconds: NDArray[np.float64]  # of each frame, lost ones too, from the first


@dataclass(frozen=True)
class _Stored:
    stamps: NDArray[np.float64]  # NaN where the file gives none
    is_key: NDArray[np.bool_]
    is_hidden: NDArray[np.bool_]
    is_corrupt: NDArray[np.bool_]
    skipped: NDArray[np.float64]  # bytes before each packet that belong to no stream
    end: float  # of the last packet of any stream, in seconds


def readable_packets(container: Any, *streams: Any) -> Iterator[Any]:
    """Up to the end, or to damage that FFmpeg can't get past."""
    import av

    # PyAV raises IndexError at a stream that begins in the middle of a file.
    with suppress(av.FFmpegError, IndexError):
        yield from (packet for packet in container.demux(*streams) if packet.size)


def stamp_of(packet: Any, container: Any) -> int | None:
    """AVI stores no time of showing, only a count."""
    return packet.dts if container.format.name == "avi" else packet.pts


def read_packets(container: Any, stream: Any) -> Packets:
    """Raises ValueError if the stream has no frame."""
    stored = _read(container, stream)
    shown, tick = ~stored.is_hidden, float(stream.time_base)
    if not shown.any():
        raise ValueError("it has no frames")
    is_avi, reorders = container.format.name == "avi", stream.codec_context.has_b_frames
    nominal = 1 / float(stream.guessed_rate or np.nan) / tick
    stamps = stored.stamps
    has_times = np.isfinite(stamps).all() and len(np.unique(stamps)) == len(stamps)
    ticks = stamps if has_times else np.arange(len(stamps), dtype=np.float64)
    steps = np.diff(np.sort(ticks[shown]))
    step = float(np.median(steps)) if len(steps) else nominal if has_times else 1.0

    at_end = _lost_at_end(container, stream, stored, ticks, step) if has_times else 0
    is_damaged, holes = stored.is_corrupt.copy(), stored.skipped
    if is_avi and not at_end:
        holes = np.zeros_like(holes)
    elif is_avi and holes.any():
        # AVI counts on after lost packets, so those that the count lacks belong in its holes.
        ticks, at_end = ticks + step * np.round(at_end * holes.cumsum() / holes.sum()), 0
    lost, reach = [], REORDERED if reorders else 1
    is_suspect = (holes > 0) | stored.is_corrupt
    is_suspect[-1] |= bool(at_end and reorders)
    for row in np.flatnonzero(is_suspect):
        # Padding and indexes lie between packets too, but they take no time.
        if len(gaps := _gaps(ticks[max(row - reach, 0) : row + reach], ticks, step)):
            is_damaged[max(row - 1, 0) : row + 1] = True  # The damage may begin in the one before.
            lost.append(gaps)
    if at_end:
        if "mp4" in container.format.name:  # whose count is exact
            at_end -= len(np.unique(np.concatenate([[], *lost])))
        lost.append(ticks.max() + step * np.arange(1, at_end + 1))
        if reorders:  # Some of the lost frames may be shown before these.
            is_damaged |= ticks >= ticks[-1]

    timeline = np.unique(np.concatenate([ticks[shown], *lost]))
    return Packets(
        stamps=(stamps if has_times else ticks).astype(np.int64),
        numbers=np.where(shown, np.searchsorted(timeline, ticks), HIDDEN),
        is_key=stored.is_key,
        is_damaged=is_damaged,
        are_timed=bool(has_times and not (is_avi and reorders)),
        seconds=((timeline - timeline[0]) * (tick if has_times else nominal * tick)).round(6),
    )


def _read(container: Any, stream: Any) -> _Stored:
    is_contiguous = container.format.name in ("avi", "matroska,webm")
    rows, end, reached, skipped = array("d"), 0.0, None, 0
    for packet in readable_packets(container):
        stamp = stamp_of(packet, container)
        if stamp is not None:
            end = max(end, (stamp + (packet.duration or 0)) * float(packet.time_base))
        if is_contiguous and packet.pos is not None:
            if reached is not None and packet.pos - reached > LONGEST_HEADER:
                skipped += packet.pos - reached
            # Packets of sound may share one position.
            reached = max(reached or 0, packet.pos) + packet.size
        if packet.stream_index == stream.index:
            flags = packet.is_keyframe, packet.is_discard, packet.is_corrupt
            rows.extend((np.nan if stamp is None else stamp, *flags, skipped))
            skipped = 0
    stamps, is_key, is_hidden, is_corrupt, holes = np.reshape(rows, (-1, 5)).T
    return _Stored(stamps, is_key > 0, is_hidden > 0, is_corrupt > 0, holes, end)


def _lost_at_end(container: Any, stream: Any, stored: _Stored, ticks: NDArray, step: float) -> int:
    """How many more frames the header promises."""
    name, tick = container.format.name, float(stream.time_base)
    if "mp4" in name:
        lost = stream.frames - len(ticks)
        # FFmpeg also leaves out whole groups of frames that an edit list cuts off.
        promised = (stream.start_time or 0) + (stream.duration or 0)
        lost = lost if promised - stored.end / tick > step / 2 else 0
    elif name == "avi":  # Its count includes ticks without a frame.
        lost = (stream.frames - ticks.max()) / step - 1
    elif name == "matroska,webm" and container.duration:
        # With a variable rate, the last frame may stay as long as any other.
        longest = np.diff(np.sort(ticks)).max(initial=step)
        lost = (container.duration / 1e6 - stored.end) / tick / step
        is_variable = longest > 1.5 * step and not stored.skipped.any()
        allowed = max(longest * is_variable, SOUND_DELAY / tick * (len(container.streams) > 1))
        lost = 0 if lost * step <= allowed else lost
    else:
        return 0
    return round(lost) if 0 < lost < MOST_LOST else 0


def _gaps(around: NDArray, ticks: NDArray, step: float) -> NDArray:
    """The times at which frames are lacking, within the span of `around`."""
    known = np.sort(ticks[(ticks >= around.min()) & (ticks <= around.max())])
    lacking = np.round(np.diff(known) / step).astype(np.int64) - 1
    gaps = np.flatnonzero((lacking > 0) & (lacking < MOST_LOST))
    filled = [np.linspace(known[n], known[n + 1], lacking[n] + 2)[1:-1] for n in gaps]
    return np.concatenate([[], *filled])
