"""`rankshift coverage`: which stations of a protocol each examination documents."""

from dataclasses import replace
from pathlib import Path

import click

from rankshift.cli.columns import column_flags, print_layouts
from rankshift.columns.options import ColumnOptions
from rankshift.errors import InputError
from rankshift.progress import say, warn


@click.command("coverage")
@click.argument("predictions", type=click.Path(path_type=Path))
@click.option(
    "--items",
    type=click.Path(path_type=Path),
    metavar="TABLE",
    required=True,
    help="One row per image, with its examination and, if known, its true label.",
)
@click.option("--group", metavar="COLUMN", required=True, help="The examination's column.")
@click.option("--label", metavar="COLUMN", help="The same as --label-column.")
@click.option(
    "--stations",
    metavar="LIST",
    default="stomach22",
    show_default=True,
    help="The built-in protocol, names between commas, or a label space's YAML file.",
)
@click.option("--other", metavar="CLASS", multiple=True, help="A class that is no station.")
@click.option(
    "--sure",
    type=float,
    default=0.5,
    show_default=True,
    help="The probability from which an image's top class counts as documented.",
)
@click.option(
    "--possible",
    type=float,
    default=0.2,
    show_default=True,
    help="The probability from which a station is unsure rather than missing.",
)
@column_flags
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder for coverage.csv and report.html.",
)
def command(
    predictions: Path,
    items: Path,
    group: str,
    label: str | None,
    stations: str,
    other: tuple[str, ...],
    sure: float,
    possible: float,
    columns: ColumnOptions,
    out: Path,
) -> None:
    """Find the stations that each examination documents or misses.

    PREDICTIONS is a model's file, or a folder with one file per model.

    \b
    Example:
      rankshift coverage predictions/ --items images.csv --group patient --out coverage
    """
    from rankshift.output import OutputFolder
    from rankshift.tools.coverage.analysis import OUTPUTS, Thresholds, analyze_coverage
    from rankshift.tools.coverage.reading import load_stations, read_examinations
    from rankshift.tools.coverage.report import summary, write_coverage

    if not (0 <= sure <= 1 and 0 < possible <= 1):
        raise InputError(
            f"--sure {sure:g} and --possible {possible:g} must be probabilities\n"
            "  Give each between 0 and 1, and --possible above 0."
        )
    if label and columns.label_column:
        raise InputError("--label and --label-column name the same column\n  Keep one.")
    output = OutputFolder(out, OUTPUTS, [predictions, items, stations])
    columns = replace(columns, label_column=columns.label_column or label)
    data = read_examinations(predictions, items, group, load_stations(stations, other), columns)
    results = analyze_coverage(data, Thresholds(sure, possible))
    with output.writing() as folder:
        results.write(folder)
        write_coverage(results, folder, data.layouts)
    print_layouts(data.layouts)
    for warning in results.warnings:
        warn(warning)
    click.echo("\n".join(summary(results)))
    say(f"Wrote {out / 'report.html'}")
