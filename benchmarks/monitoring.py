"""How often `monitor` raises a false alarm, how soon it catches a change, and its time.

    python benchmarks/monitoring.py [null] [change] [time] [--runs N]

All predictions are real ones from RANKSHIFT_REFERENCE_DATA, and the method was fixed before it
saw any. Each run draws a reference of its own, independently of its periods, so the reference has
its whole sampling error. The rival is the same rank test of each period alone against the
reference, with Bonferroni's correction for the signs and the 24 periods.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from populations import Population, challenge, gastrohun, reference_data
from scipy.special import ndtri

import rankshift
from rankshift.stats.monitoring.alarm import Promise, Subgroup, Watch
from rankshift.stats.monitoring.rank_sums import to_levels
from rankshift.stats.monitoring.visits import REFERENCE, Split, Stream, Visits
from rankshift.stats.tallies import Floats, Ints
from rankshift.tools.monitor.signs import Outputs, visit_means

PERIODS, VERSIONS = 24, 20
Random = np.random.Generator
Pool = Floats  # (versions, patients, signs). In a version, each patient has other frames.


@dataclass(frozen=True)
class History:
    sizes: Sequence[int]  # of the reference, and then of each period
    values: Floats
    patients: Ints | None = None  # if some come back
    scanners: Ints | None = None


def as_pool(outputs: Outputs, scores: Floats, patients: Ints, versions: int = 1) -> Pool:
    """With several `versions`, each draws every patient's frames again, with replacement."""
    signs, random = outputs.with_rule(None, "").signs(scores), np.random.default_rng(0)
    order, sizes = np.argsort(patients, kind="stable"), np.bincount(patients)
    starts, pool = (sizes.cumsum() - sizes)[patients], []
    for _ in range(versions):
        drawn = order[starts + random.integers(sizes[patients])]
        rows = drawn if versions > 1 else np.arange(len(patients))
        pool.append(visit_means({sign: values[rows] for sign, values in signs.items()}, patients))
    return np.array(pool)


def one_score(scores: pd.Series, patients: Ints) -> Pool:
    return as_pool(Outputs(("0", "1")), np.column_stack([1 - scores, scores]), patients)


@cache
def scanner(name: str) -> list[Pool]:
    table = pd.read_csv(reference_data() / "scanners" / f"{name}.csv")
    return [one_score(table["pred1"], table["id"].factorize()[0])]


@cache
def of_models(population: Callable[[], Population]) -> list[Pool]:
    found = population()
    runs = (runs[0].scores for runs in found.models.values())
    return [as_pool(Outputs(found.classes), run, found.patients, VERSIONS) for run in runs]


@cache
def chexpert() -> list[Pool]:
    files = sorted((reference_data() / "chexpert" / "predictions").glob("*.csv"))
    tables = (pd.read_csv(file, index_col="Study") for file in files)
    return [as_pool(Outputs(tuple(t), True), t.to_numpy(), np.arange(len(t))) for t in tables]


@cache
def melanoma(site: str) -> list[Pool]:
    """The models that were trained at the third site."""
    files = sorted((reference_data() / "melanoma-sites/predictions" / site).glob("*-ros_*.csv"))
    return [one_score(s, np.arange(len(s))) for s in (pd.read_csv(f)["pred"] for f in files)]


def draw(pool: Pool, patients: Ints, random: Random) -> Floats:
    return pool[random.integers(len(pool), size=len(patients)), patients]


def period_sizes(size: int | tuple[int, int], random: Random, periods: int) -> list[int]:
    low, high = size if isinstance(size, tuple) else (size, size)
    return list(np.exp(random.uniform(np.log(low), np.log(high), periods)).round().astype(int))


def unchanged(
    pools: list[Pool],
    reference: int,
    size: int | tuple[int, int],
    random: Random,
    periods: int = PERIODS,
) -> History:
    """Different patients if the pool has enough. Otherwise it is the population, and each draw
    from it is a new patient."""
    pool, sizes = pools[random.integers(len(pools))], [reference]
    sizes += period_sizes(size, random, periods)
    patients = random.choice(pool.shape[1], sum(sizes), replace=sum(sizes) > pool.shape[1])
    return History(sizes, draw(pool, patients, random))


def returning(pools: list[Pool], reference: int, size: int, random: Random) -> History:
    """The reference's patients never come again, and the others keep coming, under their names."""
    pool = pools[random.integers(len(pools))]
    first, others = np.split(random.permutation(pool.shape[1]), [reference])
    visits = [first, *(random.choice(others, size, replace=False) for _ in range(PERIODS))]
    patients = np.concatenate(visits)
    return History(list(map(len, visits)), draw(pool, patients, random), patients)


def mixed(
    pools: tuple[list[Pool], list[Pool]],
    reference: int,
    size: int,
    shares: Sequence[float],
    random: Random,
    named: bool = False,
) -> History:
    """`shares` are those of the second pool: in the reference, and then in each period."""
    model, sizes = random.integers(len(pools[0])), [reference, *[size] * (len(shares) - 1)]
    sources = (random.random(sum(sizes)) < np.repeat(shares, sizes)).astype(np.intp)
    values = np.empty((len(sources), pools[0][model].shape[2]))
    for source, pool in enumerate(side[model] for side in pools):
        count = int((sources == source).sum())
        patients = random.choice(pool.shape[1], count, replace=count > pool.shape[1])
        values[sources == source] = draw(pool, patients, random)
    return History(sizes, values, scanners=sources if named else None)


class UntilFirstAlarm(Watch):
    def _judge(self, period: int) -> float:
        return np.nan if self.alarms else super()._judge(period)


def first_alarms(history: History) -> tuple[float, float, float]:
    """The period of `monitor`'s first alarm and of the rival's, or infinity, and where the former
    dates the change."""
    last, promise = len(history.sizes) - 1, Promise()
    periods, numbers = np.repeat(np.arange(last + 1), history.sizes), np.arange(len(history.values))
    levels = to_levels(history.values, history.values[periods == REFERENCE])
    patients = numbers if history.patients is None else history.patients
    everyone = Stream(visits := Visits(periods, patients, levels, numbers), last)
    kinds = () if history.scanners is None else (history.scanners == 0, history.scanners == 1)
    subgroups = [Subgroup(Stream(visits.where(kind), last), everyone) for kind in kinds]
    alarms = UntilFirstAlarm(everyone, subgroups, promise, bool(kinds)).run().alarms
    z = everyone.compare([Split([period], [REFERENCE]) for period in range(1, last + 1)]).z
    limit = -ndtri(promise.false_alarms / promise.horizon / everyone.signs / 2)
    rival = np.flatnonzero((np.abs(z) >= limit).any(axis=1)) + 1
    ours, began = (alarms[0].raised, alarms[0].changed[0]) if alarms else (np.inf, np.nan)
    return ours, float(min(rival, default=np.inf)), began


def repeated(make: Callable[[Random], History], runs: int) -> Floats:
    return np.array([first_alarms(make(np.random.default_rng(run))) for run in range(runs)]).T


def null_rows(runs: int) -> Iterator[list[str]]:
    a, gastro, kvasir = scanner("A"), of_models(gastrohun), of_models(challenge)
    both = a, scanner("B")
    cases: dict[str, Callable[[Random], History]] = {
        "Scanner A | 500 | 50": partial(unchanged, a, 500, 50),
        "Scanner A | 30 | 5 to 200": partial(unchanged, a, 30, (5, 200)),
        "Scanner A, the same 100 returning | 100 | 50": partial(
            returning, [a[0][:, :200]], 100, 50
        ),
        "A and a steady tenth of B, as subgroups | 30 | 50": partial(
            mixed, both, 30, 50, [0.1] * (PERIODS + 1), named=True
        ),
        "GastroHUN, 47 signs | 29 | 15": partial(unchanged, gastro, 29, 15),
        "GastroHUN, the other 29 returning | 29 | 15": partial(returning, gastro, 29, 15),
        "Kvasir, 21 signs | 20 | 10": partial(unchanged, kvasir, 20, 10),
        "Kvasir | 40 | 5 to 200": partial(unchanged, kvasir, 40, (5, 200)),
        "Kvasir, the other 21 returning | 20 | 10": partial(returning, kvasir, 20, 10),
        "CheXpert, five findings | 100 | 15": partial(unchanged, chexpert(), 100, 15),
    }
    yield ["nothing changes | reference | per period", "`monitor`", "rival"]
    for name, make in cases.items():
        yield [name, *(f"{np.isfinite(first).mean():.1%}" for first in repeated(make, runs)[:2])]
    first = repeated(partial(unchanged, a, 500, 30, periods=3 * PERIODS), runs // 2)[:2]
    yield ["Scanner A, 72 periods | 500 | 30", *(f"{np.isfinite(f).mean():.1%}" for f in first)]


def change_rows(runs: int) -> Iterator[list[str]]:
    to_b, updated = ((scanner("A"), scanner(name)) for name in ("B", "A_after_update"))
    sites = melanoma("vm"), melanoma("d7d")
    # The pools, the sizes, the share of the second pool, and the periods before and after.
    cases = [
        ("Scanner B", to_b, 500, 50, 1, 0, 2),
        ("A's update", updated, 500, 50, 1, 0, 2),
        ("A's update", updated, 30, 50, 1, 0, 2),
        ("A's update", updated, 30, 50, 1, 6, 2),
        ("A third from B", to_b, 500, 50, 1 / 3, 6, 18),
        ("A tenth from B", to_b, 1000, 250, 0.1, 0, 24),
        ("A tenth from B", to_b, 1000, 250, 0.1, 6, 18),
        ("A tenth from B", to_b, 100, 250, 0.1, 6, 18),
        ("A tenth from B, with `--subgroup`", to_b, 1000, 250, 0.1, 6, 2),
        ("Melanoma at another site", sites, 300, 50, 1, 6, 18),
    ]
    header = "change | reference | per period | changed periods"
    yield [header, "caught in the first", "by the second", "by the last", "median delay", "dated"]
    for name, pools, reference, size, share, before, after in cases:
        shares = [0] * (before + 1) + [share] * after
        make = partial(mixed, pools, reference, size, shares, named="subgroup" in name)
        *firsts, began = repeated(make, runs)
        delays = [first[first > before] - before for first in firsts]  # without false alarms
        caught = (" / ".join(f"{(d <= n).mean():.0%}" for d in delays) for n in (1, 2, after))
        medians = (np.quantile(d, 0.5, method="higher") for d in delays)
        is_caught = np.isfinite(firsts[0]) & (firsts[0] > before)
        yield [
            f"{name} | {reference:,} | {size} | {before + 1} to {before + after}",
            *caught,
            " / ".join(f"{m:.0f}" if np.isfinite(m) else "later" for m in medians),
            f"{(abs(began[is_caught] - before - 1) <= 1).mean():.0%}",
        ]


def seconds(periods: int, size: int) -> float:
    """Of the processor, for the whole function on tables of scanner A's participants."""
    scores = pd.read_csv(reference_data() / "scanners/A.csv").sort_values("id")["pred1"].to_numpy()
    months = np.repeat(np.arange(periods + 1), [4 * size, *[size] * periods])
    drawn = np.random.default_rng(0).integers(len(scores) // 4, size=len(months))
    rows = pd.DataFrame({"score": scores.reshape(-1, 4)[drawn].ravel(), "month": months.repeat(4)})
    rows = rows.assign(item=rows.index.astype(str) + ".png", patient=rows.index // 4)
    rows["date"] = (np.datetime64("2000-01") + rows["month"].to_numpy()).astype(str)
    reference, new = (side[["item", "score"]] for _, side in rows.groupby(rows["month"] > 0))
    items, start = rows[["item", "patient", "date"]], time.process_time()
    rankshift.monitor(new, reference=reference, items=items, date="date", group="patient")
    return time.process_time() - start


def time_rows(_: int) -> Iterator[list[str]]:
    yield ["periods | items", "seconds", "ratio"]
    seconds(2, 50)  # the imports
    base = np.median([seconds(PERIODS, 250) for _ in range(3)])
    for periods, size in ((PERIODS, 250), (10 * PERIODS, 250), (PERIODS, 2500)):
        taken = base if (periods, size) == (PERIODS, 250) else seconds(periods, size)
        yield [f"{periods} | {4 * size * (periods + 4):,}", f"{taken:.2f}", f"{taken / base:.1f}"]


def main() -> None:
    parts = {"null": null_rows, "change": change_rows, "time": time_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    for part in arguments.parts:
        for number, row in enumerate(parts[part](arguments.runs)):
            print(line := f"| {' | '.join(row)} |", flush=True)
            if number == 0:
                print("| --- " * (line.count("|") - 1) + "|")
        print()


if __name__ == "__main__":
    main()
