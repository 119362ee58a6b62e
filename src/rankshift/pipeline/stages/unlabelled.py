"""A study's unlabelled targets: their requests for labels, answers, choices and report sections."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from rankshift.analysis.acceptance import by_model
from rankshift.analysis.evidence import Evidence
from rankshift.analysis.facts import Caveat, InputWarning
from rankshift.analysis.results import COLUMNS, Results
from rankshift.analysis.tasks.findings.views import FINDINGS
from rankshift.analysis.tasks.yes_no.views import PER_ITEM
from rankshift.analysis.views import COMMON
from rankshift.config.analysis import Options
from rankshift.config.events import OF_VIDEOS
from rankshift.config.findings import DEFAULT_METRIC
from rankshift.errors import InputError, naming_options
from rankshift.pipeline.planning.labelling_files import (
    answer_files,
    answer_options,
    labelling_folder,
    results_folder,
    unused_answer_files,
)
from rankshift.pipeline.stages.labelling_pages import describe_page, target_images
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import read_table
from rankshift.report.context import Context
from rankshift.report.terminal import to_lines
from rankshift.report.words import listing, metric_name
from rankshift.tools.choose.analysis import Background, make_choice
from rankshift.tools.choose.answers import TO_LABEL
from rankshift.tools.choose.caveats import UnusedAnswers
from rankshift.tools.choose.conclusions import beside_the_study, conclusions
from rankshift.tools.choose.labelling import Labelling, open_labelling
from rankshift.tools.choose.pool import FindingsPool, Pool, make_pool
from rankshift.tools.choose.request import REQUEST
from rankshift.tools.choose.results import Choice
from rankshift.tools.choose.sample_scores import choosing_metric
from rankshift.tools.choose.scoring import CHOICE_FORMULAS, FINDINGS_METRICS, has_metric, is_yes_no
from rankshift.tools.choose.sections import choice_section
from rankshift.tools.choose.vote import take_vote, track_record


@dataclass(frozen=True)
class _Setting:
    """How the labelled targets were analysed, which the unlabelled ones follow."""

    study: PlannedStudy
    results: Results

    @property
    def options(self) -> Options:
        metric = self.results.metric
        usable = metric if metric in CHOICE_FORMULAS else "auroc"
        usable = "macro_f1" if metric in OF_VIDEOS else usable  # a few frames can't show events
        if self.study.settings.has_findings and usable not in FINDINGS_METRICS:
            usable = DEFAULT_METRIC
        asked = self.results.options.good_enough.items()
        required = {name: level for name, level in asked if name not in OF_VIDEOS}
        return self.results.options.part(Options, metric=usable, good_enough=required)

    @property
    def space(self) -> str:
        """The label space that has the classes."""
        if self.study.settings.has_findings:
            return FINDINGS
        if is_yes_no(self.results.metric) and len(self.results.question):
            return str(self.results.question["named_in"].iloc[0])
        spaces = self.results.label_spaces
        spaces = spaces[~spaces["task"].isin(["events", "stages"])]
        return str(spaces.loc[~spaces["yes_no"], "base"].iloc[0]).removesuffix(COMMON)

    def pool(self, evidence: Evidence, target: str) -> Pool:
        """Of the models that have the metric."""
        whole = self._of_findings if self.study.settings.has_findings else self._of_classes
        pool = whole(evidence, target)
        models = [model for model in pool.models if has_metric(pool, model, self.options.metric)]
        kinds = self.study.settings.kind_of
        ensembles = frozenset(model for model in models if kinds(model) == "ensemble")
        adapted = frozenset(self.study.settings.adapted)
        sites = {cell.model: cell.adapted_to for cell in self.study.cells}
        local = frozenset(m for m, s in sites.items() if s and s.count and s.target == target)
        return replace(pool.among(models), ensembles=ensembles, adapted=adapted, local=local)

    def _of_classes(self, evidence: Evidence, target: str) -> Pool:
        space = next((space for space in self.study.spaces if space.name == self.space), None)
        rows = self.results.thresholds.query("space == @PER_ITEM")
        thresholds = {(r.model, r.fold, r.seed): r.threshold for r in rows.itertuples()}
        options = self.options
        if list(self.results.question["named_in"][:1]) not in ([], [self.space]):
            # The question is asked of other classes.
            options, thresholds = Options(metric=options.metric, order=options.order), {}
        return make_pool(evidence, target, options, space, thresholds)

    def _of_findings(self, evidence: Evidence, target: str) -> Pool:
        pool = make_pool(evidence, target, self.options, next(iter(self.study.spaces), None))
        assert isinstance(pool, FindingsPool)
        rows = self.results.thresholds
        rows = rows[(rows["space"] == FINDINGS) & rows["threshold"].notna()]
        spelt = {name_key(name): name for name in pool.classes}
        found = {
            ((r.model, r.fold, r.seed), spelt.get(name_key(r.finding), "")): r.threshold
            for r in rows.itertuples()
        }
        return replace(pool, finding_thresholds={**pool.finding_thresholds, **found})

    def background(self, labelled: Evidence) -> Background:
        results, home = self.results, self.results.selected_on
        metric, _ = choosing_metric(self.options)
        space = PER_ITEM if is_yes_no(metric) else self.space
        rows = results.scores[
            (results.scores["space"] == space) & (results.scores["metric"] == metric)
        ]
        scores = rows.pivot(index="model", columns="target", values="value")
        home = home if home in scores else None
        outside = [
            t.name
            for t in labelled.targets
            if t.name in scores and t.name != home and not t.held_out_of
        ]
        pools = (pool for name in outside if (pool := self.pool(labelled, name).plain).models)
        at_home = self.pool(labelled, home).plain if home else None
        chosen = results.verdict.loc[results.verdict["choice"] == "home", "model"]
        return Background(
            home=at_home,
            home_choice=next(iter(chosen), None),
            study_choice=results.recommended,
            track_record=track_record(pools, scores, metric, home),
            synthetic=results.synthetic,
        )


def choose_for_unlabelled(
    study: PlannedStudy,
    workspace: Workspace,
    labelled: Evidence,
    unlabelled: Evidence,
    results: Results,
    reports: Path,
) -> list[Choice]:
    """Asks for any labels that are due, and writes each target's tables below `reports`."""
    if not unlabelled.targets:
        return []
    setting, choices = _Setting(study, results), []
    with naming_options("dataset keys"):
        shared = setting.background(labelled)
        for name in study.settings.targets:
            if any(target.name == name for target in unlabelled.targets):
                pool = setting.pool(unlabelled, name)
                left_out = list(_left_out(pool, unlabelled, setting.options.metric))
                background = replace(shared, caveats=left_out)
                choices.append(_choose(setting, pool, background, workspace, reports))
    return choices


def _left_out(pool: Pool, evidence: Evidence, metric: str) -> Iterator[Caveat]:
    scored = dict.fromkeys(c.model for c in evidence.predictions if c.target == pool.name)
    if not pool.plain.models:
        raise InputError(
            f"params.yaml: no model has {metric_name(metric)} on the target {pool.name}\n"
            "  Give a model's scores for it, or set another `metric`."
        )
    if absent := [model for model in scored if model not in pool.models]:
        yield InputWarning(f"Left out here, for lack of {metric_name(metric)}: {listing(absent)}.")


def _choose(
    setting: _Setting, pool: Pool, background: Background, workspace: Workspace, reports: Path
) -> Choice:
    study, options = setting.study, setting.options
    target, out = study.settings.targets[pool.name], results_folder(reports, pool.name)
    folder = labelling_folder(workspace, pool.name)
    files = answer_files(study.settings, pool.name, workspace)
    # A variant, or a run with failed cells, uses the study's request and adds nothing to it.
    is_guest = bool(workspace.experiment or setting.results.left_out)
    labelling = open_labelling(
        pool.plain,
        folder,
        [read_table(path) for path in files.values() if path.exists()],
        *answer_options(study.settings, pool.name),
        keep_request=target.keep_request or is_guest or not any(map(Path.exists, files.values())),
        afresh=f"move labelling/{pool.name} away and delete reports to start a new request",
    )
    vote, answered = take_vote(pool.plain), labelling.request
    if (more := min(target.ask, pool.size) - len(answered.asked)) > 0 and not is_guest:
        is_input = any(
            path.resolve() == (folder / TO_LABEL).resolve() and path.exists()
            for path in files.values()
        )
        form = f"to_label-round-{answered.chances.shape[1] + 1}.csv" if is_input else TO_LABEL
        labelling.ask(more, vote, options.metric, options.seed, form)
    absent = [name for name, path in files.items() if not path.exists()]
    unused = unused_answer_files(study.settings, pool.name, workspace)
    labelling.caveats += [InputWarning(f"{name} does not exist yet.") for name in absent]
    labelling.caveats += map(UnusedAnswers, unused)
    _keep_versions(labelling, files, out)
    if study.settings.analysis.frames and target_images(study, pool.name):
        describe_page(labelling, out)
    background = replace(background, caveats=[*background.caveats, *labelling.caveats])
    choice = make_choice(pool, vote, answered, labelling, options, background)
    choice.save_tables(out)
    return choice


def _keep_versions(labelling: Labelling, answers: Mapping[str, Path], out: Path) -> None:
    """Copies among the reports, which DVC versions and MLflow logs."""
    files = {f"answers-{n + 1}{path.suffix}": path for n, path in enumerate(answers.values())}
    out.mkdir(parents=True)
    for name, path in (files | {REQUEST: labelling.folder / REQUEST}).items():
        if path.exists():
            shutil.copyfile(path, out / name)


def with_choices(results: Results, choices: Sequence[Choice]) -> Results:
    if not choices:
        return results
    rows = pd.concat([choice.choice.assign(target=choice.target) for choice in choices])
    return replace(results, choice=rows[COLUMNS["choice"]].reset_index(drop=True))


def with_sections(context: Context, study: PlannedStudy, choices: Sequence[Choice]) -> Context:
    """Each choice gets a section, and its first sentence goes into the answer."""
    titles = {name: target.title or name for name, target in study.settings.targets.items()}
    images = {choice.target: target_images(study, choice.target) for choice in choices}
    sections, sentences, leaks = [], [], []
    for choice in choices:
        site, group = titles[choice.target], study.settings.group_noun
        sections.append(choice_section(choice, site, group, context.figures, titles))
        (opening,) = to_lines(conclusions(choice, site, group)[:1])
        unused = choice.caveats.query("kind == 'unused'")["text"]
        opening = " ".join([opening, *beside_the_study(choice, site), *unused])
        sentences.append(opening if choice.model else f"{site}: {opening}")
        leaks += [f"{site}: {text}" for text in choice.caveats.query("kind == 'leak'")["text"]]
    return replace(
        context,
        caveats=[*context.caveats, *leaks],
        unlabelled=sections,
        unlabelled_answers=sentences,
        images={**context.images, **images},
    )


def choice_metrics(choices: Sequence[Choice]) -> dict[str, dict[str, object]]:
    """For metrics.json. Agreement is no score, so it is left out."""
    metrics: dict[str, dict[str, object]] = {}
    for choice in choices:
        found: dict[str, object] = {"model": choice.model or "", "labels": choice.labels}
        found["verdict"] = (
            next(iter(choice.verdict["status"]), "unknown") if choice.model else "unknown"
        )
        if choice.labels:
            scores = choice.choice.set_index("model")["value"]
            found[choice.metric] = round(float(scores[choice.model]), 4)
        if len(choice.acceptance):
            found["good_enough"] = by_model(choice.acceptance).get(choice.model or "", "unknown")
        metrics[choice.target] = found
    return metrics
