"""Final models, requests for labels and adapters of each release go on working."""

import tarfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from safetensors.numpy import load_file
from support.studies import Study

import rankshift
from rankshift.cli.main import main
from rankshift.training.checkpoints.identity import model_identity

ARCHIVES = sorted(Path(__file__).parent.glob("shipped-*.tar.xz"))
CLASSES = ["bleeding", "normal", "polyp", "ulcer"]


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as files:
        files.extractall(tmp_path, filter="data")
    with chdir(tmp_path):
        yield Study(tmp_path)


def command(line):
    done = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def test_every_release_with_final_models_is_stored():
    names = {f"shipped-{version}.tar.xz" for version in ("0.2.0", rankshift.__version__)}
    assert names <= {path.name for path in ARCHIVES}


@pytest.mark.slow
def test_a_final_model_decides_as_it_did_from_its_folder_and_from_the_registry(stored):
    then = pd.read_csv("final.csv")
    for number, model in enumerate(["final", "models:/demo@final"]):
        command(f"predict {model} data/site-d --trust-code --out now-{number}.csv")
        now = pd.read_csv(f"now-{number}.csv")
        assert np.allclose(now[CLASSES], then[CLASSES], atol=1e-3)
        assert now[["item", "threshold", "decision"]].equals(
            then[["item", "threshold", "decision"]]
        )


@pytest.mark.slow
def test_a_final_model_is_shipped_again_without_training(stored):
    stored.stages(page=False)
    said = command("finalize mine --out again")
    assert "training mine/final" not in said
    then, now = (Path(folder, "checkpoint.safetensors") for folder in ("final", "again"))
    np.testing.assert_equal(load_file(now), load_file(then))
    assert model_identity(now) == model_identity(then)  # so the reference fits what is in use
    assert Path("again/reference.json").is_file()


@pytest.mark.slow
def test_a_request_gives_the_same_estimates_and_its_answers_adapt(stored):
    then = pd.read_csv("request/choice.csv").set_index("model")
    site = {"items": "data/site-d/frames.csv", "group": "patient", "no_figures": True}
    now = rankshift.choose("models", answers="answers.csv", out="request", **site)
    assert np.allclose(now.choice.set_index("model")["value"][then.index], then["value"])
    assert len(rankshift.adapt("models", request="request").decisions) == 48


@pytest.mark.parametrize("stored", ARCHIVES[1:], ids=lambda path: path.name, indirect=True)
def test_an_adapter_decides_as_it_did(stored):
    command("apply adapted models --out now.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv("decisions.csv"))
