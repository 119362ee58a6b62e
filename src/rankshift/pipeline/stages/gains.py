"""What each adapted model gains at its site and loses elsewhere, by the study's own scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rankshift.analysis.adapting.adapter import Adapter
from rankshift.analysis.results import Results
from rankshift.analysis.tasks.findings.views import FINDINGS
from rankshift.analysis.tasks.yes_no.views import PER_ITEM
from rankshift.pipeline.kinds.adapted.cell import AdaptedCell
from rankshift.pipeline.local_labels import LocalLabels
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import PlannedStudy
from rankshift.readers.tables import write_table
from rankshift.tools.choose.results import Choice
from rankshift.tools.choose.sample_scores import USUAL_METRICS, USUAL_YES_NO_METRICS
from rankshift.tools.choose.scoring import FINDINGS_METRICS

GAIN = "gain.csv"
COLUMNS = (
    "model plain target adapted_to labels metric before after low high gain gain_low gain_high "
    "before_low before_high unreliable optimistic"
)
SCORE = ["value", "low", "high"]


@dataclass(frozen=True)
class Gain:
    """One adapted model beside `plain`: of the models that it is made of, the one that it has kept
    as it is, or else the best at its site."""

    model: str
    plain: str
    site: LocalLabels
    fits: Sequence[tuple[str, Adapter]]  # each ranked cell's method
    can_ship: bool
    ahead: str  # the best of all the study's models at its site, if that scores higher
    table: pd.DataFrame  # COLUMNS, by target and metric, with the leading metric first
    findings: pd.DataFrame  # at the site: label, labels, and `before` and `after` as in `table`

    def at(self, target: str | None) -> pd.DataFrame:
        return self.table[self.table["target"] == target]

    @property
    def is_plain(self) -> bool:
        return all(method == "plain" for method, _ in self.fits)

    @property
    def helps(self) -> bool:
        """Whether it scores higher at its site, surely or not."""
        gains = self.at(self.site.target)["gain"]
        return not self.is_plain and bool((gains.head(1) > 0).any())


def find_gains(
    study: PlannedStudy, store: CellStore, results: Results, choices: Sequence[Choice]
) -> list[Gain]:
    gains = []
    for model, target in study.settings.adapted.items():
        cells = [c for c in study.cells if isinstance(c, AdaptedCell) and c.model == model]
        if model in results.left_out or set(cells[0].members.cells) & results.left_out.keys():
            continue
        choice = next((choice for choice in choices if choice.target == target), None)
        gains.append(_gain([cell for cell in cells if not cell.repeat], store, results, choice))
    return gains


def write_gains(gains: Sequence[Gain], folder: Path) -> None:
    if gains:
        write_table(pd.concat([gain.table for gain in gains]), folder / GAIN)


def gain_metrics(gains: Sequence[Gain]) -> dict[str, float]:
    """For metrics.json: each model's gain at its site, in the leading metric."""
    rows = (row for gain in gains for row in gain.at(gain.site.target).head(1).itertuples())
    return {row.model: round(float(row.gain), 4) for row in rows}


def _gain(
    cells: Sequence[AdaptedCell], store: CellStore, results: Results, choice: Choice | None
) -> Gain:
    model, site, members = cells[0].model, cells[0].adapted_to, cells[0].members
    scores, leads = _scores_and_leads(results, choice, model)
    at_site = scores[scores["target"] == site.target]
    ranked = at_site[at_site["metric"].isin(at_site["metric"].head(1))].set_index("model")["value"]
    plain = str(ranked.reindex(list(members.cells)).fillna(-2).idxmax())
    fits = [cell.adaptation(store) for cell in cells]
    if fits[0][0] == "plain":
        (plain,) = fits[0][1].models
    keys, names = ["target", "metric"], {"value": "before", "low": "before_low"}
    before = scores[scores["model"] == plain].rename(columns=names | {"high": "before_high"})
    after = scores[scores["model"] == model].rename(columns={"value": "after"})
    table = after.merge(before.drop(columns="model"), on=keys)
    table = table.merge(leads[leads["plain"] == plain], on=keys).dropna(subset="gain")
    is_optimistic = site.names_no_patients & (table["target"] == site.target)
    table = table.assign(adapted_to=site.target, labels=site.count, optimistic=is_optimistic)
    return Gain(
        model=model,
        plain=plain,
        site=site,
        fits=fits,
        can_ship=not any(members.without_network(adapter) for _, adapter in fits),
        ahead=str(ranked.idxmax()) if (ranked > ranked.get(model, 1)).any() else "",
        table=table[COLUMNS.split()],
        findings=_findings(results, choice, site.target, plain, model),
    )


def _scores_and_leads(
    results: Results, choice: Choice | None, model: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every model's scores, and this one's leads over each `plain`, by target and metric."""
    is_yes_no = results.space.startswith(PER_ITEM)
    chosen_by = next(iter(results.verdict["metric"]), results.metric)
    usual: Sequence[str] = USUAL_YES_NO_METRICS if is_yes_no else USUAL_METRICS
    usual = FINDINGS_METRICS if results.options.has_findings else usual
    metrics = list(dict.fromkeys([chosen_by, *usual]))
    scores = [results.scores[results.scores["space"] == results.space]]
    leads = list(_leads(results.differences[results.differences["space"] == results.space], model))
    if choice is not None and choice.labels:
        scores.insert(0, choice.estimates.assign(target=choice.target))
        leads.append(choice.gains[choice.gains["model"] == model].assign(target=choice.target))
    columns = ["target", "model", "metric", *SCORE]
    by_metric = (table.loc[table["metric"] == m, columns] for m in metrics for table in scores)
    columns_of_leads = ["target", "metric", "plain", "gain", "gain_low", "gain_high", "unreliable"]
    return _joined(list(by_metric)), _joined([table[columns_of_leads] for table in leads])


def _joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def _leads(differences: pd.DataFrame, model: str) -> Iterator[pd.DataFrame]:
    """`differences` has each pair once, with the better model first."""
    d = differences[differences["model_a"] == model]
    yield d.assign(plain=d.model_b, gain=d.difference, gain_low=d.low, gain_high=d.high)
    d = differences[differences["model_b"] == model]
    yield d.assign(plain=d.model_a, gain=-d.difference, gain_low=-d.high, gain_high=-d.low)


def _findings(
    results: Results, choice: Choice | None, target: str, plain: str, model: str
) -> pd.DataFrame:
    """The share of each class that is found. From a few answers, it has no interval."""
    if choice is not None:
        rows = choice.classes.rename(columns={"answers": "items"})
    elif results.options.has_findings:
        wanted = [target, FINDINGS, "sensitivity"]
        rows = results.findings
        rows = rows[(rows[["target", "space", "metric"]] == wanted).all(axis=1)]
        names = {"finding": "label", "positives": "items", "value": "sensitivity"}
        names |= {name: f"sensitivity_{name}" for name in ("low", "high", "unreliable")}
        rows = rows.drop(columns="items").rename(columns=names)
    else:
        rows = results.classes[
            (results.classes["target"] == target) & (results.classes["items"] > 0)
        ]
        spaces = [s for s in results.spaces if s in set(rows["space"][rows["model"] == model])]
        rows = rows[rows["space"].isin(spaces[:1])]
    figures = ["sensitivity", "sensitivity_low", "sensitivity_high", "sensitivity_unreliable"]
    before, after = (
        rows[rows["model"] == name]
        .set_index(["label", "items"])
        .reindex(columns=figures)
        .assign(sensitivity_unreliable=lambda table: table["sensitivity_unreliable"].eq(True))
        .rename(columns=lambda column, when=when: column.replace("sensitivity", when))
        for name, when in ((plain, "before"), (model, "after"))
    )
    return before.join(after, how="inner").reset_index()
