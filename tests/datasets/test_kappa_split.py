import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankshift.datasets.kappa_split import split_by_kappa
from rankshift.errors import InputError

SHARES = pd.Series({"train": 0.7, "validation": 0.15, "test": 0.15})


def made_up(patients, seed=0):
    random = np.random.default_rng(seed)
    ratings = pd.DataFrame(random.choice(list("xyz"), (8 * patients, 3)), columns=list("abc"))
    return ratings, pd.Series([f"p{row // 8}" for row in ratings.index])


def textbook_fleiss(ratings):
    votes = pd.get_dummies(ratings.stack()).groupby(level=0).sum().to_numpy()
    raters = ratings.shape[1]
    observed = ((votes**2).sum(axis=1).mean() - raters) / (raters * (raters - 1))
    chance = ((votes.sum(axis=0) / votes.sum()) ** 2).sum()
    return (observed - chance) / (1 - chance)


def test_the_387_real_patients_are_split_evenly_in_every_quartile(reference_data):
    path = reference_data / "gastrohun/official_splits/image_classification.csv"
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    ratings, patients = table.filter(like="(Team"), table["num patient"]
    kappas = pd.Series({name: textbook_fleiss(rows) for name, rows in ratings.groupby(patients)})
    quartiles = pd.qcut(kappas.round(12), 4, labels=False)
    splits = [split_by_kappa(ratings, patients, 0.15, 0.15, seed)[0] for seed in range(3)]
    for subsets in splits:
        assert subsets.keys() == set(patients)
        assert pd.Series(subsets).value_counts()[SHARES.index].tolist() == [271, 58, 58]
        for _, counts in pd.crosstab(quartiles, pd.Series(subsets)).iterrows():
            assert (counts - counts.sum() * SHARES).abs().max() < 1
    assert splits[0] != splits[1]
    rows = table.sample(frac=1, random_state=0).index
    shuffled = ratings.loc[rows, ratings.columns[::-1]]
    assert split_by_kappa(shuffled, patients[rows], 0.15, 0.15, 0) == (splits[0], [])


@pytest.mark.slow
@given(st.integers(7, 60), st.integers(0, 99))
def test_the_shares_hold_over_all_groups(patients, seed):
    subsets, _ = split_by_kappa(*made_up(patients, seed), 0.15, 0.15, seed)
    assert (pd.Series(subsets).value_counts() - patients * SHARES).abs().max() < 1.5


def test_undefined_kappas_and_missing_ratings_are_counted_and_still_split():
    ratings, groups = made_up(20)
    ratings.loc[groups == "p0"] = "x"
    ratings.loc[groups == "p1", ["a", "b"]] = ""
    subsets, warnings = split_by_kappa(ratings, groups, 0, 0.25, 0)
    assert pd.Series(subsets).value_counts().to_dict() == {"train": 15, "test": 5}
    starts = ["Kappa is undefined in 1 of 20", "No item was rated twice in 1 of 20", "16 of 480"]
    assert all(text.startswith(start) for text, start in zip(warnings, starts, strict=True))


@pytest.mark.parametrize(
    ("patients", "share", "cause"), [(2, 0.15, "too few"), (20, 0.5, "nothing to train on")]
)
def test_impossible_shares_are_refused(patients, share, cause):
    with pytest.raises(InputError, match=cause):
        split_by_kappa(*made_up(patients), share, share, 0)
