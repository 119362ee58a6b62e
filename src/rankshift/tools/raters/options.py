"""What `raters` takes."""

from dataclasses import field
from pathlib import Path
from typing import Annotated

from pydantic import Field

from rankshift.columns.options import ColumnOptions, GroupOptions
from rankshift.options import ByName, Flag, Names, OrderedNames, TableSource, Text, option_model
from rankshift.tools.options import OutputOptions


@option_model
class RatersOptions(GroupOptions, ColumnOptions, OutputOptions):
    """Measure how far raters agree with each other, and with models.

    TABLE has one row per item and one column per rater, or one row per rating. Or it is a folder
    with a file per rater.

    \b
    Example:
      rankshift raters labels.csv --rater first --rater second \\
        --group patient --out agreement
    """

    table: Annotated[TableSource, Flag("The ratings.", reads=True)] = field(kw_only=False)
    raters: Annotated[
        Names,
        Flag(
            "A rater's column or file, or their name in a table of ratings. Give two or more.",
            "COLUMN",
            "--rater",
            many=True,
        ),
    ]
    split: Annotated[
        Text | None,
        Flag(
            "Also report each of its values. By default set_type, split, subset, partition or set.",
            "COLUMN",
        ),
    ] = None
    repeats: Annotated[
        ByName[Text],
        Flag("The column with that rater's second reading.", "RATER COLUMN", "--repeat", many=True),
    ] = Field(default=None, validate_default=True)
    order: Annotated[
        OrderedNames,
        Flag("The grades, lowest first, for weighted kappa. Whole numbers need none.", "A,B,..."),
    ] = ()
    predictions: Annotated[
        Path | None,
        Flag(
            "A model's file, or a folder of them, to compare with each rater.", "PATH", reads=True
        ),
    ] = None
    aliases: Annotated[
        ByName[Text],
        Flag(
            "The predictions' class NAME is the raters' CLASS.", "NAME CLASS", "--alias", many=True
        ),
    ] = Field(default=None, validate_default=True)
