"""Every form of truth and predictions gives the same events, and bad input names its place."""

import json
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from support.generated_evidence import one, pick
from support.plain_events import CLASSES, as_segments, made_up_scores, made_up_truth, top_class

import rankshift
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.events import facts
from rankshift.analysis.tasks.events.building import build_views
from rankshift.config.analysis import Options
from rankshift.errors import InputError
from rankshift.inputs.videos.gathering import gather_videos
from rankshift.inputs.videos.settings import VideoSettings

TRUTH = made_up_truth(np.random.default_rng(0), 3, 60)
SCORES = made_up_scores(np.random.default_rng(1), TRUTH)
CALLS = top_class(SCORES).rename(columns={"prediction": "label"})


def counts(truth, predictions, **given):
    """Found, missed and false alarms: by model, of each finding in each video."""
    settings = VideoSettings(
        **{"frame_column": "frame", "group": "video", "negative": "Normal"} | given
    )
    predictions = {"m": predictions} if isinstance(predictions, pd.DataFrame) else predictions
    evidence = gather_videos({"site": (truth, predictions)}, settings).evidence
    (view,) = build_views(TableBuilder(), evidence, [], settings.part(Options))
    assert view.classes == ("Polyp", "Ulcer")
    return {m: view.ranked_cells(m)[0].counts.stacked()[:3].tolist() for m in view.predictions}


def per_video(table, folder, name="{}.csv", **how):
    folder.mkdir(parents=True)
    for video, own in table.groupby("video"):
        own.drop(columns="video").to_csv(folder / name.format(video), index=False, **how)
    return folder


def nested(table, path):
    events = defaultdict(list)
    for video, start, end, label in as_segments(table).itertuples(index=False):
        events[video].append({"start": start, "end": end, "label": [label] * (label != "Normal")})
    path.write_text(
        json.dumps({"videos": [{"video_id": v, "events": e} for v, e in events.items()]})
    )
    return path


def named(table):
    return table.assign(item=table["video"] + "_" + table["frame"].astype(str) + ".jpg")


def marks(table):
    return table.drop(columns="label").assign(**{c: 1 * (table["label"] == c) for c in CLASSES[1:]})


def in_seconds(table):
    segments = as_segments(table)
    seconds = {"start_s": segments.pop("start") / 25, "end_s": (segments.pop("end") + 1) / 25}
    return segments.assign(**seconds)


FORMS = {
    "segments": lambda p: (as_segments(TRUTH), as_segments(CALLS, without=["Normal"]), {}),
    "JSON": lambda p: (nested(TRUTH, p / "truth.json"), nested(CALLS, p / "m.json"), {}),
    "seconds": lambda p: (in_seconds(TRUTH), SCORES, {"frame_rate": 25}),
    "a file per video": lambda p: (per_video(TRUTH, p / "t"), per_video(SCORES, p / "m"), {}),
    "no headers": lambda p: (
        per_video(TRUTH, p / "all" / "truth", "{}-phase.txt", header=False, sep="\t"),
        per_video(CALLS, p / "all" / "m", "{}_pred.txt", header=False, sep=" ").parent,
        {},
    ),
    "items": lambda p: (named(TRUTH), named(SCORES).drop(columns=["video", "frame"]), {}),
    "items, with no flags": lambda p: (
        named(TRUTH),
        named(SCORES).drop(columns=["video", "frame"]),
        {"group": None, "frame_column": None},
    ),
    "videos' files": lambda p: (TRUTH, SCORES.assign(video="in/" + SCORES["video"] + ".mp4"), {}),
    "findings": lambda p: (marks(TRUTH), marks(CALLS), {"findings": True}),
    "findings in segments": lambda p: (
        nested(TRUTH, p / "t.json"),
        marks(CALLS),
        {"findings": True},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_events_of_a_row_per_frame(form, tmp_path):
    truth, predictions, options = FORMS[form](tmp_path)
    assert counts(truth, predictions, **options) == counts(TRUTH, SCORES)


def test_a_lesion_between_the_scored_frames_is_missed_and_not_forgotten():
    some = SCORES[SCORES["frame"] % 5 == 0]
    expected = counts(TRUTH, some)
    assert counts(named(TRUTH), named(some).drop(columns=["video", "frame"])) == expected
    assert np.sum(expected["m"][:2]) == len(as_segments(TRUTH, without=["Normal"]))
    with pytest.raises(InputError, match="no scores for"):
        counts(named(TRUTH), named(SCORES[:150]).drop(columns=["video", "frame"]))


def test_one_table_may_hold_several_models(tmp_path):
    both = pd.concat([CALLS.assign(model="a"), TRUTH.assign(model="b")])
    both.to_csv(tmp_path / "both.csv", index=False)
    expected = {"a": counts(TRUTH, CALLS)["m"], "b": counts(TRUTH, TRUTH)["m"]}
    assert counts(TRUTH, tmp_path / "both.csv") == expected


@pytest.mark.parametrize(
    ("truth", "predictions", "message"),
    [
        (pd.concat([TRUTH, TRUTH[3:4]]), SCORES, "truth.csv, row 182: frame 3 .* row 5 has it too"),
        (TRUTH, pd.concat([SCORES, SCORES[3:4]]), "m.csv, row 182: frame 3 of video 'v0' is rep"),
        (
            named(TRUTH).replace({"frame": {4: 3}}),
            named(SCORES)[["item", *CLASSES]],
            "truth.csv, row 6",
        ),
        (TRUTH, SCORES[:120], "truth.csv, row 122: video 'v2' is not in .*m.csv"),
        (TRUTH[60:], SCORES, "m.csv, row 2: video 'v0' is not in .*truth.csv"),
        (TRUTH, SCORES.assign(frame=SCORES["frame"] / 25), "m.csv, row 3: .*is in seconds"),
        (TRUTH, SCORES.rename(columns={"frame": "seconds"}), "m.csv, row 2: 'seconds' is in sec"),
        (in_seconds(TRUTH), SCORES, r"truth.csv, row 2: .* are in seconds[\s\S]*--frame-rate"),
        (TRUTH, SCORES.assign(frame=SCORES["frame"] * 25), "truth.csv, row 61: .*Seconds seem"),
        (TRUTH, SCORES.assign(frame=SCORES["frame"] + 60), "m.csv, row 2: neither this frame"),
        (TRUTH, as_segments(CALLS).assign(label="Worm"), "m.csv has Worm, and no label of"),
    ],
)
def test_bad_input_is_named_by_file_and_row(tmp_path, truth, predictions, message):
    truth.to_csv(tmp_path / "truth.csv", index=False)
    predictions.to_csv(tmp_path / "m.csv", index=False)
    with pytest.raises(InputError, match=message):
        counts(tmp_path / "truth.csv", tmp_path / "m.csv")


def test_a_file_without_a_header_counts_its_rows_from_one(tmp_path):
    folder = per_video(TRUTH.replace({"frame": {4: 3}}), tmp_path / "truth", header=False)
    with pytest.raises(InputError, match=r"v0\.csv, row 5: frame 3 .* row 4 has it too"):
        counts(folder, SCORES)


def test_scores_of_findings_alone_are_not_called_by_their_top_class():
    with pytest.raises(InputError, match=r"row 1: .*sum to 1[\s\S]*--findings"):
        counts(as_segments(TRUTH, without=["Normal"]), SCORES.drop(columns="Normal"), negative=())


def test_patients_are_not_taken_for_videos():
    with pytest.raises(InputError, match="'p' in column 'patient' has several videos"):
        counts(TRUTH.assign(patient="p"), SCORES.assign(patient="p"), group="patient")


def test_segments_need_no_label_for_the_background_unless_they_have_one():
    lesions = pd.DataFrame({"video": ["a", "b"], "start": 3, "end": 5, "label": CLASSES[1:]})
    assert np.sum(counts(lesions, lesions)["m"], axis=(1, 2)).tolist() == [2, 0, 0]
    with pytest.raises(InputError, match="Did you mean 'Normal'"):
        counts(as_segments(TRUTH)[1:], as_segments(CALLS), negative="Nromal")


@pytest.mark.slow
def test_one_score_is_that_of_the_only_finding():
    truth = as_segments(TRUTH, without=["Normal", "Ulcer"])
    scores = TRUTH[["video", "frame"]].assign(Polyp=0.2 + 0.6 * (TRUTH["label"] == "Polyp"))
    with pytest.raises(InputError, match="whole videos, give frame_column"):
        rankshift.compare({"a": (truth, {"m": scores})})
    row = one(rankshift.compare({"a": (truth, {"m": scores})}, event_gap=0, resamples=20).events)
    assert (row["finding"], row["found"], row["false_alarms"]) == ("Polyp", len(truth), 0)


@pytest.mark.parametrize(
    ("options", "fact"),
    [
        ({"smoothing": 9}, facts.UntriedLength(5, target="a")),
        ({"min_duration": 5}, facts.UntriedLength(5, target="a")),
        ({"event_gap": 3}, facts.EveryNth(5, ["m"], True, target="a")),
        ({"event_gap": 4, "smoothing": 11}, facts.EveryNth(5, ["m"], False, target="a")),
    ],
)
def test_a_length_below_the_step_between_scored_frames_is_named(options, fact):
    given, tables = {"a": (TRUTH, {"m": SCORES[SCORES["frame"] % 5 == 0]})}, TableBuilder()
    build_views(tables, gather_videos(given, VideoSettings()).evidence, [], Options(**options))
    assert [c for c in tables.caveats if isinstance(c, facts.EveryNth | facts.UntriedLength)][
        -1
    ] == fact


def test_benign_segments_are_no_background():
    segments = as_segments(TRUTH, without=["Normal"]).replace({"Polyp": "benign"})
    evidence = gather_videos({"a": (segments, {"m": segments})}, VideoSettings()).evidence
    assert build_views(TableBuilder(), evidence, [], Options())[0].classes == ("Ulcer", "benign")


def test_only_predicted_keeps_the_videos_that_all_files_have():
    assert counts(TRUTH, SCORES[:120], only_predicted=True) == counts(TRUTH[:120], SCORES[:120])


@pytest.mark.slow
def test_a_scan_is_predictions_and_its_review_a_truth_without_the_misses(tmp_path):
    frames = SCORES.assign(seconds=SCORES["frame"] / 25, not_examined="", model_id="sha256:0")
    frames = frames.assign(item=frames["video"] + "#frame=" + frames["frame"].astype(str))
    frames.loc[:19, CLASSES], frames.loc[:19, "not_examined"] = np.nan, "black"
    frames.to_csv(scan := tmp_path / "frames.csv", index=False)
    results = rankshift.compare({"a": (TRUTH, scan)}, frame_column="frame", resamples=20)
    assert "20 of 180 frames were not examined" in "\n".join(results.warnings)
    assert one(results.event_totals)["events"] == len(as_segments(TRUTH, without=["Normal"]))

    events = as_segments(CALLS[20:], without=["Normal"]).rename(columns={"label": "finding"})
    verdicts = np.resize(["accepted", "rejected", "rejected", "unsure"], len(events))
    review = events.assign(frame=events["start"], review=verdicts, label="", note="")
    results = rankshift.compare({"a": (review, scan)}, frame_column="frame", resamples=20)
    precision = np.sum(verdicts == "accepted") / np.sum(verdicts != "unsure")
    assert dict(results.scores.set_index("metric")["value"]) == {"event_precision": precision}
    assert results.events["sensitivity"].isna().all()
    assert "Misses aren't among" in "\n".join(results.answer())


@pytest.fixture(scope="module")
def expected(reference_data):
    return json.loads((reference_data / "expected-findings.json").read_text())


def test_the_teams_events_on_kvasir(reference_data, expected):
    files = (
        reference_data / "kvasir-videos/truth.csv",
        reference_data / "cv2024-challenge/validation",
    )
    options = {"group": "video", "frame_column": "frame", "negative": "Normal", "event_gap": 50}
    results = rankshift.compare({"kvasir": files}, resamples=20, **options)
    found = {
        model.replace(" ", "_"): rows.set_index("finding")[
            ["events", "found", "false_alarms"]
        ].to_dict("index")
        for model, rows in results.events.groupby("model")
    }
    assert found == expected["kvasir_events_gap_50"]


@pytest.mark.parametrize("gap", [0, 10])
def test_galars_frames_and_events(reference_data, expected, gap):
    truth = reference_data / "galar-events/events.json"
    results = rankshift.compare({"galar": (truth, {"itself": truth})}, event_gap=gap, resamples=20)
    rows = results.events.set_index("finding")
    assert dict(rows["events"]) == dict(rows["found"]) == expected["galar"]["events"][f"gap {gap}"]
    assert dict(rows["flagged_frames"]) == expected["galar"]["frames"]


def test_the_phases_of_cholec80(reference_data, expected):
    folder = reference_data / "cholec80-phases"
    results = rankshift.compare({"c": (folder / "truth", folder)}, resamples=20)
    scores = pick(results.scores, space="stages", model="tmrnet").set_index("metric")["value"]
    assert expected["cholec80"] == pytest.approx(
        {
            "frames": one(results.counts, space="stages")["items"],
            "accuracy_over_frames": scores["frame_accuracy"],
            "accuracy_mean_over_videos": scores["video_accuracy"],
        },
        abs=1e-9,
    )
