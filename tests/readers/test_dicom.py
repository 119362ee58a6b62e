import io
import logging
import re
import warnings

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut, get_decoder
from support.dicoms import SECRETS, dataset_of, save, write_dicom, write_patient

from rankshift.errors import InputError
from rankshift.readers.dicom import DicomFile, compression, is_dicom
from rankshift.readers.frames import list_frames
from rankshift.readers.images import open_image

RAMP = np.arange(64 * 64, dtype=np.uint16).reshape(64, 64)
NOISE = np.random.default_rng(0).integers(0, 256, (3, 40, 48, 3), np.uint8)
# The range of pydicom's output for each file, from its tags.
SAMPLES = {
    "693_J2KR": (-(2**15) - 1024, 2**15 - 1 - 1024),
    "OBXXXX1A_rle_2frame": (0, 2**16 - 1),
    "RG3_J2KI": (2**10 - 1, 0),
    "US1_J2KR": (0, 255),
    "mlut_18": (0, 2**16 - 1),
    "vlut_04": (0, 2**16 - 1),
}


def grey(path):
    return np.asarray(open_image(path))[..., 0]


def one_row(tmp_path, values, kind=np.uint16, **tags):
    return grey(write_dicom(tmp_path / "a.dcm", np.array([values], kind), **tags))[0].tolist()


def item(**tags):
    entry = Dataset()
    entry.update(tags)
    return [entry]


def with_stream(header, syntax, *frames):
    header.file_meta.TransferSyntaxUID = syntax
    header.PixelData = encapsulate(list(frames))
    header["PixelData"].VR, header["PixelData"].is_undefined_length = "OB", True
    return header


def jpeg(pixels):
    Image.fromarray(pixels).save(stream := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return stream.getvalue()


@pytest.mark.parametrize("name", SAMPLES)
def test_each_real_file_equals_pydicoms_rendering(reference_data, name):
    path = reference_data / "dicom" / f"{name}.dcm"
    whole = pydicom.dcmread(path)
    values = whole.pixel_array
    if whole.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, whole)
    elif whole.SamplesPerPixel == 1:
        values = apply_voi_lut(apply_modality_lut(values, whole), whole)[..., None]
    black, white = SAMPLES[name]
    shown = np.stack(list(DicomFile(path).images()))
    expected = (values.astype(float) - black) * 255 / (white - black)
    assert np.abs(shown - expected).max() <= 0.5 + 1e-9  # only rounding apart


@pytest.mark.parametrize(
    "syntax", [None, uid.RLELossless, uid.JPEG2000Lossless, uid.JPEGLSLossless]
)
def test_lossless_frames_come_back_as_they_were(tmp_path, syntax):
    file = DicomFile(write_dicom(tmp_path / "cine", NOISE, syntax, frames=3))
    assert np.array_equal(np.stack(list(file.images())), NOISE)
    assert np.array_equal(np.stack(list(file.images([0, 2]))), NOISE[::2])
    assert np.array_equal(open_image(tmp_path / "cine#frame=1"), NOISE[1])
    with pytest.raises(InputError, match="has no frame 3"):
        open_image(tmp_path / "cine#frame=3")
    with pytest.raises(InputError, match="holds 3 frames"):
        open_image(tmp_path / "cine")


def test_a_colour_jpeg_is_shown_in_rgb(tmp_path):
    stream = jpeg(NOISE[0])
    header = with_stream(dataset_of(NOISE[0], "YBR_FULL"), uid.JPEGBaseline8Bit, stream)
    shown = np.asarray(open_image(save(header, tmp_path / "a")), int)
    assert np.abs(shown - np.asarray(Image.open(io.BytesIO(stream)))).max() <= 1


def test_a_window_applies_to_rescaled_values_and_not_to_the_images_own_range(tmp_path):
    ct = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": [0.5, 900]}
    # -100, -50, 0 and 20 in a window from -100 to 100, by the standard's formula.
    shown = one_row(tmp_path, [450, 475, 500, 510], **ct, WindowWidth=[201, 5])
    assert shown == [0, 64, 128, 153]


@pytest.mark.parametrize("shape", [{}, {"PresentationLUTShape": "INVERSE"}])
def test_inverted_grey_is_inverted_once(tmp_path, shape):
    assert one_row(tmp_path, [0, 200], np.uint8, photometric="MONOCHROME1", **shape) == [255, 55]


@pytest.mark.parametrize("window", [{}, {"WindowCenter": 0, "WindowWidth": 0}])
def test_without_a_window_only_deep_images_are_stretched(tmp_path, window):
    assert one_row(tmp_path, [-100, 0, 400], np.int16, **window) == [0, 51, 255]
    assert one_row(tmp_path, [10, 20, 30], np.uint8, **window) == [10, 20, 30]


def test_a_long_table_of_8_bit_entries_does_not_wrap_around(tmp_path):
    table = item(LUTDescriptor=[1024, 100, 8], LUTData=[n // 4 for n in range(1024)])
    table[0]["LUTDescriptor"].VR = table[0]["LUTData"].VR = "US"
    assert one_row(tmp_path, [0, 500, 1100, 4000], VOILUTSequence=table) == [0, 100, 250, 255]


def test_an_enhanced_file_has_a_window_per_frame(tmp_path):
    rescaling = item(RescaleSlope=1, RescaleIntercept=-100)
    windows = [item(WindowCenter=centre, WindowWidth=256) for centre in (128, 28)]
    path = write_dicom(
        tmp_path / "a",
        np.full((2, 2, 2), 150, np.uint16),
        frames=2,
        SharedFunctionalGroupsSequence=item(PixelValueTransformationSequence=rescaling),
        PerFrameFunctionalGroupsSequence=[item(FrameVOILUTSequence=own)[0] for own in windows],
    )
    assert [image.getpixel((0, 0))[0] for image in DicomFile(path).images()] == [50, 150]


def test_files_are_told_by_content_with_or_without_a_preamble(tmp_path):
    expected = grey(write_dicom(tmp_path / "IM0001", RAMP))
    bare = dataset_of(RAMP)
    del bare.file_meta
    bare.save_as(tmp_path / "1.2.840.5", implicit_vr=True)
    deflated = dataset_of(RAMP)
    deflated.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    for path in tmp_path / "1.2.840.5", save(deflated, tmp_path / "misnamed.png"):
        assert np.array_equal(grey(path), expected)
        assert np.array_equal(grey(path.read_bytes()), expected)
    (tmp_path / "notes").write_text("DICM " * 100)
    assert not is_dicom(tmp_path / "notes")


def test_a_folder_gives_each_frame_and_counts_files_without_an_image(tmp_path, capsys):
    write_dicom(tmp_path / "cine", NOISE[:2], frames=2)
    write_dicom(tmp_path / "one.dcm", RAMP)
    report = dataset_of(RAMP, SOPClassUID=uid.BasicTextSRStorage)
    del report[0x00280000:]
    save(report, tmp_path / "report")
    (tmp_path / "cut").write_bytes((tmp_path / "one.dcm").read_bytes()[:330])
    names = [path.name for path in list_frames(tmp_path)]
    assert names == ["cine#frame=0", "cine#frame=1", "cut", "one.dcm"]
    assert "left out 1 DICOM file(s) without an image" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("tags", "seconds"),
    [
        ({"FrameTime": 40}, [0, 0.04, 0.08]),
        ({"FrameTimeVector": [0, 100, 50], "FrameTime": 40}, [0, 0.1, 0.15]),
        ({"CineRate": 4}, [0, 0.25, 0.5]),
        ({}, None),
    ],
)
def test_a_cines_times(tmp_path, tags, seconds):
    found = DicomFile(write_dicom(tmp_path / "a", NOISE, frames=3, **tags)).seconds()
    assert found == (seconds and pytest.approx(seconds))


@pytest.mark.parametrize(
    ("syntax", "needed"),
    [
        (uid.JPEGLosslessSV1, "JPEG Lossless.*\n.*pylibjpeg-libjpeg.*python-gdcm"),
        (uid.JPEGExtended12Bit, "JPEG Extended.*\n.*pylibjpeg-libjpeg"),
        (uid.MPEG4HP41, "H.264.*FFmpeg"),
        (uid.JPEG2000MC, "Multi-component.*no decoder"),
    ],
)
def test_a_file_is_named_with_the_decoder_that_it_needs(tmp_path, monkeypatch, syntax, needed):
    monkeypatch.setattr(type(get_decoder(uid.RLELossless)), "available_plugins", ())
    path = save(with_stream(dataset_of(RAMP), syntax, b"\xff\xd8\xff\xd9"), tmp_path / "IM7")
    with pytest.raises(InputError, match=f"{re.escape(str(path))} .*{needed}"):
        open_image(path)


def test_the_limit_on_pixels_applies_before_decoding(tmp_path, monkeypatch):
    header = dataset_of(RAMP)
    header.compress(uid.JPEG2000Lossless)
    stream = bytearray(next(generate_frames(header.PixelData)))
    at = stream.index(compression.JPEG_2000_START) + 8
    stream[at : at + 8] = 2 * (20_000).to_bytes(4)
    save(with_stream(header, uid.JPEG2000Lossless, bytes(stream)), tmp_path / "by-its-stream")
    write_dicom(tmp_path / "by-its-tags", RAMP, Rows=20_000, Columns=20_000)
    monkeypatch.setattr(type(get_decoder(uid.RLELossless)), "as_array", pytest.fail)
    monkeypatch.setattr(pydicom.pixels, "iter_pixels", pytest.fail)
    for name in ("by-its-stream", "by-its-tags"):
        with pytest.raises(InputError, match=f"{name} has more than the limit"):
            open_image(tmp_path / name)


@pytest.mark.parametrize("syntax", [None, uid.RLELossless, uid.JPEG2000Lossless])
def test_a_cut_off_file_is_named_and_nothing_in_it_is_quoted(tmp_path, caplog, syntax):
    whole = write_dicom(tmp_path / "whole", NOISE, syntax, frames=3, **SECRETS).read_bytes()
    with warnings.catch_warnings(record=True) as caught, caplog.at_level(logging.DEBUG):
        warnings.simplefilter("always")
        caplog.clear()
        for end in [*range(0, 900, 13), *range(900, len(whole) - 100, 997)]:
            (tmp_path / "cut.dcm").write_bytes(whole[:end])
            with pytest.raises(InputError, match=r"cut\.dcm is cut off") as raised:
                DicomFile(tmp_path / "cut.dcm").check()
            assert raised.value.__context__ is None or raised.value.__suppress_context__
    assert not caught and not caplog.records


def test_pydicom_is_silent_only_while_a_file_is_read(tmp_path, caplog):
    path = write_patient(tmp_path / "a", "1")
    caplog.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert DicomFile(path).tag("StudyInstanceUID") == SECRETS["StudyInstanceUID"]
        assert not caught and not caplog.records
        assert pydicom.dcmread(path).StudyInstanceUID
    assert "Zebulon" in str(caught[0].message) and "Zebulon" in caplog.text
