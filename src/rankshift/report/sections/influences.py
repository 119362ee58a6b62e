"""What else moves a score: folds, seeds, model size, the source, subgroups and leaks."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from rankshift.report.blocks import Block, Folded, SortableCell
from rankshift.report.figures.grids import Colours, heat_map
from rankshift.report.figures.rows import strips
from rankshift.report.figures.xy import bubbles
from rankshift.report.view import ReportView
from rankshift.report.words import capital, count, estimates

MAX_SUBGROUPS = 20
SIZES_DIFFER = 1.5  # times, from which a chart of score against size says something


def folds_and_seeds(view: ReportView) -> Iterator[Block]:
    panels = {
        target: rows.assign(series="Fold " + rows["fold"].astype(str))
        for target, rows in view.per_target("cells")
        if rows["model"].duplicated().any()
    }
    if not panels:
        return
    yield from view.figure(
        "spread",
        lambda: strips(view.models, panels, view.axis_title),
        f"{capital(view.measure)} of every fold and seed, repeats included. Where a model's points "
        "spread wider than the gap to its neighbour, their order is partly luck.",
    )
    rows = view.rows("spread")
    names = {
        "target": "Target",
        "model": "Model",
        "seeds": "Seeds",
        "seed_sd": "SD over seeds",
        "folds": "Folds",
        "fold_sd": "SD over folds",
        "gap": "Gap to the nearest model",
        "model_sd": "SD over models",
    }
    columns = {title: rows[name] for name, title in names.items() if rows[name].notna().any()}
    caption = f"Standard deviations of {view.measure}, beside the gaps between models."
    if columns:
        yield Folded("The spread as a table", [view.table("spread", columns, caption)])


def size(view: ReportView) -> Iterator[Block]:
    parameters = view.results.models.set_index("model")["parameters"].dropna().astype(float)
    for target, table in view.scores.items() if len(parameters) else ():
        points = table.assign(x=parameters[parameters > 0], y=table["value"]).dropna(subset="x")
        if len(points) > 2 and points["x"].max() > SIZES_DIFFER * points["x"].min():
            yield from view.figure(
                f"size-{view.names[target]}",
                partial(bubbles, points, target, "Parameters", view.axis_title),
                f"{capital(view.measure)} on {target} against the number of parameters, which "
                "also sets the size of each bubble. The winner is filled.",
            )


def sources(view: ReportView) -> Iterator[Block]:
    if not any(view.rows("transfer")["source"]):
        return
    rows = view.rows("transfer").dropna(subset="value")
    if len(rows[["source", "fold"]].drop_duplicates()) < 2 or not rows["source"].ne("").any():
        return
    trained = rows["source"].astype(str) + rows["fold"].map(lambda f: f", fold {f}" if f else "")
    means = rows.groupby([trained, "target"], sort=False)["value"].mean().unstack(sort=False)
    means = means.reindex(columns=[target for target in view.scores if target in means])
    caption = (
        f"{capital(view.measure)} by what was trained on (rows) and scored on (columns): the mean "
        "over the models of that source. transfer.csv has each model."
    )
    draw = partial(heat_map, {"": means}, _colours(view, means), "{:z.3f}".format, cell=(62, 22))
    yield from view.figure("transfer", draw, caption)
    table = view.grid("transfer", "Trained on", means, caption)
    yield Folded("Training data against site as a table", [table])


def subgroups(view: ReportView) -> Iterator[Block]:
    for target, target_rows in view.per_target("subgroups"):
        for column, rows in target_rows.groupby("column", sort=False):
            sizes = rows.groupby("subgroup")["items"].max()
            if len(sizes) < 2:
                continue
            largest = sizes.nlargest(MAX_SUBGROUPS).sort_index().index
            values = rows.pivot(index="model", columns="subgroup", values="value")
            values = values.reindex(index=view.scores[target].index, columns=largest)
            name = f"subgroups-{view.names[target]}-{column}"
            caption = (
                f"{capital(view.measure)} on {target} by {column}. A subgroup is scored on the "
                "classes that it has, so compare models within a column."
            )
            if len(sizes) > len(largest):
                caption += f" The {len(largest)} largest of {len(sizes):,} are shown."
            if values.isna().any(axis=None):
                notes = rows["note"][rows["value"].isna()].unique()
                caption += f" An empty cell has no score: {'; or '.join(map(view.say, notes))}."
            draw = partial(heat_map, {f"{target}, by {column}": values}, _colours(view, values))
            yield from view.figure(name, draw, caption)
            model = view.winners(target)[0]
            winner = rows[rows["model"] == model]
            counts = winner[["subgroup", "items", "groups", "classes"]].rename(columns=capital)
            caption = (
                f"{capital(view.measure)} of {model} on {target} by {column}, with 95% CIs. "
                "subgroups.csv has every model."
            )
            counts = counts.assign(Score=estimates(winner, "value"))
            if winner["note"].ne("").any():
                counts = counts.assign(Note=winner["note"])
            table = view.table(name, counts, caption)
            yield Folded(f"The winner on {target}, by {column}", [table])


def leaks(view: ReportView) -> Iterator[Block]:
    for row in view.rows("leak_choice").itertuples():
        left = view.rows("counts", target=row.target)["items"].iloc[0] - row.leaked
        opening = f"At {row.target}, {count(row.leaked, view.nouns.item)} leaked from training"
        opening += f", which leaves only {left:,}." if left < row.leaked else "."
        lost = (
            f" Classes with no other {view.nouns.items}: {row.classes_lost}."
            if row.classes_lost
            else ""
        )
        if pd.isna(row.regret):
            yield f"{opening} Too little is left without them to score the models.{lost}"
        elif row.chosen_with == row.chosen_without:
            yield f"{opening} With or without them, the winner is {row.chosen_with}.{lost}"
        else:
            yield (
                f"{opening} With them the winner is {row.chosen_with}, and without them "
                f"{row.chosen_without}. Trusting the leak costs {row.regret:.3f}.{lost}"
            )
    rows = view.rows("leak_scores")
    if rows.empty:
        return
    series = {"with_leaks": "With the leak", "without_leaks": "Without it"}
    panels = {
        target: scores.rename(columns=series).melt("model", list(series.values()), "series")
        for target, scores in view.per_target("leak_scores")
    }
    caption = f"{capital(view.measure)} with and without the leak, on the classes that remain."
    draw = partial(strips, view.models, panels, view.axis_title)
    yield from view.figure("leak-scores", draw, caption)
    columns = {
        "Target": rows["target"],
        "Model": rows["model"],
        "With": rows["with_leaks"],
        "Without": rows["without_leaks"],
        "Change": rows["change"],
        "Rank with": [SortableCell(f"{rank:g}", rank) for rank in rows["rank_with"]],
        "Rank without": [SortableCell(f"{rank:g}", rank) for rank in rows["rank_without"]],
    }
    yield Folded("The leak as a table", [view.table("leak-scores", columns, caption)])


def _colours(view: ReportView, values: pd.DataFrame) -> Colours:
    low, high = values.min(axis=None), values.max(axis=None)
    ends = (low, high) if high - low > 1e-9 else (0, 1)
    return Colours(view.axis_title, *ends)
