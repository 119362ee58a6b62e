"""Importing rankshift and calling it leave the caller's process as it was, telemetry aside."""

import json
import os
import subprocess
import sys

import pytest

PROGRAM = """
import gc, json, os, sys
import pandas as pd

def state():
    return dict(os.environ) | {"gc": [gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()]}

states = {"start": state()}
import rankshift
states["imported"] = state()
table = pd.DataFrame({"item": list("abcd"), "label": list("xyxy")})
rankshift.compare({"site": (table, {"net": table})}, resamples=20)
states["called"] = state()
print(json.dumps(states))
"""
TELEMETRY = {"DVC_NO_ANALYTICS": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}


@pytest.fixture(scope="module")
def states():
    environment = {name: value for name, value in os.environ.items() if not name.startswith("KMP")}
    environment |= dict.fromkeys(TELEMETRY, "") | {"MLFLOW_MODEL_CATALOG_URI": "file:///catalog"}
    return json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment))


@pytest.mark.slow
def test_importing_switches_telemetry_off_and_keeps_every_other_value(states):
    assert states["imported"] == states["start"] | TELEMETRY


@pytest.mark.slow
def test_a_call_leaves_the_environment_and_the_garbage_collector_alone(states):
    assert states["called"] == states["imported"]
