"""`adapt`: better decisions at one site, and an honest figure for the gain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rankshift.report.good_enough import check_good_enough
from rankshift.report.next_steps import steps_table
from rankshift.report.terminal import to_lines
from rankshift.tools.adapt.analysis import adapt_by_answers, adapt_by_prevalence, adapt_by_review
from rankshift.tools.adapt.answer import answer_blocks, weaknesses
from rankshift.tools.adapt.next_steps import next_steps
from rankshift.tools.adapt.options import AdaptOptions
from rankshift.tools.adapt.reading import as_predicted, read_answered_site, read_home
from rankshift.tools.adapt.results import Adaptation
from rankshift.tools.adapt.sections import write_report
from rankshift.tools.skeleton import Outcome, Tool


@dataclass(frozen=True, kw_only=True)
class SiteAdaptation(Adaptation, Outcome):
    methods: Mapping[str, Mapping[str, str]] = field(repr=False)

    def answer(self) -> Sequence[str]:
        return to_lines(answer_blocks(self, for_page=False))

    def further_warnings(self) -> Sequence[str]:
        return [warning for warning in self.warnings if warning not in weaknesses(self)]

    def save_report(self, folder: Path, figures: bool) -> None:
        write_report(self, folder, self.methods, figures)

    def check(self, options: AdaptOptions) -> None:
        if options.exit_code:
            check_good_enough(self.acceptance, self.model)


def _adapt(options: AdaptOptions) -> SiteAdaptation:
    """Pools models, corrects their classes or sets a threshold for one site, and scores the gain.

        adapted = rankshift.adapt("predictions", answers="answers.csv", out="adapted")
        adapted.gain, adapted.decisions
        rankshift.apply("adapted", "later-predictions")

    The result has a data frame for each table that the command writes. Raises InputError with
    every fault found in any table, and if the answers are too few.
    """
    site = read_answered_site(options := as_predicted(options))
    home = None if options.home is None else read_home(options, site)
    if site.review is not None and not len(site.labelled.rows):
        found = adapt_by_review(site, options)
    elif options.has_answers:
        found = adapt_by_answers(site, options, home)
    else:
        assert home is not None
        found = adapt_by_prevalence(site, options, home)
    found = replace(found, next_steps=steps_table(next_steps(found, options)))
    reading = {"Columns": {**site.layouts, **(home.layouts if home else {})}}
    settings = {site.pool.kind: ", ".join(site.pool.classes), "seed": str(options.seed)}
    return SiteAdaptation(**vars(found), reading=reading, methods={**reading, "Settings": settings})


TOOL = Tool(AdaptOptions, SiteAdaptation, _adapt)
adapt = TOOL.function()
