"""`monitor`: whether the predictions of a model in use have changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rankshift.errors import NotGoodEnough, StandingAlarm
from rankshift.report.next_steps import first_steps, steps_table
from rankshift.report.terminal import to_lines
from rankshift.report.words import Nouns, listing, metric_name
from rankshift.stats.monitoring.alarm import Promise
from rankshift.tools.monitor.analysis import watch_models
from rankshift.tools.monitor.answers import score_periods
from rankshift.tools.monitor.caveats import MonitorSentences, Synthetic
from rankshift.tools.monitor.conclusions import conclusions
from rankshift.tools.monitor.options import MonitorOptions
from rankshift.tools.monitor.reading import read_history, with_known_findings
from rankshift.tools.monitor.reference import stored_reference
from rankshift.tools.monitor.results import COLUMNS, Monitoring
from rankshift.tools.monitor.sections import write_report
from rankshift.tools.monitor.steps import changed_items, next_steps
from rankshift.tools.skeleton import Outcome, Tool


@dataclass(frozen=True, kw_only=True)
class Monitored(Monitoring, Outcome):
    def answer(self) -> Sequence[str]:
        return to_lines([*conclusions(self), *first_steps(self.next_steps, for_page=False)])

    def further_warnings(self) -> Sequence[str]:
        answer = self.answer()
        return [warning for warning in self.warnings if warning not in answer]

    def save_report(self, folder: Path, figures: bool) -> None:
        write_report(self, folder, self.reading["Columns"], figures)

    def check(self, options: MonitorOptions) -> None:
        if not options.exit_code:
            return
        if len(standing := self.standing):
            raise StandingAlarm(
                f"an alarm has stood since {standing['raised'].min()}\n"
                "  report.html says what changed, and what to do."
            )
        latest = self.latest_acceptance
        if len(missed := latest[latest["status"] == "missed"]):
            names = (f"{metric_name(r.metric)} {r.required:g}" for r in missed.itertuples())
            raise NotGoodEnough(
                f"the labels of {missed['target'].iloc[0]} miss a requirement\n"
                f"  It is {listing(dict.fromkeys(names))}."
            )


def _monitor(options: MonitorOptions) -> Monitored:
    """Tells whether the predictions of a model in use have changed, since when, and where.

        found = rankshift.monitor(
            "predictions", reference="final", items="exams.csv", date="date", group="patient"
        )
        found.periods, found.standing, found.changes

    Any table may be a data frame or a path. The result has a data frame for each file that the
    command writes. Raises InputError for faulty input.
    """
    stored = stored_reference(options.reference)
    options = with_known_findings(options, stored)
    history = read_history(options, stored)
    facts = [*[Synthetic()] * history.synthetic, *history.caveats]
    promise = Promise(options.false_alarms, options.horizon, options.min_groups)
    tables = watch_models(history, promise, facts)
    if options.answers:
        tables |= score_periods(history, options, facts)
    sentences = MonitorSentences(Nouns(history.group_name, "item"), {}, {})
    found = Monitored(
        every=options.every,
        horizon=options.horizon,
        false_alarms=options.false_alarms,
        min_groups=options.min_groups,
        group_name=history.group_name,
        watched=tuple(options.subgroups),
        synthetic=history.synthetic,
        caveats=sentences.table(facts)[COLUMNS["caveats"]],
        reading={"Columns": history.layouts},
        **tables,
    )
    found = replace(found, changed_items=changed_items(found, history))
    return replace(found, next_steps=steps_table(next_steps(found, history, options)))


TOOL = Tool(MonitorOptions, Monitored, _monitor)
monitor = TOOL.function()
