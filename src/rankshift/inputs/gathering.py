"""Evidence from outside truth and prediction files, all checked before any fault stops it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from rankshift.analysis.description import listing
from rankshift.analysis.evidence import Evidence, Model, Predictions, Target
from rankshift.columns.decision import Decision
from rankshift.columns.layout import merge_faults, merge_layouts
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import Faults, InputError, option, suggest
from rankshift.inputs.images import find_images
from rankshift.inputs.settings import InputSettings
from rankshift.inputs.shared_patients import assign_datasets
from rankshift.inputs.targets import make_target
from rankshift.inputs.truth import Truth, absent_columns, check_against_predictions, read_truth
from rankshift.inputs.unlabelled import read_unlabelled
from rankshift.parallel import parallel_map
from rankshift.predictions.pairing import PredictionFile
from rankshift.predictions.reading import check_prediction_column, find_runs, read_run
from rankshift.progress import progress
from rankshift.readers.tables import Table
from rankshift.readers.tables.data_frames import TableSource, is_same_source, load_table

SAMPLE_FILES = 3  # per target, to tell the truth's columns by


@dataclass(frozen=True)
class Gathered:
    evidence: Evidence
    files: list[PredictionFile]  # a long table once for each of its models, folds and seeds
    layouts: dict[str, str]  # what each column was taken for, under the files that are alike
    images: dict[str, dict[str, Path]]  # by target and item


@dataclass(frozen=True)
class _ScoredFile:
    file: PredictionFile
    decision: Decision
    cells: list[Predictions]
    notes: list[str]


def gather_evidence(
    sources: Mapping[str, TableSource],
    files: Sequence[PredictionFile],
    settings: InputSettings,
    faults: Faults,
) -> Gathered:
    """Reads each target's truth from `sources`, and all `files`.

    Raises InputError with the `faults` so far and all that it finds itself.
    """
    samples = _load_samples(files)
    truths = _read_truths(sources, files, samples, settings, faults)
    datasets, warnings = assign_datasets(truths, settings.datasets)
    warnings[:0] = [warning for truth in truths.values() for warning in truth.warnings]
    every_class = [name for t in truths.values() for name in t.classes]
    every_class += [name for t in truths.values() for name in t.labels.one_hot_classes]
    targets, vocabularies = {}, {}
    for name, truth in truths.items():
        vocabularies[name] = Vocabulary(
            truth.classes,
            every_class,
            settings.space,
            datasets[name],
            settings.columns.class_order,
            has_truth=not settings.unlabelled,
        )
        with faults.collect():
            _check_labels(truth, vocabularies[name])
        with faults.collect():
            targets[name] = make_target(name, truth, datasets[name], settings)

    images = {}
    for name in (name for name in targets if name in settings.images):
        with faults.collect():
            images[name], unmatched = find_images(targets[name], settings.images[name])
            warnings += unmatched

    def read_file(index: int) -> tuple[list[_ScoredFile], list[tuple[PredictionFile, str]]]:
        file = files[index]
        found: list[tuple[PredictionFile, str]] = []
        try:
            table = samples.pop(index, None) or load_table(file.source, _name(file))
            if (name := file.target) not in targets:
                return [], found
            reader = _TargetReader(truths[name], targets[name], vocabularies[name], settings)
            holds_truth = is_same_source(file.source, sources[name])
            return list(reader.read(file, table, holds_truth, found)), found
        except InputError as error:
            return [], [*found, *((file, fault) for fault in error.faults)]

    scored: list[_ScoredFile] = []
    faulty: list[tuple[PredictionFile, str]] = []
    with progress("Reading predictions", len(files)) as advance:
        for runs, found in parallel_map(read_file, range(len(files))):
            scored += runs
            faulty += found
            advance(1)
    samples.clear()
    faulty += _repeated_models([read.file for read in scored])
    left_out: dict[str, str] = {}
    for file, fault in faulty:
        left_out[file.model] = " ".join([left_out.get(file.model, ""), *fault.split()]).strip()
    scored = [read for read in scored if read.file.model not in left_out]
    fatal = [
        (f, fault) for f, fault in faulty if not scored or not (f.optional or settings.skip_faulty)
    ]
    faults.add(*merge_faults((_name(file), fault) for file, fault in fatal))

    for name, truth in truths.items():
        decisions = [read.decision for read in scored if read.file.target == name]
        if fatal and not decisions:  # Reading the wrong truth would explain their faults.
            faults.add(*truth.doubts)
        predicted = [label for decision in decisions for label in decision.scores.known_classes()]
        with faults.collect():
            warnings += check_against_predictions(truth, predicted, settings.space is not None)
    faults.raise_any()
    check_prediction_column(settings.columns, [read.decision for read in scored])
    if settings.columns.rest_class and not any(
        truth.labels.one_hot_classes for truth in truths.values()
    ):
        warnings.append(f"{option('--rest-class')} has no effect, as no truth is one-hot")
    evidence = Evidence(
        targets=list(targets.values()),
        models=_models([read.file for read in scored]),
        predictions=[cell for read in scored for cell in read.cells],
        spaces=[settings.space] if settings.space else [],
        left_out=left_out,
        warnings=warnings + _merge_notes(scored),
    )
    role = "items" if settings.unlabelled else "truth"
    layouts = [(f"{truth.path.name} ({role})", truth.layout) for truth in truths.values()]
    # With the folder, as every target or model may have a file of one name.
    layouts += [("/".join(Path(_name(r.file)).parts[-2:]), r.decision.layout) for r in scored]
    return Gathered(evidence, [read.file for read in scored], merge_layouts(layouts), images)


def _name(file: PredictionFile) -> str:
    if isinstance(file.source, Path | str):
        return str(file.source)
    return f"the predictions of {file.model} for {file.target}"


def _load_samples(files: Sequence[PredictionFile]) -> dict[int, Table]:
    """The first few readable files of each target, by their index."""

    def load(index: int) -> Table | None:
        with suppress(InputError):  # It is named when its turn comes.
            return load_table(files[index].source, _name(files[index]))
        return None

    by_target = defaultdict(list)
    for index, file in enumerate(files):
        by_target[file.target].append(index)
    first = [index for indices in by_target.values() for index in indices[:SAMPLE_FILES]]
    loaded = dict(zip(first, parallel_map(load, first), strict=True))
    samples: dict[int, Table] = {}
    for indices in by_target.values():
        tables = ((index, loaded[index] if index in loaded else load(index)) for index in indices)
        samples.update(islice(((i, t) for i, t in tables if t is not None), SAMPLE_FILES))
    return samples


def _read_truths(
    sources: Mapping[str, TableSource],
    files: Sequence[PredictionFile],
    samples: Mapping[int, Table],
    settings: InputSettings,
    faults: Faults,
) -> dict[str, Truth]:
    tables, truths = {}, {}
    for name, source in sources.items():
        with faults.collect():
            tables[name] = load_table(source, f"the truth of {name}")
    if len(tables) == len(sources) and (absent := absent_columns(list(tables.values()), settings)):
        faults.add(*absent)
        return {}
    for name, table in tables.items():
        alike = [sample for index, sample in samples.items() if files[index].target == name]
        shared = any(f.target == name and is_same_source(f.source, sources[name]) for f in files)
        with faults.collect():
            read = read_unlabelled if settings.unlabelled else read_truth
            truths[name] = read(table, alike, settings, settings.datasets.get(name, name), shared)
    return truths


def _check_labels(truth: Truth, vocabulary: Vocabulary) -> None:
    labels = truth.items["label"]
    if faults := [
        f"{truth.path}, row {labels.index[labels == label][0]}: unknown class '{label}'\n"
        f"  {vocabulary.advice(label)}{vocabulary.missing_hint([label])}"
        for label in truth.classes
        if vocabulary.is_unmapped(label)
    ]:
        raise InputError(*faults[:20])


@dataclass(frozen=True)
class _TargetReader:
    truth: Truth
    target: Target
    vocabulary: Vocabulary
    settings: InputSettings

    def read(
        self,
        file: PredictionFile,
        table: Table,
        holds_truth: bool,
        faulty: list[tuple[PredictionFile, str]],
    ) -> Iterator[_ScoredFile]:
        """Each run in the file. The faults of any other go to `faulty`."""
        options = self.settings.columns
        options = replace(
            options,
            scores=file.kind or options.scores,
            by_position=options.by_position or holds_truth,
        )
        warnings = [text.removeprefix(str(table.path)).lstrip(":, ") for text in table.warnings]
        for run in find_runs(table, self.truth.wanted, options):
            named = replace(file, **run.names)  # type: ignore[arg-type]
            try:
                parts = self._parts(named)
                rows = np.concatenate([self.target.parts[part].index for part in parts])
                decision = read_run(run, self.truth.wanted.subset(rows), self.vocabulary, options)
            except InputError as error:
                faulty += [(named, fault) for fault in error.faults]
                continue
            cells = list(self._cells(named, parts, decision))
            yield _ScoredFile(named, decision, cells, [*warnings, *decision.scores.notes])

    def _parts(self, file: PredictionFile) -> list[str]:
        if not file.fold or "" in self.target.parts:
            return list(self.target.parts)
        if file.fold not in self.target.parts:
            raise InputError(
                f"{_name(file)} is declared as fold '{file.fold}', which {self.truth.path} lacks\n"
                f"  {suggest(file.fold, self.target.parts)}"
            )
        return [file.fold]

    def _cells(
        self, file: PredictionFile, parts: Sequence[str], decision: Decision
    ) -> Iterator[Predictions]:
        ends = np.cumsum([len(self.target.parts[part]) for part in parts])
        for part, rows in zip(parts, np.split(np.arange(ends[-1]), ends[:-1]), strict=True):
            scores = decision.scores.take(rows) if len(parts) > 1 else decision.scores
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
                dataset=self.vocabulary.dataset,
                logits=scores.logits,
            )


def _repeated_models(files: Sequence[PredictionFile]) -> Iterator[tuple[PredictionFile, str]]:
    seen: dict[tuple[str, ...], PredictionFile] = {}
    for file in files:
        earlier = seen.setdefault((file.target, file.model, file.fold, file.seed), file)
        if earlier is not file:
            yield (
                file,
                f"{_name(earlier)} and {_name(file)} are both the model '{file.model}'\n"
                f"  Remove one, or declare their folds or seeds with {option('--models')}.",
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


def _merge_notes(scored: Sequence[_ScoredFile]) -> list[str]:
    """One warning for all of a target's files that share a note."""
    files = defaultdict(list)
    for read in scored:
        for note in read.notes:
            files[read.file.target, note].append(read.file)
    warnings = []
    for (target, note), alike in files.items():
        where = _name(alike[0])
        if len(set(map(_name, alike))) > 1:
            models = listing(list(dict.fromkeys(file.model for file in alike)), 4)
            where = f"{len(alike)} files of {target} ({models})"
        warnings.append(f"{where}: {note}")
    return warnings
