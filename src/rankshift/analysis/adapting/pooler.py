"""Fits an adapter to answers: it pools all models or the best few, or keeps one as it is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from rankshift.analysis.adapting.adapter import Adapter, Method
from rankshift.analysis.adapting.cross_fitting import Answers, CrossFit, cross_fit
from rankshift.analysis.adapting.guard import Guard
from rankshift.stats.goals import Goal, quantiles
from rankshift.stats.pooling import (
    Mixture,
    fit_by_merit,
    fit_slope,
    log_scores,
    single_losses,
)
from rankshift.stats.tallies import Floats, Ints

SAMPLE_ENTRIES, MIN_SAMPLE = 50_000, 2000  # items times classes, that stand for a larger site
INNER_FOLDS = 5
OTHER_POOL_LEAD = 2.0  # in standard errors of log loss, over the default pool
# How steeply a model's weight falls with its log loss, and whether it may move from there.
POOLS: dict[Method, tuple[float, bool]] = {"all": (0.05, True), "few": (0.4, False)}


class Choice(NamedTuple):
    adapter: Adapter  # the one to use
    plain: Adapter  # the best model as it is, which may be the same
    pooled: Adapter  # the best pool, which may be the same
    pool: Method = "all"  # which of the POOLS that is
    predicts_better: bool = False  # the pool's log loss on other patients is clearly the lower
    parts: tuple["Choice", ...] = ()  # of several findings: each one's


@dataclass(frozen=True)
class Pooler:
    """The answered items of a site, and a sample of the others. Make it with `of`."""

    models: tuple[str, ...]
    classes: tuple[str, ...]
    goal: Goal
    max_models: int
    seed: int
    rows: Ints  # (sample,), ascending, among the site's items
    sizes: Floats  # (sample,): how many items each stands for
    groups: Ints  # (sample,)
    probabilities: Floats  # (models, sample, classes)
    logs: Floats  # (sample, classes, models)
    calls: Ints  # (models, sample): each model's own decisions
    plain_model: int | None = None  # the one that a pool must beat, if not the best by the answers

    @classmethod
    def of(
        cls,
        models: Sequence[str],
        classes: Sequence[str],
        read: Callable[[Ints], Floats],
        groups: Ints,
        answered: Ints,
        goal: Goal,
        max_models: int | None = None,
        seed: int = 0,
    ) -> Self:
        """`read` gives the probabilities (models, rows, classes) of some of the site's items,
        `groups` (items,) number their patients, and `answered` are the rows with a label."""
        rows, sizes = cls.sample(len(groups), answered, len(classes), seed)
        sample = read(rows), rows, sizes, groups[rows]
        return cls.of_sample(models, classes, *sample, goal, max_models, seed)

    @staticmethod
    def sample(items: int, answered: Ints, classes: int, seed: int) -> tuple[Ints, Floats]:
        """The `rows` and `sizes` of one."""
        others = np.setdiff1d(np.arange(items), answered)
        count = max(SAMPLE_ENTRIES // classes, MIN_SAMPLE)
        sampled = np.random.default_rng(seed).permutation(others)[:count]
        rows = np.union1d(answered, sampled)
        return rows, np.where(np.isin(rows, answered), 1, len(others) / max(len(sampled), 1))

    @classmethod
    def of_sample(
        cls,
        models: Sequence[str],
        classes: Sequence[str],
        probabilities: Floats,
        rows: Ints,
        sizes: Floats,
        groups: Ints,
        goal: Goal,
        max_models: int | None,
        seed: int,
    ) -> Self:
        settings = tuple(models), tuple(classes), goal, max_models or len(models), seed
        scores = probabilities, log_scores(probabilities), probabilities.argmax(axis=2)
        return cls(*settings, rows, sizes, np.unique(groups, return_inverse=True)[1], *scores)

    def fit(self, answers: Answers) -> Adapter:
        """With every choice made by these `answers` alone, so that `cross_fit` can judge it."""
        return self.choose(answers).adapter

    def choose(self, answers: Answers) -> Choice:
        """As `fit`, with the two adapters between which it chose."""
        answers = self.in_sample(answers)
        # Two classes show little of what each model adds, so there the best few are the default.
        method: Method = "few" if len(self.classes) == 2 or len(self.models) == 1 else "all"
        helps = predicts_better = False
        if len(np.unique(self.groups[answers.rows])) > 1:
            inner = cross_fit(self._mixtures, answers, self.groups, INNER_FOLDS, self.seed)
            method = self._better_pool(inner, answers, method)
            chosen = CrossFit(inner.folds, [fits[method] for fits in inner.fits])
            helps, predicts_better = self._helps(chosen, answers)
        mixture = self.mixture(answers, method)
        best = self.models[self._best_model(mixture.probabilities(self.logs), answers)]
        plain = Adapter((best,), self.classes, metric=self.goal.metric, labels=len(answers.rows))
        pooled = self._adapter(mixture, method, plain)
        return Choice(pooled if helps else plain, plain, pooled, method, predicts_better)

    def limited(self, choice: Choice, answers: Answers, most: int) -> Adapter:
        """The pool of a `choice` that these `answers` made, with at most so many models."""
        answers = self.in_sample(answers)
        mixture = replace(self, max_models=most).mixture(answers, choice.pool)
        return self._adapter(mixture, choice.pool, choice.plain)

    def _adapter(self, mixture: Mixture, method: Method, plain: Adapter) -> Adapter:
        if not mixture.weights.any():  # the labels contradict every model
            return plain
        used = [m for m in np.argsort(-mixture.weights, kind="stable") if mixture.weights[m]]
        factors = self.goal.class_factors(mixture.probabilities(self.logs), self.sizes)
        return replace(
            plain,
            models=tuple(self.models[model] for model in used),
            method=method if len(used) > 1 else "one",
            weights=tuple(mixture.weights[used].tolist()),
            biases=tuple(mixture.biases.tolist()),
            factors=tuple(factors.tolist()),
        )

    def mixture(self, answers: Answers, method: Method, losses: Floats | None = None) -> Mixture:
        """One of the POOLS. The `answers`' rows are those of the sample."""
        logs = self.logs[answers.rows]
        losses = single_losses(logs, answers.labels) if losses is None else losses
        return fit_by_merit(logs, answers.labels, losses, *POOLS[method], self.max_models)

    def in_sample(self, answers: Answers) -> Answers:
        """With the rows of the sample in place of the site's."""
        return replace(answers, rows=np.searchsorted(self.rows, answers.rows))

    def among(self, models: Ints) -> Self:
        return replace(
            self,
            models=tuple(self.models[model] for model in models),
            probabilities=self.probabilities[models],
            logs=self.logs[:, :, models],
            calls=self.calls[models],
        )

    def plain_scores(self, answers: Answers) -> Floats:
        """Each model's own, by these `answers` in the sample alone."""
        labels = np.zeros(self.logs.shape[:2])
        labels[answers.rows, answers.labels] = answers.weights / answers.weights.min()
        return self.goal.of(self._rivals, labels)

    def members(self, adapter: Adapter) -> list[Floats]:
        """What the `adapter` takes, for the sample."""
        return [self.probabilities[self.models.index(model)] for model in adapter.models]

    def _mixtures(self, answers: Answers) -> dict[Method, Mixture]:
        losses = single_losses(self.logs[answers.rows], answers.labels)
        methods: list[Method] = list(POOLS) if len(self.models) > 1 else ["few"]
        return {method: self.mixture(answers, method, losses) for method in methods}

    def _better_pool(
        self, inner: CrossFit[dict[Method, Mixture]], answers: Answers, default: Method
    ) -> Method:
        """By log loss: from a few labels, the metric is far noisier."""
        of_answers, logs = CrossFit(inner.folds[answers.rows], inner.fits), self.logs[answers.rows]

        def expected(method: Method) -> Floats:
            return of_answers.predict(lambda fit, rows: fit[method].probabilities(logs[rows]))

        other = next((method for method in inner.fits[0] if method != default), default)
        leads = self._guard(answers).leads(expected(other), expected(default), OTHER_POOL_LEAD)
        return other if leads else default

    def _guard(self, answers: Answers) -> Guard:
        return Guard(answers, self.groups, self.goal, self.sizes, self.seed)

    def _helps(self, inner: CrossFit[Mixture], answers: Answers) -> tuple[bool, bool]:
        """Whether the pool should replace the best plain model, and whether it predicts the labels
        clearly better. If it does, only a clear loss in the metric keeps the plain model."""
        expected, plain = np.empty((2, *self.logs.shape[:2]))
        shape = (*expected.shape, 2) if self.goal.formula.of_scores else (2, len(expected))
        rivals = np.empty(shape, np.float64 if self.goal.formula.of_scores else np.intp)
        for fold, mixture in enumerate(inner.fits):
            own, held = mixture.probabilities(self.logs), inner.folds == fold
            seen = answers.at(~held[answers.rows])
            best = self._best_model(own, seen)
            # A model's confidence alone changes no decision, so it may be put right.
            logs = self.logs[:, :, [best]]
            plain[held] = fit_slope(logs[seen.rows], seen.labels).probabilities(logs[held])
            expected[held] = own[held]
            if self.goal.formula.of_scores:
                rivals[held, :, 0] = self._quantiles[held, :, best]
                rivals[held, :, 1] = quantiles(own[held], own, self.sizes)
            else:
                factors = self.goal.class_factors(own, self.sizes)
                rivals[:, held] = self.calls[best, held], (own[held] * factors).argmax(axis=1)
        guard = self._guard(answers)
        predicts_better = guard.leads(expected[answers.rows], plain[answers.rows])
        return guard.passes(rivals, expected, predicts_better), predicts_better

    def _best_model(self, expected: Floats, answers: Answers) -> int:
        if self.plain_model is not None:
            return self.plain_model
        return int(self.goal.of(self._rivals, answers.soft_labels(expected, self.sizes)).argmax())

    @property
    def _rivals(self) -> np.ndarray:
        return self._quantiles if self.goal.formula.of_scores else self.calls

    @cached_property
    def _quantiles(self) -> Floats:
        return np.stack([quantiles(own, own, self.sizes) for own in self.probabilities], axis=2)
