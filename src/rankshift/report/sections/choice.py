"""What each way of choosing picks, and what that costs."""

from collections.abc import Iterator

import pandas as pd

from rankshift.report.blocks import Block, Folded, SortableCell
from rankshift.report.figures.grids import name_grid
from rankshift.report.figures.planes import curves
from rankshift.report.figures.rows import intervals
from rankshift.report.view import View
from rankshift.report.words import RULE_NAMES, capital, estimate, listing, metric_name

KINDS = ("Random choice", "Chosen without this target", "Chosen with it, so optimistic")


def winners(view: View) -> Iterator[Block]:
    best = {
        target: rows[rows["best"].astype(bool)].groupby("metric", sort=False)["model"]
        for target, rows in view.per_target("scores", metric=None)
    }

    def names(most: int) -> pd.DataFrame:
        columns = {target: own.agg(listing, most) for target, own in best.items()}
        grid = pd.DataFrame(columns).reindex(view.results.metrics).dropna(how="all").fillna("")
        return grid.rename(index=lambda metric: capital(metric_name(metric)))

    caption = f"The winner on each target by each metric{view.within}."
    yield from view.figure("winners", lambda: name_grid(names(2)), caption)
    table = view.grid("winners", "Metric", names(len(view.models)), caption)
    yield Folded("The winners as a table", [table])


def regret(view: View) -> Iterator[Block]:
    plain, rules = view.rows("selection", evaluated_metric=view.metric), view.rows("rules")
    ways = pd.concat(
        [
            plain.assign(way="Best on " + plain["selected_on"].astype(str), rule=""),
            rules.assign(way=rules["rule"].map(lambda rule: capital(RULE_NAMES[rule]))),
        ]
    ).dropna(subset="regret")
    if ways.empty or len(view.models) < 2:
        return
    order = {rule: place for place, rule in enumerate(["", *RULE_NAMES])}
    ways = ways.sort_values("rule", key=lambda rules: rules.map(order), kind="stable")
    kind = (1 + ways["optimistic"].astype(int)).mask(ways["rule"].eq("random").to_numpy(), 0)
    ways = ways.assign(kind=kind.to_numpy())
    parts = {target: ways[ways["evaluated_on"] == target] for target in view.scores}
    panels = {
        f"Evaluated on {target}": own.assign(value=own["regret"]).set_index("way")
        for target, own in parts.items()
        if len(own)
    }
    caption = (
        f"Regret in {view.measure}: the best score on a target minus that of the chosen model. "
        "Its 95% interval makes the choice anew in each draw. Rules marked “elsewhere” see the "
        "other targets, bar final ones; the oracle sees the evaluated target."
    )
    if len(view.scores) > 1:
        rows = list(ways["way"].unique())
        yield from view.figure(
            "regret",
            lambda: intervals(rows, panels, "Regret", kinds=KINDS, from_zero=True),
            caption,
        )
    ways = pd.concat(parts.values())
    columns = {
        "Evaluated on": ways["evaluated_on"],
        "Rule": ways["way"],
        "Picks": ways["model"],
        "Rank": [
            SortableCell(f"{r.rank:.3g} of {r.models:.0f}", r.rank) for r in ways.itertuples()
        ],
        "Score": ways["value"],
        "Regret": list(map(estimate, ways["regret"], ways["low"], ways["high"])),
        "Optimistic": ways["optimistic"].astype(bool),
    }
    yield Folded("What each rule picks", [view.table("regret", columns, caption)])


def budget(view: View) -> Iterator[Block]:
    names = {"groups": "x", "regret": "value", "p10": "low", "p90": "high", "random": "baseline"}
    panels = {
        target: rows.sort_values("groups").rename(columns=names)
        for target, rows in view.per_target("budget")
        if rows["regret"].notna().any()
    }
    if not panels or len(view.models) < 2:
        return
    singly = [name for name in panels if view.scores[name]["varies"].iloc[0].startswith("items")]
    axis = "Items labelled" if len(singly) == len(panels) else "Groups labelled"
    legend = ("Mean regret", "10th to 90th percentile", "Random choice")
    yield from view.figure(
        "budget",
        lambda: curves(panels, axis, "Regret on the rest", legend),
        f"The labelling budget: choose by {view.measure} on a few random groups of a target, then "
        "score on its other groups."
        + f" On {listing(singly)} no group is known, so single items count."
        * bool(singly),
    )
