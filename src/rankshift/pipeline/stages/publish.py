"""The publish stage: the report goes onto an MLflow run, and aliases go to the winners."""

from collections.abc import Iterator, Mapping
from typing import Any

from filelock import FileLock

from rankshift.files import content_hash, file_hash, read_json, write_text
from rankshift.pipeline.workspace import Workspace

ALIAS_PREFIX = "best-"


def publish_stage(workspace: Workspace) -> None:
    listed = read_json(workspace.root / "registry.json")
    settings = read_json(workspace.root / "plan" / "analysis.json")
    tables = {path.name: file_hash(path) for path in workspace.reports.glob("*.csv")}
    key = content_hash([listed, settings, tables, workspace.experiment])[:24]
    # `register` has just looked at the store, so an unchanged study needs no MLflow here.
    stamp = workspace.state / "published"
    wanted = content_hash([key, (workspace.state / "store").read_text(encoding="utf-8")])
    if stamp.exists() and stamp.read_text(encoding="utf-8") == wanted:
        return
    with FileLock(workspace.lock("registry")):
        stamp.unlink(missing_ok=True)
        _publish(workspace, listed, key, settings["settings"]["study"]["synthetic"])
        write_text(stamp, wanted)


def _publish(workspace: Workspace, listed: Mapping[str, Any], key: str, synthetic: bool) -> None:
    from rankshift.pipeline.provenance import common_tags, environment
    from rankshift.tracking import registry
    from rankshift.tracking.address import tracking_uri
    from rankshift.tracking.connection import Connection, store_errors

    uri = tracking_uri(workspace.home)
    found = read_json(workspace.reports / "winners.json")
    with store_errors(uri):
        store = Connection(uri, listed["study"])
        earlier = store.runs(f"tags.`rankshift.analysis` = '{key}'")
        if not earlier or earlier[0].info.status != "FINISHED":
            tags = common_tags(synthetic, workspace) | environment(workspace.home)
            tags |= {"kind": "analysis", "rankshift.analysis": key, "rankshift.lock": "registry"}
            name = "analysis" + (" (partial)" if found["partial"] else "")
            run = earlier[0] if earlier else store.new_run(name, tags)
            figures = dict(_numbers(read_json(workspace.root / "metrics.json")))
            winners = {f"winner.{where}": model for where, model in found["winners"].items()}
            store.log(run, {0: figures}, tags=winners)
            files = [path for path in workspace.reports.rglob("*") if path.is_file()]
            named = {path.relative_to(workspace.reports).as_posix(): path for path in files}
            store.put(run.info.artifact_uri, named, share=False)
            store.client.set_terminated(run.info.run_id, "FINISHED")
        if workspace.experiment or found["partial"]:
            return

        versions = registry.study_versions(store)
        current = {(cell["key"], cell["checkpoint"]): cell for cell in listed["cells"]}
        for identity, version in versions.items():
            registry.tag_version(store, version, "current", "true" if identity in current else None)
        # A model stands for itself by its first fold and seed, whatever that cell scored.
        first: dict[str, registry.Version] = {}
        for identity, cell in current.items():
            first.setdefault(cell["model"], versions[identity])
        aliases = {ALIAS_PREFIX + where: first[model] for where, model in found["winners"].items()}
        registry.set_aliases(store, aliases, ALIAS_PREFIX)


def _numbers(metrics: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    for kind, values in metrics.items():
        if isinstance(values, dict) and kind != "winner":
            yield from ((f"analysis/{kind}/{name}", value) for name, value in values.items())
