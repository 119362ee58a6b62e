"""Finds the prediction files of each target, names their models, and loads them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from rankshift.columns import names
from rankshift.columns.class_columns import affixed, splits
from rankshift.columns.options import ColumnOptions
from rankshift.errors import Faults, InputError, option, suggest
from rankshift.files import read_json
from rankshift.inputs.sifting import sift
from rankshift.options import GivenPredictions, TableSource
from rankshift.parallel import parallel_map
from rankshift.predictions.folders import list_files
from rankshift.predictions.pairing import PredictionFile, declared_files, pair_files
from rankshift.progress import progress
from rankshift.readers.tables import Table, is_array_file
from rankshift.readers.tables.data_frames import is_same_source, load_table

LoadedFile = tuple[PredictionFile, Table | InputError]
_STUDY_INDEX = "index.json"
_STUDY_CELL = re.compile(r"fold-(?P<fold>.+)_seed-(?P<seed>[0-9]+)")


def find_files(
    targets: Mapping[str, tuple[TableSource | None, GivenPredictions]],
    truths: Mapping[str, Table],
    models: TableSource | None,
    options: ColumnOptions,
    faults: Faults,
) -> tuple[list[LoadedFile], list[str]]:
    """Each model's prediction files, and warnings about the files that were passed over."""
    paths = {n: Path(given) for n, (_, given) in targets.items() if isinstance(given, Path | str)}
    truth_paths = {Path(t).resolve() for t, _ in targets.values() if isinstance(t, Path | str)}
    loaded: list[LoadedFile] = []
    listed, passed = {}, {}
    for name, (_, given) in targets.items():
        with faults.collect():
            if name not in paths:
                loaded += [(f, _load(f.source, f.place)) for f in named_files(name, given)]
                continue
            sharing = [n for n in paths if n != name and is_same_source(paths[n], paths[name])]
            found, passed[name] = list_files(paths[name], truth_paths, name, sharing)
            listed[name] = {p: model for p, model in found.items() if not is_same_source(p, models)}
    tables = _load_all(list(dict.fromkeys(path for found in listed.values() for path in found)))
    warnings: list[str] = []
    for name in (name for name in listed if paths[name].is_dir()):
        passed[name] |= sift(listed[name], tables, truths.get(name), truth_paths, options)
        listed[name] = {
            path: model for path, model in listed[name].items() if path not in passed[name]
        }
        said = list(_passed_over(paths[name], passed[name]))
        warnings += [warning for warning in said if warning not in warnings]
        if targets[name][0] is None:
            _check_one_site(listed[name])
        if not listed[name]:
            fix = "Put one table or NumPy file per model in it, or a folder per model."
            faults.add("\n  ".join([f"{paths[name]} holds no prediction files", *said, fix]))
    with faults.collect():
        declared = None if models is None else load_table(models, "the table of models")
        paired = pair_files(listed) if declared is None else declared_files(declared, listed)
        # Beside tables, an array may as well hold features.
        with_tables = {file.target for file in paired if not is_array_file(Path(file.source))}
        for file in paired:
            path = Path(file.source)
            optional = file.target in with_tables and is_array_file(path)
            is_found = file.is_found and path != paths[file.target]
            file = replace(file, optional=optional, is_found=is_found)
            loaded.append((_as_cell_of_a_study(file, path), tables[path]))
    ranked = {file.model for file, _ in loaded if not file.repeat}
    for model in sorted({file.model for file, _ in loaded} - ranked):
        faults.add(f"every file of '{model}' is declared a repeat\n  Leave one to be ranked.")
    loaded = [
        (replace(f, is_truth=is_same_source(f.source, targets[f.target][0])), t) for f, t in loaded
    ]
    return with_model_columns(loaded, options.model_column, faults), warnings


def _load(source: TableSource, name: str = "") -> Table | InputError:
    try:
        return load_table(source, name)
    except InputError as error:
        return error


def _load_all(paths: Sequence[Path]) -> dict[Path, Table | InputError]:
    tables = {}
    with progress("Reading predictions", len(paths)) as advance:
        for path, table in zip(paths, parallel_map(_load, paths), strict=True):
            tables[path] = table
            advance(1)
    return tables


def _passed_over(folder: Path, reasons: Mapping[Path, str]) -> Iterator[str]:
    by_reason = defaultdict(list)
    for path, reason in sorted(reasons.items()):
        by_reason[reason].append(path.relative_to(folder).as_posix())
    for reason, files in by_reason.items():
        yield f"{folder}: passed over {names.quoted(files, 10)} ({reason})"


def _check_one_site(paths: Iterable[Path]) -> None:
    """A study's predictions/ has a file per target beside each index."""
    for folder, count in Counter(path.parent for path in paths).items():
        if count > 1 and (folder / _STUDY_INDEX).is_file() and next(folder.glob("*.parquet"), None):
            raise InputError(
                f"{folder} holds predictions for {count} targets\n"
                f"  List the items of one with {option('--items')}."
            )


def _as_cell_of_a_study(file: PredictionFile, path: Path) -> PredictionFile:
    """In a study's predictions/, a model has a folder for each fold and seed."""
    cell = _STUDY_CELL.fullmatch(path.parent.name)
    if cell and file.is_found and path.with_name(_STUDY_INDEX).is_file():
        return replace(file, fold=cell["fold"], seed=cell["seed"], repeat=_is_repeat(path.parent))
    return file


def _is_repeat(cell: Path) -> bool:
    """Only the study's plan says which seeds it doesn't rank."""
    if not (plan := cell.resolve().parent.parent.parent / "plan" / "cells.json").is_file():
        return False
    try:
        repeats = [(c["model"], c["name"]) for c in read_json(plan)["cells"] if c["repeat"]]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{plan} is damaged\n  Run the study again.") from None
    return (cell.parent.name, cell.name) in repeats


def with_model_columns(
    loaded: list[LoadedFile], given: Sequence[str], faults: Faults
) -> list[LoadedFile]:
    """Each table that has some of the `given` columns or patterns, once for each of them."""
    split: list[LoadedFile] = []
    for file, table in loaded:
        own = {name: _columns_of(table, name) for name in given} if isinstance(table, Table) else {}
        if isinstance(table, InputError) or not any(own.values()):
            split.append((file, table))
            continue
        for name in filter(own.get, own):
            others = {column for columns in own.values() for column in columns} - {*own[name]}
            model = replace(file, model=_model_name(name, given), column=name)
            split.append((model, table.without(others)))
    headers = [
        column for _, table in loaded if isinstance(table, Table) for column in table.columns
    ]
    for name in sorted(set(given) - {file.column for file, _ in split}) if headers else ():
        advice = suggest(name, dict.fromkeys(headers))
        faults.add(f"{option('--model-column')}: no prediction file has '{name}'\n  {advice}")
    return split


def _columns_of(table: Table, name: str) -> list[str]:
    column = table.find(name)
    return [column] if column else [c for c in table.columns if "*" in name and affixed(c, name)]


def _model_name(column: str, columns: Sequence[str]) -> str:
    """`resnet` for `p_resnet`, `resnet_prob` or `resnet_*`, if all `columns` are named so."""
    column, *columns = (
        name.replace("*", "").strip(" _.:-[]()") or name for name in (column, *columns)
    )
    for pattern, name in splits(column):
        is_shared = all(affixed(other, pattern) for other in columns)
        if is_shared and names.is_prediction_name(pattern) and names.is_score_affix(pattern):
            return column if name.isdecimal() else name
    return column


def named_files(target: str, given: GivenPredictions) -> list[PredictionFile]:
    if isinstance(given, pd.DataFrame) and load_table(given, target).find(*names.MODEL_COLUMNS):
        return [PredictionFile(target, given, "model")]
    if not isinstance(given, Mapping) or not given:
        raise InputError(
            f"the predictions for {target} name no model\n  Give them as {{'model': data_frame}}."
        )
    files = []
    for key, source in given.items():
        if isinstance(key, tuple) and len(key) != 3:
            raise InputError(f"{key} names no model\n  Give a name, or (name, fold, seed).")
        model, fold, seed = key if isinstance(key, tuple) else (key, None, None)
        fold, seed = ("" if value is None else str(value) for value in (fold, seed))
        files.append(PredictionFile(target, source, str(model), fold, seed))
    return files
