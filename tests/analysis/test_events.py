"""Events and stages, held to plain loops over frames and to scikit-learn."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score, matthews_corrcoef
from support import plain_events as plain
from support.generated_evidence import one, pick
from support.plain_events import CLASSES, as_segments, made_up_scores, made_up_truth, top_class
from support.real_data import less_repeated_work

import rankshift
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.events.building import build_views
from rankshift.config.analysis import Options
from rankshift.errors import InputError
from rankshift.inputs.videos.gathering import gather_videos
from rankshift.inputs.videos.settings import VideoSettings

COUNTS = ["events", "found", "false_alarms", "flagged_frames"]


def compare(targets, **options):
    with less_repeated_work():
        options = {"negative": "Normal", "frame_column": "frame", "resamples": 20} | options
        return rankshift.compare(targets, group="video", **options)


def by_loop(truth, scores, gap=0, step=1, smoothing=1, min_duration=1, threshold=None):
    totals = defaultdict(int)
    for video, own in scores.groupby("video"):
        frames, true = own["frame"].to_numpy(), truth[truth["video"] == video]
        means = plain.smoothed(frames, own[CLASSES].to_numpy(), smoothing)
        called = means.argmax(axis=1)
        if threshold is not None:
            called = np.where(means[:, 1:].sum(1) >= threshold, 1 + means[:, 1:].argmax(1), 0)
        for column, finding in enumerate(CLASSES[1:], 1):
            alarms = plain.alarms_of(frames[called == column], gap, step, min_duration)
            totals[finding] += plain.counts(
                set(true["frame"][true["label"] == finding]), alarms, gap
            )
    return {finding: counts.tolist() for finding, counts in totals.items()}


def counts_of(results, **where):
    return {
        row.finding: list(row[1:])
        for row in pick(results.events, **where)[["finding", *COUNTS]].itertuples(index=False)
    }


@pytest.mark.slow
@pytest.mark.parametrize("form", ["frames", "segments", "every third", "calls as segments"])
def test_the_counts_equal_a_plain_loop(form):
    generator = np.random.default_rng(0)
    for _ in range(12):
        gap, smoothing, duration = generator.choice([1, 1, 2, 4, 7], 3).tolist()
        gap = gap - 1 if generator.random() < 0.7 else None
        rule = {"smoothing": smoothing, "min_duration": duration}
        truth = made_up_truth(generator, 3, 70)
        scores, step = made_up_scores(generator, truth, generator.uniform(0, 3)), 1
        given, predicted = (
            truth.sample(frac=1, random_state=0),
            scores.sample(frac=1, random_state=1),
        )
        if form != "frames":
            given = as_segments(truth, without=["Normal"])
        if form == "every third":
            predicted = scores = scores[scores["frame"] % (step := 3) == 1]
        if form == "calls as segments":
            predicted, rule["smoothing"] = as_segments(top_class(scores), "prediction"), 1
        settings = VideoSettings(frame_column="frame", negative="Normal")
        evidence = gather_videos({"site": (given, {"m": predicted})}, settings).evidence
        options = Options(negative="Normal", event_gap=gap, **rule)
        (view,) = build_views(TableBuilder(), evidence, [], options)
        (cell,) = view.ranked_cells("m")
        found, missed, false = (c.sum(1) for c in cell.counts.stacked()[:3])
        flagged = [outcome.calls.frames.lengths.sum() for outcome in cell.judged.outcomes]
        counts = dict(
            zip(view.classes, np.c_[found + missed, found, false, flagged].tolist(), strict=True)
        )
        assert counts == by_loop(truth, scores, gap, step, **rule)


@pytest.fixture(scope="module")
def sites():
    generator, found = np.random.default_rng(1), {}
    for site in ("home", "away"):
        truth = made_up_truth(generator, prefix=site)
        skills = {"good": 3.5, "weak": 1.5}
        found[site] = truth, {m: made_up_scores(generator, truth, s) for m, s in skills.items()}
    return found


@pytest.fixture(scope="module")
def compared(sites):
    limits = {"event_sensitivity": 0.6, "false_alarms_per_video": 6, "flagged_share": 0.6}
    return compare(sites, event_gap=2, good_enough=limits)


@pytest.mark.slow
def test_scores_pool_the_counts_and_lead_the_answer(sites, compared):
    truth, scores = sites["away"][0], sites["away"][1]["weak"]
    expected = by_loop(truth, scores, gap=2)
    assert counts_of(compared, target="away", model="weak") == expected
    events, found, false, flagged = np.sum(list(expected.values()), axis=0)
    rows = pick(compared.scores, space="events", target="away", model="weak").set_index("metric")
    called = top_class(scores)["prediction"]
    assert dict(rows["value"].drop("frame_mcc")) == pytest.approx(
        {
            "event_sensitivity": found / events,
            "event_precision": found / (found + false),
            "event_f1": 2 * found / (events + found + false),
            "frame_f1": f1_score(truth["label"], called, labels=CLASSES[1:], average="micro"),
        }
    )
    assert ((rows["low"] < rows["value"]) & (rows["value"] < rows["high"])).all()
    totals = one(compared.event_totals, target="away", model="weak")
    assert totals["false_alarms_per_video"] == pytest.approx(false / 12)
    assert totals["flagged_share"] == pytest.approx(flagged / len(truth))
    assert (compared.space, compared.metric, compared.recommended) == ("events", "event_f1", "good")
    assert set(compared.spaces) == {"events", "native"}


@pytest.mark.slow
def test_an_upper_limit_is_met_by_the_high_end_and_missed_by_the_low(compared):
    rows = pick(compared.acceptance, target="home").set_index(["model", "metric"])
    good, weak = (rows.loc[model, "false_alarms_per_video"] for model in ("good", "weak"))
    assert good["high"] <= 6 < weak["low"]
    assert (good["status"], weak["status"]) == ("met", "missed")
    assert "False alarms per video ≤ 6" in "\n".join(compared.answer())


@pytest.mark.slow
def test_each_point_of_the_curves_equals_the_counts_at_its_threshold(sites, compared):
    truth, models = sites["home"]
    points = pick(compared.event_curves, target="home", model="weak")
    assert points["sensitivity"].is_monotonic_increasing
    for row in points.iloc[[0, 12, -1]].itertuples():
        expected = by_loop(truth, models["weak"], gap=2, threshold=row.threshold - 1e-12)
        events, found, false, flagged = np.sum(list(expected.values()), axis=0)
        point = row.sensitivity, row.false_alarms_per_video, row.flagged_share
        assert point == pytest.approx((found / events, false / 12, flagged / len(truth)))


@pytest.mark.slow
def test_a_rule_and_a_threshold_are_set_on_one_site_and_carried(sites):
    auto = {"smoothing": "auto", "min_duration": "auto", "sensitivity": 0.9}
    results = compare(sites, threshold_from="away", **auto)
    rule = one(results.event_rules, model="weak")
    lengths = {"smoothing": rule["smoothing"], "min_duration": rule["min_duration"]}
    assert rule["set_on"] == "away"
    assert max(lengths.values()) > 1
    threshold = one(results.thresholds, model="weak")["threshold"] - 1e-12
    for site, (truth, models) in sites.items():
        expected = by_loop(truth, models["weak"], threshold=threshold, **lengths)
        assert counts_of(results, target=site, model="weak") == expected
        marks = pick(results.scores, space="events", target=site)["optimistic"]
        assert set(marks) == {site == "away"}
    changed = sites["home"][0].assign(label=np.roll(sites["home"][0]["label"], 9)), sites["home"][1]
    again = compare(sites | {"home": changed}, threshold_from="away", **auto)
    assert again.event_rules.equals(results.event_rules)


@pytest.mark.slow
def test_a_rule_gives_up_no_sensitivity_that_is_required(sites):
    truth, models = sites["home"]
    site = {"home": (truth, {"weak": as_segments(top_class(models["weak"]), "prediction")})}
    free, held = (
        one(compare(site, min_duration="auto", good_enough=required).event_totals)
        for required in ({}, {"event_sensitivity": 0.99})
    )
    assert free["found"] < free["plain_found"] == held["found"]


@pytest.mark.slow
def test_findings_are_called_at_their_own_thresholds(sites):
    truth, models = sites["home"]
    marks = truth[["video", "frame"]].assign(**{c: 1 * (truth["label"] == c) for c in CLASSES[1:]})
    scores = models["weak"].drop(columns="Normal")
    results = compare({"home": (marks, {"m": scores})}, findings=True, specificity=0.9)
    for finding, threshold in results.thresholds[["finding", "threshold"]].to_numpy():
        called = scores[finding] >= threshold
        alone = scores.assign(Normal=0.5, Polyp=0, Ulcer=0).assign(**{finding: 1 * called})
        assert counts_of(results)[finding] == by_loop(truth, alone)[finding]
    assert results.thresholds["threshold"].nunique() == 2


def test_a_final_target_sets_no_rule(sites):
    with pytest.raises(InputError, match="only final targets"):
        compare({"home": sites["home"]}, final="home", smoothing="auto")


@pytest.mark.slow
@pytest.mark.parametrize("every", [1, 4])
def test_a_model_that_flags_everything_is_not_chosen_and_the_answer_says_so(sites, every):
    truth = sites["home"][0].replace("Ulcer", "Polyp")
    calls = np.where(truth["frame"] % every, "Normal", "Polyp")
    models = {"all": truth.assign(label=calls), "fair": top_class(sites["home"][1]["weak"])}
    models["fair"] = models["fair"].replace("Ulcer", "Polyp")
    limit = {"good_enough": {"false_alarms_per_video": 50}, "event_gap": 3}
    results = compare({"home": (truth, models)}, **limit)
    assert one(results.scores, metric="event_f1", best=True)["model"] == "all"
    assert results.recommended == "fair"
    assert one(results.acceptance, model="all")["status"] == "unknown"
    assert "That rules out all." in "\n".join(results.answer())
    alone = compare({"home": (truth, {"all": models["all"]})}, event_gap=3)
    assert "Its alarms cover most of the video" in "\n".join(alone.answer())


@pytest.mark.slow
def test_the_answer_says_where_the_winner_by_frames_loses_by_events():
    labels = (["Polyp"] * 30 + (["Normal"] * 9 + ["Polyp"]) * 4) * 6
    truth = pd.DataFrame(
        {"video": np.repeat(range(6), 70), "frame": [*range(70)] * 6, "label": labels}
    )
    is_long = truth["frame"] < 30
    long = truth.assign(label=truth["label"].where(is_long, "Normal"))
    every = truth.assign(label=truth["label"].where(~is_long | (truth["frame"] == 0), "Normal"))
    answer = "\n".join(compare({"a": (truth, {"long": long, "every": every})}).answer())
    assert "the winner by frames (macro F1), long, loses by events" in answer
    assert "It finds 6 events with 0 false alarms, and every 30 with 0." in answer


@pytest.mark.slow
def test_a_label_space_named_events_keeps_its_name(sites, tmp_path):
    (space := tmp_path / "events.yaml").write_text("classes: {Normal: [], Lesion: [Polyp, Ulcer]}")
    truth, models = sites["home"]
    results = compare({"home": (truth, models)}, labels=space)
    assert set(pick(results.scores, space="events")["metric"]) >= {"macro_f1"}
    assert results.space == "events-in-videos"
    merged = models["weak"].assign(Polyp=lambda s: s["Polyp"] + s["Ulcer"], Ulcer=0)
    expected = by_loop(truth.replace("Ulcer", "Polyp"), merged)["Polyp"]
    assert counts_of(results, model="weak") == {"Lesion": expected}


def segmental_counts(true, called):
    """Lea et al. (2017), at an overlap of a half."""
    wanted, matched, given = list(plain.stretches(true)), set(), list(plain.stretches(called))
    for label, first, last in given:
        overlaps = [
            (min(last, b) - max(first, a) + 1) / (max(last, b) - min(first, a) + 1) * (own == label)
            for own, a, b in wanted
        ]
        matched |= {np.argmax(overlaps)} if max(overlaps) >= 0.5 else set()
    return np.array([2 * len(matched), len(wanted) + len(given)])


@pytest.mark.slow
def test_stages_get_accuracy_per_video_transitions_and_segmental_f1():
    generator, stages, tables = np.random.default_rng(0), ["stomach", "bowel", "colon"], []
    for video in range(8):
        true = np.repeat(stages, generator.integers(10, 60, 3))
        called = np.roll(true, generator.integers(4))
        called = np.where(generator.random(len(true)) < 0.04, generator.choice(stages), called)
        frames = np.arange(len(true)) * 25
        tables.append(
            pd.DataFrame({"video": video, "frame": frames, "true": true, "called": called})
        )
    table = pd.concat(tables, ignore_index=True)
    truth, model = (table[["video", "frame"]].assign(label=table[c]) for c in ("true", "called"))
    results = compare({"a": (truth, {"m": model})}, negative=())
    matched, segments = sum(segmental_counts(own["true"], own["called"]) for own in tables)
    accuracies = [accuracy_score(own["true"], own["called"]) for own in tables]
    assert dict(pick(results.scores, space="stages").set_index("metric")["value"]) == pytest.approx(
        {
            "video_accuracy": np.mean(accuracies),
            "frame_accuracy": accuracy_score(table["true"], table["called"]),
            "segmental_f1": matched / segments,
            "frame_mcc": matthews_corrcoef(table["true"], table["called"]),
        }
    )
    assert (results.space, results.metric) == ("stages", "video_accuracy")
    assert list(results.videos["accuracy"]) == pytest.approx(accuracies)
    firsts = [[own["frame"][own[c] == "bowel"].min() for c in ("called", "true")] for own in tables]
    delays, row = -np.diff(firsts), one(results.transitions, stage="bowel")
    assert (row["mean_error"], row["median_delay"]) == (np.abs(delays).mean(), np.median(delays))
    assert set(results.transitions["stage"]) == {"bowel", "colon"}
    steady = compare({"a": (truth, {"m": model})}, negative=(), min_duration=100)
    assert one(steady.scores, metric="segmental_f1")["value"] == 1
    blind = compare({"a": (truth, {"m": model.replace("colon", "bowel")})}, negative=())
    assert "It never calls colon in 8 of 8 videos." in "\n".join(blind.answer())


def test_events_without_frames_are_refused():
    truth = pd.DataFrame({"item": ["a", "b"], "label": ["x", "y"]})
    with pytest.raises(InputError, match="need whole videos"):
        rankshift.compare({"a": (truth, {"m": truth})}, metric="event_f1")
