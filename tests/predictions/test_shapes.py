"""Arrays, folders, long tables, and truth and predictions in one file."""

import json

import numpy as np
import pandas as pd
import pytest
from support.generated_evidence import one
from support.prediction_tables import BINARY, NAMED, NAMES, NUMBERED, compare, figures, sample

import rankshift
from rankshift import InputError

three, named = sample(NUMBERED), sample(NAMED)
MODELS = {"resnet": named, "swin": sample(NAMED, seed=1)}
LONG = pd.concat([case.score_table.assign(model=name) for name, case in MODELS.items()])


def assert_both_models(results):
    for model, case in MODELS.items():
        assert figures(results, model) == pytest.approx(case.expected)


def test_an_archive_has_items_scores_and_the_names_of_the_classes(tmp_path):
    arrays = {"ids": NAMES[::-1], "probs": named.scores[::-1, ::-1], "classes": NAMED[::-1]}
    np.savez_compressed(tmp_path / "net.npz", **arrays, labels=named.truth[::-1], epoch=3)
    results = compare(named.truth_table, tmp_path / "net.npz")
    assert figures(results) == pytest.approx(named.expected)
    assert "skipped what has no row per item: 'epoch'" in " ".join(results.warnings)


def test_rows_without_items_are_matched_by_position_only_when_asked(tmp_path):
    np.save(tmp_path / "net.npy", three.scores)
    with pytest.raises(InputError, match="by_position"):
        compare(three.truth_table, tmp_path)
    results = compare(three.truth_table, tmp_path, by_position=True)
    assert figures(results) == pytest.approx(three.expected)
    with pytest.raises(InputError, match=r"30 rows and .* has 29"):
        compare(three.truth_table[1:], tmp_path, by_position=True)


@pytest.mark.slow
def test_position_counts_the_truths_unlabelled_rows(tmp_path):
    np.save(tmp_path / "truth.npy", np.where(np.arange(30) < 4, np.nan, three.truth.astype(float)))
    np.save(tmp_path / "net.npy", three.scores)
    results = compare(tmp_path / "truth.npy", tmp_path / "net.npy", by_position=True)
    assert figures(results) == figures(compare(three.truth_table[4:], three.score_table))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_pickles_are_never_loaded(tmp_path, save):
    save(tmp_path / "net", np.array([Trap(tmp_path / "ran")], dtype=object))
    with pytest.raises(InputError, match="holds Python objects"):
        compare(three.truth_table, tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
def test_a_cut_off_array_is_called_that(tmp_path, suffix):
    path = tmp_path / f"net{suffix}"
    (np.save if suffix == ".npy" else np.savez)(path, three.scores)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged or cut-off NumPy file"):
        compare(three.truth_table, path)


def test_a_stray_array_beside_tables_stops_nothing(tmp_path):
    named.score_table.to_csv(tmp_path / "net.csv", index=False)
    np.save(tmp_path / "features.npy", np.ones((5, 7)))
    results = compare(named.truth_table, tmp_path)
    assert figures(results) == pytest.approx(named.expected)
    assert list(results.left_out) == ["features"]


@pytest.mark.slow
def test_a_folder_per_model_has_a_file_per_target(tmp_path):
    cases = {"site": MODELS, "site b": dict(zip(MODELS, list(MODELS.values())[::-1], strict=True))}
    for target, models in cases.items():
        for model, case in models.items():
            (tmp_path / model).mkdir(exist_ok=True)
            case.score_table.to_csv(tmp_path / model / f"pred_{target.replace(' ', '-')}.csv")
            (tmp_path / model / "config.json").write_text("{}")
    results = rankshift.compare(dict.fromkeys(cases, (named.truth_table, tmp_path)), resamples=2)
    for target, models in cases.items():
        for model, case in models.items():
            value = one(results.scores, target=target, model=model, metric="mauroc")["value"]
            assert value == pytest.approx(case.expected["mauroc"])
    assert "resnet/config.json" in " ".join(results.warnings)


def test_two_files_in_a_models_folder_are_not_guessed_between(tmp_path):
    (tmp_path / "net").mkdir()
    for name, case in MODELS.items():
        case.score_table.to_csv(tmp_path / "net" / f"{name}.csv")
    with pytest.raises(InputError, match="are both the model 'net'"):
        compare(named.truth_table, tmp_path)


def test_a_long_table_holds_several_models():
    assert_both_models(compare(named.truth_table, LONG.sample(frac=1, random_state=0)))


def test_a_long_tables_seeds_are_averaged_and_its_folds_may_be_only_notes():
    table = LONG.assign(seed=(LONG["model"] == "swin") * 1.0, model="net", fold=LONG.index % 2)
    results = compare(named.truth_table, table)
    mean = np.mean([case.expected["mauroc"] for case in MODELS.values()])
    assert figures(results)["mauroc"] == pytest.approx(mean)
    assert (one(results.models)["seeds"], one(results.models)["folds"]) == (2, 1)


@pytest.mark.parametrize("has_items", [True, False])
def test_truth_and_predictions_may_be_one_file(tmp_path, has_items):
    two = sample(BINARY)
    table = pd.DataFrame({"image": NAMES, "y_true": two.truth, "y_prob": two.scores[:, 1]})
    table.iloc[:, 1 - has_items :].to_csv(tmp_path / "net.csv", index=False)
    assert figures(compare(*[tmp_path / "net.csv"] * 2)) == pytest.approx(two.expected)


@pytest.mark.slow
def test_a_long_table_with_the_truth_counts_each_item_once():
    table = LONG.assign(label=np.tile(named.truth, 2))
    results = compare(table, table)
    assert_both_models(results)
    assert one(results.counts)["items"] == 30
    table.iloc[-1, -1] = "normal"
    with pytest.raises(InputError, match="row 60: column 'label' differs"):
        compare(table, table)


def test_a_models_file_that_serves_as_the_truth_is_still_scored(tmp_path):
    for model, case in MODELS.items():
        table = case.score_table.set_index("image").add_prefix("prob_").assign(label=case.truth)
        table.to_csv(tmp_path / f"{model}.csv")
    assert_both_models(compare(tmp_path / "resnet.csv", tmp_path))


@pytest.mark.parametrize("count", [2, 3])
def test_json_with_no_more_items_than_classes_is_keyed_by_item(tmp_path, count):
    scores = named.score_table.drop(columns="image")[:count].rename(index="p{}".format)
    (tmp_path / "net.json").write_text(json.dumps(scores.to_dict("index")))
    truth = pd.DataFrame({"id": scores.index, "label": scores.idxmax(axis=1).array})
    assert figures(compare(truth, tmp_path / "net.json"))["macro_f1"] == 1


def test_files_with_the_same_fault_get_one_message(tmp_path):
    for index in range(5):
        named.score_table.drop(columns="ulcer").to_csv(tmp_path / f"net{index}.csv")
    with pytest.raises(InputError, match=r"net1\.csv and 3 other files") as caught:
        compare(named.truth_table, tmp_path)
    assert len(caught.value.faults) == 1
