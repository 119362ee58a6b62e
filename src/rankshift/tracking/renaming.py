"""Finding the names that a study's folder had before, whose versions are no longer current."""

from pathlib import Path

from rankshift.files import content_hash
from rankshift.tracking.connection import Connection, search_all

# For the folder that publishes under a name. It is on both the experiment and the registered
# model, since a user may delete either.
FOLDER_TAG = "rankshift.folder"


def folder_mark(store: Connection, home: Path, identity: str) -> str:
    """A copy of a folder has its `identity`, so in a shared store the path counts too."""
    if store.database is not None and store.database.parent == home / "mlruns":
        return "beside the store"
    return content_hash([identity, str(home)])


def claim_name(store: Connection, mark: str) -> None:
    if store.experiment.tags.get(FOLDER_TAG) != mark:
        store.client.set_experiment_tag(store.experiment.experiment_id, FOLDER_TAG, mark)
    if store.client.get_registered_model(store.study).tags.get(FOLDER_TAG) != mark:
        store.client.set_registered_model_tag(store.study, FOLDER_TAG, mark)


def release_name(store: Connection) -> None:
    client, experiment = store.client, store.client.get_experiment_by_name(store.study)
    if experiment and experiment.lifecycle_stage == "active" and FOLDER_TAG in experiment.tags:
        client.delete_experiment_tag(experiment.experiment_id, FOLDER_TAG)
    if client.search_registered_models(f"name = '{store.study}'"):
        client.delete_registered_model_tag(store.study, FOLDER_TAG)


def earlier_names(store: Connection, mark: str) -> list[str]:
    """The other names that this folder has claimed and not released."""
    searches = (store.client.search_experiments, store.client.search_registered_models)
    condition = f"tags.`{FOLDER_TAG}` = '{mark}'"
    names = {item.name for find in searches for item in search_all(find, filter_string=condition)}
    # A name that was changed in MLflow may hold any text, and must not get into a filter.
    return sorted(name for name in names - {store.study} if "'" not in name)
