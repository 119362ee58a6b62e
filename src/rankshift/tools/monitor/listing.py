"""The table of items: the period, patient and subgroups of each item that has predictions."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from rankshift.columns.dates import read_dates
from rankshift.columns.groups import Grouping
from rankshift.columns.items import read_items, truth_item_column
from rankshift.columns.layout import describe_layout
from rankshift.columns.missing import blank_missing
from rankshift.columns.tags import TagReader, tag_named
from rankshift.errors import InputError, option
from rankshift.inputs.tags import with_tag_columns
from rankshift.predictions.matching import match_items, missing_items
from rankshift.readers.spelling import unified
from rankshift.readers.tables import Table
from rankshift.readers.tables.names import column_key
from rankshift.stats.tallies import Ints
from rankshift.tools.monitor.batches import Batch
from rankshift.tools.monitor.options import MonitorOptions

FREQUENCIES = {"week": "W-SUN", "month": "M", "quarter": "Q"}
MAX_SUBGROUPS = 100
_NAMES_GROUPS = re.compile(r"(patient|participant|subject|video|exam|examination)(id)?")


@dataclass(frozen=True)
class Listing:
    table: Table
    options: MonitorOptions
    group_column: str | None
    notes: list[str]

    @classmethod
    def of(cls, table: Table, options: MonitorOptions, notes: list[str]) -> "Listing":
        """Frames that counted one by one would raise false alarms, so a column that plainly
        names patients is used unasked."""
        tags = filter(None, [options.group, options.group_within, *options.subgroups])
        asked = list(tags), options.images, TagReader(), options.item_column, options.missing
        table = with_tag_columns(table, *asked)
        notes += table.warnings
        for name in (n for n in asked[0] if tag_named(n) == n and not table.find(n)):
            raise InputError(
                f"{table.path} has no column '{name}'\n  For the DICOM tag, give "
                f"{option('--images')} with files that have it."
            )
        group = options.group and table.column(options.group)
        if not (group or options.group_pattern):
            named = (c for c in table.columns if _NAMES_GROUPS.fullmatch(column_key(c)))
            if group := next(named, None):
                notes.append(
                    f"The column '{group}' is taken as the group. To name another, give "
                    f"{option('--group')}."
                )
        return cls(table, options, group, notes)

    def names(self, batch: Batch) -> pd.Series:
        """As the table names the batch's items, or for a scan its videos."""
        table, given = self.table, self.options.item_column
        if batch.videos is None:
            return read_items(table, given or truth_item_column(table, self._having(batch)))
        if column := table.find("video") or table.find(given or "video_id"):
            return table.text(column)
        return read_items(table).str.replace(r"#(frame=)?\d+$", "", regex=True)

    def _having(self, batch: Batch) -> list[str]:
        first = batch.scores.index[0]
        return [c for c in self.table.columns if (self.table.text(c) == first).any()]

    def rows(self, batch: Batch) -> Ints:
        """Each item's position in the table."""
        listed = self.names(batch)
        codes, wanted = (batch.scores.index if batch.videos is None else batch.videos).factorize()
        rows = np.flatnonzero(~listed.duplicated() & (listed != ""))
        if len(rows) < len(listed):
            named = self.table.take((listed != "").to_numpy())
            # A video's frames may have a row each.
            for column in self._columns:
                named.text_per_item(column, listed[listed != ""], "Give an item one value.")
        distinct, names = listed.iloc[rows], pd.Series(wanted, dtype=str)
        if (found := pd.Index(distinct).get_indexer(names)).min() < 0:
            if len(lacking := missing_items(names, distinct)):
                kind = "items" if batch.videos is None else "videos"
                raise InputError(
                    f"{self.table.path} lacks {len(lacking):,} of the {len(names):,} {kind} of "
                    f"{batch.place}\n  first missing: {names[lacking[0]]}\n"
                    f"  List the reference's {kind} and the new ones there."
                )
            apart = np.arange(len(distinct), dtype=np.float64)[:, None]
            found, _ = match_items(names, Path(batch.place), distinct, self.table.path, apart)
        return rows[found][codes]

    @property
    def _columns(self) -> list[str]:
        options = self.options
        named = [options.date, self.group_column, options.group_within, *options.subgroups]
        return [self.table.column(name) for name in named if name]

    def layout(self, batch: Batch) -> tuple[str, str]:
        date, *others = self._columns
        roles = {
            "item": [str(self.names(batch).name)],
            "date": [date],
            "groups or subgroups": others,
        }
        return f"{self.table.path.name} (items)", describe_layout(self.table, roles)

    def describe(self, batches: list[Batch], rows: list[Ints]) -> pd.DataFrame:
        """For the table's `rows` that the `batches` use, by position: `row`, `name`, `group`,
        `period` and the subgroups, which are numbered from 0."""
        options = self.options
        names = pd.Series("", range(len(self.table)), dtype=str)
        is_video = np.zeros(len(names), np.bool_)
        for batch, its_rows in zip(batches, rows, strict=True):
            names.iloc[its_rows] = self.names(batch).to_numpy()[its_rows]
            is_video[its_rows] = batch.videos is not None
        is_used = (names != "").to_numpy()
        table = self.table.take(is_used)
        names = table.series(names[is_used], "name")
        grouping = Grouping(
            self.group_column, options.group_pattern, options.group_within, options.missing
        )
        grouping.check_pattern_matches(names, table.path)
        groups = grouping.read(names, table.text, table.path, self.notes)
        days = read_dates(
            table, options.date, options.date_order, self.notes, options.every == "week"
        )
        columns: dict[str | int, pd.Series] = {
            "name": names,
            "group": groups.mask((groups == "") & is_video[is_used], names),
            "period": days.dt.to_period(FREQUENCIES[options.every]),
        }
        for number, column in enumerate(options.subgroups):
            values = blank_missing(table.text(column), options.missing)
            columns[number] = values = unified(values, table.path, "value", self.notes)
            if values.nunique() > MAX_SUBGROUPS:
                raise InputError(
                    f"{table.path}: column '{column}' has {values.nunique():,} values, too many "
                    f"for {option('--subgroup')}\n  Merge them to at most {MAX_SUBGROUPS}."
                )
        return pd.DataFrame(columns).reset_index().set_axis(np.flatnonzero(is_used))


def period_names(periods: pd.PeriodIndex, every: str) -> list[str]:
    """Such as 2025-W09, 2025-03 and 2025-Q1. Weeks are ISO's."""
    if every == "week":
        return [f"{p.start_time:%G-W%V}" for p in periods]
    return list(periods.strftime("%Y-%m" if every == "month" else "%Y-Q%q"))
