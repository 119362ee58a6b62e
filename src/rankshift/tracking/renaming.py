"""Finding the names that a study's folder had before, whose versions are no longer current."""

from pathlib import Path

from rankshift.files import content_hash
from rankshift.tracking.connection import Connection
from rankshift.tracking.registry import find_run, find_versions

FOLDER_TAG = "rankshift.folder"  # a registered model's, for the folder that last published it
BESIDE_THE_STORE = "beside the store"


def earlier_names(store: Connection, home: Path, identity: str) -> list[str]:
    """Marks the study as this folder's. Gives the folder's other studies with current versions.

    A copy of a folder has its `identity`, so in a shared store the path counts too.
    """
    is_local = store.database is not None and store.database.parent == home / "mlruns"
    folder = BESIDE_THE_STORE if is_local else content_hash([identity, str(home)])
    if store.client.get_registered_model(store.study).tags.get(FOLDER_TAG) != folder:
        store.client.set_registered_model_tag(store.study, FOLDER_TAG, folder)
    others = find_versions(store, f"tags.current = 'true' and name != '{store.study}'")
    names = []
    for name, version in {version.study: version for version in others}.items():
        marked = store.client.get_registered_model(name).tags.get(FOLDER_TAG)
        if marked is None and is_local:  # the first release marked none
            run = find_run(store, version.run_id)
            marked = folder if run and run.data.tags.get("rankshift.origin") == identity else None
        if marked == folder:
            names.append(name)
    return names
