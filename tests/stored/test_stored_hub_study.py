"""Hub backbones that 0.2.0 cropped stay as they were trained, and new ones see the whole frame."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from support.studies import Study, trained_cells

from rankshift.pipeline.commands.tune import tune_model
from rankshift.pipeline.study_plan import checked_planner
from rankshift.predictions.stored import read_predictions
from rankshift.training.checkpoints.checkpoint import read_card

pytestmark = pytest.mark.slow
FITTED = ("tuned", "clip", "probe")


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(Path(__file__).with_name("hub-0.2.0.tar.xz")) as files:
        files.extractall(tmp_path, filter="data")
    return Study(tmp_path)


def only(study, pattern):
    (path,) = study.folder.glob(pattern)
    return path


def fingerprint_of(study, model):
    return json.loads(only(study, f"checkpoints/{model}/*/training.json").read_text())[
        "fingerprint"
    ]


def card_of(study, model, seed=0):
    return read_card(only(study, f"checkpoints/{model}/*seed-{seed}/checkpoint.safetensors"))


def scores_of(study, model):
    return read_predictions(only(study, f"predictions/{model}/*/south.parquet")).scores


def test_fitted_cells_are_scored_as_before_and_an_outside_one_anew(stored, capsys):
    then = {model: scores_of(stored, model) for model in FITTED}
    theirs = stored / "checkpoints/theirs/trained/checkpoint.safetensors"
    assert read_card(theirs).preprocessing.resize == "bilinear"
    shutil.rmtree(stored / "predictions")
    stored.stages(page=False)
    said = capsys.readouterr().err
    assert trained_cells(said) == []
    assert "importing theirs/trained" in said
    assert "clip is scored as an earlier release trained it" in said
    for model in FITTED:
        np.testing.assert_allclose(scores_of(stored, model), then[model], atol=1e-4)
    assert read_card(theirs).preprocessing.resize == "bicubic"  # timm's for this name


def test_another_seed_is_like_the_stored_ones_and_a_new_model_is_not(stored, capsys):
    with stored.editing() as params:
        models = params["models"]
        params["models"] = {
            "clip": models["clip"] | {"seeds": [0, 1]},
            "gentler": models["clip"] | {"recipe": "slow"},
            "probe": models["probe"] | {"whole_frame": True},
        }
    stored.stages(page=False)
    assert len(trained_cells(capsys.readouterr().err)) == 3
    assert card_of(stored, "clip", 1).preprocessing == card_of(stored, "clip").preprocessing
    assert card_of(stored, "clip", 1).preprocessing.crop_from == 24
    for model in ("gentler", "probe"):
        assert card_of(stored, model).preprocessing.crop_from is None
    assert card_of(stored, "probe").network.pooled


def test_a_final_model_is_of_the_sort_that_was_ranked(stored):
    planner = checked_planner(stored.workspace)
    for model in FITTED:
        (cell,) = planner.cells[model]
        assert cell.fingerprint == fingerprint_of(stored, model)
        assert cell.final(planner)[0].network == cell.network


def test_the_same_settings_in_a_new_study_get_other_fingerprints(stored):
    then = {fingerprint_of(stored, model) for model in FITTED}
    shutil.rmtree(stored / "checkpoints")
    assert then.isdisjoint(cell.fingerprint for cell in stored.plan().cells)


def test_a_stored_search_is_not_repeated(stored, capsys):
    tune_model(stored.workspace, "tuned", [], "local", None)
    said = capsys.readouterr().err
    assert "trial 0 is best" in said
    assert "trial 0:" not in said
    assert len(list(stored.folder.glob(".rankshift/tuning/*"))) == 1
