"""DICOM files through a study and the tools on files, and what must not come out of them."""

import hashlib
import re

import mlflow
import numpy as np
import pandas as pd
import pytest
from support.dicoms import SECRETS, write_patient

import rankshift
from rankshift.columns.tags import PSEUDONYM
from rankshift.errors import InputError

PARAMS = """
study: {name: tiny}
datasets:
  away: {format: table, path: data/away/labels.csv, group: PatientID}
  home: {format: folders, path: data/home, group: PatientID}
  new: {format: folders, path: data/new, group: PatientID}
sources:
  home: {dataset: home, test: 0.4}
targets:
  home: {source: home}
  away: {dataset: away}
  new: {dataset: new, unlabelled: true, ask: 4}
recipes:
  fast: {epochs: 1, lr: 1.0e-2, batch_size: 8}
models:
  one: {backbone: test_resnet, pretrained: false, size: 16, recipe: fast}
  vendor: {predictions: {away: data/vendor.csv, new: data/vendor-new.csv}}
leaks: {action: warn}
analysis: {figures: false, resamples: 20, subgroups: Manufacturer}
"""
IDS = [f"MRN-55102{number:02}" for number in range(16)]
AWAY = [*IDS[6:11], IDS[0], IDS[1], IDS[2]]  # The last three are also at home.


def write_site(folder, ids, named_by_id):
    """Each patient has a still of one class, and a cine of the other. Returns the items."""
    rows = []
    for number, patient in enumerate(ids):
        for channel, label in enumerate(("red", "green")):
            name = f"{label}/{patient if named_by_id else number}/IM{channel}"
            frames = 1 + (channel == number % 2)
            maker = ("Acme", "Bolt")[number % 2]
            write_patient(folder / name, patient, channel, frames, Manufacturer=maker)
            items = [name] if frames == 1 else [f"{name}#frame={n}" for n in range(frames)]
            rows += [(item, name, label) for item in items]
    return pd.DataFrame(rows, columns=["item", "path", "label"])


def scores_for(items, seed=0):
    red = np.random.default_rng(seed).random(len(items))
    return pd.DataFrame({"item": items["item"], "red": red, "green": 1 - red})


def planted_in(folder, text, but=()):
    """The files below `folder` that hold a planted value, or a plain hash of an id."""
    words = [word for value in SECRETS.values() for word in re.findall(r"\w{7,}", value)]
    words += [patient[4:] for patient in IDS]
    spellings = [spelling.encode() for patient in IDS for spelling in (patient, patient.lower())]
    words += [
        hashlib.new(n, s).hexdigest()[:12] for s in spellings for n in ("md5", "sha1", "sha256")
    ]
    # Digits that are part of a number or a hash don't count.
    sought = (rf"(?<![0-9a-f.]){word}(?![0-9a-f])" if word.isdigit() else word for word in words)
    pattern = re.compile("|".join(sought).lower().encode())
    contents = {"(messages)": text.encode()}
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if not name.startswith(but) and path.suffix not in (".safetensors", ".rows"):
            is_packed = path.suffix == ".parquet"
            content = pd.read_parquet(path).to_csv().encode() if is_packed else path.read_bytes()
            contents[name] = name.encode() + content
    return {name for name, content in contents.items() if pattern.search(content.lower())}


@pytest.mark.slow
def test_a_study_of_dicom_files_shows_no_tag_but_those_asked_for(tiny_new, tmp_path, monkeypatch):
    study = tiny_new.copy(tmp_path / "study")
    write_site(study / "data/home", IDS[:6], named_by_id=True)
    away = write_site(study / "data/away", AWAY, named_by_id=True)
    away[["path", "label"]].drop_duplicates().to_csv(study / "data/away/labels.csv", index=False)
    scores_for(away).to_csv(study / "data/vendor.csv", index=False)
    new = write_site(study / "data/new", IDS[11:], named_by_id=True)
    scores_for(new).to_csv(study / "data/vendor-new.csv", index=False)
    (study / "params.yaml").write_text(PARAMS)
    said = study.rankshift("run", "--verbose").text

    # Only what opens the files has their paths, and with them the ids in their names.
    holders = planted_in(study.folder, said, but=("data/", ".dvc/cache/"))  # and DVC's copies
    assert "manifests/home.parquet" in holders
    assert {name for name in holders if not name.startswith(".rankshift/cache/")} <= {
        f"manifests/{name}.parquet" for name in ("home", "away", "new")
    }
    assert set(study.table("subgroups")["subgroup"]) == {"Acme", "Bolt"}
    assert (study / "labelling/new/label.html").read_text().count("data:image/jpeg") == 4

    planned = study.plan()
    home, there = (planned.manifests[name].frame for name in ("home", "away"))
    trained_on = set(planned.cells[0].data.train.frame["group"])
    assert home["group"].nunique() == 6 and len(set(home["group"]) & set(there["group"])) == 3
    leaks = pd.read_csv(study / "audit/leaks.csv").query("kind == 'group'")
    assert set(leaks["item_b"]) == trained_on & set(there["group"]) != set()

    # The study, `predict` and the MLflow model agree on each frame.
    from rankshift.pipeline.commands.predict import predict_folder
    from rankshift.predictions.stored import read_predictions

    (version,) = (v for v in study.versions() if v.tags["model"] == "one")
    address = f"models:/tiny/{version.version}"
    predict_folder(study.folder, address, study / "data/away", tmp_path / "away.csv")
    predicted = pd.read_csv(tmp_path / "away.csv", index_col="item").loc[there["path"]]
    stored = read_predictions(next(study.folder.glob("predictions/one/*/away.parquet")))
    np.testing.assert_allclose(predicted[list(stored.classes)], stored.scores, atol=1e-6)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", study.uri)
    served, name = mlflow.pyfunc.load_model(address), away["path"][0]
    cine = pd.DataFrame({"image": [(study / "data/away" / name).read_bytes()]})
    for number in (0, 1):
        expected = predicted.loc[[f"{name}#frame={number}"]]
        given = served.predict(cine, {"dicom_frame": number})
        np.testing.assert_allclose(given, expected, atol=1e-6)
    with pytest.raises(InputError, match="row 1 holds 2 frames"):
        served.predict(cine)


@pytest.mark.slow
def test_the_tools_on_files_show_no_tag_but_those_asked_for(tmp_path, capsys):
    home, away, out = tmp_path / "home", tmp_path / "away", tmp_path / "out"
    write_site(home, IDS[:6], named_by_id=False)
    truth = write_site(away, AWAY, named_by_id=False)[["item", "label"]]
    truth.to_csv(away / "labels.csv", index=False)
    models = {"a": scores_for(truth), "b": scores_for(truth, 1)}
    common = {"group": "PatientID", "no_figures": True}

    for number, split in enumerate((away, away / "labels.csv")):
        found = rankshift.audit({"a": home, "b": split}, out=out / f"audit{number}", **common)
        shared = found.leaks.query("kind == 'group'")["item_b"]
        assert len(shared) == 3 and shared.str.fullmatch(PSEUDONYM).all()
        assert set(found.affected["item"].str.split("/").str[1]) == {"5", "6", "7"}

    settings = {"subgroups": ["Manufacturer"], "resamples": 20, **common}
    by_tags = rankshift.compare(
        {"away": (truth, models)}, images={"away": away}, out=out / "compare", **settings
    )
    number = truth["item"].str.split("/").str[1].astype(int)
    columns = truth.assign(PatientID=number, Manufacturer=np.where(number % 2, "Bolt", "Acme"))
    by_columns = rankshift.compare({"away": (columns, models)}, **settings)
    same = ["subgroup", "model", "metric", "value", "items", "groups"]
    pd.testing.assert_frame_equal(by_tags.subgroups[same], by_columns.subgroups[same])

    rankshift.choose(models, images=away, ask=len(truth), out=out / "choose", **common)
    assert (out / "choose/label.html").read_text().count("data:image/jpeg") == len(truth)
    assert planted_in(out, "".join(capsys.readouterr())) == set()


def test_an_audit_says_that_files_are_named_after_their_patients(tmp_path, capsys):
    for name in "ab":
        write_site(tmp_path / name, IDS[:1], named_by_id=True)
    rankshift.audit({name: tmp_path / name for name in "ab"}, group="PatientID")
    assert "2 file(s) are named after their patient" in capsys.readouterr().err
