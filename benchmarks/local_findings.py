"""How `choose` and `adapt` do on real predictions of several findings.

    python benchmarks/local_findings.py [no-labels] [labels] [verdicts] [gains] [intervals]
                                        [promises] [review] [heads] [--samples 50] [--keep FOLDER]

The pooling was designed on the 18 teams, with each of their nine lesions as a finding. CheXpert
had no part in any method.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import choosing
import numpy as np
import pandas as pd
from choosing import regret, show
from populations import reference_data
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve

from rankshift.analysis.adapting.cross_fitting import Answers
from rankshift.analysis.evidence import Evidence, Model, Predictions, Target
from rankshift.config.analysis import Options
from rankshift.errors import InputError
from rankshift.stats.goals import Goal
from rankshift.stats.tallies import Floats, Ints
from rankshift.stats.thresholds import for_sensitivity
from rankshift.tools.adapt import reading
from rankshift.tools.adapt.options import AdaptOptions
from rankshift.tools.adapt.saved import ClassMap
from rankshift.tools.adapt.with_findings import FindingsFitting
from rankshift.tools.adapt.with_review import Withdrawing
from rankshift.tools.choose.answers import Labelled
from rankshift.tools.choose.asking import draw_round, item_values
from rankshift.tools.choose.finding_scores import FindingScores
from rankshift.tools.choose.pool import Pool, make_pool
from rankshift.tools.choose.request import Request
from rankshift.tools.choose.reviews import Review
from rankshift.tools.choose.vote import Vote, rank_by_agreement, take_vote

FIRST_SEED = 1000  # lower ones were used to design the method
METRICS: tuple[Any, ...] = ("mauroc", "macro_f1")


@dataclass(frozen=True)
class Site:
    marks: Ints  # (items, findings)
    scores: Floats  # (models, items, findings)

    @cached_property
    def pool(self) -> Pool:
        names = [f"{number:07}" for number in range(len(self.marks))]
        items = pd.DataFrame({"item": names, "label": "", "dataset": "site", "group": ""})
        findings = tuple(f"f{number}" for number in range(self.marks.shape[1]))
        cells = [
            Predictions(f"m{number}", "site", "", findings, own, of_findings=True)
            for number, own in enumerate(self.scores)
        ]
        evidence = Evidence([Target("site", {"": items})], [Model(c.model) for c in cells], cells)
        return make_pool(evidence, "site", Options(), None)

    @cached_property
    def vote(self) -> Vote:
        return take_vote(self.pool)

    def score(self, metric: str, scores: Floats, rows: Any = slice(None), at: Any = 0.5) -> float:
        """Over the findings that these `rows` have."""
        marks, scores = self.marks[rows], scores[rows]
        shown = marks.any(axis=0)
        if metric == "mauroc":
            present, ranks = marks[:, shown], rankdata(scores[:, shown], axis=0)
            sizes = present.sum(axis=0)
            wins = (ranks * present).sum(axis=0) - sizes * (sizes + 1) / 2
            return float(np.mean(wins / (sizes * (len(marks) - sizes))))
        called = scores >= at
        hits, sizes = (called & (marks == 1)).sum(axis=0), called.sum(axis=0) + marks.sum(axis=0)
        return float(np.mean(2 * hits[shown] / sizes[shown]))

    def true(self, metric: str, rows: Any = slice(None)) -> Floats:
        return np.array([self.score(metric, own, rows) for own in self.scores])

    def asked(self, metric: str, count: int, seeds: range) -> Iterator[Labelled]:
        empty = Request.empty(self.pool)
        values = item_values(self.pool, self.vote, metric, empty, {})
        for seed in seeds:
            request = draw_round(self.pool, self.vote.top_class, values, empty, count, seed)
            rows = np.sort(request.asked)
            yield Labelled(rows, self.marks[rows], request.chances[:, 0])

    def random(self, count: int, seed: int) -> Labelled:
        rows = np.sort(np.random.default_rng(seed).permutation(len(self.marks))[:count])
        return Labelled(rows, self.marks[rows], np.full(len(self.marks), count / len(self.marks)))

    def fitting(self, labelled: Labelled, **options: Any) -> tuple[FindingsFitting, Ints]:
        """With the rows that are not labelled."""
        site = reading.Site(self.pool, ClassMap.of(self.pool), labelled)
        fitting = FindingsFitting(site, AdaptOptions(predictions="", findings=True, **options))
        return fitting, np.setdiff1d(np.arange(len(self.marks)), labelled.rows)


@cache
def chexpert() -> Site:
    folder = reference_data() / "chexpert"
    truth = pd.read_csv(folder / "groundtruth.csv", index_col=0)
    tables = [pd.read_csv(file, index_col=0) for file in sorted(folder.glob("predictions/*.csv"))]
    findings = sorted(tables[0])
    scores = np.stack([table.loc[truth.index, findings] for table in tables])
    return Site(truth[findings].to_numpy(int), scores)


@cache
def teams() -> Site:
    (site,) = choosing.teams()
    lesions = [n for n, name in enumerate(site.pool.classes) if name != "Normal"]
    scores = np.stack([site.pool.probabilities(model) for model in site.pool.models])
    return Site(np.eye(scores.shape[2], dtype=int)[site.truth][:, lesions], scores[:, :, lesions])


POOLS = {"CheXpert": chexpert, "18 teams*": teams}


def seeds(count: int) -> range:
    return range(FIRST_SEED, FIRST_SEED + max(count, 1))


def no_labels(samples: int) -> None:
    """All ten models, and random halves of them."""
    rows, whole = defaultdict(list), chexpert()
    halves = [np.random.default_rng(seed).permutation(10)[:5] for seed in seeds(samples)]
    for metric in METRICS:
        true = whole.true(metric)
        for models in (np.arange(10), *halves):
            site = replace(whole, scores=whole.scores[models])
            if site.vote.can_rank:
                ranked = rank_by_agreement(site.pool, site.vote, metric, 0)["agreement"].to_numpy()
                own = true[models]
                row = {"regret: agreement": regret(own, ranked), "random": own.max() - own.mean()}
                rows[len(models), metric].append(row)
    show(rows, "models", "metric")


def labels(samples: int) -> None:
    """The rival scores the models on as many random labels."""
    rows = defaultdict(list)
    for title, count, share in (("CheXpert", 50, 1), ("CheXpert", 100, 1), ("18 teams*", 100, 4)):
        site, some = POOLS[title](), seeds(samples // share)
        for metric in METRICS:
            true = site.true(metric)
            for seed, labelled in zip(some, site.asked(metric, count, some), strict=True):
                found = FindingScores(
                    site.pool, site.vote, labelled, Options(metric=metric)
                ).leading
                simple = site.true(metric, site.random(count, seed).rows)
                low, high = found.interval(groups=False)
                covered, is_marked = np.mean((low <= true) & (true <= high)), found.unreliable[0]
                row = {
                    "error: chosen": np.abs(found.value - true).mean(),
                    "error: random": np.abs(simple - true).mean(),
                    "regret: chosen": regret(true, found.value),
                    "regret: random": regret(true, simple),
                    "% marked": float(is_marked),
                    "% covered, if not": np.nan if is_marked else covered,
                }
                rows[title, count, metric].append(row)
    show(rows, "pool", "labels", "metric")


def verdicts(samples: int) -> None:
    """Each sample draws 500 other patients from CheXpert's, and asks for labels of some."""
    rows, whole = defaultdict(list), chexpert()
    for metric, count in ((metric, count) for metric in METRICS for count in (100, 250)):
        true = whole.true(metric)
        own = [
            replace(whole, marks=whole.marks[:, [n]], scores=whole.scores[:, :, [n]]).true(metric)
            for n in range(5)
        ]
        for seed in seeds(samples):
            drawn = np.random.default_rng(seed).integers(500, size=500)
            site = Site(whole.marks[drawn], whole.scores[:, drawn])
            (labelled,) = site.asked(metric, count, range(seed, seed + 1))
            scores = FindingScores(site.pool, site.vote, labelled, Options(metric=metric))
            found, best = scores.leading, int(scores.leading.value.argmax())
            holds = scores.verdict(f"m{best}", True).status == "holds"
            parts = [_covered(e, own[n]) for n, e in found.by_finding.items()]
            row = {
                "% marked": float(found.unreliable[0]),
                "% covered, if not": _covered(found, true),
                "% one finding's": np.nanmean(parts),
                "% holds": float(holds),
                "% wrongly": float(holds and true.max() - true[best] > scores.margin),
            }
            rows[count, metric].append(row)
    show(rows, "labels", "metric")


def _covered(found: Any, true: Floats) -> float:
    low, high = found.interval()
    return np.nan if found.unreliable[0] else float(np.mean((low <= true) & (true <= high)))


def best_thresholds(marks: Ints, scores: Floats) -> Floats:
    """By F1 on these very items, and 0.5 for a finding that none has."""
    found = np.full(marks.shape[1], 0.5)
    for finding in np.flatnonzero(marks.any(axis=0)):
        precision, recall, levels = precision_recall_curve(marks[:, finding], scores[:, finding])
        found[finding] = levels[(precision * recall / (precision + recall + 1e-12))[:-1].argmax()]
    return found


def gains(samples: int) -> None:
    """On the items that were not labelled. The rivals have the same random labels."""
    rows = defaultdict(list)
    cases = [("CheXpert", n, metric, 2) for metric in METRICS[::-1] for n in (50, 100, 250)]
    for title, count, metric, share in [*cases, ("18 teams*", 100, "macro_f1", 5)]:
        site = POOLS[title]()
        for seed in seeds(samples // share):
            fitting, others = site.fitting(labelled := site.random(count, seed), metric=metric)
            adapter, seen = fitting.choice.adapter, labelled.rows
            adapted = adapter.tilted(
                adapter.probabilities(fitting.site.classes.members(site.pool, adapter))
            )
            one, mean = site.scores[site.true(metric, seen).argmax()], site.scores.mean(axis=0)
            row = {"one model": site.score(metric, one, others)}
            for name, scores in (("with thresholds", one), ("their mean, with thresholds", mean)):
                at = best_thresholds(site.marks[seen], scores[seen])
                row[name] = site.score(metric, scores, others, at)
            row["adapting"] = site.score(metric, adapted, others)
            rows[title, count, metric].append(row)
    show(rows, "pool", "labels", "metric")


def intervals(samples: int) -> None:
    """Whether what `adapt` reports holds on the items that were not labelled."""
    rows, site = defaultdict(list), chexpert()
    asked = site.asked("macro_f1", 100, some := seeds(samples // 5))
    for draw, sampled in (("random", (site.random(100, s) for s in some)), ("asked", asked)):
        for labelled in sampled:
            fitting, others = site.fitting(labelled)
            plain = site.scores[site.pool.models.index(fitting.choice.plain.models[0])]
            for metric in METRICS:
                told = fitting.scorer.gain(metric, fitting.before, fitting.after)
                after = site.score(metric, fitting.adapter.tilted(fitting.probabilities), others)
                gain = after - site.score(metric, plain, others)
                row = {
                    "after": after,
                    "bias": told["after"] - after,
                    "margin": (told["high"] - told["low"]) / 2,
                    "% marked": float(told["unreliable"]),
                    "% covered": float(told["low"] <= after <= told["high"]),
                    "% its gain": float(told["gain_low"] <= gain <= told["gain_high"]),
                }
                rows[draw, metric].append(row)
    show(rows, "labels", "metric")


def promises(samples: int) -> None:
    """A sensitivity of 80% at 90% confidence, from 250 random labels, on the other 250 items.
    The rival sets 80% on the same labels and scores."""
    rows, site = defaultdict(list), chexpert()
    for seed in seeds(samples // 5):
        labelled = site.random(250, seed)
        fitting, others = site.fitting(labelled, sensitivity=0.8, confidence=0.9)
        try:
            rule = fitting.rule
        except InputError:
            rows[("all",)].append({"% refused": 1.0})
            continue
        assert rule is not None
        for marks, scores, ours in zip(
            site.marks.T == 1, fitting.probabilities.T, rule.thresholds, strict=True
        ):
            simple, row = for_sensitivity(marks[labelled.rows], scores[labelled.rows], 0.8), {}
            for name, threshold in (("ours", ours), ("the rival", simple)):
                called, true = scores[others] >= threshold, marks[others]
                row[f"% kept: {name}"] = float(called[true].mean() >= 0.8)
                row[f"specificity: {name}"] = 1 - called[~true].mean()
            rows[("all",)].append({"% refused": 0.0, **row})
    found = pd.DataFrame(rows[("all",)])
    print(f"{found['% refused'].sum():.0f} samples were refused; {len(found.dropna())} thresholds")
    show({("CheXpert",): found.dropna().drop(columns="% refused").to_dict("records")}, "pool")


def review(samples: int) -> None:
    """One model's calls on half of the patients are reviewed. Of its calls on the other half:"""
    rows, whole = defaultdict(list), chexpert()
    for seed in seeds(2 * samples):
        site = replace(whole, scores=whole.scores[[seed % 10]])
        labelled, called = site.random(250, seed), site.scores[0] >= 0.5
        events, flagged = np.nonzero(called[labelled.rows])
        seen = labelled.rows[events]
        reviewed = Review(seen, flagged, site.marks[seen, flagged] == 1, events, 0)
        fitting, others = site.fitting(labelled)
        adapter = Withdrawing(fitting.site, reviewed).adapter
        after = adapter.tilted(adapter.probabilities(site.scores))
        withdrawn, is_true = (after < 0.5)[others], site.marks[others] == 1
        row = {
            "% false calls withdrawn": withdrawn[called[others] & ~is_true].mean(),
            "% true ones": withdrawn[called[others] & is_true].mean(),
            "macro F1 before": site.score("macro_f1", site.scores[0], others),
            "after": site.score("macro_f1", after, others),
        }
        rows[("CheXpert",)].append(row)
    show(rows, "pool")


def head_rows(site: Any, metric: str, count: int, samples: int) -> Iterator[dict[str, float]]:
    """`site` is one of `adapting_heads.py`, each of whose lesions is taken as a finding."""
    from rankshift.training.fit.local_findings_head import FindingsHead, FindingsHeadFitter
    from rankshift.training.fit.sigmoid_regression import fit_findings

    lesions = [n for n in np.unique(site.labels) if site.classes[n] != "Normal"]
    home, marks = (
        (labels[:, None] == lesions).astype(int) for labels in (site.home_labels, site.labels)
    )
    own = fit_findings(site.home, home.astype(np.float32), [str(n) for n in range(len(home))])
    plain = FindingsHead(**own.arrays).probabilities(site.features)
    fitter = FindingsHeadFitter.of(site.home, home, site.features, plain, site.groups, Goal(metric))
    known, features = Site(marks, plain[None]), fitter.scaler.transform(site.features)
    for seed in seeds(samples):
        answers, others = site.sample(count, seed)
        rows, alone = answers.rows, np.zeros(marks.shape)
        head = fitter.fit(Answers.random(rows, marks[rows]))
        for finding in np.flatnonzero(marks[rows].any(axis=0)):
            model = LogisticRegression(C=0.01, class_weight="balanced")
            model.fit(features[rows], marks[rows, finding])
            alone[:, finding] = model.predict_proba(features)[:, 1]
        at = best_thresholds(marks[rows], plain[rows])
        yield {
            "unchanged": known.score(metric, plain, others),
            "with thresholds": known.score(metric, plain, others, at),
            "local labels alone": known.score(metric, alone, others),
            "adapting": known.score(
                metric, head.probabilities(site.features) if head else plain, others
            ),
            "% kept plain": float(head is None),
        }


def heads(samples: int, keep: Path | None = None) -> None:
    """From Kvasir-Capsule to SEE-AI, on patients who gave no label."""
    from adapting_heads import DINO, RESNET, load_site

    rows = {}
    with tempfile.TemporaryDirectory() as scratch:
        (folder := keep or Path(scratch)).mkdir(exist_ok=True)
        for backbone in (DINO, RESNET):
            site = load_site(folder, backbone, "kvasir", "see-ai")
            for metric in METRICS:
                rows[backbone, metric] = list(head_rows(site, metric, 100, samples // 5))
    show(rows, "backbone", "metric")


if __name__ == "__main__":
    steps = no_labels, labels, verdicts, gains, intervals, promises, review
    tables: dict[str, Any] = {step.__name__.replace("_", "-"): step for step in steps}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*tables, "heads"])
    parser.add_argument("--samples", type=int, default=50)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    tables["heads"] = lambda samples: heads(samples, arguments.keep)
    for table in arguments.tables:
        tables[table](arguments.samples)
