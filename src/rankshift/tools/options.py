"""Options that several tools have."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from rankshift.config.requirements import Requirements
from rankshift.errors import option
from rankshift.options import Flag, OptionModel, option_model


@option_model
class OutputOptions(OptionModel):
    no_figures: Annotated[bool, Flag("Write a report of words and tables only.")] = False
    out: Annotated[
        Path | None, Flag("The folder for the tables and report.html.", "FOLDER", required=True)
    ] = None


@option_model
class GateOptions(Requirements):
    """For a tool that recommends a model."""

    exit_code: Annotated[
        bool, Flag("Exit with 3 unless the recommended model is shown to be good enough.")
    ] = False

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        if self.exit_code and not self.good_enough:
            yield (
                f"{option('--exit-code')} needs a requirement to judge by\n"
                f"  Add one, such as {option('--good-enough', 'macro_f1=0.8')}."
            )
