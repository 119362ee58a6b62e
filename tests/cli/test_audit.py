import contextlib
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from support.alterations import texture
from support.leak_splits import pairs_of, saved

from rankshift.cli.main import main
from rankshift.files import file_hash, read_json

VIDEO = ("--group-pattern", "^([0-9a-f]{16})_")
PATIENT = ("--group", "patient")
CV2024_PARTS = ("training", "validation")


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def expected(reference_data):
    return read_json(reference_data / "expected.json")["leaks"]


def run(*paths, options=()):
    splits = [part for pair in zip("abc", paths, strict=False) for part in ("--split", *pair)]
    arguments = ["audit", *map(str, splits), *options, "--out", "out"]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def leaks(*paths, options=()):
    result = run(*paths, options=options)
    assert result.exit_code == 0, result.output
    return pd.read_csv("out/leaks.csv", dtype={"item_a": str, "item_b": str})


def draw(**files):
    for name, seed in files.items():
        saved(texture(seed), Path(name.replace("__", "/") + ".png"))


def table(name, *lines):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    Path(name).write_text("\n".join(lines) + "\n")
    return name


@pytest.mark.slow
def test_every_split_is_checked_against_each_earlier_one():
    draw(a__x=0, b__y=0, c__z=0)
    rows = leaks("a", "b", "c")
    assert (rows["split_a"] + rows["split_b"]).tolist() == ["ab", "ac", "bc"]


def test_fail_on_leak_fails_only_on_a_leak_and_still_writes_the_results():
    draw(a__x=0, b__x=1, c__z=0)
    assert run("a", "b", options=["--fail-on-leak"]).exit_code == 0
    assert run("a", "c", options=["--fail-on-leak"]).exit_code == 1
    assert "z.png" in Path("out/leaks.csv").read_text()
    assert "data:image/jpeg" in Path("out/report.html").read_text()


def test_pictures_can_be_kept_out_of_the_report():
    draw(a__x=0, b__y=0)
    assert len(leaks("a", "b", options=["--no-pictures"])) == 1
    assert "data:image/jpeg" not in Path("out/report.html").read_text()


def test_class_folders_are_labels_and_known_spellings_agree():
    draw(a__images__Angiectasia__p=0, a__images__Ulcer__q=1)
    draw(b__test__Angioectasia__x=0, b__test__Angioectasia__y=1)
    conflicts = pairs_of(leaks("a", "b"), "label_conflict")
    assert conflicts == [["images/Ulcer/q.png", "test/Angioectasia/y.png"]]


@pytest.mark.parametrize(
    ("file", "listing", "item", "options"),
    [
        ("set__x", "set/t.csv", "x.png", ()),
        ("set__train__cat__x", "set/train/t.csv", "train\\cat\\x.png", ()),
        ("set__labelled_images__cat__x", "set/splits/t.csv", "x.png", ()),
        ("set__e\u0301", "set/t.csv", "\u00e9.png", ()),
        ("set__t__cat__x", "set/t.csv", "x.png", ()),
        ("far__cat__x", "set/t.csv", "x.png", ("--images", "a", "far")),
        ("far__x", "set/t.csv", "old disk\\x.png", ("--images", "a", "far")),
    ],
)
def test_a_tables_files_are_found_where_datasets_keep_them(file, listing, item, options):
    draw(**{file: 0}, b__y=0)
    rows = leaks(table(listing, "file,label", f"{item},cat"), "b", options=options)
    assert pairs_of(rows, "identical") == [[item, "y.png"]]


def test_a_name_that_fits_two_different_files_gets_neither():
    draw(images__cat__x=0, images__dog__x=1, b__x=0)
    rows = leaks(table("t.csv", "file,label", "x.png,cat"), "b")
    assert rows[["kind", "status"]].to_numpy().tolist() == [["same_name", "suspected"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "kinds"),
    [
        ("oslo", "oslo", ["group", "adjacent"]),
        ("oslo", "bogota", []),
        ("train", "test", ["group", "adjacent"]),
    ],
)
def test_a_dataset_column_keeps_patients_apart_unless_it_names_splits(first, second, kinds):
    a = table("a.csv", "file,patient,dataset", f"f_10.png,7,{first}")
    b = table("b.csv", "file,patient,dataset", f"f_13.png,7,{second}")
    assert leaks(a, b, options=["--group", "patient", "--distance", "3"])["kind"].tolist() == kinds


@pytest.mark.slow
@pytest.mark.parametrize("groups", [PATIENT, ("--group-pattern", r"^p(\d)")])
def test_two_hospitals_may_each_have_a_patient_1(groups):
    header = "file,patient,hospital"
    a = table("a.csv", header, "p1_10.png,1,north", "p2_20.png,2,north", "x.png,,north")
    b = table("b.csv", header, "p1_11.png,1,south", "p2_40.png,2,north", "y.png,,north")
    output = run(a, b, options=groups).output
    assert "2 shared groups" in output
    for text in (output, Path("out/report.html").read_text()):
        assert "--group-within COLUMN" in text
        assert "group_within" not in text

    options = [*groups, "--group-within", "hospital"]
    assert leaks(a, b, options=options)[["kind", "item_b"]].to_numpy().tolist() == [
        ["group", "north/2"]
    ]
    assert "--group-within" not in run(a, b, options=options).output


@pytest.mark.parametrize("within", [[], ["--group-within", "site"]])
@pytest.mark.parametrize("gap", ["unknown", "N/A", "-1"])
def test_a_placeholder_is_no_shared_patient(gap, within):
    a = table("a.csv", "file,patient,site", f"a1.png,{gap},x", "a5.png,7,x")
    b = table("b.csv", "file,patient,site", f"b2.png,{gap},x", "b9.png,8,x")
    result = run(a, b, options=[*PATIENT, *within, "--fail-on-leak"])
    assert result.exit_code == 0
    assert f"{gap}', which names nobody" in " ".join(result.output.split())


@pytest.mark.slow
def test_missing_names_other_text_that_is_no_patient():
    a = table("a.csv", "file,patient", "a1.png,anonymous", "a5.png,7")
    b = table("b.csv", "file,patient", "b3.png,anonymous", "b9.png,7")
    assert leaks(a, b, options=PATIENT)["item_b"].tolist() == ["7", "anonymous"]
    assert leaks(a, b, options=[*PATIENT, "--missing", "Anonymous"])["item_b"].tolist() == ["7"]


@pytest.mark.parametrize("listing", ["set/t.csv", "set/splits/t.csv"])
def test_a_table_without_any_of_its_images_is_told_once_where_they_are(listing):
    draw(set__scans__cat__x=0, set__scans__dog__y=1, b__z=0)
    folder = Path("set/scans").absolute()
    output = run(table(listing, "file", "x.png", "y.png"), "b").output
    assert output.count("image file") == 1
    assert f"--images a {folder}\n" in output
    assert "no image file" in Path("out/report.html").read_text()
    assert f"--images a {folder}\n" in run(listing, "b", options=["--images", "a", "b"]).output
    assert len(leaks(listing, "b", options=["--images", "a", str(folder)])) == 1


def test_images_that_are_nowhere_near_are_asked_for():
    draw(b__z=0)
    assert "add --images a FOLDER" in run(table("set/t/t.csv", "file", "x.png"), "b").output


@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        (["a"], [], "only one is given"),
        (["a", "nowhere"], [], "nowhere does not exist"),
        (["a", "empty"], [], "empty holds no image"),
        (["a"], ["--split", "a", "a"], "names 'a' 2 times"),
        (["a", "t.csv"], ["--group", "patiant"], "Did you mean 'patient'?"),
        (["a", "a"], ["--group", "patient"], "folders have no columns"),
        (["a", "t.csv"], ["--group", "patient", *VIDEO], "exclude each other"),
        (["a", "t.csv"], VIDEO, "matches no file name"),
        (["a", "t.csv"], ["--group-pattern", "("], "no regular expression"),
        (["t.csv", "t.csv"], ["--group-within", "site"], "Add --group or --group-pattern"),
        (["a", "t.csv"], [*PATIENT, "--group-within", "site"], "the folder a has no columns"),
        (["t.csv", "t.csv"], [*PATIENT, "--group-within", "sit"], "Did you mean 'site'?"),
        (["t.csv", "t.csv"], [*PATIENT, "--group-within", "site"], "a group (first: row 2)"),
        (["a", "t.csv"], ["--images", "z", "a"], "no table is named 'z'"),
        (["a", "t.csv"], ["--images", "b", "empty"], "holds none of the files"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(paths, options, message):
    draw(a__x=0)
    Path("empty").mkdir()
    table("t.csv", "file,patient,site", "y.png,1,")
    result = run(*paths, options=options)
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert not Path("out").exists()


@pytest.mark.slow
def test_the_audit_imports_neither_torch_mlflow_nor_dvc():
    draw(a__x=0)
    command = "-X importtime -m rankshift audit --split a a --split b a --out out"
    result = subprocess.run([sys.executable, *command.split()], capture_output=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.decode().splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "mlflow", "dvc"}


def test_kvasirs_official_folds_share_seven_videos(reference_data, expected):
    folds = sorted((reference_data / "kvasir-capsule-labels/official_splits").glob("*.csv"))
    rows, known = leaks(*folds, options=VIDEO), expected["kvasir_official_folds"]
    videos = rows.query("kind == 'group'")
    assert videos["item_b"].tolist() == known["videos_in_both"]
    assert videos[["rows_a", "rows_b"]].sum().tolist() == known["rows_of_those_videos"]
    conflicts = rows.query("kind == 'label_conflict' and split_a == split_b")["split_b"]
    assert [(conflicts == fold).sum() for fold in "ab"] == known["files_with_two_labels"]


@pytest.fixture(scope="module")
def cv2024_leaks(reference_data, tmp_path_factory):
    """leaks.csv for Kvasir's folds (a) and CV2024's training (b) and validation (c) tables."""
    folds = (reference_data / "kvasir-capsule-labels/official_splits").glob("*.csv")
    parts = [reference_data / f"cv2024-challenge/{part}_data.xlsx" for part in CV2024_PARTS]
    with contextlib.chdir(tmp_path_factory.mktemp("cv2024")):
        pd.concat(map(pd.read_csv, folds)).to_csv("folds.csv", index=False)
        return leaks("folds.csv", *parts, options=VIDEO)


def test_cv2024_validates_on_neighbours_of_its_training_frames(cv2024_leaks, expected):
    rows = cv2024_leaks.query("split_a == 'b' and split_b == 'c'")
    assert expected["cv2024_training_vs_validation"] == {
        "kvasir_videos_in_both": len(pairs_of(rows, "group")),
        "validation_kvasir_rows": rows["rows_b"].sum(),
        "of_those_with_a_training_frame_at_distance_1": len(pairs_of(rows, "adjacent")),
    }


def test_cv2024_names_frames_of_kvasirs_folds(cv2024_leaks, expected):
    rows = cv2024_leaks.query("kind == 'same_name' and split_a == 'a'")
    counts = dict(zip(CV2024_PARTS, rows["split_b"].value_counts(sort=False), strict=True))
    assert counts == expected["cv2024_rows_named_in_kvasir_folds"]


def test_the_frames_that_the_two_samples_share_are_found(reference_data):
    kvasir, cv2024 = reference_data / "kvasir-capsule-sample", reference_data / "cv2024-sample"
    names = {path.name for path in kvasir.rglob("*.jpg")}
    shared = {path for path in cv2024.rglob("*.jpg") if path.name in names}
    rows = leaks(kvasir, cv2024).query("split_a == 'a' and split_b == 'b'")
    identical = pairs_of(rows, "identical")
    assert shared
    assert {cv2024 / item for _, item in identical} == shared
    assert all(file_hash(kvasir / a) == file_hash(cv2024 / b) for a, b in identical)
    assert not rows["item_b"].str.contains("SEE-AI").any()
