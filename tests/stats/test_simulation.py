"""A quick run of the simulation behind the documented coverage."""

import runpy
from pathlib import Path

import pytest

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage.py"))
Design, simulate = SIMULATION["Design"], SIMULATION["simulate"]


@pytest.mark.parametrize(("groups", "frames"), [(25, 25), (60, 8)])
def test_intervals_rank_sets_and_reversals_keep_their_promise(groups, frames):
    outcome = simulate(Design(groups, frames), studies=150, population=5000, draws=1)
    assert outcome.covered.min() >= 0.90
    # Over the nine metrics, as 150 studies tell one metric's share only to two points.
    assert outcome.ranks_covered.mean() >= 0.93
    assert outcome.false_reversal.max() <= 0.07
    assert outcome.separated.min() >= 0.9
    assert outcome.true_reversal.min() >= 0.9


def test_resampling_frames_fails_the_same_simulation():
    outcome = simulate(Design(25, by_frame=True), studies=15, population=2000, draws=1)
    assert outcome.covered.max() < 0.8
    assert outcome.ranks_covered.mean() < 0.8
