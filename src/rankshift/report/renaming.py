"""Results under the names that a reader sees, in place of the analysis's own."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import pandas as pd

from rankshift.analysis.results import TIE, Results

MODEL_COLUMNS = (
    *("model", "model_a", "model_b", "chosen_with", "chosen_without"),
    *("rival", "tied_with", "leader", "other", "suspect"),
)


TARGET_COLUMNS = ("target", "target_a", "target_b", "selected_on", "evaluated_on", "set_on")


def titles(table: pd.DataFrame, column: str) -> dict[str, str]:
    """The title of each name in `column`. A title that two share gets the name in brackets."""
    uses = Counter(table["title"])
    return {
        name: title if uses[title] == 1 else f"{title} ({name})"
        for name, title in zip(table[column], table["title"], strict=True)
    }


def with_titles(results: Results) -> Results:
    """The results with titles in place of the names of models and targets."""
    models, targets = titles(results.models, "model"), titles(results.targets, "target")
    if all(name == title for name, title in [*models.items(), *targets.items()]):
        return results

    def rename(column: pd.Series, known: dict[str, str]) -> pd.Series:
        joined = {
            value: TIE.join(known.get(name, name) for name in value.split(TIE))
            for value in column.unique()
        }
        return column.map(joined | known)

    names = dict.fromkeys(MODEL_COLUMNS, models) | dict.fromkeys(TARGET_COLUMNS, targets)
    tables: dict = {
        name: table.assign(**{c: rename(table[c], names[c]) for c in table if c in names})
        for name, table in results.tables().items()
    }
    pair = tuple(models.get(name, name) for name in results.options.pair)
    selected_on = targets.get(results.selected_on or "")
    return replace(
        results, options=replace(results.options, pair=pair), selected_on=selected_on, **tables
    )


def with_plain_auroc(results: Results) -> Results:
    """The results with mAUROC called AUROC, if no target has more than two classes."""
    if (results.counts["classes"] > 2).any() or len(results.findings):
        return results
    name = {"mauroc": "auroc"}
    tables: dict = {
        key: table.replace(
            {column: name for column in ("metric", "evaluated_metric") if column in table}
        )
        for key, table in results.tables().items()
        if "metric" in table
    }
    within = tables["agreement_within"]
    between_metrics = within["kind"] == "metric"
    within.loc[between_metrics, ["a", "b"]] = within.loc[between_metrics, ["a", "b"]].replace(name)
    metric, *metrics = (name.get(metric, metric) for metric in (results.metric, *results.metrics))
    return replace(results, metric=metric, metrics=tuple(dict.fromkeys(metrics)), **tables)


def with_findings_as_classes(results: Results) -> Results:
    """With each finding's scores in the table of classes, for the sections that show those."""
    if results.findings.empty:
        return results
    keys = ["target", "space", "model", "finding", "positives", "groups"]
    rows = results.findings.replace({"metric": {"ppv": "precision"}})
    rows = rows.assign(unreliable=rows["unreliable"].astype(float))
    wide = rows.pivot(index=keys, columns="metric", values=["value", "low", "high", "unreliable"])
    wide.columns = [f"{metric}_{part}".removesuffix("_value") for part, metric in wide.columns]
    wide = wide.reindex(pd.MultiIndex.from_frame(rows[keys].drop_duplicates())).reset_index()
    wide = wide.rename(columns={"finding": "label", "positives": "items"})
    wide = wide.reindex(columns=results.classes.columns)
    marks = {column: wide[column] == 1 for column in wide if column.endswith("unreliable")}
    return replace(results, classes=wide.assign(**marks))
