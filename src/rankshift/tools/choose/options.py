"""What `choose` takes."""

from collections.abc import Iterator, Sequence
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rankshift.config.analysis import ChoiceOptions
from rankshift.errors import option
from rankshift.inputs.settings import PredictionOptions
from rankshift.options import Flag, GivenPredictions, TableSource, option_model
from rankshift.tools.options import GateOptions, OutputOptions


def as_tables(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else () if given is None else [given]


@option_model
class ChooseOptions(PredictionOptions, ChoiceOptions, GateOptions, OutputOptions):
    """Choose a model for a site that has no labels, or only a few.

    PREDICTIONS is a folder with a file per model, or one long table.

    \b
    Example:
      rankshift choose predictions --images frames --ask 100 --out site-b
      rankshift choose predictions --answers answers.csv --out site-b
    """

    predictions: Annotated[
        GivenPredictions, Flag("As for one target of `compare`.", reads=True)
    ] = field(kw_only=False)
    items: Annotated[
        TableSource | None,
        Flag("The items, with their groups. Labels in it are never read.", "TABLE", reads=True),
    ] = None
    images: Annotated[Path | None, Flag("Their images, for a labelling page.", "FOLDER")] = None
    ask: Annotated[
        int | None,
        Field(ge=1),
        Flag("Ask for N more labels.", "N", fix="Give a number of items, such as 100."),
    ] = None
    answers: Annotated[
        Sequence[TableSource],
        BeforeValidator(as_tables),
        Flag("to_label.csv, filled in, or a scan's review.", "FILE", many=True, reads=True),
    ] = Field(default=None, validate_default=True)
    keep_request: Annotated[bool, Flag("Use answers although predictions have changed.")] = False
    home: Annotated[
        GivenPredictions | None,
        Flag("The same models at home, for signs of shift.", "PREDICTIONS", reads=True),
    ] = None
    home_images: Annotated[Path | None, Flag("The images at home.", "FOLDER")] = None

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        if self.out is None and (self.ask or self.answers):
            yield f"a request for labels is kept in a folder\n  Name it with {option('--out')}."
        if self.home_images and self.home is None:
            yield f"{option('--home-images')} needs predictions\n  Add {option('--home')}."
