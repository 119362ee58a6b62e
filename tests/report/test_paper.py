"""The flow and the table of sites from files, the paragraph on training, and TRIPOD+AI."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.flows import assert_adds_up, by_hand, steps
from support.short_pages import short_pages

import rankshift
from rankshift.analysis.training_facts import Adapting, Development, Split, Training
from rankshift.config.recipes import Recipe
from rankshift.report.blocks import Passage, ReportTable
from rankshift.report.context import Context
from rankshift.report.paper.flow import flow
from rankshift.report.paper.sites import sites
from rankshift.report.paper.training import training
from rankshift.report.ranking import write_report
from rankshift.report.tables import to_latex
from rankshift.report.view import leading_view

SUB_ITEMS = {3: 3, 5: 2, 6: 3, 8: 3, 9: 3, 12: 7, 18: 6, 20: 3, 23: 2, 27: 3}


def clinic():
    rows = np.arange(120)
    truth = pd.DataFrame({"item": [f"{n}.png" for n in rows], "label": np.resize([*"abc"], 120)})
    truth["patient"] = [f"secret-{n // 4}" for n in rows]
    truth["age"] = (20 + rows // 8 * 3).astype(str)
    truth["record"] = (70_000 + rows // 4).astype(str)
    truth.loc[:5, "label"], truth.loc[116:, "age"] = "", ""
    scores = pd.DataFrame(np.random.default_rng(0).dirichlet([1] * 3, 120), columns=[*"abc"])
    return truth, scores.assign(item=truth["item"])


def compared(truth, scores, **options):
    return rankshift.compare({"clinic": (truth, {"one": scores})}, resamples=20, **options)


@pytest.fixture(scope="module")
def results():
    return compared(*clinic(), group="patient", subgroups=["age", "record", "patient"])


def test_a_patient_leaves_with_the_last_item():
    truth, scores = clinic()
    truth.loc[100:103, "patient"] = ""
    found = compared(truth, scores.drop(range(6, 14)), group="patient", only_predicted=True)
    rules = ("no_label", "label != ''"), ("unpredicted", "not 6 <= index < 14")
    assert steps(found.flow, "target", "clinic") == by_hand(truth, *rules)
    assert_adds_up(found.flow, found.counts)
    (table,) = flow(leading_view(found, figures=False), False)
    assert table.frame.iloc[-1, -1].text == "26+"


def test_without_patient_ids_their_number_is_unknown():
    truth, scores = clinic()
    found = compared(truth[["item", "label"]], scores)
    assert steps(found.flow, "target", "clinic") == by_hand(
        truth, ("no_label", "label != ''"), group=None
    )
    assert found.characteristics["groups"].isna().all()
    (table,) = sites(leading_view(found))
    assert table.frame.iloc[0, 1].text == "unknown"


def test_numbers_get_quartiles_and_names_of_patients_are_never_listed(results):
    ages = clinic()[0].query("label != '' and age != ''").groupby("patient")["age"].first()
    rows = results.characteristics.set_index(["column", "kind"])
    quartiles = rows.loc[("age", "number"), ["q1", "median", "q3"]]
    assert quartiles.tolist() == np.percentile(ages.astype(int), [25, 50, 75]).tolist()
    assert rows.loc[("age", "missing"), ["items", "groups"]].tolist() == [4, 1]
    assert not re.search("secret|700", results.characteristics.to_csv())
    few = compared(*(t.iloc[:24] for t in clinic()), group="patient", subgroups=["record"])
    assert "700" not in few.characteristics.to_csv()


def test_findings_show_their_missing_marks():
    truth, scores = clinic()
    marks = np.random.default_rng(1).choice([0, 1, np.nan], (120, 3), p=[0.5, 0.3, 0.2])
    truth = truth[["item", "patient"]].join(pd.DataFrame(marks, columns=[*"abc"]))
    truth.loc[:3, [*"abc"]] = np.nan
    found = compared(truth, scores, group="patient", findings=True, blank="unscored")
    assert_adds_up(found.flow, found.counts)
    used = truth.dropna(subset=[*"abc"], how="all")
    assert steps(found.flow, "target", "clinic")[::2] == [
        ("listed", 120, 30),
        ("used", len(used), 29),
    ]
    table = found.characteristics.set_index(["kind", "value"])[["items", "groups"]]
    for name in "abc":
        for kind, rows in (("label", used[name] == 1), ("unmarked", used[name].isna())):
            assert table.loc[kind, name].tolist() == [rows.sum(), used["patient"][rows].nunique()]


def paragraph(results, models, splits=(), of_findings=False):
    blocks = training(leading_view(results), Development(models, splits, of_findings))
    return next(block.text for block in blocks if isinstance(block, Passage))


def trained(name, network="resnet50", **recipe):
    fields = {"network": network, "start": "pretrained", "size": 224, "source": "home", "folds": 1}
    return Training(name, "fine-tuned", **fields, seeds=[0], recipes=[Recipe(**recipe)])


def test_the_paragraph_states_only_what_was_run(results):
    plain = paragraph(results, [trained("a")])
    assert not re.search("flip|mixup|weights? (each|by)|tuned|adapt|probe|ensemble|stop", plain)
    assert "Neither the batches nor the loss corrected for class imbalance" in plain
    assert "weighting each finding's positives" in paragraph(results, [trained("a")], (), True)
    site = Adapting("new", 80, new_head=True, groups=21, kept_plain=0)
    models = [
        trained("a", class_weights=True, keep="best", patience=3),
        replace(trained("b", geometric=True), tuned=["lr"]),
        Training("vendor", "predictions", trained_on=()),
        Training("local", "adapt", members=["a"], adapting=site),
    ]
    text = paragraph(results, models, [Split("home", "given", 1, 2, shared_groups=7)])
    for stated in (
        "we ran 1 of the folds. The splits were not disjoint: 7 patients",
        "random flips and rotations for b, and none for a",
        "inverse-frequency class weights for a",
        "best validation macro F1 (stopping after 3 epochs without a gain) for a",
        "For b, we tuned the learning rate",
        "did not check the training data of vendor",
        "adapted a to new with 80 labels from 21 patients",
    ):
        assert stated in text


def test_a_rate_or_schedule_that_never_applied_is_not_stated(results):
    recipe = {"epochs": 3, "lr": 0.5, "head_lr": 0.01, "schedule": "cosine"}
    text = paragraph(results, [trained("a", head_epochs=3, **recipe)])
    assert "a learning rate of 0.01 and" in text
    assert not re.search(r"0\.5|cosine", text)
    text = paragraph(results, [trained("a", head_epochs=1, unfreeze=0, **recipe)])
    assert "the head for 1 epoch (at a learning rate of 0.01) and then the head again" in text


def test_large_quartiles_have_no_exponent():
    truth, scores = clinic()
    truth["platelets"] = (150_000 + truth.index // 8 * 10_000).astype(str)
    (table,) = sites(leading_view(compared(truth, scores, subgroups=["platelets"])))
    quartiles = np.percentile(truth["platelets"][6:].astype(int), [50, 25, 75])
    assert table.frame.iloc[-2, 1].text == "{:.0f} ({:.0f} to {:.0f})".format(*quartiles)


def test_a_wide_table_goes_on_in_parts_that_repeat_its_first_column():
    frame = pd.DataFrame({"Age": ["≥60"]} | {f"site{n}": [f"{n} (17.1%; 28)"] for n in range(9)})
    parts = to_latex(ReportTable(frame, is_long=True)).split(r"\begin{longtable}")[1:]
    assert len(parts) > 1
    assert all(r"$\geq$60 & " in part for part in parts)
    assert re.findall(r"(\d) \(17", "".join(parts)) == [*"012345678"]


def test_the_paragraph_stays_short_with_thirty_models(results):
    colours = ["none", "channel_affine", "color_jitter", "sparse_mix"]
    models = [
        trained(f"m{n}", f"net{n % 10}", photometric=colours[n % 4], class_weights=n > 9, lr=n + 1)
        for n in range(30)
    ]
    text = paragraph(results, models)
    assert len(text.split()) < 160
    assert "30 models based on 10 architectures" in text
    assert "none for 10 models, and inverse-frequency class weights for the others" in text
    assert "The augmentation varied" in text


@pytest.mark.slow
@pytest.mark.parametrize("models", [(), (trained("one"),)])
def test_the_tripod_table_points_only_to_what_exists(results, tmp_path, models):
    results.save_tables(tmp_path)
    with short_pages():
        context = Context(figures=False, development=Development(models))
        page = write_report(results, tmp_path, context).read_text()
    table = pd.read_csv(tmp_path / "tables/tripod-ai.csv", dtype=str).set_index("Item")
    letters = {number: "abcdefg"[:count] for number, count in SUB_ITEMS.items()}
    assert list(table.index) == [f"{n}{c}" for n in range(1, 28) for c in letters.get(n, [""])]
    titles = {html.unescape(title) for title in re.findall("<h2>(.*?)</h2>", page)}
    for place in table["Where"].dropna().str.split(", ").explode():
        assert place.strip("“”") in titles or (tmp_path / place).is_file()
    assert table["Where"].isna().equals(table["Status"] == "Authors write")
    assert table["Status"]["13"] == ("Authors complete" if models else "Authors write")
    assert set(table["Status"][["1", "12f", "17", "23b", "24"]]) == {"Authors write"}
    assert table["Still to add"]["20a"] == "The training data"


def test_results_from_before_the_flow_say_so(results):
    (said,) = flow(leading_view(replace(results, flow=results.flow[:0])), False)
    assert "run the analysis again" in said
