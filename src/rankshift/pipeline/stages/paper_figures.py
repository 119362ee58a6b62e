"""A paper's published results next to those of the study."""

from collections.abc import Mapping
from importlib import resources
from typing import Any

import pandas as pd
import yaml

from rankshift.analysis.results import Results
from rankshift.tools.raters.analysis import RaterResults


def published_comparison(
    name: str, results: Results, raters: Mapping[str, RaterResults]
) -> pd.DataFrame:
    """Each entry names a result table, the rows to take, and the column to show."""
    file = resources.files("rankshift.config") / "published" / f"{name}.yaml"
    tables = results.tables()
    if raters:
        tables.setdefault("kappa", next(iter(raters.values())).kappa)
    rows = [
        (entry["what"], str(entry["published"]), _study_value(entry, tables.get(entry["table"])))
        for entry in yaml.safe_load(file.read_text(encoding="utf-8"))
    ]
    return pd.DataFrame(rows, columns=["what", "published", "yours"])


def _study_value(entry: Mapping[str, Any], table: pd.DataFrame | None) -> str:
    if table is None:
        return "not in this study"
    for column, allowed in entry["rows"].items():
        table = table[table[column].isin(allowed if isinstance(allowed, list) else [allowed])]
    values = table[entry["column"]].dropna()
    if values.empty:
        return "not in this study"
    template = entry.get("shown", "{:.3f}")
    match entry.get("take", "mean"):
        case "text":
            return ", ".join(values)
        case "range":
            return f"{template.format(values.min())} to {template.format(values.max())}"
        case "margin":
            return f"{100 * values.iloc[0]:.2f} ± {100 * table['margin'].iloc[0]:.2f}"
        case "correlation":
            return f"{values.iloc[0]:.3f} (p = {table['p_t'].iloc[0]:.3g})"
        case take:
            return template.format(values.agg(take))
