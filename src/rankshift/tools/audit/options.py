"""What `audit` takes."""

from collections.abc import Iterator
from dataclasses import field
from pathlib import Path
from typing import Annotated

from pydantic import Field

from rankshift.columns.options import GroupOptions
from rankshift.errors import option, suggest
from rankshift.options import ByName, Flag, option_model
from rankshift.tools.options import OutputOptions


@option_model
class AuditOptions(GroupOptions, OutputOptions):
    """Find patients, videos and pictures that splits share.

    Every split is checked against each one given before it.

    \b
    Example:
      rankshift audit --split train train.csv --split test test_images/ \\
        --group-pattern '^(.+)_\\d+' --out audit
    """

    splits: Annotated[
        ByName[Path],
        Flag(
            "A table or a folder of images. Give two or more, the training data first.",
            "NAME PATH",
            "--split",
            many=True,
            reads=True,
        ),
    ] = field(kw_only=False)
    images: Annotated[
        ByName[Path],
        Flag("Where the files of a split's table are, if not beside it.", "NAME FOLDER", many=True),
    ] = Field(default=None, validate_default=True)
    distance: Annotated[
        int,
        Field(ge=1),
        Flag("Frames of one group are adjacent if their numbers are at most this far apart.", "N"),
    ] = 1
    fail_on_leak: Annotated[bool, Flag("Fail, with exit status 1, if any item leaks.")] = False
    no_pictures: Annotated[bool, Flag("Keep the images out of the report.")] = False
    cache: Annotated[
        Path | None,
        Flag("Where to keep hashes and signatures. By default .cache in the output.", "FOLDER"),
    ] = None

    def faults(self) -> Iterator[str]:
        from rankshift.columns.tags import tag_named  # which loads pandas

        if len(self.splits) < 2:
            yield "an audit compares splits, but only one is given\n  Add another."
        for flag, paths in {"--split": self.splits, "--images": self.images}.items():
            for name, path in paths.items():
                if not name.strip():
                    yield f"{option(flag)}: the name '{name}' is empty\n  Give each split a name."
                if not path.exists():
                    yield f"{option(flag)} {name}: {path} does not exist\n  Correct the path."
        tables = [name for name, path in self.splits.items() if not path.is_dir()]
        for name in (name for name in self.images if name not in tables):
            yield f"{option('--images')}: no table is named '{name}'\n  {suggest(name, tables)}"
        yield from super().faults()
        if self.group is not None and not tables and not tag_named(self.group):
            yield (
                f"{option('--group')}: folders have no columns\n"
                f"  Use {option('--group-pattern')}, or tables."
            )
        folders = [path for path in self.splits.values() if path.is_dir()]
        if self.group_within and folders and not tag_named(self.group_within):
            yield (
                f"{option('--group-within', self.group_within)}: the folder {folders[0]} has no "
                "columns\n  Give a table for every split."
            )
