"""`compare` takes a scan as it is: with its thresholds, its background and its rule for events."""

import shutil

import pandas as pd
import pytest
from support.generated_evidence import one
from support.scanned_videos import CLASSES, rows, scan, table, write_colour_model, write_scripted

import rankshift
from rankshift.analysis.decision_rule import DecisionRule, FindingsRule, ScoreRule
from rankshift.errors import InputError
from rankshift.files import write_json
from rankshift.inputs.videos.gathering import gather_videos
from rankshift.inputs.videos.settings import VideoSettings

pytestmark = pytest.mark.slow

SCRIPTS = {
    "one": "aabbbbaabbaaa...ccccaaaaabaaaaaa",
    "two": "acccccaaaaaaaabb..bbbaaaaa..",
    "dark": "...",
}
TRUTH = pd.DataFrame(
    [
        ("one", 2, 5, "ulcer"),
        ("one", 16, 19, "blood"),
        ("two", 8, 9, "ulcer"),
        ("dark", 1, 1, "ulcer"),
    ],
    columns=["video", "start", "end", "label"],
)
# None of these calls what the top class or 0.5 would.
RULES = {
    "threshold": DecisionRule(ScoreRule(("ulcer",)), 1e-9, "home"),
    "findings": FindingsRule(CLASSES, (0.5, 1e-9, 1.0), "home"),
}


def scanned(folder, kind, *flags):
    write_colour_model(folder / "final", of_findings=kind == "findings")
    if kind in RULES:
        write_json(folder / "final/decision.json", RULES[kind].to_json())
    videos = [write_scripted(folder / f"{name}.mkv", script) for name, script in SCRIPTS.items()]
    scan(folder, *videos, *flags)
    return sorted(
        (v.removesuffix(".mkv"), *e) for v, *e in rows(folder, "events", "video finding start end")
    )


def compared(predictions, truth=TRUTH, **options):
    return rankshift.compare({"site": (truth, predictions)}, resamples=20, **options)


def alarms(results):
    own = results.timelines.query("outcome in ('hit', 'false_alarm')")
    return sorted(own[["video", "label", "start", "end"]].itertuples(index=False, name=None))


@pytest.mark.parametrize("kind", ["classes", *RULES])
def test_the_events_of_compare_are_those_of_the_scan(tmp_path, kind):
    flags = "--event-gap", 2, "--smoothing", 3, "--min-duration", 3
    events = scanned(tmp_path, kind, *flags)
    results = compared(tmp_path / "out")
    assert alarms(results) == events != []
    assert "formed as in its scan: event_gap=" in "\n".join(results.warnings)
    assert one(results.videos, video="dark")["events"] == 1

    # A flag wins, also at its default value.
    plain = {"event_gap": 0, "smoothing": 1, "min_duration": 1}
    results = compared(tmp_path / "out/frames.csv", threshold=0.5, negative="Normal", **plain)
    assert ("one", "ulcer", 25, 25) in alarms(results)


@pytest.mark.parametrize("kind", RULES)
def test_a_copy_of_the_frames_keeps_its_decisions(tmp_path, kind):
    events = scanned(tmp_path, kind, "--every", 3)
    results = compared(shutil.copy(tmp_path / "out/frames.csv", tmp_path / "copy.csv"))
    assert alarms(results) == events != []
    assert "how its scan formed events is unknown" in "\n".join(results.warnings)


def test_scores_by_frames_take_the_scans_thresholds_too(tmp_path):
    scanned(tmp_path, "findings")
    results = compared(tmp_path / "out", TRUTH[:-1], only_predicted=True)
    assert dict(results.thresholds.set_index("finding")["threshold"]) == {"ulcer": 1e-9, "blood": 1}


def test_one_models_scans_of_two_sites_are_one_model_and_must_be_decided_alike(tmp_path):
    scanned(tmp_path, "classes")
    targets = {"a": (TRUTH, tmp_path / "out"), "b": (TRUTH[:2], tmp_path / "other")}
    scan(tmp_path, "one.mkv", out="other")
    evidence = gather_videos(targets, VideoSettings()).evidence
    assert [model.name for model in evidence.models] == ["out"]
    for flag, message in (("--smoothing", "different rules"), ("--event-gap", "Give one")):
        scan(tmp_path, "one.mkv", flag, 3, out="other")
        with pytest.raises(InputError, match=message):
            rankshift.compare(targets)


def test_a_scans_events_stand_for_its_frames_unless_they_were_changed(tmp_path):
    events = scanned(tmp_path, "classes")
    # In this truth a frame may have several findings, and the model still calls its top class.
    results = compared(tmp_path / "out/events.csv", findings=True, negative="Normal")
    assert alarms(results) == events
    flagged, examined = table(tmp_path, "videos")[["flagged", "examined"]].sum()
    assert one(results.event_totals)["flagged_share"] == pytest.approx(flagged / examined)
    table(tmp_path, "events")[1:].to_csv(tmp_path / "out/events.csv", index=False)
    with pytest.raises(InputError, match=r"Give the scan's folder or its frames\.csv"):
        compared(tmp_path / "out/events.csv")
