import hashlib
import os
import shutil
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from support.layouts import draw, write_rows

from rankshift.config.data import Dataset, Fold
from rankshift.datasets import frame_items, manifest
from rankshift.datasets.manifest import build_manifest, read_manifest
from rankshift.errors import InputError
from rankshift.readers import hashes


def images(folder, *names):
    rng = np.random.default_rng(0)
    for name in names:
        draw(folder / name, 0.5, rng)
        os.utime(folder / name, (1, 1))


def from_table(folder, *rows, read_media=True, **settings):
    write_rows(folder / "labels.csv", [row.split(",") for row in rows])
    dataset = Dataset(format="table", path="labels.csv", **settings)
    return build_manifest("own", dataset, folder, folder / ".cache", read_media)


def from_folders(folder, *names, **settings):
    images(folder, *names)
    return build_manifest("own", Dataset(format="folders", path=".", **settings), folder, None)


def warned(built, text):
    return any(text in warning for warning in built.warnings)


def test_files_whose_names_differ_only_in_case_are_both_items(tmp_path):
    built = from_folders(tmp_path, "ulcer/a.png", "ulcer/A.png", "normal/b.png")
    on_disk = sorted(p.relative_to(tmp_path).as_posix() for p in tmp_path.glob("*/*.png"))
    assert built.frame["item"].tolist() == on_disk


def test_a_table_gives_sorted_items_with_hashes_and_its_other_columns(tmp_path):
    images(tmp_path, "x/a.png", "x/b.png")
    built = from_table(
        tmp_path,
        "Scan,Finding,Patient,Part,site",
        "x\\b.png,NA,007,Training set,A",
        f"{tmp_path}/x/a.png,ulcer,8,VAL,B",
        **{"file": "scan", "label": "finding", "group": "patient", "split": "part"},
    )
    digest = hashlib.sha256((tmp_path / "x/b.png").read_bytes()).hexdigest()
    assert built.frame["item"].tolist() == [f"{tmp_path}/x/a.png", "x/b.png"]
    assert built.frame["path"].tolist() == ["x/a.png", "x/b.png"]
    assert built.frame.iloc[1].to_dict() == {
        **{"item": "x/b.png", "path": "x/b.png", "media": "image", "label": "NA", "group": "007"},
        **{"split": "Training set", "hash": digest, "Patient": "007", "Part": "Training set"},
        "site": "A",
    }
    assert built.folds == {"0": Fold(train="Training set", validation="VAL")}
    (warning,) = built.warnings
    assert "'NA' (1 rows) is read as a class" in warning
    assert not built.faults


def test_a_manifest_has_the_same_bytes_in_any_place_and_row_order(tmp_path):
    rows = ["a.png,cat,train", "b.png,Cat,test", "absent.png,dog"]
    for place, order in (("here", rows), ("there é", rows[::-1][1:] + rows[2:])):
        images(tmp_path / place, "a.png", "b.png")
        built = from_table(tmp_path / place, "path,label,split", *order)
        built.write(tmp_path / f"{place}.parquet")
    assert (tmp_path / "here.parquet").read_bytes() == (tmp_path / "there é.parquet").read_bytes()
    back = read_manifest(tmp_path / "here.parquet", built.root)
    assert back.frame.equals(built.frame)
    for field in ("name", "hash", "raters", "folds", "warnings", "faults"):
        assert getattr(back, field) == getattr(built, field)


def test_a_newer_manifest_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(manifest, "FIRST_FORMAT", 99)
        from_folders(tmp_path, "a/1.png").write(tmp_path / "m.parquet")
    with pytest.raises(InputError, match="format version 99"):
        read_manifest(tmp_path / "m.parquet", tmp_path)


def test_the_hash_follows_content_and_labels(tmp_path):
    images(tmp_path, "a.png")
    found = {from_table(tmp_path, "path,label", f"a.png,{label}").hash for label in "xxy"}
    draw(tmp_path / "a.png", 0.1, np.random.default_rng(1))
    assert len(found | {from_table(tmp_path, "path,label", "a.png,y").hash}) == 3


@pytest.mark.parametrize(
    ("usual", "rare", "count", "is_typo"),
    [
        ("melanoma", "melanomma", 2, True),
        ("melanoma", "melanomma", 3, False),
        ("melanoma", "nevus", 1, False),
        ("Mayo grade 1", "Mayo grade 2", 1, False),
    ],
)
def test_a_rare_label_that_looks_like_a_typo_is_kept_with_a_warning(
    tmp_path, usual, rare, count, is_typo
):
    rows = [f"{n}.png,{label}" for n, label in enumerate([usual] * 20 + [rare] * count)]
    built = from_table(tmp_path, "file,label", *rows, read_media=False)
    assert (built.frame["label"] == rare).sum() == count
    assert warned(built, f"such as '20.png'. Did you mean '{usual}'?") == is_typo


def test_a_missing_file_or_column_is_traced_to_where_it_is_named(tmp_path):
    images(tmp_path, "b.png")
    rows = "file,label", "b.png,x", "a.png,y"
    assert from_table(tmp_path, *rows).faults["a.png"].startswith("labels.csv, row 3: ")
    with pytest.raises(InputError, match=r"`group` can't be used: .* has no column 'patient'"):
        from_table(tmp_path, *rows, group="patient")


def test_missing_and_cut_off_images_are_faults_of_their_items_alone(tmp_path):
    images(tmp_path, "cut.jpg", "good.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:-30])
    os.utime(tmp_path / "cut.jpg", (1, 1))
    hashes.hash_files([tmp_path / "cut.jpg"], tmp_path / ".cache")  # Hashed is not decoded.
    built = from_table(tmp_path, "path,label", "absent.jpg,a", "cut.jpg,a", "good.jpg,a")
    assert (built.frame["hash"] == "").tolist() == [True, True, False]
    assert "absent.jpg does not exist" in built.faults["absent.jpg"]
    assert "cut.jpg is cut off" in built.faults["cut.jpg"]


@pytest.mark.parametrize("warm", [True, False])
def test_no_image_is_opened_with_a_warm_cache_or_when_told_not_to(tmp_path, monkeypatch, warm):
    images(tmp_path, "a.png")
    expected = from_table(tmp_path, "path,label", "a.png,x").frame["hash"][0] if warm else ""
    monkeypatch.delattr(hashes, "file_hash")
    monkeypatch.delattr(frame_items, "open_image")
    again = from_table(tmp_path, "path,label", "a.png,x", read_media=warm)
    assert again.frame["hash"].tolist() == [expected]


def test_columns_with_reserved_names_survive(tmp_path):
    built = from_table(
        tmp_path, "path,dx,label,dataset,hash,own_hash", "a.png,x,old,D,h,o", label="dx"
    )
    assert built.frame.iloc[0, 7:].to_dict() == {
        **{"own_label": "old", "own_dataset": "D", "own_own_hash": "h", "own_hash": "o"}
    }
    assert built.frame["label"][0] == "x"
    assert warned(built, "'dataset' is reserved, so that column is now 'own_dataset'")


def test_repeated_rows_count_once_and_conflicting_ones_are_both_kept(tmp_path):
    built = from_table(tmp_path, "path,label", "a.png,y", "./a.png,x", "a.png,x")
    assert built.frame[["item", "label"]].to_numpy().tolist() == [["a.png", "x"], ["a.png#2", "y"]]
    assert warned(built, "count once")
    assert warned(built, "under more than one label")


def test_a_patient_typed_in_two_ways_is_one_group(tmp_path):
    built = from_table(tmp_path, "path,label,group", "a,Cat,P1", "b,cat,p1", "c,cat,P1")
    assert set(built.frame["label"] + built.frame["group"]) == {"catP1"}
    assert warned(built, "read 'p1' as the group 'P1'")


def test_raters_give_the_label_on_which_all_agree(tmp_path):
    built = from_table(tmp_path, "path,x,R1,r2", "a,,u,U", "b,,u,v", "c,,u,", raters=["r1", "r2"])
    assert built.raters == ("r1", "r2")
    assert list(built.frame.columns[7:]) == ["r1", "r2", "x"]
    assert built.frame["label"].tolist() == ["u", "", ""]
    assert warned(built, "1 rating(s) are missing")


def test_an_unused_patient_column_is_pointed_out(tmp_path):
    assert warned(from_table(tmp_path, "path,label,Patient ID", "a,x,1"), "`group: Patient ID`")


def test_paths_are_forgiven_their_case_accents_and_ending_only_if_one_file_fits(tmp_path):
    apart = unicodedata.normalize("NFD", "é.png")
    images(tmp_path / "in", "X/A.PNG", apart, "b.jpg", "c.jpg", "c.png")
    built = from_table(tmp_path, "path,label", "x/a.png,1", "é.png,1", "b,1", "c,1", root="in")
    assert built.frame["path"].tolist() == ["b.jpg", "c", "X/A.PNG", apart]
    assert list(built.faults) == ["c"]


def test_every_wrong_setting_is_named_at_once(tmp_path):
    with pytest.raises(InputError, match=r"(?s)no column 'lable'.*no column 'patient'"):
        from_table(tmp_path, "path,label", "a,x", label="lable", group="patient")
    with pytest.raises(InputError, match=r"(?s)`label` has no meaning.*absent does not exist"):
        build_manifest("d", Dataset(format="folders", path="absent", label="x"), tmp_path, None)
    with pytest.raises(InputError, match="matches no file name"):
        from_table(tmp_path, "path,label", "a,x", group_pattern="(z)")


def test_folders_name_classes_and_splits_at_any_depth(tmp_path):
    built = from_folders(
        tmp_path, "set/Train/cat/p1_1.png", "set/test/dog/p2_1.JPG", group_pattern="(p.)_"
    )
    assert built.frame[["item", "label", "split", "group"]].to_numpy().tolist() == [
        ["Train/cat/p1_1.png", "cat", "Train", "p1"],
        ["test/dog/p2_1.JPG", "dog", "test", "p2"],
    ]
    assert built.folds == {"0": Fold(train="Train", test="test")}
    assert not built.faults


def test_a_class_may_be_called_train_and_hold_a_folder_per_group(tmp_path):
    built = from_folders(tmp_path, "train/p1/1.png", "car/p2/1.png", group="folder")
    assert (built.frame["label"] + built.frame["group"]).tolist() == ["carp2", "trainp1"]
    assert built.folds == {}


def test_a_folder_with_the_training_classes_is_a_split_whatever_its_name(tmp_path):
    built = from_folders(tmp_path, "train/cat/1.png", "external/cat/2.png")
    assert built.frame["split"].tolist() == ["external", "train"]


def test_the_same_image_under_two_classes_is_kept_twice(tmp_path):
    images(tmp_path, "a/1.png")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    built = from_folders(tmp_path)
    assert len(built.frame) == 2
    assert warned(built, "1 file(s) occur under more than one label")


@pytest.mark.slow
def test_building_a_manifest_needs_no_heavy_library():
    heavy = "{'torch', 'sklearn', 'scipy', 'av', 'mlflow'}"
    code = f"import sys, rankshift.datasets.manifest; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_table_keeps_its_usual_label_column_and_names_the_other(tmp_path):
    rows = ("path,target,diagnosis", "a.png,0,nevus", "b.png,1,melanoma")
    built = from_table(tmp_path, *rows, read_media=False)
    assert built.frame["label"].tolist() == ["nevus", "melanoma"]
    assert warned(built, "'target' could hold them too. To use that, give `label: \"target\"`")
    assert not from_table(tmp_path, *rows, read_media=False, label="target").warnings


def test_unmarked_rows_may_be_a_class(tmp_path):
    rows = ("path,melanoma,keratosis", "a.png,0,0", "b.png,1,0", "c.png,0,1")
    assert warned(from_table(tmp_path, *rows, read_media=False), "name it with `rest_class`")
    built = from_table(tmp_path, *rows, read_media=False, rest_class="nevus")
    assert built.frame["label"].tolist() == ["nevus", "melanoma", "keratosis"]


def test_text_may_mean_no_label_no_rating_or_no_group(tmp_path):
    rows = ("path,label,group,second", "a.png,NA,NA,-1", "b.png,ulcer,7,ulcer")
    built = from_table(tmp_path, *rows, read_media=False, raters=["second"])
    for kind, text in (("label", "NA"), ("group", "NA"), ("rating", "-1")):
        assert warned(built, f'there is no {kind}, give `missing: "{text}"`')
    built = from_table(tmp_path, *rows, read_media=False, raters=["second"], missing=["NA", -1])
    assert built.frame.loc[0, ["label", "group", "second"]].tolist() == ["", "", ""]


def test_two_hospitals_may_each_have_a_patient_1(tmp_path):
    rows = ("path,label,patient,Site", "a.png,x,1,north", "b.png,x,1,south", "c.png,x,,south")
    built = from_table(tmp_path, *rows, read_media=False, group="patient", group_within="site")
    assert built.frame["group"].tolist() == ["north/1", "south/1", ""]


@pytest.mark.parametrize("prefix", ["", "train/"])
def test_a_table_whose_files_are_all_elsewhere_gets_one_fault(tmp_path, prefix):
    images(tmp_path, "jpeg/train/a.png", "jpeg/train/b.png")
    rows = ("path,label", f"{prefix}a.png,x", f"{prefix}b,y")
    (fault,) = set(from_table(tmp_path, *rows).faults.values())
    root = "jpeg" if prefix else "jpeg/train"
    assert "none of the 2 files in labels.csv exists" in fault
    assert f"Set `root: {root}`" in fault
    assert not from_table(tmp_path, *rows, root=root).faults
