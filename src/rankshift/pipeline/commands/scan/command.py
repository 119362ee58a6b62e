"""The order of a scan's work, and its folder."""

from dataclasses import dataclass, replace
from pathlib import Path

from rankshift.config.scans import EVENTS, FRAMES
from rankshift.errors import InputError
from rankshift.files import shorten_paths
from rankshift.output import OutputFolder
from rankshift.pipeline.commands.loaded_model import LoadedModel, load_model
from rankshift.pipeline.commands.scan.answer import answer, next_steps
from rankshift.pipeline.commands.scan.deciding import decider_for
from rankshift.pipeline.commands.scan.options import ScanOptions
from rankshift.pipeline.commands.scan.review_page import write_review_page
from rankshift.pipeline.commands.scan.scoring import ScannedVideo, scan_video
from rankshift.pipeline.commands.scan.tables import (
    FRAME_COLUMNS,
    PAGE,
    ScanTables,
    frame_blocks,
    tabulate,
)
from rankshift.predictions.origin import write_origin
from rankshift.progress import say
from rankshift.readers.recordings import Recording, find_recordings
from rankshift.readers.tables.writing import write_blocks
from rankshift.report.next_steps import steps_table
from rankshift.training.runtime.allocator import reusing_memory


@dataclass(frozen=True)
class Scan:
    tables: ScanTables
    answer: list[str]
    faults: list[str]  # of the videos that could not be read


def scan(home: Path, options: ScanOptions) -> Scan:
    """Writes the folder `options.out`. Raises InputError if no video at all can be read."""
    output = OutputFolder(options.out, ScanTables.outputs(), options.inputs())
    recordings, errors = find_recordings(options.videos)
    if not recordings:
        raise InputError(*errors.values())
    model = load_model(home, options.model, options.trust_code)
    _check(model, options.model)
    decider = decider_for(model, options)
    with output.writing() as staging:
        videos = _scan_each(recordings, model, options, errors)
        if not videos:
            raise InputError(*errors.values())
        causes = {name: shorten_paths(error.partition("\n")[0]) for name, error in errors.items()}
        tables = tabulate(videos, decider, causes)
        tables = replace(tables, next_steps=steps_table(next_steps(tables, decider, options)))
        said = list(answer(tables, decider, options))
        tables.save_tables(staging)
        write_blocks(frame_blocks(videos, model), staging / FRAMES)
        for name in (FRAMES, EVENTS):
            write_origin(staging / name, replace(model.origin, events=decider.rule.to_json()))
        write_review_page(staging / PAGE, videos, tables, decider, said)
    return Scan(tables, said, list(errors.values()))


def _check(model: LoadedModel, name: str) -> None:
    if model.classifier.card.media == "clip":
        raise InputError(
            f"{name} scores whole clips, and `scan` needs a model of single frames\n"
            "  Scan with an image model, or cut the video into clips for `rankshift predict`."
        )
    if taken := [label for label in model.classifier.classes if label in FRAME_COLUMNS]:
        raise InputError(
            f"{name} has a class '{taken[0]}', which is also a column of {FRAMES}\n"
            "  Rename the class with a label space, and train again."
        )


def _scan_each(
    recordings: list[Recording], model: LoadedModel, options: ScanOptions, errors: dict[str, str]
) -> list[ScannedVideo]:
    """Those that can be read. The others' `errors` are added by name."""
    videos = []
    with reusing_memory():
        for number, recording in enumerate(recordings, 1):
            say(f"scanning {recording.name} ({number:,} of {len(recordings):,})")
            try:
                videos.append(scan_video(recording, model, options))
            except InputError as error:
                say(f"{recording.name} can't be read, and is left out")
                errors[recording.name] = str(error)
    return videos
