"""Counts at another class mix: an item weighs its class's wanted share over its observed one."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from rankshift.stats.metrics import safe_divide
from rankshift.stats.tallies import Floats, Ints, Tallier, Tally


class _Reweighter:
    """Turns one model's confusion entries and discordant pairs into a tally at given mixes."""

    def __init__(self, tallier: Tallier) -> None:
        self.entry_class, self.to_counts = tallier.entry_class, tallier.to_counts
        self.tally_of = tallier.tally_of
        self.of_class = sparse.csr_array(self.entry_class == np.arange(tallier.classes)[:, None])
        self.observed = self.of_class @ tallier.entry_items[:, None]

    def item_weights(self, mixes: Floats) -> Floats:
        """Per class and mix, with a mean of 1 over the items."""
        return safe_divide(mixes * self.observed.sum(), self.observed)

    def tally(self, entries: Floats, discordant: Floats, mixes: Floats) -> Tally:
        """`discordant` counts each pair by its negative's `item_weights`."""
        support = self.of_class @ entries
        weights = safe_divide(mixes, support)
        counts = self.to_counts @ (entries * weights[self.entry_class])
        negatives = self.item_weights(mixes) * support
        share = safe_divide(discordant, support * (negatives.sum(axis=0) - negatives))
        tally = self.tally_of(counts, share)
        mixed = tally.tp + tally.fn
        return tally._replace(discordant=tally.discordant * mixed * (mixed.sum(axis=0) - mixed))


def tally_at_mixes(tallier: Tallier, mixes: Floats) -> Tally:
    """The observed counts at each of `mixes` (classes, mixes), as that many weightings.

    A mix needn't sum to 1, and its shares of classes without items are ignored.
    """
    reweighter = _Reweighter(tallier)
    pairs = [scores.by_negative_class(tallier.classes) for scores in tallier.sorted_scores]
    discordant = np.array(pairs or np.zeros(tallier.classes)) @ reweighter.item_weights(mixes)
    return reweighter.tally(tallier.entry_items[:, None], discordant, mixes)


class MixTallier(Tallier):
    """A `Tallier` that brings every weighting to the class shares `mix` (classes,).

    So draws vary how a model does within classes, and not how many items each class has.
    """

    def __init__(
        self,
        mix: Floats,
        truth: Ints,
        scores: Floats,
        groups: Ints,
        size: int,
        has_scores: bool = True,
        rank_by: Floats | None = None,
        grades: Floats | None = None,
    ) -> None:
        super().__init__(truth, scores, groups, size, has_scores, rank_by, grades)
        self._mix, self._reweighter = mix[:, None], _Reweighter(self)
        # The entries stay apart until they are reweighted.
        self.to_counts = sparse.eye_array(len(self.entry_class), format="csr")
        weights = self._reweighter.item_weights(self._mix)[:, 0]
        self.sorted_scores = [
            replace(one, negative_share=one.negative_share * weights[one.negative_class])
            for one in self.sorted_scores
        ]

    @property
    def splits_cheaply(self) -> bool:
        return False  # its pairs have any weight, and their sums are rounded

    def _tally(self, counts: Floats, discordant: Floats) -> Tally:
        return self._reweighter.tally(
            counts, discordant if self.has_scores else np.zeros(1), self._mix
        )
