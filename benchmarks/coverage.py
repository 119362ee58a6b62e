"""How often the intervals, rank sets and reversals are right, in studies with a known truth.

    python benchmarks/coverage.py [STUDIES]

A study is a sample of groups from a population. Groups differ in size (log-normal) and in their
mix of classes. Frames of one group and class share most of their noise, partly across models.
The truth is a model's score on 40,000 groups. Models of equal skill are truly tied.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import sys
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from rankshift.stats.intervals import Estimates, jackknife_terms
from rankshift.stats.metrics import METRICS, all_metrics, lower_bound
from rankshift.stats.resampling import BootstrapWeights, weighted_metrics
from rankshift.stats.tallies import Floats, Ints, Tallier, concat_tallies

SHOWN = ("macro_f1", "mcc", "mauroc")
PREVALENCE = np.array([0.4, 0.2, 0.15, 0.15, 0.1])
CLASSES = len(PREVALENCE)
# Four models are tied on the first target. Two of them differ clearly on the second, so that one
# false finding is enough for a false reversal. The last two models truly reverse.
SKILLS = np.array([[2.0, 2.0, 2.0, 2.0, 3.2, 0.8], [3.2, 2.0, 2.0, 0.8, 0.8, 3.2]])


@dataclass(frozen=True)
class Design:
    groups: int
    frames: float = 25  # the median per group
    rare_in: int | None = None  # the last class lives in this many groups
    by_frame: bool = False  # resample frames, as if the groups were unknown


@dataclass(frozen=True)
class Outcome:
    """Shares of studies, for each metric of METRICS."""

    covered: Floats
    covered_by_percentiles: Floats
    ranks_covered: Floats
    separated: Floats  # the best model's rank set lies wholly above the worst's
    false_reversal: Floats
    true_reversal: Floats


def sample(
    design: Design, skills: Floats, random: np.random.Generator
) -> tuple[Ints, Ints, list[Floats]]:
    """Truth, groups and each model's probabilities."""
    sizes = np.ceil(design.frames * random.lognormal(0, 0.7, design.groups)).astype(int)
    mix = random.dirichlet(3 * PREVALENCE, design.groups) + 1e-9
    if design.rare_in is not None:
        mix[:, -1] = np.arange(design.groups) < design.rare_in
    bounds = (mix / mix.sum(axis=1, keepdims=True)).cumsum(axis=1)[:, :-1]
    groups = np.repeat(np.arange(design.groups), sizes)
    truth = (random.random((len(groups), 1)) > bounds[groups]).sum(axis=1)

    def per_lesion() -> Floats:
        return random.normal(size=(design.groups, CLASSES, CLASSES))[groups, truth]

    shared, hot = 0.8 * per_lesion(), np.eye(CLASSES)[truth]
    logits = (
        skill * hot + shared + 0.6 * per_lesion() + 0.6 * random.normal(size=hot.shape)
        for skill in skills
    )
    return truth, groups, [softmax(values, axis=1) for values in logits]


def true_scores(design: Design, population: int) -> dict[float, Floats]:
    """By skill. The population keeps the share of groups that have the rare class."""
    rare_in = design.rare_in and design.rare_in * population // design.groups
    whole = replace(design, groups=population, rare_in=rare_in)
    skills = np.unique(SKILLS)
    truth, groups, models = sample(whole, skills, np.random.default_rng(0))
    return {
        skill: all_metrics(Tallier(truth, scores, groups, population).unweighted())[:, 0]
        for skill, scores in zip(skills, models, strict=True)
    }


def estimate(
    design: Design, skills: Floats, random: np.random.Generator, draws: int
) -> tuple[list[Estimates], Floats]:
    """One target's estimates per metric, and the first model's scores in each draw."""
    truth, groups, models = sample(design, skills, random)
    units = np.arange(len(truth)) if design.by_frame else groups
    talliers = [Tallier(truth, scores, units, units[-1] + 1) for scores in models]
    values = np.hstack([all_metrics(tallier.unweighted()) for tallier in talliers])
    left_out = np.stack(
        [all_metrics(concat_tallies(list(tallier.leave_one_out()))) for tallier in talliers], axis=1
    )
    drawn = weighted_metrics(
        talliers[0], BootstrapWeights.plain(units[-1] + 1, draws, random.integers(2**32))
    )
    return list(map(Estimates.from_terms, values, jackknife_terms(left_out))), drawn


def simulate(design: Design, studies: int, population: int = 40_000, draws: int = 1000) -> Outcome:
    known = true_scores(design, population)
    truths = np.array([[known[skill] for skill in target] for target in SKILLS])
    better = SKILLS[:, :, None] > SKILLS[:, None, :]
    reversed_pairs = better[0] & better[1].T
    first, last = 1 + better[0].sum(axis=0), len(better[0]) - better[0].sum(axis=1)
    random = np.random.default_rng([1, design.groups])
    shares = np.zeros((6, len(METRICS)))
    for _ in range(studies):
        first_target, drawn = estimate(design, SKILLS[0], random, draws)
        second_target, _ = estimate(design, SKILLS[1], random, 0)
        for row, metric in enumerate(METRICS):
            truth = truths[0, :, row]
            low, high = first_target[row].interval(lower_bound(metric))
            percentiles = np.quantile(drawn[row], [0.025, 0.975])
            rank_low, rank_high = first_target[row].rank_sets()
            reversals = first_target[row].beats(2) & second_target[row].beats(2).T
            shares[:, row] += [
                np.mean((low <= truth) & (truth <= high)),
                percentiles[0] <= truth[0] <= percentiles[1],
                # A tied model's set must hold every rank of its tie.
                np.all((rank_low <= first) & (last <= rank_high)),
                rank_high[SKILLS[0].argmax()] < rank_low[SKILLS[0].argmin()],
                (reversals & ~reversed_pairs).any(),
                reversals[4, 5],
            ]
    return Outcome(*shares / studies)


DESIGNS = {
    "60 groups": Design(60),
    "25 groups": Design(25),
    "10 groups": Design(10),
    "25 groups, a class in two": Design(25, rare_in=2),
    "25 groups, resampling frames": Design(25, by_frame=True),
}

if __name__ == "__main__":
    studies = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print(f"{studies:,} studies each. Percent for {', '.join(SHOWN)} (range over all nine metrics)")
    for name, design in DESIGNS.items():
        print(name)
        for figure, shares in vars(simulate(design, studies)).items():
            shown = " / ".join(f"{100 * shares[METRICS.index(metric)]:.1f}" for metric in SHOWN)
            span = f"{100 * shares.min():.1f} to {100 * shares.max():.1f}"
            print(f"  {figure:24}{shown}  ({span})", flush=True)
