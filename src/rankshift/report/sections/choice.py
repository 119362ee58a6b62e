"""What each way of choosing picks, and what that costs."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from rankshift.report.blocks import Block, Folded, SortableCell
from rankshift.report.figures.grids import name_grid
from rankshift.report.figures.rows import intervals
from rankshift.report.figures.style import PALETTE
from rankshift.report.figures.xy import curves
from rankshift.report.view import ReportView
from rankshift.report.words import RULE_NAMES, capital, estimates, listing, metric_name

KINDS = ("Random choice", "Chosen without this site", "Chosen with it, so optimistic")


def winners(view: ReportView) -> Iterator[Block]:
    best = {
        target: rows[rows["best"].astype(bool)].groupby("metric", sort=False)["model"]
        for target, rows in view.per_target("scores", metric=None)
    }

    def names(most: int) -> pd.DataFrame:
        columns = {target: models.agg(listing, most) for target, models in best.items()}
        grid = pd.DataFrame(columns).reindex(view.results.metrics).dropna(how="all").fillna("")
        return grid.rename(index=lambda metric: capital(metric_name(metric)))

    if len(view.models) < 2:
        return
    colours = dict(zip(view.notable_models, PALETTE, strict=False))
    caption = f"The highest score at each site by each metric{view.within}."
    yield from view.figure("winners", lambda: name_grid(names(2), colours), caption, "Every metric")
    table = view.grid("winners", "Metric", names(len(view.models)), caption)
    yield Folded("The winners as a table", [table])


def regret(view: ReportView) -> Iterator[Block]:
    selection, rules = view.rows("selection", evaluated_metric=view.metric), view.rows("rules")
    choices = pd.concat(
        [
            selection.assign(title="Best on " + selection["selected_on"].astype(str), rule=""),
            rules.assign(title=rules["rule"].map(lambda rule: capital(RULE_NAMES[rule]))),
        ]
    ).dropna(subset="regret")
    if choices.empty or len(view.models) < 2:
        return
    order = {rule: index for index, rule in enumerate(["", *RULE_NAMES])}
    choices = choices.sort_values("rule", key=lambda rules: rules.map(order), kind="stable")
    kind = (1 + choices["optimistic"].astype(int)).mask(choices["rule"].eq("random").to_numpy(), 0)
    choices = choices.assign(kind=kind.to_numpy())
    by_target = {target: choices[choices["evaluated_on"] == target] for target in view.scores}
    panels = {
        f"Evaluated on {target}": rows.assign(value=rows["regret"]).set_index("title")
        for target, rows in by_target.items()
        if len(rows)
    }
    caption = (
        f"Regret is what a choice loses: the best {view.measure} at a site minus the chosen "
        "model's. Its 95% CI repeats the choice in each draw. Rules marked “elsewhere” see only "
        "the other sites, and never a final test set."
    )
    if len(view.scores) > 1:
        titles = list(choices["title"].unique())
        draw = partial(
            intervals,
            titles,
            panels,
            "Loss against the best (regret)",
            kinds=KINDS,
            from_zero=True,
            shared_axis=True,
        )
        yield from view.figure("regret", draw, caption)
    choices = pd.concat(by_target.values())
    ranks = zip(choices["rank"], choices["models"], strict=True)
    columns = {
        "Evaluated on": choices["evaluated_on"],
        "Rule": choices["title"],
        "Picks": choices["model"],
        "Rank": [SortableCell(f"{rank:.3g} of {models:.0f}", rank) for rank, models in ranks],
        "Score": choices["value"],
        "Regret": estimates(choices, "regret"),
        "Optimistic": choices["optimistic"].astype(bool),
    }
    yield Folded("What each rule picks", [view.table("regret", columns, caption)])


def budget(view: ReportView) -> Iterator[Block]:
    names = {"groups": "x", "gain": "value", "gain_p10": "low", "gain_p90": "high"}
    panels = {
        target: rows.sort_values("groups").rename(columns=names).assign(baseline=0.0)
        for target, rows in view.per_target("budget")
        if rows["gain"].notna().any()
    }
    if not panels or len(view.models) < 2:
        return
    by_item = [name for name in panels if not view.is_grouped(name)]
    units = view.nouns.items if len(by_item) == len(panels) else view.nouns.groups
    axis = f"{capital(units)} labelled"
    legend = ("Mean gain", "10th to 90th percentile", "Random choice")
    caption = (
        f"What labels buy: choose by {view.measure} on a few random {units} of a site, then see "
        f"how much more the chosen model scores on the other {units} than a random one."
    )
    if 0 < len(by_item) < len(panels):
        caption += f" At {listing(by_item)}, single {view.nouns.items} count."
    draw = partial(curves, panels, axis, "Gain over a random choice", legend)
    yield from view.figure("budget", draw, caption)
