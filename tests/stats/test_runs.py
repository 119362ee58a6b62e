import numpy as np
import pytest

from rankshift.stats.runs import SPAN, Runs, moving_mean, union


def some_runs(generator):
    start = generator.integers(0, 60, generator.integers(0, 8))
    start += generator.integers(0, 2, len(start)) * SPAN
    end = start + generator.integers(0, 9, len(start))
    frames = {frame for a, b in zip(start, end, strict=True) for frame in range(a, b + 1)}
    return Runs.covering(start, end), frames


def test_runs_behave_as_sets_of_frames():
    generator = np.random.default_rng(0)
    for _ in range(200):
        (a, in_a), (b, in_b) = some_runs(generator), some_runs(generator)
        assert a.frames().tolist() == sorted(in_a)
        assert (a & b).frames().tolist() == sorted(in_a & in_b)
        assert (a - b).frames().tolist() == sorted(in_a - in_b)
        assert union(a, b).frames().tolist() == sorted(in_a | in_b)
        each = [set(range(start, end + 1)) for start, end in zip(b.start, b.end, strict=True)]
        assert a.frames_in(b).tolist() == [len(in_a & frames) for frames in each]


def test_a_gap_is_bridged_within_a_video_only():
    runs = Runs(np.array([0, 5, SPAN, SPAN + 5]), np.array([1, 6, SPAN + 1, SPAN + 6]))
    assert [len(runs.joined(gap)) for gap in (2, 3, 2**30)] == [4, 2, 2]
    assert runs.joined(np.array([3, 2])).lengths.tolist() == [7, 2, 2]


def test_the_moving_mean_is_over_frame_numbers():
    generator = np.random.default_rng(0)
    frames, scores = np.sort(generator.choice(80, 30, replace=False)), generator.random((30, 2))
    expected = [scores[abs(frames - frame) <= 3].mean(axis=0) for frame in frames]
    assert moving_mean(frames, scores, 7) == pytest.approx(np.array(expected), abs=1e-11)


def test_a_steady_score_does_not_fall_below_itself():
    assert (moving_mean(np.arange(50), np.full((50, 1), 0.3), 7) >= 0.3).all()
