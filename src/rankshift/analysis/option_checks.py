"""Checks of the analysis's options, alone and against the evidence."""

from rankshift.analysis.class_mix import BALANCED
from rankshift.analysis.evidence import Evidence, Options
from rankshift.errors import Faults, option, suggest
from rankshift.stats.metrics import METRICS
from rankshift.stats.ranks import RULES

INTERVALS = ("gastrohun",)


def check_options(options: Options) -> None:
    """Raises InputError with every fault in `options`."""
    faults = Faults()
    if options.metric not in METRICS:
        faults.add(f"unknown metric '{options.metric}'\n  {suggest(options.metric, METRICS)}")
    if options.interval not in (None, *INTERVALS):
        faults.add(f"unknown interval '{options.interval}'\n  {suggest('', INTERVALS)}")
    if options.rule not in RULES:
        faults.add(f"unknown rule '{options.rule}'\n  {suggest(options.rule, RULES)}")
    if options.resamples < 1:
        faults.add(f"{options.resamples} resamples are too few\n  Ask for 2000, or at least 1.")
    if options.seed < 0:
        faults.add(f"the seed {options.seed} is negative\n  Give 0 or more.")
    if not 0 <= options.margin < 1:
        faults.add(
            f"{option('--margin')} is {options.margin:g}, and scores run to 1\n"
            "  Give a difference of scores from 0 to below 1, such as 0.02 for two points."
        )
    faults.raise_any()


def check_against_evidence(options: Options, evidence: Evidence) -> None:
    """Raises InputError for the columns and targets that `options` names and `evidence` lacks."""
    faults = Faults()
    parts = [part for target in evidence.targets for part in target.parts.values()]
    known = dict.fromkeys(str(column) for part in parts for column in part)
    for column in options.subgroups:
        if column not in known:
            faults.add(f"no target has the subgroup column '{column}'\n  {suggest(column, known)}")
    mixes = [*dict.fromkeys(cell.target for cell in evidence.predictions), BALANCED]
    if (mix := options.class_mix) is not None and mix not in mixes:
        faults.add(f"{option('--class-mix')}: unknown target '{mix}'\n  {suggest(mix, mixes)}")
    faults.raise_any()
