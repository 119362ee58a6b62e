"""Opening a video clip, and whether it can be decoded."""

from pathlib import Path
from typing import Any, BinaryIO

from rankshift.errors import InputError
from rankshift.installation import require_video_decoder
from rankshift.readers.dicom import DicomFile, is_dicom
from rankshift.readers.pixel_limit import MAX_PIXELS

CLIP_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm")
# Named, since a playlist under a clip's name would make FFmpeg open other files and addresses.
CONTAINERS = {"format_whitelist": "mov,avi,matroska"}


def open_clip(stream: BinaryIO, containers: dict[str, str] = CONTAINERS) -> Any:
    """The PyAV container of an open file, read from the start."""
    require_video_decoder()
    import av

    stream.seek(0)
    # Recorders write tags that aren't UTF-8.
    return av.open(stream, "r", container_options=containers, metadata_errors="ignore")


def strict_video_stream(container: Any) -> Any:
    """The container's first video stream, set to raise on damage instead of concealing it."""
    if not container.streams.video:
        raise ValueError("it has no video stream")
    stream = container.streams.video[0]
    stream.codec_context.options = {"err_detect": "explode", "max_pixels": str(MAX_PIXELS)}
    return stream


def check_clip(path: Path) -> None:
    """Decodes every frame, and raises InputError if the clip is damaged or ends early."""
    if is_dicom(path):
        DicomFile(path).check()
        return
    require_video_decoder()
    import av

    try:
        with path.open("rb") as file, open_clip(file) as container:
            stream = strict_video_stream(container)
            packets = frames = 0
            for packet in container.demux(stream):
                decoded = packet.decode()
                if packet.is_corrupt or any(frame.is_corrupt for frame in decoded):
                    raise ValueError(f"it is damaged after frame {frames}")
                packets += packet.size > 0
                frames += len(decoded)
            # AVI counts dropped frames too, so only MP4's count proves anything.
            if not frames or ("mp4" in container.format.name and packets < stream.frames):
                raise ValueError(f"it ends after {frames} of {stream.frames} frames")
    except (av.FFmpegError, OSError, ValueError) as error:
        raise InputError(
            f"{path} is not a readable video clip: {getattr(error, 'strerror', error)}\n"
            "  Replace it with a whole copy."
        ) from None
