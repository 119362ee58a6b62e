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
from rankshift.errors import Faults, InputError, suggest
from rankshift.predictions.matching import match_items
from rankshift.predictions.pairing import Entry
from rankshift.predictions.scores import read_submission
from rankshift.predictions.vocabulary import Vocabulary
from rankshift.progress import progress
from rankshift.readers.tables.data_frames import TableSource, load_table
from rankshift.readers.tables.names import column_key

Draws = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Reading:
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
    draws: Mapping[str, Draws | Path | str] = field(default_factory=dict)
    skip_faulty: bool = False


def gather(
    sources: Mapping[str, TableSource], entries: Sequence[Entry], reading: Reading, faults: Faults
) -> Evidence:
    """Raises `faults` together with all that it finds itself."""
    truths = _read_truths(sources, reading, faults)
    datasets, warnings = assign_datasets(truths, reading.datasets)
    warnings[:0] = [warning for truth in truths.values() for warning in truth.warnings]
    every_class = [label for truth in truths.values() for label in truth.classes]
    every_class += [label for truth in truths.values() for label in truth.declared]
    targets, vocabularies = {}, {}
    for name, truth in truths.items():
        vocabularies[name] = Vocabulary(truth.classes, every_class, reading.space, datasets[name])
        with faults.collect():
            _check_labels(truth, vocabularies[name])
        with faults.collect():
            targets[name] = _target(name, truth, datasets[name], reading)

    faulty: dict[str, list[str]] = defaultdict(list)
    cells: list[Predictions] = []
    notes: list[tuple[Entry, str]] = []
    seen: dict[tuple[str, ...], Entry] = {}
    with progress("Reading predictions", len(entries)) as advance:
        for entry in entries:
            try:
                earlier = seen.setdefault(
                    (entry.target, entry.model, entry.fold, entry.seed), entry
                )
                if earlier is not entry:
                    raise InputError(
                        f"{_name(earlier)} and {_name(entry)} are both the model '{entry.model}'\n"
                        "  Remove one, or declare their models, folds or seeds with --models."
                    )
                if (name := entry.target) in targets:
                    found, own = _read(
                        entry, truths[name], targets[name], vocabularies[name], reading
                    )
                    cells += found
                    notes += [(entry, note) for note in own]
                else:  # Without its truth, a file can still be checked for being a table.
                    load_table(entry.source, _name(entry)).items()
            except InputError as error:
                faulty[entry.model] += error.faults
            advance(1)
    models = _models(entries, faulty)
    if not reading.skip_faulty or not models:
        faults.add(*(fault for own in faulty.values() for fault in own))
    faults.raise_any()
    return Evidence(
        targets=list(targets.values()),
        models=models,
        predictions=[cell for cell in cells if cell.model not in faulty],
        spaces=[reading.space] if reading.space else [],
        left_out={model: " ".join(" ".join(own).split()) for model, own in faulty.items()},
        warnings=warnings + _merge([pair for pair in notes if pair[0].model not in faulty]),
    )


def _read_truths(
    sources: Mapping[str, TableSource], reading: Reading, faults: Faults
) -> dict[str, Truth]:
    extra = [*reading.subgroups, *filter(None, [reading.fold])]
    truths = {}
    for name, source in sources.items():
        with faults.collect():
            table = load_table(source, f"the truth of {name}")
            truths[name] = read_truth(table, reading.group, reading.group_pattern, extra)
    columns = dict.fromkeys(column for truth in truths.values() for column in truth.columns)
    for wanted in filter(None, [reading.group, *extra]):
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


def _target(name: str, truth: Truth, dataset: str, reading: Reading) -> Target:
    items = truth.items.assign(dataset=dataset)
    parts = {"": items}
    if reading.fold and (column := extra_name(reading.fold)) in items:
        if len(empty := items.index[items[column] == ""]):
            raise InputError(
                f"{truth.path}, row {empty[0]}: column '{reading.fold}' is empty\n"
                "  Give every item its fold."
            )
        parts = {str(fold): part for fold, part in items.groupby(column)}
    draws = reading.draws.get(name)
    if draws is not None and (truth.unlabelled or len(parts) > 1):
        raise InputError(
            f"{truth.path} has folds or rows without a label, so given draws don't fit it\n"
            "  Leave out --draws, to have them drawn."
        )
    return Target(
        name,
        parts,
        final=name in reading.final,
        held_out_of="source" if name == reading.held_out else None,
        excluded={"no label": truth.unlabelled} if truth.unlabelled else {},
        draws=None if draws is None else _read_draws(draws, truth),
    )


def _read_draws(source: Draws | Path | str, truth: Truth) -> Draws:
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


def _name(entry: Entry) -> str:
    if not isinstance(entry.source, Path | str):
        return f"the predictions of {entry.model} for {entry.target}"
    return str(entry.source)


def _read(
    entry: Entry, truth: Truth, target: Target, vocabulary: Vocabulary, reading: Reading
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
        submission = read_submission(table, vocabulary, entry.kind or reading.kind, truth.columns)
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
            scores=scores[own],
            fold=entry.fold or part,
            seed=entry.seed,
            repeat=entry.repeat,
            labels_only=submission.labels_only,
            dataset=vocabulary.dataset,
        )
        for part, own in zip(parts, np.split(rows, ends[:-1]), strict=True)
    ]
    read = [warning.removeprefix(str(table.path)).lstrip(":, ") for warning in table.warnings]
    return cells, [*read, *submission.notes, *notes]


def _models(entries: Sequence[Entry], faulty: Mapping[str, object]) -> list[Model]:
    own: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.model not in faulty:
            own[entry.model].append(entry)
    return [
        Model(
            name,
            title=next((entry.title for entry in found if entry.title), None),
            parameters=next((entry.parameters for entry in found if entry.parameters), None),
        )
        for name, found in own.items()
    ]


def _merge(notes: Sequence[tuple[Entry, str]]) -> list[str]:
    """One warning for all of a target's files that share a note."""
    entries = defaultdict(list)
    for entry, note in notes:
        entries[entry.target, note].append(entry)
    return [
        f"{_name(own[0])}: {note}"
        if len(own) == 1
        else f"{len(own)} files of {target} ({listing([e.model for e in own], 4)}): {note}"
        for (target, note), own in entries.items()
    ]
