"""How well `choose` does on real predictions, with no labels and with a few.

    python benchmarks/choosing.py [no-labels] [labels] [verdicts] [cost] [--samples 100]

With `--study FOLDER TARGET`, it hides the labels of one of your study's external targets instead.

The method was developed on the 18 teams' test set and on the melanoma sites. The way of drawing
items was also revised on GastroHUN.
"""

import argparse
import multiprocessing
import resource
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from populations import KVASIR_VIDEO, reference_data
from scipy.special import softmax
from scipy.stats import spearmanr

import rankshift
from rankshift.analysis.evidence import Evidence, Model, Predictions, Target
from rankshift.analysis.run import analyze
from rankshift.config.analysis import Options
from rankshift.inputs.gathering import gather_evidence
from rankshift.inputs.settings import InputSettings
from rankshift.stats.tallies import Floats, Ints
from rankshift.tools.choose.analysis import Background, make_choice
from rankshift.tools.choose.answers import labelled_items
from rankshift.tools.choose.asking import draw_round, item_values
from rankshift.tools.choose.labelling import Labelling
from rankshift.tools.choose.pool import Pool, make_pool
from rankshift.tools.choose.request import Request
from rankshift.tools.choose.sample_estimates import SampleEstimates, estimate, impute
from rankshift.tools.choose.sample_scores import ClassScores
from rankshift.tools.choose.scoring import SoftLabels, projection, score
from rankshift.tools.choose.vote import Vote, rank_by_agreement, take_vote

MELANOMA_SITES = ("d7d", "ros", "vm")
MANY_CLASSES = ("macro_f1", "mcc", "balanced_accuracy")
TEXT_POOLS = ("rte", "mrpc", "cola", "sst2", "domain_drift", "emotion_detection")
YES_OR_NO = ("auroc", "sensitivity", "specificity")


@dataclass(frozen=True)
class Site:
    """A pool whose labels are known, and are shown only when asked for."""

    pool: Pool
    home: dict[str, Floats]  # each model's score at home, by metric

    @cached_property
    def labels(self) -> pd.Series:
        return self.pool.view.column("label", "").set_axis(self.pool.items)

    @cached_property
    def truth(self) -> Ints:
        return np.searchsorted(self.pool.classes, self.labels.to_numpy(str))

    @cached_property
    def vote(self) -> Vote:
        return take_vote(self.pool)

    def scores(self, metric: str, rows: Ints | None = None) -> Floats:
        """The plain scores, on all items or on some."""
        pool = self.pool if rows is None else self.pool.at(rows)
        labels = [
            SoftLabels(projection(pool, metric)[self.truth if rows is None else self.truth[rows]])
        ]
        return np.array([score(pool, model, metric, labels)[0] for model in pool.models])

    def ask(self, metric: str, rounds: tuple[int, ...], seeds: range) -> Iterator[Request]:
        empty = Request.empty(self.pool)
        first = item_values(self.pool, self.vote, metric, empty, {})
        for seed in seeds:
            request = draw_round(self.pool, self.vote.top_class, first, empty, rounds[0], seed)
            for more in rounds[1:]:
                values = item_values(self.pool, self.vote, metric, request, self.answers(request))
                request = draw_round(self.pool, self.vote.top_class, values, request, more, seed)
            yield request

    def answers(self, request: Request) -> dict[str, str]:
        return self.labels.iloc[request.asked].to_dict()

    def estimate(self, request: Request, metric: str) -> SampleEstimates:
        labelled = labelled_items(self.answers(request), request, self.pool)
        return estimate(self.pool, impute(self.vote, labelled), metric)


def site_of(evidence: Evidence, name: str) -> Site:
    return Site(make_pool(evidence, name, Options(), None), {})


@cache
def challenge() -> Evidence:
    folder = reference_data() / "cv2024-challenge"
    files = {n: (folder / f"{n}_data.xlsx", folder / n) for n in ("validation", "test")}
    return gather_evidence(files, InputSettings(group_pattern=KVASIR_VIDEO)).evidence


def teams() -> list[Site]:
    home = site_of(challenge(), "validation")
    return [replace(site_of(challenge(), "test"), home={m: home.scores(m) for m in MANY_CLASSES})]


def teams_at_home() -> list[Site]:
    return [site_of(challenge(), "validation")]


def gastrohun() -> list[Site]:
    folder = reference_data() / "gastrohun" / "scenario-a"
    files = {"test": (folder / "truth.csv", folder / "predictions")}
    return [site_of(gather_evidence(files, InputSettings(group="patient")).evidence, "test")]


@cache
def melanoma() -> list[Site]:
    """For each site and seed, the six models from other sites. Home is where each was trained."""
    folder = reference_data() / "melanoma-sites"
    files = {s: (folder / f"{s}.csv", folder / "predictions" / s) for s in MELANOMA_SITES}
    settings = InputSettings(label_column="target")
    evidence = gather_evidence(files, replace(settings, models=folder / "models.csv")).evidence

    def among(name: str, seed: str, models: list[str]) -> Site:
        cells = [c for c in evidence.predictions if c.seed == seed and c.model in models]
        return site_of(replace(evidence, predictions=cells), name)

    sites = []
    for name in MELANOMA_SITES:
        for seed in sorted({cell.seed for cell in evidence.predictions}):
            site = among(name, seed, [m.name for m in evidence.models if not m.name.endswith(name)])
            at_home = [among(model.rpartition("-")[2], seed, [model]) for model in site.pool.models]
            home = {
                m: np.concatenate([one.scores(m) for one in at_home])
                for m in (*YES_OR_NO, "macro_f1")
            }
            sites.append(replace(site, home=home))
    return sites


def site_of_arrays(
    name: str, truth: Ints, scores: Floats, groups: Ints | None = None, labels_only: bool = False
) -> Site:
    """`scores` have shape (models, items, classes), whose columns `truth` (items,) indexes."""
    classes = tuple(map(str, range(scores.shape[2])))
    items = pd.DataFrame({"item": [f"{n:07}" for n in range(len(truth))], "label": truth})
    items = items.assign(dataset=name, group="" if groups is None else groups).astype(str)
    cells = [
        Predictions(f"m{n}", name, "", classes, np.asarray(own, float), labels_only=labels_only)
        for n, own in enumerate(scores)
    ]
    models = [Model(cell.model) for cell in cells]
    return site_of(Evidence([Target(name, {"": items})], models, cells), name)


def text_pool(name: str) -> list[Site]:
    """Models of text that give only labels."""
    stored = np.load(reference_data() / "model-pools" / f"{name}.npz")
    classes = np.union1d(stored["truth"], stored["predicted"])
    truth, predicted = (np.searchsorted(classes, stored[key]) for key in ("truth", "predicted"))
    return [site_of_arrays(name, truth, np.eye(len(classes))[predicted], labels_only=True)]


def chexpert() -> list[Site]:
    """Each of five findings, with ten models. Scores above 1 are cut off."""
    folder = reference_data() / "chexpert"
    truth = pd.read_csv(folder / "groundtruth.csv", index_col=0)
    tables = [pd.read_csv(file, index_col=0) for file in sorted(folder.glob("predictions/*.csv"))]
    sites = []
    for finding in tables[0]:
        risks = np.stack([table.loc[truth.index, finding].clip(0, 1) for table in tables])
        scores = np.stack([1 - risks, risks], axis=2)
        sites.append(site_of_arrays(finding, truth[finding].to_numpy(int), scores))
    return sites


def of_study(folder: str, target: str) -> list[Site]:
    rows = rankshift.load_results(folder).predictions(target).query("not repeat")
    columns = [column for column in rows if column.startswith("p_")]
    classes = tuple(column.removeprefix("p_") for column in columns)
    by_cell = dict(iter(rows.groupby(["model", "fold", "seed"], sort=False)))
    cells = [
        Predictions(model, target, "", classes, table[columns].to_numpy(), fold, seed)
        for (model, fold, seed), table in by_cell.items()
    ]
    first = next(iter(by_cell.values())).reset_index()
    items = first[["item", "dataset", "group"]].assign(label=first["truth"])
    models = list(map(Model, rows["model"].unique()))
    return [site_of(Evidence([Target(target, {"": items})], models, cells), target)]


POOLS: dict[str, tuple[Callable[[], list[Site]], tuple[str, ...]]] = {
    "18 teams, test": (teams, MANY_CLASSES),
    "Melanoma": (melanoma, YES_OR_NO),
    "GastroHUN": (gastrohun, MANY_CLASSES),
    "18 teams, validation": (teams_at_home, MANY_CLASSES),
}
WITHOUT_LABELS_ONLY: dict[str, tuple[Callable[[], list[Site]], tuple[str, ...]]] = {
    "CheXpert": (chexpert, YES_OR_NO),
    **{name: (partial(text_pool, name), ("macro_f1",)) for name in TEXT_POOLS},
}
VERDICT_METRICS: dict[str, Any] = {
    "18 teams, test": "mcc",
    "Melanoma": "auroc",
    "GastroHUN": "macro_f1",
}


def regret(true: Floats, criterion: Floats) -> float:
    best = np.nan_to_num(criterion, nan=-1) >= np.nanmax(np.append(criterion, -1)) - 1e-12
    return float(true.max() - true[best].mean())


def show(rows: Mapping[Any, list[dict[str, Any]]], *keys: str) -> None:
    print(f"| {' | '.join([*keys, *next(iter(rows.values()))[0]])} |")
    for key, samples in rows.items():
        means = pd.DataFrame(samples).mean()
        cells = [f"{v:.0%}" if "%" in name else f"{v:.3f}" for name, v in means.items()]
        print(f"| {' | '.join([*map(str, key), *cells])} |", flush=True)
    print()


def no_labels(_: int) -> None:
    rows = defaultdict(list)
    for title, (sites, metrics) in (POOLS | WITHOUT_LABELS_ONLY).items():
        for site in sites():
            for metric in (*metrics[:1], "macro_f1") if metrics == YES_OR_NO else metrics:
                true, home = site.scores(metric), site.home.get(metric)
                agreement = rank_by_agreement(site.pool, site.vote, metric, 0)[
                    "agreement"
                ].to_numpy()
                row = {
                    "regret: agreement": regret(true, agreement),
                    "home": np.nan if home is None else regret(true, home),
                    "random": true.max() - true.mean(),
                    "rho: agreement": spearmanr(true, agreement)[0],
                    "rho: home": np.nan if home is None else spearmanr(true, home)[0],
                }
                rows[title, metric].append(row)
                if metric == "auroc" and home is not None:
                    rows[f"{title}, {site.pool.name}", metric].append(row)
    show(rows, "pool", "metric")


def labels(samples: int) -> None:
    rows = defaultdict(list)
    for title, (sites, metrics) in POOLS.items():
        plans = [(100,), (400,), *([(50, 50)] if sites is teams else [])]
        for number, site in enumerate(sites()):
            seeds = range(number, samples, len(sites()))
            for metric, rounds in ((m, r) for r in plans for m in metrics):
                true = site.scores(metric)
                for seed, request in zip(seeds, site.ask(metric, rounds, seeds), strict=True):
                    found = site.estimate(request, metric)
                    low, high = found.interval(groups=False)
                    drawn = np.random.default_rng(seed).permutation(site.pool.size)[: sum(rounds)]
                    plain = site.scores(metric, np.sort(drawn))
                    rows[title, " + ".join(map(str, rounds)), metric].append(
                        {
                            "error: chosen": np.abs(found.value - true).mean(),
                            "error: random": np.abs(plain - true).mean(),
                            "regret: chosen": regret(true, found.value),
                            "regret: random": regret(true, plain),
                            "covered %": np.mean((low - 1e-9 <= true) & (true <= high + 1e-9)),
                            "half width": np.mean(high - low) / 2,
                        }
                    )
    show(rows, "pool", "labels", "metric")


def with_other_patients(site: Site, seed: int) -> Site:
    """The site's patients, drawn with replacement. Each is a new one."""
    groups, view = site.pool.groups, site.pool.view
    drawn = np.random.default_rng(seed).integers(groups.max() + 1, size=groups.max() + 1)
    members = np.split(view.parts[""].rows[np.argsort(groups)], np.bincount(groups).cumsum()[:-1])
    rows = np.concatenate([members[group] for group in drawn])
    patients = np.repeat(np.arange(len(drawn)), [len(members[group]) for group in drawn])
    table = view.target.parts[""].iloc[rows].assign(item=np.arange(len(rows)).astype(str))
    table["group"] = patients.astype(str) if site.pool.has_groups else ""
    cells = [replace(cell, scores=cell.scores[rows], logits=None) for cell in view.cells]
    target = replace(view.target, parts={"": table})
    return site_of(Evidence([target], list(map(Model, site.pool.models)), cells), target.name)


def verdicts(samples: int) -> None:
    """Against the scores on the whole population, from which each sample draws other patients."""
    rows = defaultdict(list)
    for title, metric in VERDICT_METRICS.items():
        for seed in range(samples):
            if seed == 0:
                populations = POOLS[title][0]()
            population = populations[seed % len(populations)]
            true, site = population.scores(metric), with_other_patients(population, seed)
            for count in (100, 400):
                request = next(site.ask(metric, (count,), range(seed, seed + 1)))
                labelled = labelled_items(site.answers(request), request, site.pool)
                scores = ClassScores(site.pool, site.vote, labelled, Options(metric=metric))
                best, (low, high) = int(scores.leading.value.argmax()), scores.leading.interval()
                models = site.pool.models
                status = [scores.verdict(m, m == models[best]).status for m in models]
                rows[title, count, metric].append(
                    {
                        "covered %": np.mean((low <= true) & (true <= high)),
                        "holds %": status[best] == "holds",
                        "falsely %": status[best] == "holds" and true.max() - true[best] > 0.02,
                        "the best fails %": status[true.argmax()] == "fails",
                    }
                )
    show(rows, "pool", "labels", "metric")


def large_evidence(models: int = 50, items: int = 500_000, classes: int = 10) -> Evidence:
    random = np.random.default_rng(0)
    truth, names = random.integers(classes, size=items), tuple(map(str, range(classes)))
    columns = {"item": np.arange(items), "label": truth, "group": random.integers(50, size=items)}
    table = pd.DataFrame(columns).astype(str).assign(dataset="large")
    cells = []
    for model in range(models):
        logits = random.normal(size=(items, classes))
        logits[np.arange(items), truth] += 2 + model / models
        cells.append(Predictions(f"m{model}", "large", "", names, softmax(logits, axis=1)))
    return Evidence([Target("large", {"": table})], [Model(c.model) for c in cells], cells)


def timed(step: str) -> tuple[float, float]:
    """Seconds, and peak gigabytes, in a process of its own."""
    evidence, started = large_evidence(), time.process_time()
    if step == "compare":
        analyze(evidence, Options())
    else:
        site = site_of(evidence, "large")
        request = Request.empty(site.pool)
        if step == "choose --ask":
            request = next(site.ask("macro_f1", (100,), range(1)))
        elif step == "choose --answers":  # as if drawn earlier
            even = np.full(site.pool.size, 1 / site.pool.size)
            request = draw_round(site.pool, site.vote.top_class, even, request, 100, 0)
        answers = site.answers(request) if step == "choose --answers" else {}
        labelling = Labelling(site.pool, reference_data(), request, answers)
        make_choice(site.pool, site.vote, request, labelling, Options(), Background())
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def cost(_: int) -> None:
    """50 models and 500,000 synthetic items. Reading the files is the same, and is left out."""
    found = {}
    for step in ("compare", "choose", "choose --ask", "choose --answers"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            seconds, memory = found[step] = process.submit(timed, step).result()
        ratios = np.divide(found[step], found["compare"])
        print(
            f"| {step} | {seconds:.0f} s, {ratios[0]:.2f} | {memory:.2f} GB, {ratios[1]:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    tables = {"no-labels": no_labels, "labels": labels, "verdicts": verdicts, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--study", nargs=2, metavar=("FOLDER", "TARGET"))
    arguments = parser.parse_args()
    if arguments.study:
        POOLS = {arguments.study[1]: (cache(partial(of_study, *arguments.study)), MANY_CLASSES)}
        WITHOUT_LABELS_ONLY = {}
        VERDICT_METRICS = {arguments.study[1]: "macro_f1"}
    for table in arguments.tables:
        tables[table](arguments.samples)
