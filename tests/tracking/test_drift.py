"""After a run, the MLflow store agrees with the study."""

import math

import pytest
from support.tiny_study import analyses, mlflow_gc, rename, store

from rankshift.config.analysis import Options
from rankshift.errors import StageError
from rankshift.pipeline.commands.collect import analyze_versions

pytestmark = pytest.mark.slow


def version_of(study, model, name="tiny"):
    (version,) = study.client().search_model_versions(f"name = '{name}' and tags.model = '{model}'")
    return version


def test_after_gc_a_version_comes_back_with_what_users_gave_it(tiny, tiny_finished, tmp_path):
    client, lost = tiny.client(), version_of(tiny, "two")
    client.set_registered_model_alias("tiny", "chosen", lost.version)
    client.set_model_version_tag("tiny", lost.version, "checked", "yes")
    client.delete_run(lost.run_id)
    mlflow_gc(tiny)
    with pytest.raises(StageError, match="models:/tiny/2 and its files are gone"):
        analyze_versions(tiny.uri, "", (), Options(resamples=20), tmp_path / "out", False)

    assert tiny.rankshift("run").trained == []
    shown = store(tiny)
    title = shown["aliases"].pop("chosen")
    assert title.startswith("tiny/two/")
    assert shown[title]["version's tags"].pop("checked") == "yes"
    assert shown == store(tiny_finished)
    assert len(tiny.versions()) == 2


def test_what_is_deleted_from_an_idle_study_is_put_back(tiny, tiny_finished):
    for _ in range(2):  # so that both stages have noted that there is nothing to do
        tiny.stages(page=False)
    client = tiny.client()
    client.delete_registered_model_alias("tiny", "best-north-macro_f1")
    client.delete_model_version_tag("tiny", "1", "current")
    client.delete_model_version_tag("tiny", "2", "rankshift.checkpoint")
    for found in (*tiny.runs("analysis"), tiny.runs()[0]):
        client.delete_run(found.info.run_id)
    tiny.rankshift("run")
    assert store(tiny) == store(tiny_finished)
    assert analyses(tiny) == analyses(tiny_finished)
    assert len(tiny.versions()) == 2


def test_renamed_things_keep_their_version_and_their_old_names_are_marked(tiny):
    before = version_of(tiny, "one")
    tiny.client().log_metric(before.run_id, "south/by/hand", 1)
    score = tiny.client().get_run(before.run_id).data.metrics["south/native/macro_f1"]
    rename(tiny, "fast", "quick")
    rename(tiny, "south", "away")
    tiny.stages(page=False)
    version = version_of(tiny, "one")
    assert (version.version, version.run_id) == (before.version, before.run_id)
    found = tiny.client().get_run(version.run_id)
    assert version.tags["recipe"] == found.data.tags["now.recipe"] == "quick"
    numbers = {name: value for name, value in found.data.metrics.items() if not math.isnan(value)}
    assert [name for name in numbers if "south" in name] == ["south/by/hand"]
    assert numbers["away/native/macro_f1"] == score
    assert "away" in [used.dataset.name for used in found.inputs.dataset_inputs]

    rename(tiny, "quick", "fast")
    rename(tiny, "away", "south")
    tiny.stages(page=False)
    shown = tiny.client().get_run(version.run_id).data
    assert "now.recipe" not in shown.tags
    assert shown.metrics["south/native/macro_f1"] == score


def test_a_renamed_study_leaves_nothing_current_but_a_copy_under_another_name_does(
    tiny, tmp_path, monkeypatch
):
    def current():
        return {title.partition("/")[0] for title in store(tiny)} - {"aliases", "models"}

    copy = tiny.copy(tmp_path / "copy")
    rename(copy, "tiny", "copied")
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", tiny.uri)
        copy.stages(page=False)
    assert current() == {"tiny", "copied"}
    rename(tiny, "tiny", "renamed")
    tiny.stages(page=False)
    assert current() == {"renamed", "copied"}
    assert tiny.client().get_registered_model("tiny").aliases == {}


def test_a_renamed_study_whose_versions_were_deleted_leaves_no_entry_behind(tiny):
    tiny.client().delete_registered_model("tiny")
    rename(tiny, "tiny", "renamed")
    tiny.stages(page=False)
    assert [name.split()[0] for name, *_ in store(tiny)["models"]] == ["one", "two"]
