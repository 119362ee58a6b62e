"""On a laptop, on a phone and on paper, in Chromium and in Firefox."""

import re
import shutil
import subprocess
from collections import Counter
from dataclasses import replace

import pytest
from support.report_studies import CLASSES, TARGETS, model_names, study
from support.two_browsers import start

from rankshift.report.figures import printing
from rankshift.report.ranking import write_report

pytestmark = pytest.mark.slow
UNFOLD = "document.querySelectorAll('details').forEach(d => { d.open = true })"


def shown(selector, value):
    """An expression for `value` of each visible element `e`."""
    elements = f"[...document.querySelectorAll('{selector}')]"
    return f"{elements}.filter(e => e.checkVisibility()).map(e => {value})"


@pytest.fixture(scope="module")
def report(made_once):
    """Twelve models with long names at five sites, with a yes-or-no question."""

    def build(folder):
        results = study(
            model_names(12), targets=TARGETS, resamples=20, seeds="0", negative=CLASSES[-1:]
        )
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(printing, "save", lambda *_: None)
            write_report(replace(results, metrics=("macro_f1", "auroc")), folder)

    return made_once("wide-report", build) / "report.html"


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    with start(request.param, tmp_path_factory.mktemp("browser")) as started:
        yield started


@pytest.fixture
def phone(browser, report):
    """Unfolded, at its top. The tests on a phone share one load of the page."""
    if browser.evaluate("innerWidth") != 390:
        browser.open(report, 390, 800)
        browser.evaluate(UNFOLD)
    browser.evaluate("scrollTo(0, 0)")
    return browser


def test_the_recommendation_and_its_table_are_on_the_first_screen(browser, report):
    browser.open(report, 1280, 800)
    (take,) = browser.evaluate(shown(".lead b", "e.textContent"))
    assert take.startswith("Take ")
    corners = browser.evaluate(
        shown(".lead .finding, .lead figure", "e.getBoundingClientRect().toJSON()")
    )
    assert len(corners) == 2
    assert all(corner["bottom"] <= 800 and corner["right"] <= 1280 for corner in corners)
    assert len(browser.evaluate(shown(".lead tbody tr", "1"))) == len(TARGETS)


def test_on_a_laptop_no_table_is_split_or_cut(browser, report):
    browser.open(report, 1280, 800)
    browser.evaluate(UNFOLD)
    assert set(browser.evaluate(shown(".table", "e.querySelectorAll(`table`).length"))) == {1}
    hidden = browser.evaluate(
        shown(".table .scroll", "e.scrollWidth - e.clientWidth + e.scrollHeight - e.clientHeight")
    )
    assert len(hidden) > 30
    assert max(hidden) == 0


def test_on_a_phone_figures_fit_and_can_be_read(phone):
    assert phone.evaluate("document.documentElement.scrollWidth") <= 390
    right = "e.getBoundingClientRect().right"
    assert max(phone.evaluate(shown(".lead td, svg", right))) <= 390
    # In pixels, that of a figure's usual text.
    size = "8 * e.getBoundingClientRect().width / e.viewBox.baseVal.width"
    name = "e.closest(`figure`).dataset.name"
    sizes = dict(phone.evaluate(shown("svg", f"[{name}, {size}]")))
    assert min(sizes[name] for name in ("scores", "gaps", "roc", "reliability")) >= 8.5
    smallest = min(sizes, key=sizes.get)
    phone.click(f"[data-name={smallest}] .enlarge")
    assert dict(phone.evaluate(shown("svg", f"[{name}, {size}]")))[smallest] >= 12


def test_on_a_phone_names_stay_in_view_while_a_table_scrolls(phone):
    phone.screenshot()  # waits for a frame, in which the page measures its columns
    edges = "[...e.querySelector(`tbody tr`).cells].map(c => c.getBoundingClientRect().toJSON())"
    kinds = set()
    for names, scrolled, cells in phone.evaluate(
        shown(
            ".table .scroll",
            f"[+e.firstChild.dataset.names, (e.scrollLeft = 5000, e.scrollLeft), {edges}]",
        )
    ):
        if scrolled:
            kinds.add(names)
            assert cells[0]["left"] == pytest.approx(16, abs=1)
            assert names == 1 or cells[1]["left"] == pytest.approx(cells[0]["right"], abs=1)
            assert cells[names - 1]["right"] <= 250  # which leaves room for a number
            assert cells[-1]["right"] <= 390
    assert kinds == {1, 2}


def test_on_a_phone_a_menu_leads_to_the_sections(phone):
    assert phone.evaluate(shown("nav a", "1")) == []
    phone.click(".menu")
    assert phone.evaluate(shown("nav a", "e.textContent")) == phone.evaluate(
        shown("h2", "e.textContent")
    )
    phone.click("nav a:nth-child(2)")
    assert phone.evaluate(shown("nav a", "1")) == []
    (bar,) = phone.evaluate(shown("aside", "e.getBoundingClientRect().bottom"))
    assert bar <= phone.evaluate(shown("h2", "e.getBoundingClientRect().top"))[1] < 200


def test_an_address_never_opens_an_empty_view(browser, report):
    browser.open(report, 1280, 800)
    for address, view, notice in [
        ("metric=auroc", ["auroc", "positive-vs-rest"], ""),
        ("space=native", ["macro_f1", "native"], ""),
        ("metric=auroc&space=native", ["auroc", "positive-vs-rest"], "“Classes” is Yes or no."),
        ("metric=none&space=native", ["macro_f1", "native"], "“Metric” is Macro F1."),
    ]:
        browser.evaluate(f"history.replaceState(null, '', '#{address}')")
        browser.evaluate("dispatchEvent(new Event('hashchange'))")
        assert browser.evaluate(shown("select", "e.value"))[:2] == view
        assert len(browser.evaluate(shown(".lead .finding", "1"))) == 1
        said = browser.evaluate(shown("[role=status]", "e.textContent.split(` Here `)[1]"))
        assert said == [notice] * bool(notice)


def test_switching_the_metric_changes_the_first_screen_and_survives_a_reload(browser, report):
    browser.open(report, 1280, 800)
    assert "Results per class" in browser.evaluate(shown("h2", "e.textContent"))
    menu = "document.querySelector('[name=metric]')"
    browser.evaluate(
        f"[{menu}.value = 'auroc', {menu}.dispatchEvent(new Event('change', {{bubbles: true}}))]"
    )
    browser.evaluate("[...document.querySelectorAll('nav a')].at(-1).click()")
    assert browser.evaluate(shown("dt", "e.textContent"))[0] == "Scores"
    browser.reload()
    assert "AUROC (95% CI)" in browser.evaluate(shown(".lead th", "e.textContent"))
    assert browser.evaluate("document.querySelector('[name=space]').value") == "positive-vs-rest"
    assert "Results per class" not in browser.evaluate(shown("h2, nav a", "e.textContent"))


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_on_paper_every_cell_and_caveat_is_there_and_headers_repeat(browser, report, paper):
    if not shutil.which("pdftotext"):
        pytest.skip("no pdftotext on PATH")
    browser.open(report, 1280, 800)
    command = ["pdftotext", "-raw", "-", "-"]
    text = subprocess.run(
        command, input=browser.pdf(paper), capture_output=True, check=True
    ).stdout.decode()
    browser.evaluate(UNFOLD)
    # Figures hold numbers too, but none with three decimals, and no interval.
    numbers = re.compile(r"\d\.\d{3}\b|\(\d+ to \d+\)")
    cells = " ".join(browser.evaluate(shown("td", "e.textContent")))
    assert len(numbers.findall(cells)) > 2000
    assert not Counter(numbers.findall(cells)) - Counter(numbers.findall(" ".join(text.split())))
    squeezed = re.sub(r"\s", "", text.replace("ﬁ", "fi").replace("ﬂ", "fl").replace("ﬀ", "ff"))
    titles = browser.evaluate(shown("th, .lead li", "e.textContent.replace(/\\s/g, '')"))
    assert any("trainingrunperfold" in title for title in titles)
    assert [title for title in titles if title not in squeezed] == []
    assert browser.evaluate("document.querySelectorAll('table.part').length") == 0
    assert squeezed.count("EvaluatedonRule") > titles.count("Evaluatedon")
