"""Networks, losses and augmentations from a study's files."""

import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.training_jobs import NETWORK_SOURCE, code_network, run, small_job, write_code

from rankshift.config.recipes import Recipe, Tuning
from rankshift.errors import InputError, StageError
from rankshift.training.backbones.building import build_backbone, check_backbone
from rankshift.training.checkpoints.checkpoint import read_card, read_checkpoint
from rankshift.training.fit.job import CodeNetwork
from rankshift.training.inference.prediction import Classifier, predict
from rankshift.training.runtime.devices import reseed
from rankshift.training.study_code.calling import check_recipe_code, load_function
from rankshift.training.study_code.sources import read_code, recipe_code

RECIPE_SOURCE = """
import random
import numpy as np
import torch
from torch.nn.functional import cross_entropy

def per_item(logits, labels):
    return cross_entropy(logits, labels, reduction="none")

def mean(logits, labels):
    return cross_entropy(logits, labels)

def noisy(images):
    images.view(-1)
    return images * random.random() + 0.1 * np.random.rand() + 0.1 * torch.rand_like(images)
"""


def with_code(job, folder):
    (folder / "recipe.py").write_text(RECIPE_SOURCE)
    return replace(job, code=recipe_code(job.recipe, folder))


def test_imports_are_followed_and_run_from_the_recorded_text(tmp_path):
    sources = {
        "nets/main.py": (
            "import json, beside\nfrom lib.blocks import deep\nfrom . import relative\n"
            "import lib.extra\n"
            "def total():\n    import lazy\n"
            "    return beside.A + deep.B + relative.C + lazy.D + lib.extra.E\n"
        ),
        "nets/beside.py": "from dataclasses import dataclass\n@dataclass\nclass X: a: 'int'\nA = 1",
        "nets/relative.py": "C = 100",
        "lib/blocks/__init__.py": "",
        "lib/blocks/deep.py": "from ..shared import *",
        "lib/shared.py": "B = 10",
        "lib/extra.py": "E = 10000",
        "lazy.py": "D = 1000",
    }
    for name, text in (sources | {"unused.py": "", "json/notes.py": ""}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    before = read_code("nets/main.py:total", tmp_path)
    assert dict(before.sources) == sources
    (tmp_path / "lazy.py").write_bytes(b"\xef\xbb\xbfD = 1000")
    assert read_code(before.reference, tmp_path).fingerprint == before.fingerprint
    (tmp_path / "lib/shared.py").write_text("B = 20")
    after = read_code(before.reference, tmp_path)
    assert after.fingerprint != before.fingerprint
    assert [load_function(code)() for code in (after, before)] == [11121, 11111]
    assert not {"beside", "lib", "lazy"} & set(sys.modules)


def test_a_search_over_losses_gets_each_ones_code(tmp_path):
    write_code(tmp_path, RECIPE_SOURCE)
    tuning = Tuning(space={"loss_code": {"choices": [None, "mine.py:mean"]}})
    found = recipe_code(Recipe(augment_code="mine.py:noisy"), tmp_path, tuning)
    assert [code.function for code in found] == ["noisy", "mean"]


def test_a_network_learns_and_is_loaded_only_with_consent(tmp_path):
    job = small_job(tmp_path, code_network(tmp_path), epochs=6, lr=0.03)
    checkpoint, _ = run(job, tmp_path)
    (tmp_path / "mine.py").unlink()
    assert read_card(checkpoint).network.sources == {"mine.py": NETWORK_SOURCE}
    modules = set(sys.modules)
    with pytest.raises(InputError, match=r"carries Python code \(mine.py\).*\n.*--trust-code"):
        Classifier.load(checkpoint)
    assert set(sys.modules) == modules
    scores = predict(checkpoint, job.validation.media, None, trust_code=True)
    assert scores.argmax(1).tolist() == np.repeat([0, 1, 2], 3).tolist()


@pytest.mark.parametrize(
    ("recipe", "learning"), [({"head_epochs": 2}, {"head"}), ({}, {"head", "body"})]
)
def test_the_head_is_the_last_layer_to_run_and_frozen_layers_stay_so(tmp_path, recipe, learning):
    job = small_job(tmp_path, code_network(tmp_path), **recipe)
    weights = read_checkpoint(run(job, tmp_path)[0])[1]
    reseed(job.seed, 0)
    start = build_backbone(job.network, 3).state_dict()
    moved = {name for name in weights if not np.array_equal(weights[name], start[name])}
    assert {name.partition(".")[0] for name in moved} == learning


def test_a_job_with_code_and_mixup_resumes_exactly_after_pickling(tmp_path):
    recipe = {"loss_code": "recipe.py:mean", "augment_code": "recipe.py:noisy", "mixup": 0.4}
    job = with_code(small_job(tmp_path, code_network(tmp_path), **recipe), tmp_path)
    whole = run(job, tmp_path, "whole")[0].read_bytes()

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(job, tmp_path, on_epoch=interrupt)
    epochs = []
    resumed = run(pickle.loads(pickle.dumps(job)), tmp_path, on_epoch=epochs.append)[0]
    assert ([epoch.number for epoch in epochs], resumed.read_bytes()) == ([2], whole)
    for key, value in (("augment_code", None), ("mixup", 0)):
        other = replace(job, recipe=job.recipe.model_copy(update={key: value}))
        assert run(other, tmp_path, key)[0].read_bytes() != whole


@pytest.mark.parametrize(("function", "weighted"), [("per_item", True), ("mean", False)])
def test_cross_entropy_as_code_trains_as_the_built_in_one(tmp_path, function, weighted):
    recipe = {"class_weights": weighted, "accumulate": 3, "label_smoothing": 0.1}
    job = small_job(tmp_path, code_network(tmp_path), (9, 4, 2), optimizer="sgd", lr=0.1, **recipe)
    mine = replace(job, recipe=job.recipe.model_copy(update={"loss_code": f"recipe.py:{function}"}))
    expected = read_checkpoint(run(job, tmp_path)[0])[1]
    found = read_checkpoint(run(with_code(mine, tmp_path), tmp_path, "mine")[0])[1]
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-6)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def build(:", "mine.py, line 2 can't be imported"),
        ("import no_such_package", 'mine.py", line 2, in <module>\n +import no_such_package'),
        ("raise SystemExit(2)", "raised SystemExit"),
        ("def built(classes): pass", "no function 'build'\n  Did you mean 'built'"),
        ("def build(): pass", r"Define it as build\(classes\)"),
        ("def build(classes): pass", "returns None\n  Return a torch.nn.Module"),
        ("def build(classes): return nn.Flatten()", r"shape \(2, 192\) for 2 images and 3 classes"),
        ("def build(classes): return nn.Linear(5, classes)", "can't take images of 8 px"),
        (
            "class build(nn.Linear):\n def __init__(self, n): super().__init__(192, n)\n"
            " def forward(self, x):\n  y = super().forward(x.flatten(1))\n"
            "  return (y, y) if self.training else y",
            "returns a tuple in training",
        ),
    ],
)
def test_a_network_function_that_cannot_work_is_refused(tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        code = write_code(tmp_path, "from torch import nn\n" + source)
        check_backbone(CodeNetwork(code, size=8), 3)


@pytest.mark.parametrize(
    ("key", "source", "message"),
    [
        ("loss_code", "lambda logits, labels: logits", r"shape \(4, 3\)\n  Return the losses"),
        ("loss_code", "lambda logits, labels: logits.sum()", "which `class_weights` needs"),
        ("loss_code", "lambda logits, labels: labels.float()", "a loss with a gradient"),
        ("augment_code", "lambda images: images[..., :4]", r"Return .* shape \(4, 3, 8, 8\)"),
        ("augment_code", "lambda images: images.byte()", "returns a uint8 tensor"),
    ],
)
def test_a_recipes_function_with_a_wrong_result_is_refused(tmp_path, key, source, message):
    code = write_code(tmp_path, f"build = {source}")
    with pytest.raises(InputError, match=message):
        check_recipe_code(Recipe(class_weights=True, **{key: code.reference}), [code], 3, 8)


def test_an_error_in_training_shows_the_users_traceback(tmp_path):
    code = write_code(tmp_path, "def build(logits, labels):\n    return logits[99]\n")
    job = replace(small_job(tmp_path, loss_code=code.reference), code=(code,))
    with pytest.raises(StageError) as raised:
        run(job, tmp_path)
    message = str(raised.value)
    assert message.startswith("small: the study's code raised IndexError\n  Traceback")
    assert f'"{tmp_path / "mine.py"}", line 2, in build\n      return logits[99]' in message
    assert message.count("File ") == 1
    assert not torch.are_deterministic_algorithms_enabled()
