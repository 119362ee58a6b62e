"""The results for one label space and metric, under the titles that a reader sees."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from rankshift.analysis.results import TIE, Results
from rankshift.report.blocks import Block, Figure, ReportTable
from rankshift.report.words import count, metric_name

if TYPE_CHECKING:
    from rankshift.report.figures.drawing import Drawing

MODEL_COLUMNS = ("model", "model_a", "model_b", "chosen_with", "chosen_without")
TARGET_COLUMNS = ("target", "target_a", "target_b", "selected_on", "evaluated_on")


def titles(table: pd.DataFrame, column: str) -> dict[str, str]:
    """By name. A title that two share gets the name as well."""
    uses = Counter(table["title"])
    return {
        name: title if uses[title] == 1 else f"{title} ({name})"
        for name, title in zip(table[column], table["title"], strict=True)
    }


def with_titles(results: Results) -> Results:
    models, targets = titles(results.models, "model"), titles(results.targets, "target")
    if all(name == title for name, title in [*models.items(), *targets.items()]):
        return results

    def rename(column: pd.Series, known: dict[str, str]) -> pd.Series:
        joined = {
            value: TIE.join(known.get(name, name) for name in value.split(TIE))
            for value in column.unique()
        }
        return column.map(joined | known)

    names = dict.fromkeys(MODEL_COLUMNS, models) | dict.fromkeys(TARGET_COLUMNS, targets)
    tables: dict = {
        name: table.assign(**{c: rename(table[c], names[c]) for c in table if c in names})
        for name, table in results.tables().items()
    }
    return replace(results, selected_on=targets.get(results.selected_on or ""), **tables)


@dataclass(frozen=True)
class View:
    results: Results
    space: str
    metric: str
    figures: bool = True
    names: Mapping[str, str] = field(default_factory=dict)  # targets' names by title, for files
    # Tables cut by some columns, shared by all views of one report.
    cuts: dict[tuple, dict] = field(default_factory=dict, repr=False, compare=False)

    def rows(self, name: str, **wanted: str | None) -> pd.DataFrame:
        """A result table's rows for this space and metric. None lifts either restriction."""
        table: pd.DataFrame = getattr(self.results, name)
        own = {"space": self.space, "metric": self.metric}
        asked = {column: value for column, value in own.items() if column in table} | wanted
        asked = {column: value for column, value in asked.items() if value is not None}
        if not asked:
            return table
        key = (name, *asked)
        if key not in self.cuts:
            places = table.groupby(list(asked), sort=False).indices
            self.cuts[key] = {k if len(asked) > 1 else (k,): v for k, v in places.items()}
        return table.take(self.cuts[key].get(tuple(asked.values()), []))

    @cached_property
    def scores(self) -> dict[str, pd.DataFrame]:
        """By target, the choosing one first. Each is indexed by model, the best first."""
        known = self.rows("scores").dropna(subset="value").sort_values("rank", kind="stable")
        order = sorted(self.results.targets["target"], key=lambda t: t != self.results.selected_on)
        tables = {target: known[known["target"] == target].set_index("model") for target in order}
        return {target: table for target, table in tables.items() if len(table)}

    @cached_property
    def models(self) -> list[str]:
        return list(dict.fromkeys(name for table in self.scores.values() for name in table.index))

    @cached_property
    def final(self) -> list[str]:
        targets = self.results.targets
        return list(targets["target"][targets["final"].astype(bool)])

    def winners(self, target: str) -> list[str]:
        table = self.scores[target]
        return list(table.index[table["best"].astype(bool)])

    def per_target(self, name: str, **wanted: str | None) -> Iterator[tuple[str, pd.DataFrame]]:
        """A result table's rows for each target that has any."""
        for target in self.scores:
            if len(rows := self.rows(name, target=target, **wanted)):
                yield target, rows

    def varied(self, target: str) -> str:
        """What a target's intervals vary, such as "24 groups and seeds"."""
        unit, _, seeds = max(self.scores[target]["varies"], key=len).partition(" and ")
        number = self.rows("counts", target=target)[unit].iloc[0]
        return count(number, unit.removesuffix("s")) + (f" and {seeds}" if seeds else "")

    @property
    def leading(self) -> bool:
        return (self.space, self.metric) == (self.results.space, self.results.metric)

    @property
    def measure(self) -> str:
        """The metric, with the label space where there is more than one."""
        return metric_name(self.metric) + self.within

    @property
    def within(self) -> str:
        return f" ({self.space} classes)" if len(self.results.spaces) > 1 else ""

    def figure(self, name: str, draw: Callable[[], Drawing], caption: str) -> list[Block]:
        """Only the view that the page opens with is saved as files."""
        if not self.figures:
            return []
        name = name if self.leading else f"{name}-{self.space}-{self.metric}"
        return [Figure(name, draw(), caption, saved=self.leading)]

    def table(self, name: str, columns: dict, caption: str) -> ReportTable:
        frame = pd.DataFrame({title: list(cells) for title, cells in columns.items()})
        return self._table(name, frame, caption)

    def grid(self, name: str, corner: str, frame: pd.DataFrame, caption: str) -> ReportTable:
        """A table whose index becomes its first column, headed `corner`."""
        return self._table(name, frame.reset_index(names=corner, allow_duplicates=True), caption)

    def _table(self, name: str, frame: pd.DataFrame, caption: str) -> ReportTable:
        """Tables of the leading metric are saved, for every label space."""
        saved = bool(name) and self.metric == self.results.metric
        suffix = "" if self.leading else f"-{self.space}"
        return ReportTable(frame, caption, name + suffix if saved else "")


def leading_view(results: Results, figures: bool = True) -> View:
    names = {title: name for name, title in titles(results.targets, "target").items()}
    return View(with_titles(results), results.space, results.metric, figures, names)
