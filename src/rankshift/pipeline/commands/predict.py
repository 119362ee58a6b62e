"""`rankshift predict`: a registered version's scores for a folder of new files."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd

from rankshift.analysis.decision_rule import RULE_FILE, DecisionRule, read_rule
from rankshift.errors import InputError
from rankshift.files import file_hash
from rankshift.output import LooksOurs, output_file
from rankshift.pipeline.stages.decisions import read_decisions
from rankshift.pipeline.store import RECORD
from rankshift.predictions.origin import Origin, write_origin
from rankshift.process_settings import temporary_environment
from rankshift.progress import say
from rankshift.readers.clips import CLIP_SUFFIXES
from rankshift.readers.images import list_images, walk
from rankshift.readers.tables import read_table, write_table
from rankshift.tracking.address import existing_store
from rankshift.tracking.placeholder import refuse_placeholder
from rankshift.training.checkpoints.identity import model_identity

RuleFinder = Callable[[Sequence[str]], DecisionRule | None]  # from the model's classes


@temporary_environment({})  # torch sets variables on import
def predict_folder(
    home: Path, model: str, folder: Path, out: Path, trust_code: bool = False
) -> int:
    """Scores `folder` with a model URI or checkpoint, writes `out`, and counts the files.

    A model that carries a study's code is refused, unless `trust_code` allows running that.
    """
    from rankshift.training.inference.prediction import Classifier

    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{out}: this file type can't be written\n  End it in .csv or .parquet.")
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint, backbones, find_rule = _checkpoint(home, model, Path(scratch))
        classifier = Classifier.load(checkpoint, backbones=backbones, trust_code=trust_code)
        rule = find_rule(classifier.classes)
        classes = list(classifier.classes)
        origin = Origin(model_identity(checkpoint), classes, rule.to_json() if rule else None)
        output = output_file(out, "predict", [checkpoint], _has_scores_of(classifier.classes))
        if classifier.card.media == "clip":
            files = [Path(parent, name) for parent, _, names in walk(folder) for name in names]
            files = sorted(file for file in files if file.suffix.lower() in CLIP_SUFFIXES)
        else:
            files = list_images(folder)
        if not files:
            raise InputError(f"{folder} holds no {classifier.card.media}\n  Check the path.")
        scores = pd.DataFrame(classifier.probabilities(files), columns=list(classifier.classes))
    if rule:
        say(rule.describe())
        scores = rule.with_decisions(scores)
    key = "filename" if "item" in scores else "item"
    scores.insert(0, key, [file.relative_to(folder).as_posix() for file in files])
    with output.writing() as staging:
        if out.suffix.lower() == ".csv":
            write_table(scores, staging / out.name)
        else:
            scores.to_parquet(staging / out.name, index=False)
        write_origin(staging / out.name, origin)
    return len(files)


def _has_scores_of(classes: Sequence[str]) -> LooksOurs:
    """As a release wrote them: the items, then each class's probability, and never a truth."""

    def test(path: Path) -> bool:
        with suppress(InputError):
            table = read_table(path)
            columns = [c for c in table.columns if c not in ("positive_score", "decision")]
            if columns == ["item", *classes]:
                return not table.text(classes[0]).isin(["0", "1"]).all()
        return False

    return test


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
    if (alias := model.partition("@")[2]) and description:
        # Of a list of aliases, only the one in use.
        lines = [
            n for n in description.splitlines() if f"`{alias}`" in n or not n.startswith("- `")
        ]
        say("\n".join(filter(None, lines)))
    return checkpoint, checkpoint.parent, partial(read_rule, fetched.decision)


def _rule_of_cell(checkpoint: Path, classes: Sequence[str]) -> DecisionRule | None:
    """From the reports of the study that holds `checkpoints/MODEL/CELL`."""
    model = checkpoint.parents[1]
    cells = read_decisions(model.parent.parent / "reports")["cells"]
    entry = cells.get(f"{model.name}/{checkpoint.parent.name}")
    if entry is None or entry["checkpoint"] != file_hash(checkpoint):
        return None
    return DecisionRule.from_json(entry["rule"], checkpoint.parent, classes)
