"""How often the intervals of several findings, and those against readers, cover the truth.

    RANKSHIFT_REFERENCE_DATA=... python benchmarks/findings_intervals.py [SAMPLES]

A population is a set of real predictions. Each sample draws its patients with replacement, and
takes two of its models. GastroHUN's stations serve as findings of patients with many frames.
Where a population has no readers, one of its other models stands in.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from rankshift.analysis.clinicians.at_specificity import beside_reader
from rankshift.analysis.clinicians.calls import questions_of
from rankshift.analysis.evidence import Evidence, Target
from rankshift.analysis.ranked_scores import Ranking
from rankshift.analysis.slices import score_subset
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.findings.building import build_views
from rankshift.columns.marks import with_marks
from rankshift.inputs.gathering import gather_evidence
from rankshift.inputs.settings import InputSettings
from rankshift.stats.intervals import TAIL
from rankshift.stats.resampling import BootstrapWeights

DRAWS, STATIONS = 256, 5
Key = tuple[str, ...]  # the kind of interval, and what it is of
Row = tuple[Key, float, float, float, bool]  # value, low, high, and whether it is marked


def chexpert(root: Path) -> Evidence:
    folder = root / "chexpert"
    settings = InputSettings(findings=True, readers={"": folder / "radiologists"})
    return gather_evidence(
        {"": (folder / "groundtruth.csv", folder / "predictions")}, settings
    ).evidence


def as_findings(evidence: Evidence, classes: list[str], share_called: float) -> Evidence:
    """The last model is the reader, with `share_called` times as many calls as positives."""
    (target,), (*cells, last) = evidence.targets, evidence.predictions
    items = target.parts[""]
    marks = pd.DataFrame({name: items["label"] == name for name in classes})
    scores = pd.DataFrame(last.scores, items.index, last.classes)[classes]
    calls = scores.rank(ascending=False, method="first") <= share_called * marks.sum()
    readers = {"reader": with_marks(items[["item"]], calls)}
    targets = [Target("", {"": with_marks(items, marks)}, readers=readers)]
    cells = [replace(cell, of_findings=True, logits=None) for cell in cells]
    return replace(evidence, targets=targets, predictions=cells)


def gastrohun(root: Path) -> Evidence:
    folder = root / "gastrohun" / "scenario-a"
    files = {"": (folder / "truth.csv", folder / "predictions")}
    evidence = gather_evidence(files, InputSettings(group="patient")).evidence
    return as_findings(evidence, list(evidence.predictions[0].classes[:STATIONS]), 1.3)


def melanoma(root: Path) -> Evidence:
    folder = root / "melanoma-sites"
    files = {"": (folder / "vm.csv", folder / "predictions" / "vm")}
    evidence = gather_evidence(files, InputSettings(label_column="target")).evidence
    return as_findings(evidence, ["1"], 1.3)


def sample(population: Evidence, patients: int, random: np.random.Generator) -> Evidence:
    (target,) = population.targets
    items = target.parts[""].reset_index(drop=True)
    members = list(
        items.groupby(items["group"].mask(items["group"] == "", items["item"])).indices.values()
    )
    drawn = [members[index] for index in random.integers(len(members), size=patients)]
    rows, names = np.concatenate(drawn), np.repeat(range(patients), list(map(len, drawn)))
    part = items.iloc[rows].assign(group=names.astype(str)).reset_index(drop=True)
    reader = random.choice(list(target.readers))
    chosen = random.choice(len(population.predictions), 2, replace=False)
    cells = [population.predictions[index] for index in sorted(chosen)]
    return replace(
        population,
        targets=[Target("", {"": part}, readers={reader: target.readers[reader]})],
        predictions=[replace(cell, scores=cell.scores[rows]) for cell in cells],
    )


def scores_of(kind: str, finding: str, ranking: Ranking) -> Iterator[Row]:
    estimates = ranking.estimates
    low, high = estimates.interval()
    for n, model in enumerate(ranking.models):
        key = f"{kind} {ranking.metric}", finding, model
        yield key, estimates.value[n], low[n], high[n], estimates.unreliable[n]


def intervals(evidence: Evidence, draws: int) -> Iterator[Row]:
    (view,) = build_views(TableBuilder(), evidence)
    for ranking in score_subset(view).rankings.values():
        yield from scores_of("macro", "", ranking)
        pairs, margin = ranking.estimates.differences.value, ranking.estimates.margin()
        for a, b in zip(*np.triu_indices(len(ranking.models), 1), strict=True):
            key = f"difference in {ranking.metric}", ranking.models[a], ranking.models[b]
            ends = pairs[a, b] - margin[a, b], pairs[a, b] + margin[a, b]
            yield key, pairs[a, b], *ends, ranking.estimates.unreliable_pairs[a, b]
    weights = BootstrapWeights.plain(view.units.size, draws, 0)
    for question in questions_of(view, False):
        one = question.view
        for ranking in score_subset(one).rankings.values():
            yield from scores_of("finding's", one.finding, ranking)
        for (reader, calls), model in (
            (r, m) for r in question.calls.items() for m in one.predictions
        ):
            if paired := beside_reader(one, model, calls, weights):
                of, value = (one.finding, reader, model), paired.differences[0]
                yield ("reader", *of), value, *paired.interval(TAIL), bool(paired.note)
                low, high = np.quantile(paired.differences[1:], [TAIL, 1 - TAIL])
                yield ("reader, by percentiles", *of), value, low, high, bool(paired.note)


def coverage(population: Evidence, patients: int, samples: int) -> pd.DataFrame:
    true = {key: value for key, value, *_ in intervals(population, 2)}
    random, found = np.random.default_rng(patients), defaultdict(list)
    for _ in range(samples):
        for key, _, low, high, marked in intervals(sample(population, patients, random), DRAWS):
            if key in true:
                found[key[0]].append((low - 1e-9 <= true[key] <= high + 1e-9, marked, high - low))
    rows = {}
    for kind, outcomes in found.items():
        covered, marked, width = np.array(outcomes, float).T
        parts = {"unmarked": marked == 0, "if marked": marked == 1}
        rows[kind] = {
            name: covered[of].mean() if of.any() else np.nan for name, of in parts.items()
        }
        rows[kind] |= {"marked": marked.mean(), "width": np.nanmean(width), "intervals": len(width)}
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    root, samples = Path(os.environ["RANKSHIFT_REFERENCE_DATA"]), int([*sys.argv, "150"][1])
    for load, sizes in ((chexpert, (100, 250, 500)), (gastrohun, (20, 59)), (melanoma, (150,))):
        population = load(root)
        for patients in sizes:
            print(f"\n{load.__name__}, {patients} patients: the share that covers")
            print(coverage(population, patients, samples).round(3).to_string(), flush=True)
