"""Files of several frames: how many they hold, and reading many of them in one pass."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from PIL import Image

from rankshift.errors import InputError
from rankshift.progress import warn
from rankshift.readers.clips import CLIP_SUFFIXES
from rankshift.readers.dicom import DicomFile, NoImage, is_dicom
from rankshift.readers.hashes import cached_per_file
from rankshift.readers.images import is_picture_name, list_images, walk
from rankshift.readers.references import FRAME_MARK, frame_reference, split_reference
from rankshift.readers.video import open_video_file

T = TypeVar("T")


def dicom_frames(files: Sequence[str], cache: Path | None) -> dict[str, int]:
    """The number of frames in each DICOM file among these, which is 0 if it holds no image.

    A damaged one counts as one frame, so that it is named when that is read.
    """

    def count(path: Path) -> str:
        try:
            return str(DicomFile(path).frames) if is_dicom(path) else "other"
        except NoImage:
            return "0"

    others = [f for f in dict.fromkeys(files) if not is_picture_name(f) and FRAME_MARK not in f]
    counts = cached_per_file(others, cache, "dicom frames", count)[0] if others else []
    return {
        file: int(frames or 1)
        for file, frames in zip(others, counts, strict=True)
        if frames.isdigit() or (not frames and is_dicom(file))
    }


def frames_in(file: str, frames: int) -> list[str]:
    """A reference for each. A file of one frame stands for itself."""
    return [file] if frames == 1 else [frame_reference(file, number) for number in range(frames)]


def list_frames(folder: Path, cache: Path | None = None) -> list[Path]:
    """As `list_images`, with each frame of a DICOM file that has several."""
    files = list(map(str, list_images(folder)))
    counts = dicom_frames(files, cache)
    if empty := sum(frames == 0 for frames in counts.values()):
        warn(f"{folder}: left out {empty:,} DICOM file(s) without an image, such as reports")
    return [Path(frame) for file in files for frame in frames_in(file, counts.get(file, 1))]


def list_clips(folder: Path) -> list[Path]:
    """The video clips at any depth, and the DICOM files of several frames."""
    files = [Path(parent, name) for parent, _, names in walk(folder) for name in names]
    counts = dicom_frames(list(map(str, files)), None)
    return sorted(
        file
        for file in files
        if file.suffix.lower() in CLIP_SUFFIXES or counts.get(str(file), 0) > 1
    )


def read_frames(file: Path, numbers: Sequence[int]) -> Iterator[Image.Image]:
    """The frames with these ascending numbers, of a DICOM file or a video."""
    if is_dicom(file):
        yield from DicomFile(file).images(numbers)
        return
    for frame in open_video_file(file).frames(numbers):
        if frame.image is None:
            raise InputError(
                f"{file} is damaged or cut off at frame {frame.number}\n"
                "  Replace it with a whole copy."
            )
        yield frame.image


def reading_order(reference: str | Path) -> tuple[str, int]:
    """A key that sorts frames as their files store them, and leaves whole files as they are."""
    file, number = split_reference(reference)
    return ("", 0) if number is None else (file, number)


class FrameStream:
    """Decodes each file once, if its frames are asked for in `reading_order`. For one thread."""

    def __init__(self, sources: Iterable[object]) -> None:
        wanted = defaultdict(set)
        for source in sources:
            if isinstance(source, Path | str):
                file, number = split_reference(source)
                if number is not None:
                    wanted[file].add(number)
        self._wanted = {file: sorted(numbers) for file, numbers in wanted.items()}
        self._last = ("", 0)
        self._ahead: Iterator[tuple[int, Image.Image]] = iter(())

    def opened(self, source: T) -> T | Image.Image:
        """The image of a frame among the `sources`. Anything else is left for others to open."""
        if not self._wanted or not isinstance(source, Path | str):
            return source
        file, number = split_reference(source)
        if number is None:
            return source
        last, self._last = self._last, ("", 0)  # so that the next call starts anew after a fault
        if file != last[0] or number <= last[1]:
            numbers = self._wanted[file][bisect_left(self._wanted[file], number) :]
            self._ahead = zip(numbers, read_frames(Path(file), numbers), strict=True)
        image = next(image for found, image in self._ahead if found == number)
        self._last = (file, number)
        return image
