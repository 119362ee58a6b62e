"""What to do after `monitor`, each step with its command."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from rankshift.config.analysis import ChoiceOptions
from rankshift.report.next_steps import NextStep
from rankshift.report.words import count, plural
from rankshift.stats.monitoring.alarm import TOO_FEW
from rankshift.tools.adapt.command import adapt_command
from rankshift.tools.choose.answers import TO_LABEL
from rankshift.tools.choose.steps import FIRST_ROUND
from rankshift.tools.command_line import beside, command_line
from rankshift.tools.monitor.answers import as_predictions, question
from rankshift.tools.monitor.options import MonitorOptions
from rankshift.tools.monitor.reading import History
from rankshift.tools.monitor.results import COLUMNS, Monitoring

OUT = Path("monitoring")  # for a call from Python that names none
LONGER = {"week": "month", "month": "quarter"}


def changed_items(found: Monitoring, history: History) -> pd.DataFrame:
    """Later periods add none, so that a request for their labels stays valid."""
    if found.standing.empty:
        return pd.DataFrame(columns=COLUMNS["changed_items"])
    alarm = found.standing.sort_values("raised").iloc[0]
    first, last = (history.periods.index(alarm[name]) + 1 for name in ("began", "raised"))
    tables = []
    for model in history.models:
        table = as_predictions(model)
        items = model.items.loc[table.iloc[:, 0]].reset_index(drop=True)
        table.insert(0, "model", model.name, allow_duplicates=True)
        table.insert(2, "group", items["group"], allow_duplicates=True)
        tables.append(table[items["number"].between(first, last)])
    return pd.concat([table for table in tables if len(table)], ignore_index=True)


def next_steps(found: Monitoring, history: History, options: MonitorOptions) -> Iterator[NextStep]:
    out = options.out or OUT

    def again(**changed: object) -> str:
        return command_line("monitor", options, out=out, exit_code=False, **changed)

    if "no_groups" in set(found.caveats["kind"]):
        text = "Name each item's patient or video in the table of items"
        how = ", and run again:" if options.group else ", and append --group COLUMN to:"
        yield NextStep("patients", "", "", text + how, again())
    if len(found.standing):
        yield from _after_an_alarm(found, history, options)
    elif not options.answers:
        text = "Label a random sample now and then, to see scores. Append --answers FILE to:"
        yield NextStep("label", "", "", text, again())
    is_thin = found.periods["status"][found.periods["items"] > 0] == TOO_FEW
    if is_thin.mean() > 0.5 and (every := LONGER.get(options.every)):
        groups = plural(found.group_name)
        text = f"Most {plural(options.every)} have too few {groups}. Judge each {every}:"
        yield NextStep("period", "", "", text, again(every=every))


def _after_an_alarm(
    found: Monitoring, history: History, options: MonitorOptions
) -> Iterator[NextStep]:
    alarm, out = found.standing.sort_values("raised").iloc[0], options.out or OUT
    table, labels = out / "changed_items.csv", beside(out, f"labels-{alarm['began']}")
    scoring = options.part(ChoiceOptions, **question(history, options))
    has_groups = (found.changed_items["group"] != "").any(axis=None)
    shared = {"predictions": table, "items": table, "group": "group" if has_groups else None}
    ask = min(FIRST_ROUND, found.changed_items.iloc[:, 1].nunique())
    commands = (
        command_line("choose", scoring, **shared, images=options.images, ask=ask, out=labels),
        adapt_command(
            scoring,
            options.metric,
            **shared,
            request=labels,
            answers=[labels / TO_LABEL],
            out=beside(labels, "adapted"),
        ),
    )
    texts = {
        "label": f"Label {count(ask, 'item')} from the change on, to score the model.",
        "adapt": "If that score is too low, adapt the model by the same labels.",
    }
    for (kind, text), command in zip(texts.items(), commands, strict=True):
        yield NextStep(kind, alarm["began"], alarm["model"], text, command if options.out else "")
