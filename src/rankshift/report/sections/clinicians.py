"""The human readers on the models' curves, and each model beside each reader."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from rankshift.report.blocks import Block, Folded, ReportTable, When
from rankshift.report.clinicians import STATUS_WORDS, readers_space
from rankshift.report.sections.curves import curve_figures
from rankshift.report.view import ReportView
from rankshift.report.words import capital, estimates, metric_name, span


def clinicians(lead: ReportView, models: Sequence[str]) -> Iterator[Block]:
    """Of the page's switches, it follows only that of the model."""
    if space := readers_space(lead, "readers"):
        view = lead.at(space)
        yield (
            "Each model is taken at a reader's specificity, or the nearest above it, on the "
            f"{view.nouns.items} that the reader read. That point is set on these very data, and "
            "is not the model's own threshold."
        ) + f" The curves are of all {view.nouns.items}, also where a reader read only some." * (
            _some_read_a_part(view)
        )
        curves = list(curve_figures(view, models, "readers-"))
        yield from curves[:1]
        for model in models:
            yield When({"model": model}, list(_at_specificity(view, model, model == models[0])))
        yield Folded("Precision and recall", curves[1:])
    if space := readers_space(lead, "reader_scores"):
        for model in models:
            yield When({"model": model}, list(_scores(lead.at(space), model, model == models[0])))


def _some_read_a_part(view: ReportView) -> bool:
    read = view.rows("readers").groupby("target")["items"].min()
    scored = view.rows("counts").groupby("target")["items"].max()
    return bool((read < scored.reindex(read.index)).any())


def _at_specificity(view: ReportView, model: str, saved: bool) -> Iterator[Block]:
    if (rows := view.rows("readers", model=model)).empty:
        yield f"{model} has no scores to set a threshold on."
        return
    means = view.rows("reader_means", model=model)
    table = partial(_table, view)
    verdicts = [
        capital(STATUS_WORDS[row.status]) + f": {view.say(row.note)}" * bool(row.unreliable)
        for row in means.itertuples()
    ]
    paired = f"paired 95% CI over {view.sampled} and any seeds"
    caption = (
        f"{model} beside the readers' mean, with a {paired}. The last two columns allow for "
        "the number of findings, and of models where the site helps to choose one."
    )
    frame = table(means, {}).assign(
        **{"For all at once": list(map(span, means["low_all"], means["high_all"]))},
        **{"The model is": verdicts},
    )
    yield ReportTable(frame, caption, "reader-means" * saved)
    frame = table(rows, {"Reader": rows["reader"], "Items": rows["items"]})
    caption = f"{model} at each reader's specificity, with a {paired}."
    yield Folded("Each reader", [ReportTable(frame, caption, "readers" * saved)])


def _table(view: ReportView, rows: pd.DataFrame, who: dict) -> pd.DataFrame:
    columns = {"Target": rows["target"], "Finding": rows["finding"], **who}
    columns |= {
        "Specificity": rows["specificity"],
        "Reader's sensitivity": rows["sensitivity"],
        "Model's sensitivity": rows["model_sensitivity"],
        "Difference (95% CI)": estimates(rows, "difference"),
    }
    frame = pd.DataFrame({title: list(cells) for title, cells in columns.items()})
    return frame if view.has_findings else frame.drop(columns="Finding")


def _scores(view: ReportView, model: str, saved: bool) -> Iterator[Block]:
    rows = view.rows("reader_scores", model=model, metric=None)
    metrics = list(rows["metric"].unique())
    for metric in [view.metric] if view.metric in metrics else metrics[:1]:
        rows = rows[rows["metric"] == metric]
        columns = {
            "Target": rows["target"],
            "Reader": rows["reader"],
            "Items": rows["items"],
            "Reader's score (95% CI)": estimates(rows, "reader_value", "reader_"),
            "Model's score": rows["value"],
            "Difference (95% CI)": estimates(rows, "difference"),
        }
        caption = (
            f"{capital(metric_name(metric))} of each reader and of {model}{view.within}, by its "
            f"top class, on the {view.nouns.items} that the reader read. Readers are not ranked. "
            "reader_scores.csv has the other metrics."
        )
        frame = pd.DataFrame({title: list(cells) for title, cells in columns.items()})
        yield ReportTable(frame, caption, "reader-scores" * saved)
