"""The section on rater agreement, for `rankshift raters` and for a study."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from rankshift.report.blocks import Block, Bullets, Figure, Folded, ReportTable, Section, with_files
from rankshift.report.figures.grids import Colours, heat_map, symmetric
from rankshift.report.figures.rows import boxes, intervals
from rankshift.report.words import count, estimates
from rankshift.tools.raters.analysis import ALL, WEIGHTINGS, RaterResults

MAX_CLASSES = 40  # in a figure


def raters_section(results: RaterResults, figures: bool = True, dataset: str = "") -> Section:
    """The report section of `results`, with or without `figures`.

    Where a page has several such sections, `dataset` keeps their titles and files apart.
    """
    blocks: list[Block] = [*summary(results)]
    if results.warnings:
        blocks.append(Bullets(results.warnings, warning=True))
    if figures:
        blocks += [*_kappa_figures(results), *_class_figures(results)]
    blocks += _tables(results)
    if not dataset:
        return Section("Agreement between raters", blocks)
    named = (with_files(b, lambda one: replace(one, name=f"{dataset}-{one.name}")) for b in blocks)
    return Section(f"Raters of {dataset}", list(named))


def summary(results: RaterResults) -> Iterator[str]:
    """The main findings as sentences, for the terminal and the page."""
    overall = results.fleiss.iloc[0]
    raters = count(len(results.raters), "rater")
    if pd.isna(overall["kappa"]):
        yield f"The data can't tell how far the {raters} agree: Fleiss' kappa is undefined."
    else:
        over = count(overall["groups"], "group" if results.grouped else "item")
        interval = f" (95% interval over {over}: {overall['low']:z.3f} to {overall['high']:z.3f})"
        yield (
            f"On {count(overall['items'], 'item')}, the {raters} agree with a Fleiss kappa of "
            f"{overall['kappa']:z.4f}{interval if pd.notna(overall['low']) else ''}."
        )
    pairs = results.kappa[results.kappa["subset"] == ALL]
    ordered = pairs.dropna(subset="kappa").sort_values("kappa", kind="stable")
    yield from _extent(ordered, "raters", "kappa", "Cohen's kappa")
    yield from _extent(ordered, "model", "kappa", "A model's kappa with a rater")
    if results.order:
        yield f"Weighted kappa takes the classes in the order {_order(results)}."
    for name in WEIGHTINGS:
        yield from _extent(ordered, "raters", f"{name}_kappa", f"{name.capitalize()} kappa")
        yield from _extent(
            ordered, "model", f"{name}_kappa", f"A model's {name} kappa with a rater"
        )
    for row in ordered[ordered["kind"] == "repeat"].itertuples():
        weighted = f" (linear {row.linear_kappa:z.3f}, quadratic {row.quadratic_kappa:z.3f})"
        yield (
            f"On {count(row.items, 'item')} read twice, {row.rater_a} agrees with themselves with "
            f"a kappa of {row.kappa:z.3f}{weighted if results.order else ''}."
        )
    for row in results.confused_classes.head(1).itertuples():
        yield (
            f"Raters most often confuse {row.label_a} with {row.label_b}: {row.share:.0%} of all "
            "disagreements."
        )


def _extent(pairs: pd.DataFrame, kind: str, column: str, opening: str) -> Iterator[str]:
    """The lowest and highest value of `column` among the pairs of one kind, if there is any."""
    rows = pairs[pairs["kind"] == kind].dropna(subset=column).sort_values(column, kind="stable")
    texts = [f"{v:z.3f} ({a} and {b})" for v, a, b in rows[[column, "rater_a", "rater_b"]].values]
    if texts:
        extent = f"runs from {texts[0]} to {texts[-1]}" if texts[1:] else f"is {texts[0]}"
        yield f"{opening} {extent}."


def _order(results: RaterResults) -> str:
    return ", ".join(results.order)


def _kappa_figures(results: RaterResults) -> Iterator[Block]:
    raters = list(results.raters)
    human = results.kappa[results.kappa["kind"] != "model"]
    subsets = dict(iter(human.groupby("subset", sort=False)))
    panels = {
        f"Raters, {name}": symmetric(rows, "rater_a", "rater_b", "kappa", raters)
        for name, rows in subsets.items()
    }
    models = results.kappa[results.kappa["kind"] == "model"]
    if len(models):
        against = models.pivot(index="rater_a", columns="rater_b", values="kappa")[raters]
        best_first = against.mean(axis=1).sort_values(ascending=False, kind="stable").index
        panels["Models against raters"] = against.loc[best_first]
    lowest = np.floor(10 * min(results.kappa["kappa"].fillna(1).min(), 0.5)) / 10
    yield Figure.drawn(
        "kappa",
        lambda: heat_map(panels, Colours("Cohen's kappa", lowest), "{:z.3f}".format, cell=(32, 18)),
        "Cohen's kappa for each pair. The diagonal holds a rater's two readings, where given. A "
        "model is compared on the items that it predicted.",
    )
    pairs = {name: _by_pair(rows) for name, rows in subsets.items()}
    if len(raters) <= 10:
        yield Figure.drawn(
            "kappa-intervals",
            lambda: intervals(list(pairs[ALL].index), pairs, "Cohen's kappa"),
            f"Cohen's kappa with 95% intervals over {'groups' if results.grouped else 'items'}. "
            "Each panel has its own scale.",
        )
    if len(raters) <= 10 and results.order:
        weighted = {name.capitalize(): _by_pair(subsets[ALL], f"{name}_") for name in WEIGHTINGS}
        yield Figure.drawn(
            "weighted-kappa",
            lambda: intervals(list(pairs[ALL].index), weighted, "Weighted kappa"),
            f"Weighted kappa on all items, for the order {_order(results)}, with 95% intervals "
            f"over {'groups' if results.grouped else 'items'}. Each panel has its own scale.",
        )
    samples = {
        f"{name} ({count(len(rows), 'group')})": rows.set_index("group")["kappa"]
        for name, rows in results.group_kappa.dropna().groupby("subset", sort=False)
    }
    if samples:
        yield Figure.drawn(
            "kappa-per-group",
            lambda: boxes(samples, "Fleiss' kappa"),
            "Fleiss' kappa within each group. Boxes span the quartiles, whiskers the whole range.",
        )


def _by_pair(rows: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    points = rows[[f"{prefix}kappa", f"{prefix}low", f"{prefix}high"]]
    points = points.set_axis(["value", "low", "high"], axis=1)
    return points.set_axis(rows["rater_a"] + " · " + rows["rater_b"])


def _class_figures(results: RaterResults) -> Iterator[Block]:
    rows = results.label_counts[results.label_counts["subset"] == ALL]
    counts = rows.pivot(index="label", columns="label_source", values="items")
    largest = counts.sum(axis=1).nlargest(MAX_CLASSES).index
    counts = counts.loc[counts.index.isin(largest), rows["label_source"].unique()]
    note = f" The {MAX_CLASSES} largest classes are shown." if len(rows) > counts.size else ""
    if counts.empty:
        return
    colours = Colours("Items", 0, counts.max(axis=None))
    yield Figure.drawn(
        "label-counts",
        lambda: heat_map({"": counts}, colours, "{:,.0f}".format, cell=(32, 13)),
        f"Items per class under each label source. An item without agreement has no label.{note}",
    )
    if len(confused := results.confused_classes):
        matrix = symmetric(confused, "label_a", "label_b", "disagreements", list(counts.index))
        colours = Colours("Disagreements", 0, confused["disagreements"].max(), "Oranges")
        yield Figure.drawn(
            "confused-classes",
            lambda: heat_map({"": matrix}, colours, "{:,.0f}".format, cell=(19, 14)),
            f"How often one rater of a pair gave an item one class, and the other another.{note}",
        )


def _tables(results: RaterResults) -> Iterator[Block]:
    def measures(rows: pd.DataFrame) -> dict:
        kappas = estimates(rows, "kappa")
        return {"Items": rows["items"], "Kappa": kappas, "Share agreed": rows["agreement"]}

    over = f"with 95% intervals over {'groups' if results.grouped else 'items'}"
    pairs, fleiss = results.kappa, results.fleiss
    against = np.where(pairs["kind"] == "repeat", "their second reading", pairs["rater_b"])
    names = {"Subset": pairs["subset"], "Rater or model": pairs["rater_a"], "Against": against}
    yield ReportTable(pd.DataFrame(names | measures(pairs)), f"Cohen's kappa, {over}.", "kappa")
    if results.order:
        weighted = {n.capitalize(): estimates(pairs, f"{n}_kappa", f"{n}_") for n in WEIGHTINGS}
        caption = f"Weighted kappa for the order {_order(results)}, {over}."
        yield ReportTable(pd.DataFrame(names | weighted), caption, "weighted-kappa")
    columns = {"Subset": fleiss["subset"], **measures(fleiss)}
    yield ReportTable(pd.DataFrame(columns), f"Fleiss' kappa, {over}.", "fleiss")
    if len(results.label_counts):
        totals = results.label_counts.groupby(["label_source", "subset"], sort=False)["items"].sum()
        wide = totals.unstack().loc[totals.index.unique(0), totals.index.unique(1)]
        frame = wide.reset_index(names="Label source", allow_duplicates=True)
        yield ReportTable(frame, "Labelled items under each label source.", "label-counts")
    if len(confused := results.confused_classes.head(20)):
        frame = confused.set_axis(["Class", "Confused with", "Disagreements", "Share"], axis=1)
        table = ReportTable(frame, "The classes that raters confuse most.", "confused-classes")
        yield Folded("The most confused classes", [table])
