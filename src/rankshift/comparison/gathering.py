"""Evidence from outside truth and prediction files, all checked before any fault stops it."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from rankshift.analysis.description import listing
from rankshift.analysis.evidence import Evidence, Model, Predictions, Target
from rankshift.comparison.shared_patients import assign_datasets
from rankshift.comparison.truth import Truth, extra_name, read_truth
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import Faults, InputError, option, suggest
from rankshift.predictions.matching import match_items
from rankshift.predictions.pairing import PredictionFile
from rankshift.predictions.scores import read_submission
from rankshift.predictions.vocabulary import Vocabulary
from rankshift.progress import progress
from rankshift.readers.tables.data_frames import TableSource, load_table
from rankshift.readers.tables.names import column_key

GivenDraws = Sequence[Sequence[int]]


@dataclass(frozen=True)
class InputSettings:
    """How to read the files; `compare` documents each setting."""

    space: LabelSpace | None = None
    group: str | None = None
    group_pattern: str | None = None
    fold: str | None = None
    subgroups: Sequence[str] = ()
    kind: str | None = None
    final: Sequence[str] = ()
    held_out: str | None = None
    datasets: Mapping[str, str] = field(default_factory=dict)
    draws: Mapping[str, GivenDraws | Path | str] = field(default_factory=dict)
    skip_faulty: bool = False


def gather_evidence(
    sources: Mapping[str, TableSource],
    entries: Sequence[PredictionFile],
    settings: InputSettings,
    faults: Faults,
) -> Evidence:
    """Raises `faults` together with all that it finds itself."""
    truths = _read_truths(sources, settings, faults)
    datasets, warnings = assign_datasets(truths, settings.datasets)
    warnings[:0] = [warning for truth in truths.values() for warning in truth.warnings]
    every_class = [label for truth in truths.values() for label in truth.classes]
    every_class += [label for truth in truths.values() for label in truth.declared]
    targets, vocabularies = {}, {}
    for name, truth in truths.items():
        vocabularies[name] = Vocabulary(truth.classes, every_class, settings.space, datasets[name])
        with faults.collect():
            _check_labels(truth, vocabularies[name])
        with faults.collect():
            targets[name] = _target(name, truth, datasets[name], settings)

    faulty: dict[str, list[str]] = defaultdict(list)
    cells: list[Predictions] = []
    notes: list[tuple[PredictionFile, str]] = []
    seen: dict[tuple[str, ...], PredictionFile] = {}
    with progress("Reading predictions", len(entries)) as advance:
        for entry in entries:
            try:
                earlier = seen.setdefault(
                    (entry.target, entry.model, entry.fold, entry.seed), entry
                )
                if earlier is not entry:
                    raise InputError(
                        f"{_name(earlier)} and {_name(entry)} are both the model '{entry.model}'\n"
                        f"  Remove one, or declare their folds or seeds with {option('--models')}."
                    )
                if (name := entry.target) in targets:
                    file_cells, file_notes = _read(
                        entry, truths[name], targets[name], vocabularies[name], settings
                    )
                    cells += file_cells
                    notes += [(entry, note) for note in file_notes]
                else:  # Without its truth, a file can still be checked for being a table.
                    load_table(entry.source, _name(entry)).items()
            except InputError as error:
                faulty[entry.model] += error.faults
            advance(1)
    models = _models(entries, faulty)
    if not settings.skip_faulty or not models:
        faults.add(*(fault for messages in faulty.values() for fault in messages))
    faults.raise_any()
    return Evidence(
        targets=list(targets.values()),
        models=models,
        predictions=[cell for cell in cells if cell.model not in faulty],
        spaces=[settings.space] if settings.space else [],
        left_out={
            model: " ".join(" ".join(messages).split()) for model, messages in faulty.items()
        },
        warnings=warnings + _merge([pair for pair in notes if pair[0].model not in faulty]),
    )


def _read_truths(
    sources: Mapping[str, TableSource], settings: InputSettings, faults: Faults
) -> dict[str, Truth]:
    extra = [*settings.subgroups, *filter(None, [settings.fold])]
    truths = {}
    for name, source in sources.items():
        with faults.collect():
            table = load_table(source, f"the truth of {name}")
            truths[name] = read_truth(table, settings.group, settings.group_pattern, extra)
    columns = dict.fromkeys(column for truth in truths.values() for column in truth.columns)
    for wanted in filter(None, [settings.group, *extra]):
        if len(truths) == len(sources) and column_key(wanted) not in map(column_key, columns):
            paths = listing(dict.fromkeys(str(truth.path) for truth in truths.values()))
            faults.add(f"{paths}: there is no column '{wanted}'\n  {suggest(wanted, columns)}")
    return truths


def _check_labels(truth: Truth, vocabulary: Vocabulary) -> None:
    labels = truth.items["label"]
    if faults := [
        f"{truth.path}, row {labels.index[labels == label][0]}: unknown class '{label}'\n"
        f"  {vocabulary.advice(label)}"
        for label in truth.classes
        if vocabulary.is_unmapped(label)
    ]:
        raise InputError(*faults[:20])


def _target(name: str, truth: Truth, dataset: str, settings: InputSettings) -> Target:
    items = truth.items.assign(dataset=dataset)
    parts = {"": items}
    if settings.fold and (column := extra_name(settings.fold)) in items:
        if len(empty := items.index[items[column] == ""]):
            raise InputError(
                f"{truth.path}, row {empty[0]}: column '{settings.fold}' is empty\n"
                "  Give every item its fold."
            )
        parts = {str(fold): part for fold, part in items.groupby(column)}
    draws = settings.draws.get(name)
    if draws is not None and (truth.unlabelled or len(parts) > 1):
        raise InputError(
            f"{truth.path} has folds or rows without a label, so given draws don't fit it\n"
            f"  Leave out {option('--draws')}, to have them drawn."
        )
    return Target(
        name,
        parts,
        final=name in settings.final,
        held_out_of="source" if name == settings.held_out else None,
        excluded={"no label": truth.unlabelled} if truth.unlabelled else {},
        draws=None if draws is None else _read_draws(draws, truth),
    )


def _read_draws(source: GivenDraws | Path | str, truth: Truth) -> GivenDraws:
    where = source if isinstance(source, Path | str) else "draws"
    fault = InputError(
        f"{where} is no list of two or more draws from the {len(truth.items):,} rows of "
        f"{truth.path}\n  Give JSON such as [[0, 2], [1, 2]], counting rows from 0."
    )
    try:
        listed = json.loads(Path(source).read_bytes()) if isinstance(source, Path | str) else source
        draws = [np.asarray(draw) for draw in listed]
    except OSError as error:
        raise InputError(f"{where} can't be read: {error.strerror}\n  Check the path.") from None
    except (ValueError, TypeError, RecursionError):
        raise fault from None
    if len(draws) < 2 or not all(
        draw.ndim == 1
        and draw.dtype.kind in "iu"
        and 0 <= draw.min() <= draw.max() < len(truth.items)
        for draw in draws
    ):
        raise fault
    return [draw.tolist() for draw in draws]


def _name(entry: PredictionFile) -> str:
    if not isinstance(entry.source, Path | str):
        return f"the predictions of {entry.model} for {entry.target}"
    return str(entry.source)


def _read(
    entry: PredictionFile,
    truth: Truth,
    target: Target,
    vocabulary: Vocabulary,
    settings: InputSettings,
) -> tuple[list[Predictions], list[str]]:
    table = load_table(entry.source, _name(entry))
    items, parts = table.items(), target.parts
    if entry.fold and "" not in parts:
        if entry.fold not in parts:
            raise InputError(
                f"{table.path} is declared as fold '{entry.fold}', which {truth.path} lacks\n"
                f"  {suggest(entry.fold, parts)}"
            )
        parts = {entry.fold: parts[entry.fold]}
    wanted = pd.concat([part["item"] for part in parts.values()])
    faults = Faults()
    scores = np.zeros((len(table), 1))  # lets the items be checked though the scores are faulty
    with faults.collect():
        submission = read_submission(table, vocabulary, entry.kind or settings.kind, truth.columns)
        scores = submission.scores
    with faults.collect():
        rows, notes = match_items(wanted, truth.path, items, table.path, scores)
    faults.raise_any()
    ends = np.cumsum([len(part) for part in parts.values()])
    cells = [
        Predictions(
            model=entry.model,
            target=entry.target,
            part=part,
            classes=submission.classes,
            scores=scores[part_rows],
            fold=entry.fold or part,
            seed=entry.seed,
            repeat=entry.repeat,
            labels_only=submission.labels_only,
            dataset=vocabulary.dataset,
        )
        for part, part_rows in zip(parts, np.split(rows, ends[:-1]), strict=True)
    ]
    read = [warning.removeprefix(str(table.path)).lstrip(":, ") for warning in table.warnings]
    return cells, [*read, *submission.notes, *notes]


def _models(entries: Sequence[PredictionFile], faulty: Mapping[str, object]) -> list[Model]:
    by_model: dict[str, list[PredictionFile]] = defaultdict(list)
    for entry in entries:
        if entry.model not in faulty:
            by_model[entry.model].append(entry)
    return [
        Model(
            name,
            title=next((entry.title for entry in files if entry.title), None),
            parameters=next((entry.parameters for entry in files if entry.parameters), None),
        )
        for name, files in by_model.items()
    ]


def _merge(notes: Sequence[tuple[PredictionFile, str]]) -> list[str]:
    """One warning for all of a target's files that share a note."""
    entries = defaultdict(list)
    for entry, note in notes:
        entries[entry.target, note].append(entry)
    return [
        f"{_name(alike[0])}: {note}"
        if len(alike) == 1
        else f"{len(alike)} files of {target} ({listing([e.model for e in alike], 4)}): {note}"
        for (target, note), alike in entries.items()
    ]
