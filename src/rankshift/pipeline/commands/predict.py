"""`rankshift predict`: a registered version's scores for a folder of new files."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from rankshift.errors import InputError
from rankshift.output import LooksOurs, output_file
from rankshift.pipeline.commands.loaded_model import load_model
from rankshift.predictions.origin import write_origin
from rankshift.process_settings import temporary_environment
from rankshift.progress import say, warn
from rankshift.readers.frames import FrameStream, list_clips, list_frames
from rankshift.readers.images import open_image
from rankshift.readers.sketches import SIDE, is_black, sketch
from rankshift.readers.tables import read_table, write_table

BLACK_COLUMN = "warning"  # only where there is a black image


@temporary_environment({})  # torch sets variables on import
def predict_folder(
    home: Path, model: str, folder: Path, out: Path, trust_code: bool = False
) -> int:
    """Scores `folder` with a model URI or checkpoint, writes `out`, and counts the files.

    A model that carries a study's code is refused, unless `trust_code` allows running that.
    """
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{out}: this file type can't be written\n  End it in .csv or .parquet.")
    if not folder.is_dir():
        raise InputError(
            f"{folder} is no folder\n  Give a folder of images. {_to_scan(model, folder)}"
        )
    loaded = load_model(home, model, trust_code)
    classifier, rule = loaded.classifier, loaded.rule
    output = output_file(out, "predict", [loaded.checkpoint], _has_scores_of(classifier.classes))
    takes_clips = classifier.card.media == "clip"
    files = list_clips(folder) if takes_clips else list_frames(folder)
    if not files:
        fix = "Check the path." if takes_clips else f"Check the path. {_to_scan(model, folder)}"
        raise InputError(f"{folder} holds no {classifier.card.media}\n  {fix}")
    scores = pd.DataFrame(classifier.probabilities(files), columns=list(classifier.classes))
    if rule:
        say(rule.describe())
        scores = rule.with_decisions(scores)
    if not takes_clips and any(are_black := _are_black(files)):
        warn(
            f"{sum(are_black):,} of {len(files):,} images are black (first: "
            f"{files[are_black.index(True)]}). Their scores mean nothing, so don't count them as "
            f"normal. The column `{BLACK_COLUMN}` marks them."
        )
        scores[BLACK_COLUMN] = ["black image" if black else "" for black in are_black]
    key = "filename" if "item" in scores else "item"
    scores.insert(0, key, [file.relative_to(folder).as_posix() for file in files])
    with output.writing() as staging:
        if out.suffix.lower() == ".csv":
            write_table(scores, staging / out.name)
        else:
            scores.to_parquet(staging / out.name, index=False)
        write_origin(staging / out.name, loaded.origin)
    return len(files)


def _to_scan(model: str, videos: Path) -> str:
    command = ["rankshift", "scan", model, str(videos), "--out", "scan"]
    return f"For videos, run: {shlex.join(command)}"


def _are_black(files: Sequence[Path]) -> list[bool]:
    from rankshift.training.images.frames import in_threads

    sources = map(FrameStream(files).opened, files)
    return list(in_threads(lambda source: is_black(sketch(open_image(source, SIDE))), sources))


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
