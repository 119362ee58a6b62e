import re
import resource
import shutil

import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from support.studies import SCRIPTS, TINY, environment, run

from rankshift.cli.main import main
from rankshift.errors import InputError
from rankshift.pipeline.commands.clean import find_leftovers
from rankshift.pipeline.commands.preview import preview, save_augmented
from rankshift.pipeline.stages.plan import plan_stage


def fingerprints(study):
    return {cell.title: cell.fingerprint for cell in study.plan().cells}


@pytest.mark.slow
def test_all_faults_are_listed_at_once_before_any_training(fresh):
    with fresh.editing() as params:
        params["recipes"]["plain"]["epocs"] = 2
        params["models"]["two"]["backbone"] = "test_resnett"
        params["label_spaces"]["findings"]["ignore"] = []
        params["targets"]["nobody"] = {"dataset": "site-b", "where": {"patient": "b77"}}
    (fresh / "data/site-b/frames/b01_000.png").unlink()
    (fresh / "data/site-a/frames/a02_001.png").write_bytes(b"not a picture")
    output = fresh.rankshift("run", status=2)
    for expected in (
        "recipes.plain.epocs: unknown key\n  Did you mean 'epochs'?",
        "models.two.backbone",
        "'test_resnet",
        "'bubbles' of site-c is neither mapped nor ignored",
        "no item has patient 'b77'",
        "b01_000.png",
        "a02_001.png",
    ):
        assert expected in output.text
    assert "Traceback" not in output.text
    assert output.trained == []


@pytest.mark.slow
def test_too_many_cells_are_refused_within_little_memory(draft):
    with draft.editing() as params:
        params["seeds"] = list(range(20_000))
        params["models"] = {f"m{n}": TINY | {"recipe": "plain"} for n in range(100)}
    # Arrow's own allocator and OpenBLAS reserve gigabytes that they never touch.
    lean = environment(ARROW_DEFAULT_MEMORY_POOL="system", OPENBLAS_NUM_THREADS="1")

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2_000_000_000,) * 2)

    output = run([SCRIPTS / "rankshift", "plan"], draft.folder, 2, lean, preexec_fn=cap)
    assert output.text.count("over 10,000 cells") == 1


@pytest.mark.slow
def test_weights_that_cannot_be_fetched_stop_the_run(fresh, tmp_path):
    with fresh.editing() as params:
        params["models"]["two"] |= {"backbone": "resnet18.a1_in1k", "pretrained": True}
    offline = environment(HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path / "empty"))
    output = run([SCRIPTS / "rankshift", "run"], fresh.folder, 2, offline)
    assert "models.two.backbone" in output.text
    assert output.trained == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("block", "entry", "message"),
    [
        ("targets", {"dataset": "site-a"}, "holds items that site-a trains on"),
        ("models", TINY | {"recipe": "plain", "folds": [4]}, "has no fold '4'"),
        ("models", TINY | {"recipe": "plain", "weights": "gone.pt"}, "gone.pt"),
        ("heads", {"encoder": "one", "kind": "gru", "recipe": "plain"}, "a head needs clips"),
    ],
)
def test_a_study_that_cannot_be_right_is_refused(draft, block, entry, message):
    with draft.editing() as params:
        params.setdefault(block, {})["extra"] = entry
    with pytest.raises(InputError, match=message):
        draft.plan()


@pytest.mark.slow
def test_what_would_fail_in_the_analysis_fails_in_the_plan(draft):
    with draft.editing() as params:
        del params["label_spaces"]
        params["analysis"]["subgroups"] = ["ages"]
    with pytest.raises(InputError) as caught:
        draft.plan()
    assert "targets.site-b: it can't be scored, as site-a has no class" in str(caught.value)
    assert "Did you mean 'age'?" in str(caught.value)


@pytest.mark.slow
def test_choosing_an_epoch_needs_validation_items_of_other_patients(draft):
    with draft.editing() as params:
        params["recipes"]["plain"]["keep"] = "best"
    with pytest.raises(InputError, match="need validation items"):
        draft.plan()
    with draft.editing() as params:
        params["sources"]["site-a"]["validation"] = 0.3
    for cell in draft.plan().cells:
        splits = (cell.data.train, cell.data.validation, cell.data.held_out)
        groups = [set(items.frame["group"]) for items in splits]
        assert all(groups)
        assert sum(map(len, groups)) == len(set().union(*groups)) == 6


@pytest.mark.slow
def test_fingerprints_ignore_names_paths_and_held_out_items(draft, tmp_path):
    table = pd.read_csv(draft / "data/site-a/labels.csv")
    table["split"] = [
        "test" if patient in ("a01", "a02") else "train" for patient in table["patient"]
    ]
    table.to_csv(draft / "data/site-a/labels.csv", index=False)
    with draft.editing() as params:
        del params["sources"]["site-a"]["folds"]
        params["label_spaces"]["findings"]["ignore"].append("unheard of")
    before = fingerprints(draft)

    outside = shutil.move(draft / "data/site-a", tmp_path / "elsewhere")
    (outside / "frames").rename(outside / "renamed")
    table["file"] = table["file"].str.replace("frames/", "renamed/")
    table.loc[0, "finding"] = "unheard of"
    Image.new("RGB", (9, 9)).save(outside / table.loc[1, "file"])
    table.iloc[::-1].to_csv(outside / "labels.csv", index=False)
    with draft.editing() as params:
        params["datasets"]["site-a"]["path"] = "../elsewhere/labels.csv"
        params["models"]["one"]["title"] = "Another title"
        params["recipes"]["plain"]["optimizer"] = "adamw"
    assert fingerprints(draft) == before

    table.loc[59, "finding"] = "ulcer" if table.loc[59, "finding"] != "ulcer" else "polyp"
    table.to_csv(outside / "labels.csv", index=False)
    assert set(fingerprints(draft).values()).isdisjoint(before.values())


@pytest.mark.slow
def test_a_model_of_another_source_is_scored_on_every_fold(draft):
    with draft.editing() as params:
        params["sources"]["site-b"] = {"dataset": "site-b", "test": 0.3}
        params["targets"]["site-b"] = {"source": "site-b"}
        params["models"] = {s: TINY | {"recipe": "plain", "source": s} for s in params["sources"]}
    assert {cell.title: [part.title for part in cell.parts] for cell in draft.plan().cells} == {
        "site-a/fold-0_seed-0": ["site-a.0", "site-b.0", "site-c"],
        "site-a/fold-1_seed-0": ["site-a.1", "site-b.0", "site-c"],
        "site-b/fold-0_seed-0": ["site-a.0", "site-a.1", "site-b.0", "site-c"],
    }


@pytest.mark.slow
def test_the_plan_says_what_would_run_and_why(study):
    with study.editing() as params:
        params["recipes"]["gentle"]["lr"] = 0.1
        params["models"]["one"]["repeats"] = [5]
        params["targets"]["few"] = {"dataset": "site-b", "cap": 2}
    found = preview(study.workspace, estimate=True)
    assert found.actions == {
        "one": {"predict: few": 2, "train: new": 2},
        "two": {"train: lr changed": 2},
        "three": {"predict: few": 2},
    }
    size = (study / "checkpoints/two/fold-0_seed-0/checkpoint.safetensors").stat().st_size
    assert found.checkpoint_bytes == pytest.approx(2 * 4 * size, rel=0.05)
    assert set(found.seconds) == {"one", "two", "three"}


@pytest.mark.slow
def test_the_plan_command_shows_each_models_work_and_time(draft, monkeypatch):
    monkeypatch.chdir(draft.folder)
    shown = CliRunner().invoke(main, ["plan"]).output
    assert "(synthetic data)" in shown
    assert len(re.findall(r"(one|two|three) +2 +train: new +\d+:\d\d:\d\d", shown)) == 3


@pytest.mark.slow
def test_augmented_frames_are_saved_as_a_sheet(draft):
    save_augmented(draft.workspace, "three", draft / "sheet.png")
    assert Image.open(draft / "sheet.png").width > 4 * 48


@pytest.mark.slow
def test_clean_lists_first_and_deletes_only_what_nothing_needs(study):
    assert find_leftovers(study.workspace) == []
    with study.editing() as params:
        del params["models"]["three"]
    leftovers = find_leftovers(study.workspace)
    assert {found.kind for found in leftovers} == {"cell", "predictions", "cache", "output"}
    assert "Add --delete" in study.rankshift("clean").text
    assert all(found.path.exists() for found in leftovers)
    study.rankshift("clean", "--delete")
    assert not any(found.path.exists() for found in leftovers)
    assert preview(study.workspace, False).actions == {
        model: {"up to date": 2} for model in ("one", "two")
    }
    assert len(list(study.folder.glob("mlruns/**/*.safetensors"))) == 6


@pytest.mark.slow
def test_the_audit_depends_on_whether_validation_items_pick_the_epoch(draft):
    with draft.editing() as params:
        params["sources"]["site-a"]["validation"] = 0.3
    plan_stage(draft.workspace)
    before = (draft / "plan/audit.json").read_text()
    with draft.editing() as params:
        params["recipes"]["gentle"]["keep"] = "best"
    plan_stage(draft.workspace)
    assert (draft / "plan/audit.json").read_text() != before


@pytest.mark.slow
def test_absolute_paths_keep_their_split_in_a_copy_and_count_as_seen(draft, tmp_path):
    table = pd.read_csv(draft / "data/site-a/labels.csv").drop(columns="patient")
    table["file"] = [str(draft / "data/site-a" / file) for file in table["file"]]
    table.to_csv(draft / "data/absolute.csv", index=False)
    entry = {"format": "table", "file": "file", "label": "finding"}
    with draft.editing() as params:
        params["datasets"]["site-a"] = entry | {"path": "data/absolute.csv"}
        params["sources"]["site-a"]["cap"] = 3
    copy = draft.copy(tmp_path / "deeper" / "copy")
    assert fingerprints(copy) == fingerprints(draft)

    with copy.editing() as params:
        params["datasets"]["again"] = entry | {"path": str(draft / "data/site-a/labels.csv")}
        params["targets"]["again"] = {"dataset": "again"}
    with pytest.raises(InputError, match="holds items that site-a trains on"):
        copy.plan()
