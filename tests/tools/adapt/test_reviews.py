"""The file of `scan`'s review page as answers: it is counted, and is never taken for a sample."""

import numpy as np
import pandas as pd
import pytest
from support.finding_sites import FINDINGS, draw_findings

import rankshift
from rankshift.analysis.decision_rule import DecisionRule, FindingsRule, ScoreRule
from rankshift.errors import InputError
from rankshift.predictions.origin import Origin, write_origin


def scan(folder, of_findings):
    """Writes frames.csv and labels.csv. A call below 0.7 is false, and so is every fifth above."""
    random = np.random.default_rng(0)
    top, flagged = random.uniform(0.3, 0.99, 300), random.choice(["blood", "ulcer"], 300)
    frames = pd.DataFrame({"video": [f"v{n // 50}.mp4" for n in range(300)], "frame": range(300)})
    frames["seconds"] = frames["frame"] / 2
    frames["item"] = frames["video"] + "#frame=" + frames["frame"].astype(str)
    for name in ("blood", "ulcer"):
        frames[name] = np.where(flagged == name, top, 0.005)
    if not of_findings:
        frames["normal"] = 0.995 - top
    frames = frames.assign(not_examined="", model_id="sha256:0")
    frames.loc[0, frames.columns[4:-2]], frames.loc[0, "not_examined"] = np.nan, "black"
    is_true = (top > 0.7) & (np.arange(300) % 5 > 0)
    review = frames[["item", "video", "frame"]].assign(
        start=frames["frame"],
        end=frames["frame"],
        finding=flagged,
        review=np.where(is_true, "accepted", "rejected"),
        label=np.where(is_true, flagged, "" if of_findings else "normal"),
    )[(top > 0.51) & frames.index.isin(range(1, 250))]
    frames.to_csv(folder / "frames.csv", index=False)
    review.to_csv(folder / "labels.csv", index=False)
    given = {"predictions": folder / "frames.csv", "answers": folder / "labels.csv"}
    return given | {"findings": of_findings, "no_figures": True}, review, top


@pytest.mark.parametrize("of_findings", [False, True])
def test_choose_counts_a_review_and_scores_nothing_by_it(tmp_path, of_findings):
    given, review, _ = scan(tmp_path, of_findings)
    found = rankshift.choose(**given, good_enough={"macro_f1": 0.1}, out=tmp_path / "out")
    counts = pd.crosstab(review["finding"], review["review"]).to_numpy()
    assert (found.reviewed[["confirmed", "rejected"]].to_numpy() == counts).all()
    assert (found.reviewed[["confirmed_called", "rejected_called"]].to_numpy() == counts).all()
    assert (found.labels, found.items, found.groups) == (0, 299, 6)
    assert found.estimates.empty
    assert set(found.acceptance["status"]) == {"unknown"}
    assert "no random sample" in " ".join(found.warnings)


@pytest.mark.parametrize("of_findings", [False, True])
def test_a_review_alone_only_withdraws_weak_calls(tmp_path, of_findings):
    given, review, top = scan(tmp_path, of_findings)
    found = rankshift.adapt(**given, out=tmp_path / "out")
    assert found.gain.drop(columns="metric").isna().all(axis=None)
    decisions = rankshift.apply(tmp_path / "out", given["predictions"]).set_index("item")["label"]
    numbers = decisions.index.str.split("=").str[1].astype(int)
    is_called = decisions.isin(["blood", "ulcer"]).to_numpy()
    assert is_called[top[numbers] > 0.73].all()
    assert not is_called[top[numbers] < 0.67].any()
    assert decisions[review["item"][review["review"] == "accepted"]].isin(FINDINGS).all()
    assert list(found.decisions["adapted_on"]) == list(numbers < 250)
    sums = found.reviewed.groupby("model", sort=False).sum(numeric_only=True)
    # Without its own video, the weakest confirmed event of a finding may be lost.
    assert 0 < -sums["confirmed_called"].diff().iloc[1] < 6
    assert -sums["rejected_called"].diff().iloc[1] > 40
    with pytest.raises(InputError, match="only flagged events"):
        rankshift.adapt(**given, sensitivity=0.9, negative="normal")


@pytest.mark.parametrize(
    "rule",
    [
        FindingsRule(("blood", "ulcer"), (0.4, 0.4), "home"),
        DecisionRule(ScoreRule(("blood", "ulcer")), 0.405, "home"),
    ],
)
def test_a_scans_own_question_and_thresholds_are_kept(tmp_path, rule):
    given, review, top = scan(tmp_path, isinstance(rule, FindingsRule))
    write_origin(given["predictions"], Origin("0", ["blood", "ulcer", "normal"], rule.to_json()))
    found = rankshift.adapt(given["predictions"], answers=review.head(9))  # too few to learn from
    numbers = found.decisions["item"].str.split("=").str[1].astype(int)
    is_called = ~found.decisions["label"].isin(["normal", "(no finding)"])
    assert list(is_called) == list(top[numbers] >= 0.4)


def test_a_short_review_changes_nothing(tmp_path):
    given, review, _ = scan(tmp_path, True)
    found = rankshift.adapt(**given | {"answers": review.head(20)})
    assert found.model == found.plain
    assert "it takes 10 confirmed events" in " ".join(found.warnings)


@pytest.mark.parametrize(
    ("column", "text", "said"),
    [("review", "maybe", "holds 'maybe'"), ("item", "x.mp4#frame=1", "has no predictions")],
)
def test_a_faulty_review_is_refused_with_its_row(tmp_path, column, text, said):
    given, review, _ = scan(tmp_path, False)
    review.loc[review.index[2], column] = text
    with pytest.raises(InputError, match=f"row 3.*{said}"):
        rankshift.adapt(**given | {"answers": review})


@pytest.mark.slow
def test_beside_a_sample_a_review_changes_no_figure():
    site = draw_findings(skills=(2,), bias=2)
    flagged = site.truth[site.predictions["m0"]["blood"] >= 0.5]
    verdicts = flagged["blood"].map({1: "accepted", 0: "rejected"})
    review = flagged[["item"]].assign(video="v", start=0, end=0, finding="blood", review=verdicts)
    sample = site.truth.head(60)
    alone, both = (rankshift.adapt(**site.keywords(answers=a)) for a in (sample, [sample, review]))
    assert both.gain.equals(alone.gain)
    assert both.adapter == alone.adapter
    assert list(both.reviewed["confirmed"]) == [flagged["blood"].sum()] * 2
