"""`coverage`: which stations of a protocol each examination documents."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rankshift.tools.coverage.analysis import Coverage, Thresholds, analyze_coverage
from rankshift.tools.coverage.options import CoverageOptions
from rankshift.tools.coverage.reading import read_examinations
from rankshift.tools.coverage.sections import summary, write_coverage
from rankshift.tools.skeleton import Outcome, Tool


@dataclass(frozen=True, kw_only=True)
class StationCoverage(Coverage, Outcome):
    def answer(self) -> Sequence[str]:
        return list(summary(self))

    def further_warnings(self) -> Sequence[str]:
        return self.warnings

    def save_report(self, folder: Path, figures: bool) -> None:
        write_coverage(self, folder, self.reading["Columns"], figures)


def _coverage(options: CoverageOptions) -> StationCoverage:
    """Finds the stations that each examination documents or misses.

        found = rankshift.coverage("predictions", items="images.csv", group="patient")
        found.coverage, found.examinations, found.misses

    The items may be a data frame or a path. Raises InputError with every fault found in any table.
    """
    data = read_examinations(options)
    results = analyze_coverage(data, Thresholds(options.sure, options.possible))
    return StationCoverage(**vars(results), reading={"Columns": data.layouts})


TOOL = Tool(CoverageOptions, StationCoverage, _coverage)
coverage = TOOL.function()
