"""The files in a folder that may be predictions: one per model, or in a folder per model."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from rankshift.columns.names import is_prediction_name, words
from rankshift.errors import InputError
from rankshift.output import holds_results
from rankshift.readers.images import walk
from rankshift.readers.tables import is_array_file, is_table

# What a run saves beside its predictions.
_NOTE_WORDS = {
    *("args", "arguments", "config", "hparams", "hyperparameters", "options", "params"),
    *("parameters", "settings", "index", "meta", "metadata", "readme", "requirements"),
    *("confusion", "history", "leaderboard", "log", "logs", "metrics", "report", "summary"),
}
_OURS = "a folder of rankshift's results"


def stem(path: Path) -> str:
    return Path(re.sub(r"(?i)\.gz$", "", path.name)).stem


def is_named_like_notes(path: Path) -> bool:
    return bool(words(stem(path)) & _NOTE_WORDS)


def list_files(
    path: Path, inputs: Collection[Path] = (), target: str = "", other_targets: Collection[str] = ()
) -> tuple[dict[Path, str], dict[Path, str]]:
    """Each file with the name that it gives its model, and why each other is passed over.

    `inputs` are given as something else. A folder per model may hold files for several targets:
    `other_targets` share this `path`.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist\n  Give a prediction file, or a folder of them.")
    if not path.is_dir():
        return {path: stem(path)}, {}
    if holds_results(path):
        raise InputError(f"{path} is {_OURS}\n  Give a prediction file, or a folder of them.")
    _, folders, names = next(walk(path))
    loose = [path / name for name in names]
    files = {file: stem(file) for file in loose if is_table(file)}
    tables, passed = set(files.values()), dict[Path, str]()
    for file in (file for file in loose if file not in files):
        if not is_array_file(file):
            passed[file] = "no table" if file.exists() else "a broken link"
        elif stem(file) in tables:
            passed[file] = "an array beside a table of its name"
        else:
            files[file] = stem(file)
    for folder in (path / name for name in folders):
        inside = list(_tables_below(folder, passed))
        if not inside:
            passed.setdefault(folder, "a folder without tables")
        chosen, others = _files_of_target(inside, folder, inputs, target, other_targets)
        files |= dict.fromkeys(chosen, folder.name)
        passed |= others
    return files, passed


def _tables_below(folder: Path, passed: dict[Path, str]) -> Iterator[Path]:
    for parent, folders, names in walk(folder):
        if holds_results(Path(parent)):
            passed[Path(parent)] = _OURS
            folders.clear()
        else:
            files = (Path(parent, name) for name in names)
            yield from (file for file in files if is_table(file) or is_array_file(file))


def _files_of_target(
    files: Sequence[Path],
    folder: Path,
    inputs: Collection[Path],
    target: str,
    other_targets: Collection[str],
) -> tuple[list[Path], dict[Path, str]]:
    """Of one model's files, those for this target, and why others are for none."""

    def named_target(file: Path) -> str | None:
        place = _words(file.relative_to(folder).with_suffix("").as_posix())
        named = [name for name in (target, *other_targets) if name and _words(name) in place]
        return max(named, key=len, default=None)

    def may_hide_others(file: Path) -> bool:
        return not is_named_like_notes(file) and file.resolve() not in inputs

    possible = [file for file in files if named_target(file) == target]
    unnamed = [file for file in files if named_target(file) is None]
    passed = {}
    if other_targets or any(map(may_hide_others, possible)):
        passed = dict.fromkeys(unnamed, "not named after a target")
    else:
        possible += unnamed
    chosen = [file for file in possible if is_prediction_name(stem(file))]
    if not any(map(may_hide_others, chosen)):
        return possible, passed
    reason = "beside a file that is named as predictions"
    return chosen, passed | {file: reason for file in possible if file not in chosen}


def _words(name: str) -> str:
    """Spaced, so that `site b` is found in `pred_site-B` but not in `site_bern`."""
    return " " + " ".join(re.findall(r"[^\W_]+", name.casefold())) + " "
