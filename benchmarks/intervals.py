"""How often intervals and verdicts are right, in studies drawn from a known population.

    python benchmarks/intervals.py [--studies N] [TABLE ...]

A study draws patients with replacement, each as a new group, and is analysed by the code that
`compare` runs. The real populations need RANKSHIFT_REFERENCE_DATA. Figures are percent, for
macro F1 / MCC / mAUROC, or for AUROC / average precision / sensitivity / specificity / PPV / NPV.
Coverage counts the intervals that aren't marked unreliable. The methods were chosen on the rows
with a star.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import populations
from numpy.typing import ArrayLike
from populations import DrawnView, Population, challenge, gastrohun, kvasir_counts, tied
from scipy import stats
from scipy.special import stdtrit
from yes_no_population import YesNoPopulation

from rankshift.analysis.agreement import correlate_targets
from rankshift.analysis.ranked_scores import Ranking
from rankshift.analysis.recommendation import add_verdicts
from rankshift.analysis.scoring import Resampling, score_view
from rankshift.analysis.selection import add_selection
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.classes.diagnostics import WITH_INTERVALS
from rankshift.config.analysis import Options
from rankshift.stats.correlation import spearman
from rankshift.stats.intervals import TAIL, percentile_interval
from rankshift.stats.metrics import METRICS
from rankshift.stats.ranks import gap_to_best, ranks
from rankshift.stats.resampling import BootstrapWeights
from rankshift.stats.yes_no import YES_NO_METRICS

SHOWN = ("macro_f1", "mcc", "mauroc")
ROUNDING = 1e-9

# By figure and metric, one value for each interval or study.
Outcomes = dict[str, dict[str, list[Any]]]
Row = tuple[str, Outcomes]


def new_outcomes() -> Outcomes:
    return defaultdict(lambda: defaultdict(list))


def inside(low: ArrayLike, truth: ArrayLike, high: ArrayLike) -> np.ndarray:
    return np.less_equal(low, np.add(truth, ROUNDING)) & np.less_equal(
        truth, np.add(high, ROUNDING)
    )


@cache
def tukeys_tail(models: int) -> float:
    return float(stats.norm.sf(stats.studentized_range.ppf(0.95, models, np.inf) / np.sqrt(2)))


def intervals(population: Population, patients: int, studies: int, seeds: int = 1) -> Outcomes:
    """Scores, differences and rank sets. Widths are relative to plain paired t intervals, with
    Tukey's quantile for all pairs."""
    found, random = new_outcomes(), np.random.default_rng([1, patients])
    for _ in range(studies):
        view = population.draw(patients, random, seeds)
        for metric, ranking in score_view(view).rankings.items():
            truth = population.true_scores(metric, view)
            _add_coverage(found, ranking, truth)
            if seeds == 1:
                _add_widths(found, ranking)
    return found


def _add_coverage(found: Outcomes, ranking: Ranking, truth: np.ndarray) -> None:
    metric, estimates = ranking.metric, ranking.estimates
    low, high = estimates.interval()
    found["marked"][metric] += list(estimates.unreliable)
    found["score"][metric] += list(inside(low, truth, high)[~estimates.unreliable])
    if (counted := np.triu(~estimates.unreliable_pairs, 1)).any():
        error = np.abs(estimates.differences.value - (truth[:, None] - truth))[counted]
        found["difference"][metric] += list(error <= estimates.margin()[counted])
        found["all pairs"][metric].append((error <= estimates.margin(1)[counted]).all())


def _add_widths(found: Outcomes, ranking: Ranking) -> None:
    estimates = ranking.estimates
    if (counted := np.triu(~estimates.unreliable_pairs, 1)).any():
        errors = np.sqrt(estimates.differences.variance[counted])
        for name, margin, tail in (
            ("width", estimates.margin(), TAIL),
            ("width, all pairs", estimates.margin(1), tukeys_tail(len(ranking.models))),
        ):
            plain = -stdtrit(estimates.groups - 1, tail) * errors
            found[name][ranking.metric].append(margin[counted].sum() / plain.sum())


def interval_rows(studies: int) -> Iterator[Row]:
    models, teams = list(gastrohun().models), list(challenge().models)
    for name, among in (
        ("8 models*", models[::2]),
        ("the other 8", models[1::2]),
        ("all 16", models),
    ):
        for patients in (58, 20):
            yield (
                f"GH, {name}, {patients} patients",
                intervals(gastrohun().among(among), patients, studies),
            )
    families = populations.gastrohun_families().every_other_patient(0, 1)
    yield "GH, 2 folds, 3 seeds", intervals(families, 58, studies, seeds=3)
    # Most of these studies have a class in one video, so more are drawn.
    for name, among in (
        ("6 teams*", teams[6:12]),
        ("the other 12", teams[:6] + teams[12:]),
        ("all 18", teams),
    ):
        yield f"CV, {name}", intervals(challenge().among(among), 41, 3 * studies)
    yield "KC", intervals(kvasir_counts(), 43, 3 * studies)
    two_folds = kvasir_counts(runs=4).every_other_patient(0, 1)
    yield "KC, 2 folds, 3 seeds", intervals(two_folds, 86, studies, seeds=3)


def synthetic_rows(studies: int) -> Iterator[Row]:
    skills = [2.0, 2.0, 2.0, 2.0, 3.2, 0.8]
    for groups in (60, 25, 10):
        yield f"{groups} groups", intervals(populations.synthetic(skills), groups, studies)
    yield "25 groups, a class in 8%", intervals(populations.synthetic(skills, 0.08), 25, studies)


def yes_no(population: YesNoPopulation, patients: int, studies: int) -> Outcomes:
    found, random = new_outcomes(), np.random.default_rng([6, patients])
    for _ in range(studies):
        for metric, ranking in score_view(population.draw(patients, random)).rankings.items():
            _add_coverage(found, ranking, population.true[metric][list(ranking.models)].to_numpy())
    return found


def yes_no_rows(studies: int) -> Iterator[Row]:
    """Melanoma at three sites, and some classes against the rest on CV and GH."""
    teams = list(challenge().models)
    for name, population, negative, sizes in (
        ("melanoma, ros*", populations.melanoma("ros"), ["0"], (400, 100)),
        ("CV, 6 teams*", challenge().among(teams[6:12]), ["Normal"], (41,)),
        ("melanoma, vm", populations.melanoma("vm"), ["0"], (400, 100)),
        ("melanoma, d7d", populations.melanoma("d7d"), ["0"], (400, 100)),
        ("CV, the other 12", challenge().among(teams[:6] + teams[12:]), ["Normal"], (41,)),
        ("CV, Erosion, all 18", challenge(), set(challenge().classes) - {"Erosion"}, (41,)),
        ("GH, antrum, all 16", gastrohun(), [c for c in gastrohun().classes if c[1] != "1"], (58,)),
    ):
        for setting, asked, patients in (
            *(("0.5", {}, size) for size in sizes),
            ("95% sensitivity", {"sensitivity": 0.95}, sizes[0]),
            ("0.5, prevalence 0.05", {"prevalence": 0.05}, sizes[0]),
        ):
            question = YesNoPopulation.of(population, negative, **asked)
            yield f"{name}, {setting}, {patients}", yes_no(question, patients, studies // 2)


def classes(population: Population, patients: int, studies: int) -> Outcomes:
    """Each class's figures, for one model of the population in each study."""
    found, random = new_outcomes(), np.random.default_rng([2, patients])
    for study in range(studies):
        one = population.among([list(population.models)[study % len(population.models)]])
        tables = TableBuilder()
        score_view(replace(one.draw(patients, random), quick=False), tables=tables)
        rows = tables.frame("classes")
        ((run,),) = one.models.values()
        rates = one.rates(run, one.fold_patients[0])
        truths = (rates.recall, rates.specificity, rates.precision, rates.f1, rates.auroc)
        columns = [one.classes.index(label) for label in rows["label"]]
        for name, truth in zip(WITH_INTERVALS, truths, strict=True):
            marked = rows[f"{name}_unreliable"] | rows[f"{name}_low"].isna()
            covered = inside(rows[f"{name}_low"], truth[columns, 0], rows[f"{name}_high"])
            found["marked"][name] += list(marked)
            found["covers"][name] += list(covered[~marked])
    return found


def class_rows(studies: int) -> Iterator[Row]:
    for patients in (58, 20):
        yield f"GH, {patients} patients", classes(gastrohun(), patients, studies // 2)
    yield "CV", classes(challenge(), 41, studies)
    yield "KC", classes(kvasir_counts(), 43, studies // 2)


def _rankings(view: DrawnView, draws: int = 0) -> dict[str, Ranking]:
    weights = BootstrapWeights(view.units.streams, draws, 0) if draws else None
    rankings = score_view(view, Resampling(weights)).rankings
    return {metric: rankings[metric] for metric in SHOWN}


def agreement(sites: Sequence[Population], patients: int, studies: int, seeds: int = 1) -> Outcomes:
    """Rho between two targets, and the regret on the second of the model chosen on the first."""
    found, random = new_outcomes(), np.random.default_rng([3, patients])
    for _ in range(studies):
        views = [site.draw(patients, random, seeds, n) for site, n in zip(sites, "ab", strict=True)]
        first, second = (_rankings(view, 400) for view in views)
        for metric in SHOWN:
            a, b = first[metric], second[metric]
            truths = [view.population.true_scores(metric, view) for view in views]
            row = correlate_targets(a.resampled, b.resampled)
            found["marked"][metric].append(row["unreliable"])
            if not row["unreliable"]:
                low, high = row["low_groups"], row["high_groups"]
                found["rho"][metric].append(inside(low, spearman(*map(ranks, truths)), high))
                drawn = spearman(a.resampled.ranks[1:], b.resampled.ranks[1:])
                plain = percentile_interval(drawn, patients)
                found["plain"][metric].append(
                    inside(plain[0], spearman(*map(ranks, truths)), plain[1])
                )
                found["width"][metric].append((high - low) / max(np.ptp(plain), ROUNDING))
            tables = TableBuilder()
            add_selection(tables, [a, b])
            for choice in tables.frame("selection").query("selected_on == 'a'").itertuples():
                if not choice.unreliable:
                    behind = gap_to_best(truths["ab".index(choice.evaluated_on)])
                    truth = a.resampled.winner_shares[0] @ behind
                    name = "regret at home" if choice.optimistic else "regret"
                    found[name][metric].append(inside(choice.low, truth, choice.high))
    return found


def agreement_rows(studies: int) -> Iterator[Row]:
    models = list(gastrohun().models)
    for name, among in (
        ("8 models*", models[::2]),
        ("the other 8", models[1::2]),
        ("all 16", models),
    ):
        whole = gastrohun().among(among)
        halves = [whole.every_other_patient(start) for start in (0, 1)]
        for patients in (58, 20):
            yield f"GH, {name}, two halves, {patients}", agreement(halves, patients, studies // 2)
        yield f"GH, {name}, one population, 58", agreement([whole] * 2, 58, studies // 2)
    yield "CV, all 18, one population", agreement([challenge()] * 2, 41, studies // 2)
    halves = [challenge().every_other_patient(start) for start in (0, 1)]
    yield "CV, all 18, two halves", agreement(halves, 41, studies // 2)


def verdicts(
    population: Population,
    patients: int,
    studies: int,
    targets: int = 2,
    margin: float = 0.02,
    seeds: int = 1,
) -> Outcomes:
    """The share of studies with any false row in the verdict table, and in which the truly best
    model is recommended and holds on the first target."""
    found, random = new_outcomes(), np.random.default_rng([4, patients])
    names = list(population.models)
    for _ in range(studies):
        views = {
            name: replace(population.draw(patients, random, seeds, name), sites=targets)
            for name in "abcdef"[:targets]
        }
        tables, rankings = (
            TableBuilder(),
            [r for v in views.values() for r in _rankings(v).values()],
        )
        add_verdicts(tables, rankings, [v.target for v in views.values()], Options(margin=margin))
        table = tables.frame("verdict_by_metric")
        for metric in SHOWN:
            rows = list(table[table["metric"] == metric].itertuples())
            gaps = {n: gap_to_best(population.true_scores(metric, v)) for n, v in views.items()}
            truths = [(row, gaps[row.target][names.index(row.model)]) for row in rows]
            holds = [(row, behind) for row, behind in truths if row.status == "holds"]
            found["false holds"][metric].append(any(behind > margin for _, behind in holds))
            fails = [behind for row, behind in truths if row.status == "fails"]
            found["false fails"][metric].append(any(behind < ROUNDING for behind in fails))
            best = [(row.choice, row.target) for row, behind in holds if behind < ROUNDING]
            found["best holds"][metric].append(("recommended", "a") in best)
    return found


def pairs_apart(distance: float) -> list[Population]:
    """GH's pairs of models, those first whose macro F1 lies nearest to `distance` apart."""
    scores = dict(zip(gastrohun().models, gastrohun().true_scores("macro_f1"), strict=True))
    pairs = combinations(scores, 2)
    nearest = sorted(pairs, key=lambda pair: abs(abs(scores[pair[0]] - scores[pair[1]]) - distance))
    return [gastrohun().among(pair) for pair in nearest]


def verdict_rows(studies: int) -> Iterator[Row]:
    models = ["convnext_large", "resnet18", "resnet34", "resnet50"]
    three_behind = tied(gastrohun().among(models), models[1:])
    just_below = gap_to_best(three_behind.true_scores("macro_f1")).max() - 0.001
    all_tied = tied(gastrohun().among(models[1:]), models[1:])
    for patients in (5, 10, 20, 58):
        for name, population, settings in (
            ("0.017 apart, margin 0.01", pairs_apart(0.017)[0], {"margin": 0.01}),
            ("three just beyond the margin", three_behind, {"margin": just_below}),
            ("three tied, six targets", all_tied, {"targets": 6}),
            ("all 16", gastrohun(), {}),
        ):
            yield f"GH, {name}, {patients}", verdicts(population, patients, studies, **settings)
    for pair in pairs_apart(0.03)[:3]:
        for targets in (1, 2, 6):
            name = f"GH, {' and '.join(pair.models)}, 0.03 apart, {targets} targets, 58"
            yield name, verdicts(pair, 58, studies // 2, targets)
    families = populations.gastrohun_families().every_other_patient(0, 1)
    yield "GH, 2 folds, 3 seeds, 58", verdicts(families, 58, studies // 2, seeds=3)
    yield "CV, 10 teams", verdicts(challenge().among(list(challenge().models)[2:12]), 41, studies)
    yield "KC, six targets", verdicts(kvasir_counts(), 43, studies // 2, targets=6)


def more_patients(population: Population, patients: int, studies: int) -> Outcomes:
    """Where a verdict is unknown: is it settled with as many more patients as it asks for?"""
    found, random = new_outcomes(), np.random.default_rng([5, patients])

    def home(size: int, metric: str) -> tuple[str, float]:
        view, tables = population.draw(size, random), TableBuilder()
        add_verdicts(tables, list(_rankings(view).values()), [view.target], Options())
        rows = tables.frame("verdict_by_metric").query(f"metric == '{metric}'")
        return rows["status"].iloc[0], rows["more_groups"].iloc[0]

    for _ in range(studies):
        for metric in SHOWN[:2]:
            if (more := home(patients, metric)[1]) <= 1000:
                found["settled"][metric].append(home(patients + int(more), metric)[0] != "unknown")
    return found


def more_patients_rows(studies: int) -> Iterator[Row]:
    for distance in (0.0, 0.017, 0.03):
        yield f"GH, {distance} apart, 20", more_patients(pairs_apart(distance)[0], 20, studies // 2)


TABLES: dict[str, Callable[[int], Iterator[Row]]] = {
    "intervals": interval_rows,
    "classes": class_rows,
    "yes-no": yes_no_rows,
    "agreement": agreement_rows,
    "verdicts": verdict_rows,
    "more-patients": more_patients_rows,
    "synthetic": synthetic_rows,
}


def describe(figure: str, values: dict[str, list[float]]) -> str:
    """For all nine metrics, the three that are shown and the worst. Few cases are counted."""
    means = {metric: 100 * np.mean(cases) for metric, cases in values.items() if cases}
    order = YES_NO_METRICS if "npv" in values else (*SHOWN, *WITH_INTERVALS)
    shown = [name for name in order if name in values]
    texts = [
        f"{means[name]:.0f}" + (f" (n={len(values[name])})" if len(values[name]) < 100 else "")
        if name in means
        else "-"
        for name in shown
    ]
    if len(means) == len(METRICS):
        worst = max if figure.startswith(("marked", "width")) else min
        texts[-1] += f" [{worst(means.values()):.0f}]"
    return f"{figure} {' / '.join(texts)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of: {', '.join(TABLES)}")
    parser.add_argument("--studies", type=int, default=500)
    arguments = parser.parse_args()
    for table in arguments.tables or TABLES:
        print(f"\n{table}")
        for name, outcomes in TABLES[table](arguments.studies):
            print(f"  {name}:", "; ".join(map(describe, outcomes, outcomes.values())), flush=True)
