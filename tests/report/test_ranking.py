import re
from collections import Counter
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from support.browser import check_report, open_page
from support.generated_evidence import analyze, evidence, items, one
from support.report_studies import CLASSES, TARGETS, model_names, study

from rankshift.analysis.evidence import Model
from rankshift.cli.main import main
from rankshift.config.analysis import Options
from rankshift.report.context import Context
from rankshift.report.figures import printing
from rankshift.report.figures.drawing import Label, Line, extent
from rankshift.report.figures.grids import percent
from rankshift.report.figures.style import PALETTE
from rankshift.report.ranking import write_report

HOSTILE = ("<script>alert(1)</script>", "=1+1", "a_b & $50%")
FIGURES = {
    *("ranks", "scores", "rank-distribution", "agreement", "metric-agreement", "winners", "regret"),
    *("budget", "leak-scores", "spread", "transfer", "size-t0", "subgroups-t0-sex", "class-f1"),
    *("confusion", "reliability", "class-counts", "gaps"),
}


@pytest.fixture
def drawn(monkeypatch):
    """The saved drawings by name, without the time that printing them takes."""
    drawings = {}
    monkeypatch.setattr(
        printing, "save", lambda drawing, path, _: drawings.update({path.stem: drawing})
    )
    return drawings


def few_metrics(results):
    return replace(results, metrics=results.metrics[:3:2])


def overlapping(drawing):
    """Pairs of labels that no edge of either one separates."""
    labels = [shape for shape in drawing.shapes if isinstance(shape, Label) and shape.text]
    left, top, right, bottom = np.array([extent([label]) for label in labels]).T
    near = (left[:, None] < right) & (top[:, None] < bottom)
    pairs = []
    for a, b in zip(*np.nonzero(np.triu(near & near.T, 1)), strict=True):
        first, second = np.array(labels[a].corners()), np.array(labels[b].corners())
        edges = np.vstack([np.diff(first, axis=0), np.diff(second, axis=0)])
        axes = (edges / np.linalg.norm(edges, axis=1, keepdims=True)).T
        here, there = first @ axes, second @ axes
        shared = np.minimum(here.max(0), there.max(0)) - np.maximum(here.min(0), there.min(0))
        if shared.min() > 0.01:
            pairs.append((labels[a].text, labels[b].text))
    return pairs


@pytest.mark.slow
@pytest.mark.parametrize(("models", "targets"), [(3, 5), (18, 3), (30, 2)])
def test_every_figure_is_drawn_with_no_label_on_another(tmp_path, drawn, models, targets):
    results = study(model_names(models), targets=TARGETS[:targets], resamples=30, seeds="0")
    write_report(few_metrics(results), tmp_path)
    assert drawn.keys() >= FIGURES
    assert {name: pairs for name in drawn if (pairs := overlapping(drawn[name]))} == {}


def asked(models, **options):
    """Two sites, where half of the patients have only the negative class."""
    tables = {name: items(name, groups=16, size=8) for name in ("home", "away")}
    for table in tables.values():
        table.loc[:63, "label"] = "a"
    skills = {name: {m: 1 + n / 4 for n, m in enumerate(models)} for name in tables}
    question = {"negative": ("a",), "sensitivity": 0.9, "per_group": "mean", "prevalence": 0.1}
    return analyze(evidence(skills, tables=tables), Options(resamples=20, **question | options))


@pytest.mark.slow
def test_the_yes_or_no_question_gets_its_figures_and_tables_for_a_paper(tmp_path, drawn):
    models = [*HOSTILE, *model_names(6)]
    results = asked(models, pair=HOSTILE[1:])
    page = write_report(few_metrics(results), tmp_path).read_text()
    assert page.index("<h2>Yes or no") < page.index("<h2>Do the rankings agree?")
    for name in ("roc", "precision-recall", "promises", "risk-calibration", "decision-curve"):
        assert overlapping(drawn[name]) == overlapping(drawn[f"{name}-group"]) == []

    tables = {f.stem: pd.read_csv(f) for f in (tmp_path / "tables").glob("*.csv")}
    assert all(
        (tmp_path / "tables" / f"{n}.{kind}").exists() for n in tables for kind in ("tex", "md")
    )
    assert len(tables["yes-no"]) == len(tables["yes-no-at-prevalence-0-1"]) == 2 * len(models)
    assert "'=1+1" in set(tables["yes-no"]["Model"])
    counts = tables["two-by-two-group"][["TP", "FP", "FN", "TN"]]
    assert counts.to_numpy().dtype.kind == "i"
    assert set(counts.sum(axis=1)) == {16}
    assert tables["participants"].iloc[0].tolist() == ["home", 128, 16, 48, 8, 0]

    where = {"target": "home", "space": "positive-vs-rest", "metric": "auroc"}
    first, second = (one(results.scores, **where, model=name)["value"] for name in HOSTILE[1:])
    found = one(results.differences, **where, model_a=HOSTILE[2], model_b=HOSTILE[1])
    expected = f"{first - second:.3f} ({-found['high']:.3f} to {-found['low']:.3f})"
    assert (
        one(tables["paired"], Target="home", Metric="AUROC")["Difference"].lstrip("'") == expected
    )
    methods = (tmp_path / "tables/methods.md").read_text()
    for setting in (
        "b, c and d against a",
        "sensitivity of 0.9 on home",
        "mean of",
        "prevalence of 0.1",
    ):
        assert setting in methods


@pytest.mark.slow
def test_choosing_a_yes_or_no_metric_on_the_page_moves_to_a_space_that_has_it(tmp_path):
    with open_page(write_report(asked(HOSTILE), tmp_path, Context(figures=False))) as page:
        page.select_option("select[name=metric]", "npv")
        assert page.input_value("select[name=space]") == "positive-vs-rest"
        assert "NPV and rank" in page.inner_text("main")
        page.select_option("select[name=space]", "native")
        assert page.input_value("select[name=metric]") == "macro_f1"


@pytest.mark.slow
def test_the_sections_on_one_model_follow_the_answer_to_another_metric(tmp_path):
    given = evidence({"x": {"ant": 4, "bee": 2.5}})
    timid = given.predictions[0].scores * [1e-4, 1, 1, 1]
    cells = [replace(given.predictions[0], scores=timid), given.predictions[1]]
    results = analyze(replace(given, predictions=cells), Options(resamples=2, negative="a"))
    results = replace(results, metrics=("macro_f1", "auroc"))
    with open_page(write_report(results, tmp_path, Context(figures=False))) as page:
        for metric, model, other in (("macro_f1", "bee", "ant"), ("auroc", "ant", "bee")):
            page.select_option("select[name=metric]", metric)
            text = page.inner_text("main")
            assert f"Take {model}" in text
            assert f"{model} at each site, at a threshold of 0.5" in text
            assert f"{other} at each site" not in text
        page.select_option("select[name=model]", "bee")
        page.reload()
        assert page.input_value("select[name=model]") == "bee"


@pytest.mark.slow
def test_a_reversal_is_shown_with_frames_and_with_how_the_images_differ(tmp_path, drawn):
    given = evidence({"dark": {"ant": 3, "cat": 0.5}, "pale": {"ant": 0.5, "cat": 3}})
    command = ["compare", "--group", "group", "--resamples", "5", "--out", str(tmp_path / "out")]
    for target, grey, size in zip(given.targets, (60, 200), (40, 64), strict=True):
        folder, table = tmp_path / target.name, target.parts[""]
        (folder / "predictions").mkdir(parents=True)
        table.to_csv(folder / "truth.csv", index=False)
        for item in table["item"][1:]:
            Image.new("RGB", (size, 30), (grey,) * 3).save(folder / item.replace("jpg", "png"))
        for cell in (cell for cell in given.predictions if cell.target == target.name):
            scores = pd.DataFrame(cell.scores, table["item"], cell.classes)
            scores.to_csv(folder / "predictions" / f"{cell.model}.csv")
        command += ["--target", target.name, f"{folder}/truth.csv", f"{folder}/predictions"]
        command += ["--images", target.name, str(folder)]
    run = CliRunner().invoke(main, command)
    assert "for 1 of the 192 items of dark" in run.output
    page = (tmp_path / "out" / "report.html").read_text()
    assert "dark: ant is right, cat wrong" in page
    assert page.count("data:image/jpeg") >= 10
    assert "differ in red, green, blue, brightness and width:" in page
    table = (tmp_path / "out" / "tables" / "appearance.md").read_text()
    assert "| Brightness | 60 (60 to 60) | 200 (200 to 200) |" in table
    assert overlapping(drawn["appearance"]) == []


@pytest.mark.slow
def test_the_page_shows_the_figures_of_the_chosen_metric_and_space(tmp_path, drawn):
    results = study(model_names(3), targets=TARGETS[:2], spaces=True, resamples=30, seeds="0")
    results = few_metrics(results)
    with open_page(write_report(results, tmp_path)) as page:
        for space, metric in (("native", "mauroc"), ("shared", "macro_f1")):
            page.select_option("[name=space]", space)
            page.select_option("[name=metric]", metric)
            row = one(results.scores, target="t0", space=space, metric=metric, model="m2")
            ranking = page.locator("section", has=page.locator("h2", has_text="All models"))
            table = ranking.locator("table:visible", has_text=": rank")
            shown = table.locator("tr", has_text="ViT 3")
            expected = f"{row['value']:.3f} ({row['low']:.3f} to {row['high']:.3f})"
            assert shown.locator("td").nth(1).inner_text() == expected
        clipped = """() => [...document.querySelectorAll("svg text")].filter(text => {
            const [a, b] = [text, text.ownerSVGElement].map(e => e.getBoundingClientRect());
            return a.width && (a.left < b.left || a.right > b.right || a.top < b.top);
        }).length"""
        assert page.evaluate(clipped) == 0


@pytest.mark.slow
def test_hostile_names_stay_text_everywhere(tmp_path, drawn):
    results = few_metrics(study(HOSTILE, (*HOSTILE, CLASSES[0]), HOSTILE, resamples=30, seeds="0"))
    Image.new("RGB", (64, 64)).save(tmp_path / "frame.png")
    context = Context(
        title=HOSTILE[0],
        methods={name: {name: name} for name in HOSTILE},
        frames={"t0": {name: [tmp_path / "frame.png"] for name in HOSTILE}},
        published=pd.DataFrame({"what": HOSTILE, "published": 0.5, "yours": 0.25}),
        caveats=HOSTILE,
    )
    results.write(tmp_path)
    text = check_report(write_report(results, tmp_path, context))
    assert text.startswith(HOSTILE[0])
    assert f"Examples from {HOSTILE[0]}" in text
    assert "a_b & $50%\t0.5000\t0.2500" in text
    for figure in ("ranks", "confusion"):
        svg = ElementTree.parse(tmp_path / "figures" / f"{figure}.svg").getroot()
        assert set(HOSTILE) <= set(svg.itertext())
    assert r"a\_b \& \$50\%" in (tmp_path / "tables" / "ranking.tex").read_text()
    for table in (tmp_path / "tables").iterdir():
        if table.suffix == ".csv":
            assert not re.search(r'(^|,)"?=', table.read_text(), re.MULTILINE)
        else:
            assert "<script>" not in table.read_text()
    assert "'=1+1" in (tmp_path / "classes.csv").read_text()


def labels_only(given):
    first, *others = given.predictions
    hard = np.eye(len(first.classes))[first.scores.argmax(axis=1)]
    return replace(given, predictions=[replace(first, scores=hard, labels_only=True), *others])


def all_alike(given):
    scores = given.predictions[0].scores
    return replace(given, predictions=[replace(p, scores=scores) for p in given.predictions])


THREE = {"ant": 3, "bee": 2, "cat": 1}
AWKWARD = {
    "one model": lambda: evidence({"x": {"ant": 1}, "y": {"ant": 1}}),
    "two models, one target": lambda: evidence({"x": {"ant": 1, "bee": 2}}),
    "no model in common": lambda: evidence({"x": {"ant": 1}, "y": {"bee": 2}, "Metric": THREE}),
    "one group": lambda: evidence({"x": THREE, "y": THREE}, tables={"x": items("x", 1, 40)}),
    "two groups": lambda: evidence({"x": THREE}, tables={"x": items("x", 2, 4)}),
    "all final": lambda: evidence({"x": THREE}, targets={"x": {"final": True}}),
    "all leaked": lambda: evidence({"x": THREE}, tables={"x": items("x").assign(leaked=True)}),
    "labels only": lambda: labels_only(evidence({"x": THREE, "y": THREE})),
    "all alike": lambda: all_alike(evidence({"x": THREE, "y": THREE})),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_results_give_a_page_with_no_undefined_number(tmp_path, drawn, case):
    results = few_metrics(analyze(AWKWARD[case](), Options(resamples=20)))
    html = (
        write_report(results, tmp_path).read_text().partition("<main>")[2].partition("</main>")[0]
    )
    assert "scores" in drawn
    assert not pd.Series([html]).str.contains(r"\b(?:nan|inf|None)\b").any()
    assert not any(map(overlapping, drawn.values()))


def texts(drawing):
    return [shape.text for shape in drawing.shapes if isinstance(shape, Label)]


@pytest.mark.slow
def test_figures_name_their_subject_share_an_axis_and_keep_each_models_colour(tmp_path, drawn):
    given = evidence({"x": {"ant": 3, "bee": 2, "cat": 1}, "y": {"ant": 0.2, "bee": 0.3, "cat": 1}})
    twins = [replace(cell, model="twin") for cell in given.predictions if cell.model == "cat"]
    models = [Model(name, parameters=1000) for name in ("ant", "bee", "cat", "twin")]
    given = replace(given, models=models, predictions=[*given.predictions, *twins])
    write_report(few_metrics(analyze(given, Options(resamples=20, negative=("a",)))), tmp_path)
    assert "Macro F1 (native classes)" in texts(drawn["scores"])
    assert "Confusion of bee (native classes)" in texts(drawn["confusion"])
    assert not [name for name in drawn if name.startswith("size")]
    ticks = Counter(text for text in texts(drawn["scores"]) if text[0].isdigit())
    assert set(ticks.values()) == {2}
    assert "Guessing" in texts(drawn["scores"])
    bump, roc = (
        {s.tip: s.colour for s in drawn[name].shapes if isinstance(s, Line) and s.tip}
        for name in ("ranks", "roc")
    )
    assert bump == roc
    assert len(set(bump.values()) & set(PALETTE)) == 4


@pytest.mark.parametrize(("share", "text"), [(0.5, "<1"), (0, "0"), (99.5, ">99"), (100, "100")])
def test_a_share_reads_as_none_or_all_only_if_it_is(share, text):
    assert percent(share) == text


@pytest.mark.slow
def test_in_a_sandboxed_frame_as_in_mlflow_links_scroll_and_nothing_offers_to_save(tmp_path, drawn):
    html = write_report(
        few_metrics(analyze(evidence({"x": THREE}), Options(resamples=20))), tmp_path
    )
    (tmp_path / "viewer.html").write_text('<iframe sandbox="allow-scripts" width=1300 height=600>')
    with open_page(tmp_path / "viewer.html") as page:
        page.unroute("**/*")
        show = "(e, html) => e.src = URL.createObjectURL(new Blob([html], {type: 'text/html'}))"
        page.locator("iframe").evaluate(show, html.read_text())
        frame = page.frame_locator("iframe")
        frame.get_by_role("link", name="Methods").click()
        assert 0 < frame.locator("dt").first.bounding_box()["y"] < 600
        assert frame.locator(".save").count() > frame.locator(".save:visible").count() == 0


@pytest.mark.slow
def test_the_published_interval_stands_beside_the_default_one(tmp_path, drawn):
    results = analyze(evidence({"x": THREE}), Options(resamples=20, interval="gastrohun"))
    write_report(few_metrics(results), tmp_path)
    row = one(results.published_interval, model="ant", metric="macro_f1")
    table = (tmp_path / "tables" / "published-interval.md").read_text()
    assert (
        f"{100 * row['mean']:.2f} ± {100 * row['margin']:.2f} | {100 * row['value']:.2f}" in table
    )


@pytest.mark.slow
def test_without_figures_nothing_is_drawn(tmp_path):
    results = few_metrics(analyze(evidence({"x": THREE}), Options(resamples=20)))
    html = write_report(results, tmp_path, Context(figures=False)).read_text()
    assert "picks" in html
    assert "<svg" not in html
    assert not (tmp_path / "figures").exists()


@pytest.mark.slow
@pytest.mark.extended
def test_the_report_of_the_18_teams_works_offline(tmp_path, drawn, reference_data):
    folder = reference_data / "cv2024-challenge"
    arguments = ["compare", "--resamples", "20", "--out", str(tmp_path)]
    for name in ("validation", "test"):
        arguments += ["--target", name, str(folder / f"{name}_data.xlsx"), str(folder / name)]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    text = check_report(tmp_path / "report.html")
    assert "is STEM sisters. That choice is unproven at validation, and fails at test" in text
    assert "DS&Chill" in text
    # Several teams mistake one class for another at the test site, but none permutes its columns.
    assert "class_order" not in (tmp_path / "caveats.csv").read_text()
    assert not any(map(overlapping, drawn.values()))
