import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pydicom.uid import RLELossless
from support.dicoms import write_dicom
from support.scanned_videos import (
    CLASSES,
    command,
    rows,
    scan,
    scripted_frames,
    table,
    write_colour_model,
    write_scripted,
)
from support.videos import LOSSLESS, overwrite, stored_at, write_video

from rankshift.analysis.decision_rule import DecisionRule, FindingsRule, ScoreRule
from rankshift.analysis.event_rule import EventRule
from rankshift.files import write_json
from rankshift.output import RECORDS
from rankshift.pipeline.commands.scan import store
from rankshift.predictions.origin import read_origin
from rankshift.tools.coverage.reading import load_stations
from rankshift.training.inference.prediction import Classifier

pytestmark = pytest.mark.slow

EVENTS = "finding start end"
# Two lesions, a black stretch, a pause too short to be a freeze, and a freeze.
EXAM = "aabbbaaa....ccaa===ab" + "=" * 20 + "aacaa"


@pytest.fixture
def here(tmp_path):
    write_colour_model(tmp_path / "final")
    write_scripted(tmp_path / "exam.mkv", EXAM)
    return tmp_path


@pytest.fixture
def scored(monkeypatch):
    """The size of each batch that reaches the network. A None in it is a Ctrl-C to come."""
    batches, score = [], Classifier.frame_probabilities

    def counted(self, pixels):
        if batches[:1] == [None] and len(batches) > batches[1] + 1:
            raise KeyboardInterrupt
        batches.append(len(next(iter(pixels.values()))))
        return score(self, pixels)

    monkeypatch.setattr(Classifier, "frame_probabilities", counted)
    return batches


def files(folder):
    named = (path for path in folder.iterdir() if path.name not in (RECORDS, "next_steps.csv"))
    return {path.name: path.read_bytes().replace(folder.name.encode(), b"") for path in named}


def write_frames(folder, script, name="{}.png", numbers=None):
    folder.mkdir(parents=True)
    for number, frame in zip(numbers or range(len(script)), scripted_frames(script), strict=True):
        Image.fromarray(frame).save(folder / name.format(number))


def test_lesions_become_events_and_what_is_not_examined_has_no_scores(here):
    said = scan(here, "exam.mkv")
    frames = table(here, "frames")
    assert list(frames) == [
        "video",
        "frame",
        "seconds",
        "item",
        *CLASSES,
        "not_examined",
        "model_id",
    ]
    assert list(frames["seconds"]) == pytest.approx(np.arange(len(EXAM)) / 25)
    reasons = [""] * 8 + ["black"] * 4 + [""] * 9 + ["frozen"] * 20 + [""] * 5
    assert list(frames["not_examined"].fillna("")) == reasons
    assert list(frames[list(CLASSES)].isna().all(axis=1)) == list(map(bool, reasons))
    assert rows(here, "not_examined", "reason start end start_time") == [
        ("black", 8, 11, "0:00:00.32"),
        ("frozen", 21, 40, "0:00:00.84"),
    ]
    expected = [("ulcer", 2, 4), ("blood", 12, 13), ("ulcer", 20, 20), ("blood", 43, 43)]
    assert rows(here, "events", EVENTS) == expected
    for finding, start, end, peak, score in rows(here, "events", f"{EVENTS} peak score"):
        assert (peak, score) == (frames[finding][start : end + 1].idxmax(), frames[finding][peak])
    assert rows(here, "videos", "frames examined black frozen flagged") == [(46, 22, 4, 20, 7)]
    assert "Not examined: 24 of 46 frames (4 black and 20 frozen)" in said
    assert "The background is Normal." in said
    assert list(table(here, "next_steps")["kind"]) == ["review", "compare", "adapt", "monitor"]
    assert read_origin(here / "out/frames.csv").classes == list(CLASSES)
    assert "/review.html" in (here / "out/.gitignore").read_text()


def test_the_flags_override_the_models_rule_for_events(here):
    write_scripted(here / "exam.mkv", "bbabbaaaabaacc")
    write_json(here / "final/events.json", EventRule(("normal", "blood"), 1, 1, 2).to_json())
    scan(here, "exam.mkv")
    assert rows(here, "events", EVENTS) == [("ulcer", 0, 4)]
    scan(here, "exam.mkv", "--event-gap", 4, "--negative", "normal")
    assert rows(here, "events", EVENTS) == [("ulcer", 0, 9), ("blood", 12, 13)]
    assert "Only one frame in 3" in scan(here, "exam.mkv", "--every", 3, "--negative", "normal")
    assert list(table(here, "frames")["frame"]) == [0, 3, 6, 9, 12]
    assert rows(here, "events", EVENTS) == [("ulcer", 0, 3), ("ulcer", 9, 9), ("blood", 12, 12)]
    assert "Did you mean 'Normal'?" in scan(here, "exam.mkv", "--negative", "Norml", status=2)


def test_a_threshold_decides_in_place_of_the_top_class(here):
    write_scripted(here / "exam.mkv", "aab.caaa")
    scan(here, "exam.mkv")
    threshold = 0.999 * table(here, "frames")["ulcer"][5:].max()
    rule = DecisionRule(ScoreRule(("ulcer",)), threshold, "home")
    write_json(here / "final/decision.json", rule.to_json())
    scan(here, "exam.mkv")
    frames = table(here, "frames")
    called = frames["ulcer"] >= threshold
    assert called[5:].any()
    assert list(frames["decision"] == "positive") == list(called)
    assert frames.loc[3, ["positive_score", "decision"]].isna().all()
    events = rows(here, "events", EVENTS)
    assert {finding for finding, _, _ in events} == {"ulcer"}
    assert [n for _, start, end in events for n in range(start, end + 1)] == [*called.index[called]]


def test_several_findings_have_their_own_thresholds_and_may_overlap(here):
    write_colour_model(here / "final", ("bubbles", "ulcer", "blood"), of_findings=True)
    yellow = [frame + np.uint8([0, 60, 0]) for frame in scripted_frames("aa")]
    write_video(
        here / "exam.mkv", [*scripted_frames("a."), *yellow, *scripted_frames("b")], **LOSSLESS
    )
    scan(here, "exam.mkv")
    assert rows(here, "events", EVENTS) == [("bubbles", 0, 0), ("bubbles", 2, 3), ("ulcer", 2, 4)]
    decisions = ["bubbles", "", "bubbles | ulcer", "bubbles | ulcer", "ulcer"]
    assert list(table(here, "frames")["decision"].fillna("")) == decisions
    rule = FindingsRule(("bubbles", "ulcer", "blood"), (1.0, 0.5, 0.0), "home")
    write_json(here / "final/decision.json", rule.to_json())
    scan(here, "exam.mkv")
    assert rows(here, "events", EVENTS) == [("blood", 0, 0), ("blood", 2, 4), ("ulcer", 2, 4)]


def test_a_damaged_stretch_is_not_examined_and_shifts_no_event(here):
    script = "a" * 20 + "bb" + "a" * 8
    video = write_scripted(here / "exam.mov", script, codec="png", pixels="rgb24")
    overwrite(video, stored_at(video)[5][0], stored_at(video)[9][1])
    assert "5 undecodable" in scan(here, "exam.mov")
    assert rows(here, "not_examined", "reason start end") == [("undecodable", 5, 9)]
    assert rows(here, "events", EVENTS) == [("ulcer", 20, 21)]


def test_a_variable_rate_gives_events_their_true_times(here):
    write_scripted(here / "exam.mkv", "aaba", milliseconds=[0, 40, 3_723_400, 3_723_500])
    scan(here, "exam.mkv")
    assert rows(here, "events", "peak peak_time") == [(2, "1:02:03.40")]


def test_a_slow_drift_is_not_frozen_and_dark_frames_can_be_kept(here):
    (first,) = scripted_frames("a")
    write_video(here / "drift.mkv", [first - number for number in range(0, 10)] * 3, **LOSSLESS)
    scan(here, "drift.mkv", "exam.mkv", "--keep-black", "--frozen-after", 0.2)
    assert rows(here, "videos", "black frozen") == [(0, 0), (0, 20)]


def test_bad_files_are_named_at_the_end_and_the_others_are_scanned(here):
    (here / "bad.mp4").write_bytes(b"no video")
    said = scan(here, "bad.mp4", "absent.mp4", "exam.mkv", status=2)
    assert said.index("4 events in exam.mkv") < said.index("error: bad.mp4 can't be read")
    assert "error: absent.mp4 does not exist" in said
    videos = table(here, "videos").set_index("video")
    assert videos["error"].notna().to_dict() == {
        "exam.mkv": False,
        "absent.mp4": True,
        "bad.mp4": True,
    }
    before = files(here / "out")
    scan(here, "bad.mp4", status=2)
    assert files(here / "out") == before


def test_folders_of_frames_keep_their_numbers_and_videos_get_names_of_their_own(here):
    write_frames(here / "all/one", "abbaa", "cam2_{}_x.png", [5, 10, 15, 20, 100])
    (here / "all/one/cam2_20_x.png").write_bytes(b"cut off")
    for folder in ("all", "other"):
        (here / folder).mkdir(exist_ok=True)
        write_scripted(here / folder / "v.mkv", "ac")
    scan(here, "all", "other/v.mkv", "all/v.mkv", "--fps", 5)
    assert rows(here, "events", f"video {EVENTS}") == [
        ("all/v.mkv", "blood", 1, 1),
        ("one", "ulcer", 10, 15),
        ("other/v.mkv", "blood", 1, 1),
    ]
    assert rows(here, "frames", "frame seconds item")[2:4] == [
        (5, 0, "one/cam2_5_x.png"),
        (10, 1, "one/cam2_10_x.png"),
    ]
    assert rows(here, "not_examined", "video reason start") == [("one", "undecodable", 20)]


def test_a_cine_is_scanned_by_its_own_times_whatever_its_name(here):
    pixels = scripted_frames("abb.c")
    write_dicom(here / "archive/IM0001", pixels, RLELossless, frames=5, FrameTime=500)
    scan(here, "archive")
    assert rows(here, "events", f"video {EVENTS}") == [
        ("IM0001", "ulcer", 1, 2),
        ("IM0001", "blood", 4, 4),
    ]
    assert rows(here, "frames", "seconds item")[4] == (2, "IM0001#frame=4")


@pytest.mark.parametrize(
    ("names", "fault"),
    [(["a_1", "b_2"], "not numbered alike"), (["f1", "f01", "f2"], "are both frame 1")],
)
def test_frames_whose_order_is_unclear_are_refused(here, names, fault):
    write_frames(here / "frames", "a" * len(names), numbers=names)
    assert fault in scan(here, "frames", status=2)


@pytest.mark.parametrize("batches", [1, 3, 4])
def test_a_resumed_scan_gives_the_files_of_an_unbroken_one(here, scored, batches, monkeypatch):
    scan(here, "exam.mkv", out="unbroken")
    whole = sum(scored)
    monkeypatch.setattr(store, "BLOCK", 7)
    scored[:] = [None, batches]
    scan(here, "exam.mkv", out="resumed", status=130)
    assert not (here / "resumed/frames.csv").exists()
    first, scored[:] = sum(scored[2:]), []
    (kept,) = (here / "resumed" / RECORDS).rglob("*.bin")
    kept.write_bytes(kept.read_bytes() + bytes(60))  # as after a power cut
    assert f"going on at frame {8 * batches}" in scan(here, "exam.mkv", out="resumed")
    assert first + sum(scored) == whole
    assert files(here / "resumed") == files(here / "unbroken")


@pytest.mark.parametrize("change", ["model", "video", "--every"])
def test_scores_are_kept_until_what_made_them_changes(here, scored, change):
    scan(here, "exam.mkv")
    scored.clear()
    assert "already scored" in scan(here, "exam.mkv", "--event-gap", 30)
    assert not scored
    if change == "model":
        write_colour_model(here / "final", sharpness=3)
    if change == "video":
        write_scripted(here / "exam.mkv", EXAM.replace("c", "b"))
    words = ["exam.mkv", "--every", 2 if change == "--every" else 1]
    shutil.move(here / "out", here / "resumed")
    assert f"starting again, with another {change}" in scan(here, *words, out="resumed")
    scan(here, *words, out="unbroken")
    assert files(here / "resumed") == files(here / "unbroken")


def test_coverage_reads_a_scan_and_counts_no_black_frame_as_a_station(tmp_path):
    stations = load_stations("stomach22", ()).classes
    write_colour_model(tmp_path / "final", stations, sharpness=300)
    letters = "".join(chr(ord("a") + number) for number in range(22))
    for name, script in {"whole": letters, "part": f"..{letters[2:]}", "dark": "..."}.items():
        write_scripted(tmp_path / f"{name}.mkv", script, classes=22)
    scan(tmp_path, "whole.mkv", "part.mkv", "dark.mkv")
    printed = shlex.split(table(tmp_path, "next_steps")["command"][0])[1:]
    with_items = ["coverage", "out/frames.csv", "--items", "out/frames.csv", "--group", "video"]
    for words in (printed[:-2], ["coverage", "out"], with_items):
        said = command(tmp_path, *words, "--no-figures", "--out", "coverage")
        assert "5 of 47 frames were not examined" in said
        found = table(tmp_path, "examinations", "coverage")
        assert list(found["images"]) == [22, 20, 0]
        assert list(found["missing_stations"].fillna("")) == ["", "G1, A1", ", ".join(stations)]


def test_predict_marks_black_images_and_sends_videos_to_scan(here):
    write_frames(here / "frames", "a.b")
    predict = ("predict", "final", "--trust-code", "--out", "scores.csv")
    assert "1 of 3 images are black (first: frames/1.png)" in command(here, *predict, "frames")
    assert list(pd.read_csv(here / "scores.csv")["warning"].fillna("")) == ["", "black image", ""]
    assert "rankshift scan final exam.mkv --out" in command(here, *predict, "exam.mkv", status=2)
