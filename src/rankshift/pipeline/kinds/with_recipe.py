"""What the kinds that train by a recipe have in common."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median, median_low, mode
from typing import Any

from rankshift.config.recipes import CODE_KEYS, Recipe
from rankshift.errors import InputError
from rankshift.pipeline.cell import Cell, Cost, Remaining
from rankshift.pipeline.items import FoldData
from rankshift.pipeline.planning.image_networks import INFERENCE_COST, study_code
from rankshift.pipeline.planning.planner import Kind, Planner
from rankshift.pipeline.store import CellStore
from rankshift.training.fit.job import (
    TRAINING_VERSION,
    ImageNetwork,
    Job,
    OnEpoch,
    Outcome,
    SequenceHead,
)
from rankshift.training.study_code.sources import Code


@dataclass(frozen=True, eq=False, kw_only=True)
class RecipeCell(Kind):
    data: FoldData
    seed: int
    recipe: Recipe
    code: tuple[Code, ...]  # the functions that the recipe names

    @classmethod
    @abstractmethod
    def of(
        cls, name: str, planner: Planner, data: FoldData, seed: int, recipe: Recipe
    ) -> RecipeCell:
        """One cell, without its parts."""

    @abstractmethod
    def job_network(self, store: CellStore) -> ImageNetwork | SequenceHead: ...

    @classmethod
    def plan(cls, name: str, planner: Planner) -> Sequence[Kind]:
        cells, root = [], planner.workspace.root
        for data, seeds in planner.folds_of(name):
            recipe = planner.params.recipe(name, data.fold, root)
            if recipe.needs_validation and not len(data.validation):
                raise InputError(
                    f"{planner.where(name)}: `keep: best` and `patience` need validation items, "
                    f"and fold {data.fold} of {data.source} has none\n"
                    "  Give the source a share, as in `validation: 0.2`."
                )
            if recipe.class_weights and data.train.findings:
                planner.check.warnings.append(
                    f"{name}: `class_weights` changes nothing, as findings are balanced already. "
                    "For plain cross-entropy, set `finding_balance: 0`"
                )
            labels = planner.settings.ranked[name].labels
            planner.check.tuned_on_same_groups(name, data, labels, root)
            cells += [planner.with_parts(cls.of(name, planner, data, s, recipe)) for s in seeds]
        return cells

    @staticmethod
    def common_fields(
        name: str,
        planner: Planner,
        data: FoldData,
        seed: int,
        recipe: Recipe,
        network: Mapping[str, Any],
        params: Mapping[str, object],
    ) -> dict[str, Any]:
        """`network` is its share of the fingerprint, and `params` that of the run's parameters."""
        code = {}
        for key in CODE_KEYS:
            if reference := getattr(recipe, key):
                with planner.at("recipes", planner.settings.recipe_of(name) or "", key):
                    code[key] = planner.once(study_code, reference, planner.workspace)
        inputs = {
            "training version": TRAINING_VERSION,
            "network": network,
            # Without defaults, so that a key added in a later release retrains nothing.
            "recipe": recipe.model_dump(exclude_defaults=True),
            "seed": seed,
            "training items": data.train.labelled_key,
            "validation items": data.validation.labelled_key,
        }
        if code:
            inputs["recipe code"] = {key: function.fingerprint for key, function in code.items()}
        params = {**params, "recipe": planner.settings.recipe_of(name) or "minimal"}
        shown = recipe.shown(planner.settings.has_findings)
        fields = planner.fold_fields(name, data, seed, {**params, **shown})
        if recipe.needs_validation:
            fields["seen"] += ((data.title, data.validation),)
        return fields | {"fingerprint_inputs": inputs, "recipe": recipe, "code": (*code.values(),)}

    def check_code(self, planner: Planner, size: int) -> None:
        from rankshift.training.study_code.calling import check_recipe_code

        with planner.at("recipes", planner.settings.recipe_of(self.model) or ""):
            shape = len(self.data.classes), size, planner.settings.has_findings
            planner.once(check_recipe_code, self.recipe, self.code, *shape)

    def job(self, store: CellStore) -> Job:
        data, network = self.data, self.job_network(store)
        validation = data.validation.examples if len(data.validation) else None
        examples = data.train.examples, validation
        return Job(self.title, network, self.recipe, self.seed, data.classes, *examples, self.code)

    def fit(self, store: CellStore, checkpoint: Path, on_epoch: OnEpoch) -> Outcome:
        from rankshift.training.fit.loop import train

        scratch = store.unfinished_dir / self.fingerprint
        return train(self.job(store), checkpoint, scratch, store.workspace.cache, on_epoch)

    def final(self, planner: Planner) -> tuple[Cell, list[str]]:
        cells = [cell for cell in planner.cells[self.model] if not cell.repeat]
        recipe, rules = final_recipe(cells, planner.store)
        data = planner.whole_source(self.model)
        return self.of(self.model, planner, data, self.seed, recipe), rules

    @classmethod
    def estimate(cls, work: Sequence[Remaining], store: CellStore) -> Cost:
        from rankshift.training.fit.speed import seconds_per_item

        speeds: dict[Recipe, tuple[float, int]] = {}
        total = Cost()
        for remaining in work:
            cell = remaining.cell
            assert isinstance(cell, RecipeCell)
            if cell.recipe not in speeds:
                speeds[cell.recipe] = seconds_per_item(cell.job(store))
            per_item, size = speeds[cell.recipe]
            steps = INFERENCE_COST * sum(len(part.items) for part in remaining.parts)
            if remaining.fit:
                per_epoch = len(cell.data.train) + INFERENCE_COST * len(cell.data.validation)
                steps += cell.recipe.epochs * per_epoch
                total = replace(total, checkpoint_bytes=total.checkpoint_bytes + size)
            total = replace(total, seconds=total.seconds + steps * per_item)
        return total

    def definition(self, definitions: Callable[[str], str]) -> Mapping[str, Any]:
        return self.fingerprint_inputs["network"] | self.fingerprint_inputs.get("recipe code", {})


def final_recipe(cells: Sequence[Cell], store: CellStore) -> tuple[Recipe, list[str]]:
    """One recipe for all of the source, which needs no validation, and a sentence for each rule."""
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
