"""Reading cells back from the MLflow registry."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from rankshift.errors import StageError
from rankshift.files import read_json
from rankshift.pipeline.scoring import ScoredCell
from rankshift.tracking.connection import Connection, connect
from rankshift.tracking.registry import Version, find_run, study_versions


@contextmanager
def registered_cells(uri: str, registered: Mapping[str, Any]) -> Iterator[list[ScoredCell]]:
    """The cells that a `registry.json` lists. Their files can be fetched in this block only."""
    with tempfile.TemporaryDirectory() as scratch, connect(uri, registered["study"]) as store:
        versions = study_versions(store)
        cells = []
        for cell in registered["cells"]:
            version = versions.get((cell["key"], cell["checkpoint"]))
            if version is None or f"rankshift.scoring.{cell['scoring']}" not in version.tags:
                raise StageError(
                    f"{cell['model']}/{cell['name']} is missing from the MLflow registry\n"
                    "  Run `dvc repro`, which registers it again."
                )
            cells.append(scored_cell(store, version, cell["scoring"], Path(scratch)))
        yield cells


def scored_cell(store: Connection, version: Version, scoring: str, scratch: Path) -> ScoredCell:
    fetch = cache(partial(store.download, version.artifacts, scratch=scratch))
    try:
        return ScoredCell(read_json(fetch(f"scoring/{scoring}.json")), fetch, version.uri)
    except Exception:  # each kind of artifact store raises its own
        if find_run(store, version.run_id) is not None:
            raise
    raise StageError(
        f"the run of {version.uri} and its files are gone, as after `mlflow gc`\n"
        "  Run its study again, which puts back the versions that it needs and deletes the others."
    )
