import re
import shutil

import numpy as np
import pandas as pd
import pytest
from support.dicoms import write_patient
from support.layouts import draw, write_rows

from rankshift.columns import tags
from rankshift.columns.tags import PSEUDONYM, TagReader
from rankshift.config.data import Dataset
from rankshift.datasets.manifest import build_manifest, read_manifest
from rankshift.datasets.splits import split_groups
from rankshift.errors import InputError
from rankshift.files import file_hash


def of_folders(folder, cache=None, wanted=(), reader=None, **settings):
    dataset = Dataset(format="folders", path=".", **settings)
    return build_manifest("own", dataset, folder, cache, tags=wanted, tag_reader=reader)


def of_table(folder, *rows, **settings):
    write_rows(folder / "labels.csv", [row.split(",") for row in rows])
    return build_manifest(
        "own", Dataset(format="table", path="labels.csv", **settings), folder, None
    )


def patients(folder, *ids, **tags):
    for number, patient in enumerate(ids):
        write_patient(folder / "ab"[number % 2] / f"IM{number:03}", patient, **tags)
    return folder


def groups(folder, **settings):
    frame = of_folders(folder, group="PatientID", **settings).frame
    return frame.sort_values("path", key=lambda paths: paths.str[2:])["group"].tolist()


def test_a_patient_has_one_pseudonym_which_is_the_same_in_any_copy(tmp_path):
    first, second, third, nobody, anonymous = found = groups(
        patients(tmp_path / "here/data", "H-77", "h-77", "H-78", "", "Anonymous")
    )
    assert first == second != third and re.fullmatch(PSEUDONYM, first)
    assert nobody == anonymous == ""
    assert groups(shutil.copytree(tmp_path / "here/data", tmp_path / "there")) == found


def test_a_pseudonym_does_not_follow_from_the_id(tmp_path):
    assert groups(patients(tmp_path / "one", "H-77")) != groups(patients(tmp_path / "two", "H-77"))


def test_a_later_dataset_takes_over_pseudonyms_also_from_the_cache(tmp_path, monkeypatch):
    home, away = patients(tmp_path / "home", "7", "8"), patients(tmp_path / "away", "9", "7")
    alone = groups(home, cache=tmp_path / "cache")
    for _ in range(2):
        reader = TagReader(tmp_path / "cache")
        assert groups(home, reader=reader) == alone
        new, shared = groups(away, reader=reader)
        assert shared == alone[0] and new not in alone
        monkeypatch.setattr(tags, "_header", pytest.fail)  # The second time, no file is read.
    pool = pd.DataFrame({"dataset": ["home", "away"], "group": shared, "item": "a", "path": "a"})
    assert split_groups(pool).nunique() == 1


@pytest.mark.parametrize(
    ("away", "is_same"),
    [
        ({"IssuerOfPatientID": "south"}, False),
        ({"PatientBirthDate": "19900101"}, False),
        ({"PatientBirthDate": "19480301"}, True),
        ({"PatientBirthDate": ""}, True),
    ],
)
def test_two_hospitals_may_each_have_a_patient_7(tmp_path, away, is_same):
    reader = TagReader()
    home = groups(patients(tmp_path / "home", "7", IssuerOfPatientID="north"), reader=reader)
    assert (groups(patients(tmp_path / "away", "7", **away), reader=reader) == home) == is_same


def test_only_the_tags_asked_for_become_columns(tmp_path):
    patients(tmp_path, "7", Manufacturer="Acme", Modality="US")
    wanted = ["manufacturer", "ReferringPhysicianName", "PatientSex", "hospital"]
    (row,) = of_folders(tmp_path, wanted=wanted).frame.iloc[:, 7:].to_dict("records")
    assert re.fullmatch(PSEUDONYM, row.pop("ReferringPhysicianName"))
    assert row == {"manufacturer": "Acme"}
    with pytest.raises(InputError, match="none of its 1 DICOM files has a value for StudyID"):
        of_folders(tmp_path, group="StudyID")


@pytest.mark.parametrize(
    "name", ["H_4471209/IM1", "xH4471209.dcm", "QUENNEVILLE X/1", "ACC7731905"]
)
def test_a_file_named_after_its_patient_gets_an_alias(tmp_path, name):
    write_patient(tmp_path / "a" / name, "H-4471209")
    write_patient(tmp_path / "b/IM4471", "44")
    (tmp_path / "a/H-4471209.txt").touch()
    built = of_folders(tmp_path, group="PatientID")
    assert built.frame["path"].tolist() == [f"a/{name}", "b/IM4471"]
    assert re.fullmatch(rf"{PSEUDONYM}\.dcm b/IM4471", " ".join(built.frame["item"]))
    assert "4471209" not in " ".join(built.warnings)


def test_a_tables_own_column_wins_over_a_tag(tmp_path):
    patients(tmp_path, "7")
    assert of_table(tmp_path, "file,label,PatientID", "a/IM000,x,own", group="PatientID").frame[
        "group"
    ].tolist() == ["own"]
    by_tag = of_table(tmp_path, "file,label", "a/IM000,x", group="PatientID")
    assert by_tag.frame["group"].str.fullmatch(PSEUDONYM).all()
    draw(tmp_path / "a.png", 0.5, np.random.default_rng(0))
    with pytest.raises(InputError, match="no column 'PatientID', and lists no DICOM file"):
        of_table(tmp_path, "file,label", "a.png,x", group="PatientID")


def test_each_frame_is_an_item_and_a_file_stays_whole(tmp_path):
    write_patient(tmp_path / "data/a/cine", "7", frames=2)
    still = write_patient(tmp_path / "data/b/still", "8")
    built = of_folders(tmp_path / "data")
    assert built.frame[["item", "label", "group"]].to_numpy().tolist() == [
        ["a/cine#frame=0", "a", "a/cine"],
        ["a/cine#frame=1", "a", "a/cine"],
        ["b/still", "b", ""],
    ]
    assert built.frame["hash"].is_unique and built.frame["hash"][2] == file_hash(still)
    built.write(tmp_path / "own.parquet")
    assert read_manifest(tmp_path / "own.parquet", tmp_path).hash == built.hash
    assert of_folders(tmp_path / "data", media="clip").frame["item"].tolist() == [
        "a/cine",
        "b/still",
    ]


def test_a_row_may_name_its_frame_but_that_is_never_guessed(tmp_path):
    write_patient(tmp_path / "cine.dcm", "7", frames=3)
    rows = ("file,frame,label", "cine,0,x", "cine.dcm,2,y", "cine.dcm,3,y")
    built = of_table(tmp_path, *rows, frame="frame")
    assert built.frame["path"].tolist() == [f"cine.dcm#frame={n}" for n in (0, 2, 3)]
    (fault,) = built.faults.values()
    assert re.match(r"labels\.csv, row 4: .*cine\.dcm has no frame 3", fault)
    with pytest.raises(InputError, match="set `frame: frame`"):
        of_table(tmp_path, *rows)
    with pytest.raises(InputError, match="row 2: column 'frame' holds '-1'"):
        of_table(tmp_path, rows[0], "cine.dcm,-1,x", frame="frame")


def test_originals_beside_pictures_change_no_item_unless_asked_for(tmp_path):
    draw(tmp_path / "a/1.png", 0.5, np.random.default_rng(0))
    before = of_folders(tmp_path).hash, of_table(tmp_path, "file,label", "a/1,x").hash
    write_patient(tmp_path / "a/1.dcm", "7")
    built = of_folders(tmp_path)
    assert (built.hash, of_table(tmp_path, "file,label", "a/1,x").hash) == before
    assert any("set `dicom: true`" in warning for warning in built.warnings)
    assert of_folders(tmp_path, dicom=True).frame["item"].tolist() == ["a/1.dcm", "a/1.png"]
