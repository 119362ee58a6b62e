"""How often a requirement, or a verdict without thin classes, is judged wrongly.

    python benchmarks/good_enough.py [compare] [choose] [thin] [--studies N]

A study draws patients with replacement from real predictions, which RANKSHIFT_REFERENCE_DATA
holds. The requirement lies just above the truly best model's score, so that every `met` is false.
"Plain" is the rival rule: the winner's own 95% interval. Figures are percent of the studies.
The bounds were widened after seeing the rows with a star.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache

import choosing
import numpy as np
import pandas as pd
from populations import Population, challenge, gastrohun, melanoma, tied
from yes_no_population import YesNoPopulation

from rankshift.analysis.acceptance import judge_requirements
from rankshift.analysis.ranked_scores import Ranking
from rankshift.analysis.recommendation import add_verdicts
from rankshift.analysis.required_scores import acceptance_table
from rankshift.analysis.scoring import score_view
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.thin_classes import with_other_classes
from rankshift.config.analysis import Options
from rankshift.stats.metrics import point_scores
from rankshift.stats.tallies import Floats
from rankshift.tools.choose.answers import labelled_items
from rankshift.tools.choose.sample_scores import ClassScores

CLEARLY_BELOW = 0.1  # a requirement that the best model should be shown to meet
MARGIN = Options().margin
Outcome = tuple[tuple[str, str], Mapping[str, bool]]  # of one study, under its row's title


def judged(table: pd.DataFrame, plain_low: float, best: float) -> dict[str, bool]:
    """`table` has the bounds, which don't depend on the required score."""
    return {
        "false met": bool((table["low"] > best + 1e-9).any()),
        "plain": bool(plain_low > best + 1e-9),
        "falsely none is good enough": bool((table["high"] < best - 1e-9).all()),
        f"met {CLEARLY_BELOW} lower": bool((table["low"] >= best - CLEARLY_BELOW).any()),
    }


def by_compare(ranking: Ranking, true: Floats) -> dict[str, bool]:
    options, estimates = Options(good_enough={ranking.metric: 0.5}), ranking.estimates
    table = acceptance_table([ranking], [ranking.view.name], {}, options)
    return judged(table, estimates.interval()[0][estimates.value.argmax()], true.max())


def compare(studies: int) -> Iterator[Outcome]:
    random, teams = np.random.default_rng(0), list(challenge().models)
    close = ["resnet18", "resnet34", "resnet50"]
    first, last = list(gastrohun().models)[:3], list(gastrohun().models)[-3:]
    by_class: dict[str, tuple[Population, int]] = {
        "GH, 16 models, 58 patients": (gastrohun(), 58),
        "GH, 16 models, 20": (gastrohun(), 20),
        "GH, three tied*, 20": (tied(gastrohun().among(close), close), 20),
        "GH, one model*, 20": (gastrohun().among(close[:1]), 20),
        "GH, three others tied, 10": (tied(gastrohun().among(first), first), 10),
        "GH, three others tied*, 30": (tied(gastrohun().among(first), first), 30),
        "GH, three more tied, 45": (tied(gastrohun().among(last), last), 45),
        "GH, another model, 40": (gastrohun().among(list(gastrohun().models)[-1:]), 40),
        "CV, 10 teams, 41 videos": (challenge().among(teams[2:12]), 41),
        "CV, one team, 41": (challenge().among(teams[2:3]), 41),
    }
    for title, (population, patients) in by_class.items():
        for _ in range(studies):
            rankings = score_view(view := population.draw(patients, random)).rankings
            for metric in ("macro_f1", "mcc", "mauroc"):
                true = population.true_scores(metric, view)
                yield (title, metric), by_compare(rankings[metric], true)
    lesions = {
        "Melanoma, 9 models, 200 images": (melanoma("ros"), ["0"], 200),
        "Melanoma, one model, 60": (
            melanoma("vm").among(list(melanoma("vm").models)[:1]),
            ["0"],
            60,
        ),
        "CV, 10 teams, lesion or not, 41": (challenge().among(teams[2:12]), ["Normal"], 41),
    }
    for title, (population, negative, patients) in lesions.items():
        asked = YesNoPopulation.of(population, negative, sensitivity=0.9)
        for _ in range(studies):
            rankings = score_view(asked.draw(patients, random)).rankings
            for metric in ("auroc", "sensitivity", "specificity"):
                yield (title, metric), by_compare(rankings[metric], asked.true[metric].to_numpy())


def choose(studies: int) -> Iterator[Outcome]:
    """From 100 labels that `choose` asks for."""
    for title, metric in choosing.VERDICT_METRICS.items():
        populations = choosing.POOLS[title][0]()
        for seed in range(studies // 3):
            population = populations[seed % len(populations)]
            site = choosing.with_other_patients(population, seed)
            request = next(site.ask(metric, (100,), range(seed, seed + 1)))
            labelled = labelled_items(site.answers(request), request, site.pool)
            scores = ClassScores(site.pool, site.vote, labelled, Options(metric=metric))
            found, required = scores.leading, {metric: 0.5}
            table = judge_requirements(
                required, [""], site.pool.models, lambda _, *asked, s=scores: s.bounds(*asked)
            )
            low = found.interval()[0][found.value.argmax()]
            yield (title, metric), judged(table, low, population.scores(metric).max())


def thin(studies: int) -> Iterator[Outcome]:
    """Macro F1 on the teams' videos, in the studies where a class lies in one or two."""
    random, teams = np.random.default_rng(1), list(challenge().models)
    for title, models in (("CV, teams 3 to 8", teams[2:8]), ("CV, teams 9 to 14", teams[8:14])):
        population = challenge().among(models)
        for _ in range(studies):
            view = population.draw(41, random)
            rankings = with_other_classes(replace(view, quick=False), score_view(view).rankings)
            if (others := rankings["macro_f1"].others) is None:
                continue
            tables = TableBuilder()
            add_verdicts(tables, [rankings["macro_f1"], rankings["mcc"]], [view.target], Options())
            status = tables.frame("standings").query("metric == 'macro_f1'")["status"].to_numpy()
            kept = [
                n for n, c in enumerate(view.classes) if c in {*view.labels} - {*others.without}
            ]
            true = macro_f1_on(population, tuple(kept))
            behind = true.max() - true
            best = rankings["macro_f1"].estimates.value.argmax()
            outcome = {
                "the winner holds": status[best] == "holds",
                "any model fails": (status == "fails").any(),
                "any false holds": ((status == "holds") & (behind > MARGIN)).any(),
                "the best fails": ((status == "fails") & (behind == 0)).any(),
            }
            yield (title, "macro_f1"), outcome


@cache
def macro_f1_on(population: Population, classes: tuple[int, ...]) -> Floats:
    """Each model's true score on the items of these classes."""
    rows = np.isin(population.truth, classes)
    truth, runs = population.truth[rows], population.models.values()
    return np.array([point_scores(truth, run.scores[rows])["macro_f1"] for run, *_ in runs])


TABLES: dict[str, Callable[[int], Iterator[Outcome]]] = {
    "compare": compare,
    "choose": choose,
    "thin": thin,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE")
    parser.add_argument("--studies", type=int, default=300)
    arguments = parser.parse_args()
    for name in arguments.tables or TABLES:
        rows = defaultdict(list)
        for title, outcome in TABLES[name](arguments.studies):
            rows[title].append(outcome)
        means = {t: {"studies": len(o), **100 * pd.DataFrame(o).mean()} for t, o in rows.items()}
        print(f"\n{name}\n{pd.DataFrame(means).T.round(1).to_string()}", flush=True)


if __name__ == "__main__":
    main()
