"""`rankshift predict`: a registered version's scores for a folder of new files."""

import tempfile
from pathlib import Path

import pandas as pd

from rankshift.errors import InputError
from rankshift.files import atomic
from rankshift.pipeline.store import RECORD
from rankshift.progress import say
from rankshift.readers.clips import CLIP_SUFFIXES
from rankshift.readers.images import list_images, walk
from rankshift.readers.tables import write_table
from rankshift.tracking.address import existing_store
from rankshift.tracking.placeholder import refuse_placeholder
from rankshift.tracking.process_settings import temporary_environment


@temporary_environment({})  # torch sets variables on import
def predict_folder(
    home: Path, model: str, folder: Path, out: Path, trust_code: bool = False
) -> int:
    """Scores `folder` with a model URI or checkpoint, writes `out`, and counts the files.

    A model that carries a study's code is refused, unless `trust_code` allows running that.
    """
    from rankshift.training.inference import Classifier

    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{out}: this file type can't be written\n  End it in .csv or .parquet.")
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint, backbones = _checkpoint(home, model, Path(scratch))
        classifier = Classifier.load(checkpoint, backbones=backbones, trust_code=trust_code)
        if classifier.card.media == "clip":
            files = [Path(parent, name) for parent, _, names in walk(folder) for name in names]
            files = sorted(file for file in files if file.suffix.lower() in CLIP_SUFFIXES)
        else:
            files = list_images(folder)
        if not files:
            raise InputError(f"{folder} holds no {classifier.card.media}\n  Check the path.")
        scores = pd.DataFrame(classifier.probabilities(files), columns=list(classifier.classes))
    key = "filename" if "item" in scores else "item"
    scores.insert(0, key, [file.relative_to(folder).as_posix() for file in files])
    if out.suffix.lower() == ".csv":
        write_table(scores, out)
    else:
        with atomic(out) as partial:
            scores.to_parquet(partial, index=False)
    return len(files)


def _checkpoint(home: Path, model: str, scratch: Path) -> tuple[Path, Path]:
    """The checkpoint, and the folder of any frozen backbones that it needs."""
    if not model.startswith(("models:/", "runs:/")):
        path = Path(model)
        path = path / "checkpoint.safetensors" if path.is_dir() else path
        if not path.is_file():
            raise InputError(
                f"{model} is neither a checkpoint nor an MLflow address\n"
                "  Give models:/STUDY@ALIAS, models:/STUDY/VERSION, or a cell's folder."
            )
        refuse_placeholder(path, model)
        # A model's cells share the backbones in its folder.
        is_cell = path.with_name(RECORD).exists()
        return path, path.resolve().parents[1] if is_cell else path.parent
    from rankshift.tracking.flavour import fetch_checkpoint

    checkpoint, description = fetch_checkpoint(existing_store(home), model, scratch)
    if (alias := model.partition("@")[2]) and description:
        # Of a list of aliases, only the one in use.
        lines = [
            n for n in description.splitlines() if f"`{alias}`" in n or not n.startswith("- `")
        ]
        say("\n".join(filter(None, lines)))
    return checkpoint, checkpoint.parent
