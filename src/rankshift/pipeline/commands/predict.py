"""`rankshift predict`: a registered version's scores for a folder of new files."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from rankshift.errors import InputError
from rankshift.output import LooksOurs, output_file
from rankshift.pipeline.commands.loaded_model import load_model
from rankshift.predictions.origin import write_origin
from rankshift.process_settings import temporary_environment
from rankshift.progress import say
from rankshift.readers.frames import list_clips, list_frames
from rankshift.readers.tables import read_table, write_table


@temporary_environment({})  # torch sets variables on import
def predict_folder(
    home: Path, model: str, folder: Path, out: Path, trust_code: bool = False
) -> int:
    """Scores `folder` with a model URI or checkpoint, writes `out`, and counts the files.

    A model that carries a study's code is refused, unless `trust_code` allows running that.
    """
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{out}: this file type can't be written\n  End it in .csv or .parquet.")
    loaded = load_model(home, model, trust_code)
    classifier, rule = loaded.classifier, loaded.rule
    output = output_file(out, "predict", [loaded.checkpoint], _has_scores_of(classifier.classes))
    files = list_clips(folder) if classifier.card.media == "clip" else list_frames(folder)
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
        write_origin(staging / out.name, loaded.origin)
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
