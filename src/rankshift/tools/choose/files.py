"""`choose` on files: from predictions, and any answers, to the tables and pages of a folder."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from rankshift.analysis.evidence import Evidence, Options
from rankshift.columns.items import read_items
from rankshift.config.group_nouns import group_noun
from rankshift.errors import Faults, InputError, option
from rankshift.inputs.files import GivenPredictions, find_files
from rankshift.inputs.gathering import SAMPLE_FILES, Gathered, gather_evidence
from rankshift.inputs.settings import InputSettings
from rankshift.predictions.pairing import PredictionFile
from rankshift.readers.spelling import name_key
from rankshift.readers.tables.data_frames import TableSource, load_table
from rankshift.tools.choose.folder import RequestFolder
from rankshift.tools.choose.labelling import Labelling
from rankshift.tools.choose.pool import Pool, make_pool
from rankshift.tools.choose.report import write_report
from rankshift.tools.choose.request import Request
from rankshift.tools.choose.results import Choice
from rankshift.tools.choose.run import Background, check_metric, make_choice
from rankshift.tools.choose.vote import take_vote
from rankshift.tools.compare.api import check_settings

SITE, HOME = "this site", "home"


@dataclass(frozen=True)
class ChooseJob:
    """`rankshift.choose` documents each field."""

    predictions: GivenPredictions
    items: TableSource | None = None
    images: Path | None = None
    models: TableSource | None = None
    home: GivenPredictions | None = None
    home_images: Path | None = None
    ask: int | None = None
    answers: Sequence[TableSource] = ()
    keep_request: bool = False
    out: Path | None = None
    figures: bool = True


def choose_from_files(
    job: ChooseJob, settings: InputSettings, options: Options
) -> tuple[Choice, Gathered]:
    """The choice, and how each file was read. With `job.out`, all is written there."""
    _check(job, settings, options)
    folder = None
    if job.out is not None:
        inputs = [job.predictions, job.home, job.items, job.models]
        folder = RequestFolder(job.out, inputs, job.answers, asks=bool(job.ask))
        items, settings = folder.remembered_items(job.items, settings)
        job = replace(job, items=items)
    settings = replace(settings, unlabelled=True)
    tables = [load_table(source, "the answers") for source in job.answers]
    gathered = _read(SITE, job.predictions, job.items, job.images, job.models, settings)
    group_column = settings.group or ""
    if folder is not None and not (settings.group or settings.group_pattern):
        evidence, group_column = folder.with_remembered_groups(gathered.evidence)
        gathered = replace(gathered, evidence=evidence)
    pool = make_pool(gathered.evidence, SITE, options, settings.space)
    check_metric(pool, options.metric)
    notes = [*gathered.evidence.warnings]
    notes += [f"{model} is left out: {why}" for model, why in gathered.evidence.left_out.items()]
    images, home = dict(gathered.images), None
    if job.home is not None:
        home, at_home = _read_home(job, pool, settings, notes)
        images |= at_home

    labelling = Labelling(pool, Path(), Request.empty(pool))
    if folder is not None:
        labelling = folder.open(pool, tables, job.keep_request, settings.columns.missing)
    vote = take_vote(pool)
    # New items have no answers yet, and must not count as unanswered.
    answered = labelling.request
    if job.ask:
        labelling.ask(job.ask, vote, options.metric, options.seed)
    if folder is not None:
        folder.remember(labelling, job.items is not None, group_column)
        folder.write_page(labelling, images.get(SITE, {}))
    caveats = [*(("input", note) for note in notes), *labelling.caveats]
    background = Background(home, caveats=caveats, group=group_noun(group_column))
    choice = make_choice(pool, vote, answered, labelling, options, background)
    if folder is None:
        return choice, gathered
    with folder.output.writing() as staging:
        choice.save_tables(staging)
        methods = {"Columns": gathered.layouts, "Predictions, hashed": pool.fingerprints}
        methods["Settings"] = {"classes": ", ".join(pool.classes), "seed": str(options.seed)}
        write_report(choice, staging, choice.group_name, images, methods, job.figures)
    return choice, gathered


def _check(job: ChooseJob, settings: InputSettings, options: Options) -> None:
    faults = Faults()
    with faults.collect():
        check_settings({SITE: (job.items, job.predictions)}, settings, options)
    if job.ask is not None and (not isinstance(job.ask, int) or job.ask < 1):
        faults.add(f"{option('--ask')} is {job.ask}\n  Give a number of items, such as 100.")
    if job.out is None and (job.ask or job.answers):
        faults.add(f"a request for labels is kept in a folder\n  Name it with {option('--out')}.")
    if job.home_images and job.home is None:
        faults.add(f"{option('--home-images')} needs predictions\n  Add {option('--home')}.")
    faults.raise_any()


def _read(
    name: str,
    predictions: GivenPredictions,
    items: TableSource | None,
    images: Path | None,
    models: TableSource | None,
    settings: InputSettings,
) -> Gathered:
    faults = Faults()
    files, warnings = find_files({name: (items, predictions)}, models, faults)
    if not files:
        faults.raise_any()
    source = _fullest(files) if items is None else items
    settings = replace(settings, images={name: images} if images else {})
    gathered = gather_evidence({name: source}, files, settings, faults)
    evidence = replace(gathered.evidence, warnings=[*warnings, *gathered.evidence.warnings])
    return replace(gathered, evidence=evidence)


def _fullest(files: Sequence[PredictionFile]) -> TableSource:
    """Of the first few files, the one to take the items from, so that a short one is at fault."""
    sizes = {}
    for index, file in enumerate(files[:SAMPLE_FILES]):
        with suppress(InputError):  # It is named when its turn comes.
            items = read_items(load_table(file.source, file.model))
            sizes[index] = items.nunique()
    return files[max(sizes, key=sizes.__getitem__, default=0)].source


def _read_home(
    job: ChooseJob, pool: Pool, settings: InputSettings, notes: list[str]
) -> tuple[Pool, dict[str, dict[str, Path]]]:
    assert job.home is not None
    columns = replace(settings.columns, item_column=None)
    plain = InputSettings(
        columns, settings.space, skip_faulty=settings.skip_faulty, unlabelled=True
    )
    gathered = _read(HOME, job.home, None, job.home_images, job.models, plain)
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
