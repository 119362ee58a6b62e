"""The answer, for the report's first screen and for the terminal: what to take, and how sure."""

from collections.abc import Iterator

from rankshift.analysis.results import Results
from rankshift.report import tables
from rankshift.report.blocks import Block, Bullets, Finding, ReportTable
from rankshift.report.context import Context
from rankshift.report.verdict import background, headline, site_table
from rankshift.report.view import ReportView, leading_view
from rankshift.report.words import listing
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


def answer_blocks(view: ReportView, context: Context) -> Iterator[Block]:
    """For one label space and metric."""
    if not view.scores:
        yield f"No model has a score for {view.measure}, so the data can't tell which to choose."
        return
    take, certainty = headline(view)
    yield Finding(take, certainty)
    yield from filter(None, [site_table(view)])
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
