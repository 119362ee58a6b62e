"""An adaptation's answer, for the terminal and the top of the page."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from rankshift.analysis.acceptance import overall
from rankshift.analysis.adapting.adapter import FindingsAdapter
from rankshift.report import good_enough
from rankshift.report.blocks import (
    Block,
    Bullets,
    Finding,
    Folded,
    ReportTable,
    SortableCell,
)
from rankshift.report.next_steps import first_steps
from rankshift.report.words import capital, count, estimates, listing, metric_name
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


def method_of(found: Adaptation) -> str:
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
    yield f"{method_of(found)} The gain is over {which}{found.plain}. {_basis(found)}"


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
    yield f"{method_of(found)} {_basis(found)}"


def _promises(found: Adaptation) -> Iterator[Block]:
    points, point = found.threshold.set_index("finding"), found.threshold.iloc[0]
    yield Finding(
        f"Each finding's threshold finds at least {100 * point['sensitivity']:g}% of its positives "
        "here",
        f", with {100 * point['confidence']:g}% confidence for each, though not for all at once.",
    )
    specificity, before = scores_by_class(found, "specificity", "after"), point["before"]
    columns = {
        "Finding": list(points.index),
        "Threshold": [SortableCell(f"{t:.6g}", t) for t in points["threshold"]],
        "Labelled positives": list(points["positives"]),
        "Flagged": [SortableCell(f"{share:.0%}", share) for share in points["flagged"]],
        "Specificity (95% CI)": estimates(specificity, "value", form=".2f"),
        "Sensitivity before": list(scores_by_class(found, "sensitivity", "before")["value"]),
        "Specificity before": list(scores_by_class(found, "specificity", "before")["value"]),
    }
    caption = f"Among the labelled frames. Before is {found.plain}, at a threshold of {before:g}."
    yield ReportTable(pd.DataFrame(columns), caption, "thresholds", digits=2)
    yield f"{method_of(found)} {_basis(found)}"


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
        f"{as_percent(most['prevalence'])}, the sensitivity is {most['sensitivity']:.2f}. If it is "
        f"{as_percent(least['prevalence'])}, the specificity is {least['specificity']:.2f}."
    )


def as_percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def scores_by_class(found: Adaptation, metric: str, when: str) -> pd.DataFrame:
    rows = found.classes
    return rows[(rows["metric"] == metric) & (rows["when"] == when)].set_index("label")


def _missed(found: Adaptation) -> str:
    rows = scores_by_class(found, "sensitivity", "after")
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
