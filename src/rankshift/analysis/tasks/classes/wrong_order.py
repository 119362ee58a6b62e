"""Warns of predictions whose classes seem to be in the wrong order. It changes no figure."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rankshift.analysis.evidence import Predictions
from rankshift.analysis.facts import WrongOrder
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.classes.views import CellScores, ClassView
from rankshift.stats.reordering import Reordering, find_reordering
from rankshift.stats.tallies import Floats, Ints, Mask

MAX_ITEMS = 50_000  # a random sample of this size settles the question, and sorts quickly


@dataclass(frozen=True)
class _Suspect:
    cell: Predictions
    moves: tuple[tuple[str, str], ...]  # (class as given, class that it seems to be)
    reordering: Reordering
    by_scores: bool  # or else by top classes


def note_wrong_order(tables: TableBuilder, views: Sequence[ClassView]) -> None:
    """One warning for all models that share a likely order.

    Each cell is checked once, in the first space that scores it: its native one if there is one.
    """
    checked: dict[int, Predictions] = {}
    by_model: dict[str, list[_Suspect]] = defaultdict(list)
    for view in views:
        for cell in view.cells:
            if id(cell) not in checked:
                checked[id(cell)] = cell
                if suspect := _check(cell, view.scored_cell(cell)):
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
        tables.caveat(_wrong_order(suspects, list(checked.values())))


def _check(predictions: Predictions, cell: CellScores) -> _Suspect | None:
    rows: slice | Ints = slice(None)
    if len(cell.truth) > MAX_ITEMS:
        rows = np.random.default_rng(0).choice(len(cell.truth), MAX_ITEMS, replace=False)
    # Top classes show a swap of similar classes, which both score high. Scores show a swap in a
    # model that seldom predicts the rare class.
    top = cell.scores[rows].argmax(axis=1)[:, None] == np.arange(len(cell.classes))
    inputs: dict[bool, Floats | Mask] = {True: cell.ranking_scores[rows]} if cell.has_scores else {}
    inputs[False] = top
    suspects = []
    for by_scores, scores in inputs.items():
        if reordering := find_reordering(cell.truth[rows], scores, cell.units[rows]):
            moves = sorted((cell.classes[a], cell.classes[b]) for a, b in reordering.moves)
            suspects.append(_Suspect(predictions, tuple(moves), reordering, by_scores))
    if suspects and not suspects[0].moves:  # reversed scores make the top class meaningless
        return suspects[0]
    return max(suspects, key=lambda suspect: len(suspect.moves), default=None)


def _wrong_order(suspects: Sequence[_Suspect], cells: Sequence[Predictions]) -> WrongOrder:
    """Gives the order and the figures of the first suspect."""
    first, flagged = suspects[0], {id(suspect.cell) for suspect in suspects}
    has_sound_cell = {(cell.model, cell.target) for cell in cells if id(cell) not in flagged}
    keys = dict.fromkeys(
        cell.key if (cell.model, cell.target) in has_sound_cell else (cell.model, "", "")
        for cell in (suspect.cell for suspect in suspects)
    )
    targets = list(dict.fromkeys(suspect.cell.target for suspect in suspects))
    example = (first.cell.key, first.cell.target) if len(suspects) > 1 else None
    figures = first.by_scores, first.reordering.before, first.reordering.after
    only = targets[0] if len(targets) == 1 else ""
    return WrongOrder(list(keys), targets, first.moves, example, *figures, target=only)
