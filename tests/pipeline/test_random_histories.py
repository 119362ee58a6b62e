"""Whatever was done to a study, its next run must end as a new study's first run does.

RANKSHIFT_TEST_HISTORIES sets how many seeded histories are tried.
"""

import os
import random
import shutil
import signal
import time

import pytest
import yaml
from support import tiny_study
from support.studies import run, started, wait_for
from support.tiny_study import dvc_command, mlflow_gc, quick_run, relabel, rename

pytestmark = pytest.mark.slow

HISTORIES = int(os.environ.get("RANKSHIFT_TEST_HISTORIES", "2"))
MILESTONES = ("need work", "stage plan", "stage register", "stage analyze", "stage publish")


def settings(study):
    return yaml.safe_load((study / "params.yaml").read_text())


def toggle(block, key, value):
    if block.pop(key, None) is None:
        block[key] = value


def edit(study, chance):
    what = chance.choice(
        ["metric", "question", "model", "target", "rate", "title", "synthetic", "north", "south"]
    )
    if what in ("north", "south"):
        relabel(study, what, chance.randrange(30))
        return f"relabel in {what}"
    with study.editing() as params:
        model, recipe = (next(iter(params[block].values())) for block in ("models", "recipes"))
        match what:
            case "metric":
                toggle(params["analysis"], "metric", "mcc")
            case "question":
                toggle(params["analysis"], "positive", "a")
            case "model":
                toggle(params["models"], "extra", model | {"size": 24})
            case "target":
                some = {"dataset": "images", "where": {"patient": ["south0", "south1", "south2"]}}
                toggle(
                    params["targets"], "some", some | {"dataset": next(iter(params["datasets"]))}
                )
            case "rate":
                recipe["lr"] = chance.choice([0.003, 0.02])
            case "title":
                toggle(model, "title", "The first")
            case "synthetic":
                toggle(params["study"], "synthetic", True)
    return f"edit the {what}"


def rename_something(study, chance):
    params = settings(study)
    block = chance.choice(["study", "datasets", "sources", "targets", "recipes", "models"])
    old = params["study"]["name"] if block == "study" else chance.choice(list(params[block]))
    new = old.removesuffix("-new") if old.endswith("-new") else f"{old}-new"
    rename(study, old, new)
    return f"rename {old} to {new}"


def delete_in_mlflow(study, chance):
    client = study.client()
    versions = sorted(study.versions(), key=lambda v: (v.name, int(v.version)))
    runs = sorted(study.runs() + study.runs("analysis"), key=lambda r: r.info.start_time)
    experiments = [e.experiment_id for e in client.search_experiments() if e.name != "Default"]
    entries = client.search_logged_models(experiments) if experiments else []
    models = client.search_registered_models()
    options = {
        "alias": [
            (client.delete_registered_model_alias, model.name, alias)
            for model in models
            for alias in sorted(model.aliases)
        ],
        "run": [(client.delete_run, found.info.run_id) for found in runs],
        "version": [(client.delete_model_version, v.name, v.version) for v in versions],
        "registered model": [(client.delete_registered_model, model.name) for model in models],
        "experiment": [(client.delete_experiment, number) for number in experiments],
        "entry of the Models tab": [(client.delete_logged_model, e.model_id) for e in entries],
        "version's tag": [
            (client.delete_model_version_tag, v.name, v.version, key)
            for v in versions
            for key in sorted(v.tags)
        ],
        "run's tag": [
            (client.delete_tag, found.info.run_id, key)
            for found in runs
            for key in sorted(found.data.tags)
            if key.startswith(("title", "dataset.", "winner."))
        ],
        "run's files": [
            (shutil.rmtree, folder)
            for found in runs
            for folder in study.folder.glob(f"mlruns/artifacts/*/{found.info.run_id}")
        ],
    }
    if not (kinds := [kind for kind, calls in options.items() if calls]):
        return "nothing is left to delete"
    kind = chance.choice([*kinds, *["run"] * ("run" in kinds)])
    delete, *arguments = chance.choice(options[kind])
    delete(*arguments)
    if collects := kind in ("run", "experiment") and chance.random() < 0.6:
        mlflow_gc(study)
    return f"delete: {kind} {arguments[-1]}{', and gc' * collects}"


def interrupt(study, chance):
    """Kills a run, or edits its inputs while it goes on."""
    milestone, seconds = chance.choice(MILESTONES), chance.uniform(0, 0.3)
    kills, log = chance.random() < 0.7, study.folder.with_name("log")
    log.write_text("")
    with started(quick_run(), study.folder, log) as process:
        wait_for(lambda: milestone in log.read_text() or process.poll() is not None)
        time.sleep(seconds)
        done = "kill" if kills else edit(study, chance)
        if not kills:
            process.wait(300)
    assert "Traceback" not in log.read_text(), log.read_text()
    if process.returncode not in (0, -signal.SIGKILL):
        assert "changed while the study ran" in log.read_text(), log.read_text()
    return f"{done}, {seconds:.2f} s after '{milestone}': status {process.returncode}"


def complete_run(study, chance):
    is_plain = chance.random() < 0.5
    run(dvc_command("repro") if is_plain else quick_run(), study.folder)
    return "dvc repro" if is_plain else "rankshift run"


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_the_next_run_ends_as_a_new_studys_does(seed, tiny, tiny_new, tmp_path):
    chance = random.Random(seed)
    steps = [edit, edit, rename_something, rename_something, delete_in_mlflow, delete_in_mlflow]
    steps += [interrupt, chance.choice([interrupt, complete_run, delete_in_mlflow])]
    chance.shuffle(steps)
    for step in steps:
        print(step(tiny, chance))
    run(quick_run(), tiny.folder)
    tiny_study.assert_alike(tiny, tiny_study.afresh(tiny, tiny_new, tmp_path / "fresh"))
