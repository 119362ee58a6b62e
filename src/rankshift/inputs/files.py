"""Finds the prediction files of each target, names their models, and loads them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from rankshift.columns.names import MODEL_COLUMNS
from rankshift.errors import Faults, InputError
from rankshift.options import GivenPredictions, TableSource
from rankshift.parallel import parallel_map
from rankshift.predictions.folders import list_files
from rankshift.predictions.pairing import PredictionFile, declared_files, pair_files
from rankshift.progress import progress
from rankshift.readers.tables import Table, is_array_file, read_table
from rankshift.readers.tables.data_frames import is_same_source, load_table

LoadedFile = tuple[PredictionFile, Table | InputError]


def find_files(
    targets: Mapping[str, tuple[TableSource | None, GivenPredictions]],
    models: TableSource | None,
    faults: Faults,
) -> tuple[list[LoadedFile], list[str]]:
    """Each model's prediction files, and warnings about the files that were passed over."""
    inputs = [*(truth for truth, _ in targets.values()), models]
    skip = [Path(source) for source in inputs if isinstance(source, Path | str)]
    paths = {n: Path(given) for n, (_, given) in targets.items() if isinstance(given, Path | str)}
    files, warnings, listed = [], [], {}
    for name, (truth, given) in targets.items():
        with faults.collect():
            if name not in paths:
                files += _named_files(name, given)
                continue
            sharing = [n for n in paths if n != name and is_same_source(paths[n], paths[name])]
            passed = skip
            if truth is not None and _is_also_a_model(truth, paths[name]):
                passed = [path for path in skip if not is_same_source(path, truth)]
            listed[name], passed_over = list_files(paths[name], passed, name, sharing)
            warnings += [warning for warning in passed_over if warning not in warnings]
    with faults.collect():
        if models is None:
            paired = pair_files(listed)
        else:
            paired = declared_files(load_table(models, "the table of models"), listed)
        # Beside tables, an array may as well hold features.
        tables = {file.target for file in paired if not is_array_file(Path(file.source))}
        files += [
            replace(file, optional=file.target in tables and is_array_file(Path(file.source)))
            for file in paired
        ]
    ranked = {file.model for file in files if not file.repeat}
    for model in sorted({file.model for file in files} - ranked):
        faults.add(f"every file of '{model}' is declared a repeat\n  Leave one to be ranked.")
    files = [replace(f, is_truth=is_same_source(f.source, targets[f.target][0])) for f in files]
    loaded = []
    with progress("Reading predictions", len(files)) as advance:
        for file, table in zip(files, parallel_map(_load, files), strict=True):
            loaded.append((file, table))
            advance(1)
    return loaded, warnings


def _load(file: PredictionFile) -> Table | InputError:
    try:
        return load_table(file.source, file.place)
    except InputError as error:
        return error


def _is_also_a_model(truth: TableSource, folder: Path) -> bool:
    """Where every model's file holds the truth too, one of them is given as the truth."""
    if isinstance(truth, Path | str) and folder.resolve() in Path(truth).resolve().parents:
        with suppress(InputError):
            return bool(
                re.search("pred|prob|logit", " ".join(read_table(Path(truth)).columns), re.I)
            )
    return False


def _named_files(target: str, given: GivenPredictions) -> list[PredictionFile]:
    if isinstance(given, pd.DataFrame) and load_table(given, target).find(*MODEL_COLUMNS):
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
