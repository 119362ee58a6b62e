from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rankshift.errors import InputError
from rankshift.predictions.matching import match_items


def match(truth, items, scores=None):
    truth, items = (pd.Series(names, index=range(2, len(names) + 2)) for names in (truth, items))
    scores = np.array(scores or range(len(items)), float)[:, None]
    rows, notes = match_items(truth, Path("truth.csv"), items, Path("m.csv"), scores)
    return rows.tolist(), " ".join(notes)


@pytest.mark.parametrize(
    ("truth", "items", "note"),
    [
        (["007", "7"], ["7", "007"], ""),
        (["a/x.jpg", "b/x.jpg"], ["C:\\data\\b\\x.jpg", "C:\\data\\a\\x.jpg"], "end of their"),
        (["long/x.jpg", "long/y.jpg"], ["y.jpg", "./x.jpg"], "end of their"),
        (["one/a/x.jpg", "one/b/x.jpg"], ["two/b/x.jpg", "two/a/x.jpg"], "end of their"),
        (["x.jpg", "a/x.jpg"], ["root/a/x.jpg", "root/x.jpg"], "end of their"),
        (["x.jpg", "y.jpg"], ["Y.JPG", "X.JPG"], "letter case"),
        (["x.1.jpg", "x.2.jpg"], ["x.2", "x.1"], "extensions"),
        (["\u00e9.jpg", "y.jpg"], ["y.jpg", "e\u0301.jpg"], ""),
        (["x", "y"], ["y", "x", "z"], "1 row(s) name items that are not listed"),
    ],
)
def test_items_are_matched_by_name_not_position(truth, items, note):
    rows, notes = match(truth, items)
    assert rows == [1, 0]
    assert note in notes if note else not notes


def test_repeated_base_names_match_if_their_scores_are_equal():
    rows, notes = match(["a/x", "b/x", "a/y"], ["y", "x", "x"], [1, 2, 2])
    assert rows == [1, 1, 0]
    assert "equal scores" in notes


def test_an_item_with_two_labels_takes_one_row_twice():
    assert match(["x", "y", "x"], ["a/y", "a/x"])[0] == [1, 0, 1]


@pytest.mark.parametrize(
    ("truth", "items", "words"),
    [
        (["x", "y"], ["x"], r"no scores for 1 of the 2 items.*\n.*y \(truth.csv, row 3\)"),
        (["a/x", "b/x"], ["a/x"], "first missing: b/x"),
        (["a/x", "b/x"], ["a/x", "c/x"], "first missing: b/x"),
        (["x.jpg", "x.png"], ["x.jpg", "x"], "first missing: x.png"),
        (["a/x", "b/x"], ["x"], "m.csv, row 2: 'x' is an ambiguous match for 'a/x' or 'b/x'"),
        (["a/x", "b/x"], ["x", "x"], "rows 2, 3: 'x' is an ambiguous match"),
        (["x"], ["a/x", "b/x"], "ambiguous match"),
        (["x", "y"], ["x", "y", "x"], "m.csv, rows 2, 4: 'x' is repeated with different scores"),
    ],
)
def test_an_unsure_match_is_refused(truth, items, words):
    with pytest.raises(InputError, match=words):
        match(truth, items)
