"""What a killed job needs in order to go on from its last whole epoch."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rankshift import files
from rankshift.errors import InputError
from rankshift.training.job import TRAINING_VERSION, Epoch, Job
from rankshift.training.tensor_files import Arrays, Damaged, read_tensors, write_tensors
from rankshift.training.weights import under, with_prefix

STATE_FORMAT = 1
STATE_FILE = "state.safetensors"


@dataclass(frozen=True)
class State:
    """The schedule and the random state follow from the epoch's number, so neither is kept."""

    history: tuple[Epoch, ...] = ()
    seconds: float = 0.0
    weights: Arrays = field(default_factory=dict)  # without those that never learn
    best: Arrays = field(default_factory=dict)  # empty if they are the same as `weights`
    optimizer: Arrays = field(default_factory=dict)
    scaler: dict[str, Any] = field(default_factory=dict)


def identity(job: Job) -> str:
    """Differs between any two jobs that could end with other weights."""
    network = {
        key: _file_hash(value) if isinstance(value, Path) else value
        for key, value in asdict(job.network).items()
    }
    sides = [side and [side.media.hashes, side.labels] for side in (job.train, job.validation)]
    recipe = job.recipe.model_dump(exclude_defaults=True)
    return files.content_hash([TRAINING_VERSION, network, recipe, job.seed, job.classes, sides])


def _file_hash(path: Path) -> str:
    try:
        return files.file_hash(path)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}\n  Check the path.") from None


def save_state(scratch: Path, job_identity: str, state: State) -> None:
    notes = {
        "format": STATE_FORMAT,
        "job": job_identity,
        "history": [epoch.metrics for epoch in state.history],
        "seconds": state.seconds,
        "scaler": state.scaler,
    }
    arrays = {
        **with_prefix("weights/", state.weights),
        **with_prefix("best/", state.best),
        **with_prefix("optimizer/", state.optimizer),
    }
    write_tensors(scratch / STATE_FILE, arrays, notes)


def load_state(scratch: Path, job_identity: str) -> tuple[State, str | None]:
    """The saved state, or a fresh one with the reason if the saved one can't be used."""
    path = scratch / STATE_FILE
    for leftover in (*scratch.glob(".*.partial.safetensors"), *scratch.glob(".tmp??????")):
        leftover.unlink(missing_ok=True)  # from a process killed while it saved
    if not path.exists():
        return State(), None
    try:
        notes, arrays = read_tensors(path, STATE_FORMAT)
    except Damaged as error:
        return State(), f"{path} is damaged ({error}), so training starts again"
    if notes["job"] != job_identity:
        return State(), f"{path} belongs to other settings or data, so training starts again"
    state = State(
        tuple(Epoch(number, metrics) for number, metrics in enumerate(notes["history"], 1)),
        notes["seconds"],
        under("weights/", arrays),
        under("best/", arrays),
        under("optimizer/", arrays),
        notes["scaler"],
    )
    return state, None
