"""The publish stage: the report goes onto an MLflow run, and aliases go to the winners."""

from collections.abc import Mapping
from typing import Any

from filelock import FileLock

from rankshift.files import content_hash, file_hash, read_json, write_text
from rankshift.pipeline.workspace import Workspace


def publish_stage(workspace: Workspace) -> None:
    registered = read_json(workspace.root / "registry.json")
    settings = read_json(workspace.root / "plan" / "analysis.json")
    tables = {path.name: file_hash(path) for path in workspace.reports.glob("*.csv")}
    key = content_hash([registered, settings, tables, workspace.experiment])[:24]
    # `register` has just looked at the store, so an unchanged study needs no MLflow here.
    stamp = workspace.state / "published"
    state = content_hash([key, (workspace.state / "store").read_text(encoding="utf-8")])
    if stamp.exists() and stamp.read_text(encoding="utf-8") == state:
        return
    with FileLock(workspace.lock_file("registry")):
        stamp.unlink(missing_ok=True)
        _publish(workspace, registered, key, settings["settings"]["study"]["synthetic"])
        write_text(stamp, state)


def _publish(
    workspace: Workspace, registered: Mapping[str, Any], key: str, synthetic: bool
) -> None:
    from rankshift.pipeline.provenance import common_tags, version_tags
    from rankshift.pipeline.stages.aliases import ALIAS_PREFIX, describe_aliases
    from rankshift.pipeline.stages.decisions import read_decisions
    from rankshift.tracking import registry
    from rankshift.tracking.address import tracking_uri
    from rankshift.tracking.connection import connect

    outcome = read_json(workspace.reports / "winners.json")
    with connect(tracking_uri(workspace.home), registered["study"]) as store:
        earlier = store.runs(f"tags.`rankshift.analysis` = '{key}'")
        if not earlier or earlier[0].info.status != "FINISHED":
            tags = common_tags(synthetic, workspace) | version_tags(workspace.home)
            tags |= {"kind": "analysis", "rankshift.analysis": key, "rankshift.lock": "registry"}
            name = "analysis" + (" (partial)" if outcome["partial"] else "")
            run = earlier[0] if earlier else store.new_run(name, tags)
            metrics = {
                f"analysis/{kind}/{name}": value
                for kind, values in read_json(workspace.root / "metrics.json").items()
                if isinstance(values, dict) and kind not in ("winner", "choice", "verdict")
                for name, value in values.items()
            }
            winners = {f"winner.{name}": model for name, model in outcome["winners"].items()}
            store.log(run, {0: metrics}, tags=winners)
            files = [path for path in workspace.reports.rglob("*") if path.is_file()]
            named = {path.relative_to(workspace.reports).as_posix(): path for path in files}
            store.upload(run.info.artifact_uri, named, hard_link=False)
            store.client.set_terminated(run.info.run_id, "FINISHED")
        if workspace.experiment or outcome["partial"]:
            return

        versions, decisions = (
            registry.study_versions(store),
            read_decisions(workspace.reports)["cells"],
        )
        current = {(cell["key"], cell["checkpoint"]): cell for cell in registered["cells"]}
        aliases: dict[str, registry.Version] = {}
        for identity, version in versions.items():
            cell = current.get(identity, {})
            registry.tag_version(store, version, "current", "true" if cell else None)
            served = (cell.get("model", ""), cell.get("name", ""))
            rows = [row for row in outcome["aliases"] if (row["model"], row["cell"]) == served]
            scores = {row["alias"]: row["value"] for row in rows if not row["note"]}
            registry.show_alias_scores(
                store, version, scores, describe_aliases(rows) if rows else ""
            )
            title = "/".join(served)
            registry.log_metrics(store, version, outcome.get("cells", {}).get(title, {}))
            if cell:  # a version that is no longer current keeps the threshold that it had
                registry.set_decision(store, version, decisions.get(title, {}).get("rule"))
            aliases |= {row["alias"]: version for row in rows}
        registry.set_aliases(store, aliases, ALIAS_PREFIX)
