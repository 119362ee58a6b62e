"""`raters`: how far the people who labelled a dataset agree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rankshift.report.blocks import Facts, Section
from rankshift.report.page import write_page
from rankshift.tools.raters.analysis import RaterResults, analyze_raters
from rankshift.tools.raters.options import RatersOptions
from rankshift.tools.raters.reading import class_order, read_predicted_labels, read_ratings
from rankshift.tools.raters.sections import raters_section, summary
from rankshift.tools.skeleton import Outcome, Tool


@dataclass(frozen=True, kw_only=True)
class RaterAgreement(RaterResults, Outcome):
    table_name: str

    def answer(self) -> Sequence[str]:
        return list(summary(self))

    def further_warnings(self) -> Sequence[str]:
        return self.warnings

    def save_report(self, folder: Path, figures: bool) -> None:
        columns = Section("Columns", [Facts(self.reading["Columns"])])
        sections = [raters_section(self, figures), columns]
        write_page(folder, "Rater agreement", sections, self.table_name, figures=figures)


def _raters(options: RatersOptions) -> RaterAgreement:
    """Measures how far raters agree with each other, with themselves, and with models.

        agreement = rankshift.raters("labels.csv", raters=["first", "second"], group="patient")
        agreement.kappa, agreement.fleiss, agreement.warnings

    The table may be a data frame or a path. Raises InputError with every fault found in it.
    """
    read = read_ratings(options)
    models, layouts, notes = read_predicted_labels(read, options)
    grades = class_order(read, options.order)
    results = analyze_raters(
        read.labels, read.groups, read.subsets, models, repeats=read.repeats, order=grades
    )
    results = replace(results, warnings=(*read.warnings, *notes, *results.warnings))
    name = read.table.path.name
    reading = {"Columns": {name: read.layout} | layouts}
    return RaterAgreement(**vars(results), reading=reading, table_name=name)


TOOL = Tool(RatersOptions, RaterAgreement, _raters)
raters = TOOL.function()
