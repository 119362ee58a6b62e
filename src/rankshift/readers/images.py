"""Listing image files, and decoding them to upright 8-bit RGB."""

import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from rankshift.errors import InputError
from rankshift.readers.dicom import DicomFile, is_dicom
from rankshift.readers.pixel_limit import MAX_PIXELS, too_large
from rankshift.readers.references import split_reference

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp")
# Named, since some of Pillow's other readers start programs.
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
MOST_FOLDERS_SEARCHED = 10_000  # for one to suggest
IGNORED_FILES = re.compile(r"\..*|~\$.*|__MACOSX|@eaDir|Thumbs\.db|desktop\.ini", re.DOTALL)
BYTES = "an image given as bytes"  # its name in messages

ImageSource = Path | bytes | Image.Image  # a file or a frame of one, its content, or its pixels


def is_picture_name(name: str) -> bool:
    """Whether it ends as a JPEG, a PNG or the like does. DICOM files need no ending."""
    return name.lower().endswith(IMAGE_SUFFIXES)


def open_image(source: ImageSource, min_size: int | None = None) -> Image.Image:
    """The decoded RGB image, or InputError if any part of it is unreadable.

    With `min_size`, a JPEG may be decoded at a reduced size of at least that many pixels a side.
    """
    if isinstance(source, Image.Image):
        return source
    if isinstance(source, bytes):
        if is_dicom(source):
            return DicomFile(source, BYTES).image()
        return _open_picture(io.BytesIO(source), BYTES, min_size)
    file, number = split_reference(source)
    if number is not None:
        from rankshift.readers.frames import read_frames  # which lists images

        return next(read_frames(Path(file), [number]))
    if not is_picture_name(file) and is_dicom(file):
        return DicomFile(Path(file)).image()
    return _open_picture(source, source, min_size)


def _open_picture(file: Path | io.BytesIO, path: object, min_size: int | None) -> Image.Image:
    try:
        with Image.open(file, formats=FORMATS) as image:
            _check(path, image)
            if min_size:
                image.draft("RGB", (min_size, min_size))
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _as_rgb(path, image)
    except (InputError, MemoryError):
        raise
    except FileNotFoundError:
        raise InputError(f"{path} does not exist\n  Restore it, or correct the path.") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large(path) from None
    except Image.UnidentifiedImageError:
        if isinstance(file, Path) and is_dicom(file):  # under a picture's ending
            return DicomFile(file).image()
        raise InputError(
            f"{path} is not a readable JPEG, PNG, TIFF, BMP, WebP or DICOM image\n"
            "  Replace it, or convert it to PNG."
        ) from None
    except Exception as error:  # Pillow's readers raise many kinds on damaged files.
        raise InputError(
            f"{path} is cut off, damaged or unreadable ({error})\n  Replace it with a whole copy."
        ) from None


def _check(path: object, image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise too_large(path)
    # A camera's JPEG may carry a preview as a second frame; its first is the picture.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise InputError(f"{path} holds several pages or frames\n  Save each as its own image.")


def _as_rgb(path: object, image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):
        # Pillow's conversion would clip everything above 255 to white.
        tags = getattr(image, "tag_v2", {})
        bits = tags.get(ExifTags.Base.BitsPerSample, (16,))[0]
        scaled = np.asarray(image, np.float32) * (255 / (2**bits - 1))
        if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # 0 is white
            scaled = 255 - scaled
        image = Image.fromarray(scaled.round().astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise InputError(
            f"{path} has signed, 32-bit or floating-point pixels, with no fixed black and white\n"
            "  Save it with 8 or 16 unsigned bits per channel."
        )
    if image.has_transparency_data:
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA"))
    return image.convert("RGB")


def walk(folder: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """`os.walk` in sorted order, following links but not cycles, without IGNORED_FILES."""
    ancestors: dict[str, tuple[str, ...]] = {}
    for parent, folders, files in os.walk(folder, onerror=_unreadable, followlinks=True):
        real_paths = (*ancestors.pop(parent, ()), os.path.realpath(parent))
        if real_paths[-1] in real_paths[:-1]:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not IGNORED_FILES.fullmatch(name))
        yield parent, folders, sorted(name for name in files if not IGNORED_FILES.fullmatch(name))
        ancestors.update({os.path.join(parent, name): real_paths for name in folders})  # noqa: PTH118


def _unreadable(error: OSError) -> None:
    raise InputError(f"{error.filename} can't be listed: {error.strerror}\n  Check the path.")


def list_images(folder: Path) -> list[Path]:
    """The pictures and DICOM files at any depth, sorted, without IGNORED_FILES."""
    return sorted(
        Path(parent, name)
        for parent, _, files in walk(folder)
        for name in files
        if is_picture_name(name) or is_dicom(Path(parent, name))
    )


def folder_holding(names: Iterable[str], tops: Iterable[Path]) -> Path | None:
    """Under the first of `tops` that has any, the folder with most files of these base names.

    A name may lack its file's ending.
    """
    wanted = set(names)
    for top in tops:
        # By subfolder of `top`: the folder of each such file.
        holders: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for parent, folders, files in islice(os.walk(top), MOST_FOLDERS_SEARCHED):
            folders[:] = sorted(name for name in folders if not IGNORED_FILES.fullmatch(name))
            if count := sum(f in wanted or f.rpartition(".")[0] in wanted for f in files):
                holders[Path(parent).relative_to(top).parts[:1]] += [parent] * count
        if holders:
            fullest = max(holders.values(), key=len)
            return Path(os.path.commonpath(fullest))
    return None
