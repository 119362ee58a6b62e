"""`choose`: a model for a site that has no labels, or only a few."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from rankshift.analysis.decision_rule import FindingsRule
from rankshift.analysis.facts import InputWarning
from rankshift.config.analysis import Options
from rankshift.config.group_nouns import group_noun
from rankshift.readers.tables.data_frames import load_table
from rankshift.report.advice import steps_for
from rankshift.report.good_enough import check_good_enough
from rankshift.report.next_steps import first_steps, steps_table
from rankshift.report.terminal import to_lines
from rankshift.tools.choose.analysis import Background, check_metric, make_choice
from rankshift.tools.choose.caveats import OnlyFlagged
from rankshift.tools.choose.conclusions import conclusions
from rankshift.tools.choose.folder import RequestFolder
from rankshift.tools.choose.labelling import Labelling
from rankshift.tools.choose.options import ChooseOptions
from rankshift.tools.choose.pool import make_pool
from rankshift.tools.choose.reading import SITE, own_rule, read_home, read_site
from rankshift.tools.choose.request import Request
from rankshift.tools.choose.results import Choice
from rankshift.tools.choose.reviews import read_review, without_reviews
from rankshift.tools.choose.sections import shift_sentences, write_report
from rankshift.tools.choose.steps import HowToWithFiles, needs
from rankshift.tools.choose.vote import take_vote
from rankshift.tools.skeleton import Outcome, Tool


@dataclass(frozen=True, kw_only=True)
class SiteChoice(Choice, Outcome):
    images: Mapping[str, Mapping[str, Path]] = field(repr=False)  # by site and item
    methods: Mapping[str, Mapping[str, str]] = field(repr=False)

    def answer(self) -> Sequence[str]:
        blocks = [*conclusions(self, self.target, self.group_name), *shift_sentences(self)]
        return to_lines([*blocks, *first_steps(self.next_steps, for_page=False)])

    def further_warnings(self) -> Sequence[str]:
        answer = self.answer()
        return [warning for warning in self.warnings if warning not in answer]

    def save_report(self, folder: Path, figures: bool) -> None:
        write_report(self, folder, self.group_name, self.images, self.methods, figures)

    def check(self, options: ChooseOptions) -> None:
        if options.exit_code:
            check_good_enough(self.acceptance, self.model)


def _choose(options: ChooseOptions) -> SiteChoice:
    """Ranks models without labels, asks for the labels that tell most, and scores by them.

        choice = rankshift.choose("predictions", ask=100, out="site-b")
        # ... site-b/to_label.csv is filled in ...
        choice = rankshift.choose("predictions", answers="site-b/to_label.csv", out="site-b")
        choice.model, choice.choice, choice.verdict

    The result has a data frame for each file that the command writes. Raises InputError with
    every fault found in any table.
    """
    if isinstance(own_rule(options.predictions), FindingsRule):
        options = replace(options, findings=True)
    folder, given = None if options.out is None else RequestFolder(options.out, options), options
    if folder is not None:
        options = folder.with_remembered_items(options)
    tables = [load_table(source, "the answers") for source in options.answers]
    gathered = read_site(options)
    group_column = gathered.group_column
    if folder is not None and not (options.group or options.group_pattern):
        evidence, remembered = folder.with_remembered_groups(gathered.evidence)
        gathered, group_column = replace(gathered, evidence=evidence), remembered or group_column
    analysis = options.part(Options)
    pool = make_pool(gathered.evidence, SITE, analysis, options.space)
    for metric in options.asked_metrics:
        check_metric(pool, metric, leads=metric == options.metric)
    notes = [*gathered.evidence.warnings]
    notes += [f"{model} is left out: {why}" for model, why in gathered.evidence.left_out.items()]
    images, home = dict(gathered.images), None
    if options.home is not None:
        home, at_home = read_home(options, pool, notes)
        images |= at_home

    review = read_review(tables, pool)
    labelling = Labelling(pool, Path(), Request.empty(pool))
    if folder is not None:
        labelling = folder.open(pool, without_reviews(tables), options.keep_request)
    vote = take_vote(pool)
    # New items have no answers yet, and must not count as unanswered.
    answered = labelling.request
    if options.ask:
        labelling.ask(options.ask, vote, options.metric, options.seed)
    if folder is not None:
        folder.remember(labelling, options.items is not None, group_column)
        folder.write_page(labelling, images.get(SITE, {}))
    caveats = [*map(InputWarning, notes), *labelling.caveats]
    caveats += [OnlyFlagged(len(review.rows), review.unused)] if review else []
    background = Background(home, caveats=caveats, group=group_noun(group_column))
    choice = make_choice(pool, vote, answered, labelling, analysis, background)
    if review is not None:
        counts = (review.counts(pool.classes, m, review.called_by(pool, m)) for m in pool.models)
        choice = replace(choice, reviewed=pd.concat(counts, ignore_index=True))
    steps = steps_for(needs(choice, SITE), HowToWithFiles(given, gathered))
    choice = replace(choice, next_steps=steps_table(steps))
    reading = {"Columns": gathered.layouts}
    settings = {pool.kind: ", ".join(pool.classes), "seed": str(options.seed)}
    methods = {**reading, "Predictions, hashed": pool.fingerprints, "Settings": settings}
    return SiteChoice(**vars(choice), reading=reading, images=images, methods=methods)


TOOL = Tool(ChooseOptions, SiteChoice, _choose)
choose = TOOL.function()
