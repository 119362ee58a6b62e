"""How much `adapt` gains on real predictions, and whether its promises and intervals hold.

    python benchmarks/adapting.py [gains] [promises] [no-labels] [cost] [--samples 40]

Every score is on the items that were not labelled. The method was designed on the pools with a
star. The others had no part in it.
"""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import choosing
import numpy as np
import pandas as pd
from choosing import chexpert, gastrohun, melanoma, site_of_arrays, teams, text_pool
from populations import reference_data
from sklearn.metrics import f1_score, matthews_corrcoef

from rankshift.errors import InputError
from rankshift.stats.tallies import Floats, Ints
from rankshift.stats.thresholds import for_sensitivity
from rankshift.tools.adapt.analysis import adapt_by_answers
from rankshift.tools.adapt.options import AdaptOptions
from rankshift.tools.adapt.reading import Site
from rankshift.tools.adapt.saved import ClassMap
from rankshift.tools.adapt.with_labels import Fitting
from rankshift.tools.adapt.without_labels import Matching
from rankshift.tools.choose.answers import Labelled

FIRST_SEED = 1000  # lower ones were used to design the method
SCORERS = {"macro_f1": partial(f1_score, average="macro"), "mcc": matthews_corrcoef}
Sites = Callable[[], list[choosing.Site]]


@dataclass(frozen=True)
class Case:
    title: str
    sites: Sites
    labels: int = 100
    draw: str = "random"  # or "asked" by `choose`, or whole "patients"
    metric: str = "macro_f1"
    max_models: int | None = None
    target: float | None = None  # by default, 0.01 below choosing

    def samples(self, count: int) -> Iterator[tuple[Site, Ints, Ints]]:
        """Each with the rows that are not labelled, and the truth of all."""
        sites = self.sites()
        for number, known in enumerate(sites):
            seeds = range(FIRST_SEED + number, FIRST_SEED + count, len(sites))
            for rows, chances in self._draws(known, seeds):
                others = np.setdiff1d(np.arange(known.pool.size), rows)
                yield with_labels(known, np.sort(rows), chances), others, known.truth

    def _draws(self, known: choosing.Site, seeds: range) -> Iterator[tuple[Ints, Floats | None]]:
        if self.draw == "asked":
            requests = known.ask(self.metric, (self.labels,), seeds)
            yield from ((request.asked, request.chances[:, 0]) for request in requests)
            return
        groups = known.pool.groups if self.draw == "patients" else np.arange(known.pool.size)
        for seed in seeds:
            places = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
            yield np.flatnonzero(places <= np.sort(places)[self.labels - 1]), None


def with_labels(known: choosing.Site, rows: Ints, chances: Floats | None = None) -> Site:
    pool = known.pool
    chances = np.full(pool.size, len(rows) / pool.size) if chances is None else chances
    return Site(pool, ClassMap.of(pool), Labelled(rows, known.truth[rows], chances))


def melanoma_at(*names: str) -> list[choosing.Site]:
    return [site for site in melanoma() if site.pool.name in names]


@cache
def scanner(name: str) -> choosing.Site:
    table = pd.read_csv(reference_data() / "scanners" / f"{name}.csv")
    scores = np.column_stack([1 - table["pred1"], table["pred1"]])[None]
    return site_of_arrays(
        name, table["malignant"].to_numpy(int), scores, table["id"].factorize()[0]
    )


GAINS = (
    Case("18 teams*", teams, target=0.31),
    Case("18 teams*", teams, draw="asked", target=0.31),
    Case("18 teams*", teams, metric="mcc", target=0.51),
    Case("18 teams*", teams, draw="asked", metric="mcc", target=0.51),
    Case("18 teams*, at most three", teams, max_models=3, target=0.29),
    Case("GastroHUN*", gastrohun),
    Case("GastroHUN*", gastrohun, draw="patients"),
    *(Case(n + "*" * (n in ("rte", "mrpc")), partial(text_pool, n)) for n in choosing.TEXT_POOLS),
    Case("Melanoma, ros and vm", partial(melanoma_at, "ros", "vm")),
    Case("CheXpert", chexpert),
)
PROMISES = (
    Case("Melanoma, d7d*", partial(melanoma_at, "d7d"), 400),
    Case("Melanoma, ros and vm", partial(melanoma_at, "ros", "vm"), 400),
    Case("Melanoma, ros and vm", partial(melanoma_at, "ros", "vm"), 400, "asked"),
    Case("Scanner B", lambda: [scanner("B")], 6000, "patients"),
)


def print_row(cells: Sequence[object]) -> None:
    shown = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def gains(samples: int) -> None:
    """Intervals take ten times as long, so only every other sample gets them."""
    scored = "choosing", "adapting", "its error", "target", "met", "kept plain"
    told = "`after`: bias", "typical miss", "margin", "covered", "its gain too"
    print_row(["pool", "labels", "metric", *scored, *told])
    for case in GAINS:
        drawn = enumerate(case.samples(samples))
        rows = pd.DataFrame([_gain(case, *sample, n % 2 == 0) for n, sample in drawn])
        mean = rows.mean()
        target = mean["choosing"] - 0.01 if case.target is None else case.target
        scores = mean["choosing"], mean["adapting"], rows["adapting"].sem(), target
        checks = [f"{mean[name]:.0%}" for name in ("covered", "gain covered")]
        outcome = "yes" if mean["adapting"] >= target else "NO", f"{mean['plain']:.0%}"
        names = case.title, f"{case.labels} {case.draw}", case.metric
        print_row(
            [*names, *scores, *outcome, mean["bias"], mean["miss"] ** 0.5, mean["margin"], *checks]
        )


def _gain(case: Case, site: Site, others: Ints, truth: Ints, intervals: bool) -> dict[str, float]:
    """The rival takes the model with the best score on the same labels. Ties count equally."""
    options: dict[str, Any] = {"metric": case.metric, "max_models": case.max_models}
    fitting, answers = Fitting(site, AdaptOptions(predictions="", **options)), site.answers

    def score(calls: Ints) -> float:
        return float(SCORERS[case.metric](truth[others], calls[others]))

    calls = np.stack([site.pool.probabilities(model).argmax(axis=1) for model in site.pool.models])
    labels = np.eye(len(site.classes.names))[answers.labels] * answers.weights[:, None]
    seen = fitting.goal.of_calls(calls[:, answers.rows], labels)
    after = score(fitting.adapter.tilted(fitting.probabilities).argmax(axis=1))
    row = {
        "choosing": float(np.mean([score(own) for own in calls[seen >= seen.max() - 1e-12]])),
        "adapting": after,
        "plain": float(fitting.adapter.method == "plain"),
    }
    if intervals:
        told = fitting.scorer.gain(case.metric, fitting.before, fitting.after)
        gain = after - score(calls[site.pool.models.index(fitting.choice.plain.models[0])])
        row["bias"], row["covered"] = (
            told["after"] - after,
            float(told["low"] <= after <= told["high"]),
        )
        row["miss"], row["margin"] = row["bias"] ** 2, (told["high"] - told["low"]) / 2
        row["gain covered"] = float(told["gain_low"] <= gain <= told["gain_high"])
    return row


def promises(samples: int) -> None:
    """A sensitivity of 90% at 90% confidence. The rival sets 90% on the same labels and scores."""
    ours = "refused", "kept", "kept on all items", "specificity"
    print_row(["pool", "labels", *ours, "the rival: kept", "its specificity"])
    options = AdaptOptions(predictions="", sensitivity=0.9, confidence=0.9)
    for case in PROMISES:
        rows = []
        for site, others, truth in case.samples(count := 3 * samples // 2):
            try:
                threshold = (fitting := Fitting(site, options)).thresholds[1]
            except InputError:
                continue
            scores, answers = fitting.probabilities[:, 1], site.answers
            simple = for_sensitivity(answers.labels == 1, scores[answers.rows], 0.9)
            rates = [_rates(truth[others], scores[others] >= t) for t in (threshold, simple)]
            rows.append([figure for found, clear in rates for figure in (found >= 0.9, clear)])
            rows[-1].append(_rates(truth, scores >= threshold)[0] >= 0.9)
        kept, specificity, rival, its, on_all = np.mean(rows, axis=0)
        names = case.title, f"{case.labels} {case.draw}", f"{1 - len(rows) / count:.0%}"
        print_row([*names, f"{kept:.0%}", f"{on_all:.0%}", specificity, f"{rival:.0%}", its])


def _rates(truth: Ints, called: Any) -> tuple[float, float]:
    return called[truth == 1].mean(), 1 - called[truth == 0].mean()


def no_labels(_: int) -> None:
    """Each site's true prevalence is given."""
    print("| home | site | at home | at home's threshold | moved | within 0.03 |")
    pairs = [(scanner("A"), scanner(name), 0.82) for name in ("B", "A_after_update")]
    for home, there, wanted in pairs:
        site, known = with_labels(there, np.arange(0)), with_labels(home, np.arange(home.pool.size))
        matching = Matching(site, known, wanted, float(there.truth.mean()))
        old, *at_home = matching.at_home(matching.model)
        scores = there.pool.probabilities(matching.model)[:, 1]
        new = matching.threshold(matching.prevalence)
        before, after = (_rates(there.truth, scores >= threshold) for threshold in (old, new))
        shown = ["{:.3f}, {:.3f}".format(*rates) for rates in (at_home, before, after)]
        is_close = np.abs(np.subtract(after, at_home)).max() <= 0.03
        print_row([home.pool.name, there.pool.name, *shown, "yes" if is_close else "NO"])


def timed_adapt() -> tuple[float, float]:
    """As `choosing.timed`, with 100 random labels. It includes writing a row per item."""
    evidence, started = choosing.large_evidence(), time.process_time()
    known = choosing.site_of(evidence, "large")
    rows = np.sort(np.random.default_rng(0).permutation(known.pool.size)[:100])
    found = adapt_by_answers(with_labels(known, rows), AdaptOptions(predictions=""))
    with TemporaryDirectory() as folder:
        found.save_tables(Path(folder))
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def cost(_: int) -> None:
    """50 models and 500,000 synthetic items. Reading the files is the same, and is left out."""
    found = []
    for step in (partial(choosing.timed, "compare"), timed_adapt):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            found.append(process.submit(step).result())
    print("| | seconds | peak GB |")
    for name, figures in zip(("compare", "adapt"), found, strict=True):
        print_row([name, *figures])
    print_row(["ratio", *np.divide(found[1], found[0])])


if __name__ == "__main__":
    tables = {"gains": gains, "promises": promises, "no-labels": no_labels, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--samples", type=int, default=40)
    arguments = parser.parse_args()
    for table in arguments.tables:
        tables[table](arguments.samples)
        print()
