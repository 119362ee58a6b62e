"""What `choose` reads: the predictions for the site and for home, as `compare` reads them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rankshift.analysis.evidence import Evidence, Options
from rankshift.errors import InputError, option
from rankshift.inputs.files import GivenPredictions
from rankshift.inputs.gathering import Gathered, gather_evidence
from rankshift.inputs.settings import InputSettings
from rankshift.readers.spelling import name_key
from rankshift.readers.tables.data_frames import TableSource
from rankshift.tools.choose.pool import Pool, make_pool

SITE, HOME = "this site", "home"


def read_site(
    predictions: GivenPredictions,
    items: TableSource | None,
    images: Path | None,
    models: TableSource | None,
    settings: InputSettings,
    name: str = SITE,
) -> Gathered:
    """No label is read. Without `items`, they are those of the predictions."""
    settings = replace(settings, unlabelled=True, images={name: images} if images else {})
    return gather_evidence({name: (items, predictions)}, models, settings)


def read_home(
    predictions: GivenPredictions,
    images: Path | None,
    models: TableSource | None,
    pool: Pool,
    settings: InputSettings,
    notes: list[str],
) -> tuple[Pool, dict[str, dict[str, Path]]]:
    """The `pool`'s models at home, and the images there. Adds to `notes`."""
    columns = replace(settings.columns, item_column=None)
    plain = InputSettings(columns, settings.space, skip_faulty=settings.skip_faulty)
    gathered = read_site(predictions, None, images, models, plain, HOME)
    home = make_pool(_named_as(gathered.evidence, pool.models), HOME, Options(), settings.space)
    if not set(home.models) & set(pool.models):
        raise InputError(
            f"{option('--home')} has no predictions of these models, such as {pool.models[0]}\n"
            f"  Name a model's files alike, or pair them with {option('--models')}."
        )
    notes += gathered.evidence.warnings
    if absent := [model for model in pool.models if model not in home.models]:
        notes.append(f"The signs of shift leave out {', '.join(absent)}, which home lacks.")
    return home, gathered.images


def _named_as(home: Evidence, models: Sequence[str]) -> Evidence:
    """With the site's spelling of each model, if only letter case or separators differ."""
    names = {model.name: model.name for model in home.models}
    for model in (model for model in models if model not in names):
        alike = [name for name in names if name not in models and name_key(name) == name_key(model)]
        if len(alike) == 1:
            names[alike[0]] = model
    return replace(
        home,
        models=[replace(model, name=names[model.name]) for model in home.models],
        predictions=[replace(cell, model=names[cell.model]) for cell in home.predictions],
    )
