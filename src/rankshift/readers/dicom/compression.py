"""Decoding one compressed frame, and naming the decoder that a file needs."""

import struct
from typing import Any

from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import as_pixel_options, get_decoder

from rankshift.errors import InputError
from rankshift.readers.pixel_limit import MAX_PIXELS, too_large

# Neither is installed with rankshift: one is under the GPL, and damaged files can crash the other.
JPEG_DECODERS = "`pip install pylibjpeg-libjpeg` (GPL 3), or `pip install python-gdcm` (BSD)"
JPEG_2000_START = b"\xff\x4f\xff\x51"
JPEG_FRAME_MARKERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}  # the last is JPEG-LS's


def choose_plugin(header: Dataset, name: object) -> str:
    """One plugin for each kind of file, so that installing another changes no pixel."""
    syntax = header.file_meta.TransferSyntaxUID
    title = syntax.name if syntax.is_transfer_syntax else "a maker's own method"
    if syntax in uid.MPEGTransferSyntaxes:
        raise InputError(
            f"{name} holds a video stream ({title}), which needs a video decoder such as FFmpeg\n"
            "  Export it from your viewer as MP4."
        )
    if syntax == uid.RLELossless:
        return "pydicom"
    if syntax in uid.JPEGLSTransferSyntaxes:
        return "pyjpegls"
    is_8_bit = header.BitsStored <= 8
    if syntax == uid.JPEGBaseline8Bit or (syntax == uid.JPEGExtended12Bit and is_8_bit):
        return "pillow"
    if syntax in uid.JPEGTransferSyntaxes:
        for plugin in ("pylibjpeg", "gdcm"):
            # GDCM can't read 12 bits.
            is_able = plugin != "gdcm" or syntax != uid.JPEGExtended12Bit
            if is_able and plugin in get_decoder(syntax).available_plugins:
                return plugin
        fix = JPEG_DECODERS.partition(",")[0] if syntax == uid.JPEGExtended12Bit else JPEG_DECODERS
        raise InputError(f"{name} needs a further decoder, for {title}\n  Run {fix}.")
    if syntax in set(uid.JPEG2000TransferSyntaxes) - {uid.JPEG2000MC, uid.JPEG2000MCLossless}:
        return "pylibjpeg"
    raise InputError(
        f"{name} is compressed by {title}, for which pydicom has no decoder\n"
        "  Export it uncompressed, or as JPEG 2000."
    )


def decode_frame(data: bytes, header: Dataset, plugin: str, name: object) -> NDArray[Any]:
    syntax = header.file_meta.TransferSyntaxUID
    if syntax != uid.RLELossless:
        # A decoder believes the stream's own size, whatever the tags say.
        rows, columns = _size(data, syntax in uid.JPEG2000TransferSyntaxes)
        if rows * columns > MAX_PIXELS:
            raise too_large(name)
        if (rows, columns) != (header.Rows, header.Columns):
            raise ValueError("the stream and the tags differ in size")
    options = as_pixel_options(header, number_of_frames=1, pixel_keyword="PixelData")
    options.pop("extended_offsets", None)
    return get_decoder(syntax).as_array(encapsulate([data]), decoding_plugin=plugin, **options)[0]


def _size(data: bytes, is_jpeg_2000: bool) -> tuple[int, int]:
    """The rows and columns that a stream's own header gives."""
    if is_jpeg_2000:
        right, bottom, left, top = struct.unpack_from(">4I", data, data.index(JPEG_2000_START) + 8)
        return bottom - top, right - left
    at = 2
    while (marker := data[at + 1]) not in JPEG_FRAME_MARKERS:
        at += 1 if marker == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4])
    rows, columns = struct.unpack_from(">2H", data, at + 5)
    return rows, columns
