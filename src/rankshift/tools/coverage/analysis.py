"""Which stations of a protocol each examination documents, and how well models notice a gap."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.analysis.result_tables import ResultTables, result_table
from rankshift.stats.intervals import jackknife_terms, proportion_interval
from rankshift.tools.coverage.reading import UNLABELLED, Examinations, StationScores

STATUSES = ("missing", "unsure", "documented")
MISSING, UNSURE, DOCUMENTED = range(3)


@dataclass(frozen=True)
class Thresholds:
    """A station is documented by an image that has it as top class, with at least `sure`. Failing
    that, it is unsure if it is any image's top class or gets at least `possible`."""

    sure: float
    possible: float


# ruff: noqa: RUF009  (`result_table` makes a `field`)
@dataclass(frozen=True)
class Coverage(ResultTables):
    command = "coverage"
    main_tables = ("coverage", "examinations", "misses")

    thresholds: Thresholds
    # `truth` is "present", "absent" or "".
    coverage: pd.DataFrame = result_table("model group station status confidence item truth")
    examinations: pd.DataFrame = result_table(
        "model group images documented unsure missing complete unsure_stations missing_stations"
    )
    # A row per model; empty without true labels.
    misses: pd.DataFrame = result_table(
        "model examinations missed unnoticed unsure unnoticed_rate low high present false_alarms "
        "false_alarm_rate incomplete passed_as_complete"
    )
    warnings: tuple[str, ...] = ()


def analyze_coverage(data: Examinations, thresholds: Thresholds) -> Coverage:
    """Each station's status per model and examination, and the misses if there are true labels."""
    exam_ids, groups = pd.factorize(np.array(data.groups, dtype=object))
    stations, items = np.array(data.stations, dtype=object), np.array(data.items, dtype=object)
    shape = (len(groups), len(stations))
    labelled = np.zeros(len(exam_ids), bool) if data.truth is None else data.truth != UNLABELLED
    present = np.zeros(shape, bool)
    if data.truth is not None:
        present[exam_ids[data.truth >= 0], data.truth[data.truth >= 0]] = True
    partly_unlabelled = np.bincount(exam_ids, ~labelled) > 0
    truth = np.where(present, "present", np.where(partly_unlabelled[:, None], "", "absent"))

    details, summaries, misses = [], [], []
    for model, predictions in data.models.items():
        statuses = _image_statuses(predictions, thresholds)
        best = _best_images(statuses, predictions.probabilities, exam_ids)
        status = np.take_along_axis(statuses, best, axis=0)
        columns = {
            "model": model,
            "group": groups.repeat(len(stations)),
            "station": np.tile(stations, len(groups)),
            "status": np.array(STATUSES)[status].ravel(),
            "confidence": np.take_along_axis(predictions.probabilities, best, axis=0).ravel(),
            "item": np.where(status == MISSING, "", items[best]).ravel(),
            "truth": truth.ravel(),
        }
        details.append(pd.DataFrame(columns))
        images = np.bincount(exam_ids, data.is_examined).astype(int)
        summary = {"model": model, "group": groups, "images": images}
        summaries.append(pd.DataFrame(summary | _summary(status, stations)))
        if labelled.any():
            # An image without a label might show any station, so it is left out here.
            labelled_status = np.full(shape, MISSING)
            np.maximum.at(labelled_status, exam_ids[labelled], statuses[labelled])
            known = np.unique(exam_ids[labelled])
            misses.append({"model": model, **_misses(labelled_status[known], present[known])})

    return Coverage(
        thresholds,
        pd.concat(details, ignore_index=True),
        pd.concat(summaries, ignore_index=True),
        pd.DataFrame(misses, columns=Coverage.columns()["misses"]),
        (*data.warnings, *_warnings(data, labelled)),
    )


def _image_statuses(predictions: StationScores, thresholds: Thresholds) -> NDArray[np.int_]:
    """The status that each image alone gives each station: shape (images, stations)."""
    probabilities = predictions.probabilities
    top = predictions.top[:, None] == np.arange(probabilities.shape[1])
    unsure = top | (probabilities >= thresholds.possible)
    return np.select([top & (probabilities >= thresholds.sure), unsure], [DOCUMENTED, UNSURE])


def _best_images(statuses: NDArray, probabilities: NDArray, exam_ids: NDArray) -> NDArray[np.intp]:
    """The image with the best status, then the highest probability: (examinations, stations)."""
    last = np.bincount(exam_ids).cumsum() - 1
    pairs = zip(probabilities.T, statuses.T, strict=True)
    return np.column_stack([np.lexsort((*pair, exam_ids))[last] for pair in pairs])


def _summary(status: NDArray, stations: NDArray) -> dict:
    return {
        **{STATUSES[code]: (status == code).sum(axis=1) for code in (DOCUMENTED, UNSURE, MISSING)},
        "complete": (status == DOCUMENTED).all(axis=1),
        "unsure_stations": [", ".join(stations[row == UNSURE]) for row in status],
        "missing_stations": [", ".join(stations[row == MISSING]) for row in status],
    }


def _misses(status: NDArray, present: NDArray) -> dict[str, float]:
    missed = (~present).sum(axis=1)
    unnoticed = (~present & (status == DOCUMENTED)).sum(axis=1)
    false_alarms = (present & (status == MISSING)).sum()
    rate = low = high = np.nan
    if missed.any():
        rate = unnoticed.sum() / missed.sum()
    if (incomplete := missed > 0).sum() > 1:
        left_out = (unnoticed.sum() - unnoticed[incomplete]) / (missed.sum() - missed[incomplete])
        variance = np.square(jackknife_terms(left_out)).sum()
        groups = incomplete.sum()
        low, high = map(
            float, proportion_interval(rate, variance, missed.sum(), groups, groups - 1)
        )
    return {
        "examinations": len(status),
        "missed": missed.sum(),
        "unnoticed": unnoticed.sum(),
        "unsure": (~present & (status == UNSURE)).sum(),
        "unnoticed_rate": rate,
        "low": low,
        "high": high,
        "present": present.sum(),
        "false_alarms": false_alarms,
        "false_alarm_rate": false_alarms / present.sum() if present.any() else np.nan,
        "incomplete": incomplete.sum(),
        "passed_as_complete": (incomplete & (status == DOCUMENTED).all(axis=1)).sum(),
    }


def _warnings(data: Examinations, labelled: NDArray) -> Iterator[str]:
    if data.truth is not None and not labelled.all():
        yield (
            f"{(~labelled).sum():,} of {len(labelled):,} images have no true label. They count "
            "for coverage, but are left out of the comparison with the truth."
        )
