"""What `choose` finds: tidy tables, in which a figure that doesn't exist is NaN."""

from dataclasses import dataclass, fields
from pathlib import Path

import pandas as pd

from rankshift.analysis.results import result_table, write_tables
from rankshift.output import OutputFolder, Outputs, with_report


# ruff: noqa: RUF009  (`result_table` makes a `field`)
@dataclass(frozen=True)
class Choice:
    """The tables for one unlabelled target, and the model that they lead to."""

    target: str
    metric: str
    model: str | None  # the one to take; None without labels and with too few distinct models
    items: int
    groups: int  # patients or videos; 0 if none is named
    labels: int  # usable answers
    margin: float
    synthetic: bool = False
    group_name: str = "group"  # what sentences call one group

    # One row per model, the best first: by `value` with labels, and else by `agreement` with the
    # vote, which only ranks and is no estimate of a score. `low` and `high` bound a 95% interval
    # over what `varies`. `low_items` and `high_items` are for these very items.
    choice: pd.DataFrame = result_table(
        "model metric rank agreement value low high labels low_items high_items varies"
    )

    # The same estimates for each metric.
    estimates: pd.DataFrame = result_table("model metric value low high low_items high_items")

    # `choice` is "recommended", "no_labels" (the most agreeing model) or "home". `status` is
    # "unknown" without labels. `more_labels` is about how many more would settle it.
    verdict: pd.DataFrame = result_table(
        "choice metric model target status behind behind_high margin optimistic rival more_labels "
        "note"
    )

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

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, by name."""
        return {name: getattr(self, name) for name in COLUMNS}

    def write(self, folder: Path | str) -> None:
        """Writes the tables, in place of any earlier results of `choose` in `folder`."""
        with OutputFolder(folder, OUTPUTS).writing() as staging:
            self.save_tables(staging)

    def save_tables(self, folder: Path) -> None:
        """A CSV file per table that has rows. The form is written only by asking."""
        tables = {name: table for name, table in self.tables().items() if name != "to_label"}
        write_tables(tables, folder, always=("choice", "verdict"))


COLUMNS: dict[str, list[str]] = {
    table.name: table.metadata["columns"] for table in fields(Choice) if table.metadata
}
OUTPUTS = Outputs(
    "choose",
    with_report({name: columns for name, columns in COLUMNS.items() if name != "to_label"}),
)
