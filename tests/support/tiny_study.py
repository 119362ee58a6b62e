"""A study that runs in seconds, and all that two runs of it must have in common."""

import json
import math

import numpy as np
import yaml
from PIL import Image

from rankshift.tracking.connection import create_database
from support.studies import run, warm_environment
from support.warm_start import warm_python

PARAMS = """
study: {name: tiny}
datasets:
  images: {format: table, path: data/labels.csv, file: file, label: label, group: patient}
sources:
  home: {dataset: images, where: {hospital: north}, test: 0.4}
targets:
  north: {source: home}
  south: {dataset: images, where: {hospital: south}}
recipes:
  fast: {epochs: 2, lr: 1.0e-2, batch_size: 8}
  slow: {epochs: 2, lr: 1.0e-3, batch_size: 8}
models:
  one: {backbone: test_resnet, pretrained: false, size: 16, recipe: fast}
  two: {backbone: test_resnet, pretrained: false, size: 16, recipe: slow}
analysis: {figures: false, frames: false, resamples: 20}
"""
# Who ran it, at which commit, and which other scorings its run still holds.
HISTORY = ("rankshift.origin", "mlflow.source.git", "rankshift.scoring.", "rankshift.installed")
WITHOUT_THE_PAGE = """
from rankshift.cli.main import main
from rankshift.pipeline.stages import analyze
analyze.write_report = lambda *_: None
analyze.answer = lambda *_: []
main(["run", "--verbose"])
"""


def write_tiny_study(folder):
    """Into a folder that has git and DVC."""
    chance, rows = np.random.default_rng(0), ["file,label,patient,hospital"]
    for hospital in ("north", "south"):
        (folder / "data" / hospital).mkdir(parents=True)
        for number in range(30):
            pixels = chance.integers(0, 160, (16, 16, 3))
            pixels[..., number % 3] += chance.integers(0, 90)
            name = f"{hospital}/{number:02}.bmp"
            Image.fromarray(pixels.astype("uint8")).save(folder / "data" / name)
            rows.append(f"{name},{'abc'[number % 3]},{hospital}{number // 6},{hospital}")
    (folder / "data/labels.csv").write_text("\n".join(rows) + "\n")
    (folder / "params.yaml").write_text(PARAMS)
    create_database(folder / "mlruns/mlflow.db")


def rename(study, old, new):
    """Wherever params.yaml has that name, apart from the values that select rows."""

    def renamed(value):
        if isinstance(value, dict):
            return {renamed(k): v if k == "where" else renamed(v) for k, v in value.items()}
        return new if value == old else value

    params = renamed(yaml.safe_load((study / "params.yaml").read_text()))
    (study / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))


def relabel(study, hospital, number):
    """Moves a frame on to the next class."""
    lines = (study / "data/labels.csv").read_text().splitlines()
    row = next(i for i, line in enumerate(lines) if line.startswith(f"{hospital}/{number:02}"))
    file, label, *rest = lines[row].split(",")
    lines[row] = ",".join([file, "bca"["abc".index(label)], *rest])
    (study / "data/labels.csv").write_text("\n".join(lines) + "\n")


def mlflow_gc(study):
    command = [warm_python(), "-m", "mlflow", "gc", "--backend-store-uri", study.uri]
    run(command, study.folder, env=warm_environment(MLFLOW_TRACKING_URI=study.uri))


def quick_run():
    """`rankshift run` without the report's page and sentences, which take half of its time."""
    return [warm_python(), "-c", WITHOUT_THE_PAGE]


def dvc_command(*arguments):
    return [warm_python(), "-m", "dvc", *arguments]


def unrecorded(study):
    """What DVC finds changed, apart from the stages that always run."""
    status = json.loads(run(dvc_command("status", "--json"), study.folder).text)
    return {stage: why for stage, why in status.items() if why != ["always changed"]}


def tables(study):
    files = [*study.folder.glob("reports/*.csv"), *study.folder.glob("reports/plots/*")]
    files.append(study / "metrics.json")
    return {file.relative_to(study.folder).as_posix(): file.read_text() for file in files}


def store(study):
    """What MLflow shows of the current versions, of any study, without numbers or times."""
    client, shown, titles = study.client(), {}, {}
    for version in client.search_model_versions("tags.current = 'true'"):
        found = client.get_run(version.run_id)
        title = titles[version.name, str(version.version)] = f"{version.name}/{found.info.run_name}"
        assert title not in shown
        files = {file.path for file in client.list_artifacts(version.run_id, "model")}
        withdrawn = set() if "rankshift.decision" in version.tags else {"model/decision.json"}
        shown[title] = {
            "version's tags": _without_history(version.tags),
            "description": version.description or "",
            "state": (found.info.status, found.info.lifecycle_stage),
            "run's tags": _without_history(found.data.tags),
            "parameters": {
                name: found.data.tags.get(f"now.{name}", value)
                for name, value in found.data.params.items()
            },
            "metrics": _numbers(found.data.metrics),
            "datasets": {(i.dataset.name, i.dataset.digest) for i in found.inputs.dataset_inputs},
            "files": files - withdrawn,
        }
    shown["aliases"] = {
        alias: titles.get((model.name, str(number)), "not current")
        for model in client.search_registered_models()
        for alias, number in model.aliases.items()
    }
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    shown["models"] = sorted(
        (m.name, sorted(m.params.items()), sorted((score.key, score.value) for score in m.metrics))
        for m in client.search_logged_models(experiments)
    )
    return shown


def analyses(study):
    """The winners, metrics and scores of each finished analysis run."""
    found = []
    for analysis in study.runs("analysis"):
        location = analysis.info.artifact_uri.removeprefix("rankshift:/")
        scores = study / "mlruns/artifacts" / location / "scores.csv"
        if analysis.info.status == "FINISHED" and scores.exists():
            winners = {k: v for k, v in analysis.data.tags.items() if k.startswith("winner.")}
            found.append((winners, _numbers(analysis.data.metrics), scores.read_text()))
    return found


def afresh(study, new, folder):
    """A study that has only ever had these settings and labels. `new` has never run."""
    fresh = new.copy(folder)
    for name in ("params.yaml", "data/labels.csv"):
        (fresh / name).write_bytes((study / name).read_bytes())
    run(quick_run(), fresh.folder)
    return fresh


def assert_alike(study, fresh):
    assert tables(study) == tables(fresh)
    shown, expected = store(study), store(fresh)
    for title in expected.keys() - {"aliases", "models"}:  # MLflow can't take a dataset off a run
        assert shown[title].pop("datasets") >= expected[title].pop("datasets")
    assert shown == expected
    (analysis,) = analyses(fresh)
    assert analysis in analyses(study)
    assert unrecorded(study) == {}


def _without_history(tags):
    return {name: value for name, value in tags.items() if not name.startswith((*HISTORY, "now."))}


def _numbers(metrics):
    """A NaN stands for a score that was taken away."""
    return {k: v for k, v in metrics.items() if k != "seconds" and not math.isnan(v)}
