import json

import pandas as pd
import pytest
from support.layouts import PAIRS, RATERS

from rankshift.config.data import Dataset, LabelSource
from rankshift.datasets.label_sources import agreed_labels
from rankshift.datasets.manifest import build_manifest
from rankshift.errors import InputError
from rankshift.readers.spelling import unify_spellings


@pytest.mark.parametrize(
    ("given", "source", "expected"),
    [
        ("aaaa", {}, "a"),
        ("aaab", {}, ""),
        ("aaa-", {}, ""),
        ("baaa", {"at_least": 3}, "a"),
        ("aa--", {"at_least": 3}, ""),
        ("---a", {"at_least": 1}, "a"),
        ("----", {"at_least": 1}, ""),
        ("aabb", {"at_least": 2}, ""),
        ("abca", {"at_least": 2}, "a"),
        ("baac", {"at_least": 1}, "a"),
        ("abcd", {"raters": "y"}, "c"),
        ("abcb", {"raters": ["x", "z"]}, "b"),
    ],
)
def test_a_label_needs_enough_votes_and_no_tie(given, source, expected):
    ratings = pd.DataFrame([[vote.strip("-") for vote in given]], [7], list("wxyz"))
    assert agreed_labels(ratings, LabelSource(**source)).to_dict() == {7: expected}


@pytest.mark.parametrize(
    ("source", "cause"), [({"raters": "G3"}, "no rater is named 'G3'"), ({"at_least": 3}, "only 2")]
)
def test_a_source_that_cannot_be_met_is_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        agreed_labels(pd.DataFrame({"G1": ["a"], "G2": ["a"]}), LabelSource(**source))


def test_each_class_takes_its_most_frequent_spelling():
    labels = pd.DataFrame(
        {"a": ["Big cat", "1", "1", ""], "b": ["big_cat", "1.0", "Big cat", "01"]}
    )
    unified, warnings = unify_spellings(labels, "t.csv")
    assert unified["b"].tolist() == ["Big cat", "1", "Big cat", "01"]
    assert "t.csv: read 'big_cat' as the class 'Big cat'" in warnings


@pytest.mark.parametrize(("media", "kind"), [("image", "image"), ("clip", "sequence")])
def test_four_raters_give_all_of_gastrohuns_agreement_columns(reference_data, media, kind):
    dataset = Dataset(format="gastrohun", path="gastrohun", media=media)
    manifest = build_manifest("g", dataset, reference_data, None, read_media=False)
    official = pd.read_csv(reference_data / f"gastrohun/official_splits/{kind}_classification.csv")
    official.index = official.iloc[:, 1].astype(str) + "/" + official["filename"]
    official = official.loc[manifest.frame["item"]].fillna("").replace("OTHERCLASS", "NA")
    expected = json.loads((reference_data / "expected.json").read_text())["gastrohun"][kind]
    sources = {
        **{column: LabelSource(raters=rater) for rater, column in RATERS.items()},
        **{f"{name} agreement": LabelSource(raters=pair) for name, pair in PAIRS.items()},
        "Complete agreement": LabelSource(),
        "Triple agreement": LabelSource(at_least=3),
    }
    assert sources.keys() == expected["labelled"].keys()
    frame = manifest.frame
    for column, source in sources.items():
        labels = agreed_labels(frame[list(manifest.raters)], source)
        assert labels.tolist() == official[column].tolist()
        assert frame["split"][labels != ""].value_counts().to_dict() == expected["labelled"][column]
    assert frame["label"].tolist() == official["Complete agreement"].tolist()
    assert frame.groupby("split")["group"].nunique().to_dict() == expected["patients"]
