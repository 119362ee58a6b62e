"""Files as other programs save them give the same figures in every tool, and in a study."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score
from support.prediction_tables import NAMES, NUMBERED, compare, figures, sample
from support.saved_shapes import LABELS, PREDICTIONS, cvat_xml, label_studio_csv, sorted_lists

import rankshift
from rankshift import InputError
from rankshift.config.data import Dataset
from rankshift.datasets.manifest import build_manifest
from rankshift.pipeline.store import CellStore
from rankshift.readers.tables import read_table

CLASSES = ("high-grade", "low-grade (mild, early)", "normal mucosa")
CASES = {"first": sample(CLASSES), "second": sample(CLASSES, seed=1)}
CASE = CASES["first"]
TRUTH = pd.Series(CASE.truth, NAMES)
MACRO_F1 = {name: case.expected["macro_f1"] for name, case in CASES.items()}


def by_item(case):
    return case.score_table.set_index("image").rename_axis(None)[::-1]


def chosen_values(predictions, answer, folder, **options):
    options |= {"out": folder / "out", "no_figures": True}
    rankshift.choose(predictions, ask=len(NAMES), **options)
    found = rankshift.choose(predictions, answers=answer, **options)
    return found.choice.set_index("model")["value"].to_dict()


@pytest.mark.slow
@pytest.mark.parametrize("write", PREDICTIONS)
def test_compare_reads_predictions_by_name(write, tmp_path):
    results = compare(CASE.truth_table, write(tmp_path / "net", by_item(CASE)))
    assert figures(results) == pytest.approx(CASE.expected)


@pytest.mark.slow
@pytest.mark.parametrize("write", PREDICTIONS)
def test_choose_reads_them_without_a_truth(write, tmp_path):
    paths = {name: write(tmp_path / name, by_item(case)) for name, case in CASES.items()}
    assert chosen_values(paths, CASE.truth_table, tmp_path) == pytest.approx(MACRO_F1)


@pytest.mark.slow
def test_a_studys_predictions_model_reads_them_too(draft):
    truth = pd.read_csv(draft / "data/site-b/labels.csv").set_index("file")["finding"]
    classes = sorted(truth.unique())
    values = np.random.default_rng(0).dirichlet(np.ones(len(classes)), len(truth))
    scores = pd.DataFrame(values, truth.index.tolist(), classes)
    paths = [write(draft / write.__name__, scores) for write in PREDICTIONS]
    scores.assign(y_true=np.roll(truth, 7)).to_csv(draft / "shifted.csv", index_label="file")
    with draft.editing() as params:
        paths.append(draft / "shifted.csv")
        params["targets"] = {"site-b": params["targets"]["site-b"]}
        params["models"] = {path.stem: {"predictions": {"site-b": path.name}} for path in paths}
    with pytest.raises(InputError, match=r"(?s)'y_true' differs.*`corrected_labels: true`"):
        draft.plan()
    with draft.editing() as params:
        params["models"]["shifted"]["corrected_labels"] = True
    cells = draft.plan().cells
    assert len(cells) == len(paths)
    for cell in cells:
        stored = cell.predict(CellStore(draft.workspace), cell.predicted_parts[0])
        assert stored.scores == pytest.approx(scores.loc[[*stored.items], [*stored.classes]].values)


@pytest.mark.parametrize("classes", [NUMBERED, ("0", "1")])
def test_sorted_scores_belong_to_the_numbers_beside_them(classes, tmp_path):
    case = sample(classes)
    path = sorted_lists(tmp_path / "net", by_item(case).rename(columns=int))
    assert figures(compare(case.truth_table, path)) == pytest.approx(case.expected)


def test_a_pipelines_unnamed_classes_are_numbered():
    case = sample(NUMBERED)
    rows = [[{"label": f"LABEL_{n}", "score": row[n]} for n in (2, 0, 1)] for row in case.scores]
    table = pd.DataFrame({"image": NAMES, "output": map(str, rows)})
    assert figures(compare(case.truth_table, table)) == pytest.approx(case.expected)


def test_two_classes_may_be_listed_in_one_order_beside_unsorted_scores():
    case = sample(("0", "1"))
    lists = {"classes": [[1, 0]] * len(NAMES), "scores": case.scores[:, ::-1].tolist()}
    results = compare(case.truth_table, pd.DataFrame({"image": NAMES, **lists}))
    assert figures(results) == pytest.approx(case.expected)


def test_a_title_is_not_taken_for_a_header_without_its_first_cell(tmp_path):
    (tmp_path / "t.csv").write_text('"Run 3"\n"slide","p1"\n"a",0.1\n"b",0.2\n')
    assert read_table(tmp_path / "t.csv").columns == ("slide", "p1")


def test_sorted_scores_without_their_classes_are_refused():
    case = sample(NUMBERED)
    table = pd.DataFrame({"image": NAMES, "scores": (-np.sort(-case.scores)).tolist()})
    with pytest.raises(InputError, match="are sorted in every row"):
        compare(case.truth_table, table)


def test_records_may_escape_accents_but_not_rename_a_class():
    case = sample(("érosion", 'the "rest"'))
    rows = [
        [{"label": c, "score": s} for c, s in row.items()] for _, row in by_item(case).iterrows()
    ]
    table = pd.DataFrame({"image": NAMES[::-1], "output": [*map(json.dumps, rows)]})
    assert figures(compare(case.truth_table, table)) == pytest.approx(case.expected)
    with pytest.raises(InputError, match="unknown class 'érosion'"):
        compare(case.truth_table.replace("érosion", "ulcer"), table)


def test_of_the_best_few_records_only_the_top_label_counts():
    rows = [row.nlargest(1 + n % 2) for n, (_, row) in enumerate(by_item(CASE).iterrows())]
    cells = [[{"score": s, "label": name} for name, s in row[::-1].items()] for row in rows]
    results = compare(CASE.truth_table, pd.DataFrame({"image": NAMES[::-1], "output": cells}))
    assert figures(results) == pytest.approx({"macro_f1": CASE.expected["macro_f1"]})


@pytest.mark.parametrize("classes", [("A1", "L1", "P1", "P2"), ("class1", "class2", "class3")])
def test_choose_takes_classes_that_end_in_a_digit(classes, tmp_path):
    cases = {"first": sample(classes), "second": sample(classes, seed=1)}
    tables = {name: case.score_table for name, case in cases.items()}
    expected = {name: case.expected["macro_f1"] for name, case in cases.items()}
    assert chosen_values(tables, cases["first"].truth_table, tmp_path) == pytest.approx(expected)


def test_choose_ranks_gastrohuns_real_predictions(reference_data):
    found = rankshift.choose(reference_data / "gastrohun/scenario-a/predictions")
    assert len(found.choice) == 16
    assert {"A1", "L1", "P1", "NA"} <= set(found.shift["label"])


@pytest.mark.parametrize("write", LABELS)
def test_an_export_is_a_truth_in_which_agreeing_annotations_count_once(write, tmp_path):
    path = write(tmp_path / "export", pd.concat([TRUTH, TRUTH[:9], pd.Series({"new.png": ""})]))
    results = compare(path, CASE.score_table)
    assert figures(results) == pytest.approx(CASE.expected)
    assert "1 item(s) have no label" in " ".join(results.warnings)


@pytest.mark.parametrize("write", LABELS)
def test_an_export_answers_a_request_for_items_in_folders(write, tmp_path):
    paths = [f"site/frames/{name}" for name in NAMES]
    tables = {name: case.score_table.assign(image=paths) for name, case in CASES.items()}
    answers = write(tmp_path / "export", TRUTH)
    assert chosen_values(tables, answers, tmp_path) == pytest.approx(MACRO_F1)


def test_an_answer_that_fits_two_items_is_refused(tmp_path):
    paths = ["a/x.png", "b/x.png", *NAMES[2:]]
    tables = {name: case.score_table.assign(image=paths) for name, case in CASES.items()}
    answers = label_studio_csv(tmp_path / "export", pd.Series({"x.png": CLASSES[0]}))
    with pytest.raises(InputError, match=r"'x.png' .*, or fits several"):
        chosen_values(tables, answers, tmp_path)


@pytest.mark.parametrize("write", LABELS)
def test_an_export_gives_a_studys_labels(write, tmp_path):
    path = write(tmp_path / "export", pd.concat([TRUTH, TRUTH[:9]]))
    dataset = Dataset(format="table", path=path.name, group_pattern=r"^(case_\d)")
    frame = build_manifest("own", dataset, tmp_path, None, read_media=False).frame
    assert frame.set_index("path")["label"].to_dict() == TRUTH.to_dict()
    assert frame["group"].tolist() == [name[:6] for name in NAMES]


@pytest.mark.parametrize("write", LABELS)
def test_annotations_that_disagree_are_no_truth(write, tmp_path):
    path = write(tmp_path / "export", pd.concat([TRUTH, pd.Series({NAMES[0]: CLASSES[2]})]))
    with pytest.raises(InputError, match=r"disagree|several findings"):
        compare(path, CASE.score_table)


def test_uploads_of_one_name_stay_apart(tmp_path):
    rows = [f"{n},1,a,/data/upload/3/0000000{n}-{name}.png" for n, name in enumerate("xxy")]
    (tmp_path / "t.csv").write_text("\n".join(["annotation_id,annotator,choice,image", *rows]))
    names = read_table(tmp_path / "t.csv").text("image").tolist()
    assert names == ["00000000-x.png", "00000001-x.png", "y.png"]


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f'<!DOCTYPE a [<!ENTITY e0 "x">{ENTITIES}]><annotations>&e12;</annotations>', "entities"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "t.xml">]><annotations>&e;</annotations>', "entities"),
        ("<annotations>" + "<a>" * 1_000_000, "nested over 30 deep"),
        ('<annotations><image name="a.png"><tag label="x"/>', "cut-off XML"),
        ('<annotations><image name="a.png"><box label="x"/></image></annotations>', "no image"),
    ],
    ids=range(5),
)
def test_unusable_xml_is_refused(text, cause, tmp_path):
    (tmp_path / "t.xml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "t.xml")


def test_each_rater_may_return_a_file_of_their_own(tmp_path):
    second = pd.Series(CASE.top, NAMES)[:3:-1]
    table = CASE.truth_table.assign(patient=np.arange(30) // 3)
    table.assign(image=table["image"].str.removesuffix(".png")).to_csv(tmp_path / "A.csv")
    cvat_xml(tmp_path / "B", second)
    (row,) = rankshift.raters(tmp_path, raters=["A", "B"], group="patient").kappa.itertuples()
    assert row.kappa == pytest.approx(cohen_kappa_score(TRUTH[second.index], second))
    assert (row.items, row.groups) == (26, 9)
    with pytest.raises(InputError, match=r"no file.* named 'C'"):
        rankshift.raters(tmp_path, raters=["A", "C"])
