import json

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from support import layouts

from rankshift.columns.marks import findings_of, marks_of
from rankshift.config.data import Dataset, Source
from rankshift.datasets.completeness import take_inventory
from rankshift.datasets.folds import make_folds
from rankshift.datasets.manifest import build_manifest, read_manifest
from rankshift.datasets.splits import cap_per_class, filter_items
from rankshift.errors import InputError

NAN = np.nan
LAYOUTS = {
    "columns": "file,ulcer,patient,blood\na.png,1,p,1\nb.png,0,p,1\nc.png,0,q,0\n",
    "bars": "file,patient,label\nc.png,q,normal\na.png,p,ulcer|blood\nb.png,p,blood\n",
    "json": 'file,patient,label\na.png,p,"[""blood"", ""ulcer""]"\nb.png,p,blood\nc.png,q,[]\n',
    "rows": "file,patient,label\na.png,p,ulcer\nb.png,p,blood\na.png,p,blood\nc.png,q,normal\n",
    "marked rows": "file,patient,finding,present\na.png,p,ulcer,1\na.png,p,blood,1\n"
    "b.png,p,ulcer,0\nb.png,p,blood,1\nc.png,q,ulcer,0\nc.png,q,blood,0\n",
}


def listed(folder, **settings):
    dataset = Dataset(**{"findings": True, "path": str(folder)} | settings)
    return build_manifest("site", dataset, folder, folder / "cache", read_media=False)


def from_text(folder, text, **settings):
    (folder / "labels.csv").write_text(text)
    return listed(folder, format="table", path="labels.csv", file="file", **settings)


def many_items(folder, seed=0):
    """Sixty patients. Findings cluster in patients, and the rarest lies in five of them."""
    random, patient = np.random.default_rng(seed), np.repeat(np.arange(60), 10)
    sizes = {"common": 40, "rare": 10, "rarest": 5}
    marks = {
        name: np.isin(patient, random.permutation(60)[:size]) & (random.random(600) < 0.6)
        for name, size in sizes.items()
    }
    table = pd.DataFrame(marks, dtype=int).assign(group=patient, file=range(600))
    table["file"] = table["file"].map("{}.png".format)
    return from_text(folder, table.to_csv(index=False)).frame.assign(dataset="site")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("findings", [True, ["ulcer", "blood"]])
def test_every_layout_gives_the_same_items_and_marks(tmp_path, layout, findings):
    settings = {"group": "patient", "negative": "normal", "findings": findings}
    frame = from_text(tmp_path, LAYOUTS[layout], **settings).frame
    assert findings_of(frame) == ("blood", "ulcer")
    assert marks_of(frame).tolist() == [[1, 1], [1, 0], [0, 0]]
    assert frame[["item", "group"]].to_numpy().tolist() == [
        *(["a.png", "p"], ["b.png", "p"], ["c.png", "q"])
    ]


def test_blank_and_uncertain_marks_mean_what_the_settings_say_and_survive_storage(tmp_path):
    text = "file,a,b,male\nx.png,1,,1\ny.png,-1,0,0\nz.png,,,1\n"
    with pytest.raises(InputError, match=r"row 2: column 'b' is empty.*\n.*`blank: \"absent\"`"):
        from_text(tmp_path, text, findings=["a", "b"], uncertain="present")
    manifest = from_text(tmp_path, text, findings=["a", "b"], uncertain="present", blank="unscored")
    np.testing.assert_array_equal(marks_of(manifest.frame), [[1, NAN], [1, 0], [NAN, NAN]])
    assert manifest.frame["label"].tolist() == ["a", "a", ""]
    assert manifest.frame["male"].tolist() == ["1", "0", "1"]
    manifest.write(tmp_path / "stored.parquet")
    stored = read_manifest(tmp_path / "stored.parquet", tmp_path)
    pd.testing.assert_frame_equal(stored.frame, manifest.frame)
    assert stored.hash == manifest.hash


def test_names_that_match_no_list_are_told(tmp_path):
    warnings = from_text(tmp_path, LAYOUTS["bars"], findings=["blood", "ulcr"]).warnings
    assert any("no item has the finding(s) ulcr" in text for text in warnings)
    assert any("leaves out normal, ulcer" in text for text in warnings)
    with pytest.raises(InputError, match="no item has 'ulcr'"):
        from_text(tmp_path, LAYOUTS["bars"], findings="ulcr", label="label")
    lists = LAYOUTS["bars"] + "d.png,q,ulcer\n"
    assert "set `findings: true`" in str(from_text(tmp_path, lists, findings=False).warnings)


@pytest.mark.parametrize(
    "settings",
    [{"blank": "absent"}, {"findings": True, "raters": "a"}, {"findings": ["a", "A"]}],
)
def test_settings_that_contradict_each_other_are_refused(settings):
    with pytest.raises(ValidationError, match="findings"):
        Dataset(format="table", path="labels.csv", **settings)


def test_a_dataset_of_classes_can_be_read_as_findings(tmp_path):
    for name in ("Normal", "polyp", "ulcer"):
        layouts.draw(tmp_path / "images" / name / "a.png", 0.5, np.random.default_rng(0))
    frame = listed(tmp_path, format="folders", path="images", negative="normal").frame
    assert findings_of(frame) == ("polyp", "ulcer")
    assert marks_of(frame).tolist() == [[0, 0], [1, 0], [0, 1]]


def test_galar_gives_all_its_labels_and_leaves_unscored_what_a_video_lacks(tmp_path):
    layouts.galar(tmp_path, videos=2, per_class=1)
    frame = listed(tmp_path, format="galar").frame.set_index("item")
    files = [pd.read_csv(tmp_path / f"Labels/{n}.csv").assign(video=n) for n in (1, 2)]
    truth = pd.concat(files)
    truth.index = [f"{row.video}/frame_{row.frame:06d}.PNG" for row in truth.itertuples()]
    truth = truth.drop(columns=["index", "section", "frame", "video"])
    assert set(findings_of(frame)) == set(truth.columns) and len(frame) == len(truth)
    np.testing.assert_array_equal(marks_of(frame, truth.columns), truth.loc[frame.index])
    assert listed(tmp_path, format="galar").frame.set_index("item").equals(frame)  # from the cache
    assert len(listed(tmp_path, format="galar", findings=False).frame) == 16

    capped = listed(tmp_path, format="galar", findings=["Angioectasia", "blood"], cap=1).frame
    assert sorted(capped["label"]) == ["(no finding)", "Angioectasia", "blood"]
    with pytest.raises(InputError, match="Galar has no label 'ulcers'"):
        listed(tmp_path, format="galar", findings="ulcers")


def test_a_check_counts_each_findings_items_and_groups(tmp_path):
    (tmp_path / "labels.csv").write_text(LAYOUTS["columns"])
    dataset = Dataset(
        format="table", path="labels.csv", file="file", group="patient", findings=True
    )
    rows = [line.split() for line in take_inventory("site", dataset, tmp_path).text.splitlines()]
    assert ["blood", "2", "1", "0"] in rows and ["ulcer", "1", "1", "0"] in rows


@pytest.mark.parametrize("seed", range(3))
def test_folds_keep_patients_whole_and_give_each_fold_every_finding(tmp_path, seed):
    items = many_items(tmp_path, seed)
    folds, _ = make_folds(items, Source(dataset="site", folds=5), {"site": {}}, (), "")
    for rows in folds.values():
        assert set(items["group"][rows.train]).isdisjoint(items["group"][rows.test])
        assert marks_of(items.loc[rows.test]).any(axis=0).all()
        assert 100 <= len(rows.test) <= 140


def test_a_cap_keeps_that_many_of_each_finding_and_a_filter_finds_any_item_with_one(tmp_path):
    items = many_items(tmp_path)
    few, more = (cap_per_class(items, cap, 0) for cap in (8, 12))
    assert (marks_of(few).sum(axis=0) >= 8).all() and (few["label"] == "(no finding)").sum() == 8
    assert len(few) <= 4 * 8 and set(few.index) < set(more.index)
    rare = filter_items(items, {"label": ["rare"]}, "")
    assert rare.index.equals(items.index[marks_of(items, ["rare"])[:, 0] == 1])


def test_five_folds_of_galars_real_labels_each_hold_the_findings_of_five_videos(reference_data):
    from rankshift.datasets.splits import stratified_group_split

    videos = json.loads((reference_data / "galar-events/events.json").read_text())["videos"]
    rows = [
        {"video": video["video_id"], **dict.fromkeys(event["label"], 1)}
        for video in videos
        for event in video["events"]
    ]
    marks = pd.DataFrame(rows).fillna(0).set_index("video")
    folds = stratified_group_split(marks.index.to_series(), marks, [0.2] * 5, 0, "")
    in_videos, in_folds = (marks.groupby(key).max().sum() for key in (marks.index, folds))
    assert (in_folds == np.minimum(in_videos, 5)).all()
