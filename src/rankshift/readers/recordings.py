"""The videos that users' paths name: video files, DICOM cines and folders of numbered frames."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from rankshift.errors import InputError
from rankshift.files import content_hash, file_hash, shorten_paths
from rankshift.progress import warn
from rankshift.readers.dicom import DicomFile, NoImage, is_dicom
from rankshift.readers.images import IMAGE_SUFFIXES, open_image, walk
from rankshift.readers.references import frame_reference
from rankshift.readers.video import VIDEO_SUFFIXES, Video, VideoFile
from rankshift.readers.video_packets import Numbers

_NUMBER = re.compile(r"[0-9]{1,15}(?![0-9])")


class Cine(Video):
    """A DICOM file's frames, from 0."""

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, DicomFile(path)
        self.numbers = np.arange(self._file.frames)
        self.seconds = np.array(self._file.seconds() or [np.nan] * len(self)).round(6)

    def _images(self, positions: Numbers) -> Iterator[Image.Image | None]:
        done = 0
        while done < len(positions):
            try:
                for image in self._file.images(positions[done:].tolist()):
                    done += 1
                    yield image
            except InputError as error:
                self.fault = self.fault or error
                done += 1
                yield None


class FrameFolder(Video):
    """Images whose names have a number after a common start, which is their frame's."""

    def __init__(self, path: Path, files: Sequence[str]) -> None:
        common = os.path.commonprefix(files)  # noqa: RUF071  (letters are meant, not folders)
        start = len(common.rstrip("0123456789"))
        by_number: dict[int, str] = {}
        fix = "Give each video a folder of its own, with names such as frame_0001.png."
        for file in files:
            if not (found := _NUMBER.match(file, start)) and len(files) > 1:
                odd = min(files, key=lambda name: bool(_NUMBER.search(name)))
                raise InputError(
                    f"{path}: its images, such as {odd}, are not numbered alike\n  {fix}"
                )
            number = int(found[0] if found else [0, *_NUMBER.findall(Path(file).stem)][-1])
            if (other := by_number.setdefault(number, file)) != file:
                raise InputError(f"{path}: {other} and {file} are both frame {number}\n  {fix}")
        self.path, self.files = path, [by_number[number] for number in sorted(by_number)]
        self.numbers = np.array(sorted(by_number), np.int64)
        self.seconds = np.full(len(self), np.nan)

    def _images(self, positions: Numbers) -> Iterator[Image.Image | None]:
        for position in positions:
            try:
                yield open_image(self.path / self.files[position])
            except InputError as error:
                self.fault = self.fault or error
                yield None


@dataclass(frozen=True)
class Recording:
    """A video that has been found, and not yet opened."""

    name: str
    path: Path
    files: tuple[str, ...] = ()  # of a folder of frames

    def open(self) -> Video:
        if self.files:
            return FrameFolder(self.path, self.files)
        if is_dicom(self.path):
            return Cine(self.path)
        if self.path.suffix.lower() in IMAGE_SUFFIXES:
            raise InputError(f"{self.path} is one image\n  Give its folder, or use `predict`.")
        return VideoFile(self.path)

    def content_hash(self) -> str:
        if not self.files:
            return file_hash(self.path)
        hashes = {}
        for file in self.files:
            with suppress(OSError):  # That frame is undecodable.
                hashes[file] = file_hash(self.path / file)
        return content_hash(hashes)

    def items(self, video: Video, positions: Numbers) -> list[str]:
        """The names by which other commands find these frames, given the video's folder."""
        if isinstance(video, FrameFolder):
            return [f"{self.name}/{video.files[position]}" for position in positions]
        return [frame_reference(self.name, number) for number in video.numbers[positions].tolist()]


def find_recordings(paths: Sequence[Path]) -> tuple[list[Recording], dict[str, str]]:
    """Each once, with a name of its own, and the fault of each path that names none."""
    found: dict[Path, Recording] = {}
    faults = {}
    for path in paths:
        try:
            for recording in _under(path):
                found.setdefault(recording.path.resolve(), recording)
        except InputError as error:
            faults[shorten_paths(str(path))] = str(error)
    recordings = list(found.values())
    while repeated := {n for n, times in Counter(r.name for r in recordings).items() if times > 1}:
        recordings = [_with_parent(r) if r.name in repeated else r for r in recordings]
    return recordings, faults


def _under(path: Path) -> list[Recording]:
    if not path.exists():
        raise InputError(f"{path} does not exist\n  Check the path.")
    if not path.is_dir():
        return [Recording(path.name, path)]
    found = []
    for parent, _, names in walk(path):
        folder = Path(parent)
        kinds = {name: _kind(folder / name) for name in names}
        videos = [folder / name for name in names if kinds[name] == "video"]
        frames = tuple(name for name in names if kinds[name] == "frame")
        found += [Recording(video.relative_to(path).as_posix(), video) for video in videos]
        if frames and videos:
            warn(f"{folder} holds videos, so its {len(frames):,} single images are not scanned")
        elif frames:
            name = _absolute(path).name if folder == path else folder.relative_to(path).as_posix()
            found.append(Recording(name, folder, frames))
    if not found:
        raise InputError(f"{path} holds no video and no frames\n  Check the path.")
    return found


def _kind(file: Path) -> str:
    if file.suffix.lower() in VIDEO_SUFFIXES:
        return "video"
    if file.suffix.lower() in IMAGE_SUFFIXES:
        return "frame"
    if not is_dicom(file):
        return ""
    try:
        return "video" if DicomFile(file).frames > 1 else "frame"
    except NoImage:  # such as a report
        return ""
    except InputError:
        return "video"  # so that opening it says what is wrong


def _with_parent(recording: Recording) -> Recording:
    parts = _absolute(recording.path).parts[-recording.name.count("/") - 2 :]
    return Recording(Path(*parts).as_posix(), recording.path, recording.files)


def _absolute(path: Path) -> Path:
    """Without `..`, yet by the names of any links."""
    return Path(os.path.abspath(path))  # noqa: PTH100
