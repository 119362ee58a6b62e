"""What the card of an adapted model says of its site, its labels and its gain."""

from rankshift.pipeline.commands.finalize.final_model import FinalModel
from rankshift.pipeline.kinds.adapted.cell import AdaptedCell
from rankshift.pipeline.kinds.adapted.words import by_what, how
from rankshift.pipeline.store import CellStore


def adaptation(final: FinalModel, store: CellStore) -> list[str]:
    """Paragraphs, or none for a plain model."""
    if not isinstance(cell := final.cell, AdaptedCell):
        return []
    site, noun = cell.adapted_to, final.study.settings.group_noun
    opening = f"It is adapted to {site.target}, {by_what(site, noun)}."
    return [f"{opening} {how(*cell.adaptation(store))}"]
