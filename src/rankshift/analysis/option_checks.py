"""Checks of the analysis's options against the evidence."""

from rankshift.analysis.class_mix import BALANCED
from rankshift.analysis.evidence import Evidence
from rankshift.config.analysis import Options
from rankshift.errors import Faults, option, suggest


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
        *(("--trust", "model", model, models) for model in options.trust),
    ):
        if name is not None and name not in valid:
            faults.add(f"{option(flag)}: unknown {kind} '{name}'\n  {suggest(name, valid)}")
    if any(t.final and t.name == options.threshold_from for t in evidence.targets):
        faults.add(
            f"{option('--threshold-from')}: {options.threshold_from} is a final target, and these "
            "never set a threshold\n  Name one that isn't final."
        )
    faults.raise_any()
