"""Prediction files as batches. In use, a model writes a file a month, each with other items."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from rankshift.analysis.evidence import Evidence, Predictions
from rankshift.columns import scans
from rankshift.columns.names import MODEL_COLUMNS
from rankshift.config.analysis import Options
from rankshift.config.scans import FRAMES
from rankshift.errors import Faults, InputError, comma_list, option, suggest
from rankshift.inputs.files import find_files
from rankshift.inputs.gathering import gather_evidence
from rankshift.inputs.settings import UnlabelledSettings
from rankshift.options import GivenPredictions
from rankshift.output import holds_results
from rankshift.predictions.origin import read_origin
from rankshift.predictions.pairing import PredictionFile
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table, read_table
from rankshift.tools.choose.pool import make_pool
from rankshift.tools.monitor.options import MonitorOptions
from rankshift.tools.monitor.signs import Outputs

SITE = "this site"
# These name columns of the table of items, or concern several files.
NOT_OF_A_FILE = ("group", "group_pattern", "group_within", "models")


@dataclass(frozen=True)
class Batch:
    """One model's scores in one file."""

    place: str
    model: str
    is_named: bool  # `model` is meant as the model's name, unlike a file's such as new.csv
    run: tuple[str, str]  # its fold and seed
    outputs: Outputs
    scores: pd.DataFrame  # by item and class. A frame that was not examined has NaN.
    videos: pd.Series | None = None  # by item, of a scan
    identity: str | None = None  # of the model, as `scan` writes it, if anything tells
    rule: dict[str, Any] | None = None  # the model's own, as in decision.json


@dataclass
class BatchReader:
    options: MonitorOptions
    notes: list[str] = field(default_factory=list)
    layouts: list[tuple[str, str]] = field(default_factory=list)

    def read(self, given: GivenPredictions, side: str) -> list[Batch]:
        """Raises InputError with every fault in the files. Messages call a data frame by `side`."""
        faults, batches = Faults(), list[Batch]()
        files = self._files(given, side, faults)
        left_out = Faults() if self.options.skip_faulty else faults
        for file, table in files:
            with left_out.collect():
                if isinstance(table, InputError):
                    raise table
                is_named = _is_named(file, given, len(files))
                batches += self._batches(file, table, is_named)
        if not batches:
            faults.add(*left_out.found)
        faults.raise_any()
        self.notes += [f"Left out: {' '.join(fault.split())}" for fault in left_out.found]
        return batches

    def _files(
        self, given: GivenPredictions, side: str, faults: Faults
    ) -> Sequence[tuple[PredictionFile, Table | InputError]]:
        if isinstance(given, pd.DataFrame):
            given = {"model": given}
        elif isinstance(given, Path | str) and (scanned := _scan_files(Path(given))):
            used = {file.parent for file in scanned}
            listed = sorted(Path(given).glob("[!.]*"))
            if passed := comma_list(p.name for p in listed if used.isdisjoint([p, p.parent])):
                self.notes.append(f"{given}: passed over {passed} (no finished scan)")
            return [(PredictionFile(SITE, path, "model"), read_table(path)) for path in scanned]
        options = self.options
        files, notes = find_files(
            {side: (options.items, given)}, {}, options.models, options.columns, faults
        )
        self.notes += notes
        return [(file, table) for file, table in files if not file.repeat]

    def _batches(self, file: PredictionFile, whole: Table, is_named: bool) -> Iterator[Batch]:
        table, options = scans.examined(whole), self.options
        named = {options.date, options.group_within, options.label_column, *options.subgroups}
        named -= {options.item_column, options.prediction_column}
        table = table.without([table.find(name) for name in named if name])
        columns = {
            "item_column": table.find(options.item_column) if options.item_column else None,
            "prediction_column": file.column or options.prediction_column,
            "model_column": (),
            "label_column": None,
            "scores": file.kind or options.scores,
        }
        plain = {"subgroups": (), "images": {}, "only_predicted": False, "skip_faulty": False}
        settings = options.part(
            UnlabelledSettings, **dict.fromkeys(NOT_OF_A_FILE), **plain, **columns
        )
        column = table.find(*MODEL_COLUMNS)
        names = sorted({*table.text(column).unique()} - {""}) if column else []
        given = {names[0] if len(names) == 1 else file.model: table}
        gathered = gather_evidence({SITE: (None, given)}, settings)
        if len(names) > len(gathered.evidence.models):
            raise InputError(
                f"{file.place}: column '{column}' names other models for other items: "
                f"{comma_list(names)}\n  Watch each model by itself, with its own reference."
            )
        self.notes += gathered.evidence.warnings
        self.layouts += [(file.place, text) for text in list(gathered.layouts.values())[-1:]]
        (identity, rule), videos = _origin(file, whole), None
        if scans.is_scan(whole):
            videos = whole.text("video").set_axis(whole.text("item"))
        for cell, scores in _scores(gathered.evidence, options):
            yield Batch(
                file.place,
                cell.model,
                is_named or bool(names),
                (file.fold or cell.fold, file.seed or cell.seed),
                Outputs(tuple(scores), cell.of_findings, cell.labels_only),
                scores if videos is None else scores.reindex(videos.index),
                videos,
                identity,
                rule,
            )


def _scores(
    evidence: Evidence, options: MonitorOptions
) -> Iterator[tuple[Predictions, pd.DataFrame]]:
    """Each cell's, by item and class."""
    if options.space:
        pool = make_pool(evidence, SITE, Options(finding=options.finding), options.space)
        for model, (cell, *_) in pool.view.predictions.items():
            yield cell, pd.DataFrame(pool.probabilities(model), pool.items, pool.classes)
        return
    items, wanted = evidence.targets[0].parts[""]["item"], set(map(name_key, options.finding))
    for cell in evidence.predictions:
        for name in (n for n in options.finding if name_key(n) not in map(name_key, cell.classes)):
            raise InputError(
                f"{cell.model} has no finding '{name}'\n  {suggest(name, cell.classes)}"
            )
        kept = [name for name in cell.classes if name_key(name) in wanted or not wanted]
        yield cell, pd.DataFrame(cell.scores, items, cell.classes)[kept]


def _scan_files(path: Path) -> list[Path]:
    """Of one scan's folder, or of a folder of them."""
    folders = [path] if (path / FRAMES).is_file() else sorted(path.glob("[!.]*/"))
    return [f / FRAMES for f in folders if (f / FRAMES).is_file() and holds_results(f)]


def is_of_findings(given: GivenPredictions) -> bool:
    """Whether `predict` or `scan` has recorded that of these files' model."""
    if not isinstance(given, Path | str):
        return False
    files = _scan_files(path := Path(given)) or sorted(path.glob("[!.]*.*")) or [path]
    origins = filter(None, map(read_origin, filter(Path.is_file, files)))
    return any("findings" in (origin.rule or ()) for origin in origins)


def _is_named(file: PredictionFile, given: GivenPredictions, files: int) -> bool:
    """A folder's only file is named after its model, unless after a date. Several files may be
    months or models, and their items tell."""
    if file.column is not None or not isinstance(given, Path | str | pd.DataFrame):
        return True
    is_alone = file.is_found and files == 1 and Path(file.source) != Path(given)
    return is_alone and not re.search(r"(19|20)\d\d", file.model)


def _origin(file: PredictionFile, table: Table) -> tuple[str | None, dict[str, Any] | None]:
    if len(identities := scans.model_ids(table)) > 1:
        raise InputError(f"{file.place} holds the scans of several models\n  Keep one model's.")
    origin = read_origin(Path(file.source)) if isinstance(file.source, Path | str) else None
    return (
        (scans.model_id(origin.identity), origin.rule)
        if origin
        else (min(identities, default=None), None)
    )


def of_model(batches: Sequence[Batch], models: Sequence[Batch]) -> dict[str, list[Batch]]:
    """The `batches` of each of the reference's `models`. Raises InputError for any of another."""
    found: dict[str, list[Batch]] = {}
    for batch in batches:
        alike = [m for m in models if name_key(m.model) == name_key(batch.model)]
        if not alike and batch.identity:
            alike = [m for m in models if m.identity == batch.identity]
        if not alike and len(models) == 1 and not (batch.is_named and models[0].is_named):
            alike = list(models)
        if not alike:
            raise InputError(
                f"{batch.place} is of the model '{batch.model}', and the reference is of another: "
                f"{comma_list(m.model for m in models)}\n  Give each model its own "
                f"{option('--reference')}. If they are the same, name them alike."
            )
        found.setdefault(alike[0].model, []).append(batch)
    return found


def joined(batches: Sequence[Batch], reference: Batch) -> Batch:
    """As one, sorted by item and in the `reference`'s classes. Folds and seeds are averaged."""
    known = [batch for batch in (reference, *batches) if batch.identity]
    for batch in known:
        if batch.identity != known[0].identity:
            raise InputError(
                f"{batch.place} was made by another model than {known[0].place}\n  Give each "
                f"model its own {option('--reference')}, such as its folder from `finalize`."
            )
    scores = pd.concat([_in_classes(batch, reference) for batch in batches])
    sources = pd.Series(range(len(batches))).repeat([len(batch.scores) for batch in batches])
    runs = pd.Series([batch.run for batch in batches]).factorize()[0][sources]
    if (repeated := pd.DataFrame({"run": runs, "item": scores.index}).duplicated()).any():
        item = scores.index[repeated.argmax()]
        places = [batches[source].place for source in sources[scores.index == item]]
        raise InputError(
            f"{places[0]} and {places[1]} both score '{item}'\n  If they are of two models, give "
            "each its own reference, of the same name. Otherwise, name each item once."
        )
    videos = [batch.videos for batch in batches if batch.videos is not None]
    if 0 < len(videos) < len(batches):
        raise InputError(
            f"{batches[0].place} lies among both scans and other predictions\n  Keep one kind."
        )
    scores = scores.groupby(level=0).mean() if runs.any() else scores.sort_index()
    of_items = pd.concat(videos).groupby(level=0).first() if videos else None
    identity = batches[0].identity if all(batch.identity for batch in batches) else None
    return replace(batches[0], scores=scores, videos=of_items, identity=identity)


def _in_classes(batch: Batch, reference: Batch) -> pd.DataFrame:
    """Bare labels may lack a class."""
    outputs, wanted = batch.outputs, reference.outputs
    spelled = {name_key(name): name for name in wanted.classes}
    extra = [name for name in outputs.classes if name_key(name) not in spelled]
    lacking = spelled.keys() - set(map(name_key, outputs.classes))
    if outputs.labels_only != wanted.labels_only:
        bare, scored = (batch, reference) if outputs.labels_only else (reference, batch)
        raise InputError(
            f"{bare.place} has bare labels, and {scored.place} scores\n  Give scores in both."
        )
    if outputs.labels_only:  # whose reader adds an opposite to a lone class
        extra = [name for name in extra if batch.scores[name].max() > 0.5]
    if extra or (lacking and not outputs.labels_only):
        differences = [f"has {comma_list(extra)}"] * bool(extra)
        differences += [f"lacks {comma_list(sorted(map(spelled.__getitem__, lacking)))}"] * bool(
            lacking
        )
        raise InputError(
            f"{batch.place} has other classes than {reference.place}: it "
            f"{', and '.join(differences)}\n  Give predictions of the reference's model, or map "
            f"both to the same classes with {option('--labels')}."
        )
    named = batch.scores.rename(columns=lambda name: spelled.get(name_key(name), name))
    return named.reindex(columns=list(wanted.classes), fill_value=0.0)
