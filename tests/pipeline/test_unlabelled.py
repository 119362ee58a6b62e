import json
import shutil

import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import rankshift
from rankshift import InputError
from rankshift.files import write_text
from rankshift.pipeline.planning.labelling_files import rescue_saved_files, unused_answer_files

NEW = {"dataset": "new", "unlabelled": True, "ask": 20, "answers": "answers.csv"}


def add_new_site(study):
    """Site b's frames once more, with their labels on disk, and a vendor's file for them."""
    shutil.copyfile(study / "data/site-b/labels.csv", study / "data/site-b/new.csv")
    truth = pd.read_csv(study / "data/site-b/new.csv")
    truth[["file"]].assign(prediction=truth["finding"]).to_csv(study / "vendor.csv", index=False)
    with study.editing() as params:
        params["datasets"]["new"] = params["datasets"]["site-b"] | {"path": "data/site-b/new.csv"}
        params["targets"]["new"] = NEW
        params["models"]["vendor"] = {"predictions": {"new": "vendor.csv"}}
    return study.rankshift("run")


def tables(study):
    return {file: file.read_bytes() for file in (study / "reports").rglob("*.csv")}


@pytest.mark.slow
def test_an_unlabelled_target_gets_a_request_and_leaves_the_other_results_alone(
    finished, changed_once
):
    study, output = changed_once(add_new_site)
    assert output.trained == []
    assert "Without labels, the best guess for new is" in output.text
    assert "Label the 20 frames asked for at new. Open labelling/new/label.html" in output.text
    assert "choice for the labelled sites" in output.text
    assert study.table("scores").equals(finished.table("scores"))
    choice = rankshift.load_results(study.folder).choice
    assert set(choice["model"]) == {"one", "two", "three", "vendor"}
    assert choice["value"].isna().all()
    assert len(pd.read_csv(study / "labelling/new/to_label.csv")) == 20
    assert list(study.folder.rglob("label.html")) == [study / "labelling/new/label.html"]
    visible = study.git("status", "--porcelain", "--untracked-files=all").text
    assert "labelling/new/to_label.csv" in visible
    assert "label.html" not in visible

    scores = study.table("scores").query("space == 'findings' and metric == 'macro_f1'")
    scores = scores.pivot(index="model", columns="target", values="value")
    record = study.table("unlabelled/new/track_record").query("choice != 'random'")
    assert set(record["target"]) == {"site-b", "site-c"}
    assert record["regret"].notna().sum() > 2
    for row in record.dropna(subset="regret").itertuples():
        assert row.regret == pytest.approx(
            scores[row.target].max() - scores.loc[row.model, row.target]
        )
    assert set(record.query("choice == 'home'")["model"]) == {scores["site-a"].idxmax()}


@pytest.mark.slow
def test_labels_on_disk_change_nothing_and_answers_need_no_inference(
    finished, changed_once, tmp_path
):
    study = changed_once(add_new_site)[0].copy(tmp_path / "study")
    truth, before = pd.read_csv(study / "data/site-b/new.csv"), tables(study)
    truth.assign(finding="no such class").to_csv(study / "data/site-b/new.csv", index=False)
    shutil.rmtree(study / "labelling")  # as after a clone and `dvc pull`
    study.rankshift("run")
    assert tables(study) == before
    assert (study / "labelling/new/label.html").exists()

    labels = truth.set_index("file")["finding"]
    form = pd.read_csv(study / "labelling/new/to_label.csv")
    form.assign(label=form["item"].map(labels)).to_csv(study / "answers.csv", index=False)
    with study.editing() as params:
        params["targets"]["new"]["ask"] = 1000
    assert "From 20 labels" in (
        study.rankshift("run") and (study / "reports/report.html").read_text()
    )

    predicted = {file: file.stat().st_mtime_ns for file in study.folder.glob("predictions/*/*/*")}
    form = pd.read_csv(study / "labelling/new/to_label.csv")
    form.assign(label=form["item"].map(labels)).to_csv(study / "answers.csv", index=False)
    study.dvc("repro")
    assert predicted == {file: file.stat().st_mtime_ns for file in predicted}
    found = study.table("choice").set_index("model")["value"]
    expected = study.table("scores").query(
        "target == 'site-b' and space == 'findings' and metric == 'macro_f1'"
    )
    assert found.to_dict() == pytest.approx(
        dict(expected[["model", "value"]].to_numpy()) | {"vendor": 1}
    )
    assert (
        json.loads((study / "metrics.json").read_text())["unlabelled"]["new"]["model"] == "vendor"
    )
    logged = [
        run.data
        for run in study.runs("analysis")
        if run.data.metrics.get("analysis/unlabelled/new/labels") == 60
    ]
    assert [data.tags["unlabelled.new.model"] for data in logged] == ["vendor"]
    kept = study / "reports/unlabelled/new/answers-1.csv"
    assert kept.read_bytes() == (study / "answers.csv").read_bytes()
    assert not list(study.folder.rglob("label.html"))  # as nothing is left to label


@pytest.mark.slow
def test_answers_saved_beside_a_page_are_kept_and_are_used_or_pointed_out(changed_once, tmp_path):
    study = changed_once(add_new_site)[0].copy(tmp_path / "study")
    form = pd.read_csv(study / "labelling/new/to_label.csv")
    saved = form.assign(label=["normal", "ulcer"] * 10)
    then = study / "reports/unlabelled/new"  # where the page of 0.2.0 lay
    shutil.move(study / "labelling/new/label.html", then)
    saved[:10].to_csv(then / "answers.csv", index=False)
    saved.to_csv(then / "answers-2.csv", index=False)
    study.dvc("repro")
    assert pd.read_csv(study / "labelling/new/answers.csv").equals(saved[:10])
    assert pd.read_csv(study / "labelling/new/answers-2.csv").equals(saved)
    assert set(study.table("choice")["labels"]) == {10}
    answer = (study / "reports/answer.txt").read_text()
    assert "labelling/new/answers-2.csv holds answers that are not used" in answer
    assert list(study.folder.rglob("label.html")) == [study / "labelling/new/label.html"]


@pytest.mark.slow
def test_a_rescued_file_replaces_none_and_a_filled_form_is_pointed_out(draft):
    with draft.editing() as params:
        params["datasets"]["new"] = {"format": "folders", "path": "data/site-d/frames"}
        params["targets"]["new"] = NEW
    files = {
        "labelling/new/answers.csv": "a,normal",
        "labelling/new/to_label.csv": "c,ulcer",
        "labelling/new/to_label-before-1.csv": "a,polyp",
        "reports/unlabelled/new/answers.csv": "b,ulcer",
        "reports/unlabelled/new/answers-1.csv": "a,normal",
        "reports/unlabelled/gone/answers.csv": "d,ulcer",
    }
    for name, row in files.items():
        write_text(draft / name, f"item,label\n{row}\n")
    settings = draft.plan().settings
    rescue_saved_files(draft.workspace, settings)
    assert [path.name for path in draft.folder.glob("reports/*/*/*")] == ["answers-1.csv"]
    assert "a,normal" in (draft / "labelling/new/answers.csv").read_text()
    assert "d,ulcer" in (draft / "labelling/gone/answers.csv").read_text()
    assert list(unused_answer_files(settings, "new", draft.workspace)) == [
        "labelling/new/answers (1).csv",
        "labelling/new/to_label.csv",
    ]


@pytest.mark.slow
def test_an_unlabelled_target_of_training_frames_is_marked_as_leaking(tiny):
    for hospital in ("north", "south"):
        shutil.copytree(tiny / "data" / hospital, tiny / "data/export" / hospital)
    with tiny.editing() as params:
        params["datasets"]["export"] = {"format": "folders", "path": "data/export"}
        params["targets"]["new"] = {"dataset": "export", "unlabelled": True}
    tiny.stages()
    listed = pd.read_csv(tiny / "audit/leaked_items.csv")
    leaked = listed.query("split_b == 'new'")["item"].nunique()
    assert leaked >= 18
    answer = (tiny / "reports/answer.txt").read_text()
    assert f"new: {leaked} of the 60 frames leak from the training data" in answer


@pytest.mark.slow
@pytest.mark.parametrize(
    "dataset",
    [
        {"format": "folders", "path": "data/site-d/frames"},
        {"format": "table", "path": "data/site-d/frames.csv", "group": "patient"},
    ],
)
def test_a_plain_folder_or_a_table_without_labels_is_a_target(dataset, small_study, tmp_path):
    study = small_study.copy(tmp_path / "study")
    with study.editing() as params:
        params["datasets"]["new"], params["targets"]["new"] = dataset, NEW
    planned = study.plan()
    assert [len(part.items) for part in planned.parts if part.unlabelled] == [60]
    assert not [text for text in planned.warnings if "'new'" in text]


@pytest.mark.slow
def test_a_study_ranks_logs_and_chooses_by_quadratic_kappa(changed_once, tmp_path):
    study = changed_once(add_new_site)[0].copy(tmp_path / "study")
    order = sorted(set(study.table("class_counts").query("space == 'findings'")["label"]))
    order = [*order[1:], order[0]]
    with study.editing() as params:
        params["analysis"] |= {"metric": "quadratic_kappa", "order": order}
    assert study.rankshift("run").trained == []
    results, client = rankshift.load_results(study.folder), study.client()
    assert (results.space, results.metric) == ("findings", "quadratic_kappa")
    assert set(results.choice["metric"]) == {"quadratic_kappa"}
    version = client.get_model_version_by_alias("demo", "best-site-b-quadratic_kappa")
    rows = results.predictions("site-b", "findings").merge(
        pd.DataFrame([{key: version.tags[key] for key in ("model", "fold", "seed")}])
    )
    expected = cohen_kappa_score(
        rows["truth"], rows["predicted"], labels=order, weights="quadratic"
    )
    logged = client.get_run(version.run_id).data.metrics["site-b/findings/quadratic_kappa"]
    assert logged == pytest.approx(expected)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (NEW | {"cap": 5}, "`cap` needs labels"),
        (NEW | {"unlabelled": False}, "Set `unlabelled`"),
        ({"dataset": "new"}, "set `unlabelled: true`"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(target, message, small_study, tmp_path):
    study = small_study.copy(tmp_path / "study")
    with study.editing() as params:
        params["datasets"]["new"] = {"format": "folders", "path": "data/site-d/frames"}
        params["targets"]["new"] = target
    with pytest.raises(InputError, match=message):
        study.plan()
