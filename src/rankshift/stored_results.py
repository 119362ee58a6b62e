"""Reading results back from their folder. A summary file has what the CSV files can't say."""

import re
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, get_type_hints

import pandas as pd
from pydantic import TypeAdapter

from rankshift.analysis.results import COLUMNS, SUMMARY, Results
from rankshift.config.analysis import Options
from rankshift.errors import InputError
from rankshift.files import check_format, file_hash, read_json, write_json
from rankshift.readers.tables.writing import FORMULA_START

SUMMARY_FORMAT = 1
# The first release kept a left-out model nowhere but in its caveat, with this before the reason.
FIRST_LEFT_OUT = " is left out: "
# Where a folder has no summary, these columns are text even if all of it looks like numbers.
NAMES = re.compile(
    r"(target|model)(_[ab])?|space|title|source|fold|seed|part|label|predicted|column|subgroup|a|b"
    r"|held_out_of|selected_on|evaluated_on|chosen_with(out)?|classes_lost|note|metric|reason"
    r"|rival|tied_with|leader|other(_predicts)?|item|set_on|named_in|base|mix|without|suspect|command"
    r"|video|stage|background|finding|reader|name|detail"
)
# By table, what the columns that a release lacked stood for there.
_VERDICT: dict[str, Any] = {"without": "", "rival_lead": lambda table: table["behind"]}
NEWER = {
    "verdict": _VERDICT,
    "verdict_by_metric": _VERDICT,
    "label_spaces": {"task": lambda table: table["yes_no"].map({True: "yes_no", False: "classes"})},
    **{name: {"finding": ""} for name in ("thresholds", "curves", "acceptance")},
    "reversals": {"suspect": "", "unreliable": False},
}


def write_summary(results: Results, folder: Path) -> None:
    """Call it after `results.save_tables(folder)`."""
    values = {
        name: adapter.dump_python(getattr(results, name), mode="json")
        for name, adapter in _adapters().items()
    }
    text_columns = {
        name: [c for c in table if pd.api.types.infer_dtype(table[c]) == "string"]
        for name, table in results.tables().items()
        if len(table)
    }
    details = {"text": text_columns, "scores_sha256": file_hash(folder / "scores.csv")}
    write_json(folder / SUMMARY, {"format": SUMMARY_FORMAT, **values, **details})


def read_results(folder: Path, options: Options) -> dict[str, Any]:
    """The fields of `Results`. Without a summary, `options` are taken for those of the analysis."""
    if not (folder / "scores.csv").is_file():
        raise InputError(
            f"{folder} has no scores.csv\n  Give a study that has run, or the output of `compare`."
        )
    if (summary := _read_summary(folder)) is None:
        tables = {name: _read_table(folder, name, None) for name in COLUMNS}
        return tables | _summary_from_tables(tables, options)
    values, text = summary
    for name in text.keys() & COLUMNS.keys():
        if not (folder / f"{name}.csv").is_file():
            raise InputError(f"{folder} has lost its {name}.csv\n  Run the analysis again.")
    return values | {name: _read_table(folder, name, text.get(name)) for name in COLUMNS}


def _read_summary(folder: Path) -> tuple[dict[str, Any], dict[str, list[str]]] | None:
    """The fields that are no tables, and each table's text columns."""
    if not (path := folder / SUMMARY).is_file():
        return None
    try:
        summary = read_json(path)
        check_format(summary["format"], SUMMARY_FORMAT, path)
        if summary["scores_sha256"] != file_hash(folder / "scores.csv"):
            return None  # an earlier analysis's, as `write` of 0.2.0 replaced the tables only
        adapters = _adapters()
        values = {n: a.validate_python(summary[n]) for n, a in adapters.items() if n in summary}
        return values, summary["text"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged\n  Delete it, or run the analysis again.") from None


def _adapters() -> dict[str, TypeAdapter[Any]]:
    """For each field of `Results` that is no table."""
    types = get_type_hints(Results)
    return {f.name: TypeAdapter(types[f.name]) for f in fields(Results) if f.name not in COLUMNS}


def _read_table(folder: Path, name: str, text: list[str] | None) -> pd.DataFrame:
    """An absent table is empty, and a column that is newer than the file is NaN or blank."""
    path, columns = folder / f"{name}.csv", COLUMNS[name]
    if not path.is_file():
        return pd.DataFrame(columns=columns)
    if text is None:
        text = [column for column in columns if NAMES.fullmatch(column)]
        text += ["value"] * (name == "characteristics")  # a class or a subgroup, and no score
    try:
        table = pd.read_csv(path, dtype=str, na_filter=False, encoding="utf-8-sig")
    except ValueError:
        table = pd.DataFrame()
    if columns[0] not in table:
        raise InputError(
            f"{path} is not as rankshift wrote it\n  Restore it, or run the analysis again."
        )
    table = table.replace(f"^'({FORMULA_START})", r"\1", regex=True)
    typed = {column: _typed(table[column]) for column in table if column not in text}
    newer = {c: blank for c, blank in NEWER.get(name, {}).items() if c not in table}
    return table.assign(**typed, **newer).reindex(columns=columns)


def _typed(cells: pd.Series) -> pd.Series:
    """Flags or numbers, if all cells are. pandas' own parser may lose a float's last digit."""
    if len(cells) and cells.isin(["True", "False"]).all():
        return cells == "True"
    for kind in (int, float):
        with suppress(ValueError):
            return pd.Series([kind(cell or "nan") for cell in cells.tolist()], dtype=kind)
    return cells


def _summary_from_tables(tables: dict[str, pd.DataFrame], options: Options) -> dict[str, Any]:
    """For a folder of the first release, or one that `write` of 0.2.0 made."""
    scores, targets, caveats = tables["scores"], tables["targets"], tables["caveats"]
    sizes = scores.drop_duplicates(["space", "target", "model"])["space"].value_counts()
    bases = list(dict.fromkeys(space.removesuffix("-common") for space in scores["space"]))

    def priority(space: str) -> tuple[int, bool, int, bool]:
        """The first release's order, as its folders have no table of spaces."""
        base = space.removesuffix("-common")
        return -sizes[space], base == "native", bases.index(base), space == base

    spaces = tuple(tables["label_spaces"]["space"]) or tuple(sorted(sizes.index, key=priority))
    leading = scores[scores["space"] == spaces[0]]
    counts, metrics = leading["metric"].value_counts(), tuple(scores["metric"].unique())
    metric = options.metric if counts.get(options.metric) == counts.max() else metrics[0]
    metric = next(iter(tables["verdict"]["metric"]), metric)
    choosing = targets[targets["target"].isin(leading["target"]) & ~targets["final"].astype(bool)]
    choosing = choosing.sort_values("held_out_of", key=lambda source: source == "", kind="stable")
    left_out = caveats.loc[caveats["kind"] == "left_out", "text"]
    return {
        "options": options,
        "space": spaces[0],
        "metric": metric,
        "spaces": spaces,
        "metrics": metrics,
        "selected_on": next(iter(choosing["target"]), None),
        "left_out": dict(text.partition(FIRST_LEFT_OUT)[::2] for text in left_out),
        "synthetic": bool((caveats["kind"] == "synthetic").any()),
    }
