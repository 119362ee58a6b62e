"""`rankshift choose`: a model for a site that has no labels, or only a few."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from rankshift.cli.columns import column_flags, print_layouts
from rankshift.columns.options import ColumnOptions
from rankshift.progress import say, warn

PATH = click.Path(path_type=Path)


@click.command("choose")
@click.argument("predictions", type=PATH)
@click.option("--items", type=PATH, metavar="TABLE", help="The items, with their groups.")
@click.option("--images", type=PATH, metavar="FOLDER", help="Their images, for a labelling page.")
@click.option("--group", metavar="COLUMN", help="The column with the patient or video.")
@click.option(
    "--metric", metavar="NAME", default="macro_f1", show_default=True, help="To choose by."
)
@click.option("--ask", type=click.IntRange(1), metavar="N", help="Ask for N more labels.")
@click.option(
    "--answers", type=PATH, metavar="FILE", multiple=True, help="to_label.csv, filled in."
)
@click.option("--keep-request", is_flag=True, help="Use answers although predictions have changed.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="For --ask.")
@click.option(
    "--margin",
    type=float,
    default=0.02,
    show_default=True,
    metavar="D",
    help="How far behind the best a choice may be and still hold.",
)
@click.option("--threshold", type=float, metavar="T", help="For yes or no.  [default: 0.5]")
@click.option("--home", type=PATH, metavar="PREDICTIONS", help="At home, for signs of shift.")
@click.option("--home-images", type=PATH, metavar="FOLDER", help="The images at home.")
@click.option("--labels", metavar="SPACE", help="Choose in shared8, or a YAML file's space.")
@click.option("--models", type=PATH, metavar="TABLE", help="Each file's model, fold and seed.")
@click.option(
    "--group-pattern", metavar="REGEX", help="Its first capture in a base name is the group."
)
@click.option(
    "--group-within", metavar="COLUMN", help="The hospital's column, where each has a patient 1."
)
@column_flags
@click.option("--skip-faulty", is_flag=True, help="Leave out and list models with a faulty file.")
@click.option("--no-figures", is_flag=True, help="Write a report of words and tables only.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder for the tables, report.html and the request for labels.",
)
def command(columns: ColumnOptions, labels: str | None, no_figures: bool, **given: Any) -> None:
    """Choose a model for a site that has no labels, or only a few.

    PREDICTIONS is a folder with a file per model, or one long table.

    \b
    Example:
      rankshift choose predictions --images frames --ask 100 --out site-b
      rankshift choose predictions --answers answers.csv --out site-b
    """
    from rankshift.analysis.evidence import Options
    from rankshift.datasets.spaces import load_space
    from rankshift.inputs.settings import InputSettings
    from rankshift.tools.choose.answers import TO_LABEL
    from rankshift.tools.choose.files import ChooseJob, choose_from_files
    from rankshift.tools.choose.labelling_page import PAGE
    from rankshift.tools.choose.sections import findings

    def taken(kind: Any) -> dict[str, Any]:
        return {field.name: given.pop(field.name) for field in fields(kind) if field.name in given}

    job = ChooseJob(**taken(ChooseJob), figures=not no_figures)
    given |= {"positive": tuple(columns.positive), "negative": tuple(columns.negative)}
    options = Options(**taken(Options))
    settings = InputSettings(columns, None if labels is None else load_space(labels), **given)
    choice, gathered = choose_from_files(job, settings, options)

    print_layouts(gathered.layouts)
    sentences = findings(choice, choice.target, choice.group_name)
    for warning in choice.warnings:
        if warning not in sentences:
            warn(warning)
    click.echo("\n".join(sentences))
    assert job.out is not None
    say(f"Wrote {job.out / 'report.html'}")
    if job.ask:
        page = f"Open {job.out / PAGE}, or fill in" if job.images else "Fill in"
        say(f"{page} {job.out / TO_LABEL}. Then give the file as --answers, with the same --out.")
