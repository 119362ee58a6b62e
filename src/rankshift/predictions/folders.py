"""The prediction files in a folder: one per model, or in a folder per model."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from rankshift.columns.names import is_prediction_name
from rankshift.errors import InputError
from rankshift.readers.tables import is_array_file, is_table


def stem(path: Path) -> str:
    return Path(re.sub(r"(?i)\.gz$", "", path.name)).stem


def list_files(
    path: Path, skip: Iterable[Path] = (), target: str = "", other_targets: Collection[str] = ()
) -> tuple[dict[Path, str], list[str]]:
    """Each prediction file with the name that it gives its model, and a warning of what isn't read.

    A folder per model may hold files for several targets: `other_targets` share this `path`.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist\n  Give a prediction file, or a folder of them.")
    if not path.is_dir():
        return {path: stem(path)}, []
    skipped = {file.resolve() for file in skip}
    visible = [file for file in _visible(path.iterdir(), path) if file.resolve() not in skipped]
    files = {file: stem(file) for file in visible if is_table(file)}
    # An array beside a table of its name is the same model again.
    names = set(files.values())
    files |= {f: stem(f) for f in visible if is_array_file(f) and stem(f) not in names}
    unread = [file for file in visible if file not in files]
    if not files:
        unread = [file for file in visible if not file.is_dir()]
        for folder in filter(Path.is_dir, visible):
            inside = [f for f in _visible(folder.rglob("*"), path) if f.resolve() not in skipped]
            tables = [file for file in inside if is_table(file) or is_array_file(file)]
            chosen, others = _files_of_target(tables, folder, target, other_targets)
            files |= dict.fromkeys(chosen, folder.name)
            unread += others if tables else [folder]
    if not files:
        raise InputError(
            f"{path} holds no prediction files\n  Put one table or NumPy file per model in it, or "
            "a folder per model whose files are named after their targets."
        )
    examples = ", ".join(file.relative_to(path).as_posix() for file in unread[:5])
    warning = f"{path}: passed over {len(unread):,} that are no tables of predictions: {examples}"
    return files, [warning] if unread else []


def _visible(paths: Iterable[Path], root: Path) -> list[Path]:
    hidden = (".", "~$", "__MACOSX")
    return sorted(
        path
        for path in paths
        if not any(part.startswith(hidden) for part in path.relative_to(root).parts)
    )


def _files_of_target(
    files: Sequence[Path], folder: Path, target: str, other_targets: Collection[str]
) -> tuple[list[Path], list[Path]]:
    """Of one model's files, those for this target, and those that are for none."""

    def named_target(file: Path) -> str | None:
        place = _words(file.relative_to(folder).with_suffix("").as_posix())
        named = [name for name in (target, *other_targets) if name and _words(name) in place]
        return max(named, key=len, default=None)

    named = [file for file in files if named_target(file) == target]
    unnamed = [file for file in files if named_target(file) is None]
    possible = named or ([] if other_targets else unnamed)
    chosen = [file for file in possible if is_prediction_name(stem(file))] or possible
    return chosen, [file for file in (*named, *unnamed) if file not in chosen]


def _words(name: str) -> str:
    """Spaced, so that `site b` is found in `pred_site-B` but not in `site_bern`."""
    return " " + " ".join(re.findall(r"[^\W_]+", name.casefold())) + " "
