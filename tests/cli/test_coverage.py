from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from support.browser import check_report
from support.generated_evidence import one

from rankshift.cli.main import main
from rankshift.report.figures import printing

ITEMS = """file,exam,label
1.jpg,x,top
2.jpg,x,side
3.jpg,x,blur
4.jpg,<y>,top
5.jpg,<y>,top
"""
SCORES = """file,top,side,base,blur
5.jpg,0.1,0.8,0.1,0
1.jpg,0.9,0.1,0,0
2.jpg,0.3,0.4,0.1,0.2
3.jpg,0,0,0.3,0.7
4.jpg,0.1,0,0,0.9
"""
STATIONS = ["--stations", "top,side,base", "--other", "blur"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(printing, "save", lambda *_: None)

    def invoke(*more, items=ITEMS, scores=SCORES):
        Path("items.csv").write_text(items)
        Path("net.csv").write_text(scores)
        arguments = ["net.csv", "--items", "items.csv", "--group", "exam", "--out", "out", *more]
        return CliRunner().invoke(main, ["coverage", *arguments])

    return invoke


def statuses():
    return " ".join(pd.read_csv("out/coverage.csv")["status"])


def test_stations_are_documented_unsure_or_missing(run):
    assert run(*STATIONS).exit_code == 0
    assert statuses() == "documented unsure unsure missing documented missing"
    assert one(pd.read_csv("out/coverage.csv"), group="<y>", station="side")["item"] == "5.jpg"
    assert list(pd.read_csv("out/examinations.csv")["missing_stations"].dropna()) == ["top, base"]
    misses = one(pd.read_csv("out/misses.csv"), model="net")
    counts = [misses[name] for name in ("missed", "unnoticed", "unsure", "present", "false_alarms")]
    assert counts == [3, 1, 1, 3, 1]


@pytest.mark.slow
def test_the_page_gives_the_unnoticed_misses(run, tmp_path):
    run(*STATIONS)
    assert "1 of these go unnoticed (33.3%" in check_report(tmp_path / "out" / "report.html")


def test_the_thresholds_are_settings(run):
    run(*STATIONS, "--sure", "0.4", "--possible", "0.35")
    assert statuses() == "documented documented missing missing documented missing"


def test_bare_labels_without_truth_give_coverage_but_no_rate(run):
    Path("protocol.yaml").write_text("classes: {top: [upper], side: [], base: []}\nignore: [blur]")
    items = "".join(line.rpartition(",")[0] + "\n" for line in ITEMS.splitlines())
    scores = ITEMS.replace("top", "upper")
    result = run("--stations", "protocol.yaml", items=items, scores=scores)
    assert "Without true labels" in result.stdout
    assert statuses() == "documented documented missing documented missing missing"
    assert pd.read_csv("out/misses.csv").empty


def test_an_unlabelled_image_counts_for_coverage_but_not_against_the_model(run):
    result = run(*STATIONS, items=ITEMS.replace("5.jpg,<y>,top", "5.jpg,<y>,"))
    assert "1 of 5 images have no true label" in result.stderr
    assert statuses().endswith("missing documented missing")
    assert one(pd.read_csv("out/misses.csv"), model="net")["unnoticed"] == 0


@pytest.mark.parametrize(
    ("arguments", "files", "cause"),
    [
        (STATIONS, {"items": ITEMS.replace("side", "sied")}, "row 3: unknown class 'sied'"),
        (STATIONS, {"scores": SCORES.replace("base", "Z9")}, "'Z9'"),
        (["--stations", "top,side,base,Z9", "--other", "blur"], {}, "unknown station 'Z9'"),
        ([], {}, "unknown class 'blur'"),
        (STATIONS, {"items": ITEMS + "6.jpg,x,top\n"}, "first missing: 6.jpg"),
        (STATIONS, {"items": ITEMS.replace("2.jpg,x", "2.jpg,")}, "row 3: column 'exam' is empty"),
        ([*STATIONS, "--sure", "nan"], {}, "--sure is nan"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(run, arguments, files, cause):
    result = run(*arguments, **files)
    assert result.exit_code == 2
    assert cause in result.stderr
    assert not Path("out").exists()


def test_it_runs_on_the_16_published_models(run, reference_data):
    folder = reference_data / "gastrohun/scenario-a"
    arguments = [folder / "predictions", "--items", folder / "truth.csv", "--group", "patient"]
    result = CliRunner().invoke(main, ["coverage", *map(str, arguments), "--out", "out"])
    assert "1 of 58 examinations have every station" in result.stdout
    misses = pd.read_csv("out/misses.csv", index_col="model")
    assert len(misses) == 16

    truth = pd.read_csv(folder / "truth.csv", index_col="filename", keep_default_na=False)
    present = set(zip(truth["patient"], truth["label"], strict=True))
    for model, unnoticed in misses["unnoticed"].items():
        scores = pd.read_csv(folder / f"predictions/{model}.csv", index_col="filename")
        top = scores[scores.max(axis=1) >= 0.5].sort_index(axis=1).idxmax(axis=1)
        seen = {(truth.at[item, "patient"], label) for item, label in top[top != "NA"].items()}
        assert unnoticed == len(seen - present)
