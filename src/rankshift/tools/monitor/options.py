"""What `monitor` takes."""

from collections.abc import Iterator, Sequence
from dataclasses import field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from rankshift.config.analysis import SHARE, ScoringOptions
from rankshift.config.base import OneOrMore
from rankshift.errors import option
from rankshift.inputs.settings import PredictionOptions
from rankshift.options import Flag, GivenPredictions, TableSource, Text, option_model
from rankshift.tools.choose.options import as_tables
from rankshift.tools.options import OutputOptions


@option_model
class MonitorOptions(PredictionOptions, ScoringOptions, OutputOptions):
    """Tell whether the predictions of a model in use have changed, since when, and where.

    PREDICTIONS is a file, or a folder with a file or a scan per month, or with a file per model.
    It holds every period so far.

    \b
    Example:
      rankshift monitor predictions --reference final --items exams.csv --date date \\
        --group patient --subgroup scanner --exit-code --out monitoring
    """

    predictions: Annotated[
        GivenPredictions, Flag("Those made since the reference.", reads=True)
    ] = field(kw_only=False)
    reference: Annotated[
        GivenPredictions,
        Flag(
            "The model's predictions from a time that counts as normal, or the folder of "
            "`finalize`.",
            "PREDICTIONS",
            reads=True,
        ),
    ]
    items: Annotated[
        TableSource,
        Flag("The reference's items and the new ones. For scans, the videos.", "TABLE", reads=True),
    ]
    date: Annotated[Text, Flag("Its column of dates.", "COLUMN")]
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Flag("Of day, month and year in 03/04/25.")
    ] = None
    every: Annotated[Literal["week", "month", "quarter"], Flag("The length of a period.")] = "month"
    subgroups: Annotated[
        OneOrMore[Text],
        Flag(
            "Also watch each value of this column, such as a scanner.",
            "COLUMN",
            "--subgroup",
            many=True,
        ),
    ] = ()
    images: Annotated[
        Path | None, Flag("The images, for colour, brightness and sharpness.", "FOLDER")
    ] = None
    reference_images: Annotated[
        Path | None, Flag("The reference's images, if they lie elsewhere.", "FOLDER")
    ] = None
    reference_site: Annotated[
        Text | None, Flag("Of a final model's test sets, the one to compare with.", "TARGET")
    ] = None
    answers: Annotated[
        Sequence[TableSource],
        BeforeValidator(as_tables),
        Flag("Labels of random items, for scores over time.", "FILE", many=True, reads=True),
    ] = Field(default=None, validate_default=True)
    threshold: Annotated[
        float | None,
        Field(ge=0, le=1),
        Flag("From which an item is flagged. By default the model's own, or 0.5.", "T", fix=SHARE),
    ] = None
    false_alarms: Annotated[
        float,
        Field(gt=0, le=0.25),
        Flag(
            "The chance of a false alarm within the horizon.",
            "P",
            fix="Give a chance of up to 0.25, such as 0.05 for 5%.",
        ),
    ] = 0.05
    horizon: Annotated[int, Field(ge=6, le=520), Flag("That horizon, in periods.", "N")] = 24
    min_groups: Annotated[
        int, Field(ge=2), Flag("A period with fewer patients or videos is too_few.", "N")
    ] = 5
    exit_code: Annotated[
        bool, Flag("Exit with 3 while an alarm stands, or if the latest labels miss --good-enough.")
    ] = False

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        if self.good_enough and not self.answers:
            yield f"{option('--good-enough')} needs labels\n  Add {option('--answers')}."
        if self.reference_images and not self.images:
            yield f"{option('--reference-images')} needs new images\n  Add {option('--images')}."
        if self.by_position:
            yield (
                f"{option('--by-position')} can't tell the reference's items from the new ones\n"
                "  Add a column that names the items to each file."
            )
