from pathlib import Path

import pytest

from rankshift.errors import InputError
from rankshift.predictions.folders import list_files, stem
from rankshift.predictions.pairing import declared_files, pair_files
from rankshift.readers.tables import read_table


def listed(*names):
    return {Path(name): stem(Path(name)) for name in names}


def paired(**files):
    entries = pair_files({target: listed(*names) for target, names in files.items()})
    return {e.model: [o.source.name for o in entries if o.model == e.model] for e in entries}


@pytest.mark.parametrize(
    ("home", "away", "model"),
    [
        ("Team A_predicted_val_dataset.xlsx", "team_a-testing.csv", "Team A"),
        ("set_transformer_val.csv", "set_transformer_test.csv", "set_transformer"),
        ("test_net.csv", "test_net.json", "test_net"),
        ("home_swin.csv", "swin-away.csv.gz", "swin"),
        ("val_resnet-50.csv", "test_ResNet50.csv", "resnet-50"),
        ("predictions_val.csv", "test.csv", "predictions_val"),
    ],
)
def test_a_models_files_pair_despite_filler_case_and_separators(home, away, model):
    assert paired(home=[home], away=[away]) == {model: [home, away]}


def test_models_that_differ_only_in_filler_stay_apart():
    names = ["net.csv", "net_dev.csv", "v1.1.csv", "v11.csv"]
    assert len(paired(home=names)) == len(paired(home=names, away=names)) == 4


def test_similar_names_are_not_guessed_to_be_one_model():
    assert set(paired(home=["resnet18_val.csv"], away=["resnet50_test.csv"])) == {
        "resnet18",
        "resnet50",
    }


def test_a_folders_lock_files_are_no_models(tmp_path):
    for name in ("m.csv", "~$m.xlsx", ".DS_Store", "m.npy"):
        (tmp_path / name).touch()
    files, passed = list_files(tmp_path)
    assert files == {tmp_path / "m.csv": "m"}
    assert passed == {tmp_path / "m.npy": "an array beside a table of its name"}


def test_a_table_sets_models_folds_and_seeds_and_its_faults_come_together(tmp_path):
    files = {"home": listed("h/a.csv", "h/c.csv"), "away": listed("w/a.csv", "w/c.csv")}
    table = tmp_path / "models.csv"
    table.write_text("file,model,fold,seed,repeat\nh/a.csv,net,0,007,\nw/a.csv,net,0,8.0,yes\n")
    found = [
        (e.target, e.model, e.seed, e.repeat) for e in declared_files(read_table(table), files)
    ]
    assert found == [
        ("home", "net", "007", False),
        ("away", "net", "8", True),
        ("home", "c", "", False),
        ("away", "c", "", False),
    ]
    table.write_text("file,model,sead\nb.csv,net,1\na.csv,,1\n")
    with pytest.raises(InputError, match=r"(?s)Did you mean 'seed'.*row 2: 'b.csv'.*row 3: column"):
        declared_files(read_table(table), files)
