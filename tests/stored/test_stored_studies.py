"""What a release has stored must open, whole, in every later one."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studies import Study

from rankshift.analysis.evidence import Options
from rankshift.datasets.manifest import read_manifest
from rankshift.errors import InputError
from rankshift.pipeline.commands.collect import analyze_versions
from rankshift.pipeline.commands.predict import predict_folder
from rankshift.pipeline.commands.tune import tune_model
from rankshift.predictions.stored import StoredPredictions, read_predictions

ARCHIVES = sorted(Path(__file__).parent.glob("study-*.tar.xz"))
KEYS = ["target", "space", "model", "metric"]


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "study", filter="data")
    return Study(tmp_path / "study")


def test_the_first_release_is_stored():
    assert "study-0.1.0.tar.xz" in [path.name for path in ARCHIVES]


def test_a_stored_study_is_analysed_again_without_training(stored, tmp_path, capsys):
    then = stored.table("scores").set_index(KEYS)["value"]
    assert len(read_manifest(stored / "manifests/site-a.parquet", stored / "data").frame) == 30

    analyze_versions(
        stored.uri, "name = 'demo'", (), Options(resamples=50), tmp_path / "out", False
    )
    from_store = pd.read_csv(tmp_path / "out/scores.csv").set_index(KEYS)["value"]
    assert np.allclose(from_store[then.index], then, atol=1e-9)

    stored.stages()
    assert "training one" not in capsys.readouterr().err
    assert len(stored.versions()) == 2
    assert np.allclose(stored.table("scores").set_index(KEYS)["value"][then.index], then, atol=1e-9)


def test_a_stored_version_still_gives_its_predictions(stored, tmp_path):
    predict_folder(stored.folder, "models:/demo/1", stored / "data/site-b", tmp_path / "now.csv")
    then = read_predictions(stored / "predictions/one/fold-0_seed-0/site-b.parquet")
    assert np.allclose(pd.read_csv(tmp_path / "now.csv").iloc[:, 1:], then.scores, atol=1e-3)


def test_a_stored_search_is_extended_not_repeated(stored, capsys):
    with stored.editing() as params:
        params["tuning"]["trials"] = 3
    tune_model(stored.workspace, "two", [], "local", None)
    said = capsys.readouterr().err
    assert "trial 2:" in said
    assert "trial 0:" not in said
    assert len(stored.runs("trial")) == 3


def test_newer_formats_are_refused(stored, monkeypatch):
    refusal = pytest.raises(InputError, match=r"format version 99.*\n  Upgrade rankshift")
    with monkeypatch.context() as patch:
        patch.setattr("rankshift.predictions.stored.PREDICTIONS_FORMAT", 99)
        StoredPredictions(("x",), ("a", "b"), (1, 1), np.ones((1, 2))).write(stored / "p.parquet")
    with refusal:
        read_predictions(stored / "p.parquet")

    stored.client().set_model_version_tag("demo", "1", "rankshift.format", "99")
    with refusal:
        analyze_versions(stored.uri, "name = 'demo'", (), Options(), stored / "out", False)

    record = stored / "checkpoints/one/fold-0_seed-0/training.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 99}))
    with refusal:
        stored.plan()
