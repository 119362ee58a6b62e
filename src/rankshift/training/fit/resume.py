"""The state from which an interrupted job resumes, and when it is saved."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rankshift import files
from rankshift.errors import InputError
from rankshift.readers.references import reference_hash
from rankshift.training.checkpoints.tensor_files import (
    Arrays,
    DamagedFile,
    read_tensors,
    strip_prefix,
    with_prefix,
    write_tensors,
)
from rankshift.training.fit.job import (
    TRAINING_VERSION,
    Backbone,
    Epoch,
    ImageNetwork,
    Job,
    Pin,
    SequenceHead,
)
from rankshift.training.study_code.sources import Code

STATE_FORMAT = 1
STATE_FILE = "state.safetensors"
ARRAY_FIELDS = ("weights", "best", "optimizer")
SMALL_STATE_BYTES = 32 * 2**20  # saved after every epoch
TRAINING_PER_SAVING = 30  # seconds of the one, at least, for each second of the other


@dataclass(frozen=True)
class ResumeState:
    """The schedule and the random state follow from the epoch's number, so neither is kept."""

    history: tuple[Epoch, ...] = ()
    seconds: float = 0.0
    weights: Arrays = field(default_factory=dict)  # without those that are always frozen
    best: Arrays = field(default_factory=dict)  # empty if they are the same as `weights`
    optimizer: Arrays = field(default_factory=dict)
    scaler: dict[str, Any] = field(default_factory=dict)


def job_fingerprint(job: Job) -> str:
    """Differs between any two jobs that could end with other weights."""
    network = network_settings(job.network)
    data = [part and part.content for part in (job.train, job.validation)]
    recipe = job.recipe.model_dump(exclude_defaults=True)
    inputs = [TRAINING_VERSION, network, recipe, job.seed, job.classes, data]
    return files.content_hash([*inputs, *(code.fingerprint for code in job.code)])


def network_settings(network: ImageNetwork | SequenceHead) -> dict[str, Any]:
    """A network's fields, with the hash of whatever one refers to."""

    def hashed(value: Any) -> Any:
        if isinstance(value, Path):
            return checked_file_hash(value)
        if isinstance(value, Code):
            return value.fingerprint
        return value.content if isinstance(value, Pin) else value

    fields = {key: hashed(value) for key, value in vars(network).items()}
    # Without the unset ones of later releases, so that stored states and searches stay valid.
    later = {key: fields.pop(key, None) for key in ("pin", "state_key", "pooled", "legacy")}
    fields |= {key: later[key] for key in ("pin", "state_key") if later[key]}
    return fields | (network.hub_inputs if isinstance(network, Backbone) else {})


def checked_file_hash(path: Path) -> str:
    try:
        return reference_hash(path)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}\n  Restore the file.") from None


class StateSaver:
    """Saves after the first epoch, and then as often as takes a small share of the time.

    Saving in the background would need a second copy of the state, and still stop to make it.
    """

    def __init__(self, scratch: Path, fingerprint: str) -> None:
        self._scratch, self._fingerprint = scratch, fingerprint
        self._due = time.monotonic()

    def save_if_due(self, export: Callable[[], ResumeState]) -> None:
        """Calls `export` only to save, since it copies the state from the device."""
        if (started := time.monotonic()) < self._due:
            return
        state = export()
        save_state(self._scratch, self._fingerprint, state)
        size = sum(array.nbytes for part in ARRAY_FIELDS for array in getattr(state, part).values())
        if size > SMALL_STATE_BYTES:
            ended = time.monotonic()
            self._due = ended + TRAINING_PER_SAVING * (ended - started)


def save_state(scratch: Path, fingerprint: str, state: ResumeState) -> None:
    metadata = {
        "format": STATE_FORMAT,
        "job": fingerprint,
        "history": [epoch.metrics for epoch in state.history],
        "seconds": state.seconds,
        "scaler": state.scaler,
    }
    arrays: dict[str, Any] = {}
    for part in ARRAY_FIELDS:
        arrays |= with_prefix(f"{part}/", getattr(state, part))
    write_tensors(scratch / STATE_FILE, arrays, metadata)


def load_state(scratch: Path, fingerprint: str) -> tuple[ResumeState, list[str]]:
    """The saved state, or a fresh one with a warning if the saved one can't be used."""
    path = scratch / STATE_FILE
    for leftover in (*scratch.glob(".*.partial.safetensors"), *scratch.glob(".tmp??????")):
        leftover.unlink(missing_ok=True)  # from a process killed while it saved
    if not path.exists():
        return ResumeState(), []
    try:
        metadata, arrays = read_tensors(path, STATE_FORMAT)
    except DamagedFile as error:
        return ResumeState(), [f"{path} is damaged ({error}), so training starts again"]
    if metadata["job"] != fingerprint:
        return ResumeState(), [f"{path} is from other settings or data, so training starts again"]
    history = tuple(Epoch(number, metrics) for number, metrics in enumerate(metadata["history"], 1))
    tensors = {part: strip_prefix(f"{part}/", arrays) for part in ARRAY_FIELDS}
    return ResumeState(history, metadata["seconds"], scaler=metadata["scaler"], **tensors), []
