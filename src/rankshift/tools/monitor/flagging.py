"""By which threshold items are flagged. The reference's holds for the new items too."""

from collections.abc import Sequence
from dataclasses import replace

from rankshift.analysis.decision_rule import DecisionRule, FindingsRule, ScoreRule
from rankshift.analysis.tasks.yes_no.thresholds import DEFAULT_THRESHOLD, GIVEN
from rankshift.columns.scores import check_named_classes
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import InputError, option
from rankshift.readers.spelling import name_key
from rankshift.tools.monitor.batches import Batch
from rankshift.tools.monitor.options import MonitorOptions
from rankshift.tools.monitor.signs import Outputs


def flagged_outputs(reference: Batch, options: MonitorOptions, is_stored: bool) -> Outputs:
    """With the model's own rule, unless the options give another."""
    own = reference.outputs
    if not is_stored:
        own = own.with_rule(None if options.space else reference.rule, reference.place)
    if (rule := own.own_rule) is None and is_stored:
        return own  # Its signs are fixed, and the options are for the answers.
    if not isinstance(rule, FindingsRule):
        rule = _of_classes(rule, own.classes, options)
    elif options.threshold is not None:
        rule = replace(rule, thresholds=(options.threshold,) * len(rule.findings))
    if is_stored and rule != own.rule:
        raise InputError(
            f"{reference.place} was made with another threshold or other positive classes\n"
            "  Leave those options out, or give a file of `predict` as the reference."
        )
    return replace(own, rule=rule or own.rule)


def _of_classes(
    rule: DecisionRule | None, classes: Sequence[str], options: MonitorOptions
) -> DecisionRule | None:
    check_named_classes(options.columns, classes)
    if options.named_classes:
        named = {Vocabulary(classes).find(name) for name in options.named_classes}
        positive = tuple(c for c in classes if (c in named) == bool(options.positive))
        if rule is None or {*map(name_key, positive)} != {*map(name_key, rule.score.positive)}:
            rule = DecisionRule(ScoreRule(positive), DEFAULT_THRESHOLD, GIVEN)
    if options.threshold is not None:
        if rule is None:
            raise InputError(
                f"{option('--threshold')} needs a yes-or-no question\n  Add {option('--positive')}."
            )
        rule = replace(rule, threshold=options.threshold)
    return rule
