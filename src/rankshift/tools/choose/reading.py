"""What `choose` reads: the predictions for the site and for home, as `compare` reads them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rankshift.analysis.decision_rule import Rule, rule_from_json
from rankshift.analysis.evidence import Evidence
from rankshift.config.analysis import Options
from rankshift.errors import InputError, option
from rankshift.inputs.gathering import Gathered, gather_evidence
from rankshift.inputs.settings import UnlabelledSettings
from rankshift.options import GivenPredictions
from rankshift.predictions.origin import read_origin
from rankshift.readers.spelling import name_key
from rankshift.tools.choose.options import ChooseOptions
from rankshift.tools.choose.pool import Pool, make_pool

SITE, HOME = "this site", "home"


def own_rule(predictions: GivenPredictions) -> Rule | None:
    """The thresholds by which `scan` or `predict` decided, if it wrote this one file."""
    if not isinstance(predictions, Path | str) or not (path := Path(predictions)).is_file():
        return None
    origin = read_origin(path)
    return rule_from_json(origin.rule, path, origin.classes) if origin and origin.rule else None


def read_site(options: ChooseOptions, name: str = SITE) -> Gathered:
    """No label is read. Without a table of items, they are those of the predictions."""
    images = {name: options.images} if options.images else {}
    settings = options.part(UnlabelledSettings, images=images)
    return gather_evidence({name: (options.items, options.predictions)}, settings)


def read_home(
    options: ChooseOptions, pool: Pool, notes: list[str]
) -> tuple[Pool, dict[str, dict[str, Path]]]:
    """The `pool`'s models at home, and the images there. Adds to `notes`."""
    of_the_site = dict.fromkeys(("items", "item_column", "group", "group_pattern", "group_within"))
    at_home = {"predictions": options.home, "images": options.home_images, **of_the_site}
    gathered = read_site(options.part(ChooseOptions, **at_home), HOME)
    home = make_pool(named_as(gathered.evidence, pool.models), HOME, Options(), options.space)
    if not set(home.models) & set(pool.models):
        raise InputError(
            f"{option('--home')} has no predictions of these models, such as {pool.models[0]}\n"
            f"  Name a model's files alike, or pair them with {option('--models')}."
        )
    notes += gathered.evidence.warnings
    if absent := [model for model in pool.models if model not in home.models]:
        notes.append(f"The signs of shift leave out {', '.join(absent)}, which home lacks.")
    return home, gathered.images


def named_as(home: Evidence, models: Sequence[str], lone_ones_too: bool = False) -> Evidence:
    """With the site's spelling of each model, if only letter case or separators differ. With
    `lone_ones_too`, also if each side has only one."""
    names = {model.name: model.name for model in home.models}
    if lone_ones_too and len(names) == len(models) == 1:
        names = dict.fromkeys(names, models[0])
    for model in (model for model in models if model not in names):
        alike = [name for name in names if name not in models and name_key(name) == name_key(model)]
        if len(alike) == 1:
            names[alike[0]] = model
    return replace(
        home,
        models=[replace(model, name=names[model.name]) for model in home.models],
        predictions=[replace(cell, model=names[cell.model]) for cell in home.predictions],
    )
