"""`compare`: the study's analysis, for predictions from anywhere."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from rankshift import __version__
from rankshift.analysis.results import Results
from rankshift.analysis.run import analyze
from rankshift.config.analysis import Options
from rankshift.config.group_nouns import group_noun
from rankshift.errors import InputError, option
from rankshift.files import file_hash
from rankshift.inputs.gathering import Gathered, gather_evidence
from rankshift.inputs.truth import extra_name
from rankshift.inputs.videos.gathering import gather_videos
from rankshift.options import declared
from rankshift.predictions.pairing import PredictionFile
from rankshift.report.advice import needs_of, steps_for
from rankshift.report.answer import answer
from rankshift.report.context import Context
from rankshift.report.good_enough import check_good_enough
from rankshift.report.next_steps import steps_table
from rankshift.report.ranking import write_report
from rankshift.report.wording import in_words
from rankshift.stored_results import write_summary
from rankshift.tools.compare.options import CompareOptions, names_videos
from rankshift.tools.compare.steps import HowToWithFiles
from rankshift.tools.options import GateOptions
from rankshift.tools.skeleton import Outcome, Tool

LIBRARIES = ("numpy", "scipy", "pandas")
FRAME = "a data frame"


@dataclass(frozen=True, kw_only=True)
class Comparison(Results, Outcome):
    context: Context = field(default_factory=Context, repr=False)

    def answer(self) -> Sequence[str]:
        return answer(self)

    def further_warnings(self) -> Sequence[str]:
        return self.warnings

    def check(self, options: GateOptions) -> None:
        if options.exit_code:
            check_good_enough(self.acceptance, self.recommended)

    def save_tables(self, folder: Path) -> None:
        super().save_tables(folder)
        write_summary(self, folder)

    def save_report(self, folder: Path, figures: bool) -> None:
        write_report(self, folder, replace(self.context, figures=figures))


def _compare(options: CompareOptions) -> Comparison:
    """Ranks models on each target, and tells how sure each ranking is and whether they agree.

        results = rankshift.compare(
            {"site A": (truth, {"resnet": resnet_scores, "swin": swin_scores})}, group="patient"
        )
        results.verdict, results.scores, results.agreement, results.warnings

    A target's predictions map a model's name, or (name, fold, seed), to its table. They may also
    be a folder's path, or one long table with a column `model`. Any table may be a data frame or a
    path. The results have a data frame for each file that the command writes. Raises InputError
    with every fault found in any table.
    """
    gathered = _gather(options)
    analysis = options.part(
        Options,
        subgroups=tuple(map(extra_name, options.subgroups)),
        group_name=options.group_name
        or ("video" if options.has_videos else group_noun(options.group)),
    )
    results = in_words(analyze(gathered.evidence, analysis))
    steps = steps_for(needs_of(results), HowToWithFiles(options, gathered))
    results = replace(results, next_steps=steps_table(steps))
    methods = {"Columns": gathered.layouts, **_methods(options, gathered.files)}
    return Comparison(
        **vars(results),
        reading={"Models and their files": _pairing(gathered.files), "Columns": gathered.layouts},
        context=Context(methods=methods, images=gathered.images),
    )


def _gather(options: CompareOptions) -> Gathered:
    if options.has_videos:
        return gather_videos(options.targets, options)
    try:
        return gather_evidence(options.targets, options)
    except InputError as error:
        if not any(names_videos(truth) for truth, _ in options.targets.values()):
            raise
        *others, last = error.faults
        flag = option("--frame-column", "frame")
        hint = f"If the rows are frames or segments of whole videos, give {flag}."
        raise InputError(*others, f"{last}\n  {hint}") from None


def _cell(file: PredictionFile) -> str:
    parts = [file.target, file.fold and f"fold {file.fold}", file.seed and f"seed {file.seed}"]
    return ", ".join(filter(None, parts))


def _pairing(files: Sequence[PredictionFile]) -> dict[str, str]:
    names = defaultdict(list)
    for file in files:
        name = FRAME if isinstance(file.source, pd.DataFrame) else Path(file.source).name
        names[file.model].append(f"{name} ({_cell(file)})")
    return {model: ", ".join(listed) for model, listed in names.items()}


def _methods(options: CompareOptions, files: Sequence[PredictionFile]) -> dict[str, dict[str, str]]:
    """What it takes to repeat the comparison."""

    @cache
    def described(path: Path) -> str:
        return f"{path.name}, SHA-256 {file_hash(path)}" if path.is_file() else path.name

    def source(given: object) -> str:
        if isinstance(given, Path | str):
            return described(Path(given))
        return FRAME if isinstance(given, pd.DataFrame) else "given in Python"

    def shown(value: object, is_file: bool) -> str:
        if isinstance(value, Mapping):
            return " ".join(f"{name} {shown(entry, is_file)}" for name, entry in value.items())
        if is_file or isinstance(value, Path):
            return "" if value is None else source(value)
        if isinstance(value, tuple):
            return " ".join(value)
        return "" if value is None or value is False else str(value)

    settings = {
        entry.spelled: shown(getattr(options, name), entry.flag.reads)
        for name, entry in declared(CompareOptions).items()
        if name not in ("targets", "out", "exit_code")
    }
    return {
        "Settings": {flag: text for flag, text in settings.items() if text},
        "Truth": {name: source(truth) for name, (truth, _) in options.targets.items()},
        "Predictions": {f"{file.model} ({_cell(file)})": source(file.source) for file in files},
        "Versions": {"rankshift": __version__} | {name: version(name) for name in LIBRARIES},
    }


TOOL = Tool(CompareOptions, Comparison, _compare)
compare = TOOL.function()
