"""Checks of the analysis's options, alone and against the evidence."""

from rankshift.analysis.class_mix import BALANCED
from rankshift.analysis.evidence import Evidence, Options
from rankshift.errors import Faults, option, suggest
from rankshift.stats.metrics import METRICS
from rankshift.stats.ranks import RULES
from rankshift.stats.yes_no import YES_NO_METRICS

INTERVALS = ("gastrohun",)
POOLINGS = ("max", "mean")


def check_options(options: Options) -> None:
    """Raises InputError with every fault in `options`."""
    faults = Faults()
    if options.metric not in (metrics := (*METRICS, *YES_NO_METRICS)):
        faults.add(f"unknown metric '{options.metric}'\n  {suggest(options.metric, metrics)}")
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
    if options.pair and len(set(options.pair)) != 2:
        faults.add(f"{option('--pair')} compares two models\n  Name two different ones.")
    _check_question(options, faults)
    faults.raise_any()


def _check_question(options: Options, faults: Faults) -> None:
    if options.positive and options.negative:
        faults.add(
            f"{option('--positive')} and {option('--negative')} exclude each other\n"
            "  Name the classes of one side. All others are on the other side."
        )
    if options.per_group not in (None, *POOLINGS):
        unknown = f"{option('--per-group')}: unknown way '{options.per_group}'"
        faults.add(f"{unknown}\n  {suggest('', POOLINGS)}")
    points = {
        "--sensitivity": options.sensitivity,
        "--specificity": options.specificity,
        "--threshold": options.threshold,
    }
    if len(given := [option(flag) for flag, value in points.items() if value is not None]) > 1:
        faults.add(f"{' and '.join(given)} each set the operating point\n  Keep one.")
    for flag, value in (points | {"--prevalence": options.prevalence}).items():
        ends = {"--threshold": (0, 1), "--prevalence": ()}.get(flag, (1,))
        if value is not None and not (0 < value < 1 or value in ends):
            faults.add(
                f"{option(flag)} is {value:g}\n  Give a share between 0 and 1, such as 0.9 for 90%."
            )
    if options.threshold_from and options.sensitivity is None and options.specificity is None:
        faults.add(
            f"{option('--threshold-from')} says where a threshold is set, and nothing says for what"
            f"\n  Add {option('--sensitivity')} or {option('--specificity')}."
        )


def check_against_evidence(options: Options, evidence: Evidence) -> None:
    """Raises InputError for the columns and targets that `options` names and `evidence` lacks."""
    faults = Faults()
    parts = [part for target in evidence.targets for part in target.parts.values()]
    known = dict.fromkeys(str(column) for part in parts for column in part)
    for column in options.subgroups:
        if column not in known:
            faults.add(f"no target has the subgroup column '{column}'\n  {suggest(column, known)}")
    scored = dict.fromkeys(cell.target for cell in evidence.predictions)
    models = dict.fromkeys([*(cell.model for cell in evidence.predictions), *evidence.left_out])
    for flag, kind, name, valid in (
        ("--class-mix", "target", options.class_mix, [*scored, BALANCED]),
        ("--threshold-from", "target", options.threshold_from, scored),
        *(("--pair", "model", model, models) for model in options.pair),
    ):
        if name is not None and name not in valid:
            faults.add(f"{option(flag)}: unknown {kind} '{name}'\n  {suggest(name, valid)}")
    if any(t.final and t.name == options.threshold_from for t in evidence.targets):
        faults.add(
            f"{option('--threshold-from')}: {options.threshold_from} is a final target, and these "
            "never set a threshold\n  Name one that isn't final."
        )
    faults.raise_any()
