"""From a frame's stored values to the 8-bit picture that a viewer shows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut

GREY = ("MONOCHROME1", "MONOCHROME2")
PALETTE = "PALETTE COLOR"
COLOUR = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")  # pydicom decodes these to RGB

Levels = NDArray[np.float64]  # from 0 to 255


def render(pixels: NDArray[Any], header: Dataset, frame: int) -> Image.Image:
    """`pixels` is (rows, columns), or (rows, columns, 3) in RGB."""
    if pixels.ndim == 3:
        shown = _scaled(pixels, header.BitsStored)
    elif header.PhotometricInterpretation == PALETTE:
        colours = apply_color_lut(pixels, header)[..., :3]
        # Some files keep 8-bit colours in 16-bit entries, and say so.
        is_narrow = header.RedPaletteColorLookupTableDescriptor[2] == 8 and colours.max() < 256
        shown = _scaled(colours, 8 if is_narrow else 8 * colours.itemsize)
    elif pixels.itemsize <= 2:
        # Each value that occurs is mapped once, which spares a large image's floats.
        codes = pixels.astype(np.int32) - (lowest := int(pixels.min()))
        present = np.flatnonzero(np.bincount(codes.ravel()))
        table = np.zeros(present[-1] + 1, np.uint8)
        table[present] = _bytes(_grey(present + lowest, header, frame))
        shown = table[codes]
    else:
        shown = _bytes(_grey(pixels, header, frame))
    return Image.fromarray(shown).convert("RGB")


def _grey(stored: NDArray[Any], header: Dataset, frame: int) -> Levels:
    """Rescaling, then the lookup table or the first window, then inversion."""
    rescaling = _for_frame(header, frame, "PixelValueTransformationSequence")
    has_table = bool(rescaling.get("ModalityLUTSequence"))
    has_slope = None not in (rescaling.get("RescaleSlope"), rescaling.get("RescaleIntercept"))
    values = apply_modality_lut(stored, rescaling) if has_table or has_slope else stored
    view = _for_frame(header, frame, "FrameVOILUTSequence")
    centre, width = _first(view.get("WindowCenter")), _first(view.get("WindowWidth"))
    if view.get("VOILUTSequence") and "LUTData" in view.VOILUTSequence[0]:
        levels = _looked_up(values, view)
    elif centre is not None and width is not None and width > 0:
        levels = _windowed(values, centre, width, view.get("VOILUTFunction") or "LINEAR")
    elif _is_8_bit(header) and np.array_equal(values, stored):
        levels = values.astype(np.float64)
    else:
        levels = _stretched(values)
    # INVERSE repeats what MONOCHROME1 says, and doesn't undo it.
    is_inverse = header.get("PresentationLUTShape") == "INVERSE"
    return 255 - levels if is_inverse or header.PhotometricInterpretation == GREY[0] else levels


def _for_frame(header: Dataset, frame: int, sequence: str) -> Dataset:
    """An enhanced file keeps these settings per frame, or once for all its frames."""
    own = header.get("PerFrameFunctionalGroupsSequence") or []
    shared = header.get("SharedFunctionalGroupsSequence") or []
    for group in (*own[frame : frame + 1], *shared):
        if items := group.get(sequence):
            items[0].file_meta = header.file_meta  # for a table's byte order
            return items[0]
    return header


def _looked_up(values: NDArray[Any], view: Dataset) -> Levels:
    own = view.VOILUTSequence[0]
    entries, first, bits = own.LUTDescriptor
    # pydicom indexes the table with its entries' type, in which a large index would wrap around.
    table, wide = Dataset(), Dataset()
    table.add_new("LUTDescriptor", "US", [entries, 0, 16])
    table.add(own["LUTData"])
    wide.VOILUTSequence, wide.file_meta = [table], view.file_meta
    indices = (np.rint(values.astype(np.float64)) - first).clip(0, (entries or 2**16) - 1)
    return apply_voi_lut(indices.astype(np.int32), wide) * (255 / (2**bits - 1))


def _windowed(values: NDArray[Any], centre: float, width: float, function: str) -> Levels:
    window = Dataset()
    window.WindowCenter, window.WindowWidth = centre, width
    window.VOILUTFunction = "LINEAR_EXACT" if function == "LINEAR" and width < 1 else function
    # pydicom's output spans the range that these describe.
    window.PhotometricInterpretation, window.BitsStored, window.PixelRepresentation = GREY[1], 8, 0
    return apply_voi_lut(values, window)


def _stretched(values: NDArray[Any]) -> Levels:
    """The frame's lowest value is black, and its highest white."""
    finite = values[np.isfinite(values)]
    low, high = float(finite.min()), float(finite.max())
    return (values.astype(np.float64) - low) * (255 / (high - low) if high > low else 0)


def _is_8_bit(header: Dataset) -> bool:
    return header.get("BitsStored") == 8 and header.get("PixelRepresentation") == 0


def _first(value: Any) -> float | None:
    value = value[0] if isinstance(value, MultiValue) else value
    return None if value in (None, "") else float(value)


def _scaled(colours: NDArray[Any], bits: int) -> NDArray[np.uint8]:
    return colours.astype(np.uint8) if bits == 8 else _bytes(colours * (255 / (2**bits - 1)))


def _bytes(levels: NDArray[Any]) -> NDArray[np.uint8]:
    return np.rint(np.nan_to_num(levels)).clip(0, 255).astype(np.uint8)
