"""A dataset as one table, whatever its layout on disk."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rankshift.columns.marks import findings_of
from rankshift.columns.tags import TagReader
from rankshift.config.data import Dataset, Fold
from rankshift.datasets.adapters import ADAPTERS
from rankshift.datasets.adapters.listing import Listing, Request, Segment, subset_of, usual_folds
from rankshift.datasets.dropped import Dropped, Step
from rankshift.datasets.frame_items import hash_items, names_frames, with_frames
from rankshift.datasets.manifest_columns import assemble
from rankshift.datasets.tag_columns import with_tags
from rankshift.errors import InputError, naming_options
from rankshift.files import atomic, check_format
from rankshift.readers.images import folder_holding
from rankshift.readers.references import file_of

FIRST_FORMAT = 1
FORMAT_VERSION = 2  # written only where a reader of the first would go wrong
SHARED_SETTINGS = (
    *("format", "path", "title", "group", "group_pattern", "group_within", "missing"),
    *("findings", "negative"),
)
ROOT_MARK = "<root>/"


@dataclass(frozen=True, eq=False)
class Manifest:
    """`frame` is all text, sorted by item: item, path, media, label, group, split and hash,
    then the raters, then the dataset's other columns. What is unknown is "".
    Only the marks of any findings, which come last, are numbers (`columns/marks.py`)."""

    name: str
    root: Path  # what `path` is relative to
    frame: pd.DataFrame
    raters: tuple[str, ...]
    folds: dict[str, Fold]  # the official ones
    warnings: tuple[str, ...]
    faults: Mapping[str, str]  # by item, for media that is missing or unreadable
    segments: tuple[Segment, ...] = ()  # the truth of whole videos, each named by its path
    dropped: tuple[Dropped, ...] = ()  # what the dataset holds and `frame` doesn't, in order

    @cached_property
    def hash(self) -> str:
        digest = hashlib.sha256()
        for name, column in self.frame.items():
            digest.update(json.dumps([name, column.tolist()]).encode())
        digest.update(json.dumps(self.segments).encode() if self.segments else b"")
        return digest.hexdigest()

    def write(self, path: Path) -> None:
        """The same dataset gives the same bytes, wherever it lies."""
        is_newer = findings_of(self.frame) or names_frames(self.frame["path"]).any()
        metadata = {
            "format": FORMAT_VERSION if is_newer else FIRST_FORMAT,
            "name": self.name,
            "raters": self.raters,
            "folds": {name: fold.model_dump() for name, fold in self.folds.items()},
            "warnings": self.warnings,
            "faults": {
                item: fault.replace(f"{self.root}{os.sep}", ROOT_MARK)
                for item, fault in self.faults.items()
            },
        }
        if self.segments:
            metadata["segments"] = self.segments
        if self.dropped:
            metadata["dropped"] = self.dropped
        table = pa.table(
            {
                name: pa.array(c.tolist(), pa.float32() if c.dtype == "float32" else pa.string())
                for name, c in self.frame.items()
            },
            metadata={"rankshift": json.dumps(metadata, sort_keys=True)},
        )
        with atomic(path) as partial:
            pq.write_table(table, partial, compression="zstd")


def read_manifest(path: Path, root: Path) -> Manifest:
    """Reads a stored manifest, whose images lie under `root`."""
    try:
        table = pq.ParquetFile(path).read()
        metadata = json.loads((table.schema.metadata or {})[b"rankshift"])
    except (OSError, pa.ArrowException, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is missing or no manifest ({error})\n  Run the study again to rebuild it."
        ) from None
    check_format(metadata["format"], FORMAT_VERSION, path)
    faults = metadata["faults"].items()
    return Manifest(
        metadata["name"],
        root,
        table.to_pandas(),
        tuple(metadata["raters"]),
        {name: Fold(**fold) for name, fold in metadata["folds"].items()},
        tuple(metadata["warnings"]),
        {item: fault.replace(ROOT_MARK, f"{root}{os.sep}") for item, fault in faults},
        tuple(Segment(*entry) for entry in metadata.get("segments", ())),
        tuple(Dropped(*entry) for entry in metadata.get("dropped", ())),
    )


def dataset_path(dataset: Dataset, base: Path) -> Path:
    return _resolve(dataset.path, base)


def media_root(dataset: Dataset, base: Path) -> Path:
    """The folder that a manifest's paths start from."""
    if dataset.root is not None:
        return _resolve(dataset.root, base)
    path = dataset_path(dataset, base)
    return path.parent if dataset.format == "table" else path


def build_manifest(
    name: str,
    dataset: Dataset,
    base: Path,
    cache: Path | None,
    read_media: bool = True,
    unlabelled: bool = False,
    tags: Sequence[str] = (),
    tag_reader: TagReader | None = None,
) -> Manifest:
    """Lists a dataset. Without `read_media` no image or clip is opened, hashed or faulted.

    With `unlabelled`, every label is "", whatever the dataset says. Those of `tags` that name a
    DICOM tag and no column become columns. Datasets with one `tag_reader` share their pseudonyms.
    """
    path, root = dataset_path(dataset, base), media_root(dataset, base)
    request = Request(dataset, path, root, cache, unlabelled)
    _check_request(name, request)
    with naming_options("dataset keys"):
        listing = _list_items(request)
        if unlabelled:
            extra = listing.extra.drop(columns=list(listing.raters))
            listing = replace(listing, frame=listing.frame.assign(label=""), extra=extra, raters=())
        listing = with_tags(listing, request, tags, tag_reader or TagReader(cache))
        frame, raters, warnings = assemble(listing, dataset, request.path, unlabelled)
        dropped = _dropped(listing, dataset, len(frame))
        frame = with_frames(frame, request, warnings)
    folds = listing.folds
    if folds is None:
        splits = frame["split"].unique()
        folds = usual_folds(splits)
        if folds and (others := sorted(f"'{split}'" for split in splits if not subset_of(split))):
            warnings.append(f"the fold leaves out items whose split is {', '.join(others[:10])}")

    faults: dict[str, str] = {}
    if read_media:
        path_indices, paths = pd.factorize(frame["path"])
        hashes, failed = hash_items(paths.tolist(), request)
        frame["hash"] = pd.Series([hashes[index] for index in path_indices], dtype=str)
        on_disk = (root / file_of(path) for path in paths)
        has_none = len(failed) == len(paths) > 1 and not any(map(Path.exists, on_disk))
        if dataset.format == "table" and has_none:
            failed = dict.fromkeys(failed, _no_file_fault(name, request, paths, base))
        elif dataset.format == "table" and dataset.media != "video":
            rows = dict(zip(listing.frame["path"], listing.frame.index, strict=True))
            for index, fault in failed.items():
                row = rows.get(paths[index]) or rows[file_of(paths[index])]
                failed[index] = f"{request.path.name}, row {row}: {fault}"
        items = zip(frame["item"].tolist(), path_indices.tolist(), strict=True)
        faults = {item: failed[index] for item, index in items if index in failed}
    warnings += _label_conflicts(frame)

    folder = request.path.parent if dataset.format == "table" else request.path
    portable = (f"dataset '{name}': {text.replace(f'{folder}{os.sep}', '')}" for text in warnings)
    return Manifest(
        name, request.root, frame, raters, folds, tuple(portable), faults, listing.segments, dropped
    )


def _dropped(listing: Listing, dataset: Dataset, distinct: int) -> tuple[Dropped, ...]:
    """An adapter counts its own groups, which say nothing of those that the settings name."""
    is_regrouped = dataset.group or dataset.group_pattern or dataset.group_within
    dropped = [d._replace(groups=None) if is_regrouped and d.groups else d for d in listing.dropped]
    dropped.append(Dropped(Step.REPEATED, len(listing.frame) - distinct))
    return tuple(entry for entry in dropped if entry.items)


def _list_items(request: Request) -> Listing:
    if request.dataset.media != "video":
        return ADAPTERS[request.dataset.format].read(request)
    from rankshift.datasets.adapters import videos  # which loads SciPy

    return videos.read(request)


def _no_file_fault(name: str, request: Request, paths: pd.Index, base: Path) -> str:
    """One fault for the whole table, which says where its first file really lies."""
    first, beside = Path(file_of(paths[0])), request.path.parent
    fix = "Set `root` to the folder that its paths start from."
    tops = [beside, beside.parent] if base in beside.parents else [beside]
    if folder := folder_holding([first.name], tops):
        root = Path(*folder.parts[: len(folder.parts) - len(first.parent.parts)])
        fix = f"It lies in {os.path.relpath(folder, base)}. "
        if root / first.parent == folder:
            fix += f"Set `root: {os.path.relpath(root, base)}`."
        else:
            fix += "Correct the table's paths, and set `root` to where they start."
    return (
        f"dataset '{name}': none of the {len(paths):,} files in {request.path.name} exists, such "
        f"as {request.root / first}\n  {fix}"
    )


def _resolve(path: str, base: Path) -> Path:
    written = Path(os.path.expanduser(path.replace("\\", "/")))  # noqa: PTH111
    return (base / written).absolute()


def _check_request(name: str, request: Request) -> None:
    dataset = request.dataset
    usable = (*SHARED_SETTINGS, *ADAPTERS[dataset.format].settings)
    faults = [
        f"dataset '{name}': `{setting}` has no meaning for `format: {dataset.format}`\n  Remove it."
        for setting in dataset.model_dump(exclude_defaults=True)
        if setting not in usable
    ]
    if not request.path.exists():
        fetch = f", or run `rankshift data get {dataset.format}`"
        faults.append(
            f"dataset '{name}': {request.path} does not exist\n"
            f"  Correct `path`{'' if dataset.format in ('table', 'folders') else fetch}."
        )
    elif not request.root.is_dir() and dataset.root is not None:
        faults.append(f"dataset '{name}': {request.root} is not a folder\n  Correct `root`.")
    if faults:
        raise InputError(*faults)


def _label_conflicts(frame: pd.DataFrame) -> list[str]:
    labelled = frame[frame["label"] != ""]
    content = labelled["hash"].where(labelled["hash"] != "", labelled["path"])
    distinct = labelled.assign(content=content).drop_duplicates(["content", "label"])
    clashing = distinct[distinct["content"].duplicated(keep=False)]
    if clashing.empty:
        return []
    first, second = clashing[clashing["content"] == clashing["content"].iloc[0]]["item"].iloc[:2]
    return [
        f"{clashing['content'].nunique():,} file(s) occur under more than one label, such as "
        f"'{first}' and '{second}'; all are kept"
    ]
