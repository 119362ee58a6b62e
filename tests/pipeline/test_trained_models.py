"""What a `trained` model's own files say outranks the defaults, and the settings must agree."""

import json

import numpy as np
import pytest

from rankshift.config.params import load_params
from rankshift.errors import Faults, InputError
from rankshift.pipeline.kinds import KINDS
from rankshift.pipeline.planning.planner import Planner
from rankshift.pipeline.study_plan import build_manifests
from rankshift.training.checkpoints.checkpoint import Architecture, Card, write_checkpoint
from rankshift.training.images.preprocessing import Preprocessing

CLASSES = ["ulcer", "normal", "polyp", "bleeding"]
OWN = {"backbone": "hf:vit", "trained": "vit/model.safetensors"}


def save_model(folder, names, mean=None):
    """Enough for planning, which reads no tensor."""
    folder.mkdir()
    (folder / "model.safetensors").write_text(folder.name)
    (folder / "config.json").write_text(json.dumps({"id2label": dict(enumerate(names))}))
    if mean:
        processor = {"image_processor": {"image_mean": mean}}
        (folder / "processor_config.json").write_text(json.dumps(processor))


def cell_of(study, model):
    with study.editing() as params:
        params["models"] = {"m": model}
    faults = Faults()
    params = load_params(study.folder, faults)
    manifests = build_manifests(study.workspace, params, params.settings.datasets, faults)
    planner = Planner(study.workspace, params, manifests, faults, KINDS)
    planner.resolve()
    faults.raise_any()
    return planner.cells["m"][0]


@pytest.mark.slow
def test_the_classes_are_the_models_and_no_others_are_taken(draft):
    save_model(draft / "vit", CLASSES)
    cell = cell_of(draft, OWN)
    assert cell.classes == tuple(CLASSES)
    assert cell_of(draft, OWN | {"classes": CLASSES}).fingerprint == cell.fingerprint
    (draft / "copy.bin").write_text("vit")
    for changes in (
        {"classes": sorted(CLASSES)},
        {"classes": ["a", "b", "c", "d"], "trained": "copy.bin"},
    ):
        with pytest.raises(InputError, match=r"m.classes: .*ulcer, normal, polyp, bleeding"):
            cell_of(draft, OWN | changes)


@pytest.mark.slow
def test_numbered_outputs_need_names(draft):
    save_model(draft / "vit", [f"LABEL_{number}" for number in range(4)])
    assert cell_of(draft, OWN | {"classes": CLASSES}).classes == tuple(CLASSES)
    with pytest.raises(InputError, match="two or more different classes"):
        cell_of(draft, OWN)


@pytest.mark.slow
def test_a_fine_tuned_folder_outranks_its_base_model(draft):
    save_model(draft / "vit", ["cat", "dog", "eel", "fox"], mean=0.5)
    save_model(draft / "tuned", CLASSES, mean=0.25)
    cell = cell_of(draft, OWN | {"trained": "tuned/model.safetensors"})
    assert cell.classes == tuple(CLASSES)
    assert cell.trained.network.pin.folder == draft / "tuned"
    (draft / "head.bin").write_text("another head")
    assert cell_of(draft, OWN | {"trained": "head.bin", "classes": CLASSES}).classes == cell.classes


@pytest.mark.slow
def test_another_processor_is_another_fingerprint(draft):
    save_model(draft / "vit", CLASSES, mean=0.5)
    models = (OWN, {"backbone": "hf:vit", "recipe": "plain"})
    before = {cell_of(draft, model).fingerprint for model in models}
    (draft / "vit/processor_config.json").write_text('{"image_processor": {"image_mean": 0.1}}')
    assert before.isdisjoint(cell_of(draft, model).fingerprint for model in models)


def test_a_checkpoint_of_another_study_keeps_its_card(draft):
    card = Card(
        network=Architecture(backbone="test_resnet"),
        classes=CLASSES,
        support=None,
        preprocessing=Preprocessing(size=24, mean=(0.1, 0.2, 0.3), std=(0.5, 0.5, 0.5)),
        kept_epoch=1,
    )
    write_checkpoint(draft / "ours", card, {"weight": np.zeros(1)})
    trained = cell_of(draft, {"backbone": "test_resnet", "trained": "ours"}).trained
    assert (trained.classes, trained.network.size) == (card.classes, 24)
    assert (trained.resize, trained.crop_from, trained.mean) == ("lanczos", None, (0.1, 0.2, 0.3))
