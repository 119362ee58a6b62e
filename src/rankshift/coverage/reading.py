"""What `coverage` reads: the stations, each image's examination, and the models' predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rankshift.datasets.spaces import LabelSpace, load_space
from rankshift.errors import Faults, InputError, suggest
from rankshift.predictions.model_files import ModelFile, read_model_files
from rankshift.readers.spelling import name_key, unify_spellings
from rankshift.readers.tables import Table, read_table

BUILT_IN = "stomach22"
NO_STATION, UNLABELLED = -1, -2
OTHERWISE = "If it is a station, list it in --stations; if it is none, give it to --other."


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


def load_stations(given: str = BUILT_IN, others: Sequence[str] = ()) -> LabelSpace:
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


def read_examinations(
    predictions: Path, items: Path, group: str, stations: LabelSpace, label: str | None = None
) -> Examinations:
    """Reads the table `items`, and each model's predictions for all of its images.

    `group` and `label` name its columns with the examination and the true station.
    """
    table = read_table(items)
    named, respelled = unify_spellings(table.text(group).to_frame(), items, "examination")
    groups = named.iloc[:, 0]
    if len(empty := groups.index[groups == ""]):
        raise InputError(
            f"{items}, row {empty[0]}: column '{groups.name}' is empty ({len(empty):,} such rows)\n"
            "  Name each image's examination, or remove the row."
        )
    truth = _truth(table, stations, label)
    files, warnings = read_model_files(predictions, table, stations, OTHERWISE, every_item=True)
    faults, models = Faults(), {}
    for name, file in files.items():
        with faults.collect():
            models[name] = _station_scores(file, stations)
    faults.raise_any()
    return Examinations(
        stations.classes,
        table.items().tolist(),
        groups.tolist(),
        truth,
        models,
        (*table.warnings, *respelled, *warnings),
    )


def _number(label: str, stations: LabelSpace) -> int:
    station = stations.translate(label)
    return NO_STATION if station is None else stations.classes.index(station)


def _truth(table: Table, stations: LabelSpace, label: str | None) -> NDArray[np.intp] | None:
    if label is None:
        columns = table.label_columns()
        if not columns or (len(columns) > 1 and not any(map(stations.translate, columns))):
            return None
    labels = table.labels(label)
    if unknown := stations.undeclared(set(labels) - {""}):
        raise InputError(
            *(
                f"{table.path}, row {labels.index[labels == name][0]}: unknown station "
                f"'{name[:60]}' in column '{labels.name}'\n"
                f"  {suggest(name, stations.classes)} {OTHERWISE}"
                for name in unknown[:5]
            )
        )
    numbers = {name: _number(name, stations) for name in labels.unique()} | {"": UNLABELLED}
    return labels.map(numbers).to_numpy(np.intp)


def _station_scores(file: ModelFile, stations: LabelSpace) -> StationScores:
    submission = file.submission
    numbers = np.array([_number(name, stations) for name in submission.classes])
    lacking = [name for index, name in enumerate(stations.classes) if index not in numbers]
    if lacking and not submission.labels_only:
        raise InputError(
            f"{file.path}, header: unknown station {', '.join(map(repr, lacking[:8]))}, which no "
            "column scores\n  Add its scores, or correct --stations."
        )
    probabilities = submission.scores @ (numbers[:, None] == np.arange(len(stations.classes)))
    # A row of zeros has no top class; taking its first would document a station unseen.
    top = np.where(
        submission.scores.any(axis=1), numbers[submission.scores.argmax(axis=1)], NO_STATION
    )
    return StationScores(probabilities, top)
