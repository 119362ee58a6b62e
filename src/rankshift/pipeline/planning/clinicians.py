"""The human readers that a study's `analysis.readers` names."""

from pathlib import Path

import pandas as pd

from rankshift.columns.marks import findings_of
from rankshift.columns.options import ColumnOptions
from rankshift.columns.vocabulary import Vocabulary
from rankshift.config.findings import MarkOptions
from rankshift.config.study import Settings
from rankshift.errors import InputError, naming_options, suggest
from rankshift.files import file_hash
from rankshift.inputs.clinicians import Readers, ReadersReader
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace
from rankshift.readers.tables import Table


def reader_files(settings: Settings, workspace: Workspace) -> list[Path]:
    """With their folders, whose time changes when a reader is added."""
    paths = [_path(given, workspace) for given in settings.analysis.readers.values()]
    return [*paths, *(file for path in paths if path.is_dir() for file in sorted(path.iterdir()))]


def reader_hashes(settings: Settings, workspace: Workspace) -> list[tuple[str, str]]:
    files = filter(Path.is_file, reader_files(settings, workspace))
    return [(file.name, file_hash(file)) for file in files]


def read_readers(study: PlannedStudy, workspace: Workspace) -> tuple[dict[str, Readers], list[str]]:
    """By target, and warnings."""
    analysis, found, warnings = study.settings.analysis, {}, []
    labelled = dict.fromkeys(part.target for part in study.parts if not part.unlabelled)
    for target, given in analysis.readers.items():
        if target not in labelled:
            advice = suggest(target, labelled)
            raise InputError(f"`readers`: '{target}' is no labelled target\n  {advice}")
        items = pd.concat([part.items.frame for part in study.parts if part.target == target])
        findings = findings_of(items)
        vocabulary = Vocabulary(
            findings or sorted(set(items["label"]) - {""}),
            [name for cell in study.cells for name in cell.classes or ()],
            next(iter(study.spaces), None),
            items["dataset"].iloc[0],
            marks=analysis.part(MarkOptions) if findings else None,
        )
        names = items["item"].set_axis(range(1, len(items) + 1))
        scored = [n for n in findings if n in analysis.finding] or findings
        known = vocabulary, analysis.part(ColumnOptions), scored
        with naming_options("dataset keys"):
            reader = ReadersReader(names, Table(Path(target), {}, names.index.to_numpy()), *known)
            found[target], said = reader.read(_path(given, workspace))
        warnings += said
    return found, warnings


def _path(given: str, workspace: Workspace) -> Path:
    return workspace.base_of(given) / Path(given).expanduser()
