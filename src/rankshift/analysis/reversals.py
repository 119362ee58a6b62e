"""Pairs of models that swap places between two targets, and why they do."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from rankshift.analysis.class_mix import shared_mixes
from rankshift.analysis.ranked_scores import Ranking, shared_models
from rankshift.analysis.results import TIE
from rankshift.analysis.scoring import score_view
from rankshift.analysis.suspects import CONSTANT, PERFECT
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks import TASKS
from rankshift.analysis.views import ClassMix, TargetView
from rankshift.readers.spelling import name_key
from rankshift.stats.tallies import Floats, Mask

CARRIED = 2 / 3  # the share of a reversal that the classes named for it add up to
ILLUSTRATED, ITEMS_SHOWN = 3, 6  # reversals, and items for each on each target
PAIR_COLUMNS = ["space", "metric", "target_a", "target_b", "model_a", "model_b"]


@dataclass
class EqualMixScores:
    """Scores two targets at the mean of their class mixes, once for all metrics."""

    _scored: dict[tuple[str, str, ClassMix], Mapping[str, Ranking]] = field(default_factory=dict)

    def of(self, first: Ranking, second: Ranking) -> tuple[Ranking, Ranking] | None:
        if first.view.mix and first.view.mix == second.view.mix:
            return first, second
        if (mixes := shared_mixes(first.view, second.view)) is None:
            return None
        mean = tuple((key, (a + b) / 2) for (key, a), (_, b) in zip(*mixes, strict=True))
        a, b = (self._at(ranking.view, mean).get(first.metric) for ranking in (first, second))
        return (a, b) if a and b and (a.models, b.models) == (first.models, second.models) else None

    def _at(self, view: TargetView, mix: ClassMix) -> Mapping[str, Ranking]:
        key = view.target.name, view.name, mix
        if key not in self._scored:
            self._scored[key] = score_view(replace(view, mix=mix)).rankings
        return self._scored[key]


def _swaps(first: Ranking, second: Ranking, models: Sequence[str]) -> tuple[Floats, Floats, Mask]:
    """The row's lead on each target, and whether it surely leads, then trails: (models, models)."""
    in_first, in_second = (np.ix_(r.indices(models), r.indices(models)) for r in (first, second))
    sure = first.beats[in_first] & second.beats[in_second].T
    leads = first.estimates.differences.value[in_first]
    return leads, second.estimates.differences.value[in_second], sure


def add_reversals(
    tables: TableBuilder, rankings: Sequence[Ranking], equal_mix: EqualMixScores
) -> None:
    """`rankings` are all the targets of one space and metric."""
    suspects = set(map(tuple, tables.frame("suspects")[["target", "model", "kind"]].to_numpy()))
    for pair in combinations(rankings, 2):
        first, second = pair
        models = shared_models(first.resampled, second.resampled)
        lead, trail, sure = _swaps(first, second, models)
        at_equal_mix = equal_mix.of(first, second) if sure.any() else None
        retested = _swaps(*at_equal_mix, models) if at_equal_mix else None
        for a, b in np.argwhere((lead > 0) & (trail < 0)):
            key: dict[str, Any] = first.key | {"target_a": first.target, "target_b": second.target}
            key |= {"model_a": models[a], "model_b": models[b]}
            row: dict[str, Any] = {"difference_a": lead[a, b], "difference_b": trail[a, b]}
            row |= {"equal_mix_a": np.nan, "equal_mix_b": np.nan, "survives_equal_mix": False}
            if retested and sure[a, b] and _is_reliable(at_equal_mix, models[a], models[b]):
                names = ("equal_mix_a", "equal_mix_b", "survives_equal_mix")
                row |= {name: array[a, b] for name, array in zip(names, retested, strict=True)}
            row["unreliable"] = not _is_reliable(pair, models[a], models[b])
            row["suspect"] = _suspect(suspects, key)
            by_class = sure[a, b] and TASKS[first.view.task].sums_over_classes
            by_class = by_class and not row["suspect"]
            classes = _add_classes(tables, key, first, second) if by_class else []
            tables.add("reversals", **key, **row, significant=sure[a, b], classes=TIE.join(classes))


def _suspect(suspects: set[tuple[str, ...]], swap: Mapping[str, str]) -> str:
    """The model that leads on a target by a suspect score, or trails by a faulty one, or ""."""
    a, b, first, second = (swap[name] for name in ("model_a", "model_b", "target_a", "target_b"))
    causes = (first, b, CONSTANT), (second, a, CONSTANT), (first, a, PERFECT), (second, b, PERFECT)
    return next((cause[1] for cause in causes if cause in suspects), "")


def _is_reliable(rankings: Sequence[Ranking] | None, *pair: str) -> bool:
    return not any(r.estimates.unreliable_pairs[tuple(r.indices(pair))] for r in rankings or ())


def _add_classes(
    tables: TableBuilder, key: Mapping[str, str], first: Ranking, second: Ranking
) -> list[str]:
    """Adds each class's part of one reversal, and returns the classes that carry most of it."""
    spelling = {name_key(label): label for label in (*second.view.labels, *first.view.labels)}
    parts = {label: [0.0, 0.0] for label in sorted(spelling.values())}
    for side, ranking in enumerate((first, second)):
        a, b = ranking.by_class[ranking.indices([key["model_a"], key["model_b"]])]
        for label, difference in zip(ranking.view.labels, a - b, strict=True):
            parts[spelling[name_key(label)]][side] = difference
    on_first, on_second = np.array(list(parts.values())).T
    share = (on_first - on_second) / (on_first - on_second).sum()
    columns = {"difference_a": on_first, "difference_b": on_second, "share": share}
    tables.add("reversal_classes", **key, label=list(parts), **columns)
    order = np.argsort(-share, kind="stable")
    needed = 1 + int(np.argmax(share[order].cumsum() >= CARRIED))
    return [list(parts)[index] for index in order[:needed]]


def largest_first(reversals: pd.DataFrame) -> pd.DataFrame:
    """The significant rows of `Results.reversals`, by the smaller of their two differences."""
    sure = reversals[reversals["significant"].astype(bool)]
    size = np.minimum(sure["difference_a"], -sure["difference_b"])
    return sure.loc[size.sort_values(ascending=False, kind="stable").index]


def add_disagreements(tables: TableBuilder, rankings: Sequence[Ranking]) -> None:
    """Picks items that show the largest reversals of `rankings`, which share a space and metric."""
    views, table = {r.target: r.view for r in rankings}, tables.frame("reversals")
    is_leading = (table["space"] == rankings[0].view.name) & (table["metric"] == rankings[0].metric)
    table = table[is_leading & (table["suspect"] == "")]
    for row in largest_first(table).head(ILLUSTRATED).to_dict("records"):
        key = {name: row[name] for name in PAIR_COLUMNS}
        carrying = {name_key(label) for label in row["classes"].split(TIE)}
        for target, leader, other in (
            (row["target_a"], row["model_a"], row["model_b"]),
            (row["target_b"], row["model_b"], row["model_a"]),
        ):
            items = _won_items(views[target], leader, other, carrying)
            columns = {str(name): list(values) for name, values in items.items()}
            tables.add("disagreements", **key, target=target, leader=leader, other=other, **columns)


def _won_items(view: TargetView, leader: str, other: str, carrying: set[str]) -> pd.DataFrame:
    """Items that most of the leader's cells get right and most of the other's don't.

    Those of the `carrying` classes come first, spread over groups and classes.
    """
    found = []
    for name, part in view.parts.items():
        labels = np.array(view.classes, dtype=object)[part.truth]
        of_leader, of_other = (_predicted(view, model, name) for model in (leader, other))
        if len(of_leader) and len(of_other):
            won = ((of_leader == labels).mean(axis=0) > 0.5) & (
                (of_other != labels).mean(axis=0) > 0.5
            )
            columns = {"item": view.column("item", name).to_numpy(), "label": labels}
            table = pd.DataFrame(columns | {"group": part.units, "votes": list(of_other.T)})
            found.append(table[won])
    items = pd.concat(found or [pd.DataFrame(columns=["item", "label", "group", "votes"])])
    items = items.sort_values("item", ignore_index=True)
    items["elsewhere"] = ~items["label"].map(name_key).isin(carrying)
    items["in_group"] = items.groupby(["label", "group"]).cumcount()
    items = items.sort_values("in_group", kind="stable")
    items["in_class"] = items.groupby("label").cumcount()
    items = items.sort_values(["elsewhere", "in_class"], kind="stable").head(ITEMS_SHOWN)
    wrong = [
        Counter(vote for vote in votes if vote != label).most_common(1)[0][0]
        for label, votes in zip(items["label"], items["votes"], strict=True)
    ]
    return items[["item", "label"]].assign(other_predicts=wrong)


def _predicted(view: TargetView, model: str, part: str) -> np.ndarray:
    """The class that each of a model's cells predicts: shape (cells, items)."""
    ranked = [cell for cell in view.predictions[model] if cell.part == part and not cell.repeat]
    cells = map(view.scored_cell, ranked)
    return np.array([np.array(c.classes, dtype=object)[c.predicted] for c in cells])
