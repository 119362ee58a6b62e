import base64
import json
import re
import socket
import sys
import urllib.parse
import urllib.request

import numpy as np
import pandas as pd
import psutil
import pytest
from support.browser import open_page
from support.studies import (
    SCRIPTS,
    environment,
    free_port,
    is_alive,
    is_listening,
    run,
    started,
    wait_for,
)
from support.warm_start import warm_python

from rankshift.errors import InputError
from rankshift.tracking.address import redact, tracking_uri

LOAD = """
import pathlib, sys, mlflow, pandas as pd
model = mlflow.pyfunc.load_model(sys.argv[1])
assert model.metadata.get_input_schema().input_names() == ["image"]
files = sorted(pathlib.Path(sys.argv[2]).iterdir())
scores = model.predict(pd.DataFrame({"image": [file.read_bytes() for file in files]}))
scores.to_csv("loaded.csv", index=False)
"""


def stored_scores(study, alias):
    model = study.client().get_model_version_by_alias("demo", alias).tags["model"]
    return pd.read_parquet(study / f"predictions/{model}/fold-0_seed-0/site-b.parquet")


@pytest.mark.slow
def test_a_run_holds_its_settings_data_versions_and_predictions(finished):
    runs = finished.runs()
    assert len({frozenset(found.data.metrics) for found in runs}) == 1
    found = next(found for found in runs if found.info.run_name == "one/fold-1_seed-0")
    expected = {
        "backbone": "test_resnet",
        "recipe": "plain",
        "fold": "1",
        "seed": "0",
        "lr": "0.01",
    }
    assert expected.items() <= found.data.params.items()
    tags = found.data.tags
    assert tags["title"] == "<script>=1+1 a_b & $50%"
    assert tags["mlflow.source.git.commit"] == finished.git("rev-parse", "HEAD~").text.strip()
    assert tags["synthetic"] == "true"
    assert {"version.torch", "version.timm", "dataset.site-a", "precision"} <= tags.keys()
    names = {used.dataset.name for used in found.inputs.dataset_inputs}
    assert names == {"site-a.1.train", "site-a.1", "site-b", "site-c"}
    assert len(finished.client().list_artifacts(found.info.run_id, "predictions")) == 3


@pytest.mark.slow
def test_a_version_of_a_moved_study_reproduces_its_predictions_elsewhere(study, tmp_path):
    alias, frames = "best-site-b-mcc", study / "data/site-b/frames"
    command = [sys.executable, "-c", LOAD, f"models:/demo@{alias}", frames]
    run(command, tmp_path, env=environment(MLFLOW_TRACKING_URI=study.uri))
    stored = stored_scores(study, alias).drop(columns="item")
    loaded = pd.read_csv(tmp_path / "loaded.csv")
    assert list(loaded) == list(stored)
    assert np.allclose(loaded, stored, atol=1e-5)


@pytest.mark.slow
def test_mlflow_serves_a_version_and_it_scores_an_image(study, tmp_path):
    alias, port, log = "best-site-b-mcc", free_port(), tmp_path / "log"
    stored = stored_scores(study, alias).set_index("item")
    image = base64.b64encode((study / "data/site-b" / stored.index[0]).read_bytes()).decode()
    command = [warm_python(), "-m", "mlflow", "models", "serve", "-m", f"models:/demo@{alias}"]
    command += ["--env-manager", "local", "--host", "127.0.0.1", "--port", str(port)]
    with started(command, tmp_path, log, environment(MLFLOW_TRACKING_URI=study.uri)) as process:
        wait_for(lambda: is_listening(port) or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations",
            json.dumps({"dataframe_records": [{"image": image}]}).encode(),
            {"Content-Type": "application/json"},
        )
        with urllib.request.urlopen(request) as response:
            (scores,) = json.load(response)["predictions"]
    assert scores == pytest.approx(stored.iloc[0].to_dict(), abs=1e-5)


@pytest.mark.slow
def test_predict_writes_a_file_that_compare_reads(study):
    alias = "best-site-b-mcc"
    study.rankshift("predict", f"models:/demo@{alias}", "data/site-b", "--out", "new/mine.csv")
    written, stored = pd.read_csv(study / "new/mine.csv"), stored_scores(study, alias)
    assert written["item"].tolist() == stored["item"].tolist()
    assert np.allclose(written.iloc[:, 1:], stored.iloc[:, 1:], atol=1e-5)

    truth = pd.DataFrame({"file": stored["item"], "label": stored.iloc[:, 1:].idxmax(axis=1)})
    truth.to_csv(study / "truth.csv", index=False)
    study.rankshift(
        "compare", "--target", "b", "truth.csv", "new", "--resamples", "50", "--out", "c"
    )
    assert pd.read_csv(study / "c/scores.csv").set_index("metric")["value"]["macro_f1"] == 1


@pytest.mark.slow
def test_predict_names_an_alias_that_does_not_exist(study):
    missing = study.rankshift("predict", "models:/demo@none", "data", "--out", "x.csv", status=2)
    assert "models:/demo@none is no rankshift model" in missing.text


@pytest.mark.slow
def test_the_uis_address_leads_to_the_runs_and_its_server_ends_with_it(study, tmp_path):
    port, log = free_port(), tmp_path / "log"
    runs = {found.info.run_name: found for found in study.runs()}
    first, second = runs["one/fold-0_seed-0"], runs["two/fold-0_seed-0"]
    command = [SCRIPTS / "rankshift", "ui", "--port", str(port)]
    with started(command, study.folder, log, environment()) as process:
        address = wait_for(lambda: re.search(r"Open (\S+)\n", log.read_text()))[1]
        assert "Warning" not in log.read_text()
        (analysis,) = study.runs("analysis")
        query = f"get-artifact?path=report.html&run_uuid={analysis.info.run_id}"
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/{query}") as response:
            assert b"Made with rankshift" in response.read()

        with open_page(address, ignore=("console:",)) as page:
            page.set_default_timeout(120_000)
            for found in (first, second):
                row = page.locator(".ag-row", has_text=found.info.run_name).first
                row.get_by_role("checkbox").first.check()
            page.get_by_test_id("runs-compare-button").click()
            page.get_by_text("Comparing 2 Runs").first.wait_for()
            rates = page.locator("tr", has=page.get_by_text("lr", exact=True)).first
            assert sorted(rates.inner_text().split()) == ["0.002", "0.01", "lr"]

            page.goto(address.replace("/runs?", "/models?"))
            for title in runs:
                page.get_by_text(title.replace("/", " "), exact=True).first.wait_for()

            page.goto(address.replace("/runs?", f"/runs/{analysis.info.run_id}?"))
            link = page.get_by_role("link", name="Open the report").get_attribute("href")
            page.goto(urllib.parse.urljoin(address, link))
            page.frame_locator("iframe").get_by_text("Made with rankshift").wait_for()

        server = psutil.Process(process.pid).children(recursive=True)
        process.kill()  # the command alone, which gets no chance to tidy up
        wait_for(lambda: not is_listening(port), 30)
        wait_for(lambda: not any(map(is_alive, server)), 30)


@pytest.mark.slow
def test_a_taken_port_fails_before_an_address_is_printed(finished):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = finished.rankshift("ui", "--port", str(port), status=2)
    assert f"can't serve on port {port}" in refused.text
    assert "http://" not in refused.text


@pytest.mark.slow
def test_the_models_tab_has_each_cell_with_its_scores_and_version(finished):
    client, cells = finished.client(), finished.table("cells")
    cells = cells.query("space == 'findings' and metric == 'macro_f1'")
    models = client.search_logged_models([client.get_experiment_by_name("demo").experiment_id])
    assert len(models) == 6
    for model in models:
        (link,) = json.loads(model.tags["mlflow.modelVersions"])
        tags = client.get_model_version(link["name"], link["version"]).tags
        assert model.name == f"{tags['model']} fold-{tags['fold']}_seed-0"
        rows = cells[(cells["model"] == tags["model"]) & (cells["fold"] == int(tags["fold"]))]
        expected = {f"{row.target}/findings/macro_f1": row.value for row in rows.itertuples()}
        assert {metric.key: metric.value for metric in model.metrics} == pytest.approx(expected)


@pytest.mark.parametrize(
    "address",
    [
        "https://me:s3cret@example.org/mlflow",
        "postgresql://me:s3cret@with@at@example.org/db",
        "postgresql://example.org/db?user=me&password=s3cret",
    ],
)
def test_no_credential_is_shown(address):
    shown = redact(f"failed to reach {address} in time")
    assert "s3cret" not in shown
    assert "example.org" in shown


def test_a_plain_folder_is_refused_as_a_store(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "./mlruns")
    with pytest.raises(InputError, match="sqlite:///FILE"):
        tracking_uri(tmp_path)


@pytest.mark.parametrize("uri", ["databricks", "databricks://profile", "databricks-uc"])
def test_databricks_is_refused_as_a_store(tmp_path, monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with pytest.raises(InputError, match="can't use the model registry of Databricks"):
        tracking_uri(tmp_path)
