"""Prediction files for the commands that rank nothing: `raters` and `coverage`."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rankshift.columns.layout import merge_faults, name_files
from rankshift.columns.options import ColumnOptions
from rankshift.columns.scores import ClassScores
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import InputError
from rankshift.predictions.folders import list_files
from rankshift.predictions.pairing import pair_files
from rankshift.predictions.reading import (
    WantedItems,
    check_prediction_column,
    find_runs,
    items_named_by,
    read_run,
    unused_class_warnings,
)
from rankshift.readers.tables import is_array_file, read_table


@dataclass(frozen=True)
class ModelFile:
    path: Path
    rows: pd.Index  # of the table of items, in the order of the scores
    scores: ClassScores
    layout: str  # what each column was taken for


def read_model_files(
    path: Path,
    wanted: WantedItems,
    vocabulary: Vocabulary,
    options: ColumnOptions,
    *,
    every_item: bool,
) -> tuple[dict[str, ModelFile], list[str]]:
    """Each model's scores for the wanted items, or for those that it names, and warnings."""
    listed, warnings = list_files(path, skip=[wanted.table.path])
    models, decisions, faults = {}, [], []
    notes: dict[str, dict[str, None]] = defaultdict(dict)
    for file in pair_files({"": listed}):
        source = Path(file.source)
        try:
            table = read_table(source)
            for run in find_runs(table, wanted, options):
                named = wanted if every_item else items_named_by(run, wanted)
                decisions.append(decision := read_run(run, named, vocabulary, options))
                name = " ".join(({"model": file.model} | run.names).values())
                if name in models:
                    raise InputError(f"{source} is a second file of '{name}'\n  Remove one.")
                models[name] = ModelFile(
                    source, named.items.index, decision.scores, decision.layout
                )
                for note in decision.scores.notes:
                    notes[note][source.name] = None
            warnings += table.warnings
        except InputError as error:
            # Beside tables, an array may as well hold features.
            if is_array_file(source) and not all(map(is_array_file, listed)):
                warnings.append(f"passed over: {error}")
            else:
                faults += [(str(source), fault) for fault in error.faults]
    if faults:
        raise InputError(*merge_faults(faults))
    check_prediction_column(options, decisions)
    warnings += unused_class_warnings(options, decisions, vocabulary.true_classes)
    return models, warnings + [f"{name_files(list(f))}: {note}" for note, f in notes.items()]
