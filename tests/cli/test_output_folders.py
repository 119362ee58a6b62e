"""Every command with --out, against its inputs, a stranger's files and an earlier result."""

import shutil
import subprocess
import tarfile
from contextlib import chdir
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from PIL import Image
from support.unlabelled_sites import CLASSES, draw_site

from rankshift.cli.main import COMMANDS, main
from rankshift.output import RECORDS

STATIONS = ",".join(CLASSES)
TRAINED = """
datasets:
  images: {format: table, path: data/labels.csv, file: file, label: label, group: patient}
targets:
  south: {dataset: images, where: {hospital: south}}
models:
  one: {backbone: test_resnet, size: 16, trained: out/checkpoint.safetensors, classes: [a, b, c]}
"""
# The command, with TABLE for its input, and a file that it writes.
ON_FILES = {
    "compare": ("--target a TABLE predictions --resamples 20 --no-figures", "scores.csv"),
    "choose": ("predictions --items TABLE --no-figures", "choice.csv"),
    "adapt": ("predictions/m0.csv --answers TABLE --no-figures", "gain.csv"),
    "monitor": (
        "later.csv --reference predictions/m0.csv --items TABLE --date day --no-figures",
        "periods.csv",
    ),
    "audit": ("--split a TABLE --split b items.csv --group patient", "leaks.csv"),
    "raters": ("TABLE --rater label --rater second", "kappa.csv"),
    "coverage": (f"predictions --items TABLE --group patient --stations {STATIONS}", "misses.csv"),
}
IN_A_STUDY = {
    "analyze": ("--resamples 20 --no-figures", "scores.csv"),
    "finalize": ("one", "checkpoint.safetensors"),
    "predict": ("models:/tiny/1 data/south", "scores.csv"),
    "scan": ("models:/tiny/1 data/south", "frames.csv"),
    "augment": ("one", "sheet.png"),
}


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and RECORDS not in file.parts)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def table_of(command):
    return "dated.csv" if command == "monitor" else "items.csv"


def call(command, table=None, status=0, extra=""):
    table = table or table_of(command)
    arguments, written = (ON_FILES | IN_A_STUDY)[command]
    out = f"out/{written}" if command in ("predict", "augment") else "out"
    line = f"{command} {arguments.replace('TABLE', table)} {extra} --out {out}"
    before = contents(Path("out"))
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert status == 0 or contents(Path("out")) == before
    return result.output


@pytest.fixture
def files(tmp_path):
    site = draw_site(skills=(2, 1.5, 1), items=40, patients=8)
    site.truth["second"] = site.truth["label"].shift(fill_value="ulcer")
    site.write(tmp_path)
    site.write_later_month(tmp_path)
    with chdir(tmp_path):
        yield tmp_path


def test_these_are_all_the_commands_with_out():
    context = click.Context(main)
    with_out = {
        name
        for name in COMMANDS
        if any("--out" in flag.opts for flag in main.get_command(context, name).params)
    }
    assert with_out == {*ON_FILES, *IN_A_STUDY, "apply"}  # whose file has a test of its own


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", [*ON_FILES, *(pytest.param(name, marks=pytest.mark.slow) for name in IN_A_STUDY)]
)
def test_a_command_replaces_its_own_files_and_no_other(command, request):
    root = request.getfixturevalue("tiny").folder if command in IN_A_STUDY else None
    with chdir(root or request.getfixturevalue("files")):
        out = Path("out")
        result = out / (ON_FILES | IN_A_STUDY)[command][1]
        (out / "figures").mkdir(parents=True)
        strangers = {"notes.txt": b"mine", "figures/mine.png": b"mine too"}
        for name, content in strangers.items():
            (out / name).write_bytes(content)

        result.write_text("item,label\na,b\n")
        assert f"{result} was not written by this command" in call(command, status=2)
        result.unlink()
        if command in ON_FILES:
            shutil.copy(table_of(command), result)
            assert f"{result} is an input" in call(command, str(result), status=2)
            result.rename(out / "mine.csv")
            strangers["mine.csv"] = Path(table_of(command)).read_bytes()

        call(command, "out/mine.csv")
        first = contents(out)
        call(command, "out/mine.csv")
        assert contents(out).keys() == first.keys() > strangers.keys()
        assert strangers.items() <= contents(out).items()

        if command == "finalize":
            params = Path("params.yaml").read_text()
            Path("params.yaml").write_text(TRAINED)
            assert f"{result} is an input" in call(command, status=2)
            Path("params.yaml").write_text(params)
        result.write_bytes(result.read_bytes() + b"\n")
        assert f"{result} was edited" in call(command, status=2)


@pytest.mark.slow
def test_no_table_of_an_earlier_run_stays(files):
    call("compare", extra="--subgroup second --negative normal")
    assert {"subgroups.csv", "two_by_two.csv"} <= contents(files / "out").keys()
    call("compare")
    again = contents(files / "out")
    shutil.rmtree("out")
    call("compare")
    assert again == contents(files / "out")


def test_git_ignores_a_page_that_shows_frames(files):
    (files / "frames").mkdir()
    for number in range(40):
        Image.new("RGB", (4, 4)).save(f"frames/frame{number:04}.png")
    call("choose", extra="--ask 5 --images frames")
    subprocess.run(["git", "init", "--quiet"], check=True)
    seen = subprocess.check_output(["git", "status", "--short", "-uall", "out"], text=True)
    assert "out/choice.csv" in seen
    assert "out/label.html" not in seen


@pytest.mark.slow
def test_one_command_does_not_write_over_anothers_results(files):
    call("audit")
    assert "out/report.html is a result of `audit`" in call("raters", status=2)


def test_a_folder_of_predictions_gets_no_results(files):
    Path("predictions").rename("out")
    Path("predictions").symlink_to("out")
    assert "would be written into it" in call("compare", status=2)


@pytest.mark.slow
@pytest.mark.parametrize("command", [name for name in ON_FILES if name != "adapt"])
def test_a_folder_without_a_record_as_releases_wrote_it_is_taken_over(command, files):
    call(command)
    out, expected = files / "out", contents(files / "out")
    shutil.rmtree(out / RECORDS)
    (out / "tables").mkdir(exist_ok=True)
    (out / "tables/old.tex").write_text("with a correction")
    saved = [name for name in contents(out) if name.startswith(("figures/", "tables/"))]
    (out / ".saved.json").write_text(f'{{"format": 1, "files": {saved}}}'.replace("'", '"'))
    assert "are kept in" in call(command)
    assert contents(out) == expected
    (kept,) = (out / RECORDS).glob("earlier-*/tables/old.tex")
    assert kept.read_text() == "with a correction"


@pytest.mark.slow
@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_the_scores_that_a_release_stored_are_recognised(release, files):
    with tarfile.open(Path(__file__).parents[1] / f"stored/study-{release}.tar.xz") as archive:
        (files / "out").mkdir()
        (files / "out/scores.csv").write_bytes(archive.extractfile("reports/scores.csv").read())
    call("compare")


@pytest.mark.slow
def test_a_record_cannot_reach_outside_its_folder(files):
    call("audit")
    record = files / "out" / RECORDS / "audit.json"
    record.write_text('{"format": 1, "files": {"../items.csv": []}}')
    assert "audit.json is damaged" in call("audit", status=2)


@pytest.mark.slow
def test_a_failure_while_writing_leaves_the_earlier_results(files, monkeypatch):
    call("compare")

    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("rankshift.report.page.write_text", fail)
    assert "Free some space" in call("compare", status=1, extra="--metric mcc")


@pytest.mark.slow
def test_a_run_stops_before_it_deletes_what_someone_put_among_the_reports(tiny):
    Image.new("RGB", (4, 4)).save(tiny / "reports/mine.png")
    (tiny / "reports/.DS_Store").write_text("")
    with (tiny / "reports/scores.csv").open("a") as scores:
        scores.write("a note\n")
    said = tiny.dvc("repro", status=None).text
    assert "reports/mine.png was not written by rankshift" in said
    assert "reports/scores.csv was edited" in said
    assert ".DS_Store" not in said
    (tiny / "reports/mine.png").unlink()
    (tiny / "reports/scores.csv").unlink()
    tiny.rankshift("run")
