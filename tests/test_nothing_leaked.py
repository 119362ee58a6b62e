"""What is shared holds no frame and no path of this machine."""

import re
import shutil

import pytest
from click.testing import CliRunner
from support.alterations import texture
from support.leak_splits import saved
from support.unlabelled_sites import CLASSES, draw_site

from rankshift.cli.main import main
from rankshift.files import shorten_paths
from rankshift.report.figures import printing

PRIVATE = "dr who's files"
IS_PRIVATE = re.compile(rb"dr who")  # however the rest is escaped
HAS_FRAME = re.compile(rb"data:image/\w+;base64|<image|/Subtype */Image|\xff\xd8\xff\xe0..JFIF")


def holding(pattern, folder):
    files = [file for file in folder.rglob("*") if file.is_file()]
    return [str(file.relative_to(folder)) for file in files if pattern.search(file.read_bytes())]


def test_a_path_keeps_its_last_folder_and_other_text_stays(tmp_path, monkeypatch):
    (site := tmp_path / PRIVATE / "site a").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(site.parent))
    text = f"{site}/a.csv, row 3 ('{site.parent}/b.csv') and/or hf:{site}/net"
    assert shorten_paths(text) == "…/site a/a.csv, row 3 ('…/b.csv') and/or hf:…/site a/net"
    for text in (
        f"models:{tmp_path}/1",
        "1 / 2",
        "/not here/a.png",
        "/",
        "a // b",
        "/" + "x" * 999,
    ):
        assert shorten_paths(text) == text


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """With flaws, since caveats name their files."""
    folder = tmp_path_factory.mktemp("paths") / PRIVATE / "trial" / "site"
    site = draw_site(skills=(2, 1), items=40, patients=8)
    site.truth = site.truth.assign(second=site.truth["label"].iloc[::-1].to_numpy(), spare="x")
    site.write(folder)
    site.write_later_month(folder)
    site.truth.head(12)[["item", "label"]].to_csv(folder / "answers.csv", index=False)
    site.truth.assign(label=["", *site.truth["label"][1:]]).to_csv(
        folder / "truth.csv", index=False
    )
    shutil.copy(folder / "predictions/m0.csv", folder / "predictions/copy.csv")
    (folder / "predictions/notes.md").write_text("Not a table.")
    for name in ("a/x.png", "b/y.png"):
        saved(texture(0), folder / name)
    (folder / "b/damaged.png").write_text("no image")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "compare --target a @truth.csv @predictions --label-column label --resamples 20",
        "choose @predictions --items @items.csv --group patient --ask 5",
        "raters @items.csv --rater label --rater second --predictions @predictions/m0.csv",
        f"coverage @predictions/m0.csv --items @items.csv --group patient --stations {','.join(CLASSES)}",  # noqa: E501
        "monitor @later.csv --reference @predictions/m0.csv --items @dated.csv --date day",
        "audit --split a @a --split b @b",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_file_command_given_absolute_paths_writes_none(inputs, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(printing, "save", lambda *_: None)  # the SVG has the same text
    words = [str(inputs / word[1:]) if word[0] == "@" else word for word in command.split()]
    (out := tmp_path / PRIVATE / "trial" / "out").parent.mkdir(parents=True)
    result = CliRunner().invoke(main, [*words, "--out", str(out)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert (out / "report.html").exists()
    found = {name for name in holding(IS_PRIVATE, out) if not name.startswith(".cache/")}
    assert found <= {"next_steps.csv"}  # whose commands must run


@pytest.mark.slow
def test_a_study_shows_frames_only_in_its_own_report_and_its_paths_nowhere(tiny_new, tmp_path):
    import timm
    from safetensors.torch import save_file

    study = tiny_new.copy(tmp_path / PRIVATE / "trial" / "study")
    shutil.copy(study / "data/north/00.bmp", study / "data/south/00.bmp")  # for the audit to show
    weights = study / "data/start.safetensors"
    save_file(timm.create_model("test_resnet").state_dict(), weights)
    with study.editing() as params:
        params["analysis"] = {"resamples": 20}
        params["datasets"]["images"]["path"] = str(study / "data/labels.csv")
        params["datasets"]["new"] = {"format": "folders", "path": str(study / "data/south")}
        params["targets"]["new"] = {"dataset": "new", "unlabelled": True, "ask": 4}
        params["targets"]["new"]["answers"] = str(study / "answers.csv")
        params["models"]["two"] |= {"pretrained": True, "weights": str(weights)}
    study.rankshift("run")
    study.rankshift("finalize", "two", "--out", str(study / "final"))

    assert "report.html" in holding(HAS_FRAME, study / "reports")
    assert holding(HAS_FRAME, study / "mlruns") == []
    pages = [page.read_text() for page in study.folder.glob("mlruns/**/report.html")]
    assert any("The frames are only in the study" in page for page in pages)
    study.commit()
    committed = study.git("ls-files").text.splitlines()
    assert "params.yaml" in committed
    assert not set(committed) & set(holding(HAS_FRAME, study.folder))
    for folder in ("reports", "final", "mlruns"):
        assert holding(IS_PRIVATE, study / folder) == []
