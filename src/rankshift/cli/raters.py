"""`rankshift raters`: how far the people who labelled a dataset agree."""

from pathlib import Path

import click

from rankshift.cli.columns import column_flags, print_layouts
from rankshift.cli.options import refuse_repeated_names
from rankshift.columns.options import ColumnOptions, comma_separated
from rankshift.progress import say, warn


@click.command("raters")
@click.argument("table", type=click.Path(path_type=Path))
@click.option(
    "--rater",
    "raters",
    metavar="COLUMN",
    multiple=True,
    required=True,
    help="A rater's column, or their name in a table with a row per rating. Give two or more.",
)
@click.option("--group", metavar="COLUMN", help="The column that names the patient or video.")
@click.option(
    "--split",
    metavar="COLUMN",
    help="Also report each of its values.  [default: set_type, split, subset, partition or set]",
)
@click.option(
    "--repeat",
    "repeats",
    type=(str, str),
    metavar="RATER COLUMN",
    multiple=True,
    help="The column with that rater's second reading.",
)
@click.option(
    "--order",
    metavar="A,B,...",
    help="Ordered classes, lowest first, for weighted kappa.  [default: whole numbers by value]",
)
@click.option(
    "--predictions",
    type=click.Path(path_type=Path),
    help="A model's file, or a folder of them, to compare with each rater.",
)
@click.option(
    "--alias",
    "aliases",
    type=(str, str),
    metavar="NAME CLASS",
    multiple=True,
    help="The predictions' class NAME is the raters' CLASS.",
)
@column_flags
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder for kappa.csv and report.html.",
)
def command(
    table: Path,
    raters: tuple[str, ...],
    group: str | None,
    split: str | None,
    repeats: tuple[tuple[str, str], ...],
    order: str | None,
    predictions: Path | None,
    aliases: tuple[tuple[str, str], ...],
    columns: ColumnOptions,
    out: Path,
) -> None:
    """Measure how far raters agree with each other, and with models.

    TABLE has one row per item and one column per rater, or one row per rating.

    \b
    Example:
      rankshift raters labels.csv --rater first --rater second \\
        --group patient --out agreement
    """
    from dataclasses import replace

    from rankshift.output import OutputFolder
    from rankshift.report.blocks import Facts, Section
    from rankshift.report.page import write_page
    from rankshift.tools.raters.analysis import OUTPUTS, analyze_raters
    from rankshift.tools.raters.reading import class_order, read_predicted_labels, read_ratings
    from rankshift.tools.raters.report import raters_section, summary

    refuse_repeated_names("--repeat", repeats)
    refuse_repeated_names("--alias", aliases)
    output = OutputFolder(out, OUTPUTS, [table, predictions])
    read = read_ratings(table, raters, columns, group, split, repeats)
    models, layouts, notes = (
        read_predicted_labels(predictions, read, columns, aliases) if predictions else ({}, {}, [])
    )
    layouts = {table.name: read.layout} | layouts
    grades = class_order(read, comma_separated(order))
    results = analyze_raters(
        read.labels, read.groups, read.subsets, models, repeats=read.repeats, order=grades
    )
    results = replace(results, warnings=(*read.warnings, *notes, *results.warnings))
    sections = [raters_section(results), Section("Columns", [Facts(layouts)])]
    with output.writing() as folder:
        results.write(folder)
        write_page(folder, "Rater agreement", sections, subtitle=table.name)
    print_layouts(layouts)
    for warning in results.warnings:
        warn(warning)
    click.echo("\n".join(summary(results)))
    say(f"Wrote {out / 'report.html'}")
