"""Cells that are the output of `scan`, and keep its calls and events unless flags say otherwise."""

from collections.abc import Sequence

from rankshift.analysis.decision_rule import DecisionRule, FindingsRule, ScoreRule
from rankshift.analysis.event_rule import EventRule
from rankshift.analysis.evidence import CellKey, Predictions
from rankshift.analysis.scan_rules import ScanRules
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.events import facts
from rankshift.analysis.tasks.events.calls import Scores, Threshold
from rankshift.analysis.timeline import Timeline
from rankshift.config.analysis import Options
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError, option
from rankshift.readers.spelling import name_key


def common_rule(cells: Sequence[Predictions], options: Options) -> EventRule:
    """With the gap. That also joins the true events, so all models have the same."""
    if options.event_gap is not None:
        return EventRule(gap=options.event_gap, is_exact=True)
    rules = [cell.scan.events for cell in cells if cell.scan and cell.scan.events]
    if len(gaps := sorted({rule.gap for rule in rules})) > 1:
        raise InputError(
            f"the scans joined their calls over gaps of {gaps[0]:,} and of {gaps[-1]:,} frames, "
            f"and true events must be the same for all\n  Give one {option('--event-gap')}."
        )
    return EventRule(gap=max(gaps, default=0), is_exact=any(rule.is_exact for rule in rules))


def follow_scans(tables: TableBuilder, cells: Sequence[Predictions], options: Options) -> None:
    """Says which lengths are taken from scans. Raises InputError if one cell's scans differ."""
    first: dict[CellKey, tuple[str, list[object]]] = {}
    for cell in cells:
        if cell.scan is None or (rule := cell.scan.events) is None:
            continue
        lengths = {
            "event_gap": rule.gap,
            "smoothing": rule.smoothing,
            "min_duration": rule.min_duration,
        }
        taken = {name: n for name, n in lengths.items() if getattr(options, name) is None}
        target, earlier = first.setdefault(cell.key, (cell.target, [taken, cell.scan.frames]))
        if earlier != [taken, cell.scan.frames]:
            raise InputError(
                f"the scans of {cell.model} for {target} and {cell.target} were decided by "
                "different rules\n  Scan both with one model and the same flags."
            )
        if taken := {name: n for name, n in taken.items() if n > (name != "event_gap")}:
            tables.caveat(facts.AsScanned(cell.model, taken))


def scanned_background(
    cells: Sequence[Predictions], space: LabelSpace | None
) -> tuple[set[str], set[str]]:
    """The keys of the classes that every scan took for background, and of those that one didn't.
    A scan with no background says nothing."""
    background, findings = set[str](), set[str]()
    for scan in (cell.scan for cell in cells):
        if scan and scan.events and (negative := scan.events.negative):
            background |= scan.keys(negative, space)
            findings |= scan.keys(set(scan.classes) - set(negative), space)
    return background - findings, findings


def scanned_scores(
    scan: ScanRules,
    timeline: Timeline,
    threshold: Threshold,
    space: LabelSpace | None,
    options: Options,
) -> Scores:
    """`threshold` is what the options give other cells."""
    labels, rule = timeline.labels, scan.frames
    names_sides = options.negative or options.positive or options.finding
    negative = () if names_sides else (scan.events or EventRule()).negative
    silent = scan.keys(negative, space) - scan.keys(set(scan.classes) - set(negative), space)
    is_own = (options.threshold, options.sensitivity, options.specificity) == (None,) * 3
    score, positive = None, scan.positive(space)
    if is_own and isinstance(rule, FindingsRule):
        levels = {label: scan.threshold(label, space) for label in labels}
        threshold = {label: level for label, level in levels.items() if level is not None}
    elif isinstance(rule, DecisionRule) and {*map(name_key, options.positive)} in (set(), positive):
        threshold = rule.threshold if is_own else threshold
        silent |= set(map(name_key, labels)) - positive
        counted = rule.score.counted and _among(labels, scan.keys(rule.score.counted, space))
        score = ScoreRule(_among(labels, positive), counted, rule.score.without_mass)
    of_findings = isinstance(rule, FindingsRule)
    is_own = is_own and (of_findings or score is not None)
    return Scores(timeline, of_findings, threshold, score, _among(labels, silent), is_own)


def _among(labels: Sequence[str], keys: set[str]) -> tuple[str, ...]:
    return tuple(label for label in labels if name_key(label) in keys)
