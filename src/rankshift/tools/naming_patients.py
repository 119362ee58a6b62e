"""The next step for a tool that was given no patients or videos."""

from rankshift.columns.options import GroupOptions
from rankshift.inputs.gathering import Gathered


def how_to_name_patients(
    gathered: Gathered, options: GroupOptions, table: str
) -> tuple[str, dict[str, str]]:
    """A sentence, and the options to change. `table` says which one lists the items."""
    if options.group:
        return f"Add the column {options.group} to {table}, and run again:", {}
    likely = next(filter(None, gathered.likely_groups.values()), None)
    if likely is None or options.group_pattern:
        return f"Add a column of them to {table}, and append --group COLUMN to:", {}
    if likely.option == "group":
        return f"If the column {likely.value} does that:", {likely.option: likely.value}
    how = "If the part of a file's name before its number does that:"
    return how, {likely.option: likely.value}
