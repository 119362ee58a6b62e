"""What is logged about a cell. Importing this does not import MLflow."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class DatasetDescription:
    """A dataset input of a run."""

    name: str
    digest: str
    context: str  # training, validation or evaluation
    items: int


@dataclass(frozen=True)
class RunDescription:
    """What is needed to find or create a run."""

    study: str
    key: str  # the same whenever this model, fold and seed has the same fingerprint
    name: str
    params: Mapping[str, object]
    tags: Mapping[str, str]
    datasets: tuple[DatasetDescription, ...] = ()
