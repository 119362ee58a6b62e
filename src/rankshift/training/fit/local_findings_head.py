"""As `local_head.py`, for a head with a sigmoid per finding. Importing this does not import torch.

Each finding's present and absent items weigh alike in the regression. Its bias is then moved to
the site's share of it, and on until 0.5 is the threshold that scores best on left-out patients.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from rankshift.analysis.adapting.cross_fitting import UNSCORED, Answers, as_marks, cross_fit
from rankshift.analysis.adapting.guard import Guard, pass_together
from rankshift.stats.goals import Goal, quantiles
from rankshift.stats.metrics import safe_divide
from rankshift.stats.tallies import Floats, Ints
from rankshift.stats.yes_no import both_sides
from rankshift.training.fit.local_head import INNER_FOLDS, STRENGTH, Features, Head, with_own_slopes
from rankshift.training.fit.regression import SEARCH_TOLERANCE
from rankshift.training.fit.sigmoid_regression import fit_sigmoids


@dataclass(frozen=True)
class FindingsHead(Head):
    def probabilities(self, features: Features) -> Floats:
        return np.asarray(expit(self.logits(features)))


@dataclass(frozen=True)
class FindingsHeadFitter:
    """It has the methods of a `HeadFitter`, for labels with a column per finding."""

    home: Features
    home_labels: Ints
    site: Features
    scaler: StandardScaler  # the site's
    plain: Floats  # (site items, findings): the model's own probabilities
    groups: Ints  # (site items,), numbered from 0
    goal: Goal  # for one finding

    @classmethod
    def of(
        cls,
        home: Features,
        home_labels: Ints,
        site: Features,
        plain: Floats,
        groups: Ints,
        goal: Goal,
    ) -> Self:
        scaler = StandardScaler().fit(site)
        return cls(home, home_labels, site, scaler, plain, groups, goal.of_one_finding)

    def fit(self, answers: Answers) -> Head | None:
        """One head serves all findings, so they keep the plain model, or leave it, together."""
        asked = {n: answers.of_finding(n) for n in range(self.plain.shape[1])}
        asked = {finding: own for finding, own in asked.items() if not own.are_alike}
        if not asked or len(np.unique(self.groups[answers.rows])) < 2:
            return None
        fits = cross_fit(self._calibrated, answers, self.groups, INNER_FOLDS)
        held_out = fits.predict(lambda head, rows: head.logits(self.site[rows]))
        cuts = {
            finding: self._best_cut(held_out[:, finding], own) for finding, own in asked.items()
        }
        if not self._helps(held_out, asked, cuts):
            return None
        return self._decisive(self._calibrated(answers), cuts)

    def head(self, answers: Answers) -> Head:
        """Without any answer, only the standardisation is the site's."""
        return self._decisive(self._calibrated(answers), {})

    def _calibrated(self, answers: Answers) -> FindingsHead:
        has_any, at_site = (
            (marks == 1).any(axis=1) for marks in (self.home_labels, answers.labels)
        )
        share = _share(at_site.astype(np.intp)[:, None], answers.weights, has_any.mean())
        as_at_site = np.where(
            has_any, share / has_any.sum(), (1 - share) / max((~has_any).sum(), 1)
        )
        home = StandardScaler().fit_transform(self.home, sample_weight=as_at_site)
        mean, std = (v.astype(np.float32) for v in (self.scaler.mean_, self.scaler.scale_))
        features = np.concatenate([home, (self.site[answers.rows] - mean) / std])
        sides = [labels for labels in (self.home_labels, answers.labels) if len(labels)]
        weights = np.concatenate([*map(_balanced, sides)]) * max(map(len, sides))
        labels = np.concatenate(sides)
        marks = as_marks(labels)
        # One thread, so that the result is the same whatever the number of cores.
        with threadpool_limits(1, "blas"):
            fitted = fit_sigmoids(features, marks, weights, STRENGTH, tolerance=SEARCH_TOLERANCE)
        at_home = _share(self.home_labels, np.ones(len(home)), 0.5)
        weighed = (weights * (labels == 1)).sum(axis=0) / weights.sum(axis=0).clip(1e-300)
        shift = logit(_share(answers.labels, answers.weights, at_home))
        shift -= logit(weighed.clip(1e-6, 1 - 1e-6))
        weight, bias = (v.astype(np.float32) for v in (fitted.weight, fitted.bias + shift))
        return FindingsHead(mean, std, weight, bias)

    def _best_cut(self, logits: Floats, answers: Answers) -> float:
        """The logit from which calls score best on the answers."""
        own, goal = logits[answers.rows], self.goal
        tried = np.unique(own[answers.labels == 1])
        goal = Goal(goal.decides_for) if goal.formula.of_scores else goal
        labels = np.eye(2)[answers.labels] * answers.weights[:, None]
        best = tried[goal.of_calls((own >= tried[:, None]).astype(np.intp), labels).argmax()]
        return float(best + own[own < best].max(initial=best - 1)) / 2

    def _decisive(self, head: FindingsHead, cuts: Mapping[int, float]) -> FindingsHead:
        """With its thresholds at 0.5. A finding without a cut gets the one that its own
        probabilities at the site call for."""
        sides = both_sides(head.probabilities(self.site).T)
        shifts = [
            -cuts[n] if n in cuts else np.diff(np.log(self.goal.class_factors(its)))[0]
            for n, its in enumerate(sides)
        ]
        return replace(head, bias=(head.bias + shifts).astype(np.float32))

    def _helps(
        self, held_out: Floats, asked: Mapping[int, Answers], cuts: Mapping[int, float]
    ) -> bool:
        """`held_out` are logits (site items, findings) of heads that left each patient out."""
        questions, put_right = [], []
        for finding, answers in asked.items():
            logits = held_out[:, finding]
            plain, new = both_sides(self.plain[:, finding]), both_sides(expit(logits))
            if self.goal.formula.of_scores:
                rivals = np.stack([quantiles(scores, scores) for scores in (plain, new)], axis=2)
            else:
                rivals = np.stack([plain.argmax(axis=1), logits >= cuts[finding]])
            questions.append((Guard(answers, self.groups, self.goal), rivals, new))
            put_right.append(with_own_slopes(plain, new, answers))
        # Each answer counts once for each finding, and its patient's are summed.
        pairs = map(np.concatenate, zip(*(vars(a).values() for a in asked.values()), strict=True))
        plain, new = np.concatenate(put_right, axis=1)
        leads = Guard(Answers(*pairs), self.groups, self.goal).leads(new, plain, errors=0)
        return pass_together(questions, leads)


def _share(marks: Ints, weights: Floats, prior: Floats | float) -> Floats:
    """Of each finding among the rows that score it, with the `prior` counting for two more."""
    weights = weights * len(weights) / max(weights.sum(), 1e-300)
    return np.asarray((weights @ (marks == 1) + 2 * prior) / (weights @ (marks != UNSCORED) + 2))


def _balanced(marks: Ints) -> Floats:
    """Weights (rows, findings) of one site's rows, which sum to 1 for each scored finding."""
    weights = sum((marks == side) / ((marks == side).sum(axis=0) + 1) for side in (0, 1))
    return safe_divide(np.asarray(weights), np.sum(weights, axis=0))
