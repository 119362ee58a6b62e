"""What `coverage` takes."""

from collections.abc import Iterator
from dataclasses import field
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from rankshift.columns.options import ColumnOptions, GroupOptions
from rankshift.errors import option
from rankshift.options import Flag, Names, TableSource, Text, option_model
from rankshift.tools.options import OutputOptions


def _as_listed(stations: object) -> str:
    return ",".join(map(str, stations)) if isinstance(stations, list | tuple) else str(stations)


@option_model
class CoverageOptions(GroupOptions, ColumnOptions, OutputOptions):
    """Find the stations that each examination documents or misses.

    PREDICTIONS is a model's file, or a folder with one file per model. --group names the
    examination's column. The folder or the frames.csv of `scan` needs neither --items nor --group.

    \b
    Example:
      rankshift coverage predictions/ --items images.csv --group patient --out coverage
    """

    predictions: Annotated[Path, Flag("A model's file, or a folder of them.", reads=True)] = field(
        kw_only=False
    )
    items: Annotated[
        TableSource | None,
        Flag(
            "A row per image, with its examination and, if known, its label.", "TABLE", reads=True
        ),
    ] = None
    label: Annotated[Text | None, Flag("The same as --label-column.", "COLUMN")] = None
    stations: Annotated[
        str,
        BeforeValidator(_as_listed),
        Flag(
            "The built-in protocol, names between commas, or a label space's YAML file.",
            "LIST",
            reads=True,
        ),
    ] = "stomach22"
    other: Annotated[Names, Flag("A class that is no station.", "CLASS", many=True)] = ()
    sure: Annotated[
        float,
        Field(ge=0, le=1),
        Flag("The probability from which an image's top class counts as documented.", "P"),
    ] = 0.5
    possible: Annotated[
        float,
        Field(gt=0, le=1),
        Flag("The probability from which a station is unsure rather than missing.", "P"),
    ] = 0.2

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        if self.items is not None and self.group is None and self.group_pattern is None:
            yield f"nothing names the examinations\n  Give their column as {option('--group')}."
        if self.label and self.label_column:
            yield (
                f"{option('--label')} and {option('--label-column')} name the same column\n"
                "  Keep one."
            )
