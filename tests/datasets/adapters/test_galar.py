import os
from pathlib import Path

import pytest
from support import layouts
from support.layouts import GALAR_COLUMNS, GALAR_VIEW_COLUMNS, write_galar_labels

from rankshift.config.data import Dataset
from rankshift.datasets.adapters import galar
from rankshift.datasets.manifest import build_manifest
from rankshift.errors import InputError


def build(folder, cache=None, **settings):
    return build_manifest("galar", Dataset(format="galar", path=".", **settings), folder, cache)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        *((["colon", *flags], label) for label, flags in layouts.GALAR_FLAGS.items()),
        (["active bleeding"], "Bleeding"),
        (["active bleeding", "blood"], "Bleeding"),
        (["esophagus", "ulcer"], "Ulcer"),
        (["colon", "ulcer", "polyp"], "Ulcer"),
        (["stomach", "pylorus"], "Normal"),
        (["small intestine", *GALAR_VIEW_COLUMNS], "Normal"),
        (["colon", "ulcer", "blood"], "1 with several"),
        *(
            (["colon", flag], "1 with no shared-8 finding but another")
            for flag in ("polyp", "IBD", "esophagitis", "varices", "hematin", "celiac", "cancer")
        ),
        *((flags, "1 with no finding outside") for flags in (["mouth"], ["esophagus"], [])),
    ],
    ids=str,
)
def test_each_case_of_the_single_finding_rule(tmp_path, flags, expected):
    frames = {5: ["erosion"], 70: flags}
    write_galar_labels(tmp_path / "Labels/3.csv", frames, GALAR_COLUMNS + GALAR_VIEW_COLUMNS)
    built = build(tmp_path)
    labels = built.frame.set_index("item")["label"]
    if expected in layouts.GALAR_FLAGS:
        assert labels["3/frame_000070.PNG"] == expected
    else:
        assert len(labels) == 1
        assert expected in built.warnings[0]


@pytest.mark.slow
def test_the_cap_is_seeded_even_and_free_of_row_order(tmp_path):
    frames = {number: ["colon"] for number in range(600)} | {1000: ["foreign body"]}
    for video in (1, 2):
        write_galar_labels(tmp_path / f"a/Labels/{video}.csv", frames)
        write_galar_labels(tmp_path / f"b/0{video}.CSV", dict(reversed(frames.items())))
    built = build(tmp_path / "a")
    assert built.frame["label"].value_counts().to_dict() == {"Normal": 500, "Foreign Body": 2}
    assert "kept 502 of 1,202 frames" in built.warnings[0]
    assert "700 over the cap of 500" in built.warnings[0]
    assert 215 < (built.frame["group"] == "1").sum() < 285
    assert build(tmp_path / "b").hash == built.hash
    assert build(tmp_path / "a", seed=1).hash != built.hash
    assert set(build(tmp_path / "a", cap=20).frame["item"]) < set(built.frame["item"])


def test_frames_are_found_in_every_layout_without_listing_their_folders(tmp_path, monkeypatch):
    layouts.galar(tmp_path / "25304616")
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(Path(path).name) or scandir(path))
    built = build(tmp_path)
    assert (len(built.frame), built.faults) == (64, {})
    assert set(listed) == {tmp_path.name, "25304616", "Labels", "Galar_Frames_1_to_10"}


def test_an_absent_frame_is_a_fault_and_is_not_replaced(tmp_path):
    layouts.galar(tmp_path)
    (tmp_path / "3/frame_000015.PNG").unlink()
    assert list(build(tmp_path).faults) == ["3/frame_000015.PNG"]


def test_a_missing_column_is_named_for_each_file(tmp_path):
    for video, absent in ((1, "celiac"), (2, "frame")):
        columns = [name for name in GALAR_COLUMNS if name != absent]
        write_galar_labels(tmp_path / f"{video}.csv", {1: ["colon"]}, columns)
    with pytest.raises(InputError, match=r"(?s)1\.csv has no column 'celiac'.*2\.csv.*'frame'"):
        build(tmp_path)


def test_original_and_corrected_labels_are_not_guessed_between(tmp_path):
    write_galar_labels(tmp_path / "Labels/1.csv", {1: ["colon"]})
    write_galar_labels(tmp_path / "Updated/1.csv", {1: ["ulcer"]})
    with pytest.raises(InputError, match="either could be meant"):
        build(tmp_path)


def test_a_frame_whose_rows_disagree_is_dropped(tmp_path):
    rows = [("colon", 1), ("colon", 1), ("colon", 2), ("ulcer", 2)]
    cells = [[*(int(name == flag) for name in GALAR_COLUMNS[:-1]), frame] for flag, frame in rows]
    layouts.write_rows(tmp_path / "1.csv", [GALAR_COLUMNS, *cells])
    built = build(tmp_path)
    assert built.frame["item"].tolist() == ["1/frame_000001.PNG"]
    assert "1 whose repeated rows disagree" in built.warnings[0]


def test_the_subset_is_remembered_until_a_label_changes(tmp_path, monkeypatch):
    write_galar_labels(tmp_path / "1.csv", {1: ["colon"]})
    first = build(tmp_path, tmp_path / ".cache")
    with monkeypatch.context() as patch:
        patch.delattr(galar, "read_table")
        assert build(tmp_path, tmp_path / ".cache").hash == first.hash
    write_galar_labels(tmp_path / "1.csv", {1: ["ulcer"]})
    assert build(tmp_path, tmp_path / ".cache").frame["label"].tolist() == ["Ulcer"]
