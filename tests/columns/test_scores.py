import numpy as np
import pytest
from scipy.special import softmax

from rankshift.columns.decision import decide_columns
from rankshift.columns.options import ColumnOptions
from rankshift.columns.truth_copies import KnownTruth
from rankshift.columns.vocabulary import Vocabulary
from rankshift.datasets.spaces import load_space
from rankshift.errors import InputError
from rankshift.readers.tables import read_table


@pytest.fixture
def read(tmp_path):
    def read(text, true_classes=("NA", "Ulcer"), kind=None, space=None):
        (tmp_path / "m.csv").write_text(text.replace("|", "\n"))
        vocabulary = Vocabulary(true_classes, space=space and load_space(space))
        table, options = read_table(tmp_path / "m.csv"), ColumnOptions(scores=kind)
        return decide_columns(table, {"item": ["item"]}, vocabulary, options, KnownTruth()).scores

    return read


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("item,ulcer,NA|x,0.75,0.25|y,0.4,0.6", ""),
        ("item;NA;Ulcer|x;25;75,0|y;60;40", "percentages"),
        ("item,prob_NA,prob_Ulcer|x,0.25,0.75|y,0.6,0.4", "'prob_NA'"),
        ("item,site,NA,Ulcer,confidence|x,a,0.25,0.75,0.75|y,b,0.6,0.4,0.6", ""),
        ("item,NA,Ulcer,seconds|x,0.25,0.75,0.31|y,0.6,0.4,0.2", "'seconds' are no class's"),
        (
            "item,NA,Ulcer,predicted_class|x,0.25,0.75,NA|y,0.6,0.4,NA",
            "contradicts the scores in 1",
        ),
    ],
)
def test_classes_are_found_by_name(read, text, note):
    submission = read(text)
    assert submission.classes == ("NA", "Ulcer")
    assert submission.scores.tolist() == [[0.25, 0.75], [0.6, 0.4]]
    assert note in submission.notes[0] if note else not submission.notes


def test_scores_beyond_a_thousandth_outside_0_to_1_are_logits(read):
    assert read("item,NA,Ulcer|x,1.0005,-0.0005").scores.tolist() == [[1.0005, -0.0005]]
    submission = read("item,NA,Ulcer|x,1.002,0")
    np.testing.assert_allclose(submission.scores, softmax([[1.002, 0]]))
    assert "logits" in submission.notes[0]


@pytest.mark.parametrize("stray", ["Total,0.85,1.15", "z,-1,-1"])
def test_a_stray_row_that_makes_a_file_logits_is_named(read, stray):
    text = f"item,NA,Ulcer|x,0.25,0.75|y,0.6,0.4|{stray}"
    assert "only 1 of 3 rows look like logits (first: row 4)" in read(text).notes[1]
    assert len(read("item,NA,Ulcer|x,2,-1|y,0.6,0.4|z,-3,4").notes) == 1


def test_a_declared_kind_overrides_the_guess(read):
    np.testing.assert_allclose(read("item,NA,Ulcer|x,1,0", kind="logits").scores, softmax([[1, 0]]))
    assert read("item,NA,Ulcer|x,3,-2", kind="probabilities").scores.tolist() == [[3, -2]]


def test_rows_that_dont_sum_to_one_are_used_as_given(read):
    submission = read("item,NA,Ulcer|x,0,0|y,0.9,0.9")
    assert submission.scores.tolist() == [[0, 0], [0.9, 0.9]]
    assert "2 row(s) don't sum to 1 (1 all zero)" in submission.notes[0]


@pytest.mark.parametrize(
    "rows", ["x,0.2,0.1,0.7|y,0.6,0.4,0", "x,0,0,1|y,0.6,0.4,0", "x,-2.5,1.5,7.5|y,6,4.5,0"]
)
def test_a_class_without_truth_is_kept(read, rows):
    submission = read(f"item,NA,Ulcer,Worms|{rows}")
    assert submission.classes == ("NA", "Ulcer", "Worms")
    assert "no truth has the class 'Worms'" in submission.notes[0]


def test_predicted_labels_are_preferred_to_a_copy_of_the_truth(read):
    submission = read("item,label,pred|x,NA,ulcer|y,NA,Ulcer")
    assert submission.labels_only
    assert submission.scores.tolist() == [[0, 1], [0, 1]]


def test_labels_under_other_names_dont_claim_the_truths_classes(read):
    text = "item,label|x,Blood|y,Normal"
    assert read(text, ("Bleeding", "Normal"), space="shared8").classes == ("Blood", "Normal")


@pytest.mark.parametrize(
    ("text", "space", "words"),
    [
        ("item,NA,Ulcer|x,0.5,0.5|y,,1", None, "row 3: column 'NA' is empty"),
        ("item,NA,Ulcer|x,0.5,high", None, "row 2: column 'Ulcer' holds 'high'"),
        ("item,NA,Ulcre|x,0.5,0.5", None, "'Ulcre' is an unknown class\n  Did you mean 'Ulcer'"),
        ("item,NA,Ulcer,ulcer|x,0.5,0.5,0", None, "could be the column|both 'Ulcer' and 'ulcer'"),
        ("item,0,1,label|x,0.5,0.5,NA", None, "no column names a known class"),
        ("item,label|x,Mass|y,Polyp", None, "row 2: unknown class 'Mass'"),
        ("item,label|x,Normal|y,Zebra", "shared8", "row 3: unknown class 'Zebra'"),
        ("item,label|x,NA|y,", None, "row 3: column 'label' is empty"),
        ("item,Normal,Ulcer,Zebra|x,0.5,0.3,0.2", "shared8", "unknown class 'Zebra'"),
    ],
)
def test_faulty_scores_are_refused_with_their_place(read, text, space, words):
    with pytest.raises(InputError, match=words):
        read(text, space=space)
