"""The answer, for the report's first screen and for the terminal: what to take, and how sure."""

from collections import defaultdict
from collections.abc import Iterator

from rankshift.analysis.acceptance import by_model
from rankshift.analysis.facts import Reason
from rankshift.analysis.results import Results
from rankshift.report import good_enough
from rankshift.report.background import background, why_none
from rankshift.report.blocks import Block, Bullets, Finding, Folded
from rankshift.report.clinicians import against_readers
from rankshift.report.context import Context
from rankshift.report.events import wording as of_videos
from rankshift.report.events.answer import video_findings
from rankshift.report.findings import weakest_findings
from rankshift.report.guessing import hopeless_sites, near_guessing
from rankshift.report.label_spaces import explain_space
from rankshift.report.next_steps import first_steps
from rankshift.report.shortcomings import shortcomings
from rankshift.report.terminal import to_lines
from rankshift.report.verdicts import site_table, statuses, tie
from rankshift.report.view import ReportView, leading_view
from rankshift.report.wording import stand_in_text
from rankshift.report.words import MAX_SITES, listing, plural
from rankshift.report.yes_no import clinical_findings

# The kinds of caveat that weaken the answer, the most serious first. The others only inform.
WEAKNESSES = {
    "synthetic": "The data are synthetic, and say nothing about real images.",
    "class_order": "At {sites}, a model's classes seem to be in the wrong order.",
    "remnant": "At {sites}, most {items} leak and are left out, so the scores are not the site's.",
    "leak": "At {sites}, {items} leak from the training data.",
    "perfect": "At {sites}, a model makes no error, so it may have trained on these {items}.",
    "constant": "At {sites}, a model gives nearly one answer, so its predictions may be faulty.",
    "readers": "At {sites}, readers seem to have helped make the truth, which flatters them.",
    "guessing": "At {sites}, no model is shown to beat guessing.",
    **of_videos.WEAKNESSES,
    "falls_short": "At {sites}, some thresholds miss what they were set for.",
    "few_positives": "A threshold rests on few {groups}.",
    "threshold": "The thresholds were set at {sites}, so the results there are optimistic.",
    "unreliable": "At {sites}, some confidence intervals are unreliable.",
    "left_out": "Some models are not ranked.",
    "unequal_cells": "At {sites}, the models are averaged over different folds.",
    "no_groups": "At {sites}, patients or videos are not named, so the CIs may be too narrow.",
    "few_groups": "There are few {groups} at {sites}.",
    "thin_classes": "At {sites}, some classes rest on very few {groups}.",
    "rare_findings": "At {sites}, some findings rest on very few {groups}.",
    "findings_differ": "The sites differ in which findings are scored.",
    "prevalence": "The sites differ in how common a finding is.",
    "classes_differ": "The sites, or the models, differ in their classes.",
    "class_mix": "The sites differ in how common each class is.",
    "cap": "At {sites}, a cap changed how common each class is.",
    "unequal_seeds": "The models have unequal numbers of seeds.",
    "one_seed": "With one seed, the CIs leave out variation between training runs.",
}
PARTIAL = "These results are partial: some training runs failed, so the best model may be missing."
BESIDE_THE_BEST = {
    "holds": "is close to the best model",
    "unknown": "may be behind the best model",
    "fails": "is clearly behind the best model",
}


def answer_blocks(asked: ReportView, context: Context, for_page: bool = True) -> Iterator[Block]:
    """For one label space and metric."""
    if not asked.scores:
        yield f"No model has a score for {asked.measure}, so the data can't tell which to choose."
        return
    view = asked.deciding
    model = view.recommended
    yield from _opening(view)
    for row in asked.rows("stand_ins").itertuples():
        yield stand_in_text(asked.metric, view.metric, view.say(row.note))
    yield from filter(None, [site_table(view)])
    yield from explain_space(view)
    yield from _requirements(view)
    yield from weakest_findings(view, model) if model and view.has_findings else ()
    yield from video_findings(view)
    yield from shortcomings(view, model) if model else ()
    yield from background(view)
    yield from clinical_findings(view)
    yield from against_readers(view, model) if model else ()
    yield from context.unlabelled_answers
    yield from context.adapted_answers
    if weak := [*weaknesses(view, context), *context.caveats]:
        yield Bullets(weak, warning=True, title="What weakens this")
    lead = view.at(view.results.space, view.results.metric).deciding
    by = "" if lead.recommended == model else f", for the choice by {lead.measure}"
    yield from first_steps(view.results.next_steps, for_page, f"Next steps{by}")


def answer(results: Results, context: Context | None = None) -> list[str]:
    """The report's opening as lines of plain text. `results.warnings` details each caveat."""
    return to_lines(answer_blocks(leading_view(results), context or Context(), for_page=False))


def weaknesses(view: ReportView, context: Context) -> Iterator[str]:
    if context.partial:
        yield PARTIAL
    caveats, scores = view.results.caveats, view.rows("scores")
    sites = defaultdict(list)
    for kind, target in zip(caveats["kind"].tolist(), caveats["target"].tolist(), strict=True):
        sites[kind].append(target)
    sites["synthetic"] += [""] * view.results.synthetic
    if not view.leading:  # The caveats of these kinds are about the leading metric.
        marked = scores["unreliable"].astype(bool) & scores["low"].notna()
        sites["unreliable"] = list(scores["target"][marked])
        verdicts = view.verdicts("home")
        sites["guessing"] = list(verdicts["target"][verdicts["reason"] == Reason.GUESSING])
    for kind, text in WEAKNESSES.items():
        if sites[kind]:
            named = listing(filter(None, dict.fromkeys(sites[kind])), MAX_SITES) or "some site"
            yield view.nouns.fill(text, sites=named)


def _opening(view: ReportView) -> Iterator[Block]:
    """What to take and how sure that is, unless there is a reason to take none."""
    rows, model = view.verdicts("recommended"), view.recommended
    if not (objection := _objection(view)):
        yield _advice(view)
        return
    yield objection
    if model is None:
        yield f"No model is recommended. {why_none(view)}"
    elif len(view.models) > 1:
        yield f"By {view.measure}, {model} comes first{tie(rows)}. That choice {statuses(rows)}."


def _objection(view: ReportView) -> Finding | None:
    """Why the model that comes first should not simply be taken."""
    acceptance, model = view.results.acceptance, view.recommended
    if none := good_enough.none_is_good_enough(acceptance):
        return none
    if model is None:
        return None
    rows = acceptance[(acceptance["model"] == model) & (acceptance["status"] == "missed")]
    if len(rows):
        bold = f"{model} is not good enough at {listing(rows['target'].unique(), MAX_SITES)}"
        return Finding(bold, f". It misses the required {good_enough.requirements(rows)}.")
    if by_model(acceptance).get(model) == "met":
        return None
    if (view.verdicts("recommended")["reason"] == Reason.GUESSING).all():
        return Finding("Take none of these models yet", ". None is shown to beat guessing.")
    if not (sites := hopeless_sites(view)):
        return None
    where = listing(sites, MAX_SITES)
    if len(view.models) == 1:
        return Finding(f"{model} is near guessing at {where}", ".")
    best = view.winners(sites[0])[0]
    which = "the best" + " that counts" * (len(view.eligible(sites[0])) < len(view.models))
    figures = f": at {sites[0]}, {best} {near_guessing(view, sites[0], best)}" * (best != model)
    if len(sites) == len(view.scores):
        bold, there = "Take none of these models yet", ""
    else:
        bold, there = f"Take none of these models for {where} yet", " there"
    return Finding(bold, f". By {view.measure}, even {which}{there} is near guessing{figures}.")


def _advice(view: ReportView) -> Finding:
    rows, model = view.verdicts("recommended"), view.recommended
    if len(view.models) == 1:
        return Finding(f"{view.models[0]} is the only model", ", so there is no choice to judge.")
    if model is None:
        return Finding("No model is recommended", f". {why_none(view)}")
    sites = f"each of the {len(rows)} sites" if len(rows) > 2 else listing(rows["target"])
    requirement = by_model(view.results.acceptance).get(model)
    if requirement == "met":
        standing = f"By {view.measure}, it {statuses(rows, BESIDE_THE_BEST)}"
        return Finding(f"Take {model}", f"{tie(rows)}. It is good enough at {sites}. {standing}.")
    if (rows["status"] == "holds").all() and requirement is None:
        scope = f", on the {plural(view.class_noun)} that can be judged" * any(rows["without"])
        return Finding(
            f"Take {model}",
            f"{tie(rows)}. At {sites} it is at most {view.results.options.margin:g} behind the "
            f"best model in {view.measure}{scope} (95% confidence). That doesn't show that it is "
            "good enough for use.",
        )
    caution = "if you must choose now" if (rows["status"] == "fails").any() else "for now"
    unsure = " It is not yet shown to be good enough." * bool(requirement)
    return Finding(
        f"Take {model} {caution}",
        f"{tie(rows)}. By {view.measure}, that choice {statuses(rows)}.{unsure}",
    )


def _requirements(view: ReportView) -> Iterator[Block]:
    if (acceptance := view.results.acceptance).empty:
        return
    acceptance = acceptance.assign(note=acceptance["note"].map(view.say))
    judged = acceptance[acceptance["space"] != ""].drop_duplicates(["space", "metric"])
    note = " ".join(
        filter(None, (view.at(row.space, row.metric).how_scored for row in judged.itertuples()))
    )
    if model := view.recommended:
        yield good_enough.sentence(acceptance, model)
        yield good_enough.model_table(acceptance, model, note)
    if len(view.models) > 1 and view.at(view.results.space, view.results.metric).deciding is view:
        table = good_enough.every_model_table(acceptance, note)
        yield Folded("Every model against the requirements", [table])
