"""What `plan` says of each kind of model, before any training."""

from dataclasses import replace
from unittest import mock

import huggingface_hub
import pandas as pd
import pytest
from support.kinds_study import COLLEAGUE, colleague_network
from support.studies import TINY

from rankshift.config.params import load_params
from rankshift.config.recipes import Recipe
from rankshift.errors import Faults, InputError
from rankshift.pipeline.kinds.with_recipe import final_recipe
from rankshift.pipeline.study_plan import checked_planner

PLAIN = TINY | {"recipe": "plain"}
BAD_CODE = """\
from torch import nn

def three(classes):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())

def mean_loss(logits, labels):
    return logits.mean(0)

def grey(images):
    return images.mean(1)
"""


def faults_of(study):
    with pytest.raises(InputError) as caught:
        study.plan()
    return caught.value.faults


@pytest.mark.slow
def test_plan_names_every_bad_model_at_once(draft, monkeypatch):
    import torch

    def gated(*arguments, **options):
        raise huggingface_hub.errors.GatedRepoError("gated", response=mock.MagicMock())

    monkeypatch.setattr(huggingface_hub, "snapshot_download", gated)
    weights = colleague_network().state_dict()
    torch.save(weights, draft / "whole.pth")
    del weights["layer1.0.conv1.weight"]
    torch.save(weights, draft / "cut.pth")
    (draft / "bad.py").write_text(BAD_CODE)
    (draft / "needy.py").write_text("import no_such_package\n")
    truth = pd.read_csv(draft / "data/site-b/labels.csv")
    truth[["file"]].assign(prediction="polyp")[2:].to_csv(draft / "short.csv", index=False)
    whole = COLLEAGUE | {"trained": "whole.pth"}
    expected = {
        "head": (whole | {"classes": ["normal", "ulcer"]}, "trained", "2 classes"),
        "tensor": (whole | {"trained": "cut.pth"}, "trained", "layer1.0.conv1.weight"),
        "file": (whole | {"trained": "gone.pth"}, "trained", "gone.pth is not a file"),
        "classless": (whole | {"classes": []}, "classes", "two or more"),
        "import": ({"code": "needy.py:build"}, "code", "no_such_package"),
        "function": ({"code": "bad.py:built"}, "code", "built"),
        "shape": ({"code": "bad.py:three", "size": 16}, "code", "shape"),
        "gated": ({"backbone": "hf:someone/model", "probe": "linear"}, "backbone", "is gated"),
        "other": ({"ensemble": ["good", "at-b"]}, "ensemble", "have other classes"),
        "ping": ({"ensemble": ["good", "pong"]}, "ensemble", "ping -> pong -> ping"),
        "short": ({"predictions": {"site-b": "short.csv"}}, "predictions", "for 2 of the 60"),
        "unloadable": ({"ensemble": ["good", "short"]}, "ensemble", "predictions only"),
    }
    with draft.editing() as params:
        params["sources"]["site-b"] = {"dataset": "site-b", "folds": 2}
        params["targets"]["site-b"] = {"source": "site-b"}
        params["recipes"]["odd"] = {"loss_code": "bad.py:mean_loss", "augment_code": "bad.py:grey"}
        params["models"] = {name: model for name, (model, _, _) in expected.items()} | {
            "good": PLAIN,
            "odd": PLAIN | {"recipe": "odd"},
            "at-b": PLAIN | {"source": "site-b"},
            "pong": {"ensemble": "ping"},
        }
        for name, model in params["models"].items():
            if "code" in model:
                model = {"recipe": "plain"} | model
            if model.keys() & {"recipe", "probe"}:
                params["models"][name] = {"source": "site-a"} | model
    faults = faults_of(draft)
    places = [(f"models.{name}.{key}", text) for name, (_, key, text) in expected.items()]
    places += [("recipes.odd", "mean_loss"), ("recipes.odd", "grey")]
    for place, text in places:
        assert any(place in fault and text in fault for fault in faults), (place, faults)
    assert len(faults) == len(places)
    assert not (draft / ".rankshift/cells").exists()


def load_models(draft, **blocks):
    with draft.editing() as params:
        params.update(blocks)
    return load_params(draft.folder, Faults()).settings.models


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (COLLEAGUE | {"recipe": "plain"}, "m.recipe: this key has no meaning .* 'trained'"),
        (COLLEAGUE | {"mean": [124, 116, 104]}, "m.mean: .* Divide these values by 255"),
        (PLAIN | {"probe": "linear"}, "m.recipe: this key has no meaning .* 'probe'"),
        (PLAIN | {"mean": [0, 0, 0]}, "m.mean: this key has no meaning .* 'fine-tuned'"),
        (PLAIN | {"code": "a.py:f"}, "m.backbone: this key has no meaning beside `code`"),
        ({"ensemble": "m", "seeds": [1]}, "m.seeds: this key has no meaning .* 'ensemble'"),
        ({"ensemble": ["mm"]}, "there is no model 'mm'"),
        ({"predictions": {"site-d": "d.csv"}}, "there is no target 'site-d'"),
        ({"probe": "linear"}, "m.backbone: this key is required"),
    ],
)
def test_a_key_that_makes_no_sense_for_the_kind_is_refused(draft, model, message):
    with pytest.raises(InputError, match=message):
        load_models(draft, models={"m": model})


def test_an_override_reaches_only_the_keys_of_models_that_the_study_trains(draft):
    models = {"c": {"code": "a.py:f"}, "t": COLLEAGUE, "e": {"ensemble": "c"}}
    override = {"models": {"backbone": "test_vit", "size": 16, "recipe": "plain"}}
    loaded = load_models(draft, models=models, override=override)
    assert [(m.backbone, m.size, m.recipe) for m in loaded.values()] == [
        (None, 16, "plain"),
        ("test_resnet", 32, None),
        (None, None, None),
    ]


@pytest.mark.slow
def test_no_ensemble_member_scores_an_item_that_it_trained_or_validated_on(draft):
    """With two sources, seeds, nested ensembles, and a target of one fold's validation items."""
    table = pd.read_csv(draft / "data/site-c/labels.csv")
    table["split"] = table["patient"].factorize()[0] // 2
    table.to_csv(draft / "data/site-c/labels.csv", index=False)
    with draft.editing() as params:
        turns = {"x": {"train": 0, "validation": 1}, "y": {"train": 0, "validation": 2}}
        params["sources"] = {
            "a": {"dataset": "site-a", "space": "findings", "folds": 3},
            "c": {"dataset": "site-c", "space": "findings", "folds": turns},
        }
        params["targets"]["site-a"] = {"source": "a"}
        params["targets"]["site-c"]["where"] = {"split": 1}
        params["recipes"]["plain"]["keep"] = "best"
        params["models"] = {
            "a": TINY | {"source": "a", "recipe": "gentle", "seeds": [0, 1], "repeats": [2]},
            "c": TINY | {"source": "c", "recipe": "plain"},
            "inner": {"ensemble": "a"},
            "outer": {"ensemble": ["inner", "c"]},
        }
        params["recipes"]["gentle"]["keep"] = "last"
    ensemble = draft.plan().cells[-1]
    scoring = {}
    for part in ensemble.parts:
        weights = ensemble.weights(part)
        for member in weights:
            used = {*member.data.train.files, *member.data.validation.files}
            assert used.isdisjoint(part.items.files)
        scoring[part.title] = {member.title: weight for member, weight in weights.items()}

    def of_a(folds):
        return {f"a/fold-{f}_seed-{s}": 1 / 4 / len(folds) for f in folds for s in "01"}

    both_of_c = {"c/fold-x_seed-0": 1 / 4, "c/fold-y_seed-0": 1 / 4}
    expected = {f"site-a.{fold}": of_a(fold) | both_of_c for fold in "012"}
    expected["site-b"] = of_a("012") | both_of_c
    expected["site-c"] = of_a("012") | {"c/fold-y_seed-0": 1 / 2}
    assert scoring == {title: pytest.approx(weights) for title, weights in expected.items()}


@pytest.mark.slow
def test_the_final_recipe_takes_the_medians_of_the_folds(draft):
    planner = checked_planner(draft.workspace)
    tuned = [(1e-3, "sgd", 2), (1e-5, "adam", 9), (1e-4, "adam", 3), (1e-2, "sgd", 4)]
    cells, records = [], {}
    for fold, (lr, optimizer, kept) in enumerate(tuned):
        recipe = Recipe(lr=lr, optimizer=optimizer, keep="best", patience=3, head_epochs=5)
        inputs = {"fold": fold}
        cells.append(
            replace(
                planner.cells["one"][0], fold=str(fold), recipe=recipe, fingerprint_inputs=inputs
            )
        )
        records[cells[-1].fingerprint] = {"outcome": {"kept_epoch": kept}}
    with pytest.raises(InputError, match="Run the study first"):
        final_recipe(cells, planner.store)
    planner.store.record = records.get
    recipe, rules = final_recipe(cells, planner.store)
    assert recipe == Recipe(lr=1e-4, optimizer="sgd", epochs=4, head_epochs=4)
    assert "lr is 0.0001" in rules[0]
    assert "(2, 9, 3, 4)" in rules[1]
    assert "head_epochs is cut from 5 to 4" in rules[2]
