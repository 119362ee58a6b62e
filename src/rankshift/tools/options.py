"""The options that every tool has."""

from pathlib import Path
from typing import Annotated

from rankshift.options import Flag, OptionModel, option_model


@option_model
class OutputOptions(OptionModel):
    no_figures: Annotated[bool, Flag("Write a report of words and tables only.")] = False
    out: Annotated[
        Path | None, Flag("The folder for the tables and report.html.", "FOLDER", required=True)
    ] = None
