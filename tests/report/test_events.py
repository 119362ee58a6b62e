"""The report on whole videos, and its tables when they are read back."""

import numpy as np
import pandas as pd
import pytest
from support.plain_events import as_segments, made_up_scores, made_up_truth, top_class
from support.real_data import less_repeated_work
from support.short_pages import short_pages

import rankshift
from rankshift.report.figures.drawing import Box, Dot
from rankshift.report.figures.timelines import Style, Video, timelines


@pytest.mark.slow
def test_the_page_has_the_curves_and_a_timeline_for_every_video(tmp_path):
    generator = np.random.default_rng(0)
    truth = made_up_truth(generator, 5, 60, "<v>")
    scored = as_segments(top_class(made_up_scores(generator, truth)), "prediction")
    silent = pd.DataFrame({"video": truth["video"].unique()}).assign(start="", end="", label="")
    models = {"scored": scored.assign(score=generator.random(len(scored))), "silent": silent}
    with short_pages(), less_repeated_work():
        results = rankshift.compare(
            {"a": (as_segments(truth), models)},
            frame_column="frame",
            smoothing=3,
            resamples=20,
            out=tmp_path / "out",
        )
    page = (tmp_path / "out/report.html").read_text()
    assert all(f"&lt;v&gt;{number}: " in page for number in range(5))
    figures = {file.stem for file in tmp_path.glob("out/figures/*.svg")}
    assert figures >= {"froc", "share-to-read", "timelines-events-a", "frames-and-events-a"}
    assert set(results.event_curves["model"]) == {"scored"}
    assert set(results.timelines["outcome"][results.timelines["model"] == "silent"]) == {"missed"}
    stored = rankshift.load_results(tmp_path / "out")
    for name in ("events", "event_totals", "event_rules", "timelines", "videos"):
        pd.testing.assert_frame_equal(getattr(stored, name), getattr(results, name), False)


def test_marks_lie_where_their_frames_do_and_touching_ones_are_one():
    stretches = {
        "true": np.array([[0, 249], [251, 499], [900, 999]]),
        "missed": np.array([[499, 500]]),
    }
    styles = {"true": Style("#111111"), "missed": Style("#222222", is_ring=True)}
    shapes = timelines({"v": Video(0, 999, [("Truth", stretches)])}, styles).shapes
    row, *marks, _ = (shape for shape in shapes if isinstance(shape, Box))
    placed = [end / row.width for mark in marks for end in (mark.x, mark.x + mark.width)]
    assert placed == pytest.approx([0, 0.5, 0.9, 1])
    assert next(s.x for s in shapes if isinstance(s, Dot)) == pytest.approx(row.width / 2, abs=1.5)
