import json
import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image
from scipy import stats
from sklearn import metrics
from support.browser import check_report
from support.short_pages import ALL_VIEWS
from support.studies import TINY, without_the_page

from rankshift.config.analysis import Options
from rankshift.errors import InputError, StageError
from rankshift.pipeline.commands.collect import analyze_versions
from rankshift.pipeline.commands.predict import predict_folder
from rankshift.pipeline.stages.dispatch import run_stage
from rankshift.tracking.renaming import FOLDER_TAG

pytestmark = pytest.mark.slow


def reference_scores(study, model, target, space):
    """From the stored predictions and the user's reported label files, by scikit-learn."""
    classes = yaml.safe_load((study / "params.yaml").read_text())["label_spaces"]["findings"]
    mapping = {n: name for name, others in classes["classes"].items() for n in [name, *others]}
    labels = pd.read_csv(study / "data" / target / "labels.csv").set_index("file")["finding"]
    rows = []
    for file in sorted(study.folder.glob(f"predictions/{model}/*/{target}*.parquet")):
        scores = pd.read_parquet(file).set_index("item").sort_index(axis=1)
        truth = labels[scores.index] if space == "native" else labels[scores.index].map(mapping)
        scores, truth = scores[truth.notna()], truth.dropna()
        guess, present = scores.idxmax(axis=1), sorted(set(truth))
        rows.append(
            {
                "macro_f1": metrics.f1_score(truth, guess, labels=present, average="macro"),
                "mcc": metrics.matthews_corrcoef(truth, guess),
                "mauroc": np.mean([metrics.roc_auc_score(truth == c, scores[c]) for c in present]),
            }
        )
    assert len(rows) == 2
    return pd.DataFrame(rows).mean()


@pytest.mark.parametrize(
    ("target", "space"),
    [("site-a", "native"), ("site-a", "findings"), ("site-b", "findings"), ("site-c", "findings")],
)
def test_scores_equal_scikit_learns_on_the_stored_predictions(finished, target, space):
    scores = finished.table("scores").set_index(["target", "space", "model", "metric"])["value"]
    for model in ("one", "two", "three"):
        for metric, expected in reference_scores(finished, model, target, space).items():
            assert scores[target, space, model, metric] == pytest.approx(expected, abs=1e-9)
            name = f"{target}/{space}/{metric}"
            runs = [run for run in finished.runs() if run.data.params["model"] == model]
            assert np.mean([run.data.metrics[name] for run in runs]) == pytest.approx(expected)


def test_correlations_equal_scipys(finished):
    scores = finished.table("scores").query("space == 'findings' and metric == 'mauroc'")
    scores = scores.pivot(index="model", columns="target", values="value")
    rows = finished.table("agreement").query("space == 'findings' and metric == 'mauroc'")
    assert len(rows) == 3
    for row in rows.itertuples():
        a, b = scores[row.target_a], scores[row.target_b]
        assert row.spearman == pytest.approx(stats.spearmanr(a, b).statistic)
        assert row.kendall == pytest.approx(stats.kendalltau(a, b).statistic)


def test_aliases_name_the_first_cell_of_each_winner(finished):
    scores = finished.table("scores").query("space == 'findings' and metric == 'mauroc'")
    for target, rows in scores.groupby("target"):
        version = finished.client().get_model_version_by_alias("demo", f"best-{target}-mauroc")
        assert version.tags["model"] == rows.loc[rows["value"].idxmax(), "model"]
        assert (version.tags["fold"], version.tags["seed"]) == ("0", "0")


def test_an_alias_shows_the_score_of_the_version_that_it_serves(finished, tmp_path, capsys):
    alias, client = "best-site-b-mauroc", finished.client()
    predict_folder(
        finished.folder, f"models:/demo@{alias}", finished / "data/site-b", tmp_path / "b.csv"
    )
    scores = pd.read_csv(tmp_path / "b.csv").set_index("item")
    names = {
        "healthy": "normal",
        "fresh blood": "bleeding",
        "clot": "bleeding",
        "ulceration": "ulcer",
    }
    truth = pd.read_csv(finished / "data/site-b/labels.csv").set_index("file")["finding"]
    truth = truth[scores.index].replace(names)
    served = np.mean([metrics.roc_auc_score(truth == name, scores[name]) for name in scores])
    version = client.get_model_version_by_alias("demo", alias)
    mean = reference_scores(finished, version.tags["model"], "site-b", "findings")["mauroc"]
    assert f"{served:.3f}" != f"{mean:.3f}"

    assert float(version.tags[f"score.{alias}"]) == pytest.approx(served)
    row = finished.table("aliases").set_index("alias").loc[alias]
    assert (row["value"], row["report_value"]) == pytest.approx((served, mean))
    line = f"`{alias}`: {served:.3f} in findings. The report's {mean:.3f} is the mean of 2 cells."
    assert line in version.description
    assert line in capsys.readouterr().err


def test_a_version_that_loses_its_aliases_loses_their_scores_but_no_note_of_a_user(study):
    version = study.client().get_model_version_by_alias("demo", "best-site-b-mauroc")
    study.client().update_model_version("demo", version.version, f"Mine.\n{version.description}")
    with study.editing() as params:
        del params["models"][version.tags["model"]]
    study.stages(page=False)
    version = study.client().get_model_version("demo", version.version)
    assert version.description == "Mine."
    assert not [tag for tag in version.tags if tag.startswith("score.")]


def test_the_demos_report_works_offline_and_keeps_titles_as_text(study, monkeypatch):
    monkeypatch.setenv(ALL_VIEWS, "1")
    with study.editing() as params:
        params["analysis"] |= {"figures": True, "subgroups": ["age"]}
    study.stages()
    text = check_report(study / "reports/report.html")
    assert "synthetic" in text
    assert "<script>=1+1 a_b & $50%" in text
    assert "With one seed, the CIs leave out variation" in text
    for name in ("figures/ranks.svg", "tables/ranking.md"):
        assert "Synthetic data" in (study / "reports" / name).read_text()


def collect(study, out, condition="tags.current = 'true'", targets=()):
    with without_the_page():
        analyze_versions(study.uri, condition, targets, Options(resamples=50), out, figures=False)
    return pd.read_csv(out / "scores.csv").set_index(["target", "space", "model", "metric"])


def run_as_a_colleague(study):
    """As if `demo` came from another folder. Or else this would be the same study, renamed."""
    client = study.client()
    experiment = client.get_experiment_by_name("demo").experiment_id
    client.set_experiment_tag(experiment, FOLDER_TAG, "elsewhere")
    client.set_registered_model_tag("demo", FOLDER_TAG, "elsewhere")
    with study.editing() as params:
        params["study"]["name"] = "colleague"
        params["models"] = {"one": TINY | {"recipe": "plain", "size": 24}}
    study.stages(page=False)


def test_a_filter_compares_two_studies(changed_once, finished, tmp_path):
    reported = finished.table("scores").set_index(["target", "space", "model", "metric"])["value"]
    joint = collect(changed_once(run_as_a_colleague)[0], tmp_path / "joint")["value"]
    assert set(joint.index.unique("model")) == {
        "demo/one",
        "demo/two",
        "demo/three",
        "colleague/one",
    }
    where = ("site-b", "findings")
    assert joint[*where, "demo/two", "mauroc"] == pytest.approx(reported[*where, "two", "mauroc"])


def test_a_cap_is_counted_and_a_filter_refuses_versions_scored_on_other_data(
    changed_once, finished, tmp_path
):
    study = changed_once(run_as_a_colleague)[0].copy(tmp_path / "study")
    with study.editing() as params:
        params["targets"]["site-c"]["cap"] = 3
    study.stages(page=False)
    shutil.rmtree(study / "data")  # the store alone must do
    with pytest.raises(InputError, match="different data for the target site-c"):
        collect(study, tmp_path / "refused")
    narrowed = collect(study, tmp_path / "narrowed", targets=("site-a", "site-b"))
    assert set(narrowed.index.unique("target")) == {"site-a", "site-b"}

    items = [
        s.table("counts").query("target == 'site-c'")["items"].item() for s in (finished, study)
    ]
    excluded = study.table("exclusions").query("target == 'site-c'")["items"].sum()
    assert items[1] < items[0]
    assert items[1] + excluded == 60
    assert "The cap on site-c leaves out" in " ".join(study.table("caveats")["text"])


def test_dvcs_metrics_give_the_choices_and_their_verdicts(finished):
    metrics, verdict = (
        json.loads((finished / "metrics.json").read_text()),
        finished.table("verdict"),
    )
    assert len(verdict) == 6
    for row in verdict.itertuples():
        assert metrics["choice"][row.choice] == row.model
        assert metrics["verdict"][row.choice][row.target] == row.status
    chosen = verdict.query("choice == 'recommended'")
    worst = next(s for s in ("fails", "unknown", "holds") if s in set(chosen["status"]))
    assert metrics["recommended"] == {"model": chosen["model"].iloc[0], "verdict": worst}
    assert (next(iter(metrics)), list(metrics)[-1]) == ("recommended", "scores")


def test_a_filter_that_mlflow_cannot_read_is_named(finished, tmp_path):
    with pytest.raises(InputError, match="MLflow refuses the filter"):
        collect(finished, tmp_path / "bad", "nonsense ~ 3")


def test_leaving_each_site_out_reads_nothing_of_that_site(fresh, monkeypatch):
    from rankshift.training.fit import loop

    with fresh.editing() as params:
        sites = list(params["datasets"])
        params["sources"] = {"pool": {"dataset": sites, "space": "findings", "leave_one_out": True}}
        params["targets"] = {site: {"dataset": site} for site in sites}
        del params["models"]["three"]
    opened, read = [], {}
    real_open, real_train = Image.open, loop.train

    def train(job, checkpoint, scratch, cache, on_epoch):
        opened.clear()
        outcome = real_train(job, checkpoint, scratch, scratch / "cold cache", on_epoch)
        read[job.name] = {Path(file).parents[1].name for file in opened}
        return outcome

    def open_image(file, *arguments, **options):
        opened.append(file if isinstance(file, Path | str) else file.name)
        return real_open(file, *arguments, **options)

    monkeypatch.setattr(Image, "open", open_image)
    monkeypatch.setattr(loop, "train", train)
    fresh.stages()
    assert read == {
        f"{model}/fold-without-{site}_seed-0": set(sites) - {site}
        for model in ("one", "two")
        for site in sites
    }
    transfer = fresh.table("transfer")
    assert set(zip(transfer["fold"], transfer["target"], strict=True)) == {
        (f"without-{site}", site) for site in sites
    }
    aliases = fresh.table("aliases")
    assert (aliases["cell"] == "fold-without-" + aliases["target"] + "_seed-0").all()


COPIES = [f"frames/copy-{n}.png" for n in range(6)]


def site_b(study, table):
    return study.table(table).query("target == 'site-b' and space == 'findings'")


def add_leaks(study):
    """Site B gets six renamed copies of site A's frames."""
    source = pd.read_csv(study / "data/site-a/labels.csv").query("finding == 'polyp'").head(6)
    copies = source.assign(file=COPIES, patient="b99")
    for old, new in zip(source["file"], copies["file"], strict=True):
        shutil.copy(study / "data/site-a" / old, study / "data/site-b" / new)
    copies.to_csv(study / "data/site-b/labels.csv", mode="a", header=False, index=False)
    study.stages()


def test_leaks_are_found_and_priced(changed_once, finished):
    study, _ = changed_once(add_leaks)
    leaks = pd.read_csv(study / "audit/leaks.csv").query("kind == 'identical'")
    assert set(leaks["item_b"]) == set(COPIES)
    priced = site_b(study, "leak_scores").merge(site_b(finished, "scores"), on=["model", "metric"])
    assert len(priced) == 27
    assert np.allclose(priced["without_leaks"], priced["value"], atol=1e-6)


def test_excluding_leaks_gives_the_scores_without_them(changed_once, finished, tmp_path):
    study = changed_once(add_leaks)[0].copy(tmp_path)
    with study.editing() as params:
        params["leaks"] = {"action": "exclude"}
    study.stages(page=False)
    after, before = site_b(study, "scores"), site_b(finished, "scores")
    assert np.allclose(after["value"], before["value"], atol=1e-6)


def test_leaks_can_stop_a_study_before_it_trains(changed_once, tmp_path):
    study = changed_once(add_leaks)[0].copy(tmp_path)
    with study.editing() as params:
        params["leaks"] = {"action": "fail"}
        params["seeds"] = [0, 1]
    with pytest.raises(StageError, match="leak"):
        study.stages(page=False)
    assert len(study.versions()) == 6


def shown(study):
    return {run.info.run_name: run.data.metrics for run in study.runs()}


def rescore_in_a_variant(study):
    with study.editing() as params:
        params["targets"]["site-b"]["cap"] = 2
    with mock.patch.dict(os.environ, DVC_EXP_NAME="few"):
        study.stages(page=False)


def test_a_variant_leaves_the_studys_scores_on_shared_runs(changed_once, finished):
    assert shown(changed_once(rescore_in_a_variant)[0]) == shown(finished)


def test_a_filter_on_a_variant_gets_that_variants_scores(changed_once, tmp_path):
    study, _ = changed_once(rescore_in_a_variant)
    reported = study.table("scores").set_index(["target", "space", "model", "metric"])["value"]
    found = collect(study, tmp_path / "few", "tags.`variant.few` = 'true'")["value"]
    assert np.allclose(found[reported.index], reported)


def test_runs_show_the_scores_of_the_study_as_it_last_ran(changed_once, finished, tmp_path):
    study = changed_once(rescore_in_a_variant)[0].copy(tmp_path)
    run_stage("register", study.workspace)
    assert shown(study) != shown(finished)
    shutil.copy(finished / "params.yaml", study / "params.yaml")
    study.stages(page=False)
    assert shown(study) == shown(finished)


def test_a_deleted_registered_model_gets_its_aliases_back(study, finished):
    study.client().delete_registered_model("demo")
    study.stages(page=False)
    assert study.aliases() == finished.aliases()
