"""What `adapt` takes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rankshift.config.analysis import SHARE, ScoringOptions
from rankshift.errors import option
from rankshift.inputs.settings import PredictionOptions
from rankshift.options import Flag, GivenPredictions, TableSource, option_model
from rankshift.tools.choose.options import as_tables
from rankshift.tools.options import GateOptions, OutputOptions

# Calling all items one class, or only the surest one, is best by these.
ONE_SIDED = ("sensitivity", "specificity", "ppv", "npv", "macro_precision", "weighted_precision")


@option_model
class AdaptOptions(PredictionOptions, ScoringOptions, GateOptions, OutputOptions):
    """Adapt models to a new site by a few labels, and show what that gains.

    PREDICTIONS is a folder with a file per model, one model's file, or one long table.

    \b
    Example:
      rankshift adapt predictions --request site-b --answers answers.csv --out adapted
      rankshift apply adapted later-predictions --out decisions.csv
    """

    predictions: Annotated[
        GivenPredictions, Flag("As for one target of `compare`.", reads=True)
    ] = field(kw_only=False)
    answers: Annotated[
        Sequence[TableSource],
        BeforeValidator(as_tables),
        Flag(
            "Labels of a random sample or of a request's items, or a scan's review.",
            "FILE",
            many=True,
            reads=True,
        ),
    ] = Field(default=None, validate_default=True)
    request: Annotated[
        Path | None, Flag("The folder in which `choose` asked for them.", "FOLDER", reads=True)
    ] = None
    keep_request: Annotated[bool, Flag("Use it although predictions have changed.")] = False
    items: Annotated[
        TableSource | None,
        Flag("The items, with their groups. Labels in it are never read.", "TABLE", reads=True),
    ] = None
    images: Annotated[
        Path | None,
        Flag("Without patients: their images, to keep near-duplicates together.", "FOLDER"),
    ] = None
    max_models: Annotated[
        int | None,
        Field(ge=1),
        Flag("Use at most N of the models.", "N", fix="Give a number of models, such as 3."),
    ] = None
    sensitivity: Annotated[
        float | None,
        Field(gt=0, lt=1),
        Flag("Set a threshold that finds this share of the positives.", "P", fix=SHARE),
    ] = None
    confidence: Annotated[
        float,
        Field(ge=0.5, lt=1),
        Flag("That it does, with answers.", "C", fix="Give a share from 0.5 to below 1."),
    ] = 0.95
    threshold: Annotated[
        float | None,
        Field(ge=0, le=1),
        Flag("The one in use so far, to compare with. By default 0.5.", "T", fix=SHARE),
    ] = None
    home: Annotated[
        GivenPredictions | None, Flag("The same models at home.", "PREDICTIONS", reads=True)
    ] = None
    home_truth: Annotated[TableSource | None, Flag("The labels there.", "TABLE", reads=True)] = None
    prevalence: Annotated[
        float | None,
        Field(gt=0, lt=1),
        Flag(
            "Without answers: the share of the new site's items that is positive.", "P", fix=SHARE
        ),
    ] = None

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Adapting is for decisions, also where there are several findings."""
        return {name: v for name, v in super().defaults(given).items() if name != "metric"}

    @property
    def has_answers(self) -> bool:
        return bool(self.answers) or self.request is not None

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        sensitivity, prevalence = option("--sensitivity"), option("--prevalence")
        home = f"{option('--home')} and {option('--home-truth')}"
        if (self.home is None) != (self.home_truth is None):
            yield f"{home} go together\n  Give both."
        if self.metric in ONE_SIDED and not self.sensitivity:
            yield (
                f"{option('--metric', self.metric)} is highest for useless decisions, such as one "
                f"answer for all\n  Adapt for macro_f1 or mcc, or give {sensitivity}."
            )
        if self.threshold is not None and not (self.sensitivity and self.has_answers):
            yield (
                f"{option('--threshold')} is only compared with a threshold from answers\n"
                f"  Leave it out, or give {sensitivity} and {option('--answers')}."
            )
        if self.has_answers and self.prevalence:
            yield f"{prevalence} stands in for answers, and there are some\n  Leave it out."
        if self.has_answers:
            return
        if self.has_findings:
            yield f"adapting several findings takes labels\n  Give {option('--answers')}."
        elif self.home is None or not self.sensitivity:
            yield (
                f"there is nothing to adapt by\n  Give {option('--answers')}. Or, to move a "
                f"threshold without labels, give {home}, {sensitivity} and {prevalence}."
            )
        elif not self.prevalence:
            yield (
                "without labels, a threshold can be moved only if the share of positives at the "
                f"new site is known\n  Give it as {prevalence}, from that site's records. Home's "
                "is not assumed: a wrong figure can cost much sensitivity."
            )
