import json

import numpy as np
import pytest

from rankshift.columns.videos.segments import read_segments
from rankshift.errors import InputError
from rankshift.readers.tables import read_table

HEADER = "video,start,end,label\n"


def read(tmp_path, text, name="truth.csv", **options):
    (tmp_path / name).write_text(text)
    return read_segments(read_table(tmp_path / name), **options)


def test_a_frame_number_includes_its_end_and_a_time_does_not(tmp_path):
    rows = "a,0,2,Normal\na,3,4,Ulcer\n"
    by_frame = read(tmp_path, HEADER + rows).marks_at("a", np.arange(6))
    assert by_frame.T.tolist() == [[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 0]]
    timed = read(tmp_path, "video,start_s,end_s,label\na,0,0:02.5,Normal\na,2.5,4s,Ulcer\n")
    assert timed.marks_at("a", np.array([2, 2.5, 4])).T.tolist() == [[1, 0, 0], [0, 1, 0]]


def test_nested_json_gives_a_row_per_segment_and_keeps_a_video_without_any(tmp_path):
    events = [{"start": 1, "end": 2, "label": ["colon", "ulcer"]}]
    videos = [{"video_id": "none", "events": []}, {"video_id": "7", "events": events}]
    segments = read(tmp_path, json.dumps({"videos": videos}), "events.json")
    assert list(segments.video) == ["none", "7"]
    assert (segments.labels, segments.has_several) == (("colon", "ulcer"), True)
    assert segments.marks.tolist() == [[0, 0], [1, 1]]


def test_different_findings_may_overlap(tmp_path):
    segments = read(tmp_path, HEADER + "a,0,5,Blood|Ulcer\na,3,8,Polyp\n", several=True)
    assert segments.marks_at("a", np.array([2, 4, 7])).sum(axis=1).tolist() == [2, 3, 1]


@pytest.mark.parametrize(
    ("rows", "several", "message"),
    [
        ("a,0,5,Ulcer\nb,0,9,Ulcer\na,5,8,Ulcer\n", True, "row 4: .*5 to 8 overlaps .*row 2"),
        ("a,3,8,Ulcer\na,0,5,Polyp\n", False, r"row 3: .*overlaps[\s\S]*--findings"),
        ("a,0,90,Normal\na,2,3,Polyp\na,7,8,Ulcer\n", True, "row 3: .*overlaps .*row 2"),
        ("a,0,90,Polyp\na,2,3,Ulcer\na,7,8,Normal\n", True, "row 4: .*overlaps .*row 2"),
        ("a,0,5,Ulcer\na,9,7,Ulcer\n", False, "row 3: the segment is reversed"),
        ("a,0,5,Ulcer\na,7.5,9,Ulcer\n", False, "row 3: 7.5 to 9 is in seconds"),
        ("a,0,5,Ulcer\na,0:07,0:09,Ulcer\n", False, "row 3: 0:07 to 0:09 is in seconds"),
        ("a,0,5,Ulcer\na,7,9,Ulcer|Polyp\n", False, "row 3: .* lists several findings"),
        ("a,-1,5,Ulcer\n", False, "row 2: .*'-1', which is no frame number"),
        ("a,0,5,Ulcer\na,7,,Ulcer\n", False, "row 3: the segment has only one end"),
        ("a,0,5,Ulcer\na,,,Ulcer\n", False, "row 3: the segment has no start"),
        ("a,0,5,Ulcer\n,7,8,Ulcer\n", False, "row 3: column 'video' is empty"),
    ],
)
def test_a_faulty_segment_is_named_by_file_and_row(tmp_path, rows, several, message):
    with pytest.raises(InputError, match=rf"truth\.csv, {message}"):
        read(tmp_path, HEADER + rows, several=several, negative=["normal"])


def test_columns_in_two_units_are_refused(tmp_path):
    with pytest.raises(InputError, match="row 3: 7 to 9 is in seconds"):
        read(tmp_path, "video,start,end,unit,label\na,0,5,frames,Ulcer\na,7,9,seconds,Ulcer\n")
    with pytest.raises(InputError, match="mix seconds with frames"):
        read(tmp_path, "video,start_frame,end_seconds,label\na,0,5,Ulcer\n")
