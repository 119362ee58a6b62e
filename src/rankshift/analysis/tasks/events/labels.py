"""Which labels are background, which are findings, and which are stages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.events import facts
from rankshift.analysis.tasks.events.scanned import scanned_background
from rankshift.analysis.tasks.events.timelines import Videos, has_one_label
from rankshift.analysis.tasks.yes_no.question import NEGATIVE_NAMES
from rankshift.config.analysis import Options
from rankshift.config.events import UPPER_LIMITS
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError, option, suggest
from rankshift.readers.spelling import name_key

BACKGROUND_NAMES = NEGATIVE_NAMES | {"background", "none", "no finding", "normal clean mucosa"}


@dataclass(frozen=True)
class Labels:
    background: tuple[str, ...]  # these form no events, and neither do the stages
    findings: tuple[str, ...]
    stages: tuple[str, ...]


def sort_labels(
    tables: TableBuilder, parts: Sequence[Videos], space: LabelSpace | None, options: Options
) -> Labels:
    """For all targets at once, so that each label means the same on every one."""
    true = _distinct(label for part in parts for label in part.truth.labels)
    called = (label for part in parts for _, own in part.cells for label in own.labels)
    every = _distinct([*true, *called])
    stages = _named(every, options.stages, "--stage")
    others = [label for label in every if label not in stages]
    if options.positive or options.finding:
        flag = "--positive" if options.positive else "--finding"
        findings = _named(others, options.positive or options.finding, flag)
        background = [label for label in others if label not in findings]
    elif options.negative:
        background = _named(others, _negative(others, parts, options), "--negative")
    else:
        is_yes_no = len(others) <= 2 and not options.has_findings
        usual = BACKGROUND_NAMES - (set() if is_yes_no else {"0", "benign"})
        usual -= {"benign"} if any(part.truth.of_segments for part in parts) else set()
        scanned, sought = scanned_background([c for p in parts for c, _ in p.cells], space)
        if background := [n for n in others if name_key(n) in (usual - sought) | scanned]:
            said = facts.ScannedBackground if scanned else facts.AssumedBackground
            tables.caveat(said(background))
        elif not sought and _are_stages(parts, options):
            tables.caveat(facts.AssumedStages())
            return Labels((), (), tuple(sorted(every)))
    findings = sorted(label for label in others if label not in background)
    return Labels(tuple(background), tuple(findings), tuple(stages))


def findings_on(
    tables: TableBuilder, target: str, parts: Sequence[Videos], labels: Labels
) -> list[str]:
    """Those that are scored on one target. Where each frame has a score per finding, they are the
    ones that the truth and all models have. Any other call of a finding is right or wrong."""
    true = {label for part in parts for label in part.truth.labels}
    cells = [pair for part in parts for pair in part.cells]
    named = true.union(*(own.labels for _, own in cells))
    shared = set(named)
    for cell, own in cells:
        if cell.of_findings and not own.of_segments:
            shared &= true & set(own.labels)
    if unshared := [name for name in labels.findings if name in named - shared]:
        tables.caveat(facts.UnsharedFindings(unshared, target=target))
    listed = {label for _, own in cells if own.of_segments for label in own.labels}
    if only_called := [name for name in labels.findings if name in (listed & shared) - true]:
        tables.caveat(facts.OnlyCalled(only_called, target=target))
    return [name for name in labels.findings if name in shared]


def _distinct(labels: Iterable[str]) -> list[str]:
    return list({name_key(label): label for label in reversed(list(labels))}.values())[::-1]


def _named(labels: Sequence[str], names: Sequence[str], flag: str) -> list[str]:
    spelling = {name_key(label): label for label in labels}
    if unknown := [name for name in names if name_key(name) not in spelling]:
        raise InputError(
            *(f"{option(flag)}: there is no label '{n}'\n  {suggest(n, labels)}" for n in unknown)
        )
    return list(dict.fromkeys(spelling[name_key(name)] for name in names))


def _negative(labels: Sequence[str], parts: Sequence[Videos], options: Options) -> list[str]:
    """Segments and marks need no label for the background, so its name may be in no file. It is
    then left out, unless it seems to be meant for a label that is there."""
    keys = set(map(name_key, labels))
    known = [name for name in options.negative if name_key(name) in keys]
    is_needed = not options.has_findings and all(
        not truth.of_segments and has_one_label(truth) and truth.values.any(axis=1).all()
        for truth in (part.truth for part in parts)
    )
    is_misnamed = not known and keys & (BACKGROUND_NAMES - {"0", "benign"})
    return list(options.negative) if is_needed or is_misnamed else known


def _are_stages(parts: Sequence[Videos], options: Options) -> bool:
    """Whether nearly every frame has exactly one label, and nothing asks for events."""
    asked = [m for m in options.good_enough if m.startswith("event_") or m in UPPER_LIMITS]
    if options.stages or options.event_gap or options.has_findings or asked:
        return False
    for truth in (part.truth for part in parts):
        labelled = truth.pieces.lengths[truth.values.any(axis=1)].sum()
        has_changes = len(truth.labels) > 1 and len(truth.pieces) > len(truth.videos)
        if not (
            has_one_label(truth) and has_changes and labelled >= 0.95 * truth.pieces.lengths.sum()
        ):
            return False
    return True
