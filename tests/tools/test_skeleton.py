"""Each tool is a command and a function, with the same options and the same files."""

import inspect
import pickle
from contextlib import chdir
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import cohen_kappa_score
from support.unlabelled_sites import CLASSES, draw_site

import rankshift
from rankshift.cli.main import main
from rankshift.config.analysis import AnalysisBlock, Options
from rankshift.config.documents import Document, parse
from rankshift.config.study import Settings
from rankshift.options import declared

# The command's arguments, and the function's.
CALLS = {
    "compare": (
        "--target a items.csv predictions --resamples 20",
        {"targets": {"a": ("items.csv", "predictions")}, "resamples": 20},
    ),
    "choose": (
        "predictions --items items.csv",
        {"predictions": "predictions", "items": "items.csv"},
    ),
    "adapt": (
        "predictions/m0.csv --answers few.csv --answers items.csv",
        {"predictions": "predictions/m0.csv", "answers": ["few.csv", "items.csv"]},
    ),
    "monitor": (
        "later.csv --reference predictions/m0.csv --items dated.csv --date day",
        {"predictions": "later.csv", "reference": "predictions/m0.csv"}
        | {"items": "dated.csv", "date": "day"},
    ),
    "audit": (
        "--split a items.csv --split b few.csv --group-within label",
        {"splits": {"a": "items.csv", "b": "few.csv"}, "group_within": "label"},
    ),
    "raters": (
        "items.csv --rater label --rater second --predictions predictions",
        {"table": "items.csv", "raters": ["label", "second"], "predictions": "predictions"},
    ),
    "coverage": (
        f"predictions --items items.csv --stations {','.join(CLASSES)}",
        {"predictions": "predictions", "items": "items.csv", "stations": list(CLASSES)},
    ),
}


@pytest.fixture
def site(tmp_path):
    site = draw_site(skills=(2, 1.5, 1), items=40, patients=8)
    site.truth["second"] = site.truth["label"].where(site.truth.index % 4 > 0, "ulcer")
    site.write(tmp_path)
    site.truth.head(5).to_csv(tmp_path / "few.csv", index=False)
    site.write_later_month(tmp_path)
    with chdir(tmp_path):
        yield site


def contents(folder):
    files = [*Path(folder).glob("*.*"), *Path(folder).glob("tables/*")]
    return {str(file.relative_to(folder)): file.read_text() for file in files if file.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("tool", rankshift.TOOLS)
def test_the_command_the_function_and_its_result_write_the_same_files(tool, site):
    arguments, keywords = CALLS[tool]
    line = f"{tool} {arguments} --group patient --no-figures --out out"
    done = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    Path("out").rename("command")  # since the next steps name the folder
    result = getattr(rankshift, tool)(**keywords, group="patient", no_figures=True, out="out")
    assert result.write_report("later", figures=False) == Path("later/report.html")
    assert "report.html" in contents("command")
    assert contents("command") == contents("out") == contents("later")
    assert all(sentence in done.output for sentence in result.answer())
    assert pickle.loads(pickle.dumps(result)).tables().keys() == result.tables().keys()


@pytest.mark.parametrize("tool", rankshift.TOOLS)
def test_without_out_a_function_writes_nothing(tool, site):
    before = sorted(Path().rglob("*"))
    getattr(rankshift, tool)(**CALLS[tool][1], group="patient")
    assert sorted(Path().rglob("*")) == before


@pytest.mark.parametrize("tool", rankshift.TOOLS)
def test_every_flag_is_a_documented_keyword(tool):
    function, command = getattr(rankshift, tool), main.get_command(click.Context(main), tool)
    keywords = inspect.signature(function).parameters
    assert {flag.name for flag in command.params} == set(keywords)
    assert all(f"\n    {name}: " in function.__doc__ for name in keywords)


def test_every_option_of_the_analysis_is_a_flag_and_a_key():
    for owner in ("compare", "analyze"):
        flags = {flag.name for flag in main.get_command(click.Context(main), owner).params}
        assert flags > declared(Options).keys()
    assert issubclass(AnalysisBlock, Options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value", "is_valid"),
    [
        *(("resamples", 5, True), ("resamples", 0, False), ("resamples", 100_001, False)),
        *(("margin", 0, True), ("margin", 1, False), ("margin", float("nan"), False)),
        *(("seed", -1, False), ("seed", 0.5, False), ("metric", "f1", False)),
    ],
)
def test_a_flag_a_keyword_and_a_key_accept_the_same_values(name, value, is_valid, site):
    def faults(call):
        try:
            call()
        except rankshift.InputError as error:
            return str(error)
        return ""

    given = {"resamples": 5, name: value}
    flags = [f"--{key}={text}" for key, text in given.items()]
    line = ["compare", "--target", "a", "items.csv", "predictions", "--no-figures", "--out=out"]
    done = CliRunner().invoke(main, [*line, *flags], catch_exceptions=False)
    keyword = faults(lambda: rankshift.compare({"a": ("items.csv", "predictions")}, **given))
    key = faults(lambda: parse(Settings, Document("params.yaml", {"analysis": given}, {})))
    assert done.exit_code == (0 if is_valid else 2)
    named = f"error: --{name}" in done.output, f"`{name}`" in keyword, f"analysis.{name}" in key
    assert named == (not is_valid,) * 3


@pytest.mark.slow
def test_keywords_may_be_numpy_values_and_data_frames(site):
    models = {"net": site.truth[["item", "second"]].rename(columns={"second": "label"})}
    models["other"] = models["net"].assign(label="ulcer")
    results = rankshift.compare(
        {"a": (site.truth[["item", "label"]], models)},
        resamples=np.int64(20),
        margin=np.float32(0.5),
        pair=np.array(["net", "other"]),
    )
    wanted = Options(resamples=20, margin=0.5, pair=("net", "other"), group_name="group")
    assert results.options == wanted
    assert "a data frame" in results.write_report("out", figures=False).read_text()
    agreement = rankshift.raters(site.truth, raters=pd.Index(["label", "second"]))
    wanted = cohen_kappa_score(site.truth["label"], site.truth["second"])
    assert agreement.kappa["kappa"].tolist() == pytest.approx([wanted])


def test_an_unknown_keyword_is_refused_as_by_any_function(site):
    with pytest.raises(TypeError, match="resample"):
        rankshift.compare({"a": ("items.csv", "predictions")}, resample=20)


@pytest.mark.slow
def test_audit_fails_on_a_leak_only_if_asked_and_after_writing(site):
    splits = CALLS["audit"][1]["splits"]
    assert len(rankshift.audit(splits, group="patient").affected) == 5
    with pytest.raises(rankshift.StageError, match="the splits leak"):
        rankshift.audit(splits, group="patient", fail_on_leak=True, out="out")
    assert len(pd.read_csv("out/leaked_items.csv")) == 5


def test_raters_and_coverage_take_groups_from_a_pattern(site):
    by_pattern = {"group_pattern": r"(\d)\d\."}  # the tens of a frame's number
    site.truth.assign(tens=site.truth.index // 10).to_csv("items.csv", index=False)
    for tool in ("raters", "coverage"):
        function, keywords = getattr(rankshift, tool), CALLS[tool][1]
        wanted = function(**keywords, group="tens").tables()
        for name, table in function(**keywords, **by_pattern).tables().items():
            pd.testing.assert_frame_equal(table, wanted[name])


@pytest.mark.slow
def test_loaded_results_write_the_report_again(site):
    first = rankshift.compare(**CALLS["compare"][1], no_figures=True, out="out")
    rankshift.load_results("out").write_report("again", figures=False)
    assert contents("again")["scores.csv"] == contents("out")["scores.csv"]
    assert rankshift.load_results("again").answer() == first.answer()
