import pytest

from rankshift.datasets.spaces import load_space
from rankshift.errors import InputError


def space(tmp_path, text):
    (tmp_path / "mine.yaml").write_text(text)
    return load_space(tmp_path / "mine.yaml")


def test_shared8_takes_every_spelling_of_kvasirs_classes():
    shared8 = load_space("shared8")
    assert len(shared8.classes) == 8
    assert {shared8.translate(name) for name in ("Blood", "Blood - fresh")} == {"Bleeding"}
    assert shared8.translate("Foreign body") == "Foreign Body"
    assert shared8.translate("Blood - hematin") is None
    assert shared8.undeclared(["Worms", "Ulcer", "Cancer"]) == ["Cancer"]


def test_a_dataset_can_mean_something_else_by_a_name(tmp_path):
    mine = space(
        tmp_path, "classes: {no: [clear], yes: [spot]}\ndatasets: {b: {spot: no, x: null}}"
    )
    assert (mine.name, mine.classes) == ("mine", ("no", "yes"))
    assert (mine.translate("spot", "a"), mine.translate("spot", "b")) == ("yes", "no")
    assert (mine.undeclared(["x"], "a"), mine.undeclared(["x"], "b")) == (["x"], [])


def test_a_label_under_two_classes_is_refused(tmp_path):
    with pytest.raises(InputError, match="'X' is listed under both a and b"):
        space(tmp_path, "classes: {a: [x], b: [X]}")
