"""One DICOM file: its header, and its frames one at a time.

No message quotes the file or pydicom, as either could name the patient.
"""

import hashlib
import io
import zlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

from numpy.typing import NDArray
from PIL import Image

from rankshift.errors import InputError
from rankshift.readers.dicom.silence import silence
from rankshift.readers.pixel_limit import MAX_PIXELS, too_large
from rankshift.readers.references import FRAME_MARK

DEFLATED = b"1.2.840.10008.1.2.1.99"
MOST_INFLATED_BYTES = 8 * MAX_PIXELS
SAMPLE_BYTES = 2**16


class NoImage(InputError):
    """A whole DICOM file of another kind, such as a report or an index."""


class DicomFile:
    """Reads the header only. Every method raises InputError if the file is at fault."""

    def __init__(self, source: Path | bytes, name: object = None) -> None:
        self.source, self.name = source, name or source
        with self._faults_named(), self._open() as stream:
            self._size = stream.seek(0, io.SEEK_END)
            self._header = self._read_header(stream)
            self._pixels_at = stream.tell()
            self.frames = self._count_frames()

    def tag(self, keyword: str) -> str:
        """A tag's value as text, or "". Several values are joined by a backslash."""
        from pydicom.multival import MultiValue

        with self._faults_named():
            value = self._header.get(keyword, self._header.file_meta.get(keyword))
            values = value if isinstance(value, MultiValue | list) else [value]
            return "\\".join(str(one).strip() for one in values if one is not None)

    def digest(self) -> str:
        """A hash of the header and of some pixels, which tells files apart without reading all."""
        with self._faults_named(), self._open() as stream:
            digest = hashlib.sha256(stream.read(self._pixels_at))
            stream.seek(max(self._pixels_at, (self._pixels_at + self._size - SAMPLE_BYTES) // 2))
            digest.update(stream.read(SAMPLE_BYTES))
        return digest.hexdigest()

    def seconds(self) -> list[float] | None:
        """Each frame's time after the first, if the file gives times."""
        with self._faults_named():
            steps = [float(step) for step in self.tag("FrameTimeVector").split("\\") if step]
            if len(steps) == self.frames:
                return [time / 1000 for time in accumulate([0.0, *steps[1:]])]
            rate = float(self.tag("CineRate") or self.tag("RecommendedDisplayFrameRate") or 0)
            step = float(self.tag("FrameTime") or 0) / 1000 or (rate and 1 / rate)
        return [number * step for number in range(self.frames)] if step > 0 else None

    def check(self) -> None:
        """Decodes every frame."""
        for _ in self.images():
            pass

    def image(self, number: int | None = None) -> Image.Image:
        """One frame. Only a file of one frame needs no `number`."""
        if number is None and self.frames > 1:
            raise InputError(
                f"{self.name} holds {self.frames:,} frames\n  Name one, as in FILE{FRAME_MARK}0."
            )
        [image] = self.images([number or 0])
        return image

    def images(self, numbers: Iterable[int] | None = None) -> Iterator[Image.Image]:
        """The frames with these ascending numbers, or all, in RGB."""
        from rankshift.readers.dicom.rendering import render

        wanted = range(self.frames) if numbers is None else [int(number) for number in numbers]
        if unknown := [number for number in wanted if not 0 <= number < self.frames]:
            raise InputError(
                f"{self.name} has no frame {unknown[0]}\n"
                f"  Its frames are numbered from 0 to {self.frames - 1}."
            )
        with closing(self._stored(wanted)) as stored:
            for number in wanted:
                with self._faults_named(number):
                    image = render(next(stored), self._header, number)
                yield image

    def _stored(self, numbers: Sequence[int]) -> Generator[NDArray[Any], None, None]:
        from pydicom import dcmread, uid
        from pydicom.encaps import generate_frames
        from pydicom.pixels import as_pixel_options, iter_pixels

        from rankshift.readers.dicom.compression import choose_plugin, decode_frame

        self._check_pixels()
        header, syntax = self._header, self._header.file_meta.TransferSyntaxUID
        with self._open() as stream:
            if syntax == uid.DeflatedExplicitVRLittleEndian:
                yield from iter_pixels(dcmread(stream), indices=numbers)
            elif syntax in uid.UncompressedTransferSyntaxes:
                yield from iter_pixels(stream, indices=numbers, transfer_syntax_uid=syntax)
            else:
                plugin, wanted = choose_plugin(header, self.name), set(numbers)
                offsets = as_pixel_options(header).get("extended_offsets")
                # Past the pixels' tag, type and length. Some writers leave out the type.
                stream.seek(self._pixels_at + 4)
                stream.seek(4 * stream.read(4)[:2].isalpha(), io.SEEK_CUR)
                frames = generate_frames(
                    stream, number_of_frames=self.frames, extended_offsets=offsets
                )
                for number, data in enumerate(frames):
                    if number in wanted:
                        yield decode_frame(data, header, plugin, self.name)

    def _check_pixels(self) -> None:
        from rankshift.readers.dicom.rendering import COLOUR, GREY, PALETTE

        if self._header.Rows * self._header.Columns > MAX_PIXELS:
            raise too_large(self.name)
        kinds = {1: (*GREY, PALETTE), 3: COLOUR}.get(self._header.SamplesPerPixel, ())
        if self._header.PhotometricInterpretation not in kinds:
            raise InputError(
                f"{self.name} is neither grey, nor in RGB, full-range YBR or a palette's colours\n"
                "  Export it in RGB."
            )

    def _read_header(self, stream: BinaryIO) -> Any:
        from pydicom import dcmread, uid

        self._limit_inflation(stream)
        stream.seek(0)
        header = dcmread(stream, stop_before_pixels=True, force=True)
        if "TransferSyntaxUID" not in header.file_meta:
            header.file_meta.TransferSyntaxUID = {
                (True, True): uid.ImplicitVRLittleEndian,
                (False, True): uid.ExplicitVRLittleEndian,
                (False, False): uid.ExplicitVRBigEndian,
            }[bool(header.original_encoding[0]), bool(header.original_encoding[1])]
        return header

    def _limit_inflation(self, stream: BinaryIO) -> None:
        """pydicom inflates a whole deflated file to read its header."""
        stream.seek(0)
        if DEFLATED not in (start := stream.read(1024)):
            return
        stream.seek(144 + int.from_bytes(start[140:144], "little"))  # past the file's own tags
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while chunk := stream.read(SAMPLE_BYTES):
            if (size := size + len(inflater.decompress(chunk))) > MOST_INFLATED_BYTES:
                raise too_large(self.name)

    def _count_frames(self) -> int:
        header = self._header
        if "Rows" not in header:
            is_other = "SOPInstanceUID" in header and "Image Storage" not in header.SOPClassUID.name
            if not is_other and "DirectoryRecordSequence" not in header:
                raise ValueError("an image's header ends early")
            raise NoImage(f"{self.name} is a DICOM file without an image\n  Leave it out.")
        frames = int(header.get("NumberOfFrames") or 1)
        if not 0 < frames <= self._size:
            raise ValueError("more frames than the file can hold")
        return frames

    def _open(self) -> BinaryIO:
        return io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source.open("rb")

    @contextmanager
    def _faults_named(self, frame: int = 0) -> Iterator[None]:
        try:
            with silence():
                yield
        except (InputError, MemoryError, ImportError):
            raise
        except FileNotFoundError:
            fault = "does not exist\n  Restore it, or correct the path."
        except (PermissionError, IsADirectoryError) as error:
            fault = f"can't be read: {error.strerror}\n  Check the path and its rights."
        except Exception:  # pydicom and its decoders raise many kinds on damaged files.
            place = f" at frame {frame}" if frame else ""
            fault = f"is cut off, damaged or no DICOM image{place}\n  Replace it with a whole copy."
        else:
            return
        raise InputError(f"{self.name} {fault}") from None
