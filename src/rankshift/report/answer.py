"""The answer, for the report's first screen and for the terminal: what to take, and how sure."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from rankshift.analysis.facts import Reason
from rankshift.analysis.results import TIE, Results
from rankshift.report import tables
from rankshift.report.blocks import Block, Bullets, Finding, ReportTable, SortableCell
from rankshift.report.context import Context
from rankshift.report.label_spaces import explain_space
from rankshift.report.view import ReportView, is_at_chance, leading_view
from rankshift.report.words import count, estimates, gap, listing, metric_name, ordinal, rounded
from rankshift.report.yes_no import clinical_findings

# The kinds of caveat that weaken the answer, the most serious first. The others only inform.
WEAKNESSES = {
    "synthetic": "The data are synthetic, and say nothing about real images.",
    "class_order": "At {sites}, a model's classes seem to be in the wrong order.",
    "remnant": "At {sites}, most {items} leak and are left out, so the scores are not the site's.",
    "leak": "At {sites}, {items} leak from the training data.",
    "perfect": "At {sites}, a model makes no error, so it may have trained on these {items}.",
    "guessing": "At {sites}, no model is shown to beat guessing.",
    "falls_short": "At {sites}, some thresholds miss what they were set for.",
    "few_positives": "A threshold rests on few {groups}.",
    "threshold": "The thresholds were set at {sites}, so the results there are optimistic.",
    "unreliable": "At {sites}, some confidence intervals are unreliable.",
    "left_out": "Some models are not ranked.",
    "unequal_cells": "At {sites}, the models are averaged over different folds.",
    "no_groups": "At {sites}, patients or videos are not named, so the CIs may be too narrow.",
    "few_groups": "There are few {groups} at {sites}.",
    "thin_classes": "At {sites}, some classes rest on very few {groups}.",
    "classes_differ": "The sites, or the models, differ in their classes.",
    "class_mix": "The sites differ in how common each class is.",
    "cap": "At {sites}, a cap changed how common each class is.",
    "unequal_seeds": "The models have unequal numbers of seeds.",
    "one_seed": "With one seed, the CIs leave out variation between training runs.",
}
OF_THE_LEADING_VIEW = ("guessing", "unreliable")
PARTIAL = "These results are partial: some training runs failed, so the best model may be missing."
MAX_SITES = 4  # that a sentence names
STATUS_WORDS = {"holds": "holds", "unknown": "is unproven", "fails": "fails"}
REASONS = {
    "worst_regret": "at its worst site, it is the least far behind the best model",
    "mean_score": "it has the best mean score over the sites",
    "mean_rank": "it has the best mean rank over the sites",
}
AT_CHANCE = "not shown to beat guessing"


def answer_blocks(view: ReportView, context: Context) -> Iterator[Block]:
    """For one label space and metric."""
    if not view.scores:
        yield f"No model has a score for {view.measure}, so the data can't tell which to choose."
        return
    take, certainty = headline(view)
    yield Finding(take, certainty)
    yield from filter(None, [site_table(view)])
    yield from explain_space(view)
    yield from background(view)
    if view.leading:
        yield from clinical_findings(view)
        yield from context.unlabelled_answers
    if weak := [*weaknesses(view, context), *context.caveats]:
        yield Bullets(weak, warning=True, title="What weakens this")


def answer(results: Results, context: Context | None = None) -> list[str]:
    """The report's opening as lines of plain text. `results.warnings` details each caveat."""
    lines = []
    for block in answer_blocks(leading_view(results), context or Context()):
        match block:
            case Finding():
                lines.append(block.bold + block.rest)
            case ReportTable():
                lines += ["", *tables.to_lines(block), ""]
            case Bullets():
                lines += ["", f"{block.title}:", *(f"- {item}" for item in block.items)]
            case _:
                lines.append(str(block))
    return lines


def weaknesses(view: ReportView, context: Context) -> Iterator[str]:
    if context.partial:
        yield PARTIAL
    caveats = view.results.caveats
    for kind, text in WEAKNESSES.items():
        sites = caveats["target"][caveats["kind"] == kind]
        is_given = len(sites) or (kind == "synthetic" and view.results.synthetic)
        if is_given and (view.leading or kind not in OF_THE_LEADING_VIEW):
            named = listing(filter(None, sites.unique()), 4) or "some site"
            yield view.nouns.fill(text, sites=named)


def headline(view: ReportView) -> tuple[str, str]:
    """What to take, and then how sure that is."""
    rows = _rows(view, "recommended")
    if len(view.models) == 1:
        return f"{view.models[0]} is the only model", ", so there is no choice to judge."
    if rows.empty:
        return "No model is recommended", f". {_why_none(view)}"
    model, margin = rows["model"].iloc[0], rows["margin"].iloc[0]
    if (rows["reason"] == Reason.GUESSING).all():
        return "Take none of these models yet", (
            f". None is shown to beat guessing. By {view.measure}, {model} does best{_tie(rows)}."
        )
    if (rows["status"] == "holds").all():
        sites = f"each of the {len(rows)} sites" if len(rows) > 2 else listing(rows["target"])
        return f"Take {model}", (
            f"{_tie(rows)}. At {sites} it is at most {margin:g} behind the best model in "
            f"{view.measure} (95% confidence)."
        )
    caution = " if you must choose now" if (rows["status"] == "fails").any() else " for now"
    return (
        f"Take {model}{caution}",
        f"{_tie(rows)}. By {view.measure}, that choice {_statuses(rows)}.",
    )


def site_table(view: ReportView) -> ReportTable | None:
    """The recommended model, or failing that the winner at home, at each site."""
    rows = _rows(view, "recommended")
    if (rows := rows if len(rows) else _rows(view, "home")).empty:
        return None
    model = rows["model"].iloc[0]
    scores = view.rows("scores", model=model).set_index("target").reindex(rows["target"])
    bound = rows["behind_high"].mask(rows["unreliable"].astype(bool))
    columns = {
        "Site": [f"{target} ({_role(view, target)})" for target in rows["target"]],
        "Size": [view.size(target) for target in rows["target"]],
        f"{view.axis_title} (95% CI)": estimates(scores, "value"),
        "Behind the best": rows["behind"],
        "At most": bound,
        "Verdict": [SortableCell(_verdict(view, row), float("nan")) for row in rows.itertuples()],
    }
    caption = (
        f"{model} at each site{view.within}. “At most” is how far it may be behind that site's "
        f"best model, with 95% confidence. It holds if that is {view.results.options.margin:g} or "
        "less."
    )
    if len(view.models) == 1:
        columns, caption = dict(list(columns.items())[:3]), f"{model} at each site{view.within}."
    return view.table("verdict", columns, caption)


def background(view: ReportView) -> Iterator[str]:
    """Why this model, and how the winner at home does, if that is another."""
    home, recommended = _rows(view, "home"), _rows(view, "recommended")
    if len(view.models) == 1:
        return
    if home.empty:
        yield from _winners(view)
        return
    choosing = [target for target in view.scores if target not in view.final]
    winner, model = home["model"].iloc[0], next(iter(recommended["model"]), None)
    if model and len(choosing) > 1:
        also = f" It also wins at {choosing[0]}." if model == winner else ""
        yield f"Why {model}: {REASONS[view.results.options.rule]}.{also}"
    elif model:
        yield f"Why {model}: it has the best score at {choosing[0]}."
    if winner != model:
        opening = f"The winner at {choosing[0]} is {winner}{_tie(home)}."
        yield " ".join([opening, f"That choice {_statuses(home)}.", *_worst_site(view, home)])
    if model and (barred := _barred(view)):
        yield barred
    if len(view.scores) == 1:
        yield f"No other site is scored{view.within}, so the data say nothing of other hospitals."


def _rows(view: ReportView, choice: str) -> pd.DataFrame:
    """One choice's rows, in the order of the report's targets."""
    rows = view.rows("verdict_by_metric", choice=choice)
    order = {target: index for index, target in enumerate(view.scores)}
    return rows.sort_values("target", key=lambda targets: targets.map(order), kind="stable")


def _role(view: ReportView, target: str) -> str:
    if target == view.results.selected_on:
        return "home"
    is_external = view.results.targets.set_index("target").at[target, "external"]
    words = ["final"] * (target in view.final) + ["external"] * bool(is_external)
    return " ".join([*words, "test set"])


def _barred(view: ReportView) -> str:
    """Which models can't be chosen because they miss the threshold's promise, or ""."""
    if not (models := view.barred()):
        return ""
    promised = view.results.promises["metric"].iloc[0]
    return (
        f"A model that falls clearly short of the promised {promised} can't be chosen for its "
        f"{metric_name(view.metric)}, and counts as no rival. That rules out "
        f"{'every model' if len(models) == len(view.models) else listing(models)}."
    )


def _why_none(view: ReportView) -> str:
    if barred := _barred(view):
        return barred
    if set(view.scores) <= set(view.final):
        return "Only final test sets are scored here, and these never choose a model."
    if _rows(view, "home").empty:
        return "This class mix is a final test set's, so no model is chosen by it."
    return "No model is scored at all the sites that take part in the choice."


def _winners(view: ReportView) -> Iterator[str]:
    for target in list(view.scores)[:MAX_SITES]:
        if winners := view.winners(target):
            yield (
                f"At {target} the best {view.measure} is that of {listing(winners)}: "
                f"{_score(view, target, winners[0])}."
            )


def _tie(rows: pd.DataFrame) -> str:
    tied = rows["tied_with"].iloc[0]
    return f" (tied with {listing(tied.split(TIE))})" if tied else ""


def _statuses(rows: pd.DataFrame) -> str:
    """Such as "holds at a and b, and fails at c"."""
    clauses = [
        f"{words} at {listing(rows['target'][rows['status'] == status], MAX_SITES)}"
        for status, words in STATUS_WORDS.items()
        if (rows["status"] == status).any()
    ]
    return ", and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))


def _worst_site(view: ReportView, rows: pd.DataFrame) -> Iterator[str]:
    if len(unscored := rows["target"][rows["reason"] == Reason.NOT_SCORED]):
        yield f"It has no score at {listing(unscored)}."
    failed = rows[rows["status"] == "fails"]
    for row in failed.sort_values("behind", ascending=False, kind="stable").head(1).itertuples():
        ranks = view.eligible(row.target)["rank"]
        place = ordinal(1 + (ranks < ranks[row.model]).sum())
        if (ranks == ranks[row.model]).sum() > 1:
            place = f"joint {place}"
        yield (
            f"At {row.target} it scores {_score(view, row.target, row.model)} and is {place} of "
            f"{len(ranks)}, {gap(row.behind)} below {view.winners(row.target)[0]}."
        )


def _score(view: ReportView, target: str, model: str) -> str:
    value, low, high = view.scores[target].loc[model, ["value", "low", "high"]]
    if pd.isna(low + high) or view.scores[target].at[model, "unreliable"]:
        return f"{value:z.3f} (no reliable CI)"
    return f"{value:z.3f} (95% CI {low:z.3f} to {high:z.3f})"


def _verdict(view: ReportView, row: Any) -> str:
    if row.status == "holds":
        return "Holds"
    guesses = row.reason not in (Reason.GUESSING, Reason.ITSELF_GUESSING)
    chance = f"; {AT_CHANCE}" if guesses and is_at_chance(view, row.target, row.model) else ""
    if row.status == "fails":
        return f"Fails: {row.rival} is clearly better{chance}"
    return f"Unproven: {_why_unknown(view, row)}{chance}"


def _why_unknown(view: ReportView, row: Any) -> str:
    if row.reason == Reason.TOO_FEW_GROUPS:
        more = count(rounded(row.more_groups), f"more {view.unit(row.target)}")
        return f"about {more} would settle it"
    if row.reason == Reason.TOO_FEW_SEEDS and view.has_seeds(row.target):
        return "it would take more seeds to settle it"
    return view.say(row.note)
