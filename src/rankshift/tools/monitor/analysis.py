"""From a model's visits to the status of each period, and to what each alarm is about."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from rankshift.analysis.facts import Caveat
from rankshift.errors import InputError, option
from rankshift.stats.monitoring.alarm import Alarm, Promise, Subgroup, Watch
from rankshift.stats.monitoring.rank_sums import to_levels
from rankshift.stats.monitoring.visits import REFERENCE, Periods, Split, Stream, Visits
from rankshift.stats.tallies import Floats
from rankshift.tools.monitor import caveats
from rankshift.tools.monitor.reading import History
from rankshift.tools.monitor.reference import ALL_SITES
from rankshift.tools.monitor.results import COLUMNS, REFERENCE_PERIOD
from rankshift.tools.monitor.visits import ModelHistory, VisitTable

NAMING_LEVEL = 0.01  # the chance of naming a sign, or a subgroup, that has not changed
SMALL_REFERENCE = 20
OTHER_SIZES = 3  # times as many items per patient


def watch_models(
    history: History, promise: Promise, found: list[Caveat]
) -> dict[str, pd.DataFrame]:
    """The tables that need no labels. Models share the chance of a false alarm. Adds to `found`."""
    shared = replace(promise, false_alarms=promise.false_alarms / len(history.models))
    watched = []
    for model in history.models:
        site = _nearest_site(model, promise, found)
        watched.append(_Watched(history, model, site, shared))
        found += watched[-1].reference_caveats()
    tables = [one.tables() for one in watched]
    joined = {name: pd.concat([t[name] for t in tables], ignore_index=True) for name in tables[0]}
    joined["periods"] = joined["periods"].sort_values("period", kind="stable", ignore_index=True)
    return joined


def _as_visits(table: VisitTable) -> Visits:
    numbers = table.keys["number"].to_numpy(np.intp)
    levels = to_levels(table.values, table.values[numbers == REFERENCE])
    return Visits(numbers, table.keys["patient"].factorize()[0], levels, np.arange(len(numbers)))


def _nearest_site(model: ModelHistory, promise: Promise, found: list[Caveat]) -> str:
    """Of a final model's test sets. The first period that is judged decides, and no later one."""
    sizes = model.visits.keys["number"].value_counts().sort_index()
    judged = sizes.index[sizes >= promise.min_patients]
    sites = [s for s, table in model.references.items() if len(table.keys) >= promise.min_patients]
    if not sites:
        most = max(len(table.keys) for table in model.references.values())
        raise InputError(
            f"the reference has only {most} patient(s), video(s) or item(s)\n  Give a "
            f"{option('--reference')} of at least {promise.min_patients}, and better 50 or more."
        )
    if len(model.references) == 1 or judged.empty:
        return sites[-1]

    def distance(site: str) -> float:
        stream = Stream(_as_visits(model.visits.after(model.references[site])), sizes.index[-1])
        return (stream.compare([Split(range(1, judged[0] + 1), [REFERENCE])]).shift ** 2).sum()

    site = min(sites, key=distance)
    found.append(caveats.NearestSite(site, [s for s in model.references if s != ALL_SITES]))
    return site


@dataclass(frozen=True)
class _Watched:
    history: History
    model: ModelHistory
    site: str
    promise: Promise

    @cached_property
    def table(self) -> VisitTable:
        return self.model.visits.after(self.model.references[self.site])

    @cached_property
    def everyone(self) -> Stream:
        return Stream(_as_visits(self.table), len(self.history.periods))

    @cached_property
    def subgroups(self) -> dict[tuple[str, str], Subgroup]:
        """By column and value."""
        visits, last, subgroups = self.everyone.visits, len(self.history.periods), {}
        for number, column in enumerate(self.history.subgroups):
            codes, values = self.table.keys[number].replace("", None).factorize(sort=True)
            known = Stream(visits.where(codes >= 0), last)
            for code, value in enumerate(values):
                subgroups[column, value] = Subgroup(
                    Stream(visits.where(codes == code), last), known
                )
        return subgroups

    def reference_caveats(self) -> Iterator[Caveat]:
        if (groups := self.everyone.patients([REFERENCE])) < SMALL_REFERENCE:
            yield caveats.SmallReference(groups)
        before, after = self.table.keys["items"].groupby(self.everyone.visits.periods > 0).mean()
        if max(before, after) > OTHER_SIZES * min(before, after):
            yield caveats.OtherSizes(before, after)

    def tables(self) -> dict[str, pd.DataFrame]:
        subgroups, names = list(self.subgroups.values()), ["", *self.history.periods]
        watch = Watch(self.everyone, subgroups, self.promise, bool(self.history.subgroups)).run()
        visits = self.everyone.visits
        items = (
            np.bincount(visits.periods, self.table.keys["items"], len(names)).round().astype(int)
        )
        rows: dict[str, list[dict[str, object]]] = {"alarms": [], "changes": [], "subgroups": []}
        for alarm in watch.alarms:
            raised = {"raised": names[alarm.raised]}
            changes = self._changes(alarm)
            places = list(self._places(alarm))
            rows["changes"] += [raised | row for row in changes]
            rows["subgroups"] += [raised | row for row in places]
            signs = (f"{row['sign']} {row['label']}".strip() for row in changes)
            named = (f"{row['column']}={row['value']}" for row in places if row["changed"])
            dates = {"began": names[alarm.changed[0]], "ended": names[alarm.ended or 0], **raised}
            rows["alarms"].append(
                dates | {"signs": " | ".join(signs), "subgroups": " | ".join(named)}
            )
        periods = {"period": names[1:], "items": items[1:], "groups": self.everyone.sizes[1:]}
        tables = {
            "periods": pd.DataFrame(
                periods | {"status": watch.statuses, "evidence": watch.evidence}
            ),
            **{name: pd.DataFrame(listed) for name, listed in rows.items()},
            "signs": self._signs(),
            "references": self._reference(items[REFERENCE]),
        }
        return {
            name: table.assign(model=self.model.name).reindex(columns=COLUMNS[name])
            for name, table in tables.items()
        }

    def _reference(self, items: int) -> pd.DataFrame:
        values = self.model.references[self.site].values
        key = hashlib.sha256(np.sort(np.nan_to_num(values), axis=0).tobytes()).hexdigest()[:24]
        groups = self.everyone.patients([REFERENCE])
        return pd.DataFrame([{"site": self.site, "items": items, "groups": groups, "key": key}])

    def _signs(self) -> pd.DataFrame:
        by_period = pd.DataFrame(self.table.values).groupby(self.everyone.visits.periods)
        mean, counts = by_period.mean(), by_period.count()
        margin = (stdtrit(counts - 1, 0.975) * by_period.sem()).where(
            counts >= self.promise.min_patients
        )
        names = np.array([REFERENCE_PERIOD, *self.history.periods])[mean.index]
        kinds, labels = zip(*self.model.signs, strict=True)
        columns = {"value": mean, "low": (mean - margin).clip(lower=0), "high": mean + margin}
        return pd.DataFrame(
            {
                "period": names.repeat(len(kinds)),
                "sign": kinds * len(names),
                "label": labels * len(names),
            }
            | {name: table.to_numpy().ravel() for name, table in columns.items()}
        )

    def _split(self, alarm: Alarm) -> Split:
        return Split(alarm.changed[: self.promise.horizon], alarm.before)

    def _compare(self, stream: Stream, split: Split) -> tuple[Floats, Floats, Floats]:
        """Each sign's mean before and after, and its z. A new subgroup is set against all."""
        old = stream if stream.size(split.old) >= self.promise.min_patients else self.everyone
        return (
            self._mean(old, split.old),
            self._mean(stream, split.new),
            stream.compare([split], old).z[0],
        )

    def _mean(self, stream: Stream, periods: Periods) -> Floats:
        rows = stream.visits.numbers[stream.rows(periods)]
        return pd.DataFrame(self.table.values[rows]).mean().to_numpy()

    def _changes(self, alarm: Alarm) -> list[dict[str, object]]:
        stream, subgroup = self.everyone, ""
        if alarm.lead.subgroup is not None:
            (column, value), its = list(self.subgroups.items())[alarm.lead.subgroup]
            stream, subgroup = its.own, f"{column} is {value}"
        before, after, z = self._compare(stream, self._split(alarm))
        limit = -ndtri(NAMING_LEVEL / 2 / len(z))
        order = sorted(range(len(z)), key=lambda n: (n != alarm.lead.sign, -abs(z[n])))
        return [
            dict(zip(("sign", "label"), self.model.signs[n], strict=True))
            | {"subgroup": subgroup, "before": before[n], "after": after[n], "z": z[n]}
            for n in order
            if n == alarm.lead.sign or abs(z[n]) >= limit
        ]

    def _places(self, alarm: Alarm) -> Iterator[dict[str, object]]:
        split, lead = self._split(alarm), alarm.lead
        for index, ((column, value), subgroup) in enumerate(self.subgroups.items()):
            own, known = subgroup.own, subgroup.known
            if not own.size([*split.new, *split.old]):
                continue
            before, after, z = (part[lead.sign] for part in self._compare(own, split))
            shows = lead.direction * z >= -ndtri(NAMING_LEVEL / len(self.subgroups))
            shares = [
                own.size(side) / known.size(side) if known.size(side) else np.nan for side in split
            ]
            yield {
                **{"column": column, "value": value, "groups": own.patients(split.new)},
                **{"share_before": shares[1], "share_after": shares[0]},
                **{"before": before, "after": after, "z": z},
                "changed": bool(shows or index == lead.subgroup),
                "is_new": own.size(split.old) < self.promise.min_patients,
            }
