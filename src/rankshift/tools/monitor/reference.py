"""The reference that `finalize` stores: each patient's mean signs, with no image or name."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from rankshift.analysis.decision_rule import rule_from_json
from rankshift.analysis.signs import Sign
from rankshift.errors import InputError, option
from rankshift.files import check_format, read_json, write_json
from rankshift.stats.tallies import Floats
from rankshift.tools.monitor.signs import Outputs

REFERENCE_FILE, REFERENCE_FORMAT = "reference.json", 1
ALL_SITES = "(all)"


@dataclass(frozen=True)
class StoredSite:
    """A test set that the model was not trained on."""

    values: Floats  # (patients, signs)
    items: int
    has_groups: bool


@dataclass(frozen=True)
class StoredReference:
    model: str
    identity: str
    outputs: Outputs
    signs: tuple[Sign, ...]
    sites: Mapping[str, StoredSite]
    home: str | None = None  # the site that the model is adapted to
    synthetic: bool = False

    def write(self, path: Path) -> None:
        """Patients are sorted by their values, so that their order says nothing of them."""
        sites = {
            name: vars(site) | {"values": _listed(site.values[np.lexsort(site.values.T)])}
            for name, site in self.sites.items()
        }
        rule = self.outputs.rule and self.outputs.rule.to_json()
        outputs = vars(self.outputs) | {"rule": rule}
        stored = {"format": REFERENCE_FORMAT, "outputs": outputs, "sites": sites}
        write_json(path, vars(self) | stored)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            stored = read_json(path)
            check_format(stored.pop("format"), REFERENCE_FORMAT, path)
            signs = tuple(Sign(*sign) for sign in stored["signs"])
            classes, rule = tuple(stored["outputs"]["classes"]), stored["outputs"]["rule"]
            rule = rule and rule_from_json(rule, path, classes)
            outputs = Outputs(**stored["outputs"] | {"classes": classes, "rule": rule})
            sites = {
                name: StoredSite(**site | {"values": _array(site["values"], len(signs))})
                for name, site in stored["sites"].items()
            }
            return cls(**stored | {"signs": signs, "outputs": outputs, "sites": sites})
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{path} is damaged\n  Restore it, or run `finalize` again.") from None


def _listed(values: Floats) -> list[list[float | None]]:
    return pd.DataFrame(values).astype(object).where(~np.isnan(values), None).to_numpy().tolist()


def _array(rows: list[list[float | None]], width: int) -> Floats:
    return np.array(rows, np.float64).reshape(len(rows), width)


def stored_reference(given: object) -> StoredReference | None:
    """None if `given` is neither that file nor the folder of a final model."""
    if not isinstance(given, Path | str):
        return None
    if (path := Path(given)).is_dir() and any(path.glob("*.safetensors")):
        if not (path / REFERENCE_FILE).is_file():
            raise InputError(
                f"{path} holds a model, but no {REFERENCE_FILE}: it is from an earlier release, or "
                "no test set lay outside its training data\n  Run `finalize` again, which trains "
                "nothing anew. Or run `predict` on images that the model was not trained on, and "
                f"give that file as {option('--reference')}."
            )
        path /= REFERENCE_FILE
    return StoredReference.read(path) if _is_stored(path) else None


def _is_stored(path: Path) -> bool:
    """By its first key, as it may have been renamed, and predictions may be JSON too."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return b"".join(stream.read(40).split()).startswith(b'{"format":')
