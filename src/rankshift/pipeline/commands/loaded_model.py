"""A model as a user names it, with all that it decides by. `predict` and `scan` start here."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rankshift.analysis.decision_rule import (
    RULE_FILE,
    FindingsRule,
    Rule,
    read_rule,
    rule_from_json,
)
from rankshift.analysis.event_rule import EVENT_RULE_FILE, EventRule, read_event_rule
from rankshift.errors import InputError
from rankshift.files import file_hash
from rankshift.pipeline.stages.decisions import read_decisions
from rankshift.pipeline.store import RECORD
from rankshift.predictions.origin import Origin
from rankshift.progress import say
from rankshift.tracking.address import existing_store
from rankshift.tracking.placeholder import refuse_placeholder
from rankshift.training.checkpoints.identity import model_identity

if TYPE_CHECKING:
    from rankshift.training.inference.prediction import Classifier

RuleFinder = Callable[[Sequence[str]], Rule | None]  # from the model's classes


@dataclass(frozen=True)
class LoadedModel:
    classifier: "Classifier"
    rule: Rule | None
    event_rule: EventRule | None
    origin: Origin
    checkpoint: Path  # gone by now, if it was fetched


def load_model(home: Path, model: str, trust_code: bool = False) -> LoadedModel:
    """From a model URI, a checkpoint or its folder.

    A model that carries a study's code is refused, unless `trust_code` allows running that.
    """
    from rankshift.training.inference.prediction import Classifier

    with tempfile.TemporaryDirectory() as scratch:
        checkpoint, backbones, find_rule = _checkpoint(home, model, Path(scratch))
        classifier = Classifier.load(checkpoint, backbones=backbones, trust_code=trust_code)
        rule = find_rule(classifier.classes)
        if rule is None and classifier.card.of_findings:
            rule = FindingsRule.by_default(classifier.classes)
        classes = list(classifier.classes)
        origin = Origin(model_identity(checkpoint), classes, rule.to_json() if rule else None)
        event_rule = read_event_rule(checkpoint.with_name(EVENT_RULE_FILE)) or read_event_rule(
            Path(scratch, EVENT_RULE_FILE)
        )
    return LoadedModel(classifier, rule, event_rule, origin, checkpoint)


def _checkpoint(home: Path, model: str, scratch: Path) -> tuple[Path, Path, RuleFinder]:
    """The checkpoint, the folder of any frozen backbones that it needs, and its decision rule."""
    if not model.startswith(("models:/", "runs:/")):
        path = Path(model)
        path = path / "checkpoint.safetensors" if path.is_dir() else path
        if not path.is_file():
            raise InputError(
                f"{model} is neither a checkpoint nor an MLflow address\n"
                "  Give models:/STUDY@ALIAS, models:/STUDY/VERSION, or a cell's folder."
            )
        refuse_placeholder(path, model)
        if path.with_name(RECORD).exists():
            # A model's cells share the backbones in its folder.
            return path, path.resolve().parents[1], partial(_rule_of_cell, path.resolve())
        return path, path.parent, partial(read_rule, path.with_name(RULE_FILE))
    from rankshift.tracking.flavour import fetch_checkpoint

    fetched = fetch_checkpoint(existing_store(home), model, scratch)
    checkpoint, description = fetched.checkpoint, fetched.description
    if fetched.event_rule:
        (scratch / EVENT_RULE_FILE).write_text(fetched.event_rule, encoding="utf-8")
    if (alias := model.partition("@")[2]) and description:
        # Of a list of aliases, only the one in use.
        lines = [
            n for n in description.splitlines() if f"`{alias}`" in n or not n.startswith("- `")
        ]
        say("\n".join(filter(None, lines)))
    return checkpoint, checkpoint.parent, partial(read_rule, fetched.decision)


def _rule_of_cell(checkpoint: Path, classes: Sequence[str]) -> Rule | None:
    """From the reports of the study that holds `checkpoints/MODEL/CELL`."""
    model = checkpoint.parents[1]
    cells = read_decisions(model.parent.parent / "reports")["cells"]
    entry = cells.get(f"{model.name}/{checkpoint.parent.name}")
    if entry is None or entry["checkpoint"] != file_hash(checkpoint):
        return None
    return rule_from_json(entry["rule"], checkpoint.parent, classes)
