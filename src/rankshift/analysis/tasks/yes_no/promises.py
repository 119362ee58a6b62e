"""Whether a threshold keeps the sensitivity or specificity that it was set for."""

from collections.abc import Sequence
from itertools import compress

import pandas as pd

from rankshift.analysis.facts import FallsShort
from rankshift.analysis.ranked_scores import ModelScores, Ranking
from rankshift.analysis.results import Results
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.yes_no.views import Promise, YesNoView
from rankshift.stats.ranks import winners

# The metrics that a model gains in by missing each kind of promise.
BOUGHT_BY_MISSING = {"sensitivity": ("specificity", "ppv"), "specificity": ("sensitivity", "npv")}


def promise_for(ranking: Ranking) -> Promise | None:
    """The promise, if the ranking is by the promised metric."""
    view = ranking.view
    promise = view.promise if isinstance(view, YesNoView) else None
    return promise if promise and promise.metric == ranking.metric else None


def falling_short(reached: ModelScores, promise: Promise) -> list[str]:
    """The models that clearly do, given their scores by the promised metric."""
    _, high = reached.estimates.interval()
    return list(compress(reached.models, (high < promise.level) & ~reached.estimates.unreliable))


def barred_models(reached: ModelScores, promise: Promise, metric: str) -> set[str]:
    """The models whose `metric` is bought by falling clearly short of the promise."""
    is_bought = metric in BOUGHT_BY_MISSING[promise.metric]
    return set(falling_short(reached, promise)) if is_bought else set()


def add_promises(tables: TableBuilder, rankings: Sequence[Ranking]) -> None:
    for ranking in rankings:
        if (promise := promise_for(ranking)) is None or ranking.view.mix:
            continue
        models = falling_short(ranking, promise)
        short = [model in models for model in ranking.models]
        row = {"promised": promise.level, "reached": ranking.estimates.value, "falls_short": short}
        tables.add("promises", **ranking.key, **ranking.score_columns, **row)
        if models:
            per_group = ranking.view.is_pooled
            tables.caveat(FallsShort(*promise, models, per_group, target=ranking.target))


def barred_by_table(results: Results, space: str, metric: str, target: str | None) -> list[str]:
    """The models whose `metric` is bought by missing the promise, or with alarms that cover the
    video, on `target` or on any that may choose. `space` has no class mix."""
    is_of_events = metric.startswith("event_")
    rows = results.event_totals if is_of_events else results.promises
    if rows.empty or (rows := rows[rows["space"] == space]).empty:
        return []
    if not is_of_events and metric not in BOUGHT_BY_MISSING[rows["metric"].iloc[0]]:
        return []
    fault = "flags_most" if is_of_events else "falls_short"
    final = results.targets["target"][results.targets["final"].astype(bool)]
    counts = ~rows["target"].isin(final) | (rows["target"] == target)
    return list(rows["model"][counts & rows[fault].astype(bool)].unique())


def eligible_winners(results: Results) -> pd.DataFrame:
    """The best rows of `Results.scores` for each target, space and metric, barred models aside."""
    bases = results.label_spaces.set_index("space")["base"]
    kept = []
    for _, rows in results.scores.groupby(["target", "space", "metric"], sort=False):
        target, space, metric = rows.iloc[0][["target", "space", "metric"]]
        rows = rows[~rows["model"].isin(barred_by_table(results, bases[space], metric, target))]
        kept += list(rows.index[winners(rows["value"].to_numpy(float))]) if len(rows) else []
    return results.scores.loc[kept]
