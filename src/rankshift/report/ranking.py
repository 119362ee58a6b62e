"""The report of a study or of `compare`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from rankshift.analysis.results import Results
from rankshift.parallel import parallel_map
from rankshift.report.answer import WEAKNESSES, answer_blocks
from rankshift.report.blocks import (
    Block,
    Bullets,
    Folded,
    ReportTable,
    Section,
    Switch,
    When,
)
from rankshift.report.context import Context
from rankshift.report.events.sections import events, stages
from rankshift.report.label_spaces import space_title
from rankshift.report.page import write_page
from rankshift.report.paper.tripod import with_checklist
from rankshift.report.renaming import titles
from rankshift.report.sections import (
    agreement,
    choice,
    classes,
    influences,
    ranks,
    summary,
    swaps,
    targets,
)
from rankshift.report.sections.appearance import appearance
from rankshift.report.sections.clinicians import clinicians
from rankshift.report.sections.findings import each_finding
from rankshift.report.sections.paper import for_the_paper, methods
from rankshift.report.sections.yes_no import yes_no
from rankshift.report.view import ReportView, leading_view
from rankshift.report.words import PLAIN, capital, count, metric_name, plural

BlockBuilder = Callable[[ReportView], Iterable[Block]]

ANSWER, WHY, DATA = "The answer", "Why the ranks change", "The data"
OPEN_SECTIONS: dict[str, list[BlockBuilder]] = {
    "Who wins each finding": [each_finding],
    "All models": [ranks.ranking, ranks.every_metric],
    WHY: [summary.what_matters, swaps.reversals, swaps.gaps],
}
FOLDED_SECTIONS: dict[str, list[BlockBuilder]] = {
    "Do the rankings agree?": [agreement.between_targets, agreement.between_metrics],
    "What a choice costs": [choice.winners, choice.regret, choice.budget],
    "What the leak is worth": [influences.leaks],
    "Folds, seeds and sources": [influences.folds_and_seeds, influences.sources],
    "Model size": [influences.size],
    "Subgroups": [influences.subgroups],
    "Every model in every {}": [classes.per_class, classes.calibration],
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
# A table's CSV file has these columns with "item" and "group" filled in.
COLUMNS_OF_NOUNS = (
    *("{items}", "{items} left out", "positive {items}"),
    *("{groups}", "{groups} with one", "over {groups}"),
)


def write_report(results: Results, out: Path, context: Context | None = None) -> Path:
    """Writes report.html, figures/ and tables/ into the folder `out`. Returns the page's path."""
    context = context or Context()
    lead = leading_view(results, context.figures)
    by_space = {space: lead.at(space).metrics for space in results.spaces}
    views = [lead.at(space, metric) for space, metrics in by_space.items() for metric in metrics]
    recommended = filter(None, [lead.recommended])
    models = list(dict.fromkeys([*recommended, *lead.models, *lead.results.models["model"]]))
    names = titles(results.targets, "target")
    frames = {names.get(name, name): files for name, files in context.frames.items()}
    galleries = targets.frames(frames if lead.figures else {})
    images = {names.get(name, name): files for name, files in context.images.items()}
    builders: dict[str, list[BlockBuilder]] = {
        ANSWER: [partial(answer_blocks, context=context)],
        **OPEN_SECTIONS,
        **FOLDED_SECTIONS,
        DATA: [targets.contents],
    }
    switched = _switched(builders, views)
    switched[ANSWER] = list(map(_with_its_model, switched[ANSWER], views))
    if context.show_images:
        switched[WHY].append(When(_state(lead), list(swaps.disagreements(lead, images))))
    switched[WHY] += appearance(images, lead.figures)
    further = [
        *(Section(title.format(lead.class_noun), switched[title]) for title in FOLDED_SECTIONS),
        Section(DATA, [*switched[DATA], *galleries]),
        Section("Beside the published figures", list(_published(context))),
        *context.sections,
        Section("For the paper", list(for_the_paper(lead, context))),
        Section("Methods", list(methods(lead.results, context))),
    ]
    sections = [
        Section(ANSWER, [*switched[ANSWER], *_caveats(lead)], lead=True),
        Section("Events", list(events(lead))),
        Section("Stages", list(stages(lead))),
        Section("Yes or no", list(yes_no(lead))),
        Section("Against clinicians", list(clinicians(lead, models))),
        Section(f"Results per {lead.class_noun}", list(_model_details(views, models))),
        *context.unlabelled,
        *context.adapted,
        *(Section(title, switched[title]) for title in OPEN_SECTIONS),
        *(replace(section, folded=True) for section in further),
    ]
    sections = with_checklist(sections, lead, context.development)
    switches = [
        *_view_switches(lead, by_space),
        Switch("model", "Model in detail", {name: name for name in models}, [*models, ""][0]),
    ]
    subtitle = f"{count(len(models), 'model')} at {count(len(names), 'site')}"
    if context.unlabelled:
        subtitle += f", and {len(context.unlabelled)} without labels"
    if results.synthetic:
        subtitle += " · synthetic data"
    if context.partial:
        subtitle += " · partial results"
    stamp = "Synthetic data" if results.synthetic else ""
    headers = {capital(PLAIN.fill(t)): capital(lead.nouns.fill(t)) for t in COLUMNS_OF_NOUNS}
    return write_page(
        out,
        context.title,
        sections,
        subtitle,
        switches,
        figures=context.figures,
        stamp=stamp,
        headers=headers | {"Target": "Site"},
    )


def _view_switches(lead: ReportView, by_space: Mapping[str, Sequence[str]]) -> list[Switch]:
    """`by_space` has each label space's metrics."""
    scored = {metric for its_metrics in by_space.values() for metric in its_metrics}
    metrics = {m: capital(metric_name(m)) for m in lead.results.metrics if m in scored}
    with_metric = {m: {"space": [s for s in by_space if m in by_space[s]]} for m in metrics}
    with_space = {space: {"metric": its_metrics} for space, its_metrics in by_space.items()}
    spaces = {space: space_title(lead.at(space)) for space in by_space}
    return [
        Switch("metric", "Metric", metrics, lead.metric, with_metric),
        Switch("space", capital(plural(lead.class_noun)), spaces, lead.space, with_space),
    ]


def _caveats(view: ReportView) -> Iterator[Block]:
    caveats = view.results.caveats
    weakens = caveats["kind"].isin(list(WEAKNESSES))
    if texts := list(caveats["text"][weakens]):
        yield Folded(f"{count(len(texts), 'caveat')} in detail", [Bullets(texts)])
    if texts := list(caveats["text"][~weakens]):
        yield Folded(f"{count(len(texts), 'note')} on the input", [Bullets(texts)])


def _switched(
    sections: Mapping[str, list[BlockBuilder]], views: list[ReportView]
) -> dict[str, list[Block]]:
    """Each section's blocks for every view, shown when the page's switches select that view."""
    builders = [builder for in_section in sections.values() for builder in in_section]
    if views[0].figures:
        import_module("rankshift.report.figures.style")  # once, before any process is forked
    by_view = parallel_map(lambda view: [_when(builder, view) for builder in builders], views)
    built = dict(zip(builders, zip(*by_view, strict=True), strict=True))
    return {
        title: [block for builder in in_section for block in built[builder] if block]
        for title, in_section in sections.items()
    }


def _state(view: ReportView) -> dict[str, str]:
    return {"space": view.space, "metric": view.metric}


def _with_its_model(answer: Block, view: ReportView) -> Block:
    """So that the sections on one model follow the view's answer."""
    assert isinstance(answer, When)
    return replace(answer, suggests={"model": view.recommended}) if view.recommended else answer


def _when(builder: BlockBuilder, view: ReportView) -> When | None:
    if builder not in PER_SPACE:
        return When(_state(view), list(builder(view)))
    return When({"space": view.space}, list(builder(view))) if view.has_main_metric else None


def _model_details(views: list[ReportView], models: list[str]) -> Iterator[Block]:
    for view in views:
        if view.has_main_metric and not (view.is_yes_no or view.is_of_videos):
            for model in models:
                blocks = classes.model_in_detail(view, model, saved=model == models[0])
                yield When({"space": view.space, "model": model}, list(blocks))


def _published(context: Context) -> Iterator[Block]:
    if context.published is not None and len(context.published):
        caption = "Published figures beside this study's own."
        yield ReportTable(context.published.rename(columns=capital), caption, "published", digits=4)
