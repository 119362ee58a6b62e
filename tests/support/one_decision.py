"""Goes through every view of some results, and fails if two statements contradict each other."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from rankshift.analysis.facts import Reason
from rankshift.report.answer import answer_blocks
from rankshift.report.blocks import Figure, Finding, Folded, ReportTable
from rankshift.report.context import Context
from rankshift.report.figures.drawing import Dot, Label
from rankshift.report.sections import classes, ranks
from rankshift.report.sections.summary import what_matters
from rankshift.report.view import leading_view
from rankshift.stats.metrics import GRADED_FORMULAS

WORDS = {"holds": "Holds", "fails": "Fails", "unknown": "Unproven"}
CLAUSES = {"holds": "holds", "fails": "fails", "unknown": "is unproven"}


def assert_one_decision(results, metrics=None):
    """Returns the number of views, which `metrics` may narrow."""
    lead = leading_view(results)
    views = [lead.at(space, m) for space in results.spaces for m in lead.at(space).metrics]
    views = [view for view in views if metrics is None or view.metric in metrics]
    check_requirements(lead.results)
    for view in views:
        check_tables(view)
        check_reversals(view)
        check_figure(view)
        check_answer(view)
    return len(views)


def distinct_pairs(view, target):
    rows = view.rows("differences", target=target)
    return set(map(tuple, rows[rows["distinct"].astype(bool)][["model_a", "model_b"]].to_numpy()))


def check_tables(view):
    margin = view.results.options.margin
    for target, rows in view.per_target("standings"):
        scores, ahead = view.scores[target], distinct_pairs(view, target)
        counted = scores["value"][rows["model"][~rows["set_aside"].astype(bool)]]
        suspect = set(view.rows("suspects", target=target, kind="perfect")["model"])
        assert not suspect & set(counted.index)
        for row in rows.itertuples():
            own = scores.loc[row.model]
            assert row.rival == "" or row.rival in counted.index
            assert own["rank_low"] == 1 + sum(b == row.model for _, b in ahead)
            if row.status == "holds":
                assert row.behind <= row.behind_high + 1e-9 <= margin + 1e-9
            if row.status == "fails":
                assert row.behind_high >= row.behind >= row.rival_lead > margin
            if row.without or row.set_aside:
                continue
            assert row.behind == pytest.approx(counted.max() - own["value"], abs=1e-9)
            leads = counted - own["value"]
            beaten = [m for m in counted.index if (m, row.model) in ahead and leads[m] > margin]
            if row.status == "fails":
                assert row.rival in beaten
                assert row.rival_lead == pytest.approx(leads[row.rival])
                assert not own["near_best"]
            else:
                assert not beaten or "guessing" in row.note
    columns = ["target", "model", "status", "behind", "behind_high", "rival"]
    verdicts = view.rows("verdict_by_metric")
    verdicts = verdicts[verdicts["reason"] != Reason.NOT_SCORED]
    if len(verdicts):
        assert len(verdicts[columns].merge(view.rows("standings")[columns])) == len(verdicts)


def check_reversals(view):
    for (first, second), rows in view.rows("reversals").groupby(["target_a", "target_b"]):
        leads, trails = distinct_pairs(view, first), distinct_pairs(view, second)
        for a, b, significant in rows[["model_a", "model_b", "significant"]].to_numpy():
            assert significant == ((a, b) in leads and (b, a) in trails)


def check_requirements(results):
    rows = results.acceptance
    assert (rows["status"] == "met").equals(rows["low"] >= rows["required"])
    assert (rows["status"] == "missed").equals(rows["high"] < rows["required"])
    both = rows.dropna(subset="value").merge(
        results.scores, on=["target", "space", "model", "metric"]
    )
    assert len(both) == rows["value"].count()
    assert np.allclose(both["value_x"].astype(float), both["value_y"].astype(float))
    assert not (both["low_x"] > both["low_y"] + 1e-9).any()
    assert not (both["unreliable"].astype(bool) & (both["status"] == "met")).any()


def check_figure(view):
    """Each dot, read by the legend as a reader would, is its model's verdict."""
    figure = next(block for block in ranks.ranking(view) if isinstance(block, Figure))
    shapes, legend = figure.drawing.shapes, {}
    for dot, label in pairwise(shapes):
        if isinstance(dot, Dot) and isinstance(label, Label) and label.text in ranks.KINDS.values():
            legend[dot.radius, dot.colour, dot.hollow] = label.text
    if len(view.models) == 1 or view.rows("standings").empty:
        assert not legend
        return
    dots = iter(shape for shape in shapes if isinstance(shape, Dot) and shape.tip)
    for target, scores in view.scores.items():
        standings = view.rows("standings", target=target).set_index("model")
        for model in (model for model in view.models if model in scores.index):
            dot, row = next(dots), standings.loc[model]
            assert dot.tip == f"{scores['value'][model]:.3f}"
            mark = legend[dot.radius, dot.colour, dot.hollow]
            if mark == ranks.KINDS["unjudged"]:
                assert row["status"] == "unknown"
            else:
                assert mark.startswith(WORDS[row["status"]])
                assert row["status"] != "unknown" or not row["unreliable"]


def text_of(blocks):
    said = (b.bold + b.rest if isinstance(b, Finding) else b for b in blocks)
    return "\n".join(block for block in said if isinstance(block, str))


def check_answer(asked):
    view, blocks = asked.deciding, list(answer_blocks(asked, Context()))
    opening, text, model = blocks[0], text_of(blocks), view.recommended
    everything = "\n".join([text, *what_matters(asked)])
    assert not re.search(r"\b(nan|None(?! (is|of))|inf)\b|\(\)| ,|\.\.", everything), everything
    assert (asked is not view) == ("No model is chosen by" in text)
    check_operating_points(asked, blocks)
    if model is None:
        assert not opening.bold.startswith("Take ")
        return
    rows, acceptance = view.verdicts("recommended"), view.results.acceptance
    requirements = set(acceptance["status"][acceptance["model"] == model])
    fits = {m for m, of in acceptance.groupby("model") if "missed" not in set(of["status"])}
    assert opening.bold.startswith("No model is good enough") == (len(acceptance) > 0 and not fits)
    if taken := re.fullmatch(
        r"Take (?!none)(.+?)( for now| if you must choose now)?", opening.bold
    ):
        assert taken[1] == model
        assert "missed" not in requirements
        if requirements != {"met"}:
            is_sure = set(rows["status"]) == {"holds"} and not requirements
            assert (taken[2] is None) == is_sure
            assert ("must" in opening.bold) == ("fails" in set(rows["status"]))
            assert not is_sure or "doesn't show that it is good enough" in opening.rest
    if len(view.models) == 1:
        return
    table = next(block for block in blocks if isinstance(block, ReportTable)).frame
    assert [re.match(r"\w+", cell.text)[0] for cell in table["Verdict"]] == [
        WORDS[status] for status in rows["status"]
    ]
    assert table["Behind the best"].equals(pd.Series(list(rows["behind"])))
    for choice, pattern in (
        ("recommended", r"(?:, that|comes first.*\. That) choice (.*?)\.(?: |$)"),
        ("home", r"The winner at .*?\. That choice (.*?)\.(?: |$)"),
    ):
        verdicts = view.verdicts(choice)
        for said in re.findall(pattern, text, re.MULTILINE):
            found = re.findall(
                r"(holds|fails|is unproven) at (.*?)(?=, (?:and )?(?:is|fails)|$)", said
            )
            assert {(words, s) for words, sites in found for s in re.split(", | and ", sites)} == {
                (CLAUSES[row.status], row.target) for row in verdicts.itertuples()
            }
    for site, named in re.findall(r"^At (\S+), .*? mostly misses (.*?\))\.", text, re.MULTILINE):
        known = view.rows("classes", target=site, model=model, space=None)
        for found, items in re.findall(r"finds (?:about )?([\d,]+) of ([\d,]+)", named):
            same = known[known["items"] == int(items.replace(",", ""))]
            assert f"{found}" in [f"{n:,.0f}" for n in same["items"] * same["sensitivity"]]


def check_operating_points(view, blocks):
    """Where a threshold and the top class both make calls, each table of calls says which."""
    if view.results.thresholds.empty:
        return
    tables = list(ranks.ranking(replace(view, figures=False))) * (not is_of_scores(view.metric))
    tables += [b for b in blocks if isinstance(b, ReportTable)][:1] * (
        not is_of_scores(view.deciding.metric)
    )
    for block in tables:
        if isinstance(block, ReportTable):
            assert ("threshold" if view.is_yes_no else "top class") in block.caption
    if view.has_main_metric and not view.is_yes_no:
        for block in classes.model_in_detail(view, view.models[0], saved=False):
            for inner in block.blocks if isinstance(block, Folded) else [block]:
                assert not isinstance(inner, ReportTable) or "top class" in inner.caption


def is_of_scores(metric):
    return metric in ("auroc", "average_precision") or (
        metric in GRADED_FORMULAS and GRADED_FORMULAS[metric].of_scores
    )
