"""Reads prediction files as scores for their targets' items. Every command does it here."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from rankshift.columns.decision import NEARLY_THE_TRUTH, Decision
from rankshift.columns.layout import merge_faults
from rankshift.columns.options import ColumnOptions
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import Faults, InputError, comma_list, option, suggest
from rankshift.inputs.files import LoadedFile, find_files
from rankshift.parallel import parallel_map
from rankshift.predictions import reading
from rankshift.predictions.pairing import PredictionFile
from rankshift.readers.tables import Table

FileFault = tuple[PredictionFile, str]


@dataclass(frozen=True)
class ScoredFile:
    """A file, or one run of a long table."""

    file: PredictionFile
    rows: pd.Index  # of the table of items, in the order of the scores
    decision: Decision

    @property
    def layout(self) -> tuple[str, str]:
        """With the file's folder, as every target or model may have a file of one name."""
        return "/".join(Path(self.file.place).parts[-2:]), self.decision.layout


@dataclass(frozen=True)
class TargetReader:
    """What the files of one target must score."""

    wanted: reading.WantedItems
    vocabulary: Vocabulary
    folds: Mapping[str, pd.Index] = field(default_factory=dict)  # the rows that each holds out
    every_item: bool = True  # or only those that a file names

    def read(
        self, file: PredictionFile, table: Table, options: ColumnOptions, faulty: list[FileFault]
    ) -> Iterator[ScoredFile]:
        """Each run in the file. The faults of any other go to `faulty`."""
        by_position = options.by_position or file.is_truth
        options = replace(options, scores=file.kind or options.scores, by_position=by_position)
        if file.column is not None:
            options = replace(options, model_column=(), prediction_column=file.column)
        for run in reading.find_runs(table, self.wanted, options):
            named = replace(file, **run.names)  # type: ignore[arg-type]
            try:
                wanted = self.items_of(named)
                wanted = wanted if self.every_item else reading.items_named_by(run, wanted)
                decision = reading.read_run(run, wanted, self.vocabulary, options)
                if decision.truth_doubt is not None and file.is_found:
                    raise _may_be_a_truth(file, decision.truth_doubt)
                yield ScoredFile(named, wanted.items.index, decision)
            except InputError as error:
                faulty += [(named, fault) for fault in error.faults]

    def items_of(self, file: PredictionFile) -> reading.WantedItems:
        if not (self.folds and file.fold):
            return self.wanted
        if file.fold not in self.folds:
            raise InputError(
                f"{file.place} is declared as fold '{file.fold}', which {self.wanted.table.path} "
                f"lacks\n  {suggest(file.fold, self.folds)}"
            )
        return self.wanted.subset(self.folds[file.fold])


def _may_be_a_truth(file: PredictionFile, column: str) -> InputError:
    return InputError(
        f"{file.place}: '{column}' equals the truth in {NEARLY_THE_TRUTH:.0%} or more of the rows, "
        "and may be an older copy of it\n  If so, move the file away. If it is a model, list it "
        f"with {option('--models')}, or give {option('--prediction-column', column)}."
    )


def score_files(
    files: Sequence[LoadedFile],
    readers: Mapping[str, TargetReader],
    options: ColumnOptions,
    faults: Faults,
    skip_faulty: bool = False,
) -> tuple[list[ScoredFile], dict[str, str]]:
    """The runs of the models without a fault, and why each other model is left out."""

    def read(loaded: LoadedFile) -> tuple[list[ScoredFile], list[FileFault]]:
        file, table = loaded
        found: list[FileFault] = []
        try:
            if isinstance(table, InputError):
                raise table
            reader = readers.get(file.target)  # none, if its truth is at fault
            return list(reader.read(file, table, options, found) if reader else ()), found
        except InputError as error:
            return [], [*found, *((file, fault) for fault in error.faults)]

    results = list(parallel_map(read, files))
    scored = [run for runs, _ in results for run in runs]
    faulty = [fault for _, found in results for fault in found]
    if options.scores not in (None, "probabilities"):
        # Where only some runs need that said of them, the others stay what they are.
        again = [(replace(file, kind=file.kind or "probabilities"), table) for file, table in files]
        runs = [run for runs, _ in parallel_map(read, again) for run in runs]
        plain = {run.file.key: run for run in runs if run.decision.scores.is_in_range}
        if any(run.file.key not in plain and not run.decision.scores.labels_only for run in scored):
            scored = [plain.get(run.file.key, run) for run in scored]
            scored += {f.key: plain[f.key] for f, _ in faulty if f.key in plain}.values()
            faulty = [(file, fault) for file, fault in faulty if file.key not in plain]
    faulty += _repeated_models([read.file for read in scored])
    left_out: dict[str, str] = {}
    for file, fault in faulty:
        left_out[file.model] = " ".join([left_out.get(file.model, ""), *fault.split()]).strip()
    scored = [read for read in scored if read.file.model not in left_out]
    fatal = [(f, fault) for f, fault in faulty if not scored or not (f.optional or skip_faulty)]
    faults.add(*merge_faults((file.place, fault) for file, fault in fatal))
    if not faults.found:
        reading.check_prediction_column(options, [read.decision for read in scored])
    return scored, left_out


def read_runs(
    path: Path, reader: TargetReader, options: ColumnOptions
) -> tuple[dict[str, ScoredFile], list[str]]:
    """For commands that rank nothing: each run by a name of its own, and warnings."""
    faults = Faults()
    table = reader.wanted.table
    files, warnings = find_files({"": (table.path, path)}, {"": table}, None, options, faults)
    scored, left_out = score_files(files, {"": reader}, options, faults)
    faults.raise_any()
    warnings += [f"{model} is left out: {why}" for model, why in left_out.items()]
    decisions = [read.decision for read in scored]
    warnings += reading.unused_class_warnings(options, decisions, reader.vocabulary.true_classes)
    runs = {" ".join(filter(None, [r.file.model, r.file.seed, r.file.fold])): r for r in scored}
    return runs, warnings + merge_notes(scored)


def _repeated_models(files: Sequence[PredictionFile]) -> Iterator[FileFault]:
    seen: dict[tuple[str, ...], PredictionFile] = {}
    for file in files:
        earlier = seen.setdefault((file.target, file.model, file.fold, file.seed), file)
        if earlier is not file:
            yield (
                file,
                f"{earlier.place} and {file.place} are both the model '{file.model}'\n"
                f"  Remove one, or declare their folds or seeds with {option('--models')}.",
            )


def merge_notes(scored: Sequence[ScoredFile]) -> list[str]:
    """One warning for all of a target's files that share a note."""
    files = defaultdict(list)
    for read in scored:
        for note in read.decision.scores.notes:
            files[read.file.target, note].append(read.file)
    warnings = []
    for (target, note), alike in files.items():
        where = alike[0].place
        if len({file.place for file in alike}) > 1:
            models = comma_list(list(dict.fromkeys(file.model for file in alike)), 4)
            where = f"{len(alike)} files{target and f' of {target}'} ({models})"
        warnings.append(f"{where}: {note}")
    return warnings
