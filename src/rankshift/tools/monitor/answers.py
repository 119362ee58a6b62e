"""Scores over time: each period's answers are a test set of the shared analysis."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from rankshift.analysis.decision_rule import FindingsRule
from rankshift.analysis.evidence import Evidence
from rankshift.analysis.facts import Caveat, InputWarning
from rankshift.analysis.results import Results
from rankshift.analysis.run import analyze
from rankshift.columns.scans import is_review
from rankshift.config.analysis import Options
from rankshift.errors import InputError, option
from rankshift.inputs.findings import LACKS_NEGATIVES
from rankshift.inputs.gathering import gather_evidence
from rankshift.inputs.settings import InputSettings
from rankshift.options import TableSource
from rankshift.parallel import parallel_map
from rankshift.predictions.matching import NOT_LISTED, match_items
from rankshift.readers.tables import Table
from rankshift.readers.tables.data_frames import load_table
from rankshift.report.wording import in_words
from rankshift.stats.monitoring.visits import REFERENCE
from rankshift.tools.choose.request import REQUEST, Request
from rankshift.tools.monitor.batches import NOT_OF_A_FILE
from rankshift.tools.monitor.caveats import NoScores
from rankshift.tools.monitor.options import MonitorOptions
from rankshift.tools.monitor.reading import History
from rankshift.tools.monitor.results import COLUMNS, REFERENCE_PERIOD
from rankshift.tools.monitor.visits import ModelHistory

TARGET = "answers"


def as_predictions(model: ModelHistory) -> pd.DataFrame:
    """Its examined items, as a table that every command reads."""
    scores, classes = model.scores.dropna(how="all"), model.outputs.classes
    if model.outputs.labels_only and not model.outputs.of_findings:
        scores = scores.idxmax(axis=1).to_frame("prediction")
    elif named := [name for name in classes if f"not {name}" in classes]:
        scores = scores[named].set_axis(["score"], axis=1)  # The truth names the other class.
    return scores.reset_index(names="filename" if "item" in scores else "item")


def _decided_at_a_half(model: ModelHistory) -> ModelHistory:
    """The analysis takes one threshold for all findings. This moves each one's own to 0.5, and
    keeps the order of its scores, which is all that their metrics rest on."""
    rule = model.outputs.rule
    if not isinstance(rule, FindingsRule) or len(set(rule.thresholds)) == 1:
        return model
    called = rule.decide(model.scores.to_numpy(), model.outputs.classes)[1]
    return replace(model, scores=(model.scores.rank() / (len(model.scores) + 1) + called) / 2)


def question(history: History, options: MonitorOptions) -> dict[str, object]:
    """The options by which other tools decide as the first model does."""
    outputs = history.models[0].outputs
    if (rule := outputs.own_rule) is None:
        return {}
    if isinstance(rule, FindingsRule):
        return {"threshold": rule.thresholds[0] if len(set(rule.thresholds)) == 1 else None}
    is_whole = {*(rule.score.counted or outputs.classes)} == {*outputs.classes}
    if options.named_classes or not is_whole:
        return {"threshold": rule.threshold if options.named_classes else None}
    return {"threshold": rule.threshold, "positive": rule.score.positive}


def score_periods(
    history: History, options: MonitorOptions, found: list[Caveat]
) -> dict[str, pd.DataFrame]:
    """The tables `scores` and `acceptance`. Adds to `found`."""
    evidence = _answered(history, options, found)
    analysis = options.part(Options, subgroups=(), **question(history, options))
    sides = ["sensitivity", "specificity"] * bool(analysis.positive or analysis.negative)
    sides = ["macro_f1"] if options.has_findings else sides
    metrics, names = [*options.asked_metrics, *sides], [REFERENCE_PERIOD, *history.periods]
    periods = list(evidence.targets[0].parts[""].groupby("(period)"))

    def score(period: tuple[int, pd.DataFrame]) -> Results | InputError:
        try:
            its = _of_period(evidence, period[1], names[period[0]], options)
            return in_words(analyze(its, analysis))
        except InputError as error:
            return error

    scores, acceptance, refused = [], [], {}
    for (number, items), results in zip(periods, parallel_map(score, periods), strict=True):
        if isinstance(results, InputError):
            refused[names[number]] = results
            continue
        rows = _leading_rows(results, metrics)
        scores.append(rows.assign(period=names[number], items=len(items)))
        acceptance += [results.acceptance] * (number != REFERENCE)
    if not scores:
        raise next(iter(refused.values()))
    found += [NoScores(list(refused))] * bool(refused)
    tables = {"scores": scores, "acceptance": acceptance}
    return {
        name: pd.concat(parts, ignore_index=True)[COLUMNS[name]]
        for name, parts in tables.items()
        if parts
    }


def _leading_rows(results: Results, metrics: list[str]) -> pd.DataFrame:
    """Each metric in the first label space that has it."""
    rows = results.scores[results.scores["metric"].isin([*metrics, results.metric])]
    order = rows["space"].map(list(results.spaces).index)
    return rows[order == order.groupby(rows["metric"]).transform("min")]


def _of_period(
    evidence: Evidence, items: pd.DataFrame, name: str, options: MonitorOptions
) -> Evidence:
    """A requirement is judged once a period, so its interval allows for a horizon of them."""
    part = items.drop(columns="(period)")
    return replace(
        evidence,
        targets=[replace(evidence.targets[0], name=name, parts={"": part})],
        predictions=[
            replace(cell, target=name, scores=cell.scores[items.index], logits=None)
            for cell in evidence.predictions
        ],
        chosen_from=options.horizon * len(evidence.models),
    )


def _answered(history: History, options: MonitorOptions, found: list[Caveat]) -> Evidence:
    """One target of all the answers, with the period and group of each."""
    predictions = {
        model.name: as_predictions(_decided_at_a_half(model)) for model in history.models
    }
    unshared = dict.fromkeys(("prediction_column", "scores", *NOT_OF_A_FILE))
    settings = options.part(InputSettings, **unshared, subgroups=(), images={}, model_column=())
    read = [
        gather_evidence({TARGET: (t, predictions)}, settings).evidence for t in _tables(options)
    ]
    found += [InputWarning(text) for one in read for text in one.warnings if _is_news(text)]
    part = pd.concat([one.targets[0].parts[""] for one in read], ignore_index=True)
    known = history.models[0].items
    names = known.index.to_series(index=range(len(known)))
    rows, _ = match_items(
        part["item"], Path("the answers"), names, Path("the predictions"), np.zeros((len(names), 1))
    )
    part = part.assign(item=known.index[rows], group=known["group"].to_numpy()[rows])
    part["(period)"] = known["number"].to_numpy()[rows]
    kept = part.drop_duplicates(["item", "label"])
    if len(twice := kept[kept["item"].duplicated()]):
        raise InputError(f"the answers give '{twice['item'].iloc[0]}' two labels\n  Keep one.")
    cells = []
    for same_model in zip(*(one.predictions for one in read), strict=True):
        frames = [pd.DataFrame(cell.scores, columns=cell.classes) for cell in same_model]
        scores = pd.concat(frames).fillna(0).iloc[kept.index]
        cells.append(replace(same_model[0], classes=tuple(scores), scores=scores.to_numpy()))
    target = replace(read[0].targets[0], parts={"": kept.reset_index(drop=True)}, excluded={})
    return replace(read[0], targets=[target], predictions=cells, warnings=())


def _is_news(warning: str) -> bool:
    """Answers are expected to cover only some of the items."""
    return NOT_LISTED not in warning and LACKS_NEGATIVES not in warning


def _tables(options: MonitorOptions) -> Iterator[Table]:
    for source in options.answers:
        table = load_table(source, "the answers")
        if is_review(table) or _answers_a_request(source, table):
            raise InputError(
                f"{table.path} has labels of items that a model picked, which would bias the "
                f"scores\n  Give labels of random items as {option('--answers')}. `choose` and "
                "`adapt` take these."
            )
        yield table


def _answers_a_request(source: TableSource, table: Table) -> bool:
    if isinstance(source, Path | str) and (path := Path(source).parent / REQUEST).is_file():
        with suppress(InputError):
            return {*table.text("item")} <= {*Request.read(path).asked_items}
    return False
