"""The page of `monitor`."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from rankshift.report import good_enough
from rankshift.report.blocks import (
    Block,
    Bullets,
    Facts,
    Figure,
    Folded,
    Heading,
    ReportTable,
    Section,
)
from rankshift.report.next_steps import first_steps
from rankshift.report.page import write_page
from rankshift.report.tables import EMPTY
from rankshift.report.words import capital, count, estimates, metric_name, plural
from rankshift.stats.monitoring.alarm import CHANGED, STEADY, TOO_FEW
from rankshift.tools.monitor.caveats import WEAKNESSES
from rankshift.tools.monitor.conclusions import (
    clearest,
    conclusions,
    of_alarm,
    promise,
    sign_name,
    sign_values,
)
from rankshift.tools.monitor.results import REFERENCE_PERIOD, Monitoring
from rankshift.tools.monitor.signs import IMAGES_PER_VISIT

STATUS_WORDS = {STEADY: "Steady", CHANGED: "Changed", TOO_FEW: "Too few"}
HIGHEST_EVIDENCE = 3  # that is drawn
MAX_PANELS = 6


def write_report(found: Monitoring, out: Path, layouts: Mapping[str, str], figures: bool) -> None:
    notes = list(found.caveats["text"][~found.caveats["kind"].isin(WEAKNESSES)])
    answer = [*conclusions(found), *first_steps(found.next_steps, for_page=True)]
    answer += [Folded("Notes", [Bullets(notes)])] * bool(notes)
    page = _Page(found, figures)
    sections = [
        Section("The answer", answer, lead=True),
        Section("The alarm", list(page.alarm())),
        Section("What changed", list(page.changes())),
        Section("Scores", list(page.scores())),
        Section("Signs", list(page.signs())),
        Section("Methods", [*_methods(found), Heading("Columns"), Facts(layouts)], folded=True),
    ]
    first, last = page.periods[0], page.periods[-1]
    subtitle = " · ".join([count(len(found.references), "model"), f"{first} to {last}"])
    stamp = "Synthetic data" * found.synthetic
    write_page(out, "Has anything changed?", sections, subtitle, figures=figures, stamp=stamp)


class _Page:
    def __init__(self, found: Monitoring, figures: bool) -> None:
        self.found, self.figures = found, figures
        self.periods = list(found.periods["period"].unique())
        self.models = list(found.references["model"])
        self.groups = plural(found.group_name)

    def _titled(self, title: str, model: str) -> str:
        return f"{model}: {title}" if len(self.models) > 1 else capital(title)

    def _shown(self, columns: Mapping[str, Iterable[object]], models: pd.Series) -> pd.DataFrame:
        named = {"Model": list(models)} if len(self.models) > 1 else {}
        return pd.DataFrame(named | {title: list(cells) for title, cells in columns.items()})

    def _chart(
        self,
        name: str,
        panels: Mapping[str, tuple[str, pd.DataFrame, float]],
        level: str,
        caption: str,
    ) -> Iterator[Block]:
        """Each panel has its model, its rows by period, and its dashed line."""
        if not (self.figures and panels):
            return
        from rankshift.report.figures.over_time import Course, over_time  # which loads Matplotlib

        courses, is_alarm = {}, name == "alarm"
        for title, (model, rows, line) in panels.items():
            own = self.found.periods[self.found.periods["model"] == model].set_index("period")
            course = rows.set_index("period").reindex(
                self.periods, columns=["value", "low", "high"]
            )
            course["changed"] = own["status"] == CHANGED
            course["thin"] = (own["status"] == TOO_FEW) & (own["groups"] > 0)
            courses[title] = Course(course, line, 0 if is_alarm else np.nan)
        height = 150 if len(courses) == 1 else 95
        yield Figure.drawn(name, partial(over_time, courses, self.periods, level, height), caption)

    def alarm(self) -> Iterator[Block]:
        rows, every = self.found.periods, self.found.every
        capped = rows.assign(value=rows["evidence"].clip(upper=HIGHEST_EVIDENCE))
        panels = {
            self._titled("evidence of a change", model): (
                model,
                capped[rows["model"] == model],
                1.0,
            )
            for model in self.models
        }
        caption = (
            f"The strongest evidence in any sign, from this {every} and those before it, as a "
            f"multiple of its limit. More than {HIGHEST_EVIDENCE} is drawn as {HIGHEST_EVIDENCE}. "
            "An alarm stands until the predictions are shown to be back."
        )
        yield from self._chart("alarm", panels, "The alarm's limit", caption)
        columns = {
            capital(every): rows["period"],
            "Status": rows["status"].map(STATUS_WORDS).mask(rows["groups"] == 0, "Gap"),
            "Evidence": rows["evidence"],
            capital(self.groups): rows["groups"],
            "Items": rows["items"],
        }
        table = ReportTable(self._shown(columns, rows["model"]), digits=2, limit=2000)
        yield Folded(f"Every {every}", [table]) if self.figures else table

    def changes(self) -> Iterator[Block]:
        found = self.found
        for alarm in found.alarms[::-1].itertuples():
            until = f"until {alarm.ended}" if alarm.ended else "standing"
            yield Heading(self._titled(f"from about {alarm.began}, {until}", alarm.model))
            rows = of_alarm(found.changes, alarm)
            lead = rows.iloc[0]
            columns = {"Sign": [capital(sign_name(r.sign, r.label)) for r in rows.itertuples()]}
            where = f" where {lead['subgroup']}" * bool(lead["subgroup"])
            caption = f"The signs that differ, as means over {self.groups}{where}."
            yield ReportTable(pd.DataFrame(columns | _before_and_after(rows)), caption, digits=1)
            if len(places := of_alarm(found.subgroups, alarm)):
                yield self._subgroups(
                    places.assign(sign=lead["sign"]), sign_name(*lead[["sign", "label"]])
                )

    def _subgroups(self, rows: pd.DataFrame, sign: str) -> ReportTable:
        shares = [
            rows[f"share_{side}"].map("{:.0%}".format).replace("nan%", EMPTY)
            for side in ("before", "after")
        ]
        columns = {
            "Subgroup": list(
                rows["column"] + " " + rows["value"] + rows["is_new"].map({True: "*", False: ""})
            ),
            "Changed": list(rows["changed"].map({True: "Yes", False: "Not shown"})),
            **_before_and_after(rows),
            capital(self.groups): list(rows["groups"]),
            "Share of all": list(shares[0] + " to " + shares[1]),
        }
        new = f" * Too few of its {self.groups} are known from before, so it is set against all."
        caption = f"The {sign} in each subgroup.{new * bool(rows['is_new'].any())}"
        return ReportTable(pd.DataFrame(columns), caption, digits=1)

    def scores(self) -> Iterator[Block]:
        found = self.found
        if (scores := found.scores).empty:
            return
        required = dict(found.acceptance[["metric", "required"]].to_numpy())
        panels = {
            self._titled(metric_name(metric), model): (model, rows, required.get(metric, np.nan))
            for (model, metric), rows in scores.groupby(["model", "metric"], sort=False)
        }
        caption = f"By the labels of each {found.every}, with 95% CIs over {self.groups}."
        yield from self._chart("scores", panels, "Required", caption)
        columns = {
            capital(found.every): scores["period"],
            "Metric": [capital(metric_name(metric)) for metric in scores["metric"]],
            "Score (95% CI)": estimates(scores, "value"),
            "Labels": scores["items"],
        }
        tables = [ReportTable(self._shown(columns, scores["model"]), caption, "scores")]
        if len(found.acceptance):
            note = f"Each of {count(found.horizon, found.every)} counts as a site."
            table = good_enough.every_model_table(found.acceptance, note)
            frame = table.frame.rename(columns={"Site": capital(found.every)})
            tables.append(ReportTable(frame, table.caption, table.name))
        yield from [Folded("The figures", tables)] if self.figures else tables

    def signs(self) -> Iterator[Block]:
        found, panels = self.found, {}
        for model in self.models:
            by_sign = dict(
                list(
                    found.signs[found.signs["model"] == model].groupby(
                        ["sign", "label"], sort=False
                    )
                )
            )
            changes = found.changes[found.changes["model"] == model]
            named = clearest(changes.drop_duplicates(["sign", "label"]), MAX_PANELS)
            moved = sorted(by_sign, key=lambda sign: -_movement(by_sign[sign]))
            chosen = dict.fromkeys([*zip(named["sign"], named["label"], strict=True), *moved])
            for sign in list(chosen)[: max(MAX_PANELS // len(self.models), 1)]:
                rows = by_sign[sign]
                panels[self._titled(sign_name(*sign), model)] = model, rows, rows["value"].iloc[0]
        caption = (
            f"Means over {self.groups}, for the signs that changed or moved most. signs.csv has "
            "all. The reference's mean is uncertain too, so a CI that misses it is no alarm."
        )
        yield from self._chart("signs", panels, "Reference", caption)


def _movement(rows: pd.DataFrame) -> float:
    """From the reference to the mean of the periods, in widths of a period's interval."""
    later = rows[rows["period"] != REFERENCE_PERIOD]
    width = (later["high"] - later["low"]).mean()
    return (
        np.nan_to_num(abs(later["value"].mean() - rows["value"].iloc[0]) / width)
        if width > 0
        else 0
    )


def _before_and_after(rows: pd.DataFrame) -> dict[str, list[object]]:
    before, after = zip(*map(sign_values, rows["sign"], rows["before"], rows["after"]), strict=True)
    z = rows["z"].where(rows["after"].notna())
    return {"Before": list(before), "After": list(after), "z": list(z)}


def _methods(found: Monitoring) -> Iterator[Block]:
    group, every = found.group_name, found.every
    yield (
        f"Each {group}'s items of one {every} are averaged, and up to {IMAGES_PER_VISIT} of their "
        f"images measured. Rank-sum tests set the last 1, 2, 4, … {plural(every)} against the "
        "reference and those before them, and all against the reference alone. A patient who "
        f"comes back adds no more than one would. {promise(found)} All signs, subgroups and "
        "models share that chance."
    )
    yield Heading("The reference")
    yield Facts(
        {
            row.model: ", ".join(
                filter(None, [row.site, count(row.groups, group), count(row.items, "item")])
            )
            for row in found.references.itertuples()
        }
    )
