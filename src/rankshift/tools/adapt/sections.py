"""An adaptation's page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from rankshift.analysis.adapting.adapter import FindingsAdapter
from rankshift.analysis.decision_rule import DecisionRule, FindingsRule
from rankshift.report.blocks import (
    Block,
    Facts,
    Figure,
    Heading,
    ReportTable,
    Section,
    SortableCell,
)
from rankshift.report.figures.rows import intervals
from rankshift.report.page import write_page
from rankshift.report.words import capital, count, estimates, listing, marked, metric_name
from rankshift.tools.adapt.answer import answer_blocks, as_percent, method_of, scores_by_class
from rankshift.tools.adapt.results import Adaptation
from rankshift.tools.choose.reviews import reviewed_table


def write_report(
    found: Adaptation, out: Path, methods: Mapping[str, Mapping[str, str]], figures: bool
) -> Path:
    details = [b for title, facts in methods.items() for b in (Heading(title), Facts(facts))]
    sections = [
        Section("The answer", list(answer_blocks(found, for_page=True)), lead=True),
        Section("Before and after", list(_before_and_after(found, figures))),
        Section("How much rests on the prevalence", list(_prevalence(found))),
        Section("By finding", [*_findings(found), *_classes(found)]),
        Section("What each model adds", list(_models(found))),
        Section("Reviewed events", list(_reviewed(found))),
        Section("At home", list(_home(found))),
        Section("More labels", list(_more_labels(found))),
        Section("The adapter", list(_adapter(found)), folded=True),
        Section("Methods", details, folded=True),
    ]
    sizes = [count(len(found.adapter.models), "model"), count(found.items, "frame")]
    sizes.append(count(found.labels, "label") if found.labels else "no labels")
    title = "What does adapting to this site gain?"
    return write_page(out, title, sections, ", ".join(sizes), figures=figures)


def _reviewed(found: Adaptation) -> Iterator[Block]:
    if found.labels and len(found.reviewed):
        yield reviewed_table(found.reviewed, "The review had no part in adapting.")


def gain_table(rows: pd.DataFrame, caption: str, name: str) -> ReportTable:
    cells = {
        "Before (95% CI)": estimates(rows, "before", "before_", "z.2f"),
        "After (95% CI)": estimates(rows.drop(columns="unreliable"), "after", form="z.2f"),
        "Gain (95% CI)": estimates(rows, "gain", "gain_", "+z.2f"),
    }
    columns: dict[str, Any] = {"Metric": [capital(metric_name(name)) for name in rows["metric"]]}
    columns |= {title: marked(its, rows["unreliable"].tolist()) for title, its in cells.items()}
    return ReportTable(pd.DataFrame(columns), caption, name)


def _before_and_after(found: Adaptation, figures: bool) -> Iterator[Block]:
    if not found.labels:
        return
    rows = found.gain
    if figures and found.model != found.plain:
        panels = {
            capital(metric_name(row.metric)): pd.DataFrame(
                [
                    (row.before, row.before_low, row.before_high, 1),
                    (row.after, row.low, row.high, 0),
                ],
                ["Before", "After"],
                ["value", "low", "high", "kind"],
            )
            for row in rows.head(3).itertuples()
        }
        draw = partial(intervals, ["Before", "After"], panels, "Score")
        title = f"Before and after adapting, from {count(found.labels, 'label')}"
        note = (
            "Lines are 95% CIs. They may overlap where the gain is sure, as both share the labels."
        )
        yield Figure.drawn("gain", lambda: draw().titled(title), note)
    caption = "Before is the best plain model, chosen out of patient as well."
    if len(found.threshold):
        point = found.threshold.iloc[0]
        caption += f" It decides at {point['before']:g}, and after as it promises."
    others = f"other {found.group_name}s" if found.groups else "other frames"
    caption += f" The CIs allow for which frames were labelled, and for {others} like these."
    yield gain_table(rows, caption, "gain")


def _prevalence(found: Adaptation) -> Iterator[Block]:
    if (rows := found.prevalence).empty:
        return
    columns = {
        "True share of positives": [
            SortableCell(
                as_percent(row.prevalence) + " (given)" * row.given, row.prevalence, row.given
            )
            for row in rows.itertuples()
        ],
        "Sensitivity": rows["sensitivity"],
        "Specificity": rows["specificity"],
        "The right threshold": [SortableCell(f"{t:.6g}", t) for t in rows["threshold"]],
    }
    caption = (
        "What the new threshold would reach if the share of positives were another, by home's ROC "
        "curve. None of this is measured here. A site where the model is worse gets less of both."
    )
    yield ReportTable(pd.DataFrame(columns), caption, "prevalence", digits=2)


def _findings(found: Adaptation) -> Iterator[Block]:
    if found.findings.empty or found.model == found.plain:
        return
    metric = found.findings["metric"].iloc[0]
    rows = found.findings[found.findings["metric"] == metric]
    caption = f"Each finding's {metric_name(metric)}. The CIs are for one finding at a time."
    table = gain_table(rows, caption, "gain-by-finding")
    columns = {"Finding": list(rows["finding"]), "Labels": list(rows["positives"])}
    yield replace(table, frame=pd.DataFrame(columns).join(table.frame.drop(columns="Metric")))


def _classes(found: Adaptation) -> Iterator[Block]:
    if found.classes.empty or found.adapter.classes.positive:  # whose two sides are shown above
        return
    first = scores_by_class(found, "called", "after")
    columns: dict[str, Any] = {"Finding": list(first.index), "Labels": list(first["answers"])}
    times = ("after",) if found.model == found.plain else ("before", "after")
    for metric in ("sensitivity", "precision", "called"):
        for when in times:
            heading = capital(f"{metric} {when}" if len(times) > 1 else metric)
            columns[heading] = estimates(scores_by_class(found, metric, when), "value", form=".0%")
    caption = (
        "Sensitivity and precision are among the labelled frames, with 95% CIs. A figure without "
        "one rests on a single frame or patient, and says little. Called is a share of all frames."
    )
    yield ReportTable(pd.DataFrame(columns), caption, "findings")


def _models(found: Adaptation) -> Iterator[Block]:
    if (rows := found.models).empty:
        return
    columns = {
        "Models at most": list(rows["max_models"]),
        f"{capital(metric_name(rows['metric'].iloc[0]))} (95% CI)": estimates(rows, "value"),
        "Log loss": rows["log_loss"],
        "Which": [listing(names.split("; ")) for names in rows["models"]],
    }
    caption = (
        "The pool under each limit, which --max-models sets. Differences within the CIs may be "
        "noise. The log loss is steadier: a further model is worth running while it still falls."
    )
    yield ReportTable(pd.DataFrame(columns), caption, "models")


def _home(found: Adaptation) -> Iterator[Block]:
    if len(found.home) and found.model != found.plain:
        caption = f"On home's labels, with the same decisions as here. Before is {found.plain}."
        yield gain_table(found.home, caption, "home")


def _more_labels(found: Adaptation) -> Iterator[Block]:
    if (rows := found.more_labels).empty:
        return
    columns = {
        "Labels in all": list(rows["labels"]),
        f"Further {metric_name(rows['metric'].iloc[0])}": rows["gain"],
        "Margin of its 95% CI": rows["margin"],
    }
    caption = (
        "A rough forecast, from random labels that are simulated as if the adapted probabilities "
        "were right."
    )
    yield ReportTable(pd.DataFrame(columns), caption, "more-labels", digits=2)


def _adapter(found: Adaptation) -> Iterator[Block]:
    adapter, rule = found.adapter.adapter, found.adapter.rule
    if found.adapter.classes.positive:
        yield f"These classes are positive: {listing(found.adapter.classes.positive, 99)}."
    if isinstance(adapter, FindingsAdapter):
        yield _parts(adapter, rule.thresholds if isinstance(rule, FindingsRule) else None)
        return
    if isinstance(rule, DecisionRule):
        yield f"A frame is positive if its probability is at least {rule.threshold!r}."
    if adapter.method == "plain":
        yield method_of(found)
        return
    weights = pd.DataFrame({"Model": adapter.models, "Weight": adapter.weights})
    caption = "Each model's log probabilities are multiplied by its weight, and summed."
    yield ReportTable(weights, caption)
    classes = pd.DataFrame({"Class": adapter.classes, "Bias": adapter.biases})
    caption = "A softmax of that sum plus the biases gives the probabilities."
    if rule is None:
        classes["Factor"] = adapter.factors
        caption += " The decision is the class with the largest probability × factor."
    yield ReportTable(classes, caption, digits=2)


def _parts(adapter: FindingsAdapter, promised: Sequence[float] | None) -> ReportTable:
    weights = [
        ", ".join(f"{m} ({w:.2f})" for m, w in zip(part.models, part.weights, strict=True))
        if part.method != "plain"
        else f"{part.models[0]}, as it is"
        for part in adapter.parts
    ]
    columns = {
        "Finding": adapter.classes,
        "Models (weights)": weights,
        "Bias": [part.biases[1] - part.biases[0] if part.biases else 0 for part in adapter.parts],
        "Threshold": [SortableCell(f"{t:.6g}", t) for t in promised or adapter.thresholds],
    }
    caption = (
        "A finding's log odds are the weighted sum of the models', plus the bias. It is called "
        "where its probability is at least the threshold."
    )
    return ReportTable(pd.DataFrame(columns), caption, "adapter", digits=2)
