"""Small videos whose frames say which they are."""

from fractions import Fraction

import av
import numpy as np

LOSSLESS = {"codec": "ffv1", "pixels": "bgr0"}
MILLISECOND = Fraction(1, 1000)


def numbered_frames(count, height=48, width=64):
    """Moving texture, with the frame's number in its top row as eight black or white blocks."""
    texture = np.random.default_rng(0).integers(60, 200, (height // 4, width // 4, 3), np.uint8)
    texture = texture.repeat(4, 0).repeat(4, 1)
    for number in range(count):
        frame = np.roll(texture, number, axis=1)
        frame[:16] = (255 * (number >> np.arange(8) & 1)).repeat(width // 8)[:, None]
        yield frame


def number_shown(image):
    blocks = np.asarray(image)[4:12].mean((0, 2)).reshape(8, -1).mean(1)
    return int((blocks > 128) @ (1 << np.arange(8)))


def write_video(
    path,
    frames,
    codec="libx264",
    pixels="yuv420p",
    *,
    milliseconds=None,
    rotation=None,
    mirrored=False,
    silence=0,
    options=None,
    container_options=None,
):
    """At 25 frames a second, unless `milliseconds` gives each frame's time.

    `silence` is the length of a sound track, in seconds.
    """
    with av.open(str(path), "w", options=container_options) as container:
        stream = container.add_stream(codec, rate=25, options=options)
        stream.pix_fmt = pixels
        if milliseconds is not None:
            stream.codec_context.time_base = MILLISECOND
        if rotation is not None:
            stream.set_display_rotation(rotation, hflip=mirrored)
        sound = container.add_stream("aac", rate=8000, layout="mono") if silence else None
        for number, array in enumerate(frames):
            if number == 0:
                stream.height, stream.width = array.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(array), format="rgb24")
            frame.pts = number if milliseconds is None else milliseconds[number]
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            samples = np.zeros((1, 8000 * silence), np.float32)
            quiet = av.AudioFrame.from_ndarray(samples, format="fltp", layout="mono")
            quiet.sample_rate, quiet.pts = 8000, 0
            container.mux([*sound.encode(quiet), *sound.encode()])
    return path


def stored_at(path):
    """The start and end of each packet's bytes, in the order of storage."""
    with av.open(str(path)) as container:
        return [(p.pos, p.pos + p.size) for p in container.demux(video=0) if p.size]


def overwrite(path, start, end):
    content = bytearray(path.read_bytes())
    content[start:end] = bytes(end - start)
    path.write_bytes(content)
