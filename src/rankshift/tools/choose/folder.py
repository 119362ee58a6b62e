"""The output folder of `choose`, which remembers the items, their groups and the answers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rankshift.analysis.evidence import Evidence
from rankshift.columns.options import ColumnOptions
from rankshift.config.findings import MarkOptions
from rankshift.errors import InputError, option
from rankshift.output import has_text, output_file, paths_among
from rankshift.progress import say
from rankshift.readers.tables import Table, read_table
from rankshift.tools.choose.answers import OTHER, TO_LABEL, read_answers
from rankshift.tools.choose.labelling import Labelling, answers_to, no_request, open_labelling
from rankshift.tools.choose.labelling_page import PAGE
from rankshift.tools.choose.options import ChooseOptions
from rankshift.tools.choose.pool import Pool
from rankshift.tools.choose.request import REQUEST, Request


class RequestFolder:
    """The request, its form and its page outlive the results, so they are kept apart from them."""

    def __init__(self, path: Path, options: ChooseOptions, afresh: str = "") -> None:
        """`afresh` says how to start a new request."""
        self.path, is_ours = path, has_text("<title>Label frames</title>")
        self.page = output_file(path / PAGE, "choose", options.inputs(), is_ours)
        self.request = Request.read(path / REQUEST) if (path / REQUEST).exists() else None
        self.afresh = afresh or f"start a new request with another {option('--out')}"
        if self.request is not None:
            self.request.check_kind(options.has_findings, path / REQUEST, self.afresh)
        self.marks = options.part(MarkOptions)
        self.columns = ColumnOptions(missing=options.missing, negative=options.negative)
        form, fix = path / TO_LABEL, f"Move it away, or give another {option('--out')}."
        if options.ask and form.resolve() in paths_among(replace(options, answers=()).inputs()):
            raise InputError(f"{form} is an input, and the new form would replace it\n  {fix}")
        if options.ask and form.exists() and self.request is None:
            raise InputError(f"{form} has no request, and a new form would replace it\n  {fix}")

    def with_remembered_items(self, options: ChooseOptions) -> ChooseOptions:
        """Without a table of items, the one that the request was made with."""
        request = self.request
        if options.items is not None or request is None or not request.items_were_listed:
            return options
        if options.group not in (None, request.group_column):
            return options  # that column must be in the predictions
        table = request.items.to_frame(options.item_column or "item")
        return replace(options, items=table, group=None, group_within=None)

    def with_remembered_groups(self, evidence: Evidence) -> tuple[Evidence, str]:
        """For a run that names no groups. Also gives the column that they were read from."""
        if self.request is None or not self.request.groups:
            return evidence, ""
        (target,) = evidence.targets
        group_of = dict(zip(self.request.items, self.request.groups, strict=True))
        part = target.parts[""].assign(group=lambda rows: rows["item"].map(group_of).fillna(""))
        targets = [replace(target, parts={"": part})]
        return replace(evidence, targets=targets), self.request.group_column

    def open(self, pool: Pool, given: Sequence[Table], keep_request: bool) -> Labelling:
        """With the earlier answers and those `given`, which may correct but never erase one."""
        labelling = open_labelling(
            pool,
            self.path,
            [],
            self.columns,
            self.marks,
            keep_request=keep_request,
            afresh=self.afresh,
        )
        request = labelling.request
        if given and self.request is None:
            raise no_request(given[0], self.path)
        unanswered = replace(request, answers={})
        new = answers_to(unanswered, given, pool, self.columns, self.marks)
        earlier = {item: label for item, label in self._answers().items() if item not in new}
        if OTHER in earlier.values() and request.classes and {*pool.classes} - {*request.classes}:
            raise InputError(
                f"{self.path / REQUEST}: some answers lay outside the classes of that time\n"
                f"  Give all {option('--answers')} again."
            )
        if given or earlier:
            earlier = read_answers([], replace(request, answers=earlier), pool)
            labelling.take(earlier | new, given)
        return labelling

    def _answers(self) -> Mapping[str, str]:
        if self.request is None:
            return {}
        if self.request.classes or not (path := self.path / "asked.csv").exists():
            return self.request.answers
        # A request of format 1 lacks the answers that came after its last round.
        table = read_table(path)
        rows = zip(table.text("item"), table.text("label"), strict=True)
        return {**self.request.answers, **{item: label for item, label in rows if label}}

    def remember(self, labelling: Labelling, items_were_listed: bool, group_column: str) -> None:
        pool = labelling.pool
        if len(labelling.request.asked):
            replace(
                labelling.request,
                answers=labelling.answers,
                classes=pool.classes,
                items_were_listed=items_were_listed,
                groups=pool.view.column("group", "").tolist() if pool.has_groups else (),
                group_column=group_column,
            ).write(self.path / REQUEST)

    def write_page(self, labelling: Labelling, images: Mapping[str, Path]) -> None:
        """Without images, a page stays for as long as it shows the frames that wait for a label."""
        asked, page = len(labelling.request.asked), self.path / PAGE
        if not (images or page.exists()):
            return
        if not images and len(labelling.answers) < asked:
            if self.request is not None and len(self.request.asked) == asked:
                return
            say(f"{page} lacks the new frames, and is removed. {option('--images')} makes it anew.")
        with self.page.writing() as staging:
            labelling.write_page(images, staging)
