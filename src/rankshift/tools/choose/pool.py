"""The models' predictions for one unlabelled target, in one set of classes."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.analysis.evidence import CellKey, Evidence, Predictions, Target
from rankshift.analysis.tasks.classes.grades import with_grades
from rankshift.analysis.tasks.classes.views import CellScores, ClassView, mapped_columns
from rankshift.analysis.tasks.findings.task import check_options
from rankshift.analysis.tasks.yes_no.question import Question, find_question
from rankshift.analysis.tasks.yes_no.thresholds import DEFAULT_THRESHOLD
from rankshift.analysis.tasks.yes_no.views import risks_and_order
from rankshift.analysis.units import find_units
from rankshift.analysis.views import PartItems
from rankshift.config.analysis import Options
from rankshift.datasets.finding_spaces import columns_by_finding, scores_in_space
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError, option, suggest
from rankshift.readers.spelling import name_key
from rankshift.stats.metrics import KAPPA
from rankshift.stats.tallies import Floats, Ints
from rankshift.stats.thresholds import lowest_positive
from rankshift.stats.yes_no import CLASSES, OF_ONE_FINDING, both_sides

DIGITS = 6  # of a score, that a change of the predictions must reach


@dataclass(frozen=True)
class Pool:
    """Items are sorted by name, so that no result depends on the order of a file's rows."""

    view: ClassView  # whose truth is a placeholder
    question: Question | None
    thresholds: Mapping[CellKey, float]
    ensembles: frozenset[str] = frozenset()  # models that are declared to be made of others
    adapted: frozenset[str] = frozenset()  # models that may change with the answers
    local: frozenset[str] = frozenset()  # those of them that are fitted to this target's
    of_findings: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return self.view.target.name

    @property
    def classes(self) -> tuple[str, ...]:
        return self.view.classes

    @property
    def kind(self) -> str:
        """What its `classes` are."""
        return "findings" if self.of_findings else "classes"

    @property
    def space(self) -> LabelSpace | None:
        return self.view.space

    @property
    def dataset(self) -> str:
        return str(self.view.target.parts[""]["dataset"].iloc[0])

    @property
    def plain(self) -> Self:
        """Without the adapted models, which have no part in the vote or the request."""
        if self.adapted.isdisjoint(self.models):
            return self
        return self.among([model for model in self.models if model not in self.adapted])

    @property
    def models(self) -> list[str]:
        return list(self.view.predictions)

    @property
    def size(self) -> int:
        return len(self.view.parts[""].rows)

    @cached_property
    def items(self) -> pd.Series:
        return self.view.column("item", "").reset_index(drop=True)

    @cached_property
    def groups(self) -> Ints:
        """Numbered from 0. An item without a group is one of its own."""
        return np.unique(self.view.parts[""].units, return_inverse=True)[1]

    @property
    def has_groups(self) -> bool:
        return bool((self.view.column("group", "") != "").any())

    @property
    def leaked(self) -> NDArray[np.bool_]:
        """The items that leak from a study's training data."""
        if "leaked" not in self.view.target.parts[""]:
            return np.zeros(self.size, np.bool_)
        return self.view.column("leaked", "").to_numpy(bool)

    @property
    def grades(self) -> Floats:
        """Each class's, or none if they have no order."""
        grades = self.view.grades or {}
        return np.array([grades[name_key(label)] for label in self.classes if grades], np.float64)

    @property
    def is_positive(self) -> NDArray[np.bool_]:
        assert self.question is not None
        return np.array([self.question.is_positive(label) for label in self.classes])

    def questions(self, metric: str) -> list[tuple["Pool", str]]:
        """The pools, each with its metric, of whose scores this one's is the mean."""
        return [(self, metric)]

    def cells(self, model: str) -> Iterator["PoolCell"]:
        for predictions in self.view.predictions[model]:
            scores = self.view.scored_cell(predictions)
            yield PoolCell(self, scores, self.thresholds.get(predictions.key, np.nan))

    def probabilities(self, model: str) -> Floats:
        """The mean over a model's folds and seeds: shape (items, classes)."""
        total = sum(cell.probabilities for cell in self.cells(model))
        return np.asarray(total) / len(self.view.predictions[model])

    def at(self, positions: Ints) -> Self:
        """The pool of some of the items."""
        part = self.view.parts[""]
        some = PartItems(part.rows[positions], part.truth[positions], part.units[positions])
        return replace(self, view=replace(self.view, parts={"": some}))

    def among(self, models: Sequence[str]) -> Self:
        predictions = {model: self.view.predictions[model] for model in models}
        return replace(self, view=replace(self.view, predictions=predictions))

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """A hash of each model's scores as they were read, which no label space changes."""

        def ordered(cell: Predictions) -> Floats:
            columns = sorted(range(len(cell.classes)), key=lambda c: name_key(cell.classes[c]))
            return cell.scores[:, columns]

        return {m: self._hash(map(ordered, cells)) for m, cells in self.view.predictions.items()}

    def _hash(self, by_cell: Iterable[Floats]) -> str:
        rows = self.view.parts[""].rows
        rounded = (scores[rows].round(DIGITS) + 0.0 for scores in by_cell)  # no negative zero
        digests = sorted(hashlib.sha256(scores.tobytes()).digest() for scores in rounded)
        return hashlib.sha256(b"".join(digests)).hexdigest()[:24]


@dataclass(frozen=True)
class FindingsPool(Pool):
    """Its classes are findings, each of which is a yes-or-no question about the same items.

    Every cell has a column per finding, in their order. `thresholds` is empty.
    """

    finding_thresholds: Mapping[tuple[CellKey, str], float] = field(default_factory=dict)
    unshared: tuple[str, ...] = ()  # findings that are left out, as only some models have them
    of_findings: ClassVar[bool] = True

    @cached_property
    def by_finding(self) -> tuple[Pool, ...]:
        """Pools of the classes negative and positive."""
        return tuple(map(self._of_finding, range(len(self.classes))))

    def questions(self, metric: str) -> list[tuple[Pool, str]]:
        return [(pool, OF_ONE_FINDING.get(metric, metric)) for pool in self.by_finding]

    def probabilities(self, model: str) -> Floats:
        """An outside model's may exceed 1."""
        cells, rows = self.view.predictions[model], self.view.parts[""].rows
        return np.asarray(sum(cell.scores[rows] for cell in cells)) / len(cells)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """A word per finding, so that fewer findings are no change."""
        columns = range(len(self.classes))
        return {
            model: " ".join(self._hash(c.scores[:, n] for c in cells)[:8] for n in columns)
            for model, cells in self.view.predictions.items()
        }

    def _of_finding(self, column: int) -> Pool:
        def sides(cell: Predictions) -> Predictions:
            logits = None if cell.logits is None else cell.logits[:, [column]] * [0, 1]
            scores = np.asarray(both_sides(cell.scores[:, column]), np.float64)
            as_classes = replace(cell, classes=CLASSES, support=None, of_findings=False)
            return replace(as_classes, scores=scores, logits=logits)

        cells = {model: [*map(sides, its)] for model, its in self.view.predictions.items()}
        view = replace(self.view, space=None, classes=CLASSES, predictions=cells)
        finding, known = self.classes[column], self.finding_thresholds
        thresholds = {c.key: known.get((c.key, finding), DEFAULT_THRESHOLD) for c in view.cells}
        return Pool(view, Question([view], CLASSES, CLASSES[1:]), thresholds)


@dataclass(frozen=True)
class PoolCell:
    """One fold and seed of a model. Arrays have a row per item."""

    pool: Pool
    read: CellScores
    threshold: float

    @cached_property
    def _columns(self) -> Ints:
        """The class of each column, or one past the last for a label outside the classes."""
        classes = self.pool.classes
        return np.array(
            [classes.index(c) if c in classes else len(classes) for c in self.read.classes]
        )

    def _in_classes(self, values: Floats, absent: float) -> Floats:
        if self.read.classes == self.pool.classes:
            return values
        spread = np.full((len(values), len(self.pool.classes) + 1), absent)
        spread[:, self._columns] = values
        return spread[:, :-1]

    @property
    def probabilities(self) -> Floats:
        scores = self._in_classes(self.read.scores, 0).clip(0) + 1e-12  # for rows of zeros
        return scores / scores.sum(axis=1, keepdims=True)

    def decisions(self, yes_no: bool) -> Ints:
        if yes_no:
            return (self._risks_and_order[0] >= lowest_positive(self.threshold)).astype(np.intp)
        return self._columns[self.read.predicted]

    def ranks(self, yes_no: bool) -> Ints:
        """For each class, the number of distinct scores below the item's."""
        if yes_no:
            risks, order = self._risks_and_order
            ranks = _dense_ranks(risks if order is None else order)
            return np.column_stack([ranks.max() - ranks, ranks])
        scores = self._in_classes(self.read.ranking_scores, -np.inf)
        return np.array([_dense_ranks(column) for column in scores.T]).T

    @cached_property
    def _risks_and_order(self) -> tuple[Floats, Floats | None]:
        assert self.pool.question is not None
        return risks_and_order(self.read, self.pool.question)


def _dense_ranks(values: Floats) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def make_pool(
    evidence: Evidence,
    name: str,
    options: Options,
    space: LabelSpace | None,
    thresholds: Mapping[CellKey, float] | None = None,
) -> Pool:
    """The target `name`, whose labels are never read. Without `thresholds`, `options` gives one."""
    target = next(target for target in evidence.targets if target.name == name)
    order = [model.name for model in evidence.models if model.name not in evidence.left_out]
    cells = [
        c for c in evidence.predictions if c.target == name and c.model in order and not c.repeat
    ]
    target, cells = _in_one_part(target, cells)
    if of_findings := any(cell.of_findings for cell in cells):
        check_options(options)
        classes, unshared = _shared_findings(cells, space, options.finding)
        cells = [_in_findings(cell, classes, space) for cell in cells]
    elif space is None:
        names = sorted({label for cell in cells for label in cell.classes}, reverse=True)
        classes = tuple(sorted({name_key(label): label for label in names}.values()))
    else:
        classes = tuple(sorted(space.classes))
        if outside := [c.model for c in cells if not (c.labels_only or mapped_columns(c, space))]:
            raise InputError(
                f"no class of the model '{outside[0]}' lies in the label space {space.name}\n"
                f"  Map its classes, or leave it out, or leave out {option('--labels')}."
            )
    units = find_units([target])[name]
    rows = np.argsort(target.parts[""]["item"].to_numpy(str), kind="stable")
    part = PartItems(rows, np.zeros_like(rows), units.of_part[""][rows])
    by_model = {model: [cell for cell in cells if cell.model == model] for model in order}
    predictions = {model: its_cells for model, its_cells in by_model.items() if its_cells}
    view = ClassView(target, space, classes, {"": part}, predictions, units)
    given = DEFAULT_THRESHOLD if options.threshold is None else options.threshold
    if of_findings:
        by_finding = dict.fromkeys(product((cell.key for cell in cells), classes), given)
        return FindingsPool(view, None, {}, finding_thresholds=by_finding, unshared=unshared)
    if options.metric == KAPPA:
        (view,) = with_grades([view], options)
    if thresholds is None:
        thresholds = dict.fromkeys((cell.key for cell in cells), given)
    return Pool(view, find_question([view], options), thresholds)


def _shared_findings(
    cells: Sequence[Predictions], space: LabelSpace | None, named: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those that every model has, or the `named` ones, and those that only some have."""
    own = [columns_by_finding(_trained(cell), space, cell.dataset).keys() for cell in cells]
    names = space.classes if space else sorted({n for c in cells for n in c.classes}, reverse=True)
    spelt = {name_key(name): name for name in names}
    shared = {key for key in spelt if all(key in keys for keys in own)}
    wanted = {name_key((space and space.translate(name)) or name): name for name in named}
    for key in (key for key in wanted if key not in shared):
        model = next(cell.model for cell, keys in zip(cells, own, strict=True) if key not in keys)
        raise InputError(
            f"the model '{model}' has no finding '{wanted[key]}'\n"
            f"  {suggest(wanted[key], sorted(map(spelt.__getitem__, shared)))}"
        )
    if not shared:
        raise InputError(
            "the models have no finding in common\n"
            f"  Name their columns alike, or map the names with {option('--labels')}."
        )
    others = set() if named else set().union(*own) - shared
    return tuple(spelt[k] for k in sorted(wanted or shared)), tuple(
        spelt[k] for k in sorted(others)
    )


def _trained(cell: Predictions) -> list[str]:
    """Its findings, with no name for one that it never saw."""
    support = cell.support or [1] * len(cell.classes)
    return [name if items else "" for name, items in zip(cell.classes, support, strict=True)]


def _in_findings(
    cell: Predictions, findings: tuple[str, ...], space: LabelSpace | None
) -> Predictions:
    if space is None and cell.classes == findings:
        return cell
    mapping = _trained(cell), findings, space, cell.dataset
    logits = None if cell.logits is None else scores_in_space(cell.logits, *mapping)
    scores = scores_in_space(cell.scores, *mapping)
    return replace(cell, classes=findings, scores=scores, logits=logits, support=None)


def _in_one_part(target: Target, cells: list[Predictions]) -> tuple[Target, list[Predictions]]:
    """Held-out data has a part per fold. Each model's first seed is joined across them."""
    if list(target.parts) == [""]:
        return target, cells
    by_model: dict[str, dict[str, Predictions]] = {}
    for cell in cells:
        by_model.setdefault(cell.model, {}).setdefault(cell.part, cell)
    parts, joined = max((list(have) for have in by_model.values()), key=len), []
    for have in (have for have in by_model.values() if have.keys() >= set(parts)):
        frames = [pd.DataFrame(have[part].scores, columns=have[part].classes) for part in parts]
        scores = pd.concat(frames).fillna(0)
        numbers = {"classes": tuple(scores.columns), "scores": scores.to_numpy()}
        joined.append(replace(have[parts[0]], part="", support=None, logits=None, **numbers))
    items = pd.concat([target.parts[part] for part in parts], ignore_index=True)
    return replace(target, parts={"": items}), joined
