"""The page of `rankshift coverage`."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from rankshift.report.blocks import (
    Block,
    Bullets,
    Facts,
    Figure,
    ReportTable,
    Section,
    SortableCell,
    Switch,
    When,
)
from rankshift.report.figures.grids import category_map
from rankshift.report.figures.rows import intervals
from rankshift.report.figures.style import BLUE, ORANGE, tint
from rankshift.report.page import write_page
from rankshift.report.words import count, estimate, listing
from rankshift.tools.coverage.analysis import Coverage

MAX_EXAMINATIONS = 150  # in a picture
UNNOTICED = "Documented, but truly missed"
STYLES = {
    "Documented": (tint(BLUE), ""),
    "Unsure": ("#f0e442", "?"),
    "Missing": (ORANGE, "×"),
    UNNOTICED: ("#000000", "!"),
}


def write_coverage(results: Coverage, out: Path, layouts: Mapping[str, str], figures: bool) -> Path:
    """Writes report.html, figures/ and tables/ into the folder `out`. Returns the page's path."""
    models = _models(results)
    rule = (
        "A station is documented if it is some image's top class, with a probability of at least "
        f"{results.thresholds.sure:g}. Failing that, it is unsure if it is some image's top class "
        f"or gets at least {results.thresholds.possible:g}. Otherwise it is missing. Only the "
        "images in the table count: if they are a selection, stations will seem to be missing."
    )
    notes = [Bullets(results.warnings, warning=True)] if results.warnings else []
    details = [When({"model": model}, list(_one_model(results, model))) for model in models]
    sections = [
        Section("The answer", [*summary(results), *notes], lead=True),
        Section("Missed stations that go unnoticed", list(_misses(results))),
        Section("Each examination", [rule, *details]),
        Section("Columns", [Facts(layouts)]),
    ]
    switch = Switch("model", "Model", {model: model for model in models}, models[0])
    return write_page(out, "Coverage of examinations", sections, switches=[switch], figures=figures)


def summary(results: Coverage) -> Iterator[str]:
    """The main findings as sentences, for the terminal and the page."""
    models, misses = _models(results), results.misses.set_index("model")
    exams = results.examinations[results.examinations["model"] == models[0]]
    stations = results.coverage["station"].nunique()
    yield (
        f"{models[0]} finds all {count(stations, 'station')} documented in "
        f"{exams['complete'].sum():,} of {count(len(exams), 'examination')}, and at least one "
        f"missing in {(exams['missing'] > 0).sum():,}."
    )
    if misses.empty:
        yield "Without true labels, the data can't tell how often a missed station goes unnoticed."
        return
    best = next(misses.loc[models[:1]].itertuples())
    yield (
        f"By the true labels, {best.examinations - best.incomplete:,} of "
        f"{count(best.examinations, 'examination')} have every station, and "
        f"{best.missed:,} of {best.missed + best.present:,} stations were missed."
    )
    if not best.missed:
        return
    interval = f"; 95% interval over examinations: {best.low:.1%} to {best.high:.1%}"
    yield (
        f"With {models[0]}, {best.unnoticed:,} of these go unnoticed ({best.unnoticed_rate:.1%}"
        f"{interval if pd.notna(best.low) else ''}), and it reports {best.false_alarms:,} of the "
        f"{best.present:,} present stations as missing."
    )
    if (worst := misses["unnoticed_rate"].max()) > best.unnoticed_rate:
        names = listing(misses.index[misses["unnoticed_rate"] == worst])
        yield (
            f"That is the lowest rate of {len(models)} models, so it is optimistic. The highest is "
            f"{worst:.1%} ({names})."
        )


def _models(results: Coverage) -> list[str]:
    """The fewest unnoticed misses first, then the fewest false alarms."""
    if results.misses.empty:
        return list(results.examinations["model"].unique())
    return list(results.misses.sort_values(["unnoticed", "false_alarms", "model"])["model"])


def _misses(results: Coverage) -> Iterator[Block]:
    if results.misses.empty:
        return
    rows = results.misses.set_index("model").loc[_models(results)]
    percent = 100 * rows[["unnoticed_rate", "low", "high", "false_alarm_rate"]]
    caption = (
        "A missed station goes unnoticed if the model calls it documented; the 95% interval varies "
        "the examinations. A false alarm is a present station that the model calls missing."
    )
    if rows["missed"].any():
        panels = {
            "Unnoticed, of missed stations": percent.assign(value=percent["unnoticed_rate"]),
            "False alarms, of present stations": percent["false_alarm_rate"].to_frame("value"),
        }
        drawing = intervals(list(rows.index), panels, "Percent", from_zero=True)
        yield Figure("unnoticed", drawing, caption)
    columns = {
        "Model": rows.index,
        "Missed": rows["missed"],
        "Called unsure": rows["unsure"],
        "Unnoticed": rows["unnoticed"],
        "Unnoticed, %": [estimate(a, b, c, ".1f") for a, b, c, _ in percent.to_numpy()],
        "False alarms, %": [estimate(rate, form=".1f") for rate in percent["false_alarm_rate"]],
        "Incomplete examinations passed": [
            SortableCell(f"{row.passed_as_complete} of {row.incomplete}", row.passed_as_complete)
            for row in rows.itertuples()
        ],
    }
    yield ReportTable(pd.DataFrame(columns), caption, "misses")


def _one_model(results: Coverage, model: str) -> Iterator[Block]:
    exams = results.examinations[results.examinations["model"] == model]
    exams = exams.sort_values(["documented", "unsure"], kind="stable")
    rows = results.coverage[results.coverage["model"] == model]
    unnoticed = (rows["status"] == "documented") & (rows["truth"] == "absent")
    marked = rows.assign(mark=rows["status"].str.capitalize().mask(unnoticed, UNNOTICED))
    cells = marked.pivot(index="group", columns="station", values="mark")
    cells = cells.loc[exams["group"].head(MAX_EXAMINATIONS), rows["station"].unique()]
    styles = {name: style for name, style in STYLES.items() if name != UNNOTICED or unnoticed.any()}
    caption = f"What {model} finds in each examination (rows), the least complete first."
    if len(exams) > len(cells):
        caption += f" {len(cells)} of {len(exams):,} are drawn."
    drawing = category_map(cells, styles, model)
    yield Figure(f"coverage-{model}", drawing, caption, saved=model == _models(results)[0])
    names = {
        "group": "Examination",
        "images": "Images",
        "documented": "Documented",
        "unsure_stations": "Unsure",
        "missing_stations": "Missing",
    }
    table = exams[list(names)].rename(columns=names)
    yield ReportTable(table, "examinations.csv has every row and model.")
