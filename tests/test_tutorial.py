import re
from pathlib import Path

import pandas as pd
import pytest
import timm
import yaml
from support.studies import Study, run, warm_environment

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.extended
def test_the_tutorial_runs_as_written(tmp_path):
    blocks = re.findall(
        r"```(sh|yaml)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL
    )
    (params,) = [text for kind, text in blocks if kind == "yaml"]
    assert len(params.splitlines()) == 10
    steps = [
        text if kind == "sh" else f"cat > params.yaml <<'END'\n{text}END" for kind, text in blocks
    ]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    output = run(["bash", "-ec", "\n".join(steps)], tmp_path)

    study = Study(tmp_path / "clinic")
    assert len(output.trained) == 6
    scores = study.table("scores").query("metric == 'mauroc'")
    assert scores.groupby("target").size().to_dict() == {"north": 3, "south": 3}
    assert scores.query("target == 'north'")["value"].max() > 0.8
    assert len(pd.read_csv(study / "scores.csv")) == len(pd.read_csv(study / "data/labels.csv"))


def follow_the_lesion_tutorial(folder, data, override=None):
    text = (ROOT / "docs/tutorial-lesion.md").read_text()
    make, settings, finish = re.findall(r"```(?:sh|yaml)\n(.*?)```", text, re.DOTALL)
    samples = {"KVASIR": str(data / "kvasir-capsule-sample"), "CV2024": str(data / "cv2024-sample")}
    run(["bash", "-ec", make], folder, env=warm_environment(**samples))
    study = Study(folder / "lesion")
    with study.editing() as params:
        datasets = params["datasets"]
        params.clear()
        params |= {"datasets": datasets, **yaml.safe_load(settings), "override": override or {}}
        params["analysis"]["resamples"] = 50
        # Embedding with this one would take half of the test's time.
        assert timm.get_pretrained_cfg(params["models"]["resnet50"]["backbone"]).hf_hub_id
        params["models"]["resnet50"] |= {"backbone": "test_resnet", "pretrained": False}
    return study, run(["bash", "-ec", finish], study.folder).text


def test_the_lesion_tutorial_ends_in_a_table_for_see_ai(tmp_path, reference_data):
    smaller = {"models": {"size": 32}, "sources": {"cap": 10}, "targets": {"cap": 20}}
    study, output = follow_the_lesion_tutorial(tmp_path, reference_data, smaller)
    assert "| Site | Model | AUROC | Average precision | Sensitivity | Specificity |" in output
    assert set(study.table("thresholds")["set_on"]) == {"(validation)"}
    counts = study.table("two_by_two").query("target == 'see-ai'")
    assert len(counts) == 4
    assert set(counts["fp"] + counts["tn"]) == {20}
    named = re.findall(
        r"`([a-z-]+)`", (ROOT / "docs/tutorial-lesion.md").read_text().split("## 3.")[1]
    )
    saved = {file.stem for file in (study / "reports").glob("*/*")}
    assert len(named) == 8
    assert set(named) <= saved
