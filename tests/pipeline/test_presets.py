import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import layouts
from support.studies import TINY, Study, init

from rankshift.config.params import load_params
from rankshift.errors import Faults
from rankshift.pipeline.commands.scaffold import (
    DVC_FILES,
    FILES,
    PRESETS,
    TEMPLATES,
    _with_paths,
    preset_names,
)
from rankshift.pipeline.stages.report_context import published_comparison


def from_preset(folder, preset, data, models=TINY, **override):
    """The preset as `init` writes it, with small models swapped in."""
    folder.mkdir()
    (folder / "params.yaml").write_text(
        _with_paths((PRESETS / f"{preset}.yaml").read_text(), data, preset)
    )
    return shrink(Study(folder), models, **override)


def shrink(study, models, **override):
    with study.editing() as params:
        params["override"] = {"models": models, **override}
        params["analysis"] |= {"resamples": 50, "figures": False}
    return study


@pytest.fixture
def published(monkeypatch):
    """The table of published figures that the report was given."""
    tables = []

    def keep(*arguments):
        tables.append(published_comparison(*arguments))
        return tables[-1]

    monkeypatch.setattr("rankshift.pipeline.stages.report_context.published_comparison", keep)
    return tables


@pytest.mark.parametrize("preset", preset_names())
def test_every_preset_is_valid_and_named_in_the_help(preset, tmp_path):
    from rankshift.cli.init import command

    shutil.copy(PRESETS / f"{preset}.yaml", tmp_path / "params.yaml")
    faults = Faults()
    assert len(load_params(tmp_path, faults).settings.ranked) >= 3
    assert faults.found == []
    assert preset in command.help


def test_the_checkout_is_the_study_that_init_makes():
    root = Path(__file__).parents[2]
    assert (root / "params.yaml").read_text() == (PRESETS / "demo.yaml").read_text()
    for name, template in (FILES | DVC_FILES).items():
        expected = (TEMPLATES / template).read_text()
        if name == ".gitignore":
            assert set(expected.split()) <= set((root / name).read_text().split())
        else:
            assert (root / name).read_text() == expected


@pytest.mark.slow
@pytest.mark.extended
def test_capsule_cpu_runs_on_real_frames_with_pretrained_weights(reference_data, tmp_path):
    data = [f"{name}={reference_data / f'{name}-sample'}" for name in ("kvasir-capsule", "cv2024")]
    study = init(tmp_path / "s", "--preset", "capsule-cpu", "--data", data[0], "--data", data[1])
    shrink(study, {"size": 32}, recipes={"epochs": 1}, sources={"cap": 12}, targets={"cap": 20})
    with study.editing() as params:
        for name in ("resnet18-112-fast", "resnet18-112-slow", "resnet50-64-slow"):
            del params["models"][name]
    output = study.rankshift("run")
    assert len(output.trained) == 6
    scores = study.table("scores")
    assert {("kvasir", "native"), ("kvasir", "shared8"), ("see-ai", "shared8")} <= set(
        zip(scores["target"], scores["space"], strict=True)
    )
    assert scores.query("target == 'see-ai' and space == 'native'").empty
    assert "Ulcer" not in set(study.table("class_counts").query("target == 'see-ai'")["label"])
    assert "group" in set(pd.read_csv(study / "audit/leaks.csv")["kind"])
    assert len(study.table("leak_scores"))


@pytest.fixture
def capsule_data(reference_data, tmp_path):
    """The real samples, with a generated Galar and a generated CV2024 test set."""
    layouts.galar(tmp_path / "galar")
    layouts.cv2024_test(tmp_path / "cv2024")
    for split in ("training", "validation"):
        (tmp_path / "cv2024" / split).symlink_to(reference_data / "cv2024-sample" / split)
    return {"cv2024": tmp_path / "cv2024", "galar": tmp_path / "galar"}


@pytest.mark.slow
def test_capsule_backbones_runs_end_to_end(capsule_data, reference_data, tmp_path, published):
    data = capsule_data | {"kvasir-capsule": reference_data / "kvasir-capsule-sample"}
    small = {"recipes": {"epochs": 1}, "sources": {"cap": 4}, "targets": {"cap": 6}}
    study = from_preset(tmp_path / "study", "capsule-backbones", data, **small)
    with study.editing() as params:
        # Three sizes, as one for all would make every model the same cell.
        del params["override"]["models"]["size"]
        for index, model in enumerate(params["models"].values()):
            model["size"] = (24, 32, 40)[index % 3]
    assert len(study.stages().cells) == 11 * 2 + 2 * 2 * 2
    scores = study.table("scores").query("space == 'shared8' and metric == 'mcc'")
    assert scores.groupby("target").size().to_dict() == {"kvasir": 11, "cv2024": 11, "galar": 11}
    figures = published[0].set_index("what")
    assert figures.loc["Swin-B/384 on native Kvasir, MCC", "published"] == "0.4970"
    missing = figures.index[figures["yours"] == "not in this study"]
    assert all("Spearman" in what for what in missing)  # untrained models may all tie
    assert "0.3451" in (study / "reports/report.html").read_text()


@pytest.mark.slow
@pytest.mark.extended
def test_capsule_recipes_runs_end_to_end(capsule_data, tmp_path, published):
    study = from_preset(tmp_path / "study", "capsule-recipes", capsule_data, sources={"cap": 3})
    with study.editing() as params:
        params["sources"]["cv2024"]["where"] = {"label": ["Ulcer", "Erythema", "Normal"]}
        params["recipes"]["minimal"] |= {"epochs": 3, "lr": 0.01}
        params["recipes"]["lpft"] |= {"head_epochs": 1, "warmup_epochs": 1}
    cells = study.stages().cells
    assert len(cells) == 11
    assert len({cell.fingerprint for cell in cells}) == 9  # the two Swins share CAFormer's recipe
    assert set(study.table("scores")["target"]) == {"cv2024", "galar"}
    assert (published[0]["yours"].iloc[1:] != "not in this study").all()


SHORT = {"epochs": 2, "head_epochs": 1, "batch_size": 8}


@pytest.fixture(scope="session")
def gastrohun(made_once):
    stations = layouts.STATIONS[:3] + layouts.STATIONS[-1:]
    return {"gastrohun": made_once("gastrohun", lambda f: layouts.gastrohun(f, stations=stations))}


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "models"), [("architectures", 16), ("labels", 12)])
def test_gastrohun_image_presets_run_end_to_end(preset, models, gastrohun, tmp_path, published):
    study = from_preset(tmp_path / "study", f"gastrohun-{preset}", gastrohun, recipes=SHORT)
    study.stages()
    assert study.table("scores")["model"].nunique() == models
    assert (published[0]["yours"] != "not in this study").all()
    kappa = study.table("kappa")
    assert len(kappa.query("kind == 'model'").drop_duplicates(["rater_a", "rater_b"])) == 4 * models
    assert set(kappa.query("kind == 'model'")["items"]) == {8}  # disputed test images too


@pytest.mark.slow
def test_gastrohun_sequences_run_through_dvc_after_their_encoder(gastrohun, tmp_path):
    data = f"gastrohun={gastrohun['gastrohun']}"
    study = init(tmp_path / "study", "--preset", "gastrohun-sequences", "--data", data)
    shrink(study, TINY, recipes=SHORT, heads={"width": 16, "window": 5})
    assert len(study.rankshift("run").trained) >= 3
    assert study.table("scores")["model"].nunique() == len(study.versions()) == 25
    assert "86.30 ± 0.42" in (study / "reports/report.html").read_text()
    assert '"train@single-frame" -> "head@gru-fg"' in study.dvc("dag", "--dot").text

    shipped = study.rankshift("finalize", "gru-fg", "--out", "final")
    assert "training single-frame/fold-all" in shipped.text  # its encoder, on all images too
    assert {file.name for file in (study / "final").glob("[!.]*")} == {
        "checkpoint.safetensors",
        "model_card.md",
    }

    before = {cell.title: cell.fingerprint for cell in study.plan().cells}
    with study.editing() as params:
        params["recipes"]["gastrohun"]["lr"] = 0.1
    assert all(cell.fingerprint != before[cell.title] for cell in study.plan().cells)
