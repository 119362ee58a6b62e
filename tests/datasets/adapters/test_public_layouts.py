import json
import shutil

import numpy as np
import pytest
from support import layouts

from rankshift.config.data import Dataset, Fold
from rankshift.datasets.catalog import CATALOG
from rankshift.datasets.manifest import build_manifest
from rankshift.errors import InputError
from rankshift.readers.clips import check_clip
from rankshift.readers.tables import base_names


def build(layout, folder, read_media=True, **settings):
    dataset = Dataset(format=layout, path=str(folder), **settings)
    return build_manifest("d", dataset, folder, None, read_media)


@pytest.fixture(scope="module")
def expected(reference_data):
    return json.loads((reference_data / "expected.json").read_text())


def small_gastrohun(folder, clips=False):
    return layouts.gastrohun(folder, (1, 1, 1), ["A1", "OTHERCLASS"], clips)


@pytest.mark.parametrize(
    ("layout", "write"),
    [
        ("kvasir-capsule", layouts.kvasir_capsule),
        ("cv2024", layouts.cv2024),
        ("gastrohun", small_gastrohun),
        ("galar", layouts.galar),
    ],
)
def test_depth_and_litter_change_nothing_but_the_paths(tmp_path, layout, write):
    inner = write(tmp_path / "unpacked/Dataset")
    plain = build(layout, inner)
    shutil.copytree(inner, tmp_path / "__MACOSX")
    for name in (".DS_Store", "~$test_data.xlsx", "._split_0.csv"):
        (inner / name).write_text("litter")
    deep = build(layout, tmp_path)
    assert not deep.faults
    assert deep.frame.drop(columns="path").equals(plain.frame.drop(columns="path"))


@pytest.mark.parametrize("layout", CATALOG)
def test_a_folder_of_something_else_is_refused(tmp_path, layout):
    with pytest.raises(InputError, match=tmp_path.name):
        build(layout, tmp_path)


def test_kvasirs_sample_has_the_expected_frames_in_the_folders_spelling(reference_data, expected):
    built = build("kvasir-capsule", reference_data / "kvasir-capsule-sample", read_media=False)
    for split, frame in built.frame.groupby("split"):
        counts = expected["sample_counts"][f"kvasir-capsule-sample/{split}"]
        assert frame["label"].value_counts().to_dict() == {
            layouts.KVASIR_CLASSES[label]: count for label, count in counts.items()
        }
    assert all((built.root / path).is_file() for path in built.frame["path"])
    assert built.folds == {
        "0": Fold(train="split_0", test="split_1"),
        "1": Fold(train="split_1", test="split_0"),
    }


def test_kvasirs_official_folds_keep_frames_with_two_labels(reference_data, expected):
    built = build("kvasir-capsule", reference_data / "kvasir-capsule-labels", read_media=False)
    facts = expected["leaks"]["kvasir_official_folds"]
    by_split = built.frame.groupby("split")
    assert by_split.size().tolist() == facts["rows"]
    assert by_split.size().to_dict() == CATALOG["kvasir-capsule"].items["image"]
    assert by_split["group"].nunique().tolist() == facts["videos"]
    assert built.frame["item"].is_unique
    assert set(built.frame["label"]) == set(layouts.KVASIR_CLASSES.values())
    assert any("7 of 43 videos" in warning for warning in built.warnings)
    repeated = base_names(built.frame["item"]).duplicated().groupby(built.frame["split"]).sum()
    assert repeated.tolist() == facts["files_with_two_labels"]


def test_cv2024s_sample_has_the_expected_frames_and_label_conflicts(reference_data, expected):
    built = build("cv2024", reference_data / "cv2024-sample")
    for (split, source), frame in built.frame.groupby(["split", "source"]):
        counts = expected["sample_counts"][f"cv2024-sample/{split}/{source}"]
        assert frame["label"].value_counts().to_dict() == counts
        assert ((frame["group"] != "") == (source == "KVASIR")).all()
    assert not built.faults
    assert "34 file(s) occur under more than one label" in built.warnings[-1]
    assert built.folds == {"0": Fold(train="training", validation="validation")}


def test_cv2024s_label_files_give_all_three_splits(reference_data, expected):
    frame = build("cv2024", reference_data / "cv2024-challenge", read_media=False).frame
    assert frame["split"].value_counts().to_dict() == CATALOG["cv2024"].items["image"]
    grouped = frame[(frame["split"] == "validation") & (frame["group"] != "")]
    facts = expected["leaks"]["cv2024_training_vs_validation"]
    assert len(grouped) == facts["validation_kvasir_rows"]
    assert grouped["group"].nunique() == facts["kvasir_videos_in_both"]


@pytest.mark.slow
def test_cv2024s_labels_may_come_from_its_folders(tmp_path):
    with_files = build("cv2024", layouts.cv2024(tmp_path / "a"))
    layouts.cv2024_test(layouts.cv2024(tmp_path / "b", test=False), by_class=True)
    (tmp_path / "b/Testing set/Ulcer").rename(tmp_path / "b/Testing set/Ulcers")
    (tmp_path / "b/training/training_data.xlsx").unlink()
    without = build("cv2024", tmp_path / "b")
    assert without.frame.drop(columns="path").equals(with_files.frame.drop(columns="path"))
    assert without.folds == {"0": Fold(train="training", validation="validation", test="test")}


def test_cv2024s_test_images_without_labels_are_pointed_out(tmp_path):
    (layouts.cv2024_test(tmp_path) / "test_data.xlsx").unlink()
    assert "40 test image(s) have no label" in build("cv2024", tmp_path).warnings[0]


def test_gastrohuns_metadata_gives_the_labels_of_its_split_file(reference_data, tmp_path):
    shutil.copy(reference_data / "gastrohun/gastrohun-image-metadata.json", tmp_path)
    from_json = build("gastrohun", tmp_path, read_media=False)
    official = build("gastrohun", reference_data / "gastrohun", read_media=False)
    columns = ["item", "label", "group", "FG1", "FG2", "G1", "G2"]
    assert from_json.frame[columns].equals(official.frame[columns])
    assert from_json.folds == {}
    assert "holds no split" in from_json.warnings[0]
    assert official.folds == {"0": Fold(train="Train", validation="Validation", test="Test")}
    assert official.frame["split"].value_counts().to_dict() == CATALOG["gastrohun"].items["image"]


def test_an_unknown_station_is_named(tmp_path):
    path = small_gastrohun(tmp_path) / "official_splits/image_classification.csv"
    path.write_text(path.read_text().replace(",A1,", ",A7,", 1))
    with pytest.raises(InputError, match="row 2: FG1 gave 'A7'"):
        build("gastrohun", tmp_path)


def test_clips_are_listed_and_a_corrupt_one_is_a_fault(tmp_path):
    broken = next(small_gastrohun(tmp_path, clips=True).rglob("2/*.mp4"))
    broken.write_bytes(broken.read_bytes()[:-900])
    built = build("gastrohun", tmp_path, media="clip")
    assert built.frame["label"].value_counts().to_dict() == {"A1": 3, "NA": 3}
    assert set(built.frame["media"]) == {"clip"}
    assert list(built.faults) == [f"2/{broken.name}"]


@pytest.mark.parametrize("damage", ["cut", "overwritten", "empty", "playlist"])
def test_a_damaged_clip_is_refused_though_its_header_may_be_whole(tmp_path, damage):
    rng = np.random.default_rng(0)
    frames = [layouts.pixels(0.5, rng) for _ in range(30)]
    layouts.write_clip(tmp_path / "whole.mp4", frames, movflags="faststart")
    check_clip(tmp_path / "whole.mp4")
    content = (tmp_path / "whole.mp4").read_bytes()
    damaged = {
        "cut": content[:-2000],
        "overwritten": content[:-3000] + bytes(1000) + content[-2000:],
        "empty": b"",
        "playlist": b"ffconcat version 1.0\nfile whole.mp4\n",
    }
    (tmp_path / "bad.mp4").write_bytes(damaged[damage])
    with pytest.raises(InputError, match=r"bad\.mp4 is not a readable video clip"):
        check_clip(tmp_path / "bad.mp4")
