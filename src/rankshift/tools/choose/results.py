"""What `choose` finds: tidy tables, in which a figure that doesn't exist is NaN."""

from dataclasses import dataclass

import pandas as pd

from rankshift.analysis.acceptance import ACCEPTANCE_COLUMNS
from rankshift.analysis.result_tables import NEXT_STEP_COLUMNS, ResultTables, result_table
from rankshift.output import Outputs
from rankshift.tools.choose.reviews import REVIEWED_COLUMNS


# ruff: noqa: RUF009  (`result_table` makes a `field`)
@dataclass(frozen=True)
class Choice(ResultTables):
    """The tables for one unlabelled target, and the model that they lead to."""

    command = "choose"
    main_tables = ("choice", "verdict", "next_steps")

    target: str
    metric: str  # of the table `choice`
    chosen_by: str  # the same, or the metric that stands in for it in choosing
    chance: float  # what guessing scores by that; NaN if unknown
    model: str | None  # the one to take; None without labels and with too few distinct models
    items: int
    groups: int  # patients or videos; 0 if none is named
    labels: int  # usable answers
    margin: float
    synthetic: bool = False
    group_name: str = "group"  # what sentences call one group
    of_findings: bool = False  # an item may have several

    # One row per model, the best first: by `value` with labels, and else by `agreement` with the
    # vote, which only ranks and is no estimate of a score. `low` and `high` bound a 95% interval
    # over what `varies`. `low_items` and `high_items` are for these very items.
    choice: pd.DataFrame = result_table(
        "model metric rank agreement value low high labels low_items high_items varies"
    )

    # The same estimates for each metric.
    estimates: pd.DataFrame = result_table("model metric value low high low_items high_items")

    # `choice` is "recommended", "no_labels" (the most agreeing model), or a study's "home" and
    # "labelled" (what its labelled targets recommend). `status` is "unknown" without labels.
    # `more_labels` is about how many more would settle it. It is `without` these thin classes.
    verdict: pd.DataFrame = result_table(
        "choice metric model target status behind behind_high margin optimistic rival more_labels "
        "note without"
    )

    # As in `Results`.
    acceptance: pd.DataFrame = result_table(f"{ACCEPTANCE_COLUMNS} finding")
    next_steps: pd.DataFrame = result_table(NEXT_STEP_COLUMNS)

    # The estimated share of each answered class that a model finds.
    classes: pd.DataFrame = result_table("model label answers sensitivity")

    # Of several findings: each one's "auroc", "f1" and "sensitivity". `positives` answers have it.
    findings: pd.DataFrame = result_table(
        "model finding metric value low high positives unreliable"
    )

    # Of the events in a review of `scan`: how many the reader confirmed and rejected, and of how
    # many of these the model calls the best frame so.
    reviewed: pd.DataFrame = result_table(REVIEWED_COLUMNS)

    # In a study: each adapted model's score minus that of each plain one, with a 95% interval.
    gains: pd.DataFrame = result_table("model plain metric gain gain_low gain_high unreliable")

    # The ranking by agreement. Over other patients ("groups"): the share of draws in which a model
    # is first, and the middle 95% of its ranks. The same with each distinct model taken out of the
    # vote in turn ("pools"), and the whole range of its ranks.
    stability: pd.DataFrame = result_table(
        "model agreement rank first_groups rank_low_groups rank_high_groups "
        "first_pools rank_low_pools rank_high_pools"
    )

    # Each model's share of the vote. Near copies name the first of them in `copy_of`.
    voters: pd.DataFrame = result_table("model weight copy_of is_ensemble")

    # `sign` is "disagreement" (the chance that two models differ on an item), "confidence" (the
    # mean top probability) or the "predicted share" of the class `label`.
    shift: pd.DataFrame = result_table("sign label value home")

    # Labelled outside targets of a study, with their labels hidden: what each `choice`
    # ("no_labels", "home" or "random") gave up against the best model, and the rank agreement.
    track_record: pd.DataFrame = result_table("target metric choice model regret spearman")

    # Every item asked for, with the probability that it had of being asked for in any round.
    asked: pd.DataFrame = result_table("item round probability label")

    # The same with only `item` and `label`, as the form that was written.
    to_label: pd.DataFrame = result_table("item label")

    # `caveats.py` has the kinds.
    caveats: pd.DataFrame = result_table("kind text")

    @property
    def warnings(self) -> tuple[str, ...]:
        """The text of every caveat."""
        return tuple(self.caveats["text"])

    @classmethod
    def outputs(cls) -> Outputs:
        """The form is written only by asking."""
        files = super().outputs().files
        return Outputs(cls.command, {name: files[name] for name in files if name != "to_label.csv"})


COLUMNS = Choice.columns()
