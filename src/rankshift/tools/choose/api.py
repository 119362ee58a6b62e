"""`rankshift.choose`: a model for a site that has no labels, or only a few."""

from collections.abc import Sequence
from pathlib import Path

from rankshift.analysis.evidence import Options
from rankshift.columns.options import ColumnOptions, ordered_names, several
from rankshift.datasets.spaces import load_space
from rankshift.errors import naming_options
from rankshift.inputs.files import GivenPredictions
from rankshift.inputs.settings import InputSettings
from rankshift.readers.tables.data_frames import TableSource
from rankshift.tools.choose.files import ChooseJob, choose_from_files
from rankshift.tools.choose.results import Choice


def choose(
    predictions: GivenPredictions,
    *,
    items: TableSource | None = None,
    images: str | Path | None = None,
    group: str | None = None,
    metric: str = "macro_f1",
    ask: int | None = None,
    answers: TableSource | Sequence[TableSource] | None = None,
    seed: int = 0,
    no_figures: bool = False,
    out: str | Path | None = None,
    home: GivenPredictions | None = None,
    home_images: str | Path | None = None,
    keep_request: bool = False,
    margin: float = 0.02,
    threshold: float | None = None,
    labels: str | Path | None = None,
    models: TableSource | None = None,
    group_pattern: str | None = None,
    group_within: str | None = None,
    skip_faulty: bool = False,
    item_column: str | None = None,
    label_column: str | None = None,
    prediction_column: str | None = None,
    rest_class: str | None = None,
    missing: str | Sequence[str] = (),
    positive: str | Sequence[str] = (),
    negative: str | Sequence[str] = (),
    class_order: str | Sequence[str] = (),
    by_position: bool = False,
    scores: str | None = None,
) -> Choice:
    """Ranks models without labels, asks for the labels that tell most, and scores by them.

        choice = rankshift.choose("predictions", ask=100, out="site-b")
        # ... site-b/to_label.csv is filled in ...
        choice = rankshift.choose("predictions", answers="site-b/to_label.csv", out="site-b")
        choice.model, choice.choice, choice.verdict

    Args:
        predictions: As for one target of `compare`: a folder, a long table, or tables by model.
        items: A table that lists the items and their groups. Labels in it are never read. By
            default, the items are those of the predictions.
        images: Their folder, for the labelling page.
        group: The column that names the patient or video.
        metric: By which to choose: any of `compare`'s but average precision.
        ask: How many more items to ask labels for.
        answers: The request's `to_label.csv`, filled in, or several such tables.
        seed: For drawing the items.
        no_figures: Write a report of words and tables only.
        out: The folder for the tables, the report and the request. Asking and answers need it.
        home: The same models' predictions at home, for the signs of shift.
        home_images: The folder of those images.
        keep_request: Use the answers although the predictions have changed.

    The other arguments are those of `compare`.

    Returns:
        Data frames, with the rows and columns of the files that `rankshift choose` writes.

    Raises:
        InputError: With every fault found in any table.
    """
    sides = {"positive": several(positive), "negative": several(negative)}
    columns = ColumnOptions(
        item_column=item_column,
        label_column=label_column,
        prediction_column=prediction_column,
        rest_class=rest_class,
        missing=several(missing),
        class_order=ordered_names(class_order),
        by_position=by_position,
        scores=scores,
        positive=sides["positive"],
        negative=sides["negative"],
    )
    options = Options(
        metric,
        seed=seed,
        margin=margin,
        threshold=threshold,
        positive=sides["positive"],
        negative=sides["negative"],
    )
    listed = answers if isinstance(answers, list | tuple) else [] if answers is None else [answers]
    job = ChooseJob(
        predictions,
        items=items,
        images=_path(images),
        models=models,
        home=home,
        home_images=_path(home_images),
        ask=ask,
        answers=listed,
        keep_request=keep_request,
        out=_path(out),
        figures=not no_figures,
    )
    with naming_options("keywords"):
        settings = InputSettings(
            columns,
            space=None if labels is None else load_space(labels),
            group=group,
            group_pattern=group_pattern,
            group_within=group_within,
            skip_faulty=skip_faulty,
        )
        return choose_from_files(job, settings, options)[0]


def _path(given: str | Path | None) -> Path | None:
    return None if given is None else Path(given)
