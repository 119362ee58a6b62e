"""Each model's sensitivity at each reader's specificity, and beside the readers' mean."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rankshift.analysis.cell_means import seed_effects, seed_variance
from rankshift.analysis.clinicians.calls import ByPart, ReadQuestion
from rankshift.analysis.facts import Reason
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.findings.views import RARE
from rankshift.analysis.tasks.yes_no.views import YesNoView
from rankshift.stats.intervals import TAIL
from rankshift.stats.readers import AtReadersSpecificity, difference_interval
from rankshift.stats.tallies import Floats
from rankshift.stats.yes_no import POSITIVE

FEW_FALSE_CALLS = 5  # groups. A threshold that so few set varies more than their draws show


@dataclass(frozen=True)
class Paired:
    """A model beside one reader, or beside their mean."""

    rates: Floats  # (3, 1 + draws), as `AtReadersSpecificity` gives them
    seed_variance: float
    groups: int  # with a positive item
    note: Reason | None

    @property
    def differences(self) -> Floats:
        return self.rates[2] - self.rates[0]

    def interval(self, tail: float) -> tuple[float, float]:
        return difference_interval(self.differences, self.groups, self.seed_variance, tail)

    def columns(self) -> dict[str, object]:
        names = "sensitivity", "specificity", "model_sensitivity", "low", "high"
        row = dict(zip(names, [*self.rates[:, 0], *self.interval(TAIL)], strict=True))
        marks = {"unreliable": self.note is not None, "note": self.note}
        return row | marks | {"difference": self.differences[0]}


def add_at_specificity(
    tables: TableBuilder, questions: Sequence[ReadQuestion], draws: Iterable[Floats]
) -> None:
    """`questions` are all those of one target and space, over which the statuses hold at once."""
    means = []
    for question in questions:
        view, by_model = question.view, defaultdict(list)
        key = view.key | {"finding": view.finding or POSITIVE}
        for reader, calls in question.calls.items():
            for model in view.predictions:
                if paired := beside_reader(view, model, calls, draws):
                    by_model[model].append(paired)
                    row = paired.columns() | _sizes(view, calls)
                    tables.add("readers", **key, reader=reader, model=model, **row)
        means += [(key | {"model": m}, _mean(pairs), len(pairs)) for m, pairs in by_model.items()]
    # On a target that helps to choose, the model that is spoken of could be any of them.
    is_final = all(question.view.target.final for question in questions)
    claims = len({key["finding"] for key, _, _ in means}) if is_final else len(means)
    for key, mean, readers in means:
        low, high = mean.interval(TAIL / claims)
        status = "ahead" if low > 0 else "behind" if high < 0 else "unknown"
        row = {"low_all": low, "high_all": high, "status": "unknown" if mean.note else status}
        tables.add("reader_means", **key, readers=readers, **mean.columns(), **row)


def beside_reader(
    view: YesNoView, model: str, calls: ByPart, draws: Iterable[Floats]
) -> Paired | None:
    """On the items that the reader read, as a mean over the model's cells."""
    by_cell, sides = [], []
    for cell in (c for c in view.predictions[model] if not (c.repeat or c.labels_only)):
        one, read = view.scored_cell(cell), ~np.isnan(calls[cell.part])
        positive, called, units = one.positive[read], calls[cell.part][read] == 1, one.units[read]
        if positive.any() and not positive.all():
            at = AtReadersSpecificity(positive, called, one.order[read], units, view.units.size)
            blocks = [np.ones((view.units.size, 1)), *draws]
            by_cell.append((cell, np.hstack([at.weighted(block) for block in blocks])))
            sides.append([units[side] for side in (positive, ~positive, called & ~positive)])
    if not by_cell:
        return None
    positives, negatives, false = (len(np.unique(np.hstack(u))) for u in zip(*sides, strict=True))
    note = None
    if min(positives, negatives) < RARE:
        note = Reason.RARE_FINDING
    elif false < FEW_FALSE_CALLS * len({cell.part for cell, _ in by_cell}):
        note = Reason.FEW_FALSE_CALLS
    effects = seed_effects([(cell, rates[2, :1] - rates[0, :1]) for cell, rates in by_cell])
    rates = np.mean([rates for _, rates in by_cell], axis=0)
    return Paired(rates, float(seed_variance(effects)[0]), positives, note)


def _mean(pairs: Sequence[Paired]) -> Paired:
    """The readers share the model's seeds, so those don't average out."""
    return replace(
        min(pairs, key=lambda pair: (pair.note is None, pair.groups)),
        rates=np.mean([pair.rates for pair in pairs], axis=0),
        seed_variance=max(pair.seed_variance for pair in pairs),
    )


def _sizes(view: YesNoView, calls: ByPart) -> dict[str, object]:
    called = np.concatenate([calls[name] for name in view.parts])
    positive = view.all_items.truth[~np.isnan(called)] == 1
    right = view.all_items.truth[called == 1]
    ppv = right.mean() if len(right) else np.nan
    return {"items": len(positive), "positives": positive.sum(), "ppv": ppv}
