"""The verdict table in words: the recommendation, the choice at home, and whether they hold."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from rankshift.analysis import verdict as notes
from rankshift.analysis.names import metric_name
from rankshift.analysis.results import TIE
from rankshift.report.blocks import Block, SortableCell
from rankshift.report.tables import EMPTY
from rankshift.report.view import ReportView
from rankshift.report.words import RULE_NAMES, capital, count, estimates, gap, listing, ordinal

MAX_TARGETS = 4  # that get a sentence each
STATUS_WORDS = {"holds": "holds", "fails": "fails", "unknown": "is unproven"}


def verdict(view: ReportView) -> Iterator[str]:
    """The recommendation and how sure it is, then the winner at home if that is another model."""
    home, recommended = (_rows(view, choice) for choice in ("home", "recommended"))
    if home.empty:
        yield from _without_a_choice(view)
        return
    home_target = next(target for target in view.scores if target not in view.final)
    winner = home["model"].iloc[0]
    if len(view.models) == 1:
        yield f"{winner} is the only model ranked, so there is no choice to judge."
        yield from (_scores_on(view, row) + "." for row in home.head(MAX_TARGETS).itertuples())
        return
    barred = _barred(view)
    if recommended.empty:
        cause = "is eligible" if barred else "is scored on all the targets that may choose"
        yield f"No model {cause}, so none is recommended."
    else:
        yield _recommendation(view, recommended, home_target, winner)
    yield from filter(None, [barred])
    yield from _details(view, recommended)
    if recommended.empty or winner != recommended["model"].iloc[0]:
        yield f"The winner on {home_target} is {winner}{_tie(home)}. {_statuses(home)}"
        notable = (home["status"] == "fails") | home["note"].isin(
            [notes.NOT_SCORED, notes.FALLS_SHORT]
        )
        yield from _details(view, home if recommended.empty else home[notable])
    if len(view.scores) == 1:
        yield f"No other target is scored{view.within}, so the data say nothing of other sites."


def verdict_table(view: ReportView) -> Iterator[Block]:
    rows = pd.concat([_rows(view, choice) for choice in ("recommended", "home")])
    if rows.empty or len(view.models) < 2:
        return
    choices = rows.groupby("model", sort=False)["choice"].unique()
    rows = rows.drop_duplicates(["model", "target"])
    scores = view.rows("scores").set_index(["target", "model"])
    scores = scores.reindex(pd.MultiIndex.from_frame(rows[["target", "model"]]))
    columns = {
        "Choice": [capital(" and ".join(choices[model])) for model in rows["model"]],
        "Model": rows["model"],
        "Target": rows["target"],
        "Score": estimates(scores, "value"),
        "Behind the best": rows["behind"],
        "At most": rows["behind_high"].mask(rows["unreliable"].astype(bool)),
        "Verdict": [SortableCell(s, float("nan"), s != "unknown") for s in rows["status"]],
        "Why unknown": [_why_unknown(view, row) or EMPTY for row in rows.itertuples()],
    }
    if (rows["status"] != "unknown").all():
        del columns["Why unknown"]
    caption = (
        f"The verdict by {view.measure}. A choice holds if, with 95% confidence, it is at most "
        f"{view.results.options.margin:g} behind the best model. It fails if it doesn't hold and "
        "is surely behind some model. Scores on targets that made the choice are optimistic; the "
        "verdict allows for that."
    )
    yield view.table("verdict", columns, caption)


def _rows(view: ReportView, choice: str) -> pd.DataFrame:
    """One choice's rows, in the order of the report's targets."""
    rows = view.rows("verdict_by_metric", choice=choice)
    order = {target: index for index, target in enumerate(view.scores)}
    return rows.sort_values("target", key=lambda targets: targets.map(order), kind="stable")


def _barred(view: ReportView) -> str:
    """Which models can't be chosen because they miss the threshold's promise, or ""."""
    if not (models := view.barred()):
        return ""
    promised = view.results.promises["metric"].iloc[0]
    return (
        f"A model that falls clearly short of the promised {promised} can't be chosen for its "
        f"{metric_name(view.metric)}, and counts as no rival. That rules out "
        f"{'every model' if len(models) == len(view.models) else listing(models)}."
    )


def _without_a_choice(view: ReportView) -> Iterator[str]:
    if barred := _barred(view):
        yield barred
        return
    if set(view.scores) <= set(view.final):
        yield "Only final targets are scored here, and these never choose a model."
    else:
        yield "This class mix is a final target's, so no model is chosen by it."
    for target in list(view.scores)[:MAX_TARGETS]:
        if winners := view.winners(target):
            yield (
                f"On {target} the best {view.measure} is that of {listing(winners)}: "
                f"{_score(view, target, winners[0])}."
            )


def _recommendation(view: ReportView, rows: pd.DataFrame, home: str, winner: str) -> str:
    model, margin = rows["model"].iloc[0], rows["margin"].iloc[0]
    if (rows["status"] == "holds").all():
        return (
            f"Take {model}{_tie(rows)}. That choice holds on {listing(rows['target'], 4)}: with "
            f"95% confidence, its {view.measure} is at most {margin:g} behind the best model's."
        )
    selecting = [target for target in view.scores if target not in view.final]
    reason = f"the best {view.measure} on {home}"
    if len(selecting) > 1:
        rule = RULE_NAMES[view.results.options.rule].removesuffix(" elsewhere")
        reason = f"the {rule} in {view.measure} over {listing(selecting, 4)}"
        reason += f", and wins on {home}" if model == winner else ""
    return f"The recommended model is {model}{_tie(rows)}: it has {reason}. {_statuses(rows)}"


def _tie(rows: pd.DataFrame) -> str:
    tied = rows["tied_with"].iloc[0]
    return f" (tied with {listing(tied.split(TIE))})" if tied else ""


def _statuses(rows: pd.DataFrame) -> str:
    """Such as "That choice holds on a and b; it fails on c"."""
    clauses = [
        f"{words} on {listing(rows['target'][rows['status'] == status], 4)}"
        for status, words in STATUS_WORDS.items()
        if (rows["status"] == status).any()
    ]
    return f"That choice {'; it '.join(clauses)}."


def _details(view: ReportView, rows: pd.DataFrame) -> Iterator[str]:
    """A sentence for each of a few targets: final ones, then those where it is furthest behind."""
    ordered = rows.assign(final=rows["target"].isin(view.final))
    ordered = ordered.sort_values(["final", "behind"], ascending=False, kind="stable")
    for row in rows[rows.index.isin(ordered.index[:MAX_TARGETS])].itertuples():
        if row.note == notes.NOT_SCORED:
            yield f"{_scores_on(view, row)}, so it is untested there."
        else:
            yield f"{_scores_on(view, row)}{_standing(view, row)}. {_certainty(view, row)}"


def _place(view: ReportView, target: str) -> str:
    return f"the final target {target}" if target in view.final else target


def _scores_on(view: ReportView, row: Any) -> str:
    if row.note == notes.NOT_SCORED:
        return f"On {_place(view, row.target)} {row.model} has no score"
    return (
        f"On {_place(view, row.target)}, {row.model} scores {_score(view, row.target, row.model)}"
    )


def _score(view: ReportView, target: str, model: str) -> str:
    value, low, high = view.scores[target].loc[model, ["value", "low", "high"]]
    if pd.isna(low + high):
        return f"{value:z.3f} (no interval)"
    if view.scores[target].at[model, "unreliable"]:
        return f"{value:z.3f} (no reliable interval)"
    return f"{value:z.3f} (95% CI {low:z.3f} to {high:z.3f}, over {view.varied(target, model)})"


def _standing(view: ReportView, row: Any) -> str:
    table, best = view.eligible(row.target), view.winners(row.target)
    if len(table) == 1 or row.model not in table.index:
        return ""
    if row.model in best:
        return f" and ranks {'first' if len(best) == 1 else 'joint first'} of {len(table)}"
    mean_rank = table.at[row.model, "rank"]
    rank = ordinal(1 + (table["rank"] < mean_rank).sum())
    if (table["rank"] == mean_rank).sum() > 1:
        rank = f"joint {rank}"
    return f" and ranks {rank} of {len(table)}, {gap(row.behind)} below {best[0]}"


def _certainty(view: ReportView, row: Any) -> str:
    if row.status == "holds":
        if row.behind_high > 0:
            return f"With 95% confidence it is at most {gap(row.behind_high)} behind the best."
        return "With 95% confidence it is the best."
    if row.status == "fails":
        return f"It is clearly behind {row.rival}."
    if row.note in (notes.TOO_FEW_GROUPS, notes.TOO_FEW_SEEDS):
        return f"It may be up to {gap(row.behind_high)} behind the best; {_why_unknown(view, row)}."
    return f"There is no verdict, as {_why_unknown(view, row)}."


def _why_unknown(view: ReportView, row: Any) -> str:
    if row.note == notes.TOO_FEW_GROUPS:
        unit = view.scores[row.target]["varies"].iloc[0].split()[0].removesuffix("s")
        return f"about {count(float(f'{row.more_groups:.2g}'), f'more {unit}')} would settle it"
    if row.note == notes.TOO_FEW_SEEDS and view.varied(row.target).endswith("seeds"):
        return "it would take more seeds to settle it"
    return str(row.note)
