"""The report of a study or of `compare`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from rankshift.analysis.names import metric_name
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
from rankshift.report.sections import agreement, choice, classes, influences, ranks, swaps, targets
from rankshift.report.sections.appearance import appearance
from rankshift.report.sections.methods import methods
from rankshift.report.sections.paper import for_the_paper
from rankshift.report.sections.yes_no import yes_no
from rankshift.report.verdict import verdict_table
from rankshift.report.view import ReportView, leading_view, titles
from rankshift.report.words import capital, count

BlockBuilder = Callable[[ReportView], Iterable[Block]]

WHY = "Why scores and ranks change"
SECTIONS: dict[str, list[BlockBuilder]] = {
    "Ranking": [ranks.ranking, ranks.every_metric],
    "Do the rankings agree?": [agreement.between_targets, agreement.between_metrics],
    WHY: [swaps.reversals, swaps.gaps],
    "What a choice costs": [choice.winners, choice.regret, choice.budget],
    "What the leak is worth": [influences.leaks],
    "Folds, seeds and sources": [influences.folds_and_seeds, influences.sources],
    "Model size": [influences.size],
    "Subgroups": [influences.subgroups],
    "Classes and calibration": [classes.per_class, classes.calibration],
}
# These give the same blocks for every metric.
PER_SPACE: set[BlockBuilder] = {
    ranks.every_metric,
    agreement.between_metrics,
    choice.winners,
    classes.per_class,
    classes.calibration,
    targets.contents,
}


def write_report(results: Results, out: Path, context: Context | None = None) -> Path:
    """Writes report.html, figures/ and tables/ into the folder `out`. Returns the page's path."""
    context = context or Context()
    lead = leading_view(results, context.figures)
    by_space = {space: lead.at(space).metrics for space in results.spaces}
    views = [lead.at(space, metric) for space, metrics in by_space.items() for metric in metrics]
    models = list(dict.fromkeys([*lead.models, *lead.results.models["model"]]))
    names = titles(results.targets, "target")
    frames = {names.get(name, name): files for name, files in context.frames.items()}
    galleries = targets.frames(frames if lead.figures else {})
    images = {names.get(name, name): files for name, files in context.images.items()}
    switched = {title: list(_switched(builders, views)) for title, builders in SECTIONS.items()}
    if context.show_images:
        state = {"space": lead.space, "metric": lead.metric}
        switched[WHY].append(When(state, list(swaps.disagreements(lead, images))))
    switched[WHY] += appearance(images, lead.figures)
    sections = [
        Section("The answer", list(_opening(lead, context)), lead=True),
        Section("Yes or no", list(yes_no(lead))),
        *context.unlabelled,
        *(Section(title, blocks) for title, blocks in switched.items()),
        Section("One model in detail", list(_model_details(views, models))),
        Section("The targets", [*_switched([targets.contents], views), *galleries]),
        Section("Beside the published figures", list(_published(context))),
        *context.sections,
        Section("For the paper", list(for_the_paper(lead))),
        Section("Methods", list(methods(lead.results, context))),
    ]
    switches = [
        *_view_switches(lead, by_space),
        Switch("model", "Model in detail", {name: name for name in models}, [*models, ""][0]),
    ]
    subtitle = f"{count(len(models), 'model')} on {count(len(names), 'target')}"
    if results.synthetic:
        subtitle += " · synthetic data"
    if context.partial:
        subtitle += " · partial results"
    stamp = "Synthetic data" if results.synthetic else ""
    return write_page(
        out, context.title, sections, subtitle, switches, figures=context.figures, stamp=stamp
    )


def _view_switches(lead: ReportView, by_space: Mapping[str, Sequence[str]]) -> list[Switch]:
    """`by_space` has each label space's metrics."""
    metrics = {metric: capital(metric_name(metric)) for metric in lead.results.metrics}
    with_metric = {m: {"space": [s for s in by_space if m in by_space[s]]} for m in metrics}
    with_space = {space: {"metric": its_metrics} for space, its_metrics in by_space.items()}
    return [
        Switch("metric", "Metric", metrics, lead.metric, with_metric),
        Switch("space", "Label space", {name: name for name in by_space}, lead.space, with_space),
    ]


def _opening(view: ReportView, context: Context) -> Iterator[Block]:
    yield from (Finding(text, view.models) for text in findings(view))
    yield from verdict_table(view)
    yield from (Finding(text, view.models) for text in context.unlabelled_answers)
    if weak := [*weaknesses(view.results, context), *context.caveats]:
        yield Bullets(weak, warning=True)
    caveats = view.results.caveats
    weakens = caveats["kind"].isin(list(WEAKNESSES))
    if texts := list(caveats["text"][weakens]):
        yield Folded(f"{count(len(texts), 'caveat')} in detail", [Bullets(texts)])
    if texts := list(caveats["text"][~weakens]):
        yield Folded(f"{count(len(texts), 'note')} on the input", [Bullets(texts)])


def _switched(builders: list[BlockBuilder], views: list[ReportView]) -> Iterator[Block]:
    """Each builder's blocks for every view, shown when the page's switches select that view."""
    for builder in builders:
        for view in views:
            state = {"space": view.space}
            if builder not in PER_SPACE:
                state["metric"] = view.metric
            elif not view.has_main_metric:
                continue
            yield When(state, list(builder(view)))


def _model_details(views: list[ReportView], models: list[str]) -> Iterator[Block]:
    for view in views:
        if view.has_main_metric and not view.is_yes_no:
            for model in models:
                blocks = classes.model_in_detail(view, model, saved=model == models[0])
                yield When({"space": view.space, "model": model}, list(blocks))


def _published(context: Context) -> Iterator[Block]:
    if context.published is not None and len(context.published):
        caption = "Published figures beside this study's own."
        yield ReportTable(context.published.rename(columns=capital), caption, "published", digits=4)
