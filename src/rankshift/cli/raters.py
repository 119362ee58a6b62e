"""`rankshift raters`: how far the people who labelled a dataset agree."""

from pathlib import Path

import click

from rankshift.progress import say, warn


@click.command("raters")
@click.argument("table", type=click.Path(path_type=Path))
@click.option(
    "--rater",
    "raters",
    metavar="COLUMN",
    multiple=True,
    required=True,
    help="A column with one rater's labels. Give two or more.",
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
@click.option("--missing", metavar="TEXT", multiple=True, help="Text that means no rating.")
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
    missing: tuple[str, ...],
    predictions: Path | None,
    aliases: tuple[tuple[str, str], ...],
    out: Path,
) -> None:
    """Measure how far raters agree with each other, and with models.

    TABLE has one row per item and one column per rater.

    \b
    Example:
      rankshift raters labels.csv --rater first --rater second \\
        --group patient --out agreement
    """
    from dataclasses import replace

    from rankshift.raters.analysis import analyze_raters
    from rankshift.raters.reading import read_predicted_labels, read_ratings
    from rankshift.raters.report import raters_section, summary
    from rankshift.report.page import write_page

    read = read_ratings(table, raters, group, split, repeats, missing)
    models, notes = read_predicted_labels(predictions, read, aliases) if predictions else ({}, [])
    results = analyze_raters(read.labels, read.groups, read.subsets, models, repeats=read.repeats)
    results = replace(results, warnings=(*read.warnings, *notes, *results.warnings))
    results.write(out)
    page = write_page(out, "Rater agreement", [raters_section(results)], subtitle=table.name)
    for warning in results.warnings:
        warn(warning)
    click.echo("\n".join(summary(results)))
    say(f"Wrote {page}")
