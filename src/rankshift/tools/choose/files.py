"""`choose` on files: from predictions, and any answers, to the tables and pages of a folder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rankshift.analysis.evidence import Options
from rankshift.analysis.facts import InputWarning
from rankshift.config.group_nouns import group_noun
from rankshift.errors import Faults, option
from rankshift.inputs.files import GivenPredictions
from rankshift.inputs.gathering import Gathered
from rankshift.inputs.settings import InputSettings
from rankshift.readers.tables.data_frames import TableSource, load_table
from rankshift.tools.choose.analysis import Background, check_metric, make_choice
from rankshift.tools.choose.folder import RequestFolder
from rankshift.tools.choose.labelling import Labelling
from rankshift.tools.choose.pool import make_pool
from rankshift.tools.choose.reading import SITE, read_home, read_site
from rankshift.tools.choose.request import Request
from rankshift.tools.choose.results import Choice
from rankshift.tools.choose.sections import write_report
from rankshift.tools.choose.vote import take_vote
from rankshift.tools.compare.api import check_settings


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
    tables = [load_table(source, "the answers") for source in job.answers]
    gathered = read_site(job.predictions, job.items, job.images, job.models, settings)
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
        home, at_home = read_home(job.home, job.home_images, job.models, pool, settings, notes)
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
    caveats = [*(InputWarning(note) for note in notes), *labelling.caveats]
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
