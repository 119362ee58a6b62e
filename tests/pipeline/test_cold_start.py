"""The installed command, with a new interpreter for every stage, as users run it."""

import sys

import numpy as np
import pandas as pd
import pytest
from support.studies import SCRIPTS, Study, environment, run

pytestmark = pytest.mark.slow

CELL = "one/fold-0_seed-0"


@pytest.fixture(scope="session")
def one_cell(made_once, untouched):
    def build(folder):
        study = untouched.copy(folder)
        with study.editing() as params:
            params["models"] = {"one": params["models"]["one"] | {"folds": [0]}}
        assert study.dvc("repro", env=environment()).trained == [CELL]

    return Study(made_once("one-cell", build))


def test_dvc_repro_gives_the_same_cell_as_with_warm_processes(one_cell, finished):
    files = {name: value for name, value in one_cell.results().items() if CELL in name}
    assert len(files) == 4
    assert files.items() <= finished.results().items()
    one_cell.assert_tracked_once(cells=1)


@pytest.mark.extended
def test_run_needs_no_activated_environment(one_cell, tmp_path):
    study = one_cell.copy(tmp_path)
    with study.editing() as params:
        params["targets"]["again"] = params["targets"]["site-b"] | {"where": {"age": "60 and over"}}
    output = run([SCRIPTS / "rankshift", "run"], study.folder, env=environment(()))
    assert output.trained == []
    assert "1 of 1 cells need work" in output.text
    assert "The study is up to date" in output.text
    folder = study / "predictions" / CELL
    part, whole = (pd.read_parquet(folder / f"{n}.parquet") for n in ("again", "site-b"))
    assert np.allclose(part.set_index("item"), whole.set_index("item").loc[part["item"]], atol=1e-5)


@pytest.mark.parametrize("stage", ["train one", "predict one", "publish"])
def test_a_stage_with_nothing_to_compute_loads_no_heavy_library(one_cell, stage, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "rankshift", "stage", *stage.split()]
    output = run(command, one_cell.copy(tmp_path).folder, env=environment())
    imported = {line.rpartition(" ")[2] for line in output.text.splitlines()}
    assert "rankshift.pipeline.workspace" in imported
    assert not imported & {"numpy", "pandas", "pydantic", "torch", "mlflow", "dvc", "rich"}
