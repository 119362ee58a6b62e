"""`rankshift.compare`: the study's analysis, for predictions from anywhere."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from rankshift.analysis.evidence import Options
from rankshift.analysis.results import Results
from rankshift.analysis.run import analyze, check_options
from rankshift.comparison.gathering import GivenDraws, InputSettings, gather_evidence
from rankshift.comparison.truth import extra_name
from rankshift.datasets.spaces import load_space
from rankshift.errors import Faults, InputError, naming_keywords, option, suggest
from rankshift.predictions.pairing import PredictionFile, declared_files, list_files, pair_files
from rankshift.predictions.scores import SCORE_KINDS
from rankshift.readers.tables.data_frames import TableSource, load_table

ModelKey = str | tuple[str, object, object]
GivenPredictions = Mapping[ModelKey, TableSource] | Path | str


def compare(
    targets: Mapping[str, tuple[TableSource, GivenPredictions]],
    *,
    labels: str | Path | None = None,
    group: str | None = None,
    group_pattern: str | None = None,
    metric: str = "macro_f1",
    resamples: int = 2000,
    seed: int = 0,
    subgroups: Sequence[str] = (),
    final: Sequence[str] = (),
    held_out: str | None = None,
    datasets: Mapping[str, str] | None = None,
    models: TableSource | None = None,
    fold: str | None = None,
    scores: str | None = None,
    interval: str | None = None,
    draws: Mapping[str, GivenDraws | Path | str] | None = None,
    skip_faulty: bool = False,
) -> Results:
    """Ranks models on each target, and tells how sure each ranking is and whether they agree.

        results = rankshift.compare(
            {"site A": (truth, {"resnet": resnet_scores, "swin": swin_scores})}, group="patient"
        )
        results.scores, results.agreement, results.selection, results.warnings

    Args:
        targets: For each name, the truth and the predictions. The truth has an item column, and
            a label column or one-hot columns. The predictions map a model's name, or (name, fold,
            seed), to an item column with a score column per class or a column of labels. Any
            table may be a data frame or a path, and the predictions may be a folder's path.
        labels: A label space, built in or a YAML file, to score in beside the native classes.
        group: The truth's column that names the patient or video.
        group_pattern: Or a regular expression whose first capture in a base name is the group.
        metric: The one that the answer leads with. All are computed.
        resamples: The number of draws.
        seed: For the draws.
        subgroups: Columns of the truth, each value of which is also scored alone.
        final: Targets that never take part in a choice.
        held_out: The target that is the models' own held-out data.
        datasets: A dataset's name for targets. Targets of one dataset share their groups.
        models: A table that declares the model, fold and seed of prediction files.
        fold: The truth's column that names the fold in which each item is held out.
        scores: "probabilities", "percentages" or "logits". By default it is told per file.
        interval: "gastrohun" adds that paper's interval beside the default one.
        draws: For that interval, a target's given draws, as rows of its truth counted from 0.
        skip_faulty: Leave out models with a faulty file, and list them in `left_out`.

    Returns:
        Data frames, with the rows and columns of the files that `rankshift compare` writes.

    Raises:
        InputError: With every fault found in any table.
    """
    settings = InputSettings(
        space=None if labels is None else load_space(labels),
        group=group,
        group_pattern=group_pattern,
        fold=fold,
        subgroups=_several(subgroups),
        kind=scores,
        final=_several(final),
        held_out=held_out,
        datasets=datasets or {},
        draws=draws or {},
        skip_faulty=skip_faulty,
    )
    options = Options(metric, resamples, seed, interval=interval)
    with naming_keywords():
        return compare_files(targets, models, settings, options)[0]


def compare_files(
    targets: Mapping[str, tuple[TableSource, GivenPredictions]],
    models: TableSource | None,
    settings: InputSettings,
    options: Options,
) -> tuple[Results, list[PredictionFile]]:
    """The results, and which file went to which model."""
    _check(targets, settings, options)
    faults = Faults()
    entries, warnings = _entries(targets, models, faults)
    evidence = gather_evidence(
        {name: truth for name, (truth, _) in targets.items()}, entries, settings, faults
    )
    evidence = replace(evidence, warnings=[*warnings, *evidence.warnings])
    options = replace(options, subgroups=tuple(map(extra_name, settings.subgroups)))
    return analyze(evidence, options), entries


def _several(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _check(targets: Mapping[str, object], settings: InputSettings, options: Options) -> None:
    faults = Faults()
    with faults.collect():
        check_options(options)
    pairs = [pair for pair in targets.values() if isinstance(pair, tuple | list) and len(pair) == 2]
    if not targets or len(pairs) < len(targets) or not all(str(name).strip() for name in targets):
        faults.add("a target is missing or incomplete\n  Give each a name, truth and predictions.")
    if settings.group is not None and settings.group_pattern is not None:
        faults.add(
            f"{option('--group')} and {option('--group-pattern')} exclude each other\n  Keep one."
        )
    if (kind := settings.kind) is not None and kind not in SCORE_KINDS:
        faults.add(f"unknown kind of scores '{kind}'\n  {suggest(str(kind), SCORE_KINDS)}")
    if settings.draws and options.interval is None:
        faults.add(
            f"{option('--draws')} serves a published interval\n"
            f"  Add {option('--interval', 'gastrohun')}."
        )
    for flag, names in {
        "--final": settings.final,
        "--held-out": [] if settings.held_out is None else [settings.held_out],
        "--dataset": settings.datasets,
        "--draws": settings.draws,
    }.items():
        for name in names:
            if name not in targets:
                faults.add(f"{option(flag)}: unknown target '{name}'\n  {suggest(name, targets)}")
    faults.raise_any()


def _entries(
    targets: Mapping[str, tuple[TableSource, GivenPredictions]],
    models: TableSource | None,
    faults: Faults,
) -> tuple[list[PredictionFile], list[str]]:
    inputs = [*(truth for truth, _ in targets.values()), models]
    not_predictions = [Path(source) for source in inputs if isinstance(source, Path | str)]
    entries, warnings, files = [], [], {}
    for name, (_, given) in targets.items():
        with faults.collect():
            if isinstance(given, Path | str):
                files[name], passed_over = list_files(Path(given), not_predictions)
                warnings += passed_over
            else:
                entries += _named_entries(name, given)
    with faults.collect():
        if models is None:
            entries += pair_files(files)
        else:
            entries += declared_files(load_table(models, "the table of models"), files)
    ranked = {entry.model for entry in entries if not entry.repeat}
    for model in sorted({entry.model for entry in entries} - ranked):
        faults.add(f"every file of '{model}' is declared a repeat\n  Leave one to be ranked.")
    present = {(entry.model, entry.target) for entry in entries}
    if len(targets) > 1 and len(present) == len(ranked) and not faults.found:
        faults.add(
            "no model has predictions for more than one target\n"
            f"  Name a model's files alike, or pair them with {option('--models')}."
        )
    return entries, warnings


def _named_entries(target: str, given: Mapping[ModelKey, TableSource]) -> list[PredictionFile]:
    if isinstance(given, pd.DataFrame) or not isinstance(given, Mapping) or not given:
        raise InputError(
            f"the predictions for {target} name no model\n  Give them as {{'model': data_frame}}."
        )
    entries = []
    for key, source in given.items():
        if isinstance(key, tuple) and len(key) != 3:
            raise InputError(f"{key} names no model\n  Give a name, or (name, fold, seed).")
        model, fold, seed = key if isinstance(key, tuple) else (key, None, None)
        fold, seed = ("" if value is None else str(value) for value in (fold, seed))
        entries.append(PredictionFile(target, source, str(model), fold, seed))
    return entries
