"""The results for one label space and metric."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rankshift.analysis.class_mix import BALANCED
from rankshift.analysis.facts import Reason
from rankshift.analysis.results import Results
from rankshift.analysis.suspects import PERFECT
from rankshift.analysis.tasks import ALL_FORMULAS
from rankshift.analysis.tasks.findings.views import FINDINGS
from rankshift.analysis.tasks.yes_no.promises import barred_by_table
from rankshift.analysis.tasks.yes_no.thresholds import (
    DEFAULT_THRESHOLD,
    GIVEN,
    SCANNED,
    VALIDATION,
    promise_of,
)
from rankshift.analysis.tasks.yes_no.views import PER_GROUP, PER_ITEM
from rankshift.analysis.views import COMMON
from rankshift.report.blocks import Block, Figure, ReportTable
from rankshift.report.renaming import (
    titles,
    with_findings_as_classes,
    with_plain_auroc,
    with_titles,
)
from rankshift.report.wording import note_text, reason_of
from rankshift.report.words import Nouns, capital, count, metric_name
from rankshift.stats.ranks import ranks, winners

if TYPE_CHECKING:
    from rankshift.report.figures.drawing import Drawing

VIDEO_NOUNS = {"events": "finding", "stages": "stage"}  # by task
_SCOPES = {FINDINGS: "all findings", FINDINGS + COMMON: "shared findings"}


@dataclass(frozen=True)
class ReportView:
    """What a report section draws from: the results, filtered to one label space and metric."""

    results: Results
    space: str
    metric: str
    figures: bool = True
    names: Mapping[str, str] = field(default_factory=dict)  # targets' names by title, for files
    # Rows and their indices, by table and filter columns, shared by all views of one report.
    index_cache: dict[tuple, dict] = field(default_factory=dict, repr=False, compare=False)

    def rows(self, name: str, **where: str | None) -> pd.DataFrame:
        """A result table's rows for this space and metric, filtered further by `where`.

        `space=None` or `metric=None` lifts that filter.
        """
        tables = self.index_cache.setdefault(("tables",), {})
        if name not in tables:
            tables[name] = _with_plain_text(getattr(self.results, name))
        table: pd.DataFrame = tables[name]
        defaults = {"space": self.space, "metric": self.metric}
        filters = {column: value for column, value in defaults.items() if column in table} | where
        filters = {column: value for column, value in filters.items() if value is not None}
        if not filters:
            return table
        key = (name, *filters)
        if key not in self.index_cache:
            indices = table.groupby(list(filters), sort=False).indices
            self.index_cache[key] = {k if len(filters) > 1 else (k,): v for k, v in indices.items()}
        taken, values = self.index_cache.setdefault(("taken", key), {}), tuple(filters.values())
        if values not in taken:
            taken[values] = table.take(self.index_cache[key].get(values, []))
        return taken[values].copy(deep=False)

    def at(self, space: str, metric: str | None = None) -> ReportView:
        """The view of another label space or metric, with whatever it has worked out before."""
        views, metric = self.index_cache.setdefault(("views",), {}), metric or self.metric
        if (space, metric) not in views:
            views[space, metric] = replace(self, space=space, metric=metric)
        return views[space, metric]

    @cached_property
    def target_order(self) -> list[str]:
        return sorted(self.results.targets["target"], key=lambda t: t != self.results.selected_on)

    @cached_property
    def scores(self) -> dict[str, pd.DataFrame]:
        """Scores by target, the selection target first. Each is indexed by model, best first."""
        known = self.rows("scores").dropna(subset="value").sort_values("rank", kind="stable")
        order = self.target_order
        tables = {target: known[known["target"] == target].set_index("model") for target in order}
        return {target: table for target, table in tables.items() if len(table)}

    @cached_property
    def models(self) -> list[str]:
        return list(dict.fromkeys(name for table in self.scores.values() for name in table.index))

    @cached_property
    def final(self) -> list[str]:
        targets = self.results.targets
        return list(targets["target"][targets["final"].astype(bool)])

    @cached_property
    def choosing(self) -> list[str]:
        """The scored targets that take part in the choice, home first."""
        return [target for target in self.scores if target not in self.final]

    @cached_property
    def deciding(self) -> ReportView:
        """This view, or that of the metric which stands in for it in choosing a model."""
        chosen_by = self.rows("stand_ins")["chosen_by"]
        return self.at(self.space, chosen_by.iloc[0]) if len(chosen_by) else self

    def verdicts(self, choice: str) -> pd.DataFrame:
        """The rows of "home" or "recommended", in the order of the report's targets."""
        rows = self.rows("verdict_by_metric", choice=choice)
        order = {target: index for index, target in enumerate(self.scores)}
        places = [order.get(target, len(order)) for target in rows["target"].tolist()]
        return rows if places == sorted(places) else rows.take(np.argsort(places, kind="stable"))

    @cached_property
    def recommended(self) -> str | None:
        """The model that this view's answer takes."""
        rows = self.deciding.rows("verdict_by_metric", choice="recommended")
        return next(iter(rows["model"]), None)

    def barred(self, target: str | None = None) -> list[str]:
        """The models whose score is bought by missing the threshold's promise: on a target that
        may choose, or on this one. Or, of events, by alarms that cover most of the video."""
        return barred_by_table(self.results, self.base, self.metric, target)

    def eligible(self, target: str) -> pd.DataFrame:
        """A target's scores that are neither suspect nor `barred`, ranked among themselves."""
        return self._eligible[target].copy(deep=False)

    def winners(self, target: str) -> list[str]:
        return list(self._winners[target])

    @cached_property
    def _eligible(self) -> dict[str, pd.DataFrame]:
        return {target: self._without_those_set_aside(target) for target in self.scores}

    @cached_property
    def _winners(self) -> dict[str, list[str]]:
        return {t: list(compress(rows.index, rows["best"])) for t, rows in self._eligible.items()}

    def _without_those_set_aside(self, target: str) -> pd.DataFrame:
        table, suspect = self.scores[target], self.rows("suspects", target=target, kind=PERFECT)
        if aside := [*self.barred(target), *suspect["model"]]:
            table = table[~table.index.isin(aside)]
            values = table["value"].to_numpy(float)
            return table.assign(rank=ranks(values), best=winners(values)) if len(table) else table
        return table

    def per_target(self, name: str, **where: str | None) -> Iterator[tuple[str, pd.DataFrame]]:
        """A result table's rows for each target that has any."""
        for target in self.scores:
            if len(rows := self.rows(name, target=target, **where)):
                yield target, rows

    @cached_property
    def nouns(self) -> Nouns:
        return Nouns.of(self.results.options)

    def reason(self, note: str) -> Reason | None:
        return reason_of(self.results, note)

    def say(self, note: str) -> str:
        """A table's note, with the reader's nouns."""
        return note_text(reason, self.nouns) if (reason := self.reason(note)) else note

    @cached_property
    def has_groups(self) -> bool:
        return bool((self.results.targets["ungrouped"] < self.results.targets["items"]).any())

    @cached_property
    def has_cells(self) -> bool:
        """Whether any model has several folds or seeds."""
        return bool((self.results.models[["folds", "seeds"]] > 1).any(axis=None))

    @property
    def sampled(self) -> str:
        """What the intervals vary, such as "patients"."""
        return self.nouns.groups if self.has_groups else self.nouns.items

    def is_grouped(self, target: str) -> bool:
        whole = self.rows("targets", target=target)
        return bool(whole["ungrouped"].iloc[0] < whole["items"].iloc[0])

    def has_seeds(self, target: str) -> bool:
        """Whether any of a target's intervals varies the seeds too."""
        return not set(self.scores[target]["varies"]) <= {"groups", "items"}

    def unit(self, target: str) -> str:
        """What is sampled at a target, such as "patient"."""
        return self.nouns.group if self.is_grouped(target) else self.nouns.item

    def size(self, target: str) -> str:
        """Such as "24 patients", or "" for a target without scores."""
        if target not in self.scores:
            return ""
        return count(self.rows("counts", target=target)["groups"].iloc[0], self.unit(target))

    def varied(self, target: str) -> str:
        """What a target's intervals vary, such as "24 patients and seeds"."""
        return self.size(target) + " and seeds" * self.has_seeds(target)

    @cached_property
    def notable_models(self) -> list[str]:
        """The models that get a colour, in the same order in every view of a report."""
        if (key := ("notable",)) not in self.index_cache:
            results, lead = self.results, self.at(self.results.space, self.results.metric)
            chosen = results.verdict.sort_values("choice", ascending=False, kind="stable")["model"]
            winners = [name for target in lead.scores for name in lead.winners(target)]
            wins = results.scores["model"][results.scores["best"].astype(bool)]
            often = wins.value_counts(sort=False).sort_values(ascending=False, kind="stable").index
            self.index_cache[key] = dict.fromkeys([*chosen, *winners, *often, *lead.models])
        return list(self.index_cache[key])

    @property
    def leading(self) -> bool:
        """Whether the page opens with this view."""
        return (self.space, self.metric) == (self.results.space, self.results.metric)

    @property
    def measure(self) -> str:
        """The metric, with the label space where there is more than one."""
        return metric_name(self.metric) + self.within

    @property
    def axis_title(self) -> str:
        return capital(metric_name(self.metric))

    @cached_property
    def base(self) -> str:
        """The label space, without any class mix that it is weighted to."""
        return next(iter(self.rows("label_spaces")["base"]), self.space)

    @property
    def is_yes_no(self) -> bool:
        return self.base in (PER_ITEM, PER_GROUP)

    @cached_property
    def task(self) -> str:
        """Its key in `TASKS`. A user's label space may have any name."""
        return next(iter(self.rows("label_spaces")["task"]), "classes")

    @property
    def has_findings(self) -> bool:
        return self.task == "findings"

    @property
    def is_of_videos(self) -> bool:
        return self.task in VIDEO_NOUNS

    @property
    def class_noun(self) -> str:
        return "finding" if self.has_findings else VIDEO_NOUNS.get(self.task, "class")

    @cached_property
    def metrics(self) -> list[str]:
        """Those that the label space has."""
        scored = set(self.rows("scores", metric=None)["metric"])
        return [metric for metric in self.results.metrics if metric in scored]

    @property
    def has_main_metric(self) -> bool:
        """Whether the metric is the leading one, or else the first of a space that lacks that."""
        metrics, leading = self.metrics, self.results.metric
        return self.metric == (leading if leading in metrics else next(iter(metrics), ""))

    @cached_property
    def within(self) -> str:
        """What sets the label space apart from the others, in brackets, to append to a phrase."""
        spaces, details = self.results.label_spaces, []
        spaces = spaces[~spaces["task"].isin(list(VIDEO_NOUNS))]
        if self.is_of_videos:  # their metrics' names say it
            return ""
        if self.base == PER_GROUP:
            details.append(f"per {self.nouns.group}")
        elif self.has_findings:
            if spaces["base"].nunique() > 1:
                details.append(_SCOPES.get(self.base, self.base))
        elif not self.is_yes_no and spaces["base"][~spaces["yes_no"].astype(bool)].nunique() > 1:
            details.append(f"{self.base} classes")
        if mix := next(iter(self.rows("label_spaces")["mix"]), ""):
            if mix == self.results.options.class_mix:
                site = next((title for title, name in self.names.items() if name == mix), mix)
                details.append(
                    "with balanced classes" if mix == BALANCED else f"at the class mix of {site}"
                )
            else:
                details.append(f"at a prevalence of {self.results.options.prevalence:g}")
        return f" ({', '.join(details)})" if details else ""

    @cached_property
    def operating_point(self) -> str:
        """How probabilities become calls here, such as "at a threshold of 0.5"."""
        options = self.results.options
        called_by = set(self.rows("event_rules")["called_by"]) if self.is_of_videos else set()
        if called_by == {"calls"}:
            return "as the files have them"
        if "scan" in called_by or SCANNED in set(self.rows("thresholds")["set_on"]):
            return "at each scanned model's own thresholds"
        if not (self.is_yes_no or self.has_findings or "threshold" in called_by):
            return f"by each {self.nouns.item}'s top class"
        if (promise := promise_of(options)) is None:
            given = DEFAULT_THRESHOLD if options.threshold is None else options.threshold
            return f"at a threshold of {given:g}"
        places = self.results.thresholds["set_on"]
        places = places[places != GIVEN].replace(VALIDATION, f"validation {self.nouns.items}")
        level = f"a {promise.metric} of {promise.level:g}"
        return f"at thresholds set for {level} on {' or '.join(places.unique())}"

    @property
    def how_scored(self) -> str:
        """A sentence that says which score this is, for a table of several. May be ""."""
        has_point = self.metric in ALL_FORMULAS and len(self.results.thresholds)
        has_point = has_point and not ALL_FORMULAS[self.metric].of_scores
        point = f" {self.operating_point}" if has_point else ""
        return f"{self.axis_title} is scored{point}{self.within}." if point or self.within else ""

    def _at_its_point(self, caption: str, of_calls: bool | None) -> str:
        """With a yes-or-no question a report has two operating points, so each figure names its."""
        if of_calls is None:
            of_calls = not ALL_FORMULAS[self.metric].of_scores
        if not of_calls or self.results.thresholds.empty:
            return caption
        others = ", not at the threshold of the yes-or-no question" * (self.task == "classes")
        return f"{caption} Scored {self.operating_point}{others}."

    def figure(
        self,
        name: str,
        draw: Callable[[], Drawing],
        caption: str,
        subject: str | None = None,
        of_calls: bool | None = None,
    ) -> list[Block]:
        """A figure block, or none if figures are off. Only the leading view's is saved as files.

        It is titled with its `subject`, by default the metric, and with the label space. `of_calls`
        says whether it depends on the operating point, which by default the metric tells.
        """
        if not self.figures:
            return []
        space = self.within or f" ({self.base} classes)" * (self.task == "classes")
        title = (self.axis_title if subject is None else subject) + space
        caption = self._at_its_point(caption, of_calls)
        if self.leading:
            return [Figure.drawn(name, lambda: draw().titled(title), caption)]
        name = f"{name}-{self.space}-{self.metric}"
        return [Figure(name, draw().titled(title), caption, saved=False)]

    def table(
        self, name: str, columns: dict | pd.DataFrame, caption: str, of_calls: bool | None = None
    ) -> ReportTable:
        """A table block. Those of the leading metric are saved, for every label space."""
        if isinstance(columns, dict):
            columns = pd.DataFrame({title: list(cells) for title, cells in columns.items()})
        saved = bool(name) and self.has_main_metric
        suffix = "" if self.leading else f"-{self.space}"
        caption = self._at_its_point(caption, of_calls)
        return ReportTable(columns, caption, name + suffix if saved else "")

    def grid(self, name: str, corner: str, frame: pd.DataFrame, caption: str) -> ReportTable:
        """A table whose index becomes its first column, headed `corner`."""
        return self.table(name, frame.reset_index(names=corner, allow_duplicates=True), caption)


def _with_plain_text(table: pd.DataFrame) -> pd.DataFrame:
    """Sections take a few rows thousands of times, which costs far more of Arrow's strings."""
    if not any(isinstance(dtype, pd.StringDtype) for dtype in table.dtypes):
        return table
    columns = {
        name: cells.astype(object) if isinstance(cells.dtype, pd.StringDtype) else cells
        for name, cells in table.items()
    }
    return pd.DataFrame(columns)


def leading_view(results: Results, figures: bool = True) -> ReportView:
    """The view that the page opens with."""
    names = {title: name for name, title in titles(results.targets, "target").items()}
    shown = with_findings_as_classes(with_plain_auroc(with_titles(results)))
    reasons = [reason_of(results, note) for note in results.verdict_by_metric["note"]]
    shown = replace(shown, verdict_by_metric=shown.verdict_by_metric.assign(reason=reasons))
    return ReportView(shown, shown.space, shown.metric, figures, names).at(shown.space)
