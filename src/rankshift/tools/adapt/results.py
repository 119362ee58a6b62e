"""What `adapt` finds: tidy tables, in which a figure that doesn't exist is NaN."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from rankshift.analysis.acceptance import ACCEPTANCE_COLUMNS
from rankshift.analysis.result_tables import ResultTables, result_table
from rankshift.output import Outputs
from rankshift.predictions.adapted import ADAPTED_ON, ADAPTER_FILE
from rankshift.report.next_steps import NEXT_STEP_COLUMNS
from rankshift.tools.adapt.saved import SavedAdapter
from rankshift.tools.choose.reviews import REVIEWED_COLUMNS

ADAPTED = "the adapted model"
GAIN_COLUMNS = (
    "metric before after low high gain gain_low gain_high before_low before_high unreliable"
)


# ruff: noqa: RUF009  (`result_table` makes a `field`)
@dataclass(frozen=True)
class Adaptation(ResultTables):
    """An adapter for one site, its decisions, and what it gains there."""

    command = "adapt"
    main_tables = ("gain",)

    adapter: SavedAdapter = field(repr=False)
    plain: str  # the best model as it is, which `before` stands for
    items: int
    groups: int  # patients or videos with an answer; 0 if none is named
    labels: int  # usable answers
    group_name: str = "group"  # what sentences call one group

    # A row per metric, the leading one first. Each item is decided by a fit, and a choice of
    # method or model, that never saw its patient. `low` and `high` bound `after`, at 95%.
    gain: pd.DataFrame = result_table(GAIN_COLUMNS)

    # The same for the final adapter against `plain`, on home's labels.
    home: pd.DataFrame = result_table(GAIN_COLUMNS)

    # `metric` is a class's "sensitivity" or "precision" among the answers, of which `answers` have
    # that class, or the share of all items that are "called" so. `when` is "before" or "after".
    # Each of several findings also has its "specificity".
    classes: pd.DataFrame = result_table("label answers metric when value low high")

    # Of several findings: each one's own rows of `gain`. `positives` answers have it.
    findings: pd.DataFrame = result_table(f"finding positives {GAIN_COLUMNS}")

    # The pool's score and log loss, out of patient, if at most so many models may be used, and the
    # models that it then uses.
    models: pd.DataFrame = result_table("max_models metric value low high log_loss models")

    # From a simulation: what so many labels in all would add to `after`, and the margin that would
    # remain on either side.
    more_labels: pd.DataFrame = result_table("labels metric gain margin")

    # If a sensitivity was asked for: one row, or one per finding. `flagged` is the share of items
    # called positive.
    threshold: pd.DataFrame = result_table(
        "threshold sensitivity confidence positives flagged before flagged_before finding"
    )

    # Without labels: if the true share of positives were `prevalence`, the sensitivity and the
    # specificity that the threshold would then have, and the threshold that would be right.
    prevalence: pd.DataFrame = result_table("prevalence given sensitivity specificity threshold")

    # As in `choose`, for `plain` and the adapted model, which never saw the event's video.
    reviewed: pd.DataFrame = result_table(REVIEWED_COLUMNS)

    acceptance: pd.DataFrame = result_table(f"{ACCEPTANCE_COLUMNS} finding")
    next_steps: pd.DataFrame = result_table(NEXT_STEP_COLUMNS)

    # `item`, then a column per class. Where the metric favours a rare class, the decision is not
    # the likeliest class.
    probabilities: pd.DataFrame = result_table("item")

    # The last column marks the items of the patients whose answers shaped the adapter.
    decisions: pd.DataFrame = result_table(f"item label {ADAPTED_ON}")

    # The decisions that `after` scores.
    held_out: pd.DataFrame = result_table("item label")

    # A further random sample of the items, as a form.
    to_label: pd.DataFrame = result_table("item label")

    # `caveats.py` has the kinds.
    caveats: pd.DataFrame = result_table("kind text")

    @property
    def model(self) -> str:
        """What sentences and `acceptance` call the result."""
        is_plain = self.adapter.adapter.method == "plain" and self.adapter.rule is None
        return self.plain if is_plain else ADAPTED

    @property
    def warnings(self) -> tuple[str, ...]:
        """The text of every caveat."""
        return tuple(self.caveats["text"])

    @classmethod
    def outputs(cls) -> Outputs:
        return Outputs(cls.command, {**super().outputs().files, ADAPTER_FILE: lambda _: False})

    def save_tables(self, folder: Path) -> None:
        super().save_tables(folder)
        self.adapter.write(folder / ADAPTER_FILE)


COLUMNS = Adaptation.columns()
