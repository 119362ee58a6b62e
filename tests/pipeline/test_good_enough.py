"""A study's requirements, in its answer, metrics.json, MLflow and the exit status."""

import json

import pytest
import yaml

pytestmark = pytest.mark.slow


def test_a_missed_requirement_gates_a_job_and_trains_nothing(tiny):
    assert "needs a requirement" in tiny.rankshift("run", "--exit-code", status=2).text
    with tiny.editing() as params:
        params["analysis"]["good_enough"] = {"macro_f1": 0.99}
    output = tiny.rankshift("run", "--exit-code", status=3)
    assert output.trained == []
    assert "No model is good enough at" in output.text
    assert set(tiny.table("acceptance").query("target == 'south'")["status"]) == {"missed"}
    metrics = json.loads((tiny / "metrics.json").read_text())
    assert (metrics["good_enough"], metrics["good_enough_at"]["south"]) == ("missed", "missed")
    tags = [run.data.tags for run in tiny.runs("analysis") if "good_enough" in run.data.tags]
    assert [(t["good_enough"], t["good_enough.south"]) for t in tags] == [("missed", "missed")]
    steps = tiny.table("next_steps")
    assert "finalize" not in set(steps["kind"])
    (text,) = steps.query("kind == 'adapt' and command == 'rankshift run'")["text"]
    with tiny.editing() as params:
        params["models"] |= yaml.safe_load(text.split("`")[1])
    assert [cell.model for cell in tiny.plan().cells if cell.model.endswith("-south")]
