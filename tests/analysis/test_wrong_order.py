from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support.generated_evidence import analyze, evidence, items, one, pick

from rankshift.analysis.evidence import Evidence, Predictions, Target
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.classes import wrong_order
from rankshift.analysis.tasks.classes.views import build_views
from rankshift.analysis.tasks.classes.wrong_order import note_wrong_order
from rankshift.config.analysis import Options
from rankshift.config.data import Space
from rankshift.datasets.spaces import build_space
from rankshift.report.answer import answer

ROTATION = "'a' holds 'd', 'b' holds 'a', 'c' holds 'b', 'd' holds 'c'"


def warnings(given):
    return list(pick(analyze(given, Options(resamples=20)).caveats, kind="class_order")["text"])


def altered(given, change, where=lambda cell: True):
    cells = [replace(c, scores=change(c.scores)) if where(c) else c for c in given.predictions]
    return replace(given, predictions=cells)


def rotate(scores):
    return np.roll(scores, 1, axis=1)


@pytest.mark.slow
def test_the_warning_names_the_order_weakens_the_answer_and_changes_no_figure(monkeypatch):
    given = altered(evidence({"x": {"m": 3, "n": 3}}), rotate, lambda cell: cell.model == "n")
    results = analyze(given, Options(resamples=20))
    warning = one(results.caveats, kind="class_order", target="x")["text"]
    assert warning.startswith("The classes of n on x seem to be in the wrong order")
    assert ROTATION in warning
    assert "- At x, a model's classes seem to be in the wrong order." in answer(results)
    monkeypatch.setattr(wrong_order, "find_reordering", lambda *arguments: None)
    unchecked = analyze(given, Options(resamples=20))
    assert pick(unchecked.caveats, kind="class_order").empty
    pd.testing.assert_frame_equal(results.scores, unchecked.scores)


@pytest.mark.slow
def test_one_cause_gets_one_warning_over_models_cells_targets_and_spaces():
    space = build_space("some", Space(classes=list("abc")), "")
    skills = {target: {"m": 3, "n": 3} for target in "xy"}
    (warning,) = warnings(altered(evidence(skills, seeds="12", spaces=[space]), rotate))
    assert "The classes of m, n on " in warning
    assert ROTATION in warning


def test_two_causes_get_two_warnings():
    given = altered(evidence({"x": {"m": 3, "n": 3}}), rotate, lambda cell: cell.model == "m")
    first, second = warnings(altered(given, lambda s: 1 - s, lambda cell: cell.model == "n"))
    assert ROTATION in first
    assert second.startswith("The predictions of n on x seem to be reversed")


def test_one_faulty_seed_is_named():
    given = evidence({"x": {"m": 3}}, seeds="123")
    (warning,) = warnings(altered(given, rotate, lambda cell: cell.seed == "2"))
    assert warning.startswith("The classes of m (seed 2) on x ")


def test_rotated_labels_without_scores_are_found():
    given = altered(evidence({"x": {"m": 3}}), lambda s: np.eye(4)[rotate(s).argmax(axis=1)])
    cells = [replace(cell, labels_only=True) for cell in given.predictions]
    assert ROTATION in warnings(replace(given, predictions=cells))[0]


def test_a_swap_shows_in_the_scores_of_a_model_that_never_predicts_the_rare_class():
    table = items("x", 400, 1, classes="b" + "a" * 9)
    risk = expit(np.random.default_rng(0).normal(size=400) + 2 * (table["label"] == "b") - 8)
    cell = Predictions("m", "x", "", ("a", "b"), np.column_stack([risk, 1 - risk]))
    (warning,) = warnings(Evidence([Target("x", {"": table})], [], [cell]))
    assert "far below chance" in warning
    assert "'a' holds 'b', 'b' holds 'a'" in warning


def test_a_large_target_is_checked_on_a_sample(monkeypatch):
    monkeypatch.setattr(wrong_order, "MAX_ITEMS", 150)
    assert ROTATION in warnings(altered(evidence({"x": {"m": 3}}), rotate))[0]


def test_the_melanoma_models_pass_until_their_columns_are_swapped(reference_data):
    folder = reference_data / "melanoma-sites"
    truth = pd.read_csv(folder / "vm.csv", dtype=str)
    table = pd.DataFrame({"item": truth["name"], "label": truth["target"]})
    cells = []
    for path in sorted((folder / "predictions" / "vm").iterdir()):
        risk = pd.read_csv(path, index_col="name")["pred"][truth["name"]]
        cells.append(Predictions(path.stem, "vm", "", ("0", "1"), np.c_[1 - risk, risk]))
    given = Evidence([Target("vm", {"": table.assign(dataset="vm", group="")})], [], cells)
    tables = TableBuilder()
    note_wrong_order(tables, build_views(given))
    assert tables.caveats == []
    note_wrong_order(tables, build_views(altered(given, rotate)))
    (caveat,) = tables.caveats
    assert all(cell.model in repr(caveat) for cell in cells)
