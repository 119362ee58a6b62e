"""Calls leave the environment, the logging levels and the garbage collector as they found them."""

import gc
import logging
import os
from contextlib import contextmanager
from unittest import mock

import dvc  # noqa: F401  (importing it sets up its logger, which is not our doing)
import mlflow
import pandas as pd
import pytest
from support.studies import free_port
from support.warm_start import warm_scripts

import rankshift
from rankshift.config.analysis import Options
from rankshift.config.study import Cluster
from rankshift.errors import StageError
from rankshift.pipeline.commands import repro
from rankshift.pipeline.commands.collect import analyze_versions
from rankshift.pipeline.commands.predict import predict_folder
from rankshift.pipeline.commands.scaffold import create_study
from rankshift.pipeline.commands.tune import tune_model
from rankshift.pipeline.execution.executors import open_executor
from rankshift.tracking.connection import connect

BEFORE_ANY_TEST = dict(os.environ)
LOGGERS = ("", "alembic", "distributed", "dvc", "mlflow", "optuna", "sqlalchemy")


def process_settings():
    levels = {f"logger {name}": logging.getLogger(name).level for name in LOGGERS}
    return {
        **os.environ,
        **levels,
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
    }


@contextmanager
def unchanged(**variables):
    """Starts from settings that no call would choose, so that an earlier leak can't hide one."""
    levels, threshold = (
        {name: logging.getLogger(name).level for name in LOGGERS},
        gc.get_threshold(),
    )
    try:
        for name in LOGGERS:
            logging.getLogger(name).setLevel(logging.WARNING + 1)
        gc.set_threshold(5_001)
        with mock.patch.dict(os.environ, BEFORE_ANY_TEST | variables, clear=True):
            before = process_settings()
            yield
            changed = {name for name, _ in process_settings().items() ^ before.items()}
            assert not changed
    finally:
        gc.set_threshold(*threshold)
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)


def test_a_login_and_a_users_setting_reach_mlflow_for_the_connection_only():
    uri = f"http://me:s3%40cret@127.0.0.1:{free_port()}"
    with (
        unchanged(MLFLOW_HTTP_REQUEST_MAX_RETRIES="0"),
        pytest.raises(StageError, match="the MLflow store at"),
        connect(uri, "demo") as store,
    ):
        assert os.environ["MLFLOW_TRACKING_PASSWORD"] == "s3@cret"
        assert os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] == "0"
        store.runs("")


@pytest.mark.slow
def test_creating_a_study(tmp_path):
    with unchanged():
        create_study(tmp_path / "new", "own-data", {})


@pytest.mark.slow
def test_running_a_study(fresh, monkeypatch):
    monkeypatch.setattr(repro, "SCRIPTS", str(warm_scripts()))
    with fresh.editing() as params:
        params["models"] = {"one": params["models"]["one"] | {"folds": [0]}}
    with unchanged():
        study = rankshift.Study(fresh.folder)
        assert study.plan().work.iloc[0, :4].tolist() == ["one", "fine-tuned", 1, "train: new"]
        assert list(study.run().models["model"]) == ["one"]
    fresh.assert_tracked_once(cells=1)


@pytest.mark.slow
def test_tuning(study):
    with study.editing() as params:
        params["tuning"]["trials"] = 1
    with unchanged():
        tune_model(study.workspace, "one", ["0"], "local", None)


@pytest.mark.slow
def test_starting_a_cluster(draft):
    with unchanged(), open_executor("dask", None, Cluster(), draft.workspace):
        pass


@pytest.mark.slow
def test_analysing_and_predicting_from_a_store(study, tmp_path):
    with unchanged():
        analyze_versions(study.uri, "", (), Options(resamples=50), tmp_path / "out", False)
        predict_folder(study.folder, "models:/demo/1", study / "data/site-b", tmp_path / "b.csv")


@pytest.mark.slow
def test_loading_and_using_a_pyfunc_model(study):
    image = (study / "data/site-b/frames/b01_000.png").read_bytes()
    with unchanged(MLFLOW_TRACKING_URI=study.uri):
        mlflow.pyfunc.load_model("models:/demo/1").predict(pd.DataFrame({"image": [image]}))
