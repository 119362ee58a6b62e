"""From videos through the review page to the commands that `scan` prints."""

import shlex

import pandas as pd
import pytest
from support.browser import open_page
from support.scanned_videos import command, rows, scan, table, write_colour_model, write_scripted

from rankshift.analysis.decision_rule import DecisionRule, FindingsRule, ScoreRule
from rankshift.files import write_json

pytestmark = pytest.mark.slow

CLASSES = ("Normal", "ulcer", "blood")
# These flag the normal frames too, which no command would do by default.
RULES = {
    "threshold": DecisionRule(ScoreRule(("ulcer", "blood")), 1e-9, "home"),
    "findings": FindingsRule(CLASSES, (0.5, 0.001, 0.5), "home"),
}


@pytest.mark.parametrize("kind", ["classes", *RULES])
def test_compare_and_adapt_take_a_review_and_claim_nothing_of_misses(tmp_path, kind):
    write_colour_model(tmp_path / "final", of_findings=kind == "findings")
    if kind in RULES:
        write_json(tmp_path / "final/decision.json", RULES[kind].to_json())
    for number in range(4):
        write_scripted(tmp_path / f"{number}.mkv", "a" * number + "aa...babaa..ccaaa")
    scan(tmp_path, *sorted(tmp_path.glob("*.mkv")), "--event-gap", 1)
    events = len(table(tmp_path, "events"))
    keys = ("aar" * events)[:events]
    with open_page(tmp_path / "out/review.html") as page, page.expect_download() as download:
        for key in f"{keys}s":
            page.keyboard.press(key)
        download.value.save_as(tmp_path / "out/labels.csv")

    printed = table(tmp_path, "next_steps").set_index("kind")["command"].dropna().map(shlex.split)
    said = command(tmp_path, *printed["compare"][1:], "--no-figures", "--resamples", 20)
    scores = table(tmp_path, "scores", "out-compare").dropna(subset="value")
    assert dict(zip(scores["metric"], scores["value"], strict=True)) == {
        "event_precision": pytest.approx(keys.count("a") / events)
    }
    assert "Misses aren't among" in said

    said = command(tmp_path, *printed["adapt"][1:], "--no-figures")
    assert "what the model missed is not among them" in said
    reviewed = table(tmp_path, "reviewed", "out-adapt")
    assert reviewed["confirmed_called"].equals(reviewed["confirmed"])
    assert pd.read_csv(tmp_path / "out-adapt/gain.csv")["after"].isna().all()
    assert (
        len(table(tmp_path, "decisions", "out-adapt"))
        == table(tmp_path, "videos")["examined"].sum()
    )


def test_monitor_takes_a_scan_as_the_printed_command_gives_it(tmp_path):
    write_colour_model(tmp_path / "final")
    for folder in ("before", "since"):
        (tmp_path / folder).mkdir()
        for number in range(5):
            write_scripted(tmp_path / folder / f"{folder}{number}.mkv", "aab..c" + "a" * number)
        scan(tmp_path, folder, out=f"{folder}-scan")
    names = [video.name for video in tmp_path.glob("*/*.mkv")]
    dates = ["2025-01-10" if name.startswith("before") else "2025-02-10" for name in names]
    pd.DataFrame({"video": names, "date": dates}).to_csv(tmp_path / "dates.csv", index=False)
    printed = shlex.split(table(tmp_path, "next_steps", "since-scan")["command"].iloc[-1])
    printed[printed.index("EARLIER_SCAN")] = "before-scan"  # This model has stored no reference.
    command(tmp_path, *printed[1:], "--no-figures")
    assert rows(tmp_path, "periods", "items groups", "since-scan-monitor") == [(30, 5)]
