"""Which model made a file of predictions. A hidden file beside it says so, and its columns stay."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rankshift.errors import InputError
from rankshift.files import check_format, file_hash, read_json, write_json

ORIGIN_FORMAT = 1


@dataclass(frozen=True)
class Origin:
    identity: str  # `model_identity` of its checkpoint
    classes: list[str]
    rule: dict[str, Any] | None = None  # as in decision.json
    events: dict[str, Any] | None = None  # of a scan, as in events.json


def origin_file(predictions: Path) -> Path:
    return predictions.with_name(f".{predictions.name}.origin.json")


def write_origin(predictions: Path, origin: Origin) -> None:
    """Call it once the file `predictions` is whole."""
    record = {"format": ORIGIN_FORMAT, "sha256": file_hash(predictions), "origin": asdict(origin)}
    write_json(origin_file(predictions), record)


def read_origin(predictions: Path) -> Origin | None:
    """None if nothing says, or if the file has been written again by something else."""
    if not (path := origin_file(predictions)).is_file():
        return None
    try:
        record = read_json(path)
        check_format(record["format"], ORIGIN_FORMAT, path)
        return Origin(**record["origin"]) if record["sha256"] == file_hash(predictions) else None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged\n  Delete it, and run again.") from None
