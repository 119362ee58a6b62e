"""What `coverage` reads: the stations, each image's examination, and the models' predictions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rankshift.columns.groups import Grouping
from rankshift.columns.items import read_items
from rankshift.columns.layout import describe_layout, merge_layouts
from rankshift.columns.names import quoted
from rankshift.columns.options import ColumnOptions
from rankshift.columns.scans import is_scan
from rankshift.columns.truth import Fit, Labels, choose_labels, usual_label_columns
from rankshift.columns.vocabulary import Vocabulary
from rankshift.config.scans import FRAMES, NOT_EXAMINED
from rankshift.datasets.spaces import LabelSpace, load_space
from rankshift.errors import Faults, InputError, option
from rankshift.inputs.prediction_files import ScoredFile, TargetReader, read_runs
from rankshift.predictions.reading import WantedItems
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table, read_table
from rankshift.readers.tables.data_frames import load_table
from rankshift.tools.coverage.options import CoverageOptions

BUILT_IN = "stomach22"
NO_STATION, UNLABELLED = -1, -2
OTHERWISE = "If it is a station, list it in --stations; if it is none, give it to --other."
ONE_FRAME_COUNTS = (
    "One frame documents a station, and a video gives a model many chances to be wrong. Look at "
    "the frames that coverage.csv names."
)


@dataclass(frozen=True)
class StationScores:
    """One model on every image."""

    probabilities: NDArray[np.float64]  # (images, stations)
    top: NDArray[np.intp]  # the station of the top class, or NO_STATION


@dataclass(frozen=True)
class Examinations:
    stations: tuple[str, ...]
    items: Sequence[str]
    groups: Sequence[str]
    truth: NDArray[np.intp] | None  # each image's station, NO_STATION or UNLABELLED
    models: Mapping[str, StationScores]
    warnings: tuple[str, ...] = ()
    layouts: Mapping[str, str] = field(default_factory=dict)  # what each column was taken for
    is_examined: NDArray[np.bool_] | None = None  # The other images show no station.


def load_stations(given: str, others: Sequence[str]) -> LabelSpace:
    """From the built-in name, a label space's YAML file, or names between commas.

    `others` are classes that are no station.
    """
    folder = resources.files("rankshift.config") / "stations"
    built_in = load_space(str(folder / f"{BUILT_IN}.yaml"))
    if given == BUILT_IN:
        space = built_in
    elif given.lower().endswith((".yaml", ".yml")):
        if not Path(given).is_file():
            raise InputError(f"--stations: {given} does not exist\n  Check the path.")
        space = load_space(given)
    else:
        names = [name.strip() for name in given.split(",") if name.strip()]
        listed: dict = {(None, name_key(name)): name for name in names}
        if not names or len(listed) < len(names):
            raise InputError(f"--stations '{given}' is empty or repeats a name\n  List each once.")
        # A part of the built-in protocol: its other stations are known, but not required.
        rest = dict.fromkeys(built_in.mapping) if listed.keys() & built_in.mapping.keys() else {}
        space = LabelSpace("stations", tuple(names), rest | listed)
    if both := [name for name in others if space.translate(name)]:
        raise InputError(f"'{both[0]}' is a station, yet given to --other\n  Keep one of the two.")
    ignored: dict = {(None, name_key(name)): None for name in others}
    return LabelSpace(space.name, space.classes, {**ignored, **space.mapping})


def read_examinations(options: CoverageOptions) -> Examinations:
    """Reads the table of images, and each model's predictions for all of them."""
    options = replace(options, label_column=options.label_column or options.label)
    stations = load_stations(options.stations, options.other)
    options, scan = _with_scan(options)
    table = scan if options.items is None else load_table(options.items, "the items")
    assert table is not None
    names, warnings = read_items(table, options.item_column), list(table.warnings)
    named = [table.column(name) for name in filter(None, [options.group, options.group_within])]
    groups = Grouping.of(options).read(names, table.text, table.path, warnings)
    if len(empty := groups.index[groups == ""]):
        cause = f"column '{named[0]}' is empty" if options.group else "the pattern doesn't match"
        raise InputError(
            f"{table.path}, row {empty[0]}: {cause} ({len(empty):,} such rows)\n"
            "  Name each image's examination, or remove the row."
        )
    roles = {"item": [str(names.name)], "examination": named}
    labels, doubts = _true_labels(table, stations, options, [str(names.name), *named])
    wanted = WantedItems(table, names, [labels.values] if labels else [], table.columns)
    vocabulary = Vocabulary(stations.classes, (), stations, None, options.class_order, OTHERWISE)
    truth = None
    if labels:
        vocabulary.check_mapped(labels.values, table.path)
        numbers = {name: _number(name, stations) for name in labels.values.unique()}
        truth = labels.values.map(numbers | {"": UNLABELLED}).to_numpy(np.intp)
    is_examined = ~names.isin(_not_examined(scan)).to_numpy()
    wanted = wanted.subset(names.index[is_examined])
    runs, notes = read_runs(options.predictions, TargetReader(wanted, vocabulary), options)
    notes += [ONE_FRAME_COUNTS] * (scan is not None)
    layout = describe_layout(table, roles | {"truth": list(labels.columns) if labels else []})
    layouts = merge_layouts([(table.path.name, layout), *(run.layout for run in runs.values())])
    faults, models = Faults(), {}
    for name, run in runs.items():
        with faults.collect():
            models[name] = _station_scores(run, stations, is_examined)
    faults.raise_any()
    said = (*warnings, *doubts, *notes)
    return Examinations(
        stations.classes, list(names), list(groups), truth, models, said, layouts, is_examined
    )


def _with_scan(options: CoverageOptions) -> tuple[CoverageOptions, Table | None]:
    """The table of `scan`, if that is what the predictions are. It names its own items."""
    path, scan = options.predictions, None
    path = path / FRAMES if (path / FRAMES).is_file() else path
    if path.is_file() and path.suffix == ".csv":
        with suppress(InputError):  # The reader of predictions says what is wrong.
            scan = table if is_scan(table := read_table(path)) else None
    if scan is None and options.items is None:
        raise InputError(
            f"nothing lists the images of {options.predictions}\n"
            f"  Give {option('--items')}: a table with each image and its examination."
        )
    if scan is None:
        return options, None
    group = options.group or (None if options.group_pattern else "video")
    return replace(options, predictions=path, group=group), scan


def _not_examined(scan: Table | None) -> list[str]:
    return [] if scan is None else list(scan.text("item")[scan.text(NOT_EXAMINED) != ""])


def _number(label: str, stations: LabelSpace) -> int:
    station = stations.translate(label)
    return NO_STATION if station is None else stations.classes.index(station)


def _true_labels(
    table: Table, stations: LabelSpace, options: ColumnOptions, taken: Sequence[str]
) -> tuple[Labels | None, list[str]]:
    columns = usual_label_columns(table)
    has_labels = len(columns) == 1 or any(map(stations.translate, columns))
    if options.label_column is None and not has_labels:
        return None, []

    def fit(labels: Labels) -> Fit:
        is_stations = any(map(stations.translate, labels.classes))
        return Fit.SAME if is_stations and not stations.undeclared(labels.classes) else Fit.NONE

    return choose_labels(table, options, fit, taken)


def _station_scores(
    run: ScoredFile, stations: LabelSpace, is_examined: NDArray[np.bool_]
) -> StationScores:
    predicted = run.decision.scores
    numbers = np.array([_number(name, stations) for name in predicted.classes])
    lacking = [name for index, name in enumerate(stations.classes) if index not in numbers]
    if lacking and not predicted.labels_only:
        raise InputError(
            f"{run.file.place}, header: unknown station {quoted(lacking)}, which no column scores\n"
            "  Add its scores, or correct --stations."
        )
    scores = np.zeros((len(is_examined), len(numbers)))
    scores[is_examined] = predicted.scores
    probabilities = scores @ (numbers[:, None] == np.arange(len(stations.classes)))
    # A row of zeros has no top class; taking its first would document a station unseen.
    top = np.where(scores.any(axis=1), numbers[scores.argmax(axis=1)], NO_STATION)
    return StationScores(probabilities, top)
