"""A study of numbered frames: its events, and the rule that its final model carries."""

import json

import pandas as pd
import pytest
from support.generated_evidence import one

from rankshift.analysis.event_rule import EventRule
from rankshift.errors import InputError
from rankshift.pipeline.commands.loaded_model import load_model
from rankshift.pipeline.stages.event_rules import final_event_rules
from rankshift.pipeline.store import CellStore

pytestmark = pytest.mark.slow


def with_frames(study, **analysis):
    table = pd.read_csv(study / "data/labels.csv")
    table.assign(number=table.index % 6).to_csv(study / "data/labels.csv", index=False)
    with study.editing() as params:
        params["analysis"] |= {"frame_column": "number", "negative": "a"} | analysis
    return study


def test_the_final_model_carries_the_rule_that_the_study_set(tiny):
    study = with_frames(tiny, metric="event_f1", event_gap=1, min_duration="auto")
    with pytest.raises(InputError, match="Run the study first"):
        final_event_rules(study.plan(), CellStore(study.workspace), "one")
    study.stages(page=False)
    assert one(study.table("events"), target="south", model="one", finding="b")["events"] == 10
    set_there = one(study.table("event_rules"), model="one")
    expected = EventRule(("a",), 1, 1, int(set_there["min_duration"]), "north")
    study.rankshift("finalize", "one", "--out", "final")
    assert json.loads((study / "final/events.json").read_text()) == expected.to_json()
    assert not (study / "final/decision.json").exists()
    assert "## Whole videos" in (study / "final/model_card.md").read_text()
    assert load_model(study.folder, "models:/tiny@final").event_rule == expected


def test_plan_refuses_settings_for_videos_that_cannot_work(tiny):
    with tiny.editing() as params:
        params["analysis"]["event_gap"] = 3
    with pytest.raises(InputError, match="need whole videos"):
        tiny.plan()
    with pytest.raises(InputError, match="there is no label 'colon'"):
        with_frames(tiny, stages=["colon"]).plan()
