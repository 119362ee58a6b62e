import json
import os

import numpy as np
import pytest
from pydantic import ValidationError
from support.dicoms import write_dicom
from support.layouts import write_rows
from support.videos import (
    LOSSLESS,
    number_shown,
    numbered_frames,
    overwrite,
    stored_at,
    write_video,
)

from rankshift.columns.marks import findings_of, marks_of
from rankshift.columns.tags import is_pseudonym
from rankshift.config.data import Dataset
from rankshift.datasets import video_samples
from rankshift.datasets.manifest import build_manifest, read_manifest
from rankshift.errors import InputError
from rankshift.readers.images import open_image
from rankshift.readers.references import reference_hash, split_reference

HEADER = "video,start,end,label"


@pytest.fixture
def folder(tmp_path):
    write_video(tmp_path / "a.mkv", numbered_frames(20), **LOSSLESS)
    write_video(tmp_path / "b.mp4", numbered_frames(12))
    return tmp_path


def built(folder, *rows, unlabelled=False, path="segments.csv", **settings):
    if rows:
        write_rows(folder / path, [row.split(",") for row in rows])
    dataset = Dataset(**{"format": "table", "path": path, "media": "video", "every": 5} | settings)
    return build_manifest("exams", dataset, folder, folder / ".cache", unlabelled=unlabelled)


def by_frame(manifest, column="label", video="a.mkv"):
    rows = zip(map(split_reference, manifest.frame["path"]), manifest.frame[column], strict=True)
    return dict(sorted((number, value) for (file, number), value in rows if file == video))


def warned(manifest, text):
    return any(text in warning for warning in manifest.warnings)


def test_every_nth_frame_has_its_segments_label_and_the_rest_is_background(folder):
    before = set(folder.iterdir())
    manifest = built(folder, HEADER, "a,5,10,ulcer", "a,12,13,polyp", "b.mp4,,,")
    assert by_frame(manifest) == {0: "background", 5: "ulcer", 10: "ulcer", 15: "background"}
    assert by_frame(manifest, video="b.mp4") == dict.fromkeys((0, 5, 10), "background")
    assert manifest.frame.groupby("group").size().to_dict() == {"a": 4, "b.mp4": 3}
    for path, digest in manifest.frame[["path", "hash"]].to_numpy():
        assert number_shown(open_image(folder / path)) == split_reference(path)[1]
        assert digest == reference_hash(folder / path)
    assert {path.name for path in set(folder.iterdir()) - before} == {"segments.csv", ".cache"}
    # The polyp falls between two samples, yet stays in the truth of the whole video.
    assert ("a.mkv", 12, 13, ("polyp",)) in manifest.segments
    assert warned(manifest, "1 segment(s) hold no sampled frame")
    manifest.write(folder / "stored")
    assert read_manifest(folder / "stored", folder).hash == manifest.hash
    moved = built(folder, HEADER, "a,5,10,ulcer", "a,12,14,polyp", "b.mp4,,,")
    assert moved.frame.equals(manifest.frame) and moved.hash != manifest.hash


@pytest.mark.parametrize(
    ("settings", "rest"), [({}, "Normal"), ({"rest_class": "ok"}, "ok"), ({"rest_class": ""}, "")]
)
def test_the_class_between_segments(folder, settings, rest):
    rows = (HEADER, "a,0,4,Normal", "a,5,9,ulcer", "a,10,14,NA")
    manifest = built(folder, *rows, missing=["NA"], **settings)
    assert by_frame(manifest) == {0: "Normal", 5: "ulcer", 10: "", 15: rest}


def test_seconds_follow_the_videos_own_times(tmp_path):
    times = [0, 40, 80, 500, 540, 1000]
    write_video(tmp_path / "a.mkv", numbered_frames(6), **LOSSLESS, milliseconds=times)
    header = "video,start_seconds,end_seconds,label"
    manifest = built(tmp_path, header, "a,0.08,0.54,x", "a,0.54,2,y", every=1, rest_class="o")
    assert "".join(by_frame(manifest).values()) == "ooxxyy"
    with pytest.raises(InputError, match=r"row 2: no frame is shown from 0\.1 to 0\.4 s"):
        built(tmp_path, header, "a,0.1,0.4,x")


def test_overlapping_segments_are_findings_only_if_the_dataset_says_so(folder):
    rows = (HEADER, "a,0,10,blood", "a,10,15,ulcer", "b,0,11,normal")
    with pytest.raises(InputError, match=r"row 3: .* overlaps that of row 2(.|\n)*findings"):
        built(folder, *rows)
    frame = built(folder, *rows, findings=True, negative="normal").frame.set_index("path")
    assert findings_of(frame) == ("blood", "ulcer")
    order = [*(f"a.mkv#frame={n}" for n in (5, 10, 15)), "b.mp4#frame=0"]
    assert marks_of(frame.loc[order]).tolist() == [[1, 0], [1, 1], [0, 1], [0, 0]]
    assert findings_of(built(folder, findings=["ulcer"]).frame) == ("ulcer",)


def test_nested_json_gives_findings(folder):
    events = [{"start": 0, "end": 7, "label": ["colon", "polyp"]}]
    (folder / "s.json").write_text(json.dumps({"videos": [{"video_id": "a", "events": events}]}))
    with pytest.raises(InputError, match="set `findings: true`"):
        built(folder, path="s.json")
    labels = by_frame(built(folder, path="s.json", findings=True))
    assert (labels[5], labels[10]) == ("colon | polyp", "(no finding)")


def test_a_videos_columns_hold_between_its_segments_too(folder):
    rows = (f"{HEADER},patient,size", "a,0,4,x,p1,big", "a,5,9,y,,small", "b,0,4,x,p1,big")
    assert warned(built(folder, *rows), "set `group: patient`")
    manifest = built(folder, group="patient")
    assert set(manifest.frame["group"]) == {"p1"}
    assert by_frame(manifest, "size") == {0: "big", 5: "small", 10: "", 15: ""}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["a,0,20,x,train"], "row 2: the segment ends at 20, but 'a' ends at frame 19"),
        (["a,0,4,x,train", "a,5,9,x,test"], "row 3: column 'split' differs"),
        (["a,0,4,x,", "a.mkv,2,9,y,"], "row 3: 'a.mkv' is another spelling"),
        (["c.mp4,0,4,x,"], r"c\.mp4 does not exist"),
        (["segments.csv,0,4,x,"], "can't be read as a video"),
    ],
)
def test_faults_name_their_place(folder, rows, message):
    with pytest.raises(InputError, match=message):
        built(folder, f"{HEADER},split", *rows)


def test_damaged_frames_are_left_out_and_counted_and_a_repeat_decodes_nothing(
    tmp_path, monkeypatch
):
    video = write_video(tmp_path / "a.mkv", numbered_frames(20), "mjpeg", "yuvj420p")
    start, end = stored_at(video)[10]
    overwrite(video, start + 8, end)
    os.utime(video, (1, 1))
    for _ in range(2):
        manifest = built(tmp_path, HEADER, "a,0,19,x")
        assert list(by_frame(manifest)) == [0, 5, 15]
        assert warned(manifest, "1 frame(s) of 1 video(s) are damaged")
        monkeypatch.setattr(video_samples, "VideoFile", pytest.fail)


def test_a_cine_has_segments_and_a_patient(tmp_path):
    pixels = np.stack(list(numbered_frames(7)))
    write_dicom(tmp_path / "cine", pixels, frames=7, PatientID="H-77", FrameTime=100)
    rows = ("video,start_seconds,end_seconds,label", "cine,0.3,0.6,x")
    manifest = built(tmp_path, *rows, every=3, group="PatientID")
    assert by_frame(manifest, video="cine") == {0: "background", 3: "x", 6: "background"}
    assert manifest.frame["group"].map(is_pseudonym).all()


def test_videos_without_labels_are_a_list_or_a_folder(folder):
    listed = built(folder, "video", "a.mkv", "b.mp4", unlabelled=True).frame
    found = built(folder, format="folders", path=".", unlabelled=True).frame
    columns = ["item", "label", "group", "hash"]
    assert len(listed) == 7 and listed[columns].equals(found[columns])


@pytest.mark.parametrize(
    "settings",
    [{"every": 2}, {"media": "video", "raters": "a"}, {"media": "video", "format": "galar"}],
)
def test_settings_that_dont_fit_are_refused(settings):
    with pytest.raises(ValidationError, match="video"):
        Dataset(**{"format": "table", "path": "."} | settings)
