"""All that is needed to score a cell, in a form that its MLflow run can hold.

A run carries a scoring document, its predictions, and each target's truth. The analysis needs
nothing else, so it works on any store, without the datasets.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rankshift.analysis.cohorts.cohort import History, Loss
from rankshift.analysis.evidence import (
    LEAKED,
    WEIGHT,
    Evidence,
    Model,
    Predictions,
    Target,
    Validation,
)
from rankshift.columns.marks import findings_of
from rankshift.datasets.dropped import Step
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError
from rankshift.files import check_format
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import TargetPart
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.timelines import timeline_of, with_positions
from rankshift.predictions.stored import read_predictions
from rankshift.readers.spelling import name_key

SCORING_FORMAT = 1
FINDINGS_FORMAT = 2  # only for a study of findings
EXCLUDED = "(excluded)"  # in brackets, to differ from users' columns
TRUTH_COLUMNS = ("item", "label", "dataset", "group")


def truth_columns(study: PlannedStudy, part: TargetPart) -> list[str]:
    if part.unlabelled:
        return list(TRUTH_COLUMNS)
    analysis = study.settings.analysis
    named = (*analysis.subgroups, WEIGHT, *filter(None, [analysis.frame_column]))
    further = [name for name in named if name in part.items.frame]
    return list(dict.fromkeys([*TRUTH_COLUMNS, *further, *part.items.mark_columns]))


def describe_scoring(study: PlannedStudy, cell: Cell) -> dict[str, Any]:
    """A cell's scoring document. `register` adds the file names and the parameter count."""
    settings = study.settings
    model = settings.ranked[cell.model]
    targets: list[dict[str, Any]] = []
    unlabelled: list[dict[str, Any]] = []
    for part in cell.parts:
        target = settings.targets[part.target]
        entries = unlabelled if part.unlabelled else targets
        entries.append(
            {
                "name": part.target,
                "part": part.name,
                "title": target.title,
                "final": target.final,
                "native": target.native,
                "held_out_of": target.source,
                "items": cell.prediction_key(part),
                "data": part.items.truth_key,
                "columns": part.items.columns_key(*truth_columns(study, part)),
                **({"capped": part.capped} if part.capped else {}),
                **({"capped_groups": part.capped_groups} if part.capped_groups else {}),
            }
        )
        if part.segments:
            entries[-1]["segments"] = part.segments
            entries[-1]["columns"] += "-frames"
        if cell.adapted_to and cell.adapted_to.names_no_patients and cell.left_out_rows(part).any():
            entries[-1]["flattered"] = True
        if cell.vocabulary_on(part) != cell.vocabulary:
            entries[-1]["vocabulary"] = cell.vocabulary_on(part)
    document = {
        "format": FINDINGS_FORMAT if settings.has_findings else SCORING_FORMAT,
        "model": cell.model,
        "definition": study.definitions[cell.model],
        "title": model.title,
        "source": cell.source,
        "fold": cell.fold,
        "seed": "" if cell.seed is None else str(cell.seed),
        "repeat": cell.repeat,
        "classes": cell.classes,
        "vocabulary": cell.vocabulary,
        "synthetic": settings.study.synthetic,
        "spaces": [
            {
                "name": s.name,
                "classes": s.classes,
                "mapping": [[*k, v] for k, v in s.mapping.items()],
            }
            for s in study.spaces
        ],
        "targets": targets,
    }
    if (site := cell.adapted_to) and site.count:
        kind = "optimistic, as it names no patients" if site.names_no_patients else "out of patient"
        document["note"] = f"{cell.model} is adapted to {site.target}. Its scores there are {kind}."
    if unlabelled:
        document["unlabelled"] = unlabelled
    if held := cell.validation:
        columns = held.items.columns_key(*truth_columns(study, held))
        entry = {"name": held.target, "part": "", "items": cell.prediction_key(held)}
        document["validation"] = entry | {"columns": columns}
    return document


def predicted_entries(document: Mapping[str, Any]) -> list[Any]:
    """A scoring document's entries, in the order of `Cell.predicted_parts`."""
    validation = filter(None, [document.get("validation")])
    return [*document["targets"], *validation, *document.get("unlabelled", ())]


def truth_table(study: PlannedStudy, part: TargetPart, leaked: Iterable[str]) -> pd.DataFrame:
    """Every predicted item. EXCLUDED gives the reason for those that aren't scored."""
    truth = part.items.frame[truth_columns(study, part)].reset_index(drop=True)
    truth = with_positions(truth) if part.segments else truth
    truth["leaked"] = truth["item"].isin(set(leaked))
    dropped = truth["leaked"] & (study.settings.leaks.action == "exclude")
    truth[EXCLUDED] = np.select(
        [(truth["label"] == "") & (not part.unlabelled), dropped], ["no label", LEAKED], ""
    )
    if (truth[EXCLUDED] != "").all():
        raise InputError(
            f"params.yaml: every item of the target {part.title} leaks, so `leaks.action: exclude` "
            "leaves none\n  See audit/leaks.csv, and remove the target or split by patient."
        )
    return truth


@dataclass(frozen=True)
class ScoredCell:
    """A scoring document, and a way to get the files that it names."""

    document: Mapping[str, Any]
    fetch: Callable[[str], Path]
    origin: str  # for messages


def to_evidence(cells: Sequence[ScoredCell]) -> Evidence:
    """Refuses cells that were scored on different data under one target's name."""
    truths = _TruthTables()
    models: dict[str, Model] = {}
    for cell in cells:
        document = cell.document
        check_format(document["format"], FINDINGS_FORMAT, cell.origin)
        if document["format"] != cells[0].document["format"]:
            raise InputError(
                f"of {cell.origin} and {cells[0].origin}, one scores findings and the other "
                "classes\n  Narrow the filter to one of the two studies."
            )
        name = document["model"]
        model = Model(name, document["title"], document["source"], document["parameters"])
        models.setdefault(name, model)
        for entry in document["targets"]:
            truths.add(entry, cell)
    return Evidence(
        targets=truths.targets(),
        models=list(models.values()),
        predictions=[
            _predictions(cell, entry, truths.frames[entry["name"]][entry["part"]])
            for cell in cells
            for entry in cell.document["targets"]
        ],
        spaces=_common_spaces(cells),
        warnings=list(dict.fromkeys(c.document["note"] for c in cells if "note" in c.document)),
        synthetic=any(cell.document["synthetic"] for cell in cells),
        validation=[_validation(cell) for cell in cells if "validation" in cell.document],
    )


def unlabelled_evidence(cells: Sequence[ScoredCell]) -> Evidence:
    """The unlabelled targets alone, which `to_evidence` leaves out."""
    documents = [{**c.document, "targets": c.document.get("unlabelled", ())} for c in cells]
    for document in documents:
        document.pop("validation", None)
    return to_evidence([replace(c, document=d) for c, d in zip(cells, documents, strict=True)])


def _validation(cell: ScoredCell) -> Validation:
    entry = cell.document["validation"]
    truth = _read_truth(cell, entry)
    return Validation(_predictions(cell, entry, truth), truth[truth[EXCLUDED] == ""])


def _read_truth(cell: ScoredCell, entry: Mapping[str, Any]) -> pd.DataFrame:
    try:
        return pd.read_parquet(cell.fetch(entry["truth"]), page_checksum_verification=True)
    except (OSError, ValueError):
        raise InputError(
            f"{cell.origin}: its file {entry['truth']} is damaged\n  Run its study again."
        ) from None


class _TruthTables:
    def __init__(self) -> None:
        self.frames: dict[str, dict[str, pd.DataFrame]] = {}
        self.first: dict[tuple[str, str], tuple[Mapping[str, Any], str]] = {}
        self.read: set[tuple[str, str, str]] = set()

    def add(self, entry: Mapping[str, Any], cell: ScoredCell) -> None:
        name, part = entry["name"], entry["part"]
        first, origin = self.first.setdefault((name, part), (entry, cell.origin))
        parts = self.frames.setdefault(name, {})
        if entry["data"] != first["data"] or (parts and ("" in parts) != (part == "")):
            raise InputError(
                f"{cell.origin} and {origin} were scored on different data for the target {name}\n"
                "  Narrow the filter, or leave that target out by naming the others with --target."
            )
        if (name, part, entry["truth"]) in self.read:
            return
        self.read.add((name, part, entry["truth"]))
        truth = _read_truth(cell, entry)
        merged = parts.setdefault(part, truth)
        # An item that leaks for one model must be treated alike for all.
        merged["leaked"] |= truth["leaked"]
        merged[EXCLUDED] = merged[EXCLUDED].where(merged[EXCLUDED] != "", truth[EXCLUDED])

    def targets(self) -> list[Target]:
        targets = []
        for name, parts in self.frames.items():
            entry = self.first[name, next(iter(parts))][0]
            reasons = pd.concat([truth[EXCLUDED] for truth in parts.values()]).value_counts()
            scored = {
                part: truth[truth[EXCLUDED] == ""].drop(columns=EXCLUDED).reset_index(drop=True)
                for part, truth in sorted(parts.items())
            }
            excluded = Counter({str(why): int(count) for why, count in reasons.items() if why})
            capped: Counter[tuple[str, str]] = Counter()
            dropped: set[tuple[str, str, str]] = set()
            for part, truth in parts.items():
                leaks = truth.loc[truth[EXCLUDED] == LEAKED, ["label", "dataset", "group"]]
                described = self.first[name, part][0]
                dropped.update(map(tuple, [*leaks.to_numpy(), *described.get("capped_groups", ())]))
                for label, dataset, count in described.get("capped", ()):
                    if label:
                        capped[label, dataset] += count
                    else:
                        excluded["no label"] += count
            fields = {key: entry[key] for key in ("title", "final", "native", "held_out_of")}
            fields |= {"excluded": excluded, "capped": capped, "dropped": frozenset(dropped)}
            segments = [s for part in parts for s in self.first[name, part][0].get("segments", ())]
            fields["timeline"] = timeline_of(segments, findings_of(next(iter(parts.values()))))
            targets.append(Target(name, scored, history=_history(parts.values()), **fields))
        return targets


def _history(truths: Iterable[pd.DataFrame]) -> History:
    """An item that any part scores has not left."""
    items = pd.concat(truths).sort_values(EXCLUDED, kind="stable").drop_duplicates("item")
    steps = {"no label": Step.NO_LABEL, LEAKED: Step.LEAKED}
    losses = [Loss.of(step, items[items[EXCLUDED] == reason]) for reason, step in steps.items()]
    return History(losses, parts_overlap=True)


def _predictions(cell: ScoredCell, entry: Mapping[str, Any], truth: pd.DataFrame) -> Predictions:
    document = cell.document
    stored = read_predictions(cell.fetch(entry["predictions"]))
    if list(stored.items) != truth["item"].tolist():
        raise InputError(
            f"{cell.origin}: its predictions for {entry['name']} are for other items\n"
            "  Run its study again."
        )
    # A class of the source that this cell never saw has no score and no support.
    unseen = tuple(name for name in document["classes"] if name not in stored.classes)
    scored = (truth[EXCLUDED] == "").to_numpy()
    return Predictions(
        model=document["model"],
        target=entry["name"],
        part=entry["part"],
        classes=stored.classes + unseen,
        scores=np.pad(stored.scores[scored], ((0, 0), (0, len(unseen)))),
        fold=document["fold"],
        seed=document["seed"],
        repeat=document["repeat"],
        support=stored.support and stored.support + (0,) * len(unseen),
        labels_only=stored.labels_only,
        dataset=entry.get("vocabulary", document["vocabulary"]),
        logits=None if stored.logits is None else stored.logits[scored],
        flattered=entry.get("flattered", False),
        of_findings=stored.of_findings,
    )


def _common_spaces(cells: Sequence[ScoredCell]) -> list[LabelSpace]:
    spaces: dict[str, tuple[LabelSpace, str]] = {}
    for cell in cells:
        for entry in cell.document["spaces"]:
            # Stored keys may have the `.0` that `name_key` drops.
            mapping = {(d, name_key(label)): mapped for d, label, mapped in entry["mapping"]}
            space = LabelSpace(entry["name"], tuple(entry["classes"]), mapping)
            first, origin = spaces.setdefault(space.name, (space, cell.origin))
            if first != space:
                raise InputError(
                    f"{cell.origin} and {origin} define the label space {space.name} differently\n"
                    "  Narrow the filter, or run both studies with one definition."
                )
    declared = [{entry["name"] for entry in cell.document["spaces"]} for cell in cells]
    return [space for space, _ in spaces.values() if all(space.name in names for names in declared)]
