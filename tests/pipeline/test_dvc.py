import csv
import io
import json
import re
import shutil

import pandas as pd
import pytest
from PIL import Image
from support.studies import Study, run, warm_environment, without_the_page
from support.tiny_study import analyses, store

from rankshift.config.analysis import Options
from rankshift.pipeline.commands.collect import analyze_versions
from rankshift.pipeline.stages.dispatch import run_stage
from rankshift.pipeline.stages.skipping import restore_registration

pytestmark = pytest.mark.slow


def repro_again(study):
    return study.dvc("repro")


def test_a_second_repro_trains_nothing_and_adds_no_run(changed_once):
    study, output = changed_once(repro_again)
    assert output.trained == []
    assert "Stage 'analyze' didn't change" in output.text
    study.assert_tracked_once()
    assert study.git("status", "--porcelain").text == ""


def test_after_a_second_repro_registering_needs_no_mlflow(changed_once, finished):
    study, _ = changed_once(repro_again)
    (study / "registry.json").unlink()
    assert restore_registration(study.workspace)
    assert (study / "registry.json").read_text() == (finished / "registry.json").read_text()


def test_registering_needs_mlflow_again_once_the_store_changes(study):
    run_stage("register", study.workspace)
    assert restore_registration(study.workspace)
    study.client().delete_model_version("demo", "2")
    assert not restore_registration(study.workspace)


def test_a_checkpoint_takes_its_space_only_twice(changed_once):
    study, _ = changed_once(repro_again)
    folders = [study / name for name in ("checkpoints", ".rankshift", "mlruns", ".dvc/cache")]
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    weights = (study / "checkpoints/one/fold-0_seed-0/checkpoint.safetensors").read_bytes()
    same = [f for f in files if f.stat().st_size == len(weights) and f.read_bytes() == weights]
    assert len(same) == 4
    assert len({file.stat().st_ino for file in same}) == 2


def run_variant(study):
    return study.dvc("exp", "run", "--name", "faster", "-S", "recipes.gentle.lr=5e-3")


def test_a_variant_retrains_only_its_recipe_and_moves_no_alias(changed_once, finished):
    study, output = changed_once(run_variant)
    assert output.trained == ["two/fold-0_seed-0", "two/fold-1_seed-0"]
    assert study.aliases() == finished.aliases()


def test_a_variant_tags_and_reports_exactly_its_cells(changed_once):
    study, _ = changed_once(run_variant)
    new = [run for run in study.runs() if run.data.tags.get("dvc.experiment") == "faster"]
    assert [run.data.params["lr"] for run in new] == ["0.005"] * 2
    assert sum("variant.faster" in run.data.tags for run in study.runs()) == 6
    assert set(study.table("cells").groupby("model")["seed"].size()) == {
        len(study.table("cells")) / 3
    }


def test_analyze_names_a_variant_by_its_experiment(changed_once, finished, tmp_path):
    study, _ = changed_once(run_variant)
    with without_the_page():
        condition, options = "tags.model = 'two'", Options(resamples=20)
        analyze_versions(study.uri, condition, ["site-b"], options, tmp_path, figures=False)
    found = pd.read_csv(tmp_path / "scores.csv").query("metric == 'mauroc'")
    expected = {
        name: source.table("scores")
        .query("model == 'two' and target == 'site-b' and metric == 'mauroc'")["value"]
        .item()
        for name, source in (("two", finished), ("two (faster)", study))
    }
    assert dict(zip(found["model"], found["value"], strict=True)) == pytest.approx(expected)


def test_dvc_shows_a_variants_metrics_and_plots(changed_once):
    study, _ = changed_once(run_variant)
    assert "macro_f1.site-b" in study.dvc("metrics", "diff", "--all").text
    study.dvc("plots", "show")
    page = (study / "dvc_plots/index.html").read_text()
    assert all(title in page for title in ("Training loss", "Rank of each", "Regret", "agreement"))


def test_dvcs_difference_for_a_model_is_between_that_models_scores(changed_once, finished):
    study, _ = changed_once(run_variant)
    shown = json.loads(study.dvc("metrics", "diff", "--all", "--json").text)["metrics.json"]
    before, after = (
        s.table("scores").query("space == 'findings' and metric == 'macro_f1'")
        for s in (finished, study)
    )
    pairs = before.merge(after, on=["model", "target"])
    assert len(pairs) == 9
    assert (pairs["value_x"] != pairs["value_y"]).any()
    for row in pairs.itertuples():
        difference = shown[f"scores.macro_f1.{row.model}.{row.target}"]["diff"]
        assert difference == pytest.approx(row.value_y - row.value_x, abs=2e-4)


def test_a_run_shows_progress_and_ends_with_the_answer_even_when_idle(tiny):
    with tiny.editing() as params:
        params["analysis"]["resamples"] = 30
    busy, idle, verbose = (tiny.rankshift("run", *more).text for more in ((), (), ["--verbose"]))
    answer = (tiny / "reports/answer.txt").read_text()
    assert json.loads((tiny / "metrics.json").read_text())["recommended"]["model"] in answer
    assert all(text.endswith(answer) and text.count(answer) == 1 for text in (busy, idle, verbose))
    assert "analysing" in busy
    assert not re.search("stage|dvc|git add", busy + idle, re.IGNORECASE)
    assert "Stage 'analyze' didn't change" in verbose


def test_a_new_target_and_label_space_retrain_nothing(study):
    before = study.results()
    with study.editing() as params:
        params["targets"]["older"] = {"dataset": "site-c", "where": {"age": "60 and over"}}
        sick = ["bleeding", "ulcer", "polyp", "fresh blood", "clot", "ulceration", "blood", "mass"]
        classes = {"well": ["normal", "healthy", "no finding", "bubbles"], "sick": sick}
        params["label_spaces"]["binary"] = {"classes": classes}
    assert study.dvc("repro").trained == []
    scores = study.table("scores")
    assert len(scores.query("target == 'older' and space == 'binary' and metric == 'mcc'")) == 3
    after = study.results()
    assert all(after[name] == value for name, value in before.items() if "reports" not in name)
    assert all("older/binary/mcc" in run.data.metrics for run in study.runs())
    assert len(study.versions()) == 6


def test_a_changed_training_image_retrains_the_cells_that_use_it(study):
    path = study.plan().cells[0].data.train.files[0]
    Image.open(path).rotate(90).save(path)
    assert "training items changed" in study.rankshift("plan", "--no-estimate").text
    trained = study.rankshift("run").trained
    assert trained == ["one/fold-0_seed-0", "three/fold-0_seed-0", "two/fold-0_seed-0"]


def test_a_deleted_store_comes_back_without_training(tiny, tiny_finished):
    shutil.rmtree(tiny / "mlruns")
    assert tiny.dvc("repro").trained == []
    tiny.assert_tracked_once(cells=2, epochs=2)
    assert store(tiny) == store(tiny_finished)
    assert analyses(tiny) == analyses(tiny_finished)


def test_a_second_clone_pulls_and_then_trains_only_a_new_seed(tiny_finished, tmp_path):
    study = tiny_finished.copy(tmp_path / "moved étude")
    study.dvc("remote", "add", "--default", "shelf", str(tmp_path / "remote"))
    study.commit()
    study.dvc("push")
    run(["git", "clone", study.folder, "clone"], tmp_path)
    clone = Study(tmp_path / "clone")
    clone.dvc("pull")
    shutil.rmtree(clone / "reports")
    assert clone.dvc("repro").trained == []
    assert clone.results() == study.results()
    clone.assert_tracked_once(cells=2, epochs=2)

    with clone.editing() as params:
        params["models"]["two"]["seeds"] = [0, 7]
    assert clone.dvc("repro").trained == ["two/fold-0_seed-7"]


@pytest.mark.extended
def test_queued_variants_share_cells_and_one_store(finished, tmp_path):
    study = finished.copy(tmp_path / "no accents")  # DVC's own copies fail on those
    for name, lr in (("low", 0.001), ("high", 0.02)):
        changes = ["-S", f"recipes.gentle.lr={lr}", "-S", "models.three.size=40"]
        study.dvc("exp", "run", "--queue", "--name", name, *changes, env=warm_environment())
    study.dvc("exp", "run", "--run-all", env=warm_environment())

    shown = list(csv.DictReader(io.StringIO(study.dvc("exp", "show", "--csv").text)))
    variants = {row["Experiment"]: row for row in shown if row["Experiment"]}
    assert sorted(variants) == ["high", "low"]
    assert all(row["winner.site-b"] and row["regret.site-b"] for row in variants.values())

    runs = study.runs()
    assert len(runs) == 6 + 2 + 2 + 2
    assert len([run for run in runs if run.data.params["size"] == "40"]) == 2
    for name, lr in (("low", "0.001"), ("high", "0.02")):
        used = [run.data.params for run in runs if f"variant.{name}" in run.data.tags]
        assert len(used) == 6
        assert {params["lr"] for params in used if params["model"] == "two"} == {lr}
    names = {run.data.tags.get("dvc.experiment") for run in study.runs("analysis")}
    assert names == {None, "low", "high"}
    assert json.loads((study / "metrics.json").read_text())["frames"] == "synthetic"
