"""What an audit found, and its files."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rankshift.analysis.result_tables import ResultTables
from rankshift.errors import InputError
from rankshift.files import check_format, read_json, write_json
from rankshift.output import Outputs, has_text, with_report
from rankshift.readers.tables import write_table
from rankshift.report.words import count
from rankshift.tools.audit.groups import RANDOM_NAME

FORMAT = 1

# Each kind of leak, and what its rows count.
KINDS = {
    "group": "shared group",
    "same_name": "shared name",
    "identical": "identical file",
    "near_duplicate": "near duplicate",
    "adjacent": "adjacent frame",
    "label_conflict": "label conflict",
}
COLUMNS = {
    "leaks": {
        **dict.fromkeys(("kind", "split_a", "item_a", "split_b", "item_b", "status"), "str"),
        "similarity": "float64",
        "frames_apart": "Int64",
        **dict.fromkeys(("label_a", "label_b"), "str"),
        **dict.fromkeys(("rows_a", "rows_b"), "Int64"),
    },
    "affected": dict.fromkeys(("split_a", "split_b", "item"), "str"),
    "counts": {
        **dict.fromkeys(("split_a", "split_b"), "str"),
        **dict.fromkeys(("items", "leaked", *KINDS), "Int64"),
    },
}


@dataclass(frozen=True, eq=False)
class Audit(ResultTables):
    """The tables have the columns in COLUMNS.

    `leaks` has a row per pair of splits, kind and affected item or group of the later split. A
    label conflict within one split names that split twice. `affected` lists the leaked items, with
    groups expanded. `counts` has a row per pair: the later split's items, how many of them leak,
    and the rows of each kind, missing where that kind could not be checked at all.
    """

    command = "audit"

    leaks: pd.DataFrame
    affected: pd.DataFrame
    counts: pd.DataFrame
    unchecked: tuple[str, ...]
    # How the user can keep equal group names apart, or None if they already have.
    group_within_option: str | None = "the dataset's `group_within: COLUMN`"

    @classmethod
    def columns(cls) -> dict[str, list[str]]:
        return {name: list(types) for name, types in COLUMNS.items()}

    @classmethod
    def outputs(cls) -> Outputs:
        tables = {"leaks": cls.columns()["leaks"], "leaked_items": cls.columns()["affected"]}
        return Outputs(cls.command, with_report(tables) | {"audit.json": has_text('"unchecked"')})

    def leaked(self, split_a: str, split_b: str) -> set[str]:
        """The items of `split_b` that leak from `split_a`."""
        pair = (self.affected["split_a"] == split_a) & (self.affected["split_b"] == split_b)
        return set(self.affected["item"][pair])

    @property
    def warnings(self) -> list[str]:
        """One warning for each pair of splits that leaks."""
        sentences, hints = [], self._group_hint()
        suspicions = self.leaks[self.leaks["status"] == "suspected"]
        suspected = set(suspicions[["split_a", "split_b", "kind"]].itertuples(index=False))
        for pair in self.counts[self.counts["leaked"] > 0].fillna(0).to_dict("records"):
            a, b = pair["split_a"], pair["split_b"]
            present = [kind for kind in KINDS if pair[kind]]
            is_suspected = [(a, b, kind) in suspected for kind in present]
            kinds = ", ".join(
                count(pair[kind], KINDS[kind]) + (" (suspected)" if suspicion else "")
                for kind, suspicion in zip(present, is_suspected, strict=True)
            )
            verb = "may leak" if all(is_suspected) else "leaks" if pair["leaked"] == 1 else "leak"
            share = f"{pair['leaked']:,} of the {count(pair['items'], 'item')}"
            sentences.append(f"{share} of {b} {verb} from {a}: {kinds}.{hints.get((a, b), '')}")
        return sentences

    def _group_hint(self) -> dict[tuple[str, str], str]:
        """For the first pair of splits that shares a group whose name may be a coincidence."""
        groups = self.leaks[self.leaks["kind"] == "group"]
        for a, b, name in groups[["split_a", "split_b", "item_b"]].itertuples(index=False):
            if self.group_within_option and not RANDOM_NAME.fullmatch(name):
                hint = (
                    f" If two hospitals each have a different group '{name}', name the hospital's "
                    f"column with {self.group_within_option}."
                )
                return {(a, b): hint}
        return {}

    def inner_conflicts(self) -> list[str]:
        """One sentence for each split that gives an image two labels, which is no leak."""
        inner = self.leaks["split_a"][self.leaks["split_a"] == self.leaks["split_b"]]
        return [
            f"{split} lists {count(images, 'image')} again under another label."
            for split, images in inner.value_counts(sort=False).items()
        ]

    def save_tables(self, folder: Path) -> None:
        """Writes leaks.csv, leaked_items.csv and audit.json."""
        write_table(self.leaks, folder / "leaks.csv")
        write_table(self.affected, folder / "leaked_items.csv")
        tables = {name: _as_lists(getattr(self, name)) for name in COLUMNS}
        write_json(folder / "audit.json", {"format": FORMAT, "unchecked": self.unchecked, **tables})


def build_audit(rows: dict[str, list], unchecked: list[str]) -> Audit:
    """From each table's rows or columns, by the table's name."""
    tables = {
        name: pd.DataFrame(rows[name], columns=list(types)).astype(types)
        for name, types in COLUMNS.items()
    }
    return Audit(**tables, unchecked=tuple(unchecked))


def read_audit(folder: Path) -> Audit:
    """The audit that `Audit.save_tables` stored in `folder`."""
    path = folder / "audit.json"
    try:
        stored = read_json(path)
        check_format(stored["format"], FORMAT, path)
        return build_audit(stored, stored["unchecked"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise InputError(f"{path} is missing or damaged\n  Run the audit again.") from None


def _as_lists(table: pd.DataFrame) -> dict[str, list]:
    return table.astype(object).where(table.notna(), None).to_dict("list")
