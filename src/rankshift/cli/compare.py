"""`rankshift compare`: rank models from their prediction files, with no study."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rankshift.cli.analysis_flags import analysis_flags
from rankshift.cli.columns import column_flags, print_layouts
from rankshift.cli.options import refuse_repeated_names
from rankshift.columns.options import ColumnOptions
from rankshift.progress import say, warn

if TYPE_CHECKING:
    from rankshift.predictions.pairing import PredictionFile

PATH = click.Path(path_type=Path)
LIBRARIES = ("rankshift", "numpy", "scipy", "pandas")


@click.command("compare")
@click.option(
    "--target",
    "targets",
    type=(str, PATH, PATH),
    metavar="NAME TRUTH PREDICTIONS",
    multiple=True,
    required=True,
    help="A table of true labels, and a prediction file, or a folder of files or of folders.",
)
@click.option("--labels", metavar="SPACE", help="Also score in shared8, or a YAML file's space.")
@click.option("--group", metavar="COLUMN", help="The truth's column with the patient or video.")
@click.option(
    "--group-pattern", metavar="REGEX", help="Its first capture in a base name is the group."
)
@click.option(
    "--group-within", metavar="COLUMN", help="The hospital's column, where each has a patient 1."
)
@click.option(
    "--metric", metavar="NAME", default="macro_f1", show_default=True, help="To lead with."
)
@click.option(
    "--resamples", type=click.IntRange(1, 100_000), default=2000, show_default=True, help="Draws."
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="For the draws.")
@click.option(
    "--subgroup", "subgroups", metavar="COLUMN", multiple=True, help="Score each value alone too."
)
@click.option("--final", metavar="TARGET", multiple=True, help="Never choose on this target.")
@click.option("--held-out", metavar="TARGET", help="The models' own held-out data.")
@click.option(
    "--dataset",
    "datasets",
    type=(str, str),
    metavar="TARGET NAME",
    multiple=True,
    help="Targets of one dataset share their patients, and are resampled together.",
)
@click.option(
    "--models",
    type=PATH,
    metavar="TABLE",
    help="Sets the pairing: columns file and model, and optionally target, fold, seed, repeat, "
    "scores, title and parameters.",
)
@click.option("--fold", metavar="COLUMN", help="The truth's column with each item's held-out fold.")
@column_flags
@analysis_flags
@click.option(
    "--images",
    type=(str, PATH),
    metavar="TARGET FOLDER",
    multiple=True,
    help="Its images, to show frames on which models disagree and how the targets look.",
)
@click.option(
    "--interval", type=click.Choice(["gastrohun"]), help="Add that paper's interval to the default."
)
@click.option(
    "--draws",
    type=(str, PATH),
    metavar="TARGET FILE",
    multiple=True,
    help="Given draws for --interval: JSON lists of the truth's rows, counted from 0.",
)
@click.option("--skip-faulty", is_flag=True, help="Leave out and list models with a faulty file.")
@click.option("--no-figures", is_flag=True, help="Write a report of words and tables only.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder for the tables and report.html.",
)
def command(
    targets: tuple[tuple[str, Path, Path], ...],
    labels: str | None,
    datasets: tuple[tuple[str, str], ...],
    models: Path | None,
    images: tuple[tuple[str, Path], ...],
    draws: tuple[tuple[str, Path], ...],
    columns: ColumnOptions,
    no_figures: bool,
    out: Path,
    **settings: Any,
) -> None:
    """Rank models from their predictions, and say how sure the ranking is.

    \b
    Example:
      rankshift compare --target home home.csv predictions/home \\
        --target away away.csv predictions/away --group patient --out comparison
    """
    from rankshift.analysis.evidence import Options
    from rankshift.analysis.results import OUTPUTS
    from rankshift.datasets.spaces import load_space
    from rankshift.inputs.settings import InputSettings
    from rankshift.output import OutputFolder
    from rankshift.report.answer import answer
    from rankshift.report.context import Context
    from rankshift.report.ranking import write_report
    from rankshift.stored_results import write_summary
    from rankshift.tools.compare.api import compare_files

    by_target = {"--target": targets, "--dataset": datasets, "--images": images, "--draws": draws}
    for flag, given in by_target.items():
        refuse_repeated_names(flag, given)
    inputs = [path for _, *paths in (*targets, *draws) for path in paths]
    output = OutputFolder(out, OUTPUTS, [*inputs, models, labels])
    space = None if labels is None else load_space(labels)
    settings |= {"positive": tuple(columns.positive), "negative": tuple(columns.negative)}
    of_analysis = {field.name for field in fields(Options)} - {"subgroups"}
    options = Options(**{name: settings.pop(name) for name in of_analysis})
    settings |= {"datasets": dict(datasets), "draws": dict(draws), "images": dict(images)}
    results, gathered = compare_files(
        {name: (truth, predictions) for name, truth, predictions in targets},
        models,
        InputSettings(columns, space=space, **settings),
        options,
    )
    _print_pairing(gathered.files)
    print_layouts(gathered.layouts)
    for warning in results.warnings:
        warn(warning)
    methods = {"Columns": gathered.layouts} | _methods(targets, gathered.files)
    context = Context(methods=methods, images=gathered.images, figures=not no_figures)
    with output.writing() as folder:
        results.save_tables(folder)
        write_summary(results, folder)
        write_report(results, folder, context)
    click.echo("\n".join(answer(results)))
    say(f"Wrote {out / 'report.html'}")


def _cell(entry: "PredictionFile") -> str:
    parts = [entry.target, entry.fold and f"fold {entry.fold}", entry.seed and f"seed {entry.seed}"]
    return ", ".join(filter(None, parts))


def _print_pairing(entries: Sequence["PredictionFile"]) -> None:
    files = defaultdict(list)
    for entry in entries:
        files[entry.model].append(f"{Path(entry.source).name} ({_cell(entry)})")
    click.echo("Models and their files:")
    for model, names in files.items():
        click.echo(f"  {model}: {', '.join(names)}")
    click.echo()


def _methods(
    targets: Sequence[tuple[str, Path, Path]], entries: Sequence["PredictionFile"]
) -> dict[str, dict[str, str]]:
    from importlib.metadata import version

    from rankshift.files import file_hash

    @cache
    def described(path: Path) -> str:
        return f"{path.name}, SHA-256 {file_hash(path)}" if path.is_file() else path.name

    def shown(value: Any) -> str:
        if isinstance(value, tuple):
            return " ".join(map(shown, value))
        return described(value) if isinstance(value, Path) else str(value)

    context = click.get_current_context()
    given = {
        option.opts[0]: context.params[option.name]
        for option in context.command.params
        if option.name in context.params and option.name not in ("targets", "out")
    }
    if given["--labels"] is not None:
        given["--labels"] = Path(given["--labels"])
    return {
        "Settings": {
            flag: shown(value)
            for flag, value in given.items()
            if value is not None and value is not False and value != ()
        },
        "Truth": {name: described(truth) for name, truth, _ in targets},
        "Predictions": {f"{e.model} ({_cell(e)})": described(Path(e.source)) for e in entries},
        "Versions": {name: version(name) for name in LIBRARIES},
    }
