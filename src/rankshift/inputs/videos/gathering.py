"""Evidence about whole videos, from outside truth and prediction files."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import pandas as pd

from rankshift.analysis.decision_rule import FindingsRule
from rankshift.analysis.evidence import Evidence
from rankshift.analysis.tasks.events.labels import BACKGROUND_NAMES
from rankshift.analysis.timeline import Timeline
from rankshift.columns.layout import merge_faults, merge_layouts
from rankshift.columns.names import MODEL_COLUMNS
from rankshift.columns.scans import examined
from rankshift.columns.videos.positions import read_videos, video_column
from rankshift.columns.vocabulary import Vocabulary
from rankshift.config.findings import MarkOptions
from rankshift.errors import Faults, InputError, comma_list, option, suggest, switch
from rankshift.inputs.files import with_model_columns
from rankshift.inputs.gathering import Gathered, models_of
from rankshift.inputs.videos import matching
from rankshift.inputs.videos.named_frames import gather_named_frames
from rankshift.inputs.videos.rows import (
    Rows,
    frame_column,
    holds_segments,
    predicted_rows,
    timeline_of,
    true_rows,
)
from rankshift.inputs.videos.scans import DECIDED, Scan, frames_of, read_scan
from rankshift.inputs.videos.settings import VideoSettings
from rankshift.inputs.videos.sources import find_models, load_tables
from rankshift.inputs.videos.targets import ScoredVideos, make_target, with_history
from rankshift.options import GivenPredictions, TableSource
from rankshift.predictions.pairing import PredictionFile
from rankshift.predictions.reading import split_runs
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table
from rankshift.readers.tables.names import is_item_name
from rankshift.stats.yes_no import NEGATIVE

SLACK = 0.05  # by which rounded probabilities may miss a sum of 1
OF_NAMED_ITEMS = ("fold", "images", "readers", "group_within", "group_pattern")
Sources = Mapping[str, tuple[TableSource, GivenPredictions]]


@dataclass(frozen=True)
class _Truth:
    name: str  # for messages
    rows: Sequence[Rows]
    timeline: Timeline
    first_rows: dict[str, str]
    has_several: bool


def gather_videos(sources: Sources, settings: VideoSettings) -> Gathered:
    """Raises InputError with every fault in the files."""
    faults, tables = Faults(), {}
    for name, (source, _) in sources.items():
        with faults.collect():
            tables[name] = load_tables(source, f"the truth of {name}", settings, "label")
    faults.raise_any()
    if all(_names_items(tables[name], sources[name], settings) for name in sources):
        return gather_named_frames(sources, _with_columns(settings, next(iter(tables.values()))[0]))
    for name in (name for name in OF_NAMED_ITEMS if getattr(settings, name, None)):
        flag = option("--" + name.replace("_", "-"))
        raise InputError(f"{flag} needs a truth and predictions that name items\n  Leave it out.")
    truths = {}
    for name, own in tables.items():
        with faults.collect():
            truths[name] = _read_truth(own, sources[name][0], settings)
    faults.raise_any()
    videos = {name: truth.timeline.videos for name, truth in truths.items()}
    files, warnings = find_models(sources, videos, settings)
    warnings += [note for t in truths.values() for r in t.rows for note in _said(r.table, r.notes)]
    scored, left_out = _read_models(files, truths, settings)
    targets, predictions = [], []
    for name, truth in truths.items():
        if own_models := [read for read in scored if read.file.target == name]:
            shared = _shared_videos(name, truth, own_models, warnings)
            whole = truth.timeline.on(shared), truth.rows, truth.has_several
            target, cells = make_target(name, *whole, own_models, settings, warnings)
            targets.append(with_history(target, truth.timeline))
            predictions += cells
    used = [read.file for read in scored]
    evidence = Evidence(
        targets,
        models_of(used),
        predictions,
        [settings.space] if settings.space else [],
        left_out,
        [*warnings, *_notes(scored), *_same_names(truths, settings), *_mixed_scans(scored)],
    )
    layouts = [(f"{Path(t.name).name} (truth)", t.rows[0].layout) for t in truths.values()]
    layouts += [(Path(read.file.place).name, read.rows[0].layout) for read in scored]
    return Gathered(evidence, used, merge_layouts(layouts), {}, {})


def _with_columns(settings: VideoSettings, truth: Table) -> VideoSettings:
    """A column with a usual name needs no flag."""
    group = settings.group or (None if settings.group_pattern else video_column(truth, None))
    frame = settings.frame_column or frame_column(truth, settings)
    return replace(settings, group=group, frame_column=frame)


def _names_items(
    tables: Sequence[Table], source: tuple[TableSource, GivenPredictions], settings: VideoSettings
) -> bool:
    """Whether the predictions name items, which only the truth places in videos."""
    truth, is_folder = tables[0], isinstance(source[0], Path | str) and Path(source[0]).is_dir()
    has_items = (
        settings.item_column or settings.by_position or any(map(is_item_name, truth.columns))
    )
    if is_folder or holds_segments(truth, settings) or not has_items:
        return False
    if video_column(truth, settings.group) is None:
        return True
    videos = read_videos(truth, settings.group).unique()
    try:
        first = find_models({"": source}, {"": videos}, replace(settings, models=None))[0][0]
        table = load_tables(first.source, first.place, settings, "prediction")[0]
    except InputError:  # It is named when its turn comes.
        return True
    is_placed = video_column(table, settings.group) and frame_column(table, settings)
    return not (is_placed or holds_segments(table, settings))


def _read_truth(tables: Sequence[Table], source: TableSource, settings: VideoSettings) -> _Truth:
    faults, rows = Faults(), []
    for table in tables:
        with faults.collect():
            rows.append(true_rows(table, settings))
    faults.raise_any()
    name = str(source) if isinstance(source, Path | str) else str(tables[0].path)
    first_rows, timeline = matching.first_rows(rows), timeline_of(rows)
    if not len(timeline.pieces):
        raise InputError(f"{name} holds no segment\n  Give each finding's start and end.")
    has_several = settings.has_findings or any(own.has_several for own in rows)
    return _Truth(name, rows, timeline, first_rows, has_several)


def _read_models(
    files: Sequence[PredictionFile], truths: Mapping[str, _Truth], settings: VideoSettings
) -> tuple[list[ScoredVideos], dict[str, str]]:
    """The runs of the models without a fault, and why each other model is left out."""
    scored: list[ScoredVideos] = []
    faulty: list[tuple[PredictionFile, str]] = []
    for whole in files:
        file = whole
        try:
            tables, scan = _tables_of(whole, settings)
            for file, own in _runs(whole, tables, settings):
                scored.append(_read_run(file, own, scan, truths, settings))
        except InputError as error:
            faulty += [(file, fault) for fault in error.faults]
    for first, second in combinations((read.file for read in scored), 2):
        if first.key[:1] + first.key[2:] == second.key[:1] + second.key[2:]:
            fix = f"Remove one, or declare their folds or seeds with {option('--models')}."
            both = f"{first.place} and {second.place} are both the model '{first.model}'"
            faulty.append((second, f"{both}\n  {fix}"))
    left_out = {file.model: " ".join(fault.split()) for file, fault in faulty}
    scored = [read for read in scored if read.file.model not in left_out]
    if faulty and not (scored and settings.skip_faulty):
        raise InputError(*merge_faults((file.place, fault) for file, fault in faulty))
    return scored, left_out


def _tables_of(file: PredictionFile, settings: VideoSettings) -> tuple[list[Table], Scan | None]:
    tables = load_tables(file.source, file.place, settings, "prediction")
    if len(tables) == 1:
        dataset = settings.datasets.get(file.target, file.target)
        table, scan = read_scan(frames_of(tables[0]), dataset)
        if scan is not None:
            return [table if settings.prediction_column else table.without(DECIDED)], scan
    return [_with_note_on_decisions(examined(table), settings) for table in tables], None


def _runs(
    file: PredictionFile, given: Sequence[Table], settings: VideoSettings
) -> Iterator[tuple[PredictionFile, list[Table]]]:
    """A table may hold several models or seeds, in rows or in columns of their own."""
    runs, faults = defaultdict(list), Faults()
    for table in given:
        columns = {
            role: column
            for role, usual in (("model", MODEL_COLUMNS), ("seed", ("seed",)))
            if (column := table.find(*usual))
            and (table.text(column).nunique() > 1 or not isinstance(file.source, Path | str))
        }
        for named, own in with_model_columns([(file, table)], settings.model_column, faults):
            assert isinstance(own, Table)
            for run, rows in split_runs(own, columns):
                key = run.get("model", named.model), run.get("seed", file.seed), named.column
                runs[key].append(rows.without(columns.values()))
    faults.raise_any()
    for (model, seed, column), tables in runs.items():
        yield replace(file, model=model, seed=seed, column=column), tables


def _with_note_on_decisions(table: Table, settings: VideoSettings) -> Table:
    """The decisions of `predict` follow its model's threshold, which the analysis doesn't know."""
    is_settled = settings.prediction_column or getattr(settings, "threshold", None) is not None
    if "decision" not in table.columns or is_settled:
        return table
    note = f"{table.path}: frames are called from their scores, and not by 'decision'"
    if "threshold" in table.columns:
        note += (
            f". For the same calls, give {option('--threshold', table.head('threshold').iloc[0])}"
        )
    return replace(table, warnings=(*table.warnings, note))


def _read_run(
    file: PredictionFile,
    tables: Sequence[Table],
    scan: Scan | None,
    truths: Mapping[str, _Truth],
    settings: VideoSettings,
) -> ScoredVideos:
    truth, options = truths[file.target], settings.columns
    options = replace(options, scores=file.kind or options.scores)
    if file.column is not None:
        options = replace(options, model_column=(), prediction_column=file.column)
    if scan and not isinstance(scan.rules.frames, FindingsRule):
        options = replace(options, negative=())  # It may be the top class, so its column stays.
    vocabulary = _vocabulary(file.target, tables[0], truths, settings)
    rows = []
    for table in tables:
        read = predicted_rows(table, truth.timeline, vocabulary, options, settings)
        rows.append(replace(read, video=matching.spelled_as(read.video, truth.first_rows)))
    first_rows, where = matching.first_rows(rows), (truth.name, file.place)
    timeline = timeline_of(rows)
    if scan:
        timeline, begins = scan.placed(timeline, truth.first_rows)
        first_rows = {video: f"{tables[0].path}, row {row}" for video, row in begins.items()}
    if not settings.only_predicted:
        reviewed = truth.timeline.reviewed
        if found := matching.unshared_videos(truth.first_rows, first_rows, where, reviewed):
            raise InputError(*found)
        placed = timeline.on(truth.timeline.videos)
        matching.check_units((truth.timeline, truth.rows), (placed, rows))
    _check_labels(timeline, rows, truth, vocabulary)
    if not truth.has_several:
        _check_has_background(rows[0], truth.timeline, settings)
    return ScoredVideos(file, rows, timeline, scan.rules if scan else None)


def _vocabulary(
    target: str, sample: Table, truths: Mapping[str, _Truth], settings: VideoSettings
) -> Vocabulary:
    """Segments often leave the background unnamed, and predictions don't."""
    truth = truths[target]
    labels = list(truth.timeline.labels)
    if truth.timeline.of_segments and not truth.has_several:
        usual = [name for name in sample.columns if name_key(name) in BACKGROUND_NAMES - {"0"}]
        labels += [*settings.negative, *usual]
        if len(labels) == 1 == sum(map(sample.has_fractions, sample.without(["seconds"]).columns)):
            labels.append(NEGATIVE)  # One score is that of the one finding.
    return Vocabulary(
        list({name_key(label): label for label in labels[::-1]}.values())[::-1],
        [label for other in truths.values() for label in other.timeline.labels],
        settings.space,
        settings.datasets.get(target, target),
        settings.class_order,
        has_truth=not truth.timeline.reviewed,
        marks=settings.part(MarkOptions, findings=True) if truth.has_several else None,
    )


def _check_labels(
    timeline: Timeline, rows: Sequence[Rows], truth: _Truth, vocabulary: Vocabulary
) -> None:
    for own in (*truth.rows, *(rows if timeline.of_segments else ())):
        first = own.table.rows[(own.values > 0).argmax(axis=0)]
        vocabulary.check_mapped(pd.Series(own.labels, first, dtype=str), own.table.path)
    true, called = (set(map(vocabulary.identity, t.labels)) for t in (truth.timeline, timeline))
    if true and called and not true & called:
        raise InputError(
            f"{rows[0].table.path} has {comma_list(timeline.labels, 4)}, and no label of "
            f"{truth.name}\n  {suggest(timeline.labels[0], truth.timeline.labels)} Otherwise, map "
            f"them with {option('--labels')}."
        )


def _check_has_background(rows: Rows, truth: Timeline, settings: VideoSettings) -> None:
    """By the top class of scores that are each a finding's own, every frame would be called."""
    background = BACKGROUND_NAMES | set(map(name_key, settings.negative))
    if rows.end is not None or rows.labels_only or background & set(map(name_key, rows.labels)):
        return
    has_background = background & set(map(name_key, truth.labels)) or (
        truth.of_segments and not truth.is_whole
    )
    if has_background and (faulty := abs(rows.values.sum(axis=1) - 1) > SLACK).mean() > 0.5:
        raise rows.table.fault(
            faulty,
            "the scores don't sum to 1, and none is the background's",
            f"If each finding has a score of its own, give {switch('--findings')}.",
        )


def _shared_videos(
    name: str, truth: _Truth, scored: Sequence[ScoredVideos], warnings: list[str]
) -> list[str]:
    listed = [set(timeline.videos) for timeline in (truth.timeline, *(s.timeline for s in scored))]
    if not (shared := sorted(set.intersection(*listed))):
        raise InputError(
            f"{truth.name}: no video, such as '{truth.timeline.videos[0]}', is in every model's "
            "predictions\n  Name the videos alike in all files."
        )
    if others := sorted(set.union(*listed) - set(shared)):
        warnings.append(
            f"{name}: {len(others):,} video(s) are left out, as not every file has them "
            f"({comma_list(others, 4)})"
        )
    return shared


def _said(table: Table, notes: Sequence[str]) -> list[str]:
    return [*table.warnings, *notes]


def _notes(scored: Sequence[ScoredVideos]) -> list[str]:
    """Each once, for all the models that share it."""
    places: dict[str, dict[str, None]] = defaultdict(dict)
    for read in scored:
        for rows in read.rows:
            for note in (*rows.table.warnings, *rows.notes):
                text = note.removeprefix(str(rows.table.path)).lstrip(":, ")
                places[text][read.file.place] = None
    return [f"{comma_list(where, 2)}: {text}" for text, where in places.items()]


def _mixed_scans(scored: Sequence[ScoredVideos]) -> Iterator[str]:
    ids: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for read in scored:
        ids[read.file.model, read.file.fold, read.file.seed].update(
            read.scan.model_ids if read.scan else ()
        )
    for model in dict.fromkeys(key[0] for key, found in ids.items() if len(found) > 1):
        yield f"'{model}' stands for the scans of several models, which are scored as one"


def _same_names(truths: Mapping[str, _Truth], settings: VideoSettings) -> Iterator[str]:
    for first, second in combinations(truths, 2):
        shared = truths[first].first_rows.keys() & truths[second].first_rows.keys()
        if shared and not {first, second} <= settings.datasets.keys():
            yield (
                f"{len(shared):,} video name(s) occur in both {first} and {second}, and are taken "
                f"for different videos. If they are the same, give both one {option('--dataset')}"
            )
