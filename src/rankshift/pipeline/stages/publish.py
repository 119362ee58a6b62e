"""The publish stage: the analysis run, `current` tags, aliases and the Models tab."""

import math
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rankshift.errors import StageError
from rankshift.files import read_json, write_text
from rankshift.output import RECORDS
from rankshift.pipeline.provenance import common_tags, version_tags
from rankshift.pipeline.stages.aliases import ALIAS_PREFIX, describe_aliases
from rankshift.pipeline.stages.decisions import read_decisions
from rankshift.pipeline.stages.gate import good_enough_tags
from rankshift.pipeline.stages.run_metrics import asked_scores, findings_scores
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import say
from rankshift.tracking import registry, renaming
from rankshift.tracking.address import tracking_uri
from rankshift.tracking.connection import Connection, connect
from rankshift.tracking.models_tab import Entry, show_models
from rankshift.tracking.runs import show_metrics

REPORT = "report.html"
DESCRIPTION = "mlflow.note.content"  # the tag that MLflow shows, as Markdown, on a run's page
# The page escapes all of the users' text, so only its own markup can match.
PICTURES = re.compile(r'<figure class="gallery">.*?</figure>|<img\b[^>]*>', re.DOTALL)
LEFT_OUT = '<p class="note">The frames are only in the study\'s own reports/report.html.</p>'


def publish(workspace: Workspace, registered: Mapping[str, Any], key: str, synthetic: bool) -> None:
    """`registered` is the content of `registry.json`, and `key` names this analysis."""
    winners, uri = read_json(workspace.reports / "winners.json"), tracking_uri(workspace.home)
    with connect(uri, registered["study"]) as store:
        _log_analysis(store, workspace, winners, key, synthetic)
        if workspace.experiment or winners["partial"]:
            return
        decisions = read_decisions(workspace.reports)["cells"]
        mark = renaming.folder_mark(store, workspace.home, workspace.identity())
        renaming.claim_name(store, mark)
        _mark_current(store, registered["cells"], winners, decisions)
        for name in renaming.earlier_names(store, mark):
            _mark_current(earlier := Connection(uri, name), [], {"aliases": []}, {})
            renaming.release_name(earlier)
            say(f"the versions of {name}, as this study was called, are no longer current")


def _log_analysis(
    store: Connection, workspace: Workspace, winners: Mapping[str, Any], key: str, synthetic: bool
) -> None:
    tags = {"kind": "analysis", "rankshift.analysis": key, "rankshift.lock": "registry"}
    if (run := next(iter(store.runs(f"tags.`rankshift.analysis` = '{key}'")), None)) is None:
        name = "analysis" + (" (partial)" if winners["partial"] else "")
        origin = common_tags(synthetic, workspace) | version_tags(workspace.home)
        run = store.new_run(name, origin | tags)
    summary = read_json(workspace.root / "metrics.json")
    tags |= good_enough_tags(summary)
    for target, found in summary.pop("unlabelled", {}).items():
        summary[f"unlabelled/{target}"] = found
        tags |= {f"unlabelled.{target}.{key}": found[key] for key in ("model", "verdict")}
    metrics = {
        f"analysis/{kind}/{name}": value
        for kind, values in summary.items()
        if isinstance(values, dict)
        for name, value in values.items()
        if isinstance(value, int | float)
    }
    show_metrics(store, run, metrics)
    tags |= {f"winner.{name}": model for name, model in winners["winners"].items()}
    if DESCRIPTION not in run.data.tags:  # users may edit it
        tags[DESCRIPTION] = _description(run.info.experiment_id, run.info.run_id)
    store.log(run, tags=dict(tags.items() - run.data.tags.items()))
    with tempfile.TemporaryDirectory() as scratch:
        named = _files_without_frames(workspace.reports, Path(scratch))
        if run.info.status == "FINISHED":
            local = store.local_folder(run.info.artifact_uri)
            named = {n: path for n, path in named.items() if local and not (local / n).exists()}
        if named:
            store.upload(run.info.artifact_uri, named, hard_link=False)
            store.client.set_terminated(run.info.run_id, "FINISHED")


def _description(experiment: str, run: str) -> str:
    # Without the `workflowType`, MLflow switches to its menu for traces.
    page = f"#/experiments/{experiment}/runs/{run}/artifacts/{REPORT}?workflowType=machine_learning"
    return (
        f"**[Open the report]({page})** to see which model to take, and how sure that is. "
        f"It is `{REPORT}` under Artifacts, beside its tables and figures. "
        f"The study's own `reports/{REPORT}` also shows frames."
    )


def _files_without_frames(reports: Path, scratch: Path) -> dict[str, Path]:
    """The reports by artifact name. Only pages hold frames: figures are drawn from numbers.

    This is decided here, as DVC may restore reports that any release wrote.
    """
    named = {
        path.relative_to(reports).as_posix(): path
        for path in reports.rglob("*")
        if path.is_file() and path.suffix != ".html" and path.parent.name != RECORDS
    }
    if (page := reports / REPORT).exists():
        write_text(scratch / REPORT, PICTURES.sub(LEFT_OUT, page.read_text(encoding="utf-8")))
        named[REPORT] = scratch / REPORT
    return named


def _mark_current(
    store: Connection,
    cells: list[Mapping[str, Any]],
    winners: Mapping[str, Any],
    decisions: Mapping[str, Any],
) -> None:
    """Afterwards, exactly the versions of `cells` are current, and have the `best-` aliases."""
    versions = registry.study_versions(store)
    current = {(cell["key"], cell["checkpoint"]): cell for cell in cells}
    if missing := [cell for identity, cell in current.items() if identity not in versions]:
        raise StageError(f"{missing[0]['model']} has left the MLflow registry\n  Run again.")
    runs = registry.version_runs(store, [versions[key] for key in current]) if cells else {}
    aliases: dict[str, registry.Version] = {}
    entries, owned = [], findings_scores if winners.get("of_findings") else asked_scores
    for identity, cell in current.items():
        version, title = versions.pop(identity), f"{cell['model']}/{cell['name']}"
        rows = [row for row in winners["aliases"] if f"{row['model']}/{row['cell']}" == title]
        aliases |= {row["alias"]: version for row in rows}
        scores = {row["alias"]: row["value"] for row in rows if not row["note"]}
        registry.show_alias_scores(store, version, scores, describe_aliases(rows) if rows else "")
        run = runs.get(version.run_id) or store.client.get_run(version.run_id)
        asked = winners.get("cells", {}).get(title, {})
        show_metrics(store, run, asked, owned(run.data.metrics))
        registry.set_decision(store, version, decisions.get(title, {}).get("rule"))
        registry.tag_version(store, version, "current", "true")
        entries.append(Entry(title, version, _leading(run.data.metrics | asked, winners)))
    registry.set_aliases(store, aliases, ALIAS_PREFIX)
    show_models(store, entries)
    for version in versions.values():  # each keeps the threshold that it had
        registry.show_alias_scores(store, version, {}, "")
    registry.unmark_others(store, [entry.version for entry in entries])


def _leading(metrics: Mapping[str, float], winners: Mapping[str, Any]) -> dict[str, float]:
    """A cell's score on each target, in the report's leading metric."""
    rows = [row for row in winners["aliases"] if row["metric"] == winners.get("metric")]
    names = [f"{row['target']}/{row['space']}/{row['metric']}" for row in rows]
    return {name: metrics[name] for name in names if not math.isnan(metrics.get(name, math.nan))}
