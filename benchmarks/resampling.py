"""Resampling against a scikit-learn loop, its growth with the items, and its memory.

    python benchmarks/resampling.py [speed] [growth] [memory] [--long]

With RANKSHIFT_REFERENCE_DATA set, speed and growth use the 18 teams' validation scores of the
Capsule Vision 2024 challenge; otherwise, and for memory, generated scores. One thread throughout.
With --long, memory is also measured with 50,000 groups, which takes about nine minutes.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import resource
import sys
import time
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import f1_score, matthews_corrcoef, roc_auc_score

from rankshift.analysis.evidence import Evidence, Model, Predictions, Target
from rankshift.analysis.run import analyze
from rankshift.config.analysis import Options
from rankshift.inputs.gathering import gather_evidence
from rankshift.inputs.settings import InputSettings
from rankshift.stats.resampling import BootstrapWeights, weighted_metrics
from rankshift.stats.tallies import Floats, Ints, Tallier

DRAWS = 2000
LOOP_DRAWS = 4  # per model; the loop has no set-up, so its cost per draw needs no more
CLASSES = 10


def generated(items: int, models: int) -> tuple[Ints, list[np.ndarray]]:
    random = np.random.default_rng(0)
    truth = random.choice(CLASSES, items, p=[0.73] + [0.03] * (CLASSES - 1))
    hot = np.eye(CLASSES)[truth]
    skills = np.linspace(1, 3, models)
    return truth, [softmax(s * hot + random.normal(size=hot.shape), axis=1) for s in skills]


def challenge() -> tuple[Ints, list[Floats]]:
    if not (folder := os.environ.get("RANKSHIFT_REFERENCE_DATA")):
        print("generated scores: 18 models, 16,132 items, 10 classes")
        return generated(16_132, 18)
    print("the 18 teams' validation scores: 16,132 items, 10 classes")
    root = Path(folder) / "cv2024-challenge"
    files = {"validation": (root / "validation_data.xlsx", root / "validation")}
    evidence = gather_evidence(files, InputSettings()).evidence
    labels = evidence.targets[0].parts[""]["label"]
    truth = pd.Index(evidence.predictions[0].classes).get_indexer(labels)
    return truth, [cell.scores for cell in evidence.predictions]


def loop(truth: Ints, scores: Floats, weights: Floats) -> list[float]:
    predicted = scores.argmax(axis=1)
    areas = [roc_auc_score(truth == c, scores[:, c], sample_weight=weights) for c in range(CLASSES)]
    return [
        f1_score(truth, predicted, average="macro", sample_weight=weights),
        matthews_corrcoef(truth, predicted, sample_weight=weights),
        float(np.mean(areas)),
    ]


def timed(
    truth: Ints, scores: Floats, groups: Ints, draws: BootstrapWeights
) -> tuple[float, Floats]:
    """Seconds for one model: sorting, tables, all nine metrics and, at first, the weights."""
    started = time.process_time()
    values = weighted_metrics(Tallier(truth, scores, groups, draws.size), draws)
    return time.process_time() - started, values


def grouping(items: int, size: int) -> Ints:
    return np.random.default_rng(1).permutation(items) % size


def speed(truth: Ints, models: Sequence[Floats]) -> None:
    for name, size, target in (("items", len(truth), 300), ("60 groups", 60, 2000)):
        groups, draws = grouping(len(truth), size), BootstrapWeights.plain(size, DRAWS, 0)
        fast = reference = error = 0.0
        for scores in models:
            seconds, values = timed(truth, scores, groups, draws)
            fast += seconds / DRAWS / len(models)
            weights = next(iter(draws))[groups, :LOOP_DRAWS].T.astype(np.float64, order="C")
            started = time.process_time()
            expected = [loop(truth, scores, draw) for draw in weights]
            reference += (time.process_time() - started) / LOOP_DRAWS / len(models)
            error = max(error, np.abs(values[:3, :LOOP_DRAWS].T - expected).max())
        print(
            f"over {name}: {fast * 1e3:.4f} ms a draw and model, scikit-learn "
            f"{reference * 1e3:.1f} ms: {reference / fast:,.0f} times faster (target {target:,}); "
            f"largest difference {error:.0e}"
        )


def growth(truth: Ints, models: Sequence[Floats]) -> None:
    """Ten copies of each item, jittered so that they don't tie with each other."""
    random = np.random.default_rng(2)
    order = random.permutation(10 * len(truth)) % len(truth)
    for name, sizes in (("items", (len(truth), len(order))), ("60 groups", (60, 60))):
        few, many = (BootstrapWeights.plain(size, DRAWS, 0) for size in sizes)
        small = large = 0.0
        for scores in models:
            more = scores[order] * random.uniform(0.99, 1.01, (len(order), CLASSES))
            small += timed(
                truth,
                more[np.unique(order, return_index=True)[1]],
                grouping(len(truth), few.size),
                few,
            )[0]
            large += timed(truth[order], more, grouping(len(order), many.size), many)[0]
        print(f"ten times the items, over {name}: {large / small:.1f} times as long (target 13)")


def whole_analysis(size: int) -> tuple[float, float]:
    """Peak gigabytes, the 2 GB of scores included, and seconds."""
    truth, models = generated(500_000, 50)
    classes = tuple(f"class {label}" for label in range(CLASSES))
    items = pd.DataFrame(
        {
            "item": np.arange(len(truth)).astype(str),
            "label": np.array(classes)[truth],
            "dataset": "generated",
            "group": grouping(len(truth), size).astype(str),
        }
    )
    cells = [Predictions(f"m{n}", "all", "", classes, scores) for n, scores in enumerate(models)]
    started = time.process_time()
    analyze(
        Evidence([Target("all", {"": items})], [Model(c.model) for c in cells], cells), Options()
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e9, time.process_time() - started


def memory(long: bool) -> None:
    for size in (50, 50_000) if long else (50,):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            peak, seconds = fresh.submit(whole_analysis, size).result()
        print(
            f"the whole analysis of 50 models, 500,000 items and {size:,} groups: "
            f"{peak:.2f} GB (target 4), {seconds:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["speed", "growth", "memory"])
    parser.add_argument("--long", action="store_true")
    arguments = parser.parse_args()
    if runs := [run for run in (speed, growth) if run.__name__ in arguments.parts]:
        inputs = challenge()
        for run in runs:
            run(*inputs)
    if "memory" in arguments.parts:
        memory(arguments.long)
