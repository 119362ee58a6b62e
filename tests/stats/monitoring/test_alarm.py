"""The alarm on made-up signs. benchmarks/monitoring.py measures its rates on real ones."""

import numpy as np
import pytest

from rankshift.stats.monitoring.alarm import Promise, Subgroup, Watch
from rankshift.stats.monitoring.rank_sums import to_levels
from rankshift.stats.monitoring.visits import Stream, Visits


def watch(samples, patients=None, subgroups=None, **promise):
    """`samples` has the reference's values, and then each period's."""
    periods = np.repeat(np.arange(len(samples)), list(map(len, samples)))
    values, numbers = np.concatenate(samples).reshape(len(periods), -1), np.arange(len(periods))
    levels = to_levels(values, values[periods == 0])
    visits = Visits(periods, numbers if patients is None else patients, levels, numbers)
    everyone, last = Stream(visits, len(samples) - 1), len(samples) - 1
    values = () if subgroups is None else np.unique(subgroups)
    parts = [Subgroup(Stream(visits.where(subgroups == v), last), everyone) for v in values]
    return Watch(everyone, parts, Promise(**promise), bool(parts)).run()


def drawn(means, size=50, reference=200, seed=0):
    random = np.random.default_rng(seed)
    return [random.normal(size=reference), *(random.normal(mean, 1, size) for mean in means)]


def skewed_and_rare(random, size):
    value = random.lognormal(size=size)
    return np.column_stack([value, value > 9, value + random.normal(size=size)])


@pytest.mark.slow
@pytest.mark.parametrize("returning", [False, True])
def test_a_small_reference_and_patients_who_return_raise_few_false_alarms(returning):
    random, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        sizes = [20, *random.integers(5, 40, 8)]
        among = 60 if returning else 10_000
        patients = [20 + random.choice(among, size, replace=False) for size in sizes[1:]]
        patients, values = [np.arange(20), *patients], skewed_and_rare(random, 20 + among)
        samples = [values[some] for some in patients]
        alarms += bool(watch(samples, np.concatenate(patients), horizon=8).alarms)
    assert alarms <= 9  # which a rate of 5% keeps to in 97% of such tests


def test_one_patient_with_a_rare_finding_who_keeps_coming_is_no_change():
    samples = [np.zeros(4000), *[np.arange(50) == 0] * 12]
    patients = np.arange(4600)
    assert watch(samples, patients).alarms
    patients[4000::50] = 4000
    assert not watch(samples, patients).alarms


def test_evidence_of_a_small_lasting_shift_adds_up():
    samples = drawn([0.25] * 16, reference=2000)
    assert not any(watch([samples[0], one], horizon=520).alarms for one in samples[1:])
    assert watch(samples, horizon=520).standing


def test_an_alarm_dates_the_change_and_ends_when_it_is_undone():
    found = watch(drawn([0, 0, 0, 2, 2, 2, 0, 0, -2]))
    assert "".join(status[0] for status in found.statuses) == "ssscccssc"
    first, second = found.alarms
    assert (first.changed, first.raised, first.ended) == ([4, 5, 6], 4, 7)
    assert (second.changed, second.before, second.ended) == ([9], [0, 1, 2, 3, 7, 8], None)


def test_a_lasting_change_never_becomes_the_standard():
    assert set(watch(drawn([0] + [1] * 40), horizon=6).statuses[1:]) == {"changed"}


def test_a_slow_drift_is_caught_long_after_the_horizon():
    assert watch(drawn([0] * 20 + list(np.linspace(0, 0.6, 60))), horizon=6).standing


def test_a_new_subgroup_is_a_change_only_if_it_differs():
    samples = drawn([0, 0], size=200, reference=400)
    is_new = np.arange(800) >= 785
    assert not watch(samples, subgroups=is_new).alarms
    samples[2][-15:] += 2
    assert not watch(samples).alarms
    assert watch(samples, subgroups=is_new).standing.lead.subgroup == 1


def test_a_subgroup_that_a_small_reference_lacks_by_chance_is_no_change():
    samples, is_rare = drawn([0], size=300, reference=20), np.arange(320) >= 305
    samples[1][-15:] += 9
    assert not watch(samples, subgroups=is_rare).alarms


def test_the_alarm_of_a_new_subgroup_ends_when_it_is_out_of_use():
    samples, numbers = drawn([0, 0, 0], size=200, reference=400), np.arange(1000)
    samples[1][-15:] += 2
    found = watch(samples, subgroups=(numbers >= 585) & (numbers < 600))
    assert found.statuses == ["changed", "steady", "steady"]
