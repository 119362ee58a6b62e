import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedGroupKFold

from rankshift.config.data import Fold, Source
from rankshift.datasets.folds import make_folds, mirror_folds
from rankshift.datasets.splits import cap_per_class, filter_items, stratified_group_split
from rankshift.errors import InputError


def items(groups=40, seed=0):
    random = np.random.default_rng(seed)
    rows = [
        (f"g{group}", str(label), "north" if group % 2 else "south")
        for group in range(groups)
        for label in random.choice(4, random.integers(1, 30), p=random.dirichlet([4, 2, 1, 0.5]))
    ]
    frame = pd.DataFrame(rows, columns=["group", "label", "site"])
    names = frame.index.astype(str)
    return frame.assign(item=names, path=names, dataset="d", split="")


@pytest.mark.slow
@given(st.integers(5, 30), st.integers(2, 5), st.integers(0, 99))
def test_parts_keep_groups_whole_and_ignore_row_order(groups, count, seed):
    frame = items(groups, seed)
    frame["part"] = stratified_group_split(
        frame["group"], frame["label"], [1 / count] * count, seed, ""
    )
    assert frame.groupby("group")["part"].nunique().max() == 1
    assert frame["part"].nunique() == count
    mixed = frame.sample(frac=1, random_state=seed)
    again = stratified_group_split(mixed["group"], mixed["label"], [1 / count] * count, seed, "")
    assert (again == mixed["part"]).all()


@pytest.mark.slow
def test_folds_are_about_as_even_as_scikit_learns():
    def unevenness(part, labels):
        return pd.crosstab(part, labels.to_numpy(), normalize="columns").std().mean()

    rankshift_folds, sklearn_folds = [], []
    for seed in range(10):
        frame = items(seed=seed)
        rankshift_folds.append(
            unevenness(
                stratified_group_split(frame["group"], frame["label"], [0.2] * 5, 0, ""),
                frame["label"],
            )
        )
        part = np.empty(len(frame))
        folds = StratifiedGroupKFold(5).split(frame, frame["label"], frame["group"])
        for fold, (_, rows) in enumerate(folds):
            part[rows] = fold
        sklearn_folds.append(unevenness(part, frame["label"]))
    assert np.mean(rankshift_folds) < 1.5 * np.mean(sklearn_folds)


def test_shares_are_met_and_another_source_can_follow_them():
    frame = items(200)
    source = Source(dataset="d", validation=0.15, test=0.25)
    folds, _ = make_folds(frame, source, {"d": {}}, (), "")
    fold_rows = folds["0"]
    shares = [
        len(rows) / len(frame) for rows in (fold_rows.train, fold_rows.validation, fold_rows.test)
    ]
    assert shares == pytest.approx([0.6, 0.15, 0.25], abs=0.02)

    clips = items(150, seed=1)
    mirrored = mirror_folds(clips, frame, folds, "")["0"]
    assert set(clips.loc[mirrored.test, "group"]) <= set(frame.loc[fold_rows.test, "group"])
    with pytest.raises(InputError, match="g200"):
        mirror_folds(items(201), frame, folds, "")


def test_a_columns_values_are_left_out_in_turn():
    frame = items()
    folds, _ = make_folds(frame, Source(dataset="d", leave_one_out="site"), {"d": {}}, (), "")
    assert set(frame.loc[folds["without-north"].train, "site"]) == {"south"}
    assert set(frame.loc[folds["without-north"].test, "site"]) == {"north"}


def test_a_split_may_not_both_train_and_test():
    source = Source(dataset="d", folds={"x": Fold(train="a", test="A")})
    with pytest.raises(InputError, match="uses a split twice"):
        make_folds(items().assign(split="a"), source, {"d": {}}, (), "")


def test_a_cap_is_seeded_and_nested():
    frame = items()
    small, large = cap_per_class(frame, 5, 1), cap_per_class(frame.iloc[::-1], 9, 1)
    assert set(small["label"].value_counts()) == {5}
    assert set(small["item"]) < set(large["item"])
    assert set(small["item"]) != set(cap_per_class(frame, 5, 2)["item"])


def test_a_filter_forgives_case_but_not_a_typo():
    frame = items()
    assert filter_items(frame, {"Site": ["NORTH"]}, "").equals(frame[frame["site"] == "north"])
    with pytest.raises(InputError, match="Did you mean 'south'"):
        filter_items(frame, {"site": ["north", "suoth"]}, "")
