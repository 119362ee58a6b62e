"""Which files hold a truth or a model: one table, or a folder with a file per video."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

import pyarrow as pa

from rankshift.columns.videos.positions import VIDEO_COLUMNS, video_column
from rankshift.config.scans import FRAMES
from rankshift.errors import InputError
from rankshift.inputs.files import named_files
from rankshift.inputs.videos.settings import VideoSettings
from rankshift.options import GivenPredictions, TableSource
from rankshift.output import holds_results
from rankshift.predictions.folders import is_named_like_notes, stem
from rankshift.predictions.origin import read_origin
from rankshift.predictions.pairing import PredictionFile, declared_files, pair_files
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table, is_table, read_table
from rankshift.readers.tables.data_frames import is_same_source, load_table
from rankshift.readers.tables.names import MEDIA_ENDINGS

_WHAT_A_FILE_HOLDS = re.compile(
    r"(?i)(?<=.)[-_. ](phases?|pred(ictions?|s)?|scores|labels?|truth|gt|annotations?|events)$"
)


def video_key(name: str) -> str:
    """Equal for a video's name and its file's path."""
    return name_key(re.sub(rf"(?i)^.*[/\\]|\.({MEDIA_ENDINGS}|mpe?g|wmv)$", "", name))


def load_tables(source: TableSource, name: str, settings: VideoSettings, role: str) -> list[Table]:
    """A file of one video gets a column that names it. Without a header, it has two columns: the
    frame number, and the `role`."""
    if not isinstance(source, Path | str) or not Path(source).is_dir():
        return [load_table(source, name)]
    if (scanned := Path(source, FRAMES)).is_file():
        return [read_table(scanned)]
    if not (files := _tables_in(Path(source))):
        raise InputError(f"{source} holds no table\n  Put a file per video in it.")
    tables = []
    for file in files:
        table = read_table(file, unnamed=(settings.frame_column or "frame", role))
        if video_column(table, settings.group) is None:
            video = pa.repeat(_video_of(file), len(table))
            table = table.with_columns({VIDEO_COLUMNS[0]: video, **table.cells})
        tables.append(table)
    return tables


def find_models(
    sources: Mapping[str, tuple[TableSource, GivenPredictions]],
    videos: Mapping[str, Collection[str]],
    settings: VideoSettings,
) -> tuple[list[PredictionFile], list[str]]:
    """For the targets whose `videos` are known. Also warnings about what was passed over."""
    taken = [*(truth for truth, _ in sources.values()), settings.models]
    files, listed, warnings = [], {}, []
    for target in videos:
        if not isinstance(given := sources[target][1], Path | str):
            files += named_files(target, given)
            continue
        listed[target] = found = models_in(Path(given), videos[target], taken)
        if not found:
            raise InputError(
                f"{given} holds no predictions\n  Put a table or a folder per model in it."
            )
        if Path(given) not in found:
            others = (p for p in sorted(Path(given).iterdir()) if not p.name.startswith("."))
            if passed := [p.name for p in others if p not in found and not _is_among(p, taken)]:
                warnings.append(f"{given}: passed over {', '.join(passed[:10])}")
    if settings.models is None:
        paired = pair_files(_named_by_model(listed) if len(listed) > 1 else listed)
        return files + paired, warnings
    declared = load_table(settings.models, "the table of models")
    return files + declared_files(declared, listed), warnings


def _named_by_model(listed: Mapping[str, dict[Path, str]]) -> dict[str, dict[Path, str]]:
    """One model's scans of several sites take the name of the first, whatever their folders'."""
    first: dict[str, str] = {}
    named = {}
    for target, found in listed.items():
        ids = {path: identity for path in found if (identity := _model_of_scan(path))}
        named[target] = dict(found)
        for path, identity in ids.items():
            if list(ids.values()).count(identity) == 1:
                name = first.setdefault(identity, found[path])
                named[target][path] = found[path] if name in found.values() else name
    return named


def _model_of_scan(path: Path) -> str | None:
    origin = read_origin(path / FRAMES if path.is_dir() else path)
    return origin.identity if origin and origin.events else None


def models_in(
    path: Path, videos: Collection[str], taken: Collection[TableSource | None]
) -> dict[Path, str]:
    """Each model's file or folder, with its name. What is `taken` is given as something else."""
    if not path.exists():
        raise InputError(f"{path} does not exist\n  Give a prediction file, or a folder of them.")
    if not path.is_dir():
        return {path: stem(path)}
    files = [file for file in _tables_in(path) if not _is_among(file, taken)]
    keys = set(map(video_key, videos))
    if _is_scan(path) or any(video_key(_video_of(file)) in keys for file in files):
        return {path: path.resolve().name}
    folders = [p for p in sorted(path.iterdir()) if p.is_dir() and not _is_among(p, taken)]
    models = [p for p in folders if _is_scan(p) or (_tables_in(p) and not holds_results(p))]
    return {file: stem(file) for file in files} | {folder: folder.name for folder in models}


def _is_scan(folder: Path) -> bool:
    return (folder / FRAMES).is_file() and holds_results(folder)


def _is_among(path: Path, sources: Collection[TableSource | None]) -> bool:
    return any(is_same_source(path, source) for source in sources)


def _tables_in(folder: Path) -> list[Path]:
    return [p for p in sorted(folder.iterdir()) if is_table(p) and not is_named_like_notes(p)]


def _video_of(file: Path) -> str:
    """`video41` for `video41-phase.txt`."""
    return _WHAT_A_FILE_HOLDS.sub("", stem(file))
