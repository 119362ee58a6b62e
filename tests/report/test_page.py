from xml.etree import ElementTree

import pandas as pd
import pytest
from PIL import Image
from support.browser import open_page

from rankshift.report.blocks import (
    Figure,
    Gallery,
    Picture,
    ReportTable,
    Section,
    SortableCell,
    Switch,
    When,
)
from rankshift.report.figures.bump import bump
from rankshift.report.page import file_stem, write_page
from rankshift.report.tables import to_latex, to_markdown

RANKS = pd.DataFrame({"here": [1, 2], "there": [2, 1]}, index=["$\\frac{$", "<b>\x07 & 胃"])


def section(name="ranks"):
    frame = pd.DataFrame({"Name": ["b10", "b9", "a"], "Score": [10.0, None, 9.0]})
    return Section(
        "All", [ReportTable(frame, "Scores", name), Figure(name, bump(RANKS, {}), "Ranks")]
    )


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_every_saved_file_repeats_byte_for_byte(tmp_path, monkeypatch):
    write_page(tmp_path / "a", "Title", [section()])
    monkeypatch.setattr("time.time", lambda: 1e9)
    write_page(tmp_path / "b", "Title", [section()])
    first = contents(tmp_path / "a")
    assert first == contents(tmp_path / "b")
    kinds = {name.rpartition(".")[2] for name in first}
    assert kinds >= {"html", "svg", "pdf", "png", "tex", "md"}
    texts = set(ElementTree.fromstring(first["figures/ranks.svg"]).itertext())
    assert {"$\\frac{$", "<b>  & 胃"} <= texts


def test_file_names_are_safe_and_stay_distinct():
    stems = [file_stem(name) for name in ("../a", "..\\a", "A", "a", "胃", "x" * 300)]
    assert len(set(stems)) == len(stems)
    assert all(stem.replace("-", "").isalnum() and len(stem) < 100 for stem in stems)


def test_names_stay_text_in_latex_and_markdown():
    names = ["<script>", "=1+1", "a_b & $50%", "[x]|\\input{y}"]
    table = ReportTable(
        pd.DataFrame({"#": names, "F1": [SortableCell("0.5", 0.5, True), 1, None, -1e-9]})
    )
    assert to_latex(table).splitlines()[7:13] == [
        r"\# & F1 \\",
        r"\midrule",
        r"\textless{}script\textgreater{} & \textbf{0.5} \\",
        r"=1+1 & 1 \\",
        r"a\_b \& \$50\% & -- \\",
        r"{[}x{]}\textbar{}\textbackslash{}input\{y\} & 0.000 \\",
    ]
    assert to_markdown(table).splitlines()[2:] == [
        "| &lt;script&gt; | **0.5** |",
        "| =1+1 | 1 |",
        r"| a\_b &amp; \$50% | – |",
        r"| \[x\]\|\\input{y} | 0.000 |",
    ]


@pytest.mark.slow
def test_the_controls_sort_switch_and_save(tmp_path):
    Image.new("RGB", (300, 200), "red").save(tmp_path / "frame.png")
    (tmp_path / "broken.png").write_text("no image")
    pictures = [Picture(tmp_path / "frame.png"), Picture(tmp_path / "broken.png")]
    views = [When({"side": side}, [f"Seen from the {side}"]) for side in ("left", "right")]
    sections = [section(), Section("More", [*views, Gallery([("Frames", pictures)])])]
    switch = Switch("side", "Side", {"left": "Left", "right": "Right"}, "right")
    with open_page(write_page(tmp_path, "Title", sections, switches=[switch])) as page:
        names = page.locator("tbody td:first-child")
        for column, order in [("Name", "a b9 b10"), ("Score", "a b10 b9"), ("Score", "b10 a b9")]:
            page.get_by_role("button", name=column).click()
            assert names.all_inner_texts() == order.split()

        assert page.locator("[data-when]:visible").all_inner_texts() == ["Seen from the right"]
        page.select_option("select", "left")
        assert page.locator("[data-when]:visible").all_inner_texts() == ["Seen from the left"]

        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [128]
        assert "unreadable image" in page.inner_text("main")
        for kind, start in (("SVG", b"<svg"), ("PNG", b"\x89PNG")):
            with page.expect_download() as download:
                page.get_by_role("button", name=kind).click()
            assert download.value.path().read_bytes().startswith(start)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ['<img src="other.png">', "<script>missing()</script>"])
def test_the_page_check_notices_a_request_and_an_error(tmp_path, fault):
    (tmp_path / "page.html").write_text(fault)
    with (
        pytest.raises(AssertionError, match=r"request|exception"),
        open_page(tmp_path / "page.html"),
    ):
        pass
