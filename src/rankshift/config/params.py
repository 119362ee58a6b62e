"""Loading `params.yaml`: shorthands are expanded, then every name is checked."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rankshift.config.base import SettingsBlock, Text
from rankshift.config.documents import Document, parse, read_yaml
from rankshift.config.findings import DEFAULT_METRIC
from rankshift.config.findings_checks import check_findings
from rankshift.config.models import ModelSettings, keys_of
from rankshift.config.recipes import Recipe
from rankshift.config.study import SETTINGS_FORMAT, Settings
from rankshift.errors import Faults, InputError, suggest
from rankshift.files import check_format

BUILT_IN_SPACES = ("shared8",)
TUNED_FORMAT = 1
OVERRIDABLE = ("models", "heads", "recipes", "sources", "targets")


class Tuned(SettingsBlock):
    """What `rankshift tune` found: values of a recipe's keys, per fold."""

    format: int
    folds: dict[Text, dict[str, Any]]
    tuned_on: dict[Text, Text]  # a hash of each fold's training groups


def read_tuned(path: Path, name: str) -> Tuned:
    """Reads a file of tuned values, which messages call `name`."""
    tuned = parse(Tuned, read_yaml(path, name))
    check_format(tuned.format, TUNED_FORMAT, name)
    return tuned


@dataclass(frozen=True)
class Params:
    settings: Settings
    document: Document
    tuned: dict[str, str]  # the file of each recipe that has one

    def tuning_of(self, model: str, root: Path) -> Tuned | None:
        file = self.tuned.get(self.settings.recipe_of(model) or "")
        return read_tuned(root / file, file) if file else None

    def recipe(self, model: str, fold: str, root: Path) -> Recipe:
        name = self.settings.recipe_of(model)
        recipe = self.settings.recipes[name] if name else Recipe()
        if (tuned := self.tuning_of(model, root)) is None:
            return recipe
        file = self.tuned[name or ""]
        if fold not in tuned.folds:
            raise InputError(
                f"{file} has no values for fold {fold}, and another fold's were tuned on its "
                "test items\n  Run `rankshift tune` on that fold too."
            )
        return parse(Recipe, Document(file, recipe.model_dump() | tuned.folds[fold], {}))


def load_params(root: Path, faults: Faults) -> Params:
    """Reads and checks the `params.yaml` in the folder `root`.

    Unknown keys go to `faults` and loading goes on, so that other faults show with them.
    """
    if not (root / "params.yaml").is_file():
        raise InputError(
            f"{root} has no params.yaml\n  Go to a study's folder, or make one: rankshift init DIR"
        )
    document = read_yaml(root / "params.yaml", "params.yaml")
    if not isinstance(document.content, dict):
        raise InputError("params.yaml is not a list of `key: value` pairs\n  Is it the right file?")
    if isinstance(version := document.content.get("format"), int):
        check_format(version, SETTINGS_FORMAT, "params.yaml")
    tuned = _inherit_recipes(document)
    _apply_override(document)
    try:
        settings = parse(Settings, document, faults)
        _check_names(settings, document)
    except InputError as error:
        raise InputError(*faults.found, *error.faults) from None
    if settings.has_findings:
        given = document.content.get("analysis") or {}
        metric = settings.analysis.metric if "metric" in given else DEFAULT_METRIC
        analysis = replace(settings.analysis, findings=True, metric=metric)
        settings = settings.model_copy(update={"analysis": analysis})
    return Params(settings, document, tuned)


def _entries(document: Document, block: str) -> dict[str, dict[str, Any]]:
    entries = document.content.get(block)
    if not isinstance(entries, dict):
        return {}
    return {name: entry for name, entry in entries.items() if isinstance(entry, dict)}


def _inherit_recipes(document: Document) -> dict[str, str]:
    recipes = _entries(document, "recipes")

    def expand(name: str, chain: tuple[str, ...]) -> None:
        if "base" not in recipes[name]:
            return
        base = str(recipes[name].pop("base"))
        where = document.where("recipes", name, "base")
        if base not in recipes:
            raise InputError(f"{where}: there is no recipe '{base}'\n  {suggest(base, recipes)}")
        if base in chain:
            raise InputError(f"{where}: these recipes are based on each other\n  Remove a `base`.")
        expand(base, (*chain, base))
        recipes[name].update(recipes[base] | recipes[name])

    for name in recipes:
        expand(name, (name,))
    return {name: str(entry.pop("tuned")) for name, entry in recipes.items() if "tuned" in entry}


def _apply_override(document: Document) -> None:
    """`override: {models: {size: 64}}` sets that key in every model that the study trains."""
    override = document.content.pop("override", None) or {}
    for block, values in override.items() if isinstance(override, dict) else [("", None)]:
        if block not in OVERRIDABLE or not isinstance(values, dict):
            raise InputError(
                f"{document.where('override', block)}: not a block of keys to set\n"
                f"  Give keys under any of: {', '.join(OVERRIDABLE)}."
            )
        for name, entry in _entries(document, block).items():
            skipped = _not_overridden(entry) if block == "models" else ()
            for key in [key for key in values if key not in skipped]:
                entry[key] = values[key]
                document.lines[block, name, key] = document.lines["override", block, key]


def _not_overridden(model: dict[str, Any]) -> set[str]:
    """Another size or backbone would only break a model that was trained elsewhere."""
    keys = keys_of(model)
    return ModelSettings.model_fields.keys() - (keys | {"probe"} if "source" in keys else set())


def _check_keys(settings: Settings, document: Document, faults: Faults) -> None:
    for name, model in settings.models.items():
        kind, allowed = settings.kind_of(name), keys_of(vars(model))
        for key in ModelSettings.model_fields:
            if key in model.model_fields_set - allowed and getattr(model, key) is not None:
                by_code = model.code and "code" in allowed and key in ("backbone", "pretrained")
                faults.add(
                    f"{document.where('models', name, key)}: this key has no meaning "
                    + ("beside `code`" if by_code else f"for a model of the kind '{kind}'")
                    + "\n  Remove it. This model may have: "
                    + f"{', '.join(k for k in ModelSettings.model_fields if k in allowed)}."
                )
        if "code" in allowed and not (model.backbone or model.code):
            faults.add(
                f"{document.where('models', name, 'backbone')}: this key is required\n"
                "  Add it, or `code` for a network that you wrote."
            )


def _check_adapting(settings: Settings, document: Document, faults: Faults) -> None:
    for name, model in settings.models.items():
        for key in ("adapt", "ensemble"):
            for member in set(getattr(model, key) or ()) & settings.adapted.keys():
                faults.add(
                    f"{document.where('models', name, key)}: {member} is adapted, so it can't be "
                    "part of another model\n  List the plain models in one `adapt`."
                )
    for name, target in settings.adapted.items():
        where = document.where("models", name, "to")
        if target is None:
            faults.add(f"{where}: this key is required\n  Name the target to adapt to.")
        elif target in settings.targets and settings.targets[target].final:
            faults.add(
                f"{where}: {target} is final, and labels that adapt a model are no untouched test "
                "of it\n  Split it by patient with `where`: one target to adapt to, and one final."
            )


def _check_names(settings: Settings, document: Document) -> None:
    faults = Faults()
    _check_keys(settings, document, faults)
    _check_adapting(settings, document, faults)
    check_findings(settings, document, faults)
    spaces = [*settings.label_spaces, *BUILT_IN_SPACES]

    def known(value: str | None, valid: Iterable[str], kind: str, *keys: str) -> None:
        if value is not None and value not in valid:
            faults.add(
                f"{document.where(*keys)}: there is no {kind} '{value}'\n  {suggest(value, valid)}"
            )

    for name, source in settings.sources.items():
        for dataset in source.dataset:
            known(dataset, settings.datasets, "dataset", "sources", name, "dataset")
        known(source.space, spaces, "label space", "sources", name, "space")
        plain = [other for other, entry in settings.sources.items() if not entry.split_like]
        known(source.split_like, plain, "source with its own split", "sources", name, "split_like")
        if len(source.dataset) > 1 and source.space is None:
            faults.add(
                f"{document.where('sources', name)}: pooled datasets need one label space\n"
                "  Name it in `space`."
            )
    for name, target in settings.targets.items():
        known(target.dataset, settings.datasets, "dataset", "targets", name, "dataset")
        known(target.source, settings.sources, "source", "targets", name, "source")
        known(target.labels, settings.label_sources, "label source", "targets", name, "labels")
    if all(target.unlabelled for target in settings.targets.values()):
        faults.add(
            f"{document.where('targets')}: every target is unlabelled\n  Add the labelled data "
            "from home, or give the models' predictions to `rankshift choose`."
        )
    for name, model in settings.ranked.items():
        keys = (settings.block_of(name), name)
        known(model.source, settings.sources, "source", *keys, "source")
        known(model.recipe, settings.recipes, "recipe", *keys, "recipe")
        known(model.labels, settings.label_sources, "label source", *keys, "labels")
        for key, options in (("source", settings.sources), ("recipe", settings.recipes)):
            if settings.takes(name, key) and getattr(model, key) is None and len(options) > 1:
                faults.add(
                    f"{document.where(*keys)}: the study has several {key}s\n"
                    f"  Set `{key}` to one of: {', '.join(options)}."
                )
        if settings.takes(name, "source") and not settings.sources:
            faults.add(
                f"{document.where(*keys)}: the study has no source to train it on\n"
                "  Add one under `sources`."
            )
        if both := set(model.repeats) & set(model.seeds or settings.seeds):
            faults.add(
                f"{document.where(*keys, 'repeats')}: seed {min(both)} is ranked already\n"
                "  List only further seeds."
            )
    for name, model in settings.models.items():
        for member in model.ensemble or ():
            known(member, settings.ranked, "model", "models", name, "ensemble")
        for member in model.adapt or ():
            known(member, settings.ranked, "model", "models", name, "adapt")
        known(model.to, settings.targets, "target", "models", name, "to")
        for scored in model.predictions or ():
            known(scored, settings.targets, "target", "models", name, "predictions", scored)
        for dataset in model.trained_on:
            known(dataset, settings.datasets, "dataset", "models", name, "trained_on")
    for name, head in settings.heads.items():
        known(head.encoder, settings.models, "model", "heads", name, "encoder")
    for name in settings.analysis.spaces or ():
        known(name, spaces, "label space", "analysis", "spaces")
    mixes = [*(name for name, t in settings.targets.items() if not t.unlabelled), "balanced"]
    known(settings.analysis.class_mix, mixes, "target", "analysis", "class_mix")
    for name, space in settings.label_spaces.items():
        for dataset in space.datasets:
            known(dataset, settings.datasets, "dataset", "label_spaces", name, "datasets", dataset)
        if name == "native" or name.endswith("-common"):
            faults.add(f"{document.where('label_spaces', name)}: a reserved name\n  Rename it.")
    for key in settings.tuning.space:
        known(key, Recipe.model_fields, "recipe key", "tuning", "space", key)

    # They become folder and file names, and some file systems ignore case.
    for block, names in (
        ("models", [*settings.models, *settings.heads]),
        ("targets", settings.targets),
    ):
        folded = [name.lower() for name in names]
        for name in {name for name in folded if folded.count(name) > 1}:
            faults.add(f"{document.where(block)}: '{name}' is named twice\n  Rename one.")
    faults.raise_any()
