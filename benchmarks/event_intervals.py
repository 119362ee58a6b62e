"""How often the intervals of events and stages hold, and what a carried rule gains, on videos that
are drawn from real predictions.

    python benchmarks/event_intervals.py [--samples 200] [--only coverage|rules]

The predictions are the 18 teams' for Kvasir-Capsule's videos, and TMRNet's for Cholec80.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from populations import reference_data

from rankshift.analysis.evidence import Evidence
from rankshift.analysis.scoring import score_view
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.events.building import build_views
from rankshift.analysis.tasks.events.rules import DURATIONS, REACHES
from rankshift.analysis.tasks.events.views import EventView, VideoView
from rankshift.analysis.units import ResamplingUnits
from rankshift.analysis.views import PartItems
from rankshift.config.analysis import Options
from rankshift.config.events import UPPER_LIMITS
from rankshift.inputs.videos.gathering import gather_videos
from rankshift.inputs.videos.settings import VideoSettings
from rankshift.stats.intervals import TAIL, TIED

Row = tuple[Any, ...]  # metric, value, low, high and unreliable


def view_of(truth: Path, predictions: Path, options: Options) -> VideoView:
    settings = VideoSettings(group="video", frame_column="frame")
    evidence: Evidence = gather_videos({"all": (truth, predictions)}, settings).evidence
    return build_views(TableBuilder(), evidence, [], options)[0]


def among(view: VideoView, videos: np.ndarray) -> VideoView:
    """Each drawn video is a group of its own, also if it is drawn twice."""
    part = PartItems(videos, videos, np.arange(len(videos)))
    return replace(view, parts={"": part}, units=ResamplingUnits({}, (), len(videos)))


def intervals(view: VideoView) -> Iterator[tuple[str, Row]]:
    for metric, ranking in score_view(view).rankings.items():
        estimates = ranking.estimates
        for model, *row in zip(
            ranking.models,
            estimates.value,
            *estimates.interval(),
            estimates.unreliable,
            strict=True,
        ):
            yield model, (metric, *row)
        pairs, margin = estimates.differences.value, estimates.margin()
        for a, b in (
            zip(*np.triu_indices(len(pairs), 1), strict=True) if metric == "event_f1" else ()
        ):
            ends = pairs[a, b] - margin[a, b], pairs[a, b] + margin[a, b]
            pair = "differences of event_f1", pairs[a, b], *ends, estimates.unreliable_pairs[a, b]
            yield f"{ranking.models[a]} - {ranking.models[b]}", pair
    if isinstance(view, EventView):
        for model, name in product(view.predictions, UPPER_LIMITS):
            yield model, (name, *view.rate(model, name, TAIL), False)


def coverage(view: VideoView, samples: int) -> pd.DataFrame:
    """Scores that are 0 or 1 in the whole population can't be missed, and don't count."""
    true = {(model, row[0]): row[1] for model, row in intervals(view)}
    generator, rows, videos = np.random.default_rng(0), [], len(view.present)
    for size in (10, 20, 40):
        for _ in range(samples):
            drawn = among(view, generator.integers(videos, size=size))
            for model, (metric, _, low, high, unreliable) in intervals(drawn):
                if (value := true[model, metric]) not in (0, 1):
                    sides = low > value + TIED, high < value - TIED
                    rows.append((metric, size, model, unreliable or np.isnan(low), *sides))
    table = pd.DataFrame(rows, columns=["metric", "videos", "model", "marked", "above", "below"])
    table["covers"] = ~(table["above"] | table["below"])
    trusted, keys = table[~table["marked"]], ["metric", "videos"]
    result = trusted.groupby(keys)[["covers", "above", "below"]].mean()
    result["worst model"] = trusted.groupby([*keys, "model"])["covers"].mean().groupby(keys).min()
    return result.assign(marked=table.groupby(keys)["marked"].mean())


def carried_rules(view: VideoView, splits: int) -> pd.DataFrame:
    """Sets each model's rule on half of the videos, and scores it on the rest, beside no rule."""
    generator, results = np.random.default_rng(0), defaultdict(list)
    for model in view.predictions:
        (cell,), counts = view.ranked_cells(model), []
        step = int(np.median(cell.scores.timeline.steps))
        for width in (2 * reach * step + 1 for reach in REACHES):
            lengths = [1, *(frames * step for frames in DURATIONS[1:])]
            rules = [replace(cell.rule, smoothing=width, min_duration=n) for n in lengths]
            for judged in view.truths[""].judge(cell.scores.smoothed(width), rules):
                own = judged.counts
                counts.append([own.found, own.missed, own.false_alarms, own.right_share])
        by_video = np.array(counts).sum(axis=2)  # (rules, kinds, videos)
        for _ in range(splits):
            halves = np.array_split(generator.permutation(by_video.shape[2]), 2)
            home, away = (by_video[:, :, half].sum(axis=2).T for half in halves)
            f1, carried = (2 * c[0] / np.maximum(2 * c[0] + c[1] + c[2], 1) for c in (home, away))
            for name, rule in (("no rule", 0), ("carried", int(f1.argmax()))):
                found, missed, false_alarms, right = away[:, rule]
                row = {"f1": carried[rule], "sensitivity": found / max(found + missed, 1)}
                row |= {"false per video": false_alarms / len(halves[1])}
                row |= {"accuracy": right / len(halves[1]), "worse": carried[rule] < carried[0]}
                results[name].append(row | {"f1 at home": f1[rule]})
    return pd.DataFrame({name: pd.DataFrame(rows).mean() for name, rows in results.items()}).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--only", choices=("coverage", "rules"))
    parser.add_argument("--teams", type=Path, help="the teams' predictions, if they lie elsewhere")
    arguments, data = parser.parse_args(), reference_data()
    teams = arguments.teams or data / "cv2024-challenge" / "validation"
    phases, of_lesions = data / "cholec80-phases", Options(negative=("Normal",), event_gap=50)
    for name, view in {
        "Kvasir": view_of(data / "kvasir-videos" / "truth.csv", teams, of_lesions),
        "Cholec80": view_of(phases / "truth", phases / "tmrnet", Options()),
    }.items():
        samples = arguments.samples * (4 if len(view.predictions) == 1 else 1)
        for kind, measure in (("coverage", coverage), ("rules", carried_rules)):
            if arguments.only in (None, kind):
                print(f"{name}: {kind}\n{measure(view, samples).round(3).to_string()}\n")
