"""A study's flow and table of sites, against counts made of its files with pandas."""

import re
import shutil

import pandas as pd
import pytest
import yaml
from support import layouts
from support.flows import (
    assert_adds_up,
    assert_study_adds_up,
    by_hand,
    planned_without_media,
    results_of_a_guess,
    steps,
)
from support.studies import TINY, Study

import rankshift
from rankshift.config.analysis import Options
from rankshift.config.data import Dataset
from rankshift.datasets.manifest import build_manifest, read_manifest
from rankshift.pipeline.commands.collect import analyze_versions
from rankshift.pipeline.stages.development import of_study
from rankshift.pipeline.study_plan import matches_plan, write_plan
from rankshift.predictions.stored import read_predictions
from rankshift.report.blocks import Passage
from rankshift.report.context import Context
from rankshift.report.sections.paper import for_the_paper
from rankshift.report.view import leading_view


def study_of(folder, **params):
    params = {"models": {"one": TINY}, "analysis": {"resamples": 20}} | params
    (folder / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))
    return Study(folder)


def paragraphs(study, results):
    development = of_study(planned_without_media(study), study.workspace, ["one"])
    blocks = for_the_paper(leading_view(results, False), Context(development=development))
    return " ".join(block.text for block in blocks if isinstance(block, Passage))


def listed(folder, name="labels.csv", patient="secret-{}"):
    """Four patients of six frames."""
    rows = [(f"{name}{n}.png", "xy"[n % 2], patient.format(n // 6)) for n in range(24)]
    pd.DataFrame(rows, columns=["file", "label", "patient"]).to_csv(folder / name, index=False)
    return {"format": "table", "path": name, "group": "patient"}


def messy(study):
    """The north is as it was, so nothing trains again. Returns the table of items."""
    items = pd.read_csv(study / "data/labels.csv")
    items["patient"] = items["patient"].str.replace("south", "secret-")
    items["sex"] = ["f"] * 12 + ["m"] * 24 + [""] * 6 + ["f"] * 18
    items.loc[[30, *range(54, 60)], "label"] = ""  # one frame, and all of one patient
    items.loc[[31, *range(48, 54)], "label"] = "blurred"
    shutil.copy(study / "data/north/00.bmp", study / "data/south/02.bmp")
    shutil.copy(study / "data/north/29.bmp", study / "data/south/03.bmp")
    pd.concat([items, items.iloc[[40]]]).to_csv(study / "data/labels.csv", index=False)
    with study.editing() as params:
        params["label_spaces"] = {"abc": {"classes": ["a", "b", "c"], "ignore": "blurred"}}
        params["leaks"] = {"action": "exclude"}
        params["analysis"] |= {"subgroups": ["sex"], "figures": True}
        params["targets"]["south"]["final"] = True
        some = {"patient": ["secret-1", "secret-2"]}
        params["targets"]["new"] = {"dataset": "images", "where": some, "unlabelled": True}
    return items


@pytest.mark.slow
def test_a_study_accounts_for_every_item_and_patient(tiny, tmp_path):
    items = messy(tiny)
    tiny.stages()
    held_out = read_predictions(tiny / "predictions/one/fold-0_seed-0/north.0.parquet").items
    items["held_out"] = items["file"].isin(held_out)
    copies = {"north/00.bmp": "south/02.bmp", "north/29.bmp": "south/03.bmp"}
    items["leaks"] = items["file"].isin([b for a, b in copies.items() if a not in held_out])
    assert items["leaks"].any()
    listed = pd.concat([items.assign(again=False), items.iloc[[40]].assign(again=True)])
    listed = listed.reset_index(drop=True)
    once, north = ("repeated", "not again"), ("filter", "hospital == 'north'")
    south = ("filter", "hospital == 'south'"), ("no_label", "label != ''"), ("leaked", "not leaks")
    expected = {
        ("training", "home"): [once, north, ("held_out", "not held_out")],
        ("target", "north"): [once, north, ("not_held_out", "held_out")],
        ("target", "south"): [once, *south, ("outside_space", "label != 'blurred'")],
        ("unlabelled", "new"): [once, ("filter", "patient in ['secret-1', 'secret-2']")],
    }
    results = rankshift.load_results(tiny.folder)
    for cohort, rules in expected.items():
        assert steps(results.flow, *cohort) == by_hand(listed, *rules)
    assert_study_adds_up(tiny)

    table = results.characteristics.set_index(["name", "kind", "value"])[["items", "groups"]]
    scored = items.query("hospital == 'south' and label in ['a', 'b', 'c'] and not leaks")
    for name, used in (("south", scored), ("home", items.query("index < 30 and not held_out"))):
        for kind, column in (("label", "label"), ("subgroup", "sex")):
            for value, rows in used.groupby(column):
                found = table.loc[name, kind if value else "missing", value].tolist()
                assert found == [len(rows), rows["patient"].nunique()]
    assert table.loc["south", "missing", ""]["items"] == 6
    assert list(table.loc["new"].index) == [("total", "")]  # though its dataset has labels

    reports = tiny / "reports"
    texts = ["flow.csv", "characteristics.csv", "figures/flow.svg", "tables/flow.tex"]
    for text in ((reports / name).read_text() for name in texts):
        assert not re.search(r"secret|\.bmp", text)
    assert "Final test: south" in (reports / "figures/flow.svg").read_text()
    methods = (reports / "tables/methods-training.md").read_text()
    assert "about 40% for testing. No patient was in two splits." in methods
    assert "2 epochs in batches of 8, with a learning rate of 0.001 or 0.01" in methods
    left_out = f"On south, we left out {items['leaks'].sum()} frame"
    assert left_out in (reports / "tables/methods.md").read_text()

    options = Options(resamples=20)
    again = analyze_versions(tiny.uri, "tags.current = 'true'", (), options, tmp_path / "a", False)
    from_selected = steps(results.flow, "target", "south")[3:]
    assert steps(again.flow, "target", "south") == [("selected", 30, 5), *from_selected]
    assert set(again.flow["role"]) == {"target"}
    assert "before is unknown here" in (tmp_path / "a/tables/flow.md").read_text()
    recipe = methods[methods.index("Training ran") : methods.index("Training used")]
    assert recipe in (tmp_path / "a/tables/methods-training.md").read_text()


def test_items_that_folds_share_or_that_are_capped_count_once(tmp_path):
    splits = ["a"] * 16 + ["b"] * 16 + ["val"] * 8 + ["test"] * 12 + ["spare"] * 4
    items = pd.DataFrame({"split": splits}).assign(
        file=lambda t: t.index.map("{}.png".format),
        label=lambda t: t.index.map(lambda n: "xy"[n % 2]),
        patient=lambda t: t.index // 4,
    )
    items.to_csv(tmp_path / "labels.csv", index=False)
    folds = {name: {"train": name, "validation": "val", "test": "test"} for name in "ab"}
    study = study_of(
        tmp_path,
        datasets={"all": {"format": "table", "path": "labels.csv", "group": "patient"}},
        sources={"home": {"dataset": "all", "folds": folds, "cap": 3}},
        targets={"home": {"source": "home"}},
    )
    results = results_of_a_guess(study)
    flow, text = results.flow, paragraphs(study, results)
    assert "home (12 frames from 3 patients)" in text
    assert "a cap per class had undersampled the training data" in text
    used = ("no_split", "split != 'spare'")
    tested = by_hand(items, used, ("not_held_out", "split == 'test'"))
    assert steps(flow, "target", "home") == tested
    rest = used, ("held_out", "split != 'test'")
    validated = by_hand(items, *rest, ("training", "split == 'val'"))
    assert steps(flow, "validation", "home") == validated
    *before, capped, last = steps(flow, "training", "home")
    assert before == by_hand(items, *rest, ("validation", "split != 'val'"))[:-1]
    assert (capped[:2], last[:2], capped[2] + last[2]) == (("cap", 20), ("used", 12), 8)
    assert steps(flow, "training", "home", "a")[-1][:2] == ("used", 6)


def test_the_methods_own_up_to_leaks_that_are_scored_and_to_a_cap(tmp_path):
    study = study_of(
        tmp_path,
        datasets={"a": listed(tmp_path), "b": listed(tmp_path, "b.csv")},
        sources={"home": {"dataset": "a", "folds": 2}},
        targets={"away": {"dataset": "b", "cap": 10}},
    )
    text = paragraphs(study, results_of_a_guess(study, leaked=3))
    assert "On away, a cap of 10 per class left out 4 frames." in text
    assert "The scores on away include 3 frames that had leaked" in text


def test_folds_are_not_named_after_patients(tmp_path):
    study = study_of(
        tmp_path,
        datasets={"all": listed(tmp_path)},
        sources={"home": {"dataset": "all", "leave_one_out": "group"}},
        targets={"home": {"source": "home"}},
    )
    flow = results_of_a_guess(study).flow
    assert "secret" not in flow.to_csv()
    assert steps(flow, "training", "home", "3")[-1] == ("used", 18, 3)


def test_a_pseudonym_in_two_datasets_is_one_patient_in_two_splits(tmp_path):
    study = study_of(
        tmp_path,
        datasets={name: listed(tmp_path, f"{name}.csv", "anon-{:016x}") for name in "ab"},
        sources={"home": {"dataset": ["a", "b"], "leave_one_out": True, "space": "xy"}},
        label_spaces={"xy": {"classes": ["x", "y"]}},
        targets={"home": {"source": "home"}},
    )
    (split,) = of_study(planned_without_media(study), study.workspace, ["one"]).splits
    assert split.shared_groups == 4


def test_a_row_that_never_reaches_the_manifest_makes_the_analysis_run_again(tmp_path):
    study = study_of(
        tmp_path,
        datasets={"all": listed(tmp_path)},
        sources={"home": {"dataset": "all", "folds": 2}},
        targets={"home": {"source": "home"}},
    )
    write_plan(planned_without_media(study), study.workspace)
    assert matches_plan(planned_without_media(study), study.workspace)
    items = pd.read_csv(tmp_path / "labels.csv")
    pd.concat([items, items[:1]]).to_csv(tmp_path / "labels.csv", index=False)
    assert not matches_plan(planned_without_media(study), study.workspace)


def test_gastrohun_flows_as_its_split_file_says(reference_data, tmp_path):
    folder = reference_data / "gastrohun"
    study = study_of(
        tmp_path,
        datasets={"hun": {"format": "gastrohun", "path": str(folder)}},
        label_sources={"team-b": {"raters": ["G1", "G2"]}},
        sources={"hun": {"dataset": "hun"}},
        targets={"test": {"source": "hun"}},
        models={"all": TINY, "b": TINY | {"labels": "team-b"}},
    )
    results = results_of_a_guess(study)
    items = pd.read_csv(folder / "official_splits/image_classification.csv", keep_default_na=False)
    items["by_all"] = items["Complete agreement"] != ""
    items["by_b"] = items["G1 (Team B)"] == items["G2 (Team B)"]
    train = ("held_out", "set_type != 'Test'"), ("validation", "set_type == 'Train'")
    expected = {
        ("training", "hun"): [*train, ("no_agreement", "by_all")],
        ("training", "hun/team-b"): [*train, ("no_agreement", "by_b")],
        ("target", "test"): [("not_held_out", "set_type == 'Test'"), ("no_agreement", "by_all")],
    }
    for cohort, rules in expected.items():
        assert steps(results.flow, *cohort) == by_hand(items, *rules, group="num patient")
    assert_adds_up(results.flow, results.counts)


def test_a_site_of_cv2024_without_videos_has_an_unknown_number(reference_data, tmp_path):
    folder, kvasir = reference_data / "cv2024-sample", reference_data / "kvasir-capsule-sample"
    study = study_of(
        tmp_path,
        datasets={
            "cv": {"format": "cv2024", "path": str(folder)},
            "kvasir": {"format": "kvasir-capsule", "path": str(kvasir)},
        },
        sources={"kvasir": {"dataset": "kvasir", "space": "shared8"}},
        targets={"see-ai": {"dataset": "cv", "where": {"source": "SEE-AI"}, "native": False}},
    )
    flow = results_of_a_guess(study).flow
    files = [(path.parent.name, path.parts[-3], path.name) for path in folder.rglob("*.jpg")]
    items = pd.DataFrame(files, columns=["source", "label", "name"])
    items["patient"] = items["name"].str.extract("^([0-9a-f]{16})_")
    rules = ("filter", "source == 'SEE-AI'"), ("outside_space", "label not in ['Polyp', 'Worms']")
    assert steps(flow, "target", "see-ai") == by_hand(items, *rules)
    assert steps(flow, "target", "see-ai")[-1][2] is None
    folds = [pd.read_csv(kvasir / f"official_splits/split_{n}.csv").assign(fold=n) for n in (0, 1)]
    items = pd.concat(folds, ignore_index=True).assign(patient=lambda t: t["filename"].str[:16])
    assert steps(flow, "training", "kvasir", "0") == by_hand(items, ("held_out", "fold == 0"))


def test_galar_counts_the_videos_that_each_rule_takes_wholly(tmp_path):
    videos = {
        1: [["ulcer"], ["ulcer"], ["ulcer"], ["ulcer", "erosion"], ["polyp"]],
        2: [["ulcer", "erosion"], ["polyp"]],
        3: [["mouth"]],
    }
    for video, frames in videos.items():
        layouts.write_galar_labels(tmp_path / f"Labels/{video}.csv", dict(enumerate(frames)))
    dataset = Dataset(format="galar", path=".", cap=2)
    built = build_manifest("galar", dataset, tmp_path, tmp_path / "cache", read_media=False)
    built.write(tmp_path / "galar.parquet")
    assert [entry[:3] for entry in read_manifest(tmp_path / "galar.parquet", tmp_path).dropped] == [
        ("several_findings", 2, 0),
        ("other_finding", 2, 1),
        ("other_section", 1, 1),
        ("cap", 1, 0),
    ]
