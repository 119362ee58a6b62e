"""Answers about several findings, from the form or from any table that `compare` takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rankshift.analysis.adapting.cross_fitting import UNSCORED
from rankshift.columns.findings.marked_table import BLANK, UNCERTAIN, mark_code
from rankshift.columns.findings.truth import find_marks
from rankshift.columns.items import prediction_item_column, read_items
from rankshift.columns.marks import JOINED_BY, NO_FINDING
from rankshift.columns.names import LABEL_COLUMNS, quoted
from rankshift.columns.options import ColumnOptions
from rankshift.columns.vocabulary import Vocabulary
from rankshift.config.findings import MarkOptions
from rankshift.errors import option
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table
from rankshift.readers.tables.labelling_exports import is_label_studio
from rankshift.tools.choose.answers import (
    CANT_TELL,
    UNSURE,
    AnswerClasses,
    answer_of,
    class_of,
    entries_of,
    findings_text,
)

Rows = list[tuple[int, str, str]]


@dataclass(frozen=True)
class MarkedAnswers:
    """Reads a table as `answer_rows` does, with each item's findings as a list."""

    items: pd.Series  # of the pool
    known: AnswerClasses
    marks: MarkOptions
    columns: ColumnOptions
    taken: Sequence[str] = ()  # columns of groups
    # Given for a sample that nobody asked for. It may have further findings, which are noted
    # here, and a blank in it need not mean that the answer is still to come.
    notes: list[str] | None = None

    def __call__(self, table: Table) -> Rows:
        items = read_items(table, prediction_item_column(table, self.items, self.columns))
        column = table.find(*filter(None, [self.columns.label_column]), *LABEL_COLUMNS, "answer")
        is_wide = any(self._finding(name) for name in table.columns)
        if column is None or is_wide or is_label_studio(table) or not items.is_unique:
            return self._of_marks(table, items)
        if any(map(self._takes_marks, table.text(column).unique())):
            return self._of_marks(table, items)
        return list(zip(items.index, items.tolist(), self._lists(table, column), strict=True))

    def _takes_marks(self, text: str) -> bool:
        """Whether a cell is no plain list, such as JSON, NA or -1."""
        if not text or answer_of(text, self.known, self.columns.missing):
            return False
        return text.startswith(("[", "{")) or mark_code(text) in (BLANK, UNCERTAIN)

    def _finding(self, name: str) -> str | None:
        found = class_of(name, self.known, ())
        return found if found in self.known.classes else None

    def _lists(self, table: Table, column: str) -> list[str]:
        cells, none = table.text(column), set(map(name_key, self.columns.negative))
        unknown: set[str] = set()

        def plain(text: str) -> str:
            if name_key(text) in none:
                return NO_FINDING
            if self.notes is None or answer_of(text, self.known, self.columns.missing):
                return text
            entries = entries_of(text, self.known)
            unknown.update(entry.name for entry in entries if not entry.finding)
            kept = (e.name + UNSURE * (not e.is_sure) for e in entries if e.finding)
            return JOINED_BY.join(kept) or NO_FINDING

        texts = {text: plain(text) for text in cells.unique() if text}
        if self.notes is not None and (is_blank := (cells == "").to_numpy()).any():
            if self.marks.blank not in ("absent", "unscored"):
                fix = (
                    f"Say what that means: {option('--blank', 'absent')} for no finding, or "
                    f"{option('--blank', 'unscored')} for no answer."
                )
                raise table.fault(is_blank, f"column '{column}' is empty", fix)
            texts[""] = NO_FINDING if self.marks.blank == "absent" else CANT_TELL
        self._note_unscored(table, sorted(unknown))
        return [texts.get(text, "") for text in cells]

    def _of_marks(self, table: Table, items: pd.Series) -> Rows:
        known, taken = self.known, list(filter(None, map(table.find, self.taken)))
        vocabulary = Vocabulary(known.classes, (), known.space, known.dataset)
        columns = replace(self.columns, missing=(*self.columns.missing, CANT_TELL))
        marked = find_marks(table, items, columns, vocabulary, taken)
        for column in set(marked.columns.values()) if marked.is_listed else ():
            if (doubts := table.text(column).str.contains(r"\w\?").to_numpy()).any():
                cause = f"a finding has a {UNSURE}, which only a table of plain lists may have"
                raise table.fault(doubts, cause, f"Give each item one row, as in a{JOINED_BY}b?.")
        own = [name for name in marked.findings if self._finding(name)]
        absent = [name for name in known.classes if name not in map(self._finding, own)]
        if marked.is_listed:
            own, absent = [*own, *absent], []
        if not own:
            cause = f"none of its findings is one of {quoted(known.classes)}"
            raise table.fault(np.ones(len(table), bool), cause, "Name them as the models do.")
        every, items = items, items.loc[marked.table.rows]
        is_blank = np.all([marked.cells(name) == "" for name in own], axis=0)
        is_waiting = self.notes is None and (marked.is_listed or self.marks.blank is None)
        if is_waiting and is_blank.any():
            is_answered = every.isin(items[~is_blank]).to_numpy()
            rest = table.take(is_answered), every[is_answered]
            return self._of_marks(*rest) if is_answered.any() else []
        marks = marked.marks(own, self.marks, columns.missing)
        codes = marks.reindex(columns=[*own, *absent]).fillna(UNSCORED).to_numpy()
        others = [name for name in marked.findings if name not in (*own, NO_FINDING)]
        if self.notes is None and marked.is_listed:  # `read_answers` names an unknown one
            codes = np.column_stack([codes, marked.sure_marks()[others].fillna(0)])
            absent = [*absent, *others]
        self._note_unscored(table, others)
        texts = [findings_text(row, [*own, *absent]) for row in codes.astype(int).tolist()]
        return list(zip(items.index, items.tolist(), texts, strict=True))

    def _note_unscored(self, table: Table, findings: Sequence[str]) -> None:
        if findings and self.notes is not None:
            self.notes.append(f"{table.path}: these are not scored: {quoted(findings, 12)}")
