"""Reads human readers' calls: a file per reader, a column per reader, or a row per reading."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from rankshift.analysis.clinicians.calls import SAID
from rankshift.columns import names
from rankshift.columns.class_columns import splits
from rankshift.columns.findings.long_tables import FINDING_COLUMNS, naming_column
from rankshift.columns.findings.marked_table import (
    ABSENT,
    NO_FINDING_WORD,
    PRESENT,
    MarkedTable,
    holds_marks,
    mark_code,
)
from rankshift.columns.findings.truth import find_marks
from rankshift.columns.items import is_named_in, no_item_column, prediction_item_column, read_items
from rankshift.columns.marks import with_marks
from rankshift.columns.missing import blank_missing
from rankshift.columns.options import ColumnOptions
from rankshift.columns.truth import has_label_column, read_labels, usual_label_columns
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import Faults, InputError, option
from rankshift.inputs.findings import check_spellings
from rankshift.options import TableSource
from rankshift.predictions.folders import is_named_like_notes, stem
from rankshift.predictions.matching import NOT_LISTED, match_items, missing_items
from rankshift.readers.images import walk
from rankshift.readers.tables import Table, is_table
from rankshift.readers.tables.data_frames import load_table

_YES, _NO = SAID
_ANY_READER = r"(?i)call|rating|answer|reading|response|choice|pred(iction)?"
_PROFESSIONS = ("radiologist", "clinician", "doctor", "physician", "endoscopist", "pathologist")
Readers = dict[str, pd.DataFrame]  # as `Target.readers`


@dataclass(frozen=True)
class ReadersReader:
    """What the readers of one target may have called."""

    items: pd.Series  # the truth's, by row number
    truth: Table
    vocabulary: Vocabulary
    options: ColumnOptions
    scored: Sequence[str] = ()  # of several findings, those that are compared
    used_columns: Sequence[str] = ()  # those of the truth that hold its labels, groups and so on

    def read(self, source: TableSource) -> tuple[Readers, list[str]]:
        """By reader, a row for each item that was read, and warnings."""
        faults, readers = Faults(), Readers()
        tables, warnings = _tables(source)
        for table in tables:
            with faults.collect():
                warnings += table.warnings
                for name, own, column in self._readers(table, len(tables) == 1, warnings):
                    if name in readers:
                        raise InputError(f"{table.path}: a second reader '{name}'\n  Rename one.")
                    readers[name] = self._calls(own, column, warnings)
        faults.raise_any()
        return dict(sorted(readers.items())), list(dict.fromkeys(warnings))

    def _item_column(self, table: Table) -> str:
        if column := prediction_item_column(table, self.items, self.options):
            return column
        raise no_item_column(table, f"Add one, as in {self.truth.path.name}.")

    def _readers(
        self, table: Table, is_alone: bool, warnings: list[str]
    ) -> Iterator[tuple[str, Table, str | None]]:
        """Each reader's name and rows, and the column or pattern of the calls, if it takes one."""
        item_column = self._item_column(table)
        if rater := self._column_of_names(table, item_column):
            named = table.text(rater)
            if (empty := (named == "").to_numpy()).any():
                raise table.fault(empty, f"column '{rater}' is empty", "Name the row's reader.")
            for name in named.unique():
                yield name, table.take((named == name).to_numpy()).without([rater]), None
        elif is_alone and (columns := self._column_per_reader(table, item_column)):
            used = {
                item_column,
                table.find(*FINDING_COLUMNS),
                *self.truth.columns,
                *columns.values(),
            }
            if unused := [c for c in table.columns if used.isdisjoint([c, *dict(splits(c))])]:
                warnings.append(f"{table.path}: {names.quoted(unused)} hold no reader's calls")
            if repeated := [column for column in columns.values() if column in self.truth.columns]:
                warnings.append(
                    f"{table.path}: the truth's {names.quoted(repeated)} count as readers"
                )
            for name, column in columns.items():
                others = [c for c in columns.values() if c != column and c in table.columns]
                yield name, table.without(others), column
        elif is_alone and table.path == self.truth.path:
            raise InputError(
                f"{table.path} is the truth, and its readers can't be told from its other columns\n"
                "  Save the items and the readers' columns as a file of their own."
            )
        else:
            yield stem(table.path), table, None

    def _column_of_names(self, table: Table, item_column: str) -> str | None:
        """Readers numbered 0 and 1 look like calls, but then a question has several rows."""
        column = table.find(*names.RATER_COLUMNS, "reader_name", *_PROFESSIONS)
        if column is None or not self._holds_calls(table, column):
            return column
        free = [c for c in table.columns if c not in (item_column, column)]
        finding = naming_column(table, free, self._is_finding) if self.vocabulary.marks else None
        questions = pd.concat(map(table.text, filter(None, [item_column, finding])), axis=1)
        return column if questions.duplicated().mean() > 0.1 else None

    def _repeats_truth(self, table: Table, item_column: str, column: str) -> bool:
        if not self.truth.find(column):
            return False
        true = dict(zip(self.items, self.truth.text(column).loc[self.items.index], strict=True))
        cells = zip(table.text(item_column), table.text(column), strict=True)
        same = [true[item] == text for item, text in cells if item in true]
        return bool(same) and all(same)

    def _column_per_reader(self, table: Table, item_column: str) -> dict[str, str]:
        """By reader. Empty if the table is one reader's."""
        free = [c for c in table.columns if c != item_column and not names.is_metadata_name(c)]
        is_among_findings = False  # then the truth's other columns of 1 and 0 are findings too
        if (label := self.options.label_column) and not self.vocabulary.marks:
            by_reader = {_reader_in(a): c for c in free for a, n in splits(c) if n == label != c}
            is_named = table.find(label) and not names.is_label_name(label)
            if by_reader or (is_named and not self._repeats_truth(table, item_column, label)):
                return by_reader
            is_among_findings = bool(is_named and holds_marks(table, table.column(label)))
        found = self._readers_among(table, free, self.truth.columns)
        if found or is_among_findings:
            return found
        is_copy = all(self._repeats_truth(table, item_column, column) for column in free)
        return self._readers_among(table, free, self.used_columns) if is_copy else {}

    def _readers_among(
        self, table: Table, columns: Sequence[str], of_truth: Sequence[str]
    ) -> dict[str, str]:
        free = [c for c in columns if c not in of_truth or self._is_finding(c)]
        if self.vocabulary.marks:
            by_affix: dict[str, set[str]] = defaultdict(set)
            for affix, name in (pair for column in free for pair in splits(column)):
                by_affix[affix] |= {name} if self._is_finding(name) else set()
            if most := max(map(len, by_affix.values()), default=0):
                affixes = [a for a, found in by_affix.items() if 2 * len(found) > most]
                affixes = [a for a in affixes if a != "*" and not names.is_truth_name(a)]
                is_plain = len(by_affix["*"]) == most and len(affixes) < 2
                return {} if is_plain else {_reader_in(affix): affix for affix in affixes}
        elif sum(bool(self.vocabulary.find(c, synonyms=False)) for c in free) > 1:  # one-hot
            return {}
        free = [c for c in free if not names.is_truth_name(c) and not names.is_label_name(c)]
        columns = [column for column in free if self._holds_calls(table, column)]
        is_one = len(columns) == 1 and re.fullmatch(_ANY_READER, columns[0])
        return {} if is_one else {column: column for column in columns}

    def _is_finding(self, name: str) -> bool:
        return bool(self.vocabulary.marks and self.vocabulary.find(name, synonyms=False))

    def _holds_calls(self, table: Table, column: str) -> bool:
        cells = table.text(column)
        words = cells[cells != ""].head(1000).str.split(r"""\s*[|;,'"\[\]]\s*""").explode()
        known = [word for word in words.unique() if word and self._label(word)]
        return bool(len(known) and words[words != ""].isin(known).mean() > 0.5)

    def _label(self, text: str) -> str | None:
        """A class, or yes or no."""
        if known := self.vocabulary.find(text) or (text in self.options.negative and text):
            return known
        return {PRESENT: _YES, ABSENT: _NO}.get(mark_code(text)) if text else None

    def _calls(self, table: Table, column: str | None, warnings: list[str]) -> pd.DataFrame:
        items = read_items(table, self._item_column(table))
        # A table of a whole dataset may hold calls that mean nothing for this target.
        if not (is_near := is_named_in(items, self.items).to_numpy()).all() and is_near.any():
            warnings.append(f"{table.path}: {(~is_near).sum():,} row(s) {NOT_LISTED}")
            table, items = table.take(is_near), items[is_near]
        if self.vocabulary.marks:
            calls = self._marks(table, items, column, warnings)
        else:
            calls = self._labels(table, str(items.name), column)
        items = items.loc[calls.index]
        wanted = self.items[is_named_in(self.items, items)].drop_duplicates()
        # Items such as patient1/study1 and patient2/study1 differ only in their folders.
        if wanted.empty or (wanted := wanted.drop(missing_items(wanted, items))).empty:
            raise InputError(
                f"{table.path} has no call for an item of {self.truth.path}, such as "
                f"'{self.items.iloc[0]}'\n  Use the same item names in both."
            )
        codes = calls.groupby(list(calls), dropna=False).ngroup().to_numpy(float)[:, None]
        rows, notes = match_items(wanted, self.truth.path, items, table.path, codes)
        warnings += [f"{table.path}: {note}" for note in notes]
        return calls.iloc[rows].assign(item=wanted.to_numpy()).reset_index(drop=True)

    def _labels(self, table: Table, item_column: str, column: str | None) -> pd.DataFrame:
        given = self.options.label_column
        given = column or (given if given and has_label_column(table, given) else None)
        if given is None and not usual_label_columns(table):
            free = [c for c in table.columns if c != item_column and c not in self.truth.columns]
            free = [c for c in free if self._holds_calls(table, c)]
            given = free[0] if len(free) == 1 else None
        labels = read_labels(table, replace(self.options, label_column=given))
        cells = blank_missing(labels.values, self.options.missing)
        known = {text: self._label(text) for text in cells.unique() if text}
        if unknown := [text for text, label in known.items() if label is None]:
            advice = self.vocabulary.advice(unknown[0]) + self.vocabulary.missing_hint(unknown)
            cause = f"'{labels.columns[0]}' holds the unknown class '{unknown[0][:60]}'"
            raise table.fault(cells.isin(unknown).to_numpy(), cause, advice)
        return cells[cells != ""].map(known).to_frame("label")

    def _marks(
        self, table: Table, items: pd.Series, column: str | None, warnings: list[str]
    ) -> pd.DataFrame:
        assert self.vocabulary.marks is not None
        is_shared, where = column is not None, f"{table.path}" + f" ('{column}')" * bool(column)
        if column is None and not items.is_unique:
            named = (c for c in table.columns if re.fullmatch(_ANY_READER, c))
            column = next((c for c in named if holds_marks(table, c)), None)
        if column in table.columns and holds_marks(table, column):
            table, column = self._as_marks(table, items, column), None
        options = replace(self.options, label_column=column)
        marked = find_marks(table, items, options, self.vocabulary)
        # In a table of several readers, one who writes down normal items hasn't read blank ones.
        if is_shared and (blank := marked.is_blank).any() and (~marked.has_finding & ~blank).any():
            warnings.append(f"{where}: {blank.sum():,} item(s) have no mark, and count as not read")
            is_read = ~items.isin(items.loc[marked.table.rows[blank]]).to_numpy()
            marked = find_marks(table.take(is_read), items[is_read], options, self.vocabulary)
        scored = set(map(self.vocabulary.identity, self.scored))
        spelt = {name: self.vocabulary.find(name, False) or name for name in marked.findings}
        if marked.is_listed and not self.vocabulary.renames(list(spelt.values())):
            spelt |= {name: name for name in self.scored if name not in spelt.values()}
        if not (own := [n for n in spelt if self.vocabulary.identity(spelt[n]) in scored]):
            raise InputError(
                f"{table.path} has none of the findings {names.quoted(self.scored)}\n"
                "  Name them as the truth does."
            )
        called = {self.vocabulary.identity(spelt[name]) for name in own}
        warnings += [f"{where} {text}" for text in self._doubts(marked, called)]
        marks = marked.marks(own, self.vocabulary.marks, options.missing).rename(columns=spelt)
        return with_marks(pd.DataFrame(index=marks.index), marks)

    def _doubts(self, marked: MarkedTable, called: Collection[str]) -> Iterator[str]:
        """A finding under another name would count as not read, or in a list as absent."""
        if lacking := [n for n in self.scored if self.vocabulary.identity(n) not in called]:
            yield f"has no calls of {names.quoted(lacking)}"
        if marked.is_listed:
            unknown = [n for n in marked.findings if not self.vocabulary.find(n, synonyms=False)]
            check_spellings(marked, self.scored, [set(marked.findings) - set(unknown)])
            if unknown := [name for name in unknown if not NO_FINDING_WORD.fullmatch(name)]:
                yield f"lists {names.quoted(unknown)}, which the truth lacks"

    def _as_marks(self, table: Table, items: pd.Series, column: str) -> Table:
        """One reader's column of 1 and 0: for each row's finding, or for the only one."""
        free = [c for c in table.columns if c not in (items.name, column)]
        if finding := naming_column(table, free, self._is_finding):
            kept = {name: table.cells[name] for name in (str(items.name), finding)}
            return table.with_columns(kept | {"present": table.cells[column]})
        if len(self.scored) != 1:
            raise InputError(
                f"{table.path}: column '{column}' doesn't say which finding it marks\n  Name it "
                f"like '{column}_{self.scored[0]}', or score one with {option('--finding')}."
            )
        kept = {str(items.name): table.cells[str(items.name)]}
        return table.with_columns(kept | {self.scored[0]: table.cells[column]})


def _reader_in(affix: str) -> str:
    return affix.replace("*", "").strip(" _.:-[]()") or affix


def _tables(source: TableSource) -> tuple[list[Table], list[str]]:
    if not (isinstance(source, Path | str) and Path(source).is_dir()):
        return [load_table(source, "reader")], []
    folder = Path(source)
    _, folders, files = next(walk(folder))
    paths = [folder / name for name in sorted(files)]
    used = [path for path in paths if is_table(path) and not is_named_like_notes(path)]
    if not used:
        raise InputError(f"{folder} holds no table\n  Put a file per reader in it.")
    others = [*folders, *(path.name for path in paths if path not in used)]
    warnings = [f"{folder}: passed over {names.quoted(others)}"] if others else []
    return [load_table(path, "") for path in used], warnings
