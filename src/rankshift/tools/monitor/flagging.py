"""By which threshold items are flagged. The reference's holds for the new items too."""

from dataclasses import replace

from rankshift.analysis.decision_rule import DecisionRule, ScoreRule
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
    given = _of_findings(own, options) if own.of_findings else _of_classes(own, options)
    if is_stored and given != own:
        raise InputError(
            f"{reference.place} was made with another threshold or other positive classes\n"
            "  Leave those options out, or give a file of `predict` as the reference."
        )
    return given


def _of_findings(own: Outputs, options: MonitorOptions) -> Outputs:
    if options.threshold is None:
        return own
    return replace(own, thresholds=(options.threshold,) * len(own.classes))


def _of_classes(own: Outputs, options: MonitorOptions) -> Outputs:
    check_named_classes(options.columns, own.classes)
    rule = own.rule
    if options.named_classes:
        named = {Vocabulary(own.classes).find(name) for name in options.named_classes}
        positive = tuple(c for c in own.classes if (c in named) == bool(options.positive))
        if rule is None or {*map(name_key, positive)} != {*map(name_key, rule.score.positive)}:
            rule = DecisionRule(ScoreRule(positive), DEFAULT_THRESHOLD, GIVEN)
    if options.threshold is not None:
        if rule is None:
            raise InputError(
                f"{option('--threshold')} needs a yes-or-no question\n  Add {option('--positive')}."
            )
        rule = replace(rule, threshold=options.threshold)
    return replace(own, rule=rule)
