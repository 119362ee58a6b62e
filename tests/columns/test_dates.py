"""Dates as people save them."""

from datetime import datetime

import pandas as pd
import pytest

from rankshift import InputError
from rankshift.columns.dates import read_dates
from rankshift.readers.tables.data_frames import load_table

DAYS = [datetime(2024, 12, 31, 23, 30), datetime(2025, 1, 2, 0, 5), datetime(2025, 3, 14, 13, 0)]
FORMS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y%m%d%H%M%S", "%Y-%m-%d %H:%M:%S.%f"),
    *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT%H:%M:%S-08:00", "%Y-%m-%d %H:%M:%S UTC", "%Y年%m月%d日"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d.%m.%y", "%m/%d/%y", "%d/%m/%Y %H:%M"),
    *("%m/%d/%Y %I:%M %p", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y %H:%M:%S GMT"),
    *("%d%b%Y", "%a %b %d %H:%M:%S %Y"),
)


def read(cells, order=None, needs_days=False):
    table = load_table(pd.DataFrame({"day": cells}), "items.csv")
    return list(read_dates(table, "day", order, [], needs_days).dt.strftime("%Y-%m-%d").fillna(""))


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_days_as_written(form):
    assert read([*(f"{day:{form}}" for day in DAYS), ""]) == [*(f"{d:%F}" for d in DAYS), ""]


def test_numbers_of_a_spreadsheet_and_of_unix_are_days():
    assert read([45657.98, 45730]) == ["2024-12-31", "2025-03-14"]
    assert read([1735687800, 1741957200000]) == ["2024-12-31", "2025-03-14"]


def test_months_serve_unless_days_are_needed():
    months = ["2025-03", "03/2025", "March 2025"]
    assert read(months) == ["2025-03-01"] * 3
    with pytest.raises(InputError, match=r"row 1: .* '2025-03', which names no day"):
        read(months, needs_days=True)


def test_day_and_month_are_never_guessed():
    cells = ["01/01/2025", "03/04/2025"]
    with pytest.raises(InputError, match="row 2: day and month can't be told apart"):
        read(cells)
    assert read(cells, "dmy")[1] == "2025-04-03"
    assert read(cells, "mdy")[1] == "2025-03-04"


def test_a_short_year_in_front_is_not_taken_for_the_day():
    cells = ["25-01-03", "25-02-17", "25-03-28"]
    with pytest.raises(InputError, match="year and day can't be told apart"):
        read(cells)
    assert read(cells, "ymd")[2] == "2025-03-28"


@pytest.mark.parametrize(
    "cell", ["2025-02-30", "Mar-25", "14 March", "2025", "12:30", "unknown", "03/15/2025", "7"]
)
def test_what_is_no_whole_date_is_refused_with_its_row(cell):
    with pytest.raises(InputError, match=f"row 3: column 'day' holds '{cell}'"):
        read(["14/03/2025", "15/03/2025", cell])
