"""A study of videos with segments."""

import json

import numpy as np
import pandas as pd
import pytest
from support.flows import assert_study_adds_up, steps
from support.studies import Study
from support.videos import LOSSLESS, write_video

from rankshift.predictions.stored import read_predictions
from rankshift.readers.references import file_of, split_reference

PARAMS = """
study: {name: tiny}
datasets:
  exams: {format: table, path: data/segments.csv, media: video, every: 3, group: patient}
  new: {format: folders, path: data/new, media: video, every: 10}
sources:
  home: {dataset: exams, where: {hospital: north}, folds: 2}
targets:
  north: {source: home}
  south: {dataset: exams, where: {hospital: south}}
  new: {dataset: new, unlabelled: true, ask: 3}
recipes:
  fast: {epochs: 3, lr: 1.0e-2, batch_size: 8}
models:
  one: {backbone: test_resnet, pretrained: false, size: 16, recipe: fast}
  probe: {backbone: test_resnet, pretrained: false, size: 16, probe: linear}
analysis: {figures: false, resamples: 20, metric: event_f1}
"""
LESIONS = [(6, 14), (25, 26), (30, 36)]  # The second holds no third frame.


def write_study(folder):
    """Two videos for each patient. A lesion is red."""
    chance, rows = np.random.default_rng(0), []
    (folder / "data/new").mkdir(parents=True)
    write_video(folder / "data/new/a.mp4", chance.integers(0, 160, (45, 16, 16, 3), np.uint8))
    for number in range(12):
        pixels = chance.integers(0, 160, (45, 16, 16, 3), np.uint8)
        for start, end in LESIONS:
            pixels[start : end + 1, ..., 0] += chance.integers(0, 90, dtype=np.uint8)
            hospital = "north" if number < 8 else "south"
            rows.append((f"{number}.mkv", start, end, "blood", f"p{number // 2}", hospital))
        write_video(folder / f"data/{number}.mkv", pixels, **LOSSLESS)
    columns = ["video", "start", "end", "label", "patient", "hospital"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "data/segments.csv", index=False)
    (folder / "params.yaml").write_text(PARAMS)
    return Study(folder)


def found_by_a_loop(stored):
    called = np.array(stored.classes)[stored.scores.argmax(axis=1)] == "blood"
    flagged = [split_reference(item) for item in np.array(stored.items)[called]]
    return len({(v, a) for v, frame in flagged for a, b in LESIONS if a <= frame <= b})


@pytest.mark.slow
def test_a_study_of_videos_is_scored_by_events(tiny_new, tmp_path):
    study = write_study(tiny_new.copy(tmp_path / "study").folder)
    study.rankshift("run")
    assert not list(study.folder.rglob("*.png")) + list(study.folder.rglob("*.jpg"))
    events = study.table("events").query("finding == 'blood'").set_index(["target", "model"])
    for model in ("one", "probe"):
        for target, videos in (("north", 8), ("south", 4)):
            files = study.folder.glob(f"predictions/{model}/*/{target}*.parquet")
            found = sum(found_by_a_loop(read_predictions(file)) for file in files)
            # Each fold scores its own videos at home, and all of them elsewhere.
            expected = (3 * videos, found if target == "north" else found / 2)
            assert tuple(events.loc[(target, model), ["events", "found"]]) == expected
    assert events["found"].sum() > 0
    assert_study_adds_up(study)
    flow, listed = study.table("flow"), [("listed", 12 * 45, 6), ("unsampled", 12 * 30, 0)]
    assert steps(flow, "target", "south") == [*listed, ("filter", 8 * 15, 4), ("used", 4 * 15, 2)]
    assert steps(flow, "videos", "south")[-1] == ("used", 4 * 45, 2)
    scores = study.table("scores").query("space == 'events'")
    assert {"event_sensitivity", "event_precision", "event_f1"} <= set(scores["metric"])
    assert "How the images differ" in (study / "reports/report.html").read_text()
    assert (study / "labelling/new/label.html").read_text().count("data:image/jpeg") == 3
    assert all("south/events/event_f1" in run.data.metrics for run in study.runs())
    assert "event_f1" in json.loads((study / "metrics.json").read_text())


@pytest.mark.slow
def test_splits_keep_patients_whole_and_a_cap_forgoes_events(tmp_path):
    study = write_study(tmp_path)
    with study.editing() as params:
        params["targets"]["south"]["cap"] = 5
    planned = study.plan()
    for cell in planned.cells:
        train, held_out = (
            {int(file_of(item).removesuffix(".mkv")) // 2 for item in items.frame["item"]}
            for items in (cell.data.train, cell.data.held_out)
        )
        assert len(train) == len(held_out) == 2 and train.isdisjoint(held_out)
    assert {part.target for part in planned.parts if part.segments} == {"north"}
    assert any("south is scored by frames only" in warning for warning in planned.warnings)
