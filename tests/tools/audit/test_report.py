import pytest
from support.alterations import texture
from support.browser import check_report
from support.leak_splits import saved, split

from rankshift.report.page import write_page
from rankshift.tools.audit.audit import find_leaks
from rankshift.tools.audit.sections import leaks_section

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def audit(tmp_path):
    earlier = split("train", saved(texture(0), tmp_path / "x.png"))
    later = split(MARKUP, saved(texture(0), tmp_path / "y.jpg"))
    return find_leaks([(earlier, later)], tmp_path)


@pytest.mark.slow
def test_the_page_shows_counts_gaps_and_the_pair_with_names_as_text(audit, tmp_path):
    page = write_page(tmp_path, "Audit", [leaks_section(audit, lambda _, item: tmp_path / item)])
    text = check_report(page)
    assert f"{MARKUP} leaks from train: 1 near duplicate." in text
    assert "not checked" in text
    assert page.read_text().count("data:image/jpeg") == 2


@pytest.mark.parametrize("locate", [None, lambda split, item: None])
def test_without_files_the_page_names_the_pair_but_holds_no_picture(audit, tmp_path, locate):
    html = write_page(tmp_path, "Audit", [leaks_section(audit, locate)]).read_text()
    assert "y.jpg" in html
    assert "data:image/jpeg" not in html
