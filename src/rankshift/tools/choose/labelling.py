"""A folder that holds a request for labels: reading its answers, and asking for more."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rankshift.analysis.facts import Caveat, InputWarning
from rankshift.columns.options import ColumnOptions
from rankshift.config.findings import MarkOptions
from rankshift.errors import InputError, option
from rankshift.readers.tables import Table
from rankshift.tools.choose.answers import (
    TO_LABEL,
    AnswerClasses,
    answerable,
    check_nothing_is_lost,
    read_answers,
    write_form,
)
from rankshift.tools.choose.asking import draw_round, item_values
from rankshift.tools.choose.caveats import Changed, FewLeft, NoImages, Unanswered
from rankshift.tools.choose.labelling_page import PAGE, write_labelling_page
from rankshift.tools.choose.marked_tables import MarkedAnswers
from rankshift.tools.choose.pool import Pool
from rankshift.tools.choose.request import REQUEST, Request
from rankshift.tools.choose.vote import Vote


@dataclass
class Labelling:
    """Nothing is written until `ask` or `write_page` is called."""

    pool: Pool
    folder: Path
    request: Request
    answers: dict[str, str] = field(default_factory=dict)
    caveats: list[Caveat] = field(default_factory=list)

    def take(self, answers: dict[str, str], tables: Sequence[Table]) -> None:
        """Goes on with these answers, of which some were read from `tables`."""
        self.answers = answers
        if changed := self.request.changed_models(self.pool):
            self.caveats.append(Changed(changed))
        self.caveats += [InputWarning(text) for table in tables for text in table.warnings]
        if not answers:
            self.caveats.append(Unanswered(len(self.request.asked), len(self.request.asked)))

    def ask(self, more: int, vote: Vote, metric: str, seed: int, form: str = TO_LABEL) -> None:
        """Adds a round of `more` items to the request, and writes the form."""
        request, pool = self.request, self.pool
        if (left := pool.size - len(request.asked)) < more:
            self.caveats.append(FewLeft(left))
        if not left:
            return
        answers = {**request.answers, **self.answers}
        check_nothing_is_lost(self.folder / form, answers, request, pool)
        values = item_values(pool, vote, metric, request, answers)
        request = draw_round(pool, vote.top_class, values, request, more, seed)
        self.request = replace(request, answers=answers)
        self.request.write(self.folder / REQUEST)
        write_form(self.folder / form, self.request)

    def write_page(self, images: Mapping[str, Path], folder: Path) -> None:
        """The labelling page, if any item still waits for its answer."""
        items, answers = self.request.asked_items, {**self.request.answers, **self.answers}
        if not images or len(answers) == len(items):
            return
        findings, rounds = self.request.findings, self.request.rounds.tolist()
        shown = findings or self.pool.classes, images, rounds, bool(findings)
        if absent := write_labelling_page(folder / PAGE, items, answers, *shown):
            self.caveats.append(NoImages(absent))


def open_labelling(
    pool: Pool,
    folder: Path,
    answers: Sequence[Table],
    columns: ColumnOptions,
    marks: MarkOptions,
    *,
    keep_request: bool,
    afresh: str,
) -> Labelling:
    """The folder's request, if any, checked against the pool. `afresh` says how to drop it."""
    if not (path := folder / REQUEST).exists():
        if answers:
            raise no_request(answers[0], folder)
        return Labelling(pool, folder, Request.empty(pool))
    request = Request.read(path)
    request.check_items(pool, path, afresh)
    labelling = Labelling(pool, folder, request)
    if not keep_request:
        request.check_predictions(pool, path, afresh)
    if answers:
        labelling.take(answers_to(request, answers, pool, columns, marks), answers)
    return labelling


def answers_to(
    request: Request,
    tables: Sequence[Table],
    pool: AnswerClasses,
    columns: ColumnOptions,
    marks: MarkOptions,
) -> dict[str, str]:
    """As `read_answers`, with findings in any layout."""
    marked = MarkedAnswers(request.items, answerable(request, pool), marks, columns)
    rows_of = marked if request.findings else None
    return read_answers(tables, request, pool, columns.missing, rows_of)


def no_request(answers: Table, folder: Path) -> InputError:
    return InputError(
        f"{answers.path} can't be used, as {folder} holds no request ({REQUEST})\n  Use "
        f"the folder in which {option('--ask')} was run: it knows how the items were drawn."
    )
