"""What `adapt` reads: the site's predictions with its answers, and home's with its truth."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from rankshift.analysis.adapting.cross_fitting import Answers, as_labels, is_usable
from rankshift.analysis.decision_rule import FindingsRule
from rankshift.analysis.evidence import Evidence
from rankshift.analysis.facts import Caveat, InputWarning
from rankshift.columns.groups import Grouping
from rankshift.columns.items import read_items, truth_item_column
from rankshift.columns.scans import is_review
from rankshift.columns.truth import Fit, Labels, choose_labels, class_fit
from rankshift.config.analysis import Options
from rankshift.config.group_nouns import group_noun
from rankshift.datasets.finding_spaces import marks_in_space
from rankshift.errors import InputError, comma_list, option, suggest
from rankshift.inputs.gathering import Gathered, gather_evidence
from rankshift.inputs.settings import InputSettings
from rankshift.readers.references import reference_hash
from rankshift.readers.spelling import without_zero_fraction
from rankshift.readers.tables import Table
from rankshift.readers.tables.data_frames import is_same_source, load_table
from rankshift.readers.tables.labelling_exports import is_label_studio
from rankshift.stats.tallies import Ints
from rankshift.tools.adapt import caveats
from rankshift.tools.adapt.options import AdaptOptions
from rankshift.tools.adapt.saved import ClassMap, ModelForm
from rankshift.tools.choose.answers import (
    CANT_TELL,
    OTHER,
    ItemFinder,
    Labelled,
    answer_rows,
    class_of,
    codes_of,
    labelled_items,
    read_answers,
)
from rankshift.tools.choose.caveats import OnlyFlagged, OtherFindings, Unanswered, UnsharedFindings
from rankshift.tools.choose.folder import RequestFolder
from rankshift.tools.choose.marked_tables import MarkedAnswers, Rows
from rankshift.tools.choose.options import ChooseOptions
from rankshift.tools.choose.pool import FindingsPool, Pool, make_pool
from rankshift.tools.choose.reading import HOME, SITE, named_as, own_rule, read_site
from rankshift.tools.choose.request import REQUEST, Request
from rankshift.tools.choose.reviews import Review, read_review, without_reviews


@dataclass(frozen=True)
class Site:
    pool: Pool
    classes: ClassMap
    labelled: Labelled  # in the pool's classes
    caveats: Sequence[Caveat] = ()
    layouts: Mapping[str, str] = field(default_factory=dict)
    group: str = "group"  # what sentences call one
    review: Review | None = None

    @cached_property
    def decided(self) -> Labelled:
        """In the classes that are decided between."""
        if self.pool.of_findings:
            return self.labelled
        return replace(self.labelled, classes=self.classes.columns[self.labelled.classes])

    @cached_property
    def answers(self) -> Answers:
        """As `decided`, without those that lie outside the classes."""
        rows, labels = self.decided.rows, self.decided.classes
        every = Answers(rows, labels, 1 / self.labelled.chances[rows])
        return every if self.pool.of_findings else every.at(labels < len(self.classes.names))

    @cached_property
    def by_finding(self) -> list["Site"]:
        """Each as a yes-or-no question."""
        assert isinstance(self.pool, FindingsPool)
        return [
            Site(pool, ClassMap.of(pool), self.labelled.of_finding(finding), group=self.group)
            for finding, pool in enumerate(self.pool.by_finding)
        ]

    @property
    def answered_groups(self) -> int:
        return len(np.unique(self.pool.groups[self.answers.rows]))


def random_sample(pool: Pool, answers: Mapping[str, str]) -> Labelled:
    """Of `answers` for items that all had the same chance."""
    rows = np.flatnonzero(pool.items.isin(list(answers)))
    classes = codes_of(map(answers.__getitem__, pool.items.iloc[rows]), Request.empty(pool), pool)
    return _with_equal_chances(pool, rows, classes)


def _with_equal_chances(pool: Pool, rows: Ints, classes: Ints) -> Labelled:
    usable = is_usable(classes)
    return Labelled(rows[usable], classes[usable], np.full(pool.size, usable.sum() / pool.size))


def as_predicted(options: AdaptOptions) -> AdaptOptions:
    """With the question that the model of `scan` or `predict` answered: its findings, or the yes
    or no by which a review's events were flagged."""
    rule = own_rule(options.predictions)
    if isinstance(rule, FindingsRule):
        return replace(options, findings=True)
    if rule is None or options.named_classes or options.labels or rule.score.counted:
        return options
    is_reviewed = any(is_review(load_table(source, "the answers")) for source in options.answers)
    return replace(options, positive=rule.score.positive) if is_reviewed else options


def read_answered_site(options: AdaptOptions) -> Site:
    given = [load_table(source, "the answers") for source in options.answers]
    tables = without_reviews(given)
    # The column of labels is the answers' or home's.
    choosing = options.part(ChooseOptions, out=options.request, home=None, label_column=None)
    folder = None if options.request is None else _request_folder(options.request, choosing)
    gathered, group_column = _gather(choosing, folder, tables)
    pool = make_pool(gathered.evidence, SITE, options.part(Options), options.space)
    found: list[Caveat] = [*_input_caveats(gathered.evidence)]
    if isinstance(pool, FindingsPool) and pool.unshared:
        found.append(UnsharedFindings(pool.unshared))
    if averaged := [model for model in pool.models if ModelForm.of(pool, model).runs > 1]:
        found.append(caveats.MeanOfRuns(averaged))
    if folder is None:
        answers = _sampled_answers(tables, pool, options, found)
        labelled, asked = random_sample(pool, answers), len(answers)
    else:
        labelling = folder.open(pool, tables, options.keep_request)
        answers, asked = labelling.answers, len(labelling.request.asked)
        labelled = labelled_items(answers, labelling.request, pool)
        found += labelling.caveats
    said = list(answers.values())
    if asked > len(said) or CANT_TELL in said:
        found.append(Unanswered(asked, asked - len(said), said.count(CANT_TELL)))
    if OTHER in said:
        found.append(OtherFindings(said.count(OTHER)))
    if review := read_review(given, pool):
        found.append(OnlyFlagged(len(review.rows), review.unused))
    unnamed = labelled.rows[(pool.view.column("group", "") == "").to_numpy()[labelled.rows]]
    if len(unnamed):
        pool = _with_copies_together(pool, unnamed, gathered.images.get(SITE, {}))
        some = len(unnamed) * (len(unnamed) < len(labelled.rows))
        found.insert(0, caveats.NoPatients(some, by_images=bool(gathered.images)))
    noun = group_noun(group_column)
    return Site(pool, ClassMap.of(pool), labelled, found, gathered.layouts, noun, review)


def _with_copies_together(pool: Pool, rows: Ints, images: Mapping[str, Path]) -> Pool:
    """Those of the `rows` whose `images` are near duplicates become one group."""
    if not len(rows := rows[pool.items.iloc[rows].isin(list(images)).to_numpy()]):
        return pool
    from rankshift.tools.audit.clusters import copy_clusters, joined  # which loads Pillow

    files = [images[item] for item in pool.items.iloc[rows]]
    hashes = list(map(reference_hash, files))
    with TemporaryDirectory() as cache:
        clusters = copy_clusters(
            hashes, dict(zip(hashes, map(str, files), strict=True)), Path(cache)
        )
    first = np.unique(clusters, return_index=True)[1]
    part = replace(pool.view.parts[""], units=joined(pool.groups, rows, rows[first[clusters]]))
    return replace(pool, view=replace(pool.view, parts={"": part}))


def _input_caveats(evidence: Evidence) -> Iterator[Caveat]:
    yield from map(InputWarning, evidence.warnings)
    yield from (InputWarning(f"{m} is left out: {why}") for m, why in evidence.left_out.items())


def _request_folder(path: Path, choosing: ChooseOptions) -> RequestFolder:
    if not (path / REQUEST).is_file():
        raise InputError(
            f"{option('--request')}: {path} holds no request ({REQUEST})\n"
            f"  Give the folder in which `choose` was run with {option('--ask')}."
        )
    return RequestFolder(path, choosing, "ask again with `choose`, in another folder")


def _gather(
    choosing: ChooseOptions, folder: RequestFolder | None, tables: Sequence[Table]
) -> tuple[Gathered, str]:
    """The site, and the column that its groups are from: that of the items, the request or the
    answers."""
    if folder is not None:
        choosing = folder.with_remembered_items(choosing)
    group = choosing.group
    naming = [table for table in tables if group and table.find(group)]
    if group and naming and choosing.items is None:
        gathered = read_site(replace(choosing, group=None, group_within=None))
        evidence = _with_groups_of(naming, gathered.evidence, choosing)
        return replace(gathered, evidence=evidence), group
    gathered = read_site(choosing)
    if folder is None or group or choosing.group_pattern:
        return gathered, gathered.group_column
    evidence, column = folder.with_remembered_groups(gathered.evidence)
    return replace(gathered, evidence=evidence), column or gathered.group_column


def _with_groups_of(tables: Sequence[Table], site: Evidence, options: ChooseOptions) -> Evidence:
    """Items that the answers don't list stay without a group."""
    (target,) = site.targets
    items, notes = target.parts[""]["item"].tolist(), list(site.warnings)
    find_item, group_of = ItemFinder(items, items), dict[str | None, str]()
    for table in tables:
        names = _items_in(table, options.item_column)
        groups = Grouping.of(options).read(names, partial(_cells, table), table.path, notes)
        group_of |= zip(map(find_item, names), groups, strict=True)
    part = target.parts[""].assign(group=[group_of.get(item, "") for item in items])
    return replace(site, targets=[replace(target, parts={"": part})], warnings=notes)


def _cells(table: Table, name: str) -> pd.Series:
    return table.text(table.column(name))


def _items_in(table: Table, column: str | None) -> pd.Series:
    return read_items(table, table.find(column) if column else truth_item_column(table))


def _sampled_answers(
    tables: Sequence[Table], pool: Pool, options: AdaptOptions, found: list[Caveat]
) -> dict[str, str]:
    """Any item may be answered. Adds to `found`."""
    everything = replace(Request.empty(pool), asked=np.arange(pool.size))
    rows_of = partial(_sampled_rows, pool=pool, options=options, found=found)
    answers = read_answers(tables, everything, pool, options.missing, rows_of)
    for source in (s for s in options.answers if isinstance(s, Path | str)):
        path = Path(source).parent / REQUEST
        if path.is_file() and answers and answers.keys() <= {*Request.read(path).asked_items}:
            raise InputError(
                f"{source} answers the request beside it, whose items are no random sample\n"
                f"  Add {option('--request', str(path.parent))}."
            )
    found += [InputWarning(text) for table in tables for text in table.warnings]
    return answers


def _sampled_rows(table: Table, pool: Pool, options: AdaptOptions, found: list[Caveat]) -> Rows:
    """As `answer_rows`, of any table that `compare` takes as a truth."""
    groups, notes = [*filter(None, [options.group, options.group_within])], list[str]()
    if pool.of_findings:
        rows = MarkedAnswers(pool.items, pool, options, options.columns, groups, notes)(table)
    else:
        rows = _class_rows(table, pool, options, groups, notes)
    found += map(InputWarning, notes)
    if not options.only_predicted:
        return rows
    find_item = ItemFinder(pool.items.tolist(), pool.items.tolist())
    kept = [row for row in rows if find_item(row[1])]
    if lacking := len(rows) - len(kept):
        found.append(InputWarning(f"{table.path}: {lacking:,} rows have no predictions"))
    return kept


def _class_rows(
    table: Table, pool: Pool, options: AdaptOptions, groups: Sequence[str], notes: list[str]
) -> Rows:
    if is_label_studio(table) or (table.find("answer") and not options.label_column):
        return answer_rows(table, pool.classes)

    def fit(labels: Labels) -> Fit:
        known = {class_of(name, pool, options.missing) or name for name in labels.classes}
        return class_fit(known - {OTHER, CANT_TELL}, pool.classes)

    items = _items_in(table, options.item_column)
    taken = [str(items.name), *groups]
    labels, doubts = choose_labels(table, options.columns, fit, taken, {c: c for c in pool.classes})
    notes += doubts
    names = map(without_zero_fraction, labels.values)
    return list(zip(items.index, items.tolist(), names, strict=True))


def read_home(options: AdaptOptions, site: Site) -> Site:
    """With all its labels, and in the `site`'s classes."""
    truth = load_table(options.home_truth, "the truth at home")
    # The columns that only the site has.
    absent = {
        name: None
        for name in ("group", "group_within", "item_column")
        if not truth.find(getattr(options, name) or "")
    }
    absent |= {"group_within": None} if "group" in absent else {}
    if is_same_source(options.home, options.predictions):
        raise InputError(f"{option('--home')} names the site's own predictions\n  Give home's.")
    settings = options.part(InputSettings, images={}, **absent)
    gathered = gather_evidence({HOME: (options.home_truth, options.home)}, settings)
    evidence = named_as(gathered.evidence, site.pool.models, lone_ones_too=True)
    findings = site.pool.classes if site.pool.of_findings else ()
    pool = make_pool(evidence, HOME, options.part(Options, finding=findings), options.space)
    if lacking := [model for model in site.pool.models if model not in pool.models]:
        raise InputError(
            f"{option('--home')} has no predictions of {comma_list(lacking)}\n"
            f"  Name a model's files alike, or pair them with {option('--models')}."
        )
    pool = pool.among(site.pool.models)
    pool = replace(pool, view=replace(pool.view, classes=site.pool.classes))
    codes = _true_marks(pool) if findings else _true_classes(pool, truth.path)
    labelled = _with_equal_chances(pool, np.arange(pool.size), codes)
    return Site(pool, site.classes, labelled, [*_input_caveats(evidence)], gathered.layouts)


def _true_marks(pool: Pool) -> Ints:
    marks = marks_in_space(pool.view.target.parts[""], pool.classes, pool.space)
    return as_labels(marks[pool.view.parts[""].rows])


def _true_classes(pool: Pool, path: Path) -> Ints:
    labels = pool.view.column("label", "").reset_index(drop=True)
    known = {label: class_of(label, pool, ()) for label in labels.unique()}
    for label in (label for label in known if known[label] is None):
        raise InputError(
            f"{path} has the class '{label[:60]}', which the site's predictions lack\n"
            f"  {suggest(label, pool.classes)} If the predictions don't name all classes, list "
            f"them with {option('--class-order')}. Otherwise, map it with {option('--labels')}."
        )
    return pd.Index([*pool.classes, OTHER]).get_indexer(labels.map(known))
