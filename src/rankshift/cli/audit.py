"""`rankshift audit`: find what splits share, before anything is trained on them."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path

import click

from rankshift.cli.options import refuse_repeated_names
from rankshift.errors import StageError
from rankshift.progress import say, warn


@click.command("audit")
@click.option(
    "--split",
    "split_paths",
    type=(str, click.Path(path_type=Path)),
    metavar="NAME PATH",
    multiple=True,
    required=True,
    help="A table or a folder of images. Give two or more, the training data first.",
)
@click.option(
    "--images",
    type=(str, click.Path(file_okay=False, path_type=Path)),
    metavar="NAME FOLDER",
    multiple=True,
    help="Where the files of a split's table are, if not beside it.",
)
@click.option("--group", metavar="COLUMN", help="The column that names the patient or video.")
@click.option(
    "--group-pattern", metavar="REGEX", help="Its first capture in a base name is the group."
)
@click.option(
    "--group-within",
    metavar="COLUMN",
    help="The column, such as the hospital, within which a group's name is unique.",
)
@click.option(
    "--missing", metavar="TEXT", multiple=True, help="Text that means no label or no group."
)
@click.option(
    "--distance",
    type=click.IntRange(min=1),
    default=1,
    show_default=True,
    help="Frames of one group are adjacent if their numbers are at most this far apart.",
)
@click.option("--fail-on-leak", is_flag=True, help="Exit with status 1 if any item leaks.")
@click.option("--no-pictures", is_flag=True, help="Keep the images out of the report.")
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to keep hashes and signatures.  [default: .cache in the --out folder]",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder for leaks.csv and report.html.",
)
def command(
    split_paths: tuple[tuple[str, Path], ...],
    images: tuple[tuple[str, Path], ...],
    group: str | None,
    group_pattern: str | None,
    group_within: str | None,
    missing: tuple[str, ...],
    distance: int,
    fail_on_leak: bool,
    no_pictures: bool,
    cache: Path | None,
    out: Path,
) -> None:
    """Find patients, videos and pictures that splits share.

    Every split is checked against each one given before it.

    \b
    Example:
      rankshift audit --split train train.csv --split test test_images/ \\
        --group-pattern '^(.+)_\\d+' --out audit
    """
    from rankshift.output import OutputFolder
    from rankshift.report.page import write_page
    from rankshift.tools.audit.audit import NO_IMAGE_FILE, find_leaks
    from rankshift.tools.audit.reading import Grouping, read_splits
    from rankshift.tools.audit.report import leaks_section, no_leak
    from rankshift.tools.audit.result import OUTPUTS

    refuse_repeated_names("--images", images)
    output = OutputFolder(out, OUTPUTS, [path for _, path in split_paths])
    cache = cache or out / ".cache"
    grouping = Grouping(group, group_pattern, group_within, missing)
    splits = read_splits(split_paths, images, grouping, cache)
    audit = find_leaks(list(combinations(splits, 2)), cache, distance)
    audit = replace(audit, group_within_option=None if group_within else "--group-within COLUMN")

    paths = {split.name: dict(split.items[["item", "path"]].to_numpy()) for split in splits}

    def locate(split: str, item: str) -> Path | None:
        return Path(path) if (path := paths[split][item]) else None

    section = leaks_section(audit, None if no_pictures else locate)
    with output.writing() as folder:
        audit.write(folder)
        write_page(folder, "Leak audit", [section], subtitle=", ".join(paths))
    already_said = {f"Every item of {name}: {NO_IMAGE_FILE}." for name in paths}
    for sentence in (*audit.unchecked, *audit.inner_conflicts()):
        if sentence not in already_said:  # by read_splits, which knows the fix
            warn(sentence)
    click.echo("\n".join(audit.warnings()) or no_leak(audit))
    say(f"Wrote {out / 'report.html'}")
    if fail_on_leak and len(audit.affected):
        raise StageError(
            "the splits leak, and --fail-on-leak is set\n"
            f"  Remove the items in {out / 'leaked_items.csv'}, or split by patient or video."
        )
