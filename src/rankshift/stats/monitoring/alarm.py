"""One alarm for all signs. Each period is judged by itself and what came before, never after.

A period tests its last 1, 2, 4, ... periods against the reference and the periods before them,
and all of them against the reference alone. It may spend `false_alarms / horizon`, which is
shared among these windows, the signs and the subgroups. That holds however they are correlated,
and for any `horizon` periods in a row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri, ndtri_exp

from rankshift.stats.monitoring.visits import REFERENCE, Differences, Periods, Split, Stream
from rankshift.stats.tallies import Floats

STEADY, CHANGED, TOO_FEW = "steady", "changed", "too_few"
RETURN_Z = 2.5  # by which the latest periods must differ from the changed ones to end an alarm


@dataclass(frozen=True)
class Promise:
    false_alarms: float = 0.05
    horizon: int = 24
    min_patients: int = 5  # of a period that is judged


@dataclass(frozen=True)
class Subgroup:
    """The visits with one value of a column, such as a scanner, and all that have any value."""

    own: Stream
    known: Stream

    def compare(self, splits: Sequence[Split]) -> Differences:
        """With its own earlier visits. If it has none, it must be shown both to differ from the
        others and to be new: a small reference may lack it by chance."""
        z, shift = self.own.compare(splits)
        for index, split in enumerate(splits):
            if self.own.size(split.new) and not self.own.size(split.old):
                (apart,), (shift[index],) = self.own.compare([split], self.known)
                z[index] = np.sign(apart) * np.minimum(np.abs(apart), self.only_in(split))
        return Differences(z, shift)

    def only_in(self, split: Split) -> float:
        """The z of its patients being all among the new visits."""
        new, old = map(self.known.size, split)
        log_p = self.own.patients(split.new) * np.log(max(new, 1) / max(new + old, 1))
        return float(-ndtri_exp(log_p - np.log(2)))


@dataclass(frozen=True)
class Lead:
    """The test that is nearest to its limit, or furthest beyond it."""

    evidence: float  # its z as a share of its limit
    subgroup: int | None  # None for all patients
    sign: int
    direction: float


@dataclass
class Alarm:
    lead: Lead
    raised: int
    before: Periods  # the reference, and the periods before the change
    changed: list[int]  # from where it seems to begin
    ended: int | None = None


@dataclass
class Watch:
    """Call `run` once. `statuses` and `evidence` then have an entry per period from 1."""

    everyone: Stream
    subgroups: Sequence[Subgroup]
    promise: Promise
    has_subgroups: bool = False  # asked for, which must not depend on later periods' values
    statuses: list[str] = field(default_factory=list)
    evidence: list[float] = field(default_factory=list)
    alarms: list[Alarm] = field(default_factory=list)
    _steady: list[int] = field(default_factory=list)  # with thin periods, which count later

    @property
    def standing(self) -> Alarm | None:
        return next((alarm for alarm in self.alarms[-1:] if alarm.ended is None), None)

    def run(self) -> "Watch":
        for period, size in enumerate(self.everyone.sizes[1:], 1):
            if size:
                (alarm.changed if (alarm := self.standing) else self._steady).append(period)
            is_judged = size >= self.promise.min_patients
            self.evidence.append(self._judge(period) if is_judged else np.nan)
            self.statuses.append(TOO_FEW if not is_judged else CHANGED if self.standing else STEADY)
        return self

    def _judge(self, period: int) -> float:
        if (alarm := self.standing) is None:
            if (lead := self._lead(self._splits(self._steady))).evidence >= 1:
                self._raise(lead, period)
            return lead.evidence
        for back in self._returned(alarm):
            if (lead := self._lead(self._splits(self._steady[-self._reach :] + back))).evidence < 1:
                alarm.ended, alarm.changed = period, alarm.changed[: -len(back)]
                self._steady += back
                return lead.evidence
        lengths = [*self._lengths(len(alarm.changed)), self.promise.horizon]
        return self._lead([Split(alarm.changed[-n:], alarm.before) for n in lengths]).evidence

    @property
    def _reach(self) -> int:
        """No comparison looks further back, so the time per period is bounded."""
        return 2 * self.promise.horizon

    def _lengths(self, below: int) -> list[int]:
        return [2**n for n in range((min(below, self.promise.horizon) - 1).bit_length())]

    def _split(self, periods: Periods, length: int) -> Split:
        earlier = periods[-length - self.promise.horizon : -length]
        return Split(periods[-length:], [REFERENCE, *earlier])

    def _splits(self, periods: Periods) -> list[Split]:
        """The last keeps a slow drift from becoming the standard."""
        splits = [self._split(periods, length) for length in self._lengths(len(periods))]
        return [*splits, Split(periods[-self.promise.horizon :], [REFERENCE])]

    def _lead(self, splits: Sequence[Split]) -> Lead:
        level = self.promise.false_alarms / self.promise.horizon / (1 + self.has_subgroups)
        level /= 2 * len(splits) * self.everyone.signs  # for either direction
        leads = [_strongest(self.everyone.compare(splits).z, level, None)]
        periods = list({period for split in splits for period in (*split.new, *split.old)})
        present = [n for n, subgroup in enumerate(self.subgroups) if subgroup.own.size(periods)]
        for index in present:
            if (subgroup := self.subgroups[index]).own.size(splits[0].new):
                leads.append(_strongest(subgroup.compare(splits).z, level / len(present), index))
        return max(leads, key=lambda lead: lead.evidence)

    def _source(self, lead: Lead) -> Stream | Subgroup:
        return self.everyone if lead.subgroup is None else self.subgroups[lead.subgroup]

    def _raise(self, lead: Lead, period: int) -> None:
        """The change begins where the leading sign tells the periods apart best."""
        last_change = self.alarms[-1].changed[-1] if self.alarms else 0
        recent = [p for p in self._steady[-self.promise.horizon :] if p > last_change]
        splits = [self._split(self._steady, n + 1) for n in range(len(recent))]
        z = self._source(lead).compare(splits).z[:, lead.sign]
        best = splits[int(np.argmax(lead.direction * z))]
        del self._steady[-len(best.new) :]
        self.alarms.append(Alarm(lead, period, best.old, list(best.new)))

    def _returned(self, alarm: Alarm) -> Iterator[list[int]]:
        """The runs of latest periods in which the leading sign has gone most of the way back."""
        lead, source = alarm.lead, self._source(alarm.lead)
        since = sum(period > alarm.raised for period in alarm.changed[-self._reach :])
        for length in self._lengths(since + 1):
            latest, earlier = alarm.changed[-length:], self._split(alarm.changed, length).old[1:]
            if isinstance(source, Subgroup) and not source.own.size(latest):
                is_back = source.only_in(Split(earlier, latest)) >= RETURN_Z  # out of use
            else:
                splits = (
                    Split(earlier, latest),
                    *(Split(p, alarm.before) for p in (earlier, latest)),
                )
                z, shift = (lead.direction * part[:, lead.sign] for part in source.compare(splits))
                is_back = z[0] >= RETURN_Z and shift[2] < shift[1] / 2
            if is_back:
                yield latest


def _strongest(z: Floats, level: float, subgroup: int | None) -> Lead:
    split, sign = np.unravel_index(np.abs(z).argmax(), z.shape)
    found = z[split, sign]
    return Lead(float(abs(found) / -ndtri(level)), subgroup, int(sign), float(np.sign(found)))
