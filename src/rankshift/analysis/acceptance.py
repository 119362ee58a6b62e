"""Whether a model is good enough: each requirement is met, missed or unknown, by an interval."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from rankshift.config.events import UPPER_LIMITS
from rankshift.stats.intervals import TAIL
from rankshift.stats.tallies import Floats

ACCEPTANCE_COLUMNS = "target model metric required value low high status note"
Status = Literal["met", "missed", "unknown"]

# From a target, a metric and the chance that each end may miss, to a table by model with the
# columns value, low, high and note. An end that can't be trusted is NaN, and `note` says why.
Bounds = Callable[[str, str, float], pd.DataFrame]


def no_bounds(models: Sequence[str], note: object) -> pd.DataFrame:
    """What `Bounds` gives where nothing is known."""
    return pd.DataFrame(np.nan, list(models), ["value", "low", "high"]).assign(note=note)


def high_with_thin_classes(value: Floats, others_high: Floats, thin_share: float) -> Floats:
    """A macro score's high end from that of the other classes, as if the thin ones scored 1."""
    return np.maximum((1 - thin_share) * others_high + thin_share, value)


def judge_requirements(
    required: Mapping[str, float],
    targets: Sequence[str],
    models: Sequence[str],
    bounds: Bounds,
    chosen_from: int = 0,
) -> pd.DataFrame:
    """The table `acceptance`, with a row for every target, model and requirement.

    The intervals hold for all rows at once, so a `met` stands whichever model the data picked.
    `chosen_from` is the number of models that these were picked from, if that is larger.
    """
    columns = ACCEPTANCE_COLUMNS.split()
    if not (claims := len(required) * len(targets) * max(len(models), chosen_from)):
        return pd.DataFrame(columns=columns)
    tail = TAIL / claims
    table = pd.concat(
        bounds(target, metric, tail)
        .reindex(pd.Index(models, name="model"))
        .assign(target=target, metric=metric, required=level)
        for target in targets
        for metric, level in required.items()
    ).reset_index()
    table = table.astype(dict.fromkeys(("value", "low", "high"), float))
    if "finding" in table:  # that decides a requirement on each of several
        table, columns = table.fillna({"finding": ""}), [*columns, "finding"]
    low, high, level = table["low"], table["high"], table["required"]
    is_limit = table["metric"].isin(UPPER_LIMITS).to_numpy()[None]
    outcomes = list(np.where(is_limit, [high <= level, low > level], [low >= level, high < level]))
    return table.assign(status=np.select(outcomes, ["met", "missed"], "unknown"))[columns]


def overall(statuses: Iterable[str]) -> Status:
    """Of several requirements, or targets, together."""
    found = set(statuses)
    return "missed" if "missed" in found else "met" if found == {"met"} else "unknown"


def by_model(acceptance: pd.DataFrame) -> dict[str, Status]:
    return {str(m): overall(rows["status"]) for m, rows in acceptance.groupby("model", sort=False)}


def shortlist(models: Sequence[str], acceptance: pd.DataFrame) -> list[str]:
    """Those to choose among: the `models` that meet every requirement, or else those that miss
    none, or else all."""
    statuses = by_model(acceptance)
    tiers = ([m for m in models if statuses.get(m) == status] for status in ("met", "unknown"))
    return next(filter(None, tiers), list(models))
