"""The publish stage: the report goes onto an MLflow run, and aliases go to the winners."""

from filelock import FileLock

from rankshift.files import content_hash, file_hash, read_json, write_text
from rankshift.pipeline.stages.register_cache import PUBLISHED
from rankshift.pipeline.workspace import Workspace


def publish_stage(workspace: Workspace) -> None:
    registered = read_json(workspace.root / "registry.json")
    settings = read_json(workspace.root / "plan" / "analysis.json")
    tables = {path.name: file_hash(path) for path in workspace.reports.glob("*.csv")}
    key = content_hash([registered, settings, tables, workspace.experiment])[:24]
    # `register` removes the stamp unless it finds the store unchanged.
    stamp = workspace.state / PUBLISHED
    if stamp.exists() and stamp.read_text(encoding="utf-8") == key:
        return
    from rankshift.pipeline.stages.publication import publish

    with FileLock(workspace.lock_file("registry")):
        stamp.unlink(missing_ok=True)
        publish(workspace, registered, key, settings["settings"]["study"]["synthetic"])
        write_text(stamp, key)
