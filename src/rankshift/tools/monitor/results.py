"""What `monitor` finds: tidy tables, in which a figure that doesn't exist is NaN."""

from dataclasses import dataclass

import pandas as pd

from rankshift.analysis.acceptance import ACCEPTANCE_COLUMNS
from rankshift.analysis.result_tables import NEXT_STEP_COLUMNS, ResultTables, result_table

REFERENCE_PERIOD = "reference"


# ruff: noqa: RUF009  (`result_table` makes a `field`)
@dataclass(frozen=True)
class Monitoring(ResultTables):
    command = "monitor"
    main_tables = ("periods", "alarms", "next_steps")

    every: str
    horizon: int
    false_alarms: float  # of all models together
    min_groups: int
    group_name: str
    watched: tuple[str, ...] = ()  # the columns of subgroups
    synthetic: bool = False

    # In order of time. `status` is "steady", "changed" or "too_few". An alarm is raised where
    # `evidence` reaches 1, and a period is "changed" for as long as it stands.
    periods: pd.DataFrame = result_table("model period items groups status evidence")

    # `began` is an estimate. `ended` is "" while the alarm stands. `signs` and `subgroups` sum
    # up the next two tables.
    alarms: pd.DataFrame = result_table("model began raised ended signs subgroups")

    # The signs that differ since an alarm's beginning, the clearest first. `before` and `after`
    # are means over patients: of all, or of the `subgroup` that raised it.
    changes: pd.DataFrame = result_table("model raised subgroup sign label before after z")

    # An alarm's clearest sign in each subgroup. For one that `is_new`, `before` is everyone's.
    subgroups: pd.DataFrame = result_table(
        "model raised column value groups share_before share_after before after z changed is_new"
    )

    # Each sign's mean over patients, in the period "reference" and in each other, with a 95% CI.
    signs: pd.DataFrame = result_table("model period sign label value low high")

    # `site` is the test set of a final model. `key` is a hash of the reference's values.
    references: pd.DataFrame = result_table("model site items groups key")

    # By the answers, with 95% CIs.
    scores: pd.DataFrame = result_table("model period metric value low high unreliable items")

    # As in `Results`, with periods for targets. The intervals hold for a whole horizon at once.
    acceptance: pd.DataFrame = result_table(ACCEPTANCE_COLUMNS)

    # The predictions from a standing alarm's beginning until it was raised, for `choose` and
    # `adapt`. A column per class follows.
    changed_items: pd.DataFrame = result_table("model item group")

    next_steps: pd.DataFrame = result_table(NEXT_STEP_COLUMNS)
    caveats: pd.DataFrame = result_table("kind text")

    @property
    def standing(self) -> pd.DataFrame:
        """The alarms that have not ended."""
        return self.alarms[self.alarms["ended"] == ""]

    @property
    def latest_acceptance(self) -> pd.DataFrame:
        """Of the last period that has answers."""
        return self.acceptance[self.acceptance["target"].isin(self.acceptance["target"].tail(1))]

    @property
    def warnings(self) -> tuple[str, ...]:
        """The text of every caveat."""
        return tuple(self.caveats["text"])


COLUMNS = Monitoring.columns()
