"""The short form in which a notebook or a terminal shows a plan or results."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import pandas as pd


@dataclass(frozen=True)
class Display:
    heading: str
    table: pd.DataFrame
    notes: Sequence[str]

    def text(self) -> str:
        return "\n".join([self.heading, self.table.to_string(index=False, na_rep=""), *self.notes])

    def html(self) -> str:
        # Without the class, a notebook would set text between dollar signs as mathematics.
        table = self.table.to_html(index=False, na_rep="", border=0)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        body = f"<p><b>{escape(self.heading)}</b></p>{table}{notes}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
