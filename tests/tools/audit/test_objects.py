import pandas as pd
import pytest
from support.alterations import ALTERATIONS
from support.drawn_objects import BACKGROUNDS, SHAPES, audit_family, family
from support.leak_splits import pairs_of, saved, split

from rankshift.tools.audit import signatures
from rankshift.tools.audit.audit import find_leaks

SEED = 2  # the settings were chosen on seed 0, and the documented figures are from seed 1
FAMILIES = [
    *((shape, "black") for shape in SHAPES if shape != "at the edge"),
    *(("ellipse", background) for background in BACKGROUNDS if background != "black"),
]
COUNT = len(ALTERATIONS)


@pytest.fixture(scope="module")
def audits(tmp_path_factory):
    """By family: the leaks of unrelated objects, and those of a copy for each alteration."""
    return {
        key: audit_family(family(SEED, *key, 2 * COUNT), tmp_path_factory.mktemp("objects"))
        for key in FAMILIES
    }


@pytest.mark.slow
@pytest.mark.parametrize("key", FAMILIES, ids=" on ".join)
def test_objects_that_only_look_alike_are_no_copies(audits, key):
    assert audits[key][0].empty


def test_95_percent_of_altered_objects_are_found_each_with_its_original(audits):
    # Not all: strong compression can wipe out the little texture that a small object has.
    copies = pd.concat([copies for _, copies in audits.values()])
    assert copies["item_a"].str.replace("original", "copy").equals(copies["item_b"])
    assert len(copies) >= 0.95 * COUNT * len(FAMILIES)


def test_an_outline_without_texture_is_only_a_suspicion_and_proves_no_shared_patient(tmp_path):
    [image] = family(SEED, "triangle", "black", 1, textured=False)
    earlier = split("a", saved(image, tmp_path / "x.png"), group="1", dataset="one")
    later = split("b", saved(image, tmp_path / "y.bmp"), group="1", dataset="two")
    audit = find_leaks([(earlier, later)], tmp_path)
    assert audit.leaks[["kind", "status"]].to_numpy().tolist() == [["near_duplicate", "suspected"]]
    assert "may leak" in audit.warnings[0]


def test_a_shared_name_is_confirmed_by_the_texture_not_the_outline(tmp_path):
    first, second, third = family(SEED, "triangle", "white", 3)
    files = {"a/x.png": first, "a/y.png": second, "a/twin.png": second}
    earlier = split("a", *(saved(image, tmp_path / name) for name, image in files.items()))
    files = {"b/x.png": second.resize((100, 100)), "b/y.png": second.resize((90, 90))}
    files["b/twin.png"] = third
    later = split("b", *(saved(image, tmp_path / name) for name, image in files.items()))
    leaks = find_leaks([(earlier, later)], tmp_path).leaks
    assert pairs_of(leaks, "same_name") == [["y.png", "y.png"]]


def test_a_repeat_cuts_out_no_object_again(tmp_path, monkeypatch):
    images = family(SEED, "ellipse", "black", 4)
    _, first = audit_family(images, tmp_path)
    monkeypatch.delattr(signatures, "object_thumbnail")
    assert audit_family(images, tmp_path)[1].equals(first)
