"""What the card of an adapted model says of its site, its labels and its gain."""

from rankshift.pipeline.commands.finalize.final_model import FinalModel
from rankshift.pipeline.kinds.adapted.cell import AdaptedCell
from rankshift.pipeline.kinds.adapted.words import by_what, how
from rankshift.pipeline.stages.gain_sections import read_summary
from rankshift.pipeline.store import CellStore


def adaptation(final: FinalModel, store: CellStore) -> list[str]:
    """Paragraphs, or none for a plain model."""
    if not isinstance(cell := final.cell, AdaptedCell):
        return []
    site, noun = cell.adapted_to, final.study.settings.group_noun
    opening = f"It is adapted to {site.target}, {by_what(site, noun)}."
    paragraphs = [f"{opening} {how(*cell.adaptation(store))}"]
    if site.count:
        paragraphs.append(
            f"Those labels are no test of it, so it has no score at {site.target} itself. That "
            f"takes labels of other {noun}s there, as a target with final: true."
        )
    if summary := read_summary(final.study, cell.model, store.workspace.reports):
        return [*paragraphs, " ".join(["The study found this of the same method:", *summary])]
    return [*paragraphs, "The study has not been run with these labels, so its gain is unknown."]
