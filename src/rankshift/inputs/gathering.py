"""Evidence from outside truth and prediction files, all checked before any fault stops it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from rankshift.analysis.evidence import Evidence, Model, Predictions
from rankshift.columns.decision import Decision
from rankshift.columns.items import read_items
from rankshift.columns.layout import merge_layouts
from rankshift.columns.scans import examined, is_scan
from rankshift.columns.tags import TagReader
from rankshift.columns.vocabulary import Vocabulary
from rankshift.config.findings import MarkOptions
from rankshift.errors import Faults, InputError, option
from rankshift.inputs.clinicians import ReadersReader
from rankshift.inputs.files import LoadedFile, find_files
from rankshift.inputs.findings import (
    lacks_negatives,
    needs_findings,
    shared_findings,
    with_settled_marks,
)
from rankshift.inputs.likely_groups import LikelyGroups, likely_groups
from rankshift.inputs.prediction_files import ScoredFile, TargetReader, merge_notes, score_files
from rankshift.inputs.settings import InputSettings
from rankshift.inputs.tags import with_tag_columns
from rankshift.inputs.targets import assign_datasets, find_images, make_target
from rankshift.inputs.truth import (
    Truth,
    absent_columns,
    check_against_predictions,
    extra_name,
    read_truth,
)
from rankshift.options import GivenPredictions, TableSource
from rankshift.predictions.matching import missing_items
from rankshift.predictions.pairing import PredictionFile
from rankshift.predictions.reading import find_runs
from rankshift.readers.tables import Table
from rankshift.readers.tables.data_frames import load_table

SAMPLE_FILES = 3  # per target, to tell the truth's columns by


@dataclass(frozen=True)
class Gathered:
    evidence: Evidence
    files: list[PredictionFile]  # a long table once for each of its models, folds and seeds
    layouts: dict[str, str]  # what each column was taken for, under the files that are alike
    images: dict[str, dict[str, Path]]  # by target and item
    likely_groups: dict[str, LikelyGroups | None]  # by target, for those that name no group
    truths: Mapping[str, Truth] = field(default_factory=dict)  # also of items that a model lacks
    group_column: str = ""


def gather_evidence(
    sources: Mapping[str, tuple[TableSource | None, GivenPredictions]],
    settings: InputSettings,
) -> Gathered:
    """Reads each target's truth and predictions. Raises InputError with every fault in them.

    An unlabelled target without a table has the items of its predictions.
    """
    faults = Faults()
    given = {name: truth for name, (truth, _) in sources.items()}
    tables = {}
    for name, source in given.items():
        with faults.collect():
            if source is not None:
                what = "items" if settings.unlabelled else "truth"
                tables[name] = load_table(source, f"the {what} of {name}")
    files, warnings = find_files(sources, tables, settings.models, settings.columns, faults)
    if settings.unlabelled:
        files, settings = _with_scans(files, settings, are_listed=bool(tables))
    truths = _read_truths(given, tables, files, settings, faults)
    datasets, decided = assign_datasets(truths, settings.datasets)
    warnings += [*(warning for truth in truths.values() for warning in truth.warnings), *decided]
    every_class = [name for t in truths.values() for name in t.classes]
    every_class += [name for t in truths.values() for name in t.labels.one_hot_classes]
    whole = dict(truths)
    for name in truths if settings.only_predicted else ():
        own = [loaded for loaded in files if loaded[0].target == name]
        with faults.collect():
            truths[name] = _only_predicted(truths[name], own, settings, warnings)
    targets, readers, images = {}, {}, {}
    for name, truth in truths.items():
        vocabulary = Vocabulary(
            truth.classes,
            every_class,
            settings.space,
            datasets[name],
            settings.columns.class_order,
            has_truth=not settings.unlabelled,
            marks=settings.part(MarkOptions) if settings.has_findings else None,
        )
        with faults.collect():
            labels = truth.marked.first_rows if truth.marked else truth.items["label"]
            vocabulary.check_mapped(labels, truth.path)
        with faults.collect():
            targets[name] = target = make_target(name, truth, datasets[name], settings)
            folds = {fold: part.index for fold, part in target.parts.items() if fold}
            readers[name] = TargetReader(truth.wanted, vocabulary, folds)
            if name in settings.images:
                images[name], unmatched = find_images(target, settings.images[name])
                warnings += unmatched

    scored, left_out = score_files(files, readers, settings.columns, faults, settings.skip_faulty)
    for name, truth in truths.items():
        decisions = [read.decision for read in scored if read.file.target == name]
        if left_out and faults.found and not decisions:  # The wrong truth would explain them.
            faults.add(*truth.doubts)
        predicted = [label for decision in decisions for label in decision.scores.known_classes()]
        with faults.collect():
            warnings += check_against_predictions(truth, predicted, settings.space is not None)
        if truth.marked and decisions:
            warnings += lacks_negatives(truth.marked, decisions[0].scores.notes)
            with faults.collect():
                scored_by = [decision.scores.classes for decision in decisions]
                known = truth.marked, scored_by, readers[name].vocabulary, settings
                settled = replace(truth, items=with_settled_marks(truth.items, *known))
                targets[name] = make_target(name, settled, datasets[name], settings)
        if name in settings.readers and decisions:
            with faults.collect():
                calls, said = _read_readers(name, truth, readers[name], decisions, settings)
                targets[name], warnings = replace(targets[name], readers=calls), warnings + said
    if faults.found and not any("several findings" in fault for fault in faults.found):
        samples = _samples(files)
        faults.found[:0] = [
            fault for n, t in tables.items() for fault in needs_findings(t, samples[n], settings)
        ]
    faults.raise_any()
    pairs = {(read.file.model, read.file.target) for read in scored}
    if len(targets) > 1 and not left_out and len(pairs) == len({model for model, _ in pairs}):
        raise InputError(
            "no model has predictions for more than one target\n"
            f"  Name a model's files alike, or pair them with {option('--models')}."
        )
    if settings.columns.rest_class and not any(t.labels.one_hot_classes for t in truths.values()):
        warnings.append(f"{option('--rest-class')} has no effect, as no truth is one-hot")
    evidence = Evidence(
        targets=list(targets.values()),
        models=models_of([read.file for read in scored]),
        predictions=[cell for read in scored for cell in _cells(read, readers[read.file.target])],
        spaces=[settings.space] if settings.space else [],
        left_out=left_out,
        warnings=warnings + merge_notes(scored),
    )
    role = "items" if settings.unlabelled else "truth"
    layouts = [(f"{truth.path.name} ({role})", truth.layout) for truth in truths.values()]
    layouts += [read.layout for read in scored]
    likely = {
        name: likely_groups(truth.wanted.table, truth.items["item"])
        for name, truth in truths.items()
        if not truth.items["group"].any()
    }
    used = [read.file for read in scored]
    group_column = settings.group or ""
    return Gathered(evidence, used, merge_layouts(layouts), images, likely, whole, group_column)


def _with_scans(
    files: list[LoadedFile], settings: InputSettings, are_listed: bool
) -> tuple[list[LoadedFile], InputSettings]:
    """A scan's items are its examined frames, and its videos are the groups by default."""
    are_scans = bool(files) and all(isinstance(t, Table) and is_scan(t) for _, t in files)
    if are_scans and not (are_listed or settings.group or settings.group_pattern):
        settings = replace(settings, group="video")
    return [(file, examined(t) if isinstance(t, Table) else t) for file, t in files], settings


def _samples(files: Sequence[LoadedFile]) -> dict[str, list[Table]]:
    samples: dict[str, list[Table]] = defaultdict(list)
    for file, sample in files:
        if isinstance(sample, Table) and len(samples[file.target]) < SAMPLE_FILES:
            samples[file.target].append(sample)
    return samples


def _read_truths(
    sources: Mapping[str, TableSource | None],
    tables: dict[str, Table],
    files: Sequence[LoadedFile],
    settings: InputSettings,
    faults: Faults,
) -> dict[str, Truth]:
    samples, truths = _samples(files), {}
    for name in (name for name, source in sources.items() if source is None and samples[name]):
        tables[name] = max(samples[name], key=_count_items)  # so that a short file is at fault
    reader = TagReader()
    for name, folder in ((name, settings.images.get(name)) for name in list(tables)):
        asked = settings.named_columns, folder, reader, settings.item_column, settings.missing
        tables[name] = with_tag_columns(tables[name], *asked)
    if len(tables) == len(sources) and (absent := absent_columns(list(tables.values()), settings)):
        faults.add(*absent)
        return {}
    for name, table in tables.items():
        shared = sources[name] is None or any(f.is_truth and f.target == name for f, _ in files)
        with faults.collect():
            dataset = settings.datasets.get(name, name)
            truths[name] = read_truth(table, samples[name], settings, dataset, shared)
    return truths


def _read_readers(
    name: str,
    truth: Truth,
    reader: TargetReader,
    decisions: Sequence[Decision],
    settings: InputSettings,
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    predicted = [decision.scores.classes for decision in decisions]
    scored = shared_findings(truth.classes, predicted, reader.vocabulary, settings.finding)
    used = [
        *truth.labels.columns,
        *filter(None, map(truth.wanted.table.find, settings.named_columns)),
    ]
    used += truth.marked.columns.values() if truth.marked else ()
    known = reader.vocabulary, settings.columns, scored, used
    of_readers = ReadersReader(truth.wanted.items, truth.wanted.table, *known)
    return of_readers.read(settings.readers[name])


def _only_predicted(
    truth: Truth, files: Sequence[LoadedFile], settings: InputSettings, warnings: list[str]
) -> Truth:
    """Without the items that any model lacks, so that all are scored on the same."""
    folds = truth.items.get(extra_name(settings.fold or ""))
    lacking: dict[str, set[int]] = defaultdict(set)
    for file, table in files:
        with suppress(InputError):  # It is named when the file is read.
            runs = find_runs(table, truth.wanted, settings) if isinstance(table, Table) else []
            for run in (run for run in runs if run.item_column):
                fold, due = run.names.get("fold", file.fold), truth.wanted.items
                due = due[folds == fold] if fold and folds is not None else due
                if (
                    0
                    < len(rows := missing_items(due, run.table.text(run.item_column or "")))
                    < len(due)
                ):
                    lacking[run.names.get("model", file.model)].update(rows)
    if not (rows := pd.Index(sorted(set().union(*lacking.values())))).size:
        return truth
    most = max(lacking, key=lambda model: len(lacking[model]))
    counts = f"{len(rows):,} of {len(truth.items):,} items"
    if len(rows) == len(truth.items):
        raise InputError(
            f"{truth.path}: no item was scored by every model\n"
            f"  Give files of one test set, or declare their folds with {option('--models')}."
        )
    warnings.append(
        f"{truth.path}: {counts} are left out, as not every model scored them ({most} lacks "
        f"{len(lacking[most]):,})"
    )
    return truth.without_unpredicted(rows)


def _count_items(table: Table) -> int:
    with suppress(InputError):  # It is named when its turn comes.
        return int(read_items(table).nunique())
    return 0


def _cells(read: ScoredFile, reader: TargetReader) -> Iterator[Predictions]:
    file, whole = read.file, read.decision.scores
    for part in [file.fold] if file.fold in reader.folds else list(reader.folds) or [""]:
        scores = whole.take(read.rows.get_indexer(reader.folds[part])) if part else whole
        yield Predictions(
            model=file.model,
            target=file.target,
            part=part,
            classes=scores.classes,
            scores=scores.scores,
            fold=file.fold or part,
            seed=file.seed,
            repeat=file.repeat,
            labels_only=scores.labels_only,
            dataset=reader.vocabulary.dataset,
            logits=scores.logits,
            of_findings=reader.vocabulary.marks is not None,
        )


def models_of(files: Sequence[PredictionFile]) -> list[Model]:
    by_model: dict[str, list[PredictionFile]] = defaultdict(list)
    for file in files:
        by_model[file.model].append(file)
    return [
        Model(
            name,
            title=next((file.title for file in alike if file.title), None),
            parameters=next((file.parameters for file in alike if file.parameters), None),
        )
        for name, alike in by_model.items()
    ]
