"""`rankshift.compare`: the study's analysis, for predictions from anywhere."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rankshift.analysis.evidence import Options
from rankshift.analysis.option_checks import check_options
from rankshift.analysis.results import Results
from rankshift.analysis.run import analyze
from rankshift.columns.options import ColumnOptions, ordered_names, several
from rankshift.config.group_nouns import group_noun
from rankshift.datasets.spaces import load_space
from rankshift.errors import Faults, naming_options, option, suggest
from rankshift.inputs.files import GivenPredictions
from rankshift.inputs.gathering import Gathered, gather_evidence
from rankshift.inputs.settings import GivenDraws, InputSettings
from rankshift.inputs.truth import extra_name
from rankshift.readers.tables.data_frames import TableSource
from rankshift.report.wording import in_words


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
    item_column: str | None = None,
    label_column: str | None = None,
    prediction_column: str | None = None,
    rest_class: str | None = None,
    missing: str | Sequence[str] = (),
    positive: str | Sequence[str] = (),
    class_order: str | Sequence[str] = (),
    by_position: bool = False,
    group_within: str | None = None,
    margin: float = 0.02,
    rule: str = "worst_regret",
    class_mix: str | None = None,
    pair: Sequence[str] = (),
    negative: str | Sequence[str] = (),
    sensitivity: float | None = None,
    specificity: float | None = None,
    threshold: float | None = None,
    threshold_from: str | None = None,
    per_group: str | None = None,
    prevalence: float | None = None,
    no_figures: bool = False,
    group_name: str | None = None,
    item_name: str | None = None,
) -> Results:
    """Ranks models on each target, and tells how sure each ranking is and whether they agree.

        results = rankshift.compare(
            {"site A": (truth, {"resnet": resnet_scores, "swin": swin_scores})}, group="patient"
        )
        results.verdict, results.scores, results.agreement, results.warnings

    Args:
        targets: For each name, the truth and the predictions. The truth has an item column, and
            a label column or one-hot columns. The predictions map a model's name, or (name, fold,
            seed), to an item column with a score column per class or a column of labels. Any
            table may be a data frame or a path, and the predictions may be a folder's path, or
            one long table with a column `model`.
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
        item_column: The truth's column that names the items.
        label_column: The truth's column of labels.
        prediction_column: The predictions' one column, of labels or of the positive class's score,
            or a pattern such as "prob_*" for one of two sets of class scores.
        rest_class: The class of one-hot rows that have no mark, or "" if they have no label.
        missing: Texts that mean no label or no group.
        positive: The classes that count as positive, which asks the yes-or-no question as well.
            A single score column is the positive class's.
        class_order: The classes that predictions number 0, 1, 2 and so on.
        by_position: Match the rows of a table without items to the truth's, in order.
        group_within: The truth's column, such as the hospital, within which groups are named.
        margin: How far behind the best a choice may be and still hold.
        rule: By which a model is recommended: "worst_regret", "mean_score" or "mean_rank".
        class_mix: Also score every target at this target's class mix, or "balanced".
        pair: Accepted as on the command line. `differences` has every pair.
        negative: In place of `positive`, the classes that count as negative.
        sensitivity: Set each model's threshold to the highest that reaches this.
        specificity: Or to the lowest that reaches this.
        threshold: Or use this one. By default it is 0.5.
        threshold_from: The target on which thresholds are set; by default the one that chooses.
        per_group: Also decide once per patient, by the "max" or "mean" of the items' scores.
        prevalence: Also give PPV and NPV at this share of positives.
        no_figures: Accepted as on the command line. This function never draws any.
        group_name: What sentences call one group. By default it is told from `group`.
        item_name: What they call one item. By default "frame".

    Returns:
        Data frames, with the rows and columns of the files that `rankshift compare` writes.

    Raises:
        InputError: With every fault found in any table.
    """
    columns = ColumnOptions(
        item_column=item_column,
        label_column=label_column,
        prediction_column=prediction_column,
        rest_class=None if rest_class is None else str(rest_class),
        missing=several(missing),
        positive=several(positive),
        negative=several(negative),
        class_order=ordered_names(class_order),
        by_position=by_position,
        scores=scores,
    )
    settings = InputSettings(
        columns=columns,
        space=None if labels is None else load_space(labels),
        group=group,
        group_pattern=group_pattern,
        group_within=group_within,
        fold=fold,
        subgroups=several(subgroups),
        final=several(final),
        held_out=held_out,
        datasets=datasets or {},
        draws=draws or {},
        skip_faulty=skip_faulty,
    )
    options = Options(
        metric,
        resamples,
        seed,
        interval=interval,
        margin=margin,
        rule=rule,
        class_mix=class_mix,
        pair=several(pair),
        positive=several(positive),
        negative=several(negative),
        sensitivity=sensitivity,
        specificity=specificity,
        threshold=threshold,
        threshold_from=threshold_from,
        per_group=per_group,
        prevalence=prevalence,
        group_name=group_name,
        item_name=item_name,
    )
    with naming_options("keywords"):
        return compare_files(targets, models, settings, options)[0]


def compare_files(
    targets: Mapping[str, tuple[TableSource, GivenPredictions]],
    models: TableSource | None,
    settings: InputSettings,
    options: Options,
) -> tuple[Results, Gathered]:
    """The results, and how each file was read. `compare` documents the arguments."""
    check_settings(targets, settings, options)
    gathered = gather_evidence(targets, models, settings)
    options = replace(options, subgroups=tuple(map(extra_name, settings.subgroups)))
    options = replace(options, group_name=options.group_name or group_noun(settings.group))
    return in_words(analyze(gathered.evidence, options)), gathered


def check_settings(
    targets: Mapping[str, object], settings: InputSettings, options: Options
) -> None:
    """Raises InputError for all that is wrong before any file is read."""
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
    if settings.group_within and not (settings.group or settings.group_pattern):
        faults.add(f"{option('--group-within')} needs groups\n  Add {option('--group')}.")
    with faults.collect():
        settings.columns.check()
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
        "--images": settings.images,
    }.items():
        for name in names:
            if name not in targets:
                faults.add(f"{option(flag)}: unknown target '{name}'\n  {suggest(name, targets)}")
    faults.raise_any()
