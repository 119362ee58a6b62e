"""Which classes count as positive, and in which label space they are named."""

from collections.abc import Sequence
from dataclasses import dataclass

from rankshift.analysis.tasks.classes.views import ClassView
from rankshift.analysis.views import COMMON, may_select, order_spaces
from rankshift.config.analysis import Options
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError, comma_list, option, suggest
from rankshift.readers.spelling import name_key
from rankshift.stats.yes_no import YES_NO_METRICS

# With two classes, one of these is negative without being said to be.
NEGATIVE_NAMES = frozenset(("0", "false", "no", "neg", "negative", "normal", "healthy", "benign"))


@dataclass(frozen=True)
class Question:
    """`named` are the positive classes, or with `names_negative` the negative ones."""

    views: Sequence[ClassView]  # the targets in the label space that has these classes
    classes: tuple[str, ...]
    named: tuple[str, ...]
    names_negative: bool = False
    has_sides: bool = True  # False: nothing says which of two classes is positive

    @property
    def space(self) -> LabelSpace | None:
        return self.views[0].space

    def is_positive(self, label: str) -> bool:
        return (name_key(label) in map(name_key, self.named)) != self.names_negative


def needs_sides(options: Options) -> bool:
    """Whether the options ask for anything that depends on which class is positive."""
    given = (options.threshold, options.sensitivity, options.specificity, options.prevalence)
    return (
        bool(options.positive or options.negative or options.per_group)
        or bool(options.threshold_from and not options.sets_a_rule)
        or any(value is not None for value in given)
        or any(metric in YES_NO_METRICS[1:] for metric in options.asked_metrics)
    )


def is_requested(options: Options) -> bool:
    return needs_sides(options) or "auroc" in options.asked_metrics


def find_question(views: Sequence[ClassView], options: Options) -> Question | None:
    """The question that the options ask, or that two classes imply.

    It is asked in the first label space, in the report's order, that has the named classes.
    """
    names = [name for name in order_spaces(views) if not name.endswith(COMMON)]
    spaces = [[view for view in views if view.name == name] for name in names]
    if options.positive or options.negative:
        return _named_question(spaces, options)
    classes = _classes(spaces[0])
    negative = tuple(label for label in classes if name_key(label) in NEGATIVE_NAMES)
    if len(classes) == 2 and len(negative) == 1:
        return Question(spaces[0], classes, negative, names_negative=True)
    if not is_requested(options):
        return None
    if len(classes) == 2 and not needs_sides(options):
        return Question(spaces[0], classes, classes[1:], has_sides=False)
    alternative = "" if needs_sides(options) else " For all classes at once, the metric is mauroc."
    raise InputError(
        f"a yes-or-no question needs to know which of the classes {comma_list(classes)} are "
        f"positive\n  Name them with {option('--positive')}, or the others with "
        f"{option('--negative')}.{alternative}"
    )


def _classes(views: Sequence[ClassView]) -> tuple[str, ...]:
    """A space's classes. Native ones are the models', so no target's labels change them."""
    if views[0].space:
        return views[0].classes
    deciding = may_select(views) or views
    names = [name for view in deciding for cell in view.cells for name in cell.classes]
    names += [name for view in deciding for name in view.classes]  # the truth's spelling wins
    return tuple(sorted({name_key(name): name for name in names}.values()))


def _named_question(spaces: Sequence[Sequence[ClassView]], options: Options) -> Question:
    named = options.positive or options.negative
    flag = option("--positive" if options.positive else "--negative")
    wanted = set(map(name_key, named))
    for views in spaces:
        classes = _classes(views)
        if wanted == set(map(name_key, classes)) and len(classes) > 1:
            raise InputError(f"{flag} names every class, which leaves no rest\n  Name fewer.")
        if wanted <= set(map(name_key, classes)):
            return Question(views, classes, named, bool(options.negative))
    known = dict.fromkeys(label for views in spaces for label in _classes(views))
    if unknown := [name for name in named if name_key(name) not in map(name_key, known)]:
        raise InputError(
            *(f"{flag}: there is no class '{name}'\n  {suggest(name, known)}" for name in unknown)
        )
    raise InputError(
        f"{flag}: no one label space has all of {comma_list(named)}\n"
        f"  Choose from: {comma_list(_classes(spaces[0]), 20)}."
    )
