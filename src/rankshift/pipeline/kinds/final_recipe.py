"""The one recipe for training on all of a source, from those of its folds."""

import math
from collections.abc import Sequence
from statistics import median, median_low, mode
from typing import Any

from rankshift.config.recipes import Recipe
from rankshift.errors import InputError
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.store import CellStore


def final_recipe(cells: Sequence[Cell], store: CellStore) -> tuple[Recipe, list[str]]:
    """A recipe that needs no validation items, and a sentence for each rule that led to it."""
    recipes = {cell.fold: cell.recipe for cell in cells if cell.recipe}
    values, rules = _agreed_values(list(recipes.values()))
    if any(recipe.needs_validation for recipe in recipes.values()):
        kept = [_kept_epoch(cell, store) for cell in cells]
        values |= {"epochs": math.ceil(median(kept)), "keep": "last", "patience": None}
        rules.append(
            f"It trains for {values['epochs']} epochs: the median, rounded up, of the epochs that "
            f"the study's cells kept ({', '.join(map(str, kept))}). No item is left to validate "
            "on, so the last epoch is kept, and the learning rate's schedule spans these epochs."
        )
    else:
        rules.append(f"It trains for the recipe's {values['epochs']} epochs, and keeps the last.")
    head_epochs = min(values["head_epochs"], values["epochs"])
    warmup_epochs = min(values["warmup_epochs"], values["epochs"] - head_epochs)
    for key, fitting in (("head_epochs", head_epochs), ("warmup_epochs", warmup_epochs)):
        if values[key] != fitting:
            rules.append(f"To fit into them, {key} is cut from {values[key]} to {fitting}.")
            values[key] = fitting
    try:
        return Recipe.model_validate(values), rules
    except ValueError:
        raise InputError(
            f"the values that the folds of {cells[0].model} were tuned to don't fit together\n"
            "  Write the values to use into its recipe, in place of `tuned`."
        ) from None


def _agreed_values(recipes: Sequence[Recipe]) -> tuple[dict[str, Any], list[str]]:
    values, differing = {}, []
    for key in Recipe.model_fields:
        by_fold = [getattr(recipe, key) for recipe in recipes]
        are_numbers = all(isinstance(v, int | float) and not isinstance(v, bool) for v in by_fold)
        values[key] = median_low(by_fold) if are_numbers else mode(by_fold)
        if len(set(by_fold)) > 1:
            differing.append(f"{key} is {values[key]} (of {', '.join(map(str, by_fold))})")
    if not differing:
        return values, []
    return values, [
        "The folds were tuned differently. A number takes their lower median, and another key "
        f"their most common value, or the first fold's in a tie: {'; '.join(differing)}."
    ]


def _kept_epoch(cell: Cell, store: CellStore) -> int:
    if (record := store.record(cell.fingerprint)) is None:
        raise InputError(
            f"{cell.title} is not trained, and the number of epochs follows from the epoch that it "
            "keeps\n  Run the study first: rankshift run"
        )
    return record["outcome"]["kept_epoch"]
