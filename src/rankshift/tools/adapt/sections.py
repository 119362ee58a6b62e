"""An adaptation in words: the answer, and the page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from rankshift.analysis.acceptance import overall
from rankshift.analysis.adapting.adapter import FindingsAdapter
from rankshift.analysis.decision_rule import DecisionRule, FindingsRule
from rankshift.report import good_enough
from rankshift.report.blocks import (
    Block,
    Bullets,
    Facts,
    Figure,
    Finding,
    Folded,
    Heading,
    ReportTable,
    Section,
    SortableCell,
)
from rankshift.report.figures.rows import intervals
from rankshift.report.next_steps import first_steps
from rankshift.report.page import write_page
from rankshift.report.words import capital, count, estimates, listing, marked, metric_name
from rankshift.tools.adapt.method import by_finding
from rankshift.tools.adapt.results import ADAPTED, Adaptation
from rankshift.tools.choose.reviews import reviewed_table

# The kinds of caveat that weaken the answer. The others only inform.
WEAKNESSES = (
    "not_random",
    "few_answers",
    "changed",
    "unanswered",
    "unseen_classes",
    "thin_findings",
    "no_groups",
)
MIN_EXAMPLES = 3  # among the answers, to say that a class is mostly missed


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


def answer_blocks(found: Adaptation, for_page: bool) -> Iterator[Block]:
    if len(found.acceptance):
        yield _acceptance(found)
    if not found.labels and len(found.reviewed):
        yield from _by_review(found)
    elif not found.labels:
        yield from _without_labels(found)
    elif len(found.threshold) and found.adapter.of_findings:
        yield from _promises(found)
    elif len(found.threshold):
        yield from _promise(found)
    else:
        yield from _gain(found)
    if found.labels:
        yield from filter(None, [_missed(found), _loss_at_home(found)])
    if len(found.acceptance):
        yield good_enough.model_table(found.acceptance, found.model)
    if weak := weaknesses(found):
        yield Bullets(weak, warning=True, title="What weakens this")
    yield from first_steps(found.next_steps, for_page)
    if notes := [text for text in found.warnings if text not in weak]:
        yield Folded(f"{count(len(notes), 'note')} on the input", [Bullets(notes)])


def weaknesses(found: Adaptation) -> list[str]:
    return list(found.caveats.loc[found.caveats["kind"].isin(WEAKNESSES), "text"])


def _acceptance(found: Adaptation) -> Finding:
    clause = good_enough.CLAUSES[overall(found.acceptance["status"])].format("this site")
    name = found.model if found.model == found.plain else capital(found.model)
    return Finding(f"{name} {clause}", f", for {good_enough.requirements(found.acceptance)}.")


def interval_of(row: Any, prefix: str = "", form: str = ".3f") -> str:
    return f"95% CI {row[prefix + 'low']:z{form}} to {row[prefix + 'high']:z{form}}"


def _basis(found: Adaptation) -> str:
    unit = found.group_name if found.groups else "frame"
    origin = f" from {count(found.groups, unit)}" if found.groups else ""
    return (
        f"The scores are estimated from {count(found.labels, 'label')}{origin}. Each {unit} was "
        "decided by a fit and a choice of method that never saw its labels."
    )


def _method(found: Adaptation) -> str:
    adapter = found.adapter.adapter
    if adapter.method == "plain":
        return f"It uses the scores of {found.plain} as they are."
    if isinstance(adapter, FindingsAdapter):
        return by_finding(adapter)
    if adapter.method == "one":
        return f"It corrects the classes of {adapter.models[0]}."
    total = len(found.adapter.models)
    some = (
        f"{len(adapter.models)} of the {total}" if len(adapter.models) < total else f"all {total}"
    )
    names = listing(adapter.models) if len(adapter.models) <= 3 else f"led by {adapter.models[0]}"
    return f"It pools {some} models ({names}), and corrects the classes."


def _gain(found: Adaptation) -> Iterator[Block]:
    row = found.gain.iloc[0]
    metric = metric_name(row["metric"])
    if found.model == found.plain:
        yield Finding(
            f"Adapting doesn't help here, so keep {found.plain} as it is",
            f". Its {metric} is {row['after']:.3f} ({interval_of(row)}), and the adapted model did "
            "not score reliably higher.",
        )
        yield _basis(found)
        return
    change = f"{metric} from {row['before']:.3f} to {row['after']:.3f}"
    gain = f"{row['gain']:.3f} ({interval_of(row, 'gain_')})"
    if row["gain_low"] > 0 and not row["unreliable"]:
        yield Finding(f"Adapting raises {change}", f" ({interval_of(row)}). The gain is {gain}.")
    elif row["gain"] <= 0:
        yield Finding(
            f"Adapting is not shown to raise {metric}",
            f". The estimate goes from {row['before']:.3f} to {row['after']:.3f} "
            f"({interval_of(row)}), a change of {gain}. The adapter is kept only because its "
            "probabilities predict the labels "
            "clearly better, which is measured with less noise.",
        )
    else:
        rest = f" ({interval_of(row)}), but the gain of {gain} is unproven."
        yield Finding(f"Adapting seems to raise {change}", rest)
    which = "the best plain model by these labels, " * (len(found.adapter.models) > 1)
    yield f"{_method(found)} The gain is over {which}{found.plain}. {_basis(found)}"


def _promise(found: Adaptation) -> Iterator[Block]:
    point, rows = found.threshold.iloc[0], found.gain.set_index("metric")
    sensitivity, specificity = rows.loc["sensitivity"], rows.loc["specificity"]
    yield Finding(
        f"A threshold of {point['threshold']:.6g} finds at least {100 * point['sensitivity']:g}% "
        "of the positives here",
        f", with {100 * point['confidence']:g}% confidence. It rests on "
        f"{count(point['positives'], 'labelled positive')}.",
    )
    yield (
        f"It flags {point['flagged']:.0%} of the frames, with a specificity of "
        f"{specificity['after']:.3f} ({interval_of(specificity)}). At a threshold of "
        f"{point['before']:g}, {found.plain} has a sensitivity of {sensitivity['before']:.3f} "
        f"and a specificity of {specificity['before']:.3f}."
    )
    yield f"{_method(found)} {_basis(found)}"


def _promises(found: Adaptation) -> Iterator[Block]:
    points, point = found.threshold.set_index("finding"), found.threshold.iloc[0]
    yield Finding(
        f"Each finding's threshold finds at least {100 * point['sensitivity']:g}% of its positives "
        "here",
        f", with {100 * point['confidence']:g}% confidence for each, though not for all at once.",
    )
    specificity, before = _by_class(found, "specificity", "after"), point["before"]
    columns = {
        "Finding": list(points.index),
        "Threshold": [SortableCell(f"{t:.6g}", t) for t in points["threshold"]],
        "Labelled positives": list(points["positives"]),
        "Flagged": [SortableCell(f"{share:.0%}", share) for share in points["flagged"]],
        "Specificity (95% CI)": estimates(specificity, "value", form=".2f"),
        "Sensitivity before": list(_by_class(found, "sensitivity", "before")["value"]),
        "Specificity before": list(_by_class(found, "specificity", "before")["value"]),
    }
    caption = f"Among the labelled frames. Before is {found.plain}, at a threshold of {before:g}."
    yield ReportTable(pd.DataFrame(columns), caption, "thresholds", digits=2)
    yield f"{_method(found)} {_basis(found)}"


def _by_review(found: Adaptation) -> Iterator[Block]:
    sums = found.reviewed.groupby("model", sort=False).sum(numeric_only=True)
    before, after = sums.loc[found.plain], sums.loc[ADAPTED]
    name = found.plain if len(found.adapter.models) > 1 else "the model"  # not its file's name
    if found.model == found.plain:
        yield Finding(f"The review gives no ground to change {name}", ", so it stays as it is.")
        yield reviewed_table(found.reviewed[found.reviewed["model"] == found.plain])
        return
    fewer = before - after
    yield Finding(
        f"Adapted, {name} withdraws {fewer['rejected_called']:,} of its "
        f"{count(before['rejected_called'], 'rejected event')}",
        f", and {fewer['confirmed_called']:,} of the {before['confirmed_called']:,} confirmed. "
        "Each event was decided by thresholds that never saw its video.",
    )
    yield (
        "A higher threshold also drops the weaker frames of confirmed events, so it finds "
        "fewer of a finding's frames than before. How many, and whether that is a gain, only a "
        "random sample can show."
    )
    yield reviewed_table(found.reviewed)


def _reviewed(found: Adaptation) -> Iterator[Block]:
    if found.labels and len(found.reviewed):
        yield reviewed_table(found.reviewed, "The review had no part in adapting.")


def _without_labels(found: Adaptation) -> Iterator[Block]:
    point, rows = found.threshold.iloc[0], found.prevalence
    given, least, most = rows[rows["given"]].iloc[0], rows.iloc[0], rows.iloc[-1]
    yield Finding(
        f"Move the threshold of {found.plain} from {point['before']:.6g} to "
        f"{point['threshold']:.6g}",
        f". It then flags {point['flagged']:.1%} of the frames here, where home's threshold flags "
        f"{point['flagged_before']:.1%}. No label has checked it.",
    )
    if len(found.adapter.models) > 1:
        yield f"Of the models, {found.plain} has the best specificity at home, at this sensitivity."
    yield (
        f"If {100 * given['prevalence']:g}% of the frames are positive, and the model tells the "
        f"classes apart as well as at home, its sensitivity is {given['sensitivity']:.2f} and its "
        f"specificity {given['specificity']:.2f}. If the true share is "
        f"{_percent(most['prevalence'])}, the sensitivity is {most['sensitivity']:.2f}. If it is "
        f"{_percent(least['prevalence'])}, the specificity is {least['specificity']:.2f}."
    )


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _by_class(found: Adaptation, metric: str, when: str) -> pd.DataFrame:
    rows = found.classes
    return rows[(rows["metric"] == metric) & (rows["when"] == when)].set_index("label")


def _missed(found: Adaptation) -> str:
    rows = _by_class(found, "sensitivity", "after")
    rows = rows[(rows["value"] < 0.5) & (rows["answers"] >= MIN_EXAMPLES)].sort_values("value")
    if rows.empty or len(found.threshold):
        return ""
    shares = (f"{r.Index} ({r.value:.0%} of {r.answers} found)" for r in rows.itertuples())
    return f"Among the labelled frames, it still mostly misses {listing(shares, 4)}."


def _loss_at_home(found: Adaptation) -> str:
    if found.model == found.plain:
        return ""
    if found.home.empty:
        return "Use it at this site only: nothing here shows what it does elsewhere."
    changes = (
        f"{metric_name(row.metric)} goes from {row.before:.3f} to {row.after:.3f}"
        for row in found.home.head(2 if len(found.threshold) else 1).itertuples()
    )
    return f"At home, against {found.plain}, its {listing(changes)}."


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
                _percent(row.prevalence) + " (given)" * row.given, row.prevalence, row.given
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
    first = _by_class(found, "called", "after")
    columns: dict[str, Any] = {"Finding": list(first.index), "Labels": list(first["answers"])}
    times = ("after",) if found.model == found.plain else ("before", "after")
    for metric in ("sensitivity", "precision", "called"):
        for when in times:
            heading = capital(f"{metric} {when}" if len(times) > 1 else metric)
            columns[heading] = estimates(_by_class(found, metric, when), "value", form=".0%")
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
        yield _method(found)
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
