"""`heads`: a sequence model on clips, whose frames a fine-tuned model embeds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rankshift.config.models import HeadSettings
from rankshift.config.recipes import Recipe
from rankshift.errors import InputError
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import FoldData
from rankshift.pipeline.kinds.with_recipe import RecipeCell
from rankshift.pipeline.planning.planner import Kind, Planner
from rankshift.pipeline.store import CellStore
from rankshift.training.fit.job import SequenceHead

ANY_SIZE = 32  # a head's recipe changes no frame


@dataclass(frozen=True, eq=False, kw_only=True)
class HeadCell(RecipeCell):
    head: HeadSettings

    @classmethod
    def plan(cls, name: str, planner: Planner) -> Sequence[Kind]:
        encoder = planner.settings.heads[name].encoder
        if (kind := planner.settings.kind_of(encoder)) != "fine-tuned":
            raise InputError(
                f"{planner.where(name, 'encoder')}: {encoder} is of the kind '{kind}'\n"
                "  Name a model that the study fine-tunes."
            )
        if not planner.cells_of(encoder):
            return []  # The encoder's error is listed already.
        cells = super().plan(name, planner)
        for cell in cells:  # an image model takes a clip's central frame
            sets = [cell.seen[0][1], *(part.items for part in cell.parts)]
            planner.check.items_are_clips(planner.where(name), *sets)
        return cells

    @classmethod
    def of(
        cls, name: str, planner: Planner, data: FoldData, seed: int, recipe: Recipe
    ) -> RecipeCell:
        head = planner.settings.heads[name]
        encoder = _encoder(name, planner, data, seed)
        shape = head.model_dump(include={"kind", "window", "width", "layers"})
        inputs = shape | {"encoder": encoder.fingerprint}
        params = head.model_dump(include={"encoder", "window", "width", "layers"})
        params["backbone"] = head.kind
        fields = cls.common_fields(name, planner, data, seed, recipe, inputs, params)
        fields["seen"] += encoder.seen
        return cls(**fields, head=head, needs=(encoder,))

    @classmethod
    def check(cls, name: str, planner: Planner) -> None:
        for cell in () if planner.is_fitted(name) else planner.cells.get(name, ()):
            if isinstance(cell, cls) and cell.code:
                cell.check_code(planner, ANY_SIZE)

    @property
    def takes_clips(self) -> bool:
        return True

    def job_network(self, store: CellStore) -> SequenceHead:
        head, encoder = self.head, store.checkpoint(self.needs[0].fingerprint)
        return SequenceHead(head.kind, encoder, head.window, head.width, head.layers)

    def final(self, planner: Planner) -> tuple[Cell, list[str]]:
        cell, rules = super().final(planner)
        _, encoder_rules = planner.cells[self.head.encoder][0].final(planner)
        encoder = f"Its encoder {self.head.encoder} trains on all of its source too."
        return cell, [*rules, " ".join([encoder, *encoder_rules])]

    def definition(self, definitions: Callable[[str], str]) -> Mapping[str, Any]:
        return {**super().definition(definitions), "encoder": definitions(self.head.encoder)}


def _encoder(name: str, planner: Planner, data: FoldData, seed: int) -> Cell:
    """The encoder's cell of the same fold, and of the same or else the first seed."""
    encoder = planner.settings.heads[name].encoder
    if data.is_whole_source:
        return planner.cells[encoder][0].final(planner)[0]
    cells = [cell for cell in planner.cells[encoder] if cell.fold == data.fold]
    if not cells:
        raise InputError(
            f"{planner.where(name)}: its encoder {encoder} has no fold {data.fold}\n"
            "  Give both the same folds; `split_like` does that for their sources."
        )
    return next((cell for cell in cells if cell.seed == seed), cells[0])
