import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.alterations import texture
from support.leak_splits import pairs_of, saved, split

from rankshift.errors import InputError
from rankshift.files import read_json, write_json
from rankshift.tools.audit import signatures
from rankshift.tools.audit.audit import find_leaks, read_audit


@pytest.fixture
def check(tmp_path):
    return lambda earlier, later, **options: find_leaks([(earlier, later)], tmp_path, **options)


@pytest.fixture
def picture(tmp_path):
    return lambda seed, name, **columns: saved(texture(seed), tmp_path / name, **columns)


def test_a_shared_group_is_one_row_and_leaks_all_its_items(check):
    later = split("b", *({"item": item, "group": item[0]} for item in ("pa", "pb", "qa")))
    audit = check(split("a", "x", group="p"), later)
    assert pairs_of(audit.leaks, "group") == [["p", "p"]]
    assert audit.leaked("a", "b") == {"pa", "pb"}
    assert audit.leaked("b", "a") == set()
    [warning] = audit.warnings
    assert warning.startswith("2 of the 3 items of b leak from a: 1 shared group. If")


@pytest.mark.parametrize(("group", "hints"), [("1", 1), ("64440803f87b4843", 0)])
def test_a_group_name_that_may_be_a_coincidence_draws_one_hint(tmp_path, group, hints):
    a, b, c = (split(name, f"{name}.png", group=group) for name in "abc")
    warnings = find_leaks([(a, b), (a, c)], tmp_path).warnings
    assert len(warnings) == 2
    assert " ".join(warnings).count("`group_within: COLUMN`") == hints


@pytest.mark.parametrize(
    ("group", "leaks"),
    [
        ("7", False),
        ("patient_0000000007", False),
        ("202401010007", False),
        ("64440803f87b4843", True),
    ],
)
def test_two_datasets_share_a_group_only_if_its_name_is_no_coincidence(check, group, leaks):
    audit = check(
        split("a", "x_1.jpg", group=group, dataset="one"),
        split("b", "y_2.jpg", group=group, dataset="two"),
    )
    assert audit.leaks["kind"].tolist() == (["group", "adjacent"] if leaks else [])
    assert any("different datasets" in gap for gap in audit.unchecked) != leaks


def test_a_shared_picture_shows_that_two_datasets_mean_the_same_patient(check, picture):
    earlier = split("a", picture(0, "x.png"), group="7", dataset="one")
    later = split("b", picture(0, "y.jpg"), picture(1, "z.png"), group="7", dataset="two")
    assert check(earlier, later).leaked("a", "b") == {"y.jpg", "z.png"}


FRAMES = st.sets(st.tuples(st.sampled_from("pq"), st.integers(0, 15)))


@pytest.mark.slow
@given(FRAMES, FRAMES, st.integers(1, 4))
def test_adjacent_frames_are_those_that_comparing_every_pair_gives(earlier, later, distance):
    a, b = (
        split(name, *({"item": f"9/{v}3_{n:03}.mp4", "group": v} for v, n in frames))
        for name, frames in (("a", earlier), ("b", later))
    )
    with tempfile.TemporaryDirectory() as cache:
        leaks = find_leaks([(a, b)], Path(cache), distance).leaks.query("kind == 'adjacent'")
    expected = {
        f"9/{v}3_{n:03}.mp4": min(gaps)
        for v, n in later
        if (gaps := [abs(n - m) for w, m in earlier if w == v and 0 < abs(n - m) <= distance])
    }
    assert dict(zip(leaks["item_b"], leaks["frames_apart"], strict=True)) == expected


def test_a_copy_is_identical_or_a_near_duplicate_and_has_one_row(check, picture):
    earlier = split("a", picture(0, "a.png"), picture(0, "a2.png"), picture(1, "b.png"))
    later = split("b", picture(0, "x.png"), picture(1, "y.jpg"), picture(2, "z.png"))
    assert check(earlier, later).leaks[["kind", "item_a", "item_b"]].to_numpy().tolist() == [
        ["identical", "a.png", "x.png"],
        ["near_duplicate", "b.png", "y.jpg"],
    ]


def test_a_shared_name_without_images_is_a_suspicion(check):
    audit = check(split("a", "train\\x.jpg"), split("b", "test/x.jpg"))
    assert audit.leaks[["kind", "status"]].to_numpy().tolist() == [["same_name", "suspected"]]
    assert "may leak" in audit.warnings[0]
    assert audit.counts[["identical", "near_duplicate", "group"]].isna().all(axis=None)
    assert any("no image file" in gap for gap in audit.unchecked)


def test_images_confirm_or_refute_a_shared_name(check, picture, tmp_path):
    earlier = split("a", picture(0, "a/x.png"), picture(1, "a/y.png"), picture(1, "a/twin.png"))
    smaller = saved(texture(1).resize((90, 90)), tmp_path / "b/y.png")
    audit = check(earlier, split("b", picture(2, "b/x.png"), smaller))
    assert pairs_of(audit.leaks, "same_name") == [["y.png", "y.png"]]
    assert set(audit.leaks["status"]) == {"found"}
    assert audit.leaked("a", "b") == {"y.png"}


def test_one_image_with_two_labels_is_a_conflict_but_another_spelling_is_not(check, picture):
    earlier = split("a", *(picture(seed, f"{seed}.png") for seed in range(3)), label="red spot")
    later = split(
        "b",
        picture(0, "x.png", label="ulcer"),
        picture(1, "y.jpg", label="ulcer"),
        picture(2, "z.png", label="Red_Spot"),
    )
    conflicts = pairs_of(check(earlier, later).leaks, "label_conflict")
    assert conflicts == [["0.png", "x.png"], ["1.png", "y.jpg"]]


def test_the_next_frame_of_a_still_scene_may_have_another_label(check, picture):
    earlier = split("a", picture(0, "v_1.png"), label="normal", group="v")
    later = split("b", picture(0, "v_2.jpg"), label="ulcer", group="v")
    assert set(check(earlier, later).leaks["kind"]) == {"group", "near_duplicate", "adjacent"}


def test_labels_of_unrelated_vocabularies_are_not_compared(check, picture):
    earlier = split("a", picture(0, "a.png", label="MEL"), picture(1, "b.png", label="NV"))
    audit = check(earlier, split("b", picture(0, "x.png", label="melanoma")))
    assert set(audit.leaks["kind"]) == {"identical"}
    assert any("no label in common" in gap for gap in audit.unchecked)


def test_a_conflict_within_a_split_is_listed_but_is_no_leak(check, picture):
    earlier = split("a", picture(0, "x.png", label="p"), picture(0, "y.png", label="q"))
    audit = check(earlier, split("b", picture(1, "z.png")))
    assert audit.leaks.iloc[:, :5].to_numpy().tolist() == [
        ["label_conflict", "a", "x.png", "a", "y.png"]
    ]
    assert audit.warnings == []


def test_clips_and_broken_files_are_compared_by_their_bytes_and_named(check, tmp_path):
    (tmp_path / "broken").write_bytes(b"no picture")
    clip = {"item": "x.mp4", "path": str(tmp_path / "broken"), "hash": "1" * 64, "media": "clip"}
    broken = clip | {"item": "y.png", "hash": "2" * 64, "media": "image"}
    audit = check(split("a", clip, broken), split("b", clip | {"item": "z.mp4"}))
    assert pairs_of(audit.leaks, "identical") == [["x.mp4", "z.mp4"]]
    assert any("x.mp4): a video clip" in gap for gap in audit.unchecked)
    assert any("y.png): an unreadable image" in gap for gap in audit.unchecked)


def test_known_content_is_not_decoded_again_unless_the_cache_is_damaged(
    check, picture, tmp_path, monkeypatch
):
    decoded, decode = [], signatures.thumbnail
    monkeypatch.setattr(signatures, "thumbnail", lambda path: decoded.append(path) or decode(path))
    earlier = split("a", picture(0, "x.png"))
    check(earlier, split("b", picture(0, "y.jpg")))
    renamed = split("b", picture(0, "z.jpg"))
    assert check(earlier, renamed).leaked("a", "b") == {"z.jpg"}
    assert len(decoded) == 2

    (stored,) = (tmp_path / "signatures").rglob("*.rows")
    stored.write_bytes(stored.read_bytes()[:300])
    assert check(earlier, renamed).leaked("a", "b") == {"z.jpg"}
    assert len(decoded) == 4


def test_files_depend_on_neither_row_order_nor_location_and_read_back(check, picture, tmp_path):
    earlier = [picture(0, "=a_1.png"), picture(0, "NA.png"), picture(1, "b_5.png")]
    later = [picture(0, "x_2.png"), picture(1, "y.jpg")]
    for folder, step in (("one", 1), ("two", -1)):
        audit = check(split("a", *earlier[::step], group="007"), split("b", *later, group="007"))
        audit.write(tmp_path / folder)
    for file in (tmp_path / "one").glob("[!.]*"):
        assert file.read_bytes() == (tmp_path / "two" / file.name).read_bytes()
        assert str(tmp_path) not in file.read_text()
    again = read_audit(tmp_path / "one")
    for table in ("leaks", "affected", "counts"):
        pd.testing.assert_frame_equal(getattr(again, table), getattr(audit, table))
    assert again.unchecked == audit.unchecked


def test_an_audit_of_nothing_reads_back_and_a_newer_format_is_refused(tmp_path):
    find_leaks([], tmp_path).write(tmp_path)
    assert read_audit(tmp_path).warnings == []
    write_json(tmp_path / "audit.json", read_json(tmp_path / "audit.json") | {"format": 2})
    with pytest.raises(InputError, match="format version 2"):
        read_audit(tmp_path)
