"""The experiment's Models tab: an entry for each current version.

The entries hold no weights, which a server would have to store twice. Each links to its version.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mlflow.entities import LoggedModelStatus

from rankshift.files import content_hash
from rankshift.tracking.connection import Connection, search_all
from rankshift.tracking.registry import SEARCHABLE, Version

ENTRY_TAG = "rankshift.entry"


@dataclass(frozen=True)
class Entry:
    title: str  # MODEL/CELL
    version: Version
    scores: Mapping[str, float]  # some of its run's metrics

    @property
    def params(self) -> dict[str, str]:
        return {name: self.version.tags[name] for name in SEARCHABLE if name in self.version.tags}

    @property
    def key(self) -> str:
        """An entry's scores and parameters can't be changed, so it is replaced if they differ."""
        version = self.version
        return content_hash([self.title, version.uri, version.run_id, self.params, self.scores])


def show_models(store: Connection, entries: Sequence[Entry]) -> None:
    """Afterwards, rankshift's entries are exactly these."""
    experiment = store.client.get_experiment_by_name(store.study)
    if experiment is None or experiment.lifecycle_stage != "active":
        return
    missing = {entry.key: entry for entry in entries}
    for model in search_all(store.client.search_logged_models, [experiment.experiment_id]):
        if ENTRY_TAG not in model.tags:
            continue
        if model.status != LoggedModelStatus.READY or not missing.pop(model.tags[ENTRY_TAG], None):
            store.client.delete_logged_model(model.model_id)
    for entry in reversed(missing.values()):  # the tab lists the newest first
        _add(store, experiment.experiment_id, entry)


def _add(store: Connection, experiment_id: str, entry: Entry) -> None:
    version = entry.version
    tags = {
        ENTRY_TAG: entry.key,
        "mlflow.model.isExternal": "true",
        "mlflow.modelVersions": json.dumps([{"name": version.study, "version": version.number}]),
        "mlflow.note.content": f"Load it as `{version.uri}`.",
    }
    name = entry.title.replace("/", " ").translate(str.maketrans(":.%\"'", "_____"))
    model = store.client.create_logged_model(
        experiment_id, name, version.run_id, tags, entry.params
    )
    store.log_to_model(version.run_id, model.model_id, entry.scores)
    store.client.finalize_logged_model(model.model_id, LoggedModelStatus.READY)
