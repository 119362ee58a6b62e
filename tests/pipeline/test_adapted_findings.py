"""A study of several findings, with an unlabelled target and models that are adapted to sites."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import f1_score, roc_auc_score
from support.findings_study import FINDINGS, draw_site, true_marks, write_findings_study
from support.shipped_models import onnx_outputs
from support.studies import Study, init

from rankshift.pipeline.commands.predict import predict_folder
from rankshift.tracking.connection import create_database

pytestmark = pytest.mark.slow
PROBE = {"backbone": "test_resnet", "pretrained": False, "probe": "linear"}


def tint(folder):
    """As another make of capsule would."""
    for file in folder.iterdir():
        Image.fromarray(
            (np.asarray(Image.open(file)) * [0.6, 0.6, 0.6] + [90, 60, 0]).astype("uint8")
        ).save(file)


@pytest.fixture(scope="module")
def adapted(made_once):
    """It has run without answers and with them."""

    def build(folder):
        study = init(folder, "--preset", "own-data")
        write_findings_study(folder)
        create_database(folder / "mlruns/mlflow.db")
        east = draw_site(folder / "data", "east")
        east.to_csv(folder / "east-truth.csv")
        east[["patient"]].to_csv(folder / "data/east.csv")
        for site in ("south", "east"):
            tint(folder / "data" / site)
        with study.editing() as params:
            listed = {"format": "table", "path": "data/east.csv", "file": "file"}
            params["datasets"]["east"] = listed | {"group": "patient"}
            asking = {"unlabelled": True, "ask": 72, "answers": "answers.csv"}
            params["targets"]["east"] = {"dataset": "east", **asking}
            params["sources"]["home"] = {"dataset": "north", "test": 0.3}
            params["models"] = {
                "small": PROBE | {"size": 16},
                "large": PROBE | {"size": 24},
                "pool": {"adapt": ["small", "large"], "to": "south"},
                "local": {"adapt": "small", "to": "east"},
            }
            params["analysis"] = {"figures": False, "resamples": 20, "metric": "macro_f1"}
        study.stages(page=False)
        (folder / "page.html").write_bytes((folder / "labelling/east/label.html").read_bytes())
        east.drop(columns="patient").to_csv(folder / "answers.csv")
        study.stages()

    return Study(made_once("adapted-findings", build))


def stored(study, model, target):
    (file,) = study.folder.glob(f"predictions/{model}/*/{target}.parquet")
    return pd.read_parquet(file).set_index("item")[FINDINGS]


def test_the_page_of_an_unlabelled_target_takes_several_findings(adapted):
    page = (adapted / "page.html").read_text()
    request = json.loads(page.split('id="request">')[1].split("</script>")[0])
    assert [finding["text"] for finding in request["findings"]] == FINDINGS


def test_answers_score_the_models_and_fit_a_new_head(adapted):
    truth = pd.read_csv(adapted / "east-truth.csv", index_col="file")[FINDINGS]
    found = pd.read_csv(adapted / "reports/unlabelled/east/estimates.csv")
    found = found.set_index(["model", "metric"])["value"]
    for model in ("small", "pool", "local"):
        scores = stored(adapted, model, "east").loc[truth.index]
        assert found[model, "mauroc"] == pytest.approx(roc_auc_score(truth, scores))
        f1 = f1_score(truth, scores >= 0.5, average="macro")
        assert found[model, "macro_f1"] == pytest.approx(f1)
    gain = adapted.table("gain").query("model == 'local' and target == 'east'").iloc[0]
    assert gain["gain"] == pytest.approx(found["local", "macro_f1"] - found["small", "macro_f1"])
    assert gain["gain"] > 0


def served(study, model, site, folder):
    predict_folder(study.folder, str(model), study / "data" / site, folder / f"{site}.csv")
    return pd.read_csv(folder / f"{site}.csv", index_col="item").rename(index=f"{site}/{{}}".format)


def test_a_pool_is_scored_out_of_patient_and_served_with_all_labels(adapted, tmp_path):
    truth, held_out = true_marks(adapted.folder, "south"), stored(adapted, "pool", "south")
    gain = adapted.table("gain").query("model == 'pool' and target == 'south'").iloc[0]
    f1 = f1_score(truth.loc[held_out.index], held_out >= 0.5, average="macro")
    assert gain["after"] == pytest.approx(f1)
    assert gain["gain"] > 0
    pool = adapted / "checkpoints/pool/pool"
    assert (served(adapted, pool, "south", tmp_path)[FINDINGS] - held_out).abs().max().max() > 0.01
    elsewhere = served(adapted, pool, "east", tmp_path)[FINDINGS]
    assert (elsewhere - stored(adapted, "pool", "east")).abs().max().max() < 1e-4


@pytest.mark.extended
@pytest.mark.parametrize(("model", "site"), [("pool", "south"), ("local", "east")])
def test_an_adapted_model_ships_and_decides_alike_in_onnx(adapted, tmp_path, model, site):
    study = adapted.copy(tmp_path / "study")
    study.rankshift("finalize", model, "--out", "final")
    table = served(study, study / "final", site, tmp_path)
    images = [study / "data" / item for item in table.index]
    (scores, decisions), findings = onnx_outputs(study / "final/model.onnx", images)
    assert np.abs(scores - table[findings]).max().max() < 1e-4
    assert (decisions == np.array([table["decision"].str.contains(f) for f in findings]).T).all()
    assert f"It is adapted to {site}" in (study / "final/model_card.md").read_text()
