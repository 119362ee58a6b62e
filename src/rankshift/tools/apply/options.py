"""What `apply` takes."""

from dataclasses import field
from pathlib import Path
from typing import Annotated

from rankshift.config.base import ScoreKind
from rankshift.options import Flag, GivenPredictions, OptionModel, TableSource, Text, option_model


@option_model
class ApplyOptions(OptionModel):
    """Give later predictions the decisions of an adapter.

    ADAPTER is the folder that `adapt` wrote. PREDICTIONS are the same models', and are read as
    they were then.

    \b
    Example:
      rankshift apply adapted later-predictions --out decisions.csv
    """

    adapter: Annotated[Path, Flag("The folder that `adapt` wrote.", reads=True)] = field(
        kw_only=False
    )
    predictions: Annotated[GivenPredictions, Flag("As for `adapt`.", reads=True)] = field(
        kw_only=False
    )
    items: Annotated[
        TableSource | None, Flag("The items, if not those of the predictions.", "TABLE", reads=True)
    ] = None
    models: Annotated[
        TableSource | None, Flag("Pairs files with models, as for `compare`.", "TABLE", reads=True)
    ] = None
    model: Annotated[
        Text | None, Flag("The model that a single file is of, if it is named otherwise.", "NAME")
    ] = None
    scores: Annotated[ScoreKind | None, Flag("What the scores are, if not as they were.")] = None
    probabilities: Annotated[Path | None, Flag("Also write these to a CSV file.", "FILE")] = None
    out: Annotated[Path | None, Flag("The CSV file of decisions.", "FILE", required=True)] = None
