"""Fits an adapter of several findings. Each is a yes-or-no question with a `Pooler` of its own.

The findings share two choices: the plain model, which serves every finding that a pool doesn't
help, and the models that may be used if their number is limited.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rankshift.analysis.adapting.adapter import Adapter, FindingsAdapter
from rankshift.analysis.adapting.cross_fitting import Answers
from rankshift.analysis.adapting.pooler import Choice, Pooler
from rankshift.stats.goals import Goal
from rankshift.stats.pooling import single_losses
from rankshift.stats.tallies import Floats, Ints
from rankshift.stats.yes_no import CLASSES, both_sides

MIN_PATIENTS = 2  # with a finding, and without it: one can't be left out to judge a fit


@dataclass(frozen=True)
class FindingsPooler:
    """It has the methods of a `Pooler`, for answers with a column per finding."""

    findings: tuple[str, ...]
    goal: Goal
    max_models: int
    poolers: tuple[Pooler, ...]  # by finding, on one sample of the items

    @classmethod
    def of(
        cls,
        models: Sequence[str],
        findings: Sequence[str],
        read: Callable[[Ints], Floats],
        groups: Ints,
        answered: Ints,
        goal: Goal,
        max_models: int | None = None,
        seed: int = 0,
    ) -> Self:
        """As `Pooler.of`, where `read` gives a score per finding."""
        rows, sizes = Pooler.sample(len(groups), answered, len(findings), seed)
        sample, scores = (rows, sizes, groups[rows]), read(rows)
        settings = goal.of_one_finding, None, seed
        poolers = (
            Pooler.of_sample(models, CLASSES, both_sides(scores[:, :, finding]), *sample, *settings)
            for finding in range(len(findings))
        )
        return cls(tuple(findings), goal, max_models or len(models), tuple(poolers))

    @property
    def rows(self) -> Ints:
        return self.poolers[0].rows

    @property
    def sizes(self) -> Floats:
        return self.poolers[0].sizes

    def members(self, adapter: Adapter) -> list[Floats]:
        by_finding = np.array([pooler.members(adapter) for pooler in self.poolers])
        return list(by_finding[:, :, :, 1].transpose(1, 2, 0))

    def fit(self, answers: Answers) -> Adapter:
        return self.choose(answers).adapter

    def choose(self, answers: Answers) -> Choice:
        best, *others = self._ranked(answers)
        kept, learnable = np.array([best, *others][: self.max_models]), self.learnable(answers)
        unchanged = Adapter((self.poolers[0].models[best],), CLASSES)
        parts = [
            replace(pooler.among(kept), plain_model=0).choose(answers.of_finding(finding))
            if finding in learnable
            else Choice(unchanged, unchanged, unchanged)
            for finding, pooler in enumerate(self.poolers)
        ]
        return Choice(
            adapter=self._joined([part.adapter for part in parts], answers),
            plain=self._joined([unchanged] * len(parts), answers),
            pooled=self._joined([part.pooled for part in parts], answers),
            predicts_better=any(p.predicts_better and p.adapter.method != "plain" for p in parts),
            parts=tuple(parts),
        )

    def limited(self, choice: Choice, answers: Answers, most: int) -> Adapter:
        """The findings that the `choice` left to the plain model stay so."""
        kept = np.array(self._ranked(answers)[:most])
        parts = [
            pooler.among(kept).limited(part, answers.of_finding(finding), most)
            if part.adapter.method != "plain"
            else part.adapter
            for finding, (pooler, part) in enumerate(zip(self.poolers, choice.parts, strict=True))
        ]
        return self._joined(parts, answers)

    def _ranked(self, answers: Answers) -> list[int]:
        """The model with the best score as it is, and then the others by their log loss."""
        scores, losses = np.zeros((2, len(self.poolers[0].models)))
        for finding, pooler in enumerate(self.poolers):
            own = pooler.in_sample(answers.of_finding(finding))
            if len(np.unique(own.labels)) == 2:
                scores += pooler.plain_scores(own)
                losses += single_losses(pooler.logs[own.rows], own.labels)
        losses[scores.argmax()] = -np.inf
        return np.argsort(losses, kind="stable").tolist()

    def _joined(self, parts: Sequence[Adapter], answers: Answers) -> Adapter:
        return FindingsAdapter.of(self.findings, parts, self.goal.metric, len(answers.rows))

    def learnable(self, answers: Answers) -> list[int]:
        """The findings that enough patients have, and enough lack."""
        first = self.poolers[0]
        groups = first.groups[first.in_sample(answers).rows]
        return [
            finding
            for finding, marks in enumerate(answers.labels.T)
            if all(len(np.unique(groups[marks == side])) >= MIN_PATIENTS for side in (0, 1))
        ]
