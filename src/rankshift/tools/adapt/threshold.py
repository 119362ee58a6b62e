"""The threshold that keeps a promised sensitivity, from the answers' positives."""

import math
from dataclasses import dataclass

import numpy as np

from rankshift.errors import InputError, option
from rankshift.report.words import count, rounded
from rankshift.stats.intervals import TIED
from rankshift.stats.promises import may_miss, positives_needed
from rankshift.stats.sampling import effective_groups
from rankshift.stats.tallies import Floats, Ints, Mask
from rankshift.tools.adapt.reading import Site


@dataclass(frozen=True)
class Promise:
    """Scores are given as `levels` (items,): the share of the site's items that score lower. Those
    of different fits can then be compared."""

    site: Site
    sensitivity: float
    confidence: float
    finding: str = ""  # that it is about, if there are several

    @property
    def positives(self) -> Ints:
        return self.site.answers.rows[self.site.answers.labels == 1]

    def level(self, levels: Floats, among: Mask | None = None) -> float:
        """The lowest that counts as positive. If only the positives `among` (items,) may be used,
        and they are too few, it is the lowest of theirs."""
        rows = self.positives if among is None else self.positives[among[self.positives]]
        if not len(rows) and among is None:
            raise InputError(
                f"no answer has {self.finding}, so no sensitivity can be promised for it\n  Label "
                f"more frames, or name the other findings with {option('--finding')}."
            )
        if not len(rows):
            return 0.0
        rows = rows[np.argsort(levels[rows], kind="stable")]
        chances = self.site.labelled.chances
        # A positive that the answers lack would be among the low scores, which `choose` skimps on.
        low = levels <= levels[rows[int(len(rows) * (1 - self.sensitivity))]]
        unseen = float(np.mean(1 / chances[low & (chances > 0)]))
        groups = self.site.pool.groups[rows]
        missed = may_miss(chances[rows], groups, self.sensitivity, self.confidence, unseen)
        if missed is None and among is None:
            raise self._too_few(unseen)
        return float(levels[rows[missed or 0]])

    def held_out(self, levels: Floats, folds: Ints) -> Ints:
        """Each item's decision, at the level that the other folds' positives give."""
        lowest = np.array([self.level(levels, folds != fold) for fold in range(folds.max() + 1)])
        return (levels >= lowest[folds] - TIED).astype(np.intp)

    def _too_few(self, unseen: float) -> InputError:
        site, rows = self.site, self.positives
        weights = 1 / site.labelled.chances[rows]
        sizes = np.bincount(site.pool.groups[rows], weights).astype(float)
        worth = min(effective_groups(sizes), weights.sum() / unseen)
        needed = positives_needed(self.sensitivity, self.confidence)
        have = f"the answers have {len(rows):,}"
        if worth < len(rows) - 0.5:
            is_clustered = (groups := int(np.count_nonzero(sizes))) < len(rows)
            cause = f"lie in {count(groups, site.group)}" if is_clustered else "had unequal chances"
            have += f", which {cause} and count as about {math.floor(worth + TIED)}"
        answers = len(site.answers.rows)
        more = max(rounded(answers * (needed / worth - 1)), 1)
        whose = f", of other {site.group}s" if site.pool.has_groups else ""
        which = f" for {self.finding}" * bool(self.finding)
        otherwise = f" Or name the other findings with {option('--finding')}." * bool(self.finding)
        return InputError(
            f"a sensitivity of {100 * self.sensitivity:g}%{which} at {100 * self.confidence:g}% "
            f"confidence takes {needed:,} independent positives, and {have}\n  Label about "
            f"{more:,} more frames{whose}, or lower {option('--sensitivity')} or "
            f"{option('--confidence')}.{otherwise}"
        )
