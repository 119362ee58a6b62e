"""The items that were asked for, and the chance that each item had of it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rankshift.errors import InputError, option
from rankshift.files import atomic, check_format
from rankshift.report.words import listing
from rankshift.stats.tallies import Floats, Ints
from rankshift.tools.choose.pool import Pool

REQUEST = "request.parquet"
REQUEST_FORMAT = 3
FORMAT_OF_CLASSES = 2  # which earlier releases read as well
_TOLD = ("classes", "items_were_listed", "groups", "group_column")  # since format 2


@dataclass(frozen=True)
class Request:
    """Arrays have a row per item of the pool."""

    items: pd.Series
    chances: Floats  # (items, rounds): of being drawn in that round and in no earlier one
    asked: Ints  # items, in the random order in which they are shown
    rounds: Ints  # of each of `asked`, from 0
    fingerprints: Mapping[str, str]
    # The answers so far, by item, so that none has to be given twice. A study, which reads its
    # files of answers at every run, keeps only those that the last round was drawn with.
    answers: Mapping[str, str]
    # What `choose` was last told. A study has it in its settings.
    classes: Sequence[str] = ()  # that the answers are in
    items_were_listed: bool = False  # in a table, which may spell them unlike the predictions
    groups: Sequence[str] = ()  # each item's
    group_column: str = ""
    findings: Sequence[str] = ()  # that each item is asked about, if it may have several

    @classmethod
    def empty(cls, pool: Pool) -> Self:
        none = np.empty(0, np.intp)
        chances, findings = np.empty((pool.size, 0)), pool.classes if pool.of_findings else ()
        return cls(pool.items, chances, none, none, pool.fingerprints, {}, findings=findings)

    @property
    def asked_items(self) -> list[str]:
        return self.items.iloc[self.asked].tolist()

    def write(self, path: Path) -> None:
        metadata = {
            "format": REQUEST_FORMAT if self.findings else FORMAT_OF_CLASSES,
            "asked": self.asked.tolist(),
            "rounds": self.rounds.tolist(),
            "fingerprints": dict(self.fingerprints),
            "answers": dict(self.answers),
            **{name: getattr(self, name) for name in _TOLD},
            **({"findings": self.findings} if self.findings else {}),
        }
        columns = {f"chance_{n + 1}": chances for n, chances in enumerate(self.chances.T)}
        table = pa.table(
            {"item": self.items.tolist(), **columns},
            metadata={"rankshift": json.dumps(metadata, sort_keys=True)},
        )
        with atomic(path) as partial:
            pq.write_table(table, partial, write_page_checksum=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                table = file.read()
            stored = json.loads(table.schema.metadata[b"rankshift"])
            check_format(stored["format"], REQUEST_FORMAT, path)
            return cls(
                pd.Series(table.column("item").to_pylist(), dtype=str),
                np.column_stack([column.to_numpy() for column in table.columns[1:]]),
                np.array(stored["asked"], np.intp),
                np.array(stored["rounds"], np.intp),
                stored["fingerprints"],
                stored["answers"],
                **{name: stored[name] for name in (*_TOLD, "findings") if name in stored},
            )
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{path} is damaged, and the answers can't be weighed without it\n"
                "  Restore it, or repeat the first command with another folder to make it again."
            ) from None

    def check_items(self, pool: Pool, path: Path, afresh: str) -> None:
        """`afresh` says how to start a new request."""
        self.check_kind(pool.of_findings, path, afresh)
        if self.items.tolist() != pool.items.tolist():
            odd = sorted(set(self.items.tolist()) ^ set(pool.items.tolist())) or [""]
            raise InputError(
                f"{path}: the items have changed since this request ({len(self.items):,} then, "
                f"{pool.size:,} now; first difference: '{odd[0]}')\n"
                f"  Give the items that it was drawn from, or {afresh}."
            )

    def check_kind(self, of_findings: bool, path: Path, afresh: str) -> None:
        if of_findings != bool(self.findings):
            kind = "several findings" if self.findings else "one class"
            fix = "Add" if self.findings else "Leave out"
            raise InputError(
                f"{path} asks for {kind} per item\n  {fix} {option('--findings')}, or {afresh}."
            )

    def changed_models(self, pool: Pool) -> list[str]:
        """Such as "a" or "b (added)". Empty if the predictions are those of the request."""
        then, now = self.fingerprints, pool.fingerprints
        return [
            name + (" (added)" if name not in then else " (removed)" if name not in now else "")
            for name in dict.fromkeys([*now, *then])
            if name not in now or not {*now[name].split()} <= {*then.get(name, "").split()}
        ]

    def check_predictions(self, pool: Pool, path: Path, afresh: str) -> None:
        if changed := self.changed_models(pool):
            raise InputError(
                f"{path}: the predictions of {listing(changed)} have changed since this request\n"
                f"  Restore them, or {afresh}. If no model was trained or tuned on the answers, "
                f"they still count: set {option('--keep-request')}."
            )
