"""The report of a study or of `compare`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from rankshift.analysis.results import Results
from rankshift.report.answer import WEAKNESSES, findings, weaknesses
from rankshift.report.blocks import (
    Block,
    Bullets,
    Finding,
    Folded,
    ReportTable,
    Section,
    Switch,
    When,
)
from rankshift.report.context import Context
from rankshift.report.page import write_page
from rankshift.report.sections import agreement, choice, classes, influences, ranks, targets
from rankshift.report.sections.methods import methods
from rankshift.report.view import View, leading_view, titles
from rankshift.report.words import capital, count, metric_name

Part = Callable[[View], Iterable[Block]]

SECTIONS: dict[str, list[Part]] = {
    "Ranking": [ranks.ranking, ranks.every_metric],
    "Do the rankings agree?": [agreement.between_targets, agreement.between_metrics],
    "What a choice costs": [choice.winners, choice.regret, choice.budget],
    "What the leak is worth": [influences.leaks],
    "Folds, seeds and sources": [influences.folds_and_seeds, influences.sources],
    "Model size": [influences.size],
    "Subgroups": [influences.subgroups],
    "Classes and calibration": [classes.per_class, classes.calibration],
}
# These parts are the same for every metric.
PER_SPACE: set[Part] = {
    ranks.every_metric,
    agreement.between_metrics,
    choice.winners,
    classes.per_class,
    classes.calibration,
    targets.contents,
}


def write_report(results: Results, out: Path, context: Context | None = None) -> Path:
    """Writes report.html, figures/ and tables/ into the folder `out`, and returns the page."""
    context = context or Context()
    lead = leading_view(results, context.figures)
    views = [
        replace(lead, space=space, metric=metric)
        for space in results.spaces
        for metric in results.metrics
    ]
    models = list(dict.fromkeys([*lead.models, *lead.results.models["model"]]))
    names = titles(results.targets, "target")
    frames = {names.get(name, name): files for name, files in context.frames.items()}
    sections = [
        Section("The answer", list(_opening(lead, context)), lead=True),
        *(Section(title, list(_switched(parts, views))) for title, parts in SECTIONS.items()),
        Section("One model in detail", list(_model_details(views, models))),
        Section(
            "The targets",
            [
                *_switched([targets.contents], views),
                *targets.frames(frames if lead.figures else {}),
            ],
        ),
        Section("Beside the published figures", list(_published(context))),
        *context.sections,
        Section("Methods", list(methods(lead.results, context))),
    ]
    metrics = {metric: capital(metric_name(metric)) for metric in results.metrics}
    switches = [
        Switch("metric", "Metric", metrics, results.metric),
        Switch("space", "Label space", {space: space for space in results.spaces}, results.space),
        Switch("model", "Model in detail", {name: name for name in models}, [*models, ""][0]),
    ]
    subtitle = f"{count(len(models), 'model')} on {count(len(names), 'target')}"
    subtitle += " · synthetic data" * results.synthetic + " · partial results" * context.partial
    return write_page(
        out,
        context.title,
        sections,
        subtitle=subtitle,
        switches=switches,
        figures=context.figures,
        stamp="Synthetic data" * results.synthetic,
    )


def _opening(view: View, context: Context) -> Iterator[Block]:
    yield from (Finding(text, view.models) for text in findings(view))
    if weak := [*weaknesses(view.results, context), *context.caveats]:
        yield Bullets(weak, warning=True)
    caveats = view.results.caveats
    grave = caveats["kind"].isin(list(WEAKNESSES))
    for title, texts in (("caveat", caveats["text"][grave]), ("note", caveats["text"][~grave])):
        if len(texts):
            about = " in detail" if title == "caveat" else " on the input"
            yield Folded(count(len(texts), title) + about, [Bullets(list(texts))])


def _switched(parts: list[Part], views: list[View]) -> Iterator[Block]:
    for part in parts:
        for view in views:
            state = {"space": view.space}
            if part not in PER_SPACE:
                state["metric"] = view.metric
            elif view.metric != view.results.metric:
                continue
            if view.scores:
                yield When(state, list(part(view)))
            elif part is ranks.ranking:
                yield When(state, findings(view))


def _model_details(views: list[View], models: list[str]) -> Iterator[Block]:
    for view in views:
        if view.metric == view.results.metric:
            for model in models:
                blocks = classes.model_in_detail(view, model, saved=model == models[0])
                yield When({"space": view.space, "model": model}, list(blocks))


def _published(context: Context) -> Iterator[Block]:
    if context.published is not None and len(context.published):
        frame = context.published.rename(columns=capital)
        yield ReportTable(
            frame, "Published figures beside this study's own.", "published", digits=4
        )
