"""Populations of patients with a known truth, and studies drawn from them with replacement."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from rankshift.analysis.evidence import Evidence, Predictions, Target
from rankshift.analysis.tasks.classes.views import CellScores, ClassView, build_views
from rankshift.analysis.units import ResamplingUnits
from rankshift.analysis.views import PartItems, TargetView
from rankshift.inputs.gathering import gather_evidence
from rankshift.inputs.settings import InputSettings
from rankshift.stats.metrics import FORMULAS, ClassMetrics
from rankshift.stats.resampling import WeightStream
from rankshift.stats.tallies import FEW_GROUPS, LEFT_OUT_WEIGHT, Floats, Ints, Tallier, Tally

KVASIR_VIDEO = "^([0-9a-f]{16})_"


@dataclass(frozen=True, eq=False)
class Run:
    """One training run's probabilities for every item of a population."""

    scores: np.ndarray
    logits: Floats | None = None


@dataclass(frozen=True, eq=False)
class Population:
    """A model's true score is the mean over its runs, and over the folds' patients."""

    classes: tuple[str, ...]
    truth: Ints
    patients: Ints  # of each item, numbered from 0
    models: dict[str, list[Run]]
    folds: tuple[Ints, ...] = ()  # the patients of each; by default one fold has all
    _talliers: dict[Run, Tallier] = field(default_factory=dict)
    _rates: dict[tuple[Run, bytes], ClassMetrics] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return int(self.patients.max()) + 1

    @property
    def fold_patients(self) -> tuple[Ints, ...]:
        return self.folds or (np.arange(self.size),)

    @cached_property
    def items_of(self) -> list[Ints]:
        order = np.argsort(self.patients, kind="stable")
        return np.split(order, np.bincount(self.patients).cumsum()[:-1])

    def among(self, models: Sequence[str]) -> Self:
        return replace(self, models={name: self.models[name] for name in models})

    def every_other_patient(self, *starts: int) -> Self:
        """With one fold for each of `starts`, which is 0 or 1."""
        return replace(self, folds=tuple(np.arange(start, self.size, 2) for start in starts))

    def tallier(self, run: Run) -> Tallier:
        if run not in self._talliers:
            cell = CellScores(self.classes, self.truth, run.scores, self.patients, True, run.logits)
            self._talliers[run] = cell.tallier(self.size)
        return self._talliers[run]

    def rates(self, run: Run, patients: Ints) -> ClassMetrics:
        """A run's true rates on some of the patients."""
        if (key := (run, patients.tobytes())) not in self._rates:
            weights = np.isin(np.arange(self.size), patients)[:, None].astype(float)
            self._rates[key] = ClassMetrics(self.tallier(run).weighted(weights))
        return self._rates[key]

    def true_scores(self, metric: str, view: TargetView | None = None) -> Floats:
        """Each model's. With a drawn `view`, a macro average is over the classes that it has."""
        formula, scores = FORMULAS[metric], []
        for fold, patients in enumerate(self.fold_patients):
            drawn = view.class_sizes_by_part[str(fold)] if view and formula.macro else None
            kept = np.isin(self.classes, list(drawn or self.classes))
            for runs in self.models.values():
                terms = [formula.terms(self.rates(run, patients)) for run in runs]
                scores.append(
                    np.mean([t.terms[kept].mean() if drawn else t.value[0] for t in terms])
                )
        return np.reshape(scores, (-1, len(self.models))).mean(axis=0)

    def draw(
        self, patients: int, random: np.random.Generator, seeds: int = 1, name: str = "a"
    ) -> "DrawnView":
        """A target of so many patients, each a new group. Every cell is a random run."""
        each = patients // len(self.fold_patients)
        drawn = np.concatenate([random.choice(fold, each) for fold in self.fold_patients])
        parts, runs = {}, {}
        cells: dict[str, list[Predictions]] = {}
        for fold, units in enumerate(np.split(np.arange(len(drawn)), len(self.fold_patients))):
            items = [self.items_of[patient] for patient in drawn[units]]
            rows, part = np.concatenate(items), str(fold)
            parts[part] = PartItems(rows, self.truth[rows], units.repeat(list(map(len, items))))
            for model, pool in self.models.items():
                for seed in map(str, range(seeds)):
                    run = runs[model, part, seed] = pool[random.integers(len(pool))]
                    cell = Predictions(model, name, part, self.classes, run.scores, part, seed)
                    cells.setdefault(model, []).append(cell)
        stream = WeightStream(int(random.integers(2**32)), len(drawn), np.arange(len(drawn)))
        resampled = ResamplingUnits({}, [stream], len(drawn))
        study = Target(name, {}), None, self.classes, parts, cells, resampled
        return DrawnView(*study, population=self, drawn=drawn, runs=runs)


@dataclass(frozen=True, kw_only=True)
class DrawnView(ClassView):
    """A drawn study. With `quick`, counts come from the population's, without sorting again."""

    population: Population
    drawn: Ints  # each group's patient
    runs: dict[tuple[str, str, str], Run]  # by model, fold and seed
    quick: bool = True

    def scored_cell(self, predictions: Predictions) -> Any:
        run = self.runs[predictions.model, predictions.fold, predictions.seed]
        part = self.parts[predictions.part]
        if self.quick and self.population.size <= FEW_GROUPS:
            groups = np.flatnonzero(np.bincount(part.units))
            to_patients = np.zeros((self.population.size, len(self.drawn)))
            to_patients[self.drawn[groups], groups] = 1
            return _DrawnCell(self.classes, self.population.tallier(run), to_patients)
        logits = None if run.logits is None else run.logits[part.rows]
        return CellScores(self.classes, part.truth, run.scores[part.rows], part.units, True, logits)


@dataclass(frozen=True)
class _DrawnCell:
    """Stands in for a cell and its tallier: a patient weighs as much as all its copies."""

    classes: tuple[str, ...]
    population: Tallier
    to_patients: Floats

    def tallier(self, *_: object) -> Self:
        return self

    def weighted(self, weights: Floats) -> Tally:
        return self.population.weighted(self.to_patients @ weights)

    def unweighted(self) -> Tally:
        return self.weighted(np.ones((self.to_patients.shape[1], 1)))

    def leave_one_out(self) -> list[Tally]:
        return [self.weighted(1 - (1 - LEFT_OUT_WEIGHT) * np.eye(self.to_patients.shape[1]))]


def tied(population: Population, models: Sequence[str]) -> Population:
    """Every patient once for each rotation of `models`, so that these are truly tied."""
    count, runs = len(models), {name: pool[0].scores for name, pool in population.models.items()}
    rotated = {
        name: [runs[models[(models.index(name) + turn) % count]] for turn in range(count)]
        if name in models
        else [scores] * count
        for name, scores in runs.items()
    }
    return Population(
        population.classes,
        np.tile(population.truth, count),
        np.concatenate([population.patients + turn * population.size for turn in range(count)]),
        {name: [Run(np.concatenate(turns))] for name, turns in rotated.items()},
    )


def reference_data() -> Path:
    if not (folder := os.environ.get("RANKSHIFT_REFERENCE_DATA")):
        raise SystemExit("Set RANKSHIFT_REFERENCE_DATA to the folder of the real predictions.")
    return Path(folder)


def from_evidence(evidence: Evidence, target: str, grouped_only: bool = False) -> Population:
    view = next(view for view in build_views(evidence) if view.target.name == target)
    if grouped_only:
        view = view.where({"": (view.column("group", "") != "").to_numpy()})
    cells = {name: list(map(view.scored_cell, cells)) for name, cells in view.predictions.items()}
    first = next(iter(cells.values()))[0]
    models = {name: [Run(c.scores, c.logits) for c in runs] for name, runs in cells.items()}
    return Population(
        first.classes, first.truth, np.searchsorted(view.present, first.units), models
    )


@cache
def gastrohun() -> Population:
    """GH: GastroHUN's 16 published models on its 58 test patients."""
    folder = reference_data() / "gastrohun" / "scenario-a"
    files = {"test": (folder / "truth.csv", folder / "predictions")}
    return from_evidence(gather_evidence(files, InputSettings(group="patient")).evidence, "test")


def gastrohun_families() -> Population:
    """The 16 models as the runs of four: ConvNeXt, ResNet, VGG and ViT."""
    families: dict[str, list[Run]] = {}
    for name, runs in gastrohun().models.items():
        families.setdefault(name[:3], []).extend(runs)
    return replace(gastrohun(), models=families)


@cache
def challenge() -> Population:
    """CV: the 18 teams of Capsule Vision 2024 on the 41 Kvasir videos of its validation set.

    The teams are in the order of their macro F1.
    """
    folder = reference_data() / "cv2024-challenge"
    files = {"validation": (folder / "validation_data.xlsx", folder / "validation")}
    evidence = gather_evidence(files, InputSettings(group_pattern=KVASIR_VIDEO)).evidence
    teams = from_evidence(evidence, "validation", grouped_only=True)
    order = np.argsort(-teams.true_scores("macro_f1"), kind="stable")
    return teams.among([list(teams.models)[index] for index in order])


@cache
def melanoma(site: str) -> Population:
    """Nine melanoma models on one site's lesions, each of which counts as a patient. One seed."""
    folder = reference_data() / "melanoma-sites"
    files = {path.stem: path for path in sorted((folder / "predictions" / site).glob("*_42.csv"))}
    settings = InputSettings(label_column="target")
    evidence = gather_evidence({site: (folder / f"{site}.csv", files)}, settings).evidence
    return from_evidence(evidence, site)


def kvasir_counts(runs: int = 1) -> Population:
    """KC: Kvasir-Capsule's frames by class and video, with synthetic scores of four tied models.

    Frames of one video and class share most of their noise, partly across models. Several `runs`
    of a model differ in their skill and noise.
    """
    path = reference_data() / "kvasir-capsule-labels" / "metadata.csv"
    frames = pd.read_csv(path, sep=";", usecols=["video_id", "finding_class"])
    truth, classes = pd.factorize(frames["finding_class"], sort=True)
    videos, random = pd.factorize(frames["video_id"])[0], np.random.default_rng(0)
    size = (videos.max() + 1, len(classes), len(classes))
    shared = 0.8 * random.normal(size=size)[videos, truth]

    def scores(skill: float) -> Floats:
        noise = 0.6 * random.normal(size=size)[videos, truth] + 0.6 * random.normal(
            size=shared.shape
        )
        return softmax(skill * np.eye(len(classes))[truth] + shared + noise, axis=1)

    def four_models(skill: float) -> Population:
        models = {name: [Run(scores(skill))] for name in "abcd"}
        return tied(Population(tuple(classes), truth, videos, models), list(models))

    pools = [four_models(3.7 + 0.1 * offset) for offset in np.arange(runs) - (runs - 1) / 2]
    return replace(pools[0], models={m: [pool.models[m][0] for pool in pools] for m in "abcd"})


def synthetic(
    skills: Sequence[float], rare_in: float | None = None, groups: int = 5000
) -> Population:
    """Synthetic groups of log-normal size (median 25 frames), with five classes.

    Groups differ in their class mix, and the last class lies in the share `rare_in` of them.
    """
    random = np.random.default_rng(0)
    sizes = np.ceil(25 * random.lognormal(0, 0.7, groups)).astype(int)
    mix = random.dirichlet(3 * np.array([0.4, 0.2, 0.15, 0.15, 0.1]), groups) + 1e-9
    if rare_in is not None:
        mix[:, -1] = np.arange(groups) < rare_in * groups
    patients = np.repeat(np.arange(groups), sizes)
    bounds = (mix / mix.sum(axis=1, keepdims=True)).cumsum(axis=1)[patients, :-1]
    truth = (random.random((len(patients), 1)) > bounds).sum(axis=1)

    def per_lesion() -> Floats:
        return random.normal(size=(groups, 5, 5))[patients, truth]

    shared, hot = 0.8 * per_lesion(), np.eye(5)[truth]
    logits = (
        s * hot + shared + 0.6 * (per_lesion() + random.normal(size=hot.shape)) for s in skills
    )
    models = {f"m{n}": [Run(softmax(values, axis=1))] for n, values in enumerate(logits)}
    return Population(tuple("abcde"), truth, patients, models)
