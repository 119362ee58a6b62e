"""Short runs of the benchmark behind the documented coverage."""

import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rankshift.analysis.scoring import score_view

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture(scope="module")
def benchmark():
    sys.path.append(str(BENCHMARKS))
    yield runpy.run_path(str(BENCHMARKS / "intervals.py"))
    sys.path.remove(str(BENCHMARKS))


def share(outcomes, figure):
    return np.mean(np.concatenate(list(outcomes[figure].values())))


@pytest.mark.slow
def test_intervals_cover_in_a_synthetic_population(benchmark):
    population = benchmark["populations"].synthetic([2.0, 2.0, 3.2], groups=200)
    outcomes = benchmark["intervals"](population, 25, studies=100)
    # 100 studies tell a share of 0.95 only to within 0.05.
    assert min(share(outcomes, figure) for figure in ("score", "difference", "all pairs")) >= 0.9
    assert share(outcomes, "marked") == 0


def test_the_benchmarks_shortcut_gives_the_intervals_of_a_full_analysis(benchmark):
    population = benchmark["populations"].synthetic([2.0, 3.2], groups=30)
    view = population.every_other_patient(0, 1).draw(20, np.random.default_rng(0))
    quick, full = (score_view(replace(view, quick=flag)).rankings for flag in (True, False))
    for metric, ranking in full.items():
        np.testing.assert_allclose(
            quick[metric].estimates.interval(), ranking.estimates.interval(), atol=1e-6
        )


@pytest.mark.usefixtures("reference_data")
def test_all_pairs_of_real_models_are_covered_by_mauroc_with_twenty_patients(benchmark):
    outcomes = benchmark["intervals"](benchmark["gastrohun"](), 20, studies=100)
    assert np.mean(outcomes["all pairs"]["mauroc"]) >= 0.88
    assert share(outcomes, "marked") < 0.05


@pytest.mark.usefixtures("reference_data")
def test_a_real_model_that_is_worse_seldom_holds_and_a_better_one_mostly_does(benchmark):
    close, apart = (benchmark["pairs_apart"](distance)[0] for distance in (0.017, 0.03))
    outcomes = benchmark["verdicts"](close, 10, studies=150, margin=0.01)
    assert np.mean(outcomes["false holds"]["macro_f1"]) <= 0.06
    outcomes = benchmark["verdicts"](apart, 58, studies=150)
    assert np.mean(outcomes["best holds"]["macro_f1"]) >= 0.8
