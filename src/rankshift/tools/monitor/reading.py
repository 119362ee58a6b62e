"""What `monitor` reads: for each model, the visits of the reference and of every period."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import pandas as pd

from rankshift.analysis.facts import Caveat, InputWarning
from rankshift.columns.layout import merge_layouts
from rankshift.columns.scans import model_id
from rankshift.config.analysis import ScoringOptions
from rankshift.config.findings import DEFAULT_METRIC
from rankshift.config.group_nouns import group_noun
from rankshift.errors import InputError, option
from rankshift.readers.tables.data_frames import load_table
from rankshift.tools.monitor import caveats
from rankshift.tools.monitor.batches import Batch, BatchReader, is_of_findings, joined, of_model
from rankshift.tools.monitor.listing import Listing, period_names
from rankshift.tools.monitor.options import MonitorOptions
from rankshift.tools.monitor.reference import StoredReference
from rankshift.tools.monitor.visits import ModelHistory, VisitMaker

LONGEST_GAP = pd.Timedelta(days=5 * 366)  # A longer one is a mistyped year.


@dataclass(frozen=True)
class History:
    periods: Sequence[str]  # from number 1
    models: Sequence[ModelHistory]
    subgroups: Sequence[str]
    group_name: str  # what sentences call one visit's patient
    caveats: Sequence[Caveat] = ()
    layouts: Mapping[str, str] = field(default_factory=dict)
    synthetic: bool = False


def with_known_findings(options: MonitorOptions, stored: StoredReference | None) -> MonitorOptions:
    """A model of several findings needs no flag for that, if its reference tells."""
    is_told = stored.outputs.of_findings if stored else is_of_findings(options.reference)
    if options.has_findings or not is_told:
        return options
    metric = DEFAULT_METRIC if options.metric == ScoringOptions().metric else options.metric
    return replace(options, findings=True, metric=metric)


def read_history(options: MonitorOptions, stored: StoredReference | None) -> History:
    if options.reference_site and not stored:
        raise InputError(
            f"{option('--reference-site')} picks a test set of a final model\n"
            f"  Leave it out, or give the folder of `finalize` as {option('--reference')}."
        )
    reader, found = BatchReader(options), list[Caveat]()
    listing = Listing.of(load_table(options.items, "the items"), options, reader.notes)
    references = (
        [_as_batch(stored, options)]
        if stored
        else _by_model(reader.read(options.reference, "the reference"))
    )
    batches = of_model(reader.read(options.predictions, "the periods"), references)
    pairs = [(r, joined(batches[r.model], r)) for r in references if r.model in batches]
    if unused := [r.model for r in references if r.model not in batches]:
        found.append(caveats.Unwatched(unused))
    if len(references) == 1 and not (stored or references[0].is_named):
        pairs = [(replace(r, model=_own_name(batch, options)), batch) for r, batch in pairs]
    if not all(batch.identity for pair in pairs for batch in pair):
        found.append(caveats.UnknownOrigin())
    described = _describe(listing, pairs, found)
    periods = _periods([new for _, new in described], listing)
    used = {name for pair in described for side in pair for name in side["name"].unique()}
    if not stored and (unscored := len(set(listing.names(pairs[0][1]).unique()) - used - {""})):
        found.append(caveats.Unscored(unscored))
    maker = VisitMaker(options, stored, periods, found)
    models = [maker.model(*pair, *its) for pair, its in zip(pairs, described, strict=True)]
    has_groups = any((model.items["group"] != "").any() for model in models)
    is_scan = pairs[0][1].videos is not None and not listing.group_column
    noun = "video" if is_scan else group_noun(listing.group_column) if has_groups else "item"
    layouts = [listing.layout(pairs[0][1]), *((Path(p).name, text) for p, text in reader.layouts)]
    found = [*map(InputWarning, dict.fromkeys(reader.notes)), *found]
    return History(
        period_names(periods, options.every),
        models,
        options.subgroups,
        noun,
        found,
        merge_layouts(layouts),
        bool(stored and stored.synthetic),
    )


def _own_name(batch: Batch, options: MonitorOptions) -> str:
    """Of a model whose reference's file doesn't name it. A month's file doesn't either."""
    given = options.predictions
    is_file = isinstance(given, Path | str) and Path(given).is_file()
    return batch.model if is_file or batch.is_named else "model"


def _as_batch(stored: StoredReference, options: MonitorOptions) -> Batch:
    """It has no items."""
    identity = model_id(stored.identity)
    scores = pd.DataFrame(columns=list(stored.outputs.classes), dtype=float)
    place = str(options.reference)
    return Batch(place, stored.model, False, ("", ""), stored.outputs, scores, identity=identity)


def _by_model(batches: Sequence[Batch]) -> list[Batch]:
    """Files of other items each, and with no model's name, are months of one model."""
    by_name: dict[str, list[Batch]] = {}
    is_one = not pd.concat([batch.scores[[]] for batch in batches]).index.has_duplicates
    for batch in batches:
        is_part = is_one and len(batches) > 1 and not batch.is_named
        by_name.setdefault("model" if is_part else batch.model, []).append(batch)
    return [replace(joined(parts, parts[0]), model=name) for name, parts in by_name.items()]


def _describe(
    listing: Listing, pairs: Sequence[tuple[Batch, Batch]], found: list[Caveat]
) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    """For each model, its reference's items and its new ones, as in `Listing.describe`."""
    batches = [batch for pair in pairs for batch in pair if len(batch.scores)]
    rows = {id(batch): listing.rows(batch) for batch in batches}
    listed = listing.describe(batches, list(rows.values()))
    described = []
    for reference, batch in pairs:
        old, new = (
            listed.loc[rows.get(id(b), [])].set_axis(b.scores.index) for b in (reference, batch)
        )
        if (is_old := new["row"].isin(old["row"])).any():
            _check_same_scores(reference, batch, is_old.all())
            found.append(caveats.InReference(int(is_old.sum())))
        described.append((old, new[~is_old]))
    return described


def _check_same_scores(reference: Batch, batch: Batch, is_all: bool) -> None:
    """For predictions that hold items of the reference too."""
    shared = batch.scores.index.intersection(reference.scores.index)
    gaps = (batch.scores.loc[shared] - reference.scores.loc[shared]).abs().max(axis=1)
    if gaps.max() > 0.01:
        raise InputError(
            f"{batch.place} and {reference.place} give '{gaps.idxmax()}' different scores, so they "
            "are not of the same model\n  Give each model its own reference. If these are "
            "different items, name them differently."
        )
    if is_all:
        raise InputError(
            f"{batch.place} has only items of the reference\n  Give the predictions made since."
        )


def _periods(described: Sequence[pd.DataFrame], listing: Listing) -> pd.PeriodIndex:
    """From the first to the last, with the empty ones."""
    items = pd.concat(described).drop_duplicates("row").sort_values("row")
    path, column = listing.table.path, listing.options.date
    if len(undated := items[items["period"].isna()]):
        raise InputError(
            f"{path}, row {undated['row'].iloc[0]}: column '{column}' is empty for "
            f"{undated['name'].iloc[0]} ({len(undated):,} such rows)\n"
            "  Give each new item its date."
        )
    used = pd.PeriodIndex(items["period"].unique()).sort_values()
    for before, after in pairwise(used):
        if after.start_time - before.start_time > LONGEST_GAP:
            sides = items[items["period"] <= before], items[items["period"] >= after]
            raise InputError(
                f"{path}, row {min(sides, key=len)['row'].iloc[0]}: in column '{column}', nothing "
                f"lies between {before.year} and {after.year}\n  Correct the date, or leave the "
                "earlier predictions out."
            )
    return pd.period_range(used[0], used[-1])
