"""Evidence from outside truth and prediction files, all checked before any fault stops it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rankshift.analysis.evidence import Evidence, Model, Predictions
from rankshift.columns.items import read_items
from rankshift.columns.layout import merge_layouts
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import Faults, InputError, option
from rankshift.inputs.files import GivenPredictions, LoadedFile, find_files
from rankshift.inputs.prediction_files import ScoredFile, TargetReader, merge_notes, score_files
from rankshift.inputs.settings import InputSettings
from rankshift.inputs.targets import assign_datasets, find_images, make_target
from rankshift.inputs.truth import Truth, absent_columns, check_against_predictions, read_truth
from rankshift.options import TableSource
from rankshift.predictions.pairing import PredictionFile
from rankshift.readers.tables import Table
from rankshift.readers.tables.data_frames import load_table

SAMPLE_FILES = 3  # per target, to tell the truth's columns by


@dataclass(frozen=True)
class Gathered:
    evidence: Evidence
    files: list[PredictionFile]  # a long table once for each of its models, folds and seeds
    layouts: dict[str, str]  # what each column was taken for, under the files that are alike
    images: dict[str, dict[str, Path]]  # by target and item


def gather_evidence(
    sources: Mapping[str, tuple[TableSource | None, GivenPredictions]],
    settings: InputSettings,
) -> Gathered:
    """Reads each target's truth and predictions. Raises InputError with every fault in them.

    An unlabelled target without a table has the items of its predictions.
    """
    faults = Faults()
    files, warnings = find_files(sources, settings.models, faults)
    truths = _read_truths({n: truth for n, (truth, _) in sources.items()}, files, settings, faults)
    datasets, decided = assign_datasets(truths, settings.datasets)
    warnings += [*(warning for truth in truths.values() for warning in truth.warnings), *decided]
    every_class = [name for t in truths.values() for name in t.classes]
    every_class += [name for t in truths.values() for name in t.labels.one_hot_classes]
    targets, readers, images = {}, {}, {}
    for name, truth in truths.items():
        vocabulary = Vocabulary(
            truth.classes,
            every_class,
            settings.space,
            datasets[name],
            settings.columns.class_order,
            has_truth=not settings.unlabelled,
        )
        with faults.collect():
            vocabulary.check_mapped(truth.items["label"], truth.path)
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
        models=_models([read.file for read in scored]),
        predictions=[cell for read in scored for cell in _cells(read, readers[read.file.target])],
        spaces=[settings.space] if settings.space else [],
        left_out=left_out,
        warnings=warnings + merge_notes(scored),
    )
    role = "items" if settings.unlabelled else "truth"
    layouts = [(f"{truth.path.name} ({role})", truth.layout) for truth in truths.values()]
    layouts += [read.layout for read in scored]
    return Gathered(evidence, [read.file for read in scored], merge_layouts(layouts), images)


def _read_truths(
    sources: Mapping[str, TableSource | None],
    files: Sequence[LoadedFile],
    settings: InputSettings,
    faults: Faults,
) -> dict[str, Truth]:
    samples: dict[str, list[Table]] = defaultdict(list)
    for file, sample in files:
        if isinstance(sample, Table) and len(samples[file.target]) < SAMPLE_FILES:
            samples[file.target].append(sample)
    tables, truths = {}, {}
    for name, source in sources.items():
        with faults.collect():
            if source is not None:
                tables[name] = load_table(source, f"the truth of {name}")
            elif samples[name]:  # the fullest, so that a short file is the one at fault
                tables[name] = max(samples[name], key=_count_items)
    if len(tables) == len(sources) and (absent := absent_columns(list(tables.values()), settings)):
        faults.add(*absent)
        return {}
    for name, table in tables.items():
        shared = sources[name] is None or any(f.is_truth and f.target == name for f, _ in files)
        with faults.collect():
            dataset = settings.datasets.get(name, name)
            truths[name] = read_truth(table, samples[name], settings, dataset, shared)
    return truths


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
        )


def _models(files: Sequence[PredictionFile]) -> list[Model]:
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
