"""`predictions`: a file per target, from a vendor or another framework, read as `compare` does."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.columns.decision import Decision
from rankshift.columns.marks import NO_FINDING, findings_of, marks_of
from rankshift.columns.options import ColumnOptions
from rankshift.columns.tags import PSEUDONYM
from rankshift.columns.vocabulary import Vocabulary
from rankshift.config.findings import MarkOptions
from rankshift.config.models import READING_KEYS
from rankshift.errors import InputError, StageError, naming_options
from rankshift.files import file_hash
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import TargetPart, short_hash
from rankshift.pipeline.planning.image_networks import study_file
from rankshift.pipeline.planning.planner import Kind, Planner
from rankshift.pipeline.store import CellStore
from rankshift.predictions import reading
from rankshift.predictions.stored import StoredPredictions
from rankshift.readers.tables import read_table
from rankshift.readers.tables.data_frames import load_table
from rankshift.tracking.placeholder import write_placeholder
from rankshift.training.fit.job import OnEpoch, Outcome


@dataclass(frozen=True, eq=False)
class TargetFile:
    """One file, with all that reading it depends on."""

    path: Path
    hash: str
    parts: tuple[TargetPart, ...]
    vocabulary: Vocabulary
    options: ColumnOptions

    @cached_property
    def key(self) -> str:
        words = self.vocabulary
        space = words.space and [words.space.classes, sorted(map(str, words.space.mapping.items()))]
        inputs = [self.hash, words.true_classes, words.others, space, words.dataset]
        return short_hash([*inputs, self.options.negative] if words.marks else inputs)

    @cached_property
    def reading(self) -> tuple[pd.Series, Decision]:
        """The items that the file scores, and their scores. It must have every labelled one."""
        frame = pd.concat([part.items.frame for part in self.parts]).drop_duplicates("item")
        # Outside files know an item by its path, and not by its alias.
        names = frame["item"].mask(frame["item"].str.match(PSEUDONYM), frame["path"])
        truth = load_table(
            frame[["item", "label"]].assign(item=names), f"the target {self.parts[0].target}"
        )
        labels = truth.text("label")
        wanted = reading.WantedItems(truth, truth.text("item"), [labels], (), ["label"])
        if findings := findings_of(frame):
            marks = pd.DataFrame(marks_of(frame), labels.index, findings)
            wanted = replace(wanted, truths=(), marks=marks)
        table = read_table(self.path)
        run, *others = reading.find_runs(table, wanted, self.options)
        if others:
            raise InputError(
                f"{self.path} holds {len(others) + 1} runs, by its column "
                f"'{next(iter(run.name_columns.values()))}'\n  Give each a file and a model."
            )
        if run.item_column is None:
            raise reading.no_item_column(table, "Add one with each file's name or path.")
        named = reading.items_named_by(run, wanted).items.index
        is_needed = (labels != "") | self.parts[0].unlabelled
        wanted = wanted.subset(labels.index[is_needed | labels.index.isin(named)])
        decision = reading.read_run(run, wanted, self.vocabulary, self.options)
        items = frame["item"].iloc[wanted.items.index - 1]  # a table counts its rows from 1
        return items, decision


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictionsCell(Kind):
    """Its checkpoint holds no network. Each file names its own classes."""

    verbs = ("read", "reading")

    files: Mapping[str, TargetFile]  # by target

    @classmethod
    def plan(cls, name: str, planner: Planner) -> Sequence[Kind]:
        model = planner.settings.models[name]
        assert model.predictions is not None
        seen = planner.trained_on(name)
        if seen is None or not model.predictions.keys() <= planner.targets.keys():
            return []
        options = model.model_dump(mode="json", include={*READING_KEYS}, exclude_defaults=True)
        files = {}
        for target, path in model.predictions.items():
            with planner.faults.collect(), planner.at("models", name, "predictions", target):
                files[target] = _target_file(path, target, ColumnOptions(**options), planner)
        if len(files) < len(model.predictions):
            return []
        hashes = {target: file.hash for target, file in files.items()}
        findings = {"findings": True} if planner.settings.has_findings else {}
        cell = cls(
            model=name,
            name="predictions",
            fingerprint_inputs={"network": {"predictions": hashes, **options, **findings}},
            params={f"predictions.{t}": file.path.name for t, file in files.items()} | options,
            classes=(),
            seen=seen,
            has_unknown_data=not seen,
            files=files,
        )
        return [planner.with_parts(cell, files)]

    @classmethod
    def check(cls, name: str, planner: Planner) -> None:
        """Reads the files even if they are stored, as the report says how they were read."""
        for cell in planner.cells.get(name, ()):
            assert isinstance(cell, cls)
            decisions = []
            for target, file in cell.files.items():
                place = planner.at("models", name, "predictions", target)
                with planner.faults.collect(), place, naming_options("dataset keys"):
                    decisions.append(decision := file.reading[1])
                    notes, check = decision.scores.notes, planner.check
                    check.warnings += [f"{name}, {file.path.name}: {note}" for note in notes]
                    check.targets_are_scorable(name, decision.scores.classes, file.parts)
                    classes, dataset = decision.scores.known_classes(), file.vocabulary.dataset
                    check.labels_are_mapped(planner.spaces, classes, dataset, name)
            if len(decisions) == len(cell.files):
                with planner.at("models", name), naming_options("dataset keys"):
                    known = file.vocabulary.others
                    reading.check_prediction_column(file.options, decisions)
                    sides = replace(file.options, negative=())  # the words for no finding
                    unused = reading.unused_class_warnings(sides, decisions, known)
                    planner.check.warnings += [f"{name}: {warning}" for warning in unused]

    def fit(self, store: CellStore, checkpoint: Path, on_epoch: OnEpoch) -> Outcome:
        write_placeholder(checkpoint, {target: file.hash for target, file in self.files.items()})
        return Outcome((), 0, 0, 0, "", "", 0.0)

    def predict(self, store: CellStore, part: TargetPart) -> StoredPredictions:
        file = self.files[part.target]
        items, decision = file.reading
        if file_hash(file.path) != file.hash:
            raise StageError(f"{file.path} has changed since the plan was made\n  Run again.")
        names, scores = tuple(part.items.frame["item"]), decision.scores
        rows = pd.Index(items).get_indexer(names)

        def of_part(values: NDArray[np.float64]) -> NDArray[np.float64]:
            """NaN for an item without a label that the file leaves out."""
            return np.where(rows[:, None] >= 0, values[rows], np.nan)

        logits = None if scores.logits is None else of_part(scores.logits)
        values = of_part(scores.scores)
        details = scores.labels_only, logits, file.vocabulary.marks is not None
        return StoredPredictions(names, scores.classes, None, values, *details)

    def final(self, planner: Planner) -> tuple[Cell, list[str]]:
        raise InputError(
            f"{planner.where(self.model)}: it is predictions only, with no network to ship\n"
            "  Finalize another model."
        )

    def prediction_key(self, part: TargetPart) -> str:
        return short_hash([self.files[part.target].key, part.items.truth_key])

    def findings_on(self, part: TargetPart) -> tuple[str, ...]:
        return self.files[part.target].reading[1].scores.classes

    def vocabulary_on(self, part: TargetPart) -> str | None:
        return self.files[part.target].vocabulary.dataset


def _target_file(path: str, target: str, options: ColumnOptions, planner: Planner) -> TargetFile:
    file, parts = study_file(path, planner.workspace), tuple(planner.targets[target])
    datasets = {name for part in parts for name in part.items.frame["dataset"].unique()}
    labels = _true_names(parts)
    others = _true_names(part for of_target in planner.targets.values() for part in of_target)
    vocabulary = Vocabulary(
        labels if labels or planner.spaces else others,
        others,
        next(iter(planner.spaces), None),
        datasets.pop() if len(datasets) == 1 else None,
        options.class_order,
        "Otherwise, map or ignore it in `label_spaces`.",
        has_truth=not parts[0].unlabelled,
        marks=MarkOptions(findings=True) if planner.settings.has_findings else None,
    )
    if vocabulary.marks:
        words = {word for entry in planner.settings.datasets.values() for word in entry.negative}
        options = replace(options, negative=(*sorted(words | {NO_FINDING}),))
    return TargetFile(file, planner.store.hash_of(file), parts, vocabulary, options)


def _true_names(parts: Iterable[TargetPart]) -> list[str]:
    return sorted({name for part in parts for name in part.items.findings or part.items.labels})
