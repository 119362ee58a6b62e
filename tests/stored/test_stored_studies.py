"""What a release has stored must open, whole, in every later one."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from support.flows import assert_adds_up, assert_study_adds_up
from support.studies import Study, trained_cells, without_the_page

from rankshift import __version__, load_results
from rankshift.config.analysis import Options
from rankshift.datasets.manifest import read_manifest
from rankshift.errors import InputError, StageError
from rankshift.pipeline.commands.collect import analyze_versions
from rankshift.pipeline.commands.predict import predict_folder
from rankshift.pipeline.commands.tune import tune_model
from rankshift.predictions.stored import StoredPredictions, read_predictions
from rankshift.tracking.connection import Connection, connect
from rankshift.tracking.flavour import fetch_checkpoint

ARCHIVES = sorted(Path(__file__).parent.glob("study-*.tar.xz"))
KEYS = ["target", "space", "model", "metric"]


def unpacked(archive, folder):
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    return Study(folder)


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request, made_once, tmp_path):
    def build(folder):
        # As every command does, for the tests that call MLflow themselves.
        with connect(unpacked(request.param, folder).uri):
            pass

    return Study(made_once(request.param.name, build)).copy(tmp_path / "study")


def rows_of(database):
    with closing(sqlite3.connect(database)) as connection:
        tables = ("runs", "metrics", "params", "tags", "model_versions", "registered_model_aliases")
        return {table: pd.read_sql(f"SELECT * FROM {table}", connection) for table in tables}


@pytest.mark.slow
def test_a_store_of_an_older_mlflow_is_upgraded_whole_and_a_copy_is_kept(tmp_path):
    study = unpacked(ARCHIVES[0], tmp_path / "100% étude")
    then = rows_of(study / "mlruns/mlflow.db")
    with connect(study.uri):
        pass
    (backup,) = study.folder.glob("mlruns/mlflow.db.before-*")
    for database in (backup, study / "mlruns/mlflow.db"):
        for name, table in rows_of(database).items():
            assert len(table)
            pd.testing.assert_frame_equal(table[then[name].columns], then[name])


def test_a_store_of_a_newer_mlflow_is_refused_and_left_as_it_is(tmp_path):
    study = unpacked(ARCHIVES[0], tmp_path / "study")
    with closing(sqlite3.connect(database := study / "mlruns/mlflow.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'future'")
    before = database.read_bytes()
    with pytest.raises(StageError, match="written by a newer MLflow"), connect(study.uri):
        pass
    assert database.read_bytes() == before


@pytest.mark.parametrize("place", ["another study", "no study", "not rankshift's"])
def test_someone_elses_older_store_is_refused_and_left_as_it_is(tmp_path, monkeypatch, place):
    theirs = unpacked(ARCHIVES[0], tmp_path / "theirs")
    monkeypatch.chdir(tmp_path if place == "another study" else theirs.folder)
    if place == "another study":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", theirs.uri)
    elif place == "no study":
        (theirs / "params.yaml").unlink()
    else:
        with closing(sqlite3.connect(theirs / "mlruns/mlflow.db")) as connection, connection:
            connection.execute("DELETE FROM experiment_tags")

    def files():
        return {file: file.read_bytes() for file in theirs.folder.glob("mlruns/*mlflow.db*")}

    before = files()
    for call in (
        lambda: analyze_versions(theirs.uri, "", (), Options(), tmp_path / "a", False),
        lambda: fetch_checkpoint(theirs.uri, "models:/demo/1", tmp_path),
        lambda: Connection(theirs.uri, "mine"),  # as a study that would log there
    ):
        with pytest.raises(InputError, match="not this study's own store"):
            call()
    assert files() == before


def test_every_release_is_stored():
    assert {"study-0.1.0.tar.xz", f"study-{__version__}.tar.xz"} <= {path.name for path in ARCHIVES}


def test_scores_alone_load_but_give_no_report(tmp_path):
    results = load_results(unpacked(ARCHIVES[0], tmp_path / "study").folder)
    assert len(results.scores)
    with pytest.raises(InputError, match=r"no targets.csv, which a report needs\n  Run"):
        results.write_report(tmp_path / "report")
    assert not (tmp_path / "report/report.html").exists()


def test_a_stored_manifest_opens(stored):
    assert len(read_manifest(stored / "manifests/site-a.parquet", stored / "data").frame) == 30


@pytest.mark.slow
def test_a_stored_registry_gives_the_same_scores(stored, tmp_path):
    then = stored.table("scores").set_index(KEYS)["value"]
    negative = ("normal",) if "negative" in (stored / "params.yaml").read_text() else ()
    options = Options(resamples=50, negative=negative)
    with without_the_page():
        found = analyze_versions(
            stored.uri, "tags.current = 'true'", (), options, tmp_path / "a", False
        )
    assert_adds_up(found.flow, found.counts)
    assert {"one", "two"} <= {m.model for m in found.context.development.models if m.recipes}
    now = pd.read_csv(tmp_path / "a/scores.csv").set_index(KEYS)["value"]
    assert np.allclose(now[then.index], then, atol=1e-9)


def test_every_stored_cell_keeps_its_fingerprint(stored):
    records = {
        file.parent.relative_to(stored / "checkpoints").as_posix(): json.loads(file.read_text())
        for file in stored.folder.glob("checkpoints/*/*/training.json")
    }
    then = {cell: record["fingerprint"] for cell, record in records.items()}
    assert then.keys() >= {"one/fold-0_seed-0", "two/fold-0_seed-0"}
    assert {cell.title: cell.fingerprint for cell in stored.plan().cells} == then


@pytest.mark.slow
def test_a_stored_study_is_analysed_again_without_training(stored, capsys):
    then = stored.table("scores").set_index(KEYS)["value"]
    records = {file: file.read_bytes() for file in stored.folder.glob("checkpoints/*/*/*")}
    choices = [pd.read_csv(file) for file in stored.folder.glob("reports/choice.csv")]
    stored.stages()
    assert_study_adds_up(stored)
    for choice in choices:  # from the stored request and answers
        pd.testing.assert_frame_equal(stored.table("choice"), choice)
    assert trained_cells(capsys.readouterr().err) == []
    assert {file: file.read_bytes() for file in records} == records  # which hold the durations
    needs = [file.read_text() for file in stored.folder.glob("mlruns/**/requirements.txt")]
    assert needs
    assert not any("rankshift>=" in text for text in needs)  # a stranger's package
    assert len(stored.versions()) == len(list(stored.folder.glob("checkpoints/*/*")))
    assert np.allclose(stored.table("scores").set_index(KEYS)["value"][then.index], then, atol=1e-9)


@pytest.mark.slow
@pytest.mark.extended
def test_training_a_stored_model_again_would_be_noticed(stored, capsys):
    with stored.editing() as params:
        params["recipes"]["plain"]["epochs"] = 1  # the other recipe is based on it
        for target in params["targets"].values():
            if target.get("unlabelled"):
                target["keep_request"] = True
    stored.stages(page=False)
    assert {"one/fold-0_seed-0", "two/fold-0_seed-0"} <= {*trained_cells(capsys.readouterr().err)}


def test_a_stored_version_still_gives_its_predictions(stored, tmp_path):
    predict_folder(stored.folder, "models:/demo/1", stored / "data/site-b", tmp_path / "now.csv")
    then = read_predictions(stored / "predictions/one/fold-0_seed-0/site-b.parquet")
    assert np.allclose(
        pd.read_csv(tmp_path / "now.csv")[list(then.classes)], then.scores, atol=1e-3
    )


@pytest.mark.parametrize(("version", "model"), [(1, "one"), (2, "two")])
def test_a_stored_version_loads_and_predicts_as_a_pyfunc_model(stored, monkeypatch, version, model):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", stored.uri)
    then = read_predictions(stored / f"predictions/{model}/fold-0_seed-0/site-b.parquet")
    images = [(stored / "data/site-b" / item).read_bytes() for item in then.items]
    loaded = mlflow.pyfunc.load_model(f"models:/demo/{version}")
    now = loaded.predict(pd.DataFrame({"image": images}))
    assert tuple(now) == then.classes
    assert np.allclose(now, then.scores, atol=1e-3)


@pytest.mark.slow
def test_a_stored_search_is_extended_not_repeated(stored, capsys):
    with stored.editing() as params:
        params["tuning"]["trials"] = 3
    tune_model(stored.workspace, "two", [], "local", None)
    said = capsys.readouterr().err
    assert "trial 2:" in said
    assert "trial 0:" not in said
    assert len(stored.runs("trial")) == 3


def refused_as_too_new():
    return pytest.raises(InputError, match=r"format version 99.*\n  Upgrade rankshift")


def test_newer_predictions_are_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("rankshift.predictions.stored.PREDICTIONS_FORMAT", 99)
        StoredPredictions(("x",), ("a", "b"), (1, 1), np.ones((1, 2))).write(tmp_path / "p.parquet")
    with refused_as_too_new():
        read_predictions(tmp_path / "p.parquet")


def test_a_newer_version_in_the_registry_is_refused(stored):
    stored.client().set_model_version_tag("demo", "1", "rankshift.format", "99")
    with refused_as_too_new():
        analyze_versions(stored.uri, "name = 'demo'", (), Options(), stored / "out", False)


def test_a_newer_training_record_is_refused(stored):
    record = stored / "checkpoints/one/fold-0_seed-0/training.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 99}))
    with refused_as_too_new():
        stored.plan()
