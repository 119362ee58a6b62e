"""What a few answers show of the models: their scores, verdicts and requirements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from rankshift.analysis.acceptance import high_with_thin_classes, no_bounds
from rankshift.analysis.facts import Caveat, FallsShort, Note, Reason
from rankshift.analysis.tasks import TASKS
from rankshift.analysis.tasks.protocol import Task
from rankshift.analysis.tasks.yes_no.promises import barred_models, falling_short
from rankshift.analysis.tasks.yes_no.thresholds import promise_of
from rankshift.analysis.verdict import Contest, Verdict
from rankshift.config.analysis import Options
from rankshift.stats.intervals import TAIL
from rankshift.stats.metrics import constant_wins, guessing_score, safe_divide
from rankshift.stats.soft_labels import soft_confusion
from rankshift.stats.tallies import Floats
from rankshift.tools.choose import caveats
from rankshift.tools.choose.answers import CANT_TELL, OTHER, Labelled
from rankshift.tools.choose.pool import Pool
from rankshift.tools.choose.results import COLUMNS
from rankshift.tools.choose.sample_estimates import Imputation, SampleEstimates, estimate, impute
from rankshift.tools.choose.scoring import CHOICE_FORMULAS, has_metric, is_yes_no, metrics_of
from rankshift.tools.choose.vote import Vote

USUAL_METRICS = ("macro_f1", "mcc", "balanced_accuracy")
USUAL_YES_NO_METRICS = ("auroc", "sensitivity", "specificity")


class _Scores(NamedTuple):
    models: Sequence[str]
    estimates: SampleEstimates


def task_of(metric: str) -> Task:
    return TASKS["yes_no" if is_yes_no(metric) else "classes"]


def choosing_metric(options: Options) -> tuple[str, Reason | None]:
    """The one that is asked for, or else its stand-in, with the reason."""
    task = task_of(options.metric)
    why = task.cannot_choose(options.metric, options)
    return (task.default_metric if why else options.metric), why


class SampleScores(ABC):
    """By the asked metrics and the usual ones. `metric` is the one that chooses."""

    def __init__(self, pool: Pool, vote: Vote, labelled: Labelled, options: Options) -> None:
        self.pool, self.margin = pool, options.margin
        self.imputation = impute(vote, labelled)
        if local := [pool.probabilities(model) for model in pool.models if model in pool.local]:
            self.imputation = self.imputation.halfway_to(np.mean(local, axis=0))
        self.by_metric = {
            name: _Scores(pool.models, estimate(pool, self.imputation, name))
            for name in dict.fromkeys([*options.asked_metrics, *self._usual_metrics])
            if name in metrics_of(pool) and all(has_metric(pool, m, name) for m in pool.models)
        }
        self.metric, self.stands_in = choosing_metric(options)
        promise = promise_of(options)
        self.promise = promise if promise and promise.metric in self.by_metric else None
        self._without_thin: dict[str, SampleEstimates] = {}

    @property
    @abstractmethod
    def chance(self) -> float:
        """What guessing scores by `metric`. NaN where no one figure stands for it."""

    @abstractmethod
    def details(self) -> dict[str, pd.DataFrame]:
        """The tables by class or finding."""

    @property
    @abstractmethod
    def _usual_metrics(self) -> Sequence[str]: ...

    @property
    @abstractmethod
    def _task(self) -> Task: ...

    @property
    @abstractmethod
    def _parts(self) -> int:
        """How many classes or findings the site is likely to have."""

    @abstractmethod
    def _can_narrow(self, metric: str, left: int) -> bool:
        """Whether the metric means something with only so many of them."""

    @abstractmethod
    def _lacks(self, answers: Sequence[str]) -> Iterator[Caveat]:
        """What the `answers` don't show."""

    @property
    def leading(self) -> SampleEstimates:
        return self.by_metric[self.metric].estimates

    @cached_property
    def barred(self) -> set[str]:
        """The models whose score is bought by missing the threshold's promise."""
        if self.promise is None:
            return set()
        return barred_models(self.by_metric[self.promise.metric], self.promise, self.metric)

    @property
    def without(self) -> list[str]:
        """The thin classes that verdicts leave out."""
        is_narrowed = self._judged(self.metric) is not self.leading
        return list(compress(self.pool.classes, self.leading.thin)) if is_narrowed else []

    def table(self, metric: str) -> pd.DataFrame:
        models, found = self.by_metric[metric]
        columns = {"model": models, "metric": metric, "value": found.value}
        columns |= dict(zip(("low", "high"), found.interval(), strict=True))
        columns |= dict(zip(("low_items", "high_items"), found.interval(groups=False), strict=True))
        return pd.DataFrame(columns)

    def gains(self) -> pd.DataFrame:
        """The table `gains`."""
        models, rows = self.pool.models, []
        adapted = [index for index, model in enumerate(models) if model in self.pool.adapted]
        for (metric, (_, found)), index in product(self.by_metric.items(), adapted):
            half = found.errors.of_leads_over(index).half_width(TAIL)
            gains = np.array([scores[index] - scores for scores in (found.value, found.if_absent)])
            ends = gains[0], np.fmin(*gains) - half, np.fmax(*gains) + half, found.unreliable
            rows += [
                (models[index], plain, metric, *figures)
                for plain, *figures in zip(models, *ends, strict=True)
                if plain not in self.pool.adapted
            ]
        return pd.DataFrame(rows, columns=COLUMNS["gains"])

    def bounds(self, metric: str, tail: float) -> pd.DataFrame:
        """For a requirement, as `analysis.acceptance.Bounds` gives them."""
        table = no_bounds(self.pool.models, Reason.NOT_SCORED)
        if metric not in self.by_metric:
            return table
        found = self.by_metric[metric].estimates
        table["value"] = found.value
        if not found.unreliable.any():
            table["low"], table["high"] = found.interval(tail)
        elif not (others := self._judged(metric)).unreliable.any():
            thin = found.thin.sum() / self._parts
            table["high"] = high_with_thin_classes(found.value, others.interval(tail)[1], thin)
        is_thin = found.unreliable.any() and not found.missing_answers
        return table.assign(note=Reason.THIN_ANSWERS if is_thin else Reason.TOO_FEW_ANSWERS)

    def verdict(self, model: str, is_picked: bool) -> Verdict:
        """`is_picked`: these answers chose it."""
        index, constant = self.pool.models.index(model), self._contest.constant
        judged = self._judged(self.metric)
        if np.isnan(judged.value[index]):
            return Verdict(note=Reason.NOT_SCORED)
        leads = judged.leads_over(index, is_picked, constant)
        found = self._contest.judge(model, leads, self.margin)
        if found.status != "unknown" or found.note:
            return found
        if missing := judged.missing_answers:
            return replace(found, more=missing, note=Reason.TOO_FEW_ANSWERS)
        if found.unreliable:
            note = Reason.THIN_ANSWERS if leads.too_few else Note(Reason.CONSTANT, model)
            return replace(found, note=note)
        more = self._contest.more_data(model, leads, self.margin)
        return replace(found, more=more, note=Reason.TOO_FEW_PATIENTS if np.isnan(more) else None)

    def _judged(self, metric: str) -> SampleEstimates:
        """A macro score's estimates without the thin classes, if enough others are left."""
        whole = self.by_metric[metric].estimates
        left = self._parts - int(whole.thin.sum())
        if whole.missing_answers or not whole.thin.any() or not self._can_narrow(metric, left):
            return whole
        if metric not in self._without_thin:
            self._without_thin[metric] = estimate(self.pool, self.imputation, metric, whole.thin)
        return self._without_thin[metric]

    @cached_property
    def _contest(self) -> Contest:
        pool, metric = self.pool, self.metric
        constant = [
            not CHOICE_FORMULAS[metric].of_scores
            and not any(
                np.ptp(cell.decisions(is_yes_no(its_metric)))
                for one, its_metric in pool.questions(metric)
                for cell in one.cells(model)
            )
            for model in pool.models
        ]
        scores: Mapping[str, _Scores] = self.by_metric | {
            metric: _Scores(pool.models, self._judged(metric))
        }
        aside = dict.fromkeys(self.barred, Reason.FALLS_SHORT)
        predictions = pool.view.predictions
        return Contest(self._task, metric, scores, predictions, aside, np.array(constant))

    def caveats(self, asked: int, answers: Sequence[str]) -> Iterator[Caveat]:
        pool, promise = self.pool, self.promise
        blank, unsure = asked - len(answers), answers.count(CANT_TELL)
        if blank or unsure:
            yield caveats.Unanswered(asked, blank, unsure)
        yield from self._lacks(answers)
        if not pool.has_groups:
            yield caveats.Ungrouped()
        if promise and (short := falling_short(self.by_metric[promise.metric], promise)):
            yield FallsShort(*promise, short, per_group=False, target=pool.name)


class ClassScores(SampleScores):
    """Where each item has one class."""

    imputation: Imputation

    def __init__(self, pool: Pool, vote: Vote, labelled: Labelled, options: Options) -> None:
        super().__init__(pool, vote, labelled, options)
        if constant_wins(CHOICE_FORMULAS[self.metric], self._class_shares, self.leading.value):
            self.metric, self.stands_in = self._task.default_metric, Reason.CONSTANT_WINS

    @property
    def chance(self) -> float:
        formula = CHOICE_FORMULAS[self.metric]
        if is_yes_no(self.metric):
            return np.nan if formula.chance is None else formula.chance
        return guessing_score(formula, self._class_shares)

    def details(self) -> dict[str, pd.DataFrame]:
        pool, labelled = self.pool, self.imputation.labelled
        answers = np.bincount(labelled.classes, None, len(pool.classes))[: len(pool.classes)]
        tables = []
        for model in pool.models:
            counts = sum(
                soft_confusion(c.decisions(False), self._labels) for c in pool.cells(model)
            )
            found = safe_divide(np.diag(counts), np.sum(counts, axis=0), np.nan).clip(0, 1)
            columns = {"label": pool.classes, "answers": answers, "sensitivity": found}
            tables.append(pd.DataFrame({"model": model, **columns})[answers > 0])
        return {"classes": pd.concat(tables)}

    @property
    def _usual_metrics(self) -> Sequence[str]:
        has_sides = self.pool.question is not None and self.pool.question.has_sides
        return [*USUAL_METRICS, *(USUAL_YES_NO_METRICS if has_sides else ())]

    @property
    def _task(self) -> Task:
        return task_of(self.metric)

    @property
    def _parts(self) -> int:
        return int(np.count_nonzero(self._class_shares))

    def _can_narrow(self, metric: str, left: int) -> bool:
        return left >= 2 and not is_yes_no(metric)

    def _lacks(self, answers: Sequence[str]) -> Iterator[Caveat]:
        pool, metric = self.pool, self.metric
        if other := answers.count(OTHER):
            yield caveats.OtherFindings(other)
        unseen = list(compress(pool.classes, self.imputation.likely & ~self.imputation.seen))
        if np.isnan(self.leading.value).all():
            yield caveats.UnseenClasses(metric, None)
        elif unseen and CHOICE_FORMULAS[metric].macro and not is_yes_no(metric):
            yield caveats.UnseenClasses(metric, unseen)

    @cached_property
    def _labels(self) -> Floats:
        """Each item's estimated class, which sums without bias: shape (items, classes)."""
        kept = np.diag(self.imputation.likely)[:, : len(self.pool.classes)]
        return self.imputation.corrected(kept.astype(float)).values

    @cached_property
    def _class_shares(self) -> Floats:
        """Of the classes that are likely to occur."""
        likely = self.imputation.likely[: len(self.pool.classes)]
        items = self._labels.sum(axis=0)[likely].clip(1)
        return items / items.sum()
