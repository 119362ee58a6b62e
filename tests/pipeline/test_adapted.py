import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from support.adapting_study import CLASSES, answer, truth, write_adapting_study
from support.flows import assert_study_adds_up, by_hand, steps
from support.shipped_models import onnx_outputs
from support.studies import Study

from rankshift import InputError
from rankshift.pipeline.commands.predict import predict_folder
from rankshift.pipeline.store import CellStore
from rankshift.predictions.stored import read_predictions

pytestmark = pytest.mark.slow


@pytest.fixture(scope="session")
def adapted(made_once, tiny_new):
    """Run once without answers and once with them. Copy it; don't change it."""

    def build(folder):
        study = tiny_new.copy(folder)
        write_adapting_study(folder)
        (folder / "first").write_text(study.rankshift("run").text)
        shutil.copytree(folder / "reports", folder / "first-reports")
        (folder / "embedded").write_text(str(embeddings(study)))
        answer(study)
        (folder / "second").write_text(study.rankshift("run").text)

    return Study(made_once("adapted", build))


@pytest.fixture
def changing(adapted, tmp_path):
    return adapted.copy(tmp_path / "study")


def embeddings(study):
    return sorted(file.name for file in study.folder.glob(".rankshift/cache/embeddings/*/*.rows"))


def stored(study, model, target):
    (file,) = study.folder.glob(f"predictions/{model}/*/{target}*.parquet")
    found = read_predictions(file)
    return pd.DataFrame(found.scores, list(found.items), list(found.classes))


def cell_of(study, model):
    return next(cell for cell in study.plan().cells if cell.model == model)


def fitted_again(study, model):
    """Its predictions by target, after a change of the study."""
    cell, store = cell_of(study, model), CellStore(study.workspace)
    outcome = cell.fit(store, store.checkpoint(cell.fingerprint), print)
    store.finish(cell.fingerprint, {"outcome": vars(outcome), "needs": {}})
    return {
        part.target: pd.DataFrame(cell.predict(store, part).scores, part.items.frame["item"])
        for part in cell.parts
    }


def served(study, model, tmp_path):
    (cell,) = study.folder.glob(f"checkpoints/{model}/*/")
    predict_folder(study.folder, str(cell), study / "data/frames", tmp_path / f"{model}.csv")
    return pd.read_csv(tmp_path / f"{model}.csv", index_col="item").rename("frames/{}".format)


def test_adapted_models_are_ranked_and_registered_beside_the_plain_ones(adapted):
    scores = adapted.table("scores").query("space == 'colours' and metric == 'macro_f1'")
    scores = scores.set_index(["target", "model"])["value"]
    for model in ("tuned-south", "both-south", "vendor-south"):
        calls = stored(adapted, model, "south").idxmax(axis=1)
        expected = f1_score(
            truth(adapted)["label"][calls.index].map(CLASSES), calls, average="macro"
        )
        assert scores["south", model] == pytest.approx(expected)
    assert scores["south", "tuned-south"] > scores["south", "tuned"] + 0.1
    assert scores["north", "tuned-south"] < scores["north", "tuned"]
    current = [v for v in adapted.versions() if v.tags.get("current") == "true"]
    runs = {v.tags["model"]: adapted.client().get_run(v.run_id).data.params for v in current}
    assert len(runs) == 7
    wanted = {"model_kind": "adapt", "adapt": "frozen", "to": "east", "labels": "30"}
    assert wanted.items() <= runs["frozen-east"].items()


def test_new_answers_refit_only_what_uses_them_and_embed_nothing(adapted):
    work = re.compile(r"^(?:training|adapting|reading) ([\w-]+)/", re.MULTILINE)
    assert len(work.findall((adapted / "first").read_text())) == 7
    assert work.findall((adapted / "second").read_text()) == ["frozen-east"]
    assert str(embeddings(adapted)) == (adapted / "embedded").read_text()


def test_only_the_answers_rank_an_adapted_model_and_it_has_no_vote(adapted):
    before = pd.read_csv(adapted / "first-reports/choice.csv")
    assert set(before["model"]) == {"tuned", "frozen"}
    assert set(adapted.table("unlabelled/east/voters")["model"]) == {"tuned", "frozen"}
    after = adapted.table("choice").set_index("model")
    assert after.at["frozen-east", "value"] > after.at["frozen", "value"]
    assert "changed" not in set(adapted.table("unlabelled/east/caveats")["kind"])


@pytest.mark.parametrize("model", ["tuned-south", "both-south"])
def test_a_patients_labels_never_reach_that_patients_scores_on_any_target(changing, model):
    table = truth(changing)
    own = table.index[(table["patient"] == "s0") & (table["visit"] == "first")]
    table.loc[own, "label"] = np.roll(table.loc[own, "label"], 1)
    table.to_csv(changing / "data/labels.csv")
    again = fitted_again(changing, model)
    for target in ("south", "again"):
        moved = np.abs(again[target] - stored(changing, model, target).to_numpy()).max(axis=1)
        by_patient = moved.groupby(table["patient"]).max()
        assert by_patient.pop("s0") < 1e-6
        assert by_patient.max() > 1e-3


def test_a_final_targets_patients_adapt_nothing(adapted, changing):
    site = cell_of(adapted, "tuned-south").adapted_to
    assert set(site.items.frame["group"]) == {"s0", "s1", "s2", "s3", "s4"}
    assert (
        "9 items of south adapt no model, as the final target last"
        in (adapted / "second").read_text()
    )
    assert pd.read_csv(adapted / "audit/leaked_items.csv").empty


def test_a_copy_of_a_labelled_frame_in_another_target_is_a_leak(changing):
    from PIL import Image

    from rankshift.pipeline.stages.audit import audit_study

    frames = changing / "data/frames"
    Image.open(frames / "south-first-20.bmp").rotate(90).save(frames / "south-second-12.bmp")
    leaked = audit_study(changing.plan(), changing.workspace)[1]
    assert leaked["again"] == ["frames/south-second-12.bmp"]


@pytest.mark.parametrize("model", ["tuned-south", "both-south", "frozen-east"])
def test_the_served_model_gives_what_was_scored_where_nobody_was_left_out(adapted, model, tmp_path):
    given = served(adapted, model, tmp_path)
    for target in ("north", "last"):
        scored = stored(adapted, model, target)
        np.testing.assert_allclose(given.loc[scored.index], scored, atol=1e-4)
    scored = stored(adapted, model, model.partition("-")[2])
    assert np.abs(given.loc[scored.index] - scored).to_numpy().max() > 1e-3


def test_the_gain_is_the_difference_of_the_reports_own_scores(adapted):
    gains = adapted.table("gain").query("metric == 'macro_f1'").set_index(["model", "target"])
    scores = adapted.table("scores").query("space == 'colours' and metric == 'macro_f1'")
    scores = pd.concat([scores, adapted.table("choice")]).set_index(["model", "target"])
    assert {("tuned-south", "north"), ("frozen-east", "east")} <= set(gains.index)
    for (model, target), row in gains.iterrows():
        after, before = scores.loc[model, target], scores.loc[row["plain"], target]
        shown = row[["before", "after", "low", "high"]].tolist()
        assert shown == pytest.approx([before["value"], *after[["value", "low", "high"]]])
        assert row["gain"] == pytest.approx(row["after"] - row["before"])
        assert row["gain_low"] <= row["gain"] <= row["gain_high"]
    site, home = (gains.loc["tuned-south", target] for target in ("south", "north"))
    answer = (adapted / "reports/answer.txt").read_text()
    assert f"macro F1 from {site['before']:.3f} to {site['after']:.3f}" in answer
    assert f"At home, macro F1 goes from {home['before']:.3f} to {home['after']:.3f}" in answer
    assert "Whether adapting helps at east is unknown" in (adapted / "first").read_text()


def test_without_patients_copies_stay_together_and_the_score_is_called_optimistic(changing):
    from PIL import Image

    from rankshift.pipeline.kinds.adapted.fitting import _inseparable

    table, frames = truth(changing), changing / "data/frames"
    table.loc[table["hospital"] == "south", "patient"] = ""
    table.to_csv(changing / "data/labels.csv")
    Image.open(frames / "south-first-00.bmp").rotate(90).save(frames / "south-first-30.bmp")
    units = _inseparable(cell_of(changing, "tuned-south").adapted_to, changing.workspace.cache)
    assert units[0] == units[30]
    assert len(set(units)) == len(units) - 1
    assert any("adapted to it are optimistic" in text for text in changing.plan().warnings)


@pytest.mark.extended
def test_an_optimistic_score_meets_no_requirement(changing):
    table = truth(changing)
    table.loc[table["hospital"] != "north", "patient"] = ""
    table.to_csv(changing / "data/labels.csv")
    with changing.editing() as params:
        params["analysis"]["good_enough"] = {"mcc": 0.1}
        for model in ("vendor", "vendor-south", "both-south"):
            del params["models"][model]
    changing.stages(page=False)
    for name, site, model in (
        ("acceptance", "south", "tuned-south"),
        ("unlabelled/east/acceptance", "east", "frozen-east"),
    ):
        row = changing.table(name).set_index(["target", "model"]).loc[site, model]
        assert (row["status"], row["value"] > 0.5) == ("unknown", True)
        assert "optimistic" in row["note"]
    answer = (changing / "reports/answer.txt").read_text()
    assert "the scores of tuned-south there are optimistic" in answer


@pytest.mark.extended
def test_a_threshold_is_set_on_the_sites_labels_and_ships_with_the_model(changing):
    with changing.editing() as params:
        params["analysis"] |= {"negative": "blue", "sensitivity": 0.9, "metric": "auroc"}
        del params["models"]["vendor"], params["models"]["vendor-south"]
    assert (
        "The threshold of tuned-south is set on the labels of south"
        in changing.rankshift("run").text
    )
    thresholds = changing.table("thresholds").set_index("model")["threshold"]
    site = cell_of(changing, "frozen-east").adapted_to.labelled.frame.query("label != 'blue'")
    risks = stored(changing, "frozen-east", "east").loc[site["item"], ["red", "green"]].sum(axis=1)
    chances = changing.table("unlabelled/east/asked").set_index("item")["probability"]
    wanted = np.quantile(-risks, 0.9, method="inverted_cdf", weights=1 / chances[risks.index])
    assert thresholds["frozen-east"] == pytest.approx(-wanted)

    changing.rankshift("finalize", "both-south", "--out", "final")
    images = sorted((changing / "data/frames").iterdir())
    predict_folder(changing.folder, str(changing / "final"), images[0].parent, changing / "p.csv")
    given = pd.read_csv(changing / "p.csv")
    (_, scores, decisions), _ = onnx_outputs(changing / "final/model.onnx", images)
    np.testing.assert_allclose(scores, given["positive_score"], atol=1e-4)
    assert (decisions == (given["decision"] == "positive")).all()


def test_a_model_that_adapting_does_not_help_is_kept_plain(adapted):
    assert "Adapting to south doesn't help, so keep vendor" in (adapted / "second").read_text()
    method, adapter = cell_of(adapted, "vendor-south").adaptation(CellStore(adapted.workspace))
    assert (method, adapter.models) == ("plain", ("vendor",))


@pytest.mark.parametrize(
    "model", ["tuned-south", pytest.param("both-south", marks=pytest.mark.extended)]
)
def test_predict_mlflow_and_onnx_agree_on_the_final_model(changing, model, monkeypatch):
    import mlflow

    output = changing.rankshift("finalize", model, "--out", "final").text
    assert "south: no score, as its labels adapted this model" in output
    scores = pd.read_csv(changing / "final/scores.csv").query("space == 'colours'")
    assert dict(scores[["target", "leaked"]].to_numpy()) == {"again": 9, "last": 0}
    card = (changing / "final/model_card.md").read_text()
    assert "adapted to south, with 45 labels from 5 patients" in card
    assert "The study found this of the same method: Adapting to south" in card
    sites = json.loads((changing / "final/reference.json").read_text())["sites"]
    assert "south" not in sites  # whose patients adapted it
    assert sites["east"]["items"] == len(stored(changing, "tuned", "east"))  # which has no labels

    images = sorted((changing / "data/frames").iterdir())
    predict_folder(changing.folder, str(changing / "final"), images[0].parent, changing / "p.csv")
    given = pd.read_csv(changing / "p.csv", index_col="item")
    (exported,), classes = onnx_outputs(changing / "final/model.onnx", images)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", changing.uri)
    files = pd.DataFrame({"image": [image.read_bytes() for image in images]})
    loaded = mlflow.pyfunc.load_model("models:/tiny@final").predict(files)
    assert list(given) == classes == list(loaded) == ["red", "green", "blue"]
    for other in (exported, loaded.to_numpy()):
        np.testing.assert_allclose(other, given, atol=1e-4)
        assert (other.argmax(axis=1) == given.to_numpy().argmax(axis=1)).all()


def test_a_pool_that_needs_a_vendors_model_is_not_shipped(changing):
    from rankshift.pipeline.commands.finalize.shipping import finalize

    with pytest.raises(InputError, match="needs vendor, which is predictions only"):
        finalize(changing.workspace, "vendor-south", changing / "final")


def test_too_few_answers_wait_for_more(changing):
    answer(changing, first=10)
    planned = changing.plan()
    assert cell_of(changing, "frozen-east").adapted_to.count == 0
    assert any("east has 10 usable labels" in warning for warning in planned.warnings)


@pytest.mark.parametrize(
    ("model", "where", "message"),
    [
        ({"adapt": "tuned"}, None, "to: this key is required"),
        ({"adapt": "tuned", "to": "last"}, None, "last is final"),
        ({"adapt": "tuned", "to": "west"}, None, "there is no target 'west'"),
        ({"adapt": "tuned-south", "to": "east"}, None, "tuned-south is adapted"),
        ({"ensemble": ["tuned", "tuned-south"]}, None, "tuned-south is adapted"),
        ({"adapt": "vendor", "to": "east"}, None, "no cell of vendor is scored on all of east"),
        ({"adapt": "tuned", "to": "more"}, {"hospital": "north"}, "no cell of tuned"),
        ({"adapt": "tuned", "to": "more"}, {"patient": "s1"}, "more has 9 usable labels"),
        ({"adapt": "tuned", "to": "more"}, {"patient": "s7"}, "is in a final target"),
        (
            {"adapt": "tuned", "to": "more"},
            {"label": "a", "hospital": ["south", "east"]},
            "one class",
        ),
    ],
)
def test_what_cannot_be_adapted_is_refused_by_the_plan(adapted, tmp_path, model, where, message):
    study = Study(tmp_path)
    for name in ("params.yaml", "vendor.csv"):
        shutil.copyfile(adapted / name, study / name)
    (study / "data").symlink_to(adapted / "data")
    with study.editing() as params:
        params["models"]["bad"] = model
        params["targets"] |= {"more": {"dataset": "images", "where": where}} if where else {}
    with pytest.raises(InputError, match=message):
        study.plan()


def test_the_flow_and_the_methods_say_whose_labels_adapted_a_model(adapted):
    assert_study_adds_up(adapted)
    flow, items = adapted.table("flow"), truth(adapted).reset_index()
    items["answered"] = items["file"].isin(pd.read_csv(adapted / "answers.csv")["item"])
    south = ("filter", "hospital == 'south'"), ("filter", "visit == 'first'")
    spared = by_hand(items, *south, ("in_final", "patient != 's5'"))
    assert steps(flow, "adapting", "south") == spared
    asked = by_hand(items, ("filter", "hospital == 'east'"), ("no_answer", "answered"))
    assert steps(flow, "adapting", "east") == asked
    methods = (adapted / "reports/tables/methods-training.md").read_text()
    assert "we adapted tuned to south with 45 labels from 5 patients" in methods
