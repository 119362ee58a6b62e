"""Warns of predictions whose classes seem to be in the wrong order. It changes no figure."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rankshift.analysis.description import listing
from rankshift.analysis.evidence import Predictions
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.views import CellScores, TargetView
from rankshift.stats.class_order import MIN_AUROC, Reordering, find_reordering

MAX_ITEMS = 50_000  # a random sample of this size settles the question, and sorts quickly
MAX_MOVES = 30  # named in a warning


@dataclass(frozen=True)
class _Suspect:
    cell: Predictions
    moves: tuple[tuple[str, str], ...]  # (class as given, class that it seems to be)
    reordering: Reordering
    measure: str  # what `reordering` has before and after


def note_wrong_order(tables: TableBuilder, views: Sequence[TargetView]) -> None:
    """One warning for all models that share a likely order.

    Each cell is checked once, in the first space that scores it: its native one if there is one.
    """
    checked: dict[int, Predictions] = {}
    by_model: dict[str, list[_Suspect]] = defaultdict(list)
    for view in views:
        for cell in view.cells:
            if id(cell) not in checked:
                checked[id(cell)] = cell
                if suspect := _check(cell, view.cell_scores(cell)):
                    by_model[cell.model].append(suspect)
    by_order: dict[tuple, list[_Suspect]] = defaultdict(list)
    for suspects in by_model.values():
        # A target with few or rare classes shows only a part of the order that another shows.
        known: list[tuple] = []
        for suspect in sorted(suspects, key=lambda s: (-len(s.moves), -s.reordering.z)):
            fitting = (moves for moves in known if set(suspect.moves) & set(moves))
            known.append(next(fitting, suspect.moves))
            by_order[known[-1]].append(suspect)
    for suspects in by_order.values():
        targets = {suspect.cell.target for suspect in suspects}
        text = _warning(suspects, list(checked.values()))
        tables.caveat("class_order", text, targets.pop() if len(targets) == 1 else "")


def _check(predictions: Predictions, cell: CellScores) -> _Suspect | None:
    rows = np.arange(len(cell.truth))
    if len(rows) > MAX_ITEMS:
        rows = np.random.default_rng(0).choice(rows, MAX_ITEMS, replace=False)
    # Top classes show a swap of similar classes, which both score high. Scores show a swap in a
    # model that seldom predicts the rare class.
    top = cell.scores[rows].argmax(axis=1)[:, None] == np.arange(len(cell.classes))
    inputs = {"AUROC": cell.ranking_scores[rows]} if cell.has_scores else {}
    inputs["one-vs-rest balanced accuracy"] = top.astype(np.float64)
    suspects = []
    for measure, scores in inputs.items():
        if reordering := find_reordering(cell.truth[rows], scores, cell.units[rows]):
            moves = sorted((cell.classes[a], cell.classes[b]) for a, b in reordering.moves)
            suspects.append(_Suspect(predictions, tuple(moves), reordering, measure))
    if suspects and not suspects[0].moves:  # reversed scores make the top class meaningless
        return suspects[0]
    return max(suspects, key=lambda suspect: len(suspect.moves), default=None)


def _warning(suspects: Sequence[_Suspect], cells: Sequence[Predictions]) -> str:
    """Gives the order and the figures of the first suspect."""
    first, flagged = suspects[0], {id(suspect.cell) for suspect in suspects}
    has_sound_cell = {(cell.model, cell.target) for cell in cells if id(cell) not in flagged}
    models = dict.fromkeys(
        _cell_name(cell) if (cell.model, cell.target) in has_sound_cell else cell.model
        for cell in (suspect.cell for suspect in suspects)
    )
    where = f"{listing(models)} on {listing(dict.fromkeys(s.cell.target for s in suspects))}"
    before, after = first.reordering.before, first.reordering.after
    figures = f"the mean {first.measure} of these classes is {before:.2f}"
    if len(suspects) > 1:
        figures = f"for {_cell_name(first.cell)} on {first.cell.target}, {figures}"
    if before <= 1 - MIN_AUROC:
        figures += ", far below chance (0.5)"
    if not first.moves:
        return (
            f"The predictions of {where} seem to be reversed: {figures}, and would be {after:.2f} "
            "if lower meant likelier. They are scored as given; check whether they come from "
            "distances or losses."
        )
    order = listing((f"'{given}' holds '{true}'" for given, true in first.moves), MAX_MOVES)
    return (
        f"The classes of {where} seem to be in the wrong order: {figures}, and would be "
        f"{after:.2f} in the likely order, in which {order}. The predictions are scored as given; "
        "check which column or label stands for which class."
    )


def _cell_name(cell: Predictions) -> str:
    details = [f"{kind} {name}" for kind in ("fold", "seed") if (name := getattr(cell, kind))]
    return f"{cell.model} ({', '.join(details)})" if details else cell.model
